"""TaintToleration and NodeUnschedulable: a node's taints, and its cordon."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from podfit.model.snapshot import Node, Pod
from podfit.model.taints import tolerated
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.encoding import Turn
from podfit.rules.rule import Column, Obstacle, StaticRule
from podfit.rules.state import State


class TaintToleration(StaticRule):
    name = "TaintToleration"
    ignores_names = True

    def concerns(self, pod: Pod) -> bool:
        return self._any_tainted

    def signature(self, pod: Pod) -> Hashable:
        return pod.profile.spec.tolerations

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for taint in pod.profile.barred_by(node.taints):
            if taint in state.lifted:
                continue
            if taint.origin == "cordon":
                yield Obstacle("NodeUnschedulable", "the node is cordoned", taints=(taint,))
            else:
                yield Obstacle(self.name, f"the taint `{taint.spelling}` is not tolerated", taints=(taint,))

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        return smt.all_of(map(turn.lifted, turn.pod.profile.barred_by(node.taints)))

    def eligible(self, pod: Pod, state: State) -> Mask:
        key = pod.profile.spec.tolerations, pod.profile.scheduler.disabled_filters, state.lifted
        if key not in self._eligible:
            self._eligible[key] = self._passing(pod, state)
        return self._eligible[key].copy()

    def _passing(self, pod: Pod, state: State) -> Mask:
        mask = self.census.once_per_class(self._classes, lambda n: not pod.profile.barred_by(n.taints))
        for taint in state.lifted:
            if taint.origin in ("node", "cordon") and (node := self.snapshot.node_by_name.get(taint.target)):
                mask[node.index] = self.passes(pod, node, state)
        return mask

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        yield [
            None if batch.switchable.isdisjoint(node.taints) else node.index for node in self.snapshot.nodes
        ]

    def has_preference(self, pod: Pod) -> bool:
        return self._any_discouraging and self.name in pod.profile.scheduler.weights

    def preference_costs(self, pod: Pod, batch: Batch) -> Ints:
        return self.discouraged(pod).astype(int)

    def discouraged(self, pod: Pod) -> Mask:
        """Returns the nodes with a PreferNoSchedule taint that the pod does not tolerate."""
        tolerations = pod.profile.spec.tolerations
        return self.census.once_per_class(
            self._classes,
            lambda node: any(
                t.effect == "PreferNoSchedule" and not tolerated(tolerations, t) for t in node.taints
            ),
        )

    @cached_property
    def _eligible(self) -> dict[Hashable, Mask]:
        return {}

    @cached_property
    def _any_tainted(self) -> bool:
        return any(node.taints for node in self.snapshot.nodes)

    @cached_property
    def _any_discouraging(self) -> bool:
        return any(t.effect == "PreferNoSchedule" for node in self.snapshot.nodes for t in node.taints)

    @cached_property
    def _classes(self) -> Topology:
        return Topology(tuple(taint.spelling for taint in node.taints) for node in self.snapshot.nodes)
