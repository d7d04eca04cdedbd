"""Linear conditions on a choice of options."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set
from fractions import Fraction
from typing import Any, NamedTuple


class Cut(NamedTuple):
    """The gains of the chosen options must add up to `least` or more. A gain may be negative."""

    gains: Mapping[Any, int]
    least: int

    def admits(self, choice: Set[Hashable]) -> bool:
        return sum(gain for option, gain in self.gains.items() if option in choice) >= self.least

    def least_cost(self, costs: Mapping[Any, int]) -> float:
        """Returns a bound on the cost of meeting this cut (Dantzig, 1957), which is infinite if nothing meets it."""
        alike = Counter((costs[option], gain) for option, gain in self.gains.items() if gain > 0)
        return least_cost(((*pair, count) for pair, count in alike.items()), self.least)


def least_cost(options: Iterable[tuple[int, int, int]], least: int) -> float:
    """Returns the same bound for options that are given by their cost, their gain and their number."""
    lacking, total = max(least, 0), 0
    for cost, gain, count in sorted(
        (each for each in options if each[1] > 0), key=lambda each: Fraction(*each[:2])
    ):
        used = min(lacking, gain * count)
        lacking, total = lacking - used, total - (-used * cost // gain)
    return math.inf if lacking else total


def clause(one_of: Iterable[Hashable], or_not_all_of: Iterable[Hashable] = ()) -> Cut:
    """Returns the cut that a choice has one of the first options, or lacks one of the second. The two are disjoint."""
    unwanted = dict.fromkeys(or_not_all_of, -1)
    return Cut(dict.fromkeys(one_of, 1) | unwanted, 1 - len(unwanted))
