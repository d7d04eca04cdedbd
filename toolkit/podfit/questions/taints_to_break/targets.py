"""What can be lost, and the sets of such targets that differ up to symmetry."""

from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import Device
from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod
from podfit.rules.census import Ints
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.symmetry import Symmetry


class Target(NamedTuple):
    """A node, a zone's nodes or a device."""

    name: str
    nodes: tuple[Node, ...]
    device: Device | None
    evicts: tuple[Pod, ...]
    """Every pod that its taint takes off a node, with all of each group that restarts, whether or not it counts."""


def evictions(capacity: Capacity, targets: Sequence[Target], counted: Collection[Pod]) -> tuple[Ints, Ints]:
    """Returns pairs of a target's number and that of a pod which it evicts."""
    pods = (filter(counted.__contains__, target.evicts) for target in targets)
    return _pairs(map(capacity.number.__getitem__, some) for some in pods)


def reach(targets: Sequence[Target], but: Container[str] = ()) -> tuple[Ints, Ints]:
    """Returns pairs of a target's number and a node that loses room with it, for all targets `but` those named."""
    nodes = (t.device.nodes if t.device else [node.index for node in t.nodes] for t in targets)
    return _pairs(() if target.name in but else some for target, some in zip(targets, nodes, strict=True))


def _pairs(rows: Iterable[Iterable[int]]) -> tuple[Ints, Ints]:
    pairs = np.array([(number, item) for number, row in enumerate(rows) for item in row], dtype=np.int64)
    return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]


class DistinctSets:
    """Among targets that can change places, a later one is chosen only with an earlier one.

    A node's targets are itself or its devices. Equivalent nodes are used in order too.
    """

    def __init__(self, targets: Sequence[Target], symmetry: Symmetry, nodes: Sequence[Node]) -> None:
        on_node = by_key(range(len(targets)), lambda number: _only_node(targets[number], symmetry))
        self._roots = on_node.pop(None, [])
        self._opens: list[list[int]] = [[] for _ in targets]
        """For each target, those that choosing it makes choosable."""
        self._rank = dict(zip(self._roots, range(len(targets)), strict=False))
        marks = [
            tuple(symmetry.position(targets[n].device) for n in on_node.get(node.index, ())) for node in nodes
        ]
        for members in symmetry.nodes(marks).members:
            earlier: list[int] = []
            for index in filter(on_node.__contains__, members):
                firsts = self._chain(
                    on_node[index], [symmetry.device(targets[n].device) for n in on_node[index]]
                )
                for opener in [self._opens[number] for number in earlier] or [self._roots]:
                    opener += firsts
                earlier = firsts

    def _chain(self, numbers: Sequence[int], classes: Sequence[Hashable]) -> list[int]:
        """Lets each of a node's targets open the next of its class, and returns the first of each class."""
        firsts: list[int] = []
        last: dict[Hashable, int] = {}
        for number, key in zip(numbers, classes, strict=True):
            self._rank[number] = len(self._rank)
            (self._opens[last[key]] if key in last else firsts).append(number)
            last[key] = number
        return firsts

    def of_size(self, size: int) -> Iterator[tuple[int, ...]]:
        """Yields at least one set from each class of equivalent sets, and seldom more."""
        stack: list[tuple[tuple[int, ...], list[int], int]] = [((), self._roots, 0)]
        while stack:
            chosen, choosable, place = stack.pop()
            if len(chosen) == size - 1:
                yield from ((*chosen, number) for number in choosable[place:])
            elif place < len(choosable):
                tick()
                number, later = choosable[place], choosable[place + 1 :]
                if opened := self._opens[number]:
                    later = sorted({*later, *opened}, key=self._rank.__getitem__)
                stack += [(chosen, choosable, place + 1), ((*chosen, number), later, 0)]


def _only_node(target: Target, symmetry: Symmetry) -> int | None:
    if target.device is None:
        return target.nodes[0].index if len(target.nodes) == 1 else None
    return min(target.device.nodes) if symmetry.position(target.device) is not None else None
