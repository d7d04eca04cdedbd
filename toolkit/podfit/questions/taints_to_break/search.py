"""The search tries every loss of one size and then of the next. Heuristics find a larger loss early on.

Losing more can help, by taking away a spread domain or a rival. So no size is ever skipped.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial

from podfit.edits.succession import refusal
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.taints_to_break.heuristics import harmful_orders
from podfit.questions.taints_to_break.margin import safe_margin
from podfit.questions.taints_to_break.quick_check import QuickCheck
from podfit.questions.taints_to_break.targets import DistinctSets, Target
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.replay import carried, namesakes
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.oracle import Displacement, place_again, place_most
from podfit.solve.displacement.stand_ins import StandIns
from podfit.solve.displacement.symmetry import Symmetry
from podfit.solve.explain.mus import fewest_enough, minimal_subset

_GUESSES = 3
_MANY_TARGETS = 300
_ROUNDS = 2
_WORK_TO_SHRINK = 200_000
"""The calls of the oracle, times the cluster's nodes and pods."""


class Findings:
    """What is known of the losses. The attributes hold whenever the search stops."""

    def __init__(self) -> None:
        self.chosen: list[Target] = []
        """The fewest targets found whose loss is proved to strand a pod."""
        self.displacement: Displacement | None = None
        self.refused: list[Pod] = []
        """The pods of the chosen targets whose successors the API server would not create."""
        self.survives = 0
        """Any so many targets, or fewer, are proved to strand none."""


class LossSearch(Findings):
    """`after` gives the cluster with some targets lost."""

    def __init__(
        self,
        stand_ins: StandIns,
        targets: Sequence[Target],
        counted: Collection[Pod],
        after: Callable[[Sequence[Target]], Snapshot],
    ) -> None:
        self._stand_ins, self._targets, self._counted, self._after = stand_ins, targets, counted, after
        super().__init__()
        self._most = len(targets)
        self._guessed: list[int] = []
        self._verdicts: dict[frozenset[int], Verdict] = {}

    def search(self, most: int) -> None:
        """Looks among the sets of at most so many targets. Running out of time raises."""
        self._most = most
        if most and self._finds_refusal():
            return
        if not self._counted or self._quick_check.survives_everything():
            self.survives = len(self._targets)
        # Among many targets, trying each takes longer than finding a first loss.
        guesses_first = len(self._targets) > _MANY_TARGETS
        if self._is_open and most > 3 and guesses_first:
            self._guess()
        self._widen(1)
        if self._is_open:
            self.survives = max(self.survives, safe_margin(self._capacity, self._targets, self._counted))
        if self._is_open and most > 3 and not guesses_first:
            self._guess()
        self._widen(2)
        if self._is_open:
            self._shrink()
        self._widen(most)

    def _finds_refusal(self) -> bool:
        """Whether one target evicts a pod whose successor is never created, which no room can make up for."""
        before = self._stand_ins.before
        for target in self._targets:
            tick()
            required = [pod for pod in target.evicts if pod in self._counted]
            if refused := [pod for pod in required if refusal(before, pod)]:
                after = self._after([target])
                found = place_most(after, [pod for pod in required if pod not in refused], rounds=_ROUNDS)
                names = {pod.name for pod in refused}
                plan = carried(found.plan, after, {pod for pod in after.waiting if pod.name not in names})
                self.displacement = Displacement("infeasible", after, namesakes(after, required), plan)
                self.chosen, self.refused = [target], refused
                return True
        return False

    @property
    def _is_open(self) -> bool:
        return self.survives < (len(self.chosen) - 1 if self.chosen else self._most)

    def _widen(self, size: int) -> None:
        while self._is_open and self.survives < size and self._survives_any(self.survives + 1):
            self.survives += 1

    def _survives_any(self, size: int) -> bool:
        undecided = []
        for step, chosen in enumerate(self._distinct_sets.of_size(size)):
            if not step % 64:
                tick()
            if (verdict := self._decide(chosen, _ROUNDS)) == "infeasible":
                return False
            undecided += [chosen] * (verdict == "unknown")
        return all(self._decide(chosen, None) == "feasible" for chosen in undecided)

    def _decide(self, chosen: Sequence[int], rounds: int | None) -> Verdict:
        if self._quick_check.survives(chosen):
            return "feasible"
        if (key := frozenset(chosen)) not in self._verdicts:
            tick()
            targets = [self._targets[number] for number in sorted(chosen)]
            evicted = dict.fromkeys(
                pod for target in targets for pod in target.evicts if pod in self._stand_ins.of
            )
            required = [pod for pod in evicted if pod in self._counted]
            optional = [pod for pod in evicted if pod not in self._counted]
            displacement = place_again(self._after(targets), required, optional=optional, rounds=rounds)
            if displacement.verdict == "unknown":
                return "unknown"
            self._verdicts[key] = displacement.verdict
            if displacement.verdict == "infeasible" and len(chosen) < (len(self.chosen) or self._most + 1):
                self.chosen, self.displacement = targets, displacement
        return self._verdicts[key]

    def _breaks(self, chosen: Sequence[int]) -> bool:
        return len(chosen) > self.survives and self._decide(chosen, 1) == "infeasible"

    def _guess(self) -> None:
        """Finds the shortest start of each harmful order that breaks the cluster."""
        for estimate, order in harmful_orders(self._capacity, self._targets, self._counted)[:_GUESSES]:
            sizes = (min(estimate, len(self._guessed) - 1),) if self._guessed else (estimate, len(order))
            if size := next((size for size in sizes if self._breaks(order[:size])), 0):
                self._guessed = order[: fewest_enough(size, partial(self._breaks_from, order), from_top=True)]

    def _breaks_from(self, order: Sequence[int], size: int) -> bool:
        return self._breaks(order[:size])

    def _shrink(self) -> None:
        before = self._stand_ins.before
        tries = iter(range(_WORK_TO_SHRINK // (len(before.nodes) + len(before.pods)), 0, -1))
        minimal_subset(self._guessed, lambda chosen: bool(next(tries, 0)) and self._breaks(chosen))

    @cached_property
    def _capacity(self) -> Capacity:
        return Capacity(self._stand_ins, restarts=False)

    @cached_property
    def _quick_check(self) -> QuickCheck:
        return QuickCheck(self._capacity, self._targets, self._counted)

    @cached_property
    def _distinct_sets(self) -> DistinctSets:
        causes = Counter(pod for target in self._targets for pod in target.evicts)
        symmetry = Symmetry(self._stand_ins, lambda pod: (causes[pod], pod in self._counted))
        return DistinctSets(self._targets, symmetry, self._stand_ins.before.nodes)
