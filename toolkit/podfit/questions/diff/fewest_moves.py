"""Finds, among equally good plans, one that moves few pods from an earlier plan (minimal perturbation)."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Pod
from podfit.rules.census import Mask
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import salvaged
from podfit.solve.core.scores import Score, by_priority, preferences, weighed
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search

Homes = Mapping[Pod, Step]
"""Each pod's home, which is where it was before. A step has no node where that node is gone."""

_FEW_PODS = 150
"""For up to so many pods, the search is for the fewest moves. For more, ever more nodes are repacked."""
_ROUNDS = 3
_PATIENCE = 4
"""How many rounds of copying steps from the best plan may bring no gain."""


def fewest_moves_plan(start: State, pods: Sequence[Pod], best: Plan, homes: Homes) -> Plan | None:
    """Returns a plan as good as `best` that leaves as many pods at home as it can, or None at a time-out."""
    with suppress(OutOfTimeError):
        kept = salvaged(start, homes.values())
        if len(kept.placed) == len(pods) and _is_plain(start, pods):
            return kept
        return _MoveMinimiser(start, pods, best, homes).plan(kept)
    return None


def _is_plain(start: State, pods: Sequence[Pod]) -> bool:
    """Returns whether no preference could tell two plans apart."""
    concerning = start.snapshot.derive(Filters).concerning
    return not any(pod.nominated or any(rule.has_preference(pod) for rule in concerning(pod)) for pod in pods)


class _TieBreakSearch(Search):
    """A search that does not try to beat the `goal` on the first scores, since that would move pods too."""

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


class _MoveMinimiser:
    def __init__(self, start: State, pods: Sequence[Pod], best: Plan, homes: Homes) -> None:
        self._start, self._best, self._homes = start, best, homes
        self._is_small = len(pods) <= _FEW_PODS
        tag = (lambda pod: pod in homes and homes[pod].node) if self._is_small else homes.__contains__
        self._problem = problem = Problem(start, pods, tag=tag)
        self._merits = [*by_priority(problem, Score(np.ones_like(problem.sizes))), *preferences(problem)]
        self._goal = self._merit(best)
        self._has_home = weighed(problem, homes.__contains__)

    def plan(self, kept: Plan) -> Plan:
        tries = (
            self._permuted_home(plan) for plan in self._candidates(kept) if self._merit(plan) >= self._goal
        )
        found = next(tries)
        if not self._is_small:
            return found
        search = _TieBreakSearch(
            self._problem, [*self._merits, self._has_home, self._at_home()], self._goal, found
        )
        search.improve(len(search.scores), _ROUNDS)
        return search.best if search.best is found else self._permuted_home(search.best)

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
        """Yields plans, starting with the nearest to `kept` and ending with `best` itself."""
        problem, scores = self._problem, [*self._merits, self._has_home]
        if self._is_small or len(self._best.placed) == len(problem.class_of):
            yield salvaged(self._start, self._best.steps, kept)
        yield (plan := pack(problem, scores, after=kept))
        pinned: list[Step] = []
        merits = [self._merit(plan)]
        while len(merits) - merits.index(max(merits)) <= _PATIENCE:
            tick()
            pinned += self._lacking(plan, kept, pinned)
            yield (plan := pack(problem, scores, after=salvaged(self._start, [*pinned, *kept.steps])))
            merits.append(self._merit(plan))
        if not self._is_small:
            order = self._by_difference(kept)
            for width in (8, 32, 128, 512):
                if width < len(order):
                    yield self._repacked(kept, np.isin(np.arange(len(order)), order[:width]))
        yield self._best

    def _lacking(self, plan: Plan, kept: Plan, pinned: Sequence[Step]) -> list[Step]:
        """Returns steps of `best` for the classes that it has more of than `plan`, on nodes where few make way."""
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

    def _by_difference(self, kept: Plan) -> list[int]:
        """Returns the nodes, first those that hold what `best` has fewer of, or could hold what it has more of."""
        problem = self._problem
        held, wanted = problem.assignment(kept), problem.assignment(self._best)
        surplus = held.sum(axis=1) - wanted.sum(axis=1)
        share = np.abs(surplus) / np.maximum(held.sum(axis=1) + wanted.sum(axis=1), 1)
        difference = (share * (surplus > 0)) @ held + (share * (surplus < 0)) @ np.maximum(wanted - held, 0)
        return np.argsort(-difference, kind="stable").tolist()  # type: ignore[no-any-return]

    def _repacked(self, kept: Plan, nodes: Mask) -> Plan:
        rest = salvaged(
            self._start, (step for step in kept.steps if step.node and not nodes[step.node.index])
        )
        pods = [pod for pod in self._problem.class_of if pod not in rest.placed]
        part = Problem(self._start.after(rest.steps), pods, nodes=nodes, tag=self._problem.class_of.get)
        classes = [self._problem.class_of[pod] for pod in part.batch.pods]
        search = Search(part, [score.for_classes(classes) for score in self._merits])
        search.improve(len(search.scores), 1)
        joined = Plan(rest.steps + search.best.steps, rest.lifted)
        return pack(self._problem, self._merits, after=joined)

    def _permuted_home(self, plan: Plan) -> Plan:
        """Permutes the pods within each equivalence class, so that the most stay at home."""
        class_of, homes = self._problem.filters.class_of, self._homes
        open_turns: dict[tuple[int, object], list[int]] = defaultdict(list)
        for turn, step in reversed(list(enumerate(plan.steps))):
            open_turns[class_of(step.pod), step.node].append(turn)
        steps = dict[int, Step]()
        elsewhere: dict[int, list[Pod]] = defaultdict(list)
        for pod in sorted(self._problem.class_of, key=lambda pod: (pod not in homes, pod not in plan.placed)):
            if pod in homes and homes[pod].node and (turns := open_turns[class_of(pod), homes[pod].node]):
                steps[turns.pop()] = homes[pod]
            else:
                elsewhere[class_of(pod)].append(pod)
        queues = {pod_class: iter(pods) for pod_class, pods in elsewhere.items()}
        for turn, (pod, node, picks) in enumerate(plan.steps):
            if node and turn not in steps:
                other = next(queues[class_of(pod)])
                steps[turn] = Step(other, node, picks if other is pod else ())
        permuted = salvaged(self._start, (steps[turn] for turn in sorted(steps)))
        return permuted if self._merit(permuted) >= self._goal else plan
