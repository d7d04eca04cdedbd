"""How the patterns of some bins limit the cells of a grouping."""

from typing import NamedTuple, Self

import numpy as np

from podfit.rules.census import Ints, Topology
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.column_generation import Bins, Certificate
from podfit.solve.bounds.grouping import Row
from podfit.solve.bounds.knapsack import Knapsacks


class Fillings(NamedTuple):
    """Each kind of bin lies in one group. The cells of that group have needs, which the bins' items must serve."""

    knapsacks: Knapsacks
    counts: Ints
    """The number of bins of each kind."""
    groups: Ints
    """By kind."""
    serves: Ints
    """By kind and item, the number of a need, or -1."""
    needs: Ints
    """Three rows: a cell, the number of a need, and how much of it one pod in that cell has."""

    @classmethod
    def of_groups(cls, knapsacks: Knapsacks, groups: Topology, cells: Ints, group: Ints, item: Ints) -> Self:
        """Returns the fillings where each group is a kind of bin, and each of these cells needs one item of it."""
        serves, numbers = np.full(knapsacks.most.shape, -1), np.arange(len(cells))
        serves[group, item] = numbers
        counts, needs = np.array([*map(len, groups.members)]), np.stack([cells, numbers, np.ones_like(cells)])
        return cls(knapsacks, counts, np.arange(len(counts)), serves, needs)

    def bins_in(self, program: Program, cells: Ints) -> Bins:
        """Adds the rows in which patterns must serve the needs. `cells` has the column of each cell."""
        cell, need, amount = self.needs
        covers = program.rows(np.zeros(need.max(initial=0) + 1, dtype=np.int64))
        program.put(covers[need], cells[cell], amount)
        return Bins(self.knapsacks, covers[self.serves], program.rows(self.counts))

    def rows(self, certificate: Certificate, group_of_cell: Ints) -> list[Row]:
        """Returns a row for each group: what its cells need is worth no more than its bins can hold."""
        cell, need, amount = self.needs
        worth, demand = np.zeros(need.max(initial=0) + 2, np.int64), np.zeros_like(group_of_cell)
        worth[self.serves] = certificate.worth
        np.add.at(demand, cell, worth[need] * amount)
        rooms = np.zeros(max(group_of_cell.max(), self.groups.max()) + 1, dtype=object)
        np.add.at(rooms, self.groups, certificate.ceilings.astype(object) * self.counts)
        found = (
            (np.flatnonzero((group_of_cell == group) & (demand > 0)), room)
            for group, room in enumerate(rooms)
        )
        return [Row(cells, demand[cells], int(room)) for cells, room in found if len(cells)]
