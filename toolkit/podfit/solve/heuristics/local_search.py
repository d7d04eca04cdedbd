"""Local search over the limits: it overfills some nodes, then moves and swaps pods until none is overfull.

A limit that stays broken gains weight, which leads out of local minima (the breakout method of Morris, 1993).
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain, combinations

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, dot

_ENTRIES_PER_STEP = 40_000
"""How many numbers one step may look at."""
_FEW_LIMITS = 16
_WEIGHT_DECAY = 0.03
_ENDLESS = 1e9


class LocalSearch:
    """An extra last node holds the unplaced pods. Its room is what the floors allow to go unplaced.

    A `part` keeps the search to some nodes, and to so many pods of each class, among them those that are there.
    """

    def __init__(
        self,
        problem: Problem,
        assignment: Ints,
        floors: Sequence[Floor],
        seed: int,
        part: tuple[Ints, Ints] | None = None,
    ) -> None:
        self._random, self._problem = np.random.default_rng(seed), problem
        self._nodes, sizes = part or (np.flatnonzero(problem.most.any(axis=0)), problem.ceilings)
        sizes, spare, assignment = sizes.copy(), sizes.copy(), assignment[:, self._nodes]
        # Gangs keep the pods that they have, unless all are needed.
        in_gangs = [pod_class for gang in problem.gangs for pod_class in gang.classes]
        spare[in_gangs] = 0
        if in_gangs and all(least < dot(score.worth, sizes) for score, least in floors):
            sizes[in_gangs] = assignment[in_gangs].sum(axis=1)
        slack = [dot(score.worth, sizes) - least for score, least in floors]
        for (score, _), amount in zip(floors, slack, strict=True):
            spare[score.worth > amount] = 0
        # A last class that weighs nothing pads the bundles.
        self._most = np.vstack(
            [np.column_stack([problem.most[:, self._nodes], spare]), [2**40] * (len(self._nodes) + 1)]
        )
        self._demand, self._room = self._dimensions(floors, slack)
        self._weight = np.ones_like(self._room)
        self._assignment = np.zeros_like(self._most)
        self._assignment[:-1, :-1] = assignment
        self._load: Floats = self._assignment.T @ self._demand
        self.is_hopeless = min(slack) < 0 or not all(
            map(self._insert, np.repeat(np.arange(len(sizes)), sizes - assignment.sum(axis=1)).tolist())
        )
        self._is_overfull = (self._load > self._room).any(axis=1)
        self._touched = [np.flatnonzero(demand) for demand in self._demand]
        self._can_swap = self._room.shape[1] <= _FEW_LIMITS
        if self._can_swap:
            crowd = int(sizes.sum()) // len(self._room) + 1
            self._size = 2 if crowd <= 12 else 1
            self._width = min(len(_subsets(crowd + 1, self._size)), 32)
            self._bundles = np.array([self._bundles_on(node) for node in range(len(self._room))])
            self._bundle_load = self._demand[self._bundles].sum(axis=2).transpose(2, 0, 1).copy()

    def _dimensions(self, floors: Sequence[Floor], slack: Sequence[int]) -> tuple[Floats, Floats]:
        """Returns the demand by class and the room by node, for each distinct limit, in units of a typical pod."""
        limits = self._problem.limits
        columns: dict[bytes, tuple[Ints, Floats]] = {}

        def room_for(demand: Ints) -> Floats:
            return columns.setdefault(demand.tobytes(), (demand, np.full(len(self._nodes) + 1, np.inf)))[1]

        at = np.where(limits.binds, limits.limit_at, -1)[:, self._nodes]
        for limit in np.unique(at[at >= 0]).tolist():
            rows, nodes = np.nonzero(at == limit)
            np.minimum.at(room_for(limits.demand[:, limit]), nodes, limits.room[rows, self._nodes[nodes]])
        for (score, _), amount in zip(floors, slack, strict=True):
            if amount:
                room_for(score.worth)[-1] = amount
        if not columns:
            room_for(np.ones_like(self._problem.sizes))
        demand, room = (np.column_stack(each).astype(float) for each in zip(*columns.values(), strict=True))
        unit = demand.sum(axis=0) / np.maximum((demand > 0).sum(axis=0), 1)
        return np.vstack([demand, unit * 0]) / unit, np.minimum(room / unit, _ENDLESS) + 1e-9

    def _insert(self, pod_class: int) -> bool:
        worse = np.maximum(self._load + self._demand[pod_class] - self._room, 0) - np.maximum(
            self._load - self._room, 0
        )
        node = int(
            np.where(self._assignment[pod_class] < self._most[pod_class], worse.sum(axis=1), np.inf).argmin()
        )
        self._assignment[pod_class, node] += 1
        self._load[node] += self._demand[pod_class]
        return bool(self._assignment[pod_class, node] <= self._most[pod_class, node])

    def _bundles_on(self, node: int) -> Ints:
        """Returns small bundles of the node's pods, each as a list of classes. The first is empty."""
        classes = np.repeat(np.arange(len(self._assignment)), self._assignment[:, node])
        classes = np.append(self._random.permutation(classes)[: self._width], -1)
        subsets = _subsets(len(classes) - 1, self._size)
        return np.asarray(classes[subsets[np.arange(self._width) % len(subsets)]])

    def run(self, steps: int) -> Ints | None:
        """Returns pods by class and node that meet every limit and every floor, or None if it finds none."""
        # A plain move takes far less time than a swap.
        for step in range(0 if self.is_hopeless else steps if self._can_swap else steps * 4):
            tick()
            if not len(overfull := np.flatnonzero(self._is_overfull)):
                assignment = np.zeros_like(self._problem.most)
                assignment[:, self._nodes] = self._assignment[:-1, :-1]
                return assignment
            node = int(overfull[self._random.integers(len(overfull))])
            if not (self._swap(node) if self._can_swap else self._move(node)):
                self._weight[node] += (self._load[node] > self._room[node]) * (0.3 + 0.2 * self._weight[node])
                self._refresh(node)
            if step % 20 == 0:
                self._weight += (1 - self._weight) * _WEIGHT_DECAY
        return None

    def _move(self, node: int) -> bool:
        """Moves one pod off the node. It looks only at the pod's own limits, which is quick where there are many."""
        classes = np.flatnonzero(self._assignment[:, node])
        causes = classes[self._demand[classes] @ (self._load[node] > self._room[node]) > 0]
        best = (-1e-9, -1, -1)
        for pod_class in self._random.permutation(causes)[:4].tolist():
            limits = self._touched[pod_class]
            demand, over = self._demand[pod_class, limits], self._load[:, limits] - self._room[:, limits]
            harm = (np.clip(over + demand, 0, demand) * self._weight[:, limits]).sum(axis=1)
            harm[self._assignment[pod_class] >= self._most[pod_class]] = harm[node] = np.inf
            other = int((harm + self._random.random(len(harm)) * 1e-6).argmin())
            best = min(
                best,
                (harm[other] - np.clip(over[node], 0, demand) @ self._weight[node, limits], pod_class, other),
            )
        return best[1] >= 0 and self._exchange(node, np.array([best[1]]), best[2], np.array([-1]))

    def _swap(self, node: int) -> bool:
        """Makes the best swap of a bundle on this node for one elsewhere, if that lessens the weighted excess."""
        others = np.delete(np.arange(len(self._room)), node)
        free, weight = (self._room - self._load).T, self._weight.T
        if len(others) > (most := max(_ENTRIES_PER_STEP // (self._width**2 * len(free)), 8)):
            others = self._random.choice(others, most, replace=False)
        moved = self._bundle_load[:, node, 1:, None, None] - self._bundle_load[:, None, others]
        here = np.maximum(-free[:, node, None, None, None] - moved, 0)
        there = np.maximum(moved - free[:, None, others, None], 0)
        before = (np.maximum(-free, 0) * weight).sum(axis=0)
        change = np.einsum("d,dmng->mng", weight[:, node], here)
        change += np.einsum("dn,dmng->mng", weight[:, others], there)
        change -= (before[others] + before[node])[:, None]
        mine, theirs = self._bundles[node, 1:], self._bundles[others]
        can_go = self._assignment[mine[:, :, None], others] < self._most[mine[:, :, None], others]
        can_come = (self._assignment[:, node] < self._most[:, node])[theirs].all(axis=2)
        change[~(can_go.all(axis=1)[:, :, None] & can_come)] = np.inf
        while change.flat[best := int(change.argmin())] < -1e-9:
            bundle, other, back = np.unravel_index(best, change.shape)
            if self._exchange(node, mine[bundle], others[other], theirs[other, back]):
                return True
            change.flat[best] = np.inf
        return False

    def _exchange(self, node: int, mine: Ints, other: int, theirs: Ints) -> bool:
        moved = np.bincount(mine % len(self._assignment), minlength=len(self._assignment))
        moved -= np.bincount(theirs % len(self._assignment), minlength=len(self._assignment))
        moved[-1] = 0
        here, there = self._assignment[:, node] - moved, self._assignment[:, other] + moved
        if (here > self._most[:, node]).any() or (there > self._most[:, other]).any():
            return False
        for each, assignment in ((node, here), (other, there)):
            self._assignment[:, each], present = assignment, np.flatnonzero(assignment)
            self._load[each] = assignment[present] @ self._demand[present]
            self._is_overfull[each] = (self._load[each] > self._room[each]).any()
            self._refresh(each)
        return True

    def _refresh(self, node: int) -> None:
        if self._can_swap:
            self._bundles[node] = self._bundles_on(node)
            self._bundle_load[:, node] = self._demand[self._bundles[node]].sum(axis=1).T


@cache
def _subsets(count: int, size: int) -> Ints:
    """Returns the subsets of `range(count)` up to this size, smallest first, each padded with -1."""
    subsets = chain.from_iterable(combinations(range(count), length) for length in range(size + 1))
    return np.array([(*subset, *[-1] * (size - len(subset))) for subset in subsets])
