"""The cluster's devices: where each can be used, its taints, and what allocated claims hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from podfit.devices.cel import compiled
from podfit.model import api
from podfit.model.quantity import millis
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Snapshot
from podfit.model.taints import Taint, taint_from


class Stock(NamedTuple):
    """An amount that devices draw on, in thousandths: a pool's counter, or a shareable device's capacity."""

    owner: str
    """The counter set as `driver/pool/counter set`, or the shareable device's id."""
    name: str
    is_counter: bool


@dataclass(frozen=True, eq=False, slots=True)
class Device:
    id: str
    """The device's full name, `driver/pool/name`."""
    driver: str
    pool: str
    name: str
    source: api.Device
    slice_name: str
    node_name: str
    """The node that the device is attached to, which may not exist. It is empty if the device spans nodes."""
    nodes: frozenset[int]
    """The indexes of the nodes that can reach the device."""
    taints: tuple[Taint, ...]
    counters: tuple[tuple[Stock, int], ...]

    @property
    def shareable(self) -> bool:
        return self.source.allow_multiple_allocations

    @property
    def capacities(self) -> list[Stock]:
        """The capacities that its users share, if it is shareable."""
        return [Stock(self.id, name, False) for name in self.source.capacity if self.shareable]

    def attribute(self, qualified: str) -> api.Attribute | None:
        domain, _, name = qualified.rpartition("/")
        found = self.source.attributes.get(qualified)
        return found or (self.source.attributes.get(name) if domain == self.driver else None)


@dataclass
class Inventory:
    devices: list[Device] = field(default_factory=list)
    """Every device, except those of outdated slices."""
    on_node: list[list[Device]] = field(default_factory=list)
    """The devices that each node can allocate, in the order in which the scheduler tries them."""
    broken_pools: dict[int, list[str]] = field(default_factory=dict)
    """For each node, the faults of the incomplete or invalid pools that it reaches."""
    unusable: dict[str, str] = field(default_factory=dict)
    """For each device of an incomplete or invalid pool, by id, that pool's fault."""
    holders: dict[str, list[str]] = field(default_factory=dict)
    """The allocated claims that hold each device. Claims with admin access do not count."""
    exhausted: set[str] = field(default_factory=set)
    """Devices that one claim has to itself."""
    room: dict[Stock, int] = field(default_factory=dict)
    """What the allocated claims leave of each stock."""


def inventory(snapshot: Snapshot) -> Inventory:
    return snapshot.derive(_build)


def rule_selects(selector: api.TaintSelector | None, driver: str, pool: str, device: str) -> bool:
    """Whether a rule taints the device. No selector selects nothing, and an empty one selects everything."""
    return (
        selector is not None
        and selector.driver in (None, driver)
        and selector.pool in (None, pool)
        and selector.device in (None, device)
    )


def _build(snapshot: Snapshot) -> Inventory:
    result = Inventory(on_node=[[] for _ in snapshot.nodes])
    reader = _SliceReader(snapshot)
    pools: dict[tuple[str, str], list[api.ResourceSlice]] = defaultdict(list)
    for _, piece in sorted(snapshot.store.of(api.ResourceSlice).items()):
        pools[piece.spec.driver, piece.spec.pool.name].append(piece)
    for _, pieces in sorted(pools.items(), key=lambda item: (_binds_late(item[1]), item[0])):
        _add_pool(result, reader, pieces)
    _subtract_allocations(result, snapshot.claims)
    _close_overdrawn_pools(result.room)
    return result


def _binds_late(pieces: Iterable[api.ResourceSlice]) -> bool:
    return any(device.binding_conditions for piece in pieces for device in piece.spec.devices)


class _SliceReader:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._selected: dict[api.NodeSelector | None, frozenset[int]] = {}
        self._rules: dict[str | None, list[api.DeviceTaintRule]] = defaultdict(list)
        for _, rule in sorted(snapshot.store.of(api.DeviceTaintRule).items()):
            if rule.spec.device_selector is not None:
                self._rules[rule.spec.device_selector.pool].append(rule)

    def reach(self, where: api.ResourceSliceSpec | api.Device) -> frozenset[int]:
        if where.node_name:
            node = self._snapshot.node_by_name.get(where.node_name)
            return frozenset([node.index] if node else [])
        if isinstance(where, api.ResourceSliceSpec) and where.per_device_node_selection:
            return frozenset().union(*map(self.reach, where.devices))
        if not (where.all_nodes or where.node_selector):
            return frozenset()
        selector = where.node_selector
        if selector not in self._selected:
            nodes = self._snapshot.nodes
            self._selected[selector] = frozenset(
                n.index for n in nodes if selects_node(selector, n.name, n.labels)
            )
        return self._selected[selector]

    def _passes_cel(self, selector: api.TaintSelector | None, driver: str, device: api.Device) -> bool:
        """Returns whether a rule's class and CEL selectors match.

        A missing class or a failing expression matches nothing.
        """
        tests = selector.selectors if selector else ()
        if selector and selector.device_class_name is not None:
            device_class = self._snapshot.store.of(api.DeviceClass).get(selector.device_class_name)
            if device_class is None:
                return False
            tests += device_class.spec.selectors
        return all(compiled(test.cel.expression).run(driver, device) is True for test in tests)

    def devices(self, piece: api.ResourceSlice) -> list[Device]:
        spec, found = piece.spec, []
        driver, pool, reach = spec.driver, spec.pool.name, self.reach(spec)
        rules = self._rules[None] + self._rules[pool]
        for source in spec.devices:
            name = f"{driver}/{pool}/{source.name}"
            taints = [taint_from("device", name, entry) for entry in source.taints]
            taints += [
                taint_from("rule", rule.metadata.name, rule.spec.taint)
                for rule in rules
                if rule_selects(rule.spec.device_selector, driver, pool, source.name)
                and self._passes_cel(rule.spec.device_selector, driver, source)
            ]
            counters = tuple(
                (Stock(f"{driver}/{pool}/{use.counter_set}", counter, True), millis(amount.value))
                for use in source.consumes_counters
                for counter, amount in use.counters.items()
            )
            own = spec.per_device_node_selection
            node, nodes = (source.node_name, self.reach(source)) if own else (spec.node_name, reach)
            found.append(
                Device(
                    name, driver, pool, source.name, source, piece.key, node, nodes, tuple(taints), counters
                )
            )
        return found


def _add_pool(result: Inventory, reader: _SliceReader, pieces: Sequence[api.ResourceSlice]) -> None:
    """Adds a pool's devices. As in the scheduler, each node sees the newest generation that reaches it."""
    settled: set[int] = set()
    for age, generation in enumerate(sorted({piece.spec.pool.generation for piece in pieces}, reverse=True)):
        current = [piece for piece in pieces if piece.spec.pool.generation == generation]
        reaches = [reader.reach(piece.spec) for piece in current]
        nodes = frozenset().union(*reaches) - settled
        settled |= nodes
        if age:
            expected = current[0].spec.pool.resource_slice_count
            nodes = frozenset(n for n in nodes if sum(n in reach for reach in reaches) == expected)
            if not nodes:
                continue
        _add_generation(result, current, [d for piece in current for d in reader.devices(piece)], nodes)


def _add_generation(
    result: Inventory, pieces: Sequence[api.ResourceSlice], devices: Sequence[Device], nodes: frozenset[int]
) -> None:
    spec = pieces[0].spec
    counters = {
        Stock(f"{spec.driver}/{spec.pool.name}/{group.name}", name, True): millis(counter.value)
        for piece in pieces
        for group in piece.spec.shared_counters
        for name, counter in group.counters.items()
    }
    result.devices += devices
    if fault := _fault(pieces, devices, counters):
        problem = f"the pool `{spec.driver}/{spec.pool.name}` {fault}"
        result.unusable |= dict.fromkeys((device.id for device in devices), problem)
        for node in nodes:
            result.broken_pools.setdefault(node, []).append(problem)
        return
    for stock, amount in counters.items():
        result.room.setdefault(stock, amount)
    for device in devices:
        for name, capacity in device.source.capacity.items() if device.shareable else ():
            result.room.setdefault(Stock(device.id, name, False), millis(capacity.value))
        for node in device.nodes & nodes:
            result.on_node[node].append(device)


def _fault(
    pieces: Sequence[api.ResourceSlice], devices: Sequence[Device], counters: Mapping[Stock, int]
) -> str:
    expected = pieces[0].spec.pool.resource_slice_count
    if len(pieces) != expected:
        return f"is incomplete, with {len(pieces)} of {expected} slices"
    if len({device.name for device in devices}) < len(devices):
        return "is invalid, with two devices of one name"
    sets = [group.name for piece in pieces for group in piece.spec.shared_counters]
    if len(set(sets)) < len(sets):
        return "is invalid, with two counter sets of one name"
    if any(stock not in counters for device in devices for stock, _ in device.counters):
        return "is invalid, with a device that uses a counter that it lacks"
    return ""


def _subtract_allocations(result: Inventory, claims: Mapping[str, api.ResourceClaim]) -> None:
    by_id = {device.id: device for device in reversed(result.devices)}
    for key, claim in claims.items():
        for held in claim.status.allocation.devices.results if claim.status.allocation else ():
            device = by_id.get(held.id)
            if device is None or held.admin_access:
                continue
            drawn = [] if device.id in result.holders else list(device.counters)
            result.holders.setdefault(device.id, []).append(key)
            if device.shareable and (held.consumed_capacity or not device.source.capacity):
                drawn += [
                    (Stock(device.id, n, False), millis(q)) for n, q in (held.consumed_capacity or {}).items()
                ]
            else:
                result.exhausted.add(device.id)
            for stock, amount in drawn:
                if stock in result.room:
                    result.room[stock] -= amount


def _close_overdrawn_pools(room: dict[Stock, int]) -> None:
    """Closes every counter of a pool that has an overdrawn one, since the scheduler then uses none of them."""
    pools = {stock: stock.owner.rpartition("/")[0] for stock in room if stock.is_counter}
    overdrawn = {pool for stock, pool in pools.items() if room[stock] < 0}
    room |= {stock: -1 for stock, pool in pools.items() if pool in overdrawn}
