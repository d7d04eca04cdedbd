"""InterPodAffinity: required pod affinity, and anti-affinity in both directions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.profile import AffinityTerm, PodQuery, Profile
from podfit.model.selectors import format_selector, selects
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.rules import smt
from podfit.rules.census import Census, Ints, Mask, Measure, Topology
from podfit.rules.exclusion import exclusion_limits
from podfit.rules.removal import Removal
from podfit.rules.rule import (
    Batch,
    Column,
    Elsewhere,
    Exclusion,
    Gathering,
    Limit,
    Obstacle,
    Rule,
    Turn,
)
from podfit.rules.state import State
from podfit.workloads.caveats.input import minor_release, older_release

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_FEW_TERMS = 8
_LAST_RELEASE_WITH_NEGATION_FAULT = 36


def describe(query: PodQuery) -> str:
    if query.selector is None:
        return "nothing (it has no labelSelector)"
    return f"`{format_selector(query.selector)}`" if query.selector else "any pod"


def place_name(key: str, node: Node) -> str:
    return "on the node" if key == "kubernetes.io/hostname" else f"in `{key}={node.labels.get(key)}`"


def _namespaces(query: PodQuery) -> str:
    if query.namespace_selector is not None:
        return "the selected namespaces"
    names = listed((f"`{name}`" for name in query.namespaces), joiner="or")
    return f"the namespace {names}"


def _namespace_caveats(census: Census, terms: Iterable[AffinityTerm]) -> Iterator[Caveat]:
    selectors = {term.pods.namespace_selector for term in terms if term.pods.namespace_selector}
    snapshot = census.snapshot
    if any(requirement.key != _NAMESPACE_NAME for selector in selectors for requirement in selector):
        lacking = {profile.namespace for profile in census.profiles} - snapshot.store.of(api.Namespace).keys()
        if lacking:
            yield (
                Caveat(
                    "missing-namespaces",
                    "Pod affinity selects namespaces by label, but the input has no Namespace "
                    f"{listed(sorted(lacking))}. Add the output of `kubectl get namespaces -o json`.",
                )
            )
    release = minor_release(snapshot) if any(selects(selector, {}) for selector in selectors) else None
    if release is not None and release <= _LAST_RELEASE_WITH_NEGATION_FAULT:
        yield older_release(
            release, "may take a namespaceSelector with only NotIn or DoesNotExist for every namespace"
        )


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
        self._measures: dict[tuple[AffinityTerm, bool], Measure] = {}
        self._settled: dict[Measure, Measure] = {}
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
        """kube-scheduler decides whether to run this filter before it adds the nominated pods."""
        return not _has_terms(pod) and not any(
            state.tally(*each).counts.any() for each in self._repellers(pod)
        )

    def _repellers(self, pod: Pod) -> Iterator[tuple[Measure, Topology]]:
        for _, _, rivals, topology in self._against(pod):
            if rivals not in self._settled:
                self._settled[rivals] = Measure(
                    rivals.name, rivals.weigh, rivals.resident, counts_nominees=False
                )
            yield self._settled[rivals], topology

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
        for pod_class, pod in enumerate(batch.pods):
            for term, _, measure, _ in self._against(pod):
                if measure not in weights:
                    weights[measure] = self.demand(batch, measure)
                if weights[measure]:
                    rivals[term.topology_key][pod_class].update(weights[measure])
        return rivals

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        for topology in {repulsion.topology for pod in batch.pods for repulsion in self._against(pod)}:
            yield topology.symmetry()

    node_signatures = node_symmetry

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        return _namespace_caveats(self.census, self._carriers)

    def _against(self, pod: Pod) -> list[_Repulsion]:
        profile = pod.profile
        if self.skips(profile):
            return []
        if profile not in self._by_profile:
            key = self.signature(pod)
            if key not in self._repulsions:
                terms = [(term, True) for term in profile.anti_affinity]
                terms += [(t, False) for t in self._carriers if self.snapshot.query_matches(t.pods, profile)]
                self._repulsions[key] = [
                    _Repulsion(term, own, self._rivals(term, own), self.census.topology(term.topology_key))
                    for term, own in terms
                ]
            self._by_profile[profile] = self._repulsions[key]
        return self._by_profile[profile]

    def _rivals(self, term: AffinityTerm, is_own: bool) -> Measure:
        if (term, is_own) not in self._measures:
            self._measures[term, is_own] = (
                self.census.matching(f"pods that match {describe(term.pods)}", [term.pods])
                if is_own
                else self.census.by_profile(
                    f"pods that repel {describe(term.pods)}",
                    lambda profile: int(term in profile.anti_affinity),
                    self._carriers[term],
                )
            )
        return self._measures[term, is_own]


class PodAffinity(Rule):
    """Only a pod that matches all of the terms counts. The first pod of a group that attracts itself is free."""

    name = "InterPodAffinity"
    ignores_names = True
    ignores_empty_nodes = True
    masks_suffice = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._measures: dict[tuple[AffinityTerm, ...], Measure] = {}

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.profile.affinity)

    def signature(self, pod: Pod) -> Hashable:
        return pod.profile.affinity, self.census.seen_as(pod.profile)

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        terms = pod.profile.affinity
        cause = f"its affinity to {' and '.join(dict.fromkeys(describe(t.pods) for t in terms))} is not met"
        matches = "matches" if len({term.pods for term in terms}) == 1 else "matches every term"
        for key, term in {term.topology_key: term for term in terms}.items():
            topology = self.census.topology(key)
            if key not in node.labels:
                yield Obstacle(
                    self.name, f"the label `{key}`, which its pod affinity needs, is missing", lasting=True
                )
            elif not state.tally(self._attractors(pod), topology).at(node.index) and not self._is_first(
                pod, state
            ):
                yield Obstacle(
                    self.name, cause, f"no pod of {_namespaces(term.pods)} {place_name(key, node)} {matches}"
                )

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        attractors, topologies = self._attractors(turn.pod), self.topologies(turn.pod)
        if not all(topology.covers[node.index] for topology in topologies):
            return False

        def is_first() -> smt.Bool:
            counts = (turn.count(attractors, t, domain) for t in topologies for domain in range(len(t.names)))
            return smt.at_most(
                turn.script.named(f"matching pods before {turn.pod.name}", smt.total(counts)), 0
            )

        met = smt.all_of(smt.positive(turn.count(attractors, t, t.domain_of[node.index])) for t in topologies)
        return smt.any_of([met, bool(attractors.weigh(turn.pod)) and turn.once(attractors, is_first)])

    def afterwards(self, last: Turn, node: Node) -> smt.Bool:
        attractors = self._attractors(last.pod)
        if self._is_first(last.pod, last.batch.start) and last.once(
            (attractors, "alone"), lambda: len(last.batch.weights(attractors)) == 1
        ):
            everywhere = last.count(attractors, self.census.everywhere, 0)
            already = last.batch.start.tally(attractors, self.census.everywhere).at(node.index)
            together = (last.count(attractors, t, t.domain_of[node.index]) for t in self.topologies(last.pod))
            return smt.all_of(smt.at_most(everywhere, smt.total([count, already])) for count in together)
        return self._is_first(last.pod, last.batch.start) or smt.all_of(
            smt.at_most(
                attractors.weigh(last.pod) + 1,
                last.count(attractors, topology, topology.domain_of[node.index]),
            )
            for topology in self.topologies(last.pod)
        )

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        attractors = self._attractors(pod)
        others = [
            pod_class for pod_class in batch.weights(attractors) if batch.classes[pod_class][0] is not pod
        ]
        # Replicas that only have each other can join no domain that the first of them could not.
        if not others:
            return self.open_now(pod, batch.start)
        return np.asarray(np.all([topology.covers for topology in self.topologies(pod)], axis=0))

    def open_now(self, pod: Pod, state: State) -> Mask:
        is_first = self._is_first(pod, state)
        masks = [
            topology.to_nodes(
                (state.tally(self._attractors(pod), topology).counts > 0) | is_first, outside=False
            )
            for topology in self.topologies(pod)
        ]
        return np.asarray(np.all(masks, axis=0))

    def followers(self, pod: Pod, state: State, copies: Ints) -> Ints | None:
        if not self._is_first(pod, state):
            return None
        return np.asarray(
            np.min([np.append(t.sums(copies), 0)[t.domains] for t in self.topologies(pod)], axis=0)
        )

    def limits(self, batch: Batch) -> Iterable[Limit]:
        """Replicas that only have each other all follow the first."""
        for pod_class, pod in enumerate(batch.pods):
            if self.concerns(pod) and list(batch.weights(self._attractors(pod))) == [pod_class]:
                reach = self.followers(pod, batch.start, batch.most[pod_class])
                if reach is not None:
                    yield Limit(
                        "pod affinity", {pod_class: 1}, np.arange(len(reach)), int(reach.max(initial=0))
                    )

    def gatherings(self, batch: Batch) -> Iterable[Gathering]:
        for attractors, pod in {
            self._attractors(pod): pod for pod in batch.pods if self.concerns(pod)
        }.items():
            classes = list(batch.weights(attractors))
            alike = all(
                batch.classes[pod_class][0].profile.affinity == pod.profile.affinity for pod_class in classes
            )
            if alike and self._is_first(pod, batch.start):
                yield from (Gathering(topology, classes) for topology in self.topologies(pod))

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return [self._attractors(pod)]

    counts_elsewhere = watches

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.ARRIVALS | Elsewhere.DEPARTURES

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        is_loosened = self.concerns(pod) and changes & self.depends_on(pod)
        return replace(pod.profile, affinity=()) if is_loosened else pod.profile

    def after_removal(self, removal: Removal) -> Iterable[smt.Bool]:
        for pod_class, pod in enumerate(removal.pods):
            if not self.concerns(pod):
                continue
            attractors, topologies = self._attractors(pod), self.topologies(pod)
            covered = np.flatnonzero(np.any([topology.covers for topology in topologies], axis=0)).tolist()
            own = attractors.weigh(pod)
            is_first = bool(own) and smt.at_most(removal.staying(attractors, covered), 0)
            is_first = removal.script.statement(f"{pod.name} may be the first", is_first)
            for topology in topologies:
                yield removal.only_within([pod_class], topology)
                for members, total in zip(
                    topology.members, removal.totals(attractors, topology), strict=True
                ):
                    is_met = smt.any_of([is_first, smt.at_most(own + 1, total)])
                    yield smt.implies(smt.positive(removal.arrivals([pod_class], members)), is_met)

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        return [each.symmetry() for each in {t for pod in batch.pods for t in self.topologies(pod)}]

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        for pod in filter(self.concerns, batch.pods):
            for topology in self.topologies(pod):
                yield topology.symmetry(batch.start.tally(self._attractors(pod), topology).counts)

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        return _namespace_caveats(self.census, [term for pod in pods for term in pod.profile.affinity])

    def _is_first(self, pod: Pod, state: State) -> bool:
        attractors = self._attractors(pod)
        return bool(attractors.weigh(pod)) and not any(
            state.tally(attractors, t).counts.any() for t in self.topologies(pod)
        )

    def topologies(self, pod: Pod) -> list[Topology]:
        return [self.census.topology(term.topology_key) for term in pod.profile.affinity]

    def _attractors(self, pod: Pod) -> Measure:
        terms = pod.profile.affinity
        if terms not in self._measures:
            name = f"pods that match {' and '.join(describe(term.pods) for term in terms)}"
            self._measures[terms] = self.census.matching(name, [term.pods for term in terms])
        return self._measures[terms]
