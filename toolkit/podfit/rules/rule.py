"""What a rule is, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.census import Census, Ints, Mask, Measure, Topology
from podfit.rules.smt import Bool, Int, Script
from podfit.rules.state import State

Remembered = TypeVar("Remembered")


class Obstacle(NamedTuple):
    """One reason why a pod cannot go to one node now."""

    rule: str
    cause: str
    """A clause that is the same for every node with this trouble."""
    detail: str = ""
    """This node's numbers."""
    shortfall: float = 0
    """Orders the nodes with one cause: the nearest miss has the least."""
    taints: tuple[Taint, ...] = ()
    lasting: bool = False
    """Whether it would stay on an empty, untainted node."""
    aborts: bool = False
    """Whether it is an error, on which kube-scheduler gives up on every node."""
    request: str = ""
    """The device request, where this is about one of its alternatives."""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


@dataclass(frozen=True, eq=False)
class Batch:
    """The pods to place, as kinds. Any pod of a kind can stand in for any other."""

    classes: Sequence[Sequence[Pod]]
    start: State
    """With every switchable taint lifted."""
    switchable: frozenset[Taint]
    most: Ints
    """For each kind and node, a number of pods that no placement exceeds."""

    @property
    def pods(self) -> list[Pod]:
        """One of each kind."""
        return [pod_class[0] for pod_class in self.classes]

    def weights(self, measure: Measure) -> dict[int, int]:
        return {
            index: weight
            for index, pod_class in enumerate(self.classes)
            if (weight := measure.weigh(pod_class[0]))
        }


class Limit(NamedTuple):
    """A linear condition that every true placement meets: the pods on `nodes` demand no more than `room`."""

    name: str
    demand: dict[int, int]
    """For one pod of each kind. Always positive."""
    nodes: Ints
    room: Ints | int
    """One for each node, or one that all of them share."""
    is_resource: bool = False


def domain_limits(name: str, demand: dict[int, int], topology: Topology, rooms: Ints) -> Iterator[Limit]:
    """Limits with one room for each domain."""
    if topology.is_per_node and len(rooms):
        yield Limit(name, demand, np.flatnonzero(topology.covers), rooms)
    else:
        for members, room in zip(topology.members, rooms.tolist(), strict=True):
            yield Limit(name, demand, np.array(members), room)


class Balance(NamedTuple):
    """In every true placement, a domain that gets any of the `kinds` ends within `skew` of the lowest.

    The lowest is by all `weights`. The domain itself is taken to have its `counts`, and these kinds' pods.
    """

    topology: Topology
    counts: Ints
    weights: dict[int, int]
    classes: list[int]
    skew: int


class Gathering(NamedTuple):
    """In every true placement, the pods of these kinds are all in one domain."""

    topology: Topology
    classes: list[int]


@dataclass(frozen=True, eq=False)
class Unit:
    """Pods of one class that share variables in the exact encoding: a count for each node where they might go."""

    name: str
    pod_class: int
    pods: Sequence[Pod]
    on: Mapping[int, Int]
    placed: Int


class Turn(Protocol):
    """The cluster at the moment when a pod is scheduled, as terms."""

    pod: Pod
    batch: Batch
    script: Script

    def count(self, measure: Measure, topology: Topology, domain: int) -> Int:
        """The measure's sum over the other pods in a domain."""

    def lifted(self, taint: Taint) -> Bool: ...

    def once(self, key: Hashable, build: Callable[[], Remembered]) -> Remembered:
        """Shares a term between the nodes that see the same counts."""


class Rule(ABC):
    """A filter of kube-scheduler.

    `obstacles` is the plain test and `formula` says the same in terms. The rest lets the solver group and bound.
    """

    name: ClassVar[str]
    """Upstream's name for the plugin."""
    limits_suffice: ClassVar[bool] = False
    """Whether `candidates` and `limits` say all that `formula` does, nominations aside."""
    allocates: ClassVar[bool] = False
    """Whether the rule also gives a pod its `Step.picks`. `Filters.allocation_formula` has the variables for that."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.census = snapshot.derive(Census)

    @abstractmethod
    def concerns(self, pod: Pod) -> bool:
        """Whether the rule could ever stop this pod. The methods that take a pod are called only if so."""

    @abstractmethod
    def signature(self, pod: Pod) -> Hashable:
        """Equal for pods that this rule cannot tell apart, whether it is testing them or counting them."""

    @abstractmethod
    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]: ...

    @abstractmethod
    def formula(self, turn: Turn, node: Node) -> Bool: ...

    def passes(self, pod: Pod, node: Node, state: State) -> bool:
        return next(self.obstacles(pod, node, state), None) is None

    def candidates(self, pod: Pod, batch: Batch) -> Mask | None:
        """The nodes where the pod might pass at some turn. None for all."""
        return None

    def open_now(self, pod: Pod, state: State) -> Mask | None:
        """A quick way to skip nodes that fail at present, for rules whose verdicts change across many nodes."""
        return None

    def followers(self, pod: Pod, state: State, copies: Ints) -> Ints | None:
        """Where the pod's node will confine its replicas: how many each leaves room for, given what each holds."""
        return None

    def limits(self, batch: Batch) -> Iterable[Limit]:
        return ()

    def balances(self, batch: Batch) -> Iterable[Balance]:
        return ()

    def gatherings(self, batch: Batch) -> Iterable[Gathering]:
        return ()

    def watches(self, pod: Pod) -> Sequence[Measure]:
        """The pods whose order matters to this one.

        With none, the rule must hold for the pod at its turn exactly when it would hold if the pod came last.
        """
        return ()

    def afterwards(self, last: Turn, node: Node) -> Bool:
        """For a pod that watches others: what still holds once all are placed. Here `count` includes the pod."""
        return True

    def node_symmetry(self, batch: Batch) -> Iterable[Sequence[Hashable]]:
        """Values for each node. Nodes that agree in these, in `batch.most` and in limits can swap their pods."""
        return () if self.limits_suffice else [range(len(self.snapshot.nodes))]

    def needs_own_variables(self, pod: Pod) -> bool:
        """Whether the exact encoding cannot treat equal pods like this one as a mere count on each node."""
        return False

    def has_preference(self, pod: Pod) -> bool:
        """Whether the pod likes some of the places where it passes better than others."""
        return False

    def preference_costs(self, pod: Pod, batch: Batch) -> Ints:
        """For a pod with a preference, returns the least cost of going to each node. The best cost is 0."""
        return self.census.zeros()

    def needs(self, pod: Pod) -> str:
        """What the pod asks for, to follow "It needs"."""
        return ""

    def caveats(self, pods: Sequence[Pod]) -> Iterable[str]:
        return ()
