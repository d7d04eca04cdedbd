"""The chart of how full the nodes are, and which GPUs are stranded."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from podfit.devices.gpus import gpus_in, physical_gpus
from podfit.devices.inventory import inventory
from podfit.model.quantity import format_amount
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted
from podfit.views.blocks import AnyChart
from podfit.views.charts import theme
from podfit.views.charts.groups import Groups, Row, lay_out, scope, taint_note
from podfit.views.charts.lanes import NOTHING, WIDTH, Lanes
from podfit.views.charts.offline import Figure, chart_of
from podfit.views.nodes.usage import Usage, usage_of

_COLOURS = {
    "running": theme.GREY,
    "newly placed": theme.BLUE,
    "stranded": theme.VERMILION,
    "tainted": theme.ORANGE,
    "free": theme.FAINT,
}
_PANELS = {"cpu": "CPU", "memory": "Memory", "gpu": "GPUs"}
_GUTTER = 10

_Amounts = Counter[tuple[str, str]]
"""The amounts on some nodes, by resource and category."""


def utilisation_chart(
    snapshot: Snapshot,
    placements: pl.DataFrame,
    *,
    devices: pl.DataFrame | None = None,
    group: str | None = None,
) -> AnyChart:
    """Draws the requested CPU, memory and GPUs. `devices` says which DRA devices the placed pods take.

    A node's untainted, unused GPUs are stranded when what it has left is too little for each of the cluster's GPU pods.
    """
    arrivals: dict[str, list[Pod]] = defaultdict(list)
    for pod, name in placements.select("pod", "node").iter_rows():
        arrivals[name].append(snapshot.pods[pod])
    rows = () if devices is None else devices.select("driver", "pool", "device").iter_rows()
    taken = frozenset("/".join(row) for row in rows)
    uncounted = devices is None and any(pod.claims for pods in arrivals.values() for pod in pods)
    sizes = _gpu_pod_sizes(snapshot)
    amounts = {
        node.name: _amounts(
            node, usage_of(snapshot, node), usage_of(snapshot, node, arrivals[node.name], taken), sizes
        )
        for node in snapshot.nodes
    }
    groups = Groups(snapshot.nodes)

    def draw(group: str | None) -> Figure:
        lanes, rows = Lanes(_COLOURS), groups.rows(group)
        sums = {row.target: sum((amounts[node.name] for node in row.nodes), Counter()) for row in rows}
        total: _Amounts = sum(sums.values(), Counter())
        gpus = sum(total["gpu", category] for category in _COLOURS)
        panels = list(_PANELS)[: 3 if gpus else 2]
        width = (WIDTH + _GUTTER) / len(panels)
        lanes.captions([(index * width, _PANELS[name], NOTHING) for index, name in enumerate(panels)], width)

        def note(row: Row) -> str:
            stranded = sums[row.target]["gpu", "stranded"]
            parts = [counted(len(row.nodes), "node")] * bool(row.group) + [
                f"{counted(stranded, 'GPU')} stranded"
            ]
            return ", ".join(parts) if stranded else taint_note(row)

        for row in lay_out(lanes, rows, note):
            for index, resource in enumerate(panels):
                _draw_panel(lanes, index * width, width - _GUTTER, row, resource, sums[row.target])
        subtitle = f"Requests on {scope(group, rows)}"
        if gpus:
            subtitle += f": {total['gpu', 'stranded']:,} of {counted(gpus, 'GPU')} stranded"
            why = " (free, on a node with too little left for any GPU pod)"
            subtitle += why * bool(total["gpu", "stranded"])
            subtitle += f", and {total['gpu', 'tainted']:,} tainted" * bool(total["gpu", "tainted"])
        if uncounted:
            subtitle += ". New DRA claims are not counted"
        return lanes.figure(subtitle)

    return chart_of(draw, group)


def _gpu_pod_sizes(snapshot: Snapshot) -> set[tuple[int, int, int]]:
    """Returns each GPU pod's GPUs, CPU and memory. Claims count as one GPU, so none is wrongly called stranded."""
    by_claim = bool(physical_gpus(inventory(snapshot).devices))
    return {
        (gpus, pod.profile.requests.get("cpu", 0), pod.profile.requests.get("memory", 0))
        for pod in snapshot.pods.values()
        if pod.state != "ended"
        and (gpus := gpus_in(pod.profile.requests) or int(by_claim and bool(pod.claims)))
    }


def _amounts(node: Node, now: Usage, then: Usage, sizes: set[tuple[int, int, int]]) -> _Amounts:
    left = {
        name: node.allocatable.get(name, 0) - then.requested.get(name, 0)
        for name in ("cpu", "memory", "pods")
    }
    amounts: _Amounts = Counter()
    for name in ("cpu", "memory"):
        amounts[name, "running"] = now.requested.get(name, 0)
        amounts[name, "newly placed"] = then.requested.get(name, 0) - now.requested.get(name, 0)
        amounts[name, "free"] = max(0, left[name])
    spare = then.gpus_free
    usable = left["pods"] > 0 and any(
        gpus <= spare and cpu <= max(0, left["cpu"]) and memory <= max(0, left["memory"])
        for gpus, cpu, memory in (sizes if spare else ())
    )
    amounts["gpu", "tainted"] = then.gpus_tainted
    amounts["gpu", "running"] = now.gpus_used
    amounts["gpu", "newly placed"] = then.gpus_used - now.gpus_used
    amounts["gpu", "free" if usable or not sizes else "stranded"] = spare
    return amounts


def _draw_panel(
    lanes: Lanes, x: float, width: float, row: Row, resource: str, amounts: Mapping[tuple[str, str], int]
) -> None:
    whole = sum(amounts[resource, category] for category in _COLOURS)
    if not whole:
        return
    parts: Sequence[tuple[float, str, str, str]] = [
        (
            amount := amounts[resource, category],
            category,
            f"{row.group or row.label} · {_PANELS[resource]} {category}: "
            f"{format_amount(resource, amount)} of {format_amount(resource, whole)}",
            f"{amount:,}" if resource == "gpu" else f"{amount / whole:.0%}" * (category != "free"),
        )
        for category in _COLOURS
    ]
    lanes.stack(x, width / whole, parts, row.target)
