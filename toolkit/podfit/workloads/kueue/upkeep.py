"""What Kueue's controllers do after an edit, so that the queues' usage stays true."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from podfit.model.quotas import Account
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.workloads.family import owners_in
from podfit.workloads.kueue.jobs import owners_of
from podfit.workloads.kueue.objects import ClusterQueue, FlavorUsage, ResourceUsage, Workload
from podfit.workloads.kueue.usage import Survey, quantity_of, reported, survey_of, totals


def kept_up(before: Snapshot, after: Snapshot) -> Store:
    """Returns the edited store without the quota of the pods that have gone. A job that has grown gets no more."""
    if not before.store.of(ClusterQueue):
        return after.store
    old, new = before.derive(survey_of), after.derive(survey_of)
    gone = {*old.jobs, *before.derive(owners_in).workloads} - {*new.jobs, *after.derive(owners_in).workloads}
    ended = [job.workload for name, job in old.jobs.items() if job.workload and name not in new.jobs]
    ended += [each for each in after.store.of(Workload).values() if gone >= {*owners_of(each)} != set()]
    store = after.store.drop(ended) if ended else after.store
    if resized := list(_resized(old, new)):
        store = store.put(resized)
    now = new if store is after.store else Survey(store, after.pods.values(), after.derive(owners_in))
    were, are = (totals([*each.recorded, *each.guessed]) for each in (old, now))
    queues = [
        _reporting(queue, Counter(reported(queue)) + are[name] - were[name])
        for name, queue in store.of(ClusterQueue).items()
        if (earlier := before.store.of(ClusterQueue).get(name))
        and queue.status == earlier.status
        and reported(queue)
        and are[name] != were[name]
    ]
    return store.put(queues) if queues else store


def _resized(old: Survey, new: Survey) -> Iterator[Workload]:
    for name, job in old.jobs.items():
        if job.is_admitted and (now := new.jobs.get(name)):
            paid = {own: [pod for pod in pods if not _is_unpaid(pod)] for own, pods in job.pod_sets.items()}
            sizes = {own: len(pods) for own, pods in now.pod_sets.items()}
            if sizes != {own: len(pods) for own, pods in job.pod_sets.items()}:
                kept = {own: paid.get(own, [])[: sizes.get(own, 0)] for own in {**paid, **sizes}}
                yield from filter(None, [old.record(job, kept)])


def _is_unpaid(pod: Pod) -> bool:
    return pod.profile.ticket is not None and not pod.profile.ticket.is_paid


def _reporting(queue: ClusterQueue, amounts: Mapping[Account, int]) -> ClusterQueue:
    by_flavor = defaultdict(list)
    for (flavor, resource), amount in (dict.fromkeys(reported(queue), 0) | dict(amounts)).items():
        by_flavor[flavor].append(ResourceUsage(resource, quantity_of(resource, amount)))
    reservation = tuple(FlavorUsage(flavor, tuple(each)) for flavor, each in by_flavor.items())
    return replace(queue, status=replace(queue.status, flavors_reservation=reservation))
