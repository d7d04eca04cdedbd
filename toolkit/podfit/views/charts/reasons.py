"""The chart of why each pod does not fit each node."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from podfit.model.snapshot import Snapshot
from podfit.model.words import counted
from podfit.views.charts import theme
from podfit.views.charts.canvas import Target
from podfit.views.charts.groups import Groups, Row, lay_out, scope
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot

_COLOURS = {
    "fits": theme.BLUE,
    "node selector": theme.GREY,
    "taints": theme.ORANGE,
    "resources": theme.VERMILION,
    "devices": theme.PINK,
    "other pods": theme.SKY,
    "volumes": theme.YELLOW,
    "its group": theme.WORKLOADS[2],
    "its queue": theme.WORKLOADS[1],
    "other": theme.FAINT,
}
"""The cause that is hardest to change comes first. A group counts each node under its first cause."""
_KINDS = {
    "NodeAffinity": "node selector",
    "NodeName": "node selector",
    "TaintToleration": "taints",
    "NodeUnschedulable": "taints",
    "NodeResourcesFit": "resources",
    "DynamicResources": "devices",
    "InterPodAffinity": "other pods",
    "PodTopologySpread": "other pods",
    "NodePorts": "other pods",
    "GangScheduling": "its group",
    "Kueue": "its queue",
}
_FEWEST_LETTERS = 28
_MOST_COLUMNS = 12
_MOST_COMPARED = 200

_Causes = Mapping[str, Mapping[str, list[str]]]
"""One pod's reasons, by node and then by category."""


def reasons_chart(snapshot: Snapshot, pods: Sequence[str], reasons: pl.DataFrame) -> Plot:
    """Draws a column for each pod and a lane for each node. Replicas with the same reasons share a column."""
    pods = [pods] if isinstance(pods, str) else list(pods)
    columns = _columns(snapshot, pods[:_MOST_COMPARED], reasons)[:_MOST_COLUMNS]
    shown = sum(len(names) for names, _ in columns)
    column = WIDTH / max(1, len(columns))
    groups = Groups(snapshot.nodes)

    def draw(group: str | None, width: int) -> Figure:
        lanes, rows = Lanes(_COLOURS, width), groups.rows(group)
        captions = [
            (index * column, names[0] + (f" +{len(names) - 1}" if names[1:] else ""), Target(pod=names[0]))
            for index, (names, _) in enumerate(columns)
        ]
        lanes.captions(captions, column)
        for row in lay_out(lanes, rows):
            for index, (names, causes) in enumerate(columns):
                fill = _group_cell if row.group else _node_cell
                fill(lanes, index * column, column - (3 if columns[1:] else 0), row, names[0], causes)
        which = counted(shown, "pod") if shown == len(pods) else f"{shown:,} of {len(pods):,} pods"
        subtitle = f"{which} against {scope(group, rows)}"
        if lanes.closed:
            subtitle += ". A bar counts nodes, each under its first cause"
        return lanes.figure(subtitle)

    return Plot(draw)


def _columns(
    snapshot: Snapshot, pods: Sequence[str], reasons: pl.DataFrame
) -> list[tuple[list[str], _Causes]]:
    by_pod = reasons.filter(pl.col("pod").is_in(pods)).partition_by("pod", as_dict=True)
    alike: dict[object, tuple[list[str], _Causes]] = {}
    for name in pods:
        own = by_pod.get((name,), reasons.clear())
        key = (snapshot.pods[name].workload or name, frozenset(own.select("node", "rule").iter_rows()))
        if key not in alike:
            alike[key] = [], _causes(own if len(alike) < _MOST_COLUMNS else own.clear())
        alike[key][0].append(name)
    return list(alike.values())


def _causes(reasons: pl.DataFrame) -> _Causes:
    causes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, rule, reason in reasons.select("node", "rule", "reason").iter_rows():
        causes[node][_KINDS.get(rule, "volumes" if "Volume" in rule else "other")].append(reason)
    return dict(causes)


def _node_cell(lanes: Lanes, x: float, width: float, row: Row, pod: str, causes: _Causes) -> None:
    node = row.nodes[0].name
    own = causes.get(node) or {"fits": ["fits"]}
    share = width / len(own)
    for index, category in enumerate(category for category in _COLOURS if category in own):
        whole = [reason.replace("`", "") for reason in own[category]]
        # Each reason is a cause, a colon and its arithmetic.
        short = [reason.partition(": ")[0] for reason in sorted(whole, key=lambda reason: ": " not in reason)]
        texts = ["; ".join(whole), "; ".join(short), f"{short[0]} +{len(short) - 1}"]
        cuts = (textwrap.shorten(short[0], letters, placeholder="…") for letters in (60, 40))
        texts += [*(cut for cut in cuts if len(cut) >= _FEWEST_LETTERS), category]
        lanes.bar(
            x + index * share, share, category, f"{pod} on {node}: {texts[0]}", Target(pod, node), *texts
        )


def _group_cell(lanes: Lanes, x: float, width: float, row: Row, pod: str, causes: _Causes) -> None:
    order = list(_COLOURS)
    count = Counter(min(causes.get(node.name) or ["fits"], key=order.index) for node in row.nodes)
    parts = [
        (
            count[category],
            category,
            f"{pod} in {row.group}: {category}, {counted(count[category], 'node')}",
            f"{count[category]:,}",
        )
        for category in order
    ]
    lanes.stack(x, width / len(row.nodes), parts, Target(pod, None, row.group))
