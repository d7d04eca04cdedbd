"""The cheapest options that meet the demands. HiGHS finds them, and Z3 proves that none cost less."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from podfit.questions.taints_to_lift.demands import Demand
from podfit.questions.taints_to_lift.locks import Lock, cost_of
from podfit.questions.taints_to_lift.sites import Site
from podfit.rules import smt
from podfit.solve.backends.linear import Program
from podfit.solve.backends.prover import Prover

_BRANCHES = 300


class Cover(NamedTuple):
    choice: list[int] | None
    """An option for each site."""
    cost: int
    is_proved: bool
    """Whether no choice costs less or, without a choice, whether there is none."""


class _Deal(NamedTuple):
    cost: int
    """Of the locks that concern this site alone."""
    shared: frozenset[Lock]
    gains: tuple[int, ...]
    """By demand, over lifting nothing."""


class Covering:
    """Sites with the same deals are counted together, which is what makes "any 8 of these 200" easy."""

    def __init__(self, sites: Sequence[Site], demands: Sequence[Demand]) -> None:
        self._sites = len(sites)
        gains = [[[value - values[0] for value in values] for values in demand.values] for demand in demands]
        units = [gcd(*(gain for site in each for gain in site)) or 1 for each in gains]
        self._least = [
            -((sum(values[0] for values in demand.values) - demand.least) // unit)
            for demand, unit in zip(demands, units, strict=True)
        ]
        self._alike: dict[tuple[_Deal, ...], list[tuple[int, list[int]]]] = defaultdict(list)
        for number, site in enumerate(sites):
            deals: dict[_Deal, int] = {}
            for place, option in sorted(enumerate(site.options), key=lambda pair: cost_of(pair[1].locks)):
                shared = frozenset(lock for lock in option.locks if len(lock.nodes) > 1)
                own = tuple(each[number][place] // unit for each, unit in zip(gains, units, strict=True))
                deal = _Deal(cost_of(option.locks) - cost_of(shared), shared, own)
                if not any(_is_as_good(other, deal) for other in deals):
                    deals[deal] = place
            if len(deals) > 1:
                self._alike[tuple(deals)[1:]].append((number, list(deals.values())[1:]))
        self._deals = [(deal, len(members)) for deals, members in self._alike.items() for deal in deals]
        needed = (lock for deal, _ in self._deals for lock in deal.shared)
        self._shared = sorted(set(needed), key=lambda lock: lock.taints)

    def cheapest(self, effort: int) -> Cover:
        if max(self._least, default=0) <= 0 or not self._deals:
            is_met = max(self._least, default=0) <= 0
            return Cover([0] * self._sites if is_met else None, 0, True)
        script = smt.Script()
        counts = [script.number("sites with a deal", size) for _, size in self._deals]
        terms = [*counts, *(script.number("a shared lock", 1) for _ in self._shared)]
        for row, room in self._rows():
            script.require(
                smt.at_most(smt.total(smt.times(n, terms[column]) for column, n in row.items()), room)
            )
        prover, cost = Prover(script), smt.total(map(smt.times, self._costs, terms))
        found, verdict = self._guess(), "feasible"
        while verdict == "feasible":
            verdict = prover.check(found is None or smt.at_most(cost, self._cost(found) - 1), effort=effort)
            found = list(map(prover.value, terms)) if verdict == "feasible" else found
        return Cover(found and self._choice(found), self._cost(found or []), verdict == "infeasible")

    @property
    def _costs(self) -> list[int]:
        return [*(deal.cost for deal, _ in self._deals), *(lock.cost for lock in self._shared)]

    def _cost(self, counts: Sequence[int]) -> int:
        return sum(cost * count for cost, count in zip(self._costs, counts, strict=False))

    def _rows(self) -> Iterator[tuple[dict[int, int], int]]:
        """Each as factors by column, and the most that their sum may be."""
        for number, least in enumerate(self._least):
            yield {column: -deal.gains[number] for column, (deal, _) in enumerate(self._deals)}, -least
        start, place_of = 0, {lock: len(self._deals) + n for n, lock in enumerate(self._shared)}
        for deals, members in self._alike.items():
            yield dict.fromkeys(range(start, start + len(deals)), 1), len(members)
            for lock in sorted({lock for deal in deals for lock in deal.shared}, key=place_of.__getitem__):
                users = {start + n: 1 for n, deal in enumerate(deals) if lock in deal.shared}
                yield users | {place_of[lock]: -len(members)}, 0
            start += len(deals)

    def _guess(self) -> list[int] | None:
        """Of equally cheap choices it takes the roomiest, in which packing is likeliest to succeed."""
        sizes = np.array([*(size for _, size in self._deals), *[1] * len(self._shared)])
        gains = np.array([deal.gains for deal, _ in self._deals], dtype=float).clip(0)
        room = np.pad((gains / np.maximum(gains.max(axis=0), 1)).sum(axis=1), (0, len(self._shared)))
        program = Program()
        columns = program.columns(
            sizes, room / (2 * room @ sizes + 1) - np.array(self._costs, float), whole=True
        )
        for row, most in self._rows():
            unit = max(1, *map(abs, row.values()))
            program.put(
                program.rows(most / unit), columns[list(row)], np.array([*row.values()], float) / unit
            )
        solution = program.solve(branches=_BRANCHES)
        return None if solution is None else [round(count) for count in solution.columns.tolist()]

    def _choice(self, counts: Sequence[int]) -> list[int]:
        choice, left = [0] * self._sites, iter(counts)
        for deals, members in self._alike.items():
            taken = [place for place in range(len(deals)) for _ in range(next(left))]
            for (site, options), place in zip(members, taken, strict=False):
                choice[site] = options[place]
        return choice


def _is_as_good(one: _Deal, other: _Deal) -> bool:
    is_as_roomy = all(mine >= theirs for mine, theirs in zip(one.gains, other.gains, strict=True))
    return one.cost <= other.cost and one.shared <= other.shared and is_as_roomy
