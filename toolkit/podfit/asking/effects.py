"""What a cluster's edits and taints mean for any answer about it, in words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podfit.asking.backlog import in_excess
from podfit.asking.evicted import doomed, doomed_by_edits, latest_fates
from podfit.asking.taint_subjects import every_taint
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.edits.changes import taints_asked_by
from podfit.edits.restarts import restarts, restarts_in_words, which_restarts
from podfit.model.caveats import Caveat
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.model.words import counted, listed, verb
from podfit.views.answer import Alert
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.admission import Admission


class Remark(NamedTuple):
    """Words with no capital and no full stop. They lead the summary, or else end its first sentence."""

    words: str
    alert: Alert | None = None
    leads: bool = False


_BY_CODE = {
    "drain-blocked": Remark("a disruption budget refuses an eviction that the drain needs", "blocked", True),
    "change-refused": Remark("Kubernetes would refuse a change that is applied here", "blocked", True),
    "job-fails": Remark("the evictions may fail a Job", "disruptive", True),
    "drain-unreachable": Remark("the drain would wait for an unreachable node", "blocked", True),
    "drain-waits": Remark("a disruption budget slows the drain"),
    "emptydir-data": Remark("data in emptyDir volumes is lost"),
}
"""What the headline says of the edits' caveats."""


def evictions(cluster: Cluster) -> Iterator[Remark]:
    snapshot = snapshot_of(cluster)
    if not (causes := snapshot.derive(doomed)):
        return
    new, fates, leaving = doomed_by_edits(cluster), latest_fates(snapshot), list(causes)
    harms = [
        (
            fates.unplaced,
            "would then have no place" if fates.is_proved else "found no other place in the time",
        ),
        (fates.evicted_again, "can only go where a taint evicts again"),
        ([pod for pod in leaving if not pod.owners], "no controller will recreate"),
    ]
    harms = [(pods, words) for pods, words in harms if pods]
    if not harms:
        outcome = "and none is left waiting"
    elif len(harms[0][0]) == len(leaving):
        outcome = f"which {harms[0][1]}"
    else:
        outcome = f"including {listed(f'{len(pods):,} that {words}' for pods, words in harms)}"
    who = _edits(cluster, "evict") if len(new) == len(causes) else "NoExecute taints evict"
    when = ", once a toleration runs out," * all(cause.due > 0 for cause in causes.values())
    alert: Alert | None = None if not harms else "disruptive" if new else "unstable"
    whom = workloads_in_words([pod for pod, cause in causes.items() if not cause.restarted_by], "running pod")
    if words := restarts_in_words(restarts(snapshot, causes)):
        whom += f" and so {words if who.endswith('s') else words.replace('restarts', 'restart', 1)}"
    yield Remark(f"{who}{when} {whom}, {outcome}", alert, leads=bool(new or harms))


def stopped_by_edits(cluster: Cluster) -> list[Pod]:
    """Returns the pods that ran before the edits and do not now, but for those that existed only for a lost node."""
    snapshot = snapshot_of(cluster)
    return [
        pod
        for pod in (baseline_of(cluster).pods.values() if cluster.changes else ())
        if pod.state == "running" and not ((now := snapshot.pods.get(pod.name)) and now.node)
        if pod.node in snapshot.node_by_name or not (pod.is_daemon or pod.is_mirror)
    ]


def edits(cluster: Cluster, stopped: list[Pod]) -> Iterator[Remark]:
    snapshot, calls = snapshot_of(cluster), [change.call for change in cluster.changes]
    named = {name.rpartition("/")[2] for call in calls if call.method == "delete" for name in call.args}
    if lost := [pod for pod in stopped if not pod.owners and pod.name not in snapshot.pods]:
        is_meant = all(named.intersection(pod.name.split("/")) for pod in lost)
        words = f"{_edits(cluster, 'delete')} {workloads_in_words(lost, 'running pod')} for good"
        unmeant = f"{words}, with no controller to recreate {verb(len(lost), 'it', 'them')}"
        yield Remark(words) if is_meant else Remark(unmeant, "disruptive", True)
    if others := len(stopped) - len(lost):
        words = f"{_edits(cluster, 'stop')} {counted(others, 'other ' * bool(lost) + 'running pod')}"
        yield Remark(
            words + which_restarts(baseline_of(cluster), (p for p in stopped if p.name in snapshot.pods))
        )
    if refused := refused_by_edits(cluster):
        words = f"the API server would refuse {workloads_in_words(refused)}: {refused[0].held_by}"
        yield Remark(words, "blocked", True)
    yield from harms_in(caveat for change in cluster.changes for caveat in change.caveats)


def harms_in(caveats: Iterable[Caveat]) -> list[Remark]:
    """Returns what a headline must say of the caveats of a change."""
    codes = {caveat.code for caveat in caveats}
    return [remark for code, remark in _BY_CODE.items() if code in codes]


def _edits(cluster: Cluster, action: str) -> str:
    return f"the edit {action}s" if len(cluster.changes) == 1 else f"the edits {action}"


def refused_by_edits(cluster: Cluster) -> list[Pod]:
    """Returns the pods that the API server newly refuses. Replicas of one workload stand for each other."""
    now = _refused(snapshot_of(cluster)) if cluster.changes else []
    return in_excess(now, _refused(baseline_of(cluster))) if now else []


def _refused(snapshot: Snapshot) -> list[Pod]:
    held = [pod for pod in snapshot.waiting if pod.state == "held"]
    reasons = {
        reason
        for reason, pod in {pod.held_by: pod for pod in held}.items()
        if reason.startswith("ResourceQuota") or reason == Admission(snapshot.store).refusal(pod.source)
    }
    return [pod for pod in held if pod.held_by in reasons]


def undoing(cluster: Cluster, proposed: Cluster) -> Iterator[Remark]:
    """Says which taints and nodes of the user's own edits a proposed change takes away again."""
    if not cluster.changes or len(proposed.changes) <= len(cluster.changes):
        return
    before, now, after = baseline_of(cluster), snapshot_of(cluster), snapshot_of(proposed)
    lasting = before.node_by_name.keys() & after.node_by_name.keys()
    undone = [
        taint_in_words(taint)
        for taint in sorted(_timeless(now) - _timeless(before) - _timeless(after))
        # A rule of effect None is a preview, and switching it on undoes nothing.
        if (taint.origin == "rule" and taint.effect != "None") or taint.target in lasting
    ]
    added = now.node_by_name.keys() - before.node_by_name.keys()
    undone += [f"the new node `{name}`" for name in sorted(added - after.node_by_name.keys())]
    if undone:
        yield Remark(f"the change proposed here undoes your own edit ({listed(undone, most=3)})")


def taints_of_edits(cluster: Cluster) -> set[Taint]:
    """Returns the taints and cordons that the user's own edits ask for, which no way out should take back."""
    if not cluster.changes:
        return set()
    before = baseline_of(cluster)
    old, asked = _timeless(before), {taint for each in cluster.changes for taint in taints_asked_by(each)}
    # A new node copies its model's taints, and lifting a rule from some devices leaves narrower rules.
    lifts = (each for each in cluster.changes if each.call.method == "untaint_devices")
    inherited = {("rule", rule["metadata"]["name"]) for each in lifts for rule in each.manifests}
    inherited |= {("node", name) for name in snapshot_of(cluster).node_by_name.keys() - before.node_by_name}
    return {
        taint
        for taint in every_taint(snapshot_of(cluster))
        if (bare := taint._replace(time_added="")) in asked
        or not (bare in old or (taint.origin, taint.target) in inherited)
    }


def _timeless(snapshot: Snapshot) -> set[Taint]:
    return {taint._replace(time_added="") for taint in every_taint(snapshot)}


def taint_in_words(taint: Taint) -> str:
    if taint.origin == "cordon":
        return f"the cordon of `{taint.target}`"
    return (
        f"the rule `{taint.target}`" if taint.origin == "rule" else f"`{taint.spelling}` on `{taint.target}`"
    )
