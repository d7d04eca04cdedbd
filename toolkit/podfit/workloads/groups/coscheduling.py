"""The PodGroup of scheduler-plugins, in `scheduling.x-k8s.io`."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from podfit.model.groups import Group, GroupSpec
from podfit.model.snapshot import Pod
from podfit.workloads.adapter import Section
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import Candidates, declared, group_name, group_of

LABEL, _DECLARED_BY = "scheduling.x-k8s.io/pod-group", "scheduler-plugins' PodGroup"


class PodGroupSpec(Section, frozen=True):
    min_member: int = 0

    allowed = {"minMember": range(2**31)}
    unread = "minResources scheduleTimeoutSeconds"


class PodGroup(AddOn, frozen=True, kw_only=True):
    spec: PodGroupSpec = PodGroupSpec()

    default_api_version: ClassVar[str] = "scheduling.x-k8s.io/v1alpha1"
    plural, shares_name = "podgroups", True


def groups(given: Candidates) -> Iterator[Group | Doubt]:
    def read(own: PodGroup, pods: Sequence[Pod]) -> Iterator[Group]:
        yield group_of(GroupSpec(group_name(own.key), _DECLARED_BY, own.spec.min_member), pods)

    return declared(given, PodGroup, _DECLARED_BY, lambda pod: pod.profile.labels.get(LABEL), read)
