"""Finds the queue order, or the choices of node, with which the scheduler does as well as the best placement."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.scheduler.simulation import Run, queue_order
from podfit.solve.core.effort import Share, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.deciding import best_placement
from podfit.solve.explain.mus import minimal_subset

Rerun = Callable[[Sequence[str], Mapping[str, str], int], Run]
"""Repeats the simulation with a queue order, choices of node, and a number to add to its seed."""

_FEW_PODS = 60
_SEEDS = 5
"""Advice for few pods must work with this many ways of breaking ties."""


class Advice(NamedTuple):
    plan: Plan
    """A placement that beats the scheduler's, and preempts no pod."""
    rescued: list[Pod]
    """The pods that the plan places and the scheduler does not."""
    order: list[str]
    choices: dict[str, str]
    is_enough: bool
    """Whether a simulation with the order and the choices did as well as the plan."""


def better_plan(snapshot: Snapshot, run: Run) -> tuple[Plan | None, bool]:
    """Returns a plan that beats the run, if one is found, and whether that result is proved."""
    if not run.unplaced and not run.preemptions:
        return None, True
    with time_share(Share.ATTEMPT):
        rounds = None if len(run.pods) <= _FEW_PODS else 1
        best = best_placement(State(snapshot), run.pods, rounds=rounds, prefer=False)
    is_whole = len(best.plan.placed) == len(run.pods)
    if is_whole or _value(run, list(best.plan.placed)) > _value(run):
        return best.plan, True
    return None, best.optimal


def advise(snapshot: Snapshot, run: Run, plan: Plan, rerun: Rerun) -> Advice:
    """Returns the least advice that works: a few pods to go first, a whole order, or nodes for some pods."""
    is_few, is_whole = len(run.pods) <= _FEW_PODS, len(plan.placed) == len(run.pods)

    def works(order: Sequence[str], choices: Mapping[str, str]) -> bool:
        for seed in range(_SEEDS if is_few else 1):
            other = rerun(order, choices, seed)
            if not other.finished:
                raise OutOfTimeError
            if _value(other) < _value(run, list(plan.placed)) or (is_whole and other.preemptions):
                return False
        return True

    rescued = _rescued(snapshot, run, plan)
    order = list(dict.fromkeys(step.pod.name for step in plan.steps))
    choices = {pod.name: step.node.name for pod, step in plan.placed.items() if step.node}
    found = Advice(plan, rescued, order, choices, is_enough=False)
    with suppress(OutOfTimeError):
        found = found._replace(is_enough=works(order, choices))
        for first in ([pod.name for pod in queue_order(rescued)], order):
            if first and works(first, {}):
                found = found._replace(order=first, choices={}, is_enough=True)
                fewer = minimal_subset(first, lambda some: works(some, {})) if is_few else first
                return found._replace(order=fewer) if fewer != first and works(fewer, {}) else found
        if found.is_enough and is_few:
            found = _minimised(found, works)
    return found


def _minimised(found: Advice, works: Callable[[Sequence[str], Mapping[str, str]], bool]) -> Advice:
    """Drops the advice that is not needed. Advice is non-monotone, so what is left is simulated once more."""
    order = [] if works([], found.choices) else found.order
    fewer = dict(minimal_subset(list(found.choices.items()), lambda some: works(order, dict(some))))
    return found._replace(order=order, choices=fewer if works(order, fewer) else found.choices)


def _value(run: Run, placed: Sequence[Pod] | None = None) -> list[int]:
    """Counts the placed pods of each priority, from the highest priority down. Part of a group is worth nothing."""
    working = run.placed.keys() - {pod.name for pod in run.started_in_part}
    pods = [pod for pod in run.pods if pod.name in working] if placed is None else placed
    counts = Counter(pod.profile.priority for pod in pods)
    return [counts[priority] for priority in sorted({p.profile.priority for p in run.pods}, reverse=True)]


def _rescued(snapshot: Snapshot, run: Run, plan: Plan) -> list[Pod]:
    """Returns the unplaced pods that the plan has room for. Equivalent pods are interchangeable."""
    class_of = snapshot.derive(Filters).class_of
    gain = Counter(map(class_of, plan.placed))
    gain.subtract(class_of(pod) for pod in run.pods if pod.name in run.placed)
    rescued = []
    for pod in sorted(run.unplaced, key=lambda pod: pod not in plan.placed):
        gain[class_of(pod)] -= 1
        rescued += [pod] if gain[class_of(pod)] >= 0 else []
    return rescued
