"""A drain plan in words: its sentence, its caveats, what blocks a node, and what limits a wave."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.asking.arguments import caveats_for
from podfit.asking.hazards import lost_scratch
from podfit.asking.staying import Cause, local_volumes, node_stays
from podfit.edits.draining import has_empty_dir
from podfit.edits.restarts import restarts_in_words
from podfit.edits.runbook import MARK, SERVICE
from podfit.edits.succession import is_unreachable, successor_doubts
from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import capitalised, counted, every, listed, share, verb
from podfit.questions.drain_plan.bounds import CONTROL_PLANE, Bounds, WaveLimit
from podfit.questions.drain_plan.search import Planner
from podfit.questions.drain_plan.simulating import Outcome
from podfit.questions.drain_plan.spares import Saving, Setting
from podfit.questions.drain_plan.stages import Drain, Wave, pods_on
from podfit.rules.state import State
from podfit.solve.core.replay import namesakes
from podfit.views.answer import Alert
from podfit.views.blocks import Block, Text
from podfit.views.explain.obstacles import obstacles_of, why_not
from podfit.views.explain.proof import at_least, proof_sentence, undecided
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import budget_doubts, budgets, eviction_refusal

_WORK_TO_EXPLAIN = 20_000
"""The blocked nodes that are drained just to explain them, times the cluster's nodes and pods."""
_REMEDIES: dict[Cause, str] = {
    "do-not-disrupt": "Remove the annotation, or wait until the pod ends.",
    "ownerless pod": "Delete the pod, give it a controller, or wait until it ends.",
    "disruption budget": "Add replicas or loosen the budget, so that one budget covers the pod and allows an eviction.",
    "successor refused": "Change the quota or the policy that refuses the successor.",
}
"""The causes that keep a node from being drained. The others keep it only from being removed."""

HARMS: dict[str, tuple[str, Alert]] = {
    "job-fails": ("the evictions may fail a Job", "disruptive"),
    "drain-unreachable": ("a drain would wait for an unreachable node", "blocked"),
    "drain-blocked": ("a disruption budget refuses an eviction until more of its pods are ready", "blocked"),
}
"""The caveats that the headline repeats, each with its alert. The gravest is first."""

HOW_TO_RUN = (
    f"Set `{SERVICE}` to your command, which is given the nodes of each wave. Without it the runbook asks you to press "
    f"Enter. If it stops, run all of it again: the taint `{MARK.key}` records which waves are finished."
)


class Blocked(NamedTuple):
    node: str
    cause: Cause
    reason: str
    remedy: str


def pinned(snapshot: Snapshot, nodes: Sequence[Node]) -> dict[str, Blocked]:
    """Returns the nodes that no room elsewhere would free, each with its first cause."""
    found: dict[str, Blocked] = {}
    for name, (cause, reason) in node_stays(snapshot, nodes):
        if cause in _REMEDIES:
            is_own = cause == "do-not-disrupt" and do_not_disrupt(
                snapshot.node_by_name[name].source, snapshot
            )
            remedy = "Remove the annotation from the node." if is_own else _REMEDIES[cause]
            found.setdefault(name, Blocked(name, cause, reason, remedy))
    return found


def without_room(planner: Planner, savings: Sequence[Saving]) -> Iterator[Blocked]:
    """Explains each node that the plan leaves out for want of a place for its pods."""
    start = planner.best.start
    left_out = sorted({*planner.never, *planner.best.due})
    proved = left_out if planner.is_exhausted else planner.never
    disks = _held_by_disks(start, proved)
    yield from disks.values()
    remedy = "Add a node that could take its pods, loosen what they require, or scale their workloads down."
    if enough := next((row for row in savings if row.blocked <= len(disks)), None):
        remedy = f"With `surge={enough.spare_nodes}` it can be drained."
    tries = _WORK_TO_EXPLAIN // (len(start.nodes) + len(start.pods))
    for index in (index for index in left_out if index not in disks):
        name, drain = start.nodes[index].name, Drain(start, frozenset([index]))
        tries -= 1
        reason = _stranded_today(drain) if tries >= 0 else ""
        if not reason and (stuck := planner.never.get(index)):
            reason = f"No earlier wave can make a place elsewhere for {workloads_in_words(stuck)}."
        reason = (
            reason or f"It runs {workloads_in_words(drain.leaving) if drain.leaving else 'no pod to move'}."
        )
        if index in proved:
            yield Blocked(name, "no place for pods", reason, remedy)
        else:
            yield Blocked(
                name, "no place found", reason, "Raise `timeout`." if planner.is_timed_out else remedy
            )


def _held_by_disks(start: Snapshot, nodes: Collection[int]) -> dict[int, Blocked]:
    """Returns those of the nodes that have a local volume which one of their pods uses."""
    used = {(key, pod.node) for pod in pods_on(start, nodes) for key in pod.volumes}
    remedy = "Move the data, or let the pod wait for its node."
    return {
        start.node_by_name[name].index: Blocked(name, *stay, remedy)
        for key, name, stay in local_volumes(start)
        if (key, name) in used
    }


def _stranded_today(drain: Drain) -> str:
    """Says which pods a drain would leave with no place today, and why. It is empty if the time runs out."""
    with suppress(OutOfTimeError):
        if stranded := (found := drain.placed(1)).stranded:
            why = why_not(obstacles_of(stranded[0], State(found.after).after(found.plan.steps)))
            return f"Drained today, it leaves {workloads_in_words(stranded)} with no place. {why}"
    return ""


def sentence(
    planner: Planner, total: int, blocked: Sequence[Blocked], setting: Setting, remarks: Sequence[str]
) -> str:
    waves, count = planner.best.waves, len(planner.planned)
    never = sum(each.cause != "no place found" for each in blocked)
    if not waves and not never:
        return undecided("a first wave", is_timed_out=planner.is_timed_out)
    parts = []
    if never == total > 1:
        parts.append(f"{share(0, total, 'node')} can ever be drained")
    elif never:
        can = (
            "cannot be drained along with the others"
            if _is_jointly_blocked(planner)
            else "can never be drained"
        )
        parts.append(f"{_some_of(never, total)} {can}")
    if unsure := len(blocked) - never:
        parts.append(
            f"no wave was found{' in the time' * planner.is_timed_out} for {_some_of(unsure, total)}"
        )
    if waves:
        which = f"the other {counted(count, 'node')}".replace(" 1 ", " ") if blocked else every(total, "node")
        spares = f" with {counted(len(setting.spares), 'spare node')}" * bool(setting.spares)
        moves = counted(len(planner.best.moves), "pod") if planner.best.moves else "no pod"
        parts.append(f"{which} can be serviced in {counted(len(waves), 'wave')}{spares}, moving {moves}")
    words = "; ".join([*parts, *remarks])
    bound = at_least(counted(planner.lower_bound, "wave")) if planner.lower_bound else ""
    is_proved = planner.lower_bound == len(waves)
    proof = proof_sentence(
        "the fewest waves", is_proved=is_proved, bound=bound, is_timed_out=planner.is_timed_out
    )
    return f"{capitalised(words)}." + f" {proof}" * bool(waves)


def _some_of(number: int, total: int) -> str:
    return share(number, total, "node") if number < total else verb(total, "the node", "any node")


def _is_jointly_blocked(planner: Planner) -> bool:
    """Says whether the search proved only that no plan drains more nodes, and one might drain others."""
    return planner.is_exhausted and bool(planner.best.due) and bool(planner.best.waves)


def remarks(
    waves: Sequence[Wave],
    outcomes: Sequence[Outcome],
    gentler: tuple[int, int] | None,
    codes: Collection[str],
    keeps_spares: bool,
) -> Iterator[str]:
    """Yields what the headline must say of the plan's harms. The `codes` are those of its caveats."""
    restarts = [each for wave in waves for each in wave.drain.restarts]
    if restarts:
        once = list({each.group: each for each in restarts}.values())
        again = f" ({counted(len(restarts), 'restart')} in all)" * (len(restarts) > len(once))
        yield f"this {restarts_in_words(once)}{again}"
    if any(has_empty_dir(pod) for wave in waves for pod in wave.drain.leaving):
        yield "data in emptyDir volumes is lost"
    yield from (words for code, (words, _) in HARMS.items() if code in codes)
    if failing := [str(number) for number, outcome in enumerate(outcomes, 1) if outcome.stranded]:
        where = f"{verb(len(failing), 'wave', 'waves')} {listed(failing)}"
        way_out = f", which `max_nodes={gentler[0]}` avoids" if gentler else ""
        yield f"kube-scheduler's own choices may strand pods in {where}{way_out}"
    if len(outcomes) < len(waves):
        yield f"the time ran out before wave {len(outcomes) + 1} was simulated"
    if keeps_spares:
        yield "no place was found for the spare nodes' pods afterwards"


def unfinished(snapshot: Snapshot) -> Iterator[Caveat]:
    """Yields a caveat if the input was dumped halfway through a runbook."""
    marked = [node for node in snapshot.nodes if any(t.key == MARK.key for t in node.source.spec.taints)]
    if marked:
        closed = [node.name for node in marked if node.source.spec.unschedulable]
        yield Caveat(
            "runbook-unfinished",
            f"An earlier runbook has not finished with {listed(node.name for node in marked)}. Run it again, or "
            "plan for just those nodes, so that no others are serviced twice."
            + (
                f" This plan does not uncordon {listed(closed)}: do that before you take the dump."
                if closed
                else ""
            ),
        )


def _unreachable(waves: Sequence[Wave]) -> list[str]:
    drains = (wave.drain for wave in waves)
    return [
        n.name
        for d in drains
        for n in d.members
        if is_unreachable(n) and any(p.node == n.name for p in d.evicted)
    ]


def caveats(start: Snapshot, waves: Sequence[Wave], outcomes: Sequence[Outcome]) -> Iterator[Caveat]:
    moved = list(filter(None, map(start.pods.get, {p.name: 0 for wave in waves for p in wave.drain.leaving})))
    names = {pod.name for wave in waves for pod in wave.drain.evicted}
    evicted = [pod for pod in moved if pod.name in names]
    yield from caveats_for(start, [])
    for wave in waves:
        yield from caveats_for(wave.drain.after, namesakes(wave.drain.after, wave.drain.leaving))
    yield from (*budget_doubts(start, moved), *successor_doubts(start, moved), *lost_scratch(moved))
    if spent := next(filter(None, (eviction_refusal(start, pod) for pod in evicted)), None):
        words = f"A drain waits until pods become ready, and fails if they do not, since {spent.reason}."
        yield Caveat("drain-blocked", words, Weight.DISRUPTION)
    if dead := _unreachable(waves):
        words = f"No kubelet ends the pods of {listed(dead)}, so the drain waits until the node is back or deleted."
        yield Caveat("drain-unreachable", words, Weight.DISRUPTION)
    if moved and not any(outcome.stranded for outcome in outcomes):
        words = "kube-scheduler chooses its own nodes, and breaks ties at random. It may strand a pod all the same."
        yield Caveat("scheduler-order", words)


def rounds_of(drain: Drain) -> tuple[int, str]:
    """Returns the rounds that budgets force on a wave, and the budget that forces the most."""
    counts = ((budget.rounds(drain.evicted) or 0, budget.name) for budget in budgets(drain.before))
    rounds, name = max(counts, default=(0, ""))
    return max(rounds, 1), name if rounds > 1 else ""


def outline(
    planner: Planner, outcomes: Sequence[Outcome], gentler: tuple[int, int] | None, setting: Setting
) -> Iterator[Block]:
    waves = planner.best.waves
    if len(waves) > 1 and planner.bounds:
        yield Text(_limit(planner, planner.bounds), "What limits a wave:")
    slow = [(*rounds_of(wave.drain), number) for number, wave in enumerate(waves, 1)]
    rounds, budget, number = max(slow, key=lambda each: each[0], default=(1, "", 0))
    if budget:
        yield Text(
            f"`{budget}` makes wave {number} take {rounds:,} rounds of evictions.", "The slowest budget:"
        )
    if failing := {number: each for number, each in enumerate(outcomes, 1) if each.stranded}:
        yield Text(_strandings(failing, gentler), "kube-scheduler may strand")
    if setting.changes and waves:
        adding = " ".join(change.sentence for change in setting.changes)
        yield Text(
            f"{adding} Add spare nodes before you start the runbook, and drain and remove them after it.",
            "Spare nodes.",
        )


def causes(blocked: Sequence[Blocked]) -> Text:
    counts = "; ".join(
        f"{cause} ({n:,})" for cause, n in Counter(each.cause for each in blocked).most_common()
    )
    return Text(f"{counts}.", f"{counted(len(blocked), 'node')} {verb(len(blocked), 'is', 'are')} left out:")


def _strandings(failing: Mapping[int, Outcome], gentler: tuple[int, int] | None) -> str:
    (first, outcome), *_ = failing.items()
    later = [str(number) for number in failing if number != first]
    more = f" It may also strand pods in {verb(len(later), 'wave', 'waves')} {listed(later)}." * bool(later)
    advice = "A larger `surge`, or a smaller `max_nodes`, leaves more slack."
    if gentler:
        advice = f"With `max_nodes={gentler[0]}` it takes {counted(gentler[1], 'wave')}, and strands none."
    return (
        f"{workloads_in_words(outcome.stranded)} in wave {first}, although the plan has a place for every pod. "
        f"{outcome.cause} The runbook would stop there, with the wave's nodes cordoned.{more} {advice}"
    )


def _limit(planner: Planner, bounds: Bounds) -> str:
    cut, count = bounds.tightest(planner.planned), len(planner.best.waves)
    if cut is None or cut.waves(planner.planned) == 1:
        return "not the total room, but where the pods may go: cordons, spread, affinity, volumes, devices or groups."
    least = cut.waves(planner.planned)
    rest = " The pods' shapes and rules account for the rest." * (least < count and planner.is_optimal)
    return f"{_cut_in_words(cut, bounds, planner)} That alone forces {counted(least, 'wave')}.{rest}"


def _cut_in_words(cut: WaveLimit, bounds: Bounds, planner: Planner) -> str:
    if cut.resource == CONTROL_PLANE:
        return "the control plane, whose nodes go one at a time so that etcd keeps its quorum."
    if cut.classes is None:
        return f"`max_nodes` allows {counted(cut.spare, 'node')}."
    capacity, total = bounds.capacity, sum(cut.room[node] for node in planner.planned)
    pods = workloads_in_words([capacity.pods[n] for n in np.flatnonzero(cut.classes[capacity.pod_class])])
    if cut.resource:
        return (
            f"the `{cut.resource}` that {pods} can use. Of what these nodes have, "
            f"at most {cut.spare / total:.1%} can be out of service at once."
        )
    spare = f"{cut.spare:,} {verb(cut.spare, 'is', 'are')} spare"
    return f"places for {pods}. These nodes offer {total:,}, and {spare} in the cluster."
