"""The placement search. Each round packs, bounds, searches locally, and gives what is left to the exact encoding."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import count
from typing import Literal

from podfit.model.clock import tick
from podfit.rules.census import Census, Topology
from podfit.rules.smt import Script
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.relaxation import AnyGrouping, advice, relaxed_bound
from podfit.solve.bounds.stages import PatternStages
from podfit.solve.bounds.totals import Cut, Totals
from podfit.solve.core.incumbent import Incumbent
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, Score
from podfit.solve.exact.stages import ExactStages
from podfit.solve.heuristics.greedy import HEURISTICS, Guide, pack
from podfit.solve.heuristics.local_search import LocalSearch
from podfit.solve.heuristics.mending import mended

Method = Literal["auto", "exact"]

_MANY_PODS = 2_000
"""With more pods than this, the relaxation takes less time than a packing."""
_TIERS_AHEAD = 4
_FEW_CELLS = 16
"""With no more cells than this, column generation takes less time than a local search that fails."""
_MOST_INTEGER_CELLS = 600
_STEPS_PER_POD, _MOST_STEPS = 8, 1_000
"""The steps of local search in round 1. Each later round has four times as many."""


class Search(Incumbent):
    """An anytime search that works in rounds, each with more effort than the last.

    Effort is counted in steps and never in seconds, so every run that time does not end has the same result.
    """

    def __init__(self, problem: Problem, scores: Sequence[Score], method: Method = "auto") -> None:
        super().__init__(problem, scores)
        self.cuts: list[Cut] = []
        self.rounds = [0] * len(scores)
        """For each tier, the number of rounds that are done."""
        self._method, self._seeds = method, count(1)
        self._exact = ExactStages(self, self.cuts)
        self._patterns = PatternStages(self, self.relax_by)
        self._costs = [score.cost for score in scores if score.cost is not None]
        self._has_topology = False
        self._relaxed_at: dict[int, list[int]] = {}
        self._advised_at: dict[int, list[int]] = {}

    def reach(self, target: int, rounds: int | None = None) -> None:
        """Searches until the first score is known to reach the target, or known not to."""
        self.target = target
        try:
            self.improve(1, rounds)
        finally:
            self.target = None

    def improve(self, tiers: int, rounds: int | None = None) -> None:
        """Improves the incumbent on the first `tiers` scores. Round 0 is quick at any size. A time-out raises."""
        for level in count() if rounds is None else range(rounds):
            for tier in range(tiers):
                if not self.is_settled(tier) and self.rounds[tier] <= level:
                    self._round(tier, self.rounds[tier])
                    self.rounds[tier] += self.target is None or not self.is_settled(tier)
            if self.is_proved(tiers):
                return

    def sketch(self) -> None:
        """Bounds the first score and packs only once, where round 0 tries several heuristics."""
        self.relax(0)
        self.offer(pack(self.problem, self.scores, heuristic=HEURISTICS[-1], guide=self._advice(0)))

    def _round(self, tier: int, level: int) -> None:
        if self._method == "exact":
            self._exact.solve(tier, level + 1, fills=False)
            return
        if not (level or tier) and len(self.problem.class_of) <= _MANY_PODS:
            self._pack(tier, None)
        self._patterns.choose_domains(tier, level, partial(self._pack, tier))
        self._patterns.divide_cards(tier, level)
        if level and self.is_settled(tier):
            return
        if level and not self._has_topology:
            self._add_topology()
        self._pack_by_advice(tier)
        if not (level or tier) and len(self.problem.class_of) > _MANY_PODS:
            self._pack(tier, None)
        if level == 1 and self._exact.is_tiny:
            self._exact.solve(tier, 0)
        if level and not self.is_settled(tier):
            self._search_harder(tier, level)

    def _search_harder(self, tier: int, level: int) -> None:
        has_cost = self.scores[tier].cost is not None
        if are_patterns_few := len(self._grouping.most) <= _FEW_CELLS:
            self._patterns.fill_nodes(self._grouping, tier, level)
        # Where even the limits alone defeat local search, weaker searches that know every rule will not help.
        needs_rules = has_cost or self._search_locally(tier, level)
        if not are_patterns_few:
            self._patterns.fill_nodes(self._grouping, tier, level)
        if not (has_cost or self.is_settled(tier)):
            self._tighten_bound(tier, level)
        if needs_rules:
            self._pack_at_random(tier)
        self._exact.solve_if_small(
            tier, level, lambda assignment: self._pack(tier, Guide(self._each_node, assignment))
        )
        if needs_rules:
            self._exact.solve_neighbourhoods(tier, level)

    def _pack(self, tier: int, guide: Guide | None, *, mends: bool = False) -> None:
        """Offers a packing by each heuristic, mostly without preferences, which mislead where room is short."""
        counting = [score for score in self.scores if score.cost is None]
        heuristics = HEURISTICS if guide is None else HEURISTICS[::-1]
        tries = [(self.scores, heuristic) for heuristic in heuristics]
        if len(counting) < len(self.scores) and self.scores[tier].cost is None:
            tries[1:] = [(counting, heuristic) for heuristic in heuristics]
        elif self.scores[tier].cost is not None and len(self.problem.class_of) > _MANY_PODS:
            del tries[1:]
        for scores, heuristic in tries:
            if not self.is_settled(tier):
                self.offer(plan := pack(self.problem, scores, heuristic=heuristic, guide=guide))
                tick()
                if mends and guide and not self.is_settled(tier):
                    self.offer(mended(self.problem, scores, plan, guide))

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping(self.problem, self._costs)

    def _add_topology(self) -> None:
        """Adds balances and gatherings to the relaxation. They make it larger, so round 0 goes without."""
        self._has_topology = True
        if (self.problem.watched or self.problem.gatherings) and not (
            finer := Grouping(self.problem, self._costs, with_topology=True)
        ).is_coarse:
            self._grouping, self._relaxed_at, self._advised_at = finer, {}, {}

    @property
    def _each_node(self) -> Topology:
        return self.problem.snapshot.derive(Census).each_node

    def _pack_by_advice(self, tier: int) -> None:
        """Packs as the relaxation advises, once for each value of the earlier tiers."""
        self.relax(tier)
        if not self.is_settled(tier) and self._advised_at.get(tier) != self.values[:tier]:
            self._advised_at[tier] = self.values[:tier]
            self._pack(tier, self._advice(tier), mends=self.scores[tier].cost is None)

    def _advice(self, tier: int) -> Guide | None:
        """Returns a guide that also serves the next few tiers, so that one packing can settle them all."""
        floors, score = self.floors(tier), self.scores[tier]
        for later in self.scores[tier + 1 : tier + _TIERS_AHEAD]:
            if later.cost is not None or not (relaxed := relaxed_bound(self._grouping, score, floors)):
                break
            floors, score = [*floors, Floor(score, math.floor(relaxed[0] + 1e-6))], later
        return advice(self._grouping, score, floors) or advice(
            self._grouping, self.scores[tier], floors[:tier]
        )

    def relax(self, tier: int) -> None:
        """Lowers the tier's bound to the relaxation's."""
        if self.is_settled(tier) or self._relaxed_at.get(tier) == self.values[:tier]:
            return
        self._relaxed_at[tier] = self.values[:tier]
        self.relax_by(self._grouping, tier)

    def relax_by(self, grouping: AnyGrouping, tier: int) -> None:
        """Lowers the tier's bound to that of this grouping's relaxation."""
        score, floors = self.scores[tier], self.floors(tier)
        if (relaxed := relaxed_bound(grouping, score, floors)) is None:
            return
        value, cut = relaxed
        hope = math.floor(value + abs(value) * 1e-7 + 1e-4)
        if hope >= self.bounds[tier] and not self.problem.gangs:
            return
        cuts, has_gaps = [*self.cuts, cut], self.problem.gangs or score.worth.max() > 1
        if score.cost is None:
            self.cuts.append(cut)
            self.lower(tier, cut.most(score.worth, self.problem.ceilings))
        if not self.is_settled(tier) and (hope < self.bounds[tier] or has_gaps):
            totals = Totals(self.problem, cuts, score, floors)
            if hope < self.bounds[tier] and totals.proves(hope):
                self.lower(tier, hope)
            if has_gaps:
                self._lower_by(totals, tier)

    def _lower_by(self, totals: Totals, tier: int, level: int = 1) -> None:
        found = self.target - 1 if self.target else self.values[tier]
        self.lower(tier, totals.least_bound(found, self.bounds[tier], level))

    def _tighten_bound(self, tier: int, level: int) -> None:
        score, floors, script = self.scores[tier], self.floors(tier), Script()
        if len(self._grouping.most) <= _MOST_INTEGER_CELLS:
            self._lower_by(
                Totals(self.problem, (), score, floors, (script, self._grouping.write(script))), tier, level
            )

    def _search_locally(self, tier: int, level: int) -> bool:
        """Runs local search, and returns whether it was stopped by a rule that the limits do not express."""
        steps = min(_STEPS_PER_POD * len(self.problem.class_of), _MOST_STEPS) * 4 ** (level - 1)
        stride = max((self.bounds[tier] - self.values[tier]) // 2, 1)
        while not self.is_settled(tier):
            goal = self.goal(tier, stride)
            local_search = LocalSearch(
                self.problem, self.problem.assignment(self.best), goal, next(self._seeds)
            )
            if (assignment := local_search.run(steps)) is None:
                if stride == 1 or self.target:
                    return local_search.is_hopeless or bool(self.problem.gangs)
                stride = max(stride // 3, 1)
                continue
            self._pack_once(Guide(self._each_node, assignment))
            if self.values[: tier + 1] < [floor.least for floor in goal]:
                return True
        return False

    def _pack_once(self, guide: Guide) -> None:
        self.offer(pack(self.problem, self.scores, guide=guide))
        tick()

    def _pack_at_random(self, tier: int) -> None:
        scores = [s for s in self.scores if s.cost is None or self.scores[tier].cost is not None]
        for _ in range(min(6, 600 // len(self.problem.class_of))):
            if not self.is_settled(tier):
                seed = next(self._seeds)
                self.offer(
                    pack(self.problem, scores, heuristic=HEURISTICS[seed % len(HEURISTICS)], seed=seed)
                )
