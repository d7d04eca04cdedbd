"""Which pods Kueue admits together, and whether it has admitted them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from podfit.model import api
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.model.tickets import NOT_YET
from podfit.workloads import adapter
from podfit.workloads.groups.finding import Jobs
from podfit.workloads.groups.kueue import pod_group_of
from podfit.workloads.groups.source import split
from podfit.workloads.kueue.objects import PREFIX, LocalQueue, Workload, WorkloadPriorityClass
from podfit.workloads.owners import Owners
from podfit.workloads.replicas import is_active

QUEUE_LABEL = f"{PREFIX}queue-name"
JOB_MARK = "podfit/job"
"""The annotation by which a Workload that podfit wrote names its job."""
_ADMITTED_LABEL = f"{PREFIX}local-queue-name"
_GATE = f"{PREFIX}admission"


@dataclass(eq=False)
class Job:
    """The pods that one Workload stands for, whether or not the input has that Workload."""

    name: str
    """It is spelt `namespace/kind/name`, and a replica adds `/` and its number."""
    local_queue: str
    store: Store
    pod_set_of: Callable[[Pod], str]
    owner: adapter.Workload | None = None
    """The object that has the queue's label."""
    pods: list[Pod] = field(default_factory=list)
    """Its running and waiting pods."""
    workload: Workload | None = None
    is_suspended: bool = False

    @property
    def namespace(self) -> str:
        return self.name.partition("/")[0]

    @property
    def kind(self) -> str:
        return self.name.split("/")[1]

    @property
    def metadata(self) -> api.Metadata:
        return self.owner.metadata if self.owner and self.kind != "pod" else self.pods[0].source.metadata

    @property
    def created(self) -> str:
        return (self.workload.metadata if self.workload else self.metadata).creation_timestamp or NOT_YET

    @property
    def priority(self) -> int:
        if self.workload and self.workload.spec.priority is not None:
            return self.workload.spec.priority
        labels = dict(self.owner.run_labels if self.owner else {}) | self.metadata.labels
        own = self.store.of(WorkloadPriorityClass).get(labels.get(f"{PREFIX}priority-class", ""))
        return own.value if own else self.pods[0].profile.priority

    @cached_property
    def is_reserved(self) -> bool:
        """Whether its Workload holds quota, and is not about to lose it."""
        return bool(self.workload and self.workload.status.admission and not self.workload.has("Evicted"))

    @cached_property
    def is_admitted(self) -> bool:
        if self.is_reserved or any(pod.state == "running" for pod in self.pods):
            return True
        if any(map(self.holds, self.pods)):
            return False
        if any(pod.source.metadata.uid or pod.source.status.phase for pod in self.pods):
            return True
        # Kueue's webhooks suspend each new job, and gate each new pod.
        is_suspendable = self.owner is not None and self.kind != "pod" and _is_suspendable(self.owner)
        is_stored = bool(self.metadata.uid) and not (self.owner and self.owner.repeats)
        return is_suspendable and is_stored and not self.workload

    def holds(self, pod: Pod) -> bool:
        return self.is_suspended or any(gate.name == _GATE for gate in pod.source.spec.scheduling_gates)

    @cached_property
    def pod_sets(self) -> Mapping[str, list[Pod]]:
        """Its pods by the name of their pod set, with those that exist first."""
        return split(sorted(self.pods, key=lambda pod: (pod.planned, pod.node is None)), self.pod_set_of)


def find_jobs(store: Store, pods: Iterable[Pod], owners: Owners) -> dict[str, Job]:
    workloads = {key: each for key, each in store.of(Workload).items() if not each.has("Finished")}
    # Where a job has two Workloads, as while it is resized, the one that holds quota is the later here.
    ordered = sorted(workloads.values(), key=lambda each: each.status.admission is not None)
    by_owner = {name: each for each in ordered for name in owners_of(each)}
    queues = {name: each.spec.queue_name for name, each in by_owner.items() if each.spec.queue_name}
    queues |= _labelled(store, owners)
    jobs, naming = dict[str, Job](), Jobs(store, owners)
    for pod in pods:
        labels = pod.profile.labels
        queue = labels.get(QUEUE_LABEL) or labels.get(_ADMITTED_LABEL)
        if not (queue or (queues and not queues.keys().isdisjoint(pod.owners))) or not is_active(pod):
            continue
        runs = [*pod.owners[:1], *(each for each in pod.owners[1:] if not owners.kind_of(each).repeats)]
        top = next((each for each in reversed(runs) if each in queues), "")
        if not (queue := queues.get(top, queue)):
            continue
        name = (
            f"{pod.profile.namespace}/podgroup/{pod_group_of(pod)}" if pod_group_of(pod) else _own_name(pod)
        )
        # A pod that has the queue's label, while its controller has none, is gated by itself.
        if top or QUEUE_LABEL not in labels:
            name = naming.name_of(pod) or name
        if name not in jobs:
            group = workloads.get(f"{pod.profile.namespace}/{pod_group_of(pod)}")
            workload = by_owner.get(name) or group or by_owner.get(_own_name(pod))
            jobs[name] = Job(
                name, queue, store, naming.pod_set_of, owners.workloads.get(top), workload=workload
            )
        job = jobs[name]
        job.pods.append(pod)
        controllers = filter(None, map(owners.workloads.get, pod.owners))
        job.is_suspended |= pod.state == "held" and any(each.suspended for each in controllers)
    return jobs


def is_queued(workload: adapter.Workload) -> bool:
    labels = (each.metadata.labels for each in workload.templates().values())
    return any(QUEUE_LABEL in each for each in (workload.run_labels, *labels))


def owners_of(workload: Workload) -> Iterator[str]:
    """Yields the names of the job, or of the pods, that the Workload stands for."""
    metadata = workload.metadata
    if JOB_MARK in metadata.annotations:
        yield metadata.annotations[JOB_MARK]
    yield from (f"{metadata.namespace}/{each.kind.lower()}/{each.name}" for each in metadata.owner_references)


def _labelled(store: Store, owners: Owners) -> dict[str, str]:
    """Returns each workload's LocalQueue. A new job with no label gets the one named `default`, if there is one."""
    found = {}
    for name, workload in owners.workloads.items():
        metadata = workload.metadata
        if QUEUE_LABEL in workload.run_labels:
            found[name] = workload.run_labels[QUEUE_LABEL]
        elif f"{metadata.namespace}/default" in store.of(LocalQueue) and not (
            metadata.uid or metadata.controller or not _is_suspendable(workload)
        ):
            found[name] = "default"
    return found


def _is_suspendable(workload: adapter.Workload) -> bool:
    """Says whether Kueue suspends the workload, as it does a job. For a serving kind it gates the pods instead."""
    return hasattr(workload.spec, "suspend")


def _own_name(pod: Pod) -> str:
    return pod.name.replace("/", "/pod/", 1)
