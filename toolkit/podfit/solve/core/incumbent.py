"""Where a search stands: the best plan so far, and what is proved about any other."""

from collections.abc import Sequence

from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Floor, Score


class Incumbent:
    """Each score is a tier, and counts for more than all later ones.

    A tier's bound holds for the plans that do as well as `best` on the earlier tiers.
    """

    def __init__(self, problem: Problem, scores: Sequence[Score]) -> None:
        self.problem, self.scores = problem, scores
        self.best = Plan(lifted=problem.start.lifted)
        self.values = [0] * len(scores)
        self.bounds = [score.ceiling(problem) for score in scores]
        self.target: int | None = None
        """Where set, all that matters is whether the first tier can reach it."""

    def is_proved(self, tiers: int) -> bool:
        """Whether `best` is the best by the first so many scores."""
        return all(map(self.is_settled, range(tiers)))

    def is_settled(self, tier: int) -> bool:
        if self.target is not None:
            return not self.values[0] < self.target <= self.bounds[0]
        return self.values[tier] >= self.bounds[tier]

    def offer(self, plan: Plan) -> bool:
        """Keeps the plan if it is better, and says so."""
        values = [score.of(self.problem, plan) for score in self.scores]
        if (values, len(plan.placed)) <= (self.values, len(self.best.placed)):
            return False
        self.best, self.values = plan, values
        for tier, score in enumerate(self.scores):
            if score.cost is not None:
                self.lower(tier, score.ceiling(self.problem, self.floors(tier)))
        return True

    def lower(self, tier: int, bound: int) -> None:
        self.bounds[tier] = min(self.bounds[tier], bound)

    def floors(self, tier: int) -> list[Floor]:
        """Doing as well as `best` on the earlier tiers."""
        return list(map(Floor, self.scores[:tier], self.values))

    def goal(self, tier: int, stride: int = 1) -> list[Floor]:
        """That, and doing better on this one."""
        least = self.target or min(self.values[tier] + stride, self.bounds[tier])
        return [*self.floors(tier), Floor(self.scores[tier], least)]
