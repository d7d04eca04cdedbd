"""InterPodAffinity, its second half: required anti-affinity, in both directions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat
from podfit.model.clock import paced
from podfit.model.profile import AffinityTerm, Profile
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted, verb
from podfit.rules import smt
from podfit.rules.affinity_terms import describe, namespace_caveats, place_name
from podfit.rules.batch import Batch
from podfit.rules.census import Mask, Measure, Topology
from podfit.rules.conditions import Exclusion, Limit
from podfit.rules.encoding import Turn
from podfit.rules.exclusion import exclusion_limits
from podfit.rules.removal import Removal
from podfit.rules.rule import Column, Elsewhere, Obstacle, Rule
from podfit.rules.state import State

_FEW_TERMS = 8


def _has_terms(pod: Pod) -> bool:
    return bool(pod.profile.affinity or pod.profile.anti_affinity)


def _union(measures: Sequence[Measure]) -> Measure:
    """Returns a measure that is positive wherever any of these is. They must weigh pods by their profiles."""
    known: dict[Profile, int] = {}

    def weigh(pod: Pod) -> int:
        if pod.profile not in known:
            known[pod.profile] = int(any(measure.weigh(pod) for measure in measures))
        return known[pod.profile]

    return Measure("rivals", weigh, np.sum([measure.resident for measure in measures], axis=0))


class _Repulsion(NamedTuple):
    term: AffinityTerm
    is_own: bool
    rivals: Measure
    topology: Topology


class PodAntiAffinity(Rule):
    name = "InterPodAffinity"
    ignores_names = True
    ignores_empty_nodes = True
    masks_suffice = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._carriers: dict[AffinityTerm, set[Profile]] = defaultdict(set)
        for profile in self.census.profiles:
            for term in profile.anti_affinity:
                self._carriers[term].add(profile)
        self._repulsions: dict[Hashable, list[_Repulsion]] = {}
        self._unions: dict[int, list[tuple[Measure, Topology]]] = {}
        self._by_profile: dict[Profile, list[_Repulsion]] = {}

    def concerns(self, pod: Pod) -> bool:
        return bool(self._carriers and self._against(pod))

    def signature(self, pod: Pod) -> Hashable:
        return pod.profile.anti_affinity, self.census.seen_as(pod.profile)

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        if len(self._against(pod)) > _FEW_TERMS and not any(
            state.tally(*each).at(node.index) for each in self._merged(pod)
        ):
            return
        said = set()
        for term, is_own, rivals, topology in self._against(pod):
            count = state.tally(rivals, topology).at(node.index)
            if count and term not in said and not self._is_skipped(pod, state):
                said.add(term)
                pods, place = counted(count, "pod"), place_name(term.topology_key, node)
                whose = "its" if is_own else "another pod's"
                does = (
                    verb(count, "matches", "match") if is_own else f"{verb(count, 'has', 'have')} that rule"
                )
                detail = f"{pods} {place} {does}"
                yield Obstacle(
                    self.name, f"{whose} anti-affinity to {describe(term.pods)} keeps it out", detail
                )

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        clear = smt.all_of(
            smt.at_most(turn.count(rivals, topology, domain), 0)
            for _, _, rivals, topology in self._against(turn.pod)
            if (domain := topology.domain_of[node.index]) >= 0
        )
        if _has_terms(turn.pod) or not turn.batch.start.nominees.get(node.index):
            return clear
        counts = (turn.count(m, t, d) for m, t in self._repellers(turn.pod) for d in range(len(t.names)))
        return smt.any_of([clear, smt.at_most(smt.total(counts), 0)])

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.DEPARTURES if self.counts_elsewhere(pod) else Elsewhere.NOTHING

    def counts_elsewhere(self, pod: Pod) -> Sequence[Measure]:
        # Whether a nominee's anti-affinity is tested at all depends on pods anywhere.
        return [r.rivals for r in self._against(pod) if self._nominees_repel or not r.topology.is_per_node]

    @cached_property
    def _nominees_repel(self) -> bool:
        return any(pod.nominated and pod.profile.anti_affinity for pod in self.snapshot.pending)

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if any(each.rivals.weigh(rival) for each in self._against(pod)) else 0

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return self.order_among_profiles

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        terms = pod.profile.anti_affinity
        if not terms or Elsewhere.DEPARTURES not in changes:
            return pod.profile
        local = (term for term in terms if self.census.topology(term.topology_key).is_per_node)
        return replace(pod.profile, anti_affinity=() if pod.nominated else tuple(local))

    def after_removal(self, removal: Removal) -> Iterable[smt.Bool]:
        totals = cache(removal.totals)
        for pod_class, pod in enumerate(() if self.order_among_profiles else removal.pods):
            for _, _, rivals, topology in self._against(pod):
                if not topology.is_per_node:
                    for members, total in zip(topology.members, totals(rivals, topology), strict=True):
                        is_there = smt.positive(removal.arrivals([pod_class], members))
                        yield smt.implies(is_there, smt.at_most(total, rivals.weigh(pod)))

    def topologies(self, pod: Pod) -> Sequence[Topology]:
        return [self.census.topology(term.topology_key) for term in pod.profile.anti_affinity]

    def _is_skipped(self, pod: Pod, state: State) -> bool:
        """Whether kube-scheduler skips this filter, which it decides before it adds the nominated pods."""
        return not _has_terms(pod) and not any(
            state.tally(*each).counts.any() for each in self._repellers(pod)
        )

    def _repellers(self, pod: Pod) -> Iterator[tuple[Measure, Topology]]:
        return ((self._without_nominees(each.rivals), each.topology) for each in self._against(pod))

    @cached_method
    def _without_nominees(self, rivals: Measure) -> Measure:
        return Measure(rivals.name, rivals.weigh, rivals.resident, counts_nominees=False)

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        return self.open_now(pod, batch.start)

    def open_now(self, pod: Pod, state: State) -> Mask:
        mask = np.ones(len(self.snapshot.nodes), dtype=np.bool_)
        for rivals, topology in self._merged(pod):
            mask &= topology.to_nodes(state.tally(rivals, topology).counts == 0, outside=True)
        return mask

    def _merged(self, pod: Pod) -> list[tuple[Measure, Topology]]:
        """Returns the pod's rivals. Many terms, as among jobs that each keep a rack, get one measure a topology."""
        against = self._against(pod)
        if len(against) <= _FEW_TERMS:
            return [(each.rivals, each.topology) for each in against]
        if id(against) not in self._unions:
            self._unions[id(against)] = [
                (_union([each.rivals for each in against if each.topology is topology]), topology)
                for topology in dict.fromkeys(each.topology for each in against)
            ]
        return self._unions[id(against)]

    def limits(self, batch: Batch) -> Iterable[Limit]:
        for key, graph in self._rivalries(batch).items():
            yield from exclusion_limits(f"anti-affinity by {key}", graph, self.census.topology(key), batch)

    def exclusions(self, batch: Batch) -> Iterable[Exclusion]:
        return [Exclusion(self.census.topology(key), graph) for key, graph in self._rivalries(batch).items()]

    def _rivalries(self, batch: Batch) -> dict[str, dict[int, set[int]]]:
        """Returns each class's rivals, by topology key."""
        rivals: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        weights: dict[Measure, dict[int, int]] = {}
        for pod_class, pod in enumerate(paced(batch.pods)):
            for term in () if self.skips(pod.profile) else pod.profile.anti_affinity:
                if (measure := self._rivals(term, True)) not in weights:
                    weights[measure] = self.demand(batch, measure)
                for other in weights[measure]:
                    rivals[term.topology_key][pod_class].add(other)
                    rivals[term.topology_key][other].add(pod_class)
        return rivals

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        for topology in {repulsion.topology for pod in batch.pods for repulsion in self._against(pod)}:
            yield topology.symmetry()

    node_signatures = node_symmetry

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        return namespace_caveats(self.census, self._carriers)

    def _against(self, pod: Pod) -> list[_Repulsion]:
        profile = pod.profile
        if self.skips(profile):
            return []
        if profile not in self._by_profile:
            key = self.signature(pod)
            if key not in self._repulsions:
                terms = [(term, True) for term in profile.anti_affinity]
                terms += [(t, False) for t in self._terms_matching(profile)]
                self._repulsions[key] = [
                    _Repulsion(term, own, self._rivals(term, own), self.census.topology(term.topology_key))
                    for term, own in terms
                ]
            self._by_profile[profile] = self._repulsions[key]
        return self._by_profile[profile]

    def _terms_matching(self, profile: Profile) -> list[AffinityTerm]:
        filed = (self._terms_by_label.get(label, ()) for label in (None, *profile.labels.items()))
        terms = (term for _, term in sorted(entry for entries in filed for entry in entries))
        return [term for term in terms if self.snapshot.query_matches(term.pods, profile)]

    @cached_property
    def _terms_by_label(self) -> dict[tuple[str, str] | None, list[tuple[int, AffinityTerm]]]:
        """Each term with its number, under the labels of which a match needs one. None stands for any pod."""
        index = defaultdict(list)
        for number, term in enumerate(self._carriers):
            listing = next((each for each in term.pods.selector or () if each.operator == "In"), None)
            for label in {(listing.key, value) for value in listing.values} if listing else [None]:
                index[label].append((number, term))
        return dict(index)

    @cached_method
    def _rivals(self, term: AffinityTerm, is_own: bool) -> Measure:
        if is_own:
            return self.census.matching(f"pods that match {describe(term.pods)}", [term.pods])
        name = f"pods that repel {describe(term.pods)}"
        return self.census.by_profile(
            name, lambda profile: int(term in profile.anti_affinity), self._carriers[term]
        )
