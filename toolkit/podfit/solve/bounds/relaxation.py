"""A grouping with its pods in fractions, as a linear program.

The program's prices add the rows up, in whole numbers, to one `Cut`. Any prices give a true cut, so rounding in
the program can weaken a bound and never make it wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.bounds.grouping import Grouping, Row
from podfit.solve.bounds.patterns import Mixer, fillings
from podfit.solve.bounds.totals import Cut, add_totals
from podfit.solve.core.rooms import Floats
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Quota

_MOST_MIXES = 60
_BRANCHES = 50
_SPARE = ((0.03, 2e-2), (0.05, 5e-3), (0.1, 1e-3), (0.2, 2e-4))
"""Shares of a room, each with the gain for leaving a typical pod's worth of it free."""
_FINE, _COARSE = 2**100, 2**70
"""Prices are scaled by the first, and the cut is divided by the second."""


class _Model(NamedTuple):
    program: Program
    classes: Ints
    """The rows in which seats make up for each kind's total."""
    seats: Ints
    rows: Ints
    units: Floats
    """By row, a typical pod's demand, by which the row is divided."""
    scale: float
    """By which the score is divided."""


def relaxed_bound(grouping: Grouping, score: Score, floors: Sequence[Floor] = ()) -> tuple[float, Cut] | None:
    """The most that the score could be, and a cut that shows it."""
    model = _model(grouping, score, floors)
    solution = model.program.solve()
    return solution and (solution.objective * model.scale, _cut(grouping, score, model, solution))


def advice(grouping: Grouping, score: Score, floors: Sequence[Floor] = ()) -> Quota | None:
    """Gangs, gatherings and the levels of balances come in whole numbers.

    A room that fractions fill to the brim cannot be packed, so leaving some of it free gains a little.
    """
    program, _, seats, rows, units, _ = _model(grouping, score, floors, whole=True)
    rooms = np.array([row.room * (row.level is None) for row in grouping.rows], dtype=float) / units
    for share, gain in _SPARE:
        program.put(rows, program.columns(rooms * share, gain), 1)
    for choice in grouping.choices:
        chosen = program.columns(np.ones(len(choice)), whole=True)
        program.put(program.rows(1), chosen, 1)
        for column, members in zip(chosen, choice, strict=True):
            ties = program.rows(np.zeros(len(members)))
            program.put(ties, seats[members], 1)
            program.put(ties, column, -grouping.most[members])
    if (solution := program.solve(branches=_BRANCHES, gap=1e-3)) is None:
        return None
    shares = np.zeros((len(grouping.problem.classes), len(grouping.groups.members)))
    shares[grouping.pod_class, grouping.group] = solution.columns[seats]
    # Rounding the running sums keeps each kind's total, to the nearest pod.
    pods = np.diff(np.floor(np.cumsum(shares, axis=1) + 0.5), axis=1, prepend=0)
    return Quota(grouping.groups, pods.astype(np.int64))


def sharpen(grouping: Grouping, score: Score, floors: Sequence[Floor], cells: int) -> bool:
    """Adds a row for each group whose nodes can be filled in few enough ways. Says whether any could."""
    members = [] if grouping.is_coarse else grouping.groups.members
    found = (
        (g, fillings(grouping.problem, nodes[0], cells // len(members))) for g, nodes in enumerate(members)
    )
    tables = {group: table for group, table in found if table is not None}
    mixer, solution = Mixer(tables), None
    for _ in range(_MOST_MIXES if tables else 0):
        model = _model(grouping, score, floors)
        for group in tables:
            mixer.add_to(model.program, group, model.seats[grouping.group == group], len(members[group]))
        if (solution := model.program.solve()) is None or not mixer.widen(solution.prices):
            break
    if solution is None:
        return False
    for group in tables:
        demand, room = mixer.limit(group, solution.prices)
        if demand.any():
            seats = np.flatnonzero(grouping.group == group)
            grouping.rows.append(Row(seats[demand > 0], demand[demand > 0], room * len(members[group])))
    return True


def _model(grouping: Grouping, score: Score, floors: Sequence[Floor], *, whole: bool = False) -> _Model:
    program = Program()
    classes, scale = add_totals(program, grouping.problem, score, floors, whole=whole)
    seats = program.columns(grouping.most, 0 if score.cost is None else -grouping.least(score.cost) / scale)
    rises = [program.columns(most, whole=whole) for most in grouping.rises]
    program.put(classes[grouping.pod_class], seats, -1)
    units = np.array([abs(row.demand.mean()) for row in grouping.rows], dtype=float)
    rows = program.rows(np.array([row.room for row in grouping.rows], dtype=float) / units)
    for number, row, unit in zip(rows, grouping.rows, units, strict=True):
        program.put(number, seats[row.seats], row.demand / unit)
        if row.level:
            program.put(number, rises[row.level[0]], row.level[1] / unit)
    return _Model(program, classes, seats, rows, units, scale)


def _cut(grouping: Grouping, score: Score, model: _Model, solution: Solution) -> Cut:
    """Each pod pays its price from the rooms that it uses, and each seat makes up any shortfall."""
    prices = np.array([int(price * _FINE) for price in solution.prices[model.classes].tolist()], dtype=object)
    paid, budget, per_cost = np.zeros(len(grouping.most), dtype=object), 0, 0
    if score.cost is not None:
        per_cost = int(_FINE / model.scale) // _COARSE
        paid += grouping.least(score.cost).astype(object) * (per_cost * _COARSE)
    per_rise, row_prices = [0] * len(grouping.rises), solution.prices[model.rows] / model.units
    for number in np.flatnonzero(row_prices).tolist():
        row, price = grouping.rows[number], int(row_prices[number] * _FINE)
        paid[row.seats] += row.demand.astype(object) * price
        budget += row.room * price
        if row.level:
            per_rise[row.level[0]] += row.level[1] * price
    budget += sum(max(-price, 0) * most for price, most in zip(per_rise, grouping.rises, strict=True))
    budget += int((np.maximum(prices[grouping.pod_class] - paid, 0) * grouping.most.astype(object)).sum())
    return Cut(tuple(price // _COARSE for price in prices), budget // _COARSE, per_cost)
