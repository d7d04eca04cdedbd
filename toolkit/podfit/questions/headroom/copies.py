"""Bounds and places very many equal pods without making each one: a single pod stands for them all."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import NamedTuple

import numpy as np

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.state import State
from podfit.solve.bounds import relaxation
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import weighed
from podfit.solve.heuristics.greedy import Guide, best_fit, cosine, pack
from podfit.solve.search import Search

MOST_COPIES = 1_000_000
FEW_PODS, MANY_PODS = 500, 5_000
"""With few pods, a search runs until it has a proof. With many, it runs only under a longer timeout."""


class Filled(NamedTuple):
    state: State
    """The state with the other pods and the copies in place."""
    copies: Ints
    """The number of copies on each node."""

    @property
    def total(self) -> int:
        return int(self.copies.sum())


class Copies:
    """Finds room for the `samples` and any number of copies of the last, while the pods of `plan` keep a place."""

    def __init__(self, start: State, plan: Plan, optional: Collection[Pod], samples: Sequence[Pod]) -> None:
        self._start, self._plan, self._pod = start, plan, samples[-1]
        self._others, new = [*plan.placed, *optional], set(samples)
        self._tag = lambda pod: (pod in plan.placed, pod in new)
        ceiling = on_empty_nodes(start, self._pod) + len(samples)
        pods = [*self._others, *samples, *[self._pod] * min(ceiling, MOST_COPIES)]
        self._problem = problem = Problem(start, pods, tag=self._tag)
        self._demand = problem.limits.demand[problem.class_of[self._pod]][problem.limits.limit_at]
        self._search = search = Search(
            problem, [weighed(problem, each.__contains__) for each in (plan.placed, new)]
        )
        search.offer(plan)
        search.relax(1)
        self.bound = search.bounds[1] if search.bounds[1] < MOST_COPIES else ceiling
        filters = problem.filters
        self.can_stand_in = len(set(map(filters.class_of, samples))) == 1 and not filters.allocates(self._pod)
        """Whether `fill` may be used. Devices go to claims, and each replica has its own."""

    def fill(self, most: int) -> Filled:
        """Returns the best of a few packings of the other pods, each filled up with at most `most` copies."""
        best = self._filled(self._plan, most)
        if best.total >= most or not self._plan.placed:
            return best
        advice = relaxation.advice(Grouping(self._problem), self._search.scores[1], self._search.floors(1))
        if advice is None:
            return best
        problem = Problem(self._start, self._others, tag=self._tag)
        kept = weighed(problem, self._plan.placed.__contains__)
        guide = Guide(advice.groups, advice.pods[: len(problem.classes)])
        for heuristic, is_even in ((best_fit, False), (cosine, True), (best_fit, True)):
            with self._holding(problem, self._advised(advice, is_even)):
                plan = pack(problem, [kept], heuristic=heuristic, guide=guide)
            plan = pack(problem, [kept], heuristic=heuristic, after=plan)
            with suppress(OutOfTimeError):
                if plan.placed.keys() >= self._plan.placed.keys():
                    best = max(best, self._filled(plan, most), key=lambda filled: filled.total)
            if best.total >= most:
                break
        return best

    def _advised(self, advice: Guide, is_even: bool) -> Ints:
        """Returns the relaxation's copies by node: evenly over each group, or on as few nodes as hold them."""
        pod_class = self._problem.class_of[self._pod]
        most, copies = (
            self._problem.most[pod_class],
            np.zeros(len(self._start.snapshot.nodes), dtype=np.int64),
        )
        for group, members in enumerate(advice.groups.members):
            share, room = advice.pods.item(pod_class, group), np.cumsum(most[members])
            reached = room * share // max(room[-1], share, 1) if is_even else np.minimum(room, share)
            copies[members] = np.diff(reached, prepend=0)
        return copies

    @contextmanager
    def _holding(self, problem: Problem, copies: Ints) -> Iterator[None]:
        """Hides the room of these copies from a packing of the other pods, by swapping the problem's limits."""
        own, whole = problem.limits, self._problem.limits
        problem.limits = copy(whole)
        problem.limits.room = np.maximum(whole.room - self._demand * copies, 0)
        problem.limits.demand = whole.demand[: len(problem.classes)]
        try:
            yield
        finally:
            problem.limits = own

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
        return Filled(state, copies)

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
