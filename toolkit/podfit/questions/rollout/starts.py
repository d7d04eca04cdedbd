"""Whether the pods of a change start at its end, for the workloads whose steps leave that open.

Those are the kinds that have no steps, such as a job, and the pods that are in a group or wait for a queue.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from podfit.asking.groups import with_whole_groups
from podfit.asking.scheduler_hints import scheduler_hints
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.edits.changes import applied_by
from podfit.model.caveats import Caveat
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod
from podfit.questions.rollout.outlook import Outcome, Outlook
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.checking import check_all
from podfit.solve.core.problem import Plan
from podfit.workloads.adapter import Workload
from podfit.workloads.hooks import hook_events
from podfit.workloads.kueue.queueing import waits_for_kueue


class Start(NamedTuple):
    workload: Workload
    pods: Sequence[Pod]
    """Its pods that wait at the end."""
    placed: int
    outcome: Outcome


class Starts(NamedTuple):
    by_name: Mapping[str, Start] = {}
    verdict: Verdict = "feasible"
    caveats: Sequence[Caveat] = ()
    pods: Sequence[Pod] = ()
    plan: Plan | None = None


def starts_in(cluster: Cluster, outlook: Outlook) -> Starts:
    """Places the waiting pods of the applied workloads together. Those whose rollout stalls anyway are left out."""
    snapshot, changed = snapshot_of(cluster), _changed(cluster)
    stepping = {
        full_name(each.update.workload): outcome
        for each, outcome in zip(outlook.stage.rolling, outlook.outcomes, strict=True)
    }
    waiting = defaultdict(list)
    for pod in snapshot.waiting:
        is_asked = pod.workload in changed and stepping.get(pod.workload or "") != "stalls"
        if is_asked and (pod.state == "pending" or waits_for_kueue(pod)):
            waiting[pod.workload or ""].append(pod)
    open_ = {
        name: own
        for name, own in waiting.items()
        if name not in stepping or any(pod.groups or pod.profile.ticket for pod in own)
    }
    if not open_:
        return Starts()
    pods, _ = with_whole_groups(snapshot, tuple(pod for own in waiting.values() for pod in own))
    start = State(snapshot)
    found = check_all(start, pods, backlog={pod for own in open_.values() for pod in own})
    hints = tuple(scheduler_hints(snapshot, pods, found.plan))
    is_sure = found.verdict == "infeasible" and all(each.code != "preemption" for each in hints)

    def start_of(name: str, own: Sequence[Pod]) -> Start:
        placed = sum(pod in found.plan.placed for pod in own)
        if placed == len(own):
            return Start(changed[name], own, placed, "finishes")
        alone, _ = with_whole_groups(snapshot, tuple(own))
        stalls = is_sure and (len(waiting) == 1 or check_all(start, alone).verdict == "infeasible")
        return Start(changed[name], own, placed, "stalls" if stalls else "may stall")

    by_name = {name: start_of(name, own) for name, own in open_.items()}
    all_start = all(each.outcome == "finishes" for each in by_name.values())
    verdict: Verdict = "feasible" if all_start else "infeasible" if is_sure else "unknown"
    return Starts(by_name, verdict, hints, pods, found.plan)


def _changed(cluster: Cluster) -> dict[str, Workload]:
    """Returns the applied workloads that are new or differ. A hook's pods end, and so take no part."""
    before, after = baseline_of(cluster).store, snapshot_of(cluster).store
    applied = (each for change in cluster.changes for each in applied_by(change))
    pairs = (
        (before.of(type(each)).get(each.key), after.of(type(each)).get(each.key))
        for each in applied
        if isinstance(each, Workload) and not hook_events(each)
    )
    return {full_name(new): new for old, new in pairs if new and (old is None or old.spec != new.spec)}
