"""Kueue's kinds, in `kueue.x-k8s.io`. Each schema reads both v1beta2 and v1beta1."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.quantity import Quantity
from podfit.workloads.adapter import Section
from podfit.workloads.add_ons import AddOn

PREFIX = "kueue.x-k8s.io/"
_STOP_POLICIES = ("None", "Hold", "HoldAndDrain")
_COUNTS = range(2**31)


class _KueueObject(AddOn, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = f"{PREFIX}v1beta2"
    namespaced: ClassVar[bool] = False
    older_versions: ClassVar[tuple[str, ...]] = ("v1beta1",)


class ResourceQuota(Section, frozen=True):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Section, frozen=True):
    name: str
    resources: tuple[ResourceQuota, ...]


class ResourceGroup(Section, frozen=True):
    covered_resources: tuple[str, ...]
    flavors: tuple[FlavorQuotas, ...]


def _check_groups(groups: Sequence[ResourceGroup]) -> None:
    """Refuses what Kueue's webhook refuses, since a quota would otherwise be lost or counted twice."""
    resources: set[str] = set()
    flavors: set[str] = set()
    for index, group in enumerate(groups):
        if twice := resources.intersection(group.covered_resources):
            raise InputError(f"{min(twice)} is in an earlier group too.", field=f"[{index}].coveredResources")
        resources.update(group.covered_resources)
        for place, flavor in enumerate(group.flavors):
            at = f"[{index}].flavors[{place}]"
            if flavor.name in flavors:
                raise InputError(f"{flavor.name} is listed twice.", field=f"{at}.name")
            flavors.add(flavor.name)
            if sorted(each.name for each in flavor.resources) != sorted(group.covered_resources):
                raise InputError("must name each of the coveredResources once.", field=f"{at}.resources")


class Fungibility(Section, frozen=True):
    when_can_borrow: str = "MayStopSearch"

    allowed = {"whenCanBorrow": ("MayStopSearch", "Borrow", "TryNextFlavor")}
    unread = "whenCanPreempt preference"


class BorrowWithinCohort(Section, frozen=True):
    policy: str = "Never"
    max_priority_threshold: int | None = None

    allowed = {"policy": ("Never", "LowerPriority")}


class PreemptionPolicies(Section, frozen=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()

    allowed = {
        "withinClusterQueue": ("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
        "reclaimWithinCohort": ("Never", "LowerPriority", "Any"),
    }


class CheckRule(Section, frozen=True):
    name: str
    on_flavors: tuple[str, ...] = ()


class ChecksStrategy(Section, frozen=True):
    admission_checks: tuple[CheckRule, ...] = ()


class ClusterQueueSpec(Section, frozen=True):
    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort_name: str = ""
    cohort: str = ""
    namespace_selector: api.LabelSelector | None = None
    queueing_strategy: str = "BestEffortFIFO"
    stop_policy: str = "None"
    flavor_fungibility: Fungibility = Fungibility()
    preemption: PreemptionPolicies = PreemptionPolicies()
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: ChecksStrategy = ChecksStrategy()

    allowed = {
        "resourceGroups": _check_groups,
        "queueingStrategy": ("BestEffortFIFO", "StrictFIFO"),
        "stopPolicy": _STOP_POLICIES,
    }
    unread = "admissionScope concurrentAdmissionPolicy fairSharing"


class ResourceUsage(Section, frozen=True):
    name: str
    total: Quantity = 0

    quiet = True


class FlavorUsage(Section, frozen=True):
    name: str
    resources: tuple[ResourceUsage, ...] = ()

    quiet = True


class ClusterQueueStatus(Section, frozen=True):
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    conditions: tuple[api.Condition, ...] = ()
    pending_workloads: int = 0

    quiet = True


class ClusterQueue(_KueueObject, frozen=True, kw_only=True):
    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: ClusterQueueStatus = ClusterQueueStatus()

    plural = "clusterqueues"


class CohortSpec(Section, frozen=True):
    parent_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()

    allowed = {"resourceGroups": _check_groups}
    unread = "fairSharing"


class Cohort(_KueueObject, frozen=True, kw_only=True):
    spec: CohortSpec = CohortSpec()

    plural = "cohorts"


class LocalQueueSpec(Section, frozen=True):
    cluster_queue: str
    stop_policy: str = "None"

    allowed = {"stopPolicy": _STOP_POLICIES}
    unread = "fairSharing"


class LocalQueue(_KueueObject, frozen=True, kw_only=True):
    spec: LocalQueueSpec

    plural, namespaced = "localqueues", True


class FlavorSpec(Section, frozen=True):
    node_labels: dict[str, str] = {}
    node_taints: tuple[api.Taint, ...] = ()
    tolerations: tuple[api.Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(_KueueObject, frozen=True, kw_only=True):
    spec: FlavorSpec = FlavorSpec()

    plural = "resourceflavors"


class Level(Section, frozen=True):
    node_label: str


class TopologySpec(Section, frozen=True):
    levels: tuple[Level, ...]


class Topology(_KueueObject, frozen=True, kw_only=True):
    spec: TopologySpec

    plural, older_versions = "topologies", ("v1beta1", "v1alpha1")


class WorkloadPriorityClass(_KueueObject, frozen=True, kw_only=True):
    value: int

    plural = "workloadpriorityclasses"
    unread: ClassVar[str] = "description"


class TopologyRequest(Section, frozen=True):
    required: str = ""
    preferred: str = ""
    unconstrained: bool | None = None
    pod_set_group_name: str = ""
    pod_set_slice_required_topology: str = ""

    quiet = True


class WorkloadPodSet(Section, frozen=True):
    template: api.PodTemplate
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    topology_request: TopologyRequest = TopologyRequest()

    allowed = {"count": _COUNTS}


class WorkloadSpec(Section, frozen=True):
    pod_sets: tuple[WorkloadPodSet, ...] = ()
    queue_name: str = ""
    priority: int | None = None
    active: bool = True

    unread = (
        "maximumExecutionTimeSeconds preemptionGates priorityClassName priorityClassRef priorityClassSource"
    )


class Domain(Section, frozen=True):
    values: tuple[str, ...]
    count: int


class Affixed(Section, frozen=True):
    roots: tuple[str, ...]
    prefix: str = ""
    suffix: str = ""


class PackedValues(Section, frozen=True):
    universal: str = ""
    individual: Affixed | None = None

    def at(self, index: int) -> str:
        own = self.individual
        return f"{own.prefix}{own.roots[index]}{own.suffix}" if own else self.universal


class PackedCounts(Section, frozen=True):
    universal: int = 0
    individual: tuple[int, ...] = ()


class PackedDomains(Section, frozen=True):
    domain_count: int
    values_per_level: tuple[PackedValues, ...]
    pod_counts: PackedCounts

    allowed = {"domainCount": range(100_001)}


def _check_slices(slices: Sequence[PackedDomains]) -> None:
    for index, each in enumerate(slices):
        lists = [level.individual.roots for level in each.values_per_level if level.individual]
        sizes = {*map(len, lists), len(each.pod_counts.individual) or each.domain_count}
        if sizes != {each.domain_count}:
            raise InputError("must be the length of each individual list.", field=f"[{index}].domainCount")


class TopologyAssignment(Section, frozen=True):
    levels: tuple[str, ...] = ()
    domains: tuple[Domain, ...] = ()
    slices: tuple[PackedDomains, ...] = ()

    allowed = {"slices": _check_slices}

    def unpacked(self) -> Iterator[Domain]:
        """Yields the domains, which v1beta1 lists and v1beta2 packs."""
        yield from self.domains
        for each in self.slices:
            counts = each.pod_counts.individual or [each.pod_counts.universal] * each.domain_count
            for index, count in enumerate(counts):
                yield Domain(tuple(level.at(index) for level in each.values_per_level), count)


class Assignment(Section, frozen=True):
    name: str = "main"
    flavors: dict[str, str] = {}
    resource_usage: dict[str, Quantity] = {}
    count: int | None = None
    topology_assignment: TopologyAssignment | None = None

    allowed = {"count": _COUNTS}
    quiet = True


class Reservation(Section, frozen=True):
    cluster_queue: str
    pod_set_assignments: tuple[Assignment, ...] = ()


class Reclaimable(Section, frozen=True):
    name: str
    count: int


class WorkloadStatus(Section, frozen=True):
    admission: Reservation | None = None
    conditions: tuple[api.Condition, ...] = ()
    reclaimable_pods: tuple[Reclaimable, ...] = ()

    quiet = True


class Workload(_KueueObject, frozen=True, kw_only=True):
    """Kueue's record of one job."""

    spec: WorkloadSpec
    status: WorkloadStatus = WorkloadStatus()

    plural, namespaced, shares_name = "workloads", True, True

    def has(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.status.conditions)


KUEUE_KINDS: tuple[type[AddOn], ...] = (
    *(ClusterQueue, LocalQueue, Cohort, ResourceFlavor, Topology, WorkloadPriorityClass, Workload),
)
