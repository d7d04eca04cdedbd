"""Greedy vector packing (Panigrahy and others, 2011). The limits choose a node, and the plain tests admit the pod."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.state import Step
from podfit.solve.core.gangs import Gang
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Score, rank_of

Heuristic = Callable[[Floats, Floats], Floats]
"""Scores each node from its free room and the pod's demand, both by resource and node. The least score wins."""

Job = Gang | int
"""What is placed in one go: a gang, or one class."""

_DOMAINS_TRIED = 4
_PREFERENCE_STEP = 64.0
"""This is more than any heuristic's scores differ."""


_summed: Callable[[Floats], Floats] = np.add.reduce
"""Sums over the resources. For one node, `ndarray.sum` takes twice as long."""


def best_fit(room: Floats, demand: Floats) -> Floats:
    return _summed(room - demand)


def dot_product(room: Floats, demand: Floats) -> Floats:
    return -_summed(room * demand)


def cosine(room: Floats, demand: Floats) -> Floats:
    """Prefers the node whose free room is most like the pod in shape, so that none of that room is left unusable."""
    lengths = np.sqrt(_summed(room * room) * _summed(demand * demand))
    return dot_product(room, demand) / (lengths + 1e-12)


HEURISTICS: tuple[Heuristic, ...] = (best_fit, dot_product, cosine)


class Guide(NamedTuple):
    """How many pods of each class a relaxation would put on each group of nodes."""

    groups: Topology
    pods: Ints
    turns: Floats | None = None
    """A number for each class. Classes with lower numbers are placed first."""
    reserved: frozenset[Hashable] | None = None
    """The slices into which cards should be divided, as pairs of a request and a device."""


def pack(
    problem: Problem,
    scores: Sequence[Score],
    *,
    heuristic: Heuristic = best_fit,
    guide: Guide | None = None,
    after: Plan | None = None,
    seed: int = 0,
) -> Plan:
    """Extends the plan `after`, and returns what it has at a time-out. Any seed but 0 randomises its choices."""
    packer = _Packer(problem, scores, heuristic, after or Plan(lifted=problem.start.lifted), seed)
    try:
        if guide is not None:
            packer.fill(guide._replace(pods=guide.pods.copy()))
        packer.fill(None)
    except OutOfTimeError:
        packer.undo_to(packer.settled)
    return Plan(tuple(packer.state.steps[len(problem.start.steps) :]), packer.state.lifted)


def _classes_in(job: Job) -> list[int]:
    return job.classes if isinstance(job, Gang) else [job]


def _advised(guide: Guide, classes: list[int]) -> Mask:
    """Returns the nodes to which the guide sends any pod of these classes."""
    return guide.groups.to_nodes(guide.pods[classes].max(axis=0) > 0, outside=False)


class _Packer:
    def __init__(
        self, problem: Problem, scores: Sequence[Score], heuristic: Heuristic, after: Plan, seed: int
    ) -> None:
        self._problem, self._limits, self._heuristic = problem, problem.limits, heuristic
        self._bulk = problem.limits.bulk
        self._random = np.random.default_rng(seed) if seed else None
        self._costs = [score for score in scores if score.cost is not None]
        self.state = problem.start.after(lifted=after.lifted)
        self._room = problem.limits.room.copy()
        self._waiting = [
            [pod for pod in reversed(pods) if pod not in after.placed] for pods in problem.classes
        ]
        self._placed = np.zeros_like(problem.sizes)
        for step in after.steps:
            self._take(step)
        self.settled = len(self.state.steps)
        """The steps up to here leave no gang in part."""
        self._in_gangs = {pod_class for gang in problem.gangs for pod_class in gang.classes}
        self._gathered = {pod_class for gang in problem.gangs if gang.topology for pod_class in gang.classes}
        self._jobs = self._in_order([score for score in scores if score.cost is None])

    def _in_order(self, scores: Sequence[Score]) -> list[tuple[tuple[int, bool, float], Job]]:
        """Returns each job with its sort key: the first score that counts it, then nominees, then the hardest."""
        problem = self._problem
        capacity = problem.most.sum(axis=1)
        places = np.maximum((problem.most > 0).sum(axis=1), 1)
        hardness = self._bulk / np.sqrt(places) + (capacity <= problem.sizes)
        # Pods that must stay together are as hard to place as one pod of their whole size.
        hardness *= np.where(list(map(self._stays_together, range(len(hardness)))), problem.sizes, 1)
        if self._random is not None:
            hardness = (hardness + 0.01) * self._random.lognormal(0, 0.5, len(hardness))
        tiers = np.argmax(
            [*(score.worth > 0 for score in scores), np.ones(len(capacity), dtype=np.bool_)], axis=0
        )
        keys = [
            (tier, not pod.nominated, -hard)
            for tier, pod, hard in zip(tiers.tolist(), problem.batch.pods, hardness.tolist(), strict=True)
        ]
        parts = {part for gang in problem.gangs for part in gang.parts}
        outermost = [gang for gang in problem.gangs if gang not in parts]
        jobs: list[Job] = [*outermost, *(k for k in range(len(keys)) if k not in self._in_gangs)]
        return [(min(keys[pod_class] for pod_class in _classes_in(job)), job) for job in jobs]

    def _stays_together(self, pod_class: int) -> bool:
        problem, pod = self._problem, self._problem.classes[pod_class][0]
        rules = problem.filters.concerning(pod)
        return pod_class in self._gathered or any(
            rule.followers(pod, problem.start, problem.most[pod_class]) is not None for rule in rules
        )

    def fill(self, guide: Guide | None) -> None:
        """Places what it can. A pod that must wait for others, or for a nomination to go, gets further turns.

        A guide has made room for the higher tiers already, so under one the large pods can go first.
        """
        problem, first = self._problem, int(guide is not None and self._heuristic is not best_fit)
        jobs = [job for _, job in sorted(self._jobs, key=lambda each: each[0][first:])]
        if guide is not None and (turns := guide.turns) is not None:
            jobs.sort(key=lambda job: turns[_classes_in(job)].min())
        while jobs:
            before = len(self.state.steps)
            for job in jobs:
                if isinstance(job, Gang):
                    self._place_outermost(job, guide)
                else:
                    self._place_class(job, guide)
            if len(self.state.steps) == before:
                return
            jobs = [
                job
                for job in jobs
                if problem.has_nominations or not problem.watched.keys().isdisjoint(_classes_in(job))
            ]

    def _place_outermost(self, gang: Gang, guide: Guide | None) -> None:
        if guide is not None and not guide.pods[gang.classes].any():
            return
        self._place_gang(gang, guide, np.ones(self._room.shape[1], dtype=np.bool_))
        self.settled = len(self.state.steps)
        for pod_class in gang.classes if guide is None else ():
            self._give_up_nominations(pod_class)

    def _place_gang(self, gang: Gang, guide: Guide | None, nodes: Mask) -> None:
        """Places as many members as fit on these nodes, or none if the gang does not then start."""
        steps, inner = self.state.steps, {pod_class for part in gang.parts for pod_class in part.classes}
        start = len(steps)
        jobs: list[Job] = [*gang.parts, *(k for k in gang.classes if k not in inner)]
        jobs.sort(key=lambda job: -self._bulk[_classes_in(job)].max())
        for domain in self._domains(gang, guide, nodes):
            for advice in (guide, None) if guide else (None,):
                before = -1
                while before < (before := len(steps)):
                    for job in jobs:
                        if isinstance(job, Gang):
                            self._place_gang(job, advice, domain)
                        else:
                            self._place_class(job, advice, domain)
                if len(steps) > start and gang.has_started(self._placed):
                    return
            self.undo_to(start)

    def _domains(self, gang: Gang, guide: Guide | None, nodes: Mask) -> Iterator[Mask]:
        """Yields the few domains worth trying for a gang. First comes the smallest that seems to hold all of it."""
        problem, topology = self._problem, gang.topology
        waiting = {k: len(self._waiting[k]) for k in gang.classes if self._waiting[k]}
        if not waiting or topology is None:
            yield from [nodes] if waiting else []
            return
        copies = {pod_class: self._copies(pod_class) * nodes for pod_class in waiting}
        lead = max(waiting, key=lambda pod_class: self._bulk[pod_class] * waiting[pod_class])
        pod = self._waiting[lead][-1]
        for rule in problem.filters.concerning(pod):
            if not rule.watches(pod) and (mask := rule.open_now(pod, self.state)) is not None:
                copies[lead] *= mask
        room = sum(np.minimum(topology.sums(copies[k]), count) for k, count in waiting.items())
        is_open = np.asarray(room >= max(gang.need - self._placed[gang.classes].sum(), 1))
        if guide is not None:
            is_open &= topology.sums(_advised(guide, gang.classes).astype(np.int64)) > 0
        # The whole gang is measured in pods of its leading class.
        size = sum(self._bulk[k] * count for k, count in waiting.items()) / max(self._bulk[lead], 1e-9)
        spare = topology.sums(copies[lead]) - max(int(size + 1e-6), waiting[lead])
        cost = np.full(len(spare), np.inf)
        usable = topology.covers & (copies[lead] > 0)
        np.minimum.at(cost, topology.domains[usable], self._preference_penalties(lead)[usable])
        noise = 0 if self._random is None else self._random.random(len(spare)) * 3
        order = np.lexsort((spare + noise, cost, np.maximum(-spare, 0)))
        for domain in order[is_open[order]][:_DOMAINS_TRIED]:
            yield nodes & (topology.domains == domain)

    def _place_class(self, pod_class: int, guide: Guide | None, nodes: Mask | bool = True) -> None:
        tick()
        waiting, filters = self._waiting[pod_class], self._problem.filters
        if not waiting or (guide is not None and not guide.pods[pod_class].any()):
            return
        copies = self._copies(pod_class) * nodes
        if guide is not None:
            copies *= _advised(guide, [pod_class])
        if copies.any():
            demand = self._limits.demand[pod_class][self._limits.limit_at] * self._limits.unit
            penalty = self._penalties(pod_class, copies)
            score = np.where(
                copies > 0, self._heuristic(self._room * self._limits.unit, demand) + penalty, np.inf
            )
            ranks = next(
                (s.cost[pod_class].copy() for s in self._costs if s.is_rank and s.cost is not None), None
            )
            while waiting and (index := self._best_open(waiting[-1], score)) is not None:
                node, reserved = self._problem.snapshot.nodes[index], guide.reserved if guide else None
                step = filters.admit(waiting[-1], node, self.state, reserved=reserved)
                if step and ranks is not None and (worse := rank_of(step) - ranks.item(index)) > 0:
                    # The node's better devices have gone, so another node may be best now.
                    ranks[index] += worse
                    penalty[index] += worse * _PREFERENCE_STEP**3
                elif step:
                    self._take(step)
                    self._count(waiting.pop(), index, copies, score, guide)
                score[index] = np.inf
                if step and waiting and copies[index]:
                    room = self._room[:, index] * self._limits.unit[:, index]
                    score[index] = self._heuristic(room, demand[:, index]) + penalty[index]
        if guide is None and pod_class not in self._in_gangs:
            self._give_up_nominations(pod_class)

    def _count(self, pod: Pod, node: int, copies: Ints, score: Floats, guide: Guide | None) -> None:
        pod_class = self._problem.class_of[pod]
        copies[node] -= 1
        if pod_class not in self._in_gangs:
            self.settled = len(self.state.steps)
        if guide is not None:
            group = guide.groups.domain_of[node]
            guide.pods[pod_class, group] -= 1
            if guide.pods[pod_class, group] <= 0:
                copies[guide.groups.members[group]] = 0
                score[guide.groups.members[group]] = np.inf

    def _copies(self, pod_class: int) -> Ints:
        """Returns an upper bound on the further pods of the class that each node takes."""
        copies: Ints = self._problem.most[pod_class].copy()
        for row in self._limits.rows_of[pod_class]:
            demand = self._limits.demand[pod_class][self._limits.limit_at[row]]
            np.minimum(copies, self._room[row] // np.maximum(demand, 1), out=copies, where=demand > 0)
        return copies

    def _preference_penalties(self, pod_class: int) -> Floats:
        penalty = np.zeros(self._room.shape[1])
        for place, score in enumerate(self._costs):
            assert score.cost is not None
            penalty += score.cost[pod_class] * _PREFERENCE_STEP ** (3 if score.is_rank else 2 - place / 2)
        return penalty

    def _penalties(self, pod_class: int, copies: Ints) -> Floats:
        pod, penalty = self._waiting[pod_class][-1], self._preference_penalties(pod_class)
        for rule in self._problem.filters.concerning(pod):
            if (followers := rule.followers(pod, self.state, copies)) is not None:
                spare = followers - len(self._waiting[pod_class])
                penalty += np.maximum(-spare, 0) * _PREFERENCE_STEP**4 + 4 * spare / max(spare.max(), 1)
        return penalty if self._random is None else penalty + self._random.random(len(copies)) * 0.1

    def _best_open(self, pod: Pod, score: Floats) -> int | None:
        tick()
        index, is_open = int(score.argmin()), None
        for rule in self._problem.filters.concerning(pod):
            if (mask := rule.open_now(pod, self.state)) is not None:
                is_open = mask if is_open is None else is_open & mask
        if is_open is not None and not is_open[index]:
            score = np.where(is_open, score, np.inf)
            index = int(score.argmin())
        return index if score[index] < np.inf else None

    def _give_up_nominations(self, pod_class: int) -> None:
        nominees = self.state.nominees
        for pod in self._waiting[pod_class] if self._problem.classes[pod_class][0].nominated else ():
            is_nominee = any(pod in pods for pods in nominees.values())
            if is_nominee and self._problem.filters.first_step(pod, self.state) is None:
                self.state.take(Step(pod, None))

    def _take(self, step: Step) -> None:
        self.state.take(step)
        self._shift(step, -1)

    def undo_to(self, length: int) -> None:
        while len(self.state.steps) > length:
            step = self.state.steps[-1]
            self.state.undo()
            self._shift(step, +1)
            if step.node is not None:
                self._waiting[self._problem.class_of[step.pod]].append(step.pod)

    def _shift(self, step: Step, sign: int) -> None:
        if step.node is not None:
            pod_class = self._problem.class_of[step.pod]
            self._placed[pod_class] -= sign
            room, at = self._room[:, step.node.index], self._limits.limit_at[:, step.node.index]
            (np.add if sign > 0 else np.subtract)(room, self._limits.demand[pod_class].take(at), out=room)
