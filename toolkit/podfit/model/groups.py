"""A group is pods that start together: at least its minimum, counting those that run, or none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.naming import short_name


class GroupSpec(NamedTuple):
    """What a group asks for, whoever declared it. It is equal in two snapshots that declare it alike."""

    name: str
    """It is spelt `namespace/kind/name`, and a replica or a part adds `/` and its own name."""
    declared_by: str
    """The declaration in words, such as `Volcano's PodGroup` or `JobSet`."""
    minimum: int = 0
    """How many members must have a node. It exceeds their number where some have not been created."""
    min_parts: int = 0
    """How many of its parts must have started."""
    topology_key: str = ""
    """The node label of which all its bound members must share one value."""
    restarts: bool = False
    """Whether losing one member restarts or fails all the others."""
    enforced: bool = True
    """Whether a scheduler or a queue holds it to its minimum. If not, kube-scheduler may start part of it."""

    @property
    def title(self) -> str:
        """The name without its kind, as sentences have it."""
        return short_name(self.name)


class Group(NamedTuple):
    """A group has started when `minimum` members have a node and `min_parts` parts have started.

    A waiting member may take a node only if every group that it is in has then started, and only a node
    that has the same value of each group's topology key as all that group's other bound members.
    """

    spec: GroupSpec
    pods: tuple[str, ...]
    """The running, pending and held members, with those of its parts, as keys of `Snapshot.pods`."""
    parts: tuple["Group", ...] = ()
    """The groups inside it. They share no pod, and may leave some out."""

    def walk(self) -> Iterator["Group"]:
        """Yields the group, and then its parts at every depth."""
        yield self
        for part in self.parts:
            yield from part.walk()


def assembled(members: Iterable[tuple[str, Sequence[GroupSpec]]]) -> Mapping[str, Group]:
    """Returns the outermost groups by name, given each pod with its groups from the outside in."""
    inside: dict[GroupSpec, list[tuple[str, Sequence[GroupSpec]]]] = defaultdict(list)
    for pod, specs in members:
        if specs:
            inside[specs[0]].append((pod, specs[1:]))
    return {
        spec.name: Group(spec, tuple(pod for pod, _ in own), tuple(assembled(own).values()))
        for spec, own in inside.items()
    }
