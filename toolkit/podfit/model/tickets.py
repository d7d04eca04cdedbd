"""What a job that waits for Kueue asks of its queue. Each of its waiting pods carries a ticket."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.naming import short_name
from podfit.model.quotas import Account, Queue, Usage
from podfit.model.selectors import Selector

Amounts = Mapping[str, int]
NOT_YET = "~"
"""The creation time of a job that is only a manifest. It sorts after every real time."""


class Option(NamedTuple):
    """One flavor for each resource group that a pod set draws on."""

    flavors: Mapping[str, str]
    """The flavor of each resource."""
    rank: int = 0
    """The sum of the flavors' places in their lists, so that 0 is the first choice."""
    sees_room: bool = False
    """Whether a flavor has a topology. Only then does Kueue look for room before it admits."""

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(self.flavors.values()))

    def charges(self, amounts: Amounts) -> dict[Account, int]:
        return {
            Account(flavor, resource): amounts.get(resource, 0) for resource, flavor in self.flavors.items()
        }


@dataclass(frozen=True, eq=False)
class Ask:
    """A pod set, or several that must share their flavors. It takes one of its options, which are ranked."""

    name: str
    amounts: Amounts
    options: tuple[Option, ...]
    rejected: tuple[str, ...] = ()
    """Why each other flavor of the queue does not suit it."""


class Preemption(NamedTuple):
    """A queue's policies, in Kueue's words."""

    within_queue: str = "Never"
    within_cohort: str = "Never"
    while_borrowing: bool = False
    borrowing_threshold: int | None = None


class Policy(NamedTuple):
    is_strict: bool = False
    """Whether a job that cannot be admitted holds back all behind it."""
    avoids_borrowing: bool = False
    """Whether it prefers a later flavor to borrowing in an earlier one."""
    preemption: Preemption = Preemption()


class Holding(NamedTuple):
    """The quota that one admitted job has reserved."""

    job: str
    queue: Queue
    charges: Mapping[Account, int]
    priority: int
    created: str


class Promise(NamedTuple):
    """Room in a topology domain that Kueue has given to pods which are not on a node yet."""

    job: str
    levels: tuple[str, ...]
    values: tuple[str, ...]
    amounts: Amounts


@dataclass(eq=False)
class Book:
    """The state of all queues in one snapshot."""

    queues: dict[str, Queue] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    holdings: list[Holding] = field(default_factory=list)
    promises: list[Promise] = field(default_factory=list)
    starting: dict[str, list[str]] = field(default_factory=dict)
    """The admitted jobs that have pods with no node, and the names of those."""
    line: list["QueuedJob"] = field(default_factory=list)
    """The waiting jobs, by priority and then by age."""


@dataclass(frozen=True, eq=False)
class QueuedJob:
    name: str
    """It is spelt `namespace/kind/name`, like a group's."""
    local_queue: str
    queue: Queue
    """Where the input lacks the queue, this one has no name, and the job's options charge nothing."""
    book: Book
    asks: tuple[Ask, ...]
    policy: Policy
    priority: int = 0
    created: str = ""
    copies: int = 0
    """If it is not 0, the job stands for so many pods that Kueue admits one by one, and its ask is for one."""
    refusal: str = ""
    """Why Kueue would not admit it even to an idle queue, whatever the amounts."""
    is_stopped: bool = False
    """Whether the refusal is a stop policy or the like, which is meant to end."""
    caveats: tuple[Caveat, ...] = ()

    @property
    def exists(self) -> bool:
        return self.created != NOT_YET

    @property
    def title(self) -> str:
        return short_name(self.name)


class Reach(NamedTuple):
    """Where an option lets a pod go."""

    selector: Selector
    tolerations: tuple[api.Toleration, ...]
    withheld: tuple[api.Toleration, ...]
    """The tolerations in the pod's profile that only its other options would give it."""


@dataclass(frozen=True, eq=False)
class Ticket:
    """The job's asks are all charged once any of its pods has a place."""

    job: QueuedJob
    ask: Ask
    reaches: tuple[Reach, ...]
    """One for each of the ask's options."""
    extra: Amounts
    """What each pod adds to the ask, where the question is how far the job can grow."""
    is_paid: bool = False
    """Whether the job has reserved this pod's quota and room already."""
