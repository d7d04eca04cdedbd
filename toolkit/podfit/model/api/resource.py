"""Dynamic resource allocation, in the shape of resource.k8s.io/v1."""

import builtins
from typing import ClassVar

from podfit.model.api.meta import NodeSelector, Object, Part, Taint, Toleration
from podfit.model.quantity import Quantity


class ResourceObject(Object, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = "resource.k8s.io/v1"


class Expression(Part, frozen=True):
    expression: str


class DeviceSelector(Part, frozen=True):
    cel: Expression


class DeviceClassSpec(Part, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str | None = None


class DeviceClass(ResourceObject, frozen=True, kw_only=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Part, frozen=True):
    string: str | None = None
    version: str | None = None
    int: builtins.int | None = None
    bool: builtins.bool | None = None
    strings: tuple[str, ...] | None = None
    versions: tuple[str, ...] | None = None
    ints: tuple[builtins.int, ...] | None = None
    bools: tuple[builtins.bool, ...] | None = None


class ValidRange(Part, frozen=True):
    min: Quantity
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Part, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Part, frozen=True):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Part, frozen=True):
    value: Quantity


class CounterSet(Part, frozen=True):
    name: str
    counters: dict[str, Counter] = {}


class CounterUse(Part, frozen=True):
    counter_set: str
    counters: dict[str, Counter] = {}


class Device(Part, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[CounterUse, ...] = ()
    allow_multiple_allocations: bool = False
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()


class Pool(Part, frozen=True, omit_defaults=False):
    """The API server requires all three fields, so their defaults are written out too."""

    name: str
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Part, frozen=True):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(ResourceObject, frozen=True, kw_only=True):
    spec: ResourceSliceSpec


class CapacityRequests(Part, frozen=True):
    requests: dict[str, Quantity] = {}


class DeviceNeed(Part, frozen=True):
    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests = CapacityRequests()


class ExactRequest(DeviceNeed, frozen=True):
    admin_access: bool = False


class SubRequest(DeviceNeed, frozen=True, kw_only=True):
    name: str


class DeviceRequest(Part, frozen=True):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[SubRequest, ...] = ()


class DeviceConstraint(Part, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str | None = None
    distinct_attribute: str | None = None


class DeviceClaim(Part, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ResourceClaimSpec(Part, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Part, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    consumed_capacity: dict[str, Quantity] | None = None

    @property
    def id(self) -> str:
        return f"{self.driver}/{self.pool}/{self.device}"


class AllocatedDevices(Part, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Part, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Part, frozen=True):
    name: str
    resource: str = ""
    uid: str = ""


class ResourceClaimStatus(Part, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(ResourceObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Part, frozen=True):
    spec: ResourceClaimSpec


class ResourceClaimTemplate(ResourceObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: ResourceClaimTemplateSpec


class TaintSelector(Part, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()
    """The selectors and the class name exist up to Kubernetes 1.34."""


class DeviceTaintRuleSpec(Part, frozen=True):
    taint: Taint
    device_selector: TaintSelector | None = None


class DeviceTaintRule(ResourceObject, frozen=True, kw_only=True):
    spec: DeviceTaintRuleSpec
