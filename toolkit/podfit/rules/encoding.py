"""What the exact encoding in `solve/exact/` gives a rule to write its formula with."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from podfit.model.snapshot import Pod
from podfit.model.taints import Taint
from podfit.rules.batch import Batch
from podfit.rules.census import Measure, Topology
from podfit.rules.smt import Bool, Int, Script

Remembered = TypeVar("Remembered")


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
        """Returns the measure's sum over the other pods in a domain."""

    def lifted(self, taint: Taint) -> Bool: ...

    def once(self, key: Hashable, build: Callable[[], Remembered]) -> Remembered:
        """Shares a term between the nodes that see the same counts."""


class Joint(Protocol):
    """All pods of the exact encoding at once."""

    batch: Batch
    script: Script
    on_node: list[dict[int, Int]]
    """For each class and node, how many pods go there."""

    def lifted(self, taint: Taint) -> Bool: ...


class Variables(Protocol):
    """What the formula for devices needs besides its units."""

    batch: Batch
    script: Script

    def precedes(self, first: Unit, second: Unit) -> Bool:
        """States that the first unit is placed, and before the second."""

    def lifted(self, taint: Taint) -> Bool: ...
