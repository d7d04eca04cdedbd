"""Rules that Kubernetes does not have. Each implements the least that `Rule` asks, and declares no more."""

from functools import cached_property

from podfit.model.taints import barring
from podfit.rules import smt
from podfit.rules.rule import LocalRule, Obstacle, Rule

HUNGRY, CIRCUIT = "example.com/hungry", "example.com/circuit"


class _ForHungryPods(Rule):
    def concerns(self, pod):
        return HUNGRY in pod.profile.labels

    def signature(self, pod):
        return self.concerns(pod)

    @cached_property
    def _hungry(self):
        return self.census.by_profile("hungry pods", lambda profile: int(HUNGRY in profile.labels))


class PowerBudget(_ForHungryPods):
    """The nodes on one circuit feed two hungry pods between them. No object mentions the circuit's label."""

    name = "PowerBudget"

    def obstacles(self, pod, node, state):
        if state.tally(self._hungry, self.census.topology(CIRCUIT)).at(node.index) >= 2:
            yield Obstacle(self.name, "the circuit is full")

    def formula(self, turn, node):
        circuits = self.census.topology(CIRCUIT)
        return smt.at_most(turn.count(self._hungry, circuits, circuits.domain_of[node.index]), 1)


class OddNeighbour(_ForHungryPods):
    """The next node by name must bar the pod or run a hungry pod, but not both. Every change can help or harm."""

    name = "OddNeighbour"

    def obstacles(self, pod, node, state):
        neighbour, taints = self._neighbour(pod, node)
        is_busy = state.tally(self._hungry, self.census.each_node).at(neighbour) > 0
        if is_busy != state.lifted.issuperset(taints):
            yield Obstacle(self.name, "the next node does not suit it")

    def formula(self, turn, node):
        neighbour, taints = self._neighbour(turn.pod, node)
        is_busy = smt.positive(turn.count(self._hungry, self.census.each_node, neighbour))
        is_open = smt.all_of(map(turn.lifted, taints))
        return smt.all_of([smt.implies(is_busy, is_open), smt.implies(is_open, is_busy)])

    def _neighbour(self, pod, node):
        neighbour = self.snapshot.nodes[(node.index + 1) % len(self.snapshot.nodes)]
        return neighbour.index, barring(neighbour.taints, pod.profile.spec.tolerations)


class OwnCompany(_ForHungryPods, LocalRule):
    """A hungry pod needs a node with no other pod but hungry ones, so one small pod can close a large node."""

    name = "OwnCompany"

    @cached_property
    def _others(self):
        return self.census.by_profile("other pods", lambda profile: int(HUNGRY not in profile.labels))

    def obstacles(self, pod, node, state):
        if state.tally(self._others, self.census.each_node).at(node.index):
            yield Obstacle(self.name, "another kind of pod is there")

    def formula(self, turn, node):
        return smt.at_most(turn.count(self._others, self.census.each_node, node.index), 0)

    def watches(self, pod):
        return [self._others]
