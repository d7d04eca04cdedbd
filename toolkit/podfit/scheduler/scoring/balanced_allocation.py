"""NodeResourcesBalancedAllocation: cpu and memory should fill up at the same pace."""

import numpy as np

from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.state import State
from podfit.scheduler.scoring.capacity import CEILING, Capacity
from podfit.scheduler.scoring.plugin import TOP_SCORE, Field, Scorer

SCORES_THE_CHANGE = (1, 36)
"""Earlier releases score the balance that results, and later ones how much the pod improves it."""

_RESOURCES = ("cpu", "memory")


class BalancedAllocation(Scorer):
    name, column, weight = "NodeResourcesBalancedAllocation", "balance", 1

    def scores(self, pod: Pod, field: Field, state: State) -> Ints | int:
        asked = np.array([[min(pod.profile.requests.get(resource, 0), CEILING)] for resource in _RESOURCES])
        if not asked.any():
            return 0
        capacity = self.snapshot.derive(Capacity)
        whole = np.array([capacity.whole(resource)[field.nodes] for resource in _RESOURCES])
        used = np.array([capacity.used(resource, state)[field.nodes] for resource in _RESOURCES])
        after = _balance(used + asked, whole)
        if self.scoring.is_before(SCORES_THE_CHANGE):
            return after
        half = TOP_SCORE // 2
        return half + (half + after - _balance(used, whole)) // 2


def _balance(used: Ints, whole: Ints) -> Ints:
    """A node that lacks one of the two is in balance."""
    cpu, memory = np.minimum(used / np.maximum(whole, 1), 1)
    deviation = np.abs((cpu - memory) / 2) * whole.all(axis=0)
    return np.asarray((1 - deviation) * TOP_SCORE, dtype=np.int64)
