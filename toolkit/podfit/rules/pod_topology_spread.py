"""PodTopologySpread: the DoNotSchedule constraints."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf
from operator import or_
from typing import NamedTuple

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.profile import PodQuery, Profile, Spread
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring, is_cordon
from podfit.model.words import counted
from podfit.rules import smt
from podfit.rules.affinity_terms import describe, place_name
from podfit.rules.batch import Batch
from podfit.rules.census import Mask, Measure, Topology
from podfit.rules.conditions import Balance, Limit, Skew, domain_limits
from podfit.rules.encoding import Turn
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.removal import Removal
from podfit.rules.rule import Column, Elsewhere, Obstacle, Rule
from podfit.rules.state import State

_NOT_A_DOMAIN = 10**9
_ANY_SKEW = 10**6


class _Bound(NamedTuple):
    """A constraint, bound to the nodes that count for one pod."""

    spread: Spread
    peers: Measure
    topology: Topology
    own: int
    """1 where the pod matches its own selector."""
    may_stray: bool
    """Whether the pod's scheduler skips a test that the constraint honours, so it may go where it does not count."""

    def domain_of(self, node: Node) -> int:
        """Returns the domain whose count decides on this node, or -1 if there is none."""
        if self.may_stray:
            return self.topology.numbers.get(node.labels.get(self.spread.topology_key), -1)
        return self.topology.domain_of[node.index]

    @property
    def has_enough_domains(self) -> bool:
        return len(self.topology.names) >= self.spread.min_domains

    def floor(self, state: State) -> int:
        return state.tally(self.peers, self.topology).least() if self.has_enough_domains else 0


class PodTopologySpread(Rule):
    name = "PodTopologySpread"
    ignores_names = True
    masks_suffice = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._affinity = snapshot.derive(NodeAffinity)
        self._topologies: dict[Hashable, Topology] = {}
        self._bounds: dict[tuple[Profile, frozenset[Taint]], list[_Bound]] = {}

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.profile.spread)

    def signature(self, pod: Pod) -> Hashable:
        return pod.profile.spread, self.census.seen_as(pod.profile)

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for bound in self._bound(pod, state.lifted):
            key, topology = bound.spread.topology_key, bound.topology
            profile = bound.spread.default_of and f"the profile `{bound.spread.default_of}`"
            if key not in node.labels:
                spreads = f"{profile} spreads it" if profile else "it spreads"
                yield Obstacle(
                    self.name, f"the label `{key}`, which {spreads} over, is missing", lasting=True
                )
                continue
            tally, floor = state.tally(bound.peers, topology), bound.floor(state)
            domain = bound.domain_of(node)
            count = (tally.counts.item(domain) if domain >= 0 else 0) + bound.own
            if count - floor <= bound.spread.max_skew:
                continue
            if bound.has_enough_domains:
                against = f"{floor} in `{topology.names[int(tally.counts.argmin())]}`"
            else:
                domains = counted(len(topology.names), "domain")
                against = f"0, as minDomains is {bound.spread.min_domains} and the cluster has {domains}"
            whose = profile and f", a default of {profile},"
            cause = f"its spread over `{key}`{whose} would exceed a skew of {bound.spread.max_skew}"
            detail = f"that makes {count} of {describe(bound.spread.pods)} {place_name(key, node)} against {against}"
            yield Obstacle(self.name, cause, detail, count - floor)

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        conditions = []
        for bound in self._bound(turn.pod, turn.batch.start.lifted):
            if not self._open_to(bound).covers[node.index]:
                return False
            if (domain := bound.domain_of(node)) < 0:
                continue
            counts, floor = turn.once(bound, partial(self._skew_terms, turn, bound))
            conditions.append(
                smt.at_most(counts[domain], smt.total([floor, bound.spread.max_skew - bound.own]))
            )
        return smt.all_of(conditions)

    def _skew_terms(self, turn: Turn, bound: _Bound) -> tuple[list[smt.Int], smt.Int]:
        """Returns each domain's count and the floor. A node with honoured taints counts only if they are lifted."""
        counts, exists = [], []
        for domain, members in enumerate(bound.topology.members):
            terms, included = [turn.count(bound.peers, bound.topology, domain)], []
            for index in members if self._switches(bound, turn.batch) else ():
                is_in = smt.all_of(map(turn.lifted, honoured_taints(turn.pod, self.snapshot.nodes[index])))
                included.append(is_in)
                if is_in is not True:
                    there = turn.count(bound.peers, self.census.each_node, index)
                    terms.append(smt.choose(is_in, 0, smt.times(-1, there)))
            counts.append(smt.total(terms))
            exists.append(smt.any_of(included) if included else True)
        present = [
            smt.choose(there, count, _NOT_A_DOMAIN) for there, count in zip(exists, counts, strict=True)
        ]
        least = turn.script.least(f"fewest {bound.peers.name} in a domain, for {turn.pod.name}", present)
        enough = smt.at_most(bound.spread.min_domains, smt.total(smt.choose(there, 1) for there in exists))
        return counts, smt.choose(enough, least)

    def afterwards(self, last: Turn, node: Node) -> smt.Bool:
        """Keeps the pods with this very constraint within the skew of the final floor, since the floor only rises."""
        conditions = []
        for bound in self._bound(last.pod, last.batch.start.lifted):
            if not (bound.may_stray or self._switches(bound, last.batch)):
                _, floor = last.once(bound, partial(self._skew_terms, last, bound))
                same_spread = self._with_same_spread(bound, last.batch.start.lifted)
                count = last.count(same_spread, bound.topology, bound.topology.domain_of[node.index])
                conditions.append(smt.at_most(count, smt.total([floor, bound.spread.max_skew])))
        return smt.all_of(conditions)

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        return np.asarray(
            np.all([self._open_to(b).covers for b in self._bound(pod, batch.start.lifted)], axis=0)
        )

    def open_now(self, pod: Pod, state: State) -> Mask:
        mask = np.ones(len(self.snapshot.nodes), dtype=np.bool_)
        for bound in self._bound(pod, state.lifted):
            highest = bound.floor(state) + bound.spread.max_skew - bound.own
            is_open = state.tally(bound.peers, bound.topology).counts <= highest
            domains = self._open_to(bound)
            if bound.may_stray:
                numbers = [bound.topology.numbers.get(name, -1) for name in domains.names]
                is_open = np.append(is_open, True)[numbers]
            mask &= domains.to_nodes(is_open, outside=False)
        return mask

    def limits(self, batch: Batch) -> Iterable[Limit]:
        """Limits each domain's pods. The floor can rise no higher than the domain with the least room lets it."""
        for bound, classes in self._classes_by_bound(batch).items():
            topology, skew = bound.topology, bound.spread.max_skew
            counts = batch.start.tally(bound.peers, topology).counts
            highest = counts.copy()
            for pod_class in batch.weights(bound.peers):
                highest += np.minimum(topology.sums(batch.most[pod_class]), len(batch.classes[pod_class]))
            spare = (int(highest.min()) if bound.has_enough_domains else 0) + skew - counts
            size = sum(len(batch.classes[pod_class]) for pod_class in classes)
            is_counted = bound.own and bound.spread.pods.selector
            rooms = np.maximum(spare, 0) if is_counted else np.where(spare >= 0, size, 0)
            name = f"spread over {bound.spread.topology_key}"
            yield from domain_limits(name, dict.fromkeys(classes, 1), topology, rooms)

    def balances(self, batch: Batch) -> Iterable[Balance]:
        for bound, classes in self._classes_by_bound(batch).items():
            if bound.own and bound.has_enough_domains:
                counts = batch.start.tally(bound.peers, bound.topology).counts
                yield Balance(
                    bound.topology, counts, batch.weights(bound.peers), classes, bound.spread.max_skew
                )

    def skews(self, pod: Pod) -> Iterable[Skew]:
        return [
            Skew(each.topology_key, self.peers(each.pods), each.max_skew, each.min_domains, each)
            for each in pod.profile.spread
            if each.honours_affinity
        ]

    def _classes_by_bound(self, batch: Batch) -> dict[_Bound, list[int]]:
        classes_of: dict[_Bound, list[int]] = defaultdict(list)
        for pod_class, pod in enumerate(batch.pods):
            for bound in self._bound(pod, batch.start.lifted):
                if bound.topology.names and not (bound.may_stray or self._switches(bound, batch)):
                    classes_of[bound].append(pod_class)
        return classes_of

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if any(measure.weigh(rival) for measure in self.watches(pod)) else 0

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return [self.peers(spread.pods) for spread in pod.profile.spread]

    counts_elsewhere = watches

    def depends_on(self, pod: Pod) -> Elsewhere:
        return reduce(or_, map(_depends_on, pod.profile.spread))

    def taints_read(self, pod: Pod) -> Iterable[Sequence[Taint]]:
        for spread in (each for each in pod.profile.spread if each.honours_taints):
            counted = self.domains(pod, spread._replace(honours_taints=False), frozenset()).covers
            nodes = (node for node in self.snapshot.nodes if node.taints and counted[node.index])
            yield from (honoured_taints(pod, node) for node in nodes)

    def holds_once_tainted(self, pod: Pod, remaining: Collection[Pod]) -> bool:
        """Whether the spread survives the loss of an empty domain. That only raises the floor, but for minDomains."""
        return not any(
            spread.min_domains > 1 or any(map(self.peers(spread.pods).weigh_nominee, remaining))
            for spread in pod.profile.spread
            if spread.honours_taints
        )

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        old = pod.profile.spread
        new = tuple(s._replace(max_skew=_ANY_SKEW) if changes & _depends_on(s) else s for s in old)
        new = () if Elsewhere.DEPARTURES in changes else new
        return pod.profile if new == old else replace(pod.profile, spread=new)

    def after_removal(self, removal: Removal) -> Iterable[smt.Bool]:
        """Keeps the last pod with each constraint within the skew of the final floor, since the floor only rises."""
        classes_of: dict[_Bound, list[int]] = defaultdict(list)
        for pod_class, pod in enumerate(removal.pods):
            for bound in dict.fromkeys(self._bound(pod, frozenset())):
                if not bound.may_stray:
                    classes_of[bound._replace(own=0)].append(pod_class)
        for (spread, peers, topology, *_), classes in classes_of.items():
            floor = removal.script.integer("floor of a spread")
            exists = [smt.any_of(smt.at_most(removal.removed[n], 0) for n in m) for m in topology.members]
            for is_domain, total in zip(exists, removal.totals(peers, topology), strict=True):
                yield smt.implies(is_domain, smt.at_most(floor, total))
            if spread.min_domains > 1:
                domains = smt.total(smt.choose(is_domain, 1) for is_domain in exists)
                yield smt.any_of([smt.at_most(spread.min_domains, domains), smt.at_most(floor, 0)])
            yield removal.only_within(classes, topology)
            counted = [pod_class for pod_class in classes if peers.weigh(removal.pods[pod_class])]
            for members in topology.members:
                count = smt.total([removal.staying(peers, members), removal.arrivals(counted, members)])
                is_within = smt.at_most(count, smt.total([floor, spread.max_skew]))
                yield smt.implies(smt.positive(removal.arrivals(classes, members)), is_within)

    def topologies(self, pod: Pod) -> Sequence[Topology]:
        return [self.census.topology(spread.topology_key) for spread in pod.profile.spread]

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        bounds = (bound for pod in batch.pods for bound in self._bound(pod, batch.start.lifted))
        return [
            topology.symmetry()
            for topology in {t for bound in bounds for t in (bound.topology, self._open_to(bound))}
        ]

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        for bound in {bound for pod in batch.pods for bound in self._bound(pod, batch.start.lifted)}:
            yield bound.topology.symmetry(batch.start.tally(bound.peers, bound.topology).counts)
            yield from [self._open_to(bound).domain_of] * bound.may_stray

    def _open_to(self, bound: _Bound) -> Topology:
        return self.census.topology(bound.spread.topology_key) if bound.may_stray else bound.topology

    @cached_method
    def peers(self, query: PodQuery) -> Measure:
        """Returns the pods that count. Terminating ones do not, and under an empty selector only nominated ones do."""
        name = f"pods that match {describe(query)}"
        matching = self.census.matching(name, [query if query.selector else query._replace(selector=None)])
        resident = matching.resident
        for profile, node in self.census.terminating if query.selector else ():
            resident[node] -= self.snapshot.query_matches(query, profile)
        peers = Measure(name, lambda p: matching.weigh(p) * (p.state != "terminating"), resident)
        peers.labels = matching.labels
        peers.weigh_nominee = lambda p: int(self.snapshot.query_matches(query, p.profile))
        return peers

    @cached_method
    def _with_same_spread(self, bound: _Bound, lifted: frozenset[Taint]) -> Measure:
        return Measure(
            f"{bound.peers.name} and spread alike",
            lambda pod: bound.peers.weigh(pod) and int(bound in self._bound(pod, lifted)),
            bound.peers.resident,
        )

    @staticmethod
    def _switches(bound: _Bound, batch: Batch) -> bool:
        return bound.spread.honours_taints and bool(batch.switchable)

    def _bound(self, pod: Pod, lifted: frozenset[Taint]) -> list[_Bound]:
        key = (pod.profile, lifted)
        if key not in self._bounds:
            self._bounds[key] = [
                _Bound(
                    spread,
                    peers,
                    self.domains(pod, spread, lifted),
                    peers.weigh_nominee(pod),
                    _may_stray(pod, spread),
                )
                for spread in pod.profile.spread
                for peers in [self.peers(spread.pods)]
            ]
        return self._bounds[key]

    def domains(self, pod: Pod, spread: Spread, lifted: frozenset[Taint]) -> Topology:
        """Returns the domains of the nodes that have all the pod's topology keys and pass the spread's policies."""
        keys = frozenset(other.topology_key for other in pod.profile.spread)
        key = (
            spread.topology_key,
            keys,
            spread.honours_affinity and self._affinity.signature(pod),
            spread.honours_taints and (pod.profile.spec.tolerations, lifted),
        )
        if key not in self._topologies:
            eligible = np.all([self.census.topology(other).covers for other in keys], axis=0)
            if spread.honours_affinity:
                eligible = eligible & self._affinity.matching_own(pod)
            self._topologies[key] = Topology(
                node.labels[spread.topology_key]
                if counts and (not spread.honours_taints or lifted.issuperset(honoured_taints(pod, node)))
                else None
                for node, counts in zip(self.snapshot.nodes, eligible.tolist(), strict=True)
            )
        return self._topologies[key]


def _may_stray(pod: Pod, spread: Spread) -> bool:
    off = pod.profile.scheduler.disabled_filters
    return (spread.honours_affinity and "NodeAffinity" in off) or (
        spread.honours_taints and "TaintToleration" in off
    )


def _depends_on(spread: Spread) -> Elsewhere:
    changes = Elsewhere.ARRIVALS | Elsewhere.DEPARTURES
    changes |= Elsewhere.TAINTS if spread.honours_taints else Elsewhere.NOTHING
    return changes | Elsewhere.SELECTION if spread.honours_affinity else changes


def honoured_taints(pod: Pod, node: Node) -> list[Taint]:
    """Returns the taints that `nodeTaintsPolicy` reads. A cordon counts only once the node lists its taint."""
    taints = barring(node.taints, pod.profile.spec.tolerations)
    return [t for t in taints if t.origin != "cordon" or any(map(is_cordon, node.source.spec.taints))]
