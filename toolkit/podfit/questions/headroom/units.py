"""The search for units that are groups, such as a LeaderWorkerSet's replicas, or that join one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from podfit.asking.aside import helpful
from podfit.asking.backlog import Backlog
from podfit.asking.replicas import Replicas
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.headroom.copies import (
    FEW_PODS,
    MANY_PODS,
    Filled,
    improve_enough,
    on_empty_nodes,
    replica_search,
)
from podfit.rules.census import Ints
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried, replayed
from podfit.solve.deciding import decide

_FIRST_UNITS, _GROWTH = 8, 4


class UnitSearch:
    """An anytime search that makes more and more units until some are left over. Units start in their order."""

    def __init__(self, replicas: Replicas, backlog: Backlog, grown: Snapshot, samples: list[Pod]) -> None:
        self._replicas, self._backlog = replicas, backlog
        self.grown, self.samples = grown, samples[: replicas.unit_size]
        start, nothing = State(self.grown), np.zeros(len(self.grown.nodes), dtype=np.int64)
        self.best = Filled(start, nothing)
        """It counts each unit on the node of its first pod."""
        self.pods: Ints = nothing
        """The number of new pods on each node."""
        sizes = Counter(frozenset(pod.profile.requests.items()) for pod in self.samples)
        self.bound = min(
            on_empty_nodes(start, pod) // sizes[frozenset(pod.profile.requests.items())]
            for pod in self.samples
        )
        self.next_pods: Sequence[Pod] = self.samples
        self.allowed, self.refusal = self.bound, ""

    def search(self, *, is_patient: bool) -> None:
        size, count = self._replicas.unit_size, _FIRST_UNITS
        most = self._replicas.most // size
        while True:
            made = min(count, self.bound + 1, most)
            is_monotone = self._search_among(made, is_patient=is_patient)
            if self.bound < made or made == most:
                return
            is_stuck = self.best.total < made
            if is_stuck and not is_patient and (is_monotone or self.bound * size > MANY_PODS):
                return
            count = self.bound + 1 if is_stuck and not is_monotone else count * _GROWTH

    def _search_among(self, count: int, *, is_patient: bool) -> bool:
        """Searches the first `count` units. Returns whether a unit can never help pods outside itself."""
        snapshot, units = self._replicas.units(count)
        start, plan, size = State(snapshot), carried(self._backlog.plan, snapshot), self._replicas.unit_size
        made = [pod for unit in units for pod in unit]
        allowed, refusal = self._replicas.allowed(snapshot, made, len(made) - 1)
        if refusal:
            self.allowed, self.refusal = allowed // size, refusal
            self.bound = min(self.bound, self.allowed)
        unit_of = {pod: number for number, unit in enumerate(units[: self.bound]) for pod in unit}
        kept = plan.placed
        optional = helpful(snapshot, self._backlog.pods, [*kept, *unit_of])
        search = replica_search(start, plan, optional, unit_of)
        problem = search.problem
        is_monotone = all(
            problem.classes[other][0] not in unit_of or _are_in_one_unit(problem, unit_of, [watcher, other])
            for watcher, others in problem.watched.items()
            for other in others
        )
        rounds = None if len(problem.class_of) <= FEW_PODS or is_patient else 1

        try:
            improve_enough(search, is_patient=is_patient)
        finally:
            # What these units cannot do, more of them can only if a later one may help an earlier one.
            if (bound := search.bounds[1] // size) < len(units) and (is_monotone or self.bound <= len(units)):
                self.bound = min(self.bound, bound)
            self._keep(start, search.best, units)
        for wanted in range(search.values[1] // size, self.best.total, -1):
            required = [*kept, *made[: wanted * size]]
            verdict, found = decide(start, required, optional=optional, rounds=rounds)
            if found:
                self._keep(start, found, units)
                break
            self.bound -= verdict == "infeasible" and wanted == self.bound
        return is_monotone

    def _keep(self, start: State, plan: Plan, units: Sequence[Sequence[Pod]]) -> None:
        """Keeps the first units that the plan places, if they hold without the later ones."""
        count = next((n for n, unit in enumerate(units) if unit[0] not in plan.placed), len(units))
        later = {pod for unit in units[count:] for pod in unit}
        steps = [step for step in plan.steps if step.pod not in later]
        if count >= self.best.total and (len(steps) == len(plan.steps) or replayed(steps, start)):
            nodes = np.array(
                [[node.index for pod in unit if (node := plan.placed[pod].node)] for unit in units[:count]],
                dtype=np.int64,
            ).reshape(count, self._replicas.unit_size)
            self.best = Filled(start.after(steps), np.bincount(nodes[:, 0], minlength=len(self.pods)))
            self.pods = np.bincount(nodes.ravel(), minlength=len(self.pods))
            self.next_pods = units[count] if count < len(units) else ()


def _are_in_one_unit(problem: Problem, unit_of: dict[Pod, int], classes: Sequence[int]) -> bool:
    return len({unit_of.get(pod) for pod_class in classes for pod in problem.classes[pod_class]}) == 1
