"""The chart of which claim holds which device."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from podfit.devices.inventory import Device, inventory
from podfit.model.keys import by_key
from podfit.model.snapshot import Snapshot
from podfit.model.words import counted, listed
from podfit.views.charts import theme
from podfit.views.charts.canvas import Target
from podfit.views.charts.groups import MOST_NODES, UNPLACED, Groups, Row, flag_of, lay_out, natural
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot
from podfit.views.charts.tiles import Tile, draw_unplaced
from podfit.views.frames.cluster import model_of

_CHOICES = ("1st choice", "2nd choice", "later choice")
_COLOURS: dict[str, str | theme.Look] = {
    "in use": theme.GREY,
    **dict(zip(_CHOICES, (theme.BLUE, theme.SKY, theme.PINK), strict=True)),
    "free but tainted": theme.LOOKS["tainted"],
    "unusable": theme.LOOKS["unusable"],
    "free": theme.LOOKS["free"],
    "unplaced": theme.VERMILION,
}
_WIDEST = WIDTH / 8
_MOST_CELLS = 32
_MOST_DRIVERS = 6
_MOST_MARKS = 3000


class _Cell(NamedTuple):
    device: Device
    category: str
    about: str
    pod: str | None
    rank: int | None


def device_chart(snapshot: Snapshot, devices: pl.DataFrame, unplaced: Sequence[str] = ()) -> Plot:
    """Draws each driver's devices by node: who holds them, their taints, and which alternative took them.

    Those of the `unplaced` pods that have claims come first.
    """
    unplaced_tiles = [Tile("unplaced", pod) for name in unplaced if (pod := snapshot.pods[name]).claims]
    drivers: dict[str, dict[str, list[_Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in _cells(snapshot, devices):
        # A device that no one node has is filed under its pool.
        node = cell.device.node_name
        drivers[cell.device.driver][
            node if node in snapshot.node_by_name else f"pool {cell.device.pool}"
        ].append(cell)
    taken = Counter(devices["driver"])
    ranked = sorted(drivers, key=lambda name: (-taken[name], -sum(map(len, drivers[name].values())), name))
    groups = Groups(snapshot.nodes)

    def draw(group: str | None, width: int) -> Figure:
        lanes = Lanes(_COLOURS, width)
        if group in (None, UNPLACED):
            draw_unplaced(lanes, unplaced_tiles, UNPLACED, opened=group == UNPLACED)
        if group == UNPLACED:
            return lanes.figure(f"{counted(len(unplaced_tiles), 'pod')} with claims and no place")
        members = {node.name for node in groups.members(group)}
        totals: Counter[str] = Counter()
        present = [name for name in ranked if group is None or members & drivers[name].keys()]
        for driver in present[:_MOST_DRIVERS]:
            cells = drivers[driver]
            lanes.heading(driver)
            rows = groups.rows(group, cells.keys())
            pools = [] if group else sorted(cells.keys() - members, key=natural)
            held = [[cell for node in row.nodes for cell in cells[node.name]] for row in rows]
            budget = _MOST_MARKS // len(present[:_MOST_DRIVERS])
            _draw_driver(lanes, rows, held, {pool: cells[pool] for pool in pools}, budget)
            totals.update(cell.category for own in (*held, *map(cells.__getitem__, pools)) for cell in own)
        subtitle = f"{counted(totals.total(), 'device')}{f' in {group}' if group else ''}"
        counts = [
            f"{totals[category]:,} {'given as ' * (category in _CHOICES)}{category}"
            for category in _COLOURS
            if totals[category]
        ]
        subtitle += f": {', '.join(counts)}" * bool(counts)
        if present[_MOST_DRIVERS:]:
            subtitle += f". Not shown: {listed(present[_MOST_DRIVERS:], most=2)}"
        return lanes.figure(subtitle)

    return Plot(draw)


def _cells(snapshot: Snapshot, devices: pl.DataFrame) -> list[_Cell]:
    stock = inventory(snapshot)
    users = {
        claim: pod.name for pod in snapshot.pods.values() if pod.state != "ended" for claim in pod.claims
    }
    chosen = by_key(devices.iter_rows(named=True), "{driver}/{pool}/{device}".format_map)

    def cell(device: Device) -> _Cell:
        new, claims = chosen.get(device.id, []), stock.holders.get(device.id, [])
        facts = [f"{device.pool}/{device.name}", model_of(device)]
        pod = rank = None
        if claims:
            pod = users.get(claims[0])
            facts.append(f"in use by {listed(users.get(claim, claim) for claim in claims)}")
        if new:
            pod, rank = new[0]["pod"], new[0]["rank"] or 1
            facts.append(
                "for " + listed(f"{r['pod']} as {r['request']} (choice {r['rank'] or 1})" for r in new)
            )
        if rank:
            category = _CHOICES[min(rank, len(_CHOICES)) - 1]
        elif claims:
            category = "in use"
        elif device.id in stock.unusable:
            category = "unusable"
            facts.append(stock.unusable[device.id])
        else:
            category = "free but tainted" if any(taint.blocks for taint in device.taints) else "free"
            facts.append("free")
        facts += [f"tainted {taint.spelling}" for taint in device.taints]
        return _Cell(device, category, " · ".join(filter(None, facts)), pod, rank)

    return [cell(device) for device in sorted(stock.devices, key=lambda device: natural(device.name))]


def _draw_driver(
    lanes: Lanes,
    rows: Sequence[Row],
    held: Sequence[Sequence[_Cell]],
    pools: Mapping[str, Sequence[_Cell]],
    budget: int,
) -> None:
    shared = list(pools.items())
    if len(shared) > MOST_NODES:
        rest = [cell for _, own in shared[MOST_NODES:] for cell in own]
        shared[MOST_NODES:] = [(counted(len(shared) - MOST_NODES, "more pool"), rest)]
    sizes = [len(own) for own in (*held, *(own for _, own in shared))]
    most = min(_MOST_CELLS, budget // len(sizes))
    width = min([_WIDEST, *(WIDTH / size for size in sizes if size <= most)])
    notes = {row.target: _note(row, own) for row, own in zip(rows, held, strict=True)}
    flat = [row._replace(heading="", label=row.group or row.label, aside="") for row in rows]
    for row, own in zip(lay_out(lanes, flat, lambda row: notes[row.target]), held, strict=True):
        if row.group or len(own) > most:
            _draw_totals(lanes, row.label, own, WIDTH / max(sizes), row.target)
        else:
            _draw_cells(lanes, own, width, row.target.node)
    for name, own in shared:
        lanes.lane(name, note=_models(own))
        if len(own) > most:
            _draw_totals(lanes, name, own, WIDTH / max(sizes), Target())
        else:
            _draw_cells(lanes, own, width, None)


def _draw_cells(lanes: Lanes, cells: Sequence[_Cell], width: float, node: str | None) -> None:
    for index, cell in enumerate(cells):
        target = Target(cell.pod, node)
        texts = [f"{cell.device.name} #{cell.rank}", f"#{cell.rank}"] if cell.rank else [cell.device.name]
        lanes.bar(index * width, width, cell.category, cell.about, target, *texts)
        if cell.device.taints:
            lanes.flag(flag_of(cell.device.taints), cell.about, target, x=(index + 1) * width)


def _draw_totals(lanes: Lanes, label: str, cells: Sequence[_Cell], scale: float, target: Target) -> None:
    count = Counter(cell.category for cell in cells)
    parts = [
        (count[category], category, f"{label}: {count[category]:,} {category}", f"{count[category]:,}")
        for category in _COLOURS
    ]
    lanes.stack(0, scale, parts, target)


def _note(row: Row, cells: Sequence[_Cell]) -> str:
    if not row.group:
        return _models(cells)
    tainted = sum(bool(cell.device.taints) for cell in cells)
    return counted(len(row.nodes), "node") + (f", {counted(tainted, 'tainted device')}" if tainted else "")


def _models(cells: Sequence[_Cell]) -> str:
    return listed(dict.fromkeys(filter(None, (model_of(cell.device) for cell in cells))), most=2)
