"""Z3, fed from a script. Each prover has its own context, so jobs can run in different threads."""

import re
from collections.abc import Iterable
from typing import Literal

from podfit.model.clock import tick
from podfit.rules import smt
from podfit.solve.backends.deferred import z3
from podfit.solve.backends.interruption import interruptibly

Verdict = Literal["feasible", "infeasible", "unknown"]

_CHUNK = 500
_CONSTANT = re.compile(r"\(define-fun \|?([^|\n]+?)\|? \(\) (?:Int|Bool)\s+(true|false|\d+|\(- \d+\))\)")
_VARIABLE = re.compile(r"\|([^|]+)\||\(ite \|([^|]+)\| 1 0\)")


class Prover:
    """An incremental solver, whose script may grow between checks. `value` reads the last check."""

    def __init__(self, script: smt.Script) -> None:
        self.script = script
        self._context = z3.Context()
        self._parser = z3.ParserContext(self._context)
        self._solver = z3.SimpleSolver(self._context)
        self._solver.set(ctrl_c=False, random_seed=0)
        self._lines_read = 0
        self._guards: dict[str, z3.BoolRef] = {}
        self._model: z3.ModelRef | None = None
        self._values: dict[str, int] | None = None

    def check(
        self, *assumptions: smt.Bool, effort: int | None = None, foreign: Iterable["z3.BoolRef"] = ()
    ) -> Verdict:
        """Checks the script under these assumptions and the `foreign` ones, which may be from any Z3 context.

        `effort` counts Z3's own steps, so the check gives up at the same point in every run. A time-out raises.
        """
        self._read_script()
        guards = dict.fromkeys(self._guard(smt.text(term)) for term in assumptions if term is not True)
        literals = [*guards, *(self._guarded(term.translate(self._context)) for term in foreign)]
        self._solver.set(rlimit=min(effort or 0, 2**32 - 1))
        result = interruptibly(lambda: self._solver.check(*literals), self._context.interrupt)
        self._model, self._values = self._solver.model() if result == z3.sat else None, None
        return "feasible" if result == z3.sat else "infeasible" if result == z3.unsat else "unknown"

    def value(self, term: smt.Int) -> int:
        """Returns the term's value in the last model, with 1 for true."""
        if not isinstance(term, str):
            return int(term)
        assert self._model is not None
        if self._values is None:
            self._values = {name: _number(text) for name, text in _CONSTANT.findall(self._model.sexpr())}
        if (variable := _VARIABLE.fullmatch(term)) and (name := variable[1] or variable[2]) in self._values:
            return self._values[name]
        parsed = self._parser.from_string(f"(assert (= {term} {term}))")[0].arg(0)
        return _number(self._model.eval(parsed, model_completion=True).sexpr())

    def _read_script(self) -> None:
        while self._lines_read < len(self.script.lines):
            tick()
            chunk = self.script.lines[self._lines_read : self._lines_read + _CHUNK]
            asserted = self._parser.from_string("\n".join(chunk))
            # Wrapping each assertion in a Python object would take longer than parsing it.
            context = self._context.ref()
            for index in range(len(asserted)):
                z3.Z3_solver_assert(
                    context, self._solver.solver, z3.Z3_ast_vector_get(context, asserted.vector, index)
                )
            self._lines_read += len(chunk)

    def _guard(self, term: str) -> "z3.BoolRef":
        if term not in self._guards:
            self._guards[term] = self._guarded(self._parser.from_string(f"(assert {term})")[0])
        return self._guards[term]

    def _guarded(self, term: "z3.BoolRef") -> "z3.BoolRef":
        guard = z3.FreshBool("assumed", self._context)
        self._solver.add(z3.Implies(guard, term))
        return guard


def _number(text: str) -> int:
    if text in ("true", "false"):
        return int(text == "true")
    return -int(text[3:-1]) if text.startswith("(") else int(text)
