"""Restarting a group costs far more than moving a pod, so a restart should save something that nothing else does."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from podfit.edits.restarts import Restart, restarts
from podfit.model.snapshot import Snapshot
from podfit.questions.consolidate.edit_space import KeepingSpace
from podfit.questions.consolidate.goal import Goal
from podfit.questions.consolidate.heuristics import Search
from podfit.solve.core.effort import Share, attempt
from podfit.solve.optimize.driver import Optimizer

_ROUNDS = 3


class Sparing:
    """Searches with the nodes of some groups kept, and offers what it finds to the main search."""

    def __init__(
        self, snapshot: Snapshot, goal: Goal, search: Search, space_for: Callable[[Goal], KeepingSpace]
    ) -> None:
        self._snapshot, self._goal, self._search, self._space_for = snapshot, goal, search, space_for
        self._groups = restarts(snapshot, snapshot.pods.values())
        self._tried = {goal.free.tobytes()}

    def spare_all(self) -> None:
        self._spare(self._groups)

    def spare_more(self) -> None:
        """Tries to save as much without each restart of the incumbent, the largest first."""
        for group in sorted(self._groups, key=lambda each: (-each.gpus, -len(each.pods))):
            leaving = {pod.name for pod in self._search.result.required} if self._search.result else set()
            if any(pod.name in leaving for pod in group.pods):
                untouched = (
                    each for each in self._groups if not any(pod.name in leaving for pod in each.pods)
                )
                self._spare([group, *untouched], at_least=self._goal.total - self._search.cost)

    def _spare(self, groups: Iterable[Restart], at_least: int = 1) -> None:
        free, nodes = self._goal.free.copy(), self._snapshot.node_by_name
        homes = (nodes.get(pod.node or "") for each in groups for pod in each.pods)
        free[[node.index for node in homes if node]] = False
        if free.tobytes() in self._tried or self._goal.value(free) < at_least:
            return
        self._tried.add(free.tobytes())
        with attempt(Share.ASIDE):
            narrow = replace(self._goal, free=free, gain=self._goal.gain * free)
            space = self._space_for(narrow)
            search = Optimizer(space)
            search.offer(frozenset(space.costs), None)
            try:
                search.solve(_ROUNDS)
            finally:
                if search.result:
                    self._search.offer(self._goal.kept(narrow.removed(search.best)), search.result)
