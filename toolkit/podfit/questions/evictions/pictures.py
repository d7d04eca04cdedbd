"""Evictions as a table and a timeline."""

import polars as pl

from podfit.views.blocks import Block, Picture, Table
from podfit.views.charts.plot import Plot
from podfit.views.charts.timeline import timeline_chart
from podfit.views.frames.cluster import frame_of

_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1))


def duration(seconds: float) -> str:
    """Words a duration in its two largest units: `4m 10s`, `2d 3h`."""
    left, parts = max(round(seconds), 1), list[str]()
    for name, size in _UNITS:
        count, left = divmod(left, size)
        parts += [f"{count:,}{name[0]}" if count else ""] if count or parts else []
    return " ".join(filter(None, parts[:2]))


def eviction_blocks(pods: pl.DataFrame) -> list[Block]:
    """Returns the charts and tables for the `pods` frame of `evictions`."""
    if pods.is_empty():
        return []
    rows = (
        (
            row["pod"],
            row["node"],
            (f"in {duration(row['seconds'])}" if row["seconds"] else "at once")
            + " (preview)" * row["preview"],
            f"its group's restart, with {row['restarted_by']}"
            if row["restarted_by"]
            else _cause(row["taint"], row["origin"], row["target"], row["device"]),
            row["outcome"] + (f" on {row['new_node']}" if row["new_node"] else ""),
        )
        for row in pods.iter_rows(named=True)
    )
    table = frame_of(rows, pod=str, node=str, evicted=str, by=str, successor=str)
    return [Table("Evictions", table), Picture("Timeline", lambda: _timeline(pods))]


def _cause(taint: str, origin: str, target: str, device: str | None) -> str:
    words = f"{taint.removesuffix(':NoExecute')} on {device.rpartition('/')[2] if device else 'the node'}"
    return f"{words} (rule {target})" if origin == "rule" else words


def _timeline(pods: pl.DataFrame) -> Plot:
    last = max(pods["seconds"])
    unit, size = next(((name, size) for name, size in _UNITS if last >= 3 * size), _UNITS[-1])
    events = []
    for row in pods.iter_rows(named=True):
        names, due = (row["pod"], row["pod"], row["node"]), row["seconds"] / size
        if due:
            events.append((*names, 0.0, due, "", "still running"))
        cause = (
            "restart" if row["restarted_by"] else row["taint"].removesuffix(":NoExecute").rpartition("/")[2]
        )
        label = f"{cause}, then {row['outcome']}"
        events.append((*names, due, None, label, "preview" if row["preview"] else "evicted"))
    frame = frame_of(events, lane=str, pod=str, node=str, start=float, end=float, label=str, kind=str)
    return timeline_chart(frame, unit=f"{unit} from now")
