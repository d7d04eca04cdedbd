"""Pods."""

from typing import ClassVar

import msgspec

from podfit.model.api.meta import (
    Condition,
    LabelSelector,
    Metadata,
    NodeSelector,
    NodeSelectorTerm,
    Object,
    Part,
    Toleration,
)
from podfit.model.api.storage import PathSource, VolumeClaimTemplate
from podfit.model.quantity import Quantity

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class ClaimUse(Part, frozen=True):
    name: str


class Resources(Part, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: tuple[ClaimUse, ...] = ()


class Port(Part, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Part, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class PreferredNodes(Part, frozen=True):
    weight: int
    preference: NodeSelectorTerm


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinityTerm(Part, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Part, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Part, frozen=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Part, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class VolumeClaimSource(Part, frozen=True):
    claim_name: str


class EphemeralSource(Part, frozen=True):
    volume_claim_template: VolumeClaimTemplate = VolumeClaimTemplate()


class Volume(Part, frozen=True):
    name: str = ""
    persistent_volume_claim: VolumeClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: PathSource | None = None
    host_path: PathSource | None = None


class PodClaim(Part, frozen=True):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class Gate(Part, frozen=True):
    name: str


class SchedulingGroup(Part, frozen=True):
    pod_group_name: str = ""


class WorkloadReference(Part, frozen=True):
    """How a pod names its group in Kubernetes 1.35."""

    name: str
    pod_group: str
    pod_group_replica_key: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    host_network: bool = False
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str | None = None
    runtime_class_name: str | None = None
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[Gate, ...] = ()
    active_deadline_seconds: int | None = None
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None


class PodTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()


class ContainerStatus(Part, frozen=True):
    name: str
    allocated_resources: dict[str, Quantity] | None = None
    resources: Resources | None = None


class ExtendedClaimStatus(Part, frozen=True):
    resource_claim_name: str


class PodStatus(Part, frozen=True):
    phase: str = ""
    nominated_node_name: str = ""
    start_time: str | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: ExtendedClaimStatus | None = None


class Pod(Object, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: PodSpec
    status: PodStatus = PodStatus()
