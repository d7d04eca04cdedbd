"""The search for replicas that are single pods."""

from collections.abc import Sequence

import numpy as np

from podfit.asking.aside import helpful
from podfit.asking.backlog import Backlog
from podfit.asking.replicas import Replicas
from podfit.devices.needs import MAX_PODS_PER_CLAIM
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.headroom.copies import (
    FEW_PODS,
    MANY_PODS,
    Copies,
    Filled,
    improve_enough,
    is_enough,
    on_empty_nodes,
    replica_search,
)
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried
from podfit.solve.deciding import decide
from podfit.solve.heuristics.greedy import pack

_FEW_OTHERS = 200


class ReplicaSearch:
    """An anytime search: `best` and `bound` hold whenever it stops."""

    def __init__(self, replicas: Replicas, backlog: Backlog, grown: Snapshot, samples: list[Pod]) -> None:
        self._replicas, self._backlog, self.grown, self.samples = replicas, backlog, grown, samples
        if len(self.samples) < 2:
            raise InputError(f"podfit can make no further replicas of {replicas.name}: too many are pending.")
        start = State(self.grown)
        self.best = Filled(start, np.zeros(len(self.grown.nodes), dtype=np.int64))
        self.bound = on_empty_nodes(start, self.samples[-1])
        self._next: Pod | None = None
        self.allowed, self.refusal, self._is_patient = self.bound, "", False

    def search(self, *, is_patient: bool) -> None:
        self._is_patient = is_patient
        start, plan = self.best.state, carried(self._backlog.plan, self.grown)
        self._keep(start, plan, [], self.samples)
        copies = Copies(start, plan, self._optional(self.grown, self.samples), self.samples)
        self.bound = min(self.bound, copies.bound)
        if set(self.samples[-1].claims) & set(self.samples[-2].claims):
            self.bound = min(self.bound, MAX_PODS_PER_CLAIM)
        self.allowed, self.refusal = self._replicas.allowed(self.grown, self.samples, self.bound)
        self.bound = min(self.bound, self.allowed)
        if copies.can_stand_in and self.bound:
            self._fill(copies, 0)
        if self.best.total < self.bound:
            copies.tighten()
            self.bound = min(self.bound, copies.bound)
        # A search with a pod for each replica is far slower, so with very many pods it comes later.
        for level in range(1, 4 if self._size <= MANY_PODS else 7) if copies.can_stand_in else ():
            is_quick = level < 3 and len(plan.placed) <= _FEW_OTHERS
            if not self._is_done or (is_quick and self.best.total < self.bound):
                self._fill(copies, level)
        if not self._is_done:
            self._search_each(copies.plan)

    @property
    def _size(self) -> int:
        return len(self._backlog.plan.placed) + self.bound

    @property
    def _is_done(self) -> bool:
        return is_enough(self.best.total, self.bound, self._size, is_patient=self._is_patient)

    def _fill(self, copies: Copies, level: int) -> None:
        try:
            copies.fill(self.bound, level)
        finally:
            self.best, self._next = copies.best, self.samples[-1]

    def _optional(self, snapshot: Snapshot, new: Sequence[Pod]) -> list[Pod]:
        return helpful(snapshot, self._backlog.pods, [*self._backlog.plan.placed, *new])

    def _search_each(self, others: Plan) -> None:
        """Searches with a pod for each replica. It makes one more than the bound, to explain why that one fails."""
        snapshot, made = self._replicas.grown(min(self.bound + 1, self._replicas.most))
        start, plan, new = State(snapshot), carried(self._backlog.plan, snapshot), made[: self.bound]
        kept, optional, is_new = plan.placed, self._optional(snapshot, new), set(new).__contains__
        search = replica_search(start, plan, optional, new)
        problem = search.problem
        try:
            search.offer(pack(problem, search.scores, after=carried(others, snapshot, problem.class_of)))
            improve_enough(search, is_patient=self._is_patient)
        finally:
            self.bound = min(self.bound, search.bounds[1]) if len(new) == self.bound else self.bound
            placed = list(filter(is_new, search.best.placed))
            if is_in_order := _classes_of(problem, placed) == _classes_of(problem, new[: len(placed)]):
                self._keep(start, search.best, placed, made)
        if not is_in_order:
            rounds = None if self._size <= FEW_PODS or self._is_patient else 2
            self._search_in_order(start, [*kept], optional, made, rounds)

    def _search_in_order(
        self,
        start: State,
        kept: Sequence[Pod],
        optional: Sequence[Pod],
        made: Sequence[Pod],
        rounds: int | None,
    ) -> None:
        """Searches for replicas that differ, which come in order. A prefix that later ones cannot help is a bound."""
        low, high = self.best.total, self.bound
        while low < high:
            middle = (low + high + 1) // 2
            helpers = [*optional, *made[middle : self.bound]]
            verdict = decide(start, [*kept, *made[:middle]], optional=helpers, rounds=rounds).verdict
            low, high = (middle, high) if verdict == "feasible" else (low, middle - 1)
            self.bound = high if verdict == "infeasible" else self.bound
        for count in range(high, self.best.total, -1):
            verdict, plan = decide(start, [*kept, *made[:count]], optional=optional, rounds=rounds)
            if plan:
                self._keep(start, plan, made[:count], made)
                return
            self.bound -= verdict == "infeasible" and count == self.bound

    def _keep(self, start: State, plan: Plan, placed: Sequence[Pod], made: Sequence[Pod]) -> None:
        if len(placed) > self.best.total or self._next is None:
            nodes = [node.index for pod in placed if (node := plan.placed[pod].node)]
            counts = np.bincount(np.array(nodes, dtype=np.int64), minlength=len(start.snapshot.nodes))
            self.best = Filled(start.after(plan.steps), counts)
            self._next = next((pod for pod in made if pod not in plan.placed), None)

    @property
    def next_pods(self) -> Sequence[Pod]:
        return [self._next] if self._next else []


def _classes_of(problem: Problem, pods: Sequence[Pod]) -> list[int]:
    return sorted(problem.class_of[pod] for pod in pods)
