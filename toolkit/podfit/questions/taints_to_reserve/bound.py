"""How many nodes a workload needs to itself, by counting: a floor, and advice on which to take.

A linear program over groups of equal nodes suggests a price for each pod and each resource. Whatever the prices,
a node is worth a fixed most when reserved and another when left to the rest, and all nodes together must be worth
what the pods cost. So the floor does not rest on the program.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.backends.linear import Program
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Problem

_ROUNDING = 1e-9
"""Of the sum of all terms: far more than floating point loses in adding them up."""
_BRANCHES = 200
_MOST_SEATS = 12_000


@dataclass(frozen=True)
class Sides:
    """Masks over a problem's kinds. A kind that is neither `own` nor `barred` may go to any node."""

    problem: Problem
    required: Mask
    own: Mask
    barred: Mask

    @property
    def seats(self) -> Ints:
        """For each node, a ceiling on the workload's pods."""
        return np.asarray(self.problem.most[self.own].sum(axis=0))

    @property
    def size(self) -> int:
        return int(self.problem.sizes[self.own].sum())


def floor_by_seats(sides: Sides) -> int:
    """More than there are nodes where all of them are too few."""
    problem = sides.problem
    tables = [(sides.seats, sides.size)]
    tables += [
        (problem.most[pod_class], problem.sizes.item(pod_class))
        for pod_class in np.flatnonzero(sides.own).tolist()
    ]
    return max(int(np.searchsorted(np.cumsum(np.sort(seats)[::-1]), size)) + 1 for seats, size in tables)


def _groups(problem: Problem) -> list[list[int]]:
    """Of equal nodes, or of like ones where those are too many."""
    rooms, groups = problem.limits, problem.limits.alike
    for steps in (6, 2):
        if np.count_nonzero(problem.most[:, [members[0] for members in groups.members]]) > _MOST_SEATS:
            groups = rooms.grouped((rooms.room * rooms.unit * steps).astype(np.int64), rooms.limit_at)
    return groups.members


class Counting:
    """`floor` is proved. `advice` gives, for each group, its nodes and how many of them to reserve."""

    def __init__(self, sides: Sides) -> None:
        self._sides, self._problem = sides, sides.problem
        self._groups = _groups(sides.problem)
        self._classes = (sides.required & ~sides.barred, sides.required & ~sides.own)
        """Those that a reserved node takes, and those that another does."""
        self.floor = 0
        if not self._groups:
            return
        program, _, links, rows = self._program(whole=False)
        if solution := program.solve():
            prices = [[solution.duals[each] for each in group] for group in rows]
            self.floor = self._floor(solution.duals[links], prices)

    def advice(self, spare: float = 0) -> Iterator[tuple[list[int], int]]:
        """`spare` is a share of the other nodes' room that is left unused, since packing is never perfect."""
        program, counts, _, _ = self._program(whole=True, spare=spare)
        if self._groups and (solution := program.solve(branches=_BRANCHES)):
            yield from zip(self._groups, np.rint(solution.columns[counts]).astype(int).tolist(), strict=True)

    def _scaled(self, members: list[int]) -> tuple[Floats, Floats]:
        """The demand by kind and row, and the room by row and node, in units of the group's largest room."""
        rooms = self._problem.limits
        limits = rooms.limit_at[:, members]
        usable = rooms.binds[:, members].any(axis=1) & (limits == limits[:, :1]).all(axis=1)
        units = usable / np.maximum(rooms.room[:, members].max(axis=1), 1)
        return rooms.demand[:, limits[:, 0]] * units, rooms.room[:, members] * units[:, None]

    def _program(self, *, whole: bool, spare: float = 0) -> tuple[Program, Ints, Ints, list[list[Ints]]]:
        """It places all the pods that it can, and then reserves the fewest nodes."""
        problem, program = self._problem, Program()
        sizes = np.array(list(map(len, self._groups)))
        counts = program.columns(sizes, -1, whole=whole)
        links = program.rows(np.zeros(len(problem.classes)))
        program.put(links, program.columns(problem.sizes * self._sides.required, 10 * (sizes.sum() + 1)), 1)
        rows: list[list[Ints]] = []
        for count, members in zip(counts.tolist(), self._groups, strict=True):
            tick()
            demand, rooms = self._scaled(members)
            most, size = problem.most[:, members].mean(axis=1), len(members)
            rows.append([])
            for classes, is_reserved in zip(self._classes, (True, False), strict=True):
                here = np.flatnonzero(classes & (most > 0))
                room = rooms.mean(axis=1) * (1 if is_reserved else 1 - spare)
                seats, sign = program.columns(most[here] * size), -1 if is_reserved else 1
                program.put(links[here], seats, -1)
                by_room = program.rows(room * size * (not is_reserved))
                program.put(by_room[None, :], seats[:, None], demand[here])
                program.put(by_room, count, sign * room)
                by_class = program.rows(most[here] * size * (not is_reserved))
                program.put(by_class, seats, 1)
                program.put(by_class, count, sign * most[here])
                rows[-1].append(by_room)
        return program, counts, links, rows

    def _floor(self, pod_prices: Floats, room_prices: list[list[Floats]]) -> int:
        problem = self._problem
        pod_prices = pod_prices * self._sides.required
        worth = np.zeros((2, problem.most.shape[1]))
        for members, prices in zip(self._groups, room_prices, strict=True):
            demand, rooms = self._scaled(members)
            for side, (classes, price) in enumerate(zip(self._classes, prices, strict=True)):
                unpaid = np.maximum(pod_prices - demand @ price, 0) * classes
                worth[side, members] = price @ rooms + unpaid @ problem.most[:, members]
        cost = float(pod_prices @ problem.sizes)
        slack = _ROUNDING * (cost + worth.sum() + (pod_prices @ problem.most).sum())
        gains = np.sort(worth[0] - worth[1])[::-1]
        enough = np.flatnonzero(worth[1].sum() + np.append(0, np.cumsum(gains)) + slack >= cost)
        return int(enough[0]) if len(enough) else len(gains) + 1
