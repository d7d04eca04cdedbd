"""What an optimising question tells the driver."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from podfit.solve.backends.prover import Verdict
from podfit.solve.optimize.covering import Bundles
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.master import Master, Option, PlainMaster

Result = TypeVar("Result")


class Verified(NamedTuple, Generic[Option, Result]):
    """What the oracle found on the edited cluster."""

    verdict: Verdict
    result: Result | None = None
    used: frozenset[Option] | None = None
    """Where a part of the choice turned out to be enough: that part, to which the result belongs."""


class EditSpace(ABC, Generic[Option, Result]):
    """The edits that a question may make. A choice is a set of options, and the cheapest feasible choice is sought.

    A space needs only `costs` and `verify`. All else makes the search faster, and has a default that is safe.
    """

    def __init__(self, costs: Mapping[Option, int], limits: Sequence[Cut] = ()) -> None:
        self.costs = costs
        """Whole numbers above zero. To remove as much as possible, let an option keep something."""
        self.limits = limits
        """Conditions that a choice must meet besides being feasible, such as disruption budgets."""
        self.fallback: frozenset[Option] | None = frozenset(costs)
        """A choice that is likely to be feasible. It is tried for as long as there is no incumbent."""

    @abstractmethod
    def verify(self, choice: frozenset[Option], rounds: int, hint: Any) -> Verified[Option, Result]:
        """Edits the cluster and searches it for so many rounds. "infeasible" must be proved.

        `hint` is None, or what this space's own master or heuristic passed along with the choice.
        """

    def tie_break(self, result: Result) -> int:
        """Ranks results that cost the same. The search keeps the one with the lower number."""
        return 0

    @cached_property
    def monotone(self) -> Collection[Option]:
        """The options whose addition can never spoil a feasible choice."""
        return ()

    @cached_property
    def symmetry(self) -> Sequence[Sequence[Option]]:
        """Classes of options that can be swapped with no change to a choice's cost, limits or feasibility."""
        return ()

    def improve(self, search: Any, level: int) -> None:
        """Runs one round of heuristics. They pass choices to the `Optimizer`'s `verify`, and cuts to its `learn`."""
        search.shrink(level)

    @cached_property
    def master(self) -> Master[Option]:
        """A formula that every feasible choice meets. The more it knows of the cluster, the better it proposes."""
        return PlainMaster(self.costs, self.symmetry)

    def affords_master(self, level: int) -> bool:
        """Returns whether the master is small enough to be worth trying in this round."""
        return True

    def no_good(self, choice: frozenset[Option]) -> Cut | None:
        """Returns a cut against an infeasible choice, where the space knows better than `monotone` can say."""
        return None

    has_cuts = False
    """Whether the space gives the cuts below. Each round then starts by solving the covering problem."""

    is_large = False
    """Whether cuts and verdicts are slow. Round 0 then starts with the `fallback`, and only `improve` tries advice."""

    def first_cuts(self) -> Iterable[Cut]:
        """Returns the cuts that are known before any choice is proposed."""
        return ()

    def violated_cut(self, bundles: frozenset[Hashable]) -> Cut | None:
        """Returns a certified cut that these bundles fail and every feasible choice meets, if one is found."""
        return None

    @cached_property
    def bundles(self) -> Bundles[Option]:
        """What the cuts count. By default each option is a bundle of its own, named by itself."""
        return Bundles([{option: frozenset([option])} for option in self.costs], are_joint=False)


class UndecidedSpace(EditSpace[Option, Result]):
    """Stands in for a space that there was no time to build. Its optimiser has the trivial bound."""

    def verify(self, choice: frozenset[Option], rounds: int, hint: Any) -> Verified[Option, Result]:
        return Verified("unknown")
