"""Karpenter's method: sort the candidates by what their going disrupts, and search for a prefix that can go."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.model.clock import paced
from podfit.model.snapshot import Pod
from podfit.questions.consolidate.edit_space import KeepingSpace
from podfit.questions.consolidate.goal import with_node
from podfit.questions.consolidate.heuristics import Search, try_removing
from podfit.questions.consolidate.preferences import would_launch
from podfit.rules.census import Mask
from podfit.solve.core.effort import Share, attempt
from podfit.solve.displacement.assignment import Assignment
from podfit.workloads.autoscalers import objection

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_FEW_PODS = 200


class Baseline(NamedTuple):
    removed: Mask
    is_whole: bool
    """False if its share of the time ran out."""


def follow_karpenter(search: Search, space: KeepingSpace) -> Baseline:
    """Returns what Karpenter's method removes, which it also offers to the search."""
    goal, stand_ins, found = space.goal, space.stand_ins, [np.zeros_like(space.goal.free)]
    leaving = [[pod for pod in pods if pod in stand_ins.of] for pods in stand_ins.before.residents]
    nodes = stand_ins.before.nodes
    objections = {node: objection(stand_ins.before, nodes[node]) for node in paced(space.costs)}
    candidates = [node for node, found in objections.items() if not found or found.autoscaler != "Karpenter"]
    order = sorted(candidates, key=lambda node: (bool(leaving[node]), _disruption_cost(leaving[node])))

    def can_go(length: int) -> bool:
        removed = with_node(np.zeros_like(goal.free), *order[:length])
        if goal.exceeded(removed):
            return False
        hint, is_few = {}, sum(len(leaving[node]) for node in order[:length]) <= _FEW_PODS
        if not is_few:
            assignment = Assignment(space.guide)
            assignment.close(order[:length])
            if not assignment.settle(0, gives_up=True):
                return False
            hint = assignment.hint
        if try_removing(search, goal, removed, 2 * is_few, hint).verdict != "feasible":
            return False
        if would_launch(stand_ins.before, [nodes[node] for node in order[:length]]):
            return False
        found.append(removed)
        return True

    with attempt(Share.ATTEMPT):
        search_prefixes(len(order), sum(not leaving[node] for node in order), can_go)
        return Baseline(found[-1], is_whole=True)
    return Baseline(found[-1], is_whole=False)


def _disruption_cost(pods: Sequence[Pod]) -> float:
    """Returns about one for each pod, and more for a high priority or deletion cost."""
    total = 0.0
    for pod in pods:
        cost = 1 + pod.profile.priority / 2**25
        with suppress(ValueError, OverflowError):
            cost += int(pod.source.metadata.annotations.get(_DELETION_COST, "0")) / 2**27
        total += min(max(cost, -10), 10)
    return total


def search_prefixes(length: int, empty: int, can_go: Callable[[int], bool]) -> None:
    """Bisects for the longest prefix that can go. As in Karpenter, the `empty` first candidates are tried first."""
    least, most = (empty + 1, length) if not empty or can_go(empty) else (1, empty - 1)
    while least <= most:
        middle = (least + most) // 2
        least, most = (middle + 1, most) if can_go(middle) else (least, middle - 1)
