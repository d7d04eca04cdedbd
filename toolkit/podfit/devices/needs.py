"""What claims request, and which devices match those requests."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from podfit.devices.cel import compiled
from podfit.devices.inventory import Device, Stock, inventory
from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.quantity import millis
from podfit.model.snapshot import Node, Pod, Snapshot

MAX_DEVICES_PER_CLAIM = 32
MAX_PODS_PER_CLAIM = 256
_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"


class Selection(NamedTuple):
    """The selectors and capacities that a device must match. Taints and current use are tested separately."""

    expressions: tuple[str, ...]
    capacity: tuple[tuple[str, int], ...]


class Alternative(NamedTuple):
    """An `exactly` request, or one entry of a `firstAvailable`."""

    name: str
    """The request's name as an allocation gives it: `gpu`, or `gpu/hopper`."""
    rank: int
    """The position in `firstAvailable`, where 0 is the first choice."""
    device_class: str
    selection: Selection
    amount: int | None
    """The number of devices, or None for `allocationMode: All`."""
    tolerations: tuple[api.Toleration, ...]
    admin: bool


class Constraint(NamedTuple):
    attribute: str
    distinct: bool
    scope: frozenset[str]
    """The names of the alternatives that the constraint applies to."""

    def values(self, device: Device) -> frozenset[Hashable]:
        """Returns the attribute's values with their types: one, several for a list, or none if it is absent."""
        attribute = device.attribute(self.attribute)
        fields = msgspec.structs.asdict(attribute) if attribute else {}
        return frozenset(
            (type_name.removesuffix("s"), item)
            for type_name, value in fields.items()
            if value is not None
            for item in (value if isinstance(value, tuple) else (value,))
        )


@dataclass(frozen=True, eq=False)
class Need:
    """A claim's requests and constraints. Claims with equal specs share one instance."""

    requests: tuple[tuple[Alternative, ...], ...]
    constraints: tuple[Constraint, ...]

    @property
    def alternatives(self) -> list[Alternative]:
        return [alternative for request in self.requests for alternative in request]

    @property
    def takes_all(self) -> bool:
        return any(alternative.amount is None for alternative in self.alternatives)

    @property
    def may_overflow(self) -> bool:
        """Whether some choice of alternatives could exceed the limit on a claim's devices, as `All` always can."""
        most = (max(a.amount or MAX_DEVICES_PER_CLAIM + 1 for a in request) for request in self.requests)
        return sum(most) > MAX_DEVICES_PER_CLAIM


class PendingClaim(NamedTuple):
    """A claim that is still to be allocated."""

    claim: str
    need: Need


class SelectorFailure(NamedTuple):
    expression: str
    device: str
    message: str

    def __str__(self) -> str:
        return f"the selector `{self.expression}` fails on the device `{self.device}`: {self.message}"


class DeviceMatcher:
    """Matches requests with devices, and caches the results. Get it with `snapshot.derive(DeviceMatcher)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.inventory = inventory(snapshot)
        self.classes = snapshot.store.of(api.DeviceClass)
        self.class_of_resource = _classes_by_resource(self.classes)
        self._needs: dict[bytes, Need] = {}
        self._wants: dict[Pod, tuple[PendingClaim, ...]] = {}
        self._results: dict[str, dict[Device, bool | str]] = {}

    def need(self, spec: api.ResourceClaimSpec) -> Need:
        key = msgspec.json.encode(spec)
        if key not in self._needs:
            requests = tuple(map(self._alternatives, spec.devices.requests))
            names = [alternative.name for request in requests for alternative in request]
            self._needs[key] = Need(requests, tuple(_constraint(c, names) for c in spec.devices.constraints))
        return self._needs[key]

    def own_wants(self, pod: Pod) -> tuple[PendingClaim, ...]:
        """Returns the pod's claims that exist and have no allocation in the snapshot."""
        if not pod.claims:
            return ()
        if pod not in self._wants:
            claims = {key: self.snapshot.claims.get(key) for key in pod.claims}
            self._wants[pod] = tuple(
                PendingClaim(key, self.need(claim.spec))
                for key, claim in claims.items()
                if claim and not claim.status.allocation
            )
        return self._wants[pod]

    def wants(self, pod: Pod, node: Node) -> tuple[PendingClaim, ...]:
        """Returns the pod's unallocated claims, plus the scheduler's claim for extended resources backed by DRA."""
        if self.class_of_resource.keys().isdisjoint(pod.profile.requests):
            return self.own_wants(pod)
        backed = tuple(item for item in self.backed_requests(pod) if self.backs(item[0], node))
        if not backed:
            return self.own_wants(pod)
        return (
            *self.own_wants(pod),
            PendingClaim(f"{pod.name}-extended-resources", self.backed_need(backed)),
        )

    def backed_requests(self, pod: Pod) -> tuple[tuple[str, int], ...]:
        """Returns the pod's requests for extended resources that some DeviceClass can provide."""
        return tuple(item for item in pod.profile.requests.items() if item[0] in self.class_of_resource)

    def backs(self, resource: str, node: Node) -> bool:
        """Returns whether DRA provides the resource on this node.

        A device plugin's resource of that name comes first.
        """
        return resource in self.class_of_resource and not node.allocatable.get(resource)

    @cached_method
    def backed_need(self, amounts: tuple[tuple[str, int], ...]) -> Need:
        requests = tuple(
            api.DeviceRequest(name, api.ExactRequest(self.class_of_resource[name], count=count))
            for name, count in amounts
        )
        return self.need(api.ResourceClaimSpec(api.DeviceClaim(requests)))

    @cached_method
    def selected(self, selection: Selection, node: int) -> tuple[Device, ...]:
        """Returns the node's devices that match the selection, whether or not they are free."""
        return tuple(d for d in self.inventory.on_node[node] if self.verdict(selection, d) is True)

    @cached_method
    def failure(self, selection: Selection) -> SelectorFailure | None:
        """Returns the first error that the selectors raise on any device of the cluster."""
        verdicts = (self.verdict(selection, device) for device in self.inventory.devices)
        return next((v for v in verdicts if isinstance(v, SelectorFailure)), None)

    def failure_of(self, need: Need) -> SelectorFailure | None:
        return next(filter(None, (self.failure(a.selection) for a in need.alternatives)), None)

    def stalled_by(self, need: Need, node: int) -> str:
        """Returns the pool fault that makes `All` undefined on this node. The claim then fails as a whole."""
        broken = self.inventory.broken_pools.get(node)
        return broken[0] if broken and need.takes_all else ""

    def verdict(self, selection: Selection, device: Device) -> bool | SelectorFailure:
        for expression in selection.expressions:
            result = self.run(expression, device)
            if result is not True:
                return SelectorFailure(expression, device.id, result) if result else False
        return not (selection.capacity or device.shareable) or capacity_drawn(selection, device) is not None

    def run(self, expression: str, device: Device) -> bool | str:
        results = self._results.setdefault(expression, {})
        if device not in results:
            results[device] = compiled(expression).run(device.driver, device.source)
        return results[device]

    def _alternatives(self, request: api.DeviceRequest) -> tuple[Alternative, ...]:
        if request.exactly:
            return (self._alternative(request.name, 0, request.exactly, request.exactly.admin_access),)
        return tuple(
            self._alternative(f"{request.name}/{option.name}", rank, option, False)
            for rank, option in enumerate(request.first_available)
        )

    def _alternative(self, name: str, rank: int, need: api.DeviceNeed, admin: bool) -> Alternative:
        device_class = self.classes.get(need.device_class_name)
        selectors = (device_class.spec.selectors if device_class else ()) + need.selectors
        selection = Selection(
            tuple(selector.cel.expression for selector in selectors),
            tuple(sorted((what, millis(amount)) for what, amount in need.capacity.requests.items())),
        )
        count = None if need.allocation_mode == "All" else need.count
        return Alternative(name, rank, need.device_class_name, selection, count, need.tolerations, admin)


def capacity_drawn(selection: Selection, device: Device) -> list[tuple[Stock, int]] | None:
    """Returns what one allocation consumes of the device's capacities, or None if the device can never serve it."""
    asked = dict(selection.capacity)
    if asked.keys() - device.source.capacity.keys():
        return None
    drawn = []
    for name, capacity in device.source.capacity.items():
        amount = _rounded_by_policy(asked.get(name), capacity)
        if amount is None or amount > millis(capacity.value):
            return None
        drawn.append((Stock(device.id, name, False), amount))
    return drawn if device.shareable else []


def _rounded_by_policy(asked: int | None, capacity: api.Capacity) -> int | None:
    policy = capacity.request_policy or api.RequestPolicy()
    if asked is None:
        return millis(capacity.value if policy.default is None else policy.default)
    if allowed := policy.valid_range:
        least, step = millis(allowed.min), millis(allowed.step or 0)
        amount = max(asked, least)
        amount += (least - amount) % step if step else 0
        return None if allowed.max is not None and amount > millis(allowed.max) else amount
    if policy.valid_values:
        return min((value for value in map(millis, policy.valid_values) if value >= asked), default=None)
    return asked


def _constraint(constraint: api.DeviceConstraint, names: list[str]) -> Constraint:
    given = set(constraint.requests)
    scope = frozenset(name for name in names if not given or given & {name, name.partition("/")[0]})
    attribute = constraint.match_attribute or constraint.distinct_attribute or ""
    return Constraint(attribute, constraint.match_attribute is None, scope)


def _classes_by_resource(classes: Mapping[str, api.DeviceClass]) -> dict[str, str]:
    """Maps extended resources to classes. Of two classes for one resource the newer wins, then the first by name."""
    by_name = sorted(classes.values(), key=lambda c: c.key, reverse=True)
    ordered = sorted(by_name, key=lambda c: c.metadata.creation_timestamp or "")
    named = {c.spec.extended_resource_name: c.key for c in ordered if c.spec.extended_resource_name}
    return named | {_IMPLICIT_RESOURCE + name: name for name in classes}
