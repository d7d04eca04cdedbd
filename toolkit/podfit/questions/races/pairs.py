"""Groups pairs of a pod and a feasible node by the facts that decide a race, so that each group is checked once."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podfit.model import api
from podfit.model.clock import tick
from podfit.model.groups import GroupSpec
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import NODE_EFFECTS, Taint
from podfit.questions.races.terms import Prebind, Situation
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.rules.taint_toleration import TaintToleration
from podfit.rules.volume_claims import class_name
from podfit.solve.core.problem import Problem
from podfit.solve.core.symmetry import node_classes

_FALLBACKS_TRIED = 4


class Pairs(NamedTuple):
    """Every pair of one of these pods and one of these nodes is in the same situation."""

    pods: Sequence[Pod]
    nodes: Mask
    situation: Situation


class Feasibility:
    """The nodes on which each waiting pod, taken alone, passes the filters now.

    A nomination holds room only if it can be kept, or if its pod is among the `awaited`.
    """

    def __init__(self, snapshot: Snapshot, pods: Sequence[Pod], awaited: Collection[str] = ()) -> None:
        snapshot = _as_scheduled(snapshot)
        pods = [snapshot.pods[pod.name] for pod in pods]
        self._snapshot, self._filters, self._asked = snapshot, snapshot.derive(Filters), set(pods)
        self._state = State(snapshot)
        alone = State(snapshot)
        alone.nominees.clear()
        self._viable = self._keep_feasible_nominations(alone, awaited)
        """The nominated pods that fit on their nodes."""
        self._firm = self._keep_feasible_nominations(self._state, awaited)
        """The nominated pods that fit on their nodes even beside the other nominees."""
        everyone = [pod for pod in snapshot.waiting if pod.state == "pending" or pod in self._asked]
        self._problem = Problem(self._state, everyone, tag=self._tag)
        self._fits: Mask = np.zeros(self._problem.most.shape, dtype=np.bool_)
        self._picks: Mask = np.zeros_like(self._fits)
        """For each class of pods, the nodes on which it is given devices."""
        self._conditional: Mask = np.zeros_like(self._fits)
        """For each class of pods, the nodes on which some of its devices have binding conditions."""
        for pod_class, pod in enumerate(self._problem.batch.pods):
            tick()
            self._try(pod_class, pod)

    @property
    def nominees(self) -> set[str]:
        """The pods whose nominations hold."""
        return {pod.name for pods in self._state.nominees.values() for pod in pods}

    def waiting_for_others(self, nodes: Mask) -> list[Pod]:
        """Returns the pods for which placing other pending pods might make one of these nodes feasible."""
        problem = self._problem
        closed = np.asarray(((problem.most > 0) & ~self._fits & nodes).any(axis=1))
        classes = (problem.classes[pod_class] for pod_class in problem.watched if closed[pod_class])
        return [pod for pods in classes for pod in pods if pod in self._asked and pod not in self._firm]

    def pairs(self, candidates: Mask, key: str, value: str) -> Iterator[Pairs]:
        """Yields the pairs, grouped by situation. `key` and `value` are those of the controller's taint."""
        nominated_to = np.zeros_like(candidates)
        nominated_to[[node for node, pods in self._state.nominees.items() if pods]] = True
        for pod_class, members in enumerate(self._problem.classes):
            tick()
            pods = [pod for pod in members if pod in self._asked and not pod.is_daemon]
            if not pods or not (self._fits[pod_class] & candidates).any():
                continue
            effects = frozenset(
                e for e in NODE_EFFECTS if pods[0].profile.overlooks(Taint("node", "", key, value, e))
            )
            own = np.zeros_like(candidates)
            own[[self._viable[pods[0]].index] if pods[0] in self._viable else []] = True
            traits = np.array(
                [
                    own,
                    nominated_to & ~own,
                    self._has_fallback(pod_class) & ~own,
                    self._picks[pod_class],
                    self._conditional[pod_class],
                ]
            )
            codes = np.where(self._fits[pod_class] & candidates, (1 << np.arange(len(traits))) @ traits, -1)
            for code in np.unique(codes[codes >= 0]):
                nodes = codes == code
                node = int(nodes.argmax())
                is_own, is_taken, has_fallback = traits[:3, node].tolist()
                situation = Situation(
                    prebind=self._prebind(pod_class, node),
                    nominee="this pod" if is_own else "another pod" if is_taken else "",
                    tolerated=effects,
                    has_fallback=has_fallback,
                )
                yield Pairs(pods, nodes, situation)

    def _keep_feasible_nominations(self, state: State, awaited: Collection[str]) -> dict[Pod, Node]:
        """Returns the nominations that pass the filters in this state, and withdraws the rest."""
        kept, lost = {}, []
        for index, pods in self._state.nominees.items():
            for pod in pods:
                tick()
                if self._filters.admit(pod, self._snapshot.nodes[index], state):
                    kept[pod] = self._snapshot.nodes[index]
                elif pod.name not in awaited:
                    lost.append((index, pod))
        for index, pod in lost:
            self._state.nominees[index].remove(pod)
        return kept

    def _tag(self, pod: Pod) -> Hashable:
        nomination = pod in self._viable, pod in self._firm
        return self._makes_volumes(pod), _has_preferences(pod), self._depends_on_other_nodes(pod), nomination

    def _try(self, pod_class: int, pod: Pod) -> None:
        fits, nodes = self._fits[pod_class], self._snapshot.nodes
        if pod in self._firm:
            # The scheduler tries the nominated node first, and then looks no further.
            groups = [[self._firm[pod].index]]
        else:
            possible = self._problem.most[pod_class] > 0
            if self._filters.has_exact_limits(pod):
                fits |= possible
                groups = [[node] for node, pods in self._state.nominees.items() if pods and possible[node]]
            else:
                groups = [members for members in self._node_classes.members if possible[members[0]]]
        for members in groups:
            tick()
            step = self._filters.admit(pod, nodes[members[0]], self._state)
            fits[members] = step is not None
            if step and step.picks:
                self._picks[pod_class, members] = True
                self._conditional[pod_class, members] = any(
                    p.device.source.binding_conditions for p in step.picks
                )
        if pod in self._viable:
            fits[self._viable[pod].index] = True

    @cached_property
    def _node_classes(self) -> Topology:
        devices = self._state.ledger.inventory.devices
        apart = {node for device in devices if device.source.binding_conditions for node in device.nodes}
        return node_classes(
            self._problem, [n.name if n.index in apart else None for n in self._snapshot.nodes]
        )

    def _has_fallback(self, pod_class: int) -> Mask:
        """Says for each node whether another, with no soft taint, has room for the pod wherever other pods go."""
        pod, reach = self._problem.classes[pod_class][0], self._reach
        fallbacks = self._fits[pod_class] & ~self._snapshot.derive(TaintToleration).discouraged(pod)
        others = self._problem.sizes - (np.arange(len(reach)) == pod_class)
        if _has_preferences(pod) or (others.any() and self._depends_on_other_nodes(pod)):
            return np.zeros(len(fallbacks), dtype=np.bool_)
        # Each competing pod can fill at most one of the fallback nodes.
        found: Mask = fallbacks.sum() - fallbacks > others[(reach & fallbacks).any(axis=1)].sum()
        if found.all():
            return found
        indexes = np.flatnonzero(fallbacks)
        for node in indexes[np.argsort(self._crowds[indexes], kind="stable")[:_FALLBACKS_TRIED]]:
            if self._fits_beside(pod, self._snapshot.nodes[node], np.flatnonzero(reach[:, node])):
                found |= np.arange(len(found)) != node
        return found

    def _depends_on_other_nodes(self, pod: Pod) -> bool:
        """Returns whether placing another pod on one node can make a different node infeasible for this pod."""
        return bool(self._filters.depends_on(pod))

    @cached_property
    def _reach(self) -> Mask:
        """For each class of pods, the nodes on which it might land at some turn."""
        is_settled = np.array([[pod in self._firm] for pod in self._problem.batch.pods])
        return np.where(is_settled, self._fits, self._problem.most > 0)

    @cached_property
    def _crowds(self) -> Ints:
        """For each node, how many waiting pods might land on it."""
        return np.asarray(self._problem.sizes @ self._reach)

    def _fits_beside(self, pod: Pod, node: Node, classes: Ints) -> bool:
        if self._crowds[node.index] > node.allocatable.get("pods", 0):
            return False
        state = self._state
        nominees = {index: list(pods) for index, pods in state.nominees.items()}
        try:
            for competitor in (
                other
                for pod_class in classes
                for other in self._problem.classes[pod_class]
                if other is not pod
            ):
                if (step := self._filters.admit(competitor, node, state)) is None:
                    return False
                state.take(step)
            return self._filters.admit(pod, node, state) is not None
        finally:
            while state.steps:
                state.undo()
            state.nominees = nominees

    def _prebind(self, pod_class: int, node: int) -> Prebind:
        pod = self._problem.classes[pod_class][0]
        if self._makes_volumes(pod):
            return "volumes"
        if self._conditional[pod_class, node]:
            return "device conditions"
        if any(spec.minimum > 1 or spec.min_parts > 1 for spec in pod.groups):
            return "gang"
        return "devices" if pod.claims or self._picks[pod_class, node] else ""

    def _makes_volumes(self, pod: Pod) -> bool:
        classes = self._snapshot.store.of(api.StorageClass)
        claims = filter(None, map(self._snapshot.volume_claims.get, pod.volumes))
        unbound = (classes.get(class_name(claim)) for claim in claims if not claim.spec.volume_name)
        return any(each and each.volume_binding_mode == "WaitForFirstConsumer" for each in unbound)


def _as_scheduled(snapshot: Snapshot) -> Snapshot:
    """Returns the snapshot in which a group that no scheduler enforces asks nothing: its pods are bound one by one."""

    def enforced(groups: Sequence[GroupSpec]) -> tuple[GroupSpec, ...]:
        loose = (spec if spec.enforced else GroupSpec(spec.name, spec.declared_by) for spec in groups)
        return tuple(loose) if any(spec.enforced for spec in groups) else ()

    members = {
        key: replace(pod, groups=enforced(pod.groups))
        for key, pod in snapshot.pods.items()
        if not all(spec.enforced for spec in pod.groups)
    }
    return replace(snapshot, pods={**snapshot.pods, **members}) if members else snapshot


def _has_preferences(pod: Pod) -> bool:
    """Returns whether the pod has soft affinity or spread, whose scores can outweigh that of a soft taint."""
    spec = pod.profile.spec
    parts = spec.affinity.node_affinity, spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    spreads = (each.when_unsatisfiable == "ScheduleAnyway" for each in spec.topology_spread_constraints)
    return any(part.preferred for part in parts) or any(spreads)
