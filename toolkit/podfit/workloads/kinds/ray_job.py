"""A RayJob makes a RayCluster, or uses one that exists, and submits its work once all the pods are ready."""

from collections.abc import Iterator, Sequence
from typing import Self

from podfit.model import api
from podfit.model.groups import Group
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import group_of
from podfit.workloads.kinds.job import Job
from podfit.workloads.kinds.ray_cluster import RayCluster, RayClusterSpec, RayOwner, with_sidecar
from podfit.workloads.operated import Status, as_one
from podfit.workloads.replicas import has_succeeded

_SUBMITTER = api.Container("ray-job-submitter", api.Resources({"cpu": "500m", "memory": "200Mi"}))


class RayJobSpec(Section, frozen=True):
    ray_cluster_spec: RayClusterSpec | None = None
    cluster_selector: dict[str, str] = {}
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: api.PodTemplate | None = None
    suspend: bool = False
    managed_by: str = ""

    unread = (
        "activeDeadlineSeconds backoffLimit deletionPolicy deletionStrategy entrypoint entrypointNumCpus "
        "entrypointNumGpus entrypointResources jobId metadata preRunningDeadlineSeconds runtimeEnvYAML "
        "shutdownAfterJobFinishes submitterConfig ttlSecondsAfterFinished"
    )


class RayJobStatus(Status, frozen=True):
    job_deployment_status: str = ""
    ray_cluster_name: str = ""

    @property
    def finished(self) -> bool:
        return self.job_deployment_status in ("Complete", "Failed", "ValidationFailed")


class RayJob(RayOwner, frozen=True, kw_only=True):
    spec: RayJobSpec
    status: RayJobStatus = RayJobStatus()

    plural = "rayjobs"
    manages = (RayCluster, Job)
    cluster_field = ("ray_cluster_spec", "/rayClusterSpec")
    template_change = "refused"

    @property
    def cluster(self) -> RayClusterSpec | None:
        return None if self.spec.cluster_selector else self.spec.ray_cluster_spec

    @property
    def cluster_name(self) -> str:
        return self.status.ray_cluster_name or self.metadata.name

    def children_named(self) -> Iterator[tuple[type[Workload], str]]:
        yield Job, self.metadata.name
        if self.cluster:
            yield RayCluster, self.cluster_name

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        found, mode = list(super().pod_sets(store)), self.spec.submission_mode
        if mode == "SidecarMode" and found:
            found[0] = found[0]._replace(template=with_sidecar(found[0].template, _SUBMITTER))
        elif mode == "K8sJobMode":
            template = self.spec.submitter_pod_template or api.PodTemplate(spec=api.PodSpec((_SUBMITTER,)))
            found.append(PodSet(template, 1, "submitter", {"job-name": self.metadata.name}))
        return found

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        done = pod_set.name == "submitter" and any(map(has_succeeded, self.pods_in(pod_set, family)))
        return 0 if done else super().work_left(pod_set, family)

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        """Yields its groups. Once it runs, Ray goes on without a worker, and may ask for more."""
        minimum = 0 if own and own.status.job_deployment_status == "Running" else None
        parts = (each for each in super().groups(name, own, family) if isinstance(each, Group))
        yield group_of(as_one(cls, name, family.pods, minimum)._replace(restarts=False), family.pods, parts)
