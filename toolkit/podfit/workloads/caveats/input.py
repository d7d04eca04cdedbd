"""Caveats about what the input lacks, or holds and podfit does not model. Each cause has one line."""

from collections.abc import Iterable, Iterator

from podfit.model import api
from podfit.model.caveats import Caveat, Weight, concerning
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.workloads.caveats.releases import release_caveats
from podfit.workloads.kinds.deployment import Deployment

_AUTOSCALERS = {
    "Karpenter": ("karpenter.sh/", "karpenter"),
    "cluster-autoscaler": ("ByClusterAutoscaler", "OfClusterAutoscaler", "cluster-autoscaler"),
}
NAMESPACE_DEFAULTS = (
    "openshift.io/node-selector",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
    "scheduler.alpha.kubernetes.io/node-selector",
)
"""Annotations that optional admission plugins add to every pod of a namespace."""


def gaps_in(snapshot: Snapshot) -> Iterator[Caveat]:
    yield from _stale_nodes(snapshot)
    yield from _schedulers(snapshot)
    yield from _missing_classes(snapshot)
    yield from _namespace_defaults(snapshot)
    yield from _missing_devices(snapshot)
    yield from _autoscalers(snapshot)
    yield from release_caveats(snapshot)


def some(pods: Iterable[Pod], noun: str = "pod") -> str:
    """Counts and names the pods, as in `2 pods (a/b and a/c)`."""
    names = [pod.name for pod in pods]
    return f"{counted(len(names), noun)} ({listed(names, most=3)})"


def _stale_nodes(snapshot: Snapshot) -> Iterator[Caveat]:
    known = snapshot.node_by_name
    if not known:
        if snapshot.pods:
            yield Caveat(
                "missing-nodes",
                "The input has pods but no nodes. Add the output of `kubectl get nodes -o json`.",
                Weight.REFUSAL,
            )
        return
    if bound := [pod for pod in snapshot.pods.values() if pod.node not in known and pod.holds_room]:
        nodes = listed(sorted({pod.node or "" for pod in bound}))
        yield Caveat(
            "unknown-node",
            f"The nodeName of {some(bound)} names a node that does not exist: {nodes}. No room is held there.",
            Weight.DETAIL,
        )
    if nominated := [pod for pod in snapshot.waiting if pod.nominated and pod.nominated not in known]:
        nodes = listed(sorted({pod.nominated or "" for pod in nominated}))
        text = (
            f"The nomination of {some(nominated)} names a node that does not exist: {nodes}. "
            "The other nodes are tried."
        )
        yield concerning(Caveat("unknown-node", text, Weight.DETAIL), pods=(pod.name for pod in nominated))


def _schedulers(snapshot: Snapshot) -> Iterator[Caveat]:
    foreign = (
        p for p in snapshot.waiting if p.profile.spec.scheduler_name not in (p.profile.scheduler.name, "")
    )
    for name, pods in sorted(by_key(foreign, lambda pod: pod.profile.spec.scheduler_name).items()):
        text = (
            f"Another scheduler, {name}, is to place {some(pods)}. "
            "podfit applies kube-scheduler's rules, and that scheduler's may differ. "
            "If it has a KubeSchedulerConfiguration, add that to the input."
        )
        yield concerning(Caveat("other-scheduler", text), pods=(pod.name for pod in pods))


def _missing_classes(snapshot: Snapshot) -> Iterator[Caveat]:
    new = [pod for pod in snapshot.pending if not pod.source.metadata.uid]
    if unranked := [pod for pod in snapshot.pending if pod.profile.spec.priority is None]:
        names = listed(sorted({pod.profile.spec.priority_class_name for pod in unranked}))
        text = f"The input lacks the PriorityClass {names}, so priority 0 is assumed for {some(unranked)}."
        yield concerning(
            Caveat("missing-priority-class", text, Weight.DETAIL), pods=(pod.name for pod in unranked)
        )
    known = {None, "", *snapshot.store.of(api.RuntimeClass)}
    if bare := [pod for pod in new if pod.profile.spec.runtime_class_name not in known]:
        names = listed(sorted({pod.profile.spec.runtime_class_name or "" for pod in bare}))
        text = (
            f"The input lacks the RuntimeClass {names}, which may add overhead or a selector to {some(bare)}."
        )
        yield concerning(Caveat("missing-runtime-class", text), pods=(pod.name for pod in bare))


def _namespace_defaults(snapshot: Snapshot) -> Iterator[Caveat]:
    namespaces = snapshot.store.of(api.Namespace)
    for key in NAMESPACE_DEFAULTS:
        marked = {name for name, each in namespaces.items() if each.metadata.annotations.get(key)}
        pods = (pod for pod in snapshot.pending if pod.profile.namespace in marked)
        if new := [pod for pod in pods if not pod.source.metadata.uid]:
            text = f"An admission plugin may add the namespace's `{key}` to {some(new)}. podfit does not."
            yield concerning(Caveat("namespace-defaults", text), pods=(pod.name for pod in new))


def _missing_devices(snapshot: Snapshot) -> Iterator[Caveat]:
    store, claims = snapshot.store, snapshot.claims
    if any(pod.claims for pod in snapshot.waiting):
        for kind in (api.ResourceSlice, api.DeviceClass):
            if not store.of(kind):
                plural = "resourceslices" if kind is api.ResourceSlice else "deviceclasses"
                text = (
                    f"Pods claim devices, but the input has no {kind.__name__}. "
                    f"If the cluster has any, add the output of `kubectl get {plural} -o json`."
                )
                yield concerning(Caveat("missing-devices", text, Weight.REFUSAL), kinds=[plural])
    unknown = [
        pod
        for pod in snapshot.pods.values()
        if pod.claims
        and pod.holds_room
        and any(key not in claims or claims[key].status.allocation is None for key in pod.claims)
    ]
    if unknown:
        text = (
            f"The input does not say which devices {some(unknown, 'running pod')} "
            f"{verb(len(unknown), 'holds', 'hold')}, so those devices count as free. "
            "Add the output of `kubectl get resourceclaims -A -o json`."
        )
        yield concerning(Caveat("unknown-allocations", text), kinds=["resourceclaims"])


def _autoscalers(snapshot: Snapshot) -> Iterator[Caveat]:
    keys: set[str] = set()
    for node in snapshot.nodes:
        keys.update(node.labels, node.source.metadata.annotations, (taint.key for taint in node.taints))
    keys.update(each.metadata.name for each in snapshot.store.of(Deployment).values())
    for name, marks in _AUTOSCALERS.items():
        if signs := [key for key in keys if any(mark in key for mark in marks)]:
            yield Caveat(
                "autoscaler",
                f"The cluster seems to run {name} (it has {min(signs)}). An autoscaler may add nodes "
                "for pods that do not fit; podfit counts only the nodes in the input.",
                Weight.REFUSAL,
            )
