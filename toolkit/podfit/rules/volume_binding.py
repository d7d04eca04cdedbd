"""VolumeBinding and VolumeZone: where a pod's volumes are, or can be made."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podfit.model import api
from podfit.model.quantity import parse_quantity
from podfit.model.selectors import format_node_selector, selector_of, selects
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted
from podfit.rules import smt
from podfit.rules.census import Ints, Mask, Measure
from podfit.rules.node_affinity import selected_nodes, stale_names
from podfit.rules.rule import Batch, Limit, Obstacle, Rule, Turn
from podfit.rules.state import State

_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


@dataclass(frozen=True)
class _Binding:
    """Where one claim can be used."""

    nodes: Mask
    cause: str
    rule: str = "VolumeBinding"
    scarce_class: str | None = None
    """The StorageClass, where the claim must take one of its existing volumes."""
    follows_first_user: bool = False
    caveat: str = ""


def class_name(claim: api.PersistentVolumeClaim) -> str:
    annotated = claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class")
    return annotated or claim.spec.storage_class_name or ""


class VolumeBinding(Rule):
    name = "VolumeBinding"

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._volumes = snapshot.store.of(api.PersistentVolume)
        self._bindings: dict[str, list[_Binding]] = {}
        self._users: dict[str, Measure] = {}
        self._takers: dict[str, tuple[Measure, Ints]] = {}

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.volumes)

    def signature(self, pod: Pod) -> Hashable:
        return tuple(
            (binding.nodes.tobytes(), binding.scarce_class, binding.follows_first_user and key)
            for key, binding in self._of(pod)
        )

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for key, binding in self._of(pod):
            if not binding.nodes[node.index]:
                yield Obstacle(binding.rule, binding.cause, lasting=True)
            elif binding.follows_first_user:
                users = self._users_of(key)
                here = state.tally(users, self.census.each_node).at(node.index)
                if state.tally(users, self.census.everywhere).at(node.index) > here:
                    yield Obstacle(self.name, f"the volume for `{key}` is made on another user's node")
        for storage_class, wanted in self._scarce(pod).items():
            takers, stock = self._stock(storage_class)
            left = stock.item(node.index) - state.tally(takers, self.census.each_node).at(node.index)
            if wanted > left and stock[node.index]:
                cause = f"too few volumes of the class `{storage_class}` are available"
                yield Obstacle(self.name, cause, f"it needs {wanted}, with {counted(left, 'volume')} left")

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        conditions: list[smt.Bool] = []
        for key, binding in self._of(turn.pod):
            conditions.append(bool(binding.nodes[node.index]))
            if binding.follows_first_user:
                users = self._users_of(key)
                here = turn.count(users, self.census.each_node, node.index)
                conditions.append(smt.at_most(turn.count(users, self.census.everywhere, 0), here))
        for storage_class, wanted in self._scarce(turn.pod).items():
            takers, stock = self._stock(storage_class)
            taken = turn.count(takers, self.census.each_node, node.index)
            conditions.append(smt.at_most(taken, stock.item(node.index) - wanted))
        return smt.all_of(conditions)

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        return np.asarray(np.all([binding.nodes for _, binding in self._of(pod)], axis=0))

    def limits(self, batch: Batch) -> Iterable[Limit]:
        for storage_class in sorted({name for pod in batch.pods for name in self._scarce(pod)}):
            takers, stock = self._stock(storage_class)
            room = np.maximum(stock - batch.start.tally(takers, self.census.each_node).counts, 0)
            yield Limit(takers.name, batch.weights(takers), np.arange(len(room)), room)

    def node_likeness(self, batch: Batch) -> Iterable[Sequence[Hashable]]:
        for key in {
            key for pod in batch.pods for key, binding in self._of(pod) if binding.follows_first_user
        }:
            yield batch.start.tally(self._users_of(key), self.census.each_node).counts.tolist()

    def caveats(self, pods: Sequence[Pod]) -> Iterable[str]:
        return (binding.caveat for pod in pods for _, binding in self._of(pod) if binding.caveat)

    def _of(self, pod: Pod) -> Iterator[tuple[str, _Binding]]:
        for key in dict.fromkeys(pod.volumes):
            if key not in self._bindings:
                self._bindings[key] = self._work_out(key)
            yield from ((key, binding) for binding in self._bindings[key])

    def _work_out(self, key: str) -> list[_Binding]:
        claim = self.snapshot.volume_claims.get(key)
        if claim is None:
            return [self._nowhere(f"the volume claim `{key}` does not exist", api.PersistentVolumeClaim)]
        if claim.metadata.deletion_timestamp or claim.status.phase == "Lost":
            return [self._nowhere(f"the volume claim `{key}` is being deleted or has lost its volume")]
        completed = (
            "pv.kubernetes.io/bind-completed" in claim.metadata.annotations or claim.status.phase == "Bound"
        )
        if not (claim.spec.volume_name and completed):
            return [self._unbound(claim)]
        volume = self._volumes.get(claim.spec.volume_name)
        if volume is None:
            cause = f"the volume `{claim.spec.volume_name}` of `{key}` does not exist"
            return [self._nowhere(cause, api.PersistentVolume)]
        return [self._bound(key, volume), self._zoned(key, volume)]

    def _nowhere(self, cause: str, kind: type[api.Object] | None = None) -> _Binding:
        lacking = kind is not None and not self.snapshot.store.of(kind)
        caveat = (
            f"The input has no {kind.__name__}s, so pods that need one fit nowhere."
            if kind and lacking
            else ""
        )
        return _Binding(~self.census.everywhere.covers, cause, caveat=caveat)

    def _bound(self, key: str, volume: api.PersistentVolume) -> _Binding:
        required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
        where = format_node_selector(required) if required else ""
        stale = stale_names(self.census, required)
        return _Binding(
            self._reach(volume),
            f"the volume `{volume.key}` of `{key}` can only be used where `{where}`",
            caveat=stale and f"The node affinity of the volume `{volume.key}` names {stale}.",
        )

    def _reach(self, volume: api.PersistentVolume) -> Mask:
        """The scheduler tests a volume's affinity against labels alone, so it skips `matchFields`."""
        required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
        terms = required.node_selector_terms if required else ()
        if required is None or any(term.match_fields and not term.match_expressions for term in terms):
            return self.census.everywhere.covers
        return selected_nodes(
            self.census, api.NodeSelector(tuple(api.NodeSelectorTerm(t.match_expressions) for t in terms))
        )

    def _zoned(self, key: str, volume: api.PersistentVolume) -> _Binding:
        zones = {label: value for label, value in volume.metadata.labels.items() if label in _ZONE_LABELS}

        def reaches(node: Node) -> bool:
            return node.labels.keys().isdisjoint(_ZONE_LABELS) or all(
                node.labels.get(label, node.labels.get(_ZONE_LABELS[label])) in value.split("__")
                for label, value in zones.items()
            )

        cause = f"the volume `{volume.key}` of `{key}` is in `{', '.join(zones.values())}`"
        return _Binding(self.census.nodes_where(_ZONE_LABELS, reaches), cause, rule="VolumeZone")

    def _unbound(self, claim: api.PersistentVolumeClaim) -> _Binding:
        storage_class = self.snapshot.store.of(api.StorageClass).get(class_name(claim))
        if (
            storage_class
            and storage_class.volume_binding_mode == "WaitForFirstConsumer"
            and not claim.spec.volume_name
        ):
            return self._waiting(claim, storage_class)
        if claim.key in self.snapshot.store.of(api.PersistentVolumeClaim):
            return self._nowhere(f"the volume claim `{claim.key}` is not bound yet", api.StorageClass)
        return _Binding(
            self._provisionable(storage_class) if storage_class else self.census.everywhere.covers,
            f"the class of `{claim.key}` cannot make a volume here",
            caveat="Volumes that are still to be made before their pods are scheduled are taken to suit any node.",
        )

    def _waiting(self, claim: api.PersistentVolumeClaim, storage_class: api.StorageClass) -> _Binding:
        provisions = storage_class.provisioner not in ("", "kubernetes.io/no-provisioner")
        nodes = self._provisionable(storage_class) & provisions
        if chosen := claim.metadata.annotations.get("volume.kubernetes.io/selected-node"):
            nodes &= np.array([node.name == chosen for node in self.snapshot.nodes], dtype=np.bool_)
            return _Binding(nodes, f"the volume for `{claim.key}` is being made for the node `{chosen}`")
        suitable = [volume for volume in self._spare.get(storage_class.key, ()) if _suits(volume, claim)]
        if promised := [volume for volume in suitable if volume.spec.claim_ref]:
            suitable, provisions = promised[:1], False
            nodes = ~self.census.everywhere.covers
        for volume in suitable:
            nodes = nodes | self._reach(volume)
        is_shared = len(self.census.volume_users[claim.key]) > 1
        competes = not (provisions or promised or is_shared)
        return _Binding(
            nodes,
            f"the class `{storage_class.key}` has no volume for `{claim.key}` here, and cannot make one",
            scarce_class=storage_class.key if competes else None,
            follows_first_user=is_shared
            and not {"ReadWriteMany", "ReadOnlyMany"} & set(claim.spec.access_modes),
            caveat=f"Claims compete for the existing volumes of the class `{storage_class.key}` by their number "
            "on each node, not by their sizes."
            if suitable and not promised
            else "",
        )

    def _provisionable(self, storage_class: api.StorageClass) -> Mask:
        terms = tuple(
            api.NodeSelectorTerm(
                tuple(api.Requirement(r.key, "In", r.values) for r in term.match_label_expressions)
            )
            for term in storage_class.allowed_topologies
        )
        return selected_nodes(self.census, api.NodeSelector(terms) if terms else None)

    @cached_property
    def _spare(self) -> dict[str, list[api.PersistentVolume]]:
        spare: dict[str, list[api.PersistentVolume]] = {}
        for volume in self._volumes.values():
            if volume.status.phase in ("", "Available") and not volume.metadata.deletion_timestamp:
                spare.setdefault(volume.spec.storage_class_name, []).append(volume)
        return spare

    def _scarce(self, pod: Pod) -> Counter[str]:
        return Counter(binding.scarce_class for _, binding in self._of(pod) if binding.scarce_class)

    def _stock(self, storage_class: str) -> tuple[Measure, Ints]:
        if storage_class not in self._takers:
            stock, name = self.census.zeros(), f"volumes of {storage_class}"
            for volume in self._spare.get(storage_class, ()):
                stock += self._reach(volume) & (volume.spec.claim_ref is None)
            takers = Measure(
                name, lambda p: self._scarce(p)[storage_class], self.census.zeros(), counts_nominees=False
            )
            self._takers[storage_class] = takers, stock
        return self._takers[storage_class]

    def _users_of(self, key: str) -> Measure:
        if key not in self._users:
            self._users[key] = Measure(
                f"new users of {key}", lambda p: int(key in p.volumes), self.census.zeros()
            )
        return self._users[key]


def _suits(volume: api.PersistentVolume, claim: api.PersistentVolumeClaim) -> bool:
    have, want, owner = volume.spec, claim.spec, volume.spec.claim_ref
    if parse_quantity(have.capacity.get("storage", 0)) < parse_quantity(
        want.resources.requests.get("storage", 0)
    ):
        return False
    if have.volume_mode != want.volume_mode:
        return False
    if owner:
        return f"{owner.namespace}/{owner.name}" == claim.key
    wanted = want.selector is None or selects(selector_of(want.selector), volume.metadata.labels)
    return wanted and set(want.access_modes) <= set(have.access_modes)
