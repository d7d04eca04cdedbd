"""The entry point of `taints_to_lift`, and its answer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Literal

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.backlog import before_edits, edit_sentence, newly_stranded
from podfit.asking.effects import taints_of_edits
from podfit.asking.evicted import with_stranding_evictions
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.taint_patterns import Protect, idle_patterns, liftable, matcher, patterns_in
from podfit.asking.taint_subjects import every_taint
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import one_of
from podfit.edits.tainting import lift_commands
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, seconds_left
from podfit.model.errors import InputError
from podfit.model.keys import by_key
from podfit.model.quantity import common_unit
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.questions.rollout.question import Stalls, stalls_of_patches
from podfit.questions.taints_to_lift import wording
from podfit.questions.taints_to_lift.admitted import admitted_frame
from podfit.questions.taints_to_lift.goal import Fix, Goal, Progress
from podfit.questions.taints_to_lift.search import Lifts
from podfit.questions.taints_to_lift.taint_sets import TaintSets, grouped_sets
from podfit.questions.taints_to_lift.tolerations import find_tolerations
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.checking import check_all
from podfit.solve.core.effort import Share, attempt, rounds_to_spare, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried_whole
from podfit.solve.explain.conflict import blocking_taints
from podfit.views.answer import Answer
from podfit.views.blocks import Block
from podfit.views.explain.stranded import Stranded, explain_stranded
from podfit.views.frames.cluster import frame_of, taint_rows
from podfit.views.frames.placements import picks_frame, placements_frame, placements_table, scene_pictures
from podfit.views.nodes.scene import Scene
from podfit.workloads.lookup import PodChoice, select_pods

Means = Literal["lifting", "tolerating"]

_HEAVIEST, _FINEST = 10**9, 1_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lift(Answer):
    verdict: Verdict
    """Infeasible: no fix places all. The other fields then show the fix that places the most."""
    taints: pl.DataFrame
    """The taints to lift, or those that the `tolerations` match."""
    tolerations: pl.DataFrame
    """`workload`, `on`, `key`, `value`, `effect`. Empty unless `by="tolerating"`."""
    cost: float
    """The sum of the weights of the taints to lift, or of the tolerations."""
    optimal: bool
    """Whether it is proved that no fix does better or costs less."""
    cluster: Cluster
    """The cluster with the fix."""
    commands: list[str]
    lets_in: pl.DataFrame
    """For each lifted taint: the `others` that it no longer keeps out, and the `daemon_pods` that start."""
    placements: pl.DataFrame
    devices: pl.DataFrame
    unplaced: list[str]
    _cluster: Cluster
    _stranded: Stranded
    _notes: tuple[Block, ...]
    _fix: tuple[Taint, ...]
    _goal: Goal | None
    _weights: Mapping[Taint, float]

    def minimal_sets(self, *, timeout: float = DEFAULT_TIMEOUT) -> Iterator[TaintSets]:
        """Yields every set of taints that is enough and has no part that is, in groups, the cheapest first.

        Each is found only when it is asked for. If that takes longer than `timeout`, it raises TimeoutError.
        """
        if self._goal is None:
            raise InputError('There are sets of taints to list only with by="lifting".')
        return grouped_sets(self._goal, self._weights, timeout)

    def _blocks(self) -> Sequence[Block]:
        before, after = snapshot_of(self._cluster), snapshot_of(self.cluster)
        return [
            *wording.fix_blocks(self.taints, self.tolerations, self.lets_in, self.commands),
            *self._notes,
            *self._stranded.words(),
            *scene_pictures(Scene(after, self.placements, self.devices, self.unplaced, before)),
            *wording.taints_picture(
                before, self._fix, self.placements, "lifted" if self._goal else "tolerated"
            ),
            *placements_table(self.placements, self.devices),
        ]


def taints_to_lift(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    protect: Protect = None,
    weights: Mapping[str, float] | None = None,
    first_choice: bool | PodChoice = False,
    by: Means = "lifting",
    timeout: float = DEFAULT_TIMEOUT,
) -> Lift:
    """Find the fewest node taints, cordons, device taints and DeviceTaintRules to lift so that all pods fit.

    `protect` has patterns for the taints that must stay: by default the lifecycle taints, and `()` for none.
    `weights` maps such patterns to costs, 1 by default, and makes it the cheapest instead of the fewest.
    `first_choice` has all the pods, or those named, get their first device alternatives.
    `by="tolerating"` proposes the narrowest tolerations, and leaves the taints in place.

    >>> import podfit as pf
    >>> pf.taints_to_lift(pf.example("gpu-cluster")).summary
    'Lifting 2 taints places both pending pods, which is proved the fewest.'
    """
    given = cluster
    one_of(by, "by", Means)
    with answering(cluster, timeout):
        cluster = with_stranding_evictions(cluster, pods)
        snapshot, protect = snapshot_of(cluster), None if protect is None else patterns_in(protect)
        selected, added = with_whole_groups(snapshot, select_pods(snapshot, pods))
        chosen = frozenset(pod.name for pod in selected)
        weighed = _weighed(liftable(snapshot, protect), weights)
        goal = Goal(
            cluster, chosen, pods is None, _first_choice_pods(snapshot, chosen, first_choice), _costs(weighed)
        )
        progress = Progress()
        with attempt(Share.MAIN):
            Lifts(goal).find(progress) if by == "lifting" else find_tolerations(goal, progress)
        fix = progress.fix or Fix(cluster, Plan())
        after, stranded, unplaced = snapshot_of(fix.cluster), *_left_out(goal, fix, progress)
        lead = (
            _edit_sentence(cluster, selected, fix.plan) if progress.fix and (fix.taints or unplaced) else ""
        )
        stalls = stalls_of_patches(fix.cluster, None, timeout) if fix.tolerations else Stalls()
    verdict: Verdict = "infeasible" if progress.is_impossible else "feasible" if progress.fix else "unknown"
    lifted = () if fix.tolerations else fix.taints
    changes = fix.cluster.changes[len(cluster.changes) :]
    idle = idle_patterns("protect", patterns_in(protect), every_taint(snapshot))
    idle += idle_patterns("weights", weights or (), every_taint(snapshot))
    outline = wording.Outline(
        verdict=verdict,
        by=by,
        steps=len(fix.tolerations or lifted),
        optimal=progress.is_optimal,
        cost=_cost(fix, weighed) if weights else None,
        least=0 if weights or by == "tolerating" else progress.least,
        pods=len(chosen),
        placed=len(chosen) - len(unplaced),
        has_first_choice=bool(goal.first_choice),
    )
    options = {"first_choice": first_choice or None, "by": None if by == "lifting" else by}
    caveats = caveats_for(after, [*goal.pods_in(after), *goal.created_in(after)])
    rolling = stalls.sentence and f"With the fix, {stalls.sentence[0].lower()}{stalls.sentence[1:]}"
    sentences = [lead, outline.sentence(), added]
    sentences.insert(0 if stalls.alert else len(sentences), rolling)
    protected = [t for t in blocking_taints(snapshot) if t not in weighed] if progress.is_impossible else []
    notes = wording.notes([note for change in changes for note in change.notes], lifted, protected)
    answer = Lift(
        question=call_text("taints_to_lift", pods=pods, protect=protect, weights=weights, **options),
        caveats=(*caveats, *stalls.caveats, *idle),
        alert=stalls.alert,
        verdict=verdict,
        taints=taint_rows(snapshot, fix.taints),
        tolerations=frame_of(
            (
                (each.workload, "devices" if each.on_devices else "nodes", *each[2:])
                for each in fix.tolerations
            ),
            **dict.fromkeys(("workload", "on", "key", "value", "effect"), str),
        ),
        cost=_cost(fix, weighed),
        optimal=progress.is_optimal,
        cluster=fix.cluster,
        commands=changes.commands if fix.tolerations else list(lift_commands(snapshot.store, lifted)),
        lets_in=admitted_frame(snapshot, lifted, goal.pods_in(after), goal.created_in(after)),
        placements=placements_frame(fix.plan.steps),
        devices=picks_frame(fix.plan.steps),
        unplaced=unplaced,
        _cluster=cluster,
        _sentence=" ".join(filter(None, sentences)),
        _stranded=stranded,
        _notes=(*notes, *stalls.words),
        _fix=fix.taints,
        _goal=goal if by == "lifting" else None,
        _weights=weighed,
    )
    return headlined(
        answer,
        given,
        timeout,
        pods=pods,
        placing=selected,
        moving=goal.created_in(after),
        all_fit=not (unplaced or fix.taints),
    )


def _edit_sentence(cluster: Cluster, pods: Sequence[Pod], fixed: Plan) -> str:
    """Returns what the edits strand, or "" if that is unknown. It searches as `check` does, to name the same pods."""
    if not cluster.changes or not seconds_left():
        return ""
    backlog, earlier, knows_backlog = before_edits(cluster, pods, fixed)
    with time_share(Share.ASIDE):
        start, rounds = State(snapshot_of(cluster)), rounds_to_spare(pods)
        found = check_all(start, pods, backlog=backlog, earlier=earlier, rounds=rounds)
        if not (found.is_best or seconds_left()):
            return ""
    newly = newly_stranded([pod for pod in pods if pod not in found.plan.placed], backlog)
    return edit_sentence(cluster, newly, is_proved=found.is_best and knows_backlog)


def _left_out(goal: Goal, fix: Fix, progress: Progress) -> tuple[Stranded, list[str]]:
    snapshot = snapshot_of(fix.cluster)
    pods = goal.pods_in(snapshot)
    unplaced = [pod.name for pod in pods if pod not in fix.plan.placed]
    plan, narrowed = fix.plan, goal.narrowed(snapshot)
    with suppress(OutOfTimeError):
        if unplaced and goal.first_choice and (same := carried_whole(plan, narrowed)):
            snapshot, plan = narrowed, same
    is_proved = progress.is_impossible and (progress.is_optimal or len(unplaced) == 1)
    kept = taints_of_edits(goal.cluster).difference(goal.costs)
    return explain_stranded(State(snapshot), pods, plan, is_proved=is_proved, kept=kept), unplaced


def _first_choice_pods(
    snapshot: Snapshot, chosen: frozenset[str], first_choice: bool | PodChoice
) -> frozenset[str]:
    if isinstance(first_choice, bool | None):
        return chosen if first_choice else frozenset()
    names = frozenset(pod.name for pod in select_pods(snapshot, first_choice))
    if outside := names - chosen:
        raise InputError(
            f"first_choice= has {min(outside)}, which is held or left out by pods=. Name it there too."
        )
    return names


def _weighed(taints: Sequence[Taint], weights: Mapping[str, float] | None) -> dict[Taint, float]:
    """Returns each taint's weight. The last pattern that matches it counts."""
    if not isinstance(weights, Mapping | None):
        raise InputError(f"weights must map taints to numbers, such as {{'cordon': 5}}, not {weights!r}.")
    weighed = dict.fromkeys(taints, 1.0)
    for pattern, weight in (weights or {}).items():
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not (is_number and (weight == 0 or 1 / _FINEST <= weight <= _HEAVIEST)):
            raise InputError(
                f"The weight of {pattern!r} must be 0, or from {1 / _FINEST} to {_HEAVIEST:,}, not {weight!r}. "
                "To keep a taint at any cost, name it in protect=."
            )
        weighed |= dict.fromkeys(filter(matcher(pattern), taints), float(weight))
    return weighed


def _costs(weighed: Mapping[Taint, float]) -> dict[Taint, int]:
    """Returns whole numbers above zero, so that a cheapest set is minimal. All free taints together cost least."""
    exact = {weight: Fraction(f"{weight:.6f}") for weight in set(weighed.values())}
    unit = common_unit(exact.values())
    free = sum(not weight for weight in weighed.values())
    return {taint: exact[weight] // unit * (free + 1) or 1 for taint, weight in weighed.items()}


def _cost(fix: Fix, weighed: Mapping[Taint, float]) -> float:
    if not fix.tolerations:
        return math.fsum(weighed[taint] for taint in fix.taints)
    alike = by_key(fix.tolerations, lambda each: each[1:]).values()
    return math.fsum(len(same) * max(weighed[t] for t in fix.taints if same[0].matches(t)) for same in alike)


def taints_in_fix(answer: Lift) -> tuple[Taint, ...]:
    """Returns the taints that the answer would lift or tolerate."""
    return answer._fix  # noqa: SLF001
