"""NodeResourcesFit: the emptiest node, the fullest, or the one that a curve over utilisation likes best."""

from functools import cache
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from podfit.model import api
from podfit.model.api.scheduler import ShapePoint
from podfit.model.caching import cached_method
from podfit.model.profile import Profile
from podfit.model.quantity import CEILING
from podfit.model.requests import container_requests, pod_requests, with_resources
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Ints, Measure
from podfit.rules.state import State
from podfit.scheduler.scoring.capacity import Capacity
from podfit.scheduler.scoring.plugin import (
    MAX_NODE_SCORE,
    FeasibleNodes,
    Scorer,
    Scoring,
    is_scored,
    weighted,
)

_TYPES = {"least-allocated": "LeastAllocated", "most-allocated": "MostAllocated"}
_ASSUMED = {"cpu": "100m", "memory": "200Mi"}
"""The requests assumed for a container that has none, so that such pods do not all go to one node."""


class ResourcesFitScore(Scorer):
    name, column = "NodeResourcesFit", "resources"

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        super().__init__(snapshot, scoring)
        self._capacity = snapshot.derive(Capacity)
        self._asked, self._curve = cache(_asked), cache(_curve)

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints:
        points, weights = np.zeros_like(feasible.nodes), np.zeros_like(feasible.nodes)
        own = pod.profile.scheduler.args(self.name).scoring_strategy
        strategy = _TYPES[self.scoring.strategy] if self.scoring.strategy else own.type
        is_curve = strategy == "RequestedToCapacityRatio"
        for resource, weight in self.scoring.resources or weighted(own.resources):
            asked = self._asked(pod.profile, resource, is_resident=False)
            if not is_scored(resource, asked):
                continue
            allocatable = self._capacity.allocatable(resource)[feasible.nodes]
            used = state.tally(self._measure(resource), self.census.each_node).counts[feasible.nodes]
            taken = np.minimum(used + asked, allocatable)
            part = allocatable - taken if strategy == "LeastAllocated" else taken
            score, counts = part * MAX_NODE_SCORE // np.maximum(allocatable, 1), allocatable > 0
            if is_curve:
                score = self._curve(own.requested_to_capacity_ratio.shape)[score]
                counts &= score > 0
            points += weight * score * counts
            weights += weight * counts
        # Only the curve's mean is rounded to the nearest.
        return np.asarray((2 * points + weights * is_curve) // np.maximum(2 * weights, 1))

    @cached_method
    def _measure(self, resource: str) -> Measure:
        return self.census.by_profile(
            f"{resource} as scored", lambda profile: self._asked(profile, resource, is_resident=True)
        )


def _curve(shape: tuple[ShapePoint, ...]) -> Ints:
    """Returns the score for each utilisation from 0 to 100. A shape's own scores go up to 10."""
    curve = np.full(101, 10 * shape[0].score, dtype=np.int64)
    for left, right in pairwise(shape):
        width = right.utilization - left.utilization
        rise = 10 * (right.score - left.score) * np.minimum(np.arange(101 - left.utilization), width) / width
        curve[left.utilization :] = 10 * left.score + np.trunc(rise)
    return curve


def _asked(profile: Profile, resource: str, *, is_resident: bool) -> int:
    """Returns the request as this plugin counts it. It reads pod-level resources only for pods already placed."""
    spec, real = profile.spec, profile.requests.get(resource, 0)
    named = [resource in container_requests(each) for each in spec.containers + spec.init_containers]
    if resource not in _ASSUMED or (all(named) and not spec.resources):
        return min(real, CEILING)
    if is_resident and spec.resources and (level := spec.resources.requests | spec.resources.limits):
        return min(real, CEILING) if resource in level or any(named) else _with_assumed(spec, resource)
    return max(_with_assumed(spec, resource), min(real, CEILING) * is_resident)


def _with_assumed(spec: api.PodSpec, resource: str) -> int:
    assumed = {resource: _ASSUMED[resource]}
    spec = with_resources(spec, lambda container: api.Resources({**assumed, **container_requests(container)}))
    return min(pod_requests(replace(spec, resources=None)).get(resource, 0), CEILING)
