"""Counting arguments that every lifting must meet, found by Benders' decomposition (1962).

A linear program suggests prices for pods and for room. Any prices give a true demand, in whole numbers.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.questions.taints_to_lift.locks import Locked
from podfit.questions.taints_to_lift.sites import Site, Space
from podfit.rules.census import Ints, Mask
from podfit.rules.rule import Balance
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.grouping import coarsened

_FINE, _COARSE = 2**100, 2**76
"""Prices are scaled by the first, and a demand is divided by the second."""
_FEW_DOMAINS = 12
_SLIVER = 1e-5
"""The share of an option that is not chosen. With none, its room would get no meaningful price."""


class Demand(NamedTuple):
    """The values of the chosen options add up to `least` or more."""

    values: Sequence[Sequence[int]]
    """By site and option."""
    least: int

    def is_met(self, choice: Sequence[int]) -> bool:
        return sum(values[option] for values, option in zip(self.values, choice, strict=True)) >= self.least


def seat_demands(locked: Locked, sites: Mapping[int, Site]) -> Iterator[Demand]:
    """Each kind needs enough seats, and one that spreads needs its share in every domain."""
    most, plain = locked.problem.most, np.ones(len(locked.snapshot.nodes), dtype=np.bool_)
    plain[list(sites)] = False
    fewest = most.copy()
    for node, site in sites.items():
        fewest[:, node] = np.min([option.space.most for option in site.options], axis=0)
    for classes, nodes, pods in _seats_needed(locked):
        if fewest[classes][:, nodes].sum() < pods:
            tick()
            values = [
                [int(option.space.most[classes].sum() * nodes[node]) for option in site.options]
                for node, site in sites.items()
            ]
            yield Demand(values, pods - int(most[classes][:, nodes & plain].sum()))


def _seats_needed(locked: Locked) -> Iterator[tuple[list[int], Mask, int]]:
    problem, everywhere = locked.problem, np.ones(len(locked.snapshot.nodes), dtype=np.bool_)
    for pod_class in np.flatnonzero(locked.needed).tolist():
        yield [pod_class], everywhere, int(locked.needed[pod_class])
    for rule in problem.filters.rules:
        for balance in rule.balances(problem.batch):
            yield from _shares(balance, int(locked.needed[balance.classes].sum()))


def _shares(balance: Balance, pods: int) -> Iterator[tuple[list[int], Mask, int]]:
    """The lowest domain must rise until the others, within the skew of it, hold the rest."""
    topology, counts, weights, _, skew = balance
    peers, lowest = (
        [pod_class for pod_class, weight in weights.items() for _ in range(weight)],
        int(counts.min()),
    )
    while np.maximum(lowest + skew - counts, 0).sum() - skew < pods:
        lowest += 1
    for domain in np.flatnonzero(counts < lowest).tolist():
        yield peers, topology.domains == domain, lowest - int(counts[domain])
    for domain in range(len(counts)) if len(counts) <= _FEW_DOMAINS else ():
        if_higher = np.maximum(lowest + 1 - np.delete(counts, domain), 0).sum()
        if_not = pods - max(lowest + skew - counts[domain], 0)
        yield peers, topology.covers & (topology.domains != domain), int(min(if_higher, if_not))


class Pricing:
    def __init__(self, locked: Locked, sites: Mapping[int, Site]) -> None:
        self._needed, problem = locked.needed, locked.problem
        rooms, self._spaces = problem.limits, list[Space]()
        for group in coarsened(problem, rooms.alike).members:
            if members := [node for node in group if node not in sites]:
                rows = np.flatnonzero(rooms.binds[:, members].any(axis=1))
                most = np.minimum(problem.most[:, members].sum(axis=1), self._needed)
                room = [sum(amounts) for amounts in rooms.room[rows][:, members].tolist()]
                self._spaces.append(
                    Space(members[0], most, rooms.demand[:, rooms.limit_at[rows, members[0]]].T, room)
                )
        self._plain = len(self._spaces)
        numbers: dict[tuple[object, ...], int] = {}

        def number_of(space: Space) -> int:
            key = (rooms.shared_sets[space.node], space.most.tobytes(), space.demand.tobytes(), *space.room)
            if key not in numbers:
                numbers[key] = len(self._spaces)
                self._spaces.append(space._replace(most=np.minimum(space.most, self._needed)))
            return numbers[key]

        self._numbers = [[number_of(option.space) for option in site.options] for site in sites.values()]
        self._shared: list[tuple[Ints, set[int], int]] = []
        for limit in rooms.shared:
            demand = np.zeros_like(self._needed)
            demand[list(limit.demand)] = list(limit.demand.values())
            self._shared.append((demand, set(limit.nodes.tolist()), int(limit.room)))

    def unmet_demand(self, choice: Sequence[int]) -> Demand | None:
        """One that this choice of options fails, if the pods do not fit even in fractions."""
        shares = np.where(np.arange(len(self._spaces)) < self._plain, 1, _SLIVER)
        np.add.at(shares, [numbers[option] for numbers, option in zip(self._numbers, choice, strict=True)], 1)
        program = Program()
        links = program.rows(np.zeros(len(self._needed)))
        program.put(links, program.columns(self._needed, 1), 1)
        shared = program.rows([room / demand.max() for demand, _, room in self._shared])
        rows = []
        for space, share in zip(self._spaces, shares, strict=True):
            tick()
            classes, units = np.flatnonzero(space.most), np.maximum(space.demand.max(axis=1), 1)
            seats = program.columns(space.most[classes] * share)
            rows.append((program.rows(np.array(space.room, dtype=float) * share / units), units))
            program.put(links[classes], seats, -1)
            program.put(rows[-1][0][:, None], seats, space.demand[:, classes] / units[:, None])
            for row, (demand, nodes, _) in zip(shared, self._shared, strict=True):
                if space.node in nodes:
                    program.put(row, seats, demand[classes] / demand.max())
        solution = program.solve()
        if solution is None or solution.objective > self._needed.sum() - _SLIVER:
            return None
        tolls = [
            solution.duals[row] / demand.max()
            for row, (demand, _, _) in zip(shared, self._shared, strict=True)
        ]
        rents = [_whole(solution.duals[own] / units) for own, units in rows]
        priced = self._demand(_whole(solution.duals[links]), _whole(tolls), rents)
        return None if priced.is_met(choice) else priced

    def _demand(self, prices: list[int], tolls: list[int], rents: list[list[int]]) -> Demand:
        """What the pods are worth can be no more than the rent of all room, plus what each seat gains over it."""
        values = []
        for space, own in zip(self._spaces, rents, strict=True):
            tick()
            classes = np.flatnonzero(space.most)
            charges = list(zip(own, space.demand, strict=True))
            charges += [
                (t, d) for t, (d, nodes, _) in zip(tolls, self._shared, strict=True) if space.node in nodes
            ]
            gains = np.array(prices, dtype=object)[classes]
            for price, demand in charges:
                gains -= demand[classes].astype(object) * price if price else 0
            values.append(
                _dot(own, space.room) + _dot(np.maximum(gains, 0).tolist(), space.most[classes].tolist())
            )
        least = _dot(prices, self._needed.tolist()) - sum(values[: self._plain])
        least -= _dot(tolls, [room for _, _, room in self._shared])
        return Demand(
            [[-(-values[n] // _COARSE) for n in numbers] for numbers in self._numbers], least // _COARSE
        )


def _whole(prices: Iterable[float]) -> list[int]:
    return [int(float(price) * _FINE) for price in prices]


def _dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))
