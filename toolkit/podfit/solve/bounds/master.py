"""The master problem of column generation, for a placement. It gives rows for bounds, and whole bins for packing."""

from collections.abc import Sequence

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.bounds.column_generation import Bins, Certificate, ColumnGeneration
from podfit.solve.bounds.fillings import Fillings
from podfit.solve.bounds.knapsack import Patterns
from podfit.solve.bounds.relaxation import AnyGrouping, model_of
from podfit.solve.core.scores import Floor, Score

_THRIFT = 0.02
"""The gain for an empty bin, where the dearest pod gains 1. It tells tight fillings from loose ones when all fit."""
_SHORTAGE = 1_000
_TOLERANCE = 1e-5
_WIDEST = 30_000
"""Pricing may get as wide as this, or as the listing was."""


class Master:
    """The relaxation of a grouping, in which patterns must serve what the cells need."""

    def __init__(
        self, grouping: AnyGrouping, fillings: Fillings, score: Score, floors: Sequence[Floor]
    ) -> None:
        self.grouping, self.fillings, self._score, self._floors = grouping, fillings, score, floors
        program, self._scale, bins = self._program()
        self.generation = ColumnGeneration(program, [bins], _SHORTAGE)
        (self.pool,), kinds = self.generation.pools, np.arange(len(bins.supplies))
        self._thrift, self._listed = _THRIFT / self._scale**0.5, 0
        self._idle = self.generation.solver.add_columns(
            len(kinds), bins.supplies, kinds, np.ones_like(kinds), self._thrift
        )
        self.root: Solution | None = None
        """The best solution with no pattern fixed."""

    def _program(self) -> tuple[Program, float, Bins]:
        """Returns a program whose objective is the score divided by the scale, that scale, and the bins' rows."""
        model = model_of(self.grouping, self._score, self._floors)
        self.cells = model.cells
        return model.program, model.scale, self.fillings.bins_in(model.program, model.cells)

    def add_rows(self, aim: int, *, work: int, patterns: int) -> bool:
        """Adds rows to the grouping, unless the score reaches the aim in fractions. Returns whether it added any.

        About so many `patterns` may be listed, and dives get the `work` that is left.
        """
        self.generation.work = work
        # A certificate must speak of every pattern, so what a dive has set aside comes back.
        self.pool.reopen()
        self.fix(self._idle[:0], self.pool.stock)
        if patterns > self._listed and not self.pool.is_listed.all():
            self._listed = patterns
            self.generation.list_patterns(self.pool, patterns)
        self.root, certificate = self.generate(aim)
        rows = self.fillings.rows(certificate, self.grouping.group) if certificate else []
        self.grouping.rows += rows
        return bool(rows)

    def generate(self, aim: float) -> tuple[Solution | None, Certificate | None]:
        """Prices until the score reaches the aim. If it never does, the last certificate comes with the solution."""
        generation = self.generation
        while (solution := generation.relax()) and not self.reaches(solution, aim):
            certificate = generation.certificate(self.pool, solution.duals)
            if not generation.advance(solution, max(self._listed, _WIDEST)):
                return solution, certificate
        return solution, None

    def reaches(self, solution: Solution, aim: float) -> bool:
        objective = solution.objective - self._thrift * solution.columns[self._idle].sum()
        return bool(objective >= aim / self._scale - _TOLERANCE)

    def fix(self, uses: Ints, stock: Ints) -> None:
        """Uses the program's first patterns at least so often, and no more of those that exceed the stock left."""
        pool = self.pool
        least = np.pad(uses, (0, len(pool.columns) - len(uses)))
        is_open = (pool.taken.counts <= stock[pool.taken.items]).all(axis=1)
        self.generation.solver.set_bounds(pool.columns, least, np.where(is_open, np.inf, least))
        pool.restrict(stock)

    def narrow(self, aim: int) -> None:
        """Sets aside the patterns with which the score could not reach the aim."""
        if self.root:
            self.pool.narrow(self.root.duals, self.root.objective - aim / self._scale)

    def runners_up(self, most: int) -> Patterns:
        """Returns the program's patterns, and about so many more that lose least. Whole numbers may need them."""
        if self.root is None:
            return self.pool.taken
        known, gains = self.pool.gains(self.root.duals)
        order = np.lexsort((np.random.default_rng(0).random(len(gains)) * 1e-4 - gains, known.kinds))
        places = np.arange(len(order)) - np.searchsorted(known.kinds[order], known.kinds[order])
        return Patterns.joined([self.pool.taken, known.at(order[places <= most // len(self._idle)])])
