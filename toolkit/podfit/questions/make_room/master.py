"""Solving the relaxation. HiGHS advises and its duals are certified, and Z3 settles what fractions leave open."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.questions.make_room.goal import Option
from podfit.questions.make_room.model import Model, Row
from podfit.questions.make_room.relaxation import Relaxation
from podfit.rules import smt
from podfit.solve.backends.linear import Program, Solution
from podfit.solve.backends.prover import Prover
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.master import Master

_TOLERANCE = 1e-6


class Fractions(NamedTuple):
    bound: float
    values: dict[Hashable, float]
    """The columns that are above zero."""

    @property
    def whole(self) -> dict[Hashable, int] | None:
        is_whole = all(abs(value - round(value)) < _TOLERANCE for value in self.values.values())
        return {column: round(value) for column, value in self.values.items()} if is_whole else None


class LinearMaster:
    """The model and some cuts as a linear program."""

    def __init__(self, model: Model, costs: Mapping[Option, int], cuts: Sequence[Cut]) -> None:
        self._model, self._costs = model, costs
        learnt = (Row({option: -gain for option, gain in cut.gains.items()}, -cut.least) for cut in cuts)
        self._rows = [*model.rows, *learnt]
        place = {column: number for number, column in enumerate(model.most)}
        self._down = np.repeat(np.arange(len(self._rows)), [len(row.factors) for row in self._rows])
        self._across = np.array([place[c] for row in self._rows for c in row.factors], dtype=np.int64)
        self._factors = [factor for row in self._rows for factor in row.factors.values()]
        self._units = [max(map(abs, row.factors.values()), default=1) or 1 for row in self._rows]

    def relax(self) -> Fractions | None:
        """Returns a proved bound, with the solution in fractions if there is one."""
        program = self._program({}, priced=True)
        options = [*range(len(self._costs))]
        if (solution := program.solve()) is None:
            # With room to break the rows that need it, the program has duals. They show that no choice is enough.
            program = self._program({}, priced=False)
            needy = [number for number, row in enumerate(self._rows) if row.room < 0]
            slack = program.columns([-self._rows[number].room for number in needy], -1)
            program.put(np.array(needy, dtype=np.int64), slack, -1)
            found, options = program.solve(), [*options, *slack]
            bound = self._bound(program, found, options) if found else 0
            return Fractions(bound, {}) if bound == math.inf else None
        return Fractions(self._bound(program, solution, options), self._values(solution))

    def propose(self, caps: Mapping[Hashable, int], branches: int) -> dict[Hashable, int] | None:
        """Returns a cheap solution in whole numbers, in which no column exceeds its cap. It proves nothing."""
        solution = self._program(caps, priced=True, whole=True).solve(branches=branches)
        return solution and {column: round(value) for column, value in self._values(solution).items()}

    def _program(self, caps: Mapping[Hashable, int], *, priced: bool, whole: bool = False) -> Program:
        program, most = Program(), self._model.most
        gains = np.zeros(len(most))
        gains[: len(self._costs)] = [-cost * priced for cost in self._costs.values()]
        program.columns([min(n, caps.get(column, n)) for column, n in most.items()], gains, whole=whole)
        program.rows([row.room for row in self._rows], self._units)
        program.put(self._down, self._across, self._factors)
        return program

    def _bound(self, program: Program, solution: Solution, over: Sequence[int]) -> float:
        factors, limit = certified_cut(program, solution.duals, over)
        gains = {option: -factor for option, factor in zip(self._costs, factors, strict=False)}
        return Cut(gains, -limit).least_cost(self._costs)

    def _values(self, solution: Solution) -> dict[Hashable, float]:
        pairs = zip(self._model.most, solution.columns.tolist(), strict=True)
        return {column: value for column, value in pairs if value > _TOLERANCE}


class ExactMaster(Master[Option]):
    """The model in whole numbers. It proposes the cheapest choice, since a dearer one's no-good teaches little."""

    proposes_cheapest = True

    def __init__(
        self, relaxation: Relaxation, costs: Mapping[Option, int], symmetry: Sequence[Sequence[Option]]
    ) -> None:
        self.model, self._relaxation, script = relaxation.model, relaxation, smt.Script()
        self._terms = {column: script.count("column", most) for column, most in self.model.most.items()}
        for factors, room in self.model.rows:
            tick()
            unit = math.gcd(*factors.values()) or 1
            total = smt.total(smt.times(n // unit, self._terms[column]) for column, n in factors.items())
            script.require(smt.at_most(total, room // unit))
        super().__init__(Prover(script), {option: self._terms[option] for option in costs}, costs, symmetry)

    def hint(self) -> dict[str, str]:
        return self._relaxation.hint({c: self.prover.value(t) for c, t in self._terms.items()})
