"""Benders cuts for lifting: counting arguments over the bundles of the tainted nodes.

A bundle is named by its node's index and its own place among that node's bundles.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import mul

import numpy as np

from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.questions.taints_to_lift.taint_classes import LiftingProblem
from podfit.questions.taints_to_lift.tainted_nodes import Capacity, TaintedNode
from podfit.rules.census import Mask
from podfit.rules.conditions import Balance
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.duality import certified_cut
from podfit.solve.bounds.grouping import coarsened
from podfit.solve.optimize.cuts import Cut

_FEW_DOMAINS = 12
_MOST_CELLS = 5_000
_SLIVER = 1e-5
"""The share of a bundle that is not chosen. With none, its limits would get no meaningful duals."""


def _cut(values: Mapping[int, Sequence[int]], least: int) -> Cut:
    """Returns the cut that the values of each node's chosen bundle add up to `least` or more."""
    gains = {(node, n): value - own[0] for node, own in values.items() for n, value in enumerate(own) if n}
    return Cut(gains, least - sum(own[0] for own in values.values()))


def counting_cuts(lifting: LiftingProblem, tainted: Mapping[int, TaintedNode]) -> Iterator[Cut]:
    """Yields cuts that each class of pod has enough places, and that one that spreads has its share everywhere."""
    most, is_plain = lifting.problem.most, np.ones(len(lifting.snapshot.nodes), dtype=np.bool_)
    is_plain[list(tainted)] = False
    fewest = most.copy()
    for node, (bundles, _) in tainted.items():
        fewest[:, node] = np.min([bundle.capacity.most for bundle in bundles], axis=0)
    for classes, nodes, pods in _places_needed(lifting):
        if fewest[classes][:, nodes].sum() < pods:
            tick()
            values = {
                node: [int(bundle.capacity.most[classes].sum() * nodes[node]) for bundle in bundles]
                for node, (bundles, _) in tainted.items()
            }
            yield _cut(values, pods - int(most[classes][:, nodes & is_plain].sum()))


def _places_needed(lifting: LiftingProblem) -> Iterator[tuple[list[int], Mask, int]]:
    """Yields classes of pod, some nodes, and how many such pods those nodes must hold."""
    problem, everywhere = lifting.problem, np.ones(len(lifting.snapshot.nodes), dtype=np.bool_)
    for pod_class in np.flatnonzero(lifting.needed).tolist():
        yield [pod_class], everywhere, int(lifting.needed[pod_class])
    for rule in problem.filters.rules:
        for balance in rule.balances(problem.batch):
            yield from _shares(balance, int(lifting.needed[balance.classes].sum()))


def _shares(balance: Balance, pods: int) -> Iterator[tuple[list[int], Mask, int]]:
    """Yields how many pods the domains of a spread must take.

    The lowest domain must rise until the others, within the skew of it, hold the rest.
    """
    topology, counts, weights, _, skew = balance
    peers = [pod_class for pod_class, weight in weights.items() for _ in range(weight)]
    lowest = int(counts.min())
    while np.maximum(lowest + skew - counts, 0).sum() - skew < pods:
        lowest += 1
    for domain in np.flatnonzero(counts < lowest).tolist():
        yield peers, topology.domains == domain, lowest - int(counts[domain])
    for domain in range(len(counts)) if len(counts) <= _FEW_DOMAINS else ():
        if_higher = np.maximum(lowest + 1 - np.delete(counts, domain), 0).sum()
        if_not = pods - max(lowest + skew - counts[domain], 0)
        yield peers, topology.covers & (topology.domains != domain), int(min(if_higher, if_not))


class Subproblem:
    """The linear program that places the pods in fractions, once a bundle is chosen on each tainted node."""

    def __init__(self, lifting: LiftingProblem, tainted: Mapping[int, TaintedNode]) -> None:
        self._needed, problem = lifting.needed, lifting.problem
        self._limits = limits = problem.limits
        self._capacities: list[Capacity] = []
        for group in coarsened(problem, limits.alike).members:
            if members := [node for node in group if node not in tainted]:
                rows = np.flatnonzero(lifting.joint_limits[:, members].any(axis=1))
                room = [sum(amounts) for amounts in limits.room[rows][:, members].tolist()]
                most = problem.most[:, members].sum(axis=1)
                demand = limits.demand[:, limits.limit_at[rows, members[0]]]
                self._capacities.append(Capacity(members[0], most, demand.T, room))
        self._plain = len(self._capacities)
        numbers: dict[tuple[object, ...], int] = {}

        def number_of(new: Capacity) -> int:
            key = (limits.shared_sets[new.node], new.most.tobytes(), new.demand.tobytes(), *new.room)
            if key not in numbers:
                numbers[key] = len(self._capacities)
                self._capacities.append(new)
            return numbers[key]

        self._numbers = {
            node: [number_of(b.capacity) for b in each.bundles] for node, each in tainted.items()
        }
        self._groups = [[number] for number in range(self._plain)] + self._similar()

    def _similar(self) -> list[list[int]]:
        """Groups the bundles' capacities until the program is quick. A group's pods share its room."""
        own = {n: each for n, each in enumerate(self._capacities) if n >= self._plain and each.most.any()}
        kinds = by_key(own, lambda n: (self._limits.shared_sets[own[n].node], own[n].demand.tobytes()))
        groups = [[number] for number in own]
        for steps in (16, 8, 3, 0):
            if sum(np.count_nonzero(own[group[0]].most) for group in groups) <= _MOST_CELLS:
                break
            groups = []
            for numbers in kinds.values():
                tick()
                sizes = np.array(
                    [[np.count_nonzero(own[n].most), *own[n].room] for n in numbers], dtype=float
                )
                levels = map(tuple, (sizes / np.maximum(sizes.max(axis=0), 1) * steps).round().tolist())
                groups += by_key(numbers, dict(zip(numbers, levels, strict=True)).get).values()
        return groups

    def cut(self, chosen: Mapping[int, int]) -> Cut | None:
        """Returns a cut from the program's duals, if the pods do not fit with these bundles, by node."""
        shares = np.where(np.arange(len(self._capacities)) < self._plain, 1, _SLIVER)
        np.add.at(shares, [numbers[chosen.get(node, 0)] for node, numbers in self._numbers.items()], 1)
        program = Program()
        copies, placed = program.parameters(shares), program.columns(self._needed, 1)
        sizes = program.parameters([shares[group].sum() for group in self._groups])
        links = program.rows(np.zeros_like(self._needed))
        program.put(links, placed, 1)
        shared = []
        for limit in self._limits.shared:
            amounts = np.zeros_like(self._needed)
            amounts[list(limit.demand)] = list(limit.demand.values())
            shared.append((program.rows(limit.room, amounts.max()), amounts, set(limit.nodes.tolist())))
        for group, size in zip(self._groups, sizes.tolist(), strict=True):
            tick()
            members = [self._capacities[number] for number in group]
            most, (node, _, demand, _) = np.max([each.most for each in members], axis=0), members[0]
            classes = np.flatnonzero(most)
            pods = program.columns(np.minimum(most, self._needed)[classes], per=size)
            rows = program.rows(np.zeros(len(demand), np.int64), np.maximum(demand.max(axis=1), 1))
            program.put(links[classes], pods, -1)
            program.put(rows[:, None], pods, demand[:, classes])
            program.put(rows, copies[group, None], [[-amount for amount in each.room] for each in members])
            for row, amounts, nodes in shared:
                if node in nodes:
                    program.put(row, pods, amounts[classes])
        solution = program.solve()
        if solution is None or solution.objective > self._needed.sum() - _SLIVER:
            return None
        factors, most_of_all = certified_cut(program, solution.duals, [*copies, *placed, *sizes])
        worth = [-factor for factor in factors[: len(copies)]]
        for group, factor in zip(self._groups, factors[len(copies) + len(placed) :], strict=True):
            for number in group:
                worth[number] -= factor
        wanted = sum(map(mul, factors[len(copies) :], self._needed.tolist()))
        values = {node: [worth[n] for n in numbers] for node, numbers in self._numbers.items()}
        return _cut(values, wanted - sum(worth[: self._plain]) - most_of_all)
