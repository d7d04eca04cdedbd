"""What podfit asks of a controller's rollout. Each kind that has one subclasses `Controller` in its own file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from podfit.model.caveats import Caveat
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod
from podfit.workloads.replicas import Batch, Planner


class PodMaker(NamedTuple):
    """Turns templates into the pods that a controller may create, as the API server would admit them."""

    planner: Planner
    make: Callable[[Batch], Iterable[Pod]]

    def pods(self, batches: Iterable[Batch]) -> list[Pod]:
        return [pod for batch in batches for pod in self.make(batch)]


class Progress(Protocol):
    """The pods of a rollout at one moment."""

    @property
    def existing(self) -> Mapping[Pod, object]:
        """The pods that exist, with or without a node."""

    def node_of(self, pod: Pod) -> str | None: ...

    def is_ready(self, pod: Pod) -> bool: ...


class Choice(NamedTuple):
    """All the `sure` pods, and any `count` of the `ties`."""

    sure: Sequence[Pod] = ()
    ties: Sequence[Pod] = ()
    count: int = 0  # type: ignore[assignment]


class Move(NamedTuple):
    """One step of a controller."""

    create: Choice = Choice()
    delete: Choice = Choice()
    sizes: tuple[int, ...] | None = None
    """The new sizes of its children, if they change."""


class Demand(NamedTuple):
    """New pods that take the place of old ones, with the arithmetic that holds whenever one of them waits."""

    new: Sequence[Pod]
    old: Sequence[Pod]
    most_held: int
    """The controller goes on without a waiting pod for as long as more of these pods than this have a node."""
    is_strict: bool = False
    """Whether it deletes an old pod only then."""
    surge: int = 0
    """How many more pods than the new ones can exist at once, counting those that wait."""


class Controller(ABC):
    """The steps of one workload's controller. It keeps no state: that is in `Progress` and in `sizes`."""

    new: Sequence[Pod]
    """The pods that run once the rollout has reached its end, whether or not they exist yet."""
    old: Sequence[Pod]
    """The pods that are gone by then, including any that it makes from an old template on the way."""
    sizes: tuple[int, ...] = ()
    """The sizes of its children at the start."""
    strategy: str = ""
    withheld: str = ""
    """Why its strategy leaves pods with an old template, as a clause."""

    @abstractmethod
    def moves(self, now: Progress, sizes: tuple[int, ...]) -> Iterator[Move]:
        """Yields the steps that it could take next."""

    @abstractmethod
    def demands(self, start: Progress, class_of: Callable[[Pod], Hashable]) -> Sequence[Demand] | None:
        """Divides its pods so that the new ones of each demand share a class. None means that it cannot."""

    @abstractmethod
    def arithmetic(self, now: Progress) -> str:
        """Says why it takes no further step."""

    def blocker(self, now: Progress) -> Pod | None:
        """Returns the pod that it waits for."""
        unready = [pod for pod in self.new if not now.is_ready(pod)]
        return next((pod for pod in unready if pod in now.existing), unready[0] if unready else None)

    def caveats(self) -> Iterator[Caveat]:
        yield from ()

    def role(self, pod: Pod) -> Hashable:
        """Returns a value that two of its pods share only if it treats them alike."""
        return pod

    def is_done(self, now: Progress) -> bool:
        return all(map(now.is_ready, self.new)) and not any(pod in now.existing for pod in self.old)


class SideBySide(Controller):
    """The controller starts a whole second set of pods, and deletes the first only once all of those are ready."""

    def __init__(self, new: Sequence[Pod], old: Sequence[Pod], strategy: str) -> None:
        self.new, self.old, self.strategy = new, old, strategy
        self._new = set(new)

    def moves(self, now: Progress, sizes: tuple[int, ...]) -> Iterator[Move]:
        if missing := [pod for pod in self.new if pod not in now.existing]:
            yield Move(create=Choice(missing))
        elif all(map(now.is_ready, self.new)) and (left := [pod for pod in self.old if pod in now.existing]):
            yield Move(delete=Choice(left))

    def demands(self, start: Progress, class_of: Callable[[Pod], Hashable]) -> list[Demand]:
        first, *others = sorted(by_key(self.new, class_of).values(), key=len, reverse=True) or [[]]
        both = Demand(first, self.old, len(first) + len(self.old), is_strict=True, surge=len(self.old))
        return [both, *(Demand(each, (), len(each)) for each in others)]

    def arithmetic(self, now: Progress) -> str:
        return "No old pod stops until all the new ones are ready, so it needs room for both sets."

    def role(self, pod: Pod) -> Hashable:
        return pod in self._new


def deletion_cost(pod: Pod) -> int:
    cost = pod.source.metadata.annotations.get("controller.kubernetes.io/pod-deletion-cost", "")
    return int(cost) if re.fullmatch(r"-?[0-9]{1,10}", cost) else 0
