"""The controllers that make pods."""

from typing import ClassVar

from podfit.model.api.meta import Condition, LabelSelector, Object, Part
from podfit.model.api.pods import PodTemplate
from podfit.model.api.storage import VolumeClaimTemplate


class Workload(Object, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    default_api_version: ClassVar[str] = "apps/v1"


class ReplicasSpec(Part, frozen=True):
    template: PodTemplate
    selector: LabelSelector | None = None
    replicas: int | None = None


class RollingUpdate(Part, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class Strategy(Part, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class DeploymentSpec(ReplicasSpec, frozen=True):
    strategy: Strategy = Strategy()
    paused: bool = False


class Deployment(Workload, frozen=True, kw_only=True):
    spec: DeploymentSpec


class ReplicaSet(Workload, frozen=True, kw_only=True):
    spec: ReplicasSpec


class Ordinals(Part, frozen=True):
    start: int = 0


class Partition(Part, frozen=True):
    partition: int = 0


class UpdateStrategy(Part, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: Partition = Partition()


class StatefulSetSpec(ReplicasSpec, frozen=True):
    volume_claim_templates: tuple[VolumeClaimTemplate, ...] = ()
    ordinals: Ordinals = Ordinals()
    pod_management_policy: str = "OrderedReady"
    update_strategy: UpdateStrategy = UpdateStrategy()


class StatefulSet(Workload, frozen=True, kw_only=True):
    spec: StatefulSetSpec


class DaemonSetSpec(Part, frozen=True):
    template: PodTemplate
    selector: LabelSelector | None = None


class DaemonSet(Workload, frozen=True, kw_only=True):
    spec: DaemonSetSpec


class JobSpec(Part, frozen=True):
    template: PodTemplate
    selector: LabelSelector | None = None
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    managed_by: str = ""


class JobStatus(Part, frozen=True):
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    conditions: tuple[Condition, ...] = ()


class Job(Workload, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = "batch/v1"
    spec: JobSpec
    status: JobStatus = JobStatus()
