"""The edit space for reserving nodes: the fewest to set apart, so that the other pods fit on the rest.

Reserving a node also changes spread domains, DaemonSets and nominations, so no option is monotone. Bounds and
proposals come from a problem that is relaxed wherever that matters.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, groupby

import numpy as np

from podfit.asking.backlog import Backlog
from podfit.cluster.cluster import snapshot_of
from podfit.edits.displace import evict
from podfit.edits.restarts import displaced, restarts
from podfit.model.clock import OutOfTimeError, paced, tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.questions.taints_to_reserve.edit_space import (
    LARGEST,
    MANY_PODS,
    Found,
    ReservingSpace,
    without_nominations,
)
from podfit.questions.taints_to_reserve.guesses import Guesses, Nodes
from podfit.questions.taints_to_reserve.master import ReservingMaster
from podfit.questions.taints_to_reserve.relaxed import Relaxed
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.questions.taints_to_reserve.stayers import Stayers
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State
from podfit.solve.core.problem import Problem
from podfit.solve.core.replay import namesakes
from podfit.solve.core.symmetry import node_classes
from podfit.solve.deciding import decide
from podfit.solve.displacement.oracle import place_again
from podfit.solve.exact.encoding import size_of
from podfit.solve.optimize.cuts import clause
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import Verified
from podfit.solve.optimize.master import Master
from podfit.workloads.resolve import resolve

_SMALL = 300
"""The terms of an encoding up to which the quick guesses are enough."""
_DETAILED = 6_000
"""The pods that may need a place, times the nodes, up to which the master knows about evictions."""
_OF_MOVERS = Elsewhere.ARRIVALS | Elsewhere.SELECTION | Elsewhere.TAINTS


class NodeSpace(ReservingSpace[int]):
    """An option is the index of a node to reserve. With `evicts`, the pods that have a controller leave it.

    A pod stays if evicting it would restart one that has none.
    """

    def __init__(self, reservation: Reservation, backlog: Backlog, *, evicts: bool) -> None:
        base, self.evicts = reservation.confined(), evicts
        before, homes = snapshot_of(base), {pod.node for pod in reservation.pods}
        ordinary = [pod for pods in before.residents if evicts for pod in _ordinary_pods(pods)]
        staying = set(displaced(before, (pod for pod in ordinary if not pod.owners)))
        self._movers = [pod for pod in ordinary if pod not in staying]
        self._movers_on = {node: list(pods) for node, pods in groupby(self._movers, key=lambda pod: pod.node)}
        nodes = range(len(before.nodes))
        everywhere = resolve(evict(before, self._movers).put(reservation.labelled(before, nodes)), before)
        super().__init__(dict.fromkeys(nodes, 1), reservation, backlog, base, everywhere)
        self.limits = [clause(nodes)]
        self._homes = frozenset(node.index for node in before.nodes if node.name in homes)
        restarting = {pod: len(each.pods) for each in restarts(before, self._movers) for pod in each.pods}
        self._disruption = np.array(
            [
                2 * sum(_bulk(pod, node) * restarting.get(pod, 1) for pod in _ordinary_pods(residents))
                + (node.name not in homes)
                for node, residents in paced(zip(before.nodes, before.residents, strict=True))
            ],
            dtype=np.int64,
        )

    def is_barred(self, pod: Pod) -> bool:
        return not pod.profile.overlooks(self.reservation.taint)

    def verify(self, choice: Nodes, rounds: int, hint: None) -> Verified[int, Found]:
        """Tests a choice of nodes. A pod that tolerates the taint could come back, so it goes only for its room."""
        leaving = [p for n in sorted(choice) for p in self._movers_on.get(self.snapshot.nodes[n].name, ())]
        verified = self._verify_without(leaving, choice, rounds)
        if verified.result and (tolerant := [pod for pod in leaving if not self.is_barred(pod)]):
            homes = {(step.pod.name, step.node.name) for step in verified.result.plan.steps if step.node}
            returning = [pod for pod in tolerant if (pod.name, pod.node) in homes]
            with suppress(OutOfTimeError):
                for spared in filter(None, dict.fromkeys(map(frozenset, (tolerant, returning)))):
                    gentler = self._verify_without([pod for pod in leaving if pod not in spared], choice, 2)
                    if gentler.result:
                        return gentler
        return verified

    def _verify_without(self, leaving: list[Pod], nodes: Nodes, rounds: int) -> Verified[int, Found]:
        tick()
        cluster = self.reservation.with_nodes(self.base, nodes, leaving)
        moved = [*displaced(snapshot_of(self.base), leaving), *self.reservation.restarted]
        required, optional = self.pods(after := snapshot_of(cluster), moved)
        rounds -= len(required) > MANY_PODS
        placed = place_again(after, required, optional=optional, rounds=rounds)
        found = Found(
            cluster, placed.plan, [after.nodes[node].name for node in sorted(nodes)], leaving, moved
        )
        return Verified(placed.verdict, found if placed.verdict == "feasible" else None)

    def improve(self, search: Optimizer[int, Found], level: int) -> None:
        if level:
            return
        relaxed, is_large = self._relaxed, self._size > _SMALL
        for cut in relaxed.counting_cuts():
            search.learn(cut)
        guesses = Guesses(search, self, relaxed, self._disruption)
        rest = [*self.required[len(self.own) :], *self.optional, *self._movers]
        for nodes in chain(guesses.quick(rest), guesses.thorough() if is_large else ()):
            if len(nodes) < search.cost:
                search.works(nodes, 2)
            if search.is_proved:
                return
        if is_large and search.best is None:
            problem = relaxed.problem
            required = [pod for pod, pod_class in problem.class_of.items() if relaxed.required[pod_class]]
            if decide(problem.start, required, optional=problem.class_of, rounds=1).verdict == "infeasible":
                search.raise_bound(math.inf)
        if is_large:
            guesses.trim()

    @cached_property
    def symmetry(self) -> Sequence[Sequence[int]]:
        # The relaxed problem knows nothing of where movers may go.
        if self._movers:
            return []
        nominated = {pod.nominated for pod in self.snapshot.waiting}
        marks = [node.name if node.name in nominated else None for node in self.snapshot.nodes]
        classes = node_classes(self._relaxed.problem, marks, edited=True)
        return [sorted(members, key=self._disruption.item) for members in classes.members]

    @cached_property
    def master(self) -> Master[int]:
        return self._detailed_master() or ReservingMaster(self._relaxed, self.symmetry, {}, {})

    def _detailed_master(self) -> Master[int] | None:
        """Returns a master that knows the taints and the evictions, where that is small and can be exact."""
        before, nodes = snapshot_of(self.base), self.snapshot.nodes
        if (len(self.required) + len(self._movers)) * len(nodes) > _DETAILED:
            return None
        stayers = Stayers(before, self.snapshot, self._movers)
        if not stayers.are_exact:
            return None
        taints = [self.reservation.taint._replace(target=node.name) for node in nodes]
        tainted = tuple(replace(node, taints=(*node.taints, taints[node.index])) for node in nodes)
        changes = {pod.name: Elsewhere.SELECTION for pod in self.own} | dict.fromkeys(
            stayers.keys, _OF_MOVERS
        )
        loosened = partial(self._loosened, changes=lambda pod: changes.get(pod.name, Elsewhere.NOTHING))
        if not (snapshot := stayers.added_to(replace(self.snapshot, nodes=tainted), loosened)):
            return None
        homes = {pod: before.node_by_name[pod.node or ""].index for pod in self._movers}
        successors = {snapshot.pods[pod.name]: home for pod, home in homes.items()}
        staying = {snapshot.pods[name]: homes[pod] for name, pod in stayers.keys.items()}
        problem = Problem(
            State(snapshot),
            [*namesakes(snapshot, chain(*self.pods(self.snapshot, self._movers))), *staying],
            switchable=frozenset(taints),
            tag=lambda pod: (self._role(pod), pod in successors),
            only_on={pod: np.arange(len(nodes)) == home for pod, home in staying.items()},
        )
        return ReservingMaster(self._with_roles(problem), self.symmetry, successors, staying)

    def affords_master(self, level: int) -> bool:
        return self._size <= LARGEST

    def rounds(self) -> int | None:
        return None if self.affords_master(0) else 1

    def remaining(self, found: Found) -> list[Pod]:
        after = snapshot_of(found.cluster)
        nodes = (after.node_by_name[name] for name in found.reserved)
        return [pod for node in nodes for pod in _ordinary_pods(after.residents[node.index])]

    def away_from_home(self, nodes: Nodes) -> Found | None:
        """Trades the workload's present nodes for others that hold as much with no more disruption, if all then fit."""
        holds, disruption, others = self._relaxed.holds, self._disruption, set(nodes - self._homes)
        is_free = ~np.isin(range(len(holds)), list(nodes | self._homes))
        for old in sorted(nodes & self._homes, key=lambda node: (-holds.item(node), node)):
            # Being the workload's home lowers a node's disruption by one.
            equals = np.flatnonzero(is_free & (holds >= holds[old]) & (disruption <= disruption[old] + 1))
            if not len(equals):
                return None
            others.add(new := equals.item(np.argmin(disruption[equals])))
            is_free[new] = False
        return None if others == nodes else self.verify(frozenset(others), 2, None).result

    @cached_property
    def _size(self) -> int:
        return size_of(self._relaxed.problem, "unordered")

    @cached_property
    def _relaxed(self) -> Relaxed:
        def changes(pod: Pod) -> Elsewhere:
            if pod.node:
                return Elsewhere.NOTHING
            if self._movers:
                # The snapshot lacks the movers, some of which stay where they are.
                return _OF_MOVERS
            _, is_own, is_barred = self._role(pod)
            return Elsewhere.SELECTION if is_own else Elsewhere.TAINTS if is_barred else Elsewhere.NOTHING

        snapshot = self._loosened(self.snapshot, changes)
        pods = [snapshot.pods[pod.name] for pod in (*self.required, *self.optional)]
        return self._with_roles(Problem(State(snapshot), pods, tag=self._role))

    @cached_property
    def _names(self) -> tuple[set[str], set[str]]:
        """The names of the pods that need a place in every reservation, and of those that are the workload's."""
        own = {pod.name for pod in self.own}
        # A DaemonSet makes no pod for a node whose taint it does not tolerate.
        sure = (p for p in self.required if not (p.is_daemon and p.planned and self.is_barred(p)))
        return own.union(pod.name for pod in sure), own

    def _role(self, pod: Pod) -> tuple[bool, bool, bool]:
        required, own = self._names
        return pod.name in required, pod.name in own, pod.name not in own and self.is_barred(pod)

    def _with_roles(self, problem: Problem) -> Relaxed:
        return Relaxed(problem, *np.array(list(map(self._role, problem.batch.pods))).T)

    def _loosened(self, snapshot: Snapshot, changes: Callable[[Pod], Elsewhere]) -> Snapshot:
        snapshot = without_nominations(snapshot)
        return self._with_groups(snapshot.derive(Filters).relaxed(snapshot, changes))

    def _with_groups(self, relaxed: Snapshot) -> Snapshot:
        """Gives back the groups that have no mover, since every reservation must keep them as they are here."""
        loose = {pod.groups[0].name for pod in self._movers if pod.groups}
        members = {
            key: replace(relaxed.pods[key], groups=pod.groups)
            for key, pod in self.snapshot.pods.items()
            if pod.groups and pod.groups[0].name not in loose
        }
        return replace(relaxed, pods={**relaxed.pods, **members}) if members else relaxed


def _ordinary_pods(residents: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in residents if pod.state == "running" and not (pod.is_daemon or pod.is_mirror)]


def _bulk(pod: Pod, node: Node) -> int:
    """Returns 1 to about 1,000. It grows faster than the pod's share of the node, as large pods are hard to move."""
    shares = (n / whole for name, n in pod.profile.requests.items() if (whole := node.allocatable.get(name)))
    return 1 + round(1_000 * min(max(shares, default=0), 1) ** 2)
