"""A LeaderWorkerSet runs replicas of several pods each: a leader and its workers, through StatefulSets."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.groups import Group
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.exclusive_topology import exclusive, key_for, unpinned
from podfit.workloads.groups.source import group_of, number_in, split
from podfit.workloads.kinds.stateful_set import StatefulSet, members_with_old_volumes, with_own_volumes
from podfit.workloads.operated import COUNT, Operated, Slot, as_one
from podfit.workloads.replicas import Batch, Planner, check_share, is_active, share_of, share_rounded_down
from podfit.workloads.rollout_controller import Choice, Controller, Demand, Move, PodMaker, Progress
from podfit.workloads.templates import annotated, labelled

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_NAME, _GROUP, _WORKER = (_PREFIX + each for each in ("name", "group-index", "worker-index"))
_SIZE, _SUBGROUP_SIZE = _PREFIX + "size", _PREFIX + "subgroup-size"
_SUBGROUP_TYPE, _EXCLUSIVE = _PREFIX + "subgroup-policy-type", _PREFIX + "exclusive-topology"
_SUBGROUP_EXCLUSIVE = _PREFIX + "subgroup-exclusive-topology"
_INCOMPLETE = (
    "The input lacks some pods of {}, and their LeaderWorkerSet. They need room too, and get none here."
)


class SubGroupPolicy(Section, frozen=True):
    sub_group_size: int
    sub_group_policy_type: str = "LeaderWorker"

    allowed = {"subGroupSize": COUNT[1:], "subGroupPolicyType": ("LeaderWorker", "LeaderExcluded")}


class Replica(Section, frozen=True):
    worker_template: api.PodTemplate
    leader_template: api.PodTemplate | None = None
    size: int = 1
    restart_policy: str = "RecreateGroupOnPodRestart"
    sub_group_policy: SubGroupPolicy | None = None
    volume_claim_templates: tuple[api.VolumeClaimTemplate, ...] = ()

    allowed = {"size": COUNT[1:]}
    unread = "persistentVolumeClaimRetentionPolicy"


class RollingUpdate(Section, frozen=True):
    max_unavailable: int | str = 1
    max_surge: int | str = 0
    partition: int = 0

    allowed = {"maxSurge": check_share, "maxUnavailable": check_share, "partition": COUNT}


class RolloutStrategy(Section, frozen=True):
    rolling_update_configuration: RollingUpdate = RollingUpdate()

    unread = "type"


class LeaderWorkerSetSpec(Section, frozen=True):
    leader_worker_template: Replica
    replicas: int | None = None
    rollout_strategy: RolloutStrategy = RolloutStrategy()

    allowed = {"replicas": COUNT}
    unread = "networkConfig startupPolicy"


class LeaderWorkerSet(Operated, frozen=True, kw_only=True):
    spec: LeaderWorkerSetSpec

    default_api_version: ClassVar[str] = "leaderworkerset.x-k8s.io/v1"
    plural, short_name = "leaderworkersets", "lws"
    server_defaults = ("replicas",)
    manages = (StatefulSet,)
    stable_names = has_scale = True
    template_change = "rolls"

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        replica = self.spec.leader_worker_template
        if replica.leader_template is None:
            return (PodSet(replica.worker_template, self.size * replica.size),)
        return (
            PodSet(replica.leader_template, self.size, "leader", {_WORKER: "0"}),
            PodSet(replica.worker_template, self.size * (replica.size - 1), "worker"),
        )

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        return labels.get(_NAME)

    @classmethod
    def replica_of(cls, pod: Pod) -> str:
        return _place(pod.source)[0]

    def slots(self, pod_set: PodSet) -> Iterator[Slot]:
        workers = range(
            pod_set.name == "worker", 1 if pod_set.labels else self.spec.leader_worker_template.size
        )
        for group in map(str, range(self.size)):
            for worker in workers:
                yield Slot(f"{group}-{worker}" if worker else group, {_GROUP: group, _WORKER: str(worker)})

    def work_left(self, pod_set: PodSet, family: Family) -> int:
        """Counts the pods that it wants. The replicas that a rollout adds for a time stand in for none."""
        pods = filter(is_active, self.pods_in(pod_set, family))
        return pod_set.count + sum(_index(pod) >= self.size for pod in pods)

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        replica, notes = self.spec.leader_worker_template, self.metadata.annotations
        asked = {key: notes[key] for key in (_EXCLUSIVE, _SUBGROUP_EXCLUSIVE) if key in notes}
        asked[_SIZE] = str(replica.size)
        if policy := replica.sub_group_policy:
            asked |= {
                _SUBGROUP_SIZE: str(policy.sub_group_size),
                _SUBGROUP_TYPE: policy.sub_group_policy_type,
            }
        template = annotated(labelled(pod_set.template, {_NAME: self.metadata.name}), asked)
        for batch in super().lacking(pod_set._replace(template=template), missing, family, planner):
            yield batch._replace(template=with_own_volumes(self, batch.template, batch.names[0]))

    def volume_claim_templates(self) -> Sequence[api.VolumeClaimTemplate]:
        return self.spec.leader_worker_template.volume_claim_templates

    def awaits(self, pod: Pod) -> bool:
        return _index(pod) < self.size

    @classmethod
    def mutated(cls, pod: api.Pod) -> api.Pod:
        """Labels the pod with its place, and gives each replica or subgroup that asks for it a domain to itself."""
        notes, (group, worker) = pod.metadata.annotations, _place(pod)
        leader = f"{pod.metadata.labels.get(_NAME)}-{group}"
        key = pod.metadata.labels.get(_PREFIX + "group-key") or key_for(f"{pod.metadata.namespace}/{leader}")
        pod = labelled(pod, {_GROUP: group, _WORKER: str(worker), _PREFIX + "group-key": key})
        if topology_key := notes.get(_EXCLUSIVE):
            pod = exclusive(
                unpinned(pod, topology_key) if worker else pod, _PREFIX + "group-key", topology_key
            )
        size, part = number_in(notes, _SIZE), number_in(notes, _SUBGROUP_SIZE)
        if not part or (not worker and notes.get(_SUBGROUP_TYPE) == "LeaderExcluded"):
            return pod
        # Where the leader is one pod too many, it joins the first subgroup.
        index = max(0, worker - (size % part == 1)) // part
        labels = {"subgroup-index": str(index), "subgroup-key": key_for(f"{leader}/{index}")}
        pod = labelled(pod, {_PREFIX + name: value for name, value in labels.items()})
        topology_key = notes.get(_SUBGROUP_EXCLUSIVE)
        return exclusive(pod, _PREFIX + "subgroup-key", topology_key) if topology_key else pod

    @classmethod
    def groups(cls, name: str, own: Self | None, family: Family) -> Iterator[Group | Doubt]:
        restarts = own is None or own.spec.leader_worker_template.restart_policy not in ("None", "Default")
        for index, pods in split(family.pods, cls.replica_of).items():
            notes = pods[0].source.metadata.annotations
            spec = as_one(cls, f"{name}/{index}", pods)
            yield group_of(spec._replace(restarts=restarts, topology_key=notes.get(_EXCLUSIVE, "")), pods)
            if own is None and 0 < spec.minimum < number_in(notes, _SIZE):
                yield Doubt("incomplete-group", _INCOMPLETE, spec.title)

    @classmethod
    def inferred(cls, key: str, family: Family) -> Self | None:
        """Rebuilds it from its StatefulSets and pods, which show all that bears on a further replica."""
        templates: dict[bool, api.PodTemplate] = {}
        for pod in family.pods:
            _, kind, name = pod.owners[0].split("/", 2)
            owner = family.store.of(StatefulSet).get(f"{pod.profile.namespace}/{name}")
            if owner and kind == "statefulset":
                templates[_place(pod.source)[1] == 0] = _without_place(owner.spec.template)
            elif template := _template_like(pod):
                templates.setdefault(_place(pod.source)[1] == 0, _without_place(template))
        notes = {k: v for pod in family.pods for k, v in pod.source.metadata.annotations.items()}
        size = number_in(notes, _SIZE) or max(map(len, split(family.pods, cls.replica_of).values()))
        if True not in templates or (size > 1 and False not in templates):
            return None
        part = number_in(notes, _SUBGROUP_SIZE)
        policy = SubGroupPolicy(part, notes.get(_SUBGROUP_TYPE, "LeaderWorker")) if part else None
        leaders = family.store.of(StatefulSet).get(key)
        claims = leaders.spec.volume_claim_templates if leaders else ()
        replica = Replica(
            templates[size == 1],
            templates[True],
            size,
            sub_group_policy=policy,
            volume_claim_templates=claims,
        )
        namespace, _, name = key.partition("/")
        asked = {each: notes[each] for each in (_EXCLUSIVE, _SUBGROUP_EXCLUSIVE) if each in notes}
        return cls(
            api_version=cls.default_api_version,
            metadata=api.Metadata(name, namespace, annotations=asked),
            spec=LeaderWorkerSetSpec(replica, leaders.size if leaders else 1 + max(map(_index, family.pods))),
        )

    @property
    def size(self) -> int:
        return 1 if self.spec.replicas is None else self.spec.replicas

    def resized(self, size: int) -> Self:
        return replace(self, spec=replace(self.spec, replicas=size))

    def current_size(self, family: Family) -> int:
        return max([self.size, *(_index(pod) + 1 for pod in family.pods if pod.state != "ended")])

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        size = self.spec.leader_worker_template.size
        return [pod for pod in ranked if _index(pod) >= self.size or _place(pod.source)[1] >= size], []

    def unlike_replicas(self, snapshot: Snapshot) -> int:
        return members_with_old_volumes(self, snapshot, self.size)

    @property
    def limits(self) -> RollingUpdate:
        return self.spec.rollout_strategy.rolling_update_configuration

    def replaces(self, pod: Pod) -> bool:
        return _index(pod) >= self.limits.partition

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller | None:
        is_new |= self.spec.leader_worker_template.size != before.spec.leader_worker_template.size
        if not (is_new and family.pods) or (self.limits.partition and share_of(self.limits.max_surge, 1)):
            return None
        return _Rollout(self, before, family, maker)

    def relaxations(self) -> Iterator[tuple[Self, Mapping[str, Any]]]:
        for amount in sorted({min(2**power, self.size) for power in range(self.size.bit_length() + 1)}):
            strategy = RolloutStrategy(RollingUpdate(amount, 0, self.limits.partition))
            patch = {"rollingUpdateConfiguration": {"maxUnavailable": amount, "maxSurge": 0}}
            relaxed = replace(self, spec=replace(self.spec, rollout_strategy=strategy))
            yield relaxed, {"spec": {"rolloutStrategy": patch}}


class _Rollout(Controller):
    """The controller replaces whole replicas from the highest down, and surge replicas come after the last.

    Its sizes are those of the leaders' StatefulSet: the number of replicas, and the partition.
    """

    def __init__(
        self, own: LeaderWorkerSet, before: LeaderWorkerSet, family: Family, maker: PodMaker
    ) -> None:
        self._size, self._floor = own.size, own.limits.partition
        self._surge = min(share_of(own.limits.max_surge, own.size), own.size)
        self._unavailable = share_rounded_down(own.limits.max_unavailable, own.size) or int(not self._surge)
        self.strategy = f"maxSurge {self._surge}, maxUnavailable {self._unavailable}"
        self.sizes = (own.size, max(min(own.size, before.size), self._floor))
        self._old = by_key(family.pods, _index)
        made = own.resized(own.size + self._surge).all_anew(family.store, maker)
        self._new = by_key(made, _index)
        spared = [n for n in range(min(self._floor, own.size)) if self._old[n]]
        self.withheld = f"its partition is {self._floor}" if spared else ""
        self.new = [pod for n in range(own.size) if n not in spared for pod in self._new[n]]
        self.old = [pod for n, pods in self._old.items() if n not in spared for pod in pods]
        self.old += [pod for n in range(own.size, own.size + self._surge) for pod in self._new[n]]

    def _is_stale(self, replica: int, now: Progress) -> bool:
        return any(pod in now.existing for pod in self._old[replica])

    def _is_ready(self, replica: int, now: Progress) -> bool:
        return all(map(now.is_ready, (self._old if self._is_stale(replica, now) else self._new)[replica]))

    def moves(self, now: Progress, sizes: tuple[int, ...]) -> Iterator[Move]:
        count, partition = sizes
        doomed = [pod for n, pods in self._old.items() if n >= min(count, partition) for pod in pods]
        doomed += [pod for n, pods in self._new.items() if n >= count for pod in pods]
        if doomed := [pod for pod in doomed if pod in now.existing]:
            yield Move(delete=Choice(doomed))
            return
        wanted = (pod for n in range(count) if not self._is_stale(n, now) for pod in self._new[n])
        if missing := [pod for pod in wanted if pod not in now.existing]:
            yield Move(create=Choice(missing))
        if (resized := self._resized(now, count, partition)) != sizes:
            yield Move(sizes=resized)

    def _resized(self, now: Progress, count: int, partition: int) -> tuple[int, int]:
        ready = [self._is_ready(n, now) for n in range(count)]
        stale = [self._is_stale(n, now) for n in range(count)]
        done = [is_ready and not is_stale for is_ready, is_stale in zip(ready, stale, strict=True)]
        step = self._unavailable + count - self._size
        lowest = max(0, max((n + 1 for n in range(count) if not done[n]), default=0) - step)
        # Each replica below that is not ready holds one more back, unless the one held back serves nobody.
        held = lowest + ready[:lowest].count(False)
        for n in range(min(held, count - 1), lowest - 1, -1):
            if ready[n] and stale[n]:
                break
            held = n
        left = done[: self._size].count(False)
        surge = self._surge if left > self._surge else max(0, left - self._unavailable)
        is_over = not partition and count == self._size
        return count if is_over else self._size + surge, max(min(held, partition), self._floor)

    def demands(self, start: Progress, class_of: Callable[[Pod], Hashable]) -> list[Demand] | None:
        if self._surge or not all(start.is_ready(pod) for pods in self._old.values() for pod in pods):
            return None
        old = {pod.name: pod for pod in self.old}
        found = [
            Demand(pods, [old.pop(pod.name) for pod in pods if pod.name in old], len(pods) - 1)
            for pods in by_key(self.new, class_of).values()
        ]
        return [*found, Demand((), list(old.values()), 0)]

    def blocker(self, now: Progress) -> Pod | None:
        waiting = (pod for pods in self._new.values() for pod in pods if pod in now.existing)
        return next((pod for pod in waiting if not now.is_ready(pod)), None) or super().blocker(now)

    def arithmetic(self, now: Progress) -> str:
        if not any(self._is_stale(n, now) for n in range(self._floor, self._size)):
            return "No old replica is left to make room."
        return (
            f"Its maxUnavailable is {self._unavailable:,}, so no further replica stops until all the pods of a "
            "new one are ready."
        )


def _place(pod: api.Pod) -> tuple[str, int]:
    """Returns the pod's replica, and its number in it. A leader is `set-replica`, and a worker adds its number."""
    labels = pod.metadata.labels
    group, _, worker = pod.metadata.name.removeprefix(f"{labels.get(_NAME)}-").partition("-")
    return labels.get(_GROUP, group), number_in({_WORKER: worker} | labels, _WORKER)


def _index(pod: Pod) -> int:
    return number_in({_GROUP: _place(pod.source)[0]}, _GROUP)


def _template_like(pod: Pod) -> api.PodTemplate | None:
    """Returns None for a pod with volume claims or a gang of its own, since a further replica would have others."""
    if any(key.endswith(pod.source.metadata.name) for key in pod.volumes) or any(
        g.enforced for g in pod.groups
    ):
        return None

    def without_exclusion(side: api.PodAffinity) -> api.PodAffinity:
        added = {_PREFIX + "group-key", _PREFIX + "subgroup-key"}
        kept = (
            term
            for term in side.required
            if added.isdisjoint(
                each.key for each in (term.label_selector or api.LabelSelector()).match_expressions
            )
        )
        return replace(side, required=tuple(kept))

    metadata, spec = pod.source.metadata, pod.source.spec
    affinity = replace(
        spec.affinity,
        pod_affinity=without_exclusion(spec.affinity.pod_affinity),
        pod_anti_affinity=without_exclusion(spec.affinity.pod_anti_affinity),
    )
    own = api.Metadata(labels=metadata.labels, annotations=metadata.annotations)
    return api.PodTemplate(own, replace(spec, node_name="", affinity=affinity))


def _without_place(template: api.PodTemplate) -> api.PodTemplate:
    """Undoes what the controller adds to a StatefulSet's template: its replica's labels and its leader's domain."""
    metadata, spec = template.metadata, template.spec
    labels = {key: value for key, value in metadata.labels.items() if not key.startswith(_PREFIX)}
    selector = {k: v for k, v in spec.node_selector.items() if k != metadata.annotations.get(_EXCLUSIVE)}
    return replace(
        template, metadata=replace(metadata, labels=labels), spec=replace(spec, node_selector=selector)
    )
