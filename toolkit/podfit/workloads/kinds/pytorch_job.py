"""A PyTorchJob runs a master and its workers. An elastic one goes on with fewer workers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from podfit.model.snapshot import Pod
from podfit.workloads.adapter import Section
from podfit.workloads.kubeflow import PREFIX, KubeflowJob, KubeflowSpec, ReplicaSpec, check_types
from podfit.workloads.operated import COUNT


class ElasticPolicy(Section, frozen=True):
    min_replicas: int | None = None
    max_replicas: int | None = None

    allowed = {"minReplicas": COUNT, "maxReplicas": COUNT}
    unread = "maxRestarts metrics nProcPerNode rdzvBackend rdzvConf rdzvHost rdzvId rdzvPort standalone"


class PyTorchJobSpec(KubeflowSpec, frozen=True, kw_only=True):
    pytorch_replica_specs: dict[str, ReplicaSpec]
    elastic_policy: ElasticPolicy | None = None

    allowed = {"pytorchReplicaSpecs": partial(check_types, ("Master", "Worker"))}
    unread = "nprocPerNode"


class PyTorchJob(KubeflowJob, frozen=True, kw_only=True):
    spec: PyTorchJobSpec

    default_api_version: ClassVar[str] = "kubeflow.org/v1"
    plural = "pytorchjobs"
    roles_field, size_field = "pytorch_replica_specs", "spec.pytorchReplicaSpecs.Worker.replicas"
    has_scale = True

    def role_labels(self, role: str) -> tuple[Mapping[str, str], Mapping[str, str]]:
        further = {PREFIX + "operator-name": "pytorchjob-controller"}
        return {PREFIX + "replica-type": role}, further | (
            {PREFIX + "job-role": role} if role == "master" else {}
        )

    def elastic_minimum(self, pods: Sequence[Pod]) -> int | None:
        policy, workers = self.spec.elastic_policy, self.size or 0
        least = (policy.min_replicas or policy.max_replicas or workers) if policy else workers
        return least + len(self.spec.pytorch_replica_specs) - 1 if least < workers else None
