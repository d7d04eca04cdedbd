"""The pictures of a drain plan."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Snapshot
from podfit.model.words import counted
from podfit.questions.drain_plan.stages import Drain, Nodes, Stage
from podfit.solve.core.problem import Plan
from podfit.views.charts import theme
from podfit.views.charts.canvas import NOTHING, Target
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot
from podfit.views.frames.placements import scene_after
from podfit.views.nodes.scene import Scene

_COLOURS = {"due": theme.FAINT, "out": theme.ORANGE, "serviced": theme.BLUE, "blocked": theme.VERMILION}
_MOST_LANES = 40
_BLOCKED = "blocked"


def wave_scene(start: Snapshot, waves: Sequence[tuple[Nodes, Plan]], notes: Mapping[str, str]) -> Scene:
    """Returns the cluster during the last of these waves, with that wave's moves."""
    stage = Stage(start, frozenset())
    for nodes, plan in waves[:-1]:
        stage = stage.then(Drain(stage.snapshot, nodes), plan)
    nodes, plan = waves[-1]
    drain = Drain(stage.snapshot, nodes)
    departures = {pod.name: pod.node for pod in drain.leaving if pod.node}
    return scene_after(drain.after, plan.steps, before=drain.before, departures=departures, notes=notes)


def waves_chart(waves: pl.DataFrame, blocked: pl.DataFrame) -> Plot:
    """Draws a lane for each node through the waves. With many nodes a lane is a wave, which can be opened."""
    groups = {
        f"wave {n}": (n, own["node"].to_list()) for (n,), own in waves.group_by("wave", maintain_order=True)
    }
    count = len(groups)
    groups |= {_BLOCKED: (0, blocked["node"].to_list())} if len(blocked) else {}
    notes = {node: counted(pods, "pod") for node, pods in waves.select("node", "pods").rows()}
    notes |= dict(blocked.select("node", "cause").rows())

    def draw(group: str | None, width: int) -> Figure:
        if group is not None and group not in groups:
            raise InputError(f"No wave is called {group!r}.{suggestion(group, groups)}")
        lanes, column = Lanes(_COLOURS, width), WIDTH / max(count, 1)
        every = -(-count // (width // 60)) or 1
        word = "wave " * (count <= width // 130)
        lanes.captions(
            [(n * column, f"{word}{n + 1}", NOTHING) for n in range(0, count, every)], column * every
        )
        for name, (wave, nodes) in groups.items() if group is None else [(group, groups[group])]:
            lane = partial(_lane, lanes, wave, count)
            if group is None and len(notes) > _MOST_LANES:
                lane(name, Target(group=name), counted(len(nodes), "node"))
            else:
                for node in nodes:
                    lane(node, Target(node=node), notes[node])
        return lanes.figure(f"{counted(len(waves), 'node')} in {counted(count, 'wave')}")

    return Plot(draw)


def _lane(lanes: Lanes, wave: int, count: int, label: str, target: Target, note: str) -> None:
    lanes.lane(label, target, note=note)
    spans = {"due": wave - 1, "out": 1, "serviced": count - wave} if wave else {_BLOCKED: max(count, 1)}
    about = f"{label}: out in wave {wave}" if wave else f"{label}: {note}"
    lanes.stack(0, WIDTH / max(count, 1), [(n, kind, about, "") for kind, n in spans.items()], target)


def spares_chart(rows: Sequence[tuple[int, int, int, bool]]) -> Plot:
    """Draws the waves for each number of spare nodes. The rows are those of the answer's `spares`."""

    def draw(_: str | None, width: int) -> Figure:
        lanes = Lanes({"": theme.BLUE, "estimated": theme.SKY}, width)
        for spares, waves, blocked, estimated in rows:
            saved, freed = rows[0][1] - waves, rows[0][2] - blocked
            note = (
                f"frees {counted(freed, 'node')}"
                if freed
                else f"saves {counted(saved, 'wave')}" * bool(saved)
            )
            lanes.lane(counted(spares, "spare node"), note=note)
            part = (waves, "estimated" if estimated else "", counted(waves, "wave"), f"{waves:,}")
            lanes.stack(0, WIDTH / max(1, *(row[1] for row in rows)), [part], NOTHING)
        return lanes.figure("Waves by the number of spare nodes")

    return Plot(draw)
