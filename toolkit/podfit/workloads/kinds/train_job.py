"""A TrainJob has no template of its own. It makes a JobSet from its runtime, with its own size and patches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.groups import Group
from podfit.model.naming import title
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.kinds.job import Job, JobSpec, JobTemplate
from podfit.workloads.kinds.job_set import JobSet, JobSetSpec, JobSetStatus, ReplicatedJob
from podfit.workloads.operated import COUNT, Operated
from podfit.workloads.replicas import Batch, Planner
from podfit.workloads.templates import annotated, labelled

_VERSION = "trainer.kubeflow.org/v1alpha1"
_STEP, _NODE, _LAUNCHER = "trainer.kubeflow.org/trainjob-ancestor-step", "node", "launcher"
_NO_RUNTIME = (
    "The input lacks the runtime of {}, so its pods have only the resources and patches that the TrainJob gives. "
    "Add the output of `kubectl get clustertrainingruntimes,trainingruntimes -A -o json`."
)


class MPIPolicy(Section, frozen=True):
    run_launcher_as_node: bool = False

    unread = "mpiImplementation numProcPerNode sshAuthMountPath"


class MLPolicy(Section, frozen=True):
    num_nodes: int = 1
    mpi: MPIPolicy = MPIPolicy()

    allowed = {"numNodes": COUNT}
    unread = "flux jax torch xgboost"


class JobSetTemplate(Section, frozen=True):
    spec: JobSetSpec
    metadata: api.Metadata = api.Metadata()


class RuntimeSpec(Section, frozen=True):
    template: JobSetTemplate
    ml_policy: MLPolicy | None = None

    unread = "podGroupPolicy"


class TrainingRuntime(AddOn, frozen=True, kw_only=True):
    spec: RuntimeSpec

    default_api_version: ClassVar[str] = _VERSION
    plural = "trainingruntimes"


class ClusterTrainingRuntime(TrainingRuntime, frozen=True, kw_only=True):
    namespaced, plural = False, "clustertrainingruntimes"


class PodPatch(Section, frozen=True):
    node_selector: dict[str, str] = {}
    affinity: api.Affinity | None = None
    tolerations: tuple[api.Toleration, ...] = ()
    volumes: tuple[api.Volume, ...] = ()
    scheduling_gates: tuple[api.Gate, ...] = ()

    unread = (
        "containers imagePullSecrets initContainers securityContext serviceAccountName "
        "terminationGracePeriodSeconds"
    )


class TemplatePatch(Section, frozen=True):
    metadata: api.Metadata = api.Metadata()
    spec: PodPatch = PodPatch()

    def applied_to(self, template: api.PodTemplate) -> api.PodTemplate:
        """Patches the template. As in a strategic merge, mappings and volumes merge, and the rest is replaced."""
        old, patch = template.spec, self.spec
        spec = replace(
            old,
            node_selector=old.node_selector | patch.node_selector,
            affinity=patch.affinity or old.affinity,
            tolerations=patch.tolerations or old.tolerations,
            volumes=tuple({each.name: each for each in (*old.volumes, *patch.volumes)}.values()),
            scheduling_gates=patch.scheduling_gates or old.scheduling_gates,
        )
        return annotated(
            labelled(replace(template, spec=spec), self.metadata.labels), self.metadata.annotations
        )


class Target(Section, frozen=True):
    name: str


class SpecOverride(PodPatch, frozen=True):
    """The form of Trainer 2.0."""

    target_jobs: tuple[Target, ...] = ()


class TemplateOverride(TemplatePatch, frozen=True):
    """The form of Trainer 2.1."""

    target_jobs: tuple[Target, ...] = ()


class JobSpecPatch(Section, frozen=True):
    template: TemplatePatch = TemplatePatch()


class JobPatch(Section, frozen=True):
    metadata: api.Metadata = api.Metadata()
    spec: JobSpecPatch = JobSpecPatch()


class RolePatch(Section, frozen=True):
    name: str
    template: JobPatch = JobPatch()


class JobSetSpecPatch(Section, frozen=True):
    replicated_jobs: tuple[RolePatch, ...] = ()


class JobSetPatch(Section, frozen=True):
    metadata: api.Metadata = api.Metadata()
    spec: JobSetSpecPatch = JobSetSpecPatch()


class RuntimeSpecPatch(Section, frozen=True):
    template: JobSetPatch = JobSetPatch()


class RuntimePatch(Section, frozen=True):
    training_runtime_spec: RuntimeSpecPatch = RuntimeSpecPatch()

    unread = "manager time"


class RuntimeRef(Section, frozen=True):
    name: str
    kind: str = "ClusterTrainingRuntime"

    allowed = {"kind": ("ClusterTrainingRuntime", "TrainingRuntime")}
    unread = "apiGroup"


class Trainer(Section, frozen=True):
    num_nodes: int | None = None
    resources_per_node: api.Resources | None = None

    allowed = {"numNodes": COUNT}
    unread = "args command env image numProcPerNode"


class TrainJobSpec(Section, frozen=True):
    runtime_ref: RuntimeRef
    trainer: Trainer = Trainer()
    annotations: dict[str, str] = {}
    pod_spec_overrides: tuple[SpecOverride, ...] = ()
    pod_template_overrides: tuple[TemplateOverride, ...] = ()
    runtime_patches: tuple[RuntimePatch, ...] = ()
    suspend: bool = False
    managed_by: str = ""

    unread = "activeDeadlineSeconds initializer labels"


class TrainJob(Operated, frozen=True, kw_only=True):
    spec: TrainJobSpec

    default_api_version: ClassVar[str] = _VERSION
    plural = "trainjobs"
    companions = (TrainingRuntime, ClusterTrainingRuntime)
    manages = (JobSet, Job)
    unit, size_field = "node", "spec.trainer.numNodes"
    template_change = "refused"

    def immutable_field(self, stored: Self) -> str:
        if self.spec.runtime_ref != stored.spec.runtime_ref:
            return "spec.runtimeRef"
        return "" if self.spec.trainer == stored.spec.trainer else "spec.trainer"

    def children_named(self) -> Iterator[tuple[type[Workload], str]]:
        yield JobSet, self.metadata.name

    def _runtime(self, store: Store) -> RuntimeSpec | None:
        ref = self.spec.runtime_ref
        found = store.of(ClusterTrainingRuntime).get(ref.name) if ref.kind.startswith("Cluster") else None
        own = store.of(TrainingRuntime).get(f"{self.metadata.namespace}/{ref.name}")
        runtime = own if ref.kind == "TrainingRuntime" else found
        return runtime.spec if runtime else None

    def job_set(self, store: Store) -> JobSet:
        """Returns the JobSet that it stands for. The real one, if it is in the input, outlives its runtime."""
        runtime, real = self._runtime(store), store.of(JobSet).get(self.key)
        base = real or (runtime.template if runtime else _BARE)
        notes = base.metadata.annotations | self.spec.annotations
        for patch in self.spec.runtime_patches:
            notes |= patch.training_runtime_spec.template.metadata.annotations
        nodes = self.spec.trainer.num_nodes
        if nodes is not None and self._launcher_is_node(store):
            nodes = max(nodes - 1, 1)
        elif (
            nodes is None and not real and runtime and runtime.ml_policy and not self._launcher_is_node(store)
        ):
            nodes = runtime.ml_policy.num_nodes
        roles = tuple(self._role(each, nodes) for each in base.spec.replicated_jobs)
        return JobSet(
            metadata=replace(self.metadata, annotations=notes),
            spec=JobSetSpec(roles),
            status=real.status if real else JobSetStatus(),
        )

    def _role(self, role: ReplicatedJob, nodes: int | None) -> ReplicatedJob:
        """Returns the role as this job changes it.

        `nodes` is the number of pods that train, apart from a launcher. None leaves it as it is.
        """
        job, resources = role.template.spec, self.spec.trainer.resources_per_node
        template, trains = job.template, role.name == _NODE or _is_trainer(role)
        for patch in self._patches(role.name):
            template = patch.applied_to(template)
        job = replace(
            job, template=_with_resources(template, resources) if resources and trains else template
        )
        if trains and role.name != _LAUNCHER and nodes is not None:
            job = replace(job, parallelism=nodes, completions=nodes)
        replicas = 1 if _is_trainer(role) else role.replicas
        return replace(role, template=replace(role.template, spec=job), replicas=replicas)

    def _launcher_is_node(self, store: Store) -> bool:
        """Says whether MPI's launcher is one of the nodes. Without the runtime, its JobSet's labels show that."""
        if runtime := self._runtime(store):
            return runtime.ml_policy is not None and runtime.ml_policy.mpi.run_launcher_as_node
        roles = real.spec.replicated_jobs if (real := store.of(JobSet).get(self.key)) else ()
        return any(each.name == _LAUNCHER and _is_trainer(each) for each in roles)

    def _patches(self, role: str) -> Iterator[TemplatePatch]:
        spec, target = self.spec, Target(role)
        yield from (
            TemplatePatch(spec=each) for each in spec.pod_spec_overrides if target in each.target_jobs
        )
        yield from (each for each in spec.pod_template_overrides if target in each.target_jobs)
        for patch in spec.runtime_patches:
            jobs = patch.training_runtime_spec.template.spec.replicated_jobs
            yield from (each.template.spec.template for each in jobs if each.name == role)

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        return self.job_set(store).pod_sets(store)

    def with_pod_specs(self, edit: object) -> Self:
        ref = self.spec.runtime_ref
        raise InputError(
            f"Its pod template is in another object, the {ref.kind} {ref.name}. Change that one, or add to this "
            "TrainJob's runtimePatches, and then create it again.",
            obj=title(self),
        )

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        return self.job_set(family.store).work_left(pod_set, family)

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        for batch in self.job_set(family.store).lacking(pod_set, missing, family, planner):
            yield batch._replace(owner=self) if isinstance(batch.owner, JobSet) else batch

    @classmethod
    def mutated(cls, pod: api.Pod) -> api.Pod:
        return JobSet.mutated(pod)

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        for found in JobSet.groups(name, own.job_set(family.store) if own else None, family):
            if isinstance(found, Group):
                yield found._replace(spec=found.spec._replace(declared_by="TrainJob"))
            else:
                yield found

    def doubts(self, family: Family) -> Iterator[Doubt]:
        is_known = self._runtime(family.store) or self.key in family.store.of(JobSet)
        if not (is_known or self.status.finished):
            yield Doubt("missing-template", _NO_RUNTIME, title(self))

    @property
    def size(self) -> int:
        return 1 if self.spec.trainer.num_nodes is None else self.spec.trainer.num_nodes

    def resized(self, size: int) -> Self:
        return replace(self, spec=replace(self.spec, trainer=replace(self.spec.trainer, num_nodes=size)))

    def current_size(self, family: Family) -> int:
        """Returns `numNodes`, or without it the runtime's number of nodes."""
        counts = {each.name: each.count for each in self.pod_sets(family.store)}
        return counts.get(_NODE, self.size) + self._launcher_is_node(family.store)

    def size_patch(self, size: int) -> Mapping[str, Any] | list[dict[str, Any]]:
        # An empty `trainer` and none at all are read alike, and only the second needs to be added.
        if self.spec.trainer is TrainJobSpec(self.spec.runtime_ref).trainer:
            absent = {"op": "test", "path": "/spec/trainer", "value": None}
            return [absent, {"op": "add", "path": "/spec/trainer", "value": {"numNodes": size}}]
        return [{"op": "add", "path": "/spec/trainer/numNodes", "value": size}]


def _is_trainer(role: ReplicatedJob) -> bool:
    return role.template.metadata.labels.get(_STEP) == "trainer"


def _with_resources(template: api.PodTemplate, given: api.Resources) -> api.PodTemplate:
    def merged(old: api.Resources) -> api.Resources:
        return replace(old, requests=old.requests | given.requests, limits=old.limits | given.limits)

    containers = template.spec.containers
    changed = (
        replace(each, resources=merged(each.resources)) if each.name == _NODE else each for each in containers
    )
    return replace(template, spec=replace(template.spec, containers=tuple(changed)))


_BARE_JOB = JobSpec(api.PodTemplate(spec=api.PodSpec((api.Container(_NODE),))))
_BARE = JobSetTemplate(
    JobSetSpec((ReplicatedJob(_NODE, JobTemplate(_BARE_JOB, api.Metadata(labels={_STEP: "trainer"}))),))
)
"""What stands in for a runtime that the input lacks."""
