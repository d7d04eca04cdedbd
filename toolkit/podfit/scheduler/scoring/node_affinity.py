"""NodeAffinity: the weights of the preferred terms that a node meets."""

from functools import cache

from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Ints
from podfit.rules.node_affinity import selected_nodes
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import FeasibleNodes, Scorer, Scoring, scaled


class NodeAffinityScore(Scorer):
    name, column = "NodeAffinity", "node_affinity"

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        super().__init__(snapshot, scoring)
        self._met = cache(self._weights_met)

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        added = pod.profile.scheduler.args(self.name).added_affinity
        terms = pod.profile.spec.affinity.node_affinity.preferred + added.preferred
        return scaled(self._met(terms)[feasible.nodes]) if terms else 0

    def _weights_met(self, terms: tuple[api.PreferredNodes, ...]) -> Ints:
        met = self.census.zeros()
        for term in terms:
            met += term.weight * selected_nodes(self.census, api.NodeSelector((term.preference,)))
        return met
