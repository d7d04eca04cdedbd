"""The master problem of column generation, for a placement. It gives rows for bounds, and whole bins for packing."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.bounds.column_generation import Bins, Certificate, ColumnGeneration
from podfit.solve.bounds.fillings import Fillings
from podfit.solve.bounds.knapsack import Patterns
from podfit.solve.bounds.relaxation import AnyGrouping
from podfit.solve.core.limits import Floats

_THRIFT = 0.02
"""The gain for an empty bin, where the dearest pod gains 1. It tells tight fillings from loose ones when all fit."""
_SHORTAGE = 1_000
_TOLERANCE = 1e-5
_DISCREPANCIES = 3
_WIDEST = 30_000
"""Pricing may get as wide as this, or as the listing was."""


class _Branch(NamedTuple):
    discrepancies: int
    """How often a pattern other than the best was chosen on the way here, or -1 once the first dive has failed."""
    height: int
    """Minus the number of bins that are filled, so that the deepest branch comes first."""
    turn: int
    fixed: Ints
    """How often each of the patterns that had been taken is used."""
    tabu: tuple[int, ...]


class Master:
    """Fills the `bins` of a program, whose objective is the score divided by `scale`."""

    def __init__(
        self, grouping: AnyGrouping, fillings: Fillings, program: Program, scale: float, bins: Bins
    ) -> None:
        self.grouping, self.fillings, self._scale = grouping, fillings, scale
        self._generation = ColumnGeneration(program, [bins], _SHORTAGE)
        (self._pool,), kinds = self._generation.pools, np.arange(len(bins.supplies))
        self._thrift = _THRIFT / scale**0.5
        self._idle = self._generation.solver.add_columns(
            len(kinds), bins.supplies, kinds, np.ones_like(kinds), self._thrift
        )
        self._listed, self._branches, self._turns = 0, [_Branch(0, 0, 0, kinds[:0], ())], count(1)
        self._root: Solution | None = None

    def seed(self, patterns: Patterns) -> None:
        self._pool.add(patterns)
        self._generation.take(self._pool, patterns)

    def add_rows(self, aim: int, *, work: int, patterns: int) -> bool:
        """Adds rows to the grouping, unless the score reaches the aim in fractions. Returns whether it added any.

        About so many `patterns` may be listed, and dives get the `work` that is left.
        """
        self._generation.work = work
        self._fix(self._idle[:0], self.fillings.knapsacks.most.max(axis=0))
        if patterns > self._listed and not self._pool.is_listed.all():
            self._listed = patterns
            self._generation.list_patterns(self._pool, patterns)
        self._root, certificate = self._generate(aim)
        rows = self.fillings.rows(certificate, self.grouping.group) if certificate else []
        self.grouping.rows += rows
        return bool(rows)

    def _generate(self, aim: float) -> tuple[Solution | None, Certificate | None]:
        generation = self._generation
        while (solution := generation.relax()) and not self._reaches(solution, aim):
            certificate = generation.certificate(self._pool, solution.duals)
            if not generation.advance(solution, max(self._listed, _WIDEST)):
                return solution, certificate
        return solution, None

    def _reaches(self, solution: Solution, aim: float) -> bool:
        objective = solution.objective - self._thrift * solution.columns[self._idle].sum()
        return bool(objective >= aim / self._scale - _TOLERANCE)

    def runners_up(self, most: int) -> Patterns:
        """Returns the patterns in the program, and about so many more that lose least. Whole numbers may need them."""
        if self._root is None:
            return self._pool.taken
        patterns, gains = self._pool.gains(self._root.duals)
        order = np.lexsort((np.random.default_rng(0).random(len(gains)) * 1e-4 - gains, patterns.kinds))
        places = np.arange(len(order)) - np.searchsorted(patterns.kinds[order], patterns.kinds[order])
        return Patterns.joined([self._pool.taken, patterns.at(order[places <= most // len(self._idle)])])

    def dive(self, aim: int, stock: Ints) -> Iterator[tuple[Patterns, Solution]]:
        """Fixes patterns in turn and solves the rest again, with limited discrepancy (Sadykov and others, 2019).

        It yields a pattern for each bin that it fills: once from the first dive, which goes on even where it cannot
        reach the aim, and then from each dive that reaches it. `stock` has the most of each item in all bins together.
        A later call goes on where this one's work ran out.
        """
        while self._branches and self._generation.work > 0:
            branch = self._branches[0]
            left = stock - self._pool.taken.repeated(branch.fixed).table(len(stock)).sum(axis=0)
            self._fix(branch.fixed, left.clip(0))
            solution, _ = self._generate(aim if branch.discrepancies >= 0 else -np.inf)
            if self._generation.work <= 0:
                return
            heapq.heappop(self._branches)
            if solution is None:
                continue
            uses, is_alive = solution.columns[self._pool.columns], self._reaches(solution, aim)
            if not (is_alive or branch.discrepancies <= 0):
                continue
            if np.abs(uses - uses.round()).max(initial=0) < _TOLERANCE:
                yield self._pool.taken.repeated(uses.round().astype(np.int64)), solution
            else:
                self._branch(branch, uses, is_alive=is_alive)

    def _branch(self, branch: _Branch, uses: Floats, *, is_alive: bool) -> None:
        """Keeps each pattern's whole part, and rounds up one of the largest fractions."""
        whole = np.floor(uses + _TOLERANCE).astype(np.int64)
        fractions, tabu = uses - whole, branch.tabu
        fractions[list(tabu)] = 0
        choices = np.argsort(-fractions, kind="stable")[
            : 1 + is_alive * (_DISCREPANCIES - branch.discrepancies)
        ]
        for number, choice in enumerate(choices[fractions[choices] > _TOLERANCE].tolist()):
            fixed = whole.copy()
            fixed[choice] += 1
            discrepancies = branch.discrepancies + number if is_alive else -1
            heapq.heappush(
                self._branches, _Branch(discrepancies, -int(fixed.sum()), next(self._turns), fixed, tabu)
            )
            tabu += (choice,)

    def _fix(self, fixed: Ints, stock: Ints) -> None:
        """Uses each pattern at least so often, and no more often if it does not fit in the stock that is left."""
        pool = self._pool
        least = np.pad(fixed, (0, len(pool.columns) - len(fixed)))
        is_open = (pool.taken.counts <= stock[pool.taken.items]).all(axis=1)
        self._generation.solver.set_bounds(pool.columns, least, np.where(is_open, np.inf, least))
        pool.restrict(stock)
