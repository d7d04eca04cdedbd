"""The ways out of an infeasible `check`, side by side: lift taints, move pods or add nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import polars as pl

from podfit.asking.arguments import call_text
from podfit.asking.effects import harms_in, taint_in_words, taints_of_edits
from podfit.asking.groups import with_whole_groups
from podfit.asking.taint_patterns import Protect, matcher, patterns_in
from podfit.asking.taint_subjects import every_taint
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.restarts import which_restarts
from podfit.model.clock import time_limit
from podfit.model.words import counted, listed
from podfit.questions.make_room.goal import Remedy, pods_of
from podfit.questions.make_room.question import search_for_room
from podfit.questions.make_room.wording import losses
from podfit.questions.nodes_to_add.question import nodes_to_add
from podfit.solve.backends.prover import Verdict
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of
from podfit.workloads.lookup import PodChoice, select_pods

_SHARE, _MOST_SECONDS = 0.1, 3
"""Each way gets this share of the question's `timeout`, up to so many seconds."""


class _Way(NamedTuple):
    verdict: Verdict
    optimal: bool
    cost: str


@dataclass(frozen=True, eq=False)
class WaysOut:
    """Nothing is searched until the blocks are asked for, and then only once."""

    cluster: Cluster
    pods: PodChoice | None
    timeout: float
    protect: Protect = None

    @cached_property
    def blocks(self) -> Sequence[Block]:
        protect = _with_own_taints(self.cluster, self.protect)
        rows = [
            self._row("lift taints", self._room("lift", protect), "taints_to_lift", protect),
            self._row("move pods", self._room("move", None), "make_room"),
            self._row("add nodes", self._nodes(), "nodes_to_add"),
        ]
        return (
            Text("Each remedy is tried alone, for all the pods that were asked about.", "Ways out."),
            Table("What each costs", frame_of(rows, remedy=str, cost=str, proved=bool, call=str)),
        )

    @property
    def _seconds(self) -> float:
        return min(self.timeout * _SHARE, _MOST_SECONDS)

    def _row(
        self, remedy: str, way: _Way, question: str, protect: Protect = None
    ) -> tuple[str, str, bool, str]:
        call = call_text(question, pods=self.pods, protect=protect)
        call = call.replace("(", "(cluster" if call.endswith("()") else "(cluster, ", 1)
        cost = {"infeasible": "cannot make all fit", "unknown": "a short search found no way"}
        is_proved = way.optimal or way.verdict == "infeasible"
        return remedy, cost.get(way.verdict, way.cost), is_proved, f"`{call}`"

    def _room(self, remedy: Remedy, protect: Protect) -> _Way:
        snapshot = snapshot_of(self.cluster)
        waiting = with_whole_groups(snapshot, select_pods(snapshot, self.pods))[0]
        with time_limit(self._seconds):
            goal, search, _ = search_for_room(self.cluster, waiting, [remedy], "gpus", protect)
        taints, moved = goal.lifted(search.best or ()), pods_of(goal.evicted(search.best or ()))
        cost = f"{counted(len(taints), 'taint')} ({listed(map(taint_in_words, taints), most=3)})"
        if moved:
            gpus = goal.measured(search.cost)
            cost = workloads_in_words(moved) + f" with {counted(gpus, 'GPU')}" * bool(gpus)
            cost += which_restarts(snapshot, moved)
            cost += "".join(f"; {each.words}" for each in harms_in(losses(snapshot, moved)))
        return _Way(search.verdict, search.is_proved, cost)

    def _nodes(self) -> _Way:
        answer = nodes_to_add(self.cluster, pods=self.pods, timeout=self._seconds)
        kinds = answer.nodes.group_by("type", maintain_order=True).agg(pl.sum("count"))
        cost = listed(f"{counted(count, 'node')} of the type `{name}`" for name, count in kinds.rows())
        return _Way(answer.verdict, answer.optimal, cost)


def _with_own_taints(cluster: Cluster, protect: Protect) -> Protect:
    """Adds patterns for the taints of the user's own edits. Where it can, a pattern covers no other taint."""
    given = None if protect is None else patterns_in(protect)
    if not (own := taints_of_edits(cluster)):
        return given
    others = [taint for taint in every_taint(snapshot_of(cluster)) if taint not in own]
    is_shared = cache(lambda pattern: any(map(matcher(pattern), others)))
    kinds = {taint: "cordon" if taint.origin == "cordon" else taint.spelling for taint in own}
    patterns = {taint.target if is_shared(kind) else kind for taint, kind in kinds.items()}
    return [*(["lifecycle"] if given is None else given), *sorted(patterns)]
