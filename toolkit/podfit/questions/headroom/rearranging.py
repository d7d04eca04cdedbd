"""Moves and swaps the other pods so that they leave room for more copies, by simulated annealing on the limits.

A node is worth the copies that fit on it. The part of a copy that is left over counts too, by its square, so the
search gathers such parts until they make a whole one.
"""

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Plan, Problem

_PART = 0.8
"""The worth of nearly one more copy."""
_HEAT = 0.03
_PARTNERS = 300
"""How many pods one step tries to swap with."""


def rearranged(problem: Problem, copied: int, plan: Plan, *, steps: int, seed: int, enough: int) -> Ints:
    """Returns the plan's pods by class and node, with room for the most copies of a class or for `enough`."""
    layout, random = _Layout(problem, copied, plan), np.random.default_rng(seed)
    best, most = layout.at.copy(), layout.copies
    for step, pod in enumerate(random.integers(len(best), size=steps).tolist()):
        tick()
        if most >= enough:
            break
        layout.step(pod, _HEAT * (1 - step / steps), random)
        if layout.copies >= most:
            best, most = layout.at.copy(), layout.copies
    table = np.zeros_like(problem.most)
    np.add.at(table, (layout.classes, layout.nodes[best]), 1)
    return table


class _Layout:
    """It has only the nodes that can take some of the pods, numbered anew. Its tables are by row of limits and node."""

    def __init__(self, problem: Problem, copied: int, plan: Plan) -> None:
        limits, assignment = problem.limits, problem.assignment(plan)
        self.nodes = nodes = np.flatnonzero(problem.most.any(axis=0))
        classes, at = np.nonzero(counts := assignment[:, nodes])
        self.classes, self.at = np.repeat(classes, counts[classes, at]), np.repeat(at, counts[classes, at])
        self._places, self._most = problem.most[:, nodes] - counts, problem.most[copied, nodes]
        self._demand, self._limit_at = limits.demand.astype(float), limits.limit_at[:, nodes]
        self._free = limits.room[:, nodes].astype(float)
        np.subtract.at(self._free.T, self.at, self._load(self.classes, self.at).T)
        size = self._demand[copied][self._limit_at]
        self._per_copy, self._unlimited = 1 / np.maximum(size, 1), np.where(size > 0, 0, np.inf)
        self._worth = self._worth_with(self._free, np.arange(len(nodes)))
        # The limits do not show what rules count by domain, so a pod stays in the domains that it or a copy reads.
        pods, topologies = problem.batch.pods, problem.filters.topologies
        reads = [(*topologies(pods[copied]), *topologies(pod)) for pod in pods]
        kinds = {each: limits.grouped(*(topology.domains[None] for topology in each)) for each in set(reads)}
        self._kinds = np.array([kinds[each].domains[nodes] for each in reads])

    @property
    def copies(self) -> int:
        return int(np.floor(self._worth).sum())

    def step(self, pod: int, heat: float, random: np.random.Generator) -> None:
        """Makes the best move or swap of this pod, with noise. It may stay where it is."""
        own, home, kinds = self.classes.item(pod), self.at.item(pod), self._kinds
        targets = np.flatnonzero((self._places[own] > 0) & (kinds[own] == kinds[own, home]))
        targets = targets[targets != home]
        partners = np.flatnonzero(np.isin(self.at, targets, kind="table"))
        partners = random.choice(partners, _PARTNERS) if len(partners) > _PARTNERS else partners
        theirs = self.classes[partners]
        can_come = (self._places[theirs, home] > 0) & (
            kinds[theirs, self.at[partners]] == kinds[theirs, home]
        )
        partners, theirs = partners[can_come], theirs[can_come]
        # The swaps come first. After them, one entry here stands for all the moves.
        nodes, homes = np.append(self.at[partners], targets), np.full(len(partners) + 1, home)
        there = self._free[:, nodes] - self._load(own, nodes)
        there[:, : len(partners)] += self._load(theirs, self.at[partners])
        here = self._free[:, homes] + self._load(own, homes)
        here[:, :-1] -= self._load(theirs, homes[:-1])
        worth_there, worth_here = self._worth_with(there, nodes), self._worth_with(here, homes)
        entry = np.minimum(np.arange(len(nodes)), len(partners))
        gains = worth_there - self._worth[nodes] + worth_here[entry] - self._worth[home]
        gains += heat * random.gumbel(size=len(nodes))
        if len(nodes) and gains[best := int(gains.argmax())] > heat * random.gumbel():
            node = nodes.item(best)
            self._free[:, node], self._free[:, home] = there[:, best], here[:, entry[best]]
            self._worth[node], self._worth[home] = worth_there[best], worth_here[entry[best]]
            self._move(pod, node)
            if best < len(partners):
                self._move(partners.item(best), home)

    def _move(self, pod: int, node: int) -> None:
        self._places[self.classes[pod], self.at[pod]] += 1
        self._places[self.classes[pod], node] -= 1
        self.at[pod] = node

    def _load(self, classes: Ints | int, nodes: Ints) -> Floats:
        return np.asarray(self._demand[classes, self._limit_at[:, nodes]])

    def _worth_with(self, free: Floats, nodes: Ints) -> Floats:
        """Returns the nodes' worth with so much room free, and far less than 0 for any that is overfull."""
        fractions = free * self._per_copy[:, nodes] + self._unlimited[:, nodes] + 1e-9
        part, whole = np.modf(np.minimum(fractions.min(axis=0, initial=np.inf), self._most[nodes]))
        return np.where((free < 0).any(axis=0), -1e9, whole + _PART * part**2)
