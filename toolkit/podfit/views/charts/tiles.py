"""Draws pods as tiles in lanes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from podfit.model.keys import by_key
from podfit.model.snapshot import Pod
from podfit.model.words import counted, listed
from podfit.views.charts.canvas import Target
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.frames.cluster import requests_in_words

_WIDEST = WIDTH / 4
_MOST_TILES = 50
_MOST_WORKLOADS = 8
_MOST_LINES = 40


class Tile(NamedTuple):
    category: str
    pod: Pod
    node: str | None = None
    detail: str = ""


def draw_tiles(lanes: Lanes, tiles: Sequence[Tile], widths: dict[str, float]) -> None:
    """Draws one lane's tiles, as wide as `widths` says for their category. Too many end in a count."""
    x = 0.0
    for category, width in widths.items():
        own = [tile for tile in tiles if tile.category == category]
        for tile in own[: _MOST_TILES if len(own) <= _MOST_TILES else _MOST_TILES - 5]:
            pod = tile.pod
            facts = [pod.name, tile.detail or category, requests_in_words(pod.profile.requests)]
            about = " · ".join(filter(None, facts))
            lanes.bar(x, width, category, about, Target(pod.name, tile.node), short_name(pod))
            x += width
        if len(own) > _MOST_TILES:
            rest = [tile.pod.name for tile in own[_MOST_TILES - 5 :]]
            about = f"{counted(len(rest), 'more pod')}: {listed(rest)}"
            lanes.bar(x, 5 * width, category, about, Target(node=own[0].node), f"+{len(rest):,}")
            x += 5 * width


def tile_widths(
    all_lanes: Iterable[Sequence[Tile]], categories: Sequence[str], background: Sequence[str] = ()
) -> dict[str, float]:
    """Returns widths at which every lane fits. `background` tiles shrink first, so the others keep their names."""
    counts = [
        [min(_MOST_TILES, sum(tile.category == category for tile in tiles)) for category in categories]
        for tiles in all_lanes
    ]
    loads = [
        (
            back := sum(n for category, n in zip(categories, row, strict=True) if category in background),
            sum(row) - back,
        )
        for row in counts
    ]
    wide = min(
        [_WIDEST, *(max((WIDTH - 12 * back) / fore, WIDTH / (back + fore)) for back, fore in loads if fore)]
    )
    narrow = min([wide, *((WIDTH - wide * fore) / back for back, fore in loads if back)])
    return {category: narrow if category in background else wide for category in categories}


def draw_unplaced(lanes: Lanes, tiles: Sequence[Tile], group: str, *, opened: bool) -> None:
    """Draws the pods that have no node, by workload. One bar stands for many until `group` is opened."""
    if not tiles:
        return
    category = tiles[0].category
    lanes.heading(category.capitalize(), Target(group=group))
    by_workload = by_key(tiles, lambda tile: workload_label(tile.pod))
    if opened:
        _list_out(lanes, by_workload)
    elif len(by_workload) <= _MOST_WORKLOADS and len(tiles) <= _MOST_TILES:
        widths = tile_widths(by_workload.values(), [category])
        for name, own in by_workload.items():
            lanes.lane(name, Target(pod=own[0].pod.name), note=counted(len(own), "pod"))
            draw_tiles(lanes, own, widths)
    else:
        pods, target = counted(len(tiles), "pod"), Target(group=group)
        lanes.lane(listed(by_workload, most=2), target, note=pods)
        lanes.bar(0, _WIDEST, category, f"{pods} {category}: {listed(by_workload)}", target, pods)


def _list_out(lanes: Lanes, by_workload: dict[str, list[Tile]]) -> None:
    """Draws a lane for each workload and size of pod, with the most numerous first."""
    alike: dict[tuple[str, str], list[Tile]] = defaultdict(list)
    for name, tiles in by_workload.items():
        for tile in tiles:
            alike[name, _size(tile.pod)].append(tile)
    ranked = sorted(alike.items(), key=lambda item: -len(item[1]))
    lines = [(f"{name} ({len(own):,})", size, own) for (name, size), own in ranked[:_MOST_LINES]]
    if rest := [tile for _, own in ranked[_MOST_LINES:] for tile in own]:
        lines.append((f"others ({len(rest):,})", "", rest))
    widths = tile_widths([own for *_, own in lines], [lines[0][2][0].category])
    for label, size, own in lines:
        lanes.lane(label, Target(pod=own[0].pod.name), note=size)
        draw_tiles(lanes, own, widths)


def _size(pod: Pod) -> str:
    """Returns the pod's requests in short, such as `cpu 2, memory 8Gi, gpu 1`."""
    return re.sub(r"\S+/", "", requests_in_words(pod.profile.requests))


def short_name(pod: Pod) -> str:
    """Returns the pod's name without its namespace, or the hash that all of a Deployment's pods share."""
    name = pod.name.partition("/")[2]
    hashed = pod.profile.labels.get("pod-template-hash")
    return name.replace(f"-{hashed}-", "…") if hashed else name


def workload_label(pod: Pod) -> str:
    """Returns `namespace/workload`, or `namespace/*` for a bare pod."""
    if pod.workload is None:
        return f"{pod.profile.namespace}/*"
    return f"{pod.profile.namespace}/{pod.workload.rpartition('/')[2]}"
