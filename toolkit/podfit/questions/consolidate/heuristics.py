"""The heuristics that propose nodes to remove: rounding the relaxation, local search, and growing the incumbent."""

from collections.abc import Callable, Mapping

import numpy as np

from podfit.edits.restarts import displaced
from podfit.model.clock import tick
from podfit.questions.consolidate.goal import Goal, with_node
from podfit.questions.consolidate.local_search import Assignment
from podfit.rules.census import Mask, Topology
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.oracle import Displacement
from podfit.solve.optimize.driver import EFFORT, Optimizer
from podfit.solve.optimize.relaxation import Advice, Relaxation, Switching, groups_for

Search = Optimizer[int, Displacement]

_CELLS = 5_000
"""The size of the first linear program."""
_MOST_COLUMNS = 200
_THRIFT = 0.003
_EJECTIONS_FOR_A_POD = 3


def try_removing(
    search: Search, goal: Goal, removed: Mask, rounds: int, hint: Mapping[str, str] | None
) -> Displacement:
    """Verifies a removal on the edited cluster. `hint` has a node to try first for each pod, by name."""
    found = search.verify(goal.kept(removed), rounds, hint).result
    assert found is not None
    return found


def relaxation_of(capacity: Capacity, goal: Goal, groups: Topology) -> Relaxation:
    """Returns the linear relaxation in which a switched node is removed."""
    everyone, allowances = (
        np.ones(len(capacity.examples), np.bool_),
        [(a.use, a.room) for a in goal.allowances],
    )
    switching = Switching(goal.free, [everyone], capacity.pod_class, capacity.home, allowances)
    return Relaxation(capacity.problem, switching, groups)


class Heuristics:
    """Proposes what the capacity alone would let go, and corrects that where other rules strand pods.

    Cuts come from the `bounding` capacity alone, which knows that groups restart.
    """

    def __init__(self, search: Search, capacity: Capacity, bounding: Capacity, goal: Goal) -> None:
        self._search, self._capacity, self._bounding, self._goal = search, capacity, bounding, goal
        self._advice: Advice | None = None
        self._assignment: Assignment | None = None
        self._is_capacity_loose = False

    def relax(self, level: int) -> None:
        """Learns the relaxation's cut. Finer groups are tried once, where the first ones leave a gap."""
        if level not in (0, 2):
            return
        cells = _CELLS * (1 + 2 * level)
        goal, groups = self._goal, groups_for(self._capacity.problem, cells)
        if self._advice and len(groups.members) == len(self._advice.groups.members):
            return
        self._relaxation = relaxation_of(self._capacity, goal, groups)
        if advice := self._relaxation.solve(goal.gain.astype(float)):
            self._advice, self._local_search = advice, _LocalSearch(self._capacity, goal, advice.refutes)
        if self._bounding is not self._capacity:
            groups = groups_for(self._bounding.problem, cells)
            advice = relaxation_of(self._bounding, goal, groups).solve(goal.gain.astype(float))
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
            # Where many sets gain as much, the one that moves the fewest pods is the one to have.
            before, pods = self._capacity.stand_ins.before, self._capacity.pods
            hosted = (map(pods.__getitem__, numbers) for numbers in self._capacity.hosted[:-1])
            moves = np.array([len(displaced(before, own)) for own in hosted])
            advice = (
                self._relaxation.solve(self._goal.gain * (1 - _THRIFT * moves / max(moves.max(), 1)))
                or advice
            )
        elif level > 1 and is_small:
            advice = (
                self._relaxation.solve(self._goal.gain.astype(float), branches=10 * effort, whole_pods=True)
                or advice
            )
        found = filter(None, [self._local_search.rounded(advice, bound, effort), self._assignment])
        self._assignment = max(found, key=lambda each: self._goal.value(each.removed), default=None)
        if self._assignment:
            self._repair(self._assignment, level)
            if level and not self._is_capacity_loose:
                self._assignment = self._local_search.shaken(self._assignment, self._advice, bound, effort)
                self._repair(self._assignment, level)

    def _repair(self, assignment: Assignment, level: int) -> None:
        """Verifies the proposal. Where the other rules strand pods, it tries again with their nodes kept."""
        removed, hint, rounds = assignment.removed.copy(), assignment.hint, min(level, 2)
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
        """Where the capacity misleads, removes more nodes than the incumbent by the oracle alone."""
        if self._is_capacity_loose or not self._advice:
            merit = self._advice.merit if self._advice else self._goal.gain / self._goal.gain.max()
            merit = merit + np.random.default_rng(level).normal(0, 0.1 * min(level, 3), len(merit))
            order = np.argsort(-merit, kind="stable").tolist()
            self._search.drop(order, 0, patience=20 * 2**level, hint=lambda result: result.nodes)


class _LocalSearch:
    """`effort` multiplies how long it tries. It stops at the `bound`, and skips the removals that a cut refutes."""

    def __init__(self, capacity: Capacity, goal: Goal, refutes: Callable[[Mask], bool]) -> None:
        self._capacity, self._goal, self._refutes = capacity, goal, refutes
        self._random = np.random.default_rng(0)

    def rounded(self, advice: Advice, bound: int, effort: int) -> Assignment | None:
        """Removes what the advice mostly removes, keeps nodes until every pod has a place, and then tries others."""
        goal, assignment = self._goal, Assignment(self._capacity, advice, seed=effort)
        order = np.lexsort((-advice.merit, -advice.switched.round(3)))
        assignment.remove(goal.allowed_of(order[advice.switched[order] > 0.5].tolist()))
        merit = advice.merit + 0.05 * advice.switched
        assignment.settle(_EJECTIONS_FOR_A_POD * len(assignment.pool) * effort)
        while assignment.pool:
            helping = assignment.nodes_that_would_help()
            if not helping.any() and not (helping := assignment.removed).any():
                return None
            assignment.keep(int(np.where(helping, merit, np.inf).argmin()))
            assignment.settle(self._ejections(effort) // len(assignment.pool or [0]))
        return self._grown(assignment, merit, bound, effort, patience=10 * effort)

    def shaken(self, assignment: Assignment, advice: Advice, bound: int, effort: int) -> Assignment:
        """Puts a few doubtful nodes back and removes others, again and again, wherever that loses nothing."""
        goal = self._goal
        for _ in range(4 * effort):
            if not assignment.removed.any() or goal.value(assignment.removed) >= bound:
                break
            merit = advice.merit + self._random.normal(
                0, self._random.choice([0.02, 0.1, 0.4]), len(goal.gain)
            )
            other, removed = assignment.fork(), np.flatnonzero(assignment.removed)
            for node in removed[np.argsort(merit[removed])[: self._random.integers(1, 4)]].tolist():
                other.keep(node)
                merit[node] -= 0.2
            other = self._grown(other, merit, bound, min(effort, 3), patience=6)
            if goal.value(other.removed) >= goal.value(assignment.removed):
                assignment = other
        return assignment

    def _ejections(self, effort: int) -> int:
        return min(len(self._capacity.pods) * 2, 100) * effort

    def _grown(
        self, assignment: Assignment, merit: Floats, bound: int, effort: int, patience: int
    ) -> Assignment:
        is_open, failures = self._goal.open_to(assignment.removed), 0
        for node in np.argsort(-merit, kind="stable").tolist():
            tick()
            if failures >= patience or self._goal.value(assignment.removed) >= bound:
                break
            if not is_open[node] or self._refutes(with_node(assignment.removed, node)):
                continue
            other = assignment.fork()
            other.remove([node])
            if other.settle(self._ejections(effort)):
                assignment, failures, is_open = other, 0, self._goal.open_to(other.removed)
            else:
                failures += 1
        return assignment
