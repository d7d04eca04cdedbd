"""Domains as bins. Their patterns give a bound, and in whole numbers a domain for each gang."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.bounds.domains import DomainGrouping
from podfit.solve.bounds.knapsack import Patterns
from podfit.solve.bounds.master import Master
from podfit.solve.bounds.relaxation import model_of
from podfit.solve.core.limits import Floats
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide

_MOST_INTEGER_CELLS = 3_000


class DomainPatterns(Master):
    def __init__(self, grouping: DomainGrouping, score: Score, floors: Sequence[Floor]) -> None:
        super().__init__(grouping, grouping.fillings(), score, floors)
        self._domains = grouping

    def guide(self, *, bound: int, runners_up: int, branches: int) -> Guide | None:
        """Returns a guide for packing. HiGHS stops as soon as it has reached the score's proved `bound`.

        A dive would not do here, since the gangs must be whole too.
        """
        model, counts = model_of(self._domains, self._score, self._floors, whole=True), self.fillings.counts
        program, patterns = model.program, self.runners_up(runners_up)
        program.put(program.rows(bound, model.scale), model.totals, self._score.worth)
        # A sample of very many patterns seldom has those that fit together, so such domains are filled one by one.
        singles = np.repeat(np.arange(len(counts)), counts * ~self.pool.is_listed)
        if np.count_nonzero(self.fillings.knapsacks.most[singles]) > _MOST_INTEGER_CELLS:
            singles = singles[:0]
        bins, patterns = (
            self.fillings.bins_in(program, model.cells),
            patterns.at(~np.isin(patterns.kinds, singles)),
        )
        uses, table = bins.add_to(program, patterns, counts), bins.add_singly(program, singles)
        if (solution := program.solve(branches=branches)) is None:
            return None
        values = np.rint(solution.columns).astype(np.int64)
        chosen = Patterns.joined([patterns.repeated(values[uses]), Patterns.of(singles, values[table])])
        domains, slots = list(map(iter, self._domains.groups.members)), defaultdict(list)
        for group, types, numbers in zip(*chosen, strict=True):
            domain = next(domains[group])
            for item_type in np.repeat(types, numbers).tolist():
                slots[item_type].append(domain)
        return _guide(self._domains, values[model.totals], values[model.items], slots)


def _guide(grouping: DomainGrouping, totals: Ints, items: Ints, slots: dict[int, list[int]]) -> Guide:
    """Gives each chosen item a domain that has a slot for its type. Pods in no bundle may go anywhere."""
    pods = np.repeat(totals[:, None], len(grouping.domains.names), axis=1)
    pods[[pod_class for item in grouping.items for pod_class in item.classes]] = 0
    turns: Floats = np.zeros(len(totals))
    for number in np.flatnonzero(items).tolist():
        classes, free = grouping.items[number].classes, slots[grouping.types.domain_of[number]]
        if totals[classes].all() and free:
            pods[classes, free.pop()] = totals[classes]
            turns[classes] = -1 - grouping.problem.limits.bulk[classes]
    return Guide(grouping.domains, pods, turns)
