"""What can be bought: each type of node, in each NodePool and zone that it can have."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, filterfalse, product

from msgspec import structs

from podfit.asking.staying import runs_control_plane
from podfit.devices.gpus import gpus_in
from podfit.edits.growing import copied_node, copied_pod, fittings, fixtures
from podfit.model import api
from podfit.model.keys import by_key
from podfit.model.quantity import millis, scheduler_units
from podfit.model.requests import pod_requests
from podfit.model.selectors import equalities
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import barring, node_taints
from podfit.read.tables.catalog import ARCH_LABEL, Listing
from podfit.views.nodes.pools import POOL_LABELS, ZONE_LABELS, pool_of, zone_of
from podfit.views.nodes.usage import usage_of
from podfit.workloads.kinds import daemons_of
from podfit.workloads.node_pools import POOL_LABEL, NodePool, NodeRequirement

TYPE_LABEL, HOSTNAME = "node.kubernetes.io/instance-type", "kubernetes.io/hostname"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
_OWN_NAME = "\0"
"""Stands for the node's name in the labels of an offer."""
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
    stated: Collection[str] = ()
    """The labels that the catalog gives. The price holds only for those."""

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
        kinds = _distinct_offers(snapshot, workers)
        types = [(replace(o, pool=pools.get(o.labels.get(POOL_LABEL, ""))), "") for o in kinds]
    else:
        names = {each.node.key for each in listings}
        models = by_key(
            _distinct_offers(snapshot, [n for n in workers if _type_of(n) in names]), lambda o: o.type
        )
        types = [
            (_listed(snapshot, each, pool, like), each.zone or _zone_label(each))
            for each in listings
            for pool in pools.values() or [None]
            for like in _models_for(pool, models.get(each.node.key, []))
        ]
    placed = (
        _in_zone(offer, zone, zones.get(zone, {}))
        for offer, only in types
        for zone in ([only] if only else [*zones] if listings or offer.zone else []) or [""]
    )
    selected = snapshot.derive(_selected_by_pods) if pools else {}
    return sorted((offer for each in placed for offer in _in_pool(each, selected)), key=_rank)


def used_of_limits(snapshot: Snapshot) -> dict[tuple[str, str], tuple[int, int]]:
    """Returns what today's nodes use and the limit, by NodePool and resource."""
    found = {}
    for name, pool in snapshot.store.of(NodePool).items():
        members = [_like(node) for node in snapshot.nodes if node.labels.get(POOL_LABEL) == name]
        for resource, limit in pool.spec.limits.items():
            used = sum(each.use(resource) for each in members)
            found[name, resource] = used, scheduler_units(resource, millis(limit))
    return found


def room_in_pools(snapshot: Snapshot) -> dict[tuple[str, str], int]:
    return {key: max(limit - used, 0) for key, (used, limit) in used_of_limits(snapshot).items()}


def unchecked_keys(offer: Offer) -> set[str]:
    """Returns the labels by which the offer's NodePool selects machines, and which the offer does not have."""
    requirements = offer.pool.node_template.spec.requirements if offer.pool else ()
    keys = {each.key for each in requirements if _OF_THE_MACHINE.search(each.key)}
    return keys - offer.labels.keys()


def selected_labels(specs: Iterable[api.PodSpec]) -> dict[str, set[str]]:
    """Returns the node labels by which these pods select or spread, each with the values that they name."""
    found: dict[str, set[str]] = defaultdict(set)
    for spec in specs:
        required = spec.affinity.node_affinity.required
        terms = required.node_selector_terms if required else ()
        for each in chain(equalities(spec.node_selector), *(term.match_expressions for term in terms)):
            found[each.key].update(each.values)
        for spread in spec.topology_spread_constraints:
            if spread.when_unsatisfiable == "DoNotSchedule":
                found.setdefault(spread.topology_key, set())
    return dict(found)


def _selected_by_pods(snapshot: Snapshot) -> dict[str, set[str]]:
    profiles = {pod.profile for pod in snapshot.pods.values() if not pod.is_daemon}
    return selected_labels(profile.spec for profile in profiles)


def _workers(snapshot: Snapshot) -> list[Node]:
    return [node for node in snapshot.nodes if not runs_control_plane(node)]


def _only_architecture(snapshot: Snapshot) -> dict[str, str]:
    """Returns the label if all workers share it. DaemonSets select by it, so a node without it would seem emptier."""
    found = {node.labels.get(ARCH_LABEL, "") for node in _workers(snapshot)} - {""}
    return {ARCH_LABEL: found.pop()} if len(found) == 1 else {}


def _daemon_labels(snapshot: Snapshot) -> dict[bool, dict[str, str]]:
    """Returns the labels that only DaemonSets select and that all workers share, for those with GPUs and without.

    An operator puts such labels on each node that joins, as NVIDIA's does, so a catalog does not list them.
    """
    specs = (each.spec for daemon in daemons_of(snapshot.store) for each in daemon.templates().values())
    keys = set(filterfalse(_OF_THE_MACHINE.search, selected_labels(specs))).difference(_GROUP_LABELS)
    if not (keys and (keys := keys - snapshot.derive(_selected_by_pods).keys())):
        return {}
    alike = by_key(_workers(snapshot), lambda node: bool(usage_of(snapshot, node).gpus))
    return {
        has_gpus: {
            key: value
            for key, value in first.labels.items()
            if key in keys and all(node.labels.get(key) == value for node in others)
        }
        for has_gpus, (first, *others) in alike.items()
    }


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


def _distinct_offers(snapshot: Snapshot, nodes: Sequence[Node]) -> list[Offer]:
    return list({_signature(snapshot, each): each for each in map(_like, reversed(nodes))}.values())


def _models_for(pool: NodePool | None, kinds: Sequence[Offer]) -> Sequence[Offer | None]:
    """Returns which of a type's kinds of node a new one may copy: each of its own pool, or else any one."""
    own = [each for each in kinds if pool is None or each.labels.get(POOL_LABEL) == pool.key]
    return own or kinds[-1:] or [None]


def _signature(snapshot: Snapshot, offer: Offer) -> Hashable:
    """Returns a value that two nodes share if their copies differ in nothing but names and serial numbers."""
    labels, room = sorted(offer.labels.items()), sorted(offer.allocatable.items())
    return repr([labels, room, offer.taints, fitted(snapshot, offer)])


def fitted(snapshot: Snapshot, offer: Offer) -> str:
    """Describes the devices, volume limits and static pods that come with a new node."""
    parts: list[object] = []
    for each in offer.objects(snapshot, ["any"]):
        if isinstance(each, api.ResourceSlice):
            for device in each.spec.devices:
                kept = {key: value for key, value in device.attributes.items() if "uuid" not in key.lower()}
                parts += [each.spec.driver, structs.replace(device, attributes=kept)]
        elif isinstance(each, api.Pod):
            parts += [each.key, sorted(pod_requests(each.spec).items())]
        else:
            parts.append(each.spec if isinstance(each, api.CSINode) else each.key)
    return repr(parts)


def _listed(snapshot: Snapshot, listing: Listing, pool: NodePool | None, like: Offer | None) -> Offer:
    """Makes an offer of a catalog's row. The cluster's node of that type, if any, supplies what the row lacks."""
    node, model = listing.node, like.model if like else None
    labels = {"kubernetes.io/os": "linux", TYPE_LABEL: node.key} | snapshot.derive(_only_architecture)
    room, taints = node.status.allocatable, node.spec.taints
    if like and model:
        home = snapshot.store.of(NodePool).get(model.labels.get(POOL_LABEL, ""))
        if pool is None or home is pool:
            labels, taints = labels | dict(like.labels), tuple(dict.fromkeys(taints + like.taints))
        else:
            foreign = {*_GROUP_LABELS, CAPACITY_TYPE, *(_set_by(home) if home else ())}
            labels |= {key: value for key, value in like.labels.items() if key not in foreign}
        # GPUs that the real node serves through DRA or MIG must not be counted a second time.
        has_gpus = usage_of(snapshot, model).gpus
        room = dict(like.allocatable) | {r: n for r, n in room.items() if not (has_gpus and gpus_in({r: 1}))}
    else:
        labels |= snapshot.derive(_daemon_labels).get(
            bool(gpus_in({r: millis(n) for r, n in room.items()})), {}
        )
    labels |= node.metadata.labels | {HOSTNAME: _OWN_NAME}
    return Offer(node.key, listing.price, labels, room, taints, model, pool, node.metadata.labels)


def _set_by(pool: NodePool) -> list[str]:
    template = pool.node_template
    required = (each.key for each in template.spec.requirements if each.operator != "DoesNotExist")
    return [*template.metadata.labels, *filterfalse(_OF_THE_MACHINE.search, required)]


def _zones(snapshot: Snapshot, pools: Iterable[NodePool]) -> dict[str, dict[str, str]]:
    """Returns the zones that nodes or NodePools name, each with its nodes' labels for the zone and the region."""
    zones: dict[str, dict[str, str]] = defaultdict(dict)
    for node in filter(zone_of, snapshot.nodes):
        zones[zone_of(node)] |= {
            key: value for key, value in node.labels.items() if _ZONAL.search(key) or key.endswith("/region")
        }
    for each in (requirement for pool in pools for requirement in pool.node_template.spec.requirements):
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


def _in_pool(offer: Offer, selected: Mapping[str, set[str]]) -> Iterator[Offer]:
    """Yields the offer with each set of labels that its NodePool may give it. A static pool adds no node."""
    if offer.pool is None:
        yield offer
        return
    template = offer.pool.node_template
    labels = {**offer.labels, **template.metadata.labels, POOL_LABEL: offer.pool.key}
    unchecked = unchecked_keys(replace(offer, labels=labels))
    requirements = [each for each in template.spec.requirements if each.key not in unchecked]
    fixed = {*template.metadata.labels, *offer.stated, POOL_LABEL}
    open_keys = {
        key: _values(key, labels.get(key), requirements, selected.get(key))
        for key in (*_set_by(offer.pool), CAPACITY_TYPE)
        if key not in fixed and (key not in labels or key in selected)
    }
    taints = tuple({(each.key, each.effect): each for each in offer.taints + template.spec.taints}.values())
    for values in product(*open_keys.values()) if offer.pool.spec.replicas is None else ():
        chosen = labels | dict(zip(open_keys, values, strict=True))
        if all(each.admits(chosen) for each in requirements):
            yield replace(offer, labels=chosen, taints=taints)


def _values(
    key: str, copied: str | None, requirements: Sequence[NodeRequirement], selected: set[str] | None
) -> list[str]:
    """Returns the values that a NodePool may give a label. Where it lists none, it takes what a pod asks for."""
    own = [each for each in requirements if each.key == key]
    usual = ("on-demand", "spot") if key == CAPACITY_TYPE else ()
    named = [copied, *usual, *(value for each in own for value in each.values), *sorted(selected or ())]
    values = [v for v in dict.fromkeys(named) if v and all(each.admits({key: v}) for each in own)]
    return (values[:1] if usual and selected is None else values) or ["any"]
