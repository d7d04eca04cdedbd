"""The heuristics that propose nodes to remove: rounding the relaxation, local search, and growing the incumbent."""

from collections.abc import Mapping

import numpy as np

from podfit.edits.restarts import displaced
from podfit.questions.consolidate.goal import Goal
from podfit.questions.consolidate.local_search import Rounding
from podfit.rules.census import Mask, Topology
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.oracle import Displacement
from podfit.solve.optimize.driver import EFFORT, Optimizer
from podfit.solve.optimize.relaxation import Advice, Relaxation, Switching, groups_for

Search = Optimizer[int, Displacement]

_CELLS = 5_000
"""The size of the first linear program."""
_MOST_COLUMNS = 200
_THRIFT = 0.003
_FIRST_EFFORT = 1 / 8


def try_removing(
    search: Search, goal: Goal, removed: Mask, rounds: int, hint: Mapping[str, str] | None
) -> Displacement:
    """Verifies a removal on the edited cluster. `hint` has a node to try first for each pod, by name."""
    found = search.verify(goal.kept(removed), rounds, hint).result
    assert found is not None
    return found


def relaxation_of(capacity: Capacity, goal: Goal, groups: Topology) -> Relaxation:
    """Returns the linear relaxation in which a switched node is removed."""
    everyone = np.ones(len(capacity.examples), np.bool_)
    allowances = [(a.use, a.room) for a in goal.allowances]
    switching = Switching(goal.free, [everyone], capacity.pod_class, capacity.home, allowances)
    return Relaxation(capacity.problem, switching, groups)


class Heuristics:
    """Proposes what the capacity alone would let go, and corrects that where other rules strand pods.

    Cuts come from the `bounding` capacity alone, which knows that groups restart.
    """

    def __init__(self, search: Search, capacity: Capacity, bounding: Capacity, goal: Goal) -> None:
        self._search, self._capacity, self._bounding, self._goal = search, capacity, bounding, goal
        self._advice: Advice | None = None
        self._rounding: Rounding | None = None
        self._is_capacity_loose = False

    def start(self) -> None:
        """Finds a first incumbent with little effort."""
        if not self._search.is_proved:
            self.relax(0)
        if not self._search.is_proved and self._advice:
            self._round(self._thrifty(self._advice), 0, _FIRST_EFFORT)

    def relax(self, level: int) -> None:
        """Learns the relaxation's cut. Finer groups are tried once, where the first ones leave a gap."""
        if level not in (0, 2):
            return
        cells = _CELLS * (1 + 2 * level)
        goal, groups = self._goal, groups_for(self._capacity.problem, cells)
        if self._advice and len(groups.members) == len(self._advice.groups.members):
            return
        self._relaxation = relaxation_of(self._capacity, goal, groups)
        advice = guiding = self._relaxation.solve(goal.gain.astype(float))
        if self._bounding is not self._capacity:
            groups = groups_for(self._bounding.problem, cells)
            advice = relaxation_of(self._bounding, goal, groups).solve(goal.gain.astype(float))
        self._advice = guiding or self._advice
        if advice:
            self._search.learn(goal.cut(*advice.cut))
            columns = set(zip(goal.gain.tolist(), advice.cut.coefficients, strict=True))
            # Uneven gains leave gaps that a linear program does not see.
            if goal.gain.max() > 1 and len(columns) <= _MOST_COLUMNS and not self._search.is_proved:
                self._search.cover(EFFORT)

    def propose(self, level: int, *, is_small: bool) -> None:
        if self._advice is None or self._search.is_proved:
            return
        effort, advice, bound = 2 ** min(level, 6), self._advice, self._goal.total - self._search.bound
        if level == 0:
            advice = self._thrifty(advice)
        elif level > 1 and is_small:
            advice = (
                self._relaxation.solve(self._goal.gain.astype(float), branches=10 * effort, whole_pods=True)
                or advice
            )
        self._round(advice, level, effort)
        if self._rounding and level and not self._is_capacity_loose:
            self._rounding.shake(self._advice, bound, effort)
            self._repair(self._rounding, level)

    def _thrifty(self, advice: Advice) -> Advice:
        """Returns advice for the set that moves the fewest pods, where many gain as much."""
        capacity = self._capacity
        hosted = (map(capacity.pods.__getitem__, own) for own in capacity.by_node(capacity.home)[:-1])
        moves = np.array([len(displaced(capacity.stand_ins.before, own)) for own in hosted])
        return self._relaxation.solve(self._goal.gain * (1 - _THRIFT * moves / max(moves.max(), 1))) or advice

    def _round(self, advice: Advice, level: int, effort: float) -> None:
        assert self._advice
        rounding = Rounding(self._capacity, self._goal, advice, seed=level)
        if rounding.start(effort):
            growing = self._advice._replace(merit=advice.merit + 0.05 * advice.switched)
            rounding.grow(growing, self._goal.total - self._search.bound, effort, patience=10 * effort)
            if not self._rounding or rounding.value >= self._rounding.value:
                self._rounding = rounding
        if self._rounding:
            self._repair(self._rounding, level)

    def _repair(self, rounding: Rounding, level: int) -> None:
        """Verifies the proposal. Where the other rules strand pods, it tries again with their nodes kept."""
        removed, hint, rounds = rounding.closed.copy(), rounding.hint, min(level, 2)
        before = self._capacity.stand_ins.before
        while self._goal.value(removed) > self._goal.total - self._search.cost:
            found = try_removing(self._search, self._goal, removed, rounds, hint)
            if found.verdict == "feasible":
                return
            self._is_capacity_loose = True
            causes = displaced(before, (before.pods[pod.name] for pod in found.stranded))
            nodes = filter(None, (before.node_by_name.get(pod.node or "") for pod in causes))
            homes = [node.index for node in nodes if removed[node.index]]
            removed[homes or np.flatnonzero(removed)[::2]] = False
            hint, rounds = found.nodes, 0

    def grow(self, level: int) -> None:
        """Tries to beat the incumbent with the oracle alone, where the capacity bound or a rule may mislead."""
        is_misled = level > 1 and self._capacity.distant_rules
        if self._is_capacity_loose or is_misled or not self._advice:
            merit = self._advice.merit if self._advice else self._goal.gain / self._goal.gain.max()
            merit = merit + np.random.default_rng(level).normal(0, 0.1 * min(level, 3), len(merit))
            order = np.argsort(-merit, kind="stable").tolist()
            self._search.drop(order, 0, patience=20 * 2**level, hint=lambda result: result.nodes)
