"""The workload kinds that podfit knows, one to a file."""

from collections.abc import Iterator

from podfit.model import api
from podfit.model.naming import kind_name
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Workload
from podfit.workloads.kinds.argo_rollout import Rollout
from podfit.workloads.kinds.cron_job import CronJob
from podfit.workloads.kinds.daemon_set import DaemonSet
from podfit.workloads.kinds.deployment import Deployment
from podfit.workloads.kinds.job import Job
from podfit.workloads.kinds.job_set import JobSet
from podfit.workloads.kinds.leader_worker_set import LeaderWorkerSet
from podfit.workloads.kinds.mpi_job import MPIJob
from podfit.workloads.kinds.pytorch_job import PyTorchJob
from podfit.workloads.kinds.ray_cluster import RayCluster
from podfit.workloads.kinds.ray_job import RayJob
from podfit.workloads.kinds.ray_service import RayService
from podfit.workloads.kinds.replica_set import ReplicaSet, ReplicasSpec
from podfit.workloads.kinds.replication_controller import ReplicationController
from podfit.workloads.kinds.stateful_set import StatefulSet
from podfit.workloads.kinds.train_job import TrainJob
from podfit.workloads.kinds.volcano_job import Job as VolcanoJob

KINDS: list[type[Workload]] = [
    *(Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob, ReplicationController),
    *(JobSet, LeaderWorkerSet, PyTorchJob, MPIJob, TrainJob, RayCluster, RayJob, RayService),
    *(VolcanoJob, Rollout),
]


def workloads_of(store: Store) -> Iterator[Workload]:
    for kind in KINDS:
        yield from store.of(kind).values()


def daemons_of(store: Store) -> list[Workload]:
    """Returns the workloads that run a pod on each node."""
    return [each for kind in KINDS if kind.per_node for _, each in sorted(store.of(kind).items())]


def controller_kind(pod: Pod) -> type[Workload]:
    """Returns the kind of the pod's own controller, in the input or not. `Workload` stands for any other."""
    name = pod.owners[0].split("/")[1] if pod.owners else ""
    return next((kind for kind in KINDS if kind_name(kind) == name), Workload) if name else Workload


def plain_workload(metadata: api.Metadata, template: api.PodTemplate) -> Workload:
    """Returns the plainest workload that could make pods from a template, with no replicas yet."""
    return ReplicaSet(api_version="apps/v1", metadata=metadata, spec=ReplicasSpec(template, replicas=0))
