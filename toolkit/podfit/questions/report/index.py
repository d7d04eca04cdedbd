"""What a report's search knows: every node and pod, with a few words on each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from podfit.cluster.cluster import baseline_of, snapshot_of
from podfit.model.snapshot import Node, Pod
from podfit.questions.report.sections import Reading
from podfit.views.nodes.pools import pool_of, zone_of
from podfit.views.render.cells import printable


class _Facts(NamedTuple):
    kind: str
    words: str
    node: str | None = None
    workload: str | None = None
    """It is given for a pod with no node, which a crowded map may show only as part of its workload."""


def index_of(readings: Sequence[Reading]) -> list[tuple[object, ...]]:
    """Lists facts, each with the names of which they hold. The first answer that knows a name describes it."""
    known: dict[tuple[str, str], _Facts] = {}
    for reading in readings:
        for name, facts in _described(reading):
            known.setdefault((facts.kind, name), facts)
    names = defaultdict(list)
    for (_, name), facts in known.items():
        names[facts].append(printable(name))
    return [(*facts._replace(words=printable(facts.words)), own) for facts, own in names.items()]


def _described(reading: Reading) -> Iterator[tuple[str, _Facts]]:
    fields, snapshot = vars(reading.answer), snapshot_of(reading.cluster)
    places = {
        pod: node
        for frame in map(fields.get, ("moves", "placements"))
        if isinstance(frame, pl.DataFrame) and {"pod", "node"} <= set(frame.columns)
        for pod, node in frame.select("pod", "node").iter_rows()
    }
    unplaced = set(fields.get("unplaced", ()))
    yield from ((node.name, _of_node(node)) for node in snapshot.nodes)
    for name, pod in snapshot.pods.items():
        yield name, _of_pod(pod, places.get(name), is_unplaced=name in unplaced)
    others = [(baseline_of(reading.cluster), "removed by the what-if")]
    others += [(snapshot_of(fields["cluster"]), "added by the proposed change")] if reading.proposal else []
    for other, fate in others:
        yield from ((n.name, _of_node(n, fate)) for n in other.nodes if n.name not in snapshot.node_by_name)
        for name in (name for name in other.pods if name not in snapshot.pods):
            yield name, _Facts("pod", fate, places.get(name) or other.pods[name].node)


def _of_node(node: Node, fate: str = "") -> _Facts:
    marks = {"cordoned" if taint.origin == "cordon" else "tainted": None for taint in node.taints}
    return _Facts("node", ", ".join(filter(None, [zone_of(node), pool_of(node), *marks, fate])))


def _of_pod(pod: Pod, place: str | None, *, is_unplaced: bool) -> _Facts:
    words = f"{pod.state} on {pod.node}" if pod.node else pod.state
    if place:
        return _Facts("pod", f"{words}, and {'goes to' if pod.node else 'is placed on'} {place}", place)
    return _Facts(
        "pod", words + ", with no place" * is_unplaced, pod.node, None if pod.node else pod.workload
    )
