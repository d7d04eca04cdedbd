"""Every rule, run together as kube-scheduler runs them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from podfit.devices.ledger import Pick
from podfit.devices.needs import Need
from podfit.model.caveats import Caveat
from podfit.model.clock import tick
from podfit.model.profile import Profile
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint
from podfit.model.words import quoted
from podfit.rules.census import Mask, Measure, Topology
from podfit.rules.conditions import Skew
from podfit.rules.dynamic_resources.formula import DeviceFormula
from podfit.rules.dynamic_resources.rule import DynamicResources
from podfit.rules.encoding import Unit, Variables
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.node_ports import NodePorts
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.node_volume_limits import NodeVolumeLimits
from podfit.rules.pod_affinity import PodAffinity
from podfit.rules.pod_anti_affinity import PodAntiAffinity
from podfit.rules.pod_groups import PodGroups
from podfit.rules.pod_topology_spread import PodTopologySpread
from podfit.rules.queue_quota.rule import QueueQuota
from podfit.rules.removal import Removal
from podfit.rules.rule import Elsewhere, Obstacle, Rule
from podfit.rules.scheduler_caveats import filter_caveats
from podfit.rules.smt import Bool
from podfit.rules.state import State, Step
from podfit.rules.taint_toleration import TaintToleration
from podfit.rules.volume_binding import VolumeBinding
from podfit.rules.volume_restrictions import VolumeRestrictions

RULES: tuple[type[Rule], ...] = (
    QueueQuota,
    NodeAffinity,
    TaintToleration,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    PodAntiAffinity,
    DynamicResources,
    # Last, because their limits build on the room that the others leave.
    PodGroups,
    PodAffinity,
    PodTopologySpread,
)


@dataclass(frozen=True, eq=False)
class _Relaxed(Snapshot):
    without: frozenset[type[Rule]] = frozenset()


class Filters:
    """Searches ask this class, and name no rule. Get it with `snapshot.derive(Filters)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        without = snapshot.without if isinstance(snapshot, _Relaxed) else ()
        self.rules = [snapshot.derive(rule) for rule in RULES if rule not in without]
        self.is_partial = bool(without)
        """Whether the snapshot is a relaxation that leaves whole rules out."""
        self.devices = snapshot.derive(DynamicResources)
        self.groups = snapshot.derive(PodGroups)
        self._concerning: dict[Hashable, list[Rule]] = {}
        self._errors: dict[Hashable, Obstacle | None] = {}
        self._classes: dict[Hashable, int] = {}
        self._class_of: dict[Hashable, int] = {}

    def class_of(self, pod: Pod) -> int:
        """Returns a number that two pods share if no rule can tell them apart."""
        key = pod if pod.volumes or pod.claims else (pod.profile, pod.nominated, pod.state, pod.groups)
        if key not in self._class_of:
            nominated = (
                pod.state == "pending" and pod.nominated in self.snapshot.node_by_name and pod.nominated
            )
            scheduler = pod.profile.scheduler.name
            signature = (
                pod.profile.priority,
                nominated,
                scheduler,
                *(rule.signature(pod) for rule in self.rules),
            )
            self._class_of[key] = self._classes.setdefault(signature, len(self._classes))
        return self._class_of[key]

    def resident_class_of(self, pod: Pod) -> int:
        """Returns a number that two running pods share if every rule counts them alike."""
        key = ("resident", pod if pod.volumes or pod.claims else (pod.profile, pod.state, pod.groups))
        if key not in self._class_of:
            signature = tuple(rule.resident_signature(pod) for rule in self.rules)
            self._class_of[key] = self._classes.setdefault(signature, len(self._classes))
        return self._class_of[key]

    def concerning(self, pod: Pod) -> list[Rule]:
        pod_class = self.class_of(pod)
        if pod_class not in self._concerning:
            self._concerning[pod_class] = [rule for rule in self.rules if rule.concerns(pod)]
        return self._concerning[pod_class]

    def allocates(self, pod: Pod) -> bool:
        """Says whether a step of this pod may have picks."""
        return any(rule.allocates for rule in self.concerning(pod))

    def allocation_formula(self, variables: Variables, units: Sequence[Unit]) -> DeviceFormula:
        """Adds the choice of these units' picks to the exact encoding."""
        return DeviceFormula(self.devices, variables, units)

    def depends_on(self, pod: Pod) -> Elsewhere:
        """Returns the changes to other nodes that can alter whether the pod passes on one node."""
        changes = Elsewhere.NOTHING
        for rule in self.concerning(pod):
            changes |= rule.depends_on(pod)
        return changes

    def counts_elsewhere(self, pod: Pod) -> list[Measure]:
        return [measure for rule in self.concerning(pod) for measure in rule.counts_elsewhere(pod)]

    def displaces(self, rival: Pod, pod: Pod) -> float:
        """Returns the most pods like `pod` whose room on a node one `rival` can take."""
        if self.class_of(rival) == self.class_of(pod):
            return 1
        return max((rule.displaces(rival, pod) for rule in self.concerning(pod)), default=0)

    def taints_read(self, pod: Pod) -> Iterator[Sequence[Taint]]:
        """Yields what `Rule.taints_read` does for every rule. The pod need not be one of the snapshot's."""
        return (taints for rule in self.rules if rule.concerns(pod) for taints in rule.taints_read(pod))

    def topologies(self, pod: Pod) -> list[Topology]:
        """Returns the groupings of nodes that the pod's own constraints count in, but for those of single nodes."""
        found = (topology for rule in self.concerning(pod) for topology in rule.topologies(pod))
        return [topology for topology in dict.fromkeys(found) if not topology.is_per_node]

    def skews(self, pod: Pod) -> list[Skew]:
        return [skew for rule in self.concerning(pod) for skew in rule.skews(pod)]

    def eligible(self, pod: Pod, state: State) -> Mask:
        """Returns the nodes that labels, taints and volumes leave open to the pod, whichever pods come or go."""
        eligible = np.ones(len(self.snapshot.nodes), dtype=np.bool_)
        for rule in self.concerning(pod):
            if (mask := rule.eligible(pod, state)) is not None:
                eligible &= mask
        return eligible

    def has_exact_limits(self, pod: Pod) -> bool:
        """Says whether a problem's `most` and `rooms` decide where the pod fits, nominations aside."""
        return all(rule.has_exact_limits(pod) for rule in self.concerning(pod))

    def after_removal(self, removal: Removal) -> Iterator[Bool]:
        return (condition for rule in self.rules for condition in rule.after_removal(removal))

    def relaxed(self, snapshot: Snapshot, changes: Callable[[Pod], Elsewhere]) -> Snapshot:
        """Returns the snapshot without the constraints that each pod's `changes` could loosen, and without groups.

        The snapshot must have the nodes of this one. Pods keep their keys, and the result serves only for bounds.
        """
        profiles: dict[Hashable, Profile] = {}
        without: set[type[Rule]] = set()

        def relax(pod: Pod) -> Pod:
            key = (pod.profile, change := changes(pod), bool(pod.nominated))
            if key not in profiles:
                tick()
                loose = pod
                for rule in self.rules:
                    if (profile := rule.relaxed(loose, change)) is None:
                        without.add(type(rule))
                    elif profile is not loose.profile:
                        loose = replace(loose, profile=profile)
                profiles[key] = loose.profile
            is_same = profiles[key] is pod.profile and not pod.groups
            return pod if is_same else replace(pod, profile=profiles[key], groups=())

        pods = {key: relax(pod) for key, pod in snapshot.pods.items()}
        if not without and pods == snapshot.pods:
            return snapshot
        claims = snapshot.claims, snapshot.volume_claims
        return _Relaxed(snapshot.store, snapshot.nodes, pods, *claims, snapshot.gaps, frozenset(without))

    def may_abort(self, pod: Pod) -> bool:
        """Says whether some node could make kube-scheduler give up on the pod with an error."""
        return self.devices.may_abort(pod)

    def device_needs(self, pod: Pod) -> list[Need]:
        return [want.need for want in self.devices.every_want(pod)]

    def admit(
        self,
        pod: Pod,
        node: Node,
        state: State,
        picks: Sequence[Pick] | None = None,
        *,
        reserved: Collection[Hashable] | None = None,
    ) -> Step | None:
        """Returns the step if the pod passes every filter on the node now.

        Without `picks`, devices are first fit, among those that are `reserved` for each request if any are given.
        """
        rules = self.concerning(pod)
        if not self._passes_but_for_devices(pod, node, state, rules):
            return None
        if self.devices not in rules:
            return None if picks else Step(pod, node)
        if self.error(pod) or not self.devices.can_use_claims(pod, node, state):
            return None
        allocator = self.devices.allocator(pod, node, state, reserved)
        if picks is not None:
            return Step(pod, node, tuple(picks)) if allocator.accepts(picks) else None
        found = allocator.first_fit()
        return None if found is None else Step(pod, node, found)

    def _passes_but_for_devices(self, pod: Pod, node: Node, state: State, rules: Sequence[Rule]) -> bool:
        """Tests twice where pods are nominated: they may take room, but nothing may count on their coming."""
        for rule in rules:
            if not (rule is self.devices or rule.passes(pod, node, state)):
                return False
        if not (ahead := state.nominees and nominees_ahead(pod, node, state)):
            return True
        with _counting(ahead, node, state):
            return all(rule is self.devices or rule.passes(pod, node, state) for rule in rules)

    def obstacles(self, pod: Pod, node: Node, state: State) -> list[Obstacle]:
        """Lists every reason why `admit` says no."""
        rules = self.concerning(pod)
        found = [obstacle for rule in rules for obstacle in rule.obstacles(pod, node, state)]
        if ahead := nominees_ahead(pod, node, state):
            causes = {obstacle.cause for obstacle in found}
            names = quoted((nominee.name for nominee in ahead), most=3)
            with _counting(ahead, node, state):
                more = [
                    o for rule in rules if rule is not self.devices for o in rule.obstacles(pod, node, state)
                ]
            found += [
                o._replace(cause=f"counting the nominated {names}, {o.cause}")
                for o in more
                if o.cause not in causes
            ]
        error = self.error(pod) if self.devices in rules else None
        return [error, *found] if error else found

    def obstacles_by_node(self, pod: Pod, state: State) -> Iterator[tuple[Node, list[Obstacle]]]:
        """Yields each node with its `obstacles`. A rule is not asked about the nodes that its masks clear."""
        tick()
        masks = [(rule, rule.clear_nodes(pod, state).tolist()) for rule in self.concerning(pod)]
        has_error = self.devices in self.concerning(pod) and self.error(pod)
        for index, node in enumerate(self.snapshot.nodes):
            if has_error or index in state.nominees:
                tick()
                yield node, self.obstacles(pod, node, state)
            elif rules := [rule for rule, is_clear in masks if not is_clear[index]]:
                tick()
                yield node, [obstacle for rule in rules for obstacle in rule.obstacles(pod, node, state)]
            else:
                yield node, []

    def error(self, pod: Pod) -> Obstacle | None:
        """Returns the error, if any, that stops kube-scheduler from placing the pod at all in the snapshot as it is."""
        pod_class = self.class_of(pod)
        if pod_class not in self._errors:
            self._errors[pod_class] = next(self._errors_on_nodes(pod), None) if self.may_abort(pod) else None
        return self._errors[pod_class]

    def _errors_on_nodes(self, pod: Pod) -> Iterator[Obstacle]:
        state, rules = State(self.snapshot), self.concerning(pod)
        for node in self.snapshot.nodes:
            reached = self._passes_but_for_devices(pod, node, state, rules) and self.devices.can_use_claims(
                pod, node, state
            )
            if reached and (error := self.devices.error(pod, node, state)):
                yield error._replace(
                    cause=f"kube-scheduler stops with an error at `{node.name}`", detail=error.cause
                )

    def first_step(self, pod: Pod, state: State) -> Step | None:
        """Returns a step onto the first node that admits the pod."""
        for node in self.snapshot.nodes:
            tick()
            if step := self.admit(pod, node, state):
                return step
        return None

    def replay(self, steps: Iterable[Step], state: State) -> Step | None:
        """Takes the steps in order, each through the plain tests. Gives the first that fails, untaken.

        Whether the groups have started is a test of the whole plan: see `groups.unstarted`.
        """
        for step in steps:
            if step.node is None:
                allowed = self.first_step(step.pod, state) is None
            else:
                allowed = self.admit(step.pod, step.node, state, step.picks) is not None
            if not allowed:
                return step
            state.take(step)
        return None

    def caveats(self, pods: Iterable[Pod]) -> list[Caveat]:
        samples = list(
            {(pod.workload or pod.name, pod.volumes, self.class_of(pod)): pod for pod in pods}.values()
        )
        found = (
            c for rule in self.rules for c in rule.caveats([p for p in samples if rule in self.concerning(p)])
        )
        return list(dict.fromkeys([*found, *filter_caveats(self.snapshot, samples)]))


def nominees_ahead(pod: Pod, node: Node, state: State) -> list[Pod]:
    """Returns the other pods whose nominations to the node hold room against this one."""
    nominees = state.nominees.get(node.index, ())
    return [
        other for other in nominees if other is not pod and other.profile.priority >= pod.profile.priority
    ]


@contextmanager
def _counting(nominees: Sequence[Pod], node: Node, state: State) -> Iterator[None]:
    for nominee in nominees:
        state.shift(nominee, node.index, +1, is_nominee=True)
    try:
        yield
    finally:
        for nominee in reversed(nominees):
            state.shift(nominee, node.index, -1, is_nominee=True)
