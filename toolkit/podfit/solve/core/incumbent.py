"""The incumbent, which is the best plan so far, and the bounds that are proved on any other plan."""

from collections.abc import Sequence

from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Floor, Score


class Incumbent:
    """The scores are optimised lexicographically: each is a tier, and counts for more than all later ones.

    A tier's bound holds for the plans that do as well as `best` on the earlier tiers.
    """

    def __init__(self, problem: Problem, scores: Sequence[Score]) -> None:
        self.problem, self.scores = problem, scores
        self.best = Plan(lifted=problem.start.lifted)
        self.values = [0] * len(scores)
        self.bounds = [score.ceiling(problem) for score in scores]
        self._steps = [score.step(problem) for score in scores]
        self.target: int | None = None
        """If this is set, the search asks only whether the first tier can reach it."""

    def is_proved(self, tiers: int) -> bool:
        """Returns whether `best` is proved optimal on the first `tiers` scores."""
        return all(map(self.is_settled, range(tiers)))

    def is_settled(self, tier: int) -> bool:
        if self.target is not None:
            return not self.values[0] < self.target <= self.bounds[0]
        return self.values[tier] >= self.bounds[tier]

    def offer(self, plan: Plan) -> bool:
        """Keeps the plan if it starts its groups and is better than the incumbent, and returns whether it was."""
        values = [score.of(self.problem, plan) for score in self.scores]
        if (values, len(plan.placed)) <= (self.values, len(self.best.placed)):
            return False
        if not self.problem.starts_its_groups(plan):
            return False
        self.best, self.values = plan, values
        for tier, score in enumerate(self.scores):
            if score.cost is not None:
                self.lower(tier, score.ceiling(self.problem, self.floors(tier)))
        return True

    def lower(self, tier: int, bound: int) -> None:
        self.bounds[tier] = min(self.bounds[tier], bound - bound % self._steps[tier])

    def floors(self, tier: int) -> list[Floor]:
        """Returns the conditions for doing as well as `best` on the earlier tiers."""
        return list(map(Floor, self.scores[:tier], self.values))

    def goal(self, tier: int, stride: int = 1) -> list[Floor]:
        """Returns those floors, and one for doing better on this tier by `stride`."""
        least = self.target or min(self.values[tier] + max(stride, self._steps[tier]), self.bounds[tier])
        return [*self.floors(tier), Floor(self.scores[tier], least)]
