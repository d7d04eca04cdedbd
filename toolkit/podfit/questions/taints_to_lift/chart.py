"""Which taints go and which stay, node by node."""

from collections import Counter, defaultdict
from collections.abc import Collection

import polars as pl

from podfit.asking.effects import taint_in_words
from podfit.devices.inventory import inventory
from podfit.model.snapshot import Snapshot
from podfit.model.taints import Taint
from podfit.model.words import counted
from podfit.views.charts import theme
from podfit.views.charts.groups import Groups, Row, lay_out, scope
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot

_FEWEST_SLOTS = 3


def taints_chart(
    snapshot: Snapshot, changed: Collection[Taint], placements: pl.DataFrame | None, fate: str
) -> Plot:
    """Draws a bar for each taint of a node or of its devices, and a note of the pods that the node then takes."""
    taints: dict[str, dict[Taint, None]] = defaultdict(dict)
    for node, devices in zip(snapshot.nodes, inventory(snapshot).on_node, strict=True):
        for taint in (*node.taints, *(taint for device in devices for taint in device.taints)):
            taints[node.name][taint] = None
    arrivals = Counter(() if placements is None else placements["node"])
    groups = Groups(snapshot.nodes)

    def parts(row: Row) -> tuple[list[Taint], list[Taint]]:
        own = dict.fromkeys(taint for node in row.nodes for taint in taints[node.name])
        return [t for t in own if t in changed], [t for t in own if t not in changed]

    def note(row: Row) -> str:
        pods = sum(arrivals[node.name] for node in row.nodes)
        words = [
            counted(len(row.nodes), "node") * bool(row.group),
            f"takes {counted(pods, 'pod')}" * bool(pods),
        ]
        return ", ".join(filter(None, words))

    def draw(group: str | None, width: int) -> Figure:
        lanes = Lanes({fate: theme.BLUE, "stays": theme.ORANGE}, width)
        rows = groups.rows(group, taints.keys())
        slot = WIDTH / max([_FEWEST_SLOTS, *(sum(map(len, parts(row))) for row in rows)])
        for row in lay_out(lanes, rows, note):
            sides = list(zip((fate, "stays"), parts(row), strict=True))
            if row.group:
                bars = [
                    (len(own), side, f"{side}: {counted(len(own), 'taint')}", f"{len(own):,}")
                    for side, own in sides
                ]
            else:
                bars = [
                    (1, side, f"{side}: {taint_in_words(t)}", _label(t)) for side, own in sides for t in own
                ]
            lanes.stack(0, slot, bars, row.target)
        count = len({taint for row in rows for taint in parts(row)[0]})
        return lanes.figure(f"{counted(count, 'taint')} {fate}, of those on {scope(group, rows)}")

    return Plot(draw)


def _label(taint: Taint) -> str:
    device = f"{taint.target.rpartition('/')[2]}: {taint.key}"
    on_node = taint.spelling.removesuffix(":NoSchedule")
    return {"node": on_node, "cordon": "cordon", "rule": taint.target, "device": device}[taint.origin]
