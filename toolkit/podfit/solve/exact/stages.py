"""The stages of the search that use Z3: on the whole problem, on it without order, and on neighbourhoods."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count

from podfit.rules.census import Ints
from podfit.solve.bounds.totals import Cut
from podfit.solve.core.effort import steps_at
from podfit.solve.core.incumbent import Incumbent
from podfit.solve.core.scores import Floor
from podfit.solve.exact.encoding import Encoding, Form, size_of
from podfit.solve.exact.lns import Neighbourhood
from podfit.solve.heuristics.greedy import pack

_EFFORT = 50_000
"""Z3's steps in round 0."""
_TINY, _SMALL, _LARGEST = 100, 2_500, 400_000
"""The most terms in an encoding that is tried before all else, in round 1, and in any round."""
_LARGEST_NEIGHBOURHOOD = 40_000


class ExactStages:
    def __init__(self, incumbent: Incumbent, cuts: Sequence[Cut]) -> None:
        self._incumbent, self._problem, self._cuts = incumbent, incumbent.problem, cuts
        self._encodings: dict[Form, tuple[Encoding, int]] = {}
        self._seeds = count(1)

    @cached_property
    def is_tiny(self) -> bool:
        return size_of(self._problem, "exact") < _TINY

    def _encoding(self, form: Form) -> Encoding:
        if form not in self._encodings:
            encoding = Encoding(self._problem, form)
            encoding.sort_equal_nodes(self._incumbent.scores)
            self._encodings[form] = encoding, 0
        encoding, known = self._encodings[form]
        for cut in self._cuts[known:]:
            encoding.script.require(cut.over(encoding.variables.placed))
        self._encodings[form] = encoding, len(self._cuts)
        return encoding

    def solve_if_small(self, tier: int, level: int, realise: Callable[[Ints], None]) -> None:
        """Tries the encodings that are small enough. `realise` seeks an order for an unordered assignment."""
        most = min(_SMALL * 3 ** (level - 1), _LARGEST)
        exact, unordered = size_of(self._problem, "exact"), size_of(self._problem, "unordered")
        if (
            unordered <= most
            and exact > max(unordered, 3 * _TINY)
            and self._incumbent.scores[tier].cost is None
        ):
            self._solve_unordered(tier, level, realise)
        if exact <= most:
            self.solve(tier, level)

    def _solve_unordered(self, tier: int, level: int, realise: Callable[[Ints], None]) -> None:
        incumbent = self._incumbent
        while not incumbent.is_settled(tier):
            encoding, goal = self._encoding("unordered"), incumbent.goal(tier)
            verdict = encoding.prover.check(*encoding.reaches(goal), effort=steps_at(level, _EFFORT))
            if verdict == "infeasible":
                incumbent.lower(tier, goal[-1].least - 1)
            elif verdict == "feasible":
                realise(encoding.assignment())
            if incumbent.values[tier] < goal[-1].least:
                return

    def solve(self, tier: int, level: int, *, fills: bool = True) -> None:
        """Tightens the tier's value and bound with the exact encoding. With `fills`, packing adds to each model."""
        incumbent = self._incumbent
        # The bound is often reached, and asking for all of it constrains Z3 the most.
        stride = 1 if incumbent.target else incumbent.bounds[tier] - incumbent.values[tier]
        while not incumbent.is_settled(tier):
            encoding, goal = self._encoding("exact"), incumbent.goal(tier, stride)
            verdict, plan = encoding.solve(*encoding.reaches(goal), effort=steps_at(level, _EFFORT))
            if plan is not None:
                incumbent.offer(pack(self._problem, incumbent.scores, after=plan) if fills else plan)
            elif verdict == "infeasible":
                incumbent.lower(tier, goal[-1].least - 1)
            elif stride == 1:
                return
            gap = incumbent.bounds[tier] - incumbent.values[tier]
            stride = 1 if verdict == "unknown" else max(min(stride, gap // 2), 1)

    def solve_neighbourhoods(self, tier: int, level: int) -> None:
        incumbent, problem = self._incumbent, self._problem
        usable, failures = int(problem.most.any(axis=0).sum()), 0
        while failures < 3 * 2 ** min(level, 8) and usable > 3 and not incumbent.is_settled(tier):
            seed = next(self._seeds)
            width = min(2 + seed % (2 + 2 * level), usable - 1)
            part = Neighbourhood(problem, incumbent.best, incumbent.scores[: tier + 1], width, seed)
            score, before = part.floors[-1]
            goal, plan = [*part.floors[:-1], Floor(score, before + 1)], None
            if (
                before < score.ceiling(part.problem)
                and size_of(part.problem, "exact") < _LARGEST_NEIGHBOURHOOD
            ):
                encoding = Encoding(part.problem)
                plan = encoding.solve(*encoding.reaches(goal), effort=steps_at(1, _EFFORT)).plan
            if plan is None or not incumbent.offer(pack(problem, incumbent.scores, after=part.joined(plan))):
                failures += 1
