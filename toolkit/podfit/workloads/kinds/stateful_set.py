"""A StatefulSet numbers its pods, and gives each its own volumes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.kinds.replica_set import ReplicasSpec, Replicated
from podfit.workloads.replicas import Batch, Planner
from podfit.workloads.templates import REVISION_LABEL, labelled, template_hash

_NAME_LABEL, _INDEX_LABEL = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"


class Ordinals(Section, frozen=True):
    start: int = 0

    allowed = {"start": range(2**31)}


class Partition(Section, frozen=True):
    partition: int = 0


class UpdateStrategy(Section, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: Partition = Partition()


class StatefulSetSpec(ReplicasSpec, frozen=True):
    volume_claim_templates: tuple[api.VolumeClaimTemplate, ...] = ()
    ordinals: Ordinals = Ordinals()
    pod_management_policy: str = "OrderedReady"
    update_strategy: UpdateStrategy = UpdateStrategy()

    allowed = {"podManagementPolicy": ("OrderedReady", "Parallel")}


class StatefulSet(Replicated, frozen=True, kw_only=True):
    spec: StatefulSetSpec

    plural, short_name = "statefulsets", "sts"
    stable_names = True
    own_labels = (_NAME_LABEL, _INDEX_LABEL)

    @property
    def _ordinals(self) -> range:
        return range(self.spec.ordinals.start, self.spec.ordinals.start + self.size)

    def ordinal(self, pod_name: str) -> int | None:
        stem, _, suffix = pod_name.rpartition("-")
        return int(suffix) if stem == self.metadata.name and suffix.isdecimal() else None

    def adopts(self, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> bool:
        return self.ordinal(name) is not None

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        """A member that is terminating keeps its name, and is replaced only once it has gone."""
        present = {pod.source.metadata.name for pod in family.pods if pod.state != "ended"}
        template = pod_set.template
        claims = [each.metadata.name for each in self.spec.volume_claim_templates]
        others = tuple(volume for volume in template.spec.volumes if volume.name not in claims)
        revision = template_hash(template, family.pods, REVISION_LABEL)
        for ordinal in self._ordinals:
            if (name := f"{self.metadata.name}-{ordinal}") not in present:
                own = tuple(api.Volume(each, api.VolumeClaimSource(f"{each}-{name}")) for each in claims)
                labels = {_NAME_LABEL: name, _INDEX_LABEL: str(ordinal), REVISION_LABEL: revision}
                spec = replace(template.spec, volumes=own + others)
                yield Batch(self, replace(labelled(template, labels), spec=spec), [name])

    def volume_claim_templates(self) -> Sequence[api.VolumeClaimTemplate]:
        return self.spec.volume_claim_templates

    def awaits(self, pod: Pod) -> bool:
        return self._is_member(pod)

    def _is_member(self, pod: Pod) -> bool:
        ordinal = self.ordinal(pod.source.metadata.name)
        return ordinal is not None and ordinal in self._ordinals

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        return [pod for pod in ranked if not self._is_member(pod)], []

    def current_size(self, family: Family) -> int:
        return self.size

    def grown(self, family: Family, count: int) -> Self:
        """Surplus members have the next names already."""
        ordinals = (self.ordinal(pod.source.metadata.name) or 0 for pod in family.pods)
        return self.resized(self.size + count + sum(each >= self._ordinals.stop for each in ordinals))

    def unlike_replicas(self, snapshot: Snapshot) -> int:
        """A new member finds the volumes that an earlier one of its name has left."""
        stems = {f"{each.metadata.name}-{self.metadata.name}" for each in self.spec.volume_claim_templates}
        names = (claim.metadata.name.rpartition("-") for claim in snapshot.volume_claims.values())
        last = max((int(end) for stem, _, end in names if stem in stems and end.isdecimal()), default=-1)
        return max(last + 1 - self._ordinals.stop, 0)

    def growth_notes(self, family: Family, count: int) -> Iterator[str]:
        waiting = [pod.name for pod in family.pods if pod.state in ("pending", "held")]
        if self.spec.pod_management_policy == "OrderedReady" and waiting and count:
            yield f"StatefulSet {self.key} starts members in turn, so new ones wait for `{waiting[0]}`."

    def rolls(self, pod: Pod) -> bool:
        """A rollout waits for a pending member, and does not replace it."""
        return bool(pod.node)

    def rollout_notes(self, pods: Sequence[Pod]) -> Iterator[str]:
        if not any(pod.node for pod in pods):
            return
        if self.spec.update_strategy.type == "OnDelete":
            yield "The StatefulSet's updateStrategy is OnDelete, so delete its running pods one by one."
        elif self.spec.update_strategy.rolling_update.partition:
            yield "The patch replaces no pod below the StatefulSet's partition, so set that to 0."
