"""The covering problem: the cheapest options that meet some cuts. HiGHS finds them, and duals or Z3 prove the bound."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple

import numpy as np

from podfit.rules import smt
from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program
from podfit.solve.backends.prover import Prover
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.core.limits import Floats
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.master import Option, Proposal

_BRANCHES = 300


class Bundles(NamedTuple, Generic[Option]):
    """Named sets of options, for cuts in which options gain more or less together than apart."""

    groups: Sequence[Mapping[Hashable, frozenset[Option]]]
    """A choice is counted as one bundle of each group, or as none."""
    assumed: frozenset[Option] = frozenset()
    """Options that the cuts suppose to be taken, at no cost."""
    are_joint: bool = True
    """False where each bundle is one option and is named by it, so that a no-good is a cut over bundles too."""


class _Column(NamedTuple):
    """A bundle, as the cuts see it."""

    cost: int
    """The cost of its options that are in no other group."""
    shared: frozenset[int]
    """The numbers of its other options."""
    gains: tuple[int, ...]

    def dominates(self, other: "_Column") -> bool:
        gains_as_much = all(mine >= theirs for mine, theirs in zip(self.gains, other.gains, strict=True))
        return self.cost <= other.cost and self.shared <= other.shared and gains_as_much


class Covering(Generic[Option]):
    """Groups with the same columns are counted together, which is what makes "any 8 of these 200" easy."""

    def __init__(self, costs: Mapping[Option, int], bundles: Bundles[Option], cuts: Sequence[Cut]) -> None:
        self._assumed, self._options = bundles.assumed, {k: v for g in bundles.groups for k, v in g.items()}
        cuts = [cut for cut in cuts if cut.gains.keys() <= self._options.keys()]
        units = [math.gcd(*cut.gains.values()) or 1 for cut in cuts]
        self._least = [-(-cut.least // unit) for cut, unit in zip(cuts, units, strict=True)]
        uses = Counter(option for group in bundles.groups for option in frozenset().union(*group.values()))
        shared = {option: number for number, option in enumerate(o for o in costs if uses[o] > 1)}
        self._alike: dict[tuple[_Column, ...], list[list[Hashable]]] = defaultdict(list)
        for group in bundles.groups:
            columns: dict[_Column, Hashable] = {_Column(0, frozenset(), (0,) * len(cuts)): None}
            for name, options in sorted(group.items(), key=lambda item: sum(costs[o] for o in item[1])):
                column = _Column(
                    sum(costs[option] for option in options if option not in shared),
                    frozenset(shared[option] for option in options if option in shared),
                    tuple(cut.gains.get(name, 0) // unit for cut, unit in zip(cuts, units, strict=True)),
                )
                if not any(other.dominates(column) for other in columns):
                    columns[column] = name
            if len(columns) > 1:
                self._alike[tuple(columns)[1:]].append(list(columns.values())[1:])
        self._columns = [column for columns in self._alike for column in columns]
        self._costs = [*(column.cost for column in self._columns), *(costs[option] for option in shared)]
        self._sizes = [len(groups) for same, groups in self._alike.items() for _ in same] + [1] * len(shared)

    def cheapest(self, effort: int) -> Proposal[Option]:
        """Returns the cheapest choice that is found, with the names of its bundles as the hint."""
        if max(self._least, default=0) <= 0:
            return Proposal(0, self._assumed, frozenset())
        found, bound = (self._guess(), self._linear_bound()) if self._columns else (None, 0)
        if found is None or self._cost(found) > bound:
            found, is_proved = self._improved(found, effort)
            bound = bound if not is_proved else math.inf if found is None else self._cost(found)
        if found is None:
            return Proposal(bound)
        names = frozenset(self._names(found))
        return Proposal(bound, self._assumed.union(*(self._options[name] for name in names)), names)

    def _improved(self, found: list[int] | None, effort: int) -> tuple[list[int] | None, bool]:
        """Asks Z3 for ever cheaper counts. Returns the last, and whether it is proved that none is cheaper."""
        script = smt.Script()
        terms = [script.number("bundles taken", size) for size in self._sizes]
        for row, room in self._rows():
            script.require(smt.at_most(smt.total(smt.times(n, terms[at]) for at, n in row.items()), room))
        prover, cost, verdict = Prover(script), smt.total(map(smt.times, self._costs, terms)), "feasible"
        while verdict == "feasible":
            verdict = prover.check(found is None or smt.at_most(cost, self._cost(found) - 1), effort=effort)
            found = list(map(prover.value, terms)) if verdict == "feasible" else found
        return found, verdict == "infeasible"

    def _linear_bound(self) -> float:
        """Returns the least cost of bundles in fractions, rounded up, as certified in exact integers."""
        scale = max(*self._costs, 1)
        program, variables = self._program(-np.array(self._costs, float) / scale, whole=False)
        if (solution := program.solve()) is None:
            return 0
        # One more row gives the cost a column of its own. The objective gives its dual.
        cost, row = program.columns(np.inf), program.rows(0)
        program.put(row, np.append(variables, cost), [*self._costs, -1])
        (factor,), limit = certified_cut(program, np.append(solution.duals * scale, 1), cost)
        return max(-(limit // -factor), 0)

    def _program(self, worth: Floats, *, whole: bool) -> tuple[Program, Ints]:
        program = Program()
        variables = program.columns(self._sizes, worth, whole=whole)
        for row, most in self._rows():
            number = program.rows([most], max(1, *map(abs, row.values())))
            program.put(number, variables[[*row]], [*row.values()])
        return program, variables

    def _cost(self, counts: Sequence[int]) -> int:
        return sum(cost * count for cost, count in zip(self._costs, counts, strict=True))

    def _rows(self) -> Iterator[tuple[dict[int, int], int]]:
        """Yields each constraint as its factors by variable, and the most that their sum may be."""
        for number, least in enumerate(self._least):
            yield {at: -column.gains[number] for at, column in enumerate(self._columns)}, -least
        start = 0
        for columns, groups in self._alike.items():
            yield dict.fromkeys(range(start, start + len(columns)), 1), len(groups)
            for option in sorted(frozenset().union(*(column.shared for column in columns))):
                users = {start + n: 1 for n, column in enumerate(columns) if option in column.shared}
                yield users | {len(self._columns) + option: -len(groups)}, 0
            start += len(columns)

    def _guess(self) -> list[int] | None:
        """Asks HiGHS for a cheapest choice. Among equals it takes the one that gains most, which packs most easily."""
        sizes, gains = np.array(self._sizes), np.array([c.gains for c in self._columns], dtype=float).clip(0)
        spare = np.pad((gains / np.maximum(gains.max(axis=0), 1)).sum(axis=1), (0, len(sizes) - len(gains)))
        program, _ = self._program(spare / (2 * spare @ sizes + 1) - np.array(self._costs, float), whole=True)
        solution = program.solve(branches=_BRANCHES)
        return None if solution is None else [round(count) for count in solution.columns.tolist()]

    def _names(self, counts: Sequence[int]) -> Iterator[Hashable]:
        left = iter(counts)
        for columns, groups in self._alike.items():
            taken = [place for place in range(len(columns)) for _ in range(next(left))]
            yield from (names[place] for names, place in zip(groups, taken, strict=False))
