"""A placement as frames and pictures."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import polars as pl

from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.rule import Obstacle
from podfit.rules.state import Step
from podfit.views.blocks import Block, Picture, Table
from podfit.views.charts.devices import device_chart
from podfit.views.charts.placement import placement_chart
from podfit.views.charts.reasons import reasons_chart
from podfit.views.charts.utilisation import utilisation_chart
from podfit.views.frames.cluster import frame_of


def placements_frame(steps: Iterable[Step]) -> pl.DataFrame:
    placed = [(pod, node) for pod, node, _ in steps if node is not None]
    rows = ((pod.name, node.name, order, pod.workload) for order, (pod, node) in enumerate(placed, 1))
    return frame_of(rows, pod=str, node=str, order=int, workload=str)


def picks_frame(steps: Iterable[Step]) -> pl.DataFrame:
    """Returns a row for each device that a pod is given. `rank` is 1 for a first choice."""
    rows = (
        (pod.name, node.name, claim, choice.name, choice.rank + 1, device.driver, device.pool, device.name)
        for pod, node, picks in steps
        if node is not None
        for claim, choice, device in picks
    )
    return frame_of(
        rows, pod=str, node=str, claim=str, request=str, rank=int, driver=str, pool=str, device=str
    )


def reasons_frame(obstacles: Mapping[Pod, Mapping[Node, Sequence[Obstacle]]]) -> pl.DataFrame:
    rows = (
        (pod.name, node.name, obstacle.rule, str(obstacle))
        for pod, by_node in obstacles.items()
        for node, found in by_node.items()
        for obstacle in found
    )
    return frame_of(rows, pod=str, node=str, rule=str, reason=str)


def placement_blocks(
    snapshot: Snapshot, placements: pl.DataFrame, devices: pl.DataFrame, unplaced: Sequence[str] = ()
) -> list[Block]:
    pods_on_nodes = partial(placement_chart, snapshot, placements, unplaced)
    blocks: list[Block] = [Table("Placements", _with_devices(placements, devices))] if len(placements) else []
    blocks += [Picture("Pods on nodes", pods_on_nodes)] if snapshot.nodes else []
    if len(devices) or any(snapshot.pods[name].claims for name in unplaced):
        blocks.append(Picture("Claims on devices", partial(device_chart, snapshot, devices, unplaced)))
    return blocks


def utilisation_picture(snapshot: Snapshot, placements: pl.DataFrame, devices: pl.DataFrame) -> Picture:
    return Picture("Utilisation", partial(utilisation_chart, snapshot, placements, devices=devices))


def reasons_picture(snapshot: Snapshot, pods: Sequence[str], reasons: pl.DataFrame) -> Picture:
    return Picture("Reasons by node", partial(reasons_chart, snapshot, pods, reasons))


def _with_devices(placements: pl.DataFrame, devices: pl.DataFrame) -> pl.DataFrame:
    shown = placements.select("order", "pod", "node")
    if devices.is_empty():
        return shown
    counts = devices.group_by("pod", "claim", "request", maintain_order=True).len()
    words = counts.group_by("pod", maintain_order=True).agg(
        pl.format("{} of {}", "len", "request").str.join(", ").alias("devices")
    )
    return shown.join(words, on="pod", how="left", maintain_order="left")
