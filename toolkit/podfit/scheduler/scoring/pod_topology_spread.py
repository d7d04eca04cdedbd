"""PodTopologySpread: ScheduleAnyway constraints or, for a pod with no constraint at all, its profile's defaults."""

import math

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.profile import Spread, spread_of
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.pod_topology_spread import PodTopologySpread, honoured_taints
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import MAX_NODE_SCORE, FeasibleNodes, Scorer, Scoring
from podfit.workloads.schedulers import Schedulers

_HOST = "kubernetes.io/hostname"


class TopologySpreadScore(Scorer):
    name, column = "PodTopologySpread", "spread"

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        super().__init__(snapshot, scoring)
        self._known: dict[object, list[tuple[Spread, Mask]]] = {}

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        constraints = self._constraints(pod)
        if not constraints:
            return 0
        is_scored = self._labelled(pod, [spread for spread, _ in constraints])[feasible.nodes]
        nodes, result = feasible.nodes[is_scored], np.zeros_like(feasible.nodes)
        if len(nodes):
            crowding = sum(self._crowding(spread, counted, nodes, state) for spread, counted in constraints)
            raw = np.floor(np.add(crowding, 0.5)).astype(np.int64)
            lowest, highest = raw.min(), raw.max()
            result[is_scored] = (
                MAX_NODE_SCORE * (highest + lowest - raw) // highest if highest else MAX_NODE_SCORE
            )
        return result

    def _crowding(self, spread: Spread, counted: Mask, nodes: Ints, state: State) -> np.ndarray:
        """Returns one constraint's raw score. Pods weigh more among many domains, and a wide skew narrows gaps."""
        peers = self.snapshot.derive(PodTopologySpread).peers(spread.pods)
        on_node, key = state.tally(peers, self.census.each_node).counts, spread.topology_key
        if key == _HOST:
            counts, size = on_node[nodes], len(nodes)
        else:
            domains = self._with_blank_domain(key).domains
            counts = np.bincount(domains, on_node * counted).astype(np.int64)[domains[nodes]]
            size = int(np.count_nonzero(np.bincount(domains[nodes])))
        crowding = counts * math.log(size + 2) + (spread.max_skew - 1)
        return np.asarray(crowding * self.census.topology(key).covers[nodes])

    @cached_method
    def _with_blank_domain(self, key: str) -> Topology:
        return Topology(node.labels.get(key, "") for node in self.snapshot.nodes)

    def _labelled(self, pod: Pod, spreads: list[Spread]) -> Mask:
        """Returns the nodes that have every topology key. The built-in constraints accept any node."""
        mask = self.census.everywhere.covers
        is_listed = pod.profile.scheduler.args(self.name).defaulting_type == "List"
        for spread in spreads if is_listed or pod.profile.spec.topology_spread_constraints else ():
            mask = mask & self.census.topology(spread.topology_key).covers
        return mask

    def _constraints(self, pod: Pod) -> list[tuple[Spread, Mask]]:
        """Returns the pod's soft constraints, each with the nodes whose pods it counts."""
        key = (pod.profile, pod.owners)
        if key not in self._known:
            spreads = self._spreads(pod)
            self._known[key] = [(s, self._labelled(pod, spreads) & self._included(pod, s)) for s in spreads]
        return self._known[key]

    def _included(self, pod: Pod, spread: Spread) -> Mask:
        mask = self.census.everywhere.covers
        if spread.honours_affinity:
            mask = self.snapshot.derive(NodeAffinity).matching_own(pod)
        if spread.honours_taints:
            mask = mask & np.array([not honoured_taints(pod, node) for node in self.snapshot.nodes])
        return mask

    def _spreads(self, pod: Pod) -> list[Spread]:
        profile = pod.profile
        if written := profile.spec.topology_spread_constraints:
            soft = (each for each in written if each.when_unsatisfiable == "ScheduleAnyway")
            return [spread_of(each, profile.namespace, profile.labels) for each in soft]
        return list(self.snapshot.derive(Schedulers).default_spread(pod, profile.scheduler, "ScheduleAnyway"))
