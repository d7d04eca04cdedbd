"""The edit space of `consolidate`: which nodes to keep.

Removing a node can help another to go, by taking away a spread domain or a rival, or by restarting a group. So
keeping a node is monotone only where no rule reads other nodes.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from podfit.edits.draining import removed
from podfit.edits.restarts import displaced, restarts
from podfit.questions.consolidate.goal import Goal
from podfit.questions.consolidate.heuristics import Heuristics, Search
from podfit.questions.consolidate.master import RemovalMaster
from podfit.solve.core.effort import steps_at
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.oracle import Displacement, place_again
from podfit.solve.displacement.stand_ins import StandIns
from podfit.solve.displacement.symmetry import Symmetry
from podfit.solve.optimize.edit_space import EditSpace, Verified
from podfit.workloads.resolve import resolve

_SMALL, _LARGEST = 600, 50_000
"""The variables of a master that is worth trying in the first round, and in any round."""


class KeepingSpace(EditSpace[int, Displacement]):
    """An option is the index of a node that stays. The oracle gives a result for infeasible choices too."""

    def __init__(self, stand_ins: StandIns, goal: Goal) -> None:
        super().__init__(goal.costs, [goal.cut(use.tolist(), room) for _, use, room in goal.allowances])
        self.stand_ins, self.goal = stand_ins, goal
        self._heuristics: Heuristics | None = None

    def verify(
        self, choice: frozenset[int], rounds: int, hint: Mapping[str, str] | None
    ) -> Verified[int, Displacement]:
        before = self.stand_ins.before
        nodes = [before.nodes[node] for node in self.costs if node not in choice]
        names = {None, *(node.name for node in nodes)}
        leaving = displaced(before, (pod for pod in self.stand_ins.of if pod.node in names))
        required = [pod for pod in leaving if pod in self.stand_ins.of]
        homes = {pod.name: pod.node for pod in required if pod.node and pod.node not in names}
        hint = {**homes, **(hint or {})}
        found = place_again(resolve(removed(before, nodes), before), required, hint=hint, rounds=rounds)
        return Verified(found.verdict, found)

    def tie_break(self, result: Displacement) -> int:
        """Weighs the disruption. The GPUs and pods that restart count for more than any number of moves."""
        before = self.stand_ins.before
        found = restarts(before, (before.pods[pod.name] for pod in result.required))
        return sum(each.gpus + len(each.pods) for each in found) * len(before.pods) + len(result.required)

    @cached_property
    def monotone(self) -> Collection[int]:
        return self.costs if self.stand_ins.are_independent else ()

    @cached_property
    def symmetry(self) -> Sequence[Sequence[int]]:
        goal = self.goal
        marks = np.vstack([goal.free, goal.gain, *(use for _, use, _ in goal.allowances)]).T
        classes = Symmetry(self.stand_ins, lambda _: None).nodes([mark.tobytes() for mark in marks])
        return [members[::-1] for members in classes.members if members[0] in self.costs]

    def heuristics(self, search: Search) -> Heuristics:
        self._heuristics = self._heuristics or Heuristics(search, self.guide, self.capacity, self.goal)
        return self._heuristics

    def improve(self, search: Search, level: int) -> None:
        heuristics = self.heuristics(search)
        if level:
            heuristics.grow(level - 1)
        heuristics.relax(level)
        heuristics.propose(level, is_small=self.affords_master(level))

    @cached_property
    def master(self) -> RemovalMaster:
        return RemovalMaster(self.capacity, self.goal, self.costs, self.symmetry)

    def affords_master(self, level: int) -> bool:
        return bool(np.count_nonzero(self.capacity.most) <= min(steps_at(level, _SMALL), _LARGEST))

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity(self.stand_ins)

    @cached_property
    def guide(self) -> Capacity:
        """The capacity for heuristics, in which no group restarts."""
        return Capacity(self.stand_ins, restarts=False) if self.stand_ins.restartable else self.capacity
