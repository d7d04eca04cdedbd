"""Domains as bins. Their patterns give a bound, and in whole numbers a domain for each gang."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.bounds.domains import DomainGrouping
from podfit.solve.bounds.master import Master
from podfit.solve.bounds.relaxation import model_of
from podfit.solve.core.limits import Floats
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide


class DomainPatterns(Master):
    def __init__(self, grouping: DomainGrouping, score: Score, floors: Sequence[Floor]) -> None:
        super().__init__(grouping, grouping.fillings(), score, floors)
        self._domains = grouping

    def guide(self, *, bound: int, runners_up: int, branches: int) -> Guide | None:
        """Returns a guide for packing. HiGHS stops as soon as it has reached the score's proved `bound`.

        A dive would not do here, since the gangs must be whole too.
        """
        model, patterns = (
            model_of(self._domains, self._score, self._floors, whole=True),
            self.runners_up(runners_up),
        )
        program = model.program
        program.put(program.rows(bound, model.scale), model.totals, self._score.worth)
        uses = self.fillings.bins_in(program, model.cells).add_to(program, patterns, self.fillings.counts)
        if (solution := program.solve(branches=branches)) is None:
            return None
        values = np.rint(solution.columns).astype(np.int64)
        domains, slots = list(map(iter, self._domains.groups.members)), defaultdict(list)
        for group, types, counts in zip(*patterns.repeated(values[uses]), strict=True):
            domain = next(domains[group])
            for item_type in np.repeat(types, counts).tolist():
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
