"""The ladder: Karpenter's method, a bound, proposals from the capacity, and Z3 for what is left.

Removing a node can help another to go, by taking away a spread domain or a rival. So a set that cannot go says
nothing of its supersets, and only a trial on the edited cluster ever says that a set can.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count

import numpy as np

from podfit.model.clock import OutOfTimeError, seconds_left, tick, time_limit
from podfit.model.snapshot import Node, Snapshot
from podfit.questions.consolidate.baseline import disruption_cost, search_prefixes
from podfit.questions.consolidate.formula import Formula
from podfit.questions.consolidate.goal import Goal, with_node
from podfit.questions.consolidate.local_search import Seating
from podfit.questions.consolidate.program import Advice, Relaxation, groups_for, proved_bound
from podfit.questions.consolidate.proposing import Proposer
from podfit.rules.census import Mask, Topology
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.oracle import Trial, place_again
from podfit.solve.displacement.stand_ins import StandIns
from podfit.solve.displacement.symmetry import Likeness
from podfit.solve.explain.mus import minimal_subset

_SEATS = 5_000
"""In the first linear program."""
_SMALL, _LARGEST = 600, 50_000
"""Seats in a formula that is worth a first try, which each round triples, and the most."""
_EFFORT = 200_000
"""Z3's steps for a first try. Each round triples it."""
_FEW_PODS = 200


class Consolidator:
    """`removed`, `best` and `bound` hold whenever it stops. `without` gives the cluster after a removal."""

    def __init__(
        self, stand_ins: StandIns, goal: Goal, without: Callable[[Sequence[Node]], Snapshot]
    ) -> None:
        self.stand_ins, self._goal, self._without = stand_ins, goal, without
        self._nodes = stand_ins.before.nodes
        self.removed = self.baseline = np.zeros_like(goal.free)
        self.best: Trial | None = None
        self.bound = goal.value(goal.free)
        self.is_baseline_whole = not goal.free.any()
        self._advice: Advice | None = None
        self._seating: Seating | None = None
        self._is_capacity_loose = False

    @property
    def value(self) -> int:
        return self._goal.value(self.removed)

    @property
    def is_proved(self) -> bool:
        return self.value >= self.bound

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity(self.stand_ins)

    def improve(self, rounds: int | None = None) -> None:
        """Running out of time raises."""
        if self.is_proved:
            return
        with suppress(OutOfTimeError), time_limit(seconds_left() / 2):
            self._follow_karpenter()
        for level in count() if rounds is None else range(rounds):
            for rung in (self._relax, self._propose, self._solve_exactly, self._grow):
                tick()
                if self.is_proved:
                    return
                rung(level)

    def trial(self, removed: Mask, hint: Mapping[str, str] | None = None, *, rounds: int | None) -> Trial:
        """It becomes the best if it gains more, or as much with fewer moves."""
        tick()
        nodes = [self._nodes[index] for index in np.flatnonzero(removed).tolist()]
        names = {None, *(node.name for node in nodes)}
        required = [pod for pod in self.stand_ins.of if pod.node in names]
        trial = place_again(self._without(nodes), required, hint=hint, rounds=rounds)
        moves = len(self.best.required) if self.best else 0
        if trial.verdict == "feasible" and (self._goal.value(removed), moves) > (
            self.value,
            len(trial.required),
        ):
            self.removed, self.best = removed.copy(), trial
        return trial

    def _follow_karpenter(self) -> None:
        leaving = [
            [pod for pod in pods if pod in self.stand_ins.of] for pods in self.stand_ins.before.residents
        ]
        free = np.flatnonzero(self._goal.free).tolist()
        order = sorted(free, key=lambda node: (bool(leaving[node]), disruption_cost(leaving[node])))

        def can_go(length: int) -> bool:
            removed = with_node(np.zeros_like(self.removed), *order[:length])
            if self._goal.exceeded(removed):
                return False
            hint, moves = {}, sum(len(leaving[node]) for node in order[:length])
            if moves > _FEW_PODS:
                seating = Seating(self.capacity, None)
                seating.remove(order[:length])
                if not seating.settle(0):
                    return False
                hint = seating.hint
            if self.trial(removed, hint, rounds=2 if moves <= _FEW_PODS else 0).verdict != "feasible":
                return False
            self.baseline = removed
            return True

        search_prefixes(len(order), sum(not leaving[node] for node in order), can_go)
        self.is_baseline_whole = True

    def _relax(self, level: int) -> None:
        """Finer groups are tried once, where the first ones leave a gap."""
        if level not in (0, 2):
            return
        groups = groups_for(self.capacity, _SEATS * (1 + 2 * level))
        if self._advice and len(groups.members) == len(self._advice.groups.members):
            return
        self._relaxation = Relaxation(self.capacity, self._goal, groups)
        if advice := self._relaxation.solve():
            bound = proved_bound(self._goal, advice, self.value)
            self.bound = self.bound if bound is None else min(self.bound, bound)
            self._advice = advice
            self._proposer = Proposer(self.capacity, self._goal, advice.cut)

    def _propose(self, level: int) -> None:
        if self._advice is None:
            return
        effort, advice = 2 ** min(level, 6), self._advice
        if level == 0:
            # Where many sets gain as much, the one that moves the fewest pods is the one to have.
            advice = self._relaxation.solve(is_thrifty=True) or advice
        elif level > 1 and self._is_small(level):
            advice = self._relaxation.solve(branches=10 * effort) or advice
        found = [self._proposer.rounded(advice, self.bound, effort), self._seating]
        seating = max(filter(None, found), key=lambda each: self._goal.value(each.removed), default=None)
        if seating is None:
            return
        self._realise(seating, level)
        self._seating = seating
        if level and not self._is_capacity_loose:
            self._seating = self._proposer.shaken(seating, self._advice, self.bound, effort)
            self._realise(self._seating, level)

    def _realise(self, seating: Seating, level: int) -> None:
        """Where the other rules strand pods, their nodes stay."""
        removed, hint, rounds = seating.removed.copy(), seating.hint, min(level, 2)
        while self._goal.value(removed) > self.value:
            trial = self.trial(removed, hint, rounds=rounds)
            if trial.verdict == "feasible":
                return
            self._is_capacity_loose = True
            removed[self._homes(trial) or np.flatnonzero(removed)[::2]] = False
            hint, rounds = trial.seats, 0

    def _homes(self, trial: Trial) -> list[int]:
        before = self.stand_ins.before
        names = (before.pods[pod.name].node for pod in trial.stranded)
        return [before.node_by_name[name].index for name in names if name]

    def _grow(self, level: int) -> None:
        """By trials alone, with more nodes at a time for as long as that works."""
        if self._advice and not self._is_capacity_loose:
            return
        merit = self._advice.merit if self._advice else self._goal.gain / self._goal.gain.max()
        merit = merit + np.random.default_rng(level).normal(0, 0.1 * min(level, 3), len(merit))
        order = np.argsort(-merit, kind="stable")
        queue, stride, failures = order[self._goal.open_to(self.removed)[order]].tolist(), 1, 0
        failed: set[int] = set()
        while queue and failures < 20 * 2**level and not self.is_proved:
            removed, batch = self.removed, list[int]()
            while queue and len(batch) < stride:
                tick()
                node = queue.pop(0)
                more = with_node(removed, node)
                is_hopeless = self._alike.domain_of[node] in failed or (
                    self._advice and self._advice.cut.refutes(more)
                )
                if not (is_hopeless or self._goal.exceeded(more)):
                    removed, batch = more, [*batch, node]
            if (
                not batch
                or self.trial(removed, self.best and self.best.seats, rounds=0).verdict == "feasible"
            ):
                stride, failures = stride * 2, 0
            elif len(batch) > 1:
                queue, stride = batch + queue, len(batch) // 2
            else:
                failed.add(self._alike.domain_of[batch[0]])
                stride, failures = 1, failures + 1

    @cached_property
    def _alike(self) -> Topology:
        goal = self._goal
        marks = np.vstack([goal.free, goal.gain, *(use for _, use, _ in goal.allowances)]).T
        return Likeness(self.stand_ins, lambda _: None).nodes([mark.tobytes() for mark in marks])

    @cached_property
    def _formula(self) -> Formula:
        return Formula(self.capacity, self._goal, self._alike)

    def _is_small(self, level: int) -> bool:
        return bool(np.count_nonzero(self.capacity.most) <= min(_SMALL * 3**level, _LARGEST))

    def _solve_exactly(self, level: int) -> None:
        for _ in range(8 * 3**level) if self._is_small(level) else ():
            verdict = self._formula.reaches(self.value + 1, _EFFORT * 3**level)
            if verdict == "infeasible":
                self.bound = self.value
            if verdict != "feasible":
                return
            removed, hint = self._formula.proposal()
            verdict = self.trial(removed, hint, rounds=level + 2).verdict
            if verdict == "infeasible":
                self._exclude(removed)
            elif verdict == "unknown" or self.is_proved:
                return

    def _exclude(self, removed: Mask) -> None:
        def fails(nodes: list[int]) -> bool:
            some = with_node(np.zeros_like(removed), *nodes)
            return self.trial(some, rounds=2).verdict == "infeasible"

        if is_monotone := self.stand_ins.are_independent:
            removed = with_node(
                np.zeros_like(removed), *minimal_subset(np.flatnonzero(removed).tolist(), fails)
            )
        self._formula.exclude(removed, with_more=is_monotone)
