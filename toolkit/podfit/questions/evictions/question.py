"""The entry point of `evictions`, and its answer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl
from msgspec.structs import replace

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.backlog import backlog_of
from podfit.asking.eviction_times import (
    NO_START,
    NOT_COPIED,
    Cause,
    Timetable,
    among_running,
    causes_with_restarts,
    will_be_evicted,
)
from podfit.asking.headline import headlined
from podfit.asking.successors import place_successors
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of, with_changes
from podfit.devices.inventory import inventory
from podfit.edits import kubectl
from podfit.edits.changes import Call, Change
from podfit.edits.displace import evict
from podfit.edits.restarts import which_restarts
from podfit.edits.succession import successor_doubts
from podfit.edits.tainting import lift_commands
from podfit.model import api
from podfit.model.caveats import Caveat, Weight, arranged
from podfit.model.clock import DEFAULT_TIMEOUT, time_limit
from podfit.model.errors import InputError
from podfit.model.moments import moment, newest_moment
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import is_lifecycle
from podfit.model.words import counted, listed, verb
from podfit.questions.evictions.pictures import duration, eviction_blocks
from podfit.questions.evictions.pressure import exposed, pressure_on
from podfit.rules.state import State
from podfit.solve.core.effort import Share, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import namesakes
from podfit.solve.displacement.oracle import Displacement
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Text
from podfit.views.explain.stranded import Stranded, explain_stranded, workloads_in_words
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import placements_frame
from podfit.workloads.budgets import exceeded
from podfit.workloads.lookup import PodChoice

_LONGEST = 3600 * 24 * 365 * 1000
"""A later eviction is given no date."""
_NOBODY = "No running pod is evicted."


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
        shown = eviction_blocks(self.pods)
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
    'NoExecute taints evict 3 pods at once. Each can be placed again.'
    """
    snapshot = snapshot_of(cluster)
    if not isinstance(preview, bool):
        raise InputError(f"preview must be True or False, not {preview!r}.")
    with time_limit(timeout):
        present, armed = _now(cluster, now), _with_previews(cluster) if preview else cluster
        real, previewed = (
            Timetable(snapshot_of(each), present, baseline_of(cluster)) for each in (cluster, armed)
        )
        causes = _causes(snapshot, real) if armed is cluster else _causes(snapshot, real, previewed)
        chosen = among_running(snapshot, list(causes), pods)
        after = _after(armed, _evicted(causes))
        successors = namesakes(snapshot_of(after), causes)
        placed = Displacement("feasible", snapshot_of(after), [], Plan(), optimal=True)
        if successors:
            with time_share(Share.MAIN):
                placed = place_successors(
                    snapshot_of(after), successors, backlog_of(snapshot, snapshot.pending)
                )
        own = namesakes(snapshot_of(after), chosen)
        stranded = explain_stranded(State(snapshot_of(after)), own, placed.plan, is_proved=placed.optimal)
    causes = {pod: causes[pod] for pod in chosen}
    frame = _frame(snapshot, causes, present, snapshot_of(after), placed)
    warnings = tuple(_warnings(snapshot))
    doubts = list(_doubts(snapshot, causes, real.by_request | previewed.by_request))
    doubts += _old_timers([pod for pod in causes if pod in real.by_old_timer])
    sentence = _sentence(snapshot, frame, present, is_previewing=armed is not cluster)
    if at_risk := among_running(snapshot, exposed(snapshot), pods):
        pressure = pressure_on(snapshot, at_risk)
        sentence = f"{pressure.sentence} {sentence.replace(_NOBODY, 'No taint evicts a pod.')}"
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
        _commands=tuple(_commands(snapshot, causes, armed.changes[len(cluster.changes) :].commands)),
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


def _with_previews(cluster: Cluster) -> Cluster:
    """Returns the cluster with each rule of effect None switched to NoExecute."""
    store = snapshot_of(cluster).store
    idle = [
        rule for _, rule in sorted(store.of(api.DeviceTaintRule).items()) if rule.spec.taint.effect == "None"
    ]
    if not idle:
        return cluster
    rules = [
        replace(
            rule, spec=replace(rule.spec, taint=replace(rule.spec.taint, effect="NoExecute", time_added=None))
        )
        for rule in idle
    ]
    # Without its old timestamp, the API server gives the taint that of the change.
    switch = {"spec": {"taint": {"effect": "NoExecute", "timeAdded": None}}}
    change = Change(
        sentence=f"Switch {listed(rule.key for rule in rules)} from the effect None to NoExecute.",
        call=Call("apply", (kubectl.plain(rules),)),
        commands=tuple(kubectl.patch(rule, switch) for rule in idle),
    )
    return with_changes(cluster, store.put(rules), change)


def _causes(snapshot: Snapshot, *timetables: Timetable) -> dict[Pod, list[Cause]]:
    """Maps each pod to its causes in the first timetable that evicts it. The soonest pod comes first."""
    found: dict[Pod, list[Cause]] = {}
    for timetable in reversed(timetables):
        found |= causes_with_restarts(snapshot, timetable, snapshot.pods.values())
    return dict(sorted(found.items(), key=lambda item: (max(item[1][0].due, 0), item[0].name)))


def _evicted(causes: Mapping[Pod, Sequence[Cause]]) -> list[Pod]:
    """Returns the pods that the taints themselves evict."""
    return [pod for pod, own in causes.items() if not own[0].restarted_by]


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
            _is_preview(snapshot, cause),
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


def _is_preview(snapshot: Snapshot, cause: Cause) -> bool:
    rules = snapshot.store.of(api.DeviceTaintRule)
    return cause.taint.origin == "rule" and rules[cause.taint.target].spec.taint.effect == "None"


def _sentence(snapshot: Snapshot, pods: pl.DataFrame, now: datetime | None, *, is_previewing: bool) -> str:
    real, previewed = pods.filter(~pl.col("preview")), pods.filter("preview")
    sentences = [f"NoExecute taints evict {_whom(snapshot, real)}." if len(real) else _NOBODY]
    if is_previewing:
        whom = (
            _whom(snapshot, previewed) if len(previewed) else "no further pod" if len(real) else "none either"
        )
        sentences.append(f"Switched to NoExecute, the rules of effect None would evict {whom}.")
    words = {
        "placed": "can be placed again",
        "evicted again": "can only go where a taint would evict it again",
        "held": "would be held back before the scheduler sees it",
        "no place": "cannot be placed again",
        "unknown": "found no place in the time",
        "not recreated": "will not be recreated",
    }
    counts = Counter(pods["outcome"])
    if len(counts) == 1:
        each = f"Each of the {len(pods):,}" if pods["restarted_by"].count() else "Each"
        sentences.append(f"{verb(len(pods), 'It', each)} {words[next(iter(counts))]}.")
    elif counts:
        parts = (f"{counts[key]:,} {text}" for key, text in words.items() if counts[key])
        sentences.append(f"Of them, {listed(parts, most=6)}.")
    if now and pods["seconds"].sum():
        sentences.append(f"Times count from {now:%Y-%m-%d %H:%M:%S} UTC.")
    return " ".join(sentences)


def _whom(snapshot: Snapshot, pods: pl.DataFrame) -> str:
    """`pods=` may leave only pods that go with their groups."""
    own = pods.filter(pl.col("restarted_by").is_null())
    evicted = _when(own) if len(own) else counted(pods["restarted_by"].n_unique(), "other pod")
    return evicted + which_restarts(snapshot, map(snapshot.pods.__getitem__, pods["pod"]))


def _when(pods: pl.DataFrame) -> str:
    later = sorted(filter(None, pods["seconds"]))
    whole, at_once = counted(len(pods), "pod"), len(pods) - len(later)
    if not later:
        return f"{whole} at once"
    span = f"in {duration(later[0])}" if later[0] == later[-1] else f"within {duration(later[-1])}"
    return f"{whole}: {at_once:,} at once and {len(later):,} {span}" if at_once else f"{whole} {span}"


def _warnings(snapshot: Snapshot) -> Iterator[Caveat]:
    devices = inventory(snapshot).devices
    reach = Counter(taint.target for device in devices for taint in device.taints if taint.origin == "rule")
    for name, rule in sorted(snapshot.store.of(api.DeviceTaintRule).items()):
        if rule.spec.device_selector == api.TaintSelector():
            yield (
                Caveat(
                    "rule-matches-all",
                    f"The DeviceTaintRule `{name}` has an empty selector, which matches every device of every driver "
                    f"({len(devices):,} today). Give it a driver, a pool or a device.",
                    Weight.DISRUPTION,
                )
            )
        elif reach[name] == len(devices) > 1:
            yield Caveat(
                "rule-matches-all",
                f"The selector of the DeviceTaintRule `{name}` matches every device here ({len(devices):,}).",
                Weight.DISRUPTION,
            )


def _doubts(
    snapshot: Snapshot, causes: Mapping[Pod, Sequence[Cause]], by_request: set[Pod]
) -> Iterator[Caveat]:
    doubts: dict[Caveat | None, list[Pod]] = defaultdict(list)
    for pod, own in causes.items():
        if not (own[0].doubt == NO_START and _is_preview(snapshot, own[0])):
            doubts[own[0].doubt].append(pod)
    doubts[NOT_COPIED] = sorted(by_request, key=lambda pod: pod.name)
    yield from (text.format(workloads_in_words(pods)) for text, pods in doubts.items() if text and pods)
    if overdue := [pod for pod, own in causes.items() if own[0].due < -60]:
        yield (
            Caveat(
                "eviction-time",
                f"The time of {workloads_in_words(overdue)} passed over a minute before now. If the input is that "
                "recent, see that the eviction controller runs: a restart starts its timers for nodes afresh.",
                Weight.DETAIL,
            )
        )
    yield from successor_doubts(snapshot, causes)
    for budget, count in exceeded(snapshot, _evicted(causes)):
        yield (
            Caveat(
                "budget-ignored",
                f"Taints ignore the disruption budget {budget.name}: they evict {counted(count, 'pod')}, "
                f"and it allows {budget.allowed}.",
                Weight.DISRUPTION,
            )
        )
    if len({_is_preview(snapshot, own[0]) for own in causes.values()}) > 1:
        yield Caveat(
            "successor-timing",
            "Successors are placed as if the previewed rules were in force. `preview=False` leaves those out.",
            Weight.DETAIL,
        )
    if len({max(own[0].due, 0) for own in causes.values()}) > 1:
        yield Caveat(
            "successor-timing",
            "Successors are placed as if all the evicted pods had gone. An early one may have to wait for that.",
            Weight.DETAIL,
        )


def _old_timers(pods: Sequence[Pod]) -> Iterator[Caveat]:
    if pods:
        yield Caveat(
            "timer-already-runs",
            f"The eviction timer of {workloads_in_words(pods)} was running before the edits, and keeps its first "
            "time. Only lifting the taints, or tolerating them with no time limit, stops it.",
            Weight.DISRUPTION,
        )


def _commands(
    snapshot: Snapshot, causes: Mapping[Pod, Sequence[Cause]], arming: Sequence[str]
) -> Iterator[Commands]:
    real = (cause.taint for own in causes.values() for cause in own if not _is_preview(snapshot, cause))
    if taints := [taint for taint in dict.fromkeys(real) if not is_lifecycle(taint)]:
        yield Commands("To lift the taints that evict", lift_commands(snapshot.store, taints))
    if arming:
        yield Commands("To start the evictions that are previewed", tuple(arming))
