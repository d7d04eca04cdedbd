"""The two searches on which the questions build: can these pods all be placed, and what is the best?"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod
from podfit.model.taints import Taint
from podfit.rules.census import Mask
from podfit.rules.state import State
from podfit.solve.bounds.shortfall import bound_by_counting
from podfit.solve.core.effort import rounds_to_spare
from podfit.solve.core.problem import Plan, Problem, with_mates
from podfit.solve.core.scores import Score, by_priority, preferences, weighed
from podfit.solve.exact.encoding import Outcome
from podfit.solve.search import Method, Search


class Best(NamedTuple):
    plan: Plan
    upper_bound: int
    """No placement has more pods than this."""
    optimal: bool
    preferred: bool


def decide(
    start: State,
    required: Iterable[Pod],
    *,
    optional: Iterable[Pod] = (),
    switchable: frozenset[Taint] = frozenset(),
    only_on: Mapping[Pod, Mask] | None = None,
    method: Method = "auto",
    rounds: int | None = None,
) -> Outcome:
    """Can all the `required` pods be placed, with any of the `optional` ones and any `switchable` taints lifted?

    The other members of their groups are optional too. The verdict is unknown only if `rounds` of the search do
    not settle it, and with 0 of them it only counts. Running out of time raises.
    """
    needed = dict.fromkeys(required)
    pods = with_mates(start.snapshot, [*needed, *optional])
    problem = Problem(start, pods, switchable=switchable, only_on=only_on, tag=needed.__contains__)
    search = Search(problem, [weighed(problem, needed.__contains__)], method)
    if method == "auto":
        search.reach(len(needed), int(rounds != 0))
        if search.values[0] < len(needed) <= search.bounds[0]:
            bound_by_counting(search)
    search.reach(len(needed), rounds)
    if search.values[0] == len(needed):
        return Outcome("feasible", search.best)
    return Outcome("infeasible" if search.bounds[0] < len(needed) else "unknown")


def best_placement(
    start: State,
    pods: Sequence[Pod],
    *,
    weight: Callable[[Pod], int] | None = None,
    method: Method = "auto",
    rounds: int | None = None,
    prefer: bool = True,
) -> Best:
    """Places the most weight of each priority in turn. After a time-out it returns the incumbent."""
    try:
        problem = Problem(start, pods, tag=weight)
        pod_count = Score(np.ones_like(problem.sizes))
        tiers = by_priority(problem, weighed(problem, weight) if weight else pod_count)
        scores = [*tiers, *([pod_count] if weight else []), *(preferences(problem) if prefer else [])]
    except OutOfTimeError:
        return Best(Plan(lifted=start.lifted), len(pods), optimal=not pods, preferred=not pods)
    search, counting = Search(problem, scores, method), Search(problem, [pod_count])
    if counts_pods := len(tiers) == 1 and not weight:
        counting = search
    with suppress(OutOfTimeError):
        search.improve(len(tiers), 1)
        if not counts_pods and len(search.best.placed) < counting.bounds[0]:
            counting.offer(search.best)
            counting.relax(0)
        search.improve(len(tiers), rounds)
        search.improve(len(scores), min(rounds or 3, rounds_to_spare(pods)))
    return Best(search.best, counting.bounds[0], search.is_proved(len(tiers)), search.is_proved(len(scores)))
