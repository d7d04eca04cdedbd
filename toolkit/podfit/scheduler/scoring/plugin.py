"""What a score plugin is, and what it is given to work with."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints
from podfit.rules.state import State

Strategy = Literal["least-allocated", "most-allocated"]
Release = tuple[int, int]

TOP_SCORE = 100


class Scoring(NamedTuple):
    """The part of the scheduler's configuration that podfit lets vary."""

    strategy: Strategy = "least-allocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))
    """What the strategy looks at, with weights."""
    release: Release | None = None
    """None for the newest."""

    def is_before(self, release: Release) -> bool:
        return self.release is not None and self.release < release


class Field(NamedTuple):
    """The nodes that passed the filters for one pod."""

    nodes: Ints
    merits: Ints
    """For each of them, what the device alternatives that the pod would get there are worth."""


class Scorer(ABC):
    name: ClassVar[str]
    """Upstream's name for the plugin."""
    column: ClassVar[str]
    weight: ClassVar[int]
    """In the default profile."""

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        self.snapshot, self.scoring = snapshot, scoring
        self.census = snapshot.derive(Census)

    @abstractmethod
    def scores(self, pod: Pod, field: Field, state: State) -> Ints | int:
        """From 0 to 100 for each node of the field, or one number for all of them."""


def scaled(raw: Ints) -> Ints:
    """The highest becomes 100, and 0 stays 0."""
    return raw * TOP_SCORE // max(int(np.max(raw)), 1)
