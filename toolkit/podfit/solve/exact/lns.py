"""Large neighbourhood search (LNS; Shaw, 1998): a few nodes, with their pods taken off, as a small problem."""

from collections.abc import Sequence

import numpy as np

from podfit.model.snapshot import Pod
from podfit.rules.census import Mask
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Floor, Score

_MOST_UNPLACED = 24


class Neighbourhood:
    """The nodes around a pod that is unplaced, or that costs more than it might by the last of the `scores`."""

    def __init__(self, whole: Problem, plan: Plan, scores: Sequence[Score], width: int, seed: int) -> None:
        self._whole, self._plan, self._random = whole, plan, np.random.default_rng(seed)
        self._left = whole.sizes - whole.counts(plan)
        pod_class, nodes = self._focus(scores[-1], width)
        state, freed = self._without(nodes)
        self._kept = tuple(state.steps[len(whole.start.steps) :])
        pods = [*(step.pod for step in freed), *self._unplaced_pods(pod_class, nodes, scores)]
        self.problem = Problem(state, pods, nodes=nodes, tag=whole.class_of.get)
        classes = [whole.class_of[pod] for pod in self.problem.batch.pods]
        self.scores = [score.for_classes(classes) for score in scores]
        before = Plan(tuple(freed))
        self.floors = [Floor(score, score.of(self.problem, before)) for score in self.scores]
        """The scores that the pods had earned before they were taken off."""

    def _focus(self, score: Score, width: int) -> tuple[int, Mask]:
        whole, random = self._whole, self._random
        nodes = np.zeros(whole.most.shape[1], dtype=np.bool_)
        least = score.least_costs(whole).tolist()
        steps = list(self._plan.placed.values())
        costly = [s for s in steps if score.cost_of(whole, s) > least[whole.class_of[s.pod]]]
        needy = np.flatnonzero((self._left > whole.sizes - whole.ceilings) & (score.worth > 0))
        if costly and (step := costly[random.integers(len(costly))]).node:
            pod_class, nodes[step.node.index] = whole.class_of[step.pod], True
        else:
            pod_class = int(random.choice(needy if len(needy) else len(whole.classes)))
        assignment = whole.assignment(self._plan)
        appeal = self._free_room(assignment) + 0.02
        suits = (whole.most[pod_class] > 0) * (
            1 if score.cost is None else 0.05 + (score.cost[pod_class] <= least[pod_class])
        )
        self._draw(nodes, appeal * suits, (width + 1) // 2)
        # The other nodes are where the pods that make way might go.
        movers = [pod_class, *np.flatnonzero(assignment[:, nodes].any(axis=1)).tolist()]
        self._draw(
            nodes,
            appeal * (0.01 * whole.most.any(axis=0) + (whole.most[movers] > 0).mean(axis=0)),
            width // 2,
        )
        return pod_class, nodes

    def _free_room(self, assignment: np.ndarray) -> np.ndarray:
        limits = self._whole.limits
        used = np.take_along_axis(limits.demand.T.astype(float) @ assignment, limits.limit_at, axis=0)
        return np.asarray((np.maximum(limits.room - used, 0) * limits.unit).sum(axis=0))

    def _draw(self, nodes: Mask, weights: np.ndarray, count: int) -> None:
        weights = weights * ~nodes
        if count := min(count, int(np.count_nonzero(weights))):
            nodes[self._random.choice(len(nodes), count, replace=False, p=weights / weights.sum())] = True

    def _without(self, nodes: Mask) -> tuple[State, list[Step]]:
        """Takes the pods off these nodes. Pods that depended on them come off too, and their nodes join `nodes`."""
        whole, freed = self._whole, []
        state, ordered = whole.start.after(lifted=self._plan.lifted), whole.ordered_classes
        for step in self._plan.steps:
            if step.node is not None and nodes[step.node.index]:
                freed.append(step)
            elif not (freed and (step.node is None or whole.class_of[step.pod] in ordered)):
                state.take(step)
            elif whole.filters.replay([step], state) and step.node is not None:
                freed.append(step)
        nodes[[step.node.index for step in freed if step.node]] = True
        return state, freed

    def _unplaced_pods(self, first: int, nodes: Mask, scores: Sequence[Score]) -> list[Pod]:
        whole, pods = self._whole, list[Pod]()
        room = whole.most[:, nodes].sum(axis=1)
        useful = np.any([score.worth > 0 for score in scores], axis=0)
        useful[list(whole.ordered_classes)] = True
        others = self._random.permutation(np.flatnonzero((self._left > 0) & (room > 0) & useful)).tolist()
        gang_of = {pod_class: gang.classes for gang in reversed(whole.gangs) for pod_class in gang.classes}
        seen: set[int] = set()
        for pod_class in (first, *others):
            if pod_class not in seen and len(pods) < _MOST_UNPLACED:
                seen.update(gang_of.get(pod_class, [pod_class]))
                waiting = [
                    p
                    for k in gang_of.get(pod_class, [pod_class])
                    for p in whole.classes[k]
                    if p not in self._plan.placed
                ]
                pods += (
                    waiting if pod_class in gang_of else waiting[: min(room[pod_class], _MOST_UNPLACED // 3)]
                )
        return list(dict.fromkeys(pods))

    def joined(self, part: Plan) -> Plan:
        """Returns the whole plan, with `part` as the neighbourhood's placement."""
        return Plan(self._kept + part.steps, self._plan.lifted)
