"""NodeAffinity: the weights of the preferred terms that a node meets."""

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.node_affinity import selected_nodes
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import FeasibleNodes, Scorer, scaled


class NodeAffinityScore(Scorer):
    name, column = "NodeAffinity", "node_affinity"

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        added = pod.profile.scheduler.args(self.name).added_affinity
        terms = pod.profile.spec.affinity.node_affinity.preferred + added.preferred
        return scaled(self._weights_met(terms)[feasible.nodes]) if terms else 0

    @cached_method
    def _weights_met(self, terms: tuple[api.PreferredNodes, ...]) -> Ints:
        met = self.census.zeros()
        for term in terms:
            met += term.weight * selected_nodes(self.census, api.NodeSelector((term.preference,)))
        return met
