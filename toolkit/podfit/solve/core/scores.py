"""What makes one placement better than another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

import numpy as np

from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.state import Step
from podfit.solve.core.problem import Plan, Problem


@dataclass(frozen=True, eq=False)
class Score:
    """An objective to maximise, which is a sum over the placed pods."""

    worth: Ints
    """What a placed pod earns, by class."""
    cost: Ints | None = None
    """What is taken off its worth, by class and node."""
    is_rank: bool = False
    """Whether the cost is only a lower bound, and the ranks of the chosen alternatives are what counts."""

    def of(self, problem: Problem, plan: Plan) -> int:
        earned = dot(self.worth, problem.counts(plan))
        if self.cost is None:
            return earned
        return earned - sum(self.cost_of(problem, step) for step in plan.placed.values())

    def cost_of(self, problem: Problem, step: Step) -> int:
        if self.cost is None or step.node is None:
            return 0
        return rank_of(step) if self.is_rank else self.cost.item(problem.class_of[step.pod], step.node.index)

    def least_costs(self, problem: Problem) -> Ints:
        """Returns the least cost of a pod of each class."""
        if self.cost is None or not self.cost.size:
            return np.zeros_like(self.worth)
        return np.asarray(np.where(problem.most > 0, self.cost, self.cost.max()).min(axis=1))

    def ceiling(self, problem: Problem, floors: Sequence["Floor"] = ()) -> int:
        """Returns an upper bound that needs no search."""
        gains, fewest = self.worth - self.least_costs(problem), np.zeros_like(self.worth)
        for score, least in floors:
            if score.cost is None and least == dot(score.worth, problem.ceilings):
                fewest = np.where(score.worth > 0, problem.ceilings, fewest)
        return dot(gains, np.where(gains > 0, problem.ceilings, fewest))

    def step(self, problem: Problem) -> int:
        """Returns a number that divides the score of every plan, since a whole gang earns all its worth or none."""
        if self.cost is not None or not problem.gangs:
            return 1
        is_loose, step = np.ones(len(self.worth), dtype=np.bool_), 0
        for gang in problem.gangs:
            if gang.is_whole and is_loose[gang.classes].all():
                is_loose[gang.classes] = False
                step = gcd(step, dot(self.worth[gang.classes], problem.ceilings[gang.classes]))
        return gcd(step, *self.worth[is_loose & (problem.ceilings > 0)].tolist()) or 1

    def for_classes(self, classes: Sequence[int]) -> "Score":
        return Score(self.worth[classes], None if self.cost is None else self.cost[classes], self.is_rank)


class Floor(NamedTuple):
    """The condition that a score is at least so much."""

    score: Score
    least: int


def dot(first: Ints, second: Ints) -> int:
    """Returns the dot product in exact integers, however large it is."""
    return sum(a * b for a, b in zip(first.tolist(), second.tolist(), strict=True))


def rank_of(step: Step) -> int:
    """Returns the sum of the ranks of the step's alternatives, which is 0 if all are first choices."""
    return sum(
        alternative.rank for _, alternative in {pick[:2] for pick in step.picks if pick.alternative.rank}
    )


def weighed(problem: Problem, weight: Callable[[Pod], int]) -> Score:
    """Returns the score that adds up these weights. The problem's `tag` must keep unequal weights apart."""
    return Score(np.array([weight(pod) for pod in problem.batch.pods], dtype=np.int64))


def by_priority(problem: Problem, score: Score) -> list[Score]:
    """Splits a score into one for each priority, the highest first."""
    priorities = np.array([pod.profile.priority for pod in problem.batch.pods], dtype=np.int64)
    levels = sorted(set(priorities[score.worth > 0].tolist()), reverse=True)
    return [Score(score.worth * (priorities == level)) for level in levels]


def preferences(problem: Problem) -> list[Score]:
    """Returns a score for the ranks of picks, one for each other rule's preference, and one for kept nominations."""
    pods, filters, scores = problem.batch.pods, problem.filters, []
    for rule in sorted(filters.rules, key=lambda rule: not rule.allocates):
        classes = [
            k for k, pod in enumerate(pods) if rule in filters.concerning(pod) and rule.has_preference(pod)
        ]
        if classes:
            cost = np.zeros_like(problem.most)
            cost[classes] = [rule.preference_costs(pods[k], problem.batch) for k in classes]
            scores.append(Score(np.zeros_like(problem.sizes), cost, is_rank=rule.allocates))
    worth, cost = np.zeros_like(problem.sizes), np.zeros_like(problem.most)
    for pod_class, pod in enumerate(pods):
        if pod.state == "pending" and (node := problem.snapshot.node_by_name.get(pod.nominated or "")):
            worth[pod_class] = cost[pod_class] = 1
            cost[pod_class, node.index] = 0
    return [*scores, Score(worth, cost)] if worth.any() else scores
