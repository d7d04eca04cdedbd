"""The chart of how full the nodes are, in cpu, memory and GPUs side by side."""

from podfit.views.charts import theme
from podfit.views.charts.canvas import NOTHING
from podfit.views.charts.groups import Groups, Row, lay_out, scope
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot
from podfit.views.nodes.scene import Scene
from podfit.views.nodes.stacks import GPUS, Stacks, amount_in_words

_GUTTER = 10


def utilisation_chart(scene: Scene) -> Plot:
    """Draws what is requested of each node. Its GPUs have the states that they have on the map."""
    nodes = scene.snapshot.nodes
    panels = [Stacks(scene, resource, nodes, ()) for resource in ("cpu", "memory")]
    if any(map(scene.has_gpus, nodes)):
        waiting = [pod for pod in map(scene.pod, scene.unplaced) if scene.gpus_asked(pod)]
        panels.append(Stacks(scene, GPUS, nodes, waiting))
    groups, column = Groups(nodes), (WIDTH + _GUTTER) / len(panels)

    def draw(group: str | None, width: int) -> Figure:
        lanes, rows = Lanes(theme.LOOKS, width), groups.rows(group)
        lanes.captions(
            [(index * column, each.resource, NOTHING) for index, each in enumerate(panels)], column
        )
        for row in lay_out(lanes, rows):
            for index, stacks in enumerate(panels):
                _draw_panel(lanes, index * column, column - _GUTTER, row, stacks)
        subtitle = f"Requests on {scope(group, rows)}"
        if panels[-1].resource == GPUS:
            gpus = panels[-1].totals(node for row in rows for node in row.nodes)
            whole = amount_in_words(GPUS, sum(gpus.values()) - gpus.get("leaving", 0))
            unusable, tainted = (
                amount_in_words(GPUS, gpus.get(k, 0), bare=True) for k in ("unusable", "tainted")
            )
            subtitle += f": {unusable} of {whole} unusable" + f", and {tainted} tainted" * ("tainted" in gpus)
        return lanes.figure(subtitle)

    return Plot(draw)


def _draw_panel(lanes: Lanes, x: float, width: float, row: Row, stacks: Stacks) -> None:
    resource = stacks.resource
    amounts = {kind: amount for kind, amount in stacks.totals(row.nodes).items() if kind != "leaving"}
    whole, parts = sum(amounts.values()), []
    for kind, amount in amounts.items():
        number, total = (amount_in_words(resource, each, bare=True) for each in (amount, whole))
        text = number if resource == GPUS else f"{amount / whole:.0%}" * (kind in ("in use", "newly placed"))
        parts.append(
            (amount, kind, f"{row.group or row.label} · {resource} {kind}: {number} of {total}", text)
        )
    if parts:
        lanes.stack(x, width / whole, parts, row.target)
