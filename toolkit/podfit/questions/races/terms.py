"""The terms in which a race between the scheduler and a disruption controller is posed and answered."""

from typing import Literal, NamedTuple

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Race = Literal["slow binding", "late choice"]
"""Whether the pod was headed for the node before the controller picked it, or only afterwards."""
Prebind = Literal["", "devices", "device conditions", "volumes", "gang"]
Action = Literal[
    "observe", "taint", "validate", "drain", "delete", "evict", "choose", "publish", "pre-bind", "bind", "restart"
]  # fmt: skip

RACES: tuple[Race, ...] = ("slow binding", "late choice")


class Design(NamedTuple):
    """The design choices of the controller and the scheduler: the taint, and the use of nominations."""

    effect: Effect | None
    taints_first: bool
    """Whether the taint comes before validation."""
    publishes: bool
    heeds: bool


class Timing(NamedTuple):
    """The assumptions about timing. Durations are in milliseconds, and None is no limit."""

    cache_lag: int | None
    validation_delay: int
    write_time: int
    prebind_time: int | None
    restarts: int

    @property
    def longest_run(self) -> int:
        """The most steps that a run can have: the controller's five, and four for each scheduling attempt."""
        return 5 + 4 * (self.restarts + 1)


class Situation(NamedTuple):
    """The facts about a pod and a feasible node that decide whether they can race."""

    prebind: Prebind
    nominee: Literal["", "this pod", "another pod"]
    """Who is nominated to the node at the start."""
    tolerated: frozenset[str]
    """The effects with which the pod tolerates the controller's taint."""
    has_fallback: bool
    """Whether the pod is sure of another node, so that a PreferNoSchedule taint turns it away."""

    @property
    def waits_in_prebind(self) -> bool:
        return self.prebind in ("volumes", "device conditions", "gang")


class Move(NamedTuple):
    action: Action
    time: int


Run = tuple[Move, ...]
