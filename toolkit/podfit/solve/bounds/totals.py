"""Bounds that follow from how many pods of each class are placed, wherever they go."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules import smt
from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program
from podfit.solve.backends.prover import Prover
from podfit.solve.core.effort import steps_at
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, Score
from podfit.solve.exact.encoding import require_whole_gangs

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
    for gang in problem.gangs:
        share = program.columns(1, whole=whole)
        for sign in (1, -1):
            rows = program.rows(np.zeros(len(gang)))
            program.put(rows, totals[gang], sign)
            program.put(rows, share, -sign * problem.sizes[gang])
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
        placed = placed or [script.number(f"class {k}", n) for k, n in enumerate(problem.ceilings.tolist())]
        cost = 0 if score.cost is None else script.integer("the cost")
        script.require(smt.at_most(0, cost))
        for cut in cuts:
            script.require(cut.over(placed, cost))
        for floor, least in floors:
            script.require(smt.at_most(least, _weighted(floor.worth.tolist(), placed)))
        require_whole_gangs(problem, script, placed)
        self._prover = Prover(script)
        self._value = smt.total([_weighted(score.worth.tolist(), placed), smt.times(-1, cost)])

    def proves(self, bound: int) -> bool:
        """Whether Z3 proves the bound. It is meant for one that also holds in fractions, which needs no search."""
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


def _weighted(weights: Sequence[int], placed: Sequence[smt.Int]) -> smt.Int:
    return smt.total(map(smt.times, weights, placed))
