"""Follows a plan's waves with the simulated kube-scheduler, which makes its own choice of nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from podfit.edits.binding import bound
from podfit.edits.displace import evict
from podfit.edits.tainting import cordoned
from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.drain_plan.search import Planner
from podfit.questions.drain_plan.stages import Drain, Wave
from podfit.rules.filters import Filters
from podfit.scheduler.cycle import Options
from podfit.scheduler.simulation import Run
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import namesakes
from podfit.workloads.budgets import budgets, budgets_of
from podfit.workloads.resolve import resolve


class Outcome(NamedTuple):
    stranded: list[Pod]
    """The evicted pods that stay pending, or go back to a node of the wave."""
    rivals: int
    """How many pods that were pending before took a place."""


def outcomes(waves: Sequence[Wave]) -> Iterator[Outcome]:
    """Yields one for each wave. A wave starts from the scheduler's own choices, or after a failure from the plan's."""
    before = None
    for wave in waves:
        drain = Drain(before, wave.drain.nodes) if before else wave.drain
        plan, stranded = _scheduled(drain, drain.after, drain.leaving)
        stranded = stranded or _stuck_in_rounds(drain)
        leaving = {pod.name for pod in drain.leaving}
        yield Outcome(stranded, sum(pod.name not in leaving for pod in plan.placed))
        before = None
        if not stranded and wave is not waves[-1]:
            before = resolve(bound(drain.after, plan.steps).put(drain.back), drain.after)


def gentler(planner: Planner) -> tuple[int, int] | None:
    """Looks for a limit on nodes with which the scheduler strands no pod, and returns it with its waves."""
    start, due, waves = planner.best.start, planner.planned, planner.best.waves
    largest = max(len(wave.drain.nodes) for wave in waves)
    limits = dict.fromkeys(-(-len(due) // (len(waves) + more)) for more in (1, 2))
    with suppress(OutOfTimeError):
        for limit in (limit for limit in limits if limit < largest and planner.is_small):
            other = Planner(start, due.union(planner.best.due, planner.never), limit)
            is_whole = not other.is_timed_out and len(other.planned) >= len(due)
            if is_whole and not any(outcome.stranded for outcome in outcomes(other.best.waves)):
                return limit, len(other.best.waves)
    return None


def _scheduled(drain: Drain, after: Snapshot, leaving: Sequence[Pod]) -> tuple[Plan, list[Pod]]:
    """The pods that were pending before go first, since they take any room as soon as it comes back."""
    successors = dict.fromkeys(namesakes(after, leaving))
    others = [pod for pod in after.pending if pod not in successors]
    run = Run(after, [*others, *successors], Options(preemption=False), first=[pod.name for pod in others])
    if not run.finished:
        raise OutOfTimeError
    plan = Plan(tuple(placed.step for placed in run.placed.values()))
    gone = {pod for pod, node, _ in plan.steps if node and node.index not in drain.nodes}
    return plan, [pod for pod in successors if pod not in gone]


def _stuck_in_rounds(drain: Drain) -> list[Pod]:
    """Returns the successors that wait for pods of the wave to go, while a budget makes those wait for them."""
    slowed = {
        name
        for each in budgets(drain.before)
        if (each.rounds(drain.evicted) or 0) > 1
        for name in each.guarded
    }
    filters = drain.after.derive(Filters)
    if not any(
        filters.counts_elsewhere(pod) for pod in namesakes(drain.after, drain.leaving) if pod.name in slowed
    ):
        return []
    now, names = drain.before, [node.name for node in drain.members]
    staying, waiting = list(drain.evicted), list[Pod]()
    while staying:
        used = Counter(budget for pod in waiting for budget in budgets_of(drain.before, pod))
        going = []
        for pod in staying:
            own = budgets_of(drain.before, pod) if pod.name in slowed else ()
            if all(used[budget] < budget.allowed_when_ready for budget in own):
                used.update(own)
                going.append(pod)
        if not going:
            return waiting
        staying = [pod for pod in staying if pod not in going]
        pods = (same for old in going if (same := now.pods.get(old.name)) and same.node == old.node)
        after = resolve(cordoned(evict(now, pods), names), now)
        plan, waiting = _scheduled(drain, after, drain.leaving)
        now = resolve(bound(after, plan.steps), after)
    return waiting
