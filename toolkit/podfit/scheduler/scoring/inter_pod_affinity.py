"""InterPodAffinity: the pod's preferences about other pods, and theirs about it."""

from collections import Counter, defaultdict

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.profile import AffinityTerm, PodQuery, Profile, affinity_term
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Ints, Measure, Topology
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import MAX_NODE_SCORE, FeasibleNodes, Scorer, Scoring


class InterPodAffinityScore(Scorer):
    name, column = "InterPodAffinity", "pod_affinity"

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        super().__init__(snapshot, scoring)
        self._carriers: dict[tuple[AffinityTerm, bool], Counter[Profile]] = defaultdict(Counter)
        """The weights of each term among the pods, by the term and by whether it is required."""
        for profile in self.census.profiles:
            for each in profile.spec.affinity.pod_affinity.required:
                self._carriers[affinity_term(each, profile.namespace, profile.labels), True][profile] += 1
            for term, weight in _preferences(profile):
                self._carriers[term, False][profile] += weight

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

    @cached_method
    def _weighted_terms(self, profile: Profile) -> list[tuple[int, Measure, Topology]]:
        own = [(weight, self._matching(term.pods), term) for term, weight in _preferences(profile)]
        args = profile.scheduler.args(self.name)
        if args.ignore_preferred_terms_of_existing_pods and not own:
            return []
        theirs = [
            (args.hard_pod_affinity_weight if is_required else 1, self._carrying(term, is_required), term)
            for term, is_required in self._carriers
            if self.snapshot.query_matches(term.pods, profile)
        ]
        return [(n, measure, self.census.topology(term.topology_key)) for n, measure, term in own + theirs]

    @cached_method
    def _matching(self, query: PodQuery) -> Measure:
        return self.census.matching("pods that a preference is about", [query])

    @cached_method
    def _carrying(self, term: AffinityTerm, is_required: bool) -> Measure:
        weights = self._carriers[term, is_required]
        return self.census.by_profile("weights of other pods' terms", weights.__getitem__, weights)


def _preferences(profile: Profile) -> list[tuple[AffinityTerm, int]]:
    affinity = profile.spec.affinity
    return [
        (affinity_term(each.pod_affinity_term, profile.namespace, profile.labels), sign * each.weight)
        for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity))
        for each in terms.preferred
    ]
