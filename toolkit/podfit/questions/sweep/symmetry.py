"""Groups of nodes that can change places, with all that is on them, and leave the cluster as it was.

A group's form is its nodes, slices, pods and claims with numbers in place of their own names. If two groups
have the same form, and nothing else in the cluster has one of those names, then swapping the names maps the
cluster to itself, and the loss of one group to the loss of the other. Whatever is not known here to be a name,
or to be unread, stays in the form as it is: a new field can only make fewer groups alike.

`solve.core.symmetry` cannot serve here. It compares nodes for one set of pods, while a shared row must also hold for
what controllers and edits do, and needs the renaming itself to put its sentences into another group's names.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from podfit.devices.cel import compiled
from podfit.model import api
from podfit.model.selectors import only_node
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.views.nodes.pools import POOL_LABELS
from podfit.workloads.kinds import KINDS
from podfit.workloads.templates import target_node

_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')
_BETWEEN_WORDS = re.compile(r"[^\w.-]+|__")
_EXPRESSION = re.compile(r'"expression":("(?:[^"\\]|\\.)*")')
_COMPARED_KEY = re.compile(r'"key":"([^"]*)","operator":"(?:Gt|Lt)"')
_TOPOLOGY_PREFIXES = ("topology.kubernetes.io/", "failure-domain.beta.kubernetes.io/")
_MIRROR = "kubernetes.io/config.mirror"


class Name(NamedTuple):
    kind: str
    scope: str
    """A namespace, a label's key, a driver or a pool."""
    text: str


class Form(NamedTuple):
    shape: bytes
    names: list[Name]
    """In the order of their numbers."""


def forms_of(
    snapshots: Sequence[Snapshot], groups: Mapping[str, Sequence[str]], asked: Any
) -> dict[str, Form]:
    """Returns the form of each group whose names occur neither elsewhere in the cluster nor in `asked`.

    One renaming serves all of the snapshots.
    """
    grouped = {name for names in groups.values() for name in names}
    others = sorted({node.name for snapshot in snapshots for node in snapshot.nodes} - grouped)
    members = [*groups.values(), *([name] for name in others)]
    homes = {name: number for number, names in enumerate(members) for name in names}
    reading, parts = _Reading(snapshots, homes, asked), [_Parts(snapshot, homes) for snapshot in snapshots]
    forms = [_form(names, parts, reading) for names in members]

    rest = msgspec.json.encode([asked, *(part.rest() for part in parts)])
    mentioned = words_in(_texts(b"".join([rest, *{form.shape for form in forms}]).decode()))
    owners = Counter(name for form in forms for name in form.names)
    return {
        value: form
        for value, form in zip(groups, forms, strict=False)
        # A device's name means nothing without its pool's.
        if all(owners[n] == 1 and (n.kind == "device" or n.text not in mentioned) for n in form.names)
    }


def words_in(texts: Iterable[str]) -> set[str]:
    """Returns each text whole, and each word in it that could be a name."""
    whole = set(texts)
    return whole | {word.strip(".") for text in whole for word in _BETWEEN_WORDS.split(text)}


def _texts(json: str) -> list[str]:
    return msgspec.json.decode(f"[{','.join(set(_TEXT.findall(json)))}]", type=list[str])


class _Reading:
    """Which labels, attributes and device names anything could read."""

    def __init__(self, snapshots: Sequence[Snapshot], homes: Mapping[str, int], asked: Any) -> None:
        readers: list[Any] = [asked]
        self._carriers: dict[tuple[str, str], set[int]] = defaultdict(set)
        self.named_devices: set[str | None] = set()
        for snapshot in snapshots:
            store = snapshot.store
            readers += (profile.spec for profile in {pod.profile for pod in snapshot.pods.values()})
            readers += {spec.topology_key for pod in snapshot.pods.values() for spec in pod.groups}
            readers += (o for o in store if not isinstance(o, api.Node | api.Pod | api.ResourceSlice))
            for piece in store.of(api.ResourceSlice).values():
                selectors = [piece.spec.node_selector, *(each.node_selector for each in piece.spec.devices)]
                readers += filter(None, selectors)
            for node in snapshot.nodes:
                for label in node.labels.items():
                    self._carriers[label].add(homes[node.name])
            rules = (rule.spec.device_selector for rule in store.of(api.DeviceTaintRule).values())
            self.named_devices |= {selector.device for selector in rules if selector}
        json = msgspec.json.encode(readers).decode()
        self._texts = set(_texts(json))
        self._identifiers = {word for text in self._texts for word in re.findall(r"\w+", text)}
        self._compared = set(_COMPARED_KEY.findall(json))
        expressions = _texts("".join(_EXPRESSION.findall(json)))
        self._reads_any_attribute = any(compiled(expression).reads_all for expression in expressions)

    def reads_label(self, key: str) -> bool:
        """Volumes read zones under either spelling, and explanations name pools."""
        return key in self._texts or key in POOL_LABELS or key.startswith(_TOPOLOGY_PREFIXES)

    def is_name(self, key: str, value: str) -> bool:
        """Says whether the value only tells which group this is, as a hostname does."""
        return len(self._carriers[key, value]) == 1 and key not in self._compared

    def reads_attribute(self, name: str) -> bool:
        words = re.findall(r"\w+", name.rpartition("/")[2])
        return self._reads_any_attribute or self._identifiers.issuperset(words)


class _Parts:
    """One snapshot's objects, by the node that they belong to."""

    def __init__(self, snapshot: Snapshot, homes: Mapping[str, int]) -> None:
        self.snapshot = snapshot
        self.pods: dict[str, list[Pod]] = defaultdict(list)
        self.slices: dict[str, list[api.ResourceSlice]] = defaultdict(list)
        self.wide_pools: list[tuple[str, str]] = []
        self._loose: list[Any] = []
        users: dict[str, set[int | None]] = defaultdict(set)
        for pod in snapshot.pods.values():
            node = (target_node(pod.source.spec) if pod.is_daemon else pod.node) or ""
            is_tied = node in snapshot.node_by_name and not self._goes_by_name(pod)
            if is_tied:
                self.pods[node].append(pod)
            else:
                self._loose.append(pod.source)
            for key in pod.claims:
                users[key].add(homes[node] if is_tied else None)
        self.own_claims = {
            key
            for key, found in users.items()
            if len(found) == 1 and None not in found and key in snapshot.claims
        }
        pieces = snapshot.store.of(api.ResourceSlice).values()
        for piece in sorted(pieces, key=lambda each: (each.spec.driver, each.spec.pool.name, each.key)):
            if piece.spec.node_name in snapshot.node_by_name:
                self.slices[piece.spec.node_name].append(piece)
            else:
                self._loose.append(piece)
                self.wide_pools.append((piece.spec.driver, piece.spec.pool.name))

    def _goes_by_name(self, pod: Pod) -> bool:
        """Says whether a controller derives something from the pod's name, or a quota takes pods in name order."""
        store, stem = self.snapshot.store, pod.name.rpartition("-")[0]
        return (
            any(kind.stable_names and stem in store.of(kind) for kind in KINDS)
            or stem.endswith("-new")
            or any(volume.ephemeral for volume in pod.source.spec.volumes)
            or (pod.planned and bool(store.of(api.ResourceQuota)))
        )

    def rest(self) -> list[Any]:
        """Lists the objects that are in no group's form."""
        snapshot = self.snapshot
        tied = api.Node | api.Pod | api.ResourceSlice | api.ResourceClaim | api.CSINode
        return [
            *self._loose,
            *(obj for obj in snapshot.store if not isinstance(obj, tied)),
            *(claim for key, claim in snapshot.claims.items() if key not in self.own_claims),
            *map(str, snapshot.store.gaps),
        ]


def _form(members: Sequence[str], parts: Sequence[_Parts], reading: _Reading) -> Form:
    numbers: dict[Name, int] = {}
    shapes = []
    for part in parts:
        nodes = [node for name in members if (node := part.snapshot.node_by_name.get(name))]
        blind = _Writer(part, reading, nodes, lambda _: 0)
        writer = _Writer(part, reading, nodes, lambda name: numbers.setdefault(name, len(numbers)))
        # Any order is sound. This one makes groups that are alike come out the same.
        pods = {node: _in_order(part.pods[node.name], blind.pod) for node in nodes}
        nodes = _in_order(nodes, lambda node: blind.node(node, pods[node]))  # noqa: B023
        shapes.append([writer.node(node, pods[node]) for node in nodes])
    return Form(_encoded(shapes), list(numbers))


def _in_order(items: list[Any], shape: Callable[[Any], Any]) -> list[Any]:
    return sorted(items, key=lambda item: _encoded(shape(item))) if len(items) > 1 else items


def _encoded(shape: Any) -> bytes:
    return msgspec.json.encode(shape, order="deterministic")


class _Writer:
    """Writes a group's objects with numbers for its own names. The result is for encoding only."""

    def __init__(
        self, part: _Parts, reading: _Reading, nodes: Sequence[Node], number: Callable[[Name], int]
    ) -> None:
        self._part, self._reading, self._number = part, reading, number
        pods = [pod for node in nodes for pod in part.pods[node.name]]
        pieces = [piece.spec for node in nodes for piece in part.slices[node.name]]
        claims = (key.partition("/") for pod in pods for key in pod.claims if key in part.own_claims)
        self._own = {
            *(Name("node", "", node.name) for node in nodes),
            *(Name("pod", pod.profile.namespace, pod.source.metadata.name) for pod in pods),
            *(Name("claim", namespace, name) for namespace, _, name in claims),
            *(Name("pool", piece.driver, piece.pool.name) for piece in pieces),
            *(
                Name("device", f"{piece.driver}/{piece.pool.name}", device.name)
                for piece in pieces
                for device in piece.devices
                if device.name not in reading.named_devices
            ),
        }

    def _name(self, kind: str, scope: str, text: str | None) -> Any:
        name = Name(kind, scope, text or "")
        return self._number(name) if name in self._own else text

    def node(self, node: Node, pods: Sequence[Pod]) -> Any:
        source, report = node.source, self._part.snapshot.store.of(api.CSINode).get(node.name)
        return (
            replace(self._metadata(source, "node"), labels=dict(self._labels(node))),
            api.NodeSpec(
                tuple(replace(t, time_added=None) for t in source.spec.taints),
                bool(source.spec.unschedulable),
            ),
            replace(source.status, conditions=_undated(source.status.conditions)),
            report and report.spec,
            [self.pod(pod) for pod in pods],
            [self._slice(piece.spec) for piece in self._part.slices[node.name]],
        )

    def _labels(self, node: Node) -> Iterator[tuple[str, Any]]:
        for key, value in sorted(node.labels.items()):
            if not self._reading.reads_label(key):
                yield key, None
            elif self._reading.is_name(key, value):
                yield key, self._number(Name("label", key, value))
            else:
                yield key, value

    def _metadata(self, obj: api.Object, kind: str) -> api.Metadata:
        metadata, namespace = obj.metadata, obj.metadata.namespace
        owners = tuple(
            replace(
                owner,
                name=self._name(owner.kind.lower(), "" if owner.kind == "Node" else namespace, owner.name),
                uid="",
            )
            for owner in metadata.owner_references
        )
        return replace(
            metadata,
            name=self._name(kind, namespace, metadata.name),
            uid=metadata.uid and "?",
            annotations={key: "" if key == _MIRROR else value for key, value in metadata.annotations.items()},
            owner_references=owners,
            # A Deployment without its ReplicaSets goes by its newest pod, and a terminating one does not come back.
            creation_timestamp=metadata.deletion_timestamp and metadata.creation_timestamp,
        )

    def pod(self, pod: Pod) -> Any:
        spec, status, namespace = pod.source.spec, pod.source.status, pod.profile.namespace
        nodes, extended = spec.affinity.node_affinity, status.extended_resource_claim_status

        def entries(given: Iterable[api.PodClaim]) -> tuple[api.PodClaim, ...]:
            return tuple(
                replace(each, resource_claim_name=self._name("claim", namespace, each.resource_claim_name))
                for each in given
            )

        return (
            self._metadata(pod.source, "pod"),
            (
                pod.state,
                pod.planned,
                pod.held_by,
                pod.groups,
                [o for o in pod.owners if o.split("/")[1] != "node"],
            ),
            replace(
                spec,
                node_name=self._name("node", "", spec.node_name),
                affinity=replace(
                    spec.affinity, node_affinity=replace(nodes, required=self._where(nodes.required))
                ),
                volumes=tuple(replace(volume, name="") for volume in spec.volumes),
                resource_claims=entries(spec.resource_claims),
            ),
            replace(
                status,
                start_time=None,
                conditions=_undated(status.conditions),
                resource_claim_statuses=entries(status.resource_claim_statuses),
                extended_resource_claim_status=None,
            ),
            extended and self._name("claim", namespace, extended.resource_claim_name),
            [self._claim(key) if key in self._part.own_claims else key for key in pod.claims],
        )

    def _where(self, selector: api.NodeSelector | None) -> Any:
        """Returns the selector, or the node's name if it selects one by name, as DaemonSet pods and allocations do."""
        terms = selector.node_selector_terms if selector else ()
        names = [name for term in terms for field in term.match_fields for name in field.values]
        return self._name("node", "", names[0]) if names and selector == only_node(names[0]) else selector

    def _claim(self, key: str) -> Any:
        claim = self._part.snapshot.claims[key]
        allocation, namespace = claim.status.allocation, claim.metadata.namespace
        held = [
            replace(
                each,
                pool=self._name("pool", each.driver, each.pool),
                device=self._name("device", f"{each.driver}/{each.pool}", each.device),
            )
            for each in (allocation.devices.results if allocation else ())
        ]
        users = [
            (
                each.resource,
                self._name("pod", namespace, each.name) if each.resource in ("pods", "") else each.name,
            )
            for each in claim.status.reserved_for
        ]
        where = allocation and [self._where(allocation.node_selector)]
        return self._metadata(claim, "claim"), claim.spec, held, where, users

    def _slice(self, spec: api.ResourceSliceSpec) -> Any:
        scope = f"{spec.driver}/{spec.pool.name}"
        # The allocator tries pools and devices in order, so only equal neighbours can change places.
        runs = [
            (shape, sorted((self._name("device", scope, device.name) for device in run), key=str))
            for shape, run in groupby(spec.devices, self._device)
        ]
        pool = replace(spec.pool, name=self._name("pool", spec.driver, spec.pool.name))
        turn = bisect(self._part.wide_pools, (spec.driver, spec.pool.name))
        return replace(spec, pool=pool, node_name="", devices=()), turn, runs

    def _device(self, device: api.Device) -> api.Device:
        return replace(
            device,
            name=device.name if device.name in self._reading.named_devices else "",
            attributes={k: v for k, v in device.attributes.items() if self._reading.reads_attribute(k)},
        )


def _undated(conditions: Iterable[api.Condition]) -> tuple[api.Condition, ...]:
    return tuple(replace(condition, last_transition_time=None) for condition in conditions)
