"""Nodes as bins. Their patterns give bounds that are far tighter than fractions of pods, and tight packings."""

from collections.abc import Iterator, Sequence

import numpy as np

from podfit.rules.census import Census, Ints
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.column_generation import Bins
from podfit.solve.bounds.fillings import Fillings
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.knapsack import Knapsacks, Patterns
from podfit.solve.bounds.master import Master
from podfit.solve.bounds.relaxation import model_of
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
        if self._is_plain:
            # With no row over several nodes the patterns can serve the classes directly, in a far smaller program.
            program = Program()
            _, links, scale = add_totals(program, problem, score, floors)
            bins = Bins(knapsacks, np.tile(links, (len(firsts), 1)), program.rows(fillings.counts))
        else:
            model = model_of(grouping, score, floors)
            program, scale, bins = model.program, model.scale, fillings.bins_in(model.program, model.cells)
        super().__init__(grouping, fillings, program, scale, bins)
        used = np.unique(np.vstack([groups.domains, start])[:, start.any(axis=0)], axis=1)
        self.seed(Patterns.of(used[0], used[1:].T))

    def guides(self, aim: int) -> Iterator[Guide]:
        """Yields the pods for each node, from dives. A dive cannot keep rows over several nodes."""
        problem = self._problem
        for patterns, _ in self.dive(aim, problem.ceilings) if self._is_plain else ():
            pods, nodes = np.zeros_like(problem.most), list(map(iter, self._groups.members))
            pods[:, [next(nodes[kind]) for kind in patterns.kinds]] = patterns.table(len(pods)).T
            yield Guide(problem.snapshot.derive(Census).each_node, pods)
