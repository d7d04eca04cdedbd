"""Chooses a domain for each gang, by solving the domain relaxation in whole numbers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.bounds.column_generation import ColumnGeneration
from podfit.solve.bounds.domains import DomainGrouping
from podfit.solve.bounds.relaxation import model_of
from podfit.solve.core.limits import Floats
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide

_MOST_INTEGER_CELLS = 3_000


def domain_advice(
    grouping: DomainGrouping,
    generation: ColumnGeneration,
    score: Score,
    floors: Sequence[Floor],
    *,
    bound: int,
    branches: int,
) -> Guide | None:
    """Returns a guide for packing. HiGHS stops as soon as it has reached the score's proved `bound`."""
    model = model_of(grouping, score, floors, whole=True)
    program = model.program
    program.put(program.rows(bound, model.scale), model.totals, score.worth)
    uses = generation.add_to(program, model.cells, whole=True)
    # Where the patterns are too many to list, each domain gets a whole number of bundles of each type.
    unlisted = [group for group in range(len(grouping.groups.members)) if group not in uses]
    own = {group: np.flatnonzero(grouping.is_bundled & (grouping.group == group)) for group in unlisted}
    if sum(len(own[group]) * len(grouping.groups.members[group]) for group in own) > _MOST_INTEGER_CELLS:
        return None
    counts = {group: grouping.add_domains(program, group, cells, model.cells) for group, cells in own.items()}
    if (solution := program.solve(branches=branches)) is None:
        return None
    values = np.rint(solution.columns).astype(np.int64)
    fillings = {group: (own[group], values[columns]) for group, columns in counts.items()}
    for group, columns in uses.items():
        cells, chosen = generation.chosen(group)
        fillings[group] = cells, np.repeat(chosen.astype(np.int64), values[columns], axis=0)
    slots: dict[int, list[int]] = defaultdict(list)
    for group, (cells, table) in fillings.items():
        for domain, filling in zip(grouping.groups.members[group], table, strict=False):
            for item_type in np.repeat(grouping.type[cells], filling).tolist():
                slots[item_type].append(domain)
    return _guide(grouping, values[model.totals], values[model.items], slots)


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
