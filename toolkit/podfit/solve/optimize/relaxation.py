"""The linear relaxation of edits that switch whole nodes, such as removing or reserving them.

Room is summed over groups of nodes, and pods and switches come in fractions. The duals give a certified cut, and
the solution guides heuristics. A cell is the variable for the pods of one class on one side of one group.
"""

from collections.abc import Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask, Topology
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.duality import BITS, LinearCut, certified_cut
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Problem

_MOST_PASSES = 4


class Switching(NamedTuple):
    """What switching a node does to a problem's pods."""

    switchable: Mask
    takes: Sequence[Mask]
    """The classes of pod that a node takes while it is not switched and, if any, those that it takes once it is."""
    pod_class: Ints
    home: Ints
    """For each pod that may need a place: its class, and the node whose switching evicts it, or -1 if it is pending."""
    allowances: Sequence[tuple[Ints, int]] = ()
    """Each says how much the switching of each node uses, and how much there is."""


class Advice(NamedTuple):
    switched: Floats
    """How much of each node is switched, from 0 to 1."""
    merit: Floats
    """Each node's gain, less the dual price of switching it."""
    worth: Floats
    """For each class of pod, the dual price of finding a place for one."""
    cells: Floats
    waste: Floats
    """For each class and group, how much more a pod costs there than where it is best."""
    groups: Topology
    cut: LinearCut
    """A cut over the switches of the nodes."""

    def refutes(self, switched: Mask) -> bool:
        return sum(compress(self.cut.coefficients, switched.tolist())) > self.cut.limit


class _Row(NamedTuple):
    """The cells' `demand`, plus each switched node's `use`, is at most `room`."""

    cells: Ints
    demand: Ints
    nodes: Ints
    use: Ints
    room: int
    unit: float


def groups_for(problem: Problem, most_cells: int) -> Topology:
    """Returns the finest groups of nodes that need no more cells. Any grouping by `limit_at` is sound."""
    limits = problem.limits
    eligible = (problem.filters.eligible(pod, problem.start) for pod in problem.batch.pods)
    shares = limits.room * limits.unit
    static: list[Ints | Mask] = [limits.limit_at, *{mask.tobytes(): mask for mask in eligible}.values()]
    choices: list[list[Ints | Mask]] = [[limits.limit_at, problem.most, limits.room]]
    choices += [[*static, (shares * steps + 1e-6).astype(np.int64)] for steps in (16, 8, 4, 2, 0)]
    for tables in (*choices, static[:1]):
        tick()
        groups = limits.grouped(*tables)
        if sum(np.count_nonzero(problem.most[:, m].any(axis=1)) for m in groups.members) <= most_cells:
            break
    return groups


class Relaxation:
    def __init__(self, problem: Problem, switching: Switching, groups: Topology) -> None:
        self._problem, self._switching, self.groups = problem, switching, groups
        self._sides = list(product(range(len(switching.takes)), map(np.array, groups.members)))
        shape = (len(self._sides), len(problem.classes))
        most = np.reshape(
            [problem.most[:, m].sum(axis=1) * switching.takes[s] for s, m in self._sides], shape
        )
        self._side, self._pod_class = np.nonzero(most)
        self._most = np.minimum(most[self._side, self._pod_class], problem.sizes[self._pod_class])
        self._rows = [*map(self._supply_row, range(shape[1])), *self._room_rows()]
        nothing = np.zeros(0, dtype=np.int64)
        # The last cannot bind. It keeps a program with no pods from having no rows.
        for use, room in (*switching.allowances, (switching.switchable * 1, len(switching.switchable))):
            self._rows.append(_Row(nothing, nothing, np.flatnonzero(use), use[use > 0], room, 1))
        self._capped: set[int] = set()

    def solve(
        self, gain: Floats, *, branches: int = 0, whole_pods: bool = False, spare: float = 0
    ) -> Advice | None:
        """Maximises the gain of the switched nodes. `branches` looks for whole numbers, and gives no useful cut.

        With `spare`, pods take that share more room on the nodes that are not switched, as packing is never perfect.
        """
        advice = None
        for _ in range(_MOST_PASSES):
            if (found := self._solve_once(gain, branches, whole_pods, spare)) is None:
                break
            advice, counts = found
            caps = {cell: self._cap(cell) for cell in np.flatnonzero(counts > 1e-6).tolist()}
            excess = [
                c
                for c, row in caps.items()
                if counts[c] + row.use @ advice.switched[row.nodes] > row.room + 1e-3
            ]
            if not (excess := [cell for cell in excess if cell not in self._capped]):
                break
            self._rows += map(caps.__getitem__, excess)
            self._capped.update(excess)
        return advice

    def _supply_row(self, pod_class: int) -> _Row:
        """Returns the row that every pod of the class that needs a place has one."""
        homes = self._switching.home[self._switching.pod_class == pod_class]
        nodes, counts = np.unique(homes[homes >= 0], return_counts=True)
        cells = np.flatnonzero(self._pod_class == pod_class)
        return _Row(cells, np.full(len(cells), -1), nodes, counts, -int((homes < 0).sum()), 1)

    def _room_rows(self) -> list[_Row]:
        limits, rows = self._problem.limits, []
        edges = np.searchsorted(self._side, np.arange(len(self._sides) + 1))
        for side, (_, members) in enumerate(self._sides):
            tick()
            cells = np.arange(edges[side], edges[side + 1])
            for row, limit in enumerate(limits.limit_at[:, members[0]].tolist()):
                if (demand := limits.demand[self._pod_class[cells], limit]).any():
                    unit, takers = int(np.gcd.reduce(demand)), demand > 0
                    room = limits.room[row, members] // unit
                    rows.append(self._within(side, cells[takers], demand[takers] // unit, room))
        return rows

    def _cap(self, cell: int) -> _Row:
        """Returns the row that a cell holds no more than its nodes do. Such rows are many, and are added lazily."""
        side = self._side[cell]
        most = self._problem.most[self._pod_class[cell], self._sides[side][1]]
        return self._within(side, np.array([cell]), np.array([1]), most)

    def _within(self, side: int, cells: Ints, demand: Ints, room: Ints) -> _Row:
        """Returns the row that the cells demand no more than the room of the group's nodes that are on their side."""
        is_switched, members = self._sides[side]
        use, total = (-room, 0) if is_switched else (room, sum(room.tolist()))
        return _Row(cells, demand, members, use, total, demand.max())

    def _solve_once(
        self, gain: Floats, branches: int, whole_pods: bool, spare: float
    ) -> tuple[Advice, Floats] | None:
        program, scale, classes = Program(), max(float(abs(gain).max()), 1), len(self._problem.classes)
        switches = program.columns(self._switching.switchable * 1, gain / scale, whole=bool(branches))
        cells = program.columns(self._most, whole=whole_pods)
        numbers = program.rows([row.room for row in self._rows], [row.unit for row in self._rows])
        # Pods may be left out at a great loss, so that the program has duals even where they cannot all fit.
        missing = program.columns(
            np.array([-row.room for row in self._rows[:classes]]), -10 * (len(gain) + 1)
        )
        program.put(numbers[:classes], missing, -1)
        for number, row in zip(numbers, self._rows, strict=True):
            is_tightened = spare and row.room > 0
            program.put(number, cells[row.cells], row.demand * (1 + spare) if is_tightened else row.demand)
            program.put(number, switches[row.nodes], row.use)
        if (solution := program.solve(branches=branches)) is None:
            return None
        duals, prices, counts = solution.duals * (not spare), np.zeros(len(cells)), solution.columns[cells]
        for row, dual in compress(zip(self._rows, duals, strict=True), duals):
            prices[row.cells] += row.demand * dual
        shares, waste = np.zeros((2, classes, len(self._sides)))
        shares[self._pod_class, self._side], waste[self._pod_class, self._side] = counts, prices
        factors, limit = certified_cut(program, duals * scale, [*switches, *missing])
        cut = LinearCut(factors[: len(gain)], limit)
        merit = (gain - np.ldexp(np.array(cut.coefficients, dtype=float), -BITS)) / scale
        return Advice(
            solution.columns[switches], merit, duals[:classes], shares, waste, self.groups, cut
        ), counts
