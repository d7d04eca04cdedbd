"""The backlog: the pods that had no place before anything was changed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from podfit.cluster.cluster import Cluster, baseline_of
from podfit.model.clock import OutOfTimeError, seconds_left
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.state import State
from podfit.solve.checking import Checked, check_all
from podfit.solve.core.effort import Share, rounds_to_spare, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried
from podfit.views.explain.stranded import workloads_in_words

_MANY_PODS = 300


class Backlog(NamedTuple):
    pods: list[Pod]
    """The pods that the plan leaves out."""
    plan: Plan
    is_proved: bool
    """Whether no plan does better."""
    is_timed_out: bool = False
    """Whether the time ended the search, so that any of the pods may well have a place."""


def backlog_of(snapshot: Snapshot, pods: Sequence[Pod], hint: Plan | None = None) -> Backlog:
    """Finds the pods that have no place, as an aside. It takes no time where `check` has found them already.

    The `hint` is a plan for a similar snapshot. It saves a search for many pods, if it places them all here too.
    """
    if known := snapshot.derive(_known).get(tuple(pods)):
        return known
    with time_share(Share.ASIDE):
        with suppress(OutOfTimeError):
            plan = hint and len(pods) > _MANY_PODS and carried(hint, snapshot, set(pods))
            if plan and len(plan.placed) == len(pods):
                return Backlog([], plan, is_proved=True)
        return remembered(snapshot, pods, check_all(State(snapshot), pods, rounds=rounds_to_spare(pods)))


def remembered(snapshot: Snapshot, pods: Sequence[Pod], found: Checked) -> Backlog:
    """Returns the result as a backlog, and keeps it for `backlog_of` if that would find the very same."""
    left = [pod for pod in pods if pod not in found.plan.placed]
    backlog = Backlog(left, found.plan, found.is_best, bool(left) and not (found.is_best or seconds_left()))
    if seconds_left() and found.rounds <= rounds_to_spare(pods) and not found.is_cut_short:
        snapshot.derive(_known)[tuple(pods)] = backlog
    return backlog


def _known(_: Snapshot) -> dict[tuple[Pod, ...], Backlog]:
    return {}


class Before(NamedTuple):
    """How some pods fared before the edits."""

    backlog: set[Pod]
    """Those that had no place."""
    plan: Plan | None
    is_known: bool = True
    """False if the time ran out. The backlog is then empty, since any of the pods may have had a place."""


def before_edits(cluster: Cluster, pods: Sequence[Pod], hint: Plan | None = None) -> Before:
    """Places the pods on the cluster as it was before the edits. Replicas of one workload stand for each other."""
    if not cluster.changes:
        return Before(set(), None)
    names, baseline = {pod.name for pod in pods}, baseline_of(cluster)
    earlier = backlog_of(baseline, [pod for pod in baseline.waiting if pod.name in names], hint)
    if earlier.is_timed_out:
        return Before(set(), earlier.plan, is_known=False)
    unplaced = {pod.name for pod in earlier.pods}
    namesakes_first = sorted(pods, key=lambda pod: pod.name not in unplaced)
    return Before(set(pods).difference(in_excess(namesakes_first, earlier.pods)), earlier.plan)


def newly_stranded(unplaced: Sequence[Pod], before: set[Pod]) -> list[Pod]:
    return in_excess(unplaced[::-1], before)[::-1]


def in_excess(pods: Sequence[Pod], earlier: Iterable[Pod]) -> list[Pod]:
    """Returns the pods that are left once each earlier one has cancelled the first pod of its workload."""
    counts, left = Counter(pod.workload or pod.name for pod in earlier), []
    for pod in pods:
        counts[pod.workload or pod.name] -= 1
        if counts[pod.workload or pod.name] < 0:
            left.append(pod)
    return left


def edit_sentence(cluster: Cluster, newly: Sequence[Pod], *, is_proved: bool) -> str:
    edits, plural = ("The edit", "s") if len(cluster.changes) == 1 else ("The edits", "")
    if not newly:
        return f"{edits} strand{plural} no pod that had a place before."
    return (
        f"{edits} {f'newly strand{plural}' if is_proved else 'may newly strand'} {workloads_in_words(newly)}."
    )
