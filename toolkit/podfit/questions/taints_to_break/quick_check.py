"""A quick way to show that a loss is survived, without editing the cluster. When it fails, the oracle decides.

The evicted pods stop counting, and their stand-ins go through the plain tests. A plan for one target is kept
with what it touches, and plans that touch nothing in common hold together.
"""

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import Device
from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.taints_to_break.targets import Target
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity

_PLANS_FOR_A_TARGET = 4
_NODES_TO_TRY = 12


class Footprint(NamedTuple):
    """What a plan touches. Each field is a set, kept as the bits of a number."""

    places: int
    """The nodes, and the pools that span nodes, where anything changes."""
    reads: int
    """The measures by which its pods count pods on other nodes."""
    writes: int
    """The measures that count its pods."""


class QuickCheck:
    """Only the `counted` pods need a place."""

    def __init__(self, capacity: Capacity, targets: Sequence[Target], counted: Collection[Pod]) -> None:
        self._capacity, self._targets, self._counted = capacity, targets, counted
        self._stand_ins = stand_ins = capacity.stand_ins
        self._filters, self._state = stand_ins.snapshot.derive(Filters), State(stand_ins.snapshot)
        self._bits: dict[Hashable, int] = {node.name: 1 << node.index for node in capacity.nodes}
        measures = (m for pod in counted for m in self._filters.counts_elsewhere(stand_ins.of[pod]))
        self._measures = {measure: 1 << place for place, measure in enumerate(dict.fromkeys(measures))}
        self._writes: dict[Hashable, int] = {}
        self._doubts: dict[int, bool] = {}
        self._plans: list[list[Footprint | None]] = [[] for _ in targets]
        self._uses: Floats = np.zeros(len(capacity.nodes))
        """How often plans have used each node. Spreading them out lets more of them hold together."""
        self._allowed = capacity.most > 0
        self._bulk = capacity.bulk.tolist()

    def survives(self, chosen: Sequence[int]) -> bool:
        return self._compose(chosen) or (len(chosen) > 1 and self._plan(chosen) is not None)

    def survives_everything(self) -> bool:
        """Says whether all targets can be lost, by a plan of which each part holds alone."""
        if not self._counted:
            return True
        return (
            self._stand_ins.are_independent
            and self._plan(range(len(self._targets)), at_home=False) is not None
        )

    def _compose(self, chosen: Sequence[int]) -> bool:
        places = reads = writes = 0
        for number in chosen:
            plans = self._plans[number]
            for attempt in range(_PLANS_FOR_A_TARGET):
                if attempt == len(plans):
                    plans.append(self._plan([number]))
                plan = plans[attempt]
                if plan is None or plan.reads & writes or plan.writes & reads:
                    return False
                if not plan.places & places:
                    places, reads, writes = places | plan.places, reads | plan.reads, writes | plan.writes
                    break
            else:
                return False
        return True

    def _plan(self, chosen: Sequence[int], *, at_home: bool = True) -> Footprint | None:
        """Tries to place the successors, and undoes it. `at_home` lets a pod use the room that the evictions free."""
        targets, state = [self._targets[n] for n in chosen], self._state
        by_name = self._stand_ins.before.node_by_name
        if any(pod.node not in by_name for target in targets for pod in target.evicts):
            return None
        evicted = {pod: by_name[pod.node or ""].index for target in targets for pod in target.evicts}
        needy = [pod for pod in evicted if pod in self._counted]
        if any(map(self._is_doubtful, needy)):
            return None
        penalty = self._uses.copy()
        penalty[[node.index for target in targets for node in target.nodes]] = np.inf
        penalty[[] if at_home else list(evicted.values())] = np.inf
        lost = [target.device for target in targets if target.device]
        for pod, home in evicted.items():
            state.shift(pod, home, -1)
        try:
            if not self._place_all(needy, penalty, {device.id for device in lost}):
                return None
            if not self._groups_start(needy, evicted):
                return None
            used = [step.node.index for step in state.steps if step.node]
            self._uses[used] += 1
            nodes = {*used, *evicted.values(), *(node.index for target in targets for node in target.nodes)}
            devices = [*lost, *(pick.device for step in state.steps for pick in step.picks)]
            return self._footprint(nodes, devices, needy, evicted)
        finally:
            while state.steps:
                state.undo()
            for pod, home in reversed(evicted.items()):
                state.shift(pod, home, +1)

    def _groups_start(self, placed: Sequence[Pod], evicted: Collection[Pod]) -> bool:
        """Says whether the groups of the placed pods have their minimum without the evicted pods that have no place."""
        if not (specs := {spec for pod in placed for spec in pod.groups}):
            return True
        groups = self._filters.groups
        bound = groups.bound_after(self._state.steps)
        bound.subtract(spec for pod in evicted for spec in pod.groups)
        return all(groups.has_started(spec, bound) for spec in specs)

    def _place_all(self, pods: list[Pod], penalty: Floats, lost: set[str]) -> bool:
        """Places the largest pods first. A pod that must wait for others is tried again."""
        capacity, free = self._capacity, self._capacity.limits.room.copy()
        left = sorted(
            map(capacity.number.__getitem__, pods), key=lambda n: -self._bulk[capacity.pod_class.item(n)]
        )
        while left:
            failed = [number for number in left if not self._place(number, free, penalty, lost)]
            if len(failed) == len(left):
                return False
            left = failed
        return True

    def _place(self, number: int, free: Ints, penalty: Floats, lost: set[str]) -> bool:
        tick()
        capacity, state = self._capacity, self._state
        pod_class, home = capacity.pod_class.item(number), capacity.home.item(number)
        pod = self._stand_ins.of[capacity.pods[number]]
        fits = (free[capacity.rows[pod_class]] >= capacity.need(pod_class)).all(axis=0)
        fits &= self._allowed[pod_class]
        fits[home] = True
        for rule in self._filters.concerning(pod):
            if (mask := rule.open_now(pod, state)) is not None:
                fits &= mask
        scores = np.where(fits, penalty, np.inf)
        scores[home] -= 1e9
        for _ in range(_NODES_TO_TRY):
            node = int(scores.argmin())
            if scores[node] == np.inf:
                break
            step = self._filters.admit(pod, capacity.nodes[node], state)
            if step and all(pick.device.id not in lost for pick in step.picks):
                state.take(step)
                free[:, node] -= capacity.load(pod_class, node)
                penalty[node] = -1
                return True
            scores[node] = np.inf
        return False

    def _footprint(
        self,
        nodes: Collection[int],
        devices: Sequence[Device],
        needy: Sequence[Pod],
        evicted: Collection[Pod],
    ) -> Footprint:
        places, reads, writes = sum(1 << node for node in nodes), 0, 0
        for pool in {f"{device.driver}/{device.pool}" for device in devices}:
            place = self._stand_ins.pool_nodes.get(pool) or (pool,)
            places |= self._bits.setdefault(place, 1 << len(self._bits))
        successors = [self._stand_ins.of[pod] for pod in needy]
        for pod in successors:
            for measure in self._filters.counts_elsewhere(pod):
                reads |= self._measures[measure]
        for pod in (*evicted, *successors) if self._measures else ():
            if (key := (self._filters.resident_class_of(pod), pod.state)) not in self._writes:
                self._writes[key] = sum(bit for measure, bit in self._measures.items() if measure.weigh(pod))
            writes |= self._writes[key]
        return Footprint(places, reads, writes)

    def _is_doubtful(self, pod: Pod) -> bool:
        """Says whether the stand-in could pass here, where lost nodes have no taint, and fail after the real edit."""
        stand_in = self._stand_ins.of[pod]
        if (key := self._filters.class_of(stand_in)) not in self._doubts:
            rules = self._filters.concerning(stand_in)
            self._doubts[key] = not all(rule.holds_once_tainted(stand_in, self._remaining) for rule in rules)
        return self._doubts[key] or pod in self._stand_ins.inexact

    @cached_property
    def _remaining(self) -> list[Pod]:
        """One pod of each class that stays on a lost node."""
        residents = self._stand_ins.before.residents
        pods = (
            pod
            for target in self._targets
            for evicted in [set(target.evicts)]
            for node in target.nodes
            for pod in residents[node.index]
            if pod not in evicted
        )
        return list({self._filters.resident_class_of(pod): pod for pod in pods}.values())
