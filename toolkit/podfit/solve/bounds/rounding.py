"""Rounds the relaxation's pods to whole numbers that still meet its rows.

A small integer program searches near the fractions, as in RENS (Berthold, 2014).
"""

import math
from collections.abc import Sequence

import numpy as np

from podfit.solve.backends.linear import Program
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.totals import add_totals
from podfit.solve.core.limits import Floats
from podfit.solve.core.scores import Floor, Score

_MOST_FRACTIONS, _PODS_PER_FRACTION = 200, 10
"""With more fractions than this, or fewer pods for each, the relaxation is too far from whole pods to follow."""
_BRANCHES = 20
_TOLERANCE = 1e-6


def rounded(grouping: Grouping, cells: Floats, score: Score, floors: Sequence[Floor]) -> Floats:
    """Returns each cell's pods as a whole number, or else as they are. Rounding each alone could overfill a group."""
    fractions = np.count_nonzero(abs(cells - np.rint(cells)) > _TOLERANCE)
    is_plain = score.cost is None and not (grouping.problem.gangs or grouping.rises or grouping.choices)
    if not (is_plain and 0 < fractions <= min(_MOST_FRACTIONS, cells.sum() / _PODS_PER_FRACTION)):
        return cells
    worth, best = score.worth[grouping.pod_class].astype(float), cells
    for reach in (0, 1):
        if (whole := _best_near(grouping, cells, reach, score, floors)) is not None:
            best = whole
            if worth @ whole >= math.floor(worth @ cells + _TOLERANCE):
                break
    return best


def _best_near(
    grouping: Grouping, cells: Floats, reach: int, score: Score, floors: Sequence[Floor]
) -> Floats | None:
    """Rounds each cell up or down, and moves those that are in use by up to `reach` pods more."""
    least = np.maximum(np.floor(cells + _TOLERANCE) - reach, 0).astype(np.int64)
    most = np.minimum(np.ceil(cells - _TOLERANCE) + reach * (cells > _TOLERANCE), grouping.most)
    program, is_free = Program(), most > least
    totals, links, _ = add_totals(program, grouping.problem, score, floors)
    extra = np.zeros_like(least)
    extra[is_free] = program.columns((most - least)[is_free], whole=True)
    settled = np.bincount(grouping.pod_class, least, len(totals))
    program.put(links, program.parameters(1), -settled)
    program.put(links[grouping.pod_class[is_free]], extra[is_free], -1)
    program.put(
        program.rows(grouping.problem.sizes - settled)[grouping.pod_class[is_free]], extra[is_free], 1
    )
    for row in grouping.rows:
        if (free := is_free[row.cells]).any():
            left = row.room - row.demand.astype(float) @ least[row.cells]
            program.put(program.rows(left, row.demand.mean()), extra[row.cells[free]], row.demand[free])
    if (solution := program.solve(branches=_BRANCHES)) is None:
        return None
    return np.asarray(least + is_free * np.rint(solution.columns[extra]))
