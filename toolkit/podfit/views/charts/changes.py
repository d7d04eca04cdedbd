"""The chart of where pods were before a change, and where they are after it."""

from collections import Counter, defaultdict

import polars as pl

from podfit.model.snapshot import Snapshot
from podfit.model.words import counted
from podfit.views.charts import theme
from podfit.views.charts.groups import UNPLACED, Groups, scope
from podfit.views.charts.lanes import Lanes
from podfit.views.charts.placement import draw_rows
from podfit.views.charts.plot import Figure, Plot
from podfit.views.charts.tiles import Tile, draw_unplaced

_COLOURS = {"stays": theme.GREY, "leaves": theme.YELLOW, "arrives": theme.BLUE, "stranded": theme.VERMILION}
_ON_NODES = ("stays", "leaves", "arrives")


def diff_chart(
    before: Snapshot,
    after: Snapshot,
    pods: pl.DataFrame,
    *,
    placements: pl.DataFrame | None = None,
) -> Plot:
    """Draws the nodes that lose or gain pods. `pods` has the columns pod, change, before and after.

    `placements` adds the pending pods that keep their places.
    """
    tiles, stranded = _tiles(before, after, pods, placements)
    groups = Groups({**before.node_by_name, **after.node_by_name}.values())

    def draw(group: str | None, width: int) -> Figure:
        lanes = Lanes(_COLOURS, width)
        if group in (None, UNPLACED):
            draw_unplaced(lanes, stranded, UNPLACED, opened=group == UNPLACED)
        if group == UNPLACED:
            return lanes.figure(f"{counted(len(stranded), 'pod')} newly stranded")
        rows = [
            row
            if row.group or row.label in after.node_by_name
            else row._replace(label=f"{row.label} (removed)")
            for row in groups.rows(group, tiles.keys())
        ]
        if lanes.has_lanes and rows and not rows[0].heading:
            lanes.heading("Nodes that change")
        draw_rows(lanes, rows, tiles, _ON_NODES, background=("stays",))
        count = Counter(tile.category for row in rows for node in row.nodes for tile in tiles[node.name])
        flow = f"{counted(count['leaves'], 'departure')} and {counted(count['arrives'], 'arrival')}"
        return lanes.figure(f"{flow} on {scope(group, rows)}")

    return Plot(draw)


def _tiles(
    before: Snapshot, after: Snapshot, pods: pl.DataFrame, placements: pl.DataFrame | None
) -> tuple[dict[str, list[Tile]], list[Tile]]:
    """Returns the tiles of each node that changes, and the tiles of the stranded pods."""
    tiles: dict[str, list[Tile]] = defaultdict(list)
    stranded = []
    for name, change, old, new in pods.select("pod", "change", "before", "after").iter_rows():
        pod = after.pods.get(name) or before.pods[name]
        detail = " ".join(filter(None, [change, old and f"from {old}", new and f"to {new}"]))
        if old and change != "other devices":
            tiles[old].append(Tile("leaves", pod, old, detail))
        if new:
            tiles[new].append(Tile("arrives", pod, new, detail))
        if change == "stranded":
            stranded.append(Tile("stranded", pod, None, detail))
    changed = set(pods["pod"])
    for node, residents in zip(after.nodes, after.residents, strict=True):
        if node.name in tiles:
            tiles[node.name] += [
                Tile("stays", pod, node.name) for pod in residents if pod.name not in changed
            ]
    for name, node_name in () if placements is None else placements.select("pod", "node").iter_rows():
        if node_name in tiles and name not in changed:
            tiles[node_name].append(Tile("stays", after.pods[name], node_name))
    return tiles, stranded
