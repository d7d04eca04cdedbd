"""Nodes, namespaces and the policies that shape pods."""

from typing import ClassVar

from msgspec import field

from podfit.model.api.meta import Condition, LabelSelector, Metadata, Object, Part, Taint, Toleration
from podfit.model.quantity import Quantity


class NodeSpec(Part, frozen=True):
    """A field is None where a manifest leaves it out, so that applying the manifest does not change it."""

    given_taints: tuple[Taint, ...] | None = field(default=None, name="taints")
    unschedulable: bool | None = None

    @property
    def taints(self) -> tuple[Taint, ...]:
        return self.given_taints or ()


class NodeInfo(Part, frozen=True):
    kubelet_version: str = ""


class NodeStatus(Part, frozen=True):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    node_info: NodeInfo = NodeInfo()


class Node(Object, frozen=True, kw_only=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Namespace(Object, frozen=True, kw_only=True):
    pass


class PriorityClass(Object, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = "scheduling.k8s.io/v1"
    value: int = 0
    global_default: bool = False
    preemption_policy: str | None = None


class Overhead(Part, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Part, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = "node.k8s.io/v1"
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class LimitRangeItem(Part, frozen=True):
    type: str
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    min: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Part, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(Object, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: LimitRangeSpec = LimitRangeSpec()


class QuotaScope(Part, frozen=True):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class QuotaScopeSelector(Part, frozen=True):
    match_expressions: tuple[QuotaScope, ...] = ()


class QuotaSpec(Part, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: QuotaScopeSelector = QuotaScopeSelector()


class ResourceQuota(Object, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: QuotaSpec = QuotaSpec()


class BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class BudgetStatus(Part, frozen=True):
    disruptions_allowed: int | None = None
    expected_pods: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    observed_generation: int = 0
    disrupted_pods: dict[str, str] = {}
    conditions: tuple[Condition, ...] = ()


class BudgetMetadata(Metadata, frozen=True):
    generation: int = 0


class PodDisruptionBudget(Object, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    default_api_version: ClassVar[str] = "policy/v1"
    metadata: BudgetMetadata
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class ServiceSpec(Part, frozen=True):
    selector: dict[str, str] = {}


class Service(Object, frozen=True, kw_only=True):
    """podfit reads only its selector, by which the scheduler spreads pods that have no constraint of their own."""

    namespaced: ClassVar[bool] = True
    spec: ServiceSpec = ServiceSpec()
