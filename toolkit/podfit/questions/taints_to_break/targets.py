"""What can be lost, and the sets of it that differ."""

from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import Device
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod
from podfit.rules.census import Ints
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.displacement.symmetry import Likeness


class Target(NamedTuple):
    """A node, a zone's nodes or a device."""

    name: str
    nodes: tuple[Node, ...]
    device: Device | None
    evicts: tuple[Pod, ...]
    """Every pod that its taint takes off a node, whether or not it counts."""


def evictions(capacity: Capacity, targets: Sequence[Target], counted: Collection[Pod]) -> tuple[Ints, Ints]:
    """Pairs of a target's number and that of a pod which it evicts."""
    pods = (filter(counted.__contains__, target.evicts) for target in targets)
    return _pairs(map(capacity.number.__getitem__, some) for some in pods)


def reach(targets: Sequence[Target], but: Container[str] = ()) -> tuple[Ints, Ints]:
    """Pairs of a target's number and a node that loses room with it. `but` names targets to leave out."""
    nodes = (t.device.nodes if t.device else [node.index for node in t.nodes] for t in targets)
    return _pairs(() if target.name in but else some for target, some in zip(targets, nodes, strict=True))


def _pairs(rows: Iterable[Iterable[int]]) -> tuple[Ints, Ints]:
    pairs = np.array([(number, item) for number, row in enumerate(rows) for item in row], dtype=np.int64)
    return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]


class Choices:
    """Among targets that can change places, a later one is chosen only with an earlier one.

    A site is a node, and its targets are itself or its devices. Sites that are alike are used in order too.
    """

    def __init__(self, targets: Sequence[Target], likeness: Likeness, nodes: Sequence[Node]) -> None:
        sites: dict[int | None, list[int]] = defaultdict(list)
        for number, target in enumerate(targets):
            sites[_site(target, likeness)].append(number)
        self._roots = sites.pop(None, [])
        self._opens: list[list[int]] = [[] for _ in targets]
        """For each target, those that choosing it makes choosable."""
        self._rank = dict(zip(self._roots, range(len(targets)), strict=False))
        marks = [
            tuple(likeness.position(targets[n].device) for n in sites.get(node.index, ())) for node in nodes
        ]
        for members in likeness.nodes(marks).members:
            earlier: list[int] = []
            for site in filter(sites.__contains__, members):
                firsts = self._chain(sites[site], [likeness.device(targets[n].device) for n in sites[site]])
                for opener in [self._opens[number] for number in earlier] or [self._roots]:
                    opener += firsts
                earlier = firsts

    def _chain(self, numbers: Sequence[int], likes: Sequence[Hashable]) -> list[int]:
        """Gives the first of each class in a site."""
        firsts: list[int] = []
        last: dict[Hashable, int] = {}
        for number, like in zip(numbers, likes, strict=True):
            self._rank[number] = len(self._rank)
            (self._opens[last[like]] if like in last else firsts).append(number)
            last[like] = number
        return firsts

    def of_size(self, size: int) -> Iterator[tuple[int, ...]]:
        """At least one of the sets that are alike, and seldom more."""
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


def _site(target: Target, likeness: Likeness) -> int | None:
    if target.device is None:
        return target.nodes[0].index if len(target.nodes) == 1 else None
    return min(target.device.nodes) if likeness.position(target.device) is not None else None
