"""The chart of events over time."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from podfit.model.errors import InputError, suggestion
from podfit.model.keys import by_key
from podfit.model.words import counted, listed
from podfit.views.charts import theme
from podfit.views.charts.canvas import Target
from podfit.views.charts.groups import RUN
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot

_MOST_LANES = 40
_MOST_MARKS = 100

_Event = Mapping[str, Any]


def timeline_chart(events: pl.DataFrame, *, unit: str, palette: Mapping[str, str] | None = None) -> Plot:
    """Draws `events`, which has lane, start, end, label and kind. One with a null end is an instant.

    `unit` is the axis's title. Columns `pod` and `node`, if there are any, go into the marks' data.
    `palette` fixes the colours of some values of `kind`.
    """
    dated = events.drop_nulls("start").cast({"lane": pl.String, "kind": pl.String})
    by_lane = by_key(dated.iter_rows(named=True), lambda event: event["lane"])
    every = [event for own in by_lane.values() for event in own]
    colours = dict(zip(dict.fromkeys(event["kind"] for event in every), itertools.cycle(theme.CATEGORIES)))
    colours |= palette or {}
    first = min([0, *(event["start"] for event in every)])
    last = max([first + 1, *(_end(event) for event in every)])
    margin = (last - first) * 0.025
    left, right = first - margin, last + margin
    names = list(by_lane)

    def draw(group: str | None, width: int) -> Figure:
        lanes, shown = Lanes(colours, width), _members(names, group)
        size = -(-len(shown) // _MOST_LANES) or 1
        for start in range(0, len(shown), size):
            run = shown[start : start + size]
            own = sorted((event for name in run for event in by_lane[name]), key=lambda event: event["start"])
            label = f"{run[0]}{RUN}{run[-1]}" if run[1:] else run[0]
            target = Target(group=label) if run[1:] else Target(own[0].get("pod"), own[0].get("node"))
            lanes.lane(label, target, note=counted(len(run), "lane") if run[1:] else "")
            _draw_events(lanes, label, own, (left, right), target)
        total = sum(len(by_lane[name]) for name in shown)
        return lanes.figure(counted(total, "event"), axis=(unit, left, right))

    return Plot(draw)


def _members(names: Sequence[str], group: str | None) -> Sequence[str]:
    if group is None:
        return names
    first, _, last = group.partition(RUN)
    if first not in names or (last or first) not in names:
        raise InputError(f"No lane is called {group!r}.{suggestion(group, names)}")
    return names[names.index(first) : names.index(last or first) + 1]


def _end(event: _Event) -> float:
    return float(event["start"] if event["end"] is None else event["end"])


def _draw_events(
    lanes: Lanes, lane: str, events: Sequence[_Event], span: tuple[float, float], target: Target
) -> None:
    def pixel(time: float) -> float:
        return (time - span[0]) / (span[1] - span[0]) * WIDTH

    # Events that would cover each other share a mark, on a grid that coarsens until the marks are few.
    for grain in (4**power for power in itertools.count()):
        marks: dict[tuple[object, ...], list[_Event]] = defaultdict(list)
        for event in events:
            ends = pixel(event["start"]) // grain, pixel(_end(event)) // grain
            marks[*ends, event["end"] is None, event["kind"]].append(event)
        if len(marks) <= _MOST_MARKS or grain > WIDTH:
            break
    starts = [pixel(own[0]["start"]) for own in marks.values()]
    for own, x, following in zip(marks.values(), starts, [*starts[1:], WIDTH + 200], strict=True):
        event, text = own[0], listed(dict.fromkeys(event["label"] or event["kind"] for event in own), most=3)
        end = max(map(_end, own))
        when = f"at {event['start']:,g}" if event["end"] is None else f"from {event['start']:,g} to {end:,g}"
        about = f"{lane} · {text} · {when}"
        hit = target if target.group else Target(event.get("pod"), event.get("node"))
        if event["end"] is not None:
            lanes.bar(x, max(3, pixel(end) - x), event["kind"], about, hit, "" if target.group else text)
            continue
        lanes.dot(x, event["kind"], about, hit, "" if target.group else text.replace("`", ""), following - x)
