"""The exact encoding, with a switch for each lock."""

from collections.abc import Sequence
from itertools import pairwise

from podfit.questions.taints_to_lift.locks import Lock, Locked, taints_of
from podfit.rules import smt
from podfit.solve.exact.encoding import Encoding, Outcome


class Switches:
    """Of each of the `classes` it lifts the first so many, which loses only mirror images."""

    def __init__(self, locked: Locked, classes: Sequence[Sequence[Lock]]) -> None:
        self.encoding, self._classes = Encoding(locked.problem), classes
        board, script, relevant = self.encoding.variables, self.encoding.script, taints_of(locked.locks)
        self._lifts = {lock: board.switches[lock.taints[0]] for lock in locked.locks}
        for taint, switch in board.switches.items():
            script.require(taint in relevant or smt.negate(switch))
        for lock, switch in self._lifts.items():
            for taint in lock.taints:
                script.require(smt.equal(switch, board.switches[taint]))
        for first, second in (pair for same in classes for pair in pairwise(same)):
            script.require(smt.implies(self._lifts[second], self._lifts[first]))
        everyone = []
        for pods, placed in zip(locked.problem.classes, board.placed, strict=True):
            if pods[0] in locked.daemons:
                exists = smt.all_of(map(board.lifted, sorted(locked.daemons[pods[0]])))
                script.require(smt.equal(placed, smt.choose(exists, 1)))
            else:
                everyone.append(smt.at_most(len(pods), placed))
        self.all_placed = smt.all_of(everyone)
        self._cost = smt.total(smt.choose(switch, lock.cost) for lock, switch in self._lifts.items())

    def solve(self, goal: smt.Bool, budget: int | None, effort: int | None) -> Outcome:
        return self.encoding.solve(goal, budget is None or smt.at_most(self._cost, budget), effort=effort)

    def forbid(self, locks: frozenset[Lock], *, and_supersets: bool) -> None:
        """With all its mirror images."""
        first = {lock for same in self._classes for lock in same[: len(locks.intersection(same))]}
        differences = (
            smt.negate(switch) if lock in first else not and_supersets and switch
            for lock, switch in self._lifts.items()
        )
        self.encoding.script.require(smt.any_of(differences))
