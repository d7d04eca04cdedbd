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
from podfit.solve.bounds.column_generation import Bins, ColumnGeneration
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.bounds.knapsack import WORTH_BITS, Patterns
from podfit.solve.bounds.pricing import patterns_above
from podfit.solve.core.limits import Floats
from podfit.solve.optimize.cuts import least_cost

_MOST_ROUNDS = 100
_TOLERANCE, _GAP = 1e-6, 3e-3
_SHORTAGE = 1_000
"""What a pod without a place costs, in multiples of the dearest node."""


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
    facts: list[Ints]
    """The rows that hold whichever patterns there are."""
    bins: list[Bins]
    """For each scenario. The kinds of bin are its offers."""


class PatternProgram:
    def __init__(self, market: Market, relaxations: Sequence[Relaxation]) -> None:
        self.market, self.relaxations = market, relaxations
        self._scale = math.isqrt(min(market.prices, default=1) * max(market.prices, default=1))
        self._master = self._model(whole=False)
        shortage = _SHORTAGE * max(market.prices, default=1) / self._scale
        self._generation = ColumnGeneration(self._master.program, self._master.bins, shortage)
        self.add(list(map(self._plain_patterns, relaxations)))

    def _plain_patterns(self, relaxation: Relaxation) -> Patterns:
        """Returns two patterns for each class and region: the cheapest node that takes it, and the cheapest per pod."""
        most, pairs = relaxation.knapsacks.most, []
        prices = np.array([self.market.prices[offer] / self._scale for offer in relaxation.offers])
        for (region, pod_class), _ in np.ndenumerate(relaxation.arrivals):
            able = np.flatnonzero((relaxation.regions == region) & (most[:, pod_class] > 0))
            picked = (able[0], able[np.argmin(prices[able] / most[able, pod_class])]) if len(able) else ()
            pairs += [(offer, pod_class) for offer in picked]
        offers, classes = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return Patterns(offers, classes[:, None], most[offers, classes][:, None])

    def generate(self, widest: int, *, roughly: bool) -> Iterator[Certificate]:
        """Adds patterns until none would lower the cost, and yields each round's certificate.

        Pricing gets wider whenever it finds nothing new. Once it is wide, `roughly` ends it near the bound.
        """
        generation = self._generation
        for _ in range(_MOST_ROUNDS):
            if (solution := generation.relax()) is None:
                return
            yield (certificate := self._priced(solution))
            is_near = self.bound(certificate) >= -solution.objective * self._scale * (1 - _GAP)
            if (roughly and is_near and generation.is_wide) or not generation.advance(solution, widest):
                return

    def bound(self, certificate: Certificate) -> float:
        """Returns the least cost of nodes whose gains are enough."""
        prices, most, _ = self.market
        return least_cost(zip(prices, certificate.gains, most, strict=True), certificate.least)

    def add(self, more: Sequence[Patterns]) -> None:
        for pool, patterns in zip(self._generation.pools, more, strict=True):
            pool.add(patterns)

    def _priced(self, solution: Solution) -> Certificate:
        model = self._master
        prices, facts = self.market.prices, np.concatenate(model.facts)
        duals = np.zeros_like(solution.duals)
        duals[facts] = solution.duals[facts]
        bits = WORTH_BITS - 2 - math.ceil(math.log2(max(solution.duals.max(initial=0), _TOLERANCE)))
        arrivals = [cells[each.arrivals] for cells, each in zip(model.cells, self.relaxations, strict=True)]
        over = np.concatenate([np.arange(len(prices)), *(each.ravel() for each in arrivals)])
        factors, limit = certified_cut(model.program, duals, over, bits=bits)
        factor_of = dict(zip(over.tolist(), factors, strict=True))
        gains = [-n for n in factors[: len(prices)]]
        # What the duals leave of an offer's price is shared out, so that pricing need prove no more than it must.
        spare = np.array(
            [price / self._scale - gain / 2**bits for price, gain in zip(prices, gains, strict=True)]
        )
        sharers = np.zeros(len(prices))
        for relaxation, bins in zip(self.relaxations, model.bins, strict=True):
            spare[relaxation.offers] -= solution.duals[bins.supplies]
            sharers[relaxation.offers] += 1
        worths, found = [], []
        for relaxation, cells, pool in zip(self.relaxations, arrivals, self._generation.pools, strict=True):
            worth = np.array([max(-factor_of[cell], 0) for cell in cells.ravel().tolist()], dtype=np.int64)
            worths.append(worth.reshape(cells.shape)[relaxation.regions])
            dual = solution.duals[pool.bins.supplies] + (spare.clip(0) / sharers.clip(1))[relaxation.offers]
            floors = np.minimum(np.ldexp(dual, bits), 2.0**60).astype(np.int64)
            found.append(self._generation.ceilings(pool, worths[-1], floors))
            for offer, ceiling in zip(relaxation.offers, found[-1].tolist(), strict=True):
                gains[offer] += ceiling
        return Certificate(gains, -limit, worths, found)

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
        found, is_complete = [], True
        for relaxation, worth, ceilings in zip(self.relaxations, *certificate[2:], strict=True):
            floors = [
                min(max(math.ceil(ceiling - slack[offer]) - 1, -1), ceiling)
                if prices[offer] <= budget
                else 2**62
                for offer, ceiling in zip(relaxation.offers, ceilings.tolist(), strict=True)
            ]
            # A pod that is worth nothing still needs a place in the patterns.
            knapsacks, worth_something = relaxation.knapsacks, np.maximum(worth, 1)
            priced = patterns_above(
                knapsacks, worth_something, np.array(floors, np.int64), width=width, keep=width
            )
            found.append(priced.patterns.at(knapsacks.are_full(priced.patterns)))
            is_complete &= bool(priced.is_complete.all())
        return found, is_complete

    def exact(self, patterns: Sequence[Patterns], certificate: Certificate | None) -> Program:
        """Returns the program over these patterns, in which no pod goes without a place."""
        model = self._model(whole=True)
        program = model.program
        self._add_patterns(model, patterns, whole=True)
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
        patterns = [pool.known.distinct(len(pool.stock)) for pool in self._generation.pools]
        model = self._model(whole=True, limited=cells)
        uses = self._add_patterns(model, patterns, whole=True)
        if rounded:
            self._add_patterns(fractions := self._model(whole=False, limited=cells), patterns, whole=False)
            if split := fractions.program.solve():
                least = _whole_part(split.columns[every := np.concatenate(uses)])
                model.program.put(model.program.rows(-least[least > 0]), every[least > 0], -1)
        if (solution := model.program.solve(branches=branches, gap=_GAP * rounded)) is None:
            return None
        values = np.round(solution.columns).astype(np.int64)
        return Purchase(
            +Counter(dict(enumerate(values[: len(self.market.prices)].tolist()))),
            [
                values[own[: len(each.grouping.most)]]
                for own, each in zip(model.cells, self.relaxations, strict=True)
            ],
            [each.repeated(values[own]) for each, own in zip(patterns, uses, strict=True)],
        )

    def _add_patterns(self, model: _Model, patterns: Sequence[Patterns], *, whole: bool) -> list[Ints]:
        most = np.array(self.market.most, dtype=np.int64)
        return [
            bins.add_to(model.program, own, most[relaxation.offers], whole=whole)
            for bins, own, relaxation in zip(model.bins, patterns, self.relaxations, strict=True)
        ]

    def _model(self, *, whole: bool, limited: Sequence[Ints] = ()) -> _Model:
        """Returns the program without its patterns."""
        program, (prices, most, limits) = Program(), self.market
        model, most_of = _Model(program, [], [], []), np.array(most, dtype=np.int64)
        nodes = program.columns(most_of, [-price / self._scale for price in prices], whole=whole)
        for use, room in limits:
            model.facts.append(program.rows([room], max(*use, 1)))
            program.put(model.facts[-1], nodes, use)
        for number, relaxation in enumerate(self.relaxations):
            ceilings = np.array(relaxation.ceilings, dtype=np.int64)
            if limited:
                ceilings[: len(limited[number])] = limited[number]
            cells = program.columns(ceilings, whole=whole)
            offers = np.array(relaxation.offers, dtype=np.int64)
            units = [np.abs(row.demand).max(initial=1) for row in relaxation.rows]
            rows = program.rows([row.room for row in relaxation.rows], units)
            for at, row in zip(rows, relaxation.rows, strict=True):
                program.put(at, cells[row.cells], row.demand)
            covers = program.rows(np.zeros(relaxation.arrivals.size, np.int64)).reshape(
                relaxation.arrivals.shape
            )
            supplies = program.rows(np.zeros(len(offers), np.int64))
            program.put(covers, cells[relaxation.arrivals], 1)
            program.put(supplies, nodes[offers], -1)
            model.cells.append(cells)
            model.facts.append(rows)
            model.bins.append(Bins(relaxation.knapsacks, covers[relaxation.regions], supplies))
        return model


def _whole_part(numbers: Floats) -> Ints:
    return np.floor(numbers + _TOLERANCE).astype(np.int64)
