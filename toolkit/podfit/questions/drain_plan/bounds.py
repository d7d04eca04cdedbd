"""Cuts that every wave meets, wherever earlier waves have left the pods, and the bound that they give.

While a wave is out, every pod that the plan moves at some time is on one of the other nodes. Each cut says so for
one measure of room. All sums are in exact integers.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from podfit.asking.staying import runs_control_plane
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.drain_plan.stages import Nodes, pods_on, stand_ins_for
from podfit.rules.census import Ints, Mask
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity

_MOST_SUBSETS = 12
"""For one limit, how many sets of nodes are tried, and how many sizes of pod."""
_ENDLESS = 2**62
CONTROL_PLANE = "the control plane"


class WaveLimit(NamedTuple):
    """The nodes of one wave have no more `room` than is `spare`."""

    room: list[int]
    spare: int
    classes: Mask | None = None
    """The classes of pod that need the room. With None, this is a limit on nodes."""
    resource: str = ""
    """What the room is measured in. With none, it is in places for those pods, or else in nodes."""

    def admits(self, wave: Collection[int]) -> bool:
        return sum(map(self.room.__getitem__, wave)) <= self.spare

    def waves(self, nodes: Collection[int]) -> int:
        """Returns a bound for packing the nodes into waves: by their sum, and by how many large ones share a wave."""
        sums = [0, *accumulate(sorted(filter(None, map(self.room.__getitem__, nodes)), reverse=True))]
        together = (n - bisect_left(sums, sums[n] - self.spare) for n in range(1, len(sums)))
        by_count = (-(-n // max(most, 1)) for n, most in enumerate(together, 1))
        return max([-(-sums[-1] // max(self.spare, 1)), *by_count])


class Bounds:
    """Holds for every plan that drains no nodes but those that are `due`."""

    def __init__(self, snapshot: Snapshot, due: Nodes, max_nodes: int | None) -> None:
        self.due = due
        self.capacity = capacity = Capacity(stand_ins_for(snapshot, due), moving=pods_on(snapshot, due))
        # A pod that may not return to its node needs no place while it is there, so it is left out.
        self._sizes = np.bincount(capacity.pod_class[capacity.home < 0], minlength=len(capacity.most))
        limit = [WaveLimit([1] * len(snapshot.nodes), max_nodes)] if max_nodes else []
        # etcd loses its quorum if several of its members are out at once.
        limit.append(
            WaveLimit([int(runs_control_plane(node)) for node in snapshot.nodes], 1, None, CONTROL_PLANE)
        )
        cuts = (cut for cut in (*limit, *self._cuts()) if not cut.admits(due))
        self.cuts = list({(tuple(cut.room), cut.spare): cut for cut in reversed(list(cuts))}.values())[::-1]
        self._waves: dict[Nodes, list[int]] = {}

    @cached_property
    def table(self) -> tuple[Floats, Floats]:
        """The cuts in floats, for heuristics: the room by cut and node, and what each cut has to spare."""
        rooms = np.array([cut.room for cut in self.cuts], dtype=float)
        spare = np.array([cut.spare for cut in self.cuts], dtype=float)
        return rooms.reshape(len(self.cuts), len(self.capacity.nodes)), spare

    def admits(self, wave: Collection[int]) -> bool:
        return all(cut.admits(wave) for cut in self.cuts)

    def waves_by_cut(self, nodes: Nodes) -> list[int]:
        if nodes not in self._waves:
            self._waves[nodes] = [cut.waves(nodes) for cut in self.cuts]
        return self._waves[nodes]

    def waves(self, nodes: Nodes) -> int:
        return max([int(bool(nodes)), *self.waves_by_cut(nodes)])

    def tightest(self, nodes: Nodes) -> WaveLimit | None:
        return self.cuts[int(np.argmax(self.waves_by_cut(nodes)))] if self.cuts else None

    def never_drained(self) -> dict[int, list[Pod]]:
        """Returns the nodes that break a cut by themselves or are in a deadlock, with the pods that cannot leave.

        In a deadlock, each node has a pod with no other place as long as none of those nodes is drained.
        """
        waiting = self.due
        while (stuck := self._stuck(waiting)).keys() != waiting:
            waiting = frozenset(stuck)
        return {node: [] for cut in self.cuts for node in self.due if cut.room[node] > cut.spare} | stuck

    def _stuck(self, nodes: Nodes) -> dict[int, list[Pod]]:
        """Returns those of the nodes that have pods with no other place, even if all the other due nodes were empty."""
        capacity, limits, stand_ins = self.capacity, self.capacity.limits, self.capacity.stand_ins
        homes = (stand_ins.before.node_by_name.get(pod.node or "") for pod in capacity.pods)
        at = np.array([home.index if home and home.index in nodes else -1 for home in homes], dtype=np.int64)
        may_restart = np.array([pod in stand_ins.restartable for pod in capacity.pods], dtype=np.bool_)
        stays, free, fits = (
            (at >= 0) & (capacity.home < 0) & ~may_restart,
            limits.room.copy(),
            capacity.most > 0,
        )
        np.subtract.at(
            free.T, at[stays], limits.demand[capacity.pod_class[stays], limits.limit_at[:, at[stays]]].T
        )
        for pod_class, rows in enumerate(capacity.rows):
            tick()
            fits[pod_class] &= (free[rows] >= capacity.need(pod_class)).all(axis=0)
        elsewhere = fits.sum(axis=1)[capacity.pod_class] - fits[capacity.pod_class, at]
        found: dict[int, list[Pod]] = {}
        for number in np.flatnonzero((at >= 0) & (elsewhere == 0)).tolist():
            found.setdefault(at.item(number), []).append(capacity.pods[number])
        return found

    def _cuts(self) -> Iterator[WaveLimit]:
        limits, present = self.capacity.limits, self._sizes > 0
        for number, name in enumerate(limits.names):
            demand, under = limits.demand[:, number] * present, limits.limit_at == number
            if not demand.any():
                continue
            room = np.where(under.any(axis=0), (limits.room * under).sum(axis=0), _ENDLESS)
            resource = name if limits.unit[under].any() else ""
            for classes in self._confined(demand > 0):
                yield self._cut(demand * classes, room, resource)
            for size in np.unique(demand[demand > 0])[::-1][:_MOST_SUBSETS].tolist():
                yield self._cut(demand // size, room // size)
        for pod_class in np.flatnonzero(present).tolist():
            yield self._cut(np.eye(1, len(present), pod_class, np.int64)[0], self.capacity.most[pod_class])

    def _confined(self, classes: Mask) -> Iterator[Mask]:
        """Yields these classes, and then those of them that only some set of nodes can take."""
        yield classes
        places = self.capacity.most[classes] > 0
        sets = {row.tobytes(): row for row in places}.values()
        for nodes in sorted(sets, key=np.count_nonzero)[:_MOST_SUBSETS]:
            within = classes.copy()
            within[classes] = ~places[:, ~nodes].any(axis=1)
            yield within

    def _cut(self, demand: Ints, room: Ints, resource: str = "") -> WaveLimit:
        tick()
        classes = demand > 0
        unit, most = int(np.gcd.reduce(demand)), self.capacity.most[classes]
        is_small = (demand[classes].astype(float) @ most).max(initial=0) < _ENDLESS
        wanted = demand[classes].astype(np.int64 if is_small else object) @ most
        usable = np.minimum(wanted, np.where(room < _ENDLESS, room.clip(0) // unit * unit, wanted)).tolist()
        needed = sum(map(int.__mul__, demand.tolist(), self._sizes.tolist()))
        return WaveLimit(usable, sum(usable) - needed, classes, resource)
