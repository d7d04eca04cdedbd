"""The edits that the explorer makes, as plain data from which each can be made again.

Most are calls of `Cluster`'s edits. The rest have commands that such a call would not give. They are saved as what
was chosen, and their commands are written afresh, so that a file of scenarios can hold no command.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from podfit.cluster.cluster import Cluster, replay_edit, snapshot_of, with_changes
from podfit.devices.inventory import inventory
from podfit.edits.arguments import whole_number
from podfit.edits.changes import Call
from podfit.edits.clearing import Clearing
from podfit.edits.growing import MOST_NODES
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.questions.make_room.question import Room, clearing_of, with_moves
from podfit.questions.nodes_to_add import wording as buying
from podfit.questions.nodes_to_add.offers import Offer, offers_of
from podfit.questions.nodes_to_add.question import NewNodes
from podfit.questions.nodes_to_add.scenarios import Shop
from podfit.questions.rollout.question import Rollout
from podfit.questions.rollout.ways_out import Relaxation, settings_in, with_relaxation
from podfit.read.save import snapshot_json
from podfit.workloads.lookup import find_workload, select_nodes

PLAIN = (
    *("taint", "untaint", "taint_devices", "untaint_devices", "tolerate", "set_alternatives", "cordon"),
    *("uncordon", "drain", "remove_nodes", "add_nodes", "scale", "nominate", "bind"),
)
"""`apply` is not among them, since its arguments may be paths to read."""
_SUBJECTS = ("type", "like", "rule", "workload", "nodes")


class _Manifests(msgspec.Struct):
    objects: dict[str, Any]
    """As a snapshot, which keeps the caveats of reading them, and no environment value."""
    namespace: str | None = None

    def made(self, cluster: Cluster) -> Cluster:
        return cluster.apply(json.dumps(self.objects), namespace=self.namespace)


class _Moves(msgspec.Struct):
    """The fields of a `Clearing`, by name, and where the evicted pods go."""

    nodes: dict[str, str | None]
    devices: dict[str, list[tuple[str, str, str]]]
    homes: dict[str, str]
    are_alike: bool
    vacated: list[str]
    early: list[str]

    def made(self, cluster: Cluster) -> Cluster:
        snapshot = snapshot_of(cluster)
        select_nodes(snapshot, [*self.homes.values(), *self.vacated])
        waiting, evicted = _pods(snapshot, self.homes), _pods(snapshot, self.nodes)
        if started := [pod.name for pod in waiting if pod.node]:
            raise InputError(f"The room was for {listed(started)}, which has a node already.")
        if gone := [pod.name for pod in evicted if not pod.node]:
            raise InputError(f"{listed(gone)} is on no node.")
        clearing = Clearing(waiting, self.homes, self.are_alike, self.vacated, evicted)
        commands = [*clearing.marking(), *clearing.commands(_pods(snapshot, self.early))]
        return with_moves(cluster, self.nodes, self.devices, clearing, commands)


class _Purchase(msgspec.Struct):
    type: str
    zone: str | None
    count: int
    like: str | None
    labels: dict[str, str]
    """With `like`, they tell apart the offers of one type."""

    def made(self, cluster: Cluster) -> Cluster:
        snapshot, count = snapshot_of(cluster), whole_number(self.count, "count", MOST_NODES)
        offers = [o for o in offers_of(snapshot, None) if (o.type, o.zone) == (self.type, self.zone or "")]
        if not offers:
            raise InputError(f"No node of the type `{self.type}` can be added there.")
        offer = max(offers, key=self._resemblance)
        objects = Shop(snapshot, [offer]).objects(0, count)
        return with_changes(cluster, snapshot.store.put(objects), buying.change(offer, count, objects))

    def _resemblance(self, offer: Offer) -> tuple[bool, int, int]:
        shared = len(offer.labels.items() & self.labels.items())
        return (offer.model and offer.model.name) == self.like, shared, -len(offer.labels)


class _Strategy(msgspec.Struct):
    workload: str
    settings: str

    def made(self, cluster: Cluster) -> Cluster:
        for relaxed, patch in find_workload(snapshot_of(cluster), self.workload).relaxations():
            if settings_in(patch).replace("`", "") == self.settings:
                return with_relaxation(cluster, Relaxation(relaxed, patch))
        raise InputError(f"{self.settings} would not relax the strategy of {self.workload}.")


_Recipe = _Manifests | _Moves | _Purchase | _Strategy
RECIPES: dict[str, Any] = {
    "apply_manifests": _Manifests,
    "move_pods": _Moves,
    "add_new_nodes": _Purchase,
    "relax_rollout": _Strategy,
}


def made(cluster: Cluster, call: Call) -> Cluster:
    """Returns the cluster with that edit as one more change."""
    if call.method in PLAIN:
        return replay_edit(cluster, call.method, call.args, call.options)
    try:
        recipe: _Recipe = msgspec.convert(call.options, RECIPES[call.method])
    except msgspec.ValidationError as error:
        raise InputError(f"The edit is damaged: {error}.") from None
    return recipe.made(cluster)


def _call(recipe: _Recipe) -> Call:
    method = next(name for name, kind in RECIPES.items() if isinstance(recipe, kind))
    return Call(method, (), msgspec.to_builtins(recipe))


def _pods(snapshot: Snapshot, names: Collection[str]) -> list[Pod]:
    if missing := [name for name in names if name not in snapshot.pods]:
        raise InputError(f"There is no pod {listed(missing, joiner='or')}.")
    return [snapshot.pods[name] for name in names]


def applying(manifests: Store, namespace: str | None) -> Call:
    return _call(_Manifests(json.loads(snapshot_json(manifests)), namespace))


def moving(answer: Room) -> Call:
    """Returns the edit that makes an answer's evictions. The answer must lift no taint."""
    (clearing, early), call = clearing_of(answer), answer.cluster.changes[-1].call
    homes = {pod.name: clearing.homes[pod.name] for pod in clearing.waiting}
    marks = homes, clearing.are_alike, [*clearing.vacated]
    return _call(_Moves(call.args[0], call.options.get("devices", {}), *marks, [pod.name for pod in early]))


def adding(answer: NewNodes) -> Iterator[Call]:
    changes = answer.cluster.changes[-len(answer.nodes) :]
    for row, change in zip(answer.nodes.iter_rows(named=True), changes, strict=True):
        labels = change.call.args[0][0]["metadata"].get("labels", {})
        yield _call(_Purchase(row["type"], row["zone"], row["count"], row["like"], labels))


def relaxing(answer: Rollout) -> Iterator[Call]:
    for key, kind, settings in answer.workloads.select("workload", "kind", "way_out").drop_nulls().rows():
        yield _call(_Strategy(key.replace("/", f"/{kind}/", 1), settings))


def in_words(call: Call) -> str:
    """Names an edit that could not be made, and so has no sentence of its own."""
    subject: object = next(filter(None, [*call.args[:1], *map(call.options.get, _SUBJECTS)]), [])
    names = map(str, subject if isinstance(subject, list | dict) else [subject])
    return "“" + f"{call.method.replace('_', ' ')} {listed(names, most=3)}".strip() + "”"


def changes_nothing(before: Cluster, after: Cluster) -> bool:
    return _state(snapshot_of(before)) == _state(snapshot_of(after))


def _state(snapshot: Snapshot) -> object:
    """A rule counts by its effect, since a second one like it gets a new name."""
    tables = snapshot.store.tables.items()
    return (
        {kind: table for kind, table in tables if table and kind is not api.DeviceTaintRule},
        {(device.id, taint.spelling) for device in inventory(snapshot).devices for taint in device.taints},
    )
