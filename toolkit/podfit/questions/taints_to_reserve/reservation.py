"""The edits that reserve nodes or devices for a workload."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from podfit.asking.replicas import subject_of
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of, with_changes
from podfit.devices.inventory import inventory
from podfit.edits import applying, backups, deleting, kubectl, replacing, tainting
from podfit.edits.arguments import nodes_in_words
from podfit.edits.changes import Call, Change
from podfit.edits.device_taints import rules_for
from podfit.edits.displace import evict
from podfit.edits.refusals import check_device_taint
from podfit.edits.restarts import displaced
from podfit.edits.targets import rollout_notes
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.naming import full_name, title, unused
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.spelling import parse_taint
from podfit.model.taints import taint_from
from podfit.model.words import are, counted, listed
from podfit.rules.filters import Filters
from podfit.workloads.adapter import Workload
from podfit.workloads.family import family_of, pods_of
from podfit.workloads.replicas import is_active
from podfit.workloads.templates import labelled

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Reservation:
    """One key and value make the taint, its toleration, and for nodes the label that the affinity asks for."""

    def __init__(self, cluster: Cluster, name: str, taint: str | None) -> None:
        self._cluster, snapshot = cluster, snapshot_of(cluster)
        self.before = snapshot
        self.workload, pods = subject_of(snapshot, name)
        self.name = self.workload.key if self.workload else name.strip()
        self._argument = full_name(self.workload) if self.workload else name
        self.pods = [pod for pod in pods if is_active(pod)]
        if not self.pods:
            raise InputError(f"{self.name} has no pods to reserve anything for. Scale it up first.")
        if any("NodeAffinity" in pod.profile.scheduler.disabled_filters for pod in self.pods):
            raise InputError(
                f"The scheduler profile of {self.name} turns off NodeAffinity, "
                "so nothing can keep its pods to what is reserved."
            )
        pod_sets = self.workload.pod_sets(snapshot.store) if self.workload else ()
        self.template = pod_sets[0].template.spec if pod_sets else self.pods[0].source.spec
        self._rolls = bool(self.workload and self.workload.template_change == "rolls")
        self.entry = self._entry(snapshot, taint)
        self.taint = taint_from("node", "", self.entry)
        self.toleration = api.Toleration(self.entry.key, "Equal", self.entry.value, self.entry.effect)
        self.requirement = api.Requirement(self.entry.key, "In", (self.entry.value,))

    def _entry(self, snapshot: Snapshot, given: str | None) -> api.Taint:
        taken = {key for node in snapshot.nodes for key in (*node.labels, *(t.key for t in node.taints))}
        taken |= {taint.key for device in inventory(snapshot).devices for taint in device.taints}
        if given is None:
            profiles = {pod.profile for pod in snapshot.pods.values()}
            taken |= {each.key for profile in profiles for each in profile.spec.tolerations}
            value = re.sub(r"[^A-Za-z0-9.]+", "-", self.name)[-63:].strip("-.")
            return api.Taint(unused("dedicated", taken), "NoSchedule", value)
        entry = parse_taint(given, ("NoSchedule",))
        if entry.key in taken:
            raise InputError(
                f"A taint or a node's label has the key {entry.key!r} already. Choose a new key, so that the "
                "reservation changes nothing else."
            )
        return entry

    def own(self, snapshot: Snapshot) -> list[Pod]:
        """Returns the workload's active pods in an edited snapshot."""
        if self.workload:
            return [pod for pod in pods_of(snapshot, self.workload) if is_active(pod)]
        return [snapshot.pods[pod.name] for pod in self.pods]

    def affinity(self, spec: api.PodSpec) -> api.NodeSelector:
        """Returns the required affinity with the label added to each term. An empty term still matches nothing."""
        old = spec.affinity.node_affinity.required
        if old is None:
            return api.NodeSelector((api.NodeSelectorTerm((self.requirement,)),))
        return api.NodeSelector(
            tuple(
                replace(term, match_expressions=(*term.match_expressions, self.requirement))
                if term.match_expressions or term.match_fields
                else term
                for term in old.node_selector_terms
            )
        )

    def confined(self) -> Cluster:
        """Returns the cluster in which every replica is pending, tolerates the taint and asks for the label."""
        cluster, workload = self._cluster, self.workload
        objects: list[api.Object] = (
            [self._workload_anew(workload)] if workload else list(map(self._pod_anew, self.pods))
        )
        names = (
            [full_name(workload)] if workload else [full_name(p.source) for p in self.pods if not p.planned]
        )
        # A pause or a partition holds pods back from a rollout, and the commands' notes say how to release them.
        if names and not (workload and self._rolls and all(map(workload.replaces, self.pods))):
            store, change = deleting.delete(snapshot_of(cluster), names)
            cluster = with_changes(
                cluster, store, Change(sentence=f"Stop {self.name}, to make it anew.", call=change.call)
            )
        cluster = self._with_restarts(cluster)
        store, change = applying.apply(snapshot_of(cluster), [kubectl.plain(objects)])
        commands, notes = self._confining()
        sentence = (
            f"Let {self.name} tolerate {self.taint.spelling}, and keep it to the nodes with that label."
        )
        return with_changes(
            cluster,
            store,
            Change(
                sentence=sentence,
                call=change.call,
                commands=commands,
                notes=notes,
                caveats=change.caveats,
                _supposed=f"{self.name} is kept to those nodes",
            ),
        )

    @property
    def restarted(self) -> list[Pod]:
        """The other workloads' pods that restart when this one's are replaced, since they share a group."""
        return displaced(self.before, self.pods)[len(self.pods) :]

    def _with_restarts(self, cluster: Cluster) -> Cluster:
        pods = snapshot_of(cluster).pods
        if not (running := [pod for pod in self.restarted if pod.name in pods and pods[pod.name].node]):
            return cluster
        store, change = deleting.delete(snapshot_of(cluster), [full_name(pod.source) for pod in running])
        sentence = f"{counted(len(running), 'other pod')} of its group will restart with it."
        return with_changes(cluster, store, Change(sentence=sentence, call=change.call))

    def _confined_spec(self, spec: api.PodSpec) -> api.PodSpec:
        nodes = replace(spec.affinity.node_affinity, required=self.affinity(spec))
        tolerations = tuple(dict.fromkeys((*spec.tolerations, self.toleration)))
        return replace(spec, tolerations=tolerations, affinity=replace(spec.affinity, node_affinity=nodes))

    def _workload_anew(self, workload: Workload) -> Workload:
        if any(each.spec.node_name for each in workload.templates().values()):
            raise InputError(
                "Its template has a nodeName, so it is not scheduled at all.", obj=title(workload)
            )
        return workload.with_pod_specs(self._confined_spec).afresh()

    def _pod_anew(self, pod: Pod) -> api.Pod:
        spec = replace(self._confined_spec(pod.source.spec), node_name="")
        return replace(pod.source, spec=spec, status=api.PodStatus(phase="Pending"))

    def _spec_patch(self, spec: api.PodSpec, at: str) -> kubectl.JsonPatch:
        """Returns operations that add to the live spec, and overwrite as little of it as they can."""
        new, old = self._confined_spec(spec), spec.affinity.node_affinity
        added = [] if self.toleration in spec.tolerations else [self.toleration]
        operations = kubectl.appended(f"{at}/tolerations", spec.tolerations, added)
        if old.required is not None:
            terms = f"{at}/affinity/nodeAffinity/{_REQUIRED}/nodeSelectorTerms"
            for index, term in enumerate(old.required.node_selector_terms):
                if term.match_expressions or term.match_fields:
                    path = f"{terms}/{index}/matchExpressions"
                    operations += kubectl.appended(path, term.match_expressions, [self.requirement])
            return operations
        path, value = "affinity", kubectl.plain(new.affinity)
        if spec.affinity != api.Affinity():
            path, value = f"{path}/nodeAffinity", value["nodeAffinity"]
        if old.preferred:
            path, value = f"{path}/{_REQUIRED}", value[_REQUIRED]
        return [*operations, {"op": "add", "path": f"{at}/{path}", "value": value}]

    @property
    def _recreated(self) -> api.Object | None:
        """The object that has to be deleted and created again, since its affinity cannot change."""
        workload = self.workload
        if workload is None:
            return self.pods[0].source
        return None if workload.accepts_new_affinity(family_of(self.before, workload)) else workload

    @property
    def _is_left_to_a_controller(self) -> bool:
        """Whether a controller would put that object back as it was, so that no command can change it."""
        if self.workload is None:
            return any(pod.owners for pod in self.pods)
        return bool(self._recreated and self.workload.metadata.controller)

    def _confining(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the commands, and what the user must know of them."""
        workload, real = self.workload, [pod for pod in self.pods if not pod.planned]
        if self._is_left_to_a_controller:
            return (), (
                f"Add the toleration and the affinity to the pod template of {self.pods[0].workload}.",
            )
        templates = workload.templates() if workload else {"": api.PodTemplate(spec=self.template)}
        operations = [
            op for at, each in templates.items() for op in self._spec_patch(each.spec, f"{at}/spec")
        ]
        if subject := self._recreated:
            kind = type(subject).__name__
            note = f"A {kind}'s affinity is immutable, so the command deletes it and starts it from the beginning."
            command = replacing.recreate(subject, replacing.Revision(operations))
            return (command,), (note, *replacing.quota_notes(self.before.store, subject))
        assert workload
        stuck = [pod.source for pod in real if not workload.rolls(pod)]
        commands = backups.then_delete([kubectl.patch(workload, operations)], stuck)
        return commands, tuple(rollout_notes(self.before, workload, real))

    def stopped(self) -> list[Pod]:
        """Returns the running pods that the commands delete themselves, with no rollout to pace them."""
        return [] if self._rolls or self._is_left_to_a_controller else [pod for pod in self.pods if pod.node]

    def labelled(self, snapshot: Snapshot, nodes: Iterable[int]) -> list[api.Node]:
        label = {self.entry.key: self.entry.value}
        return [labelled(snapshot.nodes[node].source, label) for node in sorted(nodes)]

    def with_nodes(self, confined: Cluster, nodes: Iterable[int], leaving: Sequence[Pod] = ()) -> Cluster:
        """Returns the cluster with the nodes labelled and tainted, which comes before the workload's change."""
        snapshot, sources = snapshot_of(confined), self.labelled(snapshot_of(confined), nodes)
        names, label = [node.key for node in sources], f"{self.entry.key}={self.entry.value}"
        labelling = Change(
            sentence=f"Label {nodes_in_words(names)} with {label}.",
            call=Call("apply", (kubectl.plain(sources),)),
            commands=(kubectl.command("label", "nodes", *names, label),),
        )
        _, marking = tainting.taint(snapshot, names, self.taint.spelling)
        store, eviction = snapshot.store, []
        if real := [pod for pod in leaving if not pod.planned]:
            store, change = deleting.delete(snapshot, [full_name(pod.source) for pod in real])
            eviction = [change]
        if len(real) < len(leaving):
            # A replica that runs only by `Cluster.bind` has no name that a command could delete.
            store = evict(snapshot, leaving)
        store = tainting.with_taints(store.put(sources), names, [self.entry])
        later = confined.changes[len(self._cluster.changes) :]
        unedited = Cluster(snapshot, baseline_of(confined), self._cluster.changes)
        return with_changes(unedited, store, labelling, marking, *eviction, *later)

    def tolerant(self) -> Cluster:
        """Returns the cluster with the toleration on each of the workload's device requests."""
        check_device_taint(self.before, self.entry)
        if not any(pod.source.spec.resource_claims for pod in self.pods):
            raise InputError(
                f"{self.name} has no ResourceClaim that could tolerate a device's taint. Reserve nodes."
            )
        return self._cluster.tolerate(self._argument, [kubectl.plain(self.toleration)], devices=True)

    def with_devices(self, tolerant: Cluster, ids: Iterable[str]) -> Cluster:
        """Returns the cluster with a rule for each device, so that no device that is added later is reserved."""
        snapshot, chosen = snapshot_of(tolerant), sorted(ids)
        if not chosen:
            return tolerant
        known = {device.id: device for device in inventory(snapshot).devices}
        selectors = [api.TaintSelector(d.driver, d.pool, d.name) for d in map(known.__getitem__, chosen)]
        rules = rules_for(snapshot, self.entry, selectors)
        manifests = tuple(map(kubectl.plain, rules))
        change = Change(
            sentence=f"Taint {counted(len(chosen), 'device')} ({listed(chosen, most=3)}) with {self.taint.spelling}.",
            call=Call("apply", (manifests,)),
            _supposed=are(counted(len(chosen), "device"), len(chosen), f"tainted with {self.taint.spelling}"),
            commands=(kubectl.apply_inline(manifests),),
            manifests=manifests,
        )
        return with_changes(tolerant, snapshot.store.put(rules), change)

    def spread_caveats(self, snapshot: Snapshot, nodes: Sequence[str]) -> Iterator[Caveat]:
        skews = self.before.derive(Filters).skews
        for key in sorted({skew.key for pod in self.pods for skew in skews(pod)}):
            every = {node.labels[key] for node in snapshot.nodes if key in node.labels}
            kept = {snapshot.node_by_name[name].labels.get(key) for name in nodes} & every
            if len(kept) < len(every):
                yield Caveat(
                    "narrowed-spread",
                    f"The spread of `{self.name}` over `{key}` counts the reserved nodes alone, which are in "
                    f"{len(kept):,} of {counted(len(every), 'domain')}. Set `minDomains` to insist on more.",
                    Weight.DETAIL,
                )
