"""Room for further replicas."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted
from podfit.questions.headroom.copies import Filled
from podfit.rules.state import Step
from podfit.views.charts import theme
from podfit.views.charts.groups import Groups, lay_out, scope
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot
from podfit.views.frames.placements import scene_after
from podfit.views.nodes.scene import Scene

MOST_DRAWN = 20_000
"""With more replicas there is no map, which needs a pod for each."""
_KIND = "further replicas"


def scene_of(best: Filled, next_pods: Sequence[Pod]) -> Scene:
    """Returns the cluster with the replicas in place, and the next one beside it."""
    snapshot, steps = best.state.snapshot, best.state.steps
    if pod := best.stand_in:
        stem, nodes = pod.name.rpartition("-")[0], np.repeat(np.arange(len(best.copies)), best.copies)
        copies = [Step(replace(pod, name=f"{stem}+{n}"), snapshot.nodes[at]) for n, at in enumerate(nodes, 1)]
        pods = {**snapshot.pods, **{step.pod.name: step.pod for step in copies}}
        snapshot, steps = replace(snapshot, pods=pods), [*steps, *copies]
    return scene_after(snapshot, steps, next_pods, word="further")


def replicas_chart(snapshot: Snapshot, nodes: pl.DataFrame) -> Plot:
    """Draws a bar for each node or group of nodes. `nodes` has the columns `node` and `replicas`."""
    room, groups = dict(nodes.select("node", "replicas").iter_rows()), Groups(snapshot.nodes)

    def draw(group: str | None, width: int) -> Figure:
        lanes, rows = Lanes({_KIND: theme.BLUE}, width), groups.rows(group)
        counts = [sum(room.get(node.name, 0) for node in row.nodes) for row in rows]
        for row, count in zip(lay_out(lanes, rows), counts, strict=True):
            about = f"{row.group or row.label}: room for {count:,}"
            lanes.stack(0, WIDTH / max([4, *counts]), [(count, _KIND, about, f"{count:,}")], row.target)
        return lanes.figure(f"Room for {counted(sum(counts), 'replica')} on {scope(group, rows)}")

    return Plot(draw)
