"""A placement as frames and pictures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from podfit.devices.inventory import inventory
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.rule import Obstacle
from podfit.rules.state import Step
from podfit.views.blocks import Block, Picture, Table
from podfit.views.charts.devices import device_chart
from podfit.views.charts.map.chart import map_chart
from podfit.views.charts.placement import placement_chart
from podfit.views.charts.reasons import reasons_chart
from podfit.views.charts.utilisation import utilisation_chart
from podfit.views.frames.cluster import frame_of
from podfit.views.nodes.cards import Cards
from podfit.views.nodes.scene import Scene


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
    """Returns the map and the table of a placement."""
    return [
        *scene_pictures(Scene(snapshot, placements, devices, unplaced)),
        *placements_table(placements, devices),
    ]


def placements_table(placements: pl.DataFrame, devices: pl.DataFrame) -> list[Block]:
    return [Table("Placements", _with_devices(placements, devices))] if len(placements) else []


def scene_pictures(scene: Scene, *others: Picture) -> list[Picture]:
    """Returns the map, with `others` and the views of a placement on request. An empty cluster has no picture.

    The chart of devices is shown too if pods are given, or wait for, devices that the map does not have.
    """
    snapshot = scene.snapshot
    if not scene.nodes:
        return []
    placements = placements_frame([]) if scene.placements is None else scene.placements
    devices = picks_frame([]) if scene.devices is None else scene.devices
    claimants = [pod for pod in map(scene.pod, scene.unplaced) if pod.claims]
    shown: list[Picture] = []
    views = [*others]
    if not scene.departures:
        views.append(Picture("Pods on nodes", partial(placement_chart, snapshot, placements, scene.unplaced)))
        if inventory(snapshot).devices or claimants:
            given = {"/".join(row) for row in devices.select("driver", "pool", "device").iter_rows()}
            is_on_map = given <= snapshot.derive(Cards).by_id.keys() and all(map(scene.gpus_asked, claimants))
            draw = partial(device_chart, snapshot, devices, scene.unplaced)
            (views if is_on_map else shown).append(Picture("Claims on devices", draw))
    views.append(Picture("Utilisation", partial(utilisation_chart, scene)))
    return [Picture(map_title(scene), partial(map_chart, scene), tuple(views)), *shown]


def map_title(scene: Scene) -> str:
    return "Map of the GPUs" if any(map(scene.has_gpus, scene.nodes)) else "Map of the cluster"


def map_picture(title: str, scene: Callable[[], Scene], *on_request: Picture) -> Picture:
    """Returns the map of a scene that takes too long to make for an answer that is only printed."""
    return Picture(title, lambda: map_chart(scene()), on_request)


def scene_after(
    snapshot: Snapshot, steps: Sequence[Step], unplaced: Iterable[Pod] = (), **more: Any
) -> Scene:
    """Returns the scene in which these steps are taken. `more` are its further fields."""
    return Scene(
        snapshot, placements_frame(steps), picks_frame(steps), [pod.name for pod in unplaced], **more
    )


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
