"""The form in which edits are made, and the list of those made so far."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import ipywidgets

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.gpus import gpus_in
from podfit.devices.inventory import inventory
from podfit.model.errors import InputError
from podfit.model.snapshot import Node
from podfit.views.nodes.pools import ZONE_LABELS, pool_of
from podfit.widgets import choices, switches
from podfit.widgets.controls import Action, Picker, Row, Rows, box, html, labelled, on_change, set_shown
from podfit.widgets.panels.panel import Panel
from podfit.widgets.session import Session
from podfit.workloads.lookup import select_nodes


class Field(NamedTuple):
    label: str
    placeholder: str = ""
    offers: choices.Choices | None = None
    """None for a number."""
    lack: str = ""
    """What to say if it is left empty. Empty where it may be."""


class Form(NamedTuple):
    button: str
    fields: tuple[str, ...]
    edit: Callable[..., Cluster] | None
    """Takes the cluster and the fields' values."""
    about: str


def _add_nodes(cluster: Cluster, like: str, count: int, zone: str) -> Cluster:
    model = select_nodes(snapshot_of(cluster), like)[0]
    return cluster.add_nodes(like, count, labels=_in_zone(model, zone) if zone else None)


def _add_zone(cluster: Cluster, like: str, zone: str) -> Cluster:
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


_FIELDS = {
    "nodes": Field("Nodes", "a node, a zone, a pool or a selector", choices.node_groups, "Choose the nodes."),
    "cordoned": Field("Cordoned nodes", "a node, a zone or a pool", choices.cordoned, "Choose the nodes."),
    "like": Field("Like", "the node to copy", choices.nodes, "Choose a node to copy."),
    "like zone": Field("Like the zone", "the zone to copy", choices.zones, "Choose a zone to copy."),
    "count": Field("How many"),
    "zone": Field("In the zone", "the same", choices.zone_names),
    "new zone": Field("Its name", "zone-d", lambda _: [], "Give the new zone a name."),
    "devices": Field("Devices", "a device, a pool or a node", choices.devices, "Choose the devices."),
    "scaled": Field("Workload", "namespace/name", choices.scalable, "Choose a workload."),
    "replicas": Field("Replicas"),
    "tolerant": Field(
        "Workload or pod", "namespace/name", choices.workloads_and_waiting_pods, "Choose a workload."
    ),
    "taint": Field("Taint", "key=value:NoSchedule", choices.taints, "Give a taint, as key=value:NoSchedule."),
    "ranked": Field("Workload with alternatives", "namespace/name", switches.with_alternatives),
    "pod": Field("Pending pod", "namespace/name", choices.waiting_pods, "Choose a pod."),
    "node": Field("Node", "none, to clear the nomination", choices.nodes),
}
"""In the order in which they are shown."""
_TAINTING = "Running pods stay: for NoExecute, see the tab Evictions. To lift a taint, see the tab Taints."
_FORMS = {
    "Drain nodes": Form(
        "Drain", ("nodes",), Cluster.drain, "Cordons them. Their pods must find other nodes."
    ),
    "Cordon nodes": Form("Cordon", ("nodes",), Cluster.cordon, "Keeps new pods off. Running pods stay."),
    "Uncordon nodes": Form("Uncordon", ("cordoned",), Cluster.uncordon, "Lets new pods on again."),
    "Remove nodes": Form(
        "Remove", ("nodes",), Cluster.remove_nodes, "As if they were lost. Their pods must find other nodes."
    ),
    "Add nodes": Form("Add", ("like", "count", "zone"), _add_nodes, "Empty copies, with the node's devices."),
    "Add a zone": Form(
        "Add", ("like zone", "new zone"), _add_zone, "An empty copy of each of the zone's nodes."
    ),
    "Taint nodes": Form("Taint", ("nodes", "taint"), Cluster.taint, _TAINTING),
    "Taint devices": Form("Taint", ("devices", "taint"), Cluster.taint_devices, _TAINTING),
    "Scale a workload": Form(
        "Scale", ("scaled", "replicas"), Cluster.scale, "For a Job, this is its parallelism."
    ),
    "Add a toleration": Form(
        "Tolerate",
        ("tolerant", "taint"),
        Cluster.tolerate,
        "For a node's taint or a device's. A key alone matches any value.",
    ),
    "Reorder device alternatives": Form(
        "", ("ranked",), None, "The first that is ticked and can be served is used."
    ),
    "Nominate a pod": Form(
        "Nominate",
        ("pod", "node"),
        lambda cluster, pod, node: cluster.nominate(pod, node or None),
        "A nominated pod holds room against pods of its priority or lower.",
    ),
}


class Editing(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._action = ipywidgets.Dropdown(options=list(_FORMS))
        self._inputs = {
            name: Picker(field.label, field.placeholder) if field.offers else ipywidgets.IntText(1)
            for name, field in _FIELDS.items()
        }
        self._fields = {
            name: labelled(field.label, self._inputs[name], "wide" if field.offers else "narrow")
            for name, field in _FIELDS.items()
        }
        self._submit = self.button("Drain", self._edit, primary=True)
        self._about = html("hint")
        self._ranks = Rows("ranks", session.handler(self._rank))
        self._edits = Rows("chips", session.handler(self._take_out))
        on_change(self._action, session.handler(lambda: None))
        on_change(self._inputs["ranked"], session.handler(self._show_ranks))
        on_change(self._inputs["scaled"], session.handler(self._suggest_replicas))
        form = box("row", labelled("What if I", self._action), *self._fields.values(), self._submit)
        self.widget = box("column tight", form, self._about, self._ranks, self._edits)

    def refresh(self) -> None:
        form, what_if = _FORMS[self._action.value], self.session.what_if
        if not self.is_new("form", form, what_if):
            return
        self._submit.description = self._submit.tooltip = form.button
        set_shown(self._submit, form.edit)
        about = form.about
        for name, field in _FIELDS.items():
            set_shown(self._fields[name], name in form.fields)
            if field.offers and name in form.fields:
                self._inputs[name].offer(offered := self.session.snapshot.derive(field.offers))
                if not offered and name in ("ranked", "devices", "scaled", "pod", "like zone"):
                    about = "This cluster has none to choose from."
        self._about.value = about
        remove = [Action("Take this edit out", "\N{MULTIPLICATION X}")]
        edits = [Row(index, [change.sentence], remove) for index, change in enumerate(what_if.edits)]
        self._edits.show(edits)
        self._show_ranks(quietly=True)

    def _edit(self) -> None:
        form = _FORMS[self._action.value]
        values = [self._inputs[name].value for name in form.fields]
        for name, value in zip(form.fields, values, strict=True):
            if value == "" and _FIELDS[name].lack:
                raise InputError(_FIELDS[name].lack)
        if form.edit:
            self.session.edit(form.edit(self.session.cluster, *values))

    def _take_out(self, _action: str, index: int) -> None:
        self.session.go(self.session.what_if.without(index))

    def _suggest_replicas(self) -> None:
        workload = self.session.snapshot.derive(choices.top_workloads).get(self._inputs["scaled"].value)
        if workload and (replicas := workload.size) is not None:
            self._inputs["replicas"].value = replicas

    def _show_ranks(self, *, quietly: bool = False) -> None:
        name, rankings = self._inputs["ranked"].value, []
        try:
            if name and "ranked" in _FORMS[self._action.value].fields:
                rankings = switches.rankings(self.session.what_if, name)
                if not rankings:
                    raise InputError(f"No request of {name} has firstAvailable alternatives.")
        except InputError:
            if not quietly:
                raise
        finally:
            self._ranks.show(_rank_row(each, option) for each in rankings for option in (*each.on, *each.off))

    def _rank(self, action: str, subject: tuple[switches.Ranking, str]) -> None:
        (request, on, _), option = subject
        order = [each for each in on if each != option]
        if action != "switch":
            order.insert(on.index(option) + (-1 if action == "Try earlier" else 1), option)
        elif option not in on:
            order.append(option)
        if not order:
            raise InputError(f"The request {request} needs at least one alternative.")
        self.session.go(
            switches.with_ranking(self.session.what_if, self._inputs["ranked"].value, request, order)
        )


def _rank_row(ranking: switches.Ranking, option: str) -> Row:
    is_on = option in ranking.on
    actions = [
        Action("Try earlier", "↑", is_on and option != ranking.on[0]),
        Action("Try later", "↓", is_on and option != ranking.on[-1]),
    ]
    return Row((ranking, option), [f"{ranking.request}/{option}"], actions, is_on)
