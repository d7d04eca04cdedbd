"""Decides whether all pods fit. Where they do not, it finds a plan that is good enough to explain why."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.bounds.shortfall import Shortfall, bound_by_counting
from podfit.solve.core.effort import rounds_to_spare
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried
from podfit.solve.core.scores import Score, by_priority, preferences, weighed
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Method, Search

MANY_CLASSES = 24
"""With more different pods than this, a best placement and a minimal conflict take far longer than a verdict."""
_MANY_PAIRS = 1_000
"""So does a best placement with more pods times classes than this."""
_VERY_MANY_CLASSES = 400
"""With more classes than this, so do a few packings."""


class Checked(NamedTuple):
    verdict: Verdict
    plan: Plan
    upper_bound: int
    is_best: bool
    """Whether the plan is proved the best, by priority, for the pods outside the backlog."""
    rounds: int = 0
    """The number of rounds that the verdict took."""
    search: Search | None = None
    """The search that reached the verdict."""
    shortfalls: Sequence[Shortfall] = ()
    is_cut_short: bool = False
    """Whether a search that is not `brief` might find a better plan."""


def check_all(
    start: State,
    pods: Sequence[Pod],
    method: Method = "auto",
    *,
    backlog: Collection[Pod] = (),
    earlier: Plan | None = None,
    rounds: int | None = None,
    brief: bool = False,
) -> Checked:
    """Returns the verdict, with a plan that strands the `backlog` first and then the lowest priorities.

    A time-out does not raise. The search starts from an `earlier` plan for a similar snapshot, so that few pods
    move. Pass `brief` where the plan only illustrates a no.
    """
    try:
        problem = Problem(start, pods, tag=backlog.__contains__)
        liked = preferences(problem)
    except OutOfTimeError:
        return Checked("unknown" if pods else "feasible", Plan(lifted=start.lifted), len(pods), not pods)
    tiers = by_priority(problem, weighed(problem, lambda pod: pod not in backlog))
    fair = [*tiers, *by_priority(problem, weighed(problem, backlog.__contains__)), *liked]
    search = Search(problem, [Score(np.ones_like(problem.sizes)), *liked], method)
    explaining = search if len(fair) == len(search.scores) else Search(problem, fair, method)
    spare, taken, shortfalls = rounds_to_spare(pods), 0, []
    is_large = len(problem.classes) > MANY_CLASSES or len(problem.classes) * len(pods) > _MANY_PAIRS
    to_explain = 1 if brief and is_large else spare
    with suppress(OutOfTimeError):
        if method == "auto":
            shortfalls = bound_by_counting(search)
        if earlier and method == "auto":
            search.offer(pack(problem, fair, after=carried(earlier, problem.snapshot, problem.class_of)))
        if brief and search.bounds[0] < len(pods) and len(problem.classes) > _VERY_MANY_CLASSES:
            to_explain = 0
            explaining.sketch()
        search.reach(len(pods), rounds)
        taken = search.rounds[0] + (search.values[0] == len(pods) or search.bounds[0] < len(pods))
        if search.values[0] == len(pods):
            search.improve(len(search.scores), min(spare, 2))
        elif search is explaining or to_explain > 1:
            search.improve(1, to_explain)
        elif method == "auto":
            search.relax(0)
    explaining.offer(search.best)
    with suppress(OutOfTimeError):
        explaining.improve(len(tiers) if to_explain <= 1 else len(fair) - len(liked), to_explain)
    plan, bound = explaining.best, search.bounds[0]
    verdict: Verdict = (
        "feasible" if len(plan.placed) == len(pods) else "infeasible" if bound < len(pods) else "unknown"
    )
    is_best = explaining.is_proved(len(tiers))
    return Checked(
        verdict, plan, bound, is_best, taken, search, shortfalls, to_explain < spare and not is_best
    )
