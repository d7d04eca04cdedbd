"""The entry point of `evictions`, and its answer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.backlog import backlog_of
from podfit.asking.eviction_times import Cause, Timetable, among_running, will_be_evicted
from podfit.asking.headline import answering, headlined
from podfit.asking.successors import place_successors
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of, with_changes
from podfit.edits.changes import Call, Change
from podfit.edits.displace import evict
from podfit.edits.restarts import which_restarts
from podfit.model.caveats import arranged
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError
from podfit.model.moments import moment, newest_moment
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted
from podfit.questions.evictions import wording
from podfit.questions.evictions.causes import causes_in, evicted_by_taints, is_preview, with_previews
from podfit.questions.evictions.pictures import eviction_blocks
from podfit.questions.evictions.pressure import exposed, pressure_on
from podfit.rules.state import State
from podfit.solve.core.effort import Share, time_share
from podfit.solve.core.replay import namesakes
from podfit.solve.displacement.oracle import Displacement
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Text
from podfit.views.explain.stranded import Stranded, explain_stranded
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import placements_frame, scene_pictures
from podfit.views.nodes.scene import Scene
from podfit.workloads.lookup import PodChoice

_LONGEST = 3600 * 24 * 365 * 1000
"""A later eviction is given no date."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evictions(Answer):
    pods: pl.DataFrame
    """One row for each evicted pod, the soonest first: when, by which taint, and what becomes of it.

    A pod that goes because its group restarts has the time and the taint of the member in `restarted_by`.
    """
    now: datetime | None
    """The moment from which times count. It is None if it was not given and the input has no timestamp."""
    unplaced: list[str]
    """The evicted pods whose successors are left without a node."""
    optimal: bool
    """Whether it is proved that no more successors can be placed."""
    placements: pl.DataFrame
    """The placement of the successors and the pending pods that have a place, on `cluster`."""
    warnings: tuple[str, ...]
    """Warnings about DeviceTaintRules that match every device."""
    cluster: Cluster
    """The cluster after the evictions, with the successors pending under the same names."""
    _cluster: Cluster
    _stranded: Stranded
    _commands: tuple[Commands, ...]

    def _blocks(self) -> Sequence[Block]:
        words: list[Block] = [Text(warning, "Warning.") for warning in self.warnings]
        before, after = snapshot_of(self._cluster), snapshot_of(self.cluster)
        departures = dict(self.pods.select("pod", "node").iter_rows())
        scene = Scene(after, self.placements, None, self.unplaced, before, departures, word="stranded")
        shown = [*scene_pictures(scene), *eviction_blocks(self.pods)] if len(self.pods) else []
        return [*words, *self._stranded.words(), *shown, *self._commands]


def evictions(
    cluster: Cluster,
    *,
    now: datetime | str | None = None,
    preview: bool = True,
    pods: PodChoice | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Evictions:
    """List the running pods that NoExecute taints on nodes and devices evict, and place their successors.

    `now` is the input's newest timestamp unless you give one. A DeviceTaintRule of effect `None` is taken as
    switched to NoExecute now, unless `preview` is False. `pods` narrows the list, as in `check`.

    >>> import podfit as pf
    >>> cluster = pf.example("packed").taint("large-1", "repair:NoExecute")
    >>> pf.evictions(cluster).summary
    'NoExecute taints evict 3 pods at once. All 3 pods can be placed again.'
    """
    snapshot = snapshot_of(cluster)
    if not isinstance(preview, bool):
        raise InputError(f"preview must be True or False, not {preview!r}.")
    with answering(cluster, timeout):
        present, armed = _now(cluster, now), with_previews(cluster) if preview else cluster
        real, previewed = (
            Timetable(snapshot_of(each), present, baseline_of(cluster)) for each in (cluster, armed)
        )
        causes = causes_in(snapshot, real) if armed is cluster else causes_in(snapshot, real, previewed)
        chosen = among_running(snapshot, list(causes), pods)
        after = _after(armed, evicted_by_taints(causes))
        successors = namesakes(snapshot_of(after), causes)
        placed = Displacement("feasible", snapshot_of(after), optimal=True)
        if successors:
            with time_share(Share.MAIN):
                placed = place_successors(
                    snapshot_of(after), successors, backlog_of(snapshot, snapshot.pending)
                )
        own = namesakes(snapshot_of(after), chosen)
        stranded = explain_stranded(State(snapshot_of(after)), own, placed.plan, is_proved=placed.optimal)
    causes = {pod: causes[pod] for pod in chosen}
    frame = _frame(snapshot, causes, present, snapshot_of(after), placed)
    warnings = tuple(wording.warnings(snapshot))
    doubts = list(wording.doubts(snapshot, causes, real.by_request | previewed.by_request))
    doubts += wording.old_timers([pod for pod in causes if pod in real.by_old_timer])
    sentence = wording.sentence(snapshot, frame, present, is_previewing=armed is not cluster)
    if at_risk := among_running(snapshot, exposed(snapshot), pods):
        pressure = pressure_on(snapshot, at_risk)
        sentence = f"{pressure.sentence} {sentence.replace(wording.NOBODY, 'No taint evicts a pod.')}"
        doubts.insert(0, pressure.caveat)
    answer = Evictions(
        question=call_text("evictions", now=now and str(now), preview=None if preview else False, pods=pods),
        caveats=arranged([*warnings, *doubts, *caveats_for(snapshot_of(after), own)]),
        pods=frame,
        now=present,
        unplaced=[pod.name for pod in own if pod not in placed.plan.placed],
        optimal=placed.optimal,
        placements=placements_frame(placed.plan.steps),
        warnings=warnings,
        cluster=after,
        _cluster=cluster,
        _sentence=sentence,
        _stranded=stranded,
        _commands=tuple(wording.commands(snapshot, causes, armed.changes[len(cluster.changes) :].commands)),
    )
    return headlined(
        answer,
        cluster,
        timeout,
        pods=pods,
        moving=[*causes, *own],
        all_fit=all(pod in placed.plan.placed for pod in own),
        says=["evictions"],
    )


def _now(cluster: Cluster, given: datetime | str | None) -> datetime | None:
    if given is None:
        found = (each.derive(newest_moment) for each in (snapshot_of(cluster), baseline_of(cluster)))
        return max(filter(None, found), default=None)
    if not isinstance(given, datetime | str):
        raise InputError(f"now must be a datetime or text like '2026-03-01T12:00:00Z', not {given!r}.")
    return moment(given, "now")


def _after(cluster: Cluster, victims: Sequence[Pod]) -> Cluster:
    if not victims:
        return cluster
    snapshot = snapshot_of(cluster)
    pods = [snapshot.pods[pod.name] for pod in victims]
    change = Change(
        sentence=f"NoExecute taints evict {counted(len(pods), 'pod')}{which_restarts(snapshot, pods)}.",
        call=Call("delete", tuple(pod.name.replace("/", "/pod/") for pod in victims)),
        notes=("Kubernetes does this by itself.",),
    )
    return with_changes(cluster, evict(snapshot, pods), change)


def _frame(
    snapshot: Snapshot,
    causes: Mapping[Pod, Sequence[Cause]],
    now: datetime | None,
    after: Snapshot,
    placed: Displacement,
) -> pl.DataFrame:
    def row(pod: Pod, cause: Cause) -> tuple[object, ...]:
        taint, successor = cause.taint, next(iter(namesakes(after, [pod])), None)
        step = placed.plan.placed.get(successor) if successor else None
        if successor and successor.state == "held":
            outcome = "held"
        elif step:
            outcome = "evicted again" if will_be_evicted(step) else "placed"
        else:
            outcome = "not recreated" if successor is None else "no place" if placed.optimal else "unknown"
        return (
            *(pod.name, pod.node, pod.workload, max(float(cause.due), 0.0)),
            _date(now, cause.due),
            *(taint.spelling, taint.origin, taint.target, cause.device, cause.claim, cause.grace),
            is_preview(snapshot, cause),
            outcome,
            step and step.node and step.node.name,
            cause.restarted_by,
        )

    return frame_of(
        (row(pod, own[0]) for pod, own in causes.items()),
        pod=str,
        node=str,
        workload=str,
        seconds=float,
        at=pl.Datetime("us", "UTC"),
        taint=str,
        origin=str,
        target=str,
        device=str,
        claim=str,
        toleration_seconds=int,
        preview=bool,
        outcome=str,
        new_node=str,
        restarted_by=str,
    )


def _date(now: datetime | None, seconds: float) -> datetime | None:
    with suppress(OverflowError):
        if now and seconds < _LONGEST:
            return now + timedelta(seconds=seconds)
    return None
