"""The conditions that rules declare. Every true placement meets them, so bounds are proved from them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints, Measure, Topology


class Limit(NamedTuple):
    """A linear condition that every true placement meets: the pods on `nodes` demand no more than `room`."""

    name: str
    demand: dict[int, int]
    """For one pod of each class. Always positive."""
    nodes: Ints
    room: Ints | int
    """One for each node, or one that all of them share."""
    is_resource: bool = False


def domain_limits(name: str, demand: dict[int, int], topology: Topology, rooms: Ints) -> Iterator[Limit]:
    """Yields limits that give each domain its own room."""
    if topology.is_per_node and len(rooms):
        yield Limit(name, demand, np.flatnonzero(topology.covers), rooms)
    else:
        for members, room in zip(topology.members, rooms.tolist(), strict=True):
            yield Limit(name, demand, np.array(members), room)


class Balance(NamedTuple):
    """In every true placement, a domain that gets pods of the `classes` ends within `skew` of the lowest.

    The lowest is by all `weights`. The domain itself is taken to have its `counts`, and these classes' pods.
    """

    topology: Topology
    counts: Ints
    weights: dict[int, int]
    classes: list[int]
    skew: int


class Skew(NamedTuple):
    """A pod passes only where its domain's `peers`, with it, exceed the lowest domain's by no more than `most`.

    The domains are the values of the label `key` on nodes that the pod's node affinity selects. With fewer than
    `min_domains` of them, the lowest counts as empty.
    """

    key: str
    peers: Measure
    most: int
    min_domains: int
    source: Hashable
    """Pods have equal skews only if they also agree on which nodes count."""


class Gathering(NamedTuple):
    """In every true placement, the pods of these classes are all in one domain."""

    topology: Topology
    classes: list[int]


class Exclusion(NamedTuple):
    """In every true placement, no domain has pods of two classes that are `rivals`."""

    topology: Topology
    rivals: Mapping[int, set[int]]


class Slot(NamedTuple):
    """A way for a card to serve a request once."""

    request: Hashable
    demand: tuple[tuple[Hashable, int], ...]


class Card(NamedTuple):
    """A part of a node that can be divided in several ways, such as a GPU with MIG."""

    room: Mapping[Hashable, int]
    slots: Mapping[Slot, Sequence[int]]
    """For each slot, the positions of its devices among the node's."""


class Partitioned(NamedTuple):
    """In every true placement, the `cards` of each of these nodes serve all that its pods need."""

    nodes: Sequence[int]
    cards: Sequence[Card]
    needs: Sequence[Mapping[Hashable, int]]
    """For one pod of each class, how many slots each request takes."""
    devices: Sequence[Sequence[Hashable]]
    """By node and position."""
