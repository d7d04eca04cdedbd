"""The ladder: pack, bound, pack by the bound's advice, and give what is left to the exact encoding."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Literal

from podfit.model.clock import tick
from podfit.rules.census import Census
from podfit.solve.encoding import Encoding, Form, size_of
from podfit.solve.neighbourhood import Neighbourhood
from podfit.solve.packing import MANNERS, Quota, pack
from podfit.solve.problem import Plan, Problem
from podfit.solve.relaxation import Relaxation
from podfit.solve.scores import Floor, Score
from podfit.solve.shuffling import Shuffler
from podfit.solve.totals import Cut, proved_bound

Method = Literal["auto", "exact"]

_EFFORT = 150_000
"""Z3's steps for a first try. Each round triples it."""
_SMALL = 2_500
"""Terms in an encoding that is worth a first try. Each round triples it."""
_TINY = 100
_LARGEST = 400_000
_MANY_PODS = 2_000
_TRADES = 400
"""Steps of local search for a first try. Each round triples it."""
_CELLS = (2_000_000, 30_000_000)
"""The size of the tables of fillings in the first rounds."""


class Search:
    """Maximises the scores, each before the next. `best` and `bounds` hold whenever it stops.

    A score's bound holds for the plans that do as well as `best` on the earlier scores. Effort is counted in
    steps and never in seconds, so the result is the same in every run that the time limit does not end.
    """

    def __init__(self, problem: Problem, scores: Sequence[Score], method: Method = "auto") -> None:
        self.problem, self.scores, self._method = problem, scores, method
        self.best = Plan(lifted=problem.start.lifted)
        self.values = [0] * len(scores)
        self.bounds = [score.ceiling(problem) for score in scores]
        self.cuts: list[Cut] = []
        self._target: int | None = None
        self._encodings: dict[Form, Encoding] = {}
        self._rounds = [0] * len(scores)
        self._seeds = count(1)

    def is_proved(self, tiers: int) -> bool:
        """Whether `best` is the best by the first so many scores."""
        return all(map(self._is_settled, range(tiers)))

    def reach(self, target: int, rounds: int | None = None) -> None:
        """Stops as soon as the first score is known to reach the target, or known not to."""
        self._target = target
        try:
            self.improve(1, rounds)
        finally:
            self._target = None

    def improve(self, tiers: int, rounds: int | None = None) -> None:
        """By the first so many scores. Round 0 is quick at any size. Running out of time raises."""
        for level in count() if rounds is None else range(rounds):
            for tier in range(tiers):
                if not self._is_settled(tier) and self._rounds[tier] <= level:
                    self._round(tier, self._rounds[tier])
                    self._rounds[tier] += self._target is None or not self._is_settled(tier)
            if self.is_proved(tiers):
                return

    def offer(self, plan: Plan) -> bool:
        values = [score.of(self.problem, plan) for score in self.scores]
        if values < self.values or (values == self.values and len(plan.placed) <= len(self.best.placed)):
            return False
        self.best, self.values = plan, values
        return True

    def _is_settled(self, tier: int) -> bool:
        if self.scores[tier].cost is not None:
            self._lower(tier, self.scores[tier].ceiling(self.problem, self._floors(tier)))
        if self._target is not None:
            return not self.values[0] < self._target <= self.bounds[0]
        return self.values[tier] >= self.bounds[tier]

    def _lower(self, tier: int, bound: int) -> None:
        self.bounds[tier] = min(self.bounds[tier], bound)

    def _floors(self, tier: int) -> list[Floor]:
        return list(map(Floor, self.scores[:tier], self.values))

    def _next_goal(self, tier: int) -> list[Floor]:
        return [*self._floors(tier), Floor(self.scores[tier], self._target or self.values[tier] + 1)]

    def _round(self, tier: int, level: int) -> None:
        if self._method == "exact":
            self._solve_exactly(tier, _EFFORT * 3**level)
            return
        rungs = [self._pack_plainly, self._pack_by_relaxation]
        if len(self.problem.kind_of) > _MANY_PODS:
            rungs.reverse()
        if level:
            rungs = [self._shuffle, self._sharpen, self._pack_at_random]
            rungs += [self._solve_unordered, self._solve_whole, self._solve_parts]
            if size_of(self.problem, "exact") < _TINY:
                rungs.insert(0, self._solve_whole)
        for rung in rungs:
            if not self._is_settled(tier):
                rung(tier, level)
                tick()

    def _pack_plainly(self, tier: int, level: int) -> None:
        if tier == 0 or not self.best.steps:
            self._pack(tier, None)

    def _pack(self, tier: int, quota: Quota | None) -> None:
        """Preferences lead pods astray where room is short, so they get one try."""
        counting = [score for score in self.scores if score.cost is None]
        manners = MANNERS if quota is None else MANNERS[::-1]
        tries = [(self.scores, manners[0])] if len(counting) < len(self.scores) else []
        for scores, manner in (*tries, *((counting, manner) for manner in manners)):
            if not self._is_settled(tier):
                self.offer(pack(self.problem, scores, manner=manner, quota=quota))
                tick()

    @cached_property
    def _relaxation(self) -> Relaxation:
        return Relaxation(self.problem)

    def _pack_by_relaxation(self, tier: int, level: int) -> None:
        self.relax(tier)
        if self.scores[tier].cost is None and not self._is_settled(tier):
            self._pack(tier, self._relaxation.advice(self.scores[tier], self._floors(tier)))

    def relax(self, tier: int) -> None:
        """Lowers the score's bound to the relaxation's."""
        score = self.scores[tier]
        if score.cost is None and (relaxed := self._relaxation.bound(score, self._floors(tier))):
            self._prove(tier, *relaxed)

    def _prove(self, tier: int, value: float, cut: Cut) -> None:
        hope = math.floor(value * (1 + 1e-7) + 1e-4)
        if hope < self.bounds[tier] or self.problem.gangs:
            self.cuts.append(cut)
            score, floors, found = self.scores[tier], self._floors(tier), self.values[tier]
            if (
                bound := proved_bound(self.problem, self.cuts, score, floors, found=found, hope=hope)
            ) is not None:
                self._lower(tier, bound)

    def _sharpen(self, tier: int, level: int) -> None:
        score, floors = self.scores[tier], self._floors(tier)
        if (
            score.cost is None
            and level <= len(_CELLS)
            and self._relaxation.sharpen(score, floors, _CELLS[level - 1])
        ):
            self.relax(tier)

    def _shuffle(self, tier: int, level: int) -> None:
        each_node = self.problem.snapshot.derive(Census).each_node
        while self.scores[tier].cost is None and not self._is_settled(tier):
            shuffler = Shuffler(
                self.problem, self.problem.seats(self.best), self._next_goal(tier), next(self._seeds)
            )
            if (seats := shuffler.run(_TRADES * 3 ** (level - 1))) is None:
                return
            if not self.offer(pack(self.problem, self.scores, quota=Quota(each_node, seats))):
                return

    def _pack_at_random(self, tier: int, level: int) -> None:
        scores = [s for s in self.scores if s.cost is None or self.scores[tier].cost is not None]
        for _ in range(min(6, 600 // len(self.problem.kind_of))):
            if not self._is_settled(tier):
                seed = next(self._seeds)
                self.offer(pack(self.problem, scores, manner=MANNERS[seed % len(MANNERS)], seed=seed))

    def _is_worth_encoding(self, form: Form, level: int) -> bool:
        return size_of(self.problem, form) <= min(_SMALL * 3 ** (level - 1), _LARGEST)

    def _encoding(self, form: Form) -> Encoding:
        if form not in self._encodings:
            encoding = Encoding(self.problem, form)
            encoding.sort_equal_nodes(self.scores)
            for cut in self.cuts:
                encoding.script.require(cut.over(encoding.board.placed))
            self._encodings[form] = encoding
        return self._encodings[form]

    def _solve_unordered(self, tier: int, level: int) -> None:
        """Without turns the encoding is far smaller. Packing finds an order for what it proposes."""
        is_smaller = size_of(self.problem, "exact") > max(size_of(self.problem, "unordered"), 300)
        if not (
            is_smaller and self.scores[tier].cost is None and self._is_worth_encoding("unordered", level)
        ):
            return
        encoding, each_node = self._encoding("unordered"), self.problem.snapshot.derive(Census).each_node
        while not self._is_settled(tier):
            goal = self._next_goal(tier)
            verdict = encoding.prover.check(*encoding.reaches(goal), effort=_EFFORT * 3**level)
            if verdict == "infeasible":
                self._lower(tier, goal[-1].least - 1)
            elif verdict == "feasible":
                self._pack(tier, Quota(each_node, encoding.seats()))
            if self.values[tier] < goal[-1].least:
                return

    def _solve_whole(self, tier: int, level: int) -> None:
        if self._is_worth_encoding("exact", level):
            self._solve_exactly(tier, _EFFORT * 3**level)

    def _solve_exactly(self, tier: int, effort: int) -> None:
        encoding = self._encoding("exact")
        # The bound is often reached, and asking for all of it constrains Z3 the most.
        goals = [[*self._floors(tier), Floor(self.scores[tier], self.bounds[tier])]] * (self._target is None)
        while not self._is_settled(tier):
            is_bold = bool(goals)
            goal = goals.pop() if goals else self._next_goal(tier)
            verdict, plan = encoding.solve(*encoding.reaches(goal), effort=effort)
            if plan is not None:
                self.offer(plan)
                if self._method == "auto":
                    self.offer(pack(self.problem, self.scores, after=plan))
            elif verdict == "infeasible":
                self._lower(tier, goal[-1].least - 1)
            elif not is_bold:
                return

    def _solve_parts(self, tier: int, level: int) -> None:
        usable, failures = int(self.problem.most.any(axis=0).sum()), 0
        while failures < 3 * 2 ** min(level, 8) and usable > 3 and not self._is_settled(tier):
            seed = next(self._seeds)
            width = min(2 + seed % (2 + 2 * level), usable - 1)
            part = Neighbourhood(self.problem, self.best, self.scores[: tier + 1], width, seed)
            goal = [*part.duties, *part.floors[:-1], Floor(part.scores[-1], part.floors[-1].least + 1)]
            plan = None
            if (
                goal[-1].least <= goal[-1].score.ceiling(part.problem)
                and size_of(part.problem, "exact") < _LARGEST // 10
            ):
                encoding = Encoding(part.problem)
                plan = encoding.solve(*encoding.reaches(goal), effort=_EFFORT).plan
            failures += plan is None or not self.offer(
                pack(self.problem, self.scores, after=part.joined(plan))
            )
