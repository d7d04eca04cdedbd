"""Groups in a question's arguments: `pods=` that names part of one, and those that `together=` makes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from podfit.model.groups import GroupSpec
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.rules.filters import Filters

TOGETHER = "together="
"""What declares the groups that `with_groups` makes."""


def with_whole_groups(snapshot: Snapshot, pods: Sequence[Pod]) -> tuple[tuple[Pod, ...], str]:
    """Returns the pods with the other waiting members of their groups, and a sentence on those that were added."""
    if not (mates := snapshot.derive(Filters).groups.mates(pods)):
        return tuple(pods), ""
    titles = list(dict.fromkeys(f"`{pod.groups[0].title}`" for pod in mates))
    groups = f"{verb(len(titles), 'group', 'groups')} {listed(titles, most=3)}"
    everyone = {*pods, *mates}
    return (
        tuple(pod for pod in snapshot.waiting if pod in everyone),
        f"That includes {counted(len(mates), 'other pod')} of the {groups}, since a group starts together.",
    )


def with_groups(snapshot: Snapshot, sets: Iterable[Collection[Pod]], within: str = "") -> Snapshot:
    """Returns the snapshot with each set of pods as one more group, which needs all its members.

    Groups must nest. So sets that overlap merge, and a set that cuts across a group takes in all of it.
    """
    merged: list[set[Pod]] = []
    for members in filter(None, map(set, sets)):
        members = _nested(snapshot, members)
        while joined := [each for each in merged if each & members]:
            merged = [each for each in merged if each not in joined]
            members = _nested(snapshot, members.union(*joined))
        merged.append(members)
    changed: dict[Pod, Pod] = {}
    for members in merged:
        first, depth = min(members, key=lambda pod: pod.name), _shared_depth(members)
        is_workload = all(pod.workload == first.workload for pod in members) and first.workload
        namespace, *_, name = (is_workload or first.name).split("/")
        spec = GroupSpec(
            f"{namespace}/together-{len(changed)}/{name}", TOGETHER, len(members), topology_key=within
        )
        changed |= {
            pod: replace(pod, groups=(*pod.groups[:depth], spec, *pod.groups[depth:])) for pod in members
        }
    if not changed:
        return snapshot
    return replace(snapshot, pods={key: changed.get(pod, pod) for key, pod in snapshot.pods.items()})


def _nested(snapshot: Snapshot, pods: set[Pod]) -> set[Pod]:
    depth, members = _shared_depth(pods), snapshot.derive(Filters).groups.members
    inside = {spec for pod in pods for spec in pod.groups[depth : depth + 1]}
    return pods.union(*(members[spec] for spec in inside))


def _shared_depth(pods: Collection[Pod]) -> int:
    """Returns how many groups go round a group of these pods. One that counts its parts can take no other."""
    levels = zip(*{pod.groups for pod in pods}, strict=False)
    shared = takewhile(lambda specs: len(set(specs)) == 1 and not specs[0].min_parts, levels)
    return len(list(shared))
