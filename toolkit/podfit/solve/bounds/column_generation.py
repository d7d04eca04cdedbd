"""Column generation over the ways to fill a bin (Gilmore and Gomory, 1961), such as a node, a rack or a MIG card.

The patterns that are known wait in a pool, and the linear program takes in those that would gain. A bound rests only
on `ceilings`, which are exact integers, and holds wherever the generation stops (Farley, 1990).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution, Solver
from podfit.solve.bounds.knapsack import WORTH_BITS, Knapsacks, Patterns
from podfit.solve.bounds.pricing import NARROW, patterns_above
from podfit.solve.core.limits import Floats

_FIRST_WIDTH, _WIDENING = 2_000, 15
"""The first width, which the kinds of bin share, and how it grows whenever pricing finds nothing."""
_FEW_ALONE, _MOST_ALONE = 8, 64
"""How many kinds of bin get a wider search of their own: in any round, and in one that finds no pattern."""
_BEST, _CANDIDATES = 6, 3_000
"""The fewest patterns of a kind that pricing keeps, and the most of a pool that a round chooses among."""
_TOLERANCE = 1e-6


class Bins(NamedTuple):
    """Kinds of bin, with the rows of a program in which their patterns have entries."""

    knapsacks: Knapsacks
    covers: Ints
    """By kind and item, the row to which a pattern's item gives room."""
    supplies: Ints
    """By kind, the row from which a pattern takes one bin."""

    def entries(self, patterns: Patterns) -> tuple[Ints, Ints, Ints]:
        """Returns the rows, the columns and the values of the patterns' entries, in the order of the columns."""
        rows = np.column_stack(
            [self.covers[patterns.kinds[:, None], patterns.items], self.supplies[patterns.kinds]]
        )
        values = np.column_stack([-patterns.counts, np.ones_like(patterns.kinds)])
        columns, height = np.nonzero(values)[0], rows.max(initial=0) + 1
        # Several items may share a row.
        cells, cell = np.unique(columns * height + rows[values != 0], return_inverse=True)
        return cells % height, cells // height, np.bincount(cell, values[values != 0]).astype(np.int64)

    def add_to(self, program: Program, patterns: Patterns, most: Ints, *, whole: bool = True) -> Ints:
        """Adds the patterns to a program, and returns their columns. `most` is by kind."""
        uses = program.columns(most[patterns.kinds], whole=whole)
        rows, columns, values = self.entries(patterns)
        program.put(rows, uses[columns], values)
        return uses


class Pool:
    """The known patterns of some bins. Those in `taken` are in the program, as its `columns`."""

    def __init__(self, bins: Bins) -> None:
        self.bins = bins
        self.known = self.taken = self._eligible = self._usable = Patterns.joined([])
        self.columns = np.zeros(0, dtype=np.int64)
        self.is_listed = np.zeros(len(bins.supplies), dtype=np.bool_)
        """For each kind, whether all its patterns are known."""
        self.stock: Ints = bins.knapsacks.most.max(axis=0, initial=0)
        """Patterns with more of an item than this are left aside."""
        self._rows = self._usable.items

    def add(self, patterns: Patterns) -> None:
        if len(patterns.kinds):
            self.known, self._eligible = (
                Patterns.joined([each, patterns]) for each in (self.known, self._eligible)
            )
            self._use(Patterns.joined([self._usable, patterns]))

    def restrict(self, stock: Ints) -> None:
        """Leaves aside the patterns that exceed this stock."""
        patterns = self._usable if (stock <= self.stock).all() else self._eligible
        self.stock = stock
        self._use(patterns.at(np.flatnonzero((patterns.counts <= stock[patterns.items]).all(axis=1))))

    def narrow(self, duals: Floats, loss: float) -> None:
        """Leaves aside the patterns that lose more than this at optimal duals (reduced-cost fixing)."""
        self.reopen()
        self._eligible = self.known.at(self.gains(duals)[1] >= -loss - 10 * _TOLERANCE)
        self._use(self._eligible)

    def reopen(self) -> None:
        """Makes every known pattern usable again."""
        self._eligible, self.stock = self.known, self.bins.knapsacks.most.max(axis=0, initial=0)
        self._use(self.known)

    def _use(self, patterns: Patterns) -> None:
        self._usable, self._rows = patterns, self.bins.covers[patterns.kinds[:, None], patterns.items]

    @property
    def size(self) -> int:
        return self._rows.size

    def gains(self, duals: Floats) -> tuple[Patterns, Floats]:
        """Returns the usable patterns, with what each would gain at these duals."""
        prices = np.einsum("pi,pi->p", duals[self._rows], self._usable.counts)
        return self._usable, prices - duals[self.bins.supplies][self._usable.kinds]

    def best(self, duals: Floats) -> Patterns:
        """Returns patterns that would gain. So that they differ, each is the best with some item in some place."""
        patterns, gains = self.gains(duals)
        rows = np.flatnonzero(gains > _TOLERANCE)
        if len(rows) > _CANDIDATES:
            rows = rows[np.argpartition(-gains[rows], _CANDIDATES)[:_CANDIDATES]]
        rows = rows[np.argsort(-gains[rows], kind="stable")]
        keys = patterns.kinds[rows, None] * len(self.stock) + patterns.items[rows]
        return patterns.at(rows[np.unique(np.unique(keys, return_index=True)[1] // keys.shape[1])])

    def most_worth(self, worth: Ints) -> Ints:
        """Returns for each kind the worth of its best usable pattern, which is a ceiling only if it is listed."""
        most = np.zeros(len(worth), dtype=np.int64)
        np.maximum.at(most, self._usable.kinds, self._usable.worth(worth))
        return most


class Certificate(NamedTuple):
    """No pattern's items are worth more than the ceiling of its kind."""

    worth: Ints
    """By kind and item."""
    ceilings: Ints


class ColumnGeneration:
    """Solves a program whose patterns are too many to write down. `shortage` is the cost of an item with no bin."""

    def __init__(self, program: Program, bins: Sequence[Bins], shortage: float) -> None:
        self.solver, self.pools = Solver(program, simplex_strategy=0, presolve="off"), list(map(Pool, bins))
        rows = np.unique(np.concatenate([each.covers[each.knapsacks.most > 0] for each in bins]))
        self.solver.add_columns(len(rows), rows, np.arange(len(rows)), -np.ones_like(rows), -shortage)
        self.width = max(_FIRST_WIDTH // max(sum(len(each.supplies) for each in bins), 1), NARROW)
        self.work: float = math.inf
        """The steps that are left, each of about a microsecond."""
        self._first_width, self._is_exact = self.width, True

    def list_patterns(self, pool: Pool, most: int) -> None:
        """Lists every pattern of the kinds that have few, and the fullest of those that have somewhat more."""
        demand, room, _ = knapsacks = pool.bins.knapsacks
        shares = (1 / np.maximum(room, 1)) @ demand.T / max(demand.shape[1], 1)
        worth, each = np.ldexp(shares.clip(0, 1), WORTH_BITS - 2).astype(np.int64) + 1, most // len(room) + 1
        found = patterns_above(
            knapsacks, worth, np.zeros(len(room), np.int64), width=2 * each, keep=each, gives_up=True
        )
        pool.add(found.patterns)
        if not found.is_complete.all():
            # Among so many patterns, the fullest are a far better start than any that early duals would choose.
            self.take(pool, found.patterns.at(np.argsort(-found.patterns.worth(worth))[: 8 * len(demand)]))
        pool.is_listed, self.work = found.is_complete, self.work - found.work

    def take(self, pool: Pool, patterns: Patterns) -> bool:
        """Puts the patterns in the program, and returns whether there were any."""
        if count := len(patterns.kinds):
            pool.columns = np.append(
                pool.columns, self.solver.add_columns(count, *pool.bins.entries(patterns))
            )
            pool.taken = Patterns.joined([pool.taken, patterns])
        return count > 0

    def relax(self) -> Solution | None:
        """Returns the best solution over the known patterns, or the last one when the work is spent."""
        is_first = True
        while solution := self.solver.solve():
            # A larger program is sparser too, so its pivots cost no more.
            pivot = 20 + min(len(solution.duals), 500) // 4
            self.work -= 500 + len(solution.columns) // 2 + self.solver.pivots * pivot
            # New patterns that cause no pivot gain only by rounding, and would be taken again and again.
            if self.work <= 0 or not (is_first or self.solver.pivots) or not self._take_best(solution):
                break
            is_first = False
        return solution

    def _take_best(self, solution: Solution) -> bool:
        self.work -= sum(pool.size for pool in self.pools) // 150
        return sum(self.take(pool, pool.best(solution.duals)) for pool in self.pools) > 0

    def ceilings(self, pool: Pool, worth: Ints, floors: Ints) -> Ints:
        """Returns for each kind a worth that no pattern within the stock exceeds. It adds those above the floors.

        All kinds are searched at the first width, and then those with the loosest ceilings one by one.
        """
        ceilings, kinds = pool.most_worth(worth), np.flatnonzero(~pool.is_listed)
        if not len(kinds):
            return ceilings
        width = self.width if len(kinds) == 1 else self._first_width
        ceilings[kinds] = self._search(pool, kinds, worth, floors, width)
        loosest = _above(kinds, ceilings, floors)[: _MOST_ALONE * (width < self.width)]
        for number, kind in enumerate(loosest[:, None]):
            # A pattern that gains brings another round. Without one, these ceilings make the bound and each counts.
            if self.work <= 0 or (
                number == _FEW_ALONE and len(_above(kinds, pool.most_worth(worth), floors))
            ):
                break
            ceilings[kind] = np.minimum(ceilings[kind], self._search(pool, kind, worth, floors, self.width))
        self._is_exact &= not len(_above(kinds, ceilings, floors))
        return ceilings

    def _search(self, pool: Pool, kinds: Ints, worth: Ints, floors: Ints, width: int) -> Ints:
        knapsacks = pool.bins.knapsacks.only(kinds)
        knapsacks = knapsacks._replace(most=np.minimum(knapsacks.most, pool.stock))
        keep = max(min(width // 4, len(pool.stock) ** 2 // (4 * len(pool.is_listed))), _BEST)
        found = patterns_above(
            knapsacks, worth[kinds], floors[kinds], width=width, keep=keep, steps=self.work
        )
        pool.add(found.patterns._replace(kinds=kinds[found.patterns.kinds]))
        self.work -= found.work
        return found.ceilings

    def advance(self, solution: Solution, widest: int) -> bool:
        """Takes in what pricing has found, or else widens it. Returns whether another round could gain."""
        is_exact, self._is_exact = self._is_exact, True
        if self.work <= 0 or self._take_best(solution):
            return self.work > 0
        if is_exact or self.width >= widest:
            return False
        self.width = min(self.width * _WIDENING, widest)
        return True

    @property
    def is_wide(self) -> bool:
        return self.width > self._first_width

    def certificate(self, pool: Pool, duals: Floats) -> Certificate:
        """Prices the bins at these duals."""
        worth = duals[pool.bins.covers]
        scale = 2.0 ** (WORTH_BITS - 2) / max(worth.max(initial=0), _TOLERANCE)
        floors = np.minimum((duals[pool.bins.supplies] + _TOLERANCE / 10) * scale, 2.0**60).astype(np.int64)
        whole = np.round(worth * scale).astype(np.int64)
        return Certificate(whole, self.ceilings(pool, whole, floors))


def _above(kinds: Ints, worth: Ints, floors: Ints) -> Ints:
    """Returns those of the kinds whose worth is above their floor by more than rounding, the furthest first."""
    excess = ((worth - floors) / np.maximum(floors, 1))[kinds]
    return kinds[np.argsort(-excess)[: np.count_nonzero(excess > 1e-4)]]
