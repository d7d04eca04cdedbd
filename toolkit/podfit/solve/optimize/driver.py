"""The one optimiser: logic-based Benders decomposition (Hooker and Ottosson, 2003) over an edit space.

A master problem proposes a choice, and the oracle verifies it on the edited cluster. A feasible choice may become
the incumbent, an infeasible one gives a no-good, and an unknown one teaches nothing. Each round has more effort.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Generic

from podfit.model.clock import interruptible, tick
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, steps_at
from podfit.solve.explain.mus import fewest_enough, minimal_subset
from podfit.solve.optimize.covering import Covering
from podfit.solve.optimize.cuts import Cut, clause
from podfit.solve.optimize.edit_space import EditSpace, Result, Verified
from podfit.solve.optimize.master import Master, Option

EFFORT = 300_000
"""Z3's steps for one proposal of the first round."""
_CUTS, _NO_GOODS = 6, 8
"""How many cuts the covering problem may gain in any round, and how many no-goods the master in the first."""


class Optimizer(Generic[Option, Result]):
    """A search for the cheapest feasible choice. Running out of time raises, and leaves every field true."""

    def __init__(self, space: EditSpace[Option, Result]) -> None:
        self.space = space
        self.best: frozenset[Option] | None = None
        self.result: Result | None = None
        """What the oracle gave for `best`, which is the incumbent."""
        self.cost = self._beyond_all = sum(space.costs.values()) + 1
        """The incumbent's cost, or more than any choice costs."""
        self.bound = 0
        """It is proved that no feasible choice costs less."""
        self.advice: frozenset[Option] = frozenset()
        """The cheapest choice that the covering problem has found."""
        self._cuts: list[Cut] = []
        self._has_first_cuts = False
        self._verdicts: dict[frozenset[Option], tuple[Verdict, int]] = {}
        self._listed: list[frozenset[Option]] = []
        for limit in space.limits:
            self.learn(limit)

    @property
    def is_proved(self) -> bool:
        """Whether the incumbent is proved the cheapest or, where there is none, no choice can be feasible."""
        return self.bound >= self.cost

    @property
    def verdict(self) -> Verdict:
        return "feasible" if self.best is not None else "infeasible" if self.is_proved else "unknown"

    def cost_of(self, choice: Iterable[Option]) -> int:
        return sum(self.space.costs[option] for option in choice)

    def solve(self, rounds: int | None = None) -> None:
        """Searches until the result is proved, or for so many rounds."""
        with interruptible():
            self._solve(rounds)

    def _solve(self, rounds: int | None) -> None:
        space = self.space
        for level in count() if rounds is None else range(rounds):
            tick()
            if space.is_large:
                self._fall_back(level)
            if space.has_cuts and not self.is_proved:
                # Counting often settles all at once, but must leave time to find an incumbent.
                with attempt(None if level else Share.ATTEMPT):
                    self._add_cuts(level)
            self._fall_back(level)
            if not self.is_proved:
                space.improve(self, level)
            if not self.is_proved and space.affords_master(level):
                self.follow(space.master, level)
            if self.is_proved:
                return

    def minimal_choices(self) -> Iterator[frozenset[Option] | None]:
        """Yields the minimal feasible choices but for mirror images, the cheapest first. None ends each cost."""
        self.solve()
        while self.best is not None:
            yield self.best
            self._listed.append(self._first_image(self.best))
            self._forbid(self.space.master, clause((), self._in_order(self._listed[-1])))
            if not self._find_another(self.cost + 1):
                yield None
                self._find_another(self._beyond_all)

    def verify(self, choice: frozenset[Option], rounds: int, hint: Any = None) -> Verified[Option, Result]:
        """Asks the oracle, and makes a feasible choice the incumbent if it is better."""
        tick()
        found = self.space.verify(choice, rounds, hint)
        if found.verdict != "unknown" or self._verdicts.get(choice, ("unknown",))[0] == "unknown":
            self._verdicts[choice] = found.verdict, rounds
        if found.verdict == "feasible":
            self.offer(choice if found.used is None else found.used, found.result)
        return found

    def offer(self, choice: frozenset[Option], result: Result | None) -> None:
        """Takes a choice that is known to be feasible as the incumbent, if it is within the limits and better."""
        cost, tie_break = self.cost_of(choice), self.space.tie_break
        is_tied = cost == self.cost and result is not None and self.result is not None
        is_better = tie_break(result) < tie_break(self.result) if is_tied else cost < self.cost  # type: ignore[arg-type]
        is_listed = bool(self._listed) and any(map(self._first_image(choice).issuperset, self._listed))
        if is_better and not is_listed and all(limit.admits(choice) for limit in self.space.limits):
            self.best, self.result, self.cost = choice, result, cost

    def works(self, choice: frozenset[Option], rounds: int) -> bool:
        """Returns whether the choice is found feasible. The oracle is not asked what is known already."""
        return not self._violated(choice) and self._verdict(choice, rounds) == "feasible"

    def learn(self, cut: Cut) -> None:
        """Takes a cut that every feasible choice meets."""
        self._cuts.append(cut)
        if self._is_over_options(cut):
            self.raise_bound(cut.least_cost(self.space.costs))

    def raise_bound(self, bound: float) -> None:
        """Takes a proved bound. An infinite one says that no choice is feasible."""
        self.bound = int(min(max(self.bound, bound), self.cost))

    def cover(self, effort: int) -> Any:
        """Bounds the cost by all cuts together. Returns the names of the bundles that meet them cheapest, or None."""
        proposal = Covering(self.space.costs, self.space.bundles, self._cuts).cheapest(effort)
        self.raise_bound(proposal.bound)
        self.advice = self.advice if proposal.choice is None else proposal.choice
        return proposal.hint

    def follow(self, master: Master[Option], level: int) -> None:
        """Verifies the master's proposals, until it has no cheaper one or this round's effort is spent.

        A proposal that stays unknown is left for a later round, and only cheaper ones are asked for after it.
        """
        # The bound is often reached, and asking for it constrains Z3 the most.
        aims_at_bound, no_goods, cheapest_asked = True, steps_at(level, _NO_GOODS), math.inf
        while no_goods and self.bound < (to_beat := int(min(self.cost, cheapest_asked))):
            budget = self.bound if aims_at_bound else to_beat - 1
            bound, choice, hint = master.propose(budget, steps_at(level, EFFORT))
            self.raise_bound(bound)
            if choice is None:
                if budget == to_beat - 1:
                    return
                aims_at_bound = False
            elif violated := self._violated(choice):
                master.require(violated)
            elif self.verify(choice, level + 2, hint).verdict == "infeasible":
                self._forbid(master, self._no_good(choice))
                no_goods -= 1
            else:
                cheapest_asked = min(self.cost_of(choice), budget)

    def shrink(self, level: int) -> None:
        """Tries the covering's choice with ever more of the incumbent, and then drops options from the incumbent."""
        if self.best is None:
            return
        more = self._in_order(self.best - self.advice)
        fewest_enough(len(more), lambda n: self.is_proved or self.works(self.advice.union(more[:n]), 1))
        if level:
            self.drop(self._in_order(self.best)[::-1], level)

    def drop(
        self,
        order: Sequence[Option],
        rounds: int,
        patience: float = math.inf,
        hint: Callable[[Result], Any] | None = None,
    ) -> None:
        """Takes options out of the incumbent, in batches that double while that works.

        It stops after `patience` failures in a row. `hint` makes one from the incumbent's result.
        """
        class_of = {option: members[0] for members in self.space.symmetry for option in members}
        queue, stride, failures, failed = list(order), 1, 0, set[Option]()
        while self.best and queue and failures < patience and not self.is_proved:
            choice, batch = self.best, list[Option]()
            while queue and len(batch) < stride:
                tick()
                option = queue.pop(0)
                is_hopeful = option in choice and class_of.get(option, option) not in failed
                if is_hopeful and not self._violated(choice - {option}):
                    choice, batch = choice - {option}, [*batch, option]
            if (
                not batch
                or self._verdict(choice, rounds, hint and self.result and hint(self.result)) == "feasible"
            ):
                stride, failures = stride * 2, 0
            elif len(batch) > 1:
                queue, stride = batch + queue, len(batch) // 2
            else:
                failed.add(class_of.get(batch[0], batch[0]))
                stride, failures = 1, failures + 1

    def _fall_back(self, level: int) -> None:
        if self.best is None and not self.is_proved and self.space.fallback is not None:
            self.works(self.space.fallback, level + 1)

    def _add_cuts(self, level: int) -> None:
        if not self._has_first_cuts:
            for first in self.space.first_cuts():
                self.learn(first)
            self._has_first_cuts = True
        for _ in range(_CUTS):
            if (bundles := self.cover(steps_at(level + 1, EFFORT))) is None or self.is_proved:
                return
            if (cut := self.space.violated_cut(bundles)) and not cut.admits(bundles):
                self.learn(cut)
            elif self.space.is_large and not level:
                return
            elif self._verdict(self.advice, level + 1) == "infeasible" and not self.space.bundles.are_joint:
                self.learn(self._no_good(self.advice))
            else:
                return

    def _find_another(self, below: int) -> bool:
        self.best, self.result, self.cost = None, None, below
        for level in count():
            if self.is_proved:
                break
            self.follow(self.space.master, level)
        return self.best is not None

    def _verdict(self, choice: frozenset[Option], rounds: int, hint: Any = None) -> Verdict:
        verdict, tried = self._verdicts.get(choice, ("unknown", -1))
        is_open = verdict == "unknown" and (tried < rounds or hint)
        return self.verify(choice, rounds, hint).verdict if is_open else verdict

    def _no_good(self, choice: frozenset[Option]) -> Cut:
        """Returns a clause against an infeasible choice, and against all that monotone options cannot mend.

        Its monotone part is a minimal correction set, as in implicit hitting sets (Moreno-Centeno and Karp, 2013).
        """
        if own := self.space.no_good(choice):
            return own
        options, monotone = self.space.costs, self.space.monotone
        helpful = [option for option in reversed([*options]) if option in monotone and option not in choice]
        most = choice.union(helpful)
        core = minimal_subset(helpful, lambda out: self._verdict(most.difference(out), 2) == "infeasible")
        others = [option for option in options if option not in monotone]
        return clause([*core, *(o for o in others if o not in choice)], filter(choice.__contains__, others))

    def _forbid(self, master: Master[Option], cut: Cut) -> None:
        self.learn(cut)
        master.require(cut)

    def _violated(self, choice: frozenset[Option]) -> Cut | None:
        """Returns a known cut that rules the choice out. The bound and the limits count as cuts."""
        if self.cost_of(choice) < self.bound:
            return Cut(self.space.costs, self.bound)
        return next(
            (cut for cut in self._cuts if self._is_over_options(cut) and not cut.admits(choice)), None
        )

    def _is_over_options(self, cut: Cut) -> bool:
        """Whether the cut is over options. If not, it is over the names of bundles alone."""
        return not cut.gains or next(iter(cut.gains)) in self.space.costs

    def _in_order(self, choice: frozenset[Option]) -> list[Option]:
        return sorted(filter(choice.__contains__, self.space.costs), key=self.space.costs.__getitem__)

    def _first_image(self, choice: frozenset[Option]) -> frozenset[Option]:
        """Returns the mirror image that has the first options of each class, as the master's choices do."""
        classes = self.space.symmetry
        firsts = (members[: len(choice.intersection(members))] for members in classes)
        return choice.difference(*classes).union(*firsts)
