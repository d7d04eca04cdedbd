"""What the pickers offer for a cluster, and what typed text means. `snapshot.derive` works out each list once."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

from podfit.devices.inventory import inventory
from podfit.model.errors import InputError, suggestion
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Snapshot
from podfit.model.spelling import looks_like_selector
from podfit.model.words import counted, listed, quoted
from podfit.views.frames.cluster import model_of
from podfit.views.nodes.pools import POOL_LABELS, ZONE_LABELS, pool_of, zone_of
from podfit.workloads.adapter import Workload
from podfit.workloads.family import owners_in, pods_of
from podfit.workloads.lookup import select_nodes


class Choice(NamedTuple):
    value: str
    """As an edit takes it."""
    hint: str = ""


Choices = Callable[[Snapshot], list[Choice]]


def meant(text: str, offered: Sequence[Choice]) -> str:
    """Returns the choice that the text names in full or in short, or else the text, which may be a selector."""
    if any(choice.value == text for choice in offered):
        return text
    values, wanted = dict.fromkeys(each.value for each in offered), text.lower()
    found = [each for each in values if wanted in _short_names(each)]
    # A node such as ip-10-0-0-1.ec2.internal also goes by its host's name.
    found = found or [each for each in values if wanted in _short_names(re.sub(r"\.[^/=]*(?=/|$)", "", each))]
    if len(found) > 1:
        raise InputError(f"`{text}` could be {quoted(found, joiner='or')}. Pick one.")
    return found[0] if found else text


def _short_names(value: str) -> set[str]:
    """A selector goes by its label's value, and `namespace/kind/name` by its name with either of the others."""
    value = value.lower()
    if "=" in value:
        return {value, value.rpartition("=")[2]}
    parts = value.split("/")
    return {value, parts[-1], f"{parts[0]}/{parts[-1]}", "/".join(parts[-2:])}


def several(text: str, offered: Sequence[Choice]) -> str | list[str]:
    """Does the same for one name, or for several with commas or spaces between them."""
    names = re.findall(r"[^,\s]+", text)
    if len(names) < 2 or looks_like_selector(text):
        return meant(text, offered)
    return [meant(name, offered) for name in names]


def nodes_meant(text: str, snapshot: Snapshot) -> str | list[str]:
    """A word that is no node, zone or pool may be the value of any other label, such as a rack's."""
    chosen = several(text, snapshot.derive(node_groups))
    names = [chosen] if isinstance(chosen, str) else chosen
    known = snapshot.node_by_name
    names = [each if each in known else meant(each, snapshot.derive(_labels)) for each in names]
    try:
        select_nodes(snapshot, names)
    except InputError:
        groups = {each.value.rpartition("=")[2] for each in snapshot.derive(node_groups)}
        if wrong := next((n for n in names if n not in known and not looks_like_selector(n)), ""):
            raise InputError(
                f"There is no node, zone or pool {wrong!r}.{suggestion(wrong, groups)}"
            ) from None
        raise
    keys, _, values = zip(*(each.partition("=") for each in names), strict=True)
    if len(names) > 1 and len(set(keys)) == 1 and all(values):
        # As one selector, the edit is worded by its zones or pools, and not by its first few nodes.
        return f"{keys[0]} in ({', '.join(dict.fromkeys(values))})"
    return names[0] if len(names) == 1 else names


def _labels(snapshot: Snapshot) -> list[Choice]:
    found = {f"{key}={value}" for node in snapshot.nodes for key, value in node.labels.items()}
    return list(map(Choice, sorted(found)))


def nodes(snapshot: Snapshot) -> list[Choice]:
    return [
        Choice(node.name, " · ".join(filter(None, (zone_of(node), pool_of(node))))) for node in snapshot.nodes
    ]


def zones(snapshot: Snapshot) -> list[Choice]:
    return _selectors(snapshot.nodes, ZONE_LABELS, "whole zone")


def zone_names(snapshot: Snapshot) -> list[Choice]:
    return [Choice(name) for name in sorted(set(filter(None, map(zone_of, snapshot.nodes))))]


def node_groups(snapshot: Snapshot) -> list[Choice]:
    """Offers zones and pools as selectors, and then every node."""
    pools = _selectors(snapshot.nodes, POOL_LABELS, "whole pool")
    return [*snapshot.derive(zones), *pools, *snapshot.derive(nodes)]


def _selectors(members: Sequence[Node], keys: Sequence[str], what: str) -> list[Choice]:
    own = {next((key for key in keys if node.labels.get(key)), "") for node in members}
    sizes = Counter(f"{key}={node.labels[key]}" for key in own for node in members if node.labels.get(key))
    return [Choice(selector, f"{what}, {counted(size, 'node')}") for selector, size in sorted(sizes.items())]


def cordoned(snapshot: Snapshot) -> list[Choice]:
    names = {node.name for node in snapshot.nodes if any(taint.origin == "cordon" for taint in node.taints)}
    return [each for each in snapshot.derive(node_groups) if each.value in names or "=" in each.value]


def devices(snapshot: Snapshot) -> list[Choice]:
    """Offers device pools, and then every device."""
    found = inventory(snapshot).devices
    uses, users, pools = snapshot.derive(device_uses), snapshot.derive(_device_users), []
    for pool, members in by_key(found, lambda device: f"{device.driver}/{device.pool}").items():
        names = dict.fromkeys(name for each in members for name in users.get(each.id, ()))
        used = f" · used by {listed(names, most=2)}" * bool(names)
        pools += [Choice(pool, f"all {len(members):,} devices{used}")] * (len(members) > 1)
    hints = ([model_of(each), uses[each.id], "tainted" * bool(each.taints)] for each in found)
    return [
        *pools,
        *(Choice(d.id, " · ".join(filter(None, hint))) for d, hint in zip(found, hints, strict=True)),
    ]


def device_uses(snapshot: Snapshot) -> dict[str, str]:
    """Says of each device which pods use it, or that it is free, or why it cannot be used."""
    stock, users = inventory(snapshot), snapshot.derive(_device_users)
    uses = {device.id: stock.unusable.get(device.id, "free") for device in stock.devices}
    return uses | {
        device: f"used by {listed(dict.fromkeys(names), most=3)}" for device, names in users.items()
    }


def _device_users(snapshot: Snapshot) -> dict[str, list[str]]:
    """Returns the pods that hold each device. A claim with no pod stands for itself."""
    pods = (pod for pod in snapshot.pods.values() if pod.holds_room)
    users = by_key(((claim, pod.name) for pod in pods for claim in pod.claims), itemgetter(0))
    return {
        device: [name for claim in claims for _, name in users.get(claim, [("", claim)])]
        for device, claims in inventory(snapshot).holders.items()
    }


def top_workloads(snapshot: Snapshot) -> dict[str, Workload]:
    """Returns the workloads that no other workload in the input controls."""
    owners = snapshot.derive(owners_in)
    return {
        name: each
        for name, each in sorted(owners.workloads.items())
        if not owners.nearest(owners.above(each)[1:])
    }


def scalable(snapshot: Snapshot) -> list[Choice]:
    tops = snapshot.derive(top_workloads).items()
    return [Choice(name, counted(each.size, each.unit)) for name, each in tops if each.size is not None]


def workloads(snapshot: Snapshot) -> list[Choice]:
    """Offers the workloads, those with the most pending pods first."""
    pending = {
        name: sum(pod.state == "pending" for pod in pods_of(snapshot, each))
        for name, each in snapshot.derive(top_workloads).items()
    }
    ranked = sorted(pending, key=lambda name: -pending[name])
    return [Choice(name, f"{pending[name]:,} pending" if pending[name] else "") for name in ranked]


def waiting_pods(snapshot: Snapshot) -> list[Choice]:
    return [
        Choice(pod.name, f"nominated to {pod.nominated}" if pod.nominated else pod.state)
        for pod in snapshot.waiting
    ]


def workloads_and_waiting_pods(snapshot: Snapshot) -> list[Choice]:
    return [*snapshot.derive(workloads), *snapshot.derive(waiting_pods)]


def scopes(snapshot: Snapshot) -> list[Choice]:
    sizes = Counter(pod.profile.namespace for pod in snapshot.pending)
    namespaces = [Choice(name, f"namespace, {size:,} pending") for name, size in sizes.most_common()]
    return [*namespaces, *snapshot.derive(workloads_and_waiting_pods)]


def findable(snapshot: Snapshot) -> list[Choice]:
    others = (pod for pod in snapshot.pods.values() if pod.holds_room)
    owned = Counter(pod.workload for pod in snapshot.pods.values() if pod.workload)
    return [
        *snapshot.derive(waiting_pods),
        *snapshot.derive(nodes),
        *(Choice(zone, "zone") for zone, _ in snapshot.derive(zone_names)),
        *(Choice(name, f"workload, {counted(size, 'pod')}") for name, size in owned.items()),
        *(Choice(pod.name, f"on {pod.node}") for pod in others),
    ]


def taints(snapshot: Snapshot) -> list[Choice]:
    on_nodes = Counter(taint.spelling for node in snapshot.nodes for taint in node.taints)
    on_devices = Counter(taint.spelling for device in inventory(snapshot).devices for taint in device.taints)
    return [
        Choice(spelling, f"on {counted(size, noun)}")
        for noun, sizes in (("node", on_nodes), ("device", on_devices))
        for spelling, size in sizes.most_common()
    ]
