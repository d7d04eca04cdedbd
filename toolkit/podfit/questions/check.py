"""Can all pending pods be placed together?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from podfit.asking.arguments import call_text, caveats_for, method_of
from podfit.asking.backlog import before_edits, edit_sentence, newly_stranded, remembered
from podfit.asking.effects import taints_of_edits
from podfit.asking.evicted import with_stranding_evictions
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.scheduler_hints import scheduler_hints
from podfit.asking.taint_patterns import Protect
from podfit.asking.waiting import waiting_sentence
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, every, quoted, verb
from podfit.questions.rollout.question import Stalls, stalls_in
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.checking import Checked, check_all
from podfit.solve.core.effort import Share, time_share
from podfit.solve.explain.conflict import Core, blocking_taints, find_conflict
from podfit.solve.search import Method
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.shortfall import shortfall_sentence
from podfit.views.explain.stranded import Stranded, explain_stranded, workloads_in_words
from podfit.views.frames.cluster import taint_rows
from podfit.views.frames.placements import (
    picks_frame,
    placement_blocks,
    placements_frame,
)
from podfit.workloads.lookup import PodChoice, choices_in, select_pods

if TYPE_CHECKING:
    from podfit.questions.ways_out import WaysOut

_MOST_CELLS = 5_000
"""With more classes of pods times nodes, showing an answer does not wait for its ways out."""
_UNSOUGHT = Text(
    "Each takes a search of its own here: ask `taints_to_lift`, `make_room` or `nodes_to_add`, "
    "or `report` for all three.",
    "Ways out.",
)


@dataclass(frozen=True, eq=False)
class Conflict:
    """These pods cannot all be placed while these taints stay, whichever other pods and taints come or go."""

    pods: list[str]
    taints: pl.DataFrame
    minimal: bool
    """Whether it is proved that no pod and no taint can be dropped."""


@dataclass(frozen=True, eq=False)
class _Remedies:
    """The arguments of the ways out. Those import three more questions, so they are made only when wanted."""

    cluster: Cluster
    pods: PodChoice | None
    timeout: float
    had_places: Sequence[str]
    are_quick: bool
    protect: Protect = None

    @cached_property
    def ways_out(self) -> "WaysOut":
        from podfit.questions.ways_out import WaysOut

        return WaysOut(self.cluster, self.pods, self.timeout, self.protect, self.had_places)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Answer):
    verdict: Verdict
    placements: pl.DataFrame
    """`pod`, `node`, `order`, `workload`. If not all pods fit, this is the best placement that was found."""
    devices: pl.DataFrame
    unplaced: list[str]
    newly_unplaced: list[str]
    """The unplaced pods that had a place before the cluster was edited."""
    upper_bound: int
    conflict: Conflict | None
    reasons: pl.DataFrame
    """Why each node fails, for one pod of each workload that is explained."""
    queued: pl.DataFrame
    """The jobs that wait for Kueue: `job`, `queue`, `status`, `flavors`, `held_by`, `preempts`, `reason`."""
    _cluster: Cluster
    _stranded: Stranded
    _conflict: tuple[Block, ...]
    _stalls: Stalls
    _edits_verdict: Verdict
    _remedies: _Remedies | None

    def _blocks(self) -> Sequence[Block]:
        snapshot = snapshot_of(self._cluster)
        return [
            *self._stalls.words,
            *self._stranded.words(),
            *self._conflict,
            *placement_blocks(snapshot, self.placements, self.devices, self.unplaced),
            *self._stranded.pictures(snapshot),
        ]

    def _is_vacuous(self) -> bool:
        return self.placements.is_empty() and bool(snapshot_of(self._cluster).waiting)

    def _ending(self, *, patient: bool = False) -> Sequence[Block]:
        if self._remedies is None:
            return ()
        return self._remedies.ways_out.blocks if patient or self._remedies.are_quick else (_UNSOUGHT,)


def check(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    method: Method = "auto",
    shrink: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> Check:
    """Find an order, nodes and devices with which every pending pod passes kube-scheduler's filters.

    Where there are none, the answer has a conflict and explains each stranded workload. `pods` narrows the
    question to names, workloads, a namespace or a selector. `method="exact"` uses the Z3 encoding alone.
    `shrink` spends the time that is left on making a large conflict minimal.
    After `apply`, a rollout that stalls makes the verdict infeasible too.

    >>> import podfit as pf
    >>> answer = pf.check(pf.example("gpu-cluster"))
    >>> answer.verdict, answer.unplaced
    ('infeasible', ['ml/train-2', 'serving/gateway-new-1'])
    """
    given, method = cluster, method_of(method)
    pods = choices_in(pods, "pods") if isinstance(pods, Iterator) else pods
    with answering(cluster, timeout):
        cluster = with_stranding_evictions(cluster, pods)
        snapshot = snapshot_of(cluster)
        (chosen, added), start = with_whole_groups(snapshot, select_pods(snapshot, pods)), State(snapshot)
        caveats = [each for each in caveats_for(snapshot, chosen) if each.code != "rollout-skipped"]
        with time_share(Share.ATTEMPT):
            stalls = stalls_in(given, pods, timeout)
        with time_share(Share.MAIN):
            backlog, earlier, knows_backlog = before_edits(cluster, chosen)
            found = check_all(
                start, chosen, method, backlog=backlog, earlier=earlier, brief=not cluster.changes
            )
            if method == "auto" and not cluster.changes:
                remembered(snapshot, chosen, found)
        unplaced = [pod for pod in chosen if pod not in found.plan.placed]
        newly = newly_stranded(unplaced, backlog) if cluster.changes else []
        is_infeasible = found.verdict == "infeasible"
        stranded = explain_stranded(
            start, chosen, found.plan, first=newly, is_proved=is_infeasible, kept=taints_of_edits(cluster)
        )
        waiting = waiting_sentence(snapshot, chosen, len(found.plan.placed)) if is_infeasible else ""
        hints = tuple(scheduler_hints(snapshot, chosen, found.plan))
        with time_share(Share.MAIN):
            core = find_conflict(found, newly or unplaced, shrink=shrink) if is_infeasible else None
    own = _sentence(chosen, found) if chosen or not (stalls.sentence or stalls.finishing) else ""
    # The count explains a no for which no small conflict is known.
    sentences = [
        own,
        _count(found, core) if core and not core.is_minimal else "",
        stranded.queues.sentence,
        added,
        waiting,
    ]
    if cluster.changes and unplaced:
        sentences.insert(0, edit_sentence(cluster, newly, is_proved=found.is_best and knows_backlog))
    if stalls.verdict != "feasible":
        sentences = [f"At the rollout's end, t{sentences[0][1:]}", *sentences[1:]] if unplaced else []
    elif not newly:
        sentences.append(stalls.finishing)
    had_places = [pod.name for pod in (*found.plan.placed, *newly)] if newly and found.is_best else []
    is_stranding = knows_backlog and (found.is_best or (is_infeasible and not backlog))
    stranding: Verdict = "feasible" if not newly else "infeasible" if is_stranding else "unknown"
    answer = Check(
        question=call_text(
            "check", pods=pods, method=None if method == "auto" else method, shrink=shrink or None
        ),
        caveats=(*stalls.caveats, *caveats, *stranded.queues.caveats, *hints),
        verdict=_worst(found.verdict, stalls.verdict),
        alert=stalls.alert,
        placements=placements_frame(found.plan.steps),
        devices=picks_frame(found.plan.steps),
        unplaced=[pod.name for pod in unplaced],
        newly_unplaced=[pod.name for pod in newly],
        upper_bound=found.upper_bound,
        conflict=core
        and Conflict([p.name for p in core.pods], taint_rows(snapshot, core.taints), core.is_minimal),
        reasons=stranded.reasons,
        queued=stranded.queues.frame,
        _cluster=cluster,
        _sentence=" ".join(filter(None, [stalls.sentence, *sentences])),
        _stranded=stranded,
        _conflict=_conflict_blocks(snapshot, found, core, shrink) if core else (),
        _stalls=stalls,
        _remedies=core and _Remedies(cluster, pods, timeout, had_places, _is_small(found, core)),
        _edits_verdict=_worst(stranding, stalls.verdict),
    )
    # A stall's own sentence says which pods keep running.
    all_fit, says = answer.verdict == "feasible", ["rollouts", *["edits"] * (stalls.verdict != "feasible")]
    return headlined(answer, given, timeout, pods=pods, placing=chosen, all_fit=all_fit, says=says)


def verdict_on_edits(answer: Check) -> Verdict:
    """Returns the verdict on what the cluster's edits strand or stall, leaving aside what had no place before."""
    return _worst(answer._edits_verdict, "unknown" if "incomplete" in answer._alerts else "feasible")


def protecting(answer: Check, protect: Protect) -> Check:
    """Returns the answer with ways out that lift none of these taints."""
    return replace(answer, _remedies=answer._remedies and replace(answer._remedies, protect=protect))


def ways_out_of(answer: Check) -> "WaysOut | None":
    """Returns the ways out of the answer, if it is proved that its pods do not all fit."""
    return answer._remedies.ways_out if answer._remedies else None


def has_stall(answer: Check) -> bool:
    """Says whether a rollout that the cluster's edits start is not proved to finish."""
    return answer._stalls.verdict != "feasible"


def _worst(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=["feasible", "unknown", "infeasible"].index)


def _is_small(found: Checked, core: Core) -> bool:
    return core.is_minimal and found.search is not None and found.search.problem.most.size <= _MOST_CELLS


def _count(found: Checked, core: Core) -> str:
    return shortfall_sentence(found.search.problem, core.shortfall) if found.search and core.shortfall else ""


def _sentence(pods: Sequence[Pod], found: Checked) -> str:
    placed, whole = len(found.plan.placed), counted(len(pods), "pending pod")
    if not pods:
        return "There is no pending pod to place."
    if found.verdict == "feasible":
        return (
            "The pending pod fits."
            if len(pods) == 1
            else f"{every(len(pods), 'pending pod').capitalize()} fit together."
        )
    if found.verdict == "unknown":
        return f"The time ran out. {placed:,} of {whole} found a place, and the rest are neither placed nor ruled out."
    if not found.upper_bound:
        return {1: "The pending pod does not fit.", 2: f"Neither of the {whole} fits."}.get(
            len(pods), f"None of the {whole} fits."
        )
    short = f"The {whole} do not {'both' if len(pods) == 2 else 'all'} fit"
    if placed == found.upper_bound:
        return f"{short}: {placed:,} can be placed, and no more."
    return (
        f"{short}. At most {found.upper_bound:,} can, and {placed:,} {verb(placed, 'is', 'are')} placed here."
    )


def _conflict_blocks(snapshot: Snapshot, found: Checked, core: Core, shrink: bool) -> tuple[Block, ...]:
    names = quoted(pod.name for pod in core.pods)
    cannot = {1: "cannot", 2: "cannot both"}.get(len(core.pods), "cannot all")
    body = f"{workloads_in_words(core.pods) if len(core.pods) > 4 else names} {cannot} be placed"
    units = {pod.groups[0] if pod.groups else pod for pod in core.pods}
    if len(units) == 1 and (groups := core.pods[0].groups):
        body = f"The group `{groups[0].title}` cannot place all its pods"
    taints = len(core.taints)
    if taints:
        stay = verb(taints, "this taint stays", f"these {taints:,} taints stay")
        body += f" while {stay}, whichever others are lifted."
    else:
        body += ", whichever taints are lifted." if blocking_taints(snapshot) else "."
    if not core.is_minimal and shrink:
        body += " A longer timeout may find a smaller conflict."
    elif not core.is_minimal:
        body += " To look for a smaller conflict, ask again with `shrink=True` or `--shrink`."
    elif len(units) > 1:
        whole = " or ".join(sorted({"groups" if pod.groups else "pods" for pod in core.pods}))
        body += f" Without any one of these {whole}, the others fit."
    table = [Table("Taints that are enough to block", taint_rows(snapshot, core.taints))] if taints else []
    count = _count(found, core) if core.is_minimal and len(units) > 1 else ""
    text = Text(body, "A minimal conflict." if core.is_minimal else "A conflict.")
    return *([Text(count, "Too little room.")] if count else []), text, *table
