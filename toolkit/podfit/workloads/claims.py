"""The ResourceClaims and PersistentVolumeClaims of each pod, made from templates where they do not exist."""

from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from podfit.model import api
from podfit.model.naming import reference_to, unused
from podfit.model.store import Store
from podfit.workloads.adapter import Workload
from podfit.workloads.groups.upstream import PodGroup, pod_group_name

POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def released(claim: api.ResourceClaim, gone: Container[str]) -> api.ResourceClaim:
    """Returns the claim without these pods' reservations, and without its devices if no one else uses it."""
    namespace, before = claim.metadata.namespace, claim.status.reserved_for
    left = [
        user for user in before if user.resource not in ("pods", "") or f"{namespace}/{user.name}" not in gone
    ]
    if len(left) == len(before):
        return claim
    return replace(
        claim, status=replace(claim.status, reserved_for=tuple(left)) if left else api.ResourceClaimStatus()
    )


def is_manifest(claim: api.ResourceClaim | api.PersistentVolumeClaim) -> bool:
    """Says whether the API server has yet to create the claim. One that is allocated or bound exists."""
    if isinstance(claim, api.ResourceClaim):
        return not (claim.metadata.uid or claim.status.allocation)
    return not (claim.metadata.uid or claim.status.phase or claim.spec.volume_name)


class DeviceClaims:
    def __init__(self, store: Store) -> None:
        self.claims = dict(store.of(api.ResourceClaim))
        self.of_groups: set[str] = set()
        """The claims that were made from a template for a whole group."""
        self._groups = store.of(PodGroup)
        self._shared: dict[tuple[str, str], str] = {}
        self._templates = store.of(api.ResourceClaimTemplate)
        self._made_for = {
            (claim.metadata.namespace, owner.name, claim.metadata.annotations[POD_CLAIM_NAME]): key
            for key, claim in self.claims.items()
            if POD_CLAIM_NAME in claim.metadata.annotations and (owner := claim.metadata.controller)
        }

    def of(self, pod: api.Pod, owner: Workload | None, *, waiting: bool) -> tuple[str, ...]:
        """Returns the keys of the pod's claims. Those that a waiting pod lacks are made."""
        extended = pod.status.extended_resource_claim_status
        if not (pod.spec.resource_claims or extended):
            return ()
        keys = [key for entry in pod.spec.resource_claims if (key := self._key(pod, owner, entry, waiting))]
        if extended and not waiting:
            keys.append(f"{pod.metadata.namespace}/{extended.resource_claim_name}")
        return tuple(dict.fromkeys(keys))

    def _key(self, pod: api.Pod, owner: Workload | None, entry: api.PodClaim, waiting: bool) -> str | None:
        namespace = pod.metadata.namespace
        if entry.resource_claim_name:
            return f"{namespace}/{entry.resource_claim_name}"
        status = next((each for each in pod.status.resource_claim_statuses if each.name == entry.name), None)
        if status and status.resource_claim_name is None:
            return None  # The controller found that no claim is needed.
        if group := self._group_sharing(pod, owner, entry):
            return self._group_key(group, entry, status)
        # A new replica may have the name of an old pod, whose claim is not its own.
        exists = pod.metadata.uid or not waiting
        if status:
            key = f"{namespace}/{status.resource_claim_name}"
        elif exists and (made := self._made_for.get((namespace, pod.metadata.name, entry.name))):
            key = made
        else:
            key = unused(f"{pod.key}-{entry.name}", self.claims)
        if waiting:
            self._make(key, entry, pod)
        return key

    def _group_sharing(self, pod: api.Pod, owner: Workload | None, entry: api.PodClaim) -> api.Object | None:
        """Returns the pod's group if that has the same entry, or else the Job that will have such a group."""
        name = pod_group_name(pod.spec)
        group = self._groups.get(f"{pod.metadata.namespace}/{name}") if name else None
        if group:
            return group if entry in group.spec.resource_claims else None
        if not (owner and owner.scheduling and entry in owner.scheduling.resource_claims):
            return None
        made = (each for each in self._groups.values() if each.metadata.controller == reference_to(owner))
        return next(made, owner)

    def _group_key(self, group: api.Object, entry: api.PodClaim, status: api.PodClaim | None) -> str:
        statuses = (status, *(group.status.resource_claim_statuses if isinstance(group, PodGroup) else ()))
        name = next((each.resource_claim_name for each in statuses if each and each.name == entry.name), None)
        own = (
            f"{group.metadata.namespace}/{name}" if name else unused(f"{group.key}-{entry.name}", self.claims)
        )
        key = self._shared.setdefault((group.key, entry.name), own)
        self.of_groups.add(key)
        self._make(key, entry, group)
        return key

    def _make(self, key: str, entry: api.PodClaim, owner: api.Object) -> None:
        namespace = owner.metadata.namespace
        template = self._templates.get(f"{namespace}/{entry.resource_claim_template_name}")
        if template and key not in self.claims:
            metadata = api.Metadata(
                name=key.partition("/")[2],
                namespace=namespace,
                annotations={POD_CLAIM_NAME: entry.name},
                owner_references=(reference_to(owner),),
            )
            self.claims[key] = api.ResourceClaim(
                api_version=template.api_version, metadata=metadata, spec=template.spec.spec
            )

    def release(self, ended: Container[str]) -> None:
        for key, claim in self.claims.items() if ended else ():
            if claim.status.reserved_for:
                self.claims[key] = released(claim, ended)


class VolumeClaims:
    def __init__(self, store: Store) -> None:
        defaults = [
            each
            for _, each in sorted(store.of(api.StorageClass).items())
            if any(each.metadata.annotations.get(key) == "true" for key in _DEFAULT_CLASS)
        ]
        newest = max(defaults, key=lambda each: each.metadata.creation_timestamp or "", default=None)
        self._default_class = newest.key if newest else None
        self.claims = {key: self._admit(claim) for key, claim in store.of(api.PersistentVolumeClaim).items()}

    def _admit(self, claim: api.PersistentVolumeClaim) -> api.PersistentVolumeClaim:
        spec = claim.spec
        if spec.storage_class_name is not None or spec.volume_name:
            return claim
        name = claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class", self._default_class)
        return claim if name is None else replace(claim, spec=replace(spec, storage_class_name=name))

    def of(
        self, pod: api.Pod, templates: Iterable[api.VolumeClaimTemplate], *, waiting: bool
    ) -> tuple[str, ...]:
        """Returns the keys of the pod's claims. A waiting pod gets those it lacks, from `templates` too."""
        for template in templates if waiting else ():
            self._make(f"{template.metadata.name}-{pod.metadata.name}", template, pod, ())
        return tuple(dict.fromkeys(self._keys(pod, waiting))) if pod.spec.volumes else ()

    def _keys(self, pod: api.Pod, waiting: bool) -> Iterator[str]:
        for volume in pod.spec.volumes:
            if volume.persistent_volume_claim:
                yield f"{pod.metadata.namespace}/{volume.persistent_volume_claim.claim_name}"
            elif volume.ephemeral:
                name = f"{pod.metadata.name}-{volume.name}"
                if waiting:
                    self._make(name, volume.ephemeral.volume_claim_template, pod, (reference_to(pod),))
                yield f"{pod.metadata.namespace}/{name}"

    def _make(
        self,
        name: str,
        template: api.VolumeClaimTemplate,
        pod: api.Pod,
        owners: tuple[api.OwnerReference, ...],
    ) -> None:
        metadata = replace(
            template.metadata, name=name, namespace=pod.metadata.namespace, owner_references=owners
        )
        claim = api.PersistentVolumeClaim(api_version="v1", metadata=metadata, spec=template.spec)
        if claim.key not in self.claims:
            self.claims[claim.key] = self._admit(claim)
