"""The chart of which pod is on which node."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from podfit.model.snapshot import Snapshot
from podfit.model.words import counted
from podfit.views.charts import theme
from podfit.views.charts.groups import UNPLACED, Groups, Row, lay_out, scope, taint_note
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot
from podfit.views.charts.tiles import Tile, draw_tiles, draw_unplaced, tile_widths

_COLOURS = {
    "running": theme.GREY,
    "terminating": theme.PINK,
    "newly placed": theme.BLUE,
    "unplaced": theme.VERMILION,
}
_ON_NODES = ("running", "terminating", "newly placed")
_FEW = 10


def placement_chart(snapshot: Snapshot, placements: pl.DataFrame, unplaced: Sequence[str] = ()) -> Plot:
    """Draws the pods that have no place, and then each node's running and newly placed pods."""
    tiles: dict[str, list[Tile]] = defaultdict(list)
    for node, residents in zip(snapshot.nodes, snapshot.residents, strict=True):
        tiles[node.name] = [
            Tile(pod.state, pod, node.name, f"{pod.state} on {node.name}") for pod in residents
        ]
    for pod, name in placements.select("pod", "node").iter_rows():
        tiles[name].append(Tile("newly placed", snapshot.pods[pod], name, f"newly placed on {name}"))
    unplaced_tiles = [Tile("unplaced", snapshot.pods[pod]) for pod in unplaced]
    groups, receivers = Groups(snapshot.nodes), set(placements["node"])

    def draw(group: str | None, width: int) -> Figure:
        lanes = Lanes(_COLOURS, width)
        if group in (None, UNPLACED):
            draw_unplaced(lanes, unplaced_tiles, UNPLACED, opened=group == UNPLACED)
        if group == UNPLACED:
            return lanes.figure(f"{counted(len(unplaced_tiles), 'pod')} with no place")
        rows = groups.rows(group)
        if any(row.group for row in rows) and len(receivers) <= _FEW:
            # A few new pods would be lost among the bars.
            named = [row._replace(heading="") for row in groups.rows(group, receivers)]
            if named:
                lanes.heading("Nodes that receive pods")
                draw_rows(lanes, named, tiles, _ON_NODES, background=_ON_NODES[:2])
        if lanes.has_lanes and rows and not rows[0].heading:
            lanes.heading("All nodes")
        draw_rows(lanes, rows, tiles, _ON_NODES, background=_ON_NODES[:2])
        totals = Counter(tile.category for row in rows for node in row.nodes for tile in tiles[node.name])
        totals["unplaced"] = 0 if group else len(unplaced_tiles)
        counts = ", ".join(f"{totals[category]:,} {category}" for category in _COLOURS if totals[category])
        return lanes.figure(f"{scope(group, rows)}: {counts or 'no pods'}")

    return Plot(draw)


def draw_rows(
    lanes: Lanes,
    rows: Sequence[Row],
    tiles: Mapping[str, Sequence[Tile]],
    categories: Sequence[str],
    background: Sequence[str] = (),
) -> None:
    """Draws a tile for each pod of a node. A closed group gets a bar as long as its number of pods."""
    held = {row.target: [tile for node in row.nodes for tile in tiles.get(node.name, ())] for row in rows}
    widths = tile_widths(held.values(), categories, background)
    scale = WIDTH / max([1, *map(len, held.values())])

    def note(row: Row) -> str:
        pods = len({tile.pod.name for tile in held[row.target]})
        return f"{counted(pods, 'pod')} on " * bool(row.group) + taint_note(row)

    for row in lay_out(lanes, rows, note):
        if row.group:
            count = Counter(tile.category for tile in held[row.target])
            parts = [
                (
                    count[category],
                    category,
                    f"{row.group}: {count[category]:,} {category}",
                    f"{count[category]:,}",
                )
                for category in categories
            ]
            lanes.stack(0, scale, parts, row.target)
        else:
            draw_tiles(lanes, held[row.target], widths)
