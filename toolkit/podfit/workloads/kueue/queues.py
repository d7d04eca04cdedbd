"""The queues, cohorts and flavors of a store, and what keeps a queue from admitting anything."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat, Weight
from podfit.model.quantity import Quantity, millis, scheduler_units
from podfit.model.quotas import Account, Queue, Share
from podfit.model.selectors import selector_of, selects
from podfit.model.store import Store
from podfit.model.tickets import Policy, Preemption
from podfit.model.words import listed
from podfit.workloads.kueue import objects
from podfit.workloads.kueue.objects import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology


class QueueLookup(NamedTuple):
    """What a LocalQueue leads to."""

    queue: ClusterQueue | None = None
    refusal: str = ""
    is_stopped: bool = False
    caveats: tuple[Caveat, ...] = ()


def amount_of(resource: str, quantity: Quantity) -> int:
    return scheduler_units(resource, millis(quantity))


def policy_of(queue: ClusterQueue) -> Policy:
    spec, given = queue.spec, queue.spec.preemption
    borrowing = given.borrow_within_cohort
    return Policy(
        spec.queueing_strategy == "StrictFIFO",
        spec.flavor_fungibility.when_can_borrow == "TryNextFlavor",
        Preemption(
            given.within_cluster_queue,
            given.reclaim_within_cohort,
            borrowing.policy != "Never",
            borrowing.max_priority_threshold,
        ),
    )


def _shares(groups: Sequence[objects.ResourceGroup]) -> dict[Account, Share]:
    return {
        Account(flavor.name, each.name): Share(
            amount_of(each.name, each.nominal_quota),
            *(
                None if n is None else amount_of(each.name, n)
                for n in (each.borrowing_limit, each.lending_limit)
            ),
        )
        for group in groups
        for flavor in group.flavors
        for each in flavor.resources
    }


class Queues:
    def __init__(self, store: Store) -> None:
        self._store = store
        cohorts = {name: Queue(name, _shares(c.spec.resource_groups)) for name, c in store.of(Cohort).items()}
        self.by_name = {
            name: Queue(name, _shares(each.spec.resource_groups))
            for name, each in sorted(store.of(ClusterQueue).items())
        }
        links = [(cohorts[name], each.spec.parent_name) for name, each in store.of(Cohort).items()]
        links += [
            (self.by_name[n], q.spec.cohort_name or q.spec.cohort) for n, q in store.of(ClusterQueue).items()
        ]
        self._cyclic: set[Queue] = set()
        for child, name in filter(lambda link: link[1], links):
            # A cohort needs no object of its own.
            parent = cohorts.setdefault(name, Queue(name, {}))
            if child in parent.upwards():
                self._cyclic.add(child)
            else:
                child.parent = parent
                parent.children.append(child)

    @cached_method
    def lookup(self, namespace: str, name: str) -> QueueLookup:
        """Follows a LocalQueue. An object is taken not to exist only if the input has others of its kind."""
        store, key = self._store, f"{namespace}/{name}"
        local = store.of(LocalQueue).get(key)
        queue = store.of(ClusterQueue).get(local.spec.cluster_queue) if local else None
        if local is None or queue is None:
            kind, lacking = (ClusterQueue, local.spec.cluster_queue) if local else (LocalQueue, key)
            what = f"{kind.__name__} `{lacking}`"
            if store.tables.get(kind):
                text = f"If the input is partial and the {what} does exist, its jobs may be admitted."
                caveat = Caveat("missing-queue-object", text, Weight.REFUSAL)
                return QueueLookup(refusal=f"there is no {what}", caveats=(caveat,))
            text = f"The input lacks the {what}, so the quota and flavors of its jobs are not tested."
            return QueueLookup(caveats=(Caveat("missing-queue", text),))
        caveats = tuple(self._doubts(queue, namespace))
        if refusal := next(self._faults(queue, namespace), ""):
            return QueueLookup(queue, refusal, caveats=caveats)
        return QueueLookup(queue, stop := next(self._stops(local, queue), ""), bool(stop), caveats)

    def _faults(self, queue: ClusterQueue, namespace: str) -> Iterator[str]:
        known, selector = self._store.of(api.Namespace).get(namespace), queue.spec.namespace_selector
        labels = {"kubernetes.io/metadata.name": namespace, **(known.metadata.labels if known else {})}
        name = f"ClusterQueue `{queue.key}`"
        if selector is None:
            yield f"{name} has no namespaceSelector, so it admits no namespace (`{{}}` admits all)"
        elif (known or not self._reads_namespace(queue)) and not selects(selector_of(selector), labels):
            yield f"the namespaceSelector of {name} does not match `{namespace}`"
        if (root := self.by_name[queue.key].root) in self._cyclic:
            yield f"the cohort `{root.name}` above {name} is its own ancestor"
        for kind, lacking in self._lacking(queue):
            if self._store.tables.get(kind) and not _is_active(queue):
                yield f"{name} is inactive, because there is no {kind.__name__} `{lacking}`"

    @staticmethod
    def _stops(local: LocalQueue, queue: ClusterQueue) -> Iterator[str]:
        for each in (local, queue):
            if each.spec.stop_policy != "None":
                yield f"{type(each).__name__} `{each.key}` has the stopPolicy {each.spec.stop_policy}"
        if queue.metadata.deletion_timestamp:
            yield f"ClusterQueue `{queue.key}` is being deleted"
        # The other causes are read from the objects, so that an edit can mend them.
        for condition in queue.status.conditions:
            if (
                condition.type == "Active"
                and condition.status == "False"
                and "AdmissionCheck" in condition.reason
            ):
                yield f"ClusterQueue `{queue.key}` is inactive ({condition.reason})"

    def _doubts(self, queue: ClusterQueue, namespace: str) -> Iterator[Caveat]:
        store, spec = self._store, queue.spec
        unread = [
            f"the {kind.__name__} `{name}`"
            for kind, name in self._lacking(queue)
            if not store.tables.get(kind) or _is_active(queue)
        ]
        if self._reads_namespace(queue) and namespace not in store.of(api.Namespace):
            unread.append(f"the Namespace `{namespace}`")
        if self.by_name[queue.key].parent:
            named = {each.spec.cluster_queue for each in store.of(LocalQueue).values()}
            unread += [f"the ClusterQueue `{name}`" for name in sorted(named.difference(self.by_name))]
        if unread:
            text = (
                f"The input lacks {listed(unread)}, which may keep `{queue.key}` from admitting a job there."
            )
            yield Caveat("partial-queues", text)
        if checks := [
            *spec.admission_checks,
            *(c.name for c in spec.admission_checks_strategy.admission_checks),
        ]:
            text = (
                f"Jobs in `{queue.key}` must also pass the admission checks {listed(checks)}, which are not "
                "modelled. A check may refuse a job, add nodes for it, or send it to another cluster."
            )
            yield Caveat("admission-checks", text)

    @staticmethod
    def _reads_namespace(queue: ClusterQueue) -> bool:
        selector = selector_of(queue.spec.namespace_selector or api.LabelSelector())
        return any(each.key != "kubernetes.io/metadata.name" for each in selector)

    def _lacking(self, queue: ClusterQueue) -> Iterator[tuple[type[api.Object], str]]:
        for name in (flavor.name for group in queue.spec.resource_groups for flavor in group.flavors):
            flavor = self._store.of(ResourceFlavor).get(name)
            if flavor is None:
                yield ResourceFlavor, name
            elif (topology := flavor.spec.topology_name) and topology not in self._store.of(Topology):
                yield Topology, topology


def _is_active(queue: ClusterQueue) -> bool:
    return any(each.type == "Active" and each.status == "True" for each in queue.status.conditions)
