"""Edits that can be made many times over. The option `(edit, k)` makes the edit for the time after the k-th."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from podfit.model.clock import paced
from podfit.rules import smt
from podfit.solve.backends.linear import Program
from podfit.solve.backends.prover import Prover
from podfit.solve.optimize.master import Master

Copy = tuple[int, int]


def choice_of(counts: Mapping[int, int]) -> frozenset[Copy]:
    return frozenset((edit, k) for edit, count in counts.items() for k in range(count))


def counts_in(choice: Iterable[Copy]) -> Counter[int]:
    return Counter(sorted(edit for edit, _ in choice))


def for_each_copy(weights: Sequence[int], most: Sequence[int]) -> dict[Copy, int]:
    """Gives each option the weight of its edit, and leaves out those that weigh nothing."""
    copies = (((edit, k), weight) for edit, weight in enumerate(weights) if weight for k in range(most[edit]))
    return dict(paced(copies))


class CountingMaster(Master[Copy]):
    """A program in whole numbers as a master. Its first columns count how often each edit is made."""

    def __init__(self, program: Program, prices: Sequence[int]) -> None:
        script, (most, _, rooms) = smt.Script(), program.bounds()
        terms = [script.number("count", int(ceiling)) for ceiling in most]
        sums: list[list[smt.Int]] = [[] for _ in rooms]
        for batch in program.entries:
            for row, column, factor in zip(*(each.tolist() for each in batch), strict=True):
                sums[row].append(smt.times(factor, terms[column]))
        for products, room in zip(sums, rooms, strict=True):
            script.require(smt.at_most(smt.total(products), int(room)))
        super().__init__(Prover(script), {}, {}, ())
        self._counts = terms[: len(prices)]
        self.cost = smt.total(map(smt.times, prices, self._counts))

    def chosen(self, hint: Any) -> frozenset[Copy]:
        return choice_of(dict(enumerate(map(self.prover.value, self._counts))))

    def _sum(self, weights: Mapping[Copy, int]) -> smt.Int:
        return smt.total(smt.choose(smt.at_most(k + 1, self._counts[e]), n) for (e, k), n in weights.items())
