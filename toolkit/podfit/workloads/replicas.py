"""The pods that each kind of workload lacks, as its controller would make them."""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name, reference_to, title, unused
from podfit.model.snapshot import Node, Pod
from podfit.workloads.daemons import daemon_spec, pinned, should_start, target_node
from podfit.workloads.kinds import (
    HASH_LABEL,
    MOST_REPLICAS,
    AnyWorkload,
    replicas_asked,
    same_template,
    share_of,
)

_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
_REVISION_LABEL = "controller-revision-hash"
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_FINISHED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Batch(NamedTuple):
    """Replicas that differ in nothing but their names."""

    owner: AnyWorkload
    template: api.PodTemplate
    names: Sequence[str]


def is_active(pod: Pod) -> bool:
    """Whether a controller counts the pod as one of its replicas."""
    return pod.state not in ("ended", "terminating")


def is_finished(job: api.Job) -> bool:
    return any(each.type in _FINISHED and each.status == "True" for each in job.status.conditions)


def pods_wanted(workload: AnyWorkload, sets: Sequence[api.ReplicaSet], pods: Sequence[Pod]) -> int:
    """How many active pods the controller aims for now. A DaemonSet has no such number."""
    if isinstance(workload, api.DaemonSet):
        return len(pods)
    if isinstance(workload, api.Job):
        return _job_pods_wanted(workload, pods)
    asked = replicas_asked(workload)
    sizes = [size for each in sets if (size := replicas_asked(each))]
    if isinstance(workload, api.Deployment) and len(sizes) > 1:
        return min(max(asked, sum(sizes)), asked + surge(workload))
    return asked


def surge(deployment: api.Deployment) -> int:
    """How many pods beyond its replicas a rollout may have."""
    strategy, asked = deployment.spec.strategy, replicas_asked(deployment)
    if strategy.type == "Recreate" or not asked:
        return 0
    return share_of(strategy.rolling_update.max_surge, asked, deployment)


def unavailable(deployment: api.Deployment) -> int:
    """How many of its replicas a rollout may do without. Unlike the surge, a percentage rounds down."""
    amount = deployment.spec.strategy.rolling_update.max_unavailable
    return amount if isinstance(amount, int) else int(amount[:-1]) * replicas_asked(deployment) // 100


def _job_pods_wanted(job: api.Job, pods: Sequence[Pod]) -> int:
    if is_finished(job):
        return 0
    if job.spec.managed_by not in ("", _JOB_CONTROLLER):
        # Such as MultiKueue's, whose pods run in another cluster.
        return sum(map(is_active, pods))
    parallelism = 1 if job.spec.parallelism is None else job.spec.parallelism
    succeeded = max(job.status.succeeded, sum(pod.source.status.phase == "Succeeded" for pod in pods))
    if job.spec.completions is None:
        # In a work queue, the first success means that no more pods start.
        return min(parallelism, sum(map(is_active, pods))) if succeeded else parallelism
    return max(0, min(parallelism, job.spec.completions - succeeded - sum(map(len, _failed_indexes(job)))))


def _failed_indexes(job: api.Job) -> list[range]:
    """Written like `1,3-5`. They have used up their retries, and get no more pods."""
    spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", job.status.failed_indexes)
    return [range(int(first), int(last or first) + 1) for first, last in spans]


def _open_indexes(job: api.Job) -> Iterator[int]:
    start = 0
    for failed in _failed_indexes(job):
        yield from range(start, failed.start)
        start = max(start, failed.stop)
    yield from count(start)


def current_set(deployment: api.Deployment, sets: Sequence[api.ReplicaSet]) -> api.ReplicaSet | None:
    """The ReplicaSet that runs the Deployment's template. Sets that differ only in images look alike."""
    alike = [each for each in sets if same_template(each.spec.template, deployment.spec.template)]
    return max(
        alike,
        key=lambda each: (replicas_asked(each) > 0, each.metadata.creation_timestamp or "", each.key),
        default=None,
    )


class Planner:
    """`taken` holds the keys of the pods so far, and is read as the batches are drawn."""

    def __init__(self, nodes: Sequence[Node], taken: Container[str]) -> None:
        self._nodes = nodes
        self._taken = taken
        self._room = MOST_REPLICAS

    def lacking(
        self, workload: AnyWorkload, sets: Sequence[api.ReplicaSet], pods: Sequence[Pod]
    ) -> Iterator[Batch]:
        if workload.metadata.deletion_timestamp:
            return
        if isinstance(workload, api.DaemonSet):
            yield from self._daemons(workload, pods)
            return
        missing = max(0, pods_wanted(workload, sets, pods) - sum(map(is_active, pods)))
        self._reserve(workload, missing)
        if isinstance(workload, api.StatefulSet):
            yield from _members(workload, pods)
        elif not missing:
            return
        elif isinstance(workload, api.Deployment):
            yield from self._rollout(workload, sets, pods, missing)
        elif isinstance(workload, api.Job):
            yield from self._job(workload, pods, missing)
        else:
            yield Batch(workload, workload.spec.template, self._names(workload, missing))

    def _reserve(self, workload: AnyWorkload, pods: int) -> None:
        self._room -= pods
        if self._room < 0:
            raise InputError(
                f"It lacks {pods:,} pods, and podfit makes at most {MOST_REPLICAS:,} for all workloads "
                "together, which is the most that Kubernetes supports in a cluster.",
                obj=title(workload),
                field="spec.parallelism" if isinstance(workload, api.Job) else "spec.replicas",
            )

    def _names(self, workload: AnyWorkload, number: int) -> list[str]:
        keys = (f"{workload.key}-new-{n}" for n in count(1))
        return list(islice((key.partition("/")[2] for key in keys if key not in self._taken), number))

    def _name(self, workload: AnyWorkload, suffix: str) -> str:
        return unused(f"{workload.key}-{suffix}", self._taken).partition("/")[2]

    def _rollout(
        self, deployment: api.Deployment, sets: Sequence[api.ReplicaSet], pods: Sequence[Pod], missing: int
    ) -> Iterator[Batch]:
        current = current_set(deployment, sets)
        active = Counter(pod.owners[0] for pod in pods if is_active(pod))
        for old in sets if current and replicas_asked(current) else ():
            share = min(missing, replicas_asked(old) - active[full_name(old)])
            if old is not current and share > 0:
                missing -= share
                yield Batch(old, old.spec.template, self._names(deployment, share))
        template = deployment.spec.template
        if current:
            labels = current.spec.template.metadata.labels
        else:
            labels = {HASH_LABEL: _template_hash(template, () if sets else pods)}
        yield Batch(current or deployment, _labelled(template, labels), self._names(deployment, missing))

    def _job(self, job: api.Job, pods: Sequence[Pod], missing: int) -> Iterator[Batch]:
        name = job.metadata.name
        template = _labelled(job.spec.template, {"job-name": name, "batch.kubernetes.io/job-name": name})
        if job.spec.completion_mode != "Indexed":
            yield Batch(job, template, self._names(job, missing))
            return
        done = (pod for pod in pods if is_active(pod) or pod.source.status.phase == "Succeeded")
        used = {pod.profile.labels.get(_INDEX_LABEL) for pod in done}
        for index in islice((text for text in map(str, _open_indexes(job)) if text not in used), missing):
            yield Batch(job, _labelled(template, {_INDEX_LABEL: index}), [self._name(job, index)])

    def _daemons(self, daemons: api.DaemonSet, pods: Sequence[Pod]) -> Iterator[Batch]:
        served = {target_node(pod.source.spec) for pod in pods if pod.state != "ended"}
        template = daemons.spec.template
        spec = daemon_spec(template.spec)
        for node in self._nodes:
            if node.name not in served and should_start(spec, node):
                own = replace(template, spec=pinned(spec, node.name))
                yield Batch(daemons, own, [self._name(daemons, node.name)])


def ordinals(workload: api.StatefulSet) -> range:
    start = workload.spec.ordinals.start
    return range(start, start + replicas_asked(workload))


def _members(workload: api.StatefulSet, pods: Sequence[Pod]) -> Iterator[Batch]:
    """A member that is terminating keeps its name, and is replaced only once it has gone."""
    present = {pod.source.metadata.name for pod in pods if pod.state != "ended"}
    template, stores = workload.spec.template, workload.spec.volume_claim_templates
    shadowed = {each.metadata.name for each in stores}
    others = tuple(volume for volume in template.spec.volumes if volume.name not in shadowed)
    revision = {_REVISION_LABEL: _template_hash(template, pods, _REVISION_LABEL)}
    for ordinal in ordinals(workload):
        name = f"{workload.metadata.name}-{ordinal}"
        if name in present:
            continue
        own = tuple(
            api.Volume(each.metadata.name, api.VolumeClaimSource(f"{each.metadata.name}-{name}"))
            for each in stores
        )
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        member = replace(
            _labelled(template, labels | revision), spec=replace(template.spec, volumes=own + others)
        )
        yield Batch(workload, member, [name])


def _template_hash(template: api.PodTemplate, pods: Sequence[Pod], label: str = HASH_LABEL) -> str:
    """That of the newest pod, which is all that shows the current one where no ReplicaSet does."""
    hashed = [pod.source.metadata for pod in pods if label in pod.profile.labels]
    if hashed:
        return max(hashed, key=lambda each: (each.creation_timestamp or "", each.name)).labels[label]
    return hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]


def _labelled(template: api.PodTemplate, labels: dict[str, str]) -> api.PodTemplate:
    return replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | labels))


def pod_from(owner: AnyWorkload, template: api.PodTemplate, name: str) -> api.Pod:
    metadata = api.Metadata(
        name=name,
        namespace=owner.metadata.namespace,
        labels=template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=(reference_to(owner),),
    )
    return api.Pod(api_version="v1", metadata=metadata, spec=unbound(template.spec))


def unbound(spec: api.PodSpec) -> api.PodSpec:
    """A template's `nodeName` skips the scheduler: its pod needs room there but ignores NoSchedule."""
    if not spec.node_name:
        return spec
    tolerations = (*spec.tolerations, api.Toleration(operator="Exists", effect="NoSchedule"))
    return replace(pinned(spec, spec.node_name), tolerations=tolerations)
