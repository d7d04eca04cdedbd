"""The linear relaxation of a grouping, in which pods may be split. It gives a bound, a cut and a guide for packing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.bounds.column_generation import ColumnGeneration, patterns
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.bounds.grouping import Grouping, Row
from podfit.solve.bounds.totals import Cut, add_totals
from podfit.solve.core.limits import Floats
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide

_MOST_PRICING_ROUNDS = 60
_BRANCHES = 50
_SPARE = ((0.03, 2e-2), (0.05, 5e-3), (0.1, 1e-3), (0.2, 2e-4))
"""Shares of a row's room, each with the gain for leaving a typical pod's worth of it free."""


class _Model(NamedTuple):
    program: Program
    totals: Ints
    """For each class, the column of its number of placed pods."""
    links: Ints
    """For each class, the row in which its cells must add up to that number."""
    cells: Ints
    rows: Ints
    units: Floats
    """For each row, a typical pod's demand."""
    scale: float
    """The objective is the score divided by this."""


def relaxed_bound(grouping: Grouping, score: Score, floors: Sequence[Floor] = ()) -> tuple[float, Cut] | None:
    """Returns the most that the score could be, and a cut that shows it."""
    model = _model(grouping, score, floors)
    solution = model.program.solve()
    return solution and (solution.objective * model.scale, _cut(grouping, score, model, solution))


def advice(grouping: Grouping, score: Score, floors: Sequence[Floor] = ()) -> Guide | None:
    """Returns a guide for packing, from the relaxation with gangs, gatherings and balances in whole numbers.

    Room that fractions fill to the brim cannot be packed, so leaving some of it free gains a little.
    """
    program, _, _, cells, rows, units, _ = _model(grouping, score, floors, whole=True)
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
    shares = np.zeros((len(grouping.problem.classes), len(grouping.groups.members)))
    shares[grouping.pod_class, grouping.group] = solution.columns[cells]
    # Rounding the running sums keeps each class's total, to the nearest pod.
    pods = np.diff(np.floor(np.cumsum(shares, axis=1) + 0.5), axis=1, prepend=0)
    return Guide(grouping.groups, pods.astype(np.int64))


def add_pattern_rows(grouping: Grouping, score: Score, floors: Sequence[Floor], entries: int) -> bool:
    """Adds a row for each group whose nodes have few enough patterns, and returns whether any group has."""
    members = [] if grouping.is_coarse else grouping.groups.members
    found = (
        (g, patterns(grouping.problem, nodes[0], entries // len(members))) for g, nodes in enumerate(members)
    )
    tables = {group: table for group, table in found if table is not None}
    generation, solution = ColumnGeneration(tables), None
    for _ in range(_MOST_PRICING_ROUNDS if tables else 0):
        model = _model(grouping, score, floors)
        for group in tables:
            generation.add_to(model.program, group, model.cells[grouping.group == group], len(members[group]))
        if (solution := model.program.solve()) is None or not generation.add_columns(solution.duals):
            break
    if solution is None:
        return False
    for group in tables:
        demand, room = generation.limit(group, solution.duals)
        if demand.any():
            cells = np.flatnonzero(grouping.group == group)
            grouping.rows.append(Row(cells[demand > 0], demand[demand > 0], room * len(members[group])))
    return True


def _model(grouping: Grouping, score: Score, floors: Sequence[Floor], *, whole: bool = False) -> _Model:
    program = Program()
    totals, links, scale = add_totals(program, grouping.problem, score, floors, whole=whole)
    cells = program.columns(grouping.most, 0 if score.cost is None else -grouping.least(score.cost) / scale)
    rises = [program.columns(most, whole=whole) for most in grouping.rises]
    program.put(links[grouping.pod_class], cells, -1)
    units = np.array([abs(row.demand.mean()) for row in grouping.rows], dtype=float)
    rows = program.rows([row.room for row in grouping.rows], units)
    for number, row in zip(rows, grouping.rows, strict=True):
        program.put(number, cells[row.cells], row.demand)
        if row.level:
            program.put(number, rises[row.level[0]], row.level[1])
    return _Model(program, totals, links, cells, rows, units, scale)


def _cut(grouping: Grouping, score: Score, model: _Model, solution: Solution) -> Cut:
    """The cut leaves out the rows of floors and gangs, so it holds for every placement of any of the pods."""
    program, facts = model.program, np.append(model.links, model.rows)
    duals = np.zeros(len(solution.duals) + 1)
    duals[facts] = solution.duals[facts]
    # One more row says that the score's cost is at least that of the cells. The objective gives its dual.
    cost, row = program.columns(np.inf), program.rows(0)
    if score.cost is not None:
        program.put(row, model.cells, grouping.least(score.cost))
        program.put(row, cost, -1)
        duals[row] = 1 / model.scale
    (*prices, for_cost), budget = certified_cut(program, duals, np.append(model.totals, cost))
    return Cut(tuple(prices), budget, -for_cost)
