"""Bounds and places very many equal pods without making each one: a single pod stands for them all."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod
from podfit.questions.headroom.rearranging import rearranged
from podfit.rules.census import Census, Ints, Mask, Topology
from podfit.rules.state import State
from podfit.solve.bounds import relaxation
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.leftovers import leftover_rows
from podfit.solve.core.effort import steps_at
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import weighed
from podfit.solve.heuristics.greedy import Guide, pack
from podfit.solve.search import Search

MOST_COPIES = 1_000_000
FEW_PODS, MANY_PODS = 500, 5_000
_NEAR = 0.99
_MOST_CELLS = 120_000
_STEPS_PER_POD, _MOST_STEPS = 15, 3_000
"""The steps of rearranging in the first round."""


def is_enough(found: int, bound: int, pods: int, *, is_patient: bool) -> bool:
    """Says whether a search may stop. With few pods or a long timeout it needs a proof, and else to be near one."""
    return found >= (bound if pods <= FEW_PODS or is_patient else _NEAR * bound)


def replica_search(start: State, plan: Plan, optional: Collection[Pod], new: Collection[Pod]) -> Search:
    """Returns a search that starts from the plan. It first keeps the plan's pods, and then adds `new` ones."""
    is_kept, is_new = plan.placed.__contains__, set(new).__contains__
    problem = Problem(start, [*plan.placed, *optional, *new], tag=lambda pod: (is_kept(pod), is_new(pod)))
    search = Search(problem, [weighed(problem, is_kept), weighed(problem, is_new)])
    search.offer(plan)
    return search


def improve_enough(search: Search, *, is_patient: bool) -> None:
    """Runs the search until its second score, which counts the replicas' pods, is enough."""
    for rounds in count(1):
        search.improve(2, rounds)
        if is_enough(search.values[1], search.bounds[1], len(search.problem.class_of), is_patient=is_patient):
            return


class Filled(NamedTuple):
    state: State
    """The state with the other pods and the copies in place."""
    copies: Ints
    """The number of copies on each node."""
    stand_in: Pod | None = None
    """The pod that stands for all the copies, if the state has no step for each."""

    @property
    def total(self) -> int:
        return int(self.copies.sum())


class Copies:
    """Finds room for the `samples` and any number of copies of the last, while the pods of `plan` keep a place.

    `best` and `bound` hold whenever a method stops.
    """

    def __init__(self, start: State, plan: Plan, optional: Collection[Pod], samples: Sequence[Pod]) -> None:
        self._start, self._pod, self._kept = start, samples[-1], plan.placed.keys()
        self._others = [*plan.placed, *optional]
        self._ceiling = on_empty_nodes(start, self._pod) + len(samples)
        new = [*samples, *[self._pod] * min(self._ceiling, MOST_COPIES)]
        self._search = search = replica_search(start, plan, optional, new)
        self._problem = problem = search.problem
        self._class = problem.class_of[self._pod]
        self._demand = problem.limits.demand[self._class][problem.limits.limit_at]
        search.relax(1)
        filters = problem.filters
        self.can_stand_in = len(set(map(filters.class_of, samples))) == 1 and not filters.allocates(self._pod)
        """Whether `fill` may be used. Devices go to claims, and each replica has its own."""
        self.plan = plan
        """The other pods' part of `best`."""
        self.best = Filled(start.after(plan.steps), np.zeros(len(start.snapshot.nodes), dtype=np.int64))

    @property
    def bound(self) -> int:
        return self._search.bounds[1] if self._search.bounds[1] < MOST_COPIES else self._ceiling

    def tighten(self) -> None:
        """Lowers the bound by the room that whole copies leave over."""
        self._search.relax_by(self._grouping, 1)

    def fill(self, most: int, level: int) -> None:
        """Looks for room for up to `most` copies. Round 1 starts from the relaxation, and the others from `best`."""
        plan = self.plan
        if level == 0:
            self._offer(plan, most)
        elif level == 1 and self._kept:
            advice = relaxation.advice(self._grouping, self._search.scores[1], self._search.floors(1))
            plan = self._packed(advice) if advice else plan
            self._offer(plan, most)
        if self.best.total < most and self._kept and plan.placed.keys() >= self._kept:
            steps = steps_at(max(level - 1, 0), min(_STEPS_PER_POD * len(self._kept), _MOST_STEPS))
            # Under a balance, room for so many copies does not say that they all fit.
            enough = MOST_COPIES if self._class in self._problem.watched else most
            table = rearranged(self._problem, self._class, plan, steps=steps, seed=level, enough=enough)
            self._offer(self._packed(Guide(self._start.snapshot.derive(Census).each_node, table)), most)

    @cached_property
    def _grouping(self) -> Grouping:
        grouping = Grouping(self._problem, with_topology=True, most_cells=_MOST_CELLS)
        grouping.rows += leftover_rows(grouping, self._class)
        return grouping

    @cached_property
    def _without_copies(self) -> Problem:
        return Problem(self._start, self._others, tag=self._kept.__contains__)

    def _packed(self, guide: Guide) -> Plan:
        problem = self._without_copies
        guide = Guide(guide.groups, guide.pods[: len(problem.classes)])
        return pack(problem, [weighed(problem, self._kept.__contains__)], guide=guide)

    def _offer(self, plan: Plan, most: int) -> None:
        if plan.placed.keys() >= self._kept and (filled := self._filled(plan, most)).total >= self.best.total:
            self.plan, self.best = plan, filled

    def _filled(self, plan: Plan, most: int) -> Filled:
        """Adds copies in rounds over the nodes, since a node that a balance closes now may open later."""
        state, pod, problem = self._start.after(plan.steps), self._pod, self._problem
        pod_class, rules = problem.class_of[pod], problem.filters.concerning(pod)
        room = problem.limits.room.copy()
        for other, step in plan.placed.items():
            assert step.node is not None
            at = step.node.index
            room[:, at] -= problem.limits.demand[problem.class_of[other]][problem.limits.limit_at[:, at]]
        spare = np.where(self._demand > 0, room // np.maximum(self._demand, 1), MOST_COPIES)
        spare = np.minimum(spare.min(axis=0, initial=MOST_COPIES), problem.most[pod_class])
        copies, left = np.zeros_like(spare), min(most, MOST_COPIES)
        # Where order does not matter, the last copy on a node passes only if all of them would.
        in_bulk = not any(rule.watches(pod) for rule in rules)
        balances = (balance for rule in rules for balance in rule.balances(problem.batch))
        balanced = [balance.topology for balance in balances if pod_class in balance.classes]
        while left:
            before = left
            for index in self._open(state, spare > copies, balanced):
                tick()
                wanted = min(spare.item(index) - copies.item(index), left) if in_bulk else min(left, 1)
                taken = self._take(state, index, wanted)
                copies[index] += taken
                left -= taken
            if left == before or in_bulk:
                break
        return Filled(state, copies, pod)

    def _open(self, state: State, has_room: Mask, balanced: Sequence[Topology]) -> list[int]:
        """Returns nodes from each domain in turn, so that one round gets far under a balance."""
        nodes = np.flatnonzero(has_room)
        for topology in balanced:
            if not topology.is_per_node:
                domains = topology.domains[nodes]
                order = np.argsort(domains, kind="stable")
                turns = np.arange(len(nodes)) - np.searchsorted(domains[order], domains[order])
                nodes = nodes[order][np.argsort(turns, kind="stable")]
                # A domain with few nodes left holds the others back, so longer rounds would be wasted.
                fewest = np.unique(domains, return_counts=True)[1].min(initial=len(nodes))
                if fewest * len(topology.names) * 4 < len(nodes) and self._admits(state, nodes.item(0)):
                    return list(nodes[: (fewest + 1) * len(topology.names)].tolist())
        return list(nodes.tolist())

    def _admits(self, state: State, node: int) -> bool:
        return self._problem.filters.admit(self._pod, state.snapshot.nodes[node], state) is not None

    def _take(self, state: State, node: int, wanted: int) -> int:
        if wanted > 1:
            state.shift(self._pod, node, wanted - 1)
            if self._admits(state, node):
                state.shift(self._pod, node, 1)
                return wanted
            state.shift(self._pod, node, 1 - wanted)
        taken = 0
        while taken < wanted and self._admits(state, node):
            state.shift(self._pod, node, 1)
            taken += 1
        return taken


def on_empty_nodes(start: State, pod: Pod) -> int:
    """Returns an upper bound on the pod's copies that needs no search."""
    if not pod.profile.tested_requests:
        raise InputError(
            f"The profile {pod.profile.scheduler.name} turns off NodeResourcesFit, so no node is ever full for "
            f"{pod.workload or pod.name}, and its headroom has no meaning."
        )
    sizes = [(name, n) for name, n in pod.profile.requests.items() if n and name in ("pods", "cpu", "memory")]
    nodes = start.snapshot.nodes
    return sum(min(node.allocatable.get(name, 0) // n for name, n in sizes) for node in nodes)
