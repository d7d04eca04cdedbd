"""The linear relaxation of a grouping, in which pods may be split. It gives a bound, a cut and a guide for packing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.bounds.domains import DomainGrouping
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.rounding import rounded
from podfit.solve.bounds.totals import Cut, add_totals
from podfit.solve.core.limits import Floats
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide

AnyGrouping = Grouping | DomainGrouping
"""A grouping of domains serves only scores that have no cost."""

_BRANCHES = 50
_SPARE = ((0.03, 2e-2), (0.05, 5e-3), (0.1, 1e-3), (0.2, 2e-4))
"""Shares of a row's room, each with the gain for leaving a typical pod's worth of it free."""


class Model(NamedTuple):
    program: Program
    totals: Ints
    """For each class, the column of its number of placed pods."""
    links: Ints
    """The rows in which the cells must add up to those numbers."""
    cells: Ints
    rows: Ints
    units: Floats
    """For each row, a typical pod's demand."""
    scale: float
    """The objective is the score divided by this."""
    items: Ints
    """In a grouping of domains, the columns of the bundles' items."""


def relaxed_bound(
    grouping: AnyGrouping, score: Score, floors: Sequence[Floor] = ()
) -> tuple[float, Cut] | None:
    """Returns the most that the score could be, and a cut that shows it."""
    model = model_of(grouping, score, floors)
    solution = model.program.solve()
    return solution and (solution.objective * model.scale, _cut(grouping, score, model, solution))


def advice(grouping: Grouping, score: Score, floors: Sequence[Floor] = ()) -> Guide | None:
    """Returns a guide for packing, from the relaxation with gangs, gatherings and balances in whole numbers.

    Room that fractions fill to the brim cannot be packed, so leaving some of it free gains a little.
    """
    program, _, _, cells, rows, units, *_ = model_of(grouping, score, floors, whole=True)
    room = np.array([row.room * (row.level is None) for row in grouping.rows], dtype=float) / units
    for share, gain in _SPARE:
        program.put(rows, program.columns(room * share, gain), units)
    for choice in grouping.choices:
        chosen = program.columns(np.ones(len(choice)), whole=True)
        program.put(program.rows(1), chosen, 1)
        for column, members in zip(chosen, choice, strict=True):
            ties = program.rows(np.zeros(len(members)))
            program.put(ties, cells[members], 1)
            program.put(ties, column, -grouping.most[members])
    if (solution := program.solve(branches=_BRANCHES, gap=1e-3)) is None:
        return None
    return guide_of(grouping, rounded(grouping, solution.columns[cells], score, floors))


def guide_of(grouping: Grouping, cells: Floats) -> Guide:
    shares = np.zeros((len(grouping.problem.classes), len(grouping.groups.members)))
    shares[grouping.pod_class, grouping.group] = cells
    # Rounding the running sums keeps each class's total, to the nearest pod.
    pods = np.diff(np.floor(np.cumsum(shares, axis=1) + 0.5), axis=1, prepend=0)
    return Guide(grouping.groups, pods.astype(np.int64))


def model_of(grouping: AnyGrouping, score: Score, floors: Sequence[Floor], *, whole: bool = False) -> Model:
    program = Program()
    totals, links, scale = add_totals(program, grouping.problem, score, floors, whole=whole)
    cells = program.columns(grouping.most, -_least_costs(grouping, score) / scale)
    rises = [program.columns(most, whole=whole) for most in grouping.rises]
    ties, items = grouping.link(program, links, cells, whole=whole)
    units = np.array([abs(row.demand.mean()) for row in grouping.rows], dtype=float)
    rows = program.rows([row.room for row in grouping.rows], units)
    for number, row in zip(rows, grouping.rows, strict=True):
        program.put(number, cells[row.cells], row.demand)
        if row.level:
            program.put(number, rises[row.level[0]], row.level[1])
    return Model(program, totals, np.append(links, ties), cells, rows, units, scale, items)


def _least_costs(grouping: AnyGrouping, score: Score) -> Ints:
    if score.cost is None:
        return np.zeros_like(grouping.most)
    assert isinstance(grouping, Grouping)
    return grouping.least(score.cost)


def _cut(grouping: AnyGrouping, score: Score, model: Model, solution: Solution) -> Cut:
    """Turns the duals into a cut. It omits floors and gangs, so it holds for every placement of any of the pods."""
    program, facts = model.program, np.append(model.links, model.rows)
    duals = np.zeros(len(solution.duals) + 1)
    duals[facts] = solution.duals[facts]
    # One more row says that the score's cost is at least that of the cells. The objective gives its dual.
    cost, row = program.columns(np.inf), program.rows(0)
    if score.cost is not None:
        program.put(row, model.cells, _least_costs(grouping, score))
        program.put(row, cost, -1)
        duals[row] = 1 / model.scale
    (*prices, for_cost), budget = certified_cut(program, duals, np.append(model.totals, cost))
    return Cut(tuple(prices), budget, -for_cost)
