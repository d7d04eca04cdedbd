"""Further replicas of a workload, or copies of a pod, as the cluster would get them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from podfit.cluster.cluster import Cluster, with_changes
from podfit.edits import kubectl
from podfit.edits.changes import Call, Change
from podfit.edits.scaling import scaling_commands
from podfit.edits.scripts import runnable
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.groups import GroupSpec
from podfit.model.naming import full_name, title, unused
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import are, counted
from podfit.workloads.adapter import Family, Workload
from podfit.workloads.admission import Admission
from podfit.workloads.family import family_of, owners_in, pods_by_owner, pods_of
from podfit.workloads.kinds import KINDS, plain_workload, workloads_of
from podfit.workloads.lookup import find
from podfit.workloads.operated import main_role
from podfit.workloads.quota import refused_by_quota
from podfit.workloads.replicas import MOST_REPLICAS, in_order
from podfit.workloads.resolve import resolve


def subject_of(snapshot: Snapshot, name: str) -> tuple[Workload | None, Sequence[Pod]]:
    """Returns the topmost workload in the input that a name leads to and its pods, or else the pods named."""
    named, owners = find(snapshot, name), snapshot.derive(owners_in)
    chain = owners.above(named.workload) if named.workload else named.pods[0].owners
    if not (named.workload or named.is_pod):
        chain = chain[: chain.index(named.name)]
        below = {each for pod in named.pods for each in pod.owners[: len(chain)] if each in owners.workloads}
        is_one_role = all(pod.owners == named.pods[0].owners for pod in named.pods)
        is_whole = below <= set(chain) and (is_one_role or not owners.kind_of(named.name).forms_groups)
        chain = chain if is_whole else ()
    workload = owners.holder(chain)
    if (workload and workload.per_node) or any(pod.is_daemon or pod.is_mirror for pod in named.pods):
        raise InputError(f"{named.name} belongs to a DaemonSet or a kubelet, whose pods go with their nodes.")
    return workload, pods_of(snapshot, workload) if workload else named.pods


class Replicas:
    """A pod with no workload in the input is the template of a ReplicaSet that is made up for it."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self._snapshot = snapshot
        self.workload, self._pods = subject_of(snapshot, name)
        self._is_inferred = False
        top, owners = self._pods[0].workload if self._pods else None, snapshot.derive(owners_in)
        if top and top not in owners.workloads:
            namespace, _, own = top.split("/", 2)
            pods = snapshot.derive(pods_by_owner)[top]
            if found := owners.kind_of(top).inferred(f"{namespace}/{own}", Family(snapshot.store, pods)):
                self.workload, self._pods, self._is_inferred = found, pods, True
        self.name = self.workload.key if self.workload else name.strip()
        copied = self._pods
        if not self.workload and top and owners.kind_of(top).forms_groups:
            # What a unit of the job is cannot be told, so the answer names the one pod that it copies.
            roles = [(pod.name, api.PodTemplate(spec=pod.source.spec)) for pod in copied]
            copied = [copied[main_role(roles)]]
            self.name = copied[0].name
        self._maker, self._claim_templates = (self.workload, []) if self.workload else self._stand_in(copied)
        self._family = family_of(snapshot, self.workload) if self.workload else Family(snapshot.store, ())
        if (target := self._maker.scale_target(self._family)) is not self._maker:
            self._maker, self._family = target, family_of(snapshot, target)
        self.present = self._maker.current_size(self._family)
        self.unit = self._maker.unit
        """What `present` and each count here are of, such as a replica or a worker."""
        one, two = (self._maker.grown(self._family, n).pod_sets(snapshot.store) for n in (1, 2))
        self.unit_size = max(1, sum(each.count for each in two) - sum(each.count for each in one))
        """How many pods one unit has."""
        self.most = MOST_REPLICAS - sum(pod.planned for pod in snapshot.waiting) - len(self._pods)
        """How many pods `grown` can make."""
        self.waiting = [pod for pod in self._pods if pod.state in ("pending", "held")]
        """Further replicas come after these, so the held ones need room too."""

    def grown(self, count: int) -> tuple[Snapshot, list[Pod]]:
        """Returns the snapshot with further units, and their pods in the order of their making."""
        snapshot, units = self.units(count)
        return snapshot, [pod for unit in units for pod in unit]

    def units(self, count: int) -> tuple[Snapshot, list[list[Pod]]]:
        """Returns the snapshot with further units, and the pods of each. No ResourceQuota holds them.

        Any number of them may start there: each is a group if it has several pods, and a group that they
        enlarge keeps its present minimum.
        """
        old, workload = self._snapshot, self._maker.grown(self._family, count)
        workload = replace(workload, metadata=replace(workload.metadata, deletion_timestamp=None))
        store = old.store.put([*self._claim_templates, workload])
        snapshot = resolve(store.drop(store.of(api.ResourceQuota).values()), old, present=old.pods)
        snapshot = _with_names_of(old, snapshot)
        new = (
            p
            for p in pods_of(snapshot, self.workload or workload)
            if p.planned and p.state in ("pending", "held")
        )
        fresh = [pod for pod in new if pod.name not in old.pods or old.pods[pod.name].state == "ended"]
        fresh.sort(key=lambda pod: workload.ordinal(pod.source.metadata.name) or 0)
        size, fresh = self.unit_size, in_order(fresh) if self.unit_size > 1 else fresh
        units = [[pod.name for pod in fresh[at : at + size]] for at in range(0, len(fresh), size)][:count]
        if size > 1 or any(pod.groups for pod in fresh):
            snapshot = _with_optional(snapshot, units, full_name(workload))
        return snapshot, [[snapshot.pods[name] for name in unit] for unit in units]

    def samples(self) -> tuple[Snapshot, list[Pod]]:
        """Returns enough further replicas that all later ones are like the last."""
        return self.grown(min(self._maker.unlike_replicas(self._snapshot) + 2, self.most))

    def allowed(self, snapshot: Snapshot, samples: Sequence[Pod], wanted: int) -> tuple[int, str]:
        """Returns how many of so many the API server would create, after those that wait, and why no more."""
        store, last = self._snapshot.store, samples[-1]
        if refusal := Admission(store).refusal(last.source):
            return 0, refusal
        if all(q.metadata.namespace != last.profile.namespace for q in store.of(api.ResourceQuota).values()):
            return wanted, ""
        old = [pod for pod in self._snapshot.pods.values() if pod.profile.namespace == last.profile.namespace]
        own = set(self.waiting)
        old = [dataclasses.replace(pod, state="pending") if pod in own else pod for pod in old]
        tried = 0
        while tried <= wanted:
            tried = min(max(tried * 16, 64), wanted + 1)
            new = [
                dataclasses.replace(samples[min(n, len(samples) - 1)], name=str(n), state="pending")
                for n in range(tried)
            ]
            claims = {**self._snapshot.claims, **snapshot.claims}
            refused = refused_by_quota(store, [*old, *new], claims, snapshot.volume_claims)
            for number in range(tried):
                if reason := refused.get(str(number)):
                    return number, reason
        return wanted, ""

    def notes(self, sample: Pod, count: int) -> Iterator[Caveat]:
        yield from self._maker.growth_notes(self._family, count)
        if self.workload and count:
            for note in scaling_commands(self._maker, self.present + count, self._family)[1]:
                yield Caveat("immutable-size", note, Weight.DISRUPTION)
        if sample.source.spec.scheduling_gates:
            yield Caveat(
                "replicas-wait",
                "New replicas have scheduling gates. The count is for when those are removed.",
            )
        if self.present + count > MOST_REPLICAS:
            yield Caveat(
                "too-many-pods", f"Kubernetes supports at most {MOST_REPLICAS:,} pods in one cluster."
            )

    def commands(self, count: int) -> tuple[str, ...]:
        total = self.present + count
        if not (self.workload and count) or total > self.workload.largest_size:
            return ()
        return tuple(runnable(self._snapshot.store, scaling_commands(self._maker, total, self._family)[0]))

    def added_to(self, cluster: Cluster, count: int) -> Cluster:
        if not count:
            return cluster
        if self._is_inferred:
            larger = self._maker.resized(self.present + count)
            change = Change(
                sentence=f"Scale {title(larger)} to {counted(self.present + count, self.unit)}.",
                call=Call("apply", (kubectl.plain([larger]),)),
                _supposed=f"{title(larger)} is scaled to {counted(self.present + count, self.unit)}",
                commands=scaling_commands(larger, self.present + count, self._family)[0],
            )
            return with_changes(cluster, self._snapshot.store.put([larger]), change)
        if self.workload:
            return cluster.scale(full_name(self.workload), self.present + count)
        objects = [self._maker.resized(count), *self._claim_templates]
        change = Change(
            sentence=f"Add {counted(count, 'copy', 'copies')} of {self.name}.",
            call=Call("apply", (kubectl.plain(objects),)),
            _supposed=are(f"{counted(count, 'copy', 'copies')} of {self.name}", count, "added"),
            notes=("Make the real copies from the pod's own manifest, of which podfit holds only a part.",),
        )
        return with_changes(cluster, self._snapshot.store.put(objects), change)

    def _stand_in(self, pods: Sequence[Pod]) -> tuple[Workload, list[api.Object]]:
        """Returns an empty ReplicaSet, and the claim templates that the input lacks, made from the pod's claims."""
        store, pod = self._snapshot.store, min(pods, key=lambda pod: pod.state != "pending")
        namespace, spec = pod.profile.namespace, pod.source.spec
        name = unused(f"{pod.name}-copy", {each.key for each in workloads_of(store)}).partition("/")[2]
        own = {key for kind in KINDS for key in kind.own_labels}
        labels = {key: value for key, value in pod.profile.labels.items() if key not in own}
        template = api.PodTemplate(api.Metadata(labels=labels), replace(spec, node_name=""))
        # With a controller of its own, no Deployment adopts it.
        owner = api.OwnerReference("Pod", pod.source.metadata.name, "v1", controller=True)
        metadata = api.Metadata(name, namespace, owner_references=(owner,))
        templates: list[api.Object] = []
        made = {each.name: each.resource_claim_name for each in pod.source.status.resource_claim_statuses}
        for entry in spec.resource_claims:
            wanted, claim = entry.resource_claim_template_name, f"{namespace}/{made.get(entry.name)}"
            lacking = wanted and f"{namespace}/{wanted}" not in store.of(api.ResourceClaimTemplate)
            if wanted and lacking and claim in self._snapshot.claims:
                templates.append(
                    api.ResourceClaimTemplate(
                        api_version=api.ResourceClaimTemplate.default_api_version,
                        metadata=api.Metadata(wanted, namespace),
                        spec=api.ResourceClaimTemplateSpec(self._snapshot.claims[claim].spec),
                    )
                )
        return plain_workload(metadata, template), templates


def _with_names_of(old: Snapshot, snapshot: Snapshot) -> Snapshot:
    """Gives each planned pod's name back to its workload. Two of one name share a series, which growing one shifts."""
    planned = [pod for pod in snapshot.waiting if pod.planned]
    owner = {pod.name: old.pods[pod.name].workload for pod in planned if pod.name in old.pods}
    stems = {name.rpartition("-")[0] for name in owner if owner[name] != snapshot.pods[name].workload}
    if not stems:
        return snapshot
    moving = [pod for pod in planned if pod.name.rpartition("-")[0] in stems]
    names: dict[str | None, list[str]] = defaultdict(list)
    for pod in reversed(moving):
        names[owner.get(pod.name)].append(pod.name)
    renamed = (dataclasses.replace(pod, name=(names[pod.workload] or names[None]).pop()) for pod in moving)
    return dataclasses.replace(snapshot, pods={**snapshot.pods, **{pod.name: pod for pod in renamed}})


def _with_optional(snapshot: Snapshot, units: Sequence[Sequence[str]], name: str) -> Snapshot:
    """Returns the snapshot in which each of these units starts whole or not at all, and no group needs one."""
    unit_of = {pod: number for number, unit in enumerate(units) for pod in unit}
    spans: dict[GroupSpec, set[int | None]] = defaultdict(set)
    loosened: dict[GroupSpec, GroupSpec] = {}
    for group in (each for top in snapshot.groups.values() for each in top.walk()):
        spans[group.spec] = set(map(unit_of.get, group.pods))
        if len(spans[group.spec]) > 1:
            spec, old = group.spec, sum(pod not in unit_of for pod in group.pods)
            parts = sum(any(pod not in unit_of for pod in part.pods) for part in group.parts)
            loosened[spec] = spec._replace(
                minimum=min(spec.minimum, old), min_parts=min(spec.min_parts, parts)
            )
    changed = {}
    for key, pod in snapshot.pods.items():
        outer = [loosened.get(spec, spec) for spec in pod.groups if len(spans[spec]) > 1]
        inner = [spec for spec in pod.groups if len(spans[spec]) == 1]
        if (
            key in unit_of
            and (size := len(units[unit_of[key]])) > 1
            and not (inner and inner[0].minimum == size)
        ):
            inner.insert(0, GroupSpec(f"{name}/new-{unit_of[key] + 1}", "podfit", size, enforced=False))
        if (groups := (*outer, *inner)) != pod.groups:
            changed[key] = dataclasses.replace(pod, groups=groups)
    return dataclasses.replace(snapshot, pods={**snapshot.pods, **changed})
