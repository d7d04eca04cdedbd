"""The fewest nodes to set apart for some pods, so that the other pods fit on the rest.

Reserving a node also changes spread domains, DaemonSets and nominations, so more nodes can be worse than fewer.
Bounds and proposals come from a problem that is loosened wherever that matters, and the caller judges each
proposal on the cluster that it really makes.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, pairwise, zip_longest

import numpy as np

from podfit.model.profile import Profile
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.taints_to_reserve.bound import Counting, Sides, floor_by_seats
from podfit.questions.taints_to_reserve.spread import balanced
from podfit.rules import smt
from podfit.rules.census import Census, Ints, Topology
from podfit.rules.pod_topology_spread import PodTopologySpread
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.deciding import decide
from podfit.solve.exact.encoding import Encoding, Outcome, size_of

Nodes = frozenset[int]
Judge = Callable[[Nodes, int | None], Outcome]
"""Whether all fit with these nodes reserved, within so many rounds of the ladder."""

_ANY_SKEW = 10**6
_ORDERED, _SMALL, _LARGEST = 3_000, 300, 40_000
"""Terms in an encoding: up to which order is encoded, which needs no guesses first, and which is not tried."""
_MOST_DOMAINS = 6
_MOST_TRIMS = 8


def without_nominations(
    snapshot: Snapshot, profiles: Callable[[Pod], Profile] = lambda pod: pod.profile
) -> Snapshot:
    """A nomination only forbids, so no placement is lost."""
    changed = {
        pod.name: dataclasses.replace(pod, nominated=None, profile=profile)
        for pod in snapshot.waiting
        if (profile := profiles(pod)) is not pod.profile or pod.nominated
    }
    return dataclasses.replace(snapshot, pods={**snapshot.pods, **changed}) if changed else snapshot


class NodeSearch:
    """`best`, `plan` and `floor` hold whenever it stops. A floor above the number of nodes means that none will do.

    In the snapshot no node is reserved yet, and the `own` pods may go to all.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        own: Sequence[Pod],
        others: Sequence[Pod],
        optional: Sequence[Pod],
        *,
        is_barred: Callable[[Pod], bool],
        judge: Judge,
        nuisance: Ints,
        movers: Sequence[Pod] = (),
    ) -> None:
        """Of equal nodes it takes those with the least `nuisance`.

        `movers` run on nodes that they leave if those are reserved. The snapshot has none of them on a node.
        """
        self.best: Nodes | None = None
        self.plan: Plan | None = None
        self.floor = 1
        self._snapshot, self._own, self._others, self._optional = snapshot, own, others, optional
        self._is_barred, self._judge, self._nuisance = is_barred, judge, nuisance
        self._movers = movers
        self._tried: set[Nodes] = set()
        self._seats = np.zeros_like(nuisance)

    @property
    def is_proved(self) -> bool:
        return self.floor >= self._ceiling

    @property
    def _ceiling(self) -> int:
        return len(self._snapshot.nodes) + 1 if self.best is None else len(self.best)

    def run(self) -> None:
        """Running out of time raises."""
        if self.is_proved:
            return
        sides = self._loosened()
        self.floor, self._seats = floor_by_seats(sides), np.minimum(sides.seats, sides.size)
        size = size_of(sides.problem, "unordered")
        for guess in self._guesses(sides, is_small=size <= _SMALL):
            self._try(guess)
            if self.is_proved:
                return
        if self.is_proved:
            return
        if self.best is None and size > _SMALL:
            classes = sides.problem.classes
            required = [
                pod for pod_class in np.flatnonzero(sides.required).tolist() for pod in classes[pod_class]
            ]
            outcome = decide(sides.problem.start, required, optional=sides.problem.class_of, rounds=1)
            self.floor = self._ceiling if outcome.verdict == "infeasible" else self.floor
        if size > _SMALL:
            self._trim()
        if not self.is_proved and size <= _LARGEST:
            self._prove(sides)

    def avoid(self, unwanted: Nodes, *, slack: int) -> bool:
        """Trades those nodes in `best` for others with as many seats and at most `slack` more nuisance, if all fit."""
        best = self.best or frozenset()
        nodes, is_free = set(best - unwanted), np.ones(len(self._seats), dtype=np.bool_)
        is_free[list(best | unwanted)] = False
        for old in sorted(best & unwanted, key=lambda node: (-self._seats.item(node), node)):
            is_equal = (self._seats >= self._seats[old]) & (self._nuisance <= self._nuisance[old] + slack)
            if not len(equals := np.flatnonzero(is_free & is_equal)):
                return False
            nodes.add(new := equals.item(np.argmin(self._nuisance[equals])))
            is_free[new] = False
        if nodes == best or not (plan := self._judge(frozenset(nodes), 2).plan):
            return False
        self.best, self.plan = frozenset(nodes), plan
        return True

    def _loosened(self) -> Sides:
        own, profiles = {pod.name for pod in self._own}, dict[tuple[Profile, bool], Profile]()

        def loose(pod: Pod) -> Profile:
            key, old = (pod.profile, pod.name in own), pod.profile.spread
            if key not in profiles:
                moving = [
                    self._movers
                    or (s.honours_affinity if key[1] else s.honours_taints and self._is_barred(pod))
                    for s in old
                ]
                new = tuple(
                    s._replace(max_skew=_ANY_SKEW) if m else s for s, m in zip(old, moving, strict=True)
                )
                # A mover that stays may be what an affinity asks for.
                affinity = () if self._movers else pod.profile.affinity
                is_same = (new, affinity) == (old, pod.profile.affinity)
                profiles[key] = (
                    pod.profile
                    if is_same
                    else dataclasses.replace(pod.profile, spread=new, affinity=affinity)
                )
            return profiles[key]

        snapshot = without_nominations(self._snapshot, loose)
        # A DaemonSet makes no pod for a node whose taint it does not tolerate.
        required = own | {
            p.name for p in self._others if not (p.is_daemon and p.planned and self._is_barred(p))
        }
        pods = [snapshot.pods[pod.name] for pod in (*self._own, *self._others, *self._optional)]

        def side(pod: Pod) -> tuple[bool, bool, bool]:
            return pod.name in required, pod.name in own, pod.name not in own and self._is_barred(pod)

        problem = Problem(State(snapshot), pods, tag=side)
        return Sides(problem, *np.array(list(map(side, problem.batch.pods))).T)

    def _try(self, nodes: Nodes, rounds: int | None = 2) -> bool:
        if len(nodes) < self.floor or len(nodes) >= self._ceiling or (rounds and nodes in self._tried):
            return False
        self._tried.add(nodes)
        if plan := self._judge(nodes, rounds).plan:
            self.best, self.plan = nodes, plan
        return plan is not None

    def _guesses(self, sides: Sides, *, is_small: bool) -> Iterator[Nodes]:
        problem, seats = sides.problem, self._seats
        wanted = (problem.most > 0) * (
            problem.sizes * sides.barred / np.maximum(problem.most.sum(axis=1), 1)
        )[:, None]
        loss = (wanted * problem.most).sum(axis=0).round(6)
        ranked = np.lexsort((loss, self._nuisance, -seats))
        ranked = ranked[seats[ranked] > 0]

        def enough(order: Sequence[int] | Ints, least: int = 0) -> Nodes:
            """The last node needs no more seats than are lacking, so a humbler one may do."""
            order = np.asarray(order, dtype=np.int64)
            count = int(np.searchsorted(np.cumsum(seats[order]), sides.size)) + 1
            if count > len(order):
                return frozenset()
            if count < max(least, self.floor) or self._topologies():
                return frozenset(order[: max(count, least, self.floor)].tolist())
            rest = order[count - 1 :]
            rest = rest[seats[rest] >= sides.size - seats[order[: count - 1]].sum()]
            return frozenset(
                [*order[: count - 1].tolist(), rest.item(np.lexsort((loss[rest], self._nuisance[rest]))[0])]
            )

        rest = [*self._others, *self._optional, *self._movers]
        spreads = list(balanced(self._snapshot, self._own, rest, seats, ranked))
        self.floor = max([self.floor, *(ways[0].floor if ways else self._ceiling for ways in spreads)])
        yield from (way.nodes for ways in spreads for way in ways[:2])
        yield enough(ranked)
        if is_small or self.is_proved:
            return
        for share in (0.95, 0.8, 0.5) if spreads and len(ranked) else ():
            spared = ranked[loss[ranked] <= np.quantile(loss[ranked], share)]
            for ways in balanced(self._snapshot, self._own, rest, seats, spared):
                yield from (way.nodes for way in ways[:2])
        counting, place = Counting(sides), np.argsort(np.lexsort((self._nuisance, -seats)))
        self.floor = max(self.floor, counting.floor)
        for spare in (0, 0.05) if not self.is_proved else ():
            advised = [
                n for group, count in counting.advice(spare) for n in sorted(group, key=place.item)[:count]
            ]
            yield frozenset(advised)
            yield enough(
                [*sorted(advised, key=place.item), *np.setdiff1d(ranked, advised, assume_unique=True)]
            )
        for topology in self._topologies():
            domains: dict[int, list[int]] = defaultdict(list)
            for node in ranked.tolist():
                domains[topology.domain_of[node]].append(node)
            domains.pop(-1, None)
            yield from sorted(filter(None, map(enough, domains.values())), key=len)[:_MOST_DOMAINS]
            in_turn = [node for node in chain(*zip_longest(*domains.values())) if node is not None]
            yield from (enough(in_turn, count) for count in self._counts(len(in_turn)))
        yield from (enough(ranked, count) for count in self._counts(len(ranked)))
        classes = (problem.classes[pod_class] for pod_class in np.flatnonzero(sides.own).tolist())
        own, start = (
            [self._snapshot.pods[pod.name] for pods in classes for pod in pods],
            State(self._snapshot),
        )
        if self.best is None and (plan := decide(start, own, optional=self._others, rounds=1).plan):
            yield frozenset(node.index for pod in own if (node := plan.placed[pod].node))

    def _counts(self, most: int) -> Iterator[int]:
        """From the floor upwards in growing strides, until a reservation is found."""
        count, stride = self.floor, 1 + self.floor // 8
        while count <= most and count < self._ceiling:
            yield count
            count, stride = count + stride, stride * 2

    def _topologies(self) -> list[Topology]:
        """Those that the workload's own rules look at, but for single nodes."""
        profiles, census = dict.fromkeys(pod.profile for pod in self._own), self._snapshot.derive(Census)
        keys = [t.topology_key for p in profiles for t in (*p.affinity, *p.anti_affinity)]
        keys += [spread.topology_key for profile in profiles for spread in profile.spread]
        return [each for each in map(census.topology, dict.fromkeys(keys)) if not each.is_per_node]

    def _trim(self) -> None:
        """Gives back the nodes that hold the fewest of the workload's pods, in halving numbers."""
        names, stride = {pod.name for pod in self._own}, self._ceiling - self.floor
        for _ in range(_MOST_TRIMS):
            if not (self.best and self.plan) or self.is_proved or not stride:
                return
            loads = dict.fromkeys(sorted(self.best), 0)
            for pod, node, _ in self.plan.steps:
                if node and pod.name in names:
                    loads[node.index] += 1
            stride = min(stride, self._ceiling - self.floor)
            if not self._try(frozenset(sorted(loads, key=loads.__getitem__)[stride:])):
                stride //= 2

    def _prove(self, sides: Sides) -> None:
        """Z3 proposes the smallest sets that the loosened problem allows, until one passes or none is left."""
        problem = sides.problem
        encoding = Encoding(problem, "exact" if size_of(problem, "exact") <= _ORDERED else "unordered")
        script, prover = encoding.script, encoding.prover
        reserved = [script.boolean(f"{node.name} is reserved") for node in self._snapshot.nodes]
        for pod_class, seats in enumerate(encoding.variables.on_node):
            if sides.required[pod_class]:
                script.require(
                    smt.equal(encoding.variables.placed[pod_class], len(problem.classes[pod_class]))
                )
            for node, count in seats.items() if sides.own[pod_class] or sides.barred[pod_class] else ():
                open_to_it = reserved[node] if sides.own[pod_class] else smt.negate(reserved[node])
                script.require(smt.at_most(count, smt.choose(open_to_it, problem.most.item(pod_class, node))))
        for members in self._equal_nodes(problem):
            for first, second in pairwise(sorted(members, key=self._nuisance.item)):
                script.require(smt.implies(reserved[second], reserved[first]))
        total = smt.total(smt.choose(each, 1) for each in reserved)
        script.require(smt.at_most(self.floor, total))
        is_bold = True
        while not self.is_proved:
            # The first question is for any better set at all, which settles many cases at once.
            most = self._ceiling - 1 if is_bold else self.floor
            if prover.check(smt.at_most(total, most)) == "infeasible":
                self.floor = most + 1
            else:
                nodes = frozenset(node for node, each in enumerate(reserved) if prover.value(each))
                if not self._try(nodes, None):
                    differs = (smt.negate(each) if n in nodes else each for n, each in enumerate(reserved))
                    script.require(smt.any_of(differs))
            is_bold = False

    def _equal_nodes(self, problem: Problem) -> list[list[int]]:
        """Nodes that could trade places in the real problem too: also in their residents and their nominees."""
        traits: list[Sequence[Hashable]] = [
            t for r in problem.filters.rules for t in r.node_symmetry(problem.batch)
        ]
        spread = problem.snapshot.derive(PodTopologySpread)
        peers = {measure: None for pod in problem.batch.pods for measure in spread.watches(pod)}
        traits += [measure.resident.tolist() for measure in peers]
        special = {pod.nominated for pod in self._snapshot.waiting}
        if self._movers:
            # The loosened problem knows nothing of where movers may go.
            return []
        return Topology(
            None if node.name in special else (group, *(trait[node.index] for trait in traits))
            for node, group in zip(self._snapshot.nodes, problem.limits.alike.domain_of, strict=True)
        ).members
