"""The pods that had no place before anything was changed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from podfit.cluster.cluster import Cluster
from podfit.model.clock import seconds_left, time_limit
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.state import State
from podfit.solve.deciding import best_placement
from podfit.solve.problem import Plan
from podfit.views.stranded import workloads_in_words

_ROUNDS = 3


class Backlog(NamedTuple):
    pods: list[Pod]
    """Those that the plan leaves out."""
    plan: Plan
    is_proved: bool
    """Whether no plan does better."""


def backlog_of(snapshot: Snapshot, pods: Sequence[Pod]) -> Backlog:
    """It takes at most a third of the time that is left, and remembers what the time did not cut short."""
    known = snapshot.derive(_known)
    if tuple(pods) in known:
        return known[tuple(pods)]
    with time_limit(seconds_left() / 3):
        rounds = _ROUNDS if len(pods) < 500 else 1
        best = best_placement(State(snapshot), pods, rounds=rounds, prefer=False)
        backlog = Backlog([pod for pod in pods if pod not in best.plan.placed], best.plan, best.optimal)
        if seconds_left():
            known[tuple(pods)] = backlog
    return backlog


def _known(_: Snapshot) -> dict[tuple[Pod, ...], Backlog]:
    return {}


def stranded_before(cluster: Cluster, pods: Sequence[Pod]) -> set[Pod]:
    """Those of the pods that had no place before the edits. Replicas of one workload stand for each other."""
    if not cluster.changes:
        return set()
    names, baseline = {pod.name for pod in pods}, cluster._baseline
    earlier = backlog_of(baseline, [pod for pod in baseline.waiting if pod.name in names]).pods
    lacking, found = Counter(pod.workload or pod.name for pod in earlier), set()
    for pod in reversed(pods):
        if lacking[pod.workload or pod.name] > 0:
            lacking[pod.workload or pod.name] -= 1
            found.add(pod)
    return found


def newly_stranded(unplaced: Sequence[Pod], before: set[Pod]) -> list[Pod]:
    lacking, found = Counter(pod.workload or pod.name for pod in before), []
    for pod in reversed(unplaced):
        lacking[pod.workload or pod.name] -= 1
        found += [pod] if lacking[pod.workload or pod.name] < 0 else []
    return found[::-1]


def edit_sentence(cluster: Cluster, newly: Sequence[Pod], *, is_proved: bool) -> str:
    edits, plural = ("The edit", "s") if len(cluster.changes) == 1 else ("The edits", "")
    if not newly:
        return f"{edits} strand{plural} no pod that had a place before."
    return (
        f"{edits} {f'newly strand{plural}' if is_proved else 'may newly strand'} {workloads_in_words(newly)}."
    )
