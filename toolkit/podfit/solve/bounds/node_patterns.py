"""Nodes as bins. Their patterns give bounds that are far tighter than fractions of pods, and tight packings."""

from collections.abc import Iterator, Sequence

import numpy as np

from podfit.rules.census import Census, Ints
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.column_generation import Bins
from podfit.solve.bounds.diving import Diver
from podfit.solve.bounds.fillings import Fillings
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.knapsack import Knapsacks, Patterns
from podfit.solve.bounds.master import Master
from podfit.solve.bounds.totals import add_totals
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide


class NodePatterns(Master):
    """Each group is a kind of bin, so the grouping must not be coarse. `start` has pods by class and node."""

    def __init__(self, grouping: Grouping, score: Score, floors: Sequence[Floor], start: Ints) -> None:
        problem, groups, cells = grouping.problem, grouping.groups, np.arange(len(grouping.most))
        firsts = np.array([members[0] for members in groups.members])
        knapsacks = Knapsacks.of_nodes(problem.limits, problem.most, firsts)
        fillings = Fillings.of_groups(knapsacks, groups, cells, grouping.group, grouping.pod_class)
        self._problem, self._groups = problem, groups
        self._is_plain = not (problem.limits.shared or grouping.rises)
        super().__init__(grouping, fillings, score, floors)
        self._diver = Diver(self, problem.ceilings)
        used = np.unique(np.vstack([groups.domains, start])[:, start.any(axis=0)], axis=1)
        self.pool.add(patterns := Patterns.of(used[0], used[1:].T))
        self.generation.take(self.pool, patterns)

    def _program(self) -> tuple[Program, float, Bins]:
        """Builds the program. With no row over several nodes, patterns serve the classes directly, in fewer rows."""
        if not self._is_plain:
            return super()._program()
        program, (knapsacks, counts, *_) = Program(), self.fillings
        _, links, scale = add_totals(program, self._problem, self._score, self._floors)
        return program, scale, Bins(knapsacks, np.tile(links, (len(counts), 1)), program.rows(counts))

    def guides(self, aim: int) -> Iterator[Guide]:
        """Yields the pods for each node, from dives. A dive cannot keep rows over several nodes."""
        for patterns, _ in self._diver.dive(aim) if self._is_plain else ():
            pods, nodes = np.zeros_like(self._problem.most), list(map(iter, self._groups.members))
            pods[:, [next(nodes[kind]) for kind in patterns.kinds]] = patterns.table(len(pods)).T
            yield Guide(self._problem.snapshot.derive(Census).each_node, pods)
