"""Linear programs, solved by HiGHS. Their solutions guide the search, and nothing rests on them."""

from typing import NamedTuple

import highspy
import numpy as np
from numpy.typing import ArrayLike

from podfit.model.clock import seconds_left, tick
from podfit.rules.census import Ints
from podfit.solve.backends.interruption import interruptibly
from podfit.solve.core.rooms import Floats


class Solution(NamedTuple):
    objective: float
    columns: Floats
    prices: Floats
    """For each row, what one more unit of its room would gain."""


class Program:
    """Maximises over columns that are never negative, subject to rows of the form `sum <= room`."""

    def __init__(self) -> None:
        self._columns: list[tuple[Floats, Floats, bool]] = []
        self._rooms: list[Floats] = []
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        self._width = self._height = 0

    def columns(self, most: ArrayLike, gain: ArrayLike = 0, *, whole: bool = False) -> Ints:
        ceilings, gains = np.broadcast_arrays(
            np.atleast_1d(most).astype(float), np.asarray(gain, dtype=float)
        )
        self._columns.append((ceilings, gains, whole))
        self._width += len(ceilings)
        return np.arange(self._width - len(ceilings), self._width)

    def rows(self, room: ArrayLike) -> Ints:
        self._rooms.append(np.atleast_1d(room).astype(float))
        self._height += len(self._rooms[-1])
        return np.arange(self._height - len(self._rooms[-1]), self._height)

    def put(self, rows: ArrayLike, columns: ArrayLike, values: ArrayLike) -> None:
        """At most once for each cell."""
        down, across, numbers = (np.ravel(each) for each in np.broadcast_arrays(rows, columns, values))
        kept = numbers != 0
        self._entries.append((down[kept], across[kept], numbers[kept].astype(float)))

    def solve(self, *, branches: int = 0, gap: float = 0.0, start: Floats | None = None) -> Solution | None:
        """The best that is found, if any. `branches` limits the search for whole numbers."""
        highs = highspy.Highs()  # type: ignore[no-untyped-call]
        options = {"output_flag": False, "threads": 1, "time_limit": min(seconds_left(), 1e9)}
        options |= {"mip_max_nodes": max(branches, 1), "mip_rel_gap": gap}
        for name, value in options.items():
            highs.setOptionValue(name, value)
        highs.passModel(self._model())
        if start is not None:
            highs.setSolution(self._width, np.arange(self._width, dtype=np.int32), start)
        highs.HandleUserInterrupt = True
        interruptibly(highs.run, highs.cancelSolve)
        tick()
        found, info = highs.getSolution(), highs.getInfo()
        if info.primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
            return None
        prices = np.maximum(-np.array(found.row_dual), 0) if found.dual_valid else np.zeros(self._height)
        return Solution(-info.objective_function_value, np.array(found.col_value), prices)

    def _model(self) -> highspy.HighsLp:
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = self._width, self._height
        model.col_lower_ = np.zeros(self._width)
        model.col_upper_ = np.concatenate([most for most, _, _ in self._columns])
        model.col_cost_ = -np.concatenate([gain for _, gain, _ in self._columns])
        model.row_lower_ = np.full(self._height, -np.inf)
        model.row_upper_ = np.concatenate(self._rooms)
        rows, columns, values = map(np.concatenate, zip(*self._entries, strict=True))
        order = np.argsort(columns, kind="stable")
        model.a_matrix_.start_ = np.searchsorted(columns[order], np.arange(self._width + 1)).tolist()
        model.a_matrix_.index_ = rows[order].tolist()
        model.a_matrix_.value_ = values[order].tolist()
        if any(whole for _, _, whole in self._columns):
            sorts = {True: highspy.HighsVarType.kInteger, False: highspy.HighsVarType.kContinuous}
            model.integrality_ = [sorts[whole] for most, _, whole in self._columns for _ in most]
        return model
