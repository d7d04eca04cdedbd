"""From the pods of a store to the groups that each is in."""

from collections.abc import Iterator, Sequence

from podfit.model import api
from podfit.model.groups import Group, GroupSpec
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups import coscheduling, kai, kueue, upstream, volcano
from podfit.workloads.groups.nesting import Forest
from podfit.workloads.groups.source import Candidates, group_of, split
from podfit.workloads.owners import Owners
from podfit.workloads.replicas import is_active

GROUP_KINDS: tuple[type[AddOn], ...] = (
    *(upstream.PodGroup, upstream.CompositePodGroup, upstream.Workload),
    *(coscheduling.PodGroup, volcano.PodGroup, kai.PodGroup),
)
ANNOTATIONS = (
    *(*volcano.GROUP_NAMES, volcano.TASK, kai.GROUP_NAME, kai.REQUIRED_LEVEL, *kai.SHARES, kai.DEVICES),
    *("kueue.x-k8s.io/pod", "kueue.x-k8s.io/role-hash", "kueue.x-k8s.io/job-min-parallelism"),
    *("alpha.jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"),
)
"""The beginnings of the annotations that declare groups, which the reader must keep."""

_MARKS = frozenset((*volcano.GROUP_NAMES, kai.GROUP_NAME, *kai.SHARES, kueue.GROUP_NAME, *kueue.TOPOLOGY))
_ROLES = (
    *("jobset.sigs.k8s.io/replicatedjob-name", "training.kubeflow.org/replica-type"),
    *("training.kubeflow.org/job-role", "ray.io/group", "kueue.x-k8s.io/podset"),
)


def may_be_grouped(pod: api.Pod, controllers: Sequence[str], owners: Owners) -> bool:
    """Returns false only for a pod that is in no group. It is quick, and spares the sources most pods."""
    spec, labels = pod.spec, pod.metadata.labels
    return bool(
        spec.scheduling_group
        or spec.workload_ref
        or coscheduling.LABEL in labels
        or kueue.GROUP_NAME in labels
        or not _MARKS.isdisjoint(pod.metadata.annotations)
        or (controllers and owners.may_group(controllers))
    )


def find_groups(
    store: Store, pods: Sequence[Pod], owners: Owners, queued: Sequence[Group] = ()
) -> tuple[Forest, list[Doubt]]:
    """Returns the groups of all sources. Workloads come first, so that a group takes its workload's name."""
    jobs = Jobs(store, owners)
    given = Candidates(store, pods, owners.workloads)
    # A PodGroup that the input's workload has written says no more than that workload, and may be out of date.
    others = given._replace(pods=[pod for pod in pods if not jobs.writes_pod_group(pod)])
    found = [
        *jobs.groups(pods),
        *kueue.groups(given, jobs.name_of, jobs.pod_set_of),
        *(each for source in (upstream, coscheduling, volcano) for each in source.groups(others)),
        *kai.groups(given),
        *queued,
    ]
    forest = Forest(each for each in found if isinstance(each, Group))
    return forest, [*(each for each in found if isinstance(each, Doubt)), *forest.doubts]


class Jobs:
    """What the controllers of pods say about their groups."""

    def __init__(self, store: Store, owners: Owners) -> None:
        self._store, self._owners = store, owners
        self._pod_sets: dict[str, Sequence[PodSet]] = {}

    def groups(self, pods: Sequence[Pod]) -> Iterator[Group | Doubt]:
        owners = self._owners
        for name, own in split(pods, self._group_former).items():
            yield from owners.kind_of(name).groups(name, owners.workloads.get(name), Family(self._store, own))
        for name, own in split(pods, lambda pod: next(iter(pod.owners), None)).items():
            job = owners.workloads.get(name)
            if job and job.scheduling and not self._group_former(own[0]):
                size = sum(map(is_active, own))
                spec = job.scheduling.declares(name, type(job).__name__, size)
                # The last pods of a Job are fewer than its gang.
                yield group_of(spec._replace(minimum=min(spec.minimum, size)), own)
        for name, own in split(pods, self.name_of).items():
            top = owners.workloads.get(own[0].workload or "")
            if top and (key := top.metadata.annotations.get(kai.REQUIRED_LEVEL)):
                yield group_of(GroupSpec(name, "KAI", topology_key=key), own)

    def _group_former(self, pod: Pod) -> str | None:
        """Returns the topmost controller that forms groups, with those in the input preferred."""
        forming = [each for each in reversed(pod.owners) if self._owners.kind_of(each).forms_groups]
        return next((each for each in forming if each in self._owners.workloads), next(iter(forming), None))

    def writes_pod_group(self, pod: Pod) -> bool:
        owner = self._owners.workloads.get(pod.owners[0]) if pod.owners else None
        return owner is not None and (owner.writes_pod_group or owner.scheduling is not None)

    def name_of(self, pod: Pod) -> str | None:
        """Returns the name of the job or the replica that a queue admits as one. A Deployment's pods come singly."""
        if not pod.owners:
            return None
        runs = (each for each in reversed(pod.owners) if not self._owners.kind_of(each).repeats)
        name = self._group_former(pod) or next(runs, pod.owners[0])
        kind = self._owners.kind_of(name)
        if kind.has_scale and not (kind.stable_names or kind.forms_groups):
            return None
        return f"{name}/{kind.replica_of(pod)}".rstrip("/")

    def pod_set_of(self, pod: Pod) -> str:
        labels, name = pod.profile.labels, self._group_former(pod) or next(iter(pod.owners), "")
        if job := self._owners.workloads.get(name):
            if name not in self._pod_sets:
                self._pod_sets[name] = job.pod_sets(self._store)
            if found := next((s for s in self._pod_sets[name] if s.labels.items() <= labels.items()), None):
                return found.name
        role = next(filter(None, map(labels.get, _ROLES)), None)
        shape = ",".join(f"{resource}={amount}" for resource, amount in sorted(pod.profile.requests.items()))
        return role or pod.source.metadata.annotations.get("kueue.x-k8s.io/role-hash") or shape or "main"
