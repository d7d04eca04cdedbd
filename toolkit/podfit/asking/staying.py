"""What keeps a pod or a node where it is, whether or not there is room elsewhere."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple, get_args

from podfit.devices.inventory import inventory
from podfit.edits.displace import movable
from podfit.edits.restarts import restarts
from podfit.edits.succession import refusal
from podfit.model import api
from podfit.model.clock import paced
from podfit.model.groups import GroupSpec
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import eviction_refusal

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


Cause = Literal[
    "do-not-disrupt",
    "ownerless pod",
    "disruption budget",
    "successor refused",
    "nominated pod",
    "local volume",
    "allocated device",
    "control plane",
    "not a candidate",
    "no saving",
    "limit on nodes",
    "no place for pods",
    "no place found",
    "kept",
    "priority",
    "preemption policy",
]


class Stay(NamedTuple):
    cause: Cause
    """A few words, the same for every node or pod with this trouble."""
    reason: str


def pod_stays(snapshot: Snapshot, pod: Pod) -> Iterator[Stay]:
    """Yields each reason not to evict a running pod. A budget that only slows evictions is none.

    What keeps one member of a group that restarts keeps all, but for a budget: a restart does not ask it.
    """
    yield from _own_stays(snapshot, pod)
    for restart in restarts(snapshot, [pod]):
        for mate, (cause, reason) in snapshot.derive(_group_stays)[restart.group].values():
            if mate is not pod and cause != "disruption budget":
                yield Stay(cause, f"Evicting `{pod.name}` restarts {restart.group.title}. {reason}")


def _group_stays(snapshot: Snapshot) -> dict[GroupSpec, dict[Cause, tuple[Pod, Stay]]]:
    """Maps each group that restarts to one member for each cause that keeps it."""
    return {
        group: {stay.cause: (pod, stay) for pod in pods for stay in _own_stays(snapshot, pod)}
        for group, pods, _ in restarts(snapshot, snapshot.pods.values())
    }


def _own_stays(snapshot: Snapshot, pod: Pod) -> Iterator[Stay]:
    if mark := do_not_disrupt(pod.source, snapshot):
        yield Stay("do-not-disrupt", f"`{pod.name}` has the annotation `{mark}`.")
    if not pod.owners:
        yield Stay("ownerless pod", f"No controller would recreate `{pod.name}`.")
    if (refused := eviction_refusal(snapshot, pod)) and refused.kind != "spent":
        yield Stay("disruption budget", f"`{pod.name}` cannot be evicted, since {refused.reason}.")
    if pod.owners and (reason := refusal(snapshot, pod)):
        yield Stay("successor refused", f"`{pod.name}` would not be replaced: {reason}.")


def node_stays(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[tuple[str, Stay]]:
    """Yields each reason not to remove one of these nodes, after the node's name."""
    names = {node.name for node in nodes}
    # A local volume's data would go with the node, even if no pod uses it now.
    disks = ((name, stay) for _, name, stay in local_volumes(snapshot))
    found = chain(_held(snapshot, nodes), _awaited(snapshot), disks, _lent(snapshot))
    return ((name, stay) for name, stay in found if name in names)


def pins(snapshot: Snapshot, candidates: Sequence[Node] | None) -> dict[str, Stay]:
    """Returns the nodes that no consolidation removes, each with the first reason."""
    found = dict(unwanted(snapshot, candidates))
    for name, stay in node_stays(snapshot, [node for node in snapshot.nodes if node.name not in found]):
        found.setdefault(name, stay)
    return found


def runs_control_plane(node: Node) -> bool:
    return any(label in node.labels for label in _CONTROL_PLANE)


def unwanted(snapshot: Snapshot, candidates: Sequence[Node] | None) -> Iterator[tuple[str, Stay]]:
    """Yields the nodes that are no candidates for a consolidation."""
    named = set(candidates or ())
    for node in snapshot.nodes:
        if candidates is None and runs_control_plane(node):
            yield (
                node.name,
                Stay("control plane", "It runs the control plane, and is not among `candidates`."),
            )
        elif candidates is not None and node not in named:
            yield node.name, Stay("not a candidate", "It is not among the candidates.")


def _held(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[tuple[str, Stay]]:
    for node in paced(nodes):
        if mark := do_not_disrupt(node.source, snapshot):
            yield node.name, Stay("do-not-disrupt", f"It has the annotation `{mark}`.")
        evicted = set(movable(snapshot, [node]))
        stays: list[Stay] = []
        for pod in (pod for pod in snapshot.residents[node.index] if pod.state == "running"):
            # Karpenter heeds the mark on any pod, and cluster-autoscaler only on those that it would evict.
            if pod in evicted:
                stays += pod_stays(snapshot, pod)
            elif (do_not_disrupt(pod.source, snapshot) or "").startswith("karpenter.sh/"):
                stays.append(next(pod_stays(snapshot, pod)))
        for stay in sorted(stays, key=lambda stay: get_args(Cause).index(stay.cause)):
            yield node.name, stay


def _awaited(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    for pod in snapshot.pending:
        if pod.nominated:
            yield (
                pod.nominated,
                Stay("nominated pod", f"`{pod.name}` is nominated to it, and may be on its way."),
            )


def local_volumes(snapshot: Snapshot) -> Iterator[tuple[str, str, Stay]]:
    """Yields the key of each claim whose volume is on one node, with that node's name."""
    hosts = {node.labels.get("kubernetes.io/hostname", node.name): node.name for node in snapshot.nodes}
    hosts |= {node.name: node.name for node in snapshot.nodes}
    pods = [pod for pod in snapshot.pods.values() if pod.volumes]
    scratch = {
        f"{pod.name}-{each.name}" for pod in pods for each in pod.source.spec.volumes if each.ephemeral
    }
    for key, claim in sorted(snapshot.volume_claims.items()):
        volume = snapshot.store.of(api.PersistentVolume).get(claim.spec.volume_name)
        required = volume and volume.spec.node_affinity and volume.spec.node_affinity.required
        if volume and required and key not in scratch:
            places = {_only_host(term, hosts) for term in required.node_selector_terms}
            if places == {""}:
                places = _reaching(snapshot, required)
            if len(places) == 1:
                yield (
                    key,
                    min(places),
                    Stay("local volume", f"The local volume `{volume.key}` of `{key}` is on it."),
                )


def _reaching(snapshot: Snapshot, required: api.NodeSelector) -> set[str]:
    """Returns the nodes that a driver selects by its own label. A zone's disk outlives the zone's last node."""
    keys = {each.key for term in required.node_selector_terms for each in term.match_expressions}
    if any(key.endswith(("zone", "region")) for key in keys):
        return set()
    return {node.name for node in snapshot.nodes if selects_node(required, node.name, node.labels)}


def _only_host(term: api.NodeSelectorTerm, hosts: dict[str, str]) -> str:
    single = (
        each.values[0] for each in term.match_expressions if each.operator == "In" and len(each.values) == 1
    )
    return next((hosts[value] for value in single if value in hosts), "")


def _lent(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    """Yields the nodes with allocated devices that their own pods would not give back by leaving."""
    stock = inventory(snapshot)
    for device in stock.devices:
        node = snapshot.node_by_name.get(device.node_name)
        for key in stock.holders.get(device.id, ()) if node else ():
            assert node
            users = {pod.source.metadata.name for pod in snapshot.residents[node.index] if key in pod.claims}
            reserved = snapshot.claims[key].status.reserved_for
            if not users or any(
                each.resource not in ("pods", "") or each.name not in users for each in reserved
            ):
                reason = f"Its device `{device.name}` is allocated to `{key}`, which its pods' going would not free."
                yield node.name, Stay("allocated device", reason)
