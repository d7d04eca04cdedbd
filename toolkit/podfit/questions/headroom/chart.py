"""Room for further replicas."""

import polars as pl

from podfit.model.snapshot import Snapshot
from podfit.model.words import counted
from podfit.views.blocks import AnyChart
from podfit.views.charts import theme
from podfit.views.charts.groups import Groups, lay_out, scope
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.offline import Figure, chart_of

_KIND = "further replicas"


def replicas_chart(snapshot: Snapshot, nodes: pl.DataFrame, *, group: str | None = None) -> AnyChart:
    """Draws a bar for each node or group of nodes. `nodes` has the columns `node` and `replicas`."""
    room, groups = dict(nodes.select("node", "replicas").iter_rows()), Groups(snapshot.nodes)

    def draw(group: str | None, width: int) -> Figure:
        lanes, rows = Lanes({_KIND: theme.BLUE}, width), groups.rows(group)
        counts = [sum(room.get(node.name, 0) for node in row.nodes) for row in rows]
        for row, count in zip(lay_out(lanes, rows), counts, strict=True):
            about = f"{row.group or row.label}: room for {count:,}"
            lanes.stack(0, WIDTH / max([4, *counts]), [(count, _KIND, about, f"{count:,}")], row.target)
        return lanes.figure(f"Room for {counted(sum(counts), 'replica')} on {scope(group, rows)}")

    return chart_of(draw, group)
