"""Turns a linear program's duals into a cut that is certified in exact integers.

Any sum of the rows with weights of zero or more is a true inequality (weak duality). HiGHS only suggests the
weights, so its rounding can weaken a cut and can never make it false (Neumaier and Shcherbina, 2004).
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from podfit.solve.backends.linear import Program
from podfit.solve.core.limits import Floats

BITS = 30
_WORKING_BITS = 128
_LARGEST_DUAL = 2.0**512
_EXACT_FLOATS = 2**53


class LinearCut(NamedTuple):
    """The inequality `sum(coefficient * value) <= limit`."""

    coefficients: tuple[int, ...]
    limit: int

    def admits(self, values: Iterable[int]) -> bool:
        return sum(c * int(value) for c, value in zip(self.coefficients, values, strict=True)) <= self.limit


def certified_cut(program: Program, duals: Floats, over: ArrayLike, *, bits: int = BITS) -> LinearCut:
    """Returns a cut over these columns that every solution of the program's rows in whole numbers meets.

    The cut is the sum of the rows, each times its dual and `2**bits`. A row that is no fact, such as a goal, must
    be given the dual 0. Every other column is replaced by its bound, so it needs a finite one. Parameters that
    any weighted row depends on must be among the columns `over`.
    """
    duals = np.clip(np.nan_to_num(duals), 0, _LARGEST_DUAL)
    weighted = np.flatnonzero(duals)
    weights = np.zeros(len(duals), dtype=object)
    weights[weighted] = [int(dual) for dual in np.ldexp(duals[weighted], _WORKING_BITS).tolist()]
    most, per, room = program.bounds()
    limit = (weights[weighted] * _integers(room[weighted])).sum()
    sums = np.zeros(len(most), dtype=object)
    for rows, columns, values in program.entries:
        if (used := duals[rows] > 0).any():
            np.add.at(sums, columns[used], weights[rows[used]] * _integers(values[used]))

    over = np.asarray(over, dtype=np.int64)
    # Dropping a positive term only weakens the cut. A negative one is least with its column at its bound.
    negative = np.setdiff1d(np.flatnonzero(sums < 0), over)
    tied = negative[per[negative] >= 0]
    np.add.at(sums, per[tied], sums[tied] * _integers(most[tied]))
    bounded = np.setdiff1d(np.flatnonzero(sums < 0), np.union1d(over, tied))
    limit -= (sums[bounded] * _integers(most[bounded])).sum()
    # Rounding both sides down is sound for values that are whole and not negative (a Chvátal-Gomory cut).
    shift = _WORKING_BITS - bits
    return LinearCut(tuple(total >> shift for total in sums[over].tolist()), int(limit) >> shift)


def _integers(numbers: NDArray[Any]) -> NDArray[np.object_]:
    """Returns the numbers as Python's integers, and refuses any that may have been rounded."""
    listed = numbers.tolist()
    if numbers.dtype.kind in "fO":
        for number in listed:
            if isinstance(number, float) and not (number.is_integer() and abs(number) < _EXACT_FLOATS):
                raise TypeError(f"A cut can rest only on exact integers, and not on {number}.")
        listed = list(map(int, listed))
    return np.array(listed, dtype=object)
