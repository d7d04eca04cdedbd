"""What can be bought: each type of node, in each NodePool and zone that it can have."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

from msgspec import structs

from podfit.devices.gpus import gpus_in
from podfit.edits.growing import copied_node, copied_pod, fittings, fixtures
from podfit.model import api
from podfit.model.quantity import millis, scheduler_units
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import barring, node_taints
from podfit.read.tables.catalog import Listing
from podfit.views.nodes.pools import POOL_LABELS, ZONE_LABELS, pool_of, zone_of
from podfit.views.nodes.usage import usage_of
from podfit.workloads.node_pools import POOL_LABEL, NodePool

TYPE_LABEL, HOSTNAME = "node.kubernetes.io/instance-type", "kubernetes.io/hostname"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
_OWN_NAME = "\0"
"""Stands for the node's name in the labels of an offer."""
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_GROUP_LABELS = POOL_LABELS[: POOL_LABELS.index(TYPE_LABEL)]
_ZONAL = re.compile(r"zone(-id)?$")
_WITHIN_ZONE = re.compile(r"topology(?!.*region)|rack|clique")
_OF_THE_MACHINE = re.compile(r"kubernetes\.io/|karpenter\.(?!sh/)|k8s\.aws/")
"""Labels that a provider sets. A NodePool only selects by these, and sets any other that it requires."""


@dataclass(frozen=True, eq=False)
class Offer:
    type: str
    price: Fraction
    labels: Mapping[str, str]
    allocatable: Mapping[str, str | int | float]
    taints: tuple[api.Taint, ...]
    model: Node | None = None
    """The node whose devices, volume limits and static pods a new one copies."""
    pool: NodePool | None = None

    @property
    def zone(self) -> str:
        return next(filter(None, map(self.labels.get, ZONE_LABELS)), "")

    def node(self, name: str) -> api.Node:
        labels = {key: name if value == _OWN_NAME else value for key, value in self.labels.items()}
        status = self.model.source.status if self.model else api.NodeStatus()
        return api.Node(
            api_version="v1",
            metadata=api.Metadata(name, labels=labels),
            spec=api.NodeSpec(self.taints),
            status=structs.replace(status, allocatable=dict(self.allocatable), capacity={}, conditions=()),
        )

    def objects(self, snapshot: Snapshot, names: Sequence[str]) -> list[api.Object]:
        nodes = list(map(self.node, names))
        if self.model:
            return [*nodes, *fittings(snapshot, self.model, names)]
        taints = node_taints(self.node(""))
        pods = [
            p
            for p in snapshot.derive(_on_every_node)
            if p.is_mirror or not barring(taints, p.profile.spec.tolerations)
        ]
        return [*nodes, *(copied_pod(pod, name) for name in names for pod in pods)]

    def use(self, resource: str) -> int:
        """Returns what one node counts towards a NodePool's limit, which is on capacity where that is known."""
        known = self.model.source.status.capacity if self.model else {}
        amounts = (each.get(resource, 0) for each in (known, self.allocatable, {"nodes": 1}))
        return scheduler_units(resource, max(map(millis, amounts)))


def offers_of(snapshot: Snapshot, listings: Sequence[Listing] | None) -> list[Offer]:
    """Returns the offers, the cheapest and then the smallest first. With no catalog, each node costs 1."""
    pools = snapshot.store.of(NodePool)
    zones = _zones(snapshot, pools.values())
    workers = _workers(snapshot)
    if listings is None:
        kinds = {_kind(snapshot, each): each for each in map(_like, reversed(workers))}
        types = [(replace(o, pool=pools.get(o.labels.get(POOL_LABEL, ""))), "") for o in kinds.values()]
    else:
        models = defaultdict(list)
        for node in workers:
            models[_type_of(node)].append(node)
        types = [
            (_listed(snapshot, each, pool, models[each.node.key]), each.zone or _zone_label(each))
            for each in listings
            for pool in pools.values() or [None]
        ]
    placed = (
        _in_zone(offer, zone, zones.get(zone, {}))
        for offer, only in types
        for zone in ([only] if only else [*zones] if listings or offer.zone else []) or [""]
    )
    return sorted((offer for each in placed for offer in _in_pool(each)), key=_rank)


def room_in_pools(snapshot: Snapshot) -> dict[tuple[str, str], int]:
    """Returns what the limits leave, by NodePool and resource."""
    room = {}
    for name, pool in snapshot.store.of(NodePool).items():
        members = [_like(node) for node in snapshot.nodes if node.labels.get(POOL_LABEL) == name]
        for resource, limit in pool.spec.limits.items():
            used = sum(each.use(resource) for each in members)
            room[name, resource] = max(scheduler_units(resource, millis(limit)) - used, 0)
    return room


def unchecked_keys(offer: Offer) -> set[str]:
    """Returns the labels by which the offer's NodePool selects machines, and which the offer does not have."""
    requirements = offer.pool.spec.template.spec.requirements if offer.pool else ()
    keys = {each.key for each in requirements if _OF_THE_MACHINE.search(each.key)}
    return keys - offer.labels.keys()


def _workers(snapshot: Snapshot) -> list[Node]:
    return [node for node in snapshot.nodes if node.labels.keys().isdisjoint(_CONTROL_PLANE)]


def _on_every_node(snapshot: Snapshot) -> list[Pod]:
    """Returns the static pods, and those of absent DaemonSets, that a node of a new type would run too."""
    first, *others = [fixtures(snapshot, node) for node in _workers(snapshot)] or [{}]
    return [pod for stem, pod in first.items() if all(stem in each for each in others)]


def _rank(offer: Offer) -> tuple[object, ...]:
    room = {resource: millis(amount) for resource, amount in offer.allocatable.items()}
    is_tried = offer.model is not None and zone_of(offer.model) == offer.zone
    size = gpus_in(room), room.get("cpu", 0), room.get("memory", 0)
    return offer.price, size, not is_tried, offer.type, offer.zone


def _type_of(node: Node) -> str:
    return node.labels.get(TYPE_LABEL) or pool_of(node)


def _zone_label(listing: Listing) -> str:
    return listing.node.metadata.labels.get(ZONE_LABELS[0], "")


def _like(node: Node) -> Offer:
    copy = copied_node(node, _OWN_NAME, {})
    room = copy.status.allocatable or copy.status.capacity
    return Offer(_type_of(node), Fraction(1), copy.metadata.labels, room, copy.spec.taints, node)


def _kind(snapshot: Snapshot, offer: Offer) -> Hashable:
    """Returns a value that two nodes share if their copies differ in nothing but names and serial numbers."""
    parts: list[object] = [sorted(offer.labels.items()), sorted(offer.allocatable.items()), offer.taints]
    for each in offer.objects(snapshot, ["any"]):
        if isinstance(each, api.ResourceSlice):
            for device in each.spec.devices:
                kept = {key: value for key, value in device.attributes.items() if "uuid" not in key.lower()}
                parts += [each.spec.driver, structs.replace(device, attributes=kept)]
        else:
            parts.append(each.spec if isinstance(each, api.CSINode) else each.key)
    return repr(parts)


def _listed(snapshot: Snapshot, listing: Listing, pool: NodePool | None, models: Sequence[Node]) -> Offer:
    """A node of the type, if the cluster has one, supplies what the catalog does not say."""
    node, name = listing.node, pool and pool.key
    labels = {"kubernetes.io/os": "linux", TYPE_LABEL: node.key}
    room, taints = node.status.allocatable, node.spec.taints
    model = min(models, key=lambda each: each.labels.get(POOL_LABEL) != name, default=None)
    if model:
        like, home = _like(model), snapshot.store.of(NodePool).get(model.labels.get(POOL_LABEL, ""))
        if pool is None or home is pool:
            labels, taints = labels | dict(like.labels), tuple(dict.fromkeys(taints + like.taints))
        else:
            foreign = {*_GROUP_LABELS, CAPACITY_TYPE, *(_set_by(home) if home else ())}
            labels |= {key: value for key, value in like.labels.items() if key not in foreign}
        # GPUs that the real node serves through DRA or MIG must not be counted a second time.
        has_gpus = usage_of(snapshot, model).gpus
        room = dict(like.allocatable) | {r: n for r, n in room.items() if not (has_gpus and gpus_in({r: 1}))}
    labels |= node.metadata.labels | {HOSTNAME: _OWN_NAME}
    return Offer(node.key, listing.price, labels, room, taints, model, pool)


def _set_by(pool: NodePool) -> list[str]:
    template = pool.spec.template
    required = (each.key for each in template.spec.requirements if not _OF_THE_MACHINE.search(each.key))
    return [*template.metadata.labels, *required]


def _zones(snapshot: Snapshot, pools: Iterable[NodePool]) -> dict[str, dict[str, str]]:
    """Returns the zones that nodes or NodePools name, each with the labels by which its nodes name it."""
    zones: dict[str, dict[str, str]] = defaultdict(dict)
    for node in filter(zone_of, snapshot.nodes):
        zones[zone_of(node)] |= {key: value for key, value in node.labels.items() if _ZONAL.search(key)}
    for each in (requirement for pool in pools for requirement in pool.spec.template.spec.requirements):
        for zone in each.values if (each.key, each.operator) == (ZONE_LABELS[0], "In") else ():
            zones.setdefault(zone, {})
    return dict(sorted(zones.items()))


def _in_zone(offer: Offer, zone: str, zonal: Mapping[str, str]) -> Offer:
    if not zone or (offer.model and zone == offer.zone == zone_of(offer.model)):
        return offer
    copied = offer.model.labels if offer.model else {}
    tied = {key for key in copied if _ZONAL.search(key) or _WITHIN_ZONE.search(key)}
    labels = {
        key: zone if key in tied and value == offer.zone else value
        for key, value in offer.labels.items()
        if key not in tied or value in (offer.zone, _OWN_NAME) or value != copied[key]
    }
    return replace(offer, labels=labels | dict(zonal) | {ZONE_LABELS[0]: zone})


def _in_pool(offer: Offer) -> Iterator[Offer]:
    """Yields the offer with each set of labels that its NodePool may give it. A static pool adds no node."""
    if offer.pool is None:
        yield offer
        return
    template = offer.pool.spec.template
    labels = {**offer.labels, **template.metadata.labels, POOL_LABEL: offer.pool.key}
    unchecked = unchecked_keys(replace(offer, labels=labels))
    requirements = [each for each in template.spec.requirements if each.key not in unchecked]
    open_keys = {r.key: r.values for r in requirements if r.operator == "In" and r.key not in labels}
    if CAPACITY_TYPE not in labels and "on-demand" in open_keys.get(CAPACITY_TYPE, ["on-demand"]):
        open_keys[CAPACITY_TYPE] = ("on-demand",)
    taints = tuple({(each.key, each.effect): each for each in offer.taints + template.spec.taints}.values())
    for values in product(*open_keys.values()) if offer.pool.spec.replicas is None else ():
        chosen = labels | dict(zip(open_keys, values, strict=True))
        if all(each.admits(chosen) for each in requirements):
            yield replace(offer, labels=chosen, taints=taints)
