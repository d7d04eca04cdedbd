"""The problem seen from further off: whole gangs are the items, and the domains of a topology are the bins.

A bundle is classes that go to one domain, with all their pods or none. Every other pod is an item by itself.
Items that no row tells apart are of one type, and a cell is the number of items of one type on one group of domains.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from podfit.rules.census import Ints, Topology
from podfit.rules.exclusion import clique_rows
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.column_generation import Patterns, patterns
from podfit.solve.bounds.domain_rows import DomainRow, essential, summed_rows
from podfit.solve.bounds.grouping import Row
from podfit.solve.core.problem import Problem


def bundles_by_topology(problem: Problem) -> dict[Topology, list[list[int]]]:
    """Returns the bundles of each topology that has any. Those of one topology share no class."""
    wholes: dict[int, list[set[int]]] = defaultdict(list)
    for classes in (set(gang.classes) for gang in problem.gangs if gang.is_whole):
        for pod_class in classes:
            wholes[pod_class].append(classes)
    found: dict[Topology, list[list[int]]] = defaultdict(list)
    taken: dict[Topology, set[int]] = defaultdict(set)
    for topology, gathered in sorted(
        problem.gatherings if wholes else (), key=lambda each: -len(each.classes)
    ):
        is_whole = any(whole.issuperset(gathered) for whole in wholes[gathered[0]])
        if is_whole and taken[topology].isdisjoint(gathered) and problem.ceilings[gathered].all():
            taken[topology].update(gathered)
            found[topology].append(gathered)
    return found


class DomainGrouping:
    """Linear conditions that every true placement meets, summed over groups of domains that have equal room."""

    rises: Sequence[int] = ()

    def __init__(self, problem: Problem, topology: Topology, bundles: list[list[int]]) -> None:
        self.problem, self.bundles = problem, bundles
        self.domains = Topology(topology.domain_of)
        """The topology, with one more domain for the nodes that it leaves out."""
        loose = np.setdiff1d(np.arange(len(problem.classes)), list(chain(*bundles)))
        self.item_of: Ints = np.zeros_like(problem.sizes)
        """Each class's item. The bundles come first."""
        for item, classes in enumerate([*bundles, *loose]):
            self.item_of[classes] = item
        self._pods = np.where(self.item_of < len(bundles), problem.sizes, 1)
        """How many pods of each class its item has."""
        self._counts = np.append(np.ones(len(bundles), dtype=np.int64), problem.ceilings[loose])
        fits = np.ones((len(self._counts), len(self.domains.names)), dtype=np.bool_)
        np.logical_and.at(
            fits, self.item_of, np.array([*map(self.domains.sums, problem.most)]) >= self._pods[:, None]
        )

        summed = (
            DomainRow(self._by_item(d), room) for d, room in summed_rows(problem, self.domains, bundles)
        )
        rows = essential(chain(self._exclusion_rows(topology), summed), self._counts)
        demand = np.reshape([row.demand for row in rows], (len(rows), len(fits))).T.astype(np.int64)
        self._room = np.reshape([row.room for row in rows], (len(rows), fits.shape[1])).T.astype(np.int64)
        self.types = Topology(
            (item < len(bundles), demand[item].tobytes(), fits[item].tobytes()) for item in range(len(fits))
        )
        firsts = [members[0] for members in self.types.members]
        self._demand, fits, self._supply = demand[firsts], fits[firsts], self.types.sums(self._counts)
        self.groups = Topology((r.tobytes(), f.tobytes()) for r, f in zip(self._room, fits.T, strict=True))
        self.group, self.type = np.nonzero(fits[:, [members[0] for members in self.groups.members]].T)
        self.most: Ints = self._supply[self.type]
        """Each cell's upper bound. `group`, `type` and `is_bundled` are by cell too."""
        self.is_bundled = np.array(firsts)[self.type] < len(bundles)
        self.rows = [row for row in self._rows() if len(row.cells)]

    def _by_item(self, demand: Ints) -> Ints:
        sums = np.zeros_like(self._counts)
        np.add.at(sums, self.item_of, demand * self._pods)
        return sums

    def _exclusion_rows(self, topology: Topology) -> Iterator[DomainRow]:
        """Yields a row for each clique of bundles of which no two can share a domain."""
        problem, item_of, count = self.problem, self.item_of.tolist(), len(self.bundles)
        rivals: dict[int, set[int]] = {item: set() for item in range(count)}
        for exclusion in (each for rule in problem.filters.rules for each in rule.exclusions(problem.batch)):
            for pod_class, others in exclusion.rivals.items() if exclusion.topology is topology else ():
                if (item := item_of[pod_class]) < count:
                    rivals[item] |= {item_of[other] for other in others if item != item_of[other] < count}
        for clique, room in clique_rows(rivals, [1] * count):
            demand = np.isin(np.arange(len(self._counts)), list(clique)).astype(np.int64)
            yield DomainRow(demand, np.full(len(self.domains.names), room))

    def _rows(self) -> Iterator[Row]:
        for group, members in enumerate(self.groups.members):
            cells = np.flatnonzero(self.group == group)
            for demand, room in zip(
                self._demand[self.type[cells]].T, self._room[members[0]].tolist(), strict=True
            ):
                yield Row(cells[demand > 0], demand[demand > 0], room * len(members))

    def link(self, program: Program, links: Ints, cells: Ints) -> Ints:
        """Ties each class's total to the cells, through a column for each item. Returns the rows that it adds."""
        items, supplies = program.columns(self._counts), program.rows(np.zeros(len(self._supply)))
        program.put(links, items[self.item_of], -self._pods)
        program.put(supplies[self.types.domains], items, 1)
        program.put(supplies[self.type], cells, -1)
        return supplies

    def add_domains(self, program: Program, group: int, own: Ints, cells: Ints) -> Ints:
        """Shares out some of a group's cells among its domains in whole numbers. Returns columns by domain and cell."""
        members = self.groups.members[group]
        counts = program.columns(np.tile(self.most[own], len(members)), whole=True).reshape(
            len(members), len(own)
        )
        covers, demand = program.rows(np.zeros(len(own))), self._demand[self.type[own]].T
        program.put(covers, cells[own], 1)
        program.put(covers[None], counts, -1)
        for columns in counts:
            rows = program.rows(self._room[members[0]], demand.max(axis=1, initial=1))
            program.put(rows[:, None], columns[None], demand)
        return counts

    def patterns(self, entries: int) -> dict[int, Patterns]:
        """Returns the ways to fill one domain with bundles, for each group that has few enough of them."""
        found = {}
        for group, members in enumerate(self.groups.members):
            cells = np.flatnonzero((self.group == group) & self.is_bundled)
            shape = self._demand[self.type[cells]], self._room[members[0]], self.most[cells]
            if len(cells) and (table := patterns(*shape, entries // len(self.groups.members))) is not None:
                found[group] = Patterns(cells, table, len(members))
        return found
