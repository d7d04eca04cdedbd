"""Cheapest sets: one that meets every clause, and those that pass a test (Moreno-Centeno and Karp, 2013)."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from podfit.rules import smt
from podfit.solve.backends.prover import Prover
from podfit.solve.explain.mus import minimal_subset

Item = TypeVar("Item", bound=Hashable)


class HittingSets(Generic[Item]):
    def __init__(self, costs: Mapping[Item, int]) -> None:
        self._costs, self._prover = costs, Prover(smt.Script())
        self._has = {item: self._prover.script.boolean("an item") for item in costs}
        self._least = 0

    def require(self, one_of: Iterable[Item], or_not_all_of: Iterable[Item] = ()) -> None:
        has = self._has.__getitem__
        terms = [*map(has, one_of), *map(smt.negate, map(has, or_not_all_of))]
        self._prover.script.require(smt.any_of(sorted(terms, key=str)))

    def cheapest(self) -> list[Item] | None:
        cost = smt.total(smt.choose(has, self._costs[item]) for item, has in self._has.items())
        best, budget = None, sum(self._costs.values())
        while budget >= self._least and self._prover.check(smt.at_most(cost, budget)) == "feasible":
            best = [item for item, has in self._has.items() if self._prover.value(has)]
            budget = sum(map(self._costs.__getitem__, best)) - 1
        self._least = budget + 1
        return best


def sets_that_work(
    costs: Mapping[Item, int], works: Callable[[frozenset[Item]], bool], non_monotone: Collection[Item]
) -> Iterator[list[Item]]:
    """Every minimal one, the cheapest first. Only adding a `fickle` item can spoil a set that works."""
    hitting = HittingSets(costs)
    while (found := hitting.cheapest()) is not None:
        chosen = frozenset(found)
        if works(chosen):
            yield found
            hitting.require((), found)
            continue
        helpful = [item for item in costs if item not in chosen and item not in non_monotone]
        most = chosen.union(helpful)
        core = minimal_subset(helpful, lambda out, most=most: not works(most.difference(out)))  # type: ignore[misc]
        hitting.require(
            [*core, *(i for i in non_monotone if i not in chosen)], chosen.intersection(non_monotone)
        )
