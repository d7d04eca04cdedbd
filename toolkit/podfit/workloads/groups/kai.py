"""The KAI scheduler's PodGroup with its subgroups, and its shares of a GPU."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Weight
from podfit.model.groups import Group, GroupSpec
from podfit.model.snapshot import Pod
from podfit.workloads.adapter import Allowed, Section
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import (
    Candidates,
    declared,
    group_name,
    group_of,
    number_in,
    split,
    still_needed,
    waits,
)
from podfit.workloads.replicas import named_once

GROUP_NAME, REQUIRED_LEVEL = "pod-group-name", "kai.scheduler/topology-required-placement"
SHARES, DEVICES = ("gpu-fraction", "gpu-memory"), "gpu-fraction-num-devices"
_DECLARED_BY = "KAI's PodGroup"
_SHARED = "KAI can put {} on part of a GPU. podfit asks for a whole `nvidia.com/gpu` for each such share."


class TopologyConstraint(Section, frozen=True):
    required_topology_level: str = ""
    """A level of a KAI Topology is named by its node label."""

    unread = "preferredTopologyLevel topology"


class Minimums(Section, frozen=True, kw_only=True):
    min_member: int = 0
    min_sub_group: int | None = None
    topology_constraint: TopologyConstraint = TopologyConstraint()

    allowed: ClassVar[Allowed] = {"minMember": range(2**31), "minSubGroup": range(2**31)}


class SubGroup(Minimums, frozen=True, kw_only=True):
    name: str
    parent: str = ""


class PodGroupSpec(Minimums, frozen=True, kw_only=True):
    sub_groups: tuple[SubGroup, ...] = ()

    allowed = {"subGroups": named_once}
    unread = (
        "backoffLimit completions markUnschedulable parallelism preemptibility priorityClassName queue "
        "schedulingBackoff"
    )


class PodGroup(AddOn, frozen=True, kw_only=True):
    spec: PodGroupSpec = PodGroupSpec()

    default_api_version: ClassVar[str] = "scheduling.run.ai/v2alpha2"
    plural, shares_name = "podgroups", True


def groups(given: Candidates) -> Iterator[Group | Doubt]:
    yield from declared(given, PodGroup, _DECLARED_BY, _name_in, _read)
    for pod in given.pods:
        if waits([pod]) and _shares(pod.source):
            yield Doubt("gpu-shares", _SHARED, pod.workload or pod.name, Weight.REFUSAL)


def _name_in(pod: Pod) -> str | None:
    return pod.source.metadata.annotations.get(GROUP_NAME)


def _read(own: PodGroup, pods: Sequence[Pod]) -> Iterator[Group]:
    stem, members = (
        group_name(own.key),
        split(pods, lambda p: p.profile.labels.get("kai.scheduler/subgroup-name")),
    )

    def tree(asked: Minimums, name: str, direct: Sequence[Pod]) -> Group:
        below = (each for each in own.spec.sub_groups if each.parent == name and each.name)
        parts = [tree(each, each.name, members.get(each.name, ())) for each in below]
        # A part that has nothing to start counts as started. Only a group with no parts has its own minimum.
        idle = sum(not (part.pods or part.spec.minimum or part.spec.min_parts) for part in parts)
        spec = GroupSpec(
            f"{stem}/{name}".rstrip("/"),
            _DECLARED_BY,
            0 if parts else still_needed(asked.min_member, direct),
            max(0, (len(parts) if asked.min_sub_group is None else asked.min_sub_group) - idle),
            asked.topology_constraint.required_topology_level,
        )
        inside = (*group_of(spec, direct).pods, *(pod for part in parts for pod in part.pods))
        return Group(spec, tuple(dict.fromkeys(inside)), tuple(parts))

    yield tree(own.spec, "", pods)


def _shares(pod: api.Pod) -> int:
    notes = pod.metadata.annotations
    return (number_in(notes, DEVICES) or 1) if any(map(notes.get, SHARES)) else 0


def with_whole_gpus(pod: api.Pod) -> api.Pod:
    """Returns the pod asking for a GPU for each share. Once it runs, a reservation pod of KAI holds that GPU."""
    if not (pod.metadata.annotations and (count := _shares(pod))) or (
        pod.spec.node_name and pod.status.start_time
    ):
        return pod
    container = api.Container("gpu-share", api.Resources({"nvidia.com/gpu": count}))
    return replace(pod, spec=replace(pod.spec, containers=(*pod.spec.containers, container)))
