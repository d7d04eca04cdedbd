"""The master problem as a Z3 formula, which proposes choices and proves bounds."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

from podfit.rules import smt
from podfit.solve.backends.prover import Prover, Verdict
from podfit.solve.optimize.cuts import Cut

Option = TypeVar("Option", bound=Hashable)


class Proposal(NamedTuple, Generic[Option]):
    bound: float = 0
    """It is proved that no feasible choice costs less."""
    choice: frozenset[Option] | None = None
    hint: Any = None


class Master(Generic[Option]):
    """A formula in which each option has a term that is 1 if it is `taken`, and otherwise 0.

    Of each class of the `symmetry` it takes the first so many options, which loses only mirror images.
    """

    proposes_cheapest = False
    """Whether it goes on asking until it has the cheapest choice, which pays where each question is quick."""

    def __init__(
        self,
        prover: Prover,
        taken: Mapping[Option, smt.Int],
        costs: Mapping[Option, int],
        symmetry: Sequence[Sequence[Option]],
    ) -> None:
        self.prover, self._taken, self._costs = prover, taken, costs
        self.cost = self._sum(costs)
        for first, second in (pair for members in symmetry for pair in pairwise(members)):
            prover.script.require(smt.at_most(taken[second], taken[first]))

    def require(self, cut: Cut) -> None:
        self.prover.script.require(smt.at_most(cut.least, self._sum(cut.gains)))

    def propose(self, budget: int, effort: int) -> Proposal[Option]:
        """Returns a choice within the budget, or a bound above it, or neither if the effort is too small."""
        found = Proposal[Option]()
        while True:
            verdict, hint = self.check(smt.at_most(self.cost, budget), effort)
            if verdict != "feasible":
                return found._replace(bound=budget + 1 if verdict == "infeasible" else 0)
            found = Proposal(0, choice := self.chosen(hint), hint)
            if not self.proposes_cheapest:
                return found
            budget = sum(self._costs[option] for option in choice) - 1

    def check(self, condition: smt.Bool, effort: int) -> tuple[Verdict, Any]:
        """Returns Z3's verdict, and for a model any hint that will help to verify it."""
        verdict = self.prover.check(condition, effort=effort)
        return verdict, self.hint() if verdict == "feasible" else None

    def hint(self) -> Any:
        """Returns what the last model says besides its choice, if that will help to verify it."""
        return None

    def chosen(self, hint: Any) -> frozenset[Option]:
        """Returns the choice in the last model."""
        return frozenset(option for option, term in self._taken.items() if self.prover.value(term))

    def _sum(self, weights: Mapping[Option, int]) -> smt.Int:
        return smt.total(smt.times(weight, self._taken[option]) for option, weight in weights.items())


class PlainMaster(Master[Option]):
    """A master that knows only its cuts. It is quick to ask, so it proposes the cheapest choice that they admit."""

    proposes_cheapest = True

    def __init__(self, costs: Mapping[Option, int], symmetry: Sequence[Sequence[Option]]) -> None:
        script = smt.Script()
        super().__init__(Prover(script), {each: script.number("taken", 1) for each in costs}, costs, symmetry)
