"""DefaultPreemption: which pods of lower priority make way, and on which node."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.clock import tick
from podfit.model.moments import moment
from podfit.model.selectors import selector_of
from podfit.model.snapshot import Node, Pod
from podfit.rules.census import Census, Mask, Measure
from podfit.rules.filters import Filters
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.state import State
from podfit.scheduler.scoring.capacity import Capacity
from podfit.workloads.budgets import Budget, budgets

MIN_CANDIDATE_NODES = 100
"""Among no more nodes than this, the default profile compares every candidate."""


class Victim(NamedTuple):
    pod: Pod
    budgets: tuple[str, ...]
    """The disruption budgets that preempting the pod violates."""


class Preemption(NamedTuple):
    pod: Pod
    node: Node
    victims: tuple[Victim, ...]
    """The pods to preempt, the most important first."""
    ties: int = 1
    """How many nodes were equally good candidates."""


class Preemptor:
    """Finds and records preemptions in a state. Victims stay in it as terminating pods, and keep their devices."""

    def __init__(self, state: State, random: Random) -> None:
        self._state, self._snapshot, self._random = state, state.snapshot, random
        self._filters, self._capacity = state.snapshot.derive(Filters), state.snapshot.derive(Capacity)
        self._occupants = [list(pods) for pods in state.snapshot.residents]
        self._steps_seen = 0
        self._victims: set[str] = set()
        self._spent: Counter[Budget] = Counter()

    def awaited(self, pod: Pod, node: Node) -> list[Pod]:
        """Returns the victims still terminating on the pod's nominated node. Until they go, it preempts no others."""
        going = [
            other
            for other in self._below(pod, node)
            if other.name in self._victims or (other.state == "terminating" and _was_preempted(other))
        ]
        obstacles = self._filters.obstacles(pod, node, self._state) if going else ()
        return [] if any(o.lasting or (o.taints and not o.request) for o in obstacles) else going

    def find(self, pod: Pod, among: Mask) -> Preemption | None:
        potential = np.flatnonzero(among & self._potential_nodes(pod)).tolist()
        if not potential:
            return None
        start, args = self._random.randrange(len(potential)), pod.profile.scheduler.args("DefaultPreemption")
        share = int(among.sum()) * args.min_candidate_nodes_percentage // 100
        enough = max(share, args.min_candidate_nodes_absolute)
        found: list[Preemption] = []
        for index in potential[start:] + potential[:start]:
            tick()
            if victims := self._victims_on(pod, self._snapshot.nodes[index]):
                found.append(Preemption(pod, self._snapshot.nodes[index], victims))
                if len(found) >= enough and not all(map(_violations, found)):
                    break
        if not found:
            return None
        least = min(map(_harm, found))
        best = [each for each in found if _harm(each) == least]
        return self._random.choice(best)._replace(ties=len(best))

    def carry_out(self, preemption: Preemption) -> None:
        index = preemption.node.index
        for victim, _ in preemption.victims:
            self._victims.add(victim.name)
            if victim.state != "terminating":
                self._spent.update(self._budgets_of.get(victim.name, ()))
                going = replace(victim, state="terminating")
                self._occupants[index][self._occupants[index].index(victim)] = going
                self._state.shift(victim, index, -1)
                self._state.shift(going, index, +1)

    def _below(self, pod: Pod, node: Node) -> list[Pod]:
        for step in self._state.steps[self._steps_seen :]:
            if step.node is not None:
                self._occupants[step.node.index].append(step.pod)
        self._steps_seen = len(self._state.steps)
        return [o for o in self._occupants[node.index] if o.profile.priority < pod.profile.priority]

    def _potential_nodes(self, pod: Pod) -> Mask:
        """Returns the nodes that run pods of lower priority, and would have room for this pod without them."""
        each_node, priority = self._snapshot.derive(Census).each_node, pod.profile.priority
        kept = {r: self._state.tally(self._kept(r, priority), each_node).counts for r in pod.profile.requests}
        mask = np.asarray(kept["pods"] < self._capacity.used("pods", self._state))
        for resource in pod.profile.tested_requests:
            mask &= self._capacity.has_room(pod, resource, kept[resource])
        return mask

    @cached_method
    def _kept(self, resource: str, priority: int) -> Measure:
        weigh = self._snapshot.derive(NodeResourcesFit).measure(resource).weigh
        return self._snapshot.derive(Census).by_pod(
            f"{resource} that cannot be preempted",
            lambda pod: weigh(pod) if pod.profile.priority >= priority else 0,
            self._snapshot.pods.values(),
        )

    def _victims_on(self, pod: Pod, node: Node) -> tuple[Victim, ...]:
        """Removes all pods of lower priority, then reprieves each that can stay, budget-protected pods first."""
        ranked = sorted(self._below(pod, node), key=_unimportance)
        # Reversed, so that the next to come back is the last.
        undecided = sorted(self._with_budgets(ranked), key=lambda victim: not victim.budgets)[::-1]
        victims: list[Victim] = []
        with closing(_Absence(self._state, node)) as absence:
            absence.set(undecided)
            if self._filters.admit(pod, node, self._state) is None:
                return ()
            while undecided:
                reprieved = undecided.pop()
                absence.set(victims + undecided)
                if self._filters.admit(pod, node, self._state) is None:
                    victims.append(reprieved)
        return tuple(sorted(victims, key=lambda victim: _unimportance(victim.pod)))

    def _with_budgets(self, pods: Sequence[Pod]) -> Iterator[Victim]:
        """Pairs each pod with the budgets that it would violate if all the pods were preempted in this order."""
        spent: Counter[Budget] = Counter()
        for pod in pods:
            own = self._budgets_of.get(pod.name, ())
            spent.update(own)
            yield Victim(pod, tuple(b.name for b in own if spent[b] + self._spent[b] > b.allowed))

    @cached_property
    def _budgets_of(self) -> dict[str, list[Budget]]:
        """Each pod's budgets. Unlike eviction, preemption ignores empty selectors and pods with no labels."""
        sources, found = self._snapshot.store.of(api.PodDisruptionBudget), defaultdict(list)
        for budget in budgets(self._snapshot):
            selector = sources[budget.name].spec.selector
            for name in budget.pods if selector and selector_of(selector) else ():
                if self._snapshot.pods[name].profile.labels:
                    found[name].append(budget)
        return found


class _Absence:
    """A stack of pods taken off a node. They return in reverse order, so the state keeps no trace of them."""

    def __init__(self, state: State, node: Node) -> None:
        self._state, self._node = state, node.index
        self._stack: list[Victim] = []

    def set(self, victims: Sequence[Victim]) -> None:
        pairs = enumerate(zip(self._stack, victims, strict=False))
        same = next((n for n, (old, new) in pairs if old is not new), min(len(self._stack), len(victims)))
        while len(self._stack) > same:
            self._state.shift(self._stack.pop().pod, self._node, +1)
        for victim in victims[same:]:
            self._stack.append(victim)
            self._state.shift(victim.pod, self._node, -1)

    def close(self) -> None:
        """Brings all the pods back."""
        self.set(())


def seconds_of(timestamp: str | None) -> float:
    """Returns a timestamp as a sort key, in which a missing timestamp comes last."""
    return moment(timestamp).timestamp() if timestamp else math.inf


def _unimportance(pod: Pod) -> tuple[int, float]:
    return -pod.profile.priority, seconds_of(pod.source.status.start_time)


def _violations(preemption: Preemption) -> int:
    return sum(bool(victim.budgets) for victim in preemption.victims)


def _harm(preemption: Preemption) -> tuple[float, ...]:
    """Ranks a candidate as upstream does. Priorities are shifted to be non-negative, so fewer victims weigh less."""
    pods = [victim.pod for victim in preemption.victims]
    total = sum(pod.profile.priority + 2**31 for pod in pods)
    started = seconds_of(pods[0].source.status.start_time)
    return _violations(preemption), pods[0].profile.priority, total, len(pods), -started


def _was_preempted(pod: Pod) -> bool:
    marks = ((c.type, c.status, c.reason) for c in pod.source.status.conditions)
    return ("DisruptionTarget", "True", "PreemptionByScheduler") in marks
