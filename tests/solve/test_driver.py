"""The driver against trying every choice, on toy edit spaces with non-monotone options and unknowns."""

import math
from collections import Counter
from itertools import combinations, count
from random import Random
from types import SimpleNamespace

import pytest

from podfit.model import clock
from podfit.solve.optimize.covering import Bundles, Covering
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import EditSpace, Verified


def subsets(options):
    return (frozenset(some) for size in range(len(options) + 1) for some in combinations(options, size))


class Toy(EditSpace):
    """An option is a class and a number. A choice must cover some needs, and a harmful class spoils some counts."""

    def __init__(self, seed, *, undecided=0.0):
        self.seed, self.undecided, random = seed, undecided, Random(seed)
        classes = [[(name, n) for n in range(random.choice([1, 1, 2]))] for name in "abcd"]

        def by_class(values):
            return {option: value for same in classes for value in [random.choice(values)] for option in same}

        limits = [Cut(by_class([0, -1, -1]), -random.randint(1, 3))] if random.random() < 0.3 else []
        super().__init__(by_class([1, 1, 2, 5]), limits)
        self.needs = [Cut(by_class([0, 1, 2, 3]), random.randint(0, 5)) for _ in range(2)]
        self.harmful = random.sample("abcd", random.choice([0, 1, 2]))
        self.monotone = [option for option in self.costs if option[0] not in self.harmful]
        self.symmetry, self.has_cuts = classes, seed % 3 == 0

    def is_feasible(self, choice):
        counts = [sum(option[0] == name for option in choice) for name in self.harmful]
        is_spoilt = bool(counts) and Random(f"{self.seed} {counts}").random() < 0.4
        return not is_spoilt and all(need.admits(choice) for need in self.needs)

    def verify(self, choice, rounds, hint):
        random = Random(f"{self.seed} {sorted(choice)}")
        if random.random() < self.undecided or rounds < random.choice([0, 0, 3, 4]):
            return Verified("unknown")
        return Verified("feasible", choice) if self.is_feasible(choice) else Verified("infeasible")

    def violated_cut(self, bundles):
        return next((need for need in self.needs if not need.admits(bundles)), None)

    def allowed(self):
        return [
            c for c in subsets(self.costs) if self.is_feasible(c) and all(x.admits(c) for x in self.limits)
        ]


def assert_claims_nothing_false(search, seed):
    allowed = search.space.allowed()
    assert search.bound <= min(map(search.cost_of, allowed), default=math.inf), seed
    if search.best is not None:
        assert search.best in allowed, seed
        assert (search.result, search.cost) == (search.best, search.cost_of(search.best)), seed


def test_the_cheapest_choice_is_found_and_proved():
    verdicts = Counter()
    for seed in range(70):
        search = Optimizer(space := Toy(seed))
        search.solve(rounds=8)
        assert search.is_proved, seed
        assert (search.verdict == "feasible") == bool(space.allowed()), seed
        assert_claims_nothing_false(search, seed)
        verdicts[search.verdict, bool(space.harmful)] += 1
    assert len(verdicts) == 4


def test_an_unknown_teaches_nothing():
    unproved = 0
    for seed in range(30):
        search = Optimizer(Toy(seed, undecided=0.5))
        search.solve(rounds=4)
        assert_claims_nothing_false(search, seed)
        unproved += not search.is_proved
    assert unproved >= 5


def test_each_minimal_choice_is_listed_once_and_the_cheapest_first():
    def image(choice):
        return tuple(sorted(name for name, _ in choice))

    several = 0
    for seed in range(100, 125):
        search = Optimizer(space := Toy(seed))
        with clock.time_limit(60):
            listed = [choice for choice in search.minimal_choices() if choice is not None]
        allowed = space.allowed()
        minimal = {image(choice) for choice in allowed if not any(other < choice for other in allowed)}
        assert sorted(map(image, listed)) == sorted(minimal), seed
        assert listed == sorted(listed, key=search.cost_of), seed
        several += len(listed) > 1
    assert several >= 5


def test_running_out_of_time_leaves_an_incumbent_and_a_true_bound(monkeypatch):
    readings = count()
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(readings)))
    incumbents = 0
    for seed in range(1, 60, 3):
        search = Optimizer(Toy(seed, undecided=0.3))
        try:
            with clock.time_limit(5 + seed):
                search.solve()
        except clock.OutOfTimeError:
            incumbents += search.best is not None
        assert_claims_nothing_false(search, seed)
    assert incumbents >= 2


@pytest.mark.parametrize("costs", [[1], [1, 2, 7]])
def test_one_cut_bounds_the_cost_and_exactly_where_costs_are_equal(costs):
    for seed in range(100):
        random = Random(seed)
        cost = {option: random.choice(costs) for option in range(5)}
        cut = Cut({option: random.randint(-2, 6) for option in cost}, random.randint(-1, 14))
        least = min((sum(map(cost.get, c)) for c in subsets(cost) if cut.admits(c)), default=math.inf)
        assert least - max(costs) < cut.least_cost(cost) <= least or cut.least_cost(cost) == least, seed


def test_the_duals_alone_bound_a_covering_and_never_too_high():
    tight = 0
    for seed in range(60):
        random, scale = Random(seed), 10 ** (seed % 3 * 9)
        costs = {option: random.choice([1, 2, 7]) * scale for option in range(5)}
        cuts = [Cut({o: random.randint(-1, 6) * scale + 1 for o in costs}, 7 * scale) for _ in range(3)]
        bundles = Bundles([{option: frozenset([option])} for option in costs])
        allowed = (choice for choice in subsets(costs) if all(cut.admits(choice) for cut in cuts))
        cheapest = min((sum(map(costs.get, choice)) for choice in allowed), default=math.inf)
        bound = Covering(costs, bundles, cuts)._linear_bound()
        assert bound <= cheapest, seed
        tight += bound > 0.7 * cheapest
    assert tight >= 15
