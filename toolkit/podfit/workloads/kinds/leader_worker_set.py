"""A LeaderWorkerSet runs replicas of several pods each: a leader and its workers, through StatefulSets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.groups import Group
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.groups.source import Doubt, group_of, number_in, split
from podfit.workloads.kinds.stateful_set import StatefulSet
from podfit.workloads.operated import (
    COUNT,
    Operated,
    Slot,
    annotated,
    as_one,
    exclusive,
    key_for,
    unpinned,
    with_labels,
)
from podfit.workloads.replicas import Batch, Planner, is_active
from podfit.workloads.templates import labelled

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


class LeaderWorkerSetSpec(Section, frozen=True):
    leader_worker_template: Replica
    replicas: int | None = None

    allowed = {"replicas": COUNT}
    unread = "networkConfig rolloutStrategy startupPolicy"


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
        """The replicas that a rollout adds for a time stand in for none."""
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
        claims = [each.metadata.name for each in replica.volume_claim_templates]
        others = tuple(volume for volume in template.spec.volumes if volume.name not in claims)
        for batch in super().lacking(pod_set._replace(template=template), missing, family, planner):
            own = tuple(
                api.Volume(each, api.VolumeClaimSource(f"{each}-{batch.names[0]}")) for each in claims
            )
            yield batch._replace(
                template=replace(batch.template, spec=replace(template.spec, volumes=own + others))
            )

    def volume_claim_templates(self) -> Sequence[api.VolumeClaimTemplate]:
        return self.spec.leader_worker_template.volume_claim_templates

    def awaits(self, pod: Pod) -> bool:
        return _index(pod) < self.size

    @classmethod
    def mutated(cls, pod: api.Pod) -> api.Pod:
        """Each pod gets its place as labels, and each replica or subgroup that asks for it a domain to itself."""
        notes, (group, worker) = pod.metadata.annotations, _place(pod)
        leader = f"{pod.metadata.labels.get(_NAME)}-{group}"
        key = pod.metadata.labels.get(_PREFIX + "group-key") or key_for(f"{pod.metadata.namespace}/{leader}")
        pod = with_labels(pod, {_GROUP: group, _WORKER: str(worker), _PREFIX + "group-key": key})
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
        pod = with_labels(pod, {_PREFIX + name: value for name, value in labels.items()})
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
        """Its StatefulSets and its pods show all of it that bears on a further replica."""
        templates: dict[bool, api.PodTemplate] = {}
        for pod in family.pods:
            _, kind, name = pod.owners[0].split("/", 2)
            owner = family.store.of(StatefulSet).get(f"{pod.profile.namespace}/{name}")
            if owner and kind == "statefulset":
                templates[_place(pod.source)[1] == 0] = _without_place(owner.spec.template)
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
        """A new leader finds the volumes that an earlier one of its name has left."""
        stems = {f"{each.metadata.name}-{self.metadata.name}" for each in self.volume_claim_templates()}
        names = (claim.metadata.name.rpartition("-") for claim in snapshot.volume_claims.values())
        return max(
            [0, *(int(end) + 1 - self.size for stem, _, end in names if stem in stems and end.isdecimal())]
        )


def _place(pod: api.Pod) -> tuple[str, int]:
    """Returns the pod's replica, and its number in it. A leader is `set-replica`, and a worker adds its number."""
    labels = pod.metadata.labels
    group, _, worker = pod.metadata.name.removeprefix(f"{labels.get(_NAME)}-").partition("-")
    return labels.get(_GROUP, group), number_in({_WORKER: worker} | labels, _WORKER)


def _index(pod: Pod) -> int:
    return number_in({_GROUP: _place(pod.source)[0]}, _GROUP)


def _without_place(template: api.PodTemplate) -> api.PodTemplate:
    """The controller labels a StatefulSet's template with its replica, and pins it to its leader's domain."""
    metadata, spec = template.metadata, template.spec
    labels = {key: value for key, value in metadata.labels.items() if not key.startswith(_PREFIX)}
    selector = {k: v for k, v in spec.node_selector.items() if k != metadata.annotations.get(_EXCLUSIVE)}
    return replace(
        template, metadata=replace(metadata, labels=labels), spec=replace(spec, node_selector=selector)
    )
