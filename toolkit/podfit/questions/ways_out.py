"""The ways out of an infeasible `check`, side by side: lift taints, move pods or add nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from podfit.asking.arguments import call_text
from podfit.asking.effects import taint_in_words, taints_of_edits
from podfit.asking.groups import with_whole_groups
from podfit.asking.taint_patterns import Protect, patterns_in
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.restarts import restarts, restarts_in_words
from podfit.model.clock import time_limit
from podfit.model.words import counted, listed
from podfit.questions.make_room.goal import Remedy, pods_of
from podfit.questions.make_room.question import search_for_room
from podfit.questions.nodes_to_add.question import nodes_to_add
from podfit.solve.backends.prover import Verdict
from podfit.views.blocks import Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.lookup import PodChoice, select_pods

_SHARE, _MOST_SECONDS = 0.1, 3
"""Each way gets this share of the question's `timeout`, up to so many seconds."""


@dataclass(frozen=True, eq=False)
class WaysOut:
    """Nothing is searched until the blocks are asked for."""

    cluster: Cluster
    pods: PodChoice | None
    timeout: float
    protect: Protect = None

    @cached_property
    def blocks(self) -> Sequence[Text]:
        own = sorted({taint.target for taint in taints_of_edits(self.cluster)})
        protect = None if self.protect is None else patterns_in(self.protect)
        protect = [*(["lifecycle"] if protect is None else protect), *own] if own else protect
        return (
            Text("Each is tried alone, for all the pods that were asked about.", "Ways out."),
            self._way("Lift taints:", *self._room("lift", protect), "taints_to_lift", protect),
            self._way("Move pods:", *self._room("move", None), "make_room"),
            self._way("Add nodes:", *self._nodes(), "nodes_to_add"),
        )

    @property
    def _seconds(self) -> float:
        return min(self.timeout * _SHARE, _MOST_SECONDS)

    def _way(
        self, lead: str, verdict: Verdict, optimal: bool, cost: str, question: str, protect: Protect = None
    ) -> Text:
        if verdict == "infeasible":
            return Text("not enough.", lead)
        call = (
            call_text(question, pods=self.pods, protect=protect)
            .replace("(", "(cluster, ", 1)
            .replace(", )", ")")
        )
        if verdict == "unknown":
            return Text(f"a short search found no way. Ask `{call}`.", lead)
        return Text(f"{cost}{'' if optimal else ', or perhaps less'}. Ask `{call}`.", lead)

    def _room(self, remedy: Remedy, protect: Protect) -> tuple[Verdict, bool, str]:
        snapshot = snapshot_of(self.cluster)
        waiting = with_whole_groups(snapshot, select_pods(snapshot, self.pods))[0]
        with time_limit(self._seconds):
            goal, search, _ = search_for_room(self.cluster, waiting, [remedy], "gpus", protect)
        taints, moved = goal.lifted(search.best or ()), pods_of(goal.evicted(search.best or ()))
        cost = f"{counted(len(taints), 'taint')} ({listed(map(taint_in_words, taints), most=3)})"
        if moved:
            gpus = goal.measured(search.cost)
            cost = workloads_in_words(moved) + f" with {counted(gpus, 'GPU')}" * bool(gpus)
            cost += f", which {words}" if (words := restarts_in_words(restarts(snapshot, moved))) else ""
        return search.verdict, search.is_proved, cost

    def _nodes(self) -> tuple[Verdict, bool, str]:
        answer = nodes_to_add(self.cluster, pods=self.pods, timeout=self._seconds)
        kinds = (
            answer.nodes.group_by("type", maintain_order=True)
            .agg(pl.sum("count"))
            .select("count", "type")
            .rows()
        )
        cost = f"{counted(sum(n for n, _ in kinds), 'node')} ({listed(f'{n:,} of `{name}`' for n, name in kinds)})"
        return answer.verdict, answer.optimal, cost
