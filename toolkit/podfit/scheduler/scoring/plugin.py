"""What a score plugin is, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from podfit.model.api.scheduler import Weighted
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints
from podfit.rules.state import State

Strategy = Literal["least-allocated", "most-allocated"]
Release = tuple[int, int]

MAX_NODE_SCORE = 100


class Scoring(NamedTuple):
    """What the user asks for. A strategy or resources of None leave the choice to each pod's scheduler profile."""

    strategy: Strategy | None = None
    resources: tuple[tuple[str, int], ...] | None = None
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

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        self.snapshot, self.scoring = snapshot, scoring
        self.census = snapshot.derive(Census)

    @abstractmethod
    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        """Returns a score from 0 to 100 for each feasible node, or one score for all of them."""


def weighted(resources: Sequence[Weighted]) -> list[tuple[str, int]]:
    """Returns the resources that a plugin's arguments name, with upstream's defaults."""
    return [(each.name, each.weight or 1) for each in resources] or [("cpu", 1), ("memory", 1)]


def is_scored(resource: str, asked: int) -> bool:
    """Whether a resource counts. An extended one does only for a pod that asks for it, and pod slots never do."""
    return resource in ("cpu", "memory", "ephemeral-storage") or (asked > 0 and resource != "pods")


def scaled(raw: Ints) -> Ints:
    """Normalises scores so that the highest becomes 100, and 0 stays 0."""
    return raw * MAX_NODE_SCORE // max(int(np.max(raw)), 1)
