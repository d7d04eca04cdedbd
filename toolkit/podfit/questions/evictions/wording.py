"""The sentences, caveats and commands of `evictions`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import polars as pl

from podfit.asking.eviction_times import NO_START, NOT_COPIED, Cause
from podfit.devices.inventory import inventory
from podfit.edits.restarts import which_restarts
from podfit.edits.succession import successor_doubts
from podfit.edits.tainting import lift_commands
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import is_lifecycle
from podfit.model.words import capitalised, counted, every, listed, share
from podfit.questions.evictions.causes import evicted_by_taints, is_preview
from podfit.questions.evictions.pictures import duration
from podfit.views.blocks import Commands
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.budgets import exceeded

NOBODY = "No running pod is evicted."
_IF_SWITCHED = "If the rules of effect None were switched to NoExecute"


def sentence(snapshot: Snapshot, pods: pl.DataFrame, now: datetime | None, *, is_previewing: bool) -> str:
    real, previewed = pods.filter(~pl.col("preview")), pods.filter("preview")
    sentences = [f"NoExecute taints evict {_whom(snapshot, real)}."] if len(real) else []
    if len(previewed):
        sentences.append(f"{_IF_SWITCHED}, they would evict {_whom(snapshot, previewed)}.")
    elif is_previewing and len(real):
        sentences.append(f"{_IF_SWITCHED}, they would evict no further pod.")
    elif not len(real):
        sentences.append(
            f"{NOBODY} {_IF_SWITCHED}, they would evict none either." if is_previewing else NOBODY
        )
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
        sentences.append(_alike(len(pods), words[next(iter(counts))]))
    elif counts:
        parts = (f"{counts[key]:,} {text}" for key, text in words.items() if counts[key])
        sentences.append(f"Of them, {listed(parts, most=6)}.")
    if len(previewed) and not len(real):
        sentences.append("Until then, no pod is evicted.")
    if now and pods["seconds"].sum():
        sentences.append(f"Times count from {now:%Y-%m-%d %H:%M:%S} UTC.")
    return " ".join(sentences)


def _alike(count: int, outcome: str) -> str:
    """Says that the successors of all the evicted pods have this outcome."""
    if count == 1:
        return f"It {outcome}."
    if outcome == "cannot be placed again":
        return f"{capitalised(share(0, count, 'pod'))} can be placed again."
    return f"{capitalised(every(count, 'pod'))} {outcome.replace(' it', ' them')}."


def _whom(snapshot: Snapshot, pods: pl.DataFrame) -> str:
    """Says who is evicted and when. `pods=` may have left only pods that restart with their groups."""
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


def warnings(snapshot: Snapshot) -> Iterator[Caveat]:
    devices = inventory(snapshot).devices
    reach = Counter(taint.target for device in devices for taint in device.taints if taint.origin == "rule")
    for name, rule in sorted(snapshot.store.of(api.DeviceTaintRule).items()):
        if rule.spec.device_selector == api.TaintSelector():
            yield Caveat(
                "rule-matches-all",
                f"The DeviceTaintRule `{name}` has an empty selector, which matches every device of every driver "
                f"({len(devices):,} today). Give it a driver, a pool or a device.",
                Weight.DISRUPTION,
            )
        elif reach[name] == len(devices) > 1:
            yield Caveat(
                "rule-matches-all",
                f"The selector of the DeviceTaintRule `{name}` matches every device here ({len(devices):,}).",
                Weight.DISRUPTION,
            )


def doubts(
    snapshot: Snapshot, causes: Mapping[Pod, Sequence[Cause]], by_request: set[Pod]
) -> Iterator[Caveat]:
    pods_by_doubt: dict[Caveat | None, list[Pod]] = defaultdict(list)
    for pod, own in causes.items():
        if not (own[0].doubt == NO_START and is_preview(snapshot, own[0])):
            pods_by_doubt[own[0].doubt].append(pod)
    pods_by_doubt[NOT_COPIED] = sorted(by_request, key=lambda pod: pod.name)
    yield from (
        text.format(workloads_in_words(pods)) for text, pods in pods_by_doubt.items() if text and pods
    )
    if overdue := [pod for pod, own in causes.items() if own[0].due < -60]:
        yield Caveat(
            "eviction-time",
            f"The time of {workloads_in_words(overdue)} passed over a minute before now. If the input is that "
            "recent, see that the eviction controller runs: a restart starts its timers for nodes afresh.",
            Weight.DETAIL,
        )
    yield from successor_doubts(snapshot, causes)
    for budget, count in exceeded(snapshot, evicted_by_taints(causes)):
        yield Caveat(
            "budget-ignored",
            f"Taints ignore the disruption budget {budget.name}: they evict {counted(count, 'pod')}, "
            f"and it allows {budget.allowed}.",
            Weight.DISRUPTION,
        )
    if len({is_preview(snapshot, own[0]) for own in causes.values()}) > 1:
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


def old_timers(pods: Sequence[Pod]) -> Iterator[Caveat]:
    if pods:
        yield Caveat(
            "timer-already-runs",
            f"The eviction timer of {workloads_in_words(pods)} was running before the edits, and keeps its first "
            "time. Only lifting the taints, or tolerating them with no time limit, stops it.",
            Weight.DISRUPTION,
        )


def commands(
    snapshot: Snapshot, causes: Mapping[Pod, Sequence[Cause]], arming: Sequence[str]
) -> Iterator[Commands]:
    real = (cause.taint for own in causes.values() for cause in own if not is_preview(snapshot, cause))
    if taints := [taint for taint in dict.fromkeys(real) if not is_lifecycle(taint)]:
        yield Commands("To lift the taints that evict", lift_commands(snapshot.store, taints))
    if arming:
        yield Commands("To start the evictions that are previewed", tuple(arming))
