"""Linear conditions that every true placement meets, summed over groups of similar nodes.

A cell is one variable of them: the number of pods of one class on one group.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.rules import smt
from podfit.rules.census import Ints, Topology
from podfit.rules.conditions import Balance, Gathering
from podfit.solve.backends.linear import Program
from podfit.solve.core.problem import Problem

_MOST_CELLS = 25_000


class Row(NamedTuple):
    cells: Ints
    demand: Ints
    room: int
    level: tuple[int, int] | None = None
    """The number of a balance, and what each step by which its lowest domain rises demands here."""


class Grouping:
    """Groups nodes by their limits and by these `costs`, and more coarsely if that leaves too many cells.

    `with_topology` adds the rules' balances and gatherings, which split the groups further.
    """

    def __init__(
        self,
        problem: Problem,
        costs: Sequence[Ints] = (),
        *,
        with_topology: bool = False,
        most_cells: int = _MOST_CELLS,
    ) -> None:
        self.problem, limits = problem, problem.limits
        rules = problem.filters.rules if with_topology else []
        balances = [each for rule in rules for each in rule.balances(problem.batch)]
        gatherings = problem.gatherings if with_topology else []
        tables = [cost * (problem.most > 0) for cost in costs]
        tables += [_domain_keys(each)[None] for each in balances] + [
            topology.domains[None] for topology in dict.fromkeys(each.topology for each in gatherings)
        ]
        alike = limits.grouped(limits.alike.domains[None], *tables) if tables else limits.alike
        self.groups = coarsened(problem, alike, most_cells)
        self.is_coarse = self.groups is not alike
        self._firsts = [members[0] for members in self.groups.members]
        sums = [problem.most[:, members].sum(axis=1) for members in self.groups.members]
        most = np.minimum(np.reshape(sums, (len(sums), len(problem.classes))), problem.sizes)
        self.group, self.pod_class = np.nonzero(most)
        self.most: Ints = most[self.group, self.pod_class]
        """Each cell's upper bound. `group` and `pod_class` are by cell too."""
        self.rows = self._limit_rows()
        self.rises: list[int] = []
        """For each balance, how far its lowest domain can rise."""
        self.choices: list[list[Ints]] = []
        """For each gathering, sets of cells of which only one may be used."""
        if not self.is_coarse:
            for balance in balances:
                self._add_balance(balance)
            self.choices = list(map(self._choice, gatherings))

    def _limit_rows(self) -> list[Row]:
        limits, rows = self.problem.limits, []
        edges = np.searchsorted(self.group, np.arange(len(self._firsts) + 1))
        for group, members in enumerate(self.groups.members):
            tick()
            cells = np.arange(edges[group], edges[group + 1])
            for row in np.flatnonzero(limits.binds[:, members].any(axis=1)).tolist():
                demand = limits.demand[self.pod_class[cells], limits.limit_at[row, members[0]]]
                unit = max(int(np.gcd.reduce(demand)), 1)
                room = sum((limits.room[row, members] // unit).tolist())
                rows.append(Row(cells[demand > 0], demand[demand > 0] // unit, room))
        for limit in limits.shared:
            tick()
            demand = np.zeros_like(self.problem.sizes)
            demand[list(limit.demand)] = list(limit.demand.values())
            inside = np.isin(self.group, self.groups.domains[limit.nodes]) & (demand[self.pod_class] > 0)
            rows.append(Row(np.flatnonzero(inside), demand[self.pod_class[inside]], int(limit.room)))
        return [row for row in rows if len(row.cells)]

    def _add_balance(self, balance: Balance) -> None:
        """Adds rows that keep each domain at or over the lowest, and over it by no more than the skew."""
        topology, counts, problem = balance.topology, balance.counts, self.problem
        weights, own = np.zeros_like(problem.sizes), np.zeros_like(problem.sizes)
        weights[list(balance.weights)], own[balance.classes] = list(balance.weights.values()), 1
        lowest, number = int(counts.min()), len(self.rises)
        self.rises.append(int((counts + topology.sums(weights @ problem.most)).min()) - lowest)
        # A domain of many nodes gets its own rows, and domains of one node are summed by group.
        domains = topology.domains[self._firsts][self.group]
        keys = np.where(domains < 0, -1, self.group) if topology.is_per_node else domains
        for key in np.unique(keys[keys >= 0]).tolist():
            tick()
            cells = np.flatnonzero(keys == key)
            there = (
                counts[topology.domains[self.groups.members[key]] if topology.is_per_node else [key]] - lowest
            )
            for demand, room, sign in ((-weights, there, 1), (own, np.maximum(balance.skew - there, 0), -1)):
                if len(used := cells[demand[self.pod_class[cells]] != 0]):
                    self.rows.append(
                        Row(used, demand[self.pod_class[used]], int(room.sum()), (number, sign * len(there)))
                    )

    def _choice(self, gathering: Gathering) -> list[Ints]:
        cells = np.flatnonzero(np.isin(self.pod_class, gathering.classes))
        domains = gathering.topology.domains[self._firsts][self.group[cells]]
        return [cells[domains == domain] for domain in np.unique(domains)]

    def link(self, program: Program, links: Ints, cells: Ints, *, whole: bool) -> tuple[Ints, Ints]:
        """Ties each class's total to the cells. Returns the rows and the columns that it adds, which are none."""
        program.put(links[self.pod_class], cells, -1)
        return links[:0], cells[:0]

    def least(self, cost: Ints) -> Ints:
        """Returns each cell's least cost, over those of its nodes that can take its class."""
        costs = np.where(self.problem.most > 0, cost, cost.max(initial=0))
        least = [costs[:, members].min(axis=1) for members in self.groups.members]
        return np.reshape(least, (len(least), len(cost)))[self.group, self.pod_class].astype(np.int64)

    def write(self, script: smt.Script) -> list[smt.Int]:
        """Adds all the conditions to a script, in whole numbers, and returns the number placed of each class."""
        cells = [script.number(f"cell {number}", most) for number, most in enumerate(self.most.tolist())]
        rises = [script.number(f"rise {number}", most) for number, most in enumerate(self.rises)]
        for row in self.rows:
            terms = [*map(smt.times, row.demand.tolist(), (cells[cell] for cell in row.cells))]
            terms += [smt.times(row.level[1], rises[row.level[0]])] if row.level else []
            script.require(smt.at_most(smt.total(terms), row.room))
        for choice in self.choices:
            used = (smt.any_of(smt.positive(cells[cell]) for cell in each) for each in choice)
            script.require(smt.at_most(smt.total(smt.choose(is_used, 1) for is_used in used), 1))
        placed = []
        for pod_class, most in enumerate(self.problem.ceilings.tolist()):
            placed.append(smt.total(cells[cell] for cell in np.flatnonzero(self.pod_class == pod_class)))
            script.require(smt.at_most(placed[-1], most))
        return placed


def _domain_keys(balance: Balance) -> Ints:
    """Returns each node's domain or, where each node is a domain, its count. A node in none has -1."""
    topology = balance.topology
    return np.append(balance.counts, -1)[topology.domains] if topology.is_per_node else topology.domains


def coarsened(problem: Problem, groups: Topology, most_cells: int = _MOST_CELLS) -> Topology:
    """Merges groups until the program is quick. Any grouping is sound if each group is under the same limits."""
    limits, most = problem.limits, problem.most
    for steps in (8, 3, 0):
        if np.count_nonzero(most[:, [members[0] for members in groups.members]]) <= most_cells:
            break
        levels = (limits.room * limits.unit * steps).astype(np.int64)
        groups = limits.grouped(levels, limits.limit_at, *([most > 0] if steps == 8 else []))
    return groups
