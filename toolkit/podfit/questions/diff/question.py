"""The entry point of `diff`, and its answer."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.evicted import with_evictions
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.clock import DEFAULT_TIMEOUT, seconds_left
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod
from podfit.model.words import counted, listed, verb
from podfit.questions.diff.differences import device_changes, node_changes, taint_changes
from podfit.questions.diff.sides import Location, Side, answered_side, cluster_in, with_fewest_moves
from podfit.rules.state import State
from podfit.solve.core.effort import Share, time_share
from podfit.solve.deciding import best_placement
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.moves import changes_pictures
from podfit.views.frames.placements import picks_frame, placements_frame
from podfit.workloads.lookup import PodChoice, choices_in, select_pods

_MANY_PODS = 500
_PHRASES = {
    "stranded": ("is newly stranded", "are newly stranded"),
    "placed": ("is newly placed", "are newly placed"),
    "moved": ("moves", "move"),
    "restarted": ("starts again on its node", "start again on their nodes"),
    "other devices": ("gets another device alternative", "get other device alternatives"),
    "preempted": ("is preempted", "are preempted"),
    "held": ("is now held", "are now held"),
    "pending": ("is now pending, and was not asked about", "are now pending, and were not asked about"),
    "removed": ("is gone", "are gone"),
}
"""Every kind of change to a pod, the gravest first."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diff(Answer):
    pods: pl.DataFrame
    """`pod`, `change`, the nodes `before` and `after`, `workload`, `detail`. Only the pods that change."""
    nodes: pl.DataFrame
    taints: pl.DataFrame
    devices: pl.DataFrame
    placements: pl.DataFrame
    """The placement afterwards that `pods` describes: as good as the one given, with its ties broken as before."""
    optimal: bool
    """Whether both placements are proved the best. If not, a pod may be stranded only for lack of time."""
    _picks: pl.DataFrame
    """The devices that go with `placements`."""
    _earlier: Cluster
    _cluster: Cluster

    @property
    def moved(self) -> pl.DataFrame:
        """The rows of `pods` that change node."""
        return self.pods.filter(change="moved")

    @property
    def stranded(self) -> pl.DataFrame:
        """The rows of `pods` that have no place now, and had one before or are new."""
        return self.pods.filter(change="stranded")

    @property
    def placed(self) -> pl.DataFrame:
        """The rows of `pods` that have a place now, and had none before or are new."""
        return self.pods.filter(change="placed")

    def _blocks(self) -> Sequence[Block]:
        before, after = snapshot_of(self._earlier), snapshot_of(self._cluster)
        rest = _cluster_sentence(self.nodes, self.taints, self.devices)
        return [
            *([Text(rest)] if rest else []),
            *changes_pictures(before, after, self.pods, self.placements, self._picks),
            Table("Pods that change", self.pods.drop("workload")),
            Table("Nodes that change", self.nodes),
            Table("Taints that change", self.taints),
            Table("Devices that change", self.devices),
        ]


def diff(
    before: Cluster | Answer,
    after: Cluster | Answer,
    *,
    pods: PodChoice | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Diff:
    """Compare two clusters, or two answers of `check`, `place` or `simulate`, or one of each.

    A cluster's pending `pods` are placed as `place` would. An answer with a fix stands for its `cluster`.
    A pending pod stays where `before` put it wherever that is as good, so ties are not reported as moves.

    >>> import podfit as pf
    >>> cluster = pf.example("gpu-cluster")
    >>> pf.diff(cluster, cluster.drain("cpu-a1")).moved["pod"].to_list()
    ['ml/loader-7b5dc-4gzts']
    """
    latest = cluster_in(after) or answered_side(after).cluster  # type: ignore[arg-type]
    with answering(latest, timeout, edits=True), time_share(Share.MAIN):
        (old, new), added = _sides(before, after, pods)
        earlier = old.locations
        new, is_finished = with_fewest_moves(new, earlier)
        is_late = not seconds_left()
    changes = _pod_changes(old, new, earlier)
    nodes, taints, devices = (
        compare(old.snapshot, new.snapshot) for compare in (node_changes, taint_changes, device_changes)
    )
    is_proved = old.is_proved and new.is_proved
    sentences = [_pods_sentence(changes, old, new), *filter(None, [added])]
    if is_late or not is_finished:
        sentences.insert(0, "The time ran out, so this may be incomplete and some moves needless.")
    elif not is_proved:
        sentences.append("The placements are not proved the best, so more pods may have a place.")
    asked = [side.snapshot.pods[name] for side in (old, new) for name in side.asked]
    answer = Diff(
        question=call_text("diff", pods=pods),
        caveats=(*new.caveats, *old.caveats),
        pods=changes,
        nodes=nodes,
        taints=taints,
        devices=devices,
        placements=new.placements,
        optimal=is_proved,
        _picks=new.devices,
        _earlier=old.cluster,
        _cluster=new.cluster,
        _sentence=" ".join(sentences),
    )
    return headlined(answer, new.cluster, timeout, pods=pods, moving=asked, says=["edits"])


def _sides(
    before: Cluster | Answer, after: Cluster | Answer, pods: PodChoice | None
) -> tuple[list[Side], str]:
    """Returns both sides, and a sentence on the members of groups that `pods` brings in."""
    clusters = [found and with_evictions(found) for found in map(cluster_in, (before, after))]
    named = _chosen(list(filter(None, clusters)), pods)
    chosen = {cluster: with_whole_groups(snapshot_of(cluster), own) for cluster, own in named.items()}
    return [
        _solved_side(cluster, chosen[cluster][0]) if cluster else answered_side(subject)  # type: ignore[arg-type]
        for subject, cluster in zip((before, after), clusters, strict=True)
    ], next((added for _, added in reversed(chosen.values()) if added), "")


def _solved_side(cluster: Cluster, pods: Sequence[Pod]) -> Side:
    snapshot, asked = snapshot_of(cluster), frozenset(pod.name for pod in pods)
    with time_share(Share.ASIDE):
        best = best_placement(State(snapshot), pods, rounds=None if len(pods) < _MANY_PODS else 1)
    frames = placements_frame(best.plan.steps), picks_frame(best.plan.steps)
    return Side(cluster, asked, *frames, caveats_for(snapshot, pods), best.optimal)


def _chosen(clusters: Sequence[Cluster], pods: PodChoice | None) -> Mapping[Cluster, Sequence[Pod]]:
    """Returns each cluster's pods to place. A name need only be known to one of the clusters."""
    if pods is None:
        return {cluster: snapshot_of(cluster).pending for cluster in clusters}
    if not clusters:
        raise InputError("pods= applies to a cluster. These answers have their pods already.")
    found: dict[Cluster, set[Pod]] = {cluster: set() for cluster in clusters}
    for choice in choices_in(pods, "pods"):
        is_known = False
        for cluster in clusters:
            with suppress(InputError):
                found[cluster].update(select_pods(snapshot_of(cluster), choice))
                is_known = True
        if not is_known:
            select_pods(snapshot_of(clusters[-1]), choice)
    return {
        cluster: [pod for pod in snapshot_of(cluster).waiting if pod in found[cluster]] for cluster in found
    }


def _pod_changes(old: Side, new: Side, earlier: Mapping[str, Location]) -> pl.DataFrame:
    later, rows = new.locations, []
    for name, pod in {**old.snapshot.pods, **new.snapshot.pods}.items():
        was, now = earlier.get(name), later.get(name)
        if was and was == now and name not in new.asked:
            continue
        change, detail = _change(_status(old, name, was), _status(new, name, now), was, now)
        if _is_doubtful(change, old, new):
            detail = ", ".join(filter(None, [detail, "not proved"]))
        if change:
            rows.append((name, change, was and was.node, now and now.node, pod.workload, detail or None))
    order = list(_PHRASES)
    rows.sort(key=lambda row: order.index(row[1]))
    return frame_of(rows, pod=str, change=str, before=str, after=str, workload=str, detail=str)


def _is_doubtful(change: str, old: Side, new: Side) -> bool:
    """Whether the change rests on an unproved placement, which may leave out a pod that has a place."""
    return (change == "stranded" and not new.is_proved) or (change == "placed" and not old.is_proved)


def _status(side: Side, name: str, location: Location | None) -> str:
    pod = side.snapshot.pods.get(name)
    if pod is None or pod.state == "ended":
        return "removed"
    if name in side.evicted:
        return "preempted"
    if name in side.asked:
        return "placed" if location else "stranded"
    return "running" if location else pod.state


def _change(old: str, new: str, was: Location | None, now: Location | None) -> tuple[str, str]:
    """Returns the change and its detail, from the pod's status and location on each side."""
    if was and now:
        requests = [
            listed(dict.fromkeys(request for _, request, _ in location.devices)) for location in (was, now)
        ]
        detail = " → ".join(requests) if all(requests) and len(set(requests)) > 1 else ""
        if was.node != now.node:
            return "moved", detail
        return "restarted" if (old, new) == ("running", "placed") else "other devices" * bool(detail), detail
    # Nothing is known of a pending pod that a side was not asked about.
    is_unknown = (old == "pending" and new in ("placed", "stranded")) or (
        new == "pending" and old in ("placed", "stranded")
    )
    if old == new or is_unknown:
        return "", ""
    return "placed" if now else new, {"removed": "new", "held": "was held"}.get(old, "")


def _pods_sentence(changes: pl.DataFrame, old: Side, new: Side) -> str:
    def clauses() -> Iterator[str]:
        for (change,), rows in changes.group_by("change", maintain_order=True):
            pods = [new.snapshot.pods.get(name) or old.snapshot.pods[name] for name in rows["pod"]]
            who = f"`{pods[0].name}`" if len(pods) == 1 else workloads_in_words(pods)
            deed = verb(len(pods), *_PHRASES[str(change)])
            yield f"{who} {f'may be newly {change}' if _is_doubtful(str(change), old, new) else deed}."

    return " ".join(clauses()) or "No pod moves, gains a place or loses one."


def _cluster_sentence(nodes: pl.DataFrame, taints: pl.DataFrame, devices: pl.DataFrame) -> str:
    frames = {"node": nodes, "taint": taints.filter(pl.col("origin") != "cordon"), "device": devices}
    parts = [
        f"{counted(count, noun)} {change}"
        for noun, frame in frames.items()
        for change, count in Counter(frame["change"]).items()
    ]
    return f"In the cluster: {listed(parts, most=len(parts))}." if parts else ""


def later_devices(answer: Diff) -> pl.DataFrame:
    """Returns the devices that the pods get in the later of the two placements."""
    return answer._picks  # noqa: SLF001
