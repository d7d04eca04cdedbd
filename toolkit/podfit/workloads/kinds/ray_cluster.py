"""A RayCluster runs a head and groups of workers. A worker replica may span several hosts."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from msgspec import field
from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.groups import Group
from podfit.model.naming import title
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import group_of, split
from podfit.workloads.operated import COUNT, Operated, Slot, as_one, main_role
from podfit.workloads.replicas import Batch, Planner, named_once
from podfit.workloads.templates import labelled

NODE_TYPE, _GROUP = "ray.io/node-type", "ray.io/group"
_REPLICA, _HOST = "ray.io/worker-group-replica-index", "ray.io/replica-host-index"
_UNBOUNDED = 2**31 - 1


class Head(Section, frozen=True):
    template: api.PodTemplate

    unread = "enableIngress serviceType"
    opaque = "headService ingressOptions labels rayStartParams resources"


class Workers(Section, frozen=True):
    template: api.PodTemplate
    name: str = field(name="groupName")
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = _UNBOUNDED
    num_of_hosts: int = 1
    suspend: bool = False

    allowed = {"replicas": COUNT, "minReplicas": COUNT, "maxReplicas": range(2**31), "numOfHosts": COUNT}
    unread = "idleTimeoutSeconds priority scaleStrategy"
    opaque = "labels rayStartParams resources"

    @property
    def size(self) -> int:
        return 0 if self.suspend else max(self.min_replicas, min(self.replicas, self.max_replicas))


class Autoscaler(Section, frozen=True):
    resources: api.Resources = api.Resources({"cpu": "500m", "memory": "512Mi"})

    unread = (
        "args command env envFrom idleTimeoutSeconds image imagePullPolicy securityContext upscalingMode "
        "version volumeMounts"
    )


class RayClusterSpec(Section, frozen=True):
    head_group_spec: Head
    worker_group_specs: tuple[Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: Autoscaler = Autoscaler()
    suspend: bool = False
    managed_by: str = ""

    allowed = {"workerGroupSpecs": named_once}
    unread = "authOptions gcsFaultToleranceOptions rayVersion tlsOptions upgradeStrategy"
    opaque = "headServiceAnnotations networkPolicy"
    unmodelled = "historyServerOptions"


class Ray(Operated, frozen=True, kw_only=True):
    """A kind with the spec of a Ray cluster. Its unit is a replica of the main group of workers."""

    default_api_version: ClassVar[str] = "ray.io/v1"
    unit, size_field = "worker", "workerGroupSpecs[].replicas"
    cluster_field: ClassVar[tuple[str, str]] = ("", "")
    """Where `spec` has the cluster, as an attribute and as a step of a JSON pointer."""

    @property
    def cluster(self) -> RayClusterSpec | None:
        return getattr(self.spec, self.cluster_field[0], self.spec)  # type: ignore[no-any-return]

    @property
    def cluster_name(self) -> str:
        return self.metadata.name

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        if (cluster := self.cluster) is None:
            return ()
        head = cluster.head_group_spec.template
        if cluster.enable_in_tree_autoscaling:
            head = with_sidecar(head, api.Container("autoscaler", cluster.autoscaler_options.resources))
        found = [PodSet(self._labelled(head, "head", "headgroup"), 1, "head", {NODE_TYPE: "head"})]
        for each in cluster.worker_group_specs:
            template, labels = self._labelled(each.template, "worker", each.name), {NODE_TYPE: "worker"}
            found.append(
                PodSet(template, each.size * each.num_of_hosts, each.name, labels | {_GROUP: each.name})
            )
        return found

    def _labelled(self, template: api.PodTemplate, node_type: str, group: str) -> api.PodTemplate:
        defaults = {
            "ray.io/is-ray-node": "yes",
            "ray.io/identifier": f"{self.cluster_name}-{node_type}",
            "app.kubernetes.io/name": "kuberay",
            "app.kubernetes.io/created-by": "kuberay-operator",
        }
        fixed = {"ray.io/cluster": self.cluster_name, _GROUP: group}
        return labelled(template, defaults | template.metadata.labels | fixed)

    @property
    def _workers(self) -> Sequence[Workers]:
        return self.cluster.worker_group_specs if self.cluster else ()

    def slots(self, pod_set: PodSet) -> Iterator[Slot]:
        if pod_set.labels.get(NODE_TYPE) != "worker":
            yield Slot(pod_set.name)
            return
        hosts = next(each.num_of_hosts for each in self._workers if each.name == pod_set.name)
        for replica, host in (divmod(number, hosts) for number in range(pod_set.count)):
            stem = f"{pod_set.name}-worker-{replica}"
            yield (
                Slot(f"{stem}-{host}", {_REPLICA: str(replica), _HOST: str(host)})
                if hosts > 1
                else Slot(stem)
            )

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        """Counts all its pods, since KubeRay replaces one that has ended, even in success."""
        return pod_set.count

    def eviction_caveat(self, pods: Sequence[Pod]) -> str:
        text = "Evicting {} stops a Ray head. Without GCS fault tolerance, its workers restart and its jobs fail."
        return text if any(pod.profile.labels.get(NODE_TYPE) == "head" for pod in pods) else ""

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        """Yields its groups. The hosts of one replica are of use only together, and KubeRay replaces them together."""
        for replica, pods in split(family.pods, _replica_name).items():
            yield group_of(as_one(cls, f"{name}/{replica}", pods), pods)

    @property
    def _scaled(self) -> int:
        if not self._workers:
            raise InputError("It has no group of workers to scale.", obj=title(self))
        return main_role([("", each.template) for each in self._workers])

    @property
    def size(self) -> int | None:
        return self._workers[self._scaled].size if self._workers else None

    def _at(self, size: int) -> Workers:
        old = self._workers[self._scaled]
        limits = {"min_replicas": min(old.min_replicas, size), "max_replicas": max(old.max_replicas, size)}
        return replace(old, replicas=size, suspend=False, **limits)

    def resized(self, size: int) -> Self:
        workers, attribute = list(self._workers), self.cluster_field[0]
        workers[self._scaled] = self._at(size)
        cluster = replace(getattr(self.spec, attribute, self.spec), worker_group_specs=tuple(workers))
        return replace(self, spec=replace(self.spec, **{attribute: cluster}) if attribute else cluster)

    def size_patch(self, size: int) -> list[dict[str, Any]]:
        """Returns a patch that also moves the limits, which would otherwise clamp the new size."""
        at = f"/spec{self.cluster_field[1]}/workerGroupSpecs/{self._scaled}"
        old, new = self._workers[self._scaled], self._at(size)
        fields = zip(Workers.__struct_fields__, Workers.__struct_encode_fields__, strict=True)
        return [
            {"op": "test", "path": f"{at}/groupName", "value": old.name},
            *(
                {"op": "add", "path": f"{at}/{written}", "value": getattr(new, name)}
                for name, written in fields
                if name == "replicas" or getattr(new, name) != getattr(old, name)
            ),
        ]

    def scaling_notes(self, family: Family) -> Iterator[str]:
        if len(self._workers) > 1:
            yield f"The workers that are scaled are those of `{self._workers[self._scaled].name}`."
        if self.cluster and self.cluster.enable_in_tree_autoscaling:
            yield "Ray's autoscaler may change the number of workers again."


class RayCluster(Ray, frozen=True, kw_only=True):
    spec: RayClusterSpec

    plural = "rayclusters"


class RayOwner(Ray, frozen=True, kw_only=True):
    """A kind that makes a RayCluster. From then on that one has the number of workers, and this kind's is idle."""

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        clusters = (each for each in family.children if isinstance(each, RayCluster))
        counts = [
            own.count for each in clusters for own in each.pod_sets(family.store) if own.name == pod_set.name
        ]
        return sum(counts) if counts else pod_set.count

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        count = self.work_left(pod_set, family)
        return super().lacking(pod_set._replace(count=count), missing, family, planner)

    def scale_target(self, family: Family) -> Workload:
        own = (each for each in family.children if isinstance(each, RayCluster))
        return max(own, key=lambda each: each.metadata.name == self.cluster_name, default=self)

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        return ([], []) if self.scale_target(family) is not self else (super().settled(family, ranked)[0], [])


def with_sidecar(template: api.PodTemplate, container: api.Container) -> api.PodTemplate:
    return replace(template, spec=replace(template.spec, containers=(*template.spec.containers, container)))


def _replica_name(pod: Pod) -> str | None:
    labels = pod.profile.labels
    if _HOST in labels and _REPLICA in labels:
        # While a RayService is upgraded, two clusters have a replica of each index.
        return "-".join(labels.get(key, "") for key in ("ray.io/cluster", _GROUP, _REPLICA))
    return labels.get("ray.io/worker-group-replica-name")
