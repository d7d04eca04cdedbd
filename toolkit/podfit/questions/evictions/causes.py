"""Why each pod is evicted, counting the rules of effect None that are previewed as NoExecute."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from podfit.asking.eviction_times import Cause, Timetable, causes_with_restarts
from podfit.cluster.cluster import Cluster, snapshot_of, with_changes
from podfit.edits import kubectl
from podfit.edits.changes import Call, Change
from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import are, listed


def with_previews(cluster: Cluster) -> Cluster:
    """Returns the cluster with each rule of effect None switched to NoExecute."""
    store = snapshot_of(cluster).store
    idle = [
        rule for _, rule in sorted(store.of(api.DeviceTaintRule).items()) if rule.spec.taint.effect == "None"
    ]
    if not idle:
        return cluster
    rules = [
        replace(
            rule, spec=replace(rule.spec, taint=replace(rule.spec.taint, effect="NoExecute", time_added=None))
        )
        for rule in idle
    ]
    # Without its old timestamp, the API server gives the taint that of the change.
    switch = {"spec": {"taint": {"effect": "NoExecute", "timeAdded": None}}}
    change = Change(
        sentence=f"Switch {listed(rule.key for rule in rules)} from the effect None to NoExecute.",
        call=Call("apply", (kubectl.plain(rules),)),
        _supposed=are(listed(rule.key for rule in rules), len(rules), "switched to NoExecute"),
        commands=tuple(kubectl.patch(rule, switch) for rule in idle),
    )
    return with_changes(cluster, store.put(rules), change)


def causes_in(snapshot: Snapshot, *timetables: Timetable) -> dict[Pod, list[Cause]]:
    """Maps each pod to its causes in the first timetable that evicts it. The soonest pod comes first."""
    found: dict[Pod, list[Cause]] = {}
    for timetable in reversed(timetables):
        found |= causes_with_restarts(snapshot, timetable, snapshot.pods.values())
    return dict(sorted(found.items(), key=lambda item: (max(item[1][0].due, 0), item[0].name)))


def evicted_by_taints(causes: Mapping[Pod, Sequence[Cause]]) -> list[Pod]:
    """Returns the pods that the taints themselves evict."""
    return [pod for pod, own in causes.items() if not own[0].restarted_by]


def is_preview(snapshot: Snapshot, cause: Cause) -> bool:
    rules = snapshot.store.of(api.DeviceTaintRule)
    return cause.taint.origin == "rule" and rules[cause.taint.target].spec.taint.effect == "None"
