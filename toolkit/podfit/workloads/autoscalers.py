"""Why Karpenter and cluster-autoscaler, with their default flags, keep a node whose pods would fit elsewhere."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.moments import moment, newest_moment
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import taint_from, tolerates
from podfit.model.words import counted, listed
from podfit.workloads.budgets import budgets_of, is_ready
from podfit.workloads.kinds import workloads_of

Autoscaler = Literal["Karpenter", "cluster-autoscaler"]

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_ON_PODS = {
    _DO_NOT_DISRUPT: ("true",),
    "karpenter.sh/do-not-evict": ("true",),
    _SAFE_TO_EVICT: ("false", "on-completion"),
}
_ON_NODES = {
    _DO_NOT_DISRUPT: ("true",),
    "karpenter.sh/do-not-consolidate": ("true",),
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": ("true",),
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"

_POOL, _REGISTERED, _INITIALIZED = (
    f"karpenter.sh/{key}" for key in ("nodepool", "registered", "initialized")
)
_DISRUPTED = taint_from("node", "", api.Taint("karpenter.sh/disrupted", "NoSchedule"))
_MANAGED_POOLS = ("cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool")
"""GKE and AKS run cluster-autoscaler where no dump shows it."""
_REPLICATED = ("ReplicationController", "Job", "ReplicaSet", "StatefulSet")


class Objection(NamedTuple):
    autoscaler: Autoscaler
    cause: Literal[
        "unmanaged", "uninitialized", "budget", "claims", "custom controller", "system pod", "local storage"
    ]
    reason: str


def do_not_disrupt(obj: api.Object, snapshot: Snapshot | None = None) -> str | None:
    """Returns the annotation by which a pod or a node asks autoscalers to leave it alone, if any.

    A duration counts from the pod's start, and lasts unless the snapshot's newest timestamp is past its end.
    """
    annotations, marks = obj.metadata.annotations, _ON_PODS if isinstance(obj, api.Pod) else _ON_NODES
    if isinstance(obj, api.Pod) and (seconds := _seconds_in(annotations.get(_DO_NOT_DISRUPT, ""))):
        start, now = obj.status.start_time, snapshot.derive(newest_moment) if snapshot else None
        if not (start and now) or (now - moment(start)).total_seconds() < seconds:
            return _DO_NOT_DISRUPT
    return next((key for key, values in marks.items() if annotations.get(key) in values), None)


def _seconds_in(duration: str) -> float:
    """Reads a positive Go duration, such as `1h30m`. Karpenter ignores anything else, such as `1d`."""
    if not (duration and re.fullmatch(rf"\+?(?:{_DURATION_PART})+", duration)):
        return 0
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, duration))


def objection(snapshot: Snapshot, node: Node) -> Objection | None:
    """Returns why the node's autoscaler would keep it, annotations aside. With no sign of one, there is none."""
    pods = [pod for pod in snapshot.residents[node.index] if pod.state == "running" and not pod.is_mirror]
    signs = snapshot.derive(_signs)
    if _POOL in node.labels:
        return next(_karpenter(snapshot, node, pods), None)
    if signs.cluster_autoscaler:
        return next((found for pod in pods for found in _cluster_autoscaler(snapshot, pod)), None)
    return Objection("Karpenter", "unmanaged", "it is in no NodePool") if signs.karpenter else None


def objection_caveats(snapshot: Snapshot, nodes: Iterable[Node]) -> Iterator[Caveat]:
    """Yields a caveat for each autoscaler that would not remove some of these nodes by itself."""
    found = [(node, each) for node in nodes if (each := objection(snapshot, node))]
    for autoscaler in dict.fromkeys(each.autoscaler for _, each in found):
        own = [(node, each) for node, each in found if each.autoscaler == autoscaler]
        first = {each.cause: f"`{node.name}`, since {each.reason}" for node, each in reversed(own)}
        yield Caveat(
            "autoscaler-keeps",
            f"With its default flags, {autoscaler} keeps {counted(len(own), 'node')} of those that can be "
            f"removed: {'; '.join(sorted(first.values()))}{'; and others alike' * (len(own) > len(first))}.",
            Weight.DETAIL,
        )


class _Signs(NamedTuple):
    karpenter: bool
    cluster_autoscaler: bool
    shows_initialization: bool
    """False for nodes that someone typed without Karpenter's own labels."""


def _signs(snapshot: Snapshot) -> _Signs:
    labels = {key for node in snapshot.nodes for key in node.labels}
    names = (
        obj.metadata.name for obj in (*workloads_of(snapshot.store), *snapshot.store.of(api.Pod).values())
    )
    return _Signs(
        karpenter=_POOL in labels,
        cluster_autoscaler=not labels.isdisjoint(_MANAGED_POOLS)
        or any(taint.key.endswith("ClusterAutoscaler") for node in snapshot.nodes for taint in node.taints)
        or any("cluster-autoscaler" in name for name in names),
        shows_initialization=not labels.isdisjoint((_REGISTERED, _INITIALIZED)),
    )


def _karpenter(snapshot: Snapshot, node: Node, pods: Iterable[Pod]) -> Iterator[Objection]:
    if snapshot.derive(_signs).shows_initialization and node.labels.get(_INITIALIZED) != "true":
        yield Objection("Karpenter", "uninitialized", "it is not initialized")
    sources = snapshot.store.of(api.PodDisruptionBudget)
    for pod in pods:
        if pod.claims and not pod.is_daemon:
            yield Objection(
                "Karpenter", "claims", f"it does not move `{pod.name}`, which has a ResourceClaim"
            )
        if any(tolerates(each, _DISRUPTED) for each in pod.profile.spec.tolerations):
            continue
        own = budgets_of(snapshot, pod)
        # Unlike the Eviction API, it asks the budget about DaemonSet pods and pods in phase Pending too.
        for budget in own:
            policy = sources[budget.name].spec.unhealthy_pod_eviction_policy
            if len(own) > 1 or not (budget.allowed or (policy == "AlwaysAllow" and not is_ready(pod))):
                yield Objection("Karpenter", "budget", f"the budget `{budget.name}` covers `{pod.name}`")


def _cluster_autoscaler(snapshot: Snapshot, pod: Pod) -> Iterator[Objection]:
    metadata, name = pod.source.metadata, f"`{pod.name}`"
    if pod.is_daemon or metadata.annotations.get(_SAFE_TO_EVICT) == "true":
        return
    who: Autoscaler = "cluster-autoscaler"
    if metadata.controller and metadata.controller.kind not in _REPLICATED:
        yield Objection(who, "custom controller", f"{name} belongs to a {metadata.controller.kind}")
    own = budgets_of(snapshot, pod)
    if metadata.namespace == "kube-system" and not own:
        reason = f"{name} is a kube-system pod with no budget (recent releases evict one that is an hour old)"
        yield Objection(who, "system pod", reason)
    disposable = metadata.annotations.get(f"{_SAFE_TO_EVICT}-local-volumes", "").split(",")
    if local := [
        f"`{each.name}`"
        for each in pod.source.spec.volumes
        if (source := each.host_path or each.empty_dir)
        and source.medium != "Memory"
        and each.name not in disposable
    ]:
        yield Objection(who, "local storage", f"{name} has local storage in {listed(local)}")
    for budget in (each for each in own if not each.allowed):
        yield Objection(who, "budget", f"the budget `{budget.name}` covers {name}")
