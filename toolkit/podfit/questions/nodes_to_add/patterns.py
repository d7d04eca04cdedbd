"""The cheapest nodes as a program over patterns, which are the ways to fill one node (Gilmore and Gomory, 1961)."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from podfit.questions.nodes_to_add.relaxation import Relaxation
from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.bounds.knapsack import NARROW, WORTH_BITS, Priced, best_patterns, patterns_above
from podfit.solve.core.limits import Floats
from podfit.solve.optimize.cuts import least_cost

_WIDENING = 15
_MOST_ROUNDS = 100
_TOLERANCE, _GAP = 1e-6, 3e-3
_SHORTAGE = 1_000
"""What a pod without a place costs, in multiples of the dearest node."""

Patterns = Ints
"""A row for each pattern: the number of its offer within the relaxation, and then a count for each class."""


class Market(NamedTuple):
    """The offers, as numbers."""

    prices: list[int]
    most: list[int]
    limits: list[tuple[list[int], int]]
    """For each limit of a NodePool: what one node of each offer uses, and the room."""


class Certificate(NamedTuple):
    """In every feasible purchase the gains of the nodes add up to `least`, which is proved in exact integers."""

    gains: list[int]
    least: int
    worth: list[Ints]
    """For each scenario, what a pod adds to a gain, by offer and class."""
    ceilings: list[Ints]
    """For each scenario and offer, the most that a node's pods are worth."""


class Purchase(NamedTuple):
    counts: Counter[int]
    cells: list[Ints]
    """For each scenario, the cells of today's nodes."""
    fillings: list[Patterns]
    """For each scenario, the pattern of each new node that it uses."""


class _Model(NamedTuple):
    program: Program
    cells: list[Ints]
    uses: list[Ints]
    facts: list[Ints]
    """The rows that hold whichever patterns there are."""
    supplies: list[Ints]
    """For each scenario and offer, the row in which patterns take nodes."""


class PatternProgram:
    def __init__(self, market: Market, relaxations: Sequence[Relaxation]) -> None:
        self.market, self.relaxations = market, relaxations
        self._scale = math.isqrt(min(market.prices, default=1) * max(market.prices, default=1))
        self._width = NARROW
        self.patterns = [self._plain_patterns(each) for each in relaxations]

    def _plain_patterns(self, relaxation: Relaxation) -> Patterns:
        """For each class and region: the cheapest node that takes it, and the one that is cheapest for each pod."""
        most, rows = relaxation.knapsacks.most, []
        prices = np.array([self.market.prices[offer] / self._scale for offer in relaxation.offers])
        for (region, pod_class), _ in np.ndenumerate(relaxation.arrivals):
            able = np.flatnonzero((relaxation.regions == region) & (most[:, pod_class] > 0))
            picked = (able[0], able[np.argmin(prices[able] / most[able, pod_class])]) if len(able) else ()
            rows += [[offer, *most[offer] * (np.arange(most.shape[1]) == pod_class)] for offer in picked]
        return np.unique(np.array(rows, dtype=np.int64).reshape(len(rows), most.shape[1] + 1), axis=0)

    def generate(self, widest: int, *, roughly: bool) -> Iterator[Certificate]:
        """Adds patterns until none would lower the cost, and yields each round's certificate.

        Pricing gets wider whenever it finds nothing new. Once it is wide, `roughly` ends it near the bound.
        """
        for _ in range(_MOST_ROUNDS):
            model = self._model(self.patterns, whole=False)
            if (solution := model.program.solve()) is None:
                return
            certificate, found = self._priced(model, solution, self._width)
            yield certificate
            is_near = self.bound(certificate) >= -solution.objective * self._scale * (1 - _GAP)
            if roughly and is_near and self._width > NARROW:
                return
            if not self.add(list(map(_rows, found))):
                if self._width >= widest or all(each.is_complete for each in found):
                    return
                self._width = min(self._width * _WIDENING, widest)

    def bound(self, certificate: Certificate) -> float:
        """Returns the least cost of nodes whose gains are enough."""
        prices, most, _ = self.market
        return least_cost(zip(prices, certificate.gains, most, strict=True), certificate.least)

    def add(self, more: Sequence[Patterns]) -> bool:
        """Takes in patterns for each scenario, and returns whether any was new."""
        before = sum(map(len, self.patterns))
        self.patterns = [np.unique(np.vstack(pair), axis=0) for pair in zip(self.patterns, more, strict=True)]
        return sum(map(len, self.patterns)) > before

    def _priced(self, model: _Model, solution: Solution, width: int) -> tuple[Certificate, list[Priced]]:
        prices, facts = self.market.prices, np.concatenate(model.facts)
        duals = np.zeros_like(solution.duals)
        duals[facts] = solution.duals[facts]
        bits = WORTH_BITS - 2 - math.ceil(math.log2(max(solution.duals.max(initial=0), _TOLERANCE)))
        arrivals = [cells[each.arrivals] for cells, each in zip(model.cells, self.relaxations, strict=True)]
        over = np.concatenate([np.arange(len(prices)), *(each.ravel() for each in arrivals)])
        factors, limit = certified_cut(model.program, duals, over, bits=bits)
        factor_of, gains = (
            dict(zip(over.tolist(), factors, strict=True)),
            [-n for n in factors[: len(prices)]],
        )
        # What the duals leave of an offer's price is shared out, so that pricing need prove no more than it must.
        spare = np.array(
            [price / self._scale - gain / 2**bits for price, gain in zip(prices, gains, strict=True)]
        )
        sharers = np.zeros(len(prices))
        for relaxation, rows in zip(self.relaxations, model.supplies, strict=True):
            spare[relaxation.offers] -= solution.duals[rows]
            sharers[relaxation.offers] += 1
        worths, found = [], []
        for relaxation, cells, rows in zip(self.relaxations, arrivals, model.supplies, strict=True):
            worth = np.array([max(-factor_of[cell], 0) for cell in cells.ravel().tolist()], dtype=np.int64)
            worths.append(worth.reshape(cells.shape)[relaxation.regions])
            rent = solution.duals[rows] + (spare.clip(0) / sharers.clip(1))[relaxation.offers]
            floors = np.minimum(np.ldexp(rent, bits), 2.0**60).astype(np.int64)
            found.append(best_patterns(relaxation.knapsacks, worths[-1], floors, width))
            for offer, ceiling in zip(relaxation.offers, found[-1].ceilings.tolist(), strict=True):
                gains[offer] += ceiling
        return Certificate(gains, -limit, worths, [each.ceilings for each in found]), found

    def within(self, certificate: Certificate, budget: int, width: int) -> tuple[list[Patterns], bool]:
        """Returns the full patterns that a purchase within the budget could use, and whether those are all.

        Each node falls short of the best gain for its price, and the budget allows only so much shortfall.
        """
        prices, gains = self.market.prices, certificate.gains
        rate = max(
            [
                Fraction(),
                *(Fraction(g, p) for g, p, n in zip(gains, prices, self.market.most, strict=True) if n),
            ]
        )
        slack = [rate * (budget - p) + g - certificate.least for g, p in zip(gains, prices, strict=True)]
        found = []
        for relaxation, worth, ceilings in zip(self.relaxations, *certificate[2:], strict=True):
            floors = [
                min(max(math.ceil(ceiling - slack[offer]) - 1, -1), ceiling)
                if prices[offer] <= budget
                else ceiling
                for offer, ceiling in zip(relaxation.offers, ceilings.tolist(), strict=True)
            ]
            found.append(
                patterns_above(relaxation.knapsacks, worth, np.array(floors, np.int64), width, every=True)
            )
        return list(map(_rows, found)), all(each.is_complete for each in found)

    def exact(self, patterns: Sequence[Patterns], certificate: Certificate | None) -> Program:
        """Returns the program over these patterns, in which no pod goes without a place."""
        program = self._model(patterns, whole=True).program
        if certificate:
            program.put(
                program.rows([-certificate.least]),
                np.arange(len(certificate.gains)),
                [-n for n in certificate.gains],
            )
        return program

    def cheapest(self, branches: int, *, rounded: bool, cells: Sequence[Ints] = ()) -> Purchase | None:
        """Returns a purchase in whole numbers. It is quicker if `rounded`, which keeps the whole part of each fraction.

        `cells` limits the pods on today's nodes, in each scenario.
        """
        model = self._model(self.patterns, whole=True, limited=cells)
        if rounded and (split := self._model(self.patterns, whole=False, limited=cells).program.solve()):
            for uses in model.uses:
                least = _whole_part(split.columns[uses])
                model.program.put(model.program.rows(-least[least > 0]), uses[least > 0], -1)
        if (solution := model.program.solve(branches=branches, gap=_GAP * rounded)) is None:
            return None
        values = np.round(solution.columns).astype(np.int64)
        return Purchase(
            +Counter(dict(enumerate(values[: len(self.market.prices)].tolist()))),
            [
                values[own[: len(each.grouping.most)]]
                for own, each in zip(model.cells, self.relaxations, strict=True)
            ],
            [
                np.repeat(rows, values[uses], axis=0)
                for rows, uses in zip(self.patterns, model.uses, strict=True)
            ],
        )

    def _model(self, patterns: Sequence[Patterns], *, whole: bool, limited: Sequence[Ints] = ()) -> _Model:
        program, (prices, most, limits) = Program(), self.market
        model, most_of = _Model(program, [], [], [], []), np.array(most, dtype=np.int64)
        nodes = program.columns(most_of, [-price / self._scale for price in prices], whole=whole)
        for use, room in limits:
            model.facts.append(program.rows([room], max(*use, 1)))
            program.put(model.facts[-1], nodes, use)
        shortages = []
        for number, (relaxation, table) in enumerate(zip(self.relaxations, patterns, strict=True)):
            ceilings = np.array(relaxation.ceilings, dtype=np.int64)
            if limited:
                ceilings[: len(limited[number])] = limited[number]
            cells, offers = (
                program.columns(ceilings, whole=whole),
                np.array(relaxation.offers, dtype=np.int64),
            )
            units = [np.abs(row.demand).max(initial=1) for row in relaxation.rows]
            rows = program.rows([row.room for row in relaxation.rows], units)
            for at, row in zip(rows, relaxation.rows, strict=True):
                program.put(at, cells[row.cells], row.demand)
            uses = program.columns(most_of[offers[table[:, 0]]] + (not whole), whole=whole)
            covers = program.rows(np.zeros(relaxation.arrivals.size, np.int64)).reshape(
                relaxation.arrivals.shape
            )
            supplies = program.rows(np.zeros(len(offers), np.int64))
            program.put(covers, cells[relaxation.arrivals], 1)
            program.put(covers[relaxation.regions[table[:, 0]]], uses[:, None], -table[:, 1:])
            program.put(supplies[table[:, 0]], uses, 1)
            program.put(supplies, nodes[offers], -1)
            for each, into in zip((cells, uses, rows, supplies), model[1:], strict=True):
                into.append(each)
            shortages.append(covers.ravel())
        for short in () if whole else shortages:
            cost = _SHORTAGE * max(prices, default=1) / self._scale
            program.put(short, program.columns(np.full(len(short), np.inf), -cost), -1)
        return model


def _rows(found: Priced) -> Patterns:
    return np.column_stack([found.nodes, found.counts])[found.counts.any(axis=1)]


def _whole_part(numbers: Floats) -> Ints:
    return np.floor(numbers + _TOLERANCE).astype(np.int64)
