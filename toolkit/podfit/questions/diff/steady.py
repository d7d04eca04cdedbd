"""Among equally good plans, one that leaves pods where an earlier plan had them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Pod
from podfit.rules.census import Mask
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Score, by_priority, preferences, weighed
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search

Homes = Mapping[Pod, Step]
"""Where pods were. A step has no node where that node is gone."""

_FEW_PODS = 150
"""Up to here the fewest moves are searched for. Beyond, nodes are repacked in growing numbers."""
_ROUNDS = 3
_PATIENCE = 4
"""Rounds of copying seats from the best plan that may bring no gain."""


class Steady(NamedTuple):
    plan: Plan
    is_finished: bool
    """False if the time ran out, so that moves may be needless."""


def steady_plan(start: State, pods: Sequence[Pod], best: Plan, homes: Homes) -> Steady:
    """As good as `best` by priorities and preferences, with as many pods as it can find at their homes."""
    with suppress(OutOfTimeError):
        kept = _taken(start, homes.values())
        if len(kept.placed) == len(pods) and _is_plain(start, pods):
            return Steady(kept, True)
        return Steady(_Steadier(start, pods, best, homes).plan(kept), True)
    return Steady(best, False)


def _is_plain(start: State, pods: Sequence[Pod]) -> bool:
    """Whether no preference could tell two plans apart."""
    concerning = start.snapshot.derive(Filters).concerning
    return not any(pod.nominated or any(rule.has_preference(pod) for rule in concerning(pod)) for pod in pods)


def _taken(start: State, steps: Iterable[Step], after: Plan | None = None) -> Plan:
    """Those of the steps that pass, with other devices if need be. One that fails tries again after the rest."""
    filters, state = start.snapshot.derive(Filters), start.after(after.steps if after else ())
    placed = {step.pod for step in state.steps if step.node}
    waiting, before = list(steps), -1
    while before < (before := len(state.steps)):
        failed = []
        for step in waiting:
            tick()
            pod, node, picks = step
            if node is None or pod in placed:
                continue
            if found := (picks and filters.admit(pod, node, state, picks)) or filters.admit(pod, node, state):
                state.take(found)
                placed.add(pod)
            else:
                failed.append(step)
        waiting = failed
    return Plan(tuple(state.steps[len(start.steps) :]), start.lifted)


class _Content(Search):
    """Does not try to beat the `goal` on the first scores, since that would move pods too."""

    def __init__(self, problem: Problem, scores: Sequence[Score], goal: list[int], plan: Plan) -> None:
        super().__init__(problem, scores)
        self._goal, self.best = goal, plan
        self.bounds[: len(goal)] = goal
        self.values = [*goal, *(score.of(problem, plan) for score in scores[len(goal) :])]

    def offer(self, plan: Plan) -> bool:
        values, tiers = [score.of(self.problem, plan) for score in self.scores], len(self._goal)
        if values[:tiers] < self._goal or values[tiers:] <= self.values[tiers:]:
            return False
        self.best, self.values = plan, [*self._goal, *values[tiers:]]
        return True


class _Steadier:
    def __init__(self, start: State, pods: Sequence[Pod], best: Plan, homes: Homes) -> None:
        self._start, self._best, self._homes = start, best, homes
        self._is_small = len(pods) <= _FEW_PODS
        tag = (lambda pod: pod in homes and homes[pod].node) if self._is_small else homes.__contains__
        self._problem = problem = Problem(start, pods, tag=tag)
        self._merits = [*by_priority(problem, Score(np.ones_like(problem.sizes))), *preferences(problem)]
        self._goal = self._merit(best)
        self._housed = weighed(problem, homes.__contains__)

    def plan(self, kept: Plan) -> Plan:
        tries = (self._homeward(plan) for plan in self._candidates(kept) if self._merit(plan) >= self._goal)
        found = next(tries)
        if not self._is_small:
            return found
        search = _Content(self._problem, [*self._merits, self._housed, self._at_home()], self._goal, found)
        search.improve(len(search.scores), _ROUNDS)
        return search.best if search.best is found else self._homeward(search.best)

    def _merit(self, plan: Plan) -> list[int]:
        return [score.of(self._problem, plan) for score in self._merits]

    def _at_home(self) -> Score:
        worth, cost = np.zeros_like(self._problem.sizes), np.zeros_like(self._problem.most)
        for pod_class, pod in enumerate(self._problem.batch.pods):
            if (
                pod in self._homes
                and (node := self._homes[pod].node)
                and self._problem.most[pod_class, node.index]
            ):
                worth[pod_class] = cost[pod_class] = 1
                cost[pod_class, node.index] = 0
        return Score(worth, cost)

    def _candidates(self, kept: Plan) -> Iterator[Plan]:
        """The nearest to `kept` first, and last `best` itself."""
        problem, scores = self._problem, [*self._merits, self._housed]
        if self._is_small or len(self._best.placed) == len(problem.class_of):
            yield _taken(self._start, self._best.steps, kept)
        yield (plan := pack(problem, scores, after=kept))
        pinned: list[Step] = []
        merits = [self._merit(plan)]
        while len(merits) - merits.index(max(merits)) <= _PATIENCE:
            tick()
            pinned += self._lacking(plan, kept, pinned)
            yield (plan := pack(problem, scores, after=_taken(self._start, [*pinned, *kept.steps])))
            merits.append(self._merit(plan))
        if not self._is_small:
            order = self._by_unrest(kept)
            for width in (8, 32, 128, 512):
                if width < len(order):
                    yield self._repacked(kept, np.isin(np.arange(len(order)), order[:width]))
        yield self._best

    def _lacking(self, plan: Plan, kept: Plan, pinned: Sequence[Step]) -> list[Step]:
        """Seats of `best` for the pods that it has more of than `plan`, on nodes where few must make way."""
        class_of = self._problem.filters.class_of
        lack = Counter(map(class_of, self._best.placed)) - Counter(map(class_of, plan.placed))
        taken = Counter((class_of(step.pod), step.node) for step in pinned)
        crowd = Counter(step.node for step in kept.steps)
        unplaced: dict[int, list[Pod]] = defaultdict(list)
        for pod in reversed(self._problem.class_of):
            if pod not in plan.placed:
                unplaced[class_of(pod)].append(pod)
        steps = []
        for pod, node, _ in sorted(self._best.placed.values(), key=lambda step: crowd[step.node]):
            pod_class = class_of(pod)
            taken[pod_class, node] -= 1
            if taken[pod_class, node] < 0 < lack[pod_class]:
                lack[pod_class] -= 1
                steps.append(Step(unplaced[pod_class].pop(), node))
        return steps

    def _by_unrest(self, kept: Plan) -> list[int]:
        """The nodes, first those that hold what `best` has fewer of, or have room for what it has more of."""
        problem = self._problem
        seats, wanted = problem.assignment(kept), problem.assignment(self._best)
        surplus = seats.sum(axis=1) - wanted.sum(axis=1)
        share = np.abs(surplus) / np.maximum(seats.sum(axis=1) + wanted.sum(axis=1), 1)
        unrest = (share * (surplus > 0)) @ seats + (share * (surplus < 0)) @ np.maximum(wanted - seats, 0)
        return np.argsort(-unrest, kind="stable").tolist()  # type: ignore[no-any-return]

    def _repacked(self, kept: Plan, nodes: Mask) -> Plan:
        rest = _taken(self._start, (step for step in kept.steps if step.node and not nodes[step.node.index]))
        pods = [pod for pod in self._problem.class_of if pod not in rest.placed]
        part = Problem(self._start.after(rest.steps), pods, nodes=nodes, tag=self._problem.class_of.get)
        classes = [self._problem.class_of[pod] for pod in part.batch.pods]
        search = Search(part, [score.for_classes(classes) for score in self._merits])
        search.improve(len(search.scores), 1)
        joined = Plan(rest.steps + search.best.steps, rest.lifted)
        return pack(self._problem, self._merits, after=joined)

    def _homeward(self, plan: Plan) -> Plan:
        """The same seats, dealt out again among pods that no rule tells apart, so that the most stay at home."""
        class_of, homes = self._problem.filters.class_of, self._homes
        open_seats: dict[tuple[int, object], list[int]] = defaultdict(list)
        for turn, step in reversed(list(enumerate(plan.steps))):
            open_seats[class_of(step.pod), step.node].append(turn)
        steps = dict[int, Step]()
        homeless: dict[int, list[Pod]] = defaultdict(list)
        for pod in sorted(self._problem.class_of, key=lambda pod: (pod not in homes, pod not in plan.placed)):
            if pod in homes and homes[pod].node and (turns := open_seats[class_of(pod), homes[pod].node]):
                steps[turns.pop()] = homes[pod]
            else:
                homeless[class_of(pod)].append(pod)
        queues = {pod_class: iter(pods) for pod_class, pods in homeless.items()}
        for turn, (pod, node, picks) in enumerate(plan.steps):
            if node and turn not in steps:
                heir = next(queues[class_of(pod)])
                steps[turn] = Step(heir, node, picks if heir is pod else ())
        dealt = _taken(self._start, (steps[turn] for turn in sorted(steps)))
        return dealt if self._merit(dealt) >= self._goal else plan
