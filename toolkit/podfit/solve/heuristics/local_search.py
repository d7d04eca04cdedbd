"""Local search over the limits: overfill some nodes, then trade pods between nodes until none is.

A room that stays overfull grows heavier, which lifts the search out of dead ends (Morris's breakout method, 1993).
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

_CELLS = 40_000
"""The numbers that one step may look at."""
_FEW_LIMITS = 16
_FORGETTING = 0.03
_ENDLESS = 1e9


class LocalSearch:
    """The last node stands for having no place. Its rooms are what the floors let go unplaced."""

    def __init__(self, problem: Problem, seats: Ints, floors: Sequence[Floor], seed: int) -> None:
        self._random, self._problem = np.random.default_rng(seed), problem
        self._nodes = np.flatnonzero(problem.most.any(axis=0))
        sizes = problem.ceilings.copy()
        spare = sizes.copy()
        for gang in problem.gangs:
            # Gangs stay as they are, in or out, unless all are needed.
            sizes[gang] *= seats[gang].any() or any(
                f.least == dot(f.score.worth, problem.ceilings) for f in floors
            )
            spare[gang] = 0
        slack = [dot(score.worth, sizes) - least for score, least in floors]
        for (score, _), amount in zip(floors, slack, strict=True):
            spare[score.worth > amount] = 0
        # A last kind that weighs nothing pads the groups of pods.
        self._most = np.vstack(
            [np.column_stack([problem.most[:, self._nodes], spare]), [2**40] * (len(self._nodes) + 1)]
        )
        self._demand, self._room = self._dimensions(floors, slack)
        self._weight = np.ones_like(self._room)
        self._seats = np.zeros_like(self._most)
        self._seats[:-1, :-1] = seats[:, self._nodes]
        self._load: Floats = self._seats.T @ self._demand
        self.is_hopeless = min(slack) < 0 or not all(
            map(self._seat, np.repeat(np.arange(len(sizes)), sizes - seats.sum(axis=1)).tolist())
        )
        self._is_overfull = (self._load > self._room).any(axis=1)
        self._touched = [np.flatnonzero(demand) for demand in self._demand]
        self._trades = self._room.shape[1] <= _FEW_LIMITS
        if self._trades:
            crowd = int(sizes.sum()) // len(self._room) + 1
            self._size = 2 if crowd <= 12 else 1
            self._width = min(len(_subsets(crowd + 1, self._size)), 32)
            self._groups = np.array([self._groups_on(node) for node in range(len(self._room))])
            self._group_load = self._demand[self._groups].sum(axis=2).transpose(2, 0, 1).copy()

    def _dimensions(self, floors: Sequence[Floor], slack: Sequence[int]) -> tuple[Floats, Floats]:
        """Demand by kind and room by node, for each distinct limit, in units of its typical pod."""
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

    def _seat(self, pod_class: int) -> bool:
        worse = np.maximum(self._load + self._demand[pod_class] - self._room, 0) - np.maximum(
            self._load - self._room, 0
        )
        node = int(
            np.where(self._seats[pod_class] < self._most[pod_class], worse.sum(axis=1), np.inf).argmin()
        )
        self._seats[pod_class, node] += 1
        self._load[node] += self._demand[pod_class]
        return bool(self._seats[pod_class, node] <= self._most[pod_class, node])

    def _groups_on(self, node: int) -> Ints:
        """Small groups of the node's pods, by kind. The first is empty."""
        classes = np.repeat(np.arange(len(self._seats)), self._seats[:, node])
        classes = np.append(self._random.permutation(classes)[: self._width], -1)
        subsets = _subsets(len(classes) - 1, self._size)
        return np.asarray(classes[subsets[np.arange(self._width) % len(subsets)]])

    def run(self, steps: int) -> Ints | None:
        """Pods by kind and node that meet every node's limits and every floor, or None if none is found yet."""
        # A plain move takes far less time than a trade.
        for step in range(0 if self.is_hopeless else steps if self._trades else steps * 4):
            tick()
            if not len(overfull := np.flatnonzero(self._is_overfull)):
                seats = np.zeros_like(self._problem.most)
                seats[:, self._nodes] = self._seats[:-1, :-1]
                return seats
            node = int(overfull[self._random.integers(len(overfull))])
            if not (self._trade(node) if self._trades else self._move(node)):
                self._weight[node] += (self._load[node] > self._room[node]) * (0.3 + 0.2 * self._weight[node])
                self._refresh(node)
            if step % 20 == 0:
                self._weight += (1 - self._weight) * _FORGETTING
        return None

    def _move(self, node: int) -> bool:
        """Where there are many limits a pod touches few, so it looks at those alone and moves one pod."""
        classes = np.flatnonzero(self._seats[:, node])
        guilty = classes[self._demand[classes] @ (self._load[node] > self._room[node]) > 0]
        best = (-1e-9, -1, -1)
        for pod_class in self._random.permutation(guilty)[:4].tolist():
            limits = self._touched[pod_class]
            demand, over = self._demand[pod_class, limits], self._load[:, limits] - self._room[:, limits]
            harm = (np.clip(over + demand, 0, demand) * self._weight[:, limits]).sum(axis=1)
            harm[self._seats[pod_class] >= self._most[pod_class]] = harm[node] = np.inf
            other = int((harm + self._random.random(len(harm)) * 1e-6).argmin())
            best = min(
                best,
                (harm[other] - np.clip(over[node], 0, demand) @ self._weight[node, limits], pod_class, other),
            )
        return best[1] >= 0 and self._exchange(node, np.array([best[1]]), best[2], np.array([-1]))

    def _trade(self, node: int) -> bool:
        """Makes the best exchange of a group on this node for one elsewhere, if that lessens the weighted excess."""
        others = np.delete(np.arange(len(self._room)), node)
        free, weight = (self._room - self._load).T, self._weight.T
        if len(others) > (most := max(_CELLS // (self._width**2 * len(free)), 8)):
            others = self._random.choice(others, most, replace=False)
        moved = self._group_load[:, node, 1:, None, None] - self._group_load[:, None, others]
        here = np.maximum(-free[:, node, None, None, None] - moved, 0)
        there = np.maximum(moved - free[:, None, others, None], 0)
        before = (np.maximum(-free, 0) * weight).sum(axis=0)
        change = np.einsum("d,dmng->mng", weight[:, node], here)
        change += np.einsum("dn,dmng->mng", weight[:, others], there)
        change -= (before[others] + before[node])[:, None]
        mine, theirs = self._groups[node, 1:], self._groups[others]
        has_seat = self._seats[mine[:, :, None], others] < self._most[mine[:, :, None], others]
        can_come = (self._seats[:, node] < self._most[:, node])[theirs].all(axis=2)
        change[~(has_seat.all(axis=1)[:, :, None] & can_come)] = np.inf
        while change.flat[best := int(change.argmin())] < -1e-9:
            group, other, back = np.unravel_index(best, change.shape)
            if self._exchange(node, mine[group], others[other], theirs[other, back]):
                return True
            change.flat[best] = np.inf
        return False

    def _exchange(self, node: int, mine: Ints, other: int, theirs: Ints) -> bool:
        moved = np.bincount(mine % len(self._seats), minlength=len(self._seats))
        moved -= np.bincount(theirs % len(self._seats), minlength=len(self._seats))
        moved[-1] = 0
        here, there = self._seats[:, node] - moved, self._seats[:, other] + moved
        if (here > self._most[:, node]).any() or (there > self._most[:, other]).any():
            return False
        for each, seats in ((node, here), (other, there)):
            self._seats[:, each], present = seats, np.flatnonzero(seats)
            self._load[each] = seats[present] @ self._demand[present]
            self._is_overfull[each] = (self._load[each] > self._room[each]).any()
            self._refresh(each)
        return True

    def _refresh(self, node: int) -> None:
        if self._trades:
            self._groups[node] = self._groups_on(node)
            self._group_load[:, node] = self._demand[self._groups[node]].sum(axis=1).T


@cache
def _subsets(count: int, size: int) -> Ints:
    """Of `range(count)`, smallest first, each padded with -1."""
    subsets = chain.from_iterable(combinations(range(count), length) for length in range(size + 1))
    return np.array([(*subset, *[-1] * (size - len(subset))) for subset in subsets])
