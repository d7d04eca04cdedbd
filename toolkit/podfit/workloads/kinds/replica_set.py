"""A ReplicaSet keeps a number of pods from one template. Deployments and StatefulSets extend its spec."""

from collections.abc import Sequence
from typing import ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.store import Store
from podfit.workloads.adapter import Allowed, Family, PodSet, Section, Workload
from podfit.workloads.replicas import MOST_REPLICAS, is_active


class ReplicasSpec(Section, frozen=True):
    template: api.PodTemplate
    selector: api.LabelSelector | None = None
    replicas: int | None = None

    allowed: ClassVar[Allowed] = {"replicas": range(MOST_REPLICAS + 1)}


class Replicated(Workload, frozen=True, kw_only=True):
    """A kind with `spec.replicas` pods from `spec.template`."""

    spec: ReplicasSpec

    default_api_version: ClassVar[str] = "apps/v1"
    server_defaults: ClassVar[tuple[str, ...]] = ("replicas",)
    has_scale = True
    spreads_by_default = True

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        return (PodSet(self.spec.template, self.size),)

    @property
    def size(self) -> int:
        return 1 if self.spec.replicas is None else self.spec.replicas

    def resized(self, size: int) -> Self:
        return replace(self, spec=replace(self.spec, replicas=size))

    def current_size(self, family: Family) -> int:
        return max(self.size, sum(map(is_active, family.pods)))


class ReplicaSet(Replicated, frozen=True, kw_only=True):
    plural, short_name = "replicasets", "rs"
    template_change = "new pods only"
