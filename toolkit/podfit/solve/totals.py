"""Bounds from the number of pods of each kind that are placed, wherever they go."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules import smt
from podfit.rules.census import Ints
from podfit.solve.encoding import require_whole_gangs
from podfit.solve.linear import Program
from podfit.solve.problem import Problem
from podfit.solve.prover import Prover
from podfit.solve.scores import Floor, Score

_EFFORT = 3_000_000


class Cut(NamedTuple):
    """In every true placement, the prices of the placed pods add up to no more than the budget."""

    prices: tuple[int, ...]
    """By kind."""
    budget: int
    per_cost: int = 0
    """What each unit of a score's cost adds to the budget."""

    def over(self, placed: Sequence[smt.Int], cost: smt.Int = 0) -> smt.Bool:
        return smt.at_most(
            _weighted(self.prices, placed), smt.total([self.budget, smt.times(self.per_cost, cost)])
        )


def add_totals(
    program: Program, problem: Problem, score: Score, floors: Sequence[Floor], *, whole: bool = False
) -> tuple[Ints, float]:
    """Gives a row for each kind, in which its seats must make up for its total, and the objective's scale."""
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
    return links, scale


def proved_bound(
    problem: Problem, cuts: Sequence[Cut], score: Score, floors: Sequence[Floor], *, found: int, hope: int
) -> int | None:
    """The least bound from `found` to `hope` that Z3 proves from the cuts, if it proves any."""
    script = smt.Script()
    placed = [script.number(f"kind {kind}", most) for kind, most in enumerate(problem.ceilings.tolist())]
    cost = 0 if score.cost is None else script.integer("the cost")
    script.require(smt.at_most(0, cost))
    for cut in cuts:
        script.require(cut.over(placed, cost))
    for floor, least in floors:
        script.require(smt.at_most(least, _weighted(floor.worth.tolist(), placed)))
    require_whole_gangs(problem, script, placed)
    prover, value = Prover(script), smt.total([_weighted(score.worth.tolist(), placed), smt.times(-1, cost)])
    if prover.check(smt.at_most(hope + 1, value), effort=_EFFORT * 10) != "infeasible":
        return None
    # Whole gangs and uneven weights leave gaps that a linear program does not see.
    while found < hope and (problem.gangs or score.worth.max() > 1):
        middle = (found + hope) // 2
        verdict = prover.check(smt.at_most(middle + 1, value), effort=_EFFORT // 30)
        if verdict == "unknown":
            break
        found, hope = (found, middle) if verdict == "infeasible" else (prover.value(value), hope)
    return hope


def _weighted(weights: Sequence[int], placed: Sequence[smt.Int]) -> smt.Int:
    return smt.total(map(smt.times, weights, placed))
