"""Linear programs, solved by HiGHS. A solution is only advice: `bounds/duality.py` turns its duals into proofs."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from podfit.model.clock import seconds_left, tick
from podfit.rules.census import Ints
from podfit.solve.backends.deferred import highspy
from podfit.solve.backends.interruption import interruptibly
from podfit.solve.core.limits import Floats


class Solution(NamedTuple):
    objective: float
    columns: Floats
    duals: Floats
    """For each row, what one more unit of its room would gain."""


class Program:
    """Maximises over columns that are never negative, subject to rows of the form `sum <= room`.

    It keeps the numbers as they are given, so integers stay exact. Only HiGHS sees them as floats.
    """

    def __init__(self) -> None:
        self.entries: list[tuple[Ints, Ints, NDArray[Any]]] = []
        """The matrix, as batches of rows, columns and values."""
        self._columns: list[tuple[NDArray[Any], Floats, Ints, bool]] = []
        self._rows: list[tuple[NDArray[Any], Floats]] = []
        self._parameters: dict[int, float] = {}
        self._width = self._height = 0

    def columns(
        self, most: ArrayLike, gain: ArrayLike = 0, *, whole: bool = False, per: ArrayLike = -1
    ) -> Ints:
        """Adds columns and returns their numbers. Each is at most `most`, or `most` times the parameter `per`."""
        ceilings, gains, pers = np.broadcast_arrays(_as_given(most), np.asarray(gain, dtype=float), per)
        self._columns.append((ceilings, gains, pers, whole))
        self._width += len(ceilings)
        return np.arange(self._width - len(ceilings), self._width)

    def parameters(self, values: ArrayLike) -> Ints:
        """Adds columns that HiGHS holds at these values. A cut over them holds for all other values too."""
        fixed = np.atleast_1d(values).astype(float)
        numbers = self.columns(np.full(len(fixed), np.inf))
        self._parameters.update(zip(numbers.tolist(), fixed.tolist(), strict=True))
        return numbers

    def rows(self, room: ArrayLike, unit: ArrayLike = 1) -> Ints:
        """Adds rows and returns their numbers. HiGHS sees each divided by its `unit`, a typical value in it."""
        rooms, units = np.broadcast_arrays(_as_given(room), np.asarray(unit, dtype=float))
        self._rows.append((rooms, units))
        self._height += len(rooms)
        return np.arange(self._height - len(rooms), self._height)

    def put(self, rows: ArrayLike, columns: ArrayLike, values: ArrayLike) -> None:
        """Sets cells of the matrix. No cell may be set twice."""
        down, across, numbers = map(np.ravel, np.broadcast_arrays(rows, columns, _as_given(values)))
        kept = numbers != 0
        self.entries.append((down[kept], across[kept], numbers[kept]))

    def bounds(self) -> tuple[NDArray[np.object_], Ints, NDArray[np.object_]]:
        """Returns each column's `most` and `per`, and each row's room."""
        most, _, per, _ = zip(*self._columns, strict=True)
        rooms = [room for room, _ in self._rows]
        return np.concatenate(most, dtype=object), np.concatenate(per), np.concatenate(rooms, dtype=object)

    def solve(self, *, branches: int = 0, gap: float = 0.0) -> Solution | None:
        """Returns the best solution that is found, if any. `branches` limits the search for whole numbers."""
        return Solver(self, mip_max_nodes=max(branches, 1), mip_rel_gap=gap).solve()

    def units(self) -> Floats:
        return np.concatenate([unit for _, unit in self._rows])

    def model(self) -> "highspy.HighsLp":
        model, units = highspy.HighsLp(), self.units()
        model.num_col_, model.num_row_ = self._width, self._height
        most, per, rooms = self.bounds()
        fixed, least = list(self._parameters), np.zeros(self._width)
        least[fixed] = most[fixed] = list(self._parameters.values())
        model.col_lower_ = least
        model.col_upper_ = most.astype(float) * np.append(least, 1)[per]
        model.col_cost_ = -np.concatenate([gain for _, gain, *_ in self._columns])
        model.row_lower_ = np.full(self._height, -np.inf)
        model.row_upper_ = rooms.astype(float) / units
        rows, columns, values = map(np.concatenate, zip(*self.entries, strict=True))
        order = np.argsort(columns, kind="stable")
        model.a_matrix_.start_ = np.searchsorted(columns[order], np.arange(self._width + 1)).tolist()
        model.a_matrix_.index_ = rows[order].tolist()
        model.a_matrix_.value_ = (values.astype(float) / units[rows])[order].tolist()
        if any(whole for *_, whole in self._columns):
            sorts = {True: highspy.HighsVarType.kInteger, False: highspy.HighsVarType.kContinuous}
            model.integrality_ = [sorts[whole] for most, *_, whole in self._columns for _ in most]
        return model


class Solver:
    """A program as HiGHS holds it. After a change to its columns, it solves again from where it was."""

    def __init__(self, program: Program, **options: float | str) -> None:
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in ({"output_flag": False, "threads": 1} | options).items():
            self._highs.setOptionValue(name, value)
        self._units = program.units()
        self._highs.passModel(program.model())
        # HiGHS's own flag stays set once it has been cancelled, and this solver may be asked again.
        self._stop = stop = threading.Event()
        for callback in (
            self._highs.cbSimplexInterrupt,
            self._highs.cbIpmInterrupt,
            self._highs.cbMipInterrupt,
        ):
            callback.subscribe(lambda event: event.interrupt(stop.is_set()))
        self.pivots = 0
        """How many the last solution took."""

    def add_columns(self, count: int, rows: Ints, columns: Ints, values: Ints, gain: float = 0) -> Ints:
        """Adds columns with no upper bound, and returns their numbers. `columns` is sorted, and counts from 0."""
        first, starts = self._highs.getNumCol(), np.searchsorted(columns, np.arange(count))
        costs_and_bounds = np.full(count, -gain), np.zeros(count), np.full(count, np.inf)
        self._highs.addCols(count, *costs_and_bounds, len(rows), starts, rows, values / self._units[rows])
        return first + np.arange(count)

    def set_bounds(self, columns: Ints, least: Ints, most: Floats) -> None:
        self._highs.changeColsBounds(len(columns), columns, least.astype(float), most)

    def solve(self) -> Solution | None:
        highs = self._highs
        highs.setOptionValue("time_limit", min(highs.getRunTime() + seconds_left(), 1e9))
        self._stop.clear()
        interruptibly(highs.run, self._stop.set)
        tick()
        found, info = highs.getSolution(), highs.getInfo()
        self.pivots = max(info.simplex_iteration_count, 0)
        if info.primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
            return None
        duals = np.maximum(-np.array(found.row_dual), 0) if found.dual_valid else np.zeros(len(self._units))
        return Solution(-info.objective_function_value, np.array(found.col_value), duals / self._units)


def _as_given(numbers: ArrayLike) -> NDArray[Any]:
    """NumPy would make floats of a list with an integer past 64 bits."""
    return np.atleast_1d(np.array(numbers, dtype=object) if isinstance(numbers, list | tuple) else numbers)
