"""A JobSet runs several Jobs from each of its templates, and restarts them together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Weight
from podfit.model.groups import Group, GroupSpec
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.exclusive_topology import exclusive, key_for, unpinned
from podfit.workloads.groups.source import group_of, split
from podfit.workloads.kinds.job import Job, JobTemplate
from podfit.workloads.operated import COUNT, Operated, Status, as_one, main_role
from podfit.workloads.replicas import Batch, Planner, is_active, named_once
from podfit.workloads.templates import annotated, labelled

_PREFIX, _ALPHA = "jobset.sigs.k8s.io/", "alpha.jobset.sigs.k8s.io/"
_NAME, _KEY, _PRIORITY = (_PREFIX + each for each in ("jobset-name", "job-key", "priority"))
ROLE = _PREFIX + "replicatedjob-name"
_EXCLUSIVE, _BY_NODE_SELECTOR = _ALPHA + "exclusive-topology", _ALPHA + "node-selector"
_STAGED = "{} starts some Jobs only once others have completed. podfit asks for room for all of them at once."


class Dependency(Section, frozen=True):
    name: str
    status: str

    allowed = {"status": ("Ready", "Complete")}


class ReplicatedJob(Section, frozen=True):
    name: str
    template: JobTemplate
    replicas: int = 1
    group_name: str = "default"
    depends_on: tuple[Dependency, ...] = ()

    allowed = {"replicas": COUNT}


class JobSetSpec(Section, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    suspend: bool = False
    managed_by: str = ""

    allowed = {"replicatedJobs": named_once}
    unread = "coordinator failurePolicy network startupPolicy successPolicy ttlSecondsAfterFinished"
    unmodelled = "volumeClaimPolicies"


class JobCounts(Section, frozen=True):
    name: str = ""
    succeeded: int = 0

    quiet = True


class JobSetStatus(Status, frozen=True):
    replicated_jobs_status: tuple[JobCounts, ...] = ()


class JobSet(Operated, frozen=True, kw_only=True):
    spec: JobSetSpec
    status: JobSetStatus = JobSetStatus()

    default_api_version: ClassVar[str] = "jobset.x-k8s.io/v1alpha2"
    plural = "jobsets"
    manages = (Job,)
    unit, size_field = "job", "spec.replicatedJobs[].replicas"
    template_change = "refused"

    def immutable_field(self, stored: Self) -> str:
        new, old = ([(each.name, each.replicas) for each in it.spec.replicated_jobs] for it in (self, stored))
        return "" if new == old else "spec.replicatedJobs"

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        return [
            PodSet(
                each.template.spec.template,
                each.replicas * each.template.spec.width,
                each.name,
                {ROLE: each.name},
            )
            for each in self.spec.replicated_jobs
        ]

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        return labels.get(_NAME)

    def _jobs(self, pod_set: PodSet, family: Family) -> Iterator[tuple[Job, Family]]:
        """Yields each Job of a pod set as the controller would make it, with the status of the real one."""
        role = next(each for each in self.spec.replicated_jobs if each.name == pod_set.name)
        pods, real = split(family.pods, _job_name), {each.metadata.name: each for each in family.children}
        spec = replace(role.template.spec, completion_mode="Indexed")
        for index in range(role.replicas):
            name = f"{self.metadata.name}-{role.name}-{index}"
            job = Job(metadata=api.Metadata(name, self.metadata.namespace), spec=spec)
            if isinstance(child := real.get(name), Job):
                job = replace(job, status=child.status)
            yield job, Family(family.store, pods.get(name, ()))

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        left = sum(job.work_left(own) for job, own in self._jobs(pod_set, family))
        role = next(each for each in self.spec.replicated_jobs if each.name == pod_set.name)
        done = sum(each.succeeded for each in self.status.replicated_jobs_status if each.name == role.name)
        return max(0, min(left, pod_set.count - done * role.template.spec.width))

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        real = {each.metadata.name: each for each in family.children}
        jobs = enumerate(self._jobs(pod_set, family)) if missing else ()
        # A Job with no pods and no object may be one that has succeeded, so it comes last.
        for index, (job, own) in sorted(
            jobs, key=lambda x: not (x[1][1].pods or x[1][0].metadata.name in real)
        ):
            short = min(missing, job.work_left(own) - sum(map(is_active, own.pods)))
            if short > 0:
                missing -= short
                template = self._template(pod_set, index, job.metadata.name)
                for batch in job.lacking(PodSet(template, short), short, own, planner):
                    yield batch._replace(owner=real.get(job.metadata.name, self))

    def _template(self, pod_set: PodSet, index: int, job_name: str) -> api.PodTemplate:
        """Returns the template of one Job, with what the controller adds to it."""
        roles, namespace = self.spec.replicated_jobs, self.metadata.namespace
        at, role = next(each for each in enumerate(roles) if each[1].name == pod_set.name)
        peers = [each.replicas * (each.group_name == role.group_name) for each in roles]
        values = {
            "jobset-name": self.metadata.name,
            "jobset-uid": self.metadata.uid,
            "replicatedjob-name": role.name,
            "replicatedjob-replicas": role.replicas,
            "global-replicas": sum(each.replicas for each in roles),
            "job-index": index,
            "job-global-index": sum(each.replicas for each in roles[:at]) + index,
            "job-key": key_for(f"{namespace}/{job_name}"),
            "group-name": role.group_name,
            "group-replicas": sum(peers),
            "job-group-index": sum(peers[:at]) + index,
        }
        template = labelled(pod_set.template, {_PREFIX + key: str(value) for key, value in values.items()})
        asked: dict[str, str] = {}
        for notes in (self.metadata.annotations, role.template.metadata.annotations):
            if _EXCLUSIVE in notes:
                asked |= {key: notes[key] for key in (_EXCLUSIVE, _BY_NODE_SELECTOR) if key in notes}
        if _BY_NODE_SELECTOR in asked:
            spec = template.spec
            selector = spec.node_selector | {_ALPHA + "namespaced-job": f"{namespace}_{job_name}"}
            tolerations = (
                *spec.tolerations,
                api.Toleration(_ALPHA + "no-schedule", "Exists", "", "NoSchedule"),
            )
            template = replace(template, spec=replace(spec, node_selector=selector, tolerations=tolerations))
        return annotated(template, asked)

    @classmethod
    def mutated(cls, pod: api.Pod) -> api.Pod:
        """Gives each Job that asks for it a domain to itself, among the Jobs of its priority."""
        if _BY_NODE_SELECTOR in pod.metadata.annotations:
            return pod
        priority = str(pod.spec.priority or 0)
        pod = labelled(pod, {_PRIORITY: priority})
        if (key := _exclusive_key(pod)) and _KEY in pod.metadata.labels:
            if pod.metadata.labels.get(Job.own_labels[0], "0") != "0":
                pod = unpinned(pod, key)
            return exclusive(pod, _KEY, key, api.Requirement(_PRIORITY, "In", (priority,)), everywhere=True)
        return pod

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        roles = own.spec.replicated_jobs if own else ()
        policies = {each.name: each.template.spec.scheduling for each in roles}
        parts = []
        for job, pods in split(family.pods, _job_name).items():
            if key := _exclusive_key(pods[0].source):
                parts.append(group_of(GroupSpec(f"{name}/{job}", "JobSet", topology_key=key), pods))
            if policy := policies.get(pods[0].profile.labels.get(ROLE, "")):
                parts.append(group_of(policy.declares(f"{name}/{job}", "Job"), pods))
        group = group_of(as_one(cls, name, family.pods), family.pods, parts)
        yield group
        busy = {pod.profile.labels.get(ROLE) for pod in family.pods if is_active(pod)}
        if any(each.status == "Complete" and each.name in busy for role in roles for each in role.depends_on):
            yield Doubt("staged-jobs", _STAGED, group.spec.title, Weight.REFUSAL)

    @property
    def _scaled(self) -> int:
        return main_role([(each.name, each.template.spec.template) for each in self.spec.replicated_jobs])

    @property
    def size(self) -> int | None:
        return self.spec.replicated_jobs[self._scaled].replicas if self.spec.replicated_jobs else None

    def resized(self, size: int) -> Self:
        if not (roles := list(self.spec.replicated_jobs)):
            return super().resized(size)
        roles[self._scaled] = replace(roles[self._scaled], replicas=size)
        return replace(self, spec=replace(self.spec, replicated_jobs=tuple(roles)))

    def size_patch(self, size: int) -> list[dict[str, Any]]:
        at, name = f"/spec/replicatedJobs/{self._scaled}", self.spec.replicated_jobs[self._scaled].name
        return [
            {"op": "test", "path": f"{at}/name", "value": name},
            {"op": "add", "path": f"{at}/replicas", "value": size},
        ]

    def scaling_notes(self, family: Family) -> Iterator[str]:
        if len(self.spec.replicated_jobs) > 1:
            yield f"The Jobs that are scaled are those of `{self.spec.replicated_jobs[self._scaled].name}`."

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        return super().settled(family, ranked)[0], []

    def accepts_new_affinity(self, family: Family) -> bool:
        return False


def _job_name(pod: Pod) -> str:
    _, kind, name = pod.owners[0].split("/", 2)
    return name if kind == "job" else pod.profile.labels.get("job-name", "")


def _exclusive_key(pod: api.Pod) -> str:
    notes = pod.metadata.annotations
    return "" if _BY_NODE_SELECTOR in notes else notes.get(_EXCLUSIVE, "")
