"""What podfit asks of a way to declare groups, and what those ways share."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from podfit.model import api
from podfit.model.groups import Group, GroupSpec
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.replicas import has_succeeded, is_active

Key = TypeVar("Key", bound=Hashable)
Kind = TypeVar("Kind", bound=api.Object)
_MISSING = "The input lacks the PodGroup of {}. All its pods are taken to start together, in any domain."


class Candidates(NamedTuple):
    """What a source looks for groups in."""

    store: Store
    pods: Sequence[Pod]
    """The pods, in every state, that may be in a group."""
    workloads: Mapping[str, api.Object]
    """The workloads of the input, by `namespace/kind/name`."""


def split(pods: Iterable[Pod], key: Callable[[Pod], Key | None]) -> dict[Key, list[Pod]]:
    """Returns the pods by their key. Those with none, or with an empty one, are left out."""
    return {own: members for own, members in by_key(pods, key).items() if own}


def group_of(spec: GroupSpec, pods: Iterable[Pod], parts: Iterable[Group] = ()) -> Group:
    return Group(spec, tuple(pod.name for pod in pods if is_active(pod)), tuple(parts))


def group_name(key: str, kind: str = "podgroup") -> str:
    return key.replace("/", f"/{kind}/", 1)


def still_needed(minimum: int, pods: Iterable[Pod]) -> int:
    """Returns the minimum less the pods that have succeeded, for a scheduler that counts those."""
    return max(0, minimum - sum(map(has_succeeded, pods)))


def number_in(texts: Mapping[str, str], key: str) -> int:
    """Returns the whole number in a label or an annotation, or 0 if there is none."""
    text = texts.get(key, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else 0


def waits(pods: Iterable[Pod]) -> bool:
    return any(pod.state in ("pending", "held") for pod in pods)


def capped(group: Group) -> Group:
    """Returns the group with no minimum above what it has, for one that its controller keeps up to date."""
    parts = tuple(capped(part) for part in group.parts if part.pods)
    spec = group.spec
    spec = spec._replace(
        minimum=min(spec.minimum, len(group.pods)), min_parts=min(spec.min_parts, len(parts))
    )
    return Group(spec, group.pods, parts)


def declared(
    given: Candidates,
    kind: type[Kind],
    declared_by: str,
    name_in: Callable[[Pod], str | None],
    read: Callable[[Kind, Sequence[Pod]], Iterable[Group | Doubt]],
) -> Iterator[Group | Doubt]:
    """Yields the groups of a kind of PodGroup, given how a pod names one and what one asks of its pods.

    A workload that owns its PodGroup puts its new pods in it, and sets its minimum when it is scaled.
    """
    members = split(given.pods, lambda pod: (own := name_in(pod)) and f"{pod.profile.namespace}/{own}")
    objects = given.store.of(kind)
    owners = {key: _owner(objects[key], pods, given) for key, pods in members.items() if key in objects}
    owned = Counter(owners.values())
    new = split(
        given.pods if owners else (), lambda pod: pod.workload if pod.planned and not name_in(pod) else None
    )
    for key, pods in members.items():
        if key not in objects:
            yield from without_object(key, declared_by, pods)
        elif owner := owners[key]:
            found = read(objects[key], [*pods, *(new.get(owner, ()) if owned[owner] == 1 else ())])
            yield from (capped(each) if isinstance(each, Group) else each for each in found)
        else:
            yield from read(objects[key], pods)


def _owner(pod_group: api.Object, pods: Sequence[Pod], given: Candidates) -> str | None:
    named = {(each.kind, each.name) for each in pod_group.metadata.owner_references}
    above = ((name, given.workloads.get(name)) for name in pods[0].owners)
    return next((name for name, it in above if it and (type(it).__name__, it.metadata.name) in named), None)


def without_object(key: str, declared_by: str, pods: Sequence[Pod]) -> Iterator[Group | Doubt]:
    """Yields the group of pods that name a PodGroup which the input lacks."""
    spec = GroupSpec(group_name(key), declared_by, sum(map(is_active, pods)))
    yield group_of(spec, pods)
    if spec.minimum > 1:
        yield Doubt("missing-pod-group", _MISSING, spec.title)
