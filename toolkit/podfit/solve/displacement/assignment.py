"""A local search that empties nodes, on a capacity's arrays. The oracle has still to confirm what it finds.

A pod with no place takes that of lighter pods, and a class grows heavier each time that it finds none: the
guided ejection search of Nagata and Bräysy (2009).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity

_NODES_TO_WEIGH = 4


class Checkpoint(NamedTuple):
    closed: Mask
    at: Ints


class Assignment:
    """Nodes that are closed, and a node for each of their pods that has found one. Pods are the capacity's numbers.

    With `homes`, the capacity's room is that without any of its pods, and each pod starts on its node there or, at
    -1, takes no part. Without, closed nodes are removed, and the pods that have no home need a place.
    """

    def __init__(self, capacity: Capacity, homes: Ints | None = None, seed: int = 0) -> None:
        self.capacity, self._random = capacity, np.random.default_rng(seed)
        limits, self._classes = capacity.limits, capacity.pod_class.tolist()
        self.closed: Mask = np.zeros(len(capacity.nodes), dtype=np.bool_)
        self.homes = capacity.home if homes is None else homes
        self.hosted = capacity.by_node(self.homes)
        self.pool = dict.fromkeys(self.hosted[-1] if homes is None else ())
        """The pods that need a place and have none."""
        self.free = limits.room.copy()
        self.base: Floats = capacity.bulk / max(capacity.bulk.max(initial=0), 1e-9) + 0.01
        """The weight with which each class starts. The heaviest pods go first, and are the last to be ejected."""
        self._weight, self._removes = self.base, homes is None
        self._places = capacity.most.copy()
        """How many more pods of each class each node takes, where that is less than its room shows."""
        self._at: Ints = np.full(len(capacity.pods), -1, dtype=np.int64)
        self._load: Ints = np.zeros((len(limits.room), len(capacity.pods)), dtype=np.int64)
        if homes is not None:
            classes, nodes = capacity.pod_class[homes >= 0], homes[homes >= 0]
            np.subtract.at(self.free.T, nodes, limits.demand[classes, limits.limit_at[:, nodes]].T)
            np.subtract.at(self._places, (classes, nodes), 1)
        # The capacity leaves out the rules that read other nodes, so those are asked in this state.
        emptied = capacity.stand_ins.emptied
        self._state, self._filters = State(emptied), emptied.derive(Filters)
        for node, pods in enumerate(self.hosted[:-1]):
            self._count(pods, node, +1)

    @property
    def hint(self) -> dict[str, str]:
        pods, nodes = self.capacity.pods, self.capacity.nodes
        return {pods[pod].name: nodes[node].name for pod, node in enumerate(self._at.tolist()) if node >= 0}

    @property
    def hardest(self) -> int:
        """The pod of the pool that is the heaviest by now."""
        return max(self.pool, key=self._weight_of)

    def costs(self, pod_class: int, nodes: Ints) -> Floats | float:
        """Returns how much worse than its fit each node is for the class. The fit is about 1 for an empty node."""
        return 0.0

    def close(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self.closed[node] = True
            self.pool |= dict.fromkeys(self.hosted[node])
            self._count(self.hosted[node], node, -1)
            for pod in np.flatnonzero(self._at == node).tolist():
                self.move(pod, -1)

    def reopen(self, nodes: Iterable[int]) -> None:
        """Sends the nodes' pods home. The pods that count those, and were placed without them, go to the pool."""
        pods = [pod for node in nodes for pod in self._reopen(node)]
        examples, is_misled = self.capacity.examples, np.zeros(len(self.base), dtype=np.bool_)
        returning = [examples[pod_class] for pod_class in {self._classes[pod] for pod in pods}]
        for pod_class in self.capacity.distant_rules:
            measures = self._filters.counts_elsewhere(examples[pod_class])
            is_misled[pod_class] = any(measure.weigh(pod) for measure in measures for pod in returning)
        for pod in np.flatnonzero(is_misled[self.capacity.pod_class] & (self._at >= 0)).tolist():
            self.move(pod, -1)

    def try_closing(self, nodes: Sequence[int], ejections: float) -> bool:
        """Closes the nodes if all pods then find a place, and else changes nothing. The pool must be empty."""
        before = self.checkpoint()
        self.close(nodes)
        if not (is_settled := self.settle(ejections, gives_up=True)):
            self.restore(before)
        return is_settled

    def checkpoint(self) -> Checkpoint:
        """Returns what `restore` goes back to. The pool must be empty."""
        return Checkpoint(self.closed.copy(), self._at.copy())

    def restore(self, checkpoint: Checkpoint) -> None:
        for node in np.flatnonzero(self.closed & ~checkpoint.closed).tolist():
            self._reopen(node)
        self.close(np.flatnonzero(checkpoint.closed & ~self.closed).tolist())
        for pod in np.flatnonzero(self._at != checkpoint.at).tolist():
            self.move(pod, checkpoint.at.item(pod))

    def settle(self, ejections: float, *, gives_up: bool = False) -> bool:
        """Returns whether every pod finds a place with no more than so many ejections.

        With `gives_up`, it stops at the first pod that finds none.
        """
        self._weight = self.base.copy()
        self.pool, stuck = dict.fromkeys(sorted(self.pool, key=self._weight_of)), dict[int, None]()
        while self.pool and not (stuck and gives_up):
            tick()
            pod = self.pool.popitem()[0]
            pod_class, is_open = self._classes[pod], self._open_to(pod)
            if not self._place(pod, is_open):
                ejections -= 1
                self._weight[pod_class] += 0.05 * self.base[pod_class] + 0.01
                if ejections < 0 or not self._force(pod, is_open):
                    stuck[pod] = None
        self.pool |= stuck
        return not stuck

    def move(self, pod: int, node: int) -> None:
        """Puts a pod that needs a place on the node or, with -1, in the pool."""
        pod_class, old = self._classes[pod], self._at.item(pod)
        self._at[pod] = node
        if old >= 0:
            self._take(pod, old, -1)
        if node >= 0:
            self._load[:, pod] = self.capacity.load(pod_class, node)
            self._take(pod, node, +1)
            self.pool.pop(pod, None)
        else:
            self.pool[pod] = None

    def _take(self, pod: int, node: int, sign: int) -> None:
        self.free[:, node] -= sign * self._load[:, pod]
        self._places[self._classes[pod], node] -= sign
        self._count((pod,), node, sign)

    def _count(self, pods: Iterable[int], node: int, sign: int) -> None:
        for pod in pods if self.capacity.distant_rules else ():
            self._state.shift(self.capacity.examples[self._classes[pod]], node, sign)

    def _reopen(self, node: int) -> list[int]:
        self.closed[node] = False
        for pod in self.hosted[node]:
            self.move(pod, -1)
            del self.pool[pod]
        self._count(self.hosted[node], node, +1)
        return self.hosted[node]

    def _weight_of(self, pod: int) -> float:
        return float(self._weight.item(self._classes[pod]))

    def _open_to(self, pod: int) -> Mask:
        """Returns the nodes that would take the pod if they had the room."""
        pod_class = self._classes[pod]
        is_open: Mask = (self._places[pod_class] > 0) & ~self.closed
        for rule in self.capacity.distant_rules.get(pod_class, ()):
            mask = rule.open_now(self.capacity.examples[pod_class], self._state)
            # The state has the removed nodes too. A rule that allows no other is misled by them.
            if mask is not None and not (self._removes and not (mask & is_open).any()):
                is_open &= mask
        return is_open

    def _place(self, pod: int, is_open: Mask) -> bool:
        pod_class, unit = self._classes[pod], self.capacity.limits.unit
        rows, need = self.capacity.rows[pod_class], self.capacity.need(pod_class)
        if not len(nodes := np.flatnonzero((self.free[rows] >= need).all(axis=0) & is_open)):
            return False
        fit = (self.free * unit).sum(axis=0)[nodes]
        self.move(pod, nodes.item((fit + self.costs(pod_class, nodes)).argmin()))
        return True

    def _force(self, pod: int, is_open: Mask) -> bool:
        """Assigns the pod where that ejects the least weight."""
        pod_class, classes = self._classes[pod], self.capacity.pod_class
        rows, need = self.capacity.rows[pod_class], self.capacity.need(pod_class)
        assigned = np.flatnonzero(self._at >= 0)
        if not len(assigned := assigned[is_open[self._at[assigned]] & (classes[assigned] != pod_class)]):
            return False
        nodes = self._at[assigned]
        short = (need - self.free[rows]).take(nodes, axis=1)
        loads = self._load[rows].take(assigned, axis=1)
        weights = self._weight[classes[assigned]] * self._random.uniform(1, 1.3, len(assigned))
        # The share of the shortage that each pod would make up for. One that makes up for all costs its weight.
        shares = np.where(short > 0, np.minimum(loads / np.maximum(short, 1), 1), 1).min(axis=0)
        costs = weights / np.maximum(shares, 1e-3) + self.ejection_costs(pod_class, nodes)
        best: tuple[float, int, list[int]] | None = None
        cheapest = np.argpartition(costs, np.arange(min(_NODES_TO_WEIGH, len(costs))))[:_NODES_TO_WEIGH]
        for node in dict.fromkeys(nodes[cheapest].tolist()):
            here = np.flatnonzero(nodes == node)
            here = here[np.argsort(costs[here])]
            enough = (np.cumsum(loads[:, here], axis=1) >= short[:, here]).all(axis=0)
            if enough.any():
                victims = here[: int(enough.argmax()) + 1]
                if best is None or weights[victims].sum() < best[0]:
                    best = (weights[victims].sum(), node, assigned[victims].tolist())
                if len(victims) == 1:
                    break
        if best is None:
            return False
        for victim in best[2]:
            self.move(victim, -1)
        self.move(pod, best[1])
        return True

    def ejection_costs(self, pod_class: int, nodes: Ints) -> Floats | float:
        """Returns what it costs, beyond the weight of the pods that go, to force the class onto each node."""
        return 0.0
