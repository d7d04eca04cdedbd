"""The linear relaxation: the capacity, summed over groups of nodes, with pods and removals in fractions.

Its duals give a certified cut, and its solution guides the local search. A cell is the variable for the pods of one
class on one group of nodes.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.questions.consolidate.goal import Goal
from podfit.rules.census import Ints, Mask, Topology
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.duality import BITS, LinearCut, certified_cut
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity

_MOST_PASSES = 4
_THRIFT = 0.003


class Advice(NamedTuple):
    removed: Floats
    """How much of each node is removed, from 0 to 1."""
    merit: Floats
    """Each node's gain, less the dual price of removing it."""
    worth: Floats
    """For each class of pod, the dual price of finding a place for one."""
    cells: Floats
    waste: Floats
    """For each class and group, how much more a pod costs there than where it is best."""
    groups: Topology
    cut: LinearCut
    """A cut over the removals of the nodes."""

    def refutes(self, removed: Mask) -> bool:
        return sum(compress(self.cut.coefficients, removed.tolist())) > self.cut.limit


class _Row(NamedTuple):
    """The cells' `demand`, plus each removed node's `use`, is at most `room`."""

    cells: Ints
    demand: Ints
    nodes: Ints
    use: Ints
    room: int
    unit: float


def groups_for(capacity: Capacity, most_cells: int) -> Topology:
    """Returns the finest groups of nodes that need no more cells. Any grouping by `limit_at` is sound."""
    problem, limits = capacity.problem, capacity.limits
    eligible = (problem.filters.eligible(pod, problem.start) for pod in problem.batch.pods)
    masks = {mask.tobytes(): mask for mask in eligible}
    shares = limits.room * limits.unit
    static: list[Ints | Mask] = [limits.limit_at, *masks.values()]
    choices: list[list[Ints | Mask]] = [[limits.limit_at, capacity.most, limits.room]]
    choices += [[*static, (shares * steps + 1e-6).astype(np.int64)] for steps in (16, 8, 4, 2, 0)]
    for tables in (*choices, static[:1]):
        tick()
        groups = limits.grouped(*tables)
        if sum(np.count_nonzero(capacity.most[:, m].any(axis=1)) for m in groups.members) <= most_cells:
            break
    return groups


class Relaxation:
    def __init__(self, capacity: Capacity, goal: Goal, groups: Topology) -> None:
        self._capacity, self._goal, self._groups = capacity, goal, groups
        self._members = [np.array(members) for members in groups.members]
        classes = len(capacity.problem.classes)
        most = np.reshape(
            [capacity.most[:, m].sum(axis=1) for m in self._members], (len(self._members), classes)
        )
        self._group, self._pod_class = np.nonzero(most)
        self._most = np.minimum(most[self._group, self._pod_class], capacity.problem.sizes[self._pod_class])
        self._rows = [*map(self._supply_row, range(classes)), *self._room_rows()]
        nothing = np.zeros(0, dtype=np.int64)
        # The last cannot bind. It keeps a program with no pods from having no rows.
        for _, use, room in (*goal.allowances, ("", goal.free * 1, len(goal.free))):
            self._rows.append(_Row(nothing, nothing, np.flatnonzero(use), use[use > 0], room, 1))
        self._capped: set[int] = set()

    def _supply_row(self, pod_class: int) -> _Row:
        """Returns the row that every pod of the class that leaves has a place."""
        homes = self._capacity.home[self._capacity.pod_class == pod_class]
        nodes, counts = np.unique(homes[homes >= 0], return_counts=True)
        cells = np.flatnonzero(self._pod_class == pod_class)
        return _Row(cells, np.full(len(cells), -1), nodes, counts, -int((homes < 0).sum()), 1)

    def _room_rows(self) -> list[_Row]:
        limits, rows = self._capacity.limits, []
        edges = np.searchsorted(self._group, np.arange(len(self._members) + 1))
        for group, members in enumerate(self._members):
            tick()
            cells = np.arange(edges[group], edges[group + 1])
            for row, limit in enumerate(limits.limit_at[:, members[0]].tolist()):
                demand = limits.demand[self._pod_class[cells], limit]
                if demand.any():
                    unit = int(np.gcd.reduce(demand))
                    room, demand = limits.room[row, members] // unit, demand // unit
                    total = sum(room.tolist())
                    rows.append(
                        _Row(cells[demand > 0], demand[demand > 0], members, room, total, demand.max())
                    )
        return rows

    def _cap(self, cell: int) -> _Row:
        """Returns the row that a cell holds no more than its nodes that stay. Such rows are added lazily."""
        members = self._members[self._group[cell]]
        most = self._capacity.most[self._pod_class[cell], members]
        self._capped.add(cell)
        return _Row(np.array([cell]), np.array([1]), members, most, int(most.sum()), 1)

    def solve(self, *, is_thrifty: bool = False, branches: int = 0) -> Advice | None:
        """Thrift breaks ties by the fewest moves, and `branches` looks for whole numbers. Neither bounds well."""
        advice = None
        for _ in range(_MOST_PASSES):
            if (found := self._solve_once(is_thrifty, branches)) is None:
                break
            advice, cells = found, found.cells[self._pod_class, self._group]
            excess = [
                cell
                for cell in np.flatnonzero(cells > 1e-6).tolist()
                for members in [self._members[self._group[cell]]]
                if cells[cell]
                > self._capacity.most[self._pod_class[cell], members] @ (1 - found.removed[members]) + 1e-3
            ]
            if not (excess := [cell for cell in excess if cell not in self._capped]):
                break
            self._rows += map(self._cap, excess)
        return advice

    def _solve_once(self, is_thrifty: bool, branches: int) -> Advice | None:
        goal, program = self._goal, Program()
        scale = max(int(goal.gain.max()), 1)
        moves = np.array([len(pods) for pods in self._capacity.hosted[:-1]]) * is_thrifty
        gain = goal.gain / scale * (1 - _THRIFT * moves / max(moves.max(), 1))
        removals = program.columns(goal.free * 1, gain, whole=bool(branches))
        cells = program.columns(self._most, whole=bool(branches))
        numbers = program.rows([row.room for row in self._rows], [row.unit for row in self._rows])
        for number, row in zip(numbers, self._rows, strict=True):
            program.put(number, cells[row.cells], row.demand)
            program.put(number, removals[row.nodes], row.use)
        if (solution := program.solve(branches=branches)) is None:
            return None
        duals, prices = solution.duals[numbers], np.zeros(len(cells))
        for row, dual in compress(zip(self._rows, duals, strict=True), duals):
            prices[row.cells] += row.demand * dual
        shape = (len(self._capacity.problem.classes), len(self._members))
        shares, waste = np.zeros(shape), np.zeros(shape)
        shares[self._pod_class, self._group] = solution.columns[cells]
        waste[self._pod_class, self._group] = prices
        cut = certified_cut(program, solution.duals * scale, removals)
        merit = gain - np.array(cut.coefficients, dtype=float) / (scale << BITS)
        return Advice(solution.columns[removals], merit, duals[: shape[0]], shares, waste, self._groups, cut)
