"""What differs between two clusters' nodes, taints and devices, as frames."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from podfit.devices.inventory import inventory
from podfit.model.quantity import format_amount
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import listed
from podfit.views.frames.cluster import frame_of, taints_frame
from podfit.views.nodes.pools import pool_of, zone_of

_TAINT = ("origin", "target", "key", "value", "effect")
_Facts = Mapping[str, str]


def node_changes(before: Snapshot, after: Snapshot) -> pl.DataFrame:
    """Returns the nodes that are added, removed, cordoned, uncordoned or changed in more than their taints."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for name in sorted({*before.node_by_name, *after.node_by_name}):
            old, new = before.node_by_name.get(name), after.node_by_name.get(name)
            node = new or before.node_by_name[name]
            for change, detail in _node_changes(old, new):
                yield name, change, zone_of(node) or None, pool_of(node), detail

    return frame_of(rows(), node=str, change=str, zone=str, pool=str, detail=str)


def _node_changes(old: Node | None, new: Node | None) -> Iterator[tuple[str, str | None]]:
    if old is None or new is None:
        yield "added" if new else "removed", None
    elif old.source is not new.source:
        was, now = (any(taint.origin == "cordon" for taint in node.taints) for node in (old, new))
        if was != now:
            yield "cordoned" if now else "uncordoned", None
        if detail := _contrast(_node_facts(old), _node_facts(new)):
            yield "changed", detail


def _node_facts(node: Node) -> _Facts:
    amounts = {name: format_amount(name, amount) for name, amount in node.allocatable.items()}
    return amounts | {f"label {key}": repr(value) for key, value in node.labels.items()}


def _contrast(old: _Facts, new: _Facts) -> str:
    names = (name for name in sorted({*old, *new}) if old.get(name) != new.get(name))
    return "; ".join(f"{name}: {old.get(name, 'none')} → {new.get(name, 'none')}" for name in names)


def taint_changes(before: Snapshot, after: Snapshot) -> pl.DataFrame:
    """Returns the taints that are added or lifted, without those that come or go with their node."""

    def only(snapshot: Snapshot, other: Snapshot, change: str) -> pl.DataFrame:
        shared = pl.col("node").is_null() | (pl.col("origin") == "rule")
        shared |= pl.col("node").is_in(list(other.node_by_name))
        own = snapshot.derive(taints_frame).filter(shared)
        found = own.join(other.derive(taints_frame), on=_TAINT, how="anti", maintain_order="left")
        return found.select(pl.lit(change).alias("change"), pl.all())

    return pl.concat([only(before, after, "lifted"), only(after, before, "added")])


def device_changes(before: Snapshot, after: Snapshot) -> pl.DataFrame:
    """Returns the devices that are added, removed or changed, with their holders and taints on each side."""
    old, new = before.derive(_device_states), after.derive(_device_states)
    devices = {device.id: device for snapshot in (before, after) for device in inventory(snapshot).devices}

    def change(key: str) -> str:
        return "added" if key not in old else "removed" if key not in new else "changed"

    rows = (
        (d.driver, d.pool, d.name, d.node_name or None, change(key), old.get(key), new.get(key))
        for key, d in devices.items()
        if old.get(key) != new.get(key)
    )
    return frame_of(rows, driver=str, pool=str, device=str, node=str, change=str, before=str, after=str)


def _device_states(snapshot: Snapshot) -> _Facts:
    stock, states = inventory(snapshot), {}
    for device in stock.devices:
        holders = stock.holders.get(device.id)
        facts = [f"held by {listed(sorted(holders), most=len(holders))}" if holders else "free"]
        facts += sorted({f"tainted {taint.spelling}" for taint in device.taints})
        facts += ["unusable"] * (device.id in stock.unusable)
        states[device.id] = ", ".join(facts)
    return states
