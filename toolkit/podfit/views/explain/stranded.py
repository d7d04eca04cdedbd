"""Explains the pods that a placement leaves out, workload by workload."""

from collections import Counter
from collections.abc import Collection, Sequence, Set
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from podfit.model.clock import OutOfTimeError
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.model.words import counted, listed, verb
from podfit.rules.filters import Filters
from podfit.rules.pod_groups import PodGroups
from podfit.rules.rule import Obstacle
from podfit.rules.state import State
from podfit.solve.core.problem import Plan
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.groups import Shortage, shortage, waits_for_its_group
from podfit.views.explain.obstacles import (
    Obstacles,
    main_causes,
    needs_sentence,
    obstacles_of,
    why_not,
    workload_name,
)
from podfit.views.explain.queues import QueueReport, lacks_quota, queue_report
from podfit.views.explain.way_out import way_out
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import reasons_frame, reasons_picture

AFTER_PLACING = "The room below is what is left once the other pods are placed."
_AFTER_MATES = "The room below is what is left once as many of its pods as fit are placed."
_FEWEST_EXPLAINED, _MOST_EXPLAINED = 3, 24
_NODES_TO_EXPLAIN = 5_000
"""The number of workloads that are explained, times the number of nodes, stays near this."""


@dataclass(frozen=True)
class Stranded:
    paragraphs: tuple[Text, ...]
    reasons: pl.DataFrame
    """The obstacles of one pod of each explained workload, once the other pods are placed."""
    rest: pl.DataFrame
    queues: QueueReport
    cause: str
    """Why the first workload has no place, in brief, if that is proved."""

    def words(self) -> list[Block]:
        if self.rest.is_empty():
            return [*self.queues.blocks(), *self.paragraphs]
        title = "Also without" if self.paragraphs else "Without"
        return [
            *self.queues.blocks(),
            *self.paragraphs,
            Table(f"{title} a place (ask `fit` about any of them)", self.rest),
        ]

    def pictures(self, snapshot: Snapshot) -> list[Block]:
        pods = self.reasons["pod"].unique(maintain_order=True).to_list()
        return [reasons_picture(snapshot, pods, self.reasons)] if pods else []


class Why(NamedTuple):
    paragraph: str
    gist: str
    """The cause in a sentence or two, or nothing if the pod would still fit."""


def workloads_in_words(pods: Sequence[Pod], noun: str = "pod") -> str:
    """Counts the pods and names their workloads, as in `3 pods (ml/train and web/cache)`."""
    names = (f"`{name}`" for name, _ in Counter(map(workload_name, pods)).most_common())
    return f"{counted(len(pods), noun)} ({listed(names, most=3)})"


def explain_stranded(
    start: State,
    pods: Sequence[Pod],
    plan: Plan,
    *,
    first: Collection[Pod] = (),
    is_proved: bool = True,
    kept: Set[Taint] = frozenset(),
) -> Stranded:
    """Explains the pods that the plan leaves out, starting with the workloads that have a pod in `first`.

    Unless `is_proved`, the sentences do not claim that the pods cannot be placed. None proposes to lift a
    taint that is `kept`.
    """
    filters, leading, asked = start.snapshot.derive(Filters), set(first), set(pods)
    families = by_key(pods, lambda pod: pod.workload or pod.groups[:1] or filters.class_of(pod))
    cases = [(f, left) for f in families.values() if (left := [pod for pod in f if pod not in plan.placed])]
    cases.sort(key=lambda case: (leading.isdisjoint(case[1]), -case[1][0].profile.priority, -len(case[1])))
    most = min(max(_NODES_TO_EXPLAIN // (len(start.snapshot.nodes) + 1), _FEWEST_EXPLAINED), _MOST_EXPLAINED)
    state = (
        start.after(plan.steps, plan.lifted) if cases or any(pod.profile.ticket for pod in pods) else start
    )
    queues = QueueReport()
    paragraphs: list[Text | None] = []
    gists: list[str] = []
    obstacles: dict[Pod, Obstacles] = {}
    with suppress(OutOfTimeError):
        queues = queue_report(state, pods, (pod for _, left in cases for pod in left), is_proved=is_proved)
        for _, left in cases[:most]:
            waiting = [
                *left,
                *(p for p in filters.groups.mates(left[:1]) if p in asked and p not in plan.placed),
            ]
            why = why_left(list(dict.fromkeys(waiting)), state, obstacles, several=len(left) > 1, kept=kept)
            refusal = lacks_quota(left[0], state)
            paragraphs.append(
                None if refusal else Text(why.paragraph, _lead(start.snapshot, left, is_proved))
            )
            gists.append(
                f"Kueue would not admit `{workload_name(left[0])}`: {refusal}." if refusal else why.gist
            )
    cause = gists[0] if gists and is_proved else ""
    if cause and (others := len({left[0].groups[:1] or n for n, (_, left) in enumerate(cases)}) - 1):
        cause += f" See below for {counted(others, 'more workload')}."
    rest = (
        (
            workload_name(left[0]) + " and pods like it" * (left[0].workload is None and len(family) > 1),
            len(left),
            len(family),
            needs_sentence(left[0], state, several=len(left) > 1),
        )
        for family, left in cases[len(paragraphs) :]
    )
    return Stranded(
        tuple(filter(None, paragraphs)),
        reasons_frame(obstacles),
        frame_of(rest, workload=str, unplaced=int, of=int, needs=str),
        queues,
        cause,
    )


def _live_pods(snapshot: Snapshot) -> Counter[str | None]:
    return Counter(
        pod.workload for pod in snapshot.pods.values() if pod.state in ("running", "pending", "held")
    )


def _lead(snapshot: Snapshot, left: Sequence[Pod], is_proved: bool) -> str:
    if left[0].workload is None:
        names = listed((pod.name for pod in left), most=3)
        return f"{names} {verb(len(left), 'has', 'have')} no place{'' if is_proved else ' yet'}."
    whole = snapshot.derive(_live_pods)[left[0].workload]
    which = f"{len(left):,} of its {whole:,} pods"
    if len(left) == whole:
        which = {1: "its pod", 2: "either of its 2 pods"}.get(whole, f"any of its {whole:,} pods")
    return f"{workload_name(left[0])} {'cannot place' if is_proved else 'has no place yet for'} {which}."


def why_left(
    left: Sequence[Pod],
    state: State,
    obstacles: dict[Pod, Obstacles],
    *,
    several: bool,
    kept: Set[Taint] = frozenset(),
) -> Why:
    """Explains the first of these pods, or its group, and adds the pod that it speaks of to `obstacles`."""
    is_crowding = any(step.node for step in state.steps)
    # A group's trouble shows only once as many of its pods as can are in place.
    is_grouped = waits_for_its_group(left[0], state)
    partly_placed = shortage(left, state) if is_grouped else nullcontext(Shortage("", left[0]))
    with partly_placed as (arithmetic, pod, nearest):
        everywhere = obstacles_of(pod, state)
        found = {node: everywhere[node] for node in nearest} or everywhere
        gist = arithmetic
        needs = needs_sentence(pod, state, several=several)
        sentences = [arithmetic, needs.replace("Each", "Each pod", 1) if arithmetic and several else needs]
        if free := [node for node, reasons in found.items() if not reasons]:
            sentences.append("" if arithmetic else f"One would still fit on `{free[0].name}`.")
        else:
            if is_crowded := _is_crowded(found, state):
                sentences.append(AFTER_PLACING if is_crowding else _AFTER_MATES)
            when = " once the other pods are placed" * is_crowded
            gist = gist or f"`{workload_name(pod)}` finds no node{when}: {main_causes(found)}."
            sentences += [
                why_not(found),
                way_out(pod, state, found, several=several or bool(arithmetic), kept=kept),
            ]
    if is_grouped:
        # As on the map, the room that its own group would take counts as free.
        waits = [
            Obstacle(PodGroups.name, f"it fits alone, but its group `{pod.groups[0].title}` does not start")
        ]
        everywhere = {node: own or waits for node, own in obstacles_of(pod, state).items()}
    obstacles[pod] = everywhere
    return Why(" ".join(filter(None, sentences)), gist)


def _is_crowded(found: Obstacles, state: State) -> bool:
    """Says whether the plan put a pod on a node that could otherwise have taken this one."""
    return any(step.node and not all(o.lasting for o in found.get(step.node, ())) for step in state.steps)
