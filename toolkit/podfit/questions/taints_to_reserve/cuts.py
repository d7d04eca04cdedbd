"""Cuts for reserving nodes, by counting, and advice on which nodes to take."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.core.problem import Problem
from podfit.solve.optimize.cuts import Cut

_BRANCHES = 200
_MOST_VARIABLES = 12_000


@dataclass(frozen=True)
class Relaxed:
    """A problem whose placements include those of every reservation, with masks over its classes of pod.

    A class that is neither the workload's `own` nor `barred` from reserved nodes may go to any node.
    """

    problem: Problem
    required: Mask
    own: Mask
    barred: Mask

    @cached_property
    def size(self) -> int:
        """The number of the workload's pods."""
        return int(self.problem.sizes[self.own].sum())

    @cached_property
    def holds(self) -> Ints:
        """For each node, a bound on the workload's pods."""
        return np.asarray(np.minimum(self.problem.most[self.own].sum(axis=0), self.size))

    def counting_cuts(self) -> Iterator[Cut]:
        """Yields cuts that the reserved nodes hold the whole workload, and each of its classes."""
        classes = zip(self.problem.most[self.own], self.problem.sizes[self.own].tolist(), strict=True)
        for most, pods in ((self.holds, self.size), *classes):
            yield Cut(dict(enumerate(most.tolist())), pods)


def _groups(problem: Problem) -> list[list[int]]:
    """Returns groups of equal nodes, or of similar ones where those are too many."""
    rooms, groups = problem.limits, problem.limits.alike
    for steps in (6, 2):
        if np.count_nonzero(problem.most[:, [members[0] for members in groups.members]]) > _MOST_VARIABLES:
            groups = rooms.grouped((rooms.room * rooms.unit * steps).astype(np.int64), rooms.limit_at)
    return groups.members


class Relaxation:
    """The linear program that reserves fractions of groups of nodes."""

    def __init__(self, relaxed: Relaxed) -> None:
        self._required, self._problem = relaxed.required, relaxed.problem
        self._groups = _groups(relaxed.problem)
        self._classes = (relaxed.required & ~relaxed.barred, relaxed.required & ~relaxed.own)
        """The classes that a reserved node takes, and those that any other does."""

    def cut(self) -> Cut | None:
        """Returns a cut over single nodes. The duals of the groups' rows weigh the same rows in exact numbers."""
        grouped, _, links, rows = self._program(whole=False)
        if not self._groups or not (solution := grouped.solve()):
            return None
        problem, program, duals = self._problem, Program(), [solution.duals[links] * self._required]
        links, is_priced = program.rows(-problem.sizes), duals[0] > 0
        roles = program.parameters(np.zeros(2 * problem.most.shape[1])).reshape(2, -1)
        for members, own_rows in zip(self._groups, rows, strict=True):
            tick()
            (demand, room), most = self._limits(members), problem.most[:, members]
            for classes, role, weighing in zip(self._classes, roles[:, members], own_rows, strict=True):
                pod_class, member = np.nonzero(most * (classes & is_priced)[:, None])
                pods = program.columns(most[pod_class, member], per=role[member])
                limits = program.rows(np.zeros(len(room), np.int64))
                program.put(links[pod_class], pods, -1)
                program.put(limits[None, :], pods[:, None], demand[pod_class])
                program.put(limits[:, None], role, -room)
                duals.append(solution.duals[weighing])
        factors, limit = certified_cut(program, np.concatenate(duals), roles.ravel())
        if_reserved, if_not = factors[: roles.shape[1]], factors[roles.shape[1] :]
        return Cut(
            {node: if_not[node] - factor for node, factor in enumerate(if_reserved)}, sum(if_not) - limit
        )

    def advice(self, spare: float = 0) -> Iterator[tuple[list[int], int]]:
        """Yields each group's nodes, and how many to reserve.

        `spare` is a share of the other nodes' room that is left unused, since packing is never perfect.
        """
        program, counts, _, _ = self._program(whole=True, spare=spare)
        if self._groups and (solution := program.solve(branches=_BRANCHES)):
            yield from zip(self._groups, np.rint(solution.columns[counts]).astype(int).tolist(), strict=True)

    def _limits(self, members: list[int]) -> tuple[Ints, Ints]:
        """Returns the demand by class and row, and the room by row and node, of the limits that the group shares."""
        table = self._problem.limits
        limits = table.limit_at[:, members]
        is_usable = table.binds[:, members].any(axis=1) & (limits == limits[:, :1]).all(axis=1)
        return table.demand[:, limits[is_usable, 0]], table.room[is_usable][:, members]

    def _program(self, *, whole: bool, spare: float = 0) -> tuple[Program, Ints, Ints, list[list[Ints]]]:
        """Returns a program that places all the pods that it can, and then reserves the fewest nodes."""
        problem, program = self._problem, Program()
        sizes = np.array(list(map(len, self._groups)))
        counts = program.columns(sizes, -1, whole=whole)
        links = program.rows(np.zeros(len(problem.classes)))
        program.put(links, program.columns(problem.sizes * self._required, 10 * (sizes.sum() + 1)), 1)
        rows: list[list[Ints]] = []
        for count, members in zip(counts.tolist(), self._groups, strict=True):
            tick()
            demand, rooms = self._limits(members)
            most, size = problem.most[:, members].mean(axis=1), len(members)
            rows.append([])
            for classes, is_reserved in zip(self._classes, (True, False), strict=True):
                here = np.flatnonzero(classes & (most > 0))
                room = rooms.mean(axis=1) * (1 if is_reserved else 1 - spare)
                pods, sign = program.columns(most[here] * size), -1 if is_reserved else 1
                program.put(links[here], pods, -1)
                by_room = program.rows(room * size * (not is_reserved), np.maximum(rooms.max(axis=1), 1))
                program.put(by_room[None, :], pods[:, None], demand[here])
                program.put(by_room, count, sign * room)
                by_class = program.rows(most[here] * size * (not is_reserved))
                program.put(by_class, pods, 1)
                program.put(by_class, count, sign * most[here])
                rows[-1].append(by_room)
        return program, counts, links, rows
