"""What Kubeflow's older job kinds share: one template for each type of replica, and a run policy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.groups import Group
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import group_of
from podfit.workloads.operated import COUNT, Operated, Slot, as_one
from podfit.workloads.templates import labelled

PREFIX = "training.kubeflow.org/"


class ReplicaSpec(Section, frozen=True):
    template: api.PodTemplate
    replicas: int | None = None

    allowed = {"replicas": COUNT}
    unread = "restartPolicy"


class SchedulingPolicy(Section, frozen=True):
    min_available: int | None = None

    allowed = {"minAvailable": COUNT}
    unread = "minResources priorityClass queue scheduleTimeoutSeconds"


class RunPolicy(Section, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    suspend: bool = False
    managed_by: str = ""

    unread = "activeDeadlineSeconds backoffLimit cleanPodPolicy ttlSecondsAfterFinished"


class KubeflowSpec(Section, frozen=True, kw_only=True):
    run_policy: RunPolicy = RunPolicy()

    @property
    def managed_by(self) -> str:
        return self.run_policy.managed_by

    @property
    def suspend(self) -> bool:
        return self.run_policy.suspend


def check_types(known: Sequence[str], roles: Mapping[str, ReplicaSpec]) -> None:
    for name in roles:
        if name.capitalize() not in known:
            raise InputError(f"is not a type of replica.{suggestion(name, known)}", field=name)


class KubeflowJob(Operated, frozen=True, kw_only=True):
    """Its unit is the worker."""

    roles_field: ClassVar[str]
    """The attribute of `spec` that has the types of replica."""
    default_workers: ClassVar[int] = 1
    own_labels = (PREFIX + "replica-index",)
    unit = "worker"

    @property
    def _roles(self) -> dict[str, ReplicaSpec]:
        return dict(getattr(self.spec, self.roles_field))

    def role_labels(self, role: str) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """Returns the labels that tell a role's pods from the others, and the further ones that they get."""
        raise NotImplementedError

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        found = []
        for written, each in sorted(self._roles.items(), key=lambda role: role[0].lower()):
            role = written.lower()
            default = self.default_workers if role == "worker" else 1
            telling, further = self.role_labels(role)
            template = labelled(each.template, {PREFIX + "job-name": self.metadata.name, **further})
            found.append(PodSet(template, default if each.replicas is None else each.replicas, role, telling))
        return found

    def slots(self, pod_set: PodSet) -> Iterator[Slot]:
        return (Slot(f"{pod_set.name}-{n}", {PREFIX + "replica-index": str(n)}) for n in range(pod_set.count))

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        elastic = own.elastic_minimum(family.pods) if own else None
        asked = own.spec.run_policy.scheduling_policy.min_available if own else None
        spec = as_one(cls, name, family.pods, asked or elastic)
        yield group_of(spec._replace(restarts=elastic is None), family.pods)

    def elastic_minimum(self, pods: Sequence[Pod]) -> int | None:
        """Returns the fewest pods with which it goes on, or None if it needs them all."""
        return None

    @property
    def _workers(self) -> str | None:
        return next((name for name in self._roles if name.lower() == "worker"), None)

    @property
    def size(self) -> int | None:
        return next((each.count for each in self.pod_sets(Store()) if each.name == "worker"), None)

    def resized(self, size: int) -> Self:
        if (name := self._workers) is None:
            return super().resized(size)
        roles = self._roles | {name: replace(self._roles[name], replicas=size)}
        return replace(self, spec=replace(self.spec, **{self.roles_field: roles}))

    def size_patch(self, size: int) -> Mapping[str, object]:
        return {"spec": {self.size_field.split(".")[1]: {self._workers: {"replicas": size}}}}

    def scaling_notes(self, family: Family) -> Iterator[str]:
        if self.elastic_minimum(family.pods) is None and any(pod.node for pod in family.pods):
            yield "The pods that run keep the world size with which they started. Start the job again to change it."
