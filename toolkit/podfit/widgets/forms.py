"""The actions of the menu "What if I": their fields, and the edits that they make."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.gpus import gpus_in
from podfit.devices.inventory import inventory
from podfit.model.errors import InputError
from podfit.model.snapshot import Node, Snapshot
from podfit.model.taints import DEVICE_EFFECTS, NODE_EFFECTS
from podfit.views.nodes.pools import ZONE_LABELS, pool_of, zone_of
from podfit.widgets import choices, switches
from podfit.workloads.lookup import NodeChoice, find_pod, select_nodes


class Field(NamedTuple):
    label: str
    placeholder: str = ""
    offers: choices.Choices | None = None
    """None for a number, or for a menu of `options`."""
    lack: str = ""
    """What to say if it is left empty. Empty where it may be."""
    read: Callable[[str, Snapshot], object] | None = None
    """Says what typed text means. By default it is one of the offers, in full or in short."""
    takes_new: bool = False
    options: tuple[str, ...] = ()

    def meant(self, text: str, snapshot: Snapshot) -> object:
        if self.read or self.offers is None:
            return self.read(text, snapshot) if self.read else text
        return choices.meant(text, snapshot.derive(self.offers))


class Form(NamedTuple):
    button: str
    fields: tuple[str, ...]
    edit: Callable[..., Cluster] | None
    """Takes the cluster and the fields' values."""
    about: str
    tab: str = ""
    """The tab that has the form, if it needs more room."""


def _add_nodes(cluster: Cluster, like: NodeChoice, count: int, zone: str) -> Cluster:
    model = select_nodes(snapshot_of(cluster), like)[0]
    # The zone is given even if it is the model's, so that the chip names it.
    zone = zone or zone_of(model)
    return cluster.add_nodes(like, count, labels=_in_zone(model, zone) if zone else None)


def _add_zone(cluster: Cluster, like: NodeChoice, zone: str) -> Cluster:
    snapshot = snapshot_of(cluster)
    sorts: dict[object, list[Node]] = defaultdict(list)
    for node in select_nodes(snapshot, like):
        size = round(node.allocatable.get("cpu", 0), -3), round(node.allocatable.get("memory", 0) / 2**30)
        gear = gpus_in(node.allocatable), len(inventory(snapshot).on_node[node.index])
        marks = frozenset(taint.spelling for taint in node.taints if taint.origin != "cordon")
        sorts[pool_of(node), size, gear, marks].append(node)
    for alike in sorts.values():
        cluster = cluster.add_nodes(alike[0].name, len(alike), labels=_in_zone(alike[0], zone))
    return cluster


def _in_zone(node: Node, zone: str) -> dict[str, str]:
    return dict.fromkeys([key for key in ZONE_LABELS if key in node.labels] or ZONE_LABELS[:1], zone)


def _tainting(edit: Callable[..., Cluster]) -> Callable[..., Cluster]:
    return lambda cluster, what, taint, effect: edit(
        cluster, what, taint if ":" in taint else f"{taint}:{effect}"
    )


def _nominate(cluster: Cluster, pod: str, node: str) -> Cluster:
    is_so = (find_pod(snapshot_of(cluster), pod).nominated or "") == node
    return cluster if is_so else cluster.nominate(pod, node or None)


def _one_node(text: str, snapshot: Snapshot) -> str:
    first, *others = select_nodes(snapshot, choices.nodes_meant(text, snapshot))
    if others:
        raise InputError(f"`{text}` is {len(others) + 1:,} nodes. Choose one, such as `{first.name}`.")
    return first.name


def _devices(text: str, snapshot: Snapshot) -> str | list[str]:
    """A node's name stands for all its devices, though it is also short for each of its pools."""
    try:
        return choices.nodes_meant(text, snapshot)
    except InputError:
        return choices.several(text, snapshot.derive(choices.devices))


def _tolerant(text: str, snapshot: Snapshot) -> str | list[str]:
    return choices.several(text, snapshot.derive(choices.scopes))


def _as_typed(text: str, _: Snapshot) -> str:
    return text


_NODES, _NAME = "a node, a zone or a pool", "namespace/name"
FIELDS = {
    "nodes": Field("Nodes", _NODES, choices.node_groups, "Choose the nodes.", choices.nodes_meant),
    "cordoned": Field("Cordoned", _NODES, choices.cordoned, "Choose the nodes.", choices.nodes_meant),
    "like": Field("Like", "the node to copy", choices.nodes, "Choose a node to copy.", choices.nodes_meant),
    "like zone": Field(
        "Like the zone", "to copy", choices.zones, "Choose a zone to copy.", choices.nodes_meant
    ),
    "count": Field("How many", "1", lack="Say how many."),
    "zone": Field("In the zone", "the same", choices.zone_names, takes_new=True),
    "new zone": Field("Its name", "zone-d", lambda _: [], "Give the new zone a name.", takes_new=True),
    "devices": Field("Devices", "a device or a node", choices.devices, "Choose the devices.", _devices),
    "scaled": Field("Workload", _NAME, choices.scalable, "Choose a workload."),
    "replicas": Field("Replicas", lack="Say how many replicas."),
    "tolerant": Field(
        "Workload or pod", _NAME, choices.workloads_and_waiting_pods, "Choose a workload.", _tolerant
    ),
    "taint": Field("Taint", "key=value", choices.taints, "Give a taint, as key=value.", _as_typed, True),
    "node effect": Field("Effect", options=NODE_EFFECTS),
    "device effect": Field("Effect", options=DEVICE_EFFECTS),
    "tolerated": Field("Of the taint", "key=value", choices.taints, "Choose a taint.", _as_typed, True),
    "ranked": Field("Workload with alternatives", _NAME, switches.with_alternatives),
    "pod": Field("Pending pod", _NAME, choices.waiting_pods, "Choose a pod."),
    "node": Field("Node", "none, to clear it", choices.nodes, read=_one_node),
}
_DISPLACING = "Their pods must find other nodes."
FORMS = {
    "Drain nodes": Form("Drain", ("nodes",), Cluster.drain, f"Cordons them. {_DISPLACING}"),
    "Cordon nodes": Form("Cordon", ("nodes",), Cluster.cordon, "Keeps new pods off. Running pods stay."),
    "Uncordon nodes": Form("Uncordon", ("cordoned",), Cluster.uncordon, "Lets new pods on again."),
    "Remove nodes": Form("Remove", ("nodes",), Cluster.remove_nodes, f"As if lost. {_DISPLACING}"),
    "Add nodes": Form("Add", ("like", "count", "zone"), _add_nodes, "Empty copies, with the node's devices."),
    "Add a zone": Form("Add", ("like zone", "new zone"), _add_zone, "An empty copy of each node."),
    "Taint nodes": Form(
        "Taint", ("nodes", "taint", "node effect"), _tainting(Cluster.taint), "The tab Taints lifts them."
    ),
    "Taint devices": Form(
        "Taint",
        ("devices", "taint", "device effect"),
        _tainting(Cluster.taint_devices),
        "The tab Taints lifts them.",
    ),
    "Scale a workload": Form("Scale", ("scaled", "replicas"), Cluster.scale, "For a Job, its parallelism."),
    "Add a toleration": Form(
        "Tolerate", ("tolerant", "tolerated"), Cluster.tolerate, "A key alone matches any value."
    ),
    "Reorder device alternatives": Form("", ("ranked",), None, "The first ticked one that fits is used."),
    "Nominate a pod": Form(
        "Nominate",
        ("pod", "node"),
        _nominate,
        "It holds room against pods of its priority or lower.",
    ),
    "Apply a manifest": Form(
        "Paste or upload it…", (), None, "Follows its rollout, step by step.", "Rollout"
    ),
}
