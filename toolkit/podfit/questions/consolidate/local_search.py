"""A local search over the capacity alone. What it finds is a proposal, which the oracle has still to confirm.

A pod with no place takes that of lighter pods, and a class grows heavier each time that it finds none: the
guided ejection search of Nagata and Bräysy (2009).
"""

import copy
from collections.abc import Iterable

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.optimize.relaxation import Advice

_NODES_TO_WEIGH = 4


class Assignment:
    """Nodes that are removed, and a node for each of their pods that has found one."""

    def __init__(self, capacity: Capacity, advice: Advice | None, seed: int = 0) -> None:
        self._capacity, self._random = capacity, np.random.default_rng(seed)
        limits, self._classes = capacity.limits, capacity.pod_class.tolist()
        self.removed: Mask = np.zeros(len(capacity.nodes), dtype=np.bool_)
        self.pool: list[int] = list(capacity.hosted[-1])
        """The pods that need a place and have none."""
        self._free = limits.room.copy()
        self._at: Ints = np.full(len(capacity.pods), -1, dtype=np.int64)
        self._load: Ints = np.zeros((len(limits.room), len(capacity.pods)), dtype=np.int64)
        self._allowed = capacity.most > 0
        self._base = capacity.bulk / max(capacity.bulk.max(initial=0), 1e-9) + 0.01
        self._advice = advice
        if advice:
            self._base = self._base * 0.2 + advice.worth / max(advice.worth.max(initial=0), 1e-9)
            self._waste = np.pad(advice.waste, ((0, 0), (0, 1)))
            self._guide = np.pad(advice.cells, ((0, 0), (0, 1)))
        self._weight = self._base.copy()

    def fork(self) -> "Assignment":
        twin: Assignment = copy.copy(self)
        twin.removed, twin.pool, twin._weight = self.removed.copy(), list(self.pool), self._base.copy()
        twin._free, twin._at, twin._load = self._free.copy(), self._at.copy(), self._load.copy()
        if self._advice:
            twin._guide = self._guide.copy()
        return twin

    @property
    def hint(self) -> dict[str, str]:
        pods, nodes = self._capacity.pods, self._capacity.nodes
        return {pods[pod].name: nodes[node].name for pod, node in enumerate(self._at.tolist()) if node >= 0}

    def remove(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self.removed[node] = True
            self.pool += self._capacity.hosted[node]
            for pod in np.flatnonzero(self._at == node).tolist():
                self._eject(pod)

    def keep(self, node: int) -> None:
        self.removed[node] = False
        for pod in self._capacity.hosted[node]:
            if self._at[pod] >= 0:
                self._eject(pod)
            self.pool.remove(pod)

    def nodes_that_would_help(self) -> Mask:
        """Returns the removed nodes whose staying would give the hardest pod of the pool a place."""
        pod = max(self.pool, key=lambda each: self._weight[self._classes[each]])
        nodes = self._allowed[self._classes[pod]].copy()
        homes = self._capacity.home[self._capacity.pod_class == self._classes[pod]]
        nodes[homes[homes >= 0]] = True
        return np.asarray(nodes & self.removed)

    def settle(self, ejections: int) -> bool:
        """Returns whether every pod finds a place with no more than so many ejections."""
        self.pool.sort(key=lambda pod: self._weight[self._classes[pod]])
        stuck = []
        while self.pool:
            tick()
            pod = self.pool.pop()
            if self._place(pod):
                continue
            ejections -= 1
            self._weight[self._classes[pod]] += 0.05 * self._base[self._classes[pod]] + 0.01
            if ejections < 0 or not self._force(pod):
                stuck.append(pod)
        self.pool = stuck
        return not stuck

    def _place(self, pod: int) -> bool:
        pod_class = self._classes[pod]
        rows, need = self._capacity.rows[pod_class], self._capacity.need(pod_class)
        fits = (self._free[rows] >= need).all(axis=0) & self._allowed[pod_class] & ~self.removed
        nodes = np.flatnonzero(fits)
        if not len(nodes):
            return False
        left = self._free[rows[:, None], nodes] - (need if need.shape[1] == 1 else need[:, nodes])
        score = (left * self._capacity.limits.unit[rows[:, None], nodes]).sum(axis=0) * 0.05
        if self._advice:
            groups = self._advice.groups.domains[nodes]
            score += self._waste[pod_class, groups] - 0.3 * (self._guide[pod_class, groups] > 0.5)
        self._assign(pod, int(nodes[score.argmin()]))
        return True

    def _force(self, pod: int) -> bool:
        """Assigns the pod where that ejects the least weight."""
        pod_class = self._classes[pod]
        rows, need = self._capacity.rows[pod_class], self._capacity.need(pod_class)
        assigned = np.flatnonzero(
            (self._at >= 0) & self._allowed[pod_class][self._at] & (self._capacity.pod_class != pod_class)
        )
        if not len(assigned):
            return False
        nodes = self._at[assigned]
        short = (need - self._free[rows])[:, nodes]
        loads = self._load[rows[:, None], assigned]
        weights = self._weight[self._capacity.pod_class[assigned]] * self._random.uniform(
            1, 1.3, len(assigned)
        )
        # The share of the shortage that each pod would make up for. One that makes up for all costs its weight.
        shares = np.where(short > 0, np.minimum(loads / np.maximum(short, 1), 1), 1).min(axis=0)
        costs = weights / np.maximum(shares, 1e-3)
        if self._advice:
            costs += self._waste[pod_class, self._advice.groups.domains[nodes]]
        best: tuple[float, int, list[int]] | None = None
        for node in dict.fromkeys(nodes[np.argsort(costs)[:_NODES_TO_WEIGH]].tolist()):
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
            self._eject(victim)
        self._assign(pod, best[1])
        return True

    def _assign(self, pod: int, node: int) -> None:
        self._at[pod] = node
        self._load[:, pod] = load = self._capacity.load(self._classes[pod], node)
        self._free[:, node] -= load
        if self._advice:
            self._guide[self._classes[pod], self._advice.groups.domain_of[node]] -= 1

    def _eject(self, pod: int) -> None:
        node = self._at[pod]
        self._free[:, node] += self._load[:, pod]
        self._at[pod] = -1
        self.pool.append(pod)
        if self._advice:
            self._guide[self._classes[pod], self._advice.groups.domain_of[node]] += 1
