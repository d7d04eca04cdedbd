"""kube-scheduler's cycle for one pod: the nominated node, the filters, the scores, and then preemption."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal, NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Node, Pod
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.scheduler.filtering import NodeFilter
from podfit.scheduler.preemption import Preemption, Preemptor
from podfit.scheduler.scoring.plugin import Scoring
from podfit.scheduler.scoring.plugins import SCORERS
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Score
from podfit.solve.heuristics.greedy import pack


@dataclass(frozen=True, kw_only=True)
class Options:
    scoring: Scoring = Scoring()  # noqa: RUF009
    seed: int = 0
    preemption: bool = True
    choices: Mapping[str, str] = field(default_factory=dict)
    """Maps a pod to a node that it takes whatever the scores, if it passes the filters there."""
    scores_kept: int = 0
    """The number of nodes whose scores are recorded for each pod."""


class Placed(NamedTuple):
    step: Step
    why: Literal["given", "nominated", "score", "group"]
    feasible: int = 0
    """How many nodes were scored."""
    ties: int = 1
    """How many nodes shared the highest score."""
    scores: Ints | None = None
    """Each row has a node's index and the plugins' weighted scores: the chosen node, then the best others."""


class Nomination(NamedTuple):
    """Something that happened to a pod's nomination."""

    pod: str
    node: str
    event: Literal["made", "taken", "passed over", "cleared", "displaced", "kept"]


class Cycle:
    """A cycle schedules pods onto a state. `nominations` maps a pod to its nominated node, which may not exist."""

    def __init__(
        self, state: State, options: Options, random: Random, nominations: dict[str, str] | None = None
    ) -> None:
        self.state, self.snapshot = state, state.snapshot
        self.node_filter = NodeFilter(state)
        self.nominations = {} if nominations is None else nominations
        self.events: list[Nomination] = []
        self.leaving: dict[str, Pod] = {}
        """The preempted pods, which hold their room for as long as this state lasts."""
        self._options, self._random = options, random
        self._filters = self.snapshot.derive(Filters)
        self._scorers = [scorer(self.snapshot, options.scoring) for scorer in SCORERS]
        self._preemptor = Preemptor(state, random)
        self._restore_nominees()

    def _restore_nominees(self) -> None:
        self.state.nominees.clear()
        for name, node in self.nominations.items():
            self.state.nominate(self.snapshot.pods[name], self.snapshot.node_by_name.get(node))

    def place_gang(self, pods: Sequence[Pod]) -> list[Placed]:
        """Places the members one by one, and takes back those of a group that falls short, as gang schedulers do.

        They also try every topology domain. Where the scores lead into one that is too small, a packing stands in.
        """
        placed = self._all_or_none(pods, None)
        if len(placed) < len(pods) and any(spec.topology_key for pod in pods for spec in pod.groups):
            done = {each.step.pod for each in placed}
            problem = Problem(self.state, [pod for pod in pods if pod not in done])
            plan = pack(problem, [Score(np.ones_like(problem.sizes))])
            placed += self._all_or_none(list(plan.placed), plan)
        return placed

    def _all_or_none(self, pods: Sequence[Pod], plan: Plan | None) -> list[Placed]:
        if not pods:
            return []
        depth, events, nominations = len(self.state.steps), len(self.events), dict(self.nominations)
        try:
            placed = list(
                filter(None, (self.place(pod, plan.placed[pod].node if plan else None) for pod in pods))
            )
        except OutOfTimeError:
            self._take_back(depth, events, nominations)
            raise
        if short := self._filters.groups.unstarted(self.state.steps, only_enforced=True).intersection(pods):
            self._take_back(depth, events, nominations)
            rest = [each.step.pod for each in placed if each.step.pod not in short]
            return self._all_or_none(rest, plan)
        return placed

    def _take_back(self, depth: int, events: int, nominations: Mapping[str, str]) -> None:
        while len(self.state.steps) > depth:
            self.state.undo()
        del self.events[events:]
        self.nominations.update(nominations)
        self._restore_nominees()
        self.node_filter = NodeFilter(self.state)

    def place(self, pod: Pod, packed: Node | None = None) -> Placed | None:
        tick()
        step = self._filters.admit(pod, packed, self.state) if packed else None
        placed = Placed(step, "group") if step else self._preferred(pod) or self._best(pod)
        if placed and placed.step.node:
            is_kept = self.nominations.get(pod.name) == placed.step.node.name
            self._end_nomination(pod, "taken" if is_kept else "passed over")
            self.state.take(placed.step)
        return placed

    def after_failure(self, pod: Pod, *, may_preempt: bool = True) -> Preemption | None:
        """Runs PostFilter. A pod loses its nomination if it is eligible to preempt and finds no victims."""
        if pod.profile.spec.preemption_policy == "Never" or self._filters.error(pod):
            return None
        found = None
        if self._options.preemption and may_preempt and pod.profile.scheduler.preempts:
            node = self.snapshot.node_by_name.get(self.nominations.get(pod.name, ""))
            if node and (awaited := self._preemptor.awaited(pod, node)):
                self.leaving |= {victim.name: victim for victim in awaited}
                return None
            found = self._preemptor.find(pod, self.node_filter.eligible(pod))
        self._end_nomination(pod, "cleared")
        if found:
            self._preemptor.carry_out(found)
            self.leaving |= {victim.name: victim for victim, _ in found.victims}
            self._nominate(pod, found.node)
        return found

    def _preferred(self, pod: Pod) -> Placed | None:
        given = self._step_onto(pod, self._options.choices.get(pod.name))
        if given:
            return Placed(given, "given")
        nominated = self._step_onto(pod, self.nominations.get(pod.name))
        return Placed(nominated, "nominated") if nominated else None

    def _step_onto(self, pod: Pod, name: str | None) -> Step | None:
        node = self.snapshot.node_by_name.get(name or "")
        return self._filters.admit(pod, node, self.state) if node else None

    def _best(self, pod: Pod) -> Placed | None:
        feasible = self.node_filter.feasible(pod)
        if not len(feasible.nodes):
            return None
        table = np.empty((1 + len(self._scorers), len(feasible.nodes)), dtype=np.int64)
        table[0] = feasible.nodes
        for row, scorer in enumerate(self._scorers, 1):
            weight = pod.profile.scheduler.weights.get(scorer.name, 0)
            table[row] = weight and weight * scorer.scores(pod, feasible, self.state)
        totals = table[1:].sum(axis=0)
        best = np.flatnonzero(totals == totals.max())
        winner = best[self._random.randrange(len(best))]
        step = self._filters.admit(pod, self.snapshot.nodes[feasible.nodes[winner]], self.state)
        if step is None:
            raise AssertionError(f"NodeFilter let {pod.name} onto a node where it fails a filter.")
        kept = None
        if self._options.scores_kept:
            totals[winner] += 1
            kept = table.T[np.argsort(-totals, kind="stable")[: self._options.scores_kept]]
        return Placed(step, "score", len(feasible.nodes), len(best), kept)

    def _nominate(self, pod: Pod, node: Node) -> None:
        for other in list(self.state.nominees.get(node.index, ())):
            if other.profile.priority < pod.profile.priority:
                self._end_nomination(other, "displaced")
        self.nominations[pod.name] = node.name
        self.state.nominate(pod, node)
        self.events.append(Nomination(pod.name, node.name, "made"))

    def _end_nomination(
        self, pod: Pod, event: Literal["taken", "passed over", "cleared", "displaced"]
    ) -> None:
        if node := self.nominations.pop(pod.name, None):
            self.state.withdraw(pod)
            self.events.append(Nomination(pod.name, node, event))
