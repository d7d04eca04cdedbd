"""What the kinds of operators share: several pod sets, numbered pods, an end, and a group."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import ClassVar, Literal, NamedTuple, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.groups import GroupSpec
from podfit.model.naming import title
from podfit.model.requests import pod_requests
from podfit.model.snapshot import Node, Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.groups.source import still_needed
from podfit.workloads.replicas import MOST_REPLICAS, Batch, Planner, has_succeeded, in_order, is_active
from podfit.workloads.templates import labelled

COUNT = range(MOST_REPLICAS + 1)
_FINISHED = ("Complete", "Completed", "Failed", "Succeeded")


class Status(Section, frozen=True):
    conditions: tuple[api.Condition, ...] = ()

    quiet = True

    @property
    def finished(self) -> bool:
        return any(each.type in _FINISHED and each.status == "True" for each in self.conditions)


class Slot(NamedTuple):
    """The place of one pod in its pod set."""

    suffix: str
    """What its name adds to the workload's."""
    labels: Mapping[str, str] = {}
    """The labels that tell it from the other pods of its pod set."""


class Operated(Workload, frozen=True, kw_only=True):
    """A kind whose operator runs several pod sets. It needs `pod_sets`, `slots` and `groups`."""

    status: Status = Status()

    forms_groups = True
    remakes_dependents = True
    template_change: ClassVar[Literal["rolls", "new pods only", "refused"]] = "new pods only"

    def slots(self, pod_set: PodSet) -> Iterator[Slot]:
        """Yields the places of a pod set, in the order in which its controller fills them."""
        return (Slot(f"{pod_set.name}-{index}") for index in range(pod_set.count))

    def pod_set_of(self, labels: Mapping[str, str], store: Store) -> PodSet | None:
        return _pod_set_among(self.pod_sets(store), labels)

    def members(self, family: Family) -> Iterator[tuple[PodSet, list[Pod]]]:
        for pod_set, pods in self._by_pod_set(family):
            yield pod_set, list(filter(is_active, pods))

    def _by_pod_set(self, family: Family) -> list[tuple[PodSet, list[Pod]]]:
        pod_sets = self.pod_sets(family.store)
        found: dict[str, list[Pod]] = {each.name: [] for each in pod_sets}
        for pod in family.pods:
            if own := _pod_set_among(pod_sets, pod.profile.labels, pod.name):
                found[own.name].append(pod)
        return [(each, found[each.name]) for each in pod_sets]

    def pods_in(self, pod_set: PodSet, family: Family) -> list[Pod]:
        """Returns the pod set's pods in every state."""
        return next((pods for each, pods in self._by_pod_set(family) if each.name == pod_set.name), [])

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        if self.status.finished or getattr(self.spec, "managed_by", "").endswith("/multikueue"):
            # The pods that a finished job leaves stay, and MultiKueue runs a job in another cluster.
            return sum(map(is_active, self.pods_in(pod_set, family)))
        return self.work_left(pod_set, family)

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        """Returns how many pods of the pod set it has work for, given that it has not finished."""
        return still_needed(pod_set.count, self.pods_in(pod_set, family))

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        template = labelled(pod_set.template, pod_set.labels)
        for suffix, labels in islice(self._free_slots(pod_set, family), missing):
            name = f"{self.metadata.name}-{suffix}" if self.stable_names else planner.name(self, suffix)
            yield Batch(self, labelled(template, labels), [name])

    def _free_slots(self, pod_set: PodSet, family: Family) -> Iterator[Slot]:
        pods = [pod for pod in self.pods_in(pod_set, family) if is_active(pod) or has_succeeded(pod)]
        names, taken = {pod.name for pod in pods}, None
        for slot in self.slots(pod_set):
            if taken is None:
                taken = {tuple(map(pod.profile.labels.get, slot.labels)) for pod in pods} - {()}
            if f"{self.key}-{slot.suffix}" not in names and tuple(slot.labels.values()) not in taken:
                yield slot

    def abandons(self, pod: api.Pod, nodes: Mapping[str, Node]) -> bool:
        return self.status.finished

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        """Returns what its size leaves. The pods with the highest numbers go."""
        members = self.members(family._replace(pods=in_order(ranked)))
        return [pod for each, own in members for pod in own[each.count :]], list(family.children)

    def grown(self, family: Family, count: int) -> Self:
        if self.status.finished:
            raise InputError("It has finished, so it starts no more pods.", obj=title(self))
        return super().grown(family, count)

    def growth_notes(self, family: Family, count: int) -> Iterator[Caveat]:
        return (Caveat("scaling-note", note, Weight.DETAIL) for note in self.scaling_notes(family))

    def afresh(self) -> Self:
        return replace(super().afresh(), status=type(self.status)())


def _pod_set_among(pod_sets: Sequence[PodSet], labels: Mapping[str, str], name: str = "") -> PodSet | None:
    """Returns a pod's set. Older operators set fewer labels, and then the pod's name chooses among those they allow."""
    if exact := next((each for each in pod_sets if each.labels.items() <= labels.items()), None):
        return exact
    allowed = [each for each in pod_sets if all(labels.get(k, v) == v for k, v in each.labels.items())]
    return max(reversed(allowed), key=lambda each: f"-{each.name}-" in name, default=None)


def as_one(kind: type[Workload], name: str, pods: Sequence[Pod], minimum: int | None = None) -> GroupSpec:
    """Returns what pods ask for that are of use only together: all of them, or else the minimum given."""
    active = sum(map(is_active, pods))
    least = active if minimum is None else min(active, still_needed(minimum, pods))
    return GroupSpec(name, kind.__name__, least, restarts=True, enforced=False)


def main_role(roles: Sequence[tuple[str, api.PodTemplate]]) -> int:
    """Returns the index of the role that scaling changes: the last with accelerators, with workers preferred."""

    def rank(index: int) -> tuple[bool, bool, int]:
        name, template = roles[index]
        return any("/" in each for each in pod_requests(template.spec)), "worker" in name, index

    return max(range(len(roles)), key=rank)
