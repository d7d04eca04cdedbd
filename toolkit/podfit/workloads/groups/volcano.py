"""Volcano's PodGroup, with its minimum for each task and its subgroups."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from podfit.model import api
from podfit.model.groups import Group, GroupSpec
from podfit.model.selectors import selector_of, selects
from podfit.model.snapshot import Pod
from podfit.workloads.adapter import Section
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import Candidates, declared, group_name, group_of, split, still_needed

GROUP_NAMES = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
TASK, _DECLARED_BY = "volcano.sh/task-spec", "Volcano's PodGroup"
_TIERS = "{} must stay within one of Volcano's HyperNodes. podfit does not read those, and lets it span them."


class NetworkTopology(Section, frozen=True):
    mode: str = "hard"

    allowed = {"mode": ("hard", "soft")}
    unread = "highestTierAllowed highestTierName"


class SubGroupPolicy(Section, frozen=True):
    name: str = ""
    sub_group_size: int = 1
    min_sub_groups: int = 0
    label_selector: api.LabelSelector = api.LabelSelector()
    match_label_keys: tuple[str, ...] = ()
    network_topology: NetworkTopology | None = None

    allowed = {"subGroupSize": range(2**31), "minSubGroups": range(2**31)}

    def group(self, stem: str, declared_by: str, pods: Sequence[Pod]) -> Group:
        """Returns the pods that it selects, with a part for each set of values of its keys."""
        selector, keys, name = selector_of(self.label_selector), self.match_label_keys, f"{stem}/{self.name}"
        own = [
            p for p in pods if selects(selector, p.profile.labels) and p.profile.labels.keys() >= set(keys)
        ]
        values = split(own, lambda pod: "-".join(pod.profile.labels[key] for key in keys) or "0")
        parts = (
            group_of(GroupSpec(f"{name}/{value}", declared_by, still_needed(self.sub_group_size, each)), each)
            for value, each in values.items()
        )
        return group_of(GroupSpec(name, declared_by, min_parts=self.min_sub_groups), own, parts)


class PodGroupSpec(Section, frozen=True):
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()

    allowed = {"minMember": range(2**31)}
    unread = "minResources priorityClassName queue"

    def groups(self, name: str, declared_by: str, pods: Sequence[Pod]) -> Iterator[Group | Doubt]:
        subgroups = [each.group(name, declared_by, pods) for each in self.sub_group_policy]
        tasks, needed = split(pods, _task), [each for each in subgroups if each.spec.min_parts]
        # Volcano ignores the tasks' minimums where they add up to more than the group's.
        if sum(self.min_task_member.values()) <= self.min_member:
            for task, minimum in self.min_task_member.items():
                own = tasks.get(task, ())
                part = group_of(GroupSpec(f"{name}/{task}", declared_by, still_needed(minimum, own)), own)
                if same := next((each for each in subgroups if each.pods == part.pods), None):
                    needed = [each for each in needed if each is not same]
                    subgroups.remove(same)
                    part = same._replace(spec=same.spec._replace(minimum=part.spec.minimum))
                (needed if part.spec.minimum or part.spec.min_parts else subgroups).append(part)
        spec = GroupSpec(name, declared_by, still_needed(self.min_member, pods), len(needed))
        # The parts that need not start do not count towards those that must.
        optional = [each for each in subgroups if each not in needed]
        yield group_of(spec, pods, needed or optional)
        yield from optional if needed else ()
        limits = (self.network_topology, *(each.network_topology for each in self.sub_group_policy))
        if len(pods) > 1 and any(each and each.mode == "hard" for each in limits):
            yield Doubt("network-tiers", _TIERS, spec.title)


class PodGroup(AddOn, frozen=True, kw_only=True):
    spec: PodGroupSpec = PodGroupSpec()

    default_api_version: ClassVar[str] = "scheduling.volcano.sh/v1beta1"
    plural, shares_name = "podgroups", True


def _task(pod: Pod) -> str | None:
    return pod.source.metadata.annotations.get(TASK) or pod.profile.labels.get(TASK)


def groups(given: Candidates) -> Iterator[Group | Doubt]:
    def name_in(pod: Pod) -> str | None:
        return next(filter(None, map(pod.source.metadata.annotations.get, GROUP_NAMES)), None)

    def read(own: PodGroup, pods: Sequence[Pod]) -> Iterator[Group | Doubt]:
        return own.spec.groups(group_name(own.key), _DECLARED_BY, pods)

    return declared(given, PodGroup, _DECLARED_BY, name_in, read)
