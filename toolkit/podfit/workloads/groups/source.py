"""What podfit asks of a way to declare groups, and what those ways share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from podfit.model.groups import Group, GroupSpec
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.replicas import is_active

Key = TypeVar("Key", bound=Hashable)


class Doubt(NamedTuple):
    """A cause for a caveat about a group. `text` has `{}` for all the groups with this cause."""

    code: str
    text: str
    group: str


Source = Callable[[Store, Sequence[Pod]], Iterator[Group | Doubt]]
"""It gets the pods, in every state, that may be in a group, and yields the groups that it knows."""


def split(pods: Iterable[Pod], key: Callable[[Pod], Key | None]) -> dict[Key, list[Pod]]:
    """Returns the pods by their key. Those with none, or with an empty one, are left out."""
    found = defaultdict(list)
    for pod in pods:
        if own := key(pod):
            found[own].append(pod)
    return dict(found)


def by_object(pods: Iterable[Pod], name: Callable[[Pod], str | None]) -> dict[str, list[Pod]]:
    """Returns the pods by the key of the object that they name in their own namespace."""
    return split(pods, lambda pod: (own := name(pod)) and f"{pod.profile.namespace}/{own}")


def group_of(spec: GroupSpec, pods: Iterable[Pod], parts: Iterable[Group] = ()) -> Group:
    return Group(spec, tuple(pod.name for pod in pods if is_active(pod)), tuple(parts))


def group_name(key: str, kind: str = "podgroup") -> str:
    return key.replace("/", f"/{kind}/", 1)


def without_object(key: str, declared_by: str, pods: Sequence[Pod]) -> Iterator[Group | Doubt]:
    """Yields the group of pods that name a PodGroup which the input lacks."""
    spec = GroupSpec(group_name(key), declared_by, sum(map(is_active, pods)))
    yield group_of(spec, pods)
    if spec.minimum > 1 or any(pod.node is None and is_active(pod) for pod in pods):
        text = "The input lacks the PodGroup of {}. All its pods are taken to start together, in any domain."
        yield Doubt("missing-pod-group", text, spec.title)
