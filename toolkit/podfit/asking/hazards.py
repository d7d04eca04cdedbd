"""Where a pod may pass the scheduler's filters and still not run, or not stay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from podfit.devices.needs import Catalog
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring, tolerates
from podfit.model.words import counted, listed, verb
from podfit.rules.node_resources import NodeResourcesFit
from podfit.workloads.caveats.input import some


def about_residents(snapshot: Snapshot) -> list[str]:
    return [*_doomed(snapshot), *_overfull(snapshot)]


def _doomed(snapshot: Snapshot) -> Iterator[str]:
    names = [
        f"`{pod.name}`"
        for node, residents in zip(snapshot.nodes, snapshot.residents, strict=True)
        if (evicting := [taint for taint in node.taints if taint.effect == "NoExecute"])
        for pod in residents
        if pod.state == "running" and barring(evicting, pod.profile.spec.tolerations)
    ]
    if names:
        yield (
            f"{counted(len(names), 'running pod')} ({listed(names, most=3)}) {verb(len(names), 'does', 'do')} "
            "not tolerate a NoExecute taint on the node, and still hold room here. `evictions` has the rest."
        )


def _overfull(snapshot: Snapshot) -> Iterator[Caveat]:
    rule = snapshot.derive(NodeResourcesFit)
    catalog, nodes = snapshot.derive(Catalog), snapshot.nodes
    lacks: dict[str, list[str]] = defaultdict(list)
    for resource in sorted({name for profile in rule.census.nodes_of for name in profile.requests}):
        whole = np.array([node.allocatable.get(resource, 0) for node in nodes], dtype=np.int64)
        for index in np.flatnonzero(rule.measure(resource).resident > whole).tolist():
            if not catalog.backs(resource, nodes[index]):
                lacks[nodes[index].name].append(resource)
    if lacks:
        where = listed((f"`{name}` ({', '.join(lacks[name])})" for name in sorted(lacks)), most=3)
        yield (
            Caveat(
                "overfull-node",
                f"The pods on {where} ask for more than is allocatable there. They count as running, but a kubelet "
                "rejects a pod that is bound to it without room.",
                Weight.DETAIL,
            )
        )


def held(pods: Sequence[Pod]) -> Iterator[Caveat]:
    reasons: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.state == "held":
            reasons[pod.held_by].append(pod)
    for reason, alike in list(reasons.items())[:3]:
        yield Caveat(
            "held-pods",
            f"This answer counts {some(alike, 'held pod')} as pending. The hold must go first: {reason}.",
        )


def short_stays(snapshot: Snapshot, pods: Iterable[Pod]) -> Iterator[Caveat]:
    """The scheduler does not read `tolerationSeconds`, so it uses a node that will evict the pod."""
    tainted = snapshot.derive(_nodes_that_evict)
    if not tainted:
        return
    names: dict[str, None] = {}
    nodes: set[str] = set()
    for tolerations, pod in {pod.profile.spec.tolerations: pod for pod in pods}.items():
        for taints, alike in tainted.items():
            firsts = (
                next(each for each in tolerations if tolerates(each, taint))
                for taint in taints
                if taint.effect == "NoExecute"
            )
            if not barring(taints, tolerations) and any(t.toleration_seconds is not None for t in firsts):
                names[f"`{pod.workload or pod.name}`"] = None
                nodes.update(node.name for node in alike)
    if nodes:
        yield (
            Caveat(
                "short-toleration",
                f"{listed((f'`{name}`' for name in sorted(nodes)), most=3)} "
                f"{verb(len(nodes), 'counts', 'count')} as room for pods, such as those of {next(iter(names))}, that "
                "tolerate a NoExecute taint there only for a time. They would be evicted when it is up.",
            )
        )


def _nodes_that_evict(snapshot: Snapshot) -> dict[tuple[Taint, ...], list[Node]]:
    nodes = defaultdict(list)
    for node in snapshot.nodes:
        if any(taint.effect == "NoExecute" for taint in node.taints):
            nodes[tuple(taint._replace(target="", time_added="") for taint in node.taints)].append(node)
    return dict(nodes)
