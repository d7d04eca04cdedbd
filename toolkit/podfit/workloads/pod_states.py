"""The resolver gives each pod its state, controllers and claims, and adds the replicas that are lacking."""

import dataclasses
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from operator import is_
from sys import intern

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.clock import paced
from podfit.model.groups import Group
from podfit.model.naming import full_name, title
from podfit.model.profile import Profile, Profiles
from podfit.model.snapshot import Node, Pod, PodState
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.workloads.adapter import Family, Workload
from podfit.workloads.admission import Admission, is_successor
from podfit.workloads.caveats.doubts import Doubt, caveats_of
from podfit.workloads.caveats.replicas import replica_doubts
from podfit.workloads.claims import DeviceClaims, VolumeClaims
from podfit.workloads.family import by_owner
from podfit.workloads.groups.finding import find_groups, may_be_grouped
from podfit.workloads.groups.kai import with_whole_gpus
from podfit.workloads.kinds import KINDS
from podfit.workloads.kueue.queueing import Queueing
from podfit.workloads.kueue.usage import Survey
from podfit.workloads.owners import Owners
from podfit.workloads.quota import GATED, refused_by_quota
from podfit.workloads.replicas import Batch, Planner
from podfit.workloads.templates import pod_from

PLANNED_MARK = "podfit/planned"
"""The annotation on a planned replica that an edit had to write into the store."""


@dataclass
class Memo:
    """What the next snapshot may reuse, as long as the admission policies stay the same."""

    profiles: Profiles = field(default_factory=Profiles)
    pods: dict[str, tuple[api.Pod, Pod]] = field(default_factory=dict)
    """Each pod's object in the store, and what became of it."""
    replicas: dict[str, tuple[Batch, Pod]] = field(default_factory=dict)
    """Each planned replica, after the batch that it came from."""
    grouped: dict[str, tuple[Pod, Pod]] = field(default_factory=dict)
    """Each member of a group, before and after it was given its groups."""
    marked: set[str] = field(default_factory=set)
    """The pods that may be in a group."""
    workloads: Sequence[object] = ()
    """The store's table of each kind of workload. While those stay the same, so do a pod's controllers."""


def _lacking(workload: Workload, family: Family, planner: Planner) -> Iterator[Batch]:
    for pod_set, active in () if workload.metadata.deletion_timestamp else workload.members(family):
        missing = max(0, workload.wanted(pod_set, family) - len(active))
        planner.reserve(workload, missing, workload.size_field)
        yield from workload.lacking(pod_set, missing, family, planner)


class PodResolver:
    def __init__(
        self, store: Store, nodes: Sequence[Node], earlier: Memo, present: Container[str] | None = None
    ) -> None:
        self.pods: dict[str, Pod] = {}
        self.devices = DeviceClaims(store)
        self.volumes = VolumeClaims(store)
        self.gaps: list[Caveat] = []
        self.memo = Memo(earlier.profiles, marked=set(earlier.marked), workloads=[*map(store.of, KINDS)])
        self._earlier = earlier
        self._doubts: list[Doubt] = []
        self._store = store
        self._nodes = {node.name: node for node in nodes}
        self._admission = Admission(store)
        self._owners = Owners(store)
        self._read_pods()
        self.devices.release({key for key, pod in self.pods.items() if pod.state == "ended"})
        self._add_replicas(Planner(nodes, self.pods))
        refused = refused_by_quota(store, self.pods.values(), self.devices.claims, self.volumes.claims)
        for key, reason in refused.items():
            self.pods[key] = dataclasses.replace(self.pods[key], state="held", held_by=reason)
        queued = self._queue(present)
        if self.memo.marked:
            self._join_groups(queued)
        self.gaps += caveats_of(self._doubts)

    def _queue(self, present: Container[str] | None) -> Sequence[Group]:
        """Holds the pods that wait for Kueue, and returns their groups."""
        survey = Survey(self._store, self.pods.values(), self._owners, present)
        if all(pod.node for job in survey.jobs.values() for pod in job.pods):
            return ()
        queueing = Queueing(survey)
        self.pods.update(queueing.pods)
        self.memo.marked.update(pod for group in queueing.groups for pod in group.pods)
        return queueing.groups

    def _join_groups(self, queued: Sequence[Group]) -> None:
        marked = [pod for key, pod in self.pods.items() if key in self.memo.marked]
        self.memo.marked = {pod.name for pod in marked}
        forest, doubts = find_groups(self._store, marked, self._owners, queued)
        self._doubts += doubts
        for groups, keys in forest.chains():
            for key in keys:
                alone, (before, member) = self.pods[key], self._earlier.grouped.get(key, (None, None))
                if member is None or before is not alone or member.groups != groups:
                    member = dataclasses.replace(alone, groups=groups)
                self.pods[key], self.memo.grouped[key] = member, (alone, member)

    def _read_pods(self) -> None:
        given, earlier = self._store.of(api.Pod), self._earlier.pods
        has_same_workloads = all(map(is_, self.memo.workloads, self._earlier.workloads))
        for key in paced(sorted(given)):
            source = given[key]
            before, pod = earlier.get(key, (None, None))
            owners = (
                pod.owners if pod and before is source and has_same_workloads else self._owners.of(source)
            )
            if pod is None or before is not source or pod.profile.spec.priority is None:
                admitted = self._admission.admit(source)
                admitted = self._mutated(admitted, owners) if is_successor(source) else admitted
                pod = self._pod(key, admitted, self.memo.profiles.of(with_whole_gpus(admitted)), owners)
            elif pod.claims or pod.owners != owners or (pod.node is None and (owners or pod.volumes)):
                pod = self._pod(key, pod.source, pod.profile, owners, like=pod)
            self.pods[key] = pod
            self.memo.pods[key] = (source, pod)

    def _pod(
        self,
        key: str,
        source: api.Pod,
        profile: Profile,
        owners: tuple[str, ...],
        *,
        planned: bool = False,
        like: Pod | None = None,
    ) -> Pod:
        """Returns the resolved pod, which is `like` itself if that is still right."""
        owner = self._owners.nearest(owners) if owners else None
        if may_be_grouped(source, owners, self._owners):
            self.memo.marked.add(key)
        state, held_by = self._state(source, owner)
        waiting = state in ("pending", "held")
        claims = self.devices.of(source, owner, waiting=waiting)
        volumes = self.volumes.of(source, owner.volume_claim_templates() if owner else (), waiting=waiting)
        if volumes and state == "pending" and (held_by := self._refused_volume(volumes)):
            state = "held"
        if like and (like.state, like.held_by, like.claims, like.owners) == (state, held_by, claims, owners):
            return like
        return Pod(
            name=key,
            state=state,
            profile=profile,
            source=source,
            # One string for each node makes every later pass over the pods quicker.
            node=intern(source.spec.node_name) or None,
            nominated=(waiting and source.status.nominated_node_name) or None,
            workload=owners[-1] if owners else None,
            claims=claims,
            group_claims=tuple(key for key in claims if key in self.devices.of_groups) if claims else (),
            volumes=volumes,
            planned=planned or PLANNED_MARK in source.metadata.annotations,
            held_by=held_by,
            owners=owners,
            is_daemon=bool(owners) and self._owners.kind_of(owners[0]).per_node,
        )

    def _refused_volume(self, keys: Sequence[str]) -> str:
        claims = filter(None, map(self.volumes.claims.get, keys))
        return next(filter(None, map(self._admission.claim_refusal, claims)), "")

    def _mutated(self, pod: api.Pod, owners: tuple[str, ...]) -> api.Pod:
        for kind in map(self._owners.kind_of, owners):
            pod = kind.mutated(pod)
        return pod

    def _state(self, pod: api.Pod, owner: Workload | None) -> tuple[PodState, str]:
        if pod.status.phase in ("Succeeded", "Failed"):
            return "ended", ""
        if pod.spec.node_name:
            return "terminating" if pod.metadata.deletion_timestamp else "running", ""
        if pod.metadata.deletion_timestamp or (owner and owner.abandons(pod, self._nodes)):
            return "ended", ""
        for each in (owner, self._owners.manager_of(owner)) if owner else ():
            if each and each.suspended:
                return "held", f"{title(each)} is suspended"
        if gates := pod.spec.scheduling_gates:
            return "held", f"{GATED} {listed(gate.name for gate in gates)}"
        refusal = self._admission.refusal(pod)
        return "held" if refusal else "pending", refusal

    def _add_replicas(self, planner: Planner) -> None:
        members = by_owner(paced(self.pods.values()))
        doubts: list[Doubt] = []
        children = self._owners.children
        managed = {full_name(child) for each in children.values() for child in each}
        # Pods with stable names take theirs first.
        for name, workload in sorted(
            self._owners.workloads.items(), key=lambda x: (not x[1].stable_names, x[0])
        ):
            if name not in managed:
                family = Family(self._store, members.get(name, ()), children.get(name, ()))
                added = [pod for batch in _lacking(workload, family, planner) for pod in self.add(batch)]
                doubts += replica_doubts(workload, family, added)
                self._doubts += workload.doubts(family)
        self.gaps += caveats_of(doubts, most_named=4)

    def add(self, batch: Batch) -> Iterator[Pod]:
        owners, namespace = self._owners.above(batch.owner), batch.owner.metadata.namespace
        like: Pod | None = None
        for name in paced(batch.names):
            key = f"{namespace}/{name}"
            # A stable name is taken over from a pod that has ended, but not from a stranger that runs.
            if key not in self.pods or self.pods[key].state == "ended":
                like = self._as_before(key, batch, owners) or self._replica(name, batch, owners, like)
                self.pods[key], self.memo.replicas[key] = like, (batch, like)
                yield like

    def _as_before(self, key: str, batch: Batch, owners: tuple[str, ...]) -> Pod | None:
        if key not in self._earlier.replicas:
            return None
        before, pod = self._earlier.replicas[key]
        same = before.owner is batch.owner and before.template == batch.template and pod.owners == owners
        if not same or pod.profile.spec.priority is None:
            return None
        if pod.claims or pod.volumes:
            return self._pod(key, pod.source, pod.profile, owners, planned=True, like=pod)
        return pod

    def _replica(self, name: str, batch: Batch, owners: tuple[str, ...], sibling: Pod | None) -> Pod:
        if sibling:
            source = replace(sibling.source, metadata=replace(sibling.source.metadata, name=name))
        else:
            source = self._admission.admit(pod_from(batch.owner, batch.template, name))
            source = self._mutated(source, owners)
        profile = sibling.profile if sibling else self.memo.profiles.of(with_whole_gpus(source))
        return self._pod(source.key, source, profile, owners, planned=True)
