"""The quota and the room that admitted jobs hold."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse

from podfit.model import api
from podfit.model.naming import short_name
from podfit.model.quantity import Quantity
from podfit.model.quotas import Account
from podfit.model.requests import pod_requests
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.model.tickets import NOT_YET, Book, Holding, Promise
from podfit.workloads.kueue.flavors import Flavors
from podfit.workloads.kueue.jobs import JOB_MARK, Job, find_jobs, owners_of
from podfit.workloads.kueue.objects import (
    PREFIX,
    Assignment,
    ClusterQueue,
    LocalQueue,
    Reservation,
    Workload,
    WorkloadSpec,
    WorkloadStatus,
)
from podfit.workloads.kueue.queues import Queues, amount_of
from podfit.workloads.owners import Owners


def quantity_of(resource: str, amount: int) -> Quantity:
    return f"{amount}m" if resource == "cpu" else amount


def counts_of(workload: Workload) -> Iterator[tuple[Assignment, int, int]]:
    """Yields each assignment with the pods that it was made for, and with those that still hold quota."""
    sizes = {each.name: each.count for each in workload.spec.pod_sets}
    done = {each.name: each.count for each in workload.status.reclaimable_pods}
    for each in workload.status.admission.pod_set_assignments if workload.status.admission else ():
        count = sizes.get(each.name, 1) if each.count is None else each.count
        yield each, count, max(0, min(count, sizes.get(each.name, count) - done.get(each.name, 0)))


def _reserved(workload: Workload, assigned: Assignment, count: int, resource: str) -> int:
    """Returns the quota that an assignment uses. One that does not say is charged what its pod set asks for."""
    if resource in assigned.resource_usage:
        return amount_of(resource, assigned.resource_usage[resource])
    templates = (each.template for each in workload.spec.pod_sets if each.name == assigned.name)
    return count * sum(pod_requests(each.spec).get(resource, 0) for each in templates)


def title_of(workload: Workload) -> str:
    """Returns the name of the Workload's job, or its own if it has no one owner."""
    owners = list(owners_of(workload))
    is_clear = len(owners) == 1 or JOB_MARK in workload.metadata.annotations
    return short_name(owners[0]) if is_clear and owners[0].count("/") > 1 else workload.key


def reported(queue: ClusterQueue) -> dict[Account, int]:
    return {
        Account(flavor.name, each.name): amount_of(each.name, each.total)
        for flavor in queue.status.flavors_reservation
        for each in flavor.resources
    }


class Survey:
    """Kueue's jobs, and what they hold.

    A queue's usage is that of its Workloads, or what its status reports if that is more. Only where it has no
    status do admitted jobs without a Workload count, by their pods.
    """

    def __init__(
        self, store: Store, pods: Collection[Pod], owners: Owners, present: Container[str] | None = None
    ) -> None:
        self.store, self.pods, self._present = store, pods, present
        self.jobs = find_jobs(store, pods, owners)
        self._flavors: dict[str, Flavors] = {}

    @cached_property
    def queues(self) -> Queues:
        return Queues(self.store)

    def is_further(self, pod: Pod) -> bool:
        """Says whether the pod is one by which a question grows its job, given the pods that are `present`."""
        return self._present is not None and pod.planned and pod.name not in self._present

    def flavors(self, queue: ClusterQueue) -> Flavors:
        if queue.key not in self._flavors:
            self._flavors[queue.key] = Flavors(self.store, queue)
        return self._flavors[queue.key]

    @cached_property
    def inferred(self) -> dict[str, Workload]:
        """For each admitted job that has no Workload with a reservation, one that is made from its pods."""
        lacking = (
            j
            for j in self.jobs.values()
            if j.is_admitted and not (j.workload and j.workload.status.admission)
        )
        made = {
            job.name: self.record(
                job, {own: [*filterfalse(self.is_further, pods)] for own, pods in job.pod_sets.items()}
            )
            for job in lacking
        }
        return {name: each for name, each in made.items() if each}

    def record(self, job: Job, pod_sets: Mapping[str, Sequence[Pod]]) -> Workload | None:
        """Returns a Workload that reserves quota for these pods of the job, or None if its queue is not known."""
        old = job.workload.status.admission if job.workload else None
        local = self.store.of(LocalQueue).get(f"{job.namespace}/{job.local_queue}")
        labelled = job.pods[0].profile.labels.get(f"{PREFIX}cluster-queue-name", "")
        name = old.cluster_queue if old else labelled or (local.spec.cluster_queue if local else "")
        if (queue := self.store.of(ClusterQueue).get(name)) is None:
            return None
        earlier = {each.name: each for each in old.pod_set_assignments} if old else {}
        assignments = [
            each
            for own, pods in pod_sets.items()
            for each in self._assigned(own, pods, queue, earlier.get(own))
        ]
        own = job.workload.metadata.name if job.workload else "-".join(job.name.split("/")[1:])
        metadata = api.Metadata(
            own,
            job.namespace,
            annotations={JOB_MARK: job.name},
            creation_timestamp=job.created.removesuffix(NOT_YET) or None,
        )
        return Workload(
            metadata=metadata,
            spec=WorkloadSpec(queue_name=job.local_queue, priority=job.priority),
            status=WorkloadStatus(Reservation(name, tuple(assignments))),
        )

    def _assigned(
        self, name: str, pods: Sequence[Pod], queue: ClusterQueue, earlier: Assignment | None
    ) -> Iterator[Assignment]:
        alike = defaultdict(list)
        for pod in pods:
            # A pod with no node is in the flavor of its siblings.
            node = self.store.of(api.Node).get(pod.node or pods[0].node or "")
            flavors = self.flavors(queue).guess(pod, node.metadata.labels if node else {})
            alike[tuple((earlier.flavors if earlier else flavors).items())].append(pod)
        for pairs, own in alike.items() if pods else [((), [])]:
            usage = {r: quantity_of(r, sum(pod.profile.requests.get(r, 0) for pod in own)) for r, _ in pairs}
            yield Assignment(
                name, dict(pairs), usage, len(own), earlier.topology_assignment if earlier else None
            )

    @cached_property
    def recorded(self) -> list[Holding]:
        return list(self._holdings(self.store.of(Workload).values()))

    @cached_property
    def guessed(self) -> list[Holding]:
        return list(self._holdings(self.inferred.values()))

    def _holdings(self, workloads: Iterable[Workload]) -> Iterator[Holding]:
        for workload in workloads:
            admission = workload.status.admission
            queue = admission and self.queues.by_name.get(admission.cluster_queue)
            if queue and not workload.has("Finished"):
                charges = Counter[Account]()
                for each, count, left in counts_of(workload):
                    for resource, flavor in each.flavors.items():
                        whole = _reserved(workload, each, count, resource)
                        charges[Account(flavor, resource)] += (
                            whole if left == count else whole // count * left
                        )
                created = workload.metadata.creation_timestamp or ""
                yield Holding(title_of(workload), queue, charges, workload.spec.priority or 0, created)

    def book(self) -> Book:
        """Returns a book with everything but the line of waiting jobs."""
        book = Book(
            self.queues.by_name, holdings=[*self.recorded, *self.guessed], promises=list(self._promises())
        )
        recorded, guessed = totals(self.recorded), totals(self.guessed)
        for name, queue in book.queues.items():
            status = Counter(reported(self.store.of(ClusterQueue)[name]))
            book.usage.charge(queue, recorded[name] | status if status else recorded[name] + guessed[name])
        return book

    def _promises(self) -> Iterator[Promise]:
        jobs = {job.workload.key: job for job in self.jobs.values() if job.workload}
        for key, workload in self.store.of(Workload).items():
            for each, count, left in () if workload.has("Finished") else counts_of(workload):
                if each.topology_assignment and left:
                    yield from self._owed(workload, each, (count, left), jobs.get(key))

    def _owed(
        self, workload: Workload, assigned: Assignment, counts: tuple[int, int], job: Job | None
    ) -> Iterator[Promise]:
        """Yields the room of the pods that a topology assignment has and that are on no node."""
        assert assigned.topology_assignment
        levels, (count, left) = assigned.topology_assignment.levels, counts
        template = next(
            (each.template for each in workload.spec.pod_sets if each.name == assigned.name), None
        )
        usage = {r: amount_of(r, total) // count for r, total in assigned.resource_usage.items()}
        requests = pod_requests(template.spec) if template else usage
        pods = job.pod_sets.get(assigned.name) if job else []
        if job and pods is None:
            pods = [pod for pod in job.pods if pod.profile.requests == requests]
        nodes = filter(None, (self.store.of(api.Node).get(pod.node or "") for pod in pods or ()))
        bound = Counter(tuple(map(node.metadata.labels.get, levels)) for node in nodes)
        left -= bound.total()
        for domain in assigned.topology_assignment.unpacked():
            if (owed := min(domain.count - bound[domain.values], left)) > 0:
                left -= owed
                amounts = {resource: amount * owed for resource, amount in requests.items()}
                yield Promise(title_of(workload), levels, domain.values, amounts)


def totals(holdings: Iterable[Holding]) -> Mapping[str, Counter[Account]]:
    """Returns the sum of the holdings in each queue, which is empty for a queue that has none."""
    sums: dict[str, Counter[Account]] = defaultdict(Counter)
    for each in holdings:
        sums[each.queue.name].update(each.charges)
    return sums


def survey_of(snapshot: Snapshot) -> Survey:
    return Survey(snapshot.store, snapshot.pods.values(), Owners(snapshot.store))
