"""Where each PersistentVolumeClaim can be used, whoever uses it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat, Weight
from podfit.model.keys import by_key
from podfit.model.selectors import format_node_selector
from podfit.model.snapshot import Node, Snapshot
from podfit.rules.absence import absence
from podfit.rules.census import Census, Mask, Topology
from podfit.rules.node_affinity import missing_nodes, selected_nodes, unknown_nodes
from podfit.rules.spare_volumes import (
    Choices,
    VolumeSet,
    by_reach,
    is_large_enough,
    suits,
    volume_sets_for,
)

_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}
MAY_RUN_OUT = Caveat(
    "volumes-may-run-out",
    "podfit does not follow which claim takes which existing volume of the class `{}`, so they may run out "
    "sooner than it counts.",
)


@dataclass(frozen=True)
class Binding:
    """Where one claim can be used."""

    nodes: Mask
    cause: str
    rule: str = "VolumeBinding"
    choices: Choices | None = None
    """Where the claim competes with others for its class's existing volumes."""
    follows: Topology | None = None
    """Where pods share the claim: all go to the domain of the first."""
    caveat: Caveat | None = None


def class_name(claim: api.PersistentVolumeClaim) -> str:
    annotated = claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class")
    return annotated or claim.spec.storage_class_name or ""


class Bindings:
    """Where each volume claim can be used. Get it with `snapshot.derive(Bindings)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.census = snapshot, snapshot.derive(Census)
        self._volumes = snapshot.store.of(api.PersistentVolume)
        self._reaches: dict[api.NodeSelector | None, Mask] = {}

    @cached_method
    def of(self, key: str) -> list[Binding]:
        claim = self.snapshot.volume_claims.get(key)
        if claim is None:
            cause = f"the volume claim `{key}` {absence(self.snapshot, api.PersistentVolumeClaim)}"
            return [self._nowhere(cause, api.PersistentVolumeClaim)]
        if claim.metadata.deletion_timestamp:
            return [self._nowhere(f"the volume claim `{key}` is being deleted")]
        if claim.status.phase == "Lost":
            return [self._nowhere(f"the volume claim `{key}` has lost its volume")]
        completed = (
            "pv.kubernetes.io/bind-completed" in claim.metadata.annotations or claim.status.phase == "Bound"
        )
        if not (claim.spec.volume_name and completed):
            return [self._unbound(claim)]
        volume = self._volumes.get(claim.spec.volume_name)
        if volume is None:
            absent = absence(self.snapshot, api.PersistentVolume)
            cause = f"the volume `{claim.spec.volume_name}` of `{key}` {absent}"
            return [self._nowhere(cause, api.PersistentVolume)]
        return [self._bound(key, volume), self._zoned(key, volume)]

    def _nowhere(self, cause: str, kind: type[api.Object] | None = None) -> Binding:
        """Returns a binding to no node. `kind` is that of the object which is missing, if one is."""
        caveat = None
        if kind and not self.snapshot.store.of(kind):
            text = f"The input has no {kind.__name__}s, so pods that need one fit nowhere."
            caveat = Caveat("missing-volumes", text, Weight.REFUSAL)
        return Binding(~self.census.everywhere.covers, cause, caveat=caveat)

    def _bound(self, key: str, volume: api.PersistentVolume) -> Binding:
        required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
        where = format_node_selector(required) if required else ""
        cause = f"the volume `{volume.key}` of `{key}` can only be used where `{where}`"
        caveat = unknown_nodes(
            f"The node affinity of the volume `{volume.key}` names", missing_nodes(self.census, required)
        )
        return Binding(self._reach(volume), cause, caveat=caveat)

    def _reach(self, volume: api.PersistentVolume) -> Mask:
        """Returns the nodes that reach the volume. The scheduler tests labels alone, so it skips `matchFields`."""
        required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
        terms = required.node_selector_terms if required else ()
        if required is None or any(term.match_fields and not term.match_expressions for term in terms):
            return self.census.everywhere.covers
        if required not in self._reaches:
            by_labels = api.NodeSelector(tuple(api.NodeSelectorTerm(t.match_expressions) for t in terms))
            self._reaches[required] = selected_nodes(self.census, by_labels)
        return self._reaches[required]

    def _zoned(self, key: str, volume: api.PersistentVolume) -> Binding:
        """Binds a volume to the zones in its labels. The scheduler ignores a label with a blank among its zones."""
        labels = volume.metadata.labels
        zones = {k: value for k, value in labels.items() if k in _ZONE_LABELS and all(value.split("__"))}

        def reaches(node: Node) -> bool:
            return node.labels.keys().isdisjoint(_ZONE_LABELS) or all(
                node.labels.get(label, node.labels.get(_ZONE_LABELS[label])) in value.split("__")
                for label, value in zones.items()
            )

        cause = f"the volume `{volume.key}` of `{key}` is in `{', '.join(dict.fromkeys(zones.values()))}`"
        return Binding(self.census.nodes_where(_ZONE_LABELS, reaches), cause, rule="VolumeZone")

    def _unbound(self, claim: api.PersistentVolumeClaim) -> Binding:
        storage_class = self.snapshot.store.of(api.StorageClass).get(class_name(claim))
        if (
            storage_class
            and storage_class.volume_binding_mode == "WaitForFirstConsumer"
            and not claim.spec.volume_name
        ):
            return self._waiting(claim, storage_class)
        store, name = self.snapshot.store, class_name(claim)
        cause = f"the volume claim `{claim.key}` is not bound yet"
        is_hopeless = not (storage_class or self._spare.get(name) or claim.spec.volume_name)
        if is_hopeless:
            absent = absence(self.snapshot, api.StorageClass)
            cause += f", and its class `{name}` {absent}" if name else ", and no class is the default"
        if claim.key in store.of(api.PersistentVolumeClaim) or (is_hopeless and store.of(api.StorageClass)):
            if is_hopeless:
                return self._nowhere(cause, api.StorageClass)
            caveat = Caveat(
                "unbound-volume",
                f"`{claim.key}` is bound before its pods are scheduled. They may fit once that has happened.",
                Weight.REFUSAL,
            )
            return replace(self._nowhere(cause), caveat=caveat)
        return Binding(
            self._provisionable(storage_class) if storage_class else self.census.everywhere.covers,
            f"the class of `{claim.key}` cannot make a volume here",
            caveat=Caveat(
                "future-volume",
                "Volumes that are still to be made before their pods are scheduled are taken to suit any node.",
            ),
        )

    def _waiting(self, claim: api.PersistentVolumeClaim, storage_class: api.StorageClass) -> Binding:
        name = storage_class.key
        provisions = storage_class.provisioner not in ("", "kubernetes.io/no-provisioner")
        made_on = self._provisionable(storage_class) & provisions
        if chosen := claim.metadata.annotations.get("volume.kubernetes.io/selected-node"):
            stale = {chosen} - self.snapshot.node_by_name.keys()
            return Binding(
                made_on & np.array([node.name == chosen for node in self.snapshot.nodes], dtype=np.bool_),
                f"the volume for `{claim.key}` is being made for the node `{chosen}`",
                caveat=unknown_nodes(f"The volume claim `{claim.key}` has selected", stale),
            )
        large = [volume for volume in self._spare.get(name, ()) if is_large_enough(volume, claim)]
        suitable = [volume for volume in large if suits(volume, claim)]
        cause = f"the class `{name}` has no volume for `{claim.key}` here, and cannot make one"
        if provisions and (topologies := _allowed(storage_class)):
            cause = f"the class `{name}` makes volumes only where `{format_node_selector(topologies)}`"
        if promised := next((volume for volume in suitable if volume.spec.claim_ref), None):
            return self._bound(claim.key, promised)
        nodes = np.asarray(np.any([made_on, *map(self._reach, suitable)], axis=0))
        # Where size is all that matters, the scheduler's smallest fit serves as many claims as any choice does.
        is_picky = len(suitable) < sum(volume.spec.claim_ref is None for volume in large)
        caveat = MAY_RUN_OUT.format(name) if (nodes & ~made_on).any() and (provisions or is_picky) else None
        if not provisions:
            choices = frozenset(volume.key for volume in suitable)
            follows = by_reach(self.census, choices, self._reach_of) if self.is_shared(claim.key) else None
            return Binding(nodes, cause, choices=choices, follows=follows, caveat=caveat)
        if not self.is_shared(claim.key):
            return Binding(nodes, cause, caveat=caveat)
        is_exclusive = not {"ReadWriteMany", "ReadOnlyMany"} & set(claim.spec.access_modes)
        caveat = Caveat(
            "future-volume",
            f"Several pods share `{claim.key}`, which has no volume yet. They are taken to "
            f"{'need one node' if is_exclusive else 'reach it from any node'}, though its volume will decide.",
        )
        return Binding(nodes, cause, follows=self.census.each_node if is_exclusive else None, caveat=caveat)

    def is_shared(self, key: str) -> bool:
        return len(self.census.volume_users[key]) > 1

    def _reach_of(self, volume: str) -> Mask:
        return self._reach(self._volumes[volume])

    def _provisionable(self, storage_class: api.StorageClass) -> Mask:
        return selected_nodes(self.census, _allowed(storage_class))

    @cached_property
    def _spare(self) -> dict[str, list[api.PersistentVolume]]:
        available = (volume for volume in self._volumes.values() if volume.status.phase in ("", "Available"))
        lasting = (volume for volume in available if not volume.metadata.deletion_timestamp)
        return by_key(lasting, lambda volume: volume.spec.storage_class_name)

    @cached_property
    def volume_sets(self) -> list[VolumeSet]:
        competing: dict[str, dict[str, Choices]] = defaultdict(dict)
        for key in self.census.volume_users if self._spare else ():
            claim = self.snapshot.volume_claims.get(key)
            if claim and not claim.spec.volume_name and (choices := self.of(key)[0].choices):
                competing[class_name(claim)][key] = choices
        return [
            supply
            for name, claims in competing.items()
            for supply in volume_sets_for(self.census, name, claims, self._reach_of)
        ]


def _allowed(storage_class: api.StorageClass) -> api.NodeSelector | None:
    terms = tuple(
        api.NodeSelectorTerm(
            tuple(api.Requirement(r.key, "In", r.values) for r in term.match_label_expressions)
        )
        for term in storage_class.allowed_topologies
    )
    return api.NodeSelector(terms) if terms else None
