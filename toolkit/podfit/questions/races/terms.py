"""The terms in which a race between the scheduler and a disruption controller is posed and answered."""

from typing import Literal, NamedTuple

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Race = Literal["slow binding", "late choice"]
"""Whether the pod was headed for the node before the controller picked it, or only afterwards."""
Prebind = Literal["", "devices", "device conditions", "volumes"]
Action = Literal[
    "observe", "taint", "validate", "drain", "delete", "evict", "choose", "publish", "pre-bind", "bind", "restart"
]  # fmt: skip

RACES: tuple[Race, ...] = ("slow binding", "late choice")


class Design(NamedTuple):
    """How the two sides are built."""

    effect: Effect | None
    taints_first: bool
    """Whether the taint comes before validation."""
    publishes: bool
    heeds: bool


class Timing(NamedTuple):
    """What is assumed. Durations are in milliseconds, and None is no limit."""

    cache_lag: int | None
    validation_delay: int
    write_time: int
    prebind_time: int | None
    restarts: int

    @property
    def longest_run(self) -> int:
        """In steps: the controller's five, and four for each of the scheduler's attempts."""
        return 5 + 4 * (self.restarts + 1)


class Situation(NamedTuple):
    """All that a race depends on, of one pod and one node on which it can land."""

    prebind: Prebind
    nominee: Literal["", "this pod", "another pod"]
    """Who is nominated to the node at the start."""
    tolerated: frozenset[str]
    """The effects with which the pod tolerates the controller's taint."""
    has_refuge: bool
    """Whether a soft taint is enough to send it to another node."""

    @property
    def waits_in_prebind(self) -> bool:
        return self.prebind in ("volumes", "device conditions")


class Move(NamedTuple):
    action: Action
    time: int


Run = tuple[Move, ...]
