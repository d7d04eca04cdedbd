"""Sets of nodes that the capacity alone would let go."""

import numpy as np

from podfit.model.clock import tick
from podfit.questions.consolidate.goal import Goal, with_node
from podfit.questions.consolidate.local_search import Seating
from podfit.questions.consolidate.program import Advice, Cut
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity

_EJECTIONS_FOR_A_POD = 3


class Proposer:
    """`effort` multiplies how long it tries. It stops at the `bound`, and skips what the `cut` rules out."""

    def __init__(self, capacity: Capacity, goal: Goal, cut: Cut | None) -> None:
        self._capacity, self._goal, self._cut = capacity, goal, cut
        self._random = np.random.default_rng(0)

    def rounded(self, advice: Advice, bound: int, effort: int) -> Seating | None:
        """Removes what the advice mostly removes, keeps nodes until every pod has a place, and then tries others."""
        goal, seating = self._goal, Seating(self._capacity, advice, seed=effort)
        order = np.lexsort((-advice.merit, -advice.removed.round(3)))
        seating.remove(goal.allowed_of(order[advice.removed[order] > 0.5].tolist()))
        merit = advice.merit + 0.05 * advice.removed
        seating.settle(_EJECTIONS_FOR_A_POD * len(seating.pool) * effort)
        while seating.pool:
            if not (havens := seating.havens()).any() and not (havens := seating.removed).any():
                return None
            seating.keep(int(np.where(havens, merit, np.inf).argmin()))
            seating.settle(self._ejections(effort) // len(seating.pool or [0]))
        return self._grown(seating, merit, bound, effort, patience=10 * effort)

    def shaken(self, seating: Seating, advice: Advice, bound: int, effort: int) -> Seating:
        """Puts a few doubtful nodes back and removes others, again and again, wherever that loses nothing."""
        goal = self._goal
        for _ in range(4 * effort):
            if not seating.removed.any() or goal.value(seating.removed) >= bound:
                break
            merit = advice.merit + self._random.normal(
                0, self._random.choice([0.02, 0.1, 0.4]), len(goal.gain)
            )
            other, removed = seating.fork(), np.flatnonzero(seating.removed)
            for node in removed[np.argsort(merit[removed])[: self._random.integers(1, 4)]].tolist():
                other.keep(node)
                merit[node] -= 0.2
            other = self._grown(other, merit, bound, min(effort, 3), patience=6)
            if goal.value(other.removed) >= goal.value(seating.removed):
                seating = other
        return seating

    def _ejections(self, effort: int) -> int:
        return min(len(self._capacity.pods) * 2, 100) * effort

    def _grown(self, seating: Seating, merit: Floats, bound: int, effort: int, patience: int) -> Seating:
        is_open, failures = self._goal.open_to(seating.removed), 0
        for node in np.argsort(-merit, kind="stable").tolist():
            tick()
            if failures >= patience or self._goal.value(seating.removed) >= bound:
                break
            if not is_open[node] or (self._cut and self._cut.refutes(with_node(seating.removed, node))):
                continue
            other = seating.fork()
            other.remove([node])
            if other.settle(self._ejections(effort)):
                seating, failures, is_open = other, 0, self._goal.open_to(other.removed)
            else:
                failures += 1
        return seating
