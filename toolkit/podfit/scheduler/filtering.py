"""The Filter phase: finds the nodes that are feasible for a pod, with arrays where a rule allows it."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints, Mask
from podfit.rules.filters import Filters
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.state import State, Step
from podfit.scheduler.scoring.capacity import Capacity
from podfit.scheduler.scoring.dynamic_resources import rank_score
from podfit.scheduler.scoring.plugin import FeasibleNodes

_UNTRIED, _NO_DEVICES = -2, -1


class NodeFilter:
    """The filter caches results as its state gains steps, so no step of that state may be undone."""

    def __init__(self, state: State) -> None:
        self._state, self._nodes = state, state.snapshot.nodes
        self._filters, self._capacity = state.snapshot.derive(Filters), state.snapshot.derive(Capacity)
        self._eligible: dict[int, Mask] = {}
        self._rank_scores: dict[Hashable, Ints] = {}
        self._steps_seen = len(state.steps)

    def eligible(self, pod: Pod) -> Mask:
        """Returns the nodes that labels, taints and volumes allow, whichever pods come or go."""
        pod_class = self._filters.class_of(pod)
        if pod_class not in self._eligible:
            self._eligible[pod_class] = self._filters.eligible(pod, self._state)
        return self._eligible[pod_class]

    def feasible(self, pod: Pod) -> FeasibleNodes:
        filters, state = self._filters, self._state
        mask, rules = self.eligible(pod).copy(), filters.concerning(pod)
        others = []
        for rule in rules:
            if isinstance(rule, NodeResourcesFit):
                # The scores need these sums anyway.
                for resource in pod.profile.tested_requests:
                    mask &= self._capacity.has_room(pod, resource, self._capacity.used(resource, state))
            elif not (rule.masks_suffice or rule.allocates):
                others.append(rule)
            elif (open_now := rule.open_now(pod, state)) is not None:
                mask &= open_now
        for index in np.flatnonzero(mask).tolist() if others else ():
            mask[index] = all(rule.passes(pod, self._nodes[index], state) for rule in others)
        for index, nominees in state.nominees.items():
            if nominees and mask[index]:
                mask[index] = filters.admit(pod, self._nodes[index], state) is not None
        nodes = np.flatnonzero(mask)
        if filters.devices not in rules:
            return FeasibleNodes(nodes, np.zeros_like(nodes))
        rank_scores = (
            np.full_like(nodes, _NO_DEVICES) if filters.error(pod) else self._rank_scores_on(pod, nodes)
        )
        return FeasibleNodes(nodes[rank_scores >= 0], rank_scores[rank_scores >= 0])

    def _rank_scores_on(self, pod: Pod, nodes: Ints) -> Ints:
        """Returns each node's rank score. It is cached for equal claims until the node's devices change."""
        devices = self._filters.devices
        for step in self._state.steps[self._steps_seen :]:
            self._forget(step)
        self._steps_seen = len(self._state.steps)
        key = (devices.signature(pod), devices.matcher.backed_requests(pod))
        rank_scores = self._rank_scores.get(key)
        if rank_scores is None:
            rank_scores = np.full(len(self._nodes), _UNTRIED, dtype=np.int64)
            if not any(map(devices.is_shared, pod.claims)):
                self._rank_scores[key] = rank_scores
        for index in nodes[rank_scores[nodes] == _UNTRIED].tolist():
            tick()
            picks = devices.allocate(pod, self._nodes[index], self._state)
            rank_scores[index] = _NO_DEVICES if picks is None else rank_score(pod, picks)
        return rank_scores[nodes]

    def _forget(self, step: Step) -> None:
        """Drops the cached scores that the step may change. A node that had too few devices still has too few."""
        pools = {(pick.device.driver, pick.device.pool) for pick in step.picks}
        for index in {index for pool in pools for index in self._reach[pool]}:
            for rank_scores in self._rank_scores.values():
                if rank_scores[index] >= 0:
                    rank_scores[index] = _UNTRIED

    @cached_property
    def _reach(self) -> dict[tuple[str, str], set[int]]:
        """The nodes that can reach each pool. The unit is a pool, since its devices may share counters."""
        reach: dict[tuple[str, str], set[int]] = defaultdict(set)
        for device in self._filters.devices.matcher.inventory.devices:
            reach[device.driver, device.pool] |= device.nodes
        return reach
