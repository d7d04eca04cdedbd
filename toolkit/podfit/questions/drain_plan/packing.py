"""Proposes waves by packing on arrays, with no edit of the cluster. The oracle has still to confirm each."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from podfit.edits.restarts import restarting_group
from podfit.model.clock import tick
from podfit.questions.drain_plan.bounds import Bounds
from podfit.questions.drain_plan.stages import Nodes, Stage
from podfit.rules.census import Ints
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.assignment import Assignment

_PENALTY = 100.0
"""This is more than the scores of a fit differ."""
_EJECTIONS_FOR_A_POD = 1 / 2
_EJECTIONS, _PATIENCE = 30, 10
"""The ejections for one more node, and how many nodes may fail with them before the others get none."""


class Style(NamedTuple):
    is_even: bool = False
    """Whether a wave takes only its share of the nodes, which leaves kube-scheduler more slack."""
    splits_groups: bool = False
    """Whether a wave is filled up with some of a group's nodes."""
    moves_twice: bool = False
    """Whether pods go to nodes that are still due as readily as to others. That gathers the free room sooner."""
    fullest_first: bool = False


class Packer(Assignment):
    """Packs the wave that follows a stage. Its closed nodes are the wave."""

    def __init__(self, bounds: Bounds, style: Style, stage: Stage) -> None:
        capacity, pods, nodes = bounds.capacity, stage.snapshot.pods, stage.snapshot.node_by_name
        homes = (nodes.get(now.node or "") if (now := pods.get(pod.name)) else None for pod in capacity.pods)
        super().__init__(capacity, np.array([home.index if home else -1 for home in homes], dtype=np.int64))
        self._style, due = style, stage.due
        self._most = -(-len(due) // bounds.waves(due)) if style.is_even else len(due)
        self._rooms, self._spare = bounds.table
        reach = np.count_nonzero(capacity.most, axis=1)
        self._is_narrow = 2 * reach <= reach.max(initial=0)
        """For each class, whether few nodes can take it. Such pods go first, and others keep off their nodes."""
        self.base = self.base + self._is_narrow
        self._penalty = np.isin(np.arange(len(nodes)), list(due)) * (0 if style.moves_twice else _PENALTY)
        narrow = [k for k in set(self._classes_on(list(due))) if self._is_narrow[k]]
        self._is_wanted = capacity.most[narrow].any(axis=0)
        self._has_none = capacity.limits.room * capacity.limits.unit <= 0
        self.units = self._units(due)

    def costs(self, pod_class: int, nodes: Ints) -> Floats:
        if self._is_narrow[pod_class] or not self._is_wanted.any():
            return np.asarray(self._penalty[nodes])
        is_usable = ((self.free > 0) | self._has_none).all(axis=0)
        return np.asarray((self._penalty + 2 * _PENALTY * (self._is_wanted & is_usable))[nodes])

    def wave(self) -> Nodes:
        """Closes as many nodes as it can, and returns them."""
        units = self.units
        narrow = [self._is_narrow[list(self._classes_on(unit))].any() for unit in units]
        too_large = [unit for unit in units if len(unit) > 1 and not self._admits(unit, self._spare)]
        for tier in (list(compress(units, narrow)), units):
            self._close_together(tier)
            self._close_each(tier)
        self._close_each(singles(units if self._style.splits_groups else too_large))
        if not self.closed.any():
            self._close_each(singles(units))
        return frozenset(np.flatnonzero(self.closed).tolist())

    def _close_together(self, units: Sequence[list[int]]) -> None:
        """Closes all that the cuts admit, and reopens units until every pod has a place."""
        before, left, batch = self.checkpoint(), self._left(), []
        for unit in units:
            if self._admits(unit, left):
                self.close(unit)
                batch.append(unit)
                left -= self._rooms[:, unit].sum(axis=1)
        self.settle(_EJECTIONS_FOR_A_POD * len(self.pool))
        while self.pool and batch:
            home = self.homes[self.hardest]
            self.reopen(batch.pop(next((n for n, unit in enumerate(batch) if home in unit), -1)))
            self.settle(_EJECTIONS)
        if self.pool:
            self.restore(before)

    def _close_each(self, units: Sequence[list[int]]) -> None:
        left, failures = self._left(), 0
        for unit in units:
            if self._admits(unit, left):
                if self.try_closing(unit, _EJECTIONS * (failures < _PATIENCE)):
                    left = self._left()
                else:
                    failures += 1

    def _left(self) -> Floats:
        return np.asarray(self._spare - self._rooms @ self.closed)

    def _admits(self, unit: list[int], left: Floats) -> bool:
        """Says whether the unit may join the wave, with so much `left` of each cut."""
        tick()
        is_open = np.count_nonzero(self.closed) < self._most and not self.closed[unit].any()
        return bool(is_open and (self._rooms[:, unit].sum(axis=1) <= left).all())

    def _units(self, due: Nodes) -> list[list[int]]:
        """Returns the sets of nodes that groups tie together, in the order to try them.

        The largest come first. Then come the emptiest or the fullest nodes, with each kind of node in its proportion.
        """
        unit_of = {node: [node] for node in sorted(due)}
        first: dict[Hashable, int] = {}
        for node in sorted(due):
            for group in filter(None, (restarting_group(self.capacity.pods[p]) for p in self.hosted[node])):
                if (other := unit_of[first.setdefault(group, node)]) is not (own := unit_of[node]):
                    other += own
                    unit_of |= dict.fromkeys(own, other)
        units = list({id(unit): unit for unit in unit_of.values()}.values())
        bulk, kinds = (
            (self.capacity.bulk * np.where(self._is_narrow, _PENALTY, 1)).tolist(),
            self._equivalence_classes(),
        )
        units.sort(
            key=lambda unit: sum(bulk[k] for k in self._classes_on(unit)), reverse=self._style.fullest_first
        )
        sizes, ranks = Counter(kinds[unit[0]] for unit in units), Counter[bytes]()
        keys = {}
        for unit in units:
            kind = kinds[unit[0]]
            keys[unit[0]] = (-len(unit), ranks[kind] / sizes[kind])
            ranks[kind] += 1
        return sorted(units, key=lambda unit: keys[unit[0]])

    def _equivalence_classes(self) -> list[bytes]:
        """Returns a value that nodes share if they are of about one size and in the same domains."""
        limits, examples = self.capacity.limits, self.capacity.examples
        topologies = dict.fromkeys(each for pod in examples for each in self._filters.topologies(pod))
        sizes = np.ceil(np.log2(limits.room.clip(0) * limits.unit + 1e-9) - 0.1)
        return [column.tobytes() for column in np.vstack([sizes, *(t.domains for t in topologies)]).T]

    def _classes_on(self, nodes: Sequence[int]) -> Iterator[int]:
        return (self._classes[pod] for node in nodes for pod in self.hosted[node])


def singles(units: Sequence[list[int]]) -> list[list[int]]:
    """Returns each node of the units that have several, as a unit of its own."""
    return [[node] for unit in units if len(unit) > 1 for node in unit]
