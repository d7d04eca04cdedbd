"""A cluster's nodes, pods, devices and taints as frames. An empty frame keeps its columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import polars as pl

from podfit.devices.gpus import gpus_in
from podfit.devices.inventory import Device, inventory
from podfit.model import api
from podfit.model.groups import Group
from podfit.model.quantity import format_amount
from podfit.model.snapshot import Node, Snapshot
from podfit.model.taints import Taint, taint_from
from podfit.views.nodes.pools import pool_of, zone_of
from podfit.views.nodes.usage import usage_of

_GIB = 2**30
_NAMES = list[str]


def frame_of(rows: Iterable[tuple[Any, ...]], **columns: Any) -> pl.DataFrame:
    """Returns the rows as a frame. The columns' types are given as `str`, `int`, `list[str]` and so on."""
    values = list(zip(*rows, strict=True)) or [()] * len(columns)
    return pl.DataFrame(
        [_column(name, dtype, column) for (name, dtype), column in zip(columns.items(), values, strict=True)]
    )


def _column(name: str, dtype: Any, values: tuple[Any, ...]) -> pl.Series:
    return pl.Series(name, list(values), dtype=pl.List(pl.String) if dtype == _NAMES else dtype)


def nodes_frame(snapshot: Snapshot) -> pl.DataFrame:
    """Returns a row a node. `cpu` is in cores, and what running and terminating pods leave is free."""
    return frame_of(
        (_node_row(snapshot, node) for node in snapshot.nodes),
        node=str,
        zone=str,
        pool=str,
        pods=int,
        cpu=float,
        cpu_free=float,
        memory_gib=float,
        memory_free_gib=float,
        gpus=int,
        gpus_free=int,
        cordoned=bool,
        taints=_NAMES,
        labels=_NAMES,
        gpus_tainted=int,
    )


def _node_row(snapshot: Snapshot, node: Node) -> tuple[Any, ...]:
    usage = usage_of(snapshot, node)
    cpu, memory = node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0)
    return (
        node.name,
        zone_of(node) or None,
        pool_of(node),
        len(snapshot.residents[node.index]),
        cpu / 1000,
        (cpu - usage.requested.get("cpu", 0)) / 1000,
        memory / _GIB,
        (memory - usage.requested.get("memory", 0)) / _GIB,
        usage.gpus,
        usage.gpus_free,
        any(taint.origin == "cordon" for taint in node.taints),
        [taint.spelling for taint in node.taints],
        [f"{key}={value}" for key, value in sorted(node.labels.items())],
        usage.gpus_tainted,
    )


def groups_frame(snapshot: Snapshot) -> pl.DataFrame:
    """Returns a row for each group, followed by one for each of its parts."""

    def rows(group: Group, parent: str | None) -> Iterator[tuple[Any, ...]]:
        spec, states = group.spec, Counter(snapshot.pods[key].state for key in group.pods)
        yield (
            *(spec.title, parent, spec.declared_by, len(group.pods)),
            *(states["running"], states["pending"], states["held"], spec.minimum, spec.min_parts),
            *(spec.topology_key or None, spec.restarts, spec.enforced),
        )
        for part in group.parts:
            yield from rows(part, spec.title)

    return frame_of(
        (row for _, group in sorted(snapshot.groups.items()) for row in rows(group, None)),
        **dict.fromkeys(("group", "parent", "declared_by"), str),
        **dict.fromkeys(("pods", "running", "pending", "held", "minimum", "min_parts"), int),
        topology_key=str,
        restarts=bool,
        enforced=bool,
    )


def pods_frame(snapshot: Snapshot) -> pl.DataFrame:
    """Returns a row a pod. `gpus` counts extended resources: a pod that gets GPUs through DRA has `claims`."""
    requests = cache(lambda profile: requests_in_words(profile.requests))
    rows = (
        (
            pod.name,
            pod.node,
            pod.state,
            pod.workload,
            pod.profile.namespace,
            pod.profile.priority,
            pod.profile.requests.get("cpu", 0) / 1000,
            pod.profile.requests.get("memory", 0) / _GIB,
            gpus_in(pod.profile.requests),
            requests(pod.profile),
            list(pod.claims),
            pod.nominated,
            pod.planned,
            pod.held_by or None,
        )
        for pod in snapshot.pods.values()
    )
    return frame_of(
        rows,
        pod=str,
        node=str,
        state=str,
        workload=str,
        namespace=str,
        priority=int,
        cpu=float,
        memory_gib=float,
        gpus=int,
        requests=str,
        claims=_NAMES,
        nominated=str,
        planned=bool,
        held_by=str,
    )


def requests_in_words(requests: Mapping[str, int]) -> str:
    """Words a pod's requests, as in `cpu 2, memory 8Gi`."""
    return ", ".join(f"{name} {format_amount(name, n)}" for name, n in requests.items() if name != "pods")


def devices_frame(snapshot: Snapshot) -> pl.DataFrame:
    """Returns a row a device. `node` is null if it spans nodes, and `problem` says why it cannot be used."""
    stock = inventory(snapshot)
    rows = (
        (
            device.driver,
            device.pool,
            device.name,
            device.node_name or None,
            model_of(device) or None,
            stock.holders.get(device.id, []),
            [taint.spelling for taint in device.taints],
            stock.unusable.get(device.id),
        )
        for device in stock.devices
    )
    return frame_of(
        rows, driver=str, pool=str, device=str, node=str, model=str, claims=_NAMES, taints=_NAMES, problem=str
    )


def model_of(device: Device) -> str:
    """Returns the device's model, from the attributes that drivers commonly publish."""
    found = (
        device.attribute(f"{device.driver}/{name}") for name in ("profile", "productName", "model", "type")
    )
    return next((attribute.string for attribute in found if attribute and attribute.string), "")


def taints_frame(snapshot: Snapshot) -> pl.DataFrame:
    """Returns a row for each taint that can be lifted, including rules that select no device."""
    on_nodes = [taint for node in snapshot.nodes for taint in node.taints]
    in_slices = [taint for taint in snapshot.derive(_tainted_devices) if taint.origin == "device"]
    rules = sorted(snapshot.store.of(api.DeviceTaintRule).items())
    return taint_rows(
        snapshot, on_nodes + in_slices + [taint_from("rule", name, rule.spec.taint) for name, rule in rules]
    )


def taint_rows(snapshot: Snapshot, taints: Iterable[Taint]) -> pl.DataFrame:
    """Returns a row a taint. `origin` says what `target` is, and `node` is set if just one is concerned."""
    tainted = snapshot.derive(_tainted_devices)

    def row(taint: Taint) -> tuple[Any, ...]:
        devices = tainted.get(taint, [])
        on_node = taint.origin in ("node", "cordon")
        nodes = {taint.target} if on_node else {device.node_name or None for device in devices}
        node = nodes.pop() if len(nodes) == 1 else None
        return taint.origin, taint.target, taint.key, taint.value, taint.effect, node, len(devices)

    return frame_of(
        map(row, taints), origin=str, target=str, key=str, value=str, effect=str, node=str, devices=int
    )


def _tainted_devices(snapshot: Snapshot) -> Mapping[Taint, list[Device]]:
    tainted: dict[Taint, list[Device]] = defaultdict(list)
    for device in inventory(snapshot).devices:
        for taint in device.taints:
            tainted[taint].append(device)
    return dict(tainted)
