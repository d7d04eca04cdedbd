"""A cluster as the scheduler sees it: workloads have become pods, and templates have become claims."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

from msgspec import structs

from podfit.model import api
from podfit.model.caveats import Caveat, arranged
from podfit.model.groups import Group, GroupSpec, assembled
from podfit.model.profile import PodQuery, Profile
from podfit.model.requests import node_allocatable
from podfit.model.selectors import selects
from podfit.model.store import Store
from podfit.model.taints import Taint, node_taints

PodState = Literal["running", "pending", "held", "terminating", "ended"]
HOLDING_ROOM = ("running", "terminating")
Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    index: int
    """Its place in `Snapshot.nodes`."""
    name: str
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    taints: tuple[Taint, ...]
    source: api.Node


def nodes_of(store: Store, earlier: Mapping[str, Node] = {}) -> tuple[Node, ...]:
    """Returns the nodes, sorted by name. An `earlier` node is reused if its object is the same."""
    nodes = []
    for index, (name, source) in enumerate(sorted(store.of(api.Node).items())):
        node = earlier.get(name)
        if node is None or node.source is not source:
            node = Node(
                index, name, source.metadata.labels, node_allocatable(source), node_taints(source), source
            )
        nodes.append(node if node.index == index else replace(node, index=index))
    return tuple(nodes)


@dataclass(frozen=True, eq=False, slots=True)
class Pod:
    name: str
    """Its name is spelt `namespace/name`."""
    state: PodState
    profile: Profile
    source: api.Pod
    """The object after admission. That of a replica which its workload lacks is made from the template."""
    node: str | None = None
    nominated: str | None = None
    workload: str | None = None
    """The topmost controller, in the input or not, as `namespace/kind/name` with the kind in lower case."""
    claims: tuple[str, ...] = ()
    """ResourceClaims, as keys of `Snapshot.claims`. A key that is not there is a missing claim."""
    volumes: tuple[str, ...] = ()
    """PersistentVolumeClaims, as keys of `Snapshot.volume_claims`, likewise."""
    planned: bool = False
    """Whether it is a replica that does not exist yet."""
    held_by: str = ""
    """Why it is held, in words."""
    owners: tuple[str, ...] = ()
    """Every controller above it, nearest first, spelt like `workload`."""
    is_daemon: bool = False
    """Whether its controller runs a pod on each node."""
    groups: tuple[GroupSpec, ...] = ()
    """The groups that it is in, from the outside in. A pod that has ended or is terminating is in none."""
    group_claims: tuple[str, ...] = ()
    """Those of `claims` that its PodGroup has made from templates, for all its pods to share."""

    @property
    def holds_room(self) -> bool:
        return self.node is not None and self.state in HOLDING_ROOM

    @property
    def is_mirror(self) -> bool:
        return "kubernetes.io/config.mirror" in self.source.metadata.annotations


@dataclass(frozen=True, eq=False)
class Snapshot:
    store: Store
    nodes: tuple[Node, ...]
    pods: Mapping[str, Pod]
    claims: Mapping[str, api.ResourceClaim]
    """The claims of the input, and those that templates will make."""
    volume_claims: Mapping[str, api.PersistentVolumeClaim]
    gaps: tuple[Caveat, ...] = ()
    """The store's caveats, and those found while making the pods: one for each code, the weightiest first."""
    _derived: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "gaps", arranged(self.gaps))

    def derive(self, build: Callable[["Snapshot"], Derived]) -> Derived:
        """Returns `build(self)`, which is worked out once. Later layers keep their indexes here."""
        if build not in self._derived:
            # If two threads build it at once, both must go on with the same one.
            self._derived.setdefault(build, build(self))
        return cast("Derived", self._derived[build])

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.store, self.nodes, self.pods, self.claims, self.volume_claims, self.gaps)

    @cached_property
    def node_by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def waiting(self) -> tuple[Pod, ...]:
        """The pending and the held pods."""
        return tuple(pod for pod in self.pods.values() if pod.state in ("pending", "held"))

    @cached_property
    def pending(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.waiting if pod.state == "pending")

    @cached_property
    def residents(self) -> tuple[list[Pod], ...]:
        """For each node, the pods that hold room on it."""
        by_node: dict[str | None, list[Pod]] = defaultdict(list)
        for pod in self.pods.values():
            if pod.state in HOLDING_ROOM:
                by_node[pod.node].append(pod)
        return tuple(by_node[node.name] for node in self.nodes)

    @cached_property
    def groups(self) -> Mapping[str, Group]:
        """The outermost groups by name. They share no pod, and follow from each pod's `groups`."""
        return assembled((key, pod.groups) for key, pod in self.pods.items() if pod.groups)

    def with_requests(
        self, claims: Iterable[str], change: Callable[[api.DeviceRequest], api.DeviceRequest]
    ) -> "Snapshot":
        """Returns the snapshot in which each device request of these claims is changed. The store stays as it is."""
        changed = {}
        for key in self.claims.keys() & claims:
            devices = self.claims[key].spec.devices
            spec = api.ResourceClaimSpec(
                structs.replace(devices, requests=tuple(map(change, devices.requests)))
            )
            changed[key] = structs.replace(self.claims[key], spec=spec)
        return replace(self, claims={**self.claims, **changed}) if changed else self

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self.store.of(api.Namespace).get(name)
        return {"kubernetes.io/metadata.name": name, **(namespace.metadata.labels if namespace else {})}

    def query_matches(self, query: PodQuery, profile: Profile) -> bool:
        if query.selector is None or not selects(query.selector, profile.labels):
            return False
        return profile.namespace in query.namespaces or (
            query.namespace_selector is not None
            and selects(query.namespace_selector, self.namespace_labels(profile.namespace))
        )
