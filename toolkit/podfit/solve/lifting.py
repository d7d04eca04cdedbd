"""The cheapest taints whose lifting lets all pods be placed."""

from collections.abc import Callable

from podfit.rules import smt
from podfit.solve.encoding import Encoding
from podfit.solve.locks import Lock, Locked, cost_of, taints_of
from podfit.solve.problem import Plan


class Lifting:
    def __init__(self, locked: Locked, confirm: Callable[[Plan], bool]) -> None:
        self._locked, self._confirm = locked, confirm
        self.best: frozenset[Lock] | None = None

    def solve(self) -> None:
        locked = self._locked
        encoding = Encoding(locked.problem)
        board, script, relevant = encoding.board, encoding.script, taints_of(locked.locks)
        lifts = {lock: board.switches[lock.taints[0]] for lock in locked.locks}
        for taint, switch in board.switches.items():
            script.require(taint in relevant or smt.negate(switch))
        for lock, switch in lifts.items():
            for taint in lock.taints:
                script.require(smt.equal(switch, board.switches[taint]))
        for pods, placed in zip(locked.problem.kinds, board.placed, strict=True):
            exists = smt.all_of(map(board.lifted, sorted(locked.daemons.get(pods[0], ()))))
            script.require(smt.equal(placed, smt.choose(exists, len(pods))))
        cost = smt.total(smt.choose(switch, lock.cost) for lock, switch in lifts.items())
        while plan := encoding.solve(self.best is None or smt.at_most(cost, cost_of(self.best) - 1)).plan:
            chosen = frozenset(lock for lock in lifts if lock.taints[0] in plan.lifted)
            if self._confirm(plan):
                self.best = chosen
            script.require(smt.any_of(smt.negate(s) if k in chosen else s for k, s in lifts.items()))
