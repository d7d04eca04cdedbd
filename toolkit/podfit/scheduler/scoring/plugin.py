"""What a score plugin is, and what it is given to work with."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints
from podfit.rules.state import State

Strategy = Literal["least-allocated", "most-allocated"]
Release = tuple[int, int]

MAX_NODE_SCORE = 100


class Scoring(NamedTuple):
    """The part of the scheduler's configuration that podfit lets vary."""

    strategy: Strategy = "least-allocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))
    """The resources that the strategy scores, with their weights."""
    release: Release | None = None
    """The Kubernetes release to score as, or None for the newest."""

    def is_before(self, release: Release) -> bool:
        return self.release is not None and self.release < release


class FeasibleNodes(NamedTuple):
    """The nodes that passed the filters for one pod."""

    nodes: Ints
    rank_scores: Ints
    """For each node, the points for the ranks of the device alternatives that the pod would get there."""


class Scorer(ABC):
    name: ClassVar[str]
    """Upstream's name for the plugin."""
    column: ClassVar[str]
    weight: ClassVar[int]
    """The plugin's weight in the default profile."""

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        self.snapshot, self.scoring = snapshot, scoring
        self.census = snapshot.derive(Census)

    @abstractmethod
    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        """Returns a score from 0 to 100 for each feasible node, or one score for all of them."""


def scaled(raw: Ints) -> Ints:
    """Normalises scores so that the highest becomes 100, and 0 stays 0."""
    return raw * MAX_NODE_SCORE // max(int(np.max(raw)), 1)
