"""The limits alone, summed over groups of nodes, with pods in fractions.

The program's prices add the limits up, in whole numbers, to one `Cut`. Any prices give a true cut, so
rounding in the program can weaken a bound and never make it wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.rules import smt
from podfit.rules.census import Ints, Topology
from podfit.rules.rule import Balance
from podfit.solve.linear import Program
from podfit.solve.packing import Quota
from podfit.solve.patterns import Mixer, fillings
from podfit.solve.problem import Problem
from podfit.solve.rooms import Floats
from podfit.solve.scores import Floor, Score
from podfit.solve.totals import Cut, add_totals

_MOST_COLUMNS = 25_000
_MOST_WHOLE_SEATS = 400
_MOST_MIXES = 60
_BRANCHES = 50
_SPARE = ((0.03, 2e-2), (0.05, 5e-3), (0.1, 1e-3), (0.2, 2e-4))
"""Shares of a room, each with the gain for leaving a typical pod's worth of it free."""
_FINE, _COARSE = 2**100, 2**70
"""Prices are scaled by the first, and the cut is divided by the second."""


class _Row(NamedTuple):
    seats: Ints
    demand: Ints
    room: int
    level: tuple[int, int] | None = None
    """A balance, and what each step by which its lowest domain rises demands here."""


def _cells(balance: Balance) -> Ints:
    """For each node, its domain or, where each node is a domain, its count. -1 for a node in none."""
    topology = balance.topology
    return np.append(balance.counts, -1)[topology.domains] if topology.is_per_node else topology.domains


def _coarsened(problem: Problem, groups: Topology) -> Topology:
    """As fine as a quick program allows. Any grouping is sound."""
    rooms, most = problem.rooms, problem.most
    for steps in (8, 3, 0):
        if np.count_nonzero(most[:, [members[0] for members in groups.members]]) <= _MOST_COLUMNS:
            break
        levels = (rooms.room * rooms.unit * steps).astype(np.int64)
        groups = rooms.grouped(levels, rooms.limit_at, *([most > 0] if steps == 8 else []))
    return groups


class Relaxation:
    """Nodes of one group must have the same `limit_at` wherever they bind. A seat is a kind on a group."""

    def __init__(
        self, problem: Problem, costs: Sequence[Ints] = (), balances: Sequence[Balance] = ()
    ) -> None:
        """`costs` are those of the scores that it will be asked about. `balances` are used if there is time."""
        tables = [cost * (problem.most > 0) for cost in costs] + [
            _cells(balance)[None] for balance in balances
        ]
        alike = (
            problem.rooms.grouped(problem.rooms.alike.domains[None], *tables)
            if tables
            else problem.rooms.alike
        )
        self._problem, self._groups = problem, _coarsened(problem, alike)
        self._is_coarse = self._groups is not alike
        sums = [problem.most[:, members].sum(axis=1) for members in self._groups.members]
        most = np.minimum(np.reshape(sums, (len(sums), len(problem.kinds))), problem.sizes)
        self._group, self._kind = np.nonzero(most)
        self._most = most[self._group, self._kind]
        self._rows, self._rises = self._limit_rows(), list[int]()
        for balance in () if self._is_coarse else balances:
            self._add_balance(balance)

    def _add_balance(self, balance: Balance) -> None:
        """No domain is under the lowest, and none is over it by more than the skew."""
        topology, counts, problem = balance.topology, balance.counts, self._problem
        weights, own = np.zeros_like(problem.sizes), np.zeros_like(problem.sizes)
        weights[list(balance.weights)], own[balance.kinds] = list(balance.weights.values()), 1
        lowest, number = int(counts.min()), len(self._rises)
        self._rises.append(int((counts + topology.sums(weights @ problem.most)).min()) - lowest)
        cells = np.where(self._groups.covers, _cells(balance), -1)
        cell_of_seat = cells[[members[0] for members in self._groups.members]][self._group]
        # Domains with many nodes are never split, and those of one node are summed by group.
        keys = cell_of_seat if not topology.is_per_node else np.where(cell_of_seat < 0, -1, self._group)
        for key in np.unique(keys[keys >= 0]).tolist():
            tick()
            seats = np.flatnonzero(keys == key)
            nodes = np.isin(self._groups.domains, self._group[seats])
            there = counts[np.unique(topology.domains[nodes])] - lowest
            for demand, room, sign in ((-weights, there, 1), (own, np.maximum(balance.skew - there, 0), -1)):
                used = seats[demand[self._kind[seats]] != 0]
                level = (number, sign * len(there))
                self._rows += (
                    [_Row(used, demand[self._kind[used]], int(room.sum()), level)] if len(used) else []
                )

    def _limit_rows(self) -> list[_Row]:
        rooms, rows = self._problem.rooms, []
        edges = np.searchsorted(self._group, np.arange(len(self._groups.members) + 1))
        for group, members in enumerate(self._groups.members):
            tick()
            seats = np.arange(edges[group], edges[group + 1])
            for row in np.flatnonzero(rooms.binds[:, members].any(axis=1)).tolist():
                demand = rooms.demand[self._kind[seats], rooms.limit_at[row, members[0]]]
                unit = max(int(np.gcd.reduce(demand)), 1)
                room = sum((rooms.room[row, members] // unit).tolist())
                rows.append(_Row(seats[demand > 0], demand[demand > 0] // unit, room))
        for limit in rooms.shared:
            tick()
            demand = np.zeros_like(self._problem.sizes)
            demand[list(limit.demand)] = list(limit.demand.values())
            inside = np.isin(self._group, self._groups.domains[limit.nodes]) & (demand[self._kind] > 0)
            rows.append(_Row(np.flatnonzero(inside), demand[self._kind[inside]], int(limit.room)))
        return [row for row in rows if len(row.seats)]

    def bound(self, score: Score, floors: Sequence[Floor] = ()) -> tuple[float, Cut] | None:
        """The most that the score could be, and a cut that shows it."""
        program, links, _, rows, scale = self._program(score, floors)
        if (solution := program.solve()) is None:
            return None
        cut = self._cut(solution.prices[links], solution.prices[rows] / self._units, score, scale)
        return solution.objective * scale, cut

    def sharpen(self, score: Score, floors: Sequence[Floor], cells: int) -> bool:
        """Adds a limit for each group whose nodes can be filled in few enough ways. Says whether any could."""
        problem, members = self._problem, self._groups.members
        if self._is_coarse:
            return False
        found = ((g, fillings(problem, nodes[0], cells // len(members))) for g, nodes in enumerate(members))
        tables = {group: table for group, table in found if table is not None}
        mixer, solution = Mixer(tables), None
        for _round in range(_MOST_MIXES if tables else 0):
            program, _, seats, _, _ = self._program(score, floors)
            for group in tables:
                mixer.add_to(program, group, seats[self._group == group], len(members[group]))
            if (solution := program.solve()) is None or not mixer.widen(solution.prices):
                break
        for group in tables if solution else ():
            assert solution is not None
            demand, room = mixer.limit(group, solution.prices)
            if demand.any():
                seats = np.flatnonzero(self._group == group)
                self._rows.append(_Row(seats[demand > 0], demand[demand > 0], room * len(members[group])))
        return solution is not None

    def in_whole_numbers(self, script: smt.Script) -> list[smt.Int] | None:
        """Writes it all for Z3, if it is small, and gives the number placed of each kind."""
        if len(self._most) > _MOST_WHOLE_SEATS:
            return None
        seats = [script.number(f"seat {number}", most) for number, most in enumerate(self._most.tolist())]
        rises = [script.number(f"rise {number}", most) for number, most in enumerate(self._rises)]
        for row in self._rows:
            terms = [*map(smt.times, row.demand.tolist(), (seats[seat] for seat in row.seats))]
            terms += [smt.times(row.level[1], rises[row.level[0]])] if row.level else []
            script.require(smt.at_most(smt.total(terms), row.room))
        placed = []
        for kind, most in enumerate(self._problem.ceilings.tolist()):
            placed.append(smt.total(seats[seat] for seat in np.flatnonzero(self._kind == kind)))
            script.require(smt.at_most(placed[-1], most))
        return placed

    @property
    def _units(self) -> Floats:
        """For each row, a typical pod's demand."""
        return np.array([abs(row.demand.mean()) for row in self._rows], dtype=float)

    def advice(self, score: Score, floors: Sequence[Floor] = ()) -> Quota | None:
        """Gangs and the levels of balances come in whole numbers.

        A room that fractions fill to the brim cannot be packed, so leaving some of it free gains a little.
        """
        program, links, seats, rows, _ = self._program(score, floors, whole=True)
        rooms = np.array([row.room * (row.level is None) for row in self._rows], dtype=float) / self._units
        for share, gain in _SPARE:
            program.put(rows, program.columns(rooms * share, gain), 1)
        if (solution := program.solve(branches=_BRANCHES, gap=1e-3)) is None:
            return None
        shares = np.zeros((len(links), len(self._groups.members)))
        shares[self._kind, self._group] = solution.columns[seats]
        return Quota(self._groups, _rounded(shares))

    def _program(
        self, score: Score, floors: Sequence[Floor], *, whole: bool = False
    ) -> tuple[Program, Ints, Ints, Ints, float]:
        """With its rows for kinds, its columns for seats, its rows for limits, and the objective's scale."""
        program = Program()
        links, scale = add_totals(program, self._problem, score, floors, whole=whole)
        seats = program.columns(self._most, -self._costs(score) / scale)
        rises = program.columns(self._rises, whole=whole) if self._rises else seats
        program.put(links[self._kind], seats, -1)
        rows = program.rows(np.array([row.room for row in self._rows], dtype=float) / self._units)
        for number, row, unit in zip(rows, self._rows, self._units, strict=True):
            program.put(number, seats[row.seats], row.demand / unit)
            if row.level:
                program.put(number, rises[row.level[0]], row.level[1] / unit)
        return program, links, seats, rows, scale

    def _costs(self, score: Score) -> Ints:
        """By seat, the least over its nodes."""
        if score.cost is None or not len(self._most):
            return np.zeros_like(self._most)
        costs = np.where(self._problem.most > 0, score.cost, score.cost.max())
        return np.array([costs[:, nodes].min(axis=1) for nodes in self._groups.members])[
            self._group, self._kind
        ]

    def _cut(self, kind_prices: Floats, row_prices: Floats, score: Score, scale: float) -> Cut:
        """Each pod pays its price from the rooms that it uses, and each seat makes up any shortfall."""
        prices = np.array([int(price * _FINE) for price in kind_prices.tolist()], dtype=object)
        per_cost = 0 if score.cost is None else int(_FINE / scale) // _COARSE
        paid, budget = self._costs(score).astype(object) * (per_cost * _COARSE), 0
        per_rise = [0] * len(self._rises)
        for number in np.flatnonzero(row_prices).tolist():
            row, price = self._rows[number], int(row_prices[number] * _FINE)
            paid[row.seats] += row.demand.astype(object) * price
            budget += row.room * price
            if row.level:
                per_rise[row.level[0]] += row.level[1] * price
        budget += sum(max(-price, 0) * most for price, most in zip(per_rise, self._rises, strict=True))
        budget += int((np.maximum(prices[self._kind] - paid, 0) * self._most.astype(object)).sum())
        return Cut(tuple(price // _COARSE for price in prices), budget // _COARSE, per_cost)


def _rounded(shares: Floats) -> Ints:
    """Keeps each kind's total, to the nearest pod."""
    return np.diff(np.floor(np.cumsum(shares, axis=1) + 0.5), axis=1, prepend=0).astype(np.int64)
