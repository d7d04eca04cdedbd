"""Where a pod may pass the scheduler's filters and still not run, or not stay."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from podfit.asking.evicted import doomed
from podfit.asking.eviction_times import stays_on_device, stays_on_node
from podfit.devices.needs import DeviceMatcher
from podfit.edits.draining import has_empty_dir
from podfit.model.caveats import Caveat, Weight
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.model.words import counted, listed, quoted, verb
from podfit.rules.node_resources import NodeResourcesFit
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.caveats.input import some
from podfit.workloads.kueue.queueing import waits_for_kueue


def about_residents(snapshot: Snapshot) -> list[Caveat]:
    return [*_doomed(snapshot), *_overfull(snapshot)]


def _doomed(snapshot: Snapshot) -> Iterator[Caveat]:
    causes = snapshot.derive(doomed)
    if names := [f"`{pod.name}`" for pod, cause in causes.items() if cause.grace is None]:
        count = len(names)
        yield Caveat(
            "evicted-pods",
            f"{counted(count, 'running pod')} ({listed(names, most=3)}) {verb(count, 'does', 'do')} not tolerate "
            f"a NoExecute taint, and still {verb(count, 'holds', 'hold')} room here. `evictions` has the rest.",
            Weight.DISRUPTION,
        )


def _overfull(snapshot: Snapshot) -> Iterator[Caveat]:
    rule = snapshot.derive(NodeResourcesFit)
    matcher, nodes = snapshot.derive(DeviceMatcher), snapshot.nodes
    lacks: dict[str, list[str]] = defaultdict(list)
    for resource in sorted({name for profile in rule.census.nodes_of for name in profile.requests}):
        whole = rule.census.allocatable(resource)
        for index in np.flatnonzero(rule.measure(resource).resident > whole).tolist():
            if not matcher.backs(resource, nodes[index]):
                lacks[nodes[index].name].append(resource)
    if lacks:
        where = listed((f"`{name}` ({', '.join(lacks[name])})" for name in sorted(lacks)), most=3)
        yield Caveat(
            "overfull-node",
            f"The pods on {where} ask for more than is allocatable there. They count as running, but a kubelet "
            "rejects a pod that is bound to it without room.",
            Weight.DETAIL,
        )


def held(pods: Sequence[Pod]) -> Iterator[Caveat]:
    holds = (pod for pod in pods if pod.state == "held" and not waits_for_kueue(pod))
    for reason, alike in list(by_key(holds, lambda pod: pod.held_by).items())[:3]:
        yield Caveat(
            "held-pods",
            f"This answer counts {some(alike, 'held pod')} as pending. The hold must go first: {reason}.",
        )


def lost_scratch(evicted: Iterable[Pod]) -> Iterator[Caveat]:
    """Warns of the data that goes with these pods."""
    if pods := [p for p in evicted if has_empty_dir(p) or any(v.ephemeral for v in p.source.spec.volumes)]:
        text = f"{workloads_in_words(pods)} will lose what is in emptyDir and ephemeral volumes."
        yield Caveat("emptydir-data", text, Weight.DISRUPTION)


def short_stays(snapshot: Snapshot, pods: Iterable[Pod]) -> Iterator[Caveat]:
    """Warns of nodes and devices that would take these pods and then evict them. The scheduler ignores timers."""
    given = list(pods)
    yield from _short_stays_on_nodes(snapshot, given)
    yield from _short_stays_on_devices(snapshot, given)


def _short_stays_on_devices(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[Caveat]:
    matcher = snapshot.derive(DeviceMatcher)
    users = {pod.workload or pod.name: pod for pod in pods if pod.claims}
    tainted = [
        d for d in matcher.inventory.devices if users and any(t.effect == "NoExecute" for t in d.taints)
    ]
    names, devices = [], set()
    for name, pod in users.items() if tainted else ():
        specs = (snapshot.claims[key].spec for key in pod.claims if key in snapshot.claims)
        found = {
            device.id
            for alternative in (each for spec in specs for each in matcher.need(spec).alternatives)
            for device in (tainted if alternative.tolerations else ())
            if stays_on_device(device.taints, alternative.tolerations)
            and not barring(device.taints, alternative.tolerations)
            and matcher.verdict(alternative.selection, device) is True
        }
        names += [f"`{name}`"] * bool(found)
        devices |= found
    if devices:
        yield _short_stay(devices, names[0])


def _short_stay(places: Collection[str], example: str) -> Caveat:
    return Caveat(
        "short-toleration",
        f"{quoted(sorted(places), most=3)} "
        f"{verb(len(places), 'counts', 'count')} as room for pods, such as those of {example}, that "
        "tolerate a NoExecute taint there only for a time. They would be evicted when it is up.",
    )


def _short_stays_on_nodes(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[Caveat]:
    tainted = snapshot.derive(_nodes_that_evict)
    if not tainted:
        return
    names: dict[str, None] = {}
    nodes: set[str] = set()
    for tolerations, pod in {pod.profile.spec.tolerations: pod for pod in pods}.items():
        for taints, alike in tainted.items():
            if stays_on_node(taints, tolerations) and not barring(taints, tolerations):
                names[f"`{pod.workload or pod.name}`"] = None
                nodes.update(node.name for node in alike)
    if nodes:
        yield _short_stay(nodes, next(iter(names)))


def _nodes_that_evict(snapshot: Snapshot) -> dict[tuple[Taint, ...], list[Node]]:
    nodes = (node for node in snapshot.nodes if any(taint.effect == "NoExecute" for taint in node.taints))
    return by_key(nodes, lambda node: tuple(t._replace(target="", time_added="") for t in node.taints))
