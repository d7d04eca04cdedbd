"""Bounds that follow from how many pods of each class are placed, wherever they go."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

import numpy as np

from podfit.rules import smt
from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program
from podfit.solve.backends.prover import Prover
from podfit.solve.core.effort import steps_at
from podfit.solve.core.gangs import gang_rows, require_starts
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, Score

_EFFORT = 100_000


class Cut(NamedTuple):
    """In every true placement, the prices of the placed pods add up to no more than the budget."""

    prices: tuple[int, ...]
    """The price of one pod of each class."""
    budget: int
    per_cost: int = 0
    """What each unit of a score's cost adds to the budget."""

    def over(self, placed: Sequence[smt.Int], cost: smt.Int = 0) -> smt.Bool:
        return smt.at_most(
            _weighted(self.prices, placed), smt.total([self.budget, smt.times(self.per_cost, cost)])
        )

    def most(self, worth: Ints, ceilings: Ints) -> int:
        """Returns the most worth that the budget buys, where there is no cost (Dantzig, 1957)."""
        rows = zip(self.prices, worth.tolist(), ceilings.tolist(), strict=True)
        classes = [(price, max(gain, 0), count) for price, gain, count in rows]
        left = self.budget - sum(price * count for price, _, count in classes if price < 0)
        total = sum(gain * count for price, gain, count in classes if price <= 0)
        for price, gain, count in sorted(
            (c for c in classes if c[0] > 0), key=lambda c: -Fraction(c[1], c[0])
        ):
            spent = min(max(left, 0), price * count)
            left, total = left - spent, total + spent * gain // price
        return int(total)


def add_totals(
    program: Program, problem: Problem, score: Score, floors: Sequence[Floor], *, whole: bool = False
) -> tuple[Ints, Ints, float]:
    """Returns each class's column of placed pods, the row that links it to its cells, and the objective's scale."""
    scale = float(max(score.worth.max(initial=0), 1))
    totals = program.columns(problem.ceilings, score.worth / scale)
    links = program.rows(np.zeros(len(totals)))
    program.put(links, totals, 1)
    for floor, least in floors:
        unit = float(max(floor.worth.max(initial=0), 1))
        program.put(program.rows(-least / unit), totals, -floor.worth / unit)
    if problem.gangs:
        starts = dict(
            zip(problem.gangs, program.columns(np.ones(len(problem.gangs)), whole=whole), strict=True)
        )
        rows = list(gang_rows(problem.gangs, problem.sizes))
        entries = [
            entry
            for number, row in zip(program.rows([row.room for row in rows]), rows, strict=True)
            for entry in chain(
                ((number, totals[pod_class], factor) for pod_class, factor in row.classes.items()),
                ((number, starts[gang], factor) for gang, factor in row.gangs.items()),
            )
        ]
        program.put(*np.array(entries, dtype=np.int64).T)
    return totals, links, scale


class Totals:
    """Proves bounds with Z3, from the cuts and from any script in `tied` that constrains each class's total."""

    def __init__(
        self,
        problem: Problem,
        cuts: Sequence[Cut],
        score: Score,
        floors: Sequence[Floor],
        tied: tuple[smt.Script, Sequence[smt.Int]] | None = None,
    ) -> None:
        script, placed = tied or (smt.Script(), [])
        placed = placed or [_count(script, k, most) for k, most in enumerate(problem.ceilings.tolist())]
        cost = 0 if score.cost is None else script.integer("the cost")
        script.require(smt.at_most(0, cost))
        for cut in cuts:
            script.require(cut.over(placed, cost))
        for floor, least in floors:
            script.require(smt.at_most(least, _weighted(floor.worth.tolist(), placed)))
        require_starts(problem.gangs, problem.sizes, script, placed, linear=True)
        self._prover = Prover(script)
        self._value = smt.total([_weighted(score.worth.tolist(), placed), smt.times(-1, cost)])

    def proves(self, bound: int) -> bool:
        """Returns whether Z3 proves the bound.

        It is meant for one that also holds in fractions, which needs no search.
        """
        return self._prover.check(smt.at_most(bound + 1, self._value), effort=_EFFORT * 300) == "infeasible"

    def least_bound(self, found: int, bound: int, level: int) -> int:
        """Lowers a proved `bound` by bisection, since whole numbers leave gaps that a linear program misses."""
        while found < bound:
            middle = (found + bound) // 2
            verdict = self._prover.check(
                smt.at_most(middle + 1, self._value), effort=steps_at(level - 1, _EFFORT)
            )
            if verdict == "unknown":
                break
            found, bound = (
                (found, middle) if verdict == "infeasible" else (self._prover.value(self._value), bound)
            )
        return bound


def _count(script: smt.Script, pod_class: int, most: int) -> smt.Int:
    """Declares a class's total. Were single pods Booleans, Z3 would search their subsets and not use fractions."""
    if not most:
        return 0
    total = script.integer(f"class {pod_class}")
    script.require(smt.all_of([smt.at_most(0, total), smt.at_most(total, most)]))
    return total


def _weighted(weights: Sequence[int], placed: Sequence[smt.Int]) -> smt.Int:
    return smt.total(map(smt.times, weights, placed))
