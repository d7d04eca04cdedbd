"""InterPodAffinity: the pod's preferences about other pods, and theirs about it."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from podfit.model.profile import AffinityTerm, PodQuery, Profile, affinity_term
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Ints, Measure, Topology
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import MAX_NODE_SCORE, FeasibleNodes, Scorer, Scoring

_HARD_AFFINITY_WEIGHT = 1
"""The weight with which a pod's required affinity attracts the pods that it matches."""


class InterPodAffinityScore(Scorer):
    name, column, weight = "InterPodAffinity", "pod_affinity", 2

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        super().__init__(snapshot, scoring)
        self._carriers: dict[AffinityTerm, Counter[Profile]] = defaultdict(Counter)
        for profile in self.census.profiles:
            hard = [(term, _HARD_AFFINITY_WEIGHT) for term in profile.affinity]
            for term, weight in hard + _preferences(profile):
                self._carriers[term][profile] += weight
        self._weighted_terms = cache(self._find_weighted_terms)
        self._matching = cache(self._count_matching)
        self._carrying = cache(self._count_carrying)

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        raw = np.zeros_like(feasible.nodes)
        for weight, measure, topology in self._weighted_terms(pod.profile):
            raw += (
                weight * np.append(state.tally(measure, topology).counts, 0)[topology.domains[feasible.nodes]]
            )
        lowest, highest = raw.min(), raw.max()
        if lowest == highest:
            return 0
        return np.asarray(MAX_NODE_SCORE * ((raw - lowest) / (highest - lowest)), dtype=np.int64)

    def _find_weighted_terms(self, profile: Profile) -> list[tuple[int, Measure, Topology]]:
        own = [(weight, self._matching(term.pods), term) for term, weight in _preferences(profile)]
        theirs = [
            (1, self._carrying(term), term)
            for term in self._carriers
            if self.snapshot.query_matches(term.pods, profile)
        ]
        return [(n, measure, self.census.topology(term.topology_key)) for n, measure, term in own + theirs]

    def _count_matching(self, query: PodQuery) -> Measure:
        return self.census.matching("pods that a preference is about", [query])

    def _count_carrying(self, term: AffinityTerm) -> Measure:
        weights = self._carriers[term]
        return self.census.by_profile("weights of other pods' terms", weights.__getitem__, weights)


def _preferences(profile: Profile) -> list[tuple[AffinityTerm, int]]:
    affinity = profile.spec.affinity
    return [
        (affinity_term(each.pod_affinity_term, profile.namespace, profile.labels), sign * each.weight)
        for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity))
        for each in terms.preferred
    ]
