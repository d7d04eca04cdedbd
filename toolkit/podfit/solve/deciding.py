"""The two searches on which the questions build: can these pods all be placed, and what is the best?"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod
from podfit.model.taints import Taint
from podfit.rules.census import Mask
from podfit.rules.state import State
from podfit.solve.encoding import Outcome
from podfit.solve.problem import Plan, Problem
from podfit.solve.prover import Verdict
from podfit.solve.scores import Score, by_priority, preferences, weighed
from podfit.solve.search import Method, Search

PREFERENCE_ROUNDS = 3
_FEW_PODS = 300


class Best(NamedTuple):
    plan: Plan
    upper_bound: int
    """On the number of pods in any placement."""
    optimal: bool
    preferred: bool


def decide(
    start: State,
    required: Iterable[Pod],
    *,
    optional: Iterable[Pod] = (),
    switchable: frozenset[Taint] = frozenset(),
    nodes: Mask | None = None,
    method: Method = "auto",
    rounds: int | None = None,
) -> Outcome:
    """Can all the `required` pods be placed, with any of the `optional` ones and any `switchable` taints lifted?

    It is unknown only if `rounds` of the ladder do not settle it. Running out of time raises.
    """
    needed = dict.fromkeys(required)
    pods = [*needed, *(pod for pod in optional if pod not in needed)]
    problem = Problem(start, pods, switchable=switchable, nodes=nodes, tag=needed.__contains__)
    search = Search(problem, [weighed(problem, needed.__contains__)], method)
    search.reach(len(needed), rounds)
    if search.values[0] == len(needed):
        return Outcome("feasible", search.best)
    return Outcome("infeasible" if search.bounds[0] < len(needed) else "unknown")


def best_placement(
    start: State,
    pods: Sequence[Pod],
    *,
    weight: Callable[[Pod], int] | None = None,
    gangs: Sequence[Sequence[Pod]] = (),
    method: Method = "auto",
    rounds: int | None = None,
    prefer: bool = True,
) -> Best:
    """The most weight of each priority in turn. Running out of time gives the best so far."""
    try:
        problem = Problem(start, pods, tag=weight, gangs=gangs)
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
        search.improve(len(scores), min(rounds or PREFERENCE_ROUNDS, PREFERENCE_ROUNDS))
    return Best(search.best, counting.bounds[0], search.is_proved(len(tiers)), search.is_proved(len(scores)))


class Checked(NamedTuple):
    verdict: Verdict
    plan: Plan
    upper_bound: int
    is_best: bool
    """Whether it is proved that no plan places more of the pods outside the backlog."""
    backlog: set[Pod]
    problem: Problem | None = None


def check_all(start: State, pods: Sequence[Pod], method: Method, backlog: Callable[[], set[Pod]]) -> Checked:
    """The verdict comes first, then a plan that is good enough to explain it. Running out of time never raises.

    Where not all fit, that plan favours the pods outside the `backlog`.
    """
    try:
        problem = Problem(start, pods)
        search = Search(problem, [Score(np.ones_like(problem.sizes)), *preferences(problem)], method)
    except OutOfTimeError:
        return Checked("unknown" if pods else "feasible", Plan(lifted=start.lifted), len(pods), False, set())
    rounds = PREFERENCE_ROUNDS if method == "exact" else 2 if len(pods) <= _FEW_PODS else 1
    with suppress(OutOfTimeError):
        search.reach(len(pods))
        search.improve(len(search.scores) if search.values[0] == len(pods) else 1, rounds)
    plan, bound, is_best = search.best, search.bounds[0], search.is_proved(1)
    if len(plan.placed) == len(pods):
        return Checked("feasible", plan, bound, True, set())
    aside = backlog()
    if any(pod in aside for pod in plan.placed) or len({pod.profile.priority for pod in pods}) > 1:
        with suppress(OutOfTimeError):
            plan, is_best = _fairest(start, pods, aside, search.best, method, rounds)
    return Checked("infeasible" if bound < len(pods) else "unknown", plan, bound, is_best, aside, problem)


def _fairest(
    start: State, pods: Sequence[Pod], aside: set[Pod], plan: Plan, method: Method, rounds: int
) -> tuple[Plan, bool]:
    """Strands the backlog first, and then the lowest priorities."""
    problem = Problem(start, pods, tag=aside.__contains__)
    fresh, old = weighed(problem, lambda pod: pod not in aside), weighed(problem, aside.__contains__)
    tiers = by_priority(problem, fresh)
    search = Search(problem, [*tiers, *by_priority(problem, old)], method)
    search.offer(plan)
    with suppress(OutOfTimeError):
        search.improve(len(search.scores), rounds)
    return search.best, search.is_proved(len(tiers))
