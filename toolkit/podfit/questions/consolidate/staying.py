"""The nodes that no consolidation may remove, each with its reason."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podfit.devices.inventory import inventory
from podfit.edits.displace import movable
from podfit.edits.succession import refusal
from podfit.model import api
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import listed
from podfit.workloads.budgets import do_not_disrupt, doubly_covered

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Stay(NamedTuple):
    cause: str
    """A few words, the same for every node with this trouble."""
    reason: str


def pins(snapshot: Snapshot, candidates: Sequence[Node] | None) -> dict[str, Stay]:
    """Returns the nodes that no consolidation removes, each with the first reason."""
    found: dict[str, Stay] = {}
    finders = (_held, _immovable, _awaited, _disks, _lent)
    for source in (_unwanted(snapshot, candidates), *(find(snapshot) for find in finders)):
        for name, stay in source:
            if name in snapshot.node_by_name:
                found.setdefault(name, stay)
    return found


def _unwanted(snapshot: Snapshot, candidates: Sequence[Node] | None) -> Iterator[tuple[str, Stay]]:
    named = set(candidates or ())
    for node in snapshot.nodes:
        if candidates is None and any(label in node.labels for label in _CONTROL_PLANE):
            yield (
                node.name,
                Stay("control plane", "It runs the control plane, and is not among `candidates`."),
            )
        elif candidates is not None and node not in named:
            yield node.name, Stay("not a candidate", "It is not among the candidates.")


def _held(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    for node, residents in zip(snapshot.nodes, snapshot.residents, strict=True):
        if mark := do_not_disrupt(node.source):
            yield node.name, Stay("do-not-disrupt", f"It has the annotation `{mark}`.")
        evicted = set(movable(snapshot, [node]))
        running = [pod for pod in residents if pod.state == "running"]
        for pod in running:
            # Karpenter heeds the mark on any pod, and cluster-autoscaler only on those that it would evict.
            if (mark := do_not_disrupt(pod.source)) and (pod in evicted or mark.startswith("karpenter.sh/")):
                yield node.name, Stay("do-not-disrupt", f"`{pod.name}` has the annotation `{mark}`.")
        if ownerless := [f"`{pod.name}`" for pod in running if pod in evicted and not pod.owners]:
            yield (
                node.name,
                Stay("ownerless pod", f"No controller would recreate {listed(ownerless, most=3)}."),
            )


def _immovable(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    covered = snapshot.derive(doubly_covered)
    for pod in movable(snapshot, snapshot.nodes):
        if pod.state != "running" or not pod.owners or not pod.node:
            continue
        if pod.name in covered:
            names = listed(f"`{name}`" for name in covered[pod.name])
            reason = f"`{pod.name}` cannot be evicted, since more than one budget covers it: {names}."
            yield pod.node, Stay("disruption budget", reason)
        elif reason := refusal(snapshot, pod):
            yield pod.node, Stay("successor refused", f"`{pod.name}` would not be replaced: {reason}.")


def _awaited(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    for pod in snapshot.pending:
        if pod.nominated:
            yield (
                pod.nominated,
                Stay("nominated pod", f"`{pod.name}` is nominated to it, and may be on its way."),
            )


def _disks(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    """A claim's data would go with the node, whether or not a pod is using it now."""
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
