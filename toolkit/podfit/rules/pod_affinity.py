"""InterPodAffinity, its first half: required pod affinity."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat
from podfit.model.profile import AffinityTerm, PodQuery, Profile
from podfit.model.snapshot import Node, Pod
from podfit.model.words import quoted
from podfit.rules import smt
from podfit.rules.affinity_terms import describe, namespace_caveats, place_name
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Mask, Measure, Topology
from podfit.rules.conditions import Gathering, Limit
from podfit.rules.encoding import Turn
from podfit.rules.removal import Removal
from podfit.rules.rule import Column, Elsewhere, Obstacle, Rule
from podfit.rules.state import State


def _namespaces(query: PodQuery) -> str:
    if query.namespace_selector is not None:
        return "the selected namespaces"
    return f"the namespace {quoted(query.namespaces, joiner='or')}"


class PodAffinity(Rule):
    """Only a pod that matches all of the terms counts. The first pod of a group that attracts itself is free."""

    name = "InterPodAffinity"
    ignores_names = True
    ignores_empty_nodes = True
    masks_suffice = True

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

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if any(measure.weigh(rival) for measure in self.watches(pod)) else 0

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
        return namespace_caveats(self.census, [term for pod in pods for term in pod.profile.affinity])

    def _is_first(self, pod: Pod, state: State) -> bool:
        attractors = self._attractors(pod)
        return bool(attractors.weigh(pod)) and not any(
            state.tally(attractors, t).counts.any() for t in self.topologies(pod)
        )

    def topologies(self, pod: Pod) -> list[Topology]:
        return [self.census.topology(term.topology_key) for term in pod.profile.affinity]

    def _attractors(self, pod: Pod) -> Measure:
        return self._matching(pod.profile.affinity)

    @cached_method
    def _matching(self, terms: tuple[AffinityTerm, ...]) -> Measure:
        name = f"pods that match {' and '.join(describe(term.pods) for term in terms)}"
        return self.census.matching(name, [term.pods for term in terms])
