"""The problem seen from further off: gangs are the items, and the domains of a topology are the bins.

A bundle is classes that go to one domain. It has one item for each number of pods with which it may start, and at most
one of those is placed. Every other pod is an item by itself. Items that no row tells apart are of one type, and a cell
is the number of items of one type on one group of domains.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints, Topology
from podfit.rules.exclusion import clique_rows
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.domain_rows import DomainRow, essential, summed_rows
from podfit.solve.bounds.fillings import Fillings
from podfit.solve.bounds.grouping import Row
from podfit.solve.bounds.knapsack import Knapsacks
from podfit.solve.core.gangs import Gang
from podfit.solve.core.problem import Problem

_MOST_SIZES = 32


class Item(NamedTuple):
    classes: list[int]
    pods: Ints
    """By class."""


Bundle = list[Item]


def bundles_by_topology(problem: Problem) -> dict[Topology, list[Bundle]]:
    """Returns the bundles of each topology that has any. Those of one topology share no class."""
    gangs: dict[int, list[Gang]] = defaultdict(list)
    for gang in problem.gangs:
        for pod_class in gang.classes:
            gangs[pod_class].append(gang)
    found: dict[Topology, list[Bundle]] = defaultdict(list)
    taken: dict[Topology, set[int]] = defaultdict(set)
    for topology, classes in sorted(problem.gatherings if gangs else (), key=lambda each: -len(each.classes)):
        if taken[topology].isdisjoint(classes) and (bundle := _bundle(problem, classes, gangs[classes[0]])):
            taken[topology].update(classes)
            found[topology].append(bundle)
    return found


def _bundle(problem: Problem, classes: list[int], gangs: Sequence[Gang]) -> Bundle:
    """Returns no items where the classes could start in too many ways."""
    if not (gangs and problem.ceilings[classes].all()):
        return []
    if any(gang.is_whole and set(gang.classes).issuperset(classes) for gang in gangs):
        return [Item(classes, problem.sizes[classes])]
    least = max([1, *(gang.need for gang in gangs if gang.classes == classes)])
    sizes = range(least, problem.ceilings.item(classes[0]) + 1)
    return (
        [Item(classes, np.array([size])) for size in sizes]
        if len(classes) == 1 and len(sizes) <= _MOST_SIZES
        else []
    )


class DomainGrouping:
    """Linear conditions that every true placement meets, summed over groups of domains that have equal room."""

    rises: Sequence[int] = ()

    def __init__(self, problem: Problem, topology: Topology, bundles: Sequence[Bundle]) -> None:
        self.problem, self.items = problem, list(chain(*bundles))
        """The bundles' items. The other pods' come after them in every array."""
        self.domains = Topology(topology.domain_of)
        """The topology, with one more domain for the nodes that it leaves out."""
        self._bundles = [bundle[0].classes for bundle in bundles]
        self._bundle_of = np.repeat(np.arange(len(bundles)), list(map(len, bundles)))
        loose = np.setdiff1d(np.arange(len(problem.classes)), list(chain(*self._bundles)))
        items = [*self.items, *(Item([pod_class], np.array([1])) for pod_class in loose)]
        self._entries = np.array(
            [(n, *each) for n, item in enumerate(items) for each in zip(*item, strict=True)]
        ).T
        """Each column has an item, one of its classes, and its number of pods of that class."""
        self._counts = np.append(np.ones(len(self.items), dtype=np.int64), problem.ceilings[loose])
        fits = np.ones((len(items), len(self.domains.names)), dtype=np.bool_)
        item, pod_class, pods = self._entries
        np.logical_and.at(
            fits, item, np.array([*map(self.domains.sums, problem.most)])[pod_class] >= pods[:, None]
        )

        summed = (
            DomainRow(self._by_item(d), room) for d, room in summed_rows(problem, self.domains, self._bundles)
        )
        rows = essential(chain(self._exclusion_rows(topology), summed), self._counts)
        demand = np.reshape([row.demand for row in rows], (len(rows), len(fits))).T.astype(np.int64)
        self._room = np.reshape([row.room for row in rows], (len(rows), fits.shape[1])).T.astype(np.int64)
        self.types = Topology(
            (n < len(self.items), demand[n].tobytes(), fits[n].tobytes()) for n in range(len(fits))
        )
        firsts = [members[0] for members in self.types.members]
        self._demand, fits, self._supply = demand[firsts], fits[firsts], self.types.sums(self._counts)
        self.groups = Topology((r.tobytes(), f.tobytes()) for r, f in zip(self._room, fits.T, strict=True))
        self.group, self.type = np.nonzero(fits[:, [members[0] for members in self.groups.members]].T)
        self.most: Ints = self._supply[self.type]
        """Each cell's upper bound. `group`, `type` and `is_bundled` are by cell too."""
        self.is_bundled = np.array(firsts)[self.type] < len(self.items)
        self.rows = [row for row in self._rows() if len(row.cells)]

    def _by_item(self, demand: Ints) -> Ints:
        sums = np.zeros_like(self._counts)
        item, pod_class, pods = self._entries
        np.add.at(sums, item, demand[pod_class] * pods)
        return sums

    def _exclusion_rows(self, topology: Topology) -> Iterator[DomainRow]:
        """Yields a row for each clique of bundles of which no two can share a domain."""
        problem = self.problem
        bundle_of = {
            pod_class: bundle for bundle, classes in enumerate(self._bundles) for pod_class in classes
        }
        rivals: dict[int, set[int]] = {bundle: set() for bundle in range(len(self._bundles))}
        for exclusion in (each for rule in problem.filters.rules for each in rule.exclusions(problem.batch)):
            for pod_class in (
                exclusion.rivals.keys() & bundle_of.keys() if exclusion.topology is topology else ()
            ):
                others = {bundle_of[other] for other in exclusion.rivals[pod_class] if other in bundle_of}
                rivals[bundle_of[pod_class]] |= others - {bundle_of[pod_class]}
        for clique, room in clique_rows(rivals, [1] * len(rivals)):
            demand = np.zeros_like(self._counts)
            demand[: len(self.items)] = np.isin(self._bundle_of, list(clique))
            yield DomainRow(demand, np.full(len(self.domains.names), room))

    def _rows(self) -> Iterator[Row]:
        for group, members in enumerate(self.groups.members):
            cells = np.flatnonzero(self.group == group)
            for demand, room in zip(
                self._demand[self.type[cells]].T, self._room[members[0]].tolist(), strict=True
            ):
                yield Row(cells[demand > 0], demand[demand > 0], room * len(members))

    def link(self, program: Program, links: Ints, cells: Ints, *, whole: bool) -> tuple[Ints, Ints]:
        """Ties each class's total to the cells. Returns the rows that it adds, and the columns of `items`."""
        bundled = program.columns(self._counts[: len(self.items)], whole=whole)
        items = np.append(bundled, program.columns(self._counts[len(self.items) :]))
        supplies, once = program.rows(np.zeros(len(self._supply))), program.rows(np.ones(len(self._bundles)))
        item, pod_class, pods = self._entries
        program.put(links[pod_class], items[item], -pods)
        program.put(once[self._bundle_of], bundled, 1)
        program.put(supplies[self.types.domains], items, 1)
        program.put(supplies[self.type], cells, -1)
        return np.append(supplies, once), bundled

    def fillings(self) -> Fillings:
        """Returns the domains as bins for the bundles. Other pods are too small to be worth listing."""
        cells, most = (
            np.flatnonzero(self.is_bundled),
            np.zeros((len(self.groups.members), len(self._supply)), np.int64),
        )
        most[self.group[cells], self.type[cells]] = self.most[cells]
        knapsacks = Knapsacks.within(
            self._demand, self._room[[each[0] for each in self.groups.members]], most
        )
        return Fillings.of_groups(knapsacks, self.groups, cells, self.group[cells], self.type[cells])
