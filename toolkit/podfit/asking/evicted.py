"""The running pods that NoExecute taints will evict, and whether their successors have a place."""

from collections.abc import Mapping
from typing import NamedTuple

from podfit.asking.backlog import backlog_of
from podfit.asking.eviction_times import Cause, Timetable, causes_with_restarts, will_be_evicted
from podfit.asking.successors import place_successors
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.devices.inventory import inventory
from podfit.edits.displace import after_evicting
from podfit.model.clock import seconds_left
from podfit.model.snapshot import Pod, Snapshot
from podfit.solve.core.effort import Share, attempt
from podfit.solve.core.replay import namesakes
from podfit.workloads.lookup import PodChoice


class Fates(NamedTuple):
    unplaced: list[Pod]
    """The successors that are held, or have no place."""
    evicted_again: list[Pod]
    is_proved: bool


def doomed(snapshot: Snapshot) -> Mapping[Pod, Cause]:
    """Maps each pod that a taint evicts or restarts to the soonest cause. Get it with `snapshot.derive(doomed)`."""
    nodes = {node.name for node in snapshot.nodes if any(t.effect == "NoExecute" for t in node.taints)}
    on_devices = any(t.effect == "NoExecute" for device in inventory(snapshot).devices for t in device.taints)
    if not (nodes or on_devices):
        return {}
    exposed = (p for p in snapshot.pods.values() if p.node in nodes or (on_devices and p.claims))
    return {
        pod: found[0]
        for pod, found in causes_with_restarts(snapshot, Timetable(snapshot, None), exposed).items()
    }


def doomed_by_edits(cluster: Cluster) -> list[Pod]:
    snapshot = snapshot_of(cluster)
    now = snapshot.derive(doomed) if cluster.changes else {}
    before = {pod.name for pod in baseline_of(cluster).derive(doomed)} if now else ()
    return [pod for pod in now if pod.name not in before]


def fates_of(snapshot: Snapshot) -> Fates:
    """Places the successors beside the pending pods that have a place. It searches again until that is proved."""
    known = snapshot.derive(_known)
    if True in known:
        return known[True]
    # Until they are placed, the successors count as having no place.
    fates = Fates([pod for pod in snapshot.derive(doomed) if pod.owners], [], is_proved=False)
    with attempt(Share.ASIDE):
        after = snapshot.derive(_after)
        successors = namesakes(after, snapshot.derive(doomed))
        found = place_successors(after, successors, backlog_of(snapshot, snapshot.pending))
        placed = {pod: step for pod, step in found.plan.placed.items() if pod.state != "held"}
        fates = Fates(
            [pod for pod in successors if pod not in placed],
            [pod for pod in successors if pod in placed and will_be_evicted(placed[pod])],
            found.optimal,
        )
    known[fates.is_proved and seconds_left() > 0] = fates
    return fates


def latest_fates(snapshot: Snapshot) -> Fates:
    """Returns the result of the last search for them, or searches if there has been none."""
    known = snapshot.derive(_known)
    return known.get(True) or known.get(False) or fates_of(snapshot)


def _known(_: Snapshot) -> dict[bool, Fates]:
    """Returns a snapshot's cache of results, by whether they are final."""
    return {}


def _after(snapshot: Snapshot) -> Snapshot:
    return after_evicting(snapshot, snapshot.derive(doomed))


def with_evictions(cluster: Cluster) -> Cluster:
    """Returns the cluster with the evicted pods pending, if its edits evict any. It has the same `changes`."""
    if not doomed_by_edits(cluster):
        return cluster
    return Cluster(snapshot_of(cluster).derive(_after), baseline_of(cluster), cluster.changes)


def with_stranding_evictions(cluster: Cluster, pods: PodChoice | None) -> Cluster:
    """Returns the same for a question about all pods, if a successor has no place: "all fit" would then be wrong."""
    is_stranding = pods is None and doomed_by_edits(cluster) and fates_of(snapshot_of(cluster)).unplaced
    return with_evictions(cluster) if is_stranding else cluster
