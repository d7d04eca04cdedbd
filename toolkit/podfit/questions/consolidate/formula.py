"""Conditions that every true consolidation meets, for Z3. A trial decides each set of nodes that it proposes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse, pairwise

import numpy as np

from podfit.model.clock import tick
from podfit.model.profile import AffinityTerm, Profile, Spread
from podfit.questions.consolidate.goal import Goal
from podfit.rules import smt
from podfit.rules.census import Census, Mask, Measure, Topology
from podfit.rules.pod_topology_spread import PodTopologySpread
from podfit.solve.backends.prover import Prover, Verdict
from podfit.solve.displacement.capacity import Capacity


class Formula:
    """The capacity in whole numbers, and what the rules between pods say of the final state."""

    def __init__(self, capacity: Capacity, goal: Goal, alike: Topology) -> None:
        self._capacity, self._script = capacity, smt.Script()
        self._before = capacity.stand_ins.before
        self._census = self._before.derive(Census)
        self._removed = [
            self._count(f"{node.name} is removed", int(free))
            for node, free in zip(capacity.nodes, goal.free.tolist(), strict=True)
        ]
        self._seats = [self._seats_of(pod_class) for pod_class in range(len(capacity.examples))]
        self._gain = self._sum(goal.gain.tolist())
        conditions = [smt.at_most(self._sum(use.tolist()), room) for _, use, room in goal.allowances]
        for members in alike.members:
            conditions += (smt.at_most(self._removed[b], self._removed[a]) for a, b in pairwise(members))
        for condition in chain(
            conditions, self._room(), self._repulsion(), self._attraction(), self._spread()
        ):
            tick()
            self._script.require(condition)
        self._prover = Prover(self._script)

    def reaches(self, gain: int, effort: int) -> Verdict:
        return self._prover.check(smt.at_most(gain, self._gain), effort=effort)

    def proposal(self) -> tuple[Mask, dict[str, str]]:
        """The last model's nodes to remove, and a node for each of their pods."""
        capacity, value = self._capacity, self._prover.value
        removed = np.array([value(term) > 0 for term in self._removed])
        places = [[node for node, term in seats.items() for _ in range(value(term))] for seats in self._seats]
        return removed, {
            pod.name: capacity.nodes[places[pod_class].pop()].name
            for pod, pod_class, home in zip(
                capacity.pods, capacity.pod_class.tolist(), capacity.home.tolist(), strict=True
            )
            if home < 0 or removed[home]
        }

    def exclude(self, removed: Mask, *, with_more: bool) -> None:
        terms = (
            smt.at_most(term, 0) if is_removed else not with_more and smt.positive(term)
            for term, is_removed in zip(self._removed, removed.tolist(), strict=True)
        )
        self._script.require(smt.any_of(terms))

    def _count(self, phrase: str, most: int) -> smt.Int:
        """Never a Boolean, since Z3's linear reasoning does not see through one."""
        if not most:
            return 0
        count = self._script.integer(phrase)
        self._script.require(smt.all_of([smt.at_most(0, count), smt.at_most(count, most)]))
        return count

    def _sum(self, weights: Sequence[int]) -> smt.Int:
        return smt.total(map(smt.times, weights, self._removed))

    def _seats_of(self, pod_class: int) -> dict[int, smt.Int]:
        capacity, seats = self._capacity, {}
        for node in np.flatnonzero(capacity.most[pod_class]).tolist():
            tick()
            most = capacity.most.item(pod_class, node)
            seats[node] = self._count(f"pods like {capacity.examples[pod_class].name} on node {node}", most)
            self._script.require(
                smt.at_most(smt.total([seats[node], smt.times(most, self._removed[node])]), most)
            )
        leaving = (
            1 if home < 0 else self._removed[home]
            for home in capacity.home[capacity.pod_class == pod_class].tolist()
        )
        self._script.require(smt.equal(smt.total(seats.values()), smt.total(leaving)))
        return seats

    def _room(self) -> Iterator[smt.Bool]:
        rooms = self._capacity.limits
        for row, node in np.argwhere(rooms.binds).tolist():
            demand = rooms.demand[:, rooms.limit_at[row, node]] * (self._capacity.most[:, node] > 0)
            unit = max(int(np.gcd.reduce(demand)), 1)
            room = rooms.room.item(row, node) // unit
            taken = (
                smt.times(demand.item(k) // unit, self._seats[k][node])
                for k in np.flatnonzero(demand).tolist()
            )
            yield smt.at_most(smt.total([*taken, smt.times(room, self._removed[node])]), room)

    def _arrivals(self, classes: Iterable[int], nodes: Sequence[int]) -> smt.Int:
        return smt.total(self._seats[pod_class].get(node, 0) for pod_class in classes for node in nodes)

    def _staying(self, measure: Measure, nodes: Sequence[int]) -> smt.Int:
        counts = [(node, count) for node in nodes if (count := measure.resident.item(node))]
        return smt.total(term for node, n in counts for term in (n, smt.times(-n, self._removed[node])))

    def _totals(self, measure: Measure, topology: Topology) -> list[smt.Int]:
        """For each domain, the measure's pods there in the end."""
        tick()
        classes = [pod_class for pod_class, pod in enumerate(self._capacity.examples) if measure.weigh(pod)]
        totals = (
            smt.total([self._staying(measure, m), self._arrivals(classes, m)]) for m in topology.members
        )
        return [self._script.named(measure.name, total) for total in totals]

    def _only_within(self, classes: Iterable[int], topology: Topology) -> smt.Bool:
        return smt.at_most(self._arrivals(classes, np.flatnonzero(~topology.covers).tolist()), 0)

    def _repulsion(self) -> Iterator[smt.Bool]:
        """The capacity has the terms whose domains are single nodes."""
        carriers: dict[AffinityTerm, set[Profile]] = defaultdict(set)
        for profile in (*self._census.nodes_of, *(pod.profile for pod in self._capacity.examples)):
            for term in profile.anti_affinity:
                carriers[term].add(profile)
        for term in filterfalse(self._capacity.stand_ins.is_local, carriers):
            topology = self._census.topology(term.topology_key)
            matching = self._census.matching("repelled pods", [term.pods])
            repelling = self._census.by_profile("repelling pods", carriers[term].__contains__, carriers[term])
            for one, other in ((matching, repelling), (repelling, matching)):
                totals = self._totals(other, topology)
                for pod_class, pod in enumerate(self._capacity.examples):
                    for members, total in (
                        zip(topology.members, totals, strict=True) if one.weigh(pod) else ()
                    ):
                        is_there = smt.positive(self._arrivals([pod_class], members))
                        yield smt.implies(is_there, smt.at_most(total, int(other.weigh(pod))))

    def _attraction(self) -> Iterator[smt.Bool]:
        for pod_class, pod in enumerate(self._capacity.examples):
            if terms := pod.profile.affinity:
                friends = self._census.matching("friends", [term.pods for term in terms])
                topologies = [self._census.topology(term.topology_key) for term in terms]
                counted = np.flatnonzero(
                    np.any([topology.covers for topology in topologies], axis=0)
                ).tolist()
                own = friends.weigh(pod)
                is_first = bool(own) and smt.at_most(self._staying(friends, counted), 0)
                is_first = self._script.statement(f"{pod.name} may be the first", is_first)
                for topology in topologies:
                    yield self._only_within([pod_class], topology)
                    for members, total in zip(topology.members, self._totals(friends, topology), strict=True):
                        is_met = smt.any_of([is_first, smt.at_most(own + 1, total)])
                        yield smt.implies(smt.positive(self._arrivals([pod_class], members)), is_met)

    def _spread(self) -> Iterator[smt.Bool]:
        """The floor only rises, so the last pod with a constraint is within the skew of the final floor."""
        rule = self._before.derive(PodTopologySpread)
        bound: dict[tuple[Spread, Topology], list[int]] = defaultdict(list)
        for pod_class, pod in enumerate(self._capacity.examples):
            for spread in pod.profile.spread:
                bound[spread, rule.domains(pod, spread, frozenset())].append(pod_class)
        for (spread, topology), classes in bound.items():
            peers, floor = rule.peers(spread.pods), self._script.integer("floor of a spread")
            exists = [smt.any_of(smt.at_most(self._removed[n], 0) for n in m) for m in topology.members]
            for is_domain, total in zip(exists, self._totals(peers, topology), strict=True):
                yield smt.implies(is_domain, smt.at_most(floor, total))
            if spread.min_domains > 1:
                domains = smt.total(smt.choose(is_domain, 1) for is_domain in exists)
                yield smt.any_of([smt.at_most(spread.min_domains, domains), smt.at_most(floor, 0)])
            yield self._only_within(classes, topology)
            twins = [pod_class for pod_class in classes if peers.weigh(self._capacity.examples[pod_class])]
            for members in topology.members:
                count = smt.total([self._staying(peers, members), self._arrivals(twins, members)])
                is_within = smt.at_most(count, smt.total([floor, spread.max_skew]))
                yield smt.implies(smt.positive(self._arrivals(classes, members)), is_within)
