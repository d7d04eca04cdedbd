"""The ladder for lifting: count, try what the count suggests, and leave the rest to the exact encoding."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count

from podfit.model.clock import tick
from podfit.questions.taints_to_lift.covering import Covering
from podfit.questions.taints_to_lift.demands import Demand, Pricing, seat_demands
from podfit.questions.taints_to_lift.equivalents import equivalent_locks
from podfit.questions.taints_to_lift.locks import Lock, Locked, cost_of, taints_of
from podfit.questions.taints_to_lift.sites import Site, sites_of
from podfit.questions.taints_to_lift.switches import Switches
from podfit.rules.state import State
from podfit.solve.core.problem import Plan
from podfit.solve.deciding import decide
from podfit.solve.exact.encoding import size_of
from podfit.solve.explain.mus import fewest_enough

Confirm = Callable[[Plan], bool]
"""Whether the plan's pods can be placed once its taints are really gone."""

EFFORT = 300_000
"""Z3's steps for a first try. Each round triples it."""
SMALL = 2_500
"""Terms in an encoding that is worth a first try. Each round triples it."""
_LARGEST = 400_000
_DEMANDS = 6
"""How many a round may add."""


class Lifting:
    """`best` and `least` hold whenever it stops. Nothing here assumes that lifting more does no harm."""

    def __init__(self, locked: Locked, confirm: Confirm) -> None:
        self._locked, self._confirm = locked, confirm
        self.best: frozenset[Lock] | None = None
        self.least = 0
        """No lifting that works costs less."""
        self._too_dear = cost_of(locked.locks) + 1
        self._hint: frozenset[Lock] = frozenset()
        self._tried: dict[frozenset[Lock], float] = {}

    @property
    def is_settled(self) -> bool:
        return self.least >= self._to_beat

    @property
    def _to_beat(self) -> int:
        return self._too_dear if self.best is None else cost_of(self.best)

    def solve(self, rounds: int | None = None) -> None:
        """Running out of time raises."""
        for level in count() if rounds is None else range(rounds):
            tick()
            is_small = size_of(self._locked.problem, "exact") <= min(SMALL * 3**level, _LARGEST)
            rungs = [self._count, self._shrink, *[self._solve_exactly] * is_small]
            for rung in rungs if level or not is_small else (self._count, self._solve_exactly):
                if not self.is_settled:
                    rung(level)
            if self.is_settled:
                return

    def others(self) -> Iterator[frozenset[Lock] | None]:
        """After `solve`: one of each class of the other minimal sets, the cheapest first. None ends each cost."""
        while self.best is not None:
            cost = cost_of(self.best)
            self._switches.forbid(self.best, and_supersets=True)
            self.best = None
            self._ask(cost, None)
            if self.best is None:
                yield None
                self.least = cost + 1
                while not self.is_settled:
                    self._ask(self._to_beat - 1, None)
            if self.best is not None:
                yield self.best

    def offer(self, plan: Plan) -> bool:
        """A plan for all the pods. The locks that it does not need stay."""
        locked, used = self._locked, self._locked.used_by(plan)
        lifted = locked.locks_in(plan)
        if used < lifted and cost_of(used) < self._to_beat:
            pods = set(locked.pods_under(taints_of(used)))
            lean = Plan(tuple(step for step in plan.steps if step.pod in pods), taints_of(used))
            is_valid = locked.problem.filters.replay(lean.steps, State(locked.snapshot, lean.lifted)) is None
            if is_valid and self._accept(used, lean):
                return True
        return self._accept(lifted, Plan(plan.steps, taints_of(lifted)))

    def _accept(self, locks: frozenset[Lock], plan: Plan) -> bool:
        if cost_of(locks) >= self._to_beat:
            return True
        if not self._confirm(plan):
            return False
        self.best = locks
        return True

    @cached_property
    def classes(self) -> list[list[Lock]]:
        return equivalent_locks(self._locked)

    @cached_property
    def _sites(self) -> dict[int, Site]:
        return sites_of(self._locked)

    @cached_property
    def _demands(self) -> list[Demand]:
        return list(seat_demands(self._locked, self._sites))

    @cached_property
    def _pricing(self) -> Pricing:
        return Pricing(self._locked, self._sites)

    @cached_property
    def _switches(self) -> Switches:
        return Switches(self._locked, self.classes)

    def _count(self, level: int) -> None:
        sites = list(self._sites.values())
        for _ in range(_DEMANDS):
            choice, cost, is_proved = Covering(sites, self._demands).cheapest(EFFORT * 3 ** (level + 1))
            if is_proved:
                self.least = max(self.least, self._too_dear if choice is None else cost)
            if choice is None or self.is_settled:
                return
            chosen = (site.options[n].locks for site, n in zip(sites, choice, strict=True))
            self._hint = frozenset().union(*chosen, *(site.unpriced for site in sites))
            if (demand := self._pricing.unmet_demand(choice)) is None:
                self._works(self._hint, level)
                return
            self._demands.append(demand)

    def _works(self, locks: frozenset[Lock], level: int) -> bool:
        """False may also mean that so many rounds did not tell."""
        if self._tried.get(locks, -1) >= level:
            return False
        lifted = taints_of(locks)
        start, pods = State(self._locked.snapshot, lifted), self._locked.pods_under(lifted)
        verdict, plan = decide(start, pods, rounds=level + 1)
        if plan is not None and self.offer(plan):
            return True
        self._tried[locks] = level if verdict == "unknown" else float("inf")
        return False

    def _shrink(self, level: int) -> None:
        """From above: the hint with as few more locks as it takes, and then without one lock at a time."""
        locked = self._locked
        if self.best is None and not self._works(frozenset(locked.locks), level):
            start, switchable = State(locked.snapshot), taints_of(locked.locks)
            verdict, plan = decide(
                start, locked.pods, optional=locked.daemons, switchable=switchable, rounds=level + 1
            )
            if verdict == "infeasible":
                self.least = self._too_dear
            elif plan is not None:
                self._works(locked.used_by(plan), level)
        if self.best is None or self.is_settled:
            return
        more = self._in_order(self.best - self._hint)
        fewest_enough(len(more), lambda n: self.is_settled or self._works(self._hint.union(more[:n]), 0))
        for lock in reversed(self._in_order(self.best)) if level else ():
            if lock in self.best and self.least <= self._to_beat - lock.cost:
                self._works(self.best - {lock}, level - 1)

    def _in_order(self, locks: frozenset[Lock]) -> Sequence[Lock]:
        return sorted(locks, key=lambda lock: (lock.cost, lock.taints))

    def _solve_exactly(self, level: int) -> None:
        # The bound is often reached, and asking for it constrains Z3 the most.
        self._ask(self.least, EFFORT * 3**level)
        while not self.is_settled and self._ask(self._to_beat - 1, EFFORT * 3**level):
            pass

    def _ask(self, budget: int, effort: int | None) -> bool:
        """Whether Z3 could tell if a lifting within the budget works."""
        while True:
            verdict, plan = self._switches.solve(self._switches.all_placed, budget, effort)
            if plan is None:
                self.least = max(self.least, budget + 1 if verdict == "infeasible" else 0)
                return verdict == "infeasible"
            if self.offer(plan):
                return True
            self._switches.forbid(self._locked.locks_in(plan), and_supersets=False)
