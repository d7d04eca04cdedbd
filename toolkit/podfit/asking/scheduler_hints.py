"""Where the real scheduler may do otherwise than a placement says."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.scheduler.simulation import stranded_by_scheduler
from podfit.solve.core.problem import Plan
from podfit.views.explain.stranded import workloads_in_words

MAY_MISS = Caveat(
    "scheduler-order",
    "kube-scheduler takes one pod at a time and may miss this placement. `simulate` says what it does.",
)
_SIMULATED = "kube-scheduler takes one pod at a time, and when simulated it leaves"
MISSES = "kube-scheduler, when simulated, does not place them all"
"""What the headline says where the simulation leaves a pod pending."""
_MOST_TURNS, _MOST_TESTS = 200, 20_000
"""The most pods, and pods times nodes, that can be simulated without slowing the answer down."""


def scheduler_hints(snapshot: Snapshot, pods: Sequence[Pod], plan: Plan) -> Iterator[Caveat]:
    if unplaced := [pod for pod in pods if pod not in plan.placed]:
        yield from _preemption(snapshot, unplaced)
    elif len(pods) > 1:
        yield from _one_at_a_time(snapshot, pods)


def is_missed(caveats: Sequence[Caveat]) -> bool:
    """Says whether these hints have found that the scheduler leaves a pod pending."""
    return any(each.code == MAY_MISS.code and each.startswith(_SIMULATED) for each in caveats)


def _preemption(snapshot: Snapshot, unplaced: Sequence[Pod]) -> Iterator[Caveat]:
    lowest = snapshot.derive(lowest_priority)
    outranking = (pod for pod in unplaced if pod.profile.priority > lowest)
    willing = (pod for pod in outranking if pod.profile.spec.preemption_policy != "Never")
    if preemptors := [pod for pod in willing if pod.profile.scheduler.preempts]:
        yield Caveat(
            "preemption",
            f"Running pods stay where they are here, but kube-scheduler may preempt some of lower priority for "
            f"{workloads_in_words(preemptors)}. `simulate` says whom.",
            Weight.REFUSAL,
        )


def lowest_priority(snapshot: Snapshot) -> float:
    """Returns the lowest priority of any pod on a node. With no such pod, nothing outranks it."""
    return min((pod.profile.priority for pods in snapshot.residents for pod in pods), default=math.inf)


def _one_at_a_time(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[Caveat]:
    stranded = None
    if len(pods) <= _MOST_TURNS and len(pods) * len(snapshot.nodes) <= _MOST_TESTS:
        with suppress(OutOfTimeError):
            stranded = stranded_by_scheduler(snapshot, pods)
    if stranded is None:
        yield MAY_MISS
    elif stranded:
        yield Caveat(
            "scheduler-order",
            f"{_SIMULATED} {workloads_in_words(stranded)} pending. `simulate` says which choice avoids that.",
        )
