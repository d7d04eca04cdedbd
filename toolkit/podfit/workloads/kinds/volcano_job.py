"""Volcano's Job runs the pods of several tasks, as one gang of its own scheduler."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.groups import Group
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups import volcano
from podfit.workloads.groups.source import capped, group_of
from podfit.workloads.operated import COUNT, Operated, Slot, as_one, main_role
from podfit.workloads.replicas import named_once
from podfit.workloads.templates import labelled

_PARTITION = "volcano.sh/partition-id"
_LOSSES, _WHOLE_JOB = {"*", "PodEvicted", "PodFailed"}, ("AbortJob", "RestartJob", "TerminateJob")


class LifecyclePolicy(Section, frozen=True):
    action: str = ""
    event: str = ""
    events: tuple[str, ...] = ()

    unread = "exitCode timeout"


class Partitions(Section, frozen=True):
    partition_size: int
    min_partitions: int = 0
    network_topology: volcano.NetworkTopology | None = None

    allowed = {"partitionSize": COUNT[1:], "minPartitions": COUNT}
    unread = "totalPartitions"


class Task(Section, frozen=True):
    template: api.PodTemplate
    name: str = ""
    replicas: int = 0
    min_available: int | None = None
    policies: tuple[LifecyclePolicy, ...] = ()
    partition_policy: Partitions | None = None

    allowed = {"replicas": COUNT, "minAvailable": COUNT}
    unread = "dependsOn maxRetry"
    unmodelled = "topologyPolicy"

    @property
    def minimum(self) -> int:
        policy = self.partition_policy
        default = policy.min_partitions * policy.partition_size if policy else 0
        return (default or self.replicas) if self.min_available is None else self.min_available


class Volume(Section, frozen=True):
    volume_claim_name: str = ""

    unread = "mountPath"
    unmodelled = "volumeClaim"


class JobSpec(Section, frozen=True):
    tasks: tuple[Task, ...]
    min_available: int = 0
    scheduler_name: str = "volcano"
    priority_class_name: str = ""
    queue: str = "default"
    volumes: tuple[Volume, ...] = ()
    policies: tuple[LifecyclePolicy, ...] = ()
    network_topology: volcano.NetworkTopology | None = None

    allowed = {"minAvailable": COUNT, "tasks": lambda tasks: named_once([t for t in tasks if t.name])}
    unread = "maxRetry minSuccess runningEstimate ttlSecondsAfterFinished"
    opaque = "plugins"


class Phase(Section, frozen=True):
    phase: str = ""

    quiet = True


class JobStatus(Section, frozen=True):
    state: Phase = Phase()

    quiet = True

    @property
    def finished(self) -> bool:
        return self.state.phase.startswith(("Abort", "Complet", "Terminat", "Failed"))


class Job(Operated, frozen=True, kw_only=True):
    spec: JobSpec
    status: JobStatus = JobStatus()  # type: ignore[assignment]

    default_api_version: ClassVar[str] = "batch.volcano.sh/v1alpha1"
    plural, short_name, shares_name = "jobs", "vcjob", True
    size_field = "spec.tasks[].replicas"
    template_change = "refused"
    writes_pod_group = True

    @property
    def _tasks(self) -> dict[str, Task]:
        return {task.name or f"default{index}": task for index, task in enumerate(self.spec.tasks)}

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        tasks = self._tasks.items()
        return [
            PodSet(self._template(task), task.replicas, name, {volcano.TASK: name}) for name, task in tasks
        ]

    def _template(self, task: Task) -> api.PodTemplate:
        job, own = self.spec, task.template.spec
        claims = (each.volume_claim_name for each in job.volumes if each.volume_claim_name)
        spec = replace(
            own,
            scheduler_name=job.scheduler_name
            if own.scheduler_name == "default-scheduler"
            else own.scheduler_name,
            priority_class_name=own.priority_class_name or job.priority_class_name,
            volumes=(*own.volumes, *(api.Volume(name, api.VolumeClaimSource(name)) for name in claims)),
        )
        labels = {
            "job-name": self.metadata.name,
            "job-namespace": self.metadata.namespace,
            "queue-name": job.queue,
        }
        return labelled(replace(task.template, spec=spec), {f"volcano.sh/{k}": v for k, v in labels.items()})

    def slots(self, pod_set: PodSet) -> Iterator[Slot]:
        policy = self._tasks[pod_set.name].partition_policy
        for index in range(pod_set.count):
            partition = {_PARTITION: str(index // policy.partition_size)} if policy else {}
            yield Slot(f"{pod_set.name}-{index}", {"volcano.sh/task-index": str(index), **partition})

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        if own is None:
            # Its PodGroup has the minimum. Whether it restarts is unknown, and the dearer case is assumed.
            yield group_of(as_one(cls, name, family.pods, 0), family.pods)
            return
        policies = (*own.spec.policies, *(each for task in own.spec.tasks for each in task.policies))
        restarts = any(p.action in _WHOLE_JOB and _LOSSES & {p.event, *p.events} for p in policies)
        for found in own.pod_group().groups(name, "Volcano's Job", family.pods):
            if isinstance(found, Group):
                yield capped(found._replace(spec=found.spec._replace(restarts=restarts)))
            else:
                yield found

    def pod_group(self) -> volcano.PodGroupSpec:
        tasks = {name: task.minimum for name, task in self._tasks.items()}
        partitions = tuple(
            volcano.SubGroupPolicy(
                name,
                policy.partition_size,
                policy.min_partitions,
                api.LabelSelector({volcano.TASK: name}),
                (_PARTITION,),
                policy.network_topology,
            )
            for name, task in self._tasks.items()
            if (policy := task.partition_policy)
        )
        minimum = self.spec.min_available or sum(tasks.values())
        return volcano.PodGroupSpec(minimum, tasks, self.spec.network_topology, partitions)

    @property
    def _scaled(self) -> int:
        return main_role([(task.name, task.template) for task in self.spec.tasks])

    @property
    def size(self) -> int | None:
        return self.spec.tasks[self._scaled].replicas if self.spec.tasks else None

    def resized(self, size: int) -> Self:
        """Returns the job at this size. A minimum that was all the pods stays so, and none may exceed them."""
        if not (tasks := list(self.spec.tasks)):
            return super().resized(size)
        old, total = tasks[self._scaled], sum(task.replicas for task in tasks)

        def moved(minimum: int, before: int) -> int:
            after = before + size - old.replicas
            return after if minimum == before else min(minimum, after)

        least = None if old.min_available is None else moved(old.min_available, old.replicas)
        tasks[self._scaled] = replace(old, replicas=size, min_available=least)
        minimum = self.spec.min_available and moved(self.spec.min_available, total)
        return replace(self, spec=replace(self.spec, tasks=tuple(tasks), min_available=minimum))

    def size_patch(self, size: int) -> list[dict[str, Any]]:
        """Returns a patch that also sets both minimums, since the server refuses one above the number of pods."""
        new, at = self.resized(size), f"/spec/tasks/{self._scaled}"
        values = {
            f"{at}/replicas": size,
            f"{at}/minAvailable": new.spec.tasks[self._scaled].minimum,
            "/spec/minAvailable": new.pod_group().min_member,
        }
        return [{"op": "add", "path": path, "value": value} for path, value in values.items()]

    def scaling_notes(self, family: Family) -> Iterator[str]:
        if len(self.spec.tasks) > 1:
            yield f"The task that is scaled is `{list(self._tasks)[self._scaled]}`."
