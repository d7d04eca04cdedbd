"""Rounds the relaxation to a set of nodes whose pods seem to fit elsewhere, and looks for larger such sets."""

import numpy as np

from podfit.model.clock import tick
from podfit.questions.consolidate.goal import Goal, with_node
from podfit.rules.census import Ints
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.assignment import Assignment
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.optimize.relaxation import Advice

_EJECTIONS_FOR_A_POD = 3


class Rounding(Assignment):
    """An assignment that follows the advice. Its methods stop at the `bound`, and try longer with more `effort`."""

    def __init__(self, capacity: Capacity, goal: Goal, advice: Advice, seed: int) -> None:
        super().__init__(capacity, seed=seed)
        self._goal, self._advice = goal, advice
        self.base = self.base * 0.2 + advice.worth / max(advice.worth.max(initial=0), 1e-9)
        self._waste, self._guide = (np.pad(each, ((0, 0), (0, 1))) for each in (advice.waste, advice.cells))

    @property
    def value(self) -> int:
        return self._goal.value(self.closed)

    def costs(self, pod_class: int, nodes: Ints) -> Floats:
        by_group = 20 * self._waste[pod_class] - 6 * (self._guide[pod_class] > 0.5)
        return np.asarray(by_group[self._advice.groups.domains[nodes]])

    def ejection_costs(self, pod_class: int, nodes: Ints) -> Floats:
        return np.asarray(self._waste[pod_class][self._advice.groups.domains[nodes]])

    def _take(self, pod: int, node: int, sign: int) -> None:
        super()._take(pod, node, sign)
        self._guide[self._classes[pod], self._advice.groups.domain_of[node]] -= sign

    def start(self, effort: float) -> bool:
        """Removes what the advice mostly removes, and keeps nodes until every pod has a place, if that can be."""
        advice, capacity = self._advice, self.capacity
        order = np.lexsort((-advice.merit, -advice.switched.round(3)))
        self.close(self._goal.allowed_of(order[advice.switched[order] > 0.5].tolist()))
        self.settle(_EJECTIONS_FOR_A_POD * len(self.pool) * effort)
        while self.pool:
            pod_class = self._classes[self.hardest]
            homes = capacity.home[capacity.pod_class == pod_class]
            helping = with_node(capacity.most[pod_class] > 0, *homes[homes >= 0]) & self.closed
            if not helping.any() and not (helping := self.closed).any():
                return False
            self.reopen([int(np.where(helping, advice.merit + 0.05 * advice.switched, np.inf).argmin())])
            self.settle(self._ejections(effort))
        return True

    def shake(self, advice: Advice, bound: int, effort: int) -> None:
        """Puts a few doubtful nodes back and removes others, again and again, wherever that loses nothing."""
        for _ in range(4 * effort):
            if not self.closed.any() or (value := self.value) >= bound:
                break
            noise = self._random.normal(0, self._random.choice([0.02, 0.1, 0.4]), len(self.closed))
            merit, before, removed = advice.merit + noise, self.checkpoint(), np.flatnonzero(self.closed)
            doubtful = removed[np.argsort(merit[removed])[: self._random.integers(1, 4)]]
            merit[doubtful] -= 0.2
            self.reopen(doubtful.tolist())
            if self.settle(self._ejections(1)):
                self.grow(advice._replace(merit=merit), bound, min(effort, 3), patience=6)
            if self.pool or self.value < value:
                self.restore(before)

    def grow(self, advice: Advice, bound: int, effort: float, patience: float) -> None:
        """Removes further nodes by their merit, until so many in a row have failed or the advice's cut refutes all."""
        is_open, failures = self._goal.open_to(self.closed), 0
        for node in np.argsort(-advice.merit, kind="stable").tolist():
            tick()
            if failures >= patience or self.value >= bound:
                break
            if is_open[node] and not advice.refutes(with_node(self.closed, node)):
                failures = 0 if self.try_closing([node], self._ejections(effort)) else failures + 1
                is_open = is_open if failures else self._goal.open_to(self.closed)

    def _ejections(self, effort: float) -> float:
        return min(len(self.capacity.pods) * 2, 100) * effort
