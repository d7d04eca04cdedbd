"""Caveats about what the input lacks, or holds and podfit does not model. Each cause has one line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.workloads.kinds.deployment import Deployment

_AUTOSCALERS = {
    "Karpenter": ("karpenter.sh/", "karpenter"),
    "cluster-autoscaler": ("ByClusterAutoscaler", "OfClusterAutoscaler", "cluster-autoscaler"),
}
_LAST_RELEASE_KNOWN_TO_DIFFER = 34
NAMESPACE_DEFAULTS = (
    "openshift.io/node-selector",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
    "scheduler.alpha.kubernetes.io/node-selector",
)
"""Annotations that optional admission plugins add to every pod of a namespace."""


def gaps_in(snapshot: Snapshot) -> Iterator[str]:
    yield from _stale_nodes(snapshot)
    yield from _schedulers(snapshot)
    yield from _missing_classes(snapshot)
    yield from _namespace_defaults(snapshot)
    yield from _missing_devices(snapshot)
    yield from _autoscalers(snapshot)
    yield from _release(snapshot)


def some(pods: Iterable[Pod], noun: str = "pod") -> str:
    """Counts and names the pods, as in `2 pods (a/b and a/c)`."""
    names = [pod.name for pod in pods]
    return f"{counted(len(names), noun)} ({listed(names, most=3)})"


def _stale_nodes(snapshot: Snapshot) -> Iterator[str]:
    known = snapshot.node_by_name
    if not known:
        if snapshot.pods:
            yield ("The input has pods but no nodes. Add the output of `kubectl get nodes -o json`.")
        return
    if bound := [pod for pod in snapshot.pods.values() if pod.node not in known and pod.holds_room]:
        nodes = listed(sorted({pod.node or "" for pod in bound}))
        yield (
            f"The nodeName of {some(bound)} names a node that does not exist: {nodes}. No room is held there."
        )
    if nominated := [pod for pod in snapshot.waiting if pod.nominated and pod.nominated not in known]:
        nodes = listed(sorted({pod.nominated or "" for pod in nominated}))
        yield (
            f"The nomination of {some(nominated)} names a node that does not exist: {nodes}. "
            "The other nodes are tried."
        )


def _schedulers(snapshot: Snapshot) -> Iterator[str]:
    foreign = defaultdict(list)
    for pod in snapshot.waiting:
        if pod.profile.spec.scheduler_name not in ("default-scheduler", ""):
            foreign[pod.profile.spec.scheduler_name].append(pod)
    for name, pods in sorted(foreign.items()):
        yield (
            f"Another scheduler, {name}, is to place {some(pods)}. "
            "podfit applies kube-scheduler's rules, and that scheduler's may differ."
        )


def _missing_classes(snapshot: Snapshot) -> Iterator[str]:
    new = [pod for pod in snapshot.pending if not pod.source.metadata.uid]
    if unranked := [pod for pod in snapshot.pending if pod.profile.spec.priority is None]:
        names = listed(sorted({pod.profile.spec.priority_class_name for pod in unranked}))
        yield (f"The input lacks the PriorityClass {names}, so priority 0 is assumed for {some(unranked)}.")
    known = {None, "", *snapshot.store.of(api.RuntimeClass)}
    if bare := [pod for pod in new if pod.profile.spec.runtime_class_name not in known]:
        names = listed(sorted({pod.profile.spec.runtime_class_name or "" for pod in bare}))
        yield (
            f"The input lacks the RuntimeClass {names}, which may add overhead or a selector to {some(bare)}."
        )


def _namespace_defaults(snapshot: Snapshot) -> Iterator[str]:
    namespaces = snapshot.store.of(api.Namespace)
    for key in NAMESPACE_DEFAULTS:
        marked = {name for name, each in namespaces.items() if each.metadata.annotations.get(key)}
        pods = (pod for pod in snapshot.pending if pod.profile.namespace in marked)
        if new := [pod for pod in pods if not pod.source.metadata.uid]:
            yield f"An admission plugin may add the namespace's `{key}` to {some(new)}. podfit does not."


def _missing_devices(snapshot: Snapshot) -> Iterator[str]:
    store, claims = snapshot.store, snapshot.claims
    if any(pod.claims for pod in snapshot.waiting):
        for kind in (api.ResourceSlice, api.DeviceClass):
            if not store.of(kind):
                plural = "resourceslices" if kind is api.ResourceSlice else "deviceclasses"
                yield (
                    f"Pods claim devices, but the input has no {kind.__name__}. "
                    f"If the cluster has any, add the output of `kubectl get {plural} -o json`."
                )
    unknown = [
        pod
        for pod in snapshot.pods.values()
        if pod.claims
        and pod.holds_room
        and any(key not in claims or claims[key].status.allocation is None for key in pod.claims)
    ]
    if unknown:
        yield (
            f"The input does not say which devices {some(unknown, 'running pod')} "
            f"{verb(len(unknown), 'holds', 'hold')}, so those devices count as free. "
            "Add the output of `kubectl get resourceclaims -A -o json`."
        )


def _autoscalers(snapshot: Snapshot) -> Iterator[str]:
    keys: set[str] = set()
    for node in snapshot.nodes:
        keys.update(node.labels, node.source.metadata.annotations, (taint.key for taint in node.taints))
    keys.update(each.metadata.name for each in snapshot.store.of(Deployment).values())
    for name, marks in _AUTOSCALERS.items():
        if signs := [key for key in keys if any(mark in key for mark in marks)]:
            yield (
                f"The cluster seems to run {name} (it has {min(signs)}). An autoscaler may add nodes "
                "for pods that do not fit; podfit counts only the nodes in the input."
            )


def minor_release(snapshot: Snapshot) -> int | None:
    """Returns the 34 of 1.34. It is the newest kubelet's, since none is newer than the control plane."""
    versions = {node.source.status.node_info.kubelet_version for node in snapshot.nodes}
    minors = (int(found[1]) for version in versions if (found := re.match(r"v?1\.(\d{1,3})\b", version)))
    return max(minors, default=None)


def _release(snapshot: Snapshot) -> Iterator[str]:
    minor = minor_release(snapshot)
    if minor is None or minor > _LAST_RELEASE_KNOWN_TO_DIFFER:
        return
    for difference in _differences(snapshot):
        yield (f"The nodes run Kubernetes 1.{minor}, which {difference}. podfit follows the newest release.")


def _differences(snapshot: Snapshot) -> Iterator[str]:
    late_all = [
        key
        for key, claim in snapshot.claims.items()
        if claim.status.allocation is None
        for request in claim.spec.devices.requests
        if any(need.allocation_mode == "All" for need in request.first_available[1:])
    ]
    if late_all:
        yield f"miscounts allocationMode All in any alternative but the first ({listed(late_all, most=3)})"
    rules = snapshot.store.of(api.DeviceTaintRule)
    if bare := [key for key, rule in rules.items() if rule.spec.device_selector is None]:
        yield f"applies a DeviceTaintRule with no deviceSelector to every device ({listed(bare)})"
    if inert := [key for key, rule in rules.items() if rule.spec.taint.effect == "None"]:
        yield f"rejects the device taint effect None ({listed(inert)})"
    profiles = {pod.profile: pod for pod in snapshot.waiting}
    numeric = [
        p.name for key, p in profiles.items() if any(t.operator in ("Gt", "Lt") for t in key.spec.tolerations)
    ]
    if numeric:
        yield f"rejects the toleration operators Gt and Lt ({listed(numeric, most=3)})"
