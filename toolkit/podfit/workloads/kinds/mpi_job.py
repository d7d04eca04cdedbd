"""An MPIJob runs its workers itself, and its launcher through a Job."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import ClassVar

from podfit.model import api
from podfit.workloads.adapter import PodSet
from podfit.workloads.kinds.job import Job
from podfit.workloads.kubeflow import PREFIX, KubeflowJob, KubeflowSpec, ReplicaSpec, check_types
from podfit.workloads.operated import Slot


class MPIJobSpec(KubeflowSpec, frozen=True, kw_only=True):
    mpi_replica_specs: dict[str, ReplicaSpec]
    run_launcher_as_worker: bool = False

    allowed = {"mpiReplicaSpecs": partial(check_types, ("Launcher", "Worker"))}
    unread = "cleanPodPolicy launcherCreationPolicy mainContainer mpiImplementation slotsPerWorker sshAuthMountPath"


class MPIJob(KubeflowJob, frozen=True, kw_only=True):
    spec: MPIJobSpec

    default_api_version: ClassVar[str] = "kubeflow.org/v2beta1"
    plural, older_versions = "mpijobs", ("v1",)
    roles_field, size_field = "mpi_replica_specs", "spec.mpiReplicaSpecs.Worker.replicas"
    default_workers = 0
    manages = (Job,)

    def role_labels(self, role: str) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """Returns the labels of the training operator for v1, and those of the MPI operator for the newer version."""
        if self.api_version.endswith("/v1"):
            return {PREFIX + "replica-type": role}, {PREFIX + "operator-name": "mpijob-controller"}
        return {PREFIX + "job-role": role}, {PREFIX + "operator-name": "mpi-operator"}

    def slots(self, pod_set: PodSet) -> Iterator[Slot]:
        if pod_set.name == "launcher":
            return iter([Slot("launcher")] * pod_set.count)
        first = self.spec.run_launcher_as_worker
        return (Slot(f"worker-{n}", {PREFIX + "replica-index": str(n + first)}) for n in range(pod_set.count))

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        own = labels.get(PREFIX + "job-name")
        return own if name == f"{own}-launcher" else None
