"""NodeResourcesBalancedAllocation: resources, by default cpu and memory, should fill up at the same pace."""

import numpy as np

from podfit.model.quantity import CEILING
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.state import State
from podfit.scheduler.scoring.capacity import Capacity
from podfit.scheduler.scoring.plugin import MAX_NODE_SCORE, FeasibleNodes, Scorer, is_scored, weighted

SCORES_THE_CHANGE = (1, 36)
"""Earlier releases score the balance that results, and later ones how much the pod improves it."""


class BalancedAllocationScore(Scorer):
    name, column = "NodeResourcesBalancedAllocation", "balance"

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        requests, named = pod.profile.requests, weighted(pod.profile.scheduler.args(self.name).resources)
        resources = [name for name, _ in named if is_scored(name, requests.get(name, 0))]
        asked = np.array([[min(requests.get(resource, 0), CEILING)] for resource in resources])
        if not asked.any():
            return 0
        capacity = self.snapshot.derive(Capacity)
        allocatable = np.array([capacity.allocatable(resource)[feasible.nodes] for resource in resources])
        used = np.array([capacity.used(resource, state)[feasible.nodes] for resource in resources])
        after = _balance(used + asked, allocatable)
        if self.scoring.is_before(SCORES_THE_CHANGE):
            return after
        half = MAX_NODE_SCORE // 2
        return half + (half + after - _balance(used, allocatable)) // 2


def _balance(used: Ints, allocatable: Ints) -> Ints:
    """Scores how evenly each node's resources are used, among those that it has."""
    has = allocatable > 0
    shares, count = np.minimum(used / np.maximum(allocatable, 1), 1) * has, has.sum(axis=0)
    # Upstream's shortcut for two resources rounds differently from the standard deviation.
    deviation = (shares.max(axis=0) - shares.min(axis=0, where=has, initial=1)) / 2 * (count == 2)
    if len(shares) > 2:
        gaps = (shares - shares.sum(axis=0) / np.maximum(count, 1)) * has
        deviation += np.sqrt((gaps * gaps).sum(axis=0) / np.maximum(count, 1)) * (count > 2)
    return np.asarray((1 - deviation) * MAX_NODE_SCORE, dtype=np.int64)
