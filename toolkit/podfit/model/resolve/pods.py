"""Gives every pod its state, its profile, its controllers and its claims."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from podfit.model import api
from podfit.model.profile import Profile, Profiles
from podfit.model.resolve.admission import Admission
from podfit.model.resolve.claims import DeviceClaims, VolumeClaims
from podfit.model.resolve.daemons import daemon_spec, may_stay, target_node
from podfit.model.resolve.owners import Owners
from podfit.model.resolve.quota import refused_by_quota
from podfit.model.resolve.replicas import (
    Batch,
    Planner,
    current_set,
    is_active,
    is_finished,
    pod_from,
    pods_wanted,
    surge,
)
from podfit.model.snapshot import Node, Pod, PodState
from podfit.model.store import Gap, Store
from podfit.model.words import listed
from podfit.model.workloads import AnyWorkload, replicas_asked

PLANNED_MARK = "podfit/planned"
"""The annotation on a planned replica that an edit had to write into the store."""


@dataclass
class Memo:
    """What the next snapshot may reuse, as long as the admission policies stay the same."""

    profiles: Profiles = field(default_factory=Profiles)
    pods: dict[str, tuple[api.Pod, Pod]] = field(default_factory=dict)
    """By key: the store's object, and what became of it."""


class PodResolver:
    def __init__(self, store: Store, nodes: Sequence[Node], earlier: Memo) -> None:
        self.pods: dict[str, Pod] = {}
        self.devices = DeviceClaims(store)
        self.volumes = VolumeClaims(store)
        self.gaps: list[Gap] = []
        self.memo = Memo(earlier.profiles)
        self._store = store
        self._nodes = {node.name: node for node in nodes}
        self._admission = Admission(store)
        self._owners = Owners(store)
        self._read_pods(earlier.pods)
        self.devices.release({key for key, pod in self.pods.items() if pod.state == "ended"})
        self._add_replicas(Planner(nodes, self.pods))
        refused = refused_by_quota(store, self.pods.values(), self.devices.claims, self.volumes.claims)
        for key, reason in refused.items():
            self.pods[key] = dataclasses.replace(self.pods[key], state="held", held_by=reason)

    def _read_pods(self, earlier: Mapping[str, tuple[api.Pod, Pod]]) -> None:
        given = self._store.of(api.Pod)
        for key in sorted(given):
            source = given[key]
            before, pod = earlier.get(key, (None, None))
            owners = self._owners.of(source)
            if pod is None or before is not source:
                admitted = self._admission.admit(source)
                pod = self._pod(key, admitted, self.memo.profiles.of(admitted), owners)
            elif pod.node is None or pod.claims or pod.owners != owners:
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
        """`like` is returned where it is still right."""
        owner = self._owners.workloads.get(owners[0]) if owners else None
        state, held_by = self._state(source, owner)
        waiting = state in ("pending", "held")
        claims = self.devices.of(source, waiting=waiting)
        volumes = self.volumes.of(source, owner, waiting=waiting)
        if like and (like.state, like.held_by, like.claims, like.owners) == (state, held_by, claims, owners):
            return like
        return Pod(
            name=key,
            state=state,
            profile=profile,
            source=source,
            node=source.spec.node_name or None,
            nominated=(waiting and source.status.nominated_node_name) or None,
            workload=owners[-1] if owners else None,
            claims=claims,
            volumes=volumes,
            planned=planned or PLANNED_MARK in source.metadata.annotations,
            held_by=held_by,
            owners=owners,
        )

    def _state(self, pod: api.Pod, owner: AnyWorkload | None) -> tuple[PodState, str]:
        if pod.status.phase in ("Succeeded", "Failed"):
            return "ended", ""
        if pod.spec.node_name:
            return "terminating" if pod.metadata.deletion_timestamp else "running", ""
        if pod.metadata.deletion_timestamp or self._abandoned(pod, owner):
            return "ended", ""
        if isinstance(owner, api.Job) and owner.spec.suspend:
            return "held", f"Job {owner.key} is suspended"
        if gates := pod.spec.scheduling_gates:
            return "held", f"it has the scheduling gate {listed(gate.name for gate in gates)}"
        refusal = self._admission.refusal(pod)
        return "held" if refusal else "pending", refusal

    def _abandoned(self, pod: api.Pod, owner: AnyWorkload | None) -> bool:
        """Whether its controller is about to delete a pod that has no node."""
        if isinstance(owner, api.Job):
            return is_finished(owner)
        if isinstance(owner, api.DaemonSet) and self._nodes and (target := target_node(pod.spec)):
            node = self._nodes.get(target)
            return node is None or not may_stay(daemon_spec(owner.spec.template.spec), node)
        return False

    def _add_replicas(self, planner: Planner) -> None:
        members: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.pods.values():
            for owner in pod.owners:
                members[owner].append(pod)
        changed, oversized = [], []
        for name, workload, sets in self._families():
            pods = members[name]
            for batch in planner.lacking(workload, sets, pods):
                self._add(batch)
            room = pods_wanted(workload, sets, pods)
            if isinstance(workload, api.Deployment):
                room = max(room, replicas_asked(workload) + surge(workload))
                if any(map(replicas_asked, sets)) and not current_set(workload, sets):
                    changed.append(workload.key)
            if sum(map(is_active, pods)) > room:
                oversized.append(workload.key)
        if changed:
            self.gaps.append(
                Gap(
                    f"No ReplicaSet runs the template of {listed(changed)} yet. The pods that exist count "
                    "as they are. To ask about the rollout's end, give the new manifest to `cluster.apply`."
                )
            )
        if oversized:
            self.gaps.append(
                Gap(
                    f"There are more pods of {listed(oversized)} than asked for. "
                    "All count, though some will be deleted."
                )
            )

    def _families(self) -> Iterator[tuple[str, AnyWorkload, list[api.ReplicaSet]]]:
        """Each workload that decides its own size, with its ReplicaSets. StatefulSets take names first."""
        workloads = self._owners.workloads
        sets: dict[str, list[api.ReplicaSet]] = defaultdict(list)
        independent = []
        for name, workload in sorted(workloads.items()):
            parent = next(iter(self._owners.above(workload)[1:]), "")
            if isinstance(workload, api.ReplicaSet) and isinstance(workloads.get(parent), api.Deployment):
                sets[parent].append(workload)
            else:
                independent.append(name)
        for name in sorted(independent, key=lambda each: not isinstance(workloads[each], api.StatefulSet)):
            yield name, workloads[name], sets[name]

    def _add(self, batch: Batch) -> None:
        first = self._admission.admit(pod_from(batch.owner, batch.template, ""))
        profile, owners = self.memo.profiles.of(first), self._owners.above(batch.owner)
        for name in batch.names:
            source = replace(first, metadata=replace(first.metadata, name=name))
            key = source.key
            # A StatefulSet replaces a member that has ended, and waits for a stranger that has its name.
            if key not in self.pods or self.pods[key].state == "ended":
                self.pods[key] = self._pod(key, source, profile, owners, planned=True)
