"""The capacity, summed over groups of nodes, with pods and removals in fractions.

The program's prices add its rows up, in whole numbers, to one cut. Any prices give a true cut, so rounding in
the program can weaken the bound and never make it wrong. A seat is a kind of pod on a group of nodes.
"""

from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.questions.consolidate.goal import Goal
from podfit.rules import smt
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.taint_toleration import TaintToleration
from podfit.solve.backends.linear import Program
from podfit.solve.backends.prover import Prover
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity

_FINE, _COARSE = 2**100, 2**70
"""Prices are scaled by the first, and the cut is divided by the second."""
_EFFORT = 1_000_000
_MOST_CLASSES = 200
_MOST_PASSES = 4
_THRIFT = 0.003


class Cut(NamedTuple):
    """In every true consolidation, the prices of the removed nodes add up to no more than the budget."""

    prices: tuple[int, ...]
    budget: int
    unit: int
    """The price that a gain of one is worth."""

    def refutes(self, removed: Mask) -> bool:
        return sum(compress(self.prices, removed.tolist())) > self.budget


class Advice(NamedTuple):
    value: float
    removed: Floats
    """By node, from 0 to 1."""
    merit: Floats
    """By node: its gain, less the price of removing it."""
    worth: Floats
    """By kind: the price of finding a place for one pod."""
    seats: Floats
    waste: Floats
    """By kind and group: how much more a pod costs there than where it is best."""
    groups: Topology
    cut: Cut


class _Row(NamedTuple):
    """The seats' `demand`, plus each removed node's `use`, is at most `room`."""

    seats: Ints
    demand: Ints
    nodes: Ints
    use: Ints
    room: int
    unit: float


def groups_for(capacity: Capacity, most_seats: int) -> Topology:
    """As fine as so many seats allow. Any grouping by `limit_at` is sound."""
    problem, rooms = capacity.problem, capacity.limits
    masks: dict[bytes, Ints | Mask] = {}
    for pod in problem.batch.pods:
        for rule in problem.filters.concerning(pod):
            if isinstance(rule, NodeAffinity | TaintToleration):
                mask = rule.candidates(pod, problem.batch)
                masks[mask.tobytes()] = mask
    shares, static = rooms.room * rooms.unit, [rooms.limit_at, *masks.values()]
    choices: list[list[Ints | Mask]] = [[rooms.limit_at, capacity.most, rooms.room]]
    choices += [[*static, (shares * steps + 1e-6).astype(np.int64)] for steps in (16, 8, 4, 2, 0)]
    for tables in (*choices, static[:1]):
        tick()
        groups = rooms.grouped(*tables)
        if sum(np.count_nonzero(capacity.most[:, m].any(axis=1)) for m in groups.members) <= most_seats:
            break
    return groups


class Relaxation:
    def __init__(self, capacity: Capacity, goal: Goal, groups: Topology) -> None:
        self._capacity, self._goal, self._groups = capacity, goal, groups
        self._members = [np.array(members) for members in groups.members]
        classes = len(capacity.problem.classes)
        most = np.reshape(
            [capacity.most[:, m].sum(axis=1) for m in self._members], (len(self._members), classes)
        )
        self._group, self._pod_class = np.nonzero(most)
        self._most = np.minimum(most[self._group, self._pod_class], capacity.problem.sizes[self._pod_class])
        self._rows = [*map(self._supply_row, range(classes)), *self._room_rows()]
        nothing = np.zeros(0, dtype=np.int64)
        # The last cannot bind. It keeps a program with no pods from having no rows.
        for _, use, room in (*goal.allowances, ("", goal.free * 1, len(goal.free))):
            self._rows.append(_Row(nothing, nothing, np.flatnonzero(use), use[use > 0], room, 1))
        self._capped: set[int] = set()

    def _supply_row(self, pod_class: int) -> _Row:
        """Every pod that leaves has a seat."""
        homes = self._capacity.home[self._capacity.pod_class == pod_class]
        nodes, counts = np.unique(homes[homes >= 0], return_counts=True)
        seats = np.flatnonzero(self._pod_class == pod_class)
        return _Row(seats, np.full(len(seats), -1), nodes, counts, -int((homes < 0).sum()), 1)

    def _room_rows(self) -> list[_Row]:
        rooms, rows = self._capacity.limits, []
        edges = np.searchsorted(self._group, np.arange(len(self._members) + 1))
        for group, members in enumerate(self._members):
            tick()
            seats = np.arange(edges[group], edges[group + 1])
            for row, limit in enumerate(rooms.limit_at[:, members[0]].tolist()):
                demand = rooms.demand[self._pod_class[seats], limit]
                if demand.any():
                    unit = int(np.gcd.reduce(demand))
                    room, demand = rooms.room[row, members] // unit, demand // unit
                    total = sum(room.tolist())
                    rows.append(
                        _Row(seats[demand > 0], demand[demand > 0], members, room, total, demand.max())
                    )
        return rows

    def _cap(self, seat: int) -> _Row:
        """A seat holds no more than its nodes that stay. There are too many such rows to add them unasked."""
        members = self._members[self._group[seat]]
        most = self._capacity.most[self._pod_class[seat], members]
        self._capped.add(seat)
        return _Row(np.array([seat]), np.array([1]), members, most, int(most.sum()), 1)

    def solve(self, *, is_thrifty: bool = False, branches: int = 0) -> Advice | None:
        """Thrift breaks ties by the fewest moves, and `branches` looks for whole numbers. Neither gives a bound."""
        advice = None
        for _ in range(_MOST_PASSES):
            if (found := self._solve_once(is_thrifty, branches)) is None:
                break
            advice, seats = found, found.seats[self._pod_class, self._group]
            excess = [
                seat
                for seat in np.flatnonzero(seats > 1e-6).tolist()
                for members in [self._members[self._group[seat]]]
                if seats[seat]
                > self._capacity.most[self._pod_class[seat], members] @ (1 - found.removed[members]) + 1e-3
            ]
            if not (excess := [seat for seat in excess if seat not in self._capped]):
                break
            self._rows += map(self._cap, excess)
        return advice

    def _solve_once(self, is_thrifty: bool, branches: int) -> Advice | None:
        goal, program = self._goal, Program()
        scale = max(int(goal.gain.max()), 1)
        moves = np.array([len(pods) for pods in self._capacity.hosted[:-1]]) * is_thrifty
        gain = goal.gain / scale * (1 - _THRIFT * moves / max(moves.max(), 1))
        removals = program.columns(goal.free, gain, whole=bool(branches))
        seats = program.columns(self._most, whole=bool(branches))
        numbers = program.rows([row.room / row.unit for row in self._rows])
        for number, row in zip(numbers, self._rows, strict=True):
            program.put(number, seats[row.seats], row.demand / row.unit)
            program.put(number, removals[row.nodes], row.use / row.unit)
        if (solution := program.solve(branches=branches)) is None:
            return None
        prices = solution.duals[numbers] / np.array([row.unit for row in self._rows])
        node_prices, seat_prices, budget = self._added_up(prices)
        shape = (len(self._capacity.problem.classes), len(self._members))
        shares, waste = np.zeros(shape), np.zeros(shape)
        shares[self._pod_class, self._group] = solution.columns[seats]
        waste[self._pod_class, self._group] = (seat_prices / _FINE).astype(float)
        budget += int((np.maximum(-seat_prices, 0) * self._most.astype(object)).sum())
        cut = Cut(
            tuple(price * scale // _COARSE for price in node_prices),
            budget * scale // _COARSE,
            _FINE // _COARSE,
        )
        removed, merit = solution.columns[removals], gain - (node_prices / _FINE).astype(float)
        return Advice(
            float(goal.gain @ removed), removed, merit, prices[: shape[0]], shares, waste, self._groups, cut
        )

    def _added_up(self, prices: Floats) -> tuple[np.ndarray, np.ndarray, int]:
        nodes, seats = np.zeros(len(self._goal.free), dtype=object), np.zeros(len(self._most), dtype=object)
        budget = 0
        for number in np.flatnonzero(prices).tolist():
            row, price = self._rows[number], int(prices[number] * _FINE)
            nodes[row.nodes] += row.use.astype(object) * price
            seats[row.seats] += row.demand.astype(object) * price
            budget += row.room * price
        return nodes, seats, budget


def proved_bound(goal: Goal, advice: Advice, found: int) -> int | None:
    """The least bound that Z3 proves from the cut, if it proves any."""
    cut, free = advice.cut, np.flatnonzero(goal.free).tolist()
    classes, budget = Counter((int(goal.gain[node]), cut.prices[node]) for node in free), cut.budget
    if len(classes) > _MOST_CLASSES:
        # With each price set to what the node's gain is worth, the budget makes up for those that rose.
        budget += sum(max(gain * cut.unit - price, 0) * count for (gain, price), count in classes.items())
        classes = Counter((gain, gain * cut.unit) for gain in goal.gain[free].tolist())
    script, gains, prices = smt.Script(), [], []
    for (gain, price), count in classes.items():
        removed = script.integer(f"removed nodes that gain {gain} for {price}")
        script.require(smt.all_of([smt.at_most(0, removed), smt.at_most(removed, count)]))
        gains.append(smt.times(gain, removed))
        prices.append(smt.times(price, removed))
    script.require(smt.at_most(smt.total(prices), budget))
    prover, value = Prover(script), smt.total(gains)
    hope = int(advice.value * (1 + 1e-7) + 1e-4)
    if prover.check(smt.at_most(hope + 1, value), effort=_EFFORT * 30) != "infeasible":
        return None
    # Uneven gains leave gaps that a linear program does not see.
    while found < hope and goal.gain.max() > 1:
        middle = (found + hope) // 2
        verdict = prover.check(smt.at_most(middle + 1, value), effort=_EFFORT // 20)
        if verdict == "unknown":
            break
        found, hope = (found, middle) if verdict == "infeasible" else (prover.value(value), hope)
    return hope
