"""Diving: it fixes one pattern after another and solves the rest again (Sadykov and others, 2019).

After the first dive come beams, which try several patterns at each step and follow the best few fillings.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints
from podfit.solve.backends.linear import Solution
from podfit.solve.bounds.knapsack import Patterns
from podfit.solve.bounds.master import Master
from podfit.solve.core.limits import Floats

_TOLERANCE = 1e-5
_CHOICES = 4
_BEAMS = ((2, 0.75), (4, 0.6), (4, 0.3), (8, 0.5), (8, 0.0), (16, 0.0))
"""The width of each beam, and how much of the first dive it keeps. A dive's last steps lose the most."""


class Filled(NamedTuple):
    patterns: Patterns
    """One for each bin that is used."""
    solution: Solution


class Diver:
    """`stock` has the most of each item in all bins together."""

    def __init__(self, master: Master, stock: Ints) -> None:
        self._master, self._stock, self._aim = master, stock, 0
        self._dives, self._has_dived = self._all_dives(), False

    def dive(self, aim: int) -> Iterator[Filled]:
        """Yields whole bins, until the master's work is spent. The next call goes on from there.

        The first dive always comes to an end, and a beam only if it reaches the aim.
        """
        self._aim = aim
        if self._has_dived:
            self._master.narrow(aim)
        while self._master.root and (filled := next(self._dives, None)):
            yield filled

    def _all_dives(self) -> Iterator[Filled | None]:
        """Yields None whenever the work is spent."""
        master, path = self._master, [self._stock[:0]]
        yield from self._beam(path, 1, 1)
        self._has_dived = True
        master.narrow(self._aim)
        for width, kept in _BEAMS:
            if master.root and master.reaches(master.root, self._aim):
                yield from self._beam([path[int(kept * len(path))]], width, _CHOICES)

    def _beam(self, path: list[Ints], width: int, choices: int) -> Iterator[Filled | None]:
        """Starts at the end of the path, and adds to it the steps from which the aim could still be reached."""
        master, candidates, is_lost = self._master, path[-1:], False
        while candidates:
            solved = []
            for fixed in candidates:
                if master.generation.work <= 0:
                    yield None
                solved += [(fixed, solution)] if (solution := self._solved(fixed, -np.inf)) else []
            following: dict[bytes, Ints] = {}
            for fixed, known in sorted(solved, key=lambda each: -each[1].objective)[:width]:
                is_final = is_lost or master.reaches(known, self._aim) or master.pool.is_listed.all()
                solution = known if is_final else self._solved(fixed, self._aim) or known
                if master.reaches(solution, self._aim):
                    path.append(fixed)
                elif choices > 1:
                    continue
                else:
                    is_lost = True
                uses = solution.columns[master.pool.columns[master.pool.columns < len(solution.columns)]]
                if np.abs(uses - uses.round()).max(initial=0) < _TOLERANCE:
                    yield Filled(master.pool.taken.repeated(uses.round().astype(np.int64)), solution)
                    return
                following |= {np.trim_zeros(each, "b").tobytes(): each for each in _roundings(uses, choices)}
            candidates = list(following.values())

    def _solved(self, fixed: Ints, aim: float) -> Solution | None:
        """Returns the best solution with these patterns. It searches for new ones only below the aim."""
        used = self._master.pool.taken.repeated(fixed).table(len(self._stock)).sum(axis=0)
        self._master.fix(fixed, (self._stock - used).clip(0))
        return self._master.generate(aim)[0]


def _roundings(uses: Floats, choices: int) -> Iterator[Ints]:
    """Yields the whole parts, each time with one of the largest fractions rounded up."""
    whole = np.floor(uses + _TOLERANCE).astype(np.int64)
    for choice in np.argsort(whole - uses, kind="stable")[:choices].tolist():
        if uses[choice] > whole[choice] + _TOLERANCE / 2:
            yield whole + (np.arange(len(uses)) == choice)
