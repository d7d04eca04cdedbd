"""Sets of nodes that are worth verifying before the master is asked."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np

from podfit.model.keys import by_key
from podfit.model.snapshot import Pod
from podfit.questions.taints_to_reserve.edit_space import Found, ReservingSpace
from podfit.questions.taints_to_reserve.relaxed import Relaxed
from podfit.questions.taints_to_reserve.spread import balanced
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.deciding import decide
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.driver import Optimizer

Nodes = frozenset[int]

_MOST_DOMAINS = 6
_BRANCHES = 200
_PATIENCE = 2


class Guesses:
    """Guesses take the nodes that hold most of the workload, and of those the ones with the least `disruption`."""

    def __init__(
        self, search: Optimizer[int, Found], space: ReservingSpace[int], relaxed: Relaxed, disruption: Ints
    ) -> None:
        self._search, self._space, self._relaxed, self._disruption = search, space, relaxed, disruption
        problem, filters = relaxed.problem, space.snapshot.derive(Filters)
        need = problem.sizes * relaxed.barred / np.maximum(problem.most.sum(axis=1), 1)
        self._loss = (need[:, None] * problem.most).sum(axis=0).round(6)
        """How much the other pods would miss each node."""
        ranked = np.lexsort((self._loss, disruption, -relaxed.holds))
        self._ranked = ranked[relaxed.holds[ranked] > 0]
        samples = {pod.profile: pod for pod in space.own}.values()
        self._topologies = list(dict.fromkeys(each for pod in samples for each in filters.topologies(pod)))

    def quick(self, rest: Sequence[Pod]) -> Iterator[Nodes]:
        """Yields the first guesses, and bounds the search by the workload's spread. `rest` has all other pods."""
        space, ranked, loss = self._space, self._ranked, self._loss
        spreads = list(balanced(space.snapshot, space.own, rest, self._relaxed.holds, ranked))
        for ways in spreads:
            self._search.raise_bound(ways[0].bound if ways else math.inf)
        yield from (way.nodes for ways in spreads for way in ways[:2])
        yield self._enough(ranked)
        if self._search.best is None:
            yield self._snug()
        for share in (0.95, 0.8, 0.5) if spreads and len(ranked) else ():
            spared = ranked[loss[ranked] <= np.quantile(loss[ranked], share)]
            for ways in balanced(space.snapshot, space.own, rest, self._relaxed.holds, spared):
                yield from (way.nodes for way in ways[:2])

    def thorough(self) -> Iterator[Nodes]:
        """Yields guesses from the linear relaxation, whose cut it learns, and from each topology domain."""
        search, space, ranked, relaxation = self._search, self._space, self._ranked, self._relaxed.linear()
        gain = np.full(len(self._loss), -1.0)
        place = np.argsort(np.lexsort((self._disruption, -self._relaxed.holds))).item
        if advice := relaxation.solve(gain):
            search.learn(
                Cut({node: -factor for node, factor in enumerate(advice.cut.coefficients)}, -advice.cut.limit)
            )
        for spare in (0, 0.05):
            if search.is_proved or not (advice := relaxation.solve(gain, branches=_BRANCHES, spare=spare)):
                break
            groups = (sorted(group, key=place) for group in advice.groups.members)
            advised = [node for group in groups for node in group[: round(advice.switched[group].sum())]]
            yield frozenset(advised)
            yield self._enough(
                [*sorted(advised, key=place), *np.setdiff1d(ranked, advised, assume_unique=True)]
            )
        for topology in self._topologies:
            domains = by_key(ranked[topology.covers[ranked]].tolist(), topology.domain_of.__getitem__)
            yield from sorted(filter(None, map(self._enough, domains.values())), key=len)[:_MOST_DOMAINS]
            yield from self._ever_more([n for n in chain(*zip_longest(*domains.values())) if n is not None])
        yield from self._ever_more(ranked)
        others = space.required[len(space.own) :]
        if search.best is None and (
            plan := decide(State(space.snapshot), space.own, optional=others, rounds=1).plan
        ):
            yield frozenset(node.index for pod in space.own if (node := plan.placed[pod].node))

    def trim(self) -> None:
        """Gives back the incumbent's nodes, first those that hold the fewest of the workload's pods."""
        if found := self._search.result:
            names = {pod.name for pod in self._space.own}
            loads = Counter(node.index for pod, node, _ in found.plan.steps if node and pod.name in names)
            self._search.drop(sorted(self._space.costs, key=loads.__getitem__), 2, _PATIENCE)

    def _enough(self, nodes: Sequence[int] | Ints, least: int = 0) -> Nodes:
        """Returns the first nodes that hold the workload. The last need hold only what is left."""
        order, least = np.asarray(nodes, dtype=np.int64), max(least, self._search.bound)
        holds, size = self._relaxed.holds, self._relaxed.size
        count = int(np.searchsorted(np.cumsum(holds[order]), size)) + 1
        if count > len(order):
            return frozenset()
        if count < least or self._topologies:
            return frozenset(order[: max(count, least)].tolist())
        first, rest = order[: count - 1], order[count - 1 :]
        rest = rest[holds[rest] >= size - holds[first].sum()]
        return frozenset(
            [*first.tolist(), rest.item(np.lexsort((self._loss[rest], self._disruption[rest]))[0])]
        )

    def _snug(self) -> Nodes:
        """Returns nodes that hold the workload with little room left over, which a full cluster cannot spare."""
        holds, limits, ranked = self._relaxed.holds, self._relaxed.problem.limits, self._ranked
        sizes = (limits.room * limits.unit).sum(axis=0)
        order = ranked[np.argsort(sizes[ranked] / holds[ranked], kind="stable")]
        first, rest = np.split(order, [np.searchsorted(np.cumsum(holds[order]), self._relaxed.size)])
        rest = rest[holds[rest] >= self._relaxed.size - holds[first].sum()]
        return frozenset([*first.tolist(), *rest[np.argsort(sizes[rest], kind="stable")[:1]].tolist()])

    def _ever_more(self, nodes: Sequence[int] | Ints) -> Iterator[Nodes]:
        """Yields ever more of the first nodes, from the bound upwards, until a reservation is found."""
        count, stride = self._search.bound, 1 + self._search.bound // 8
        while count <= len(nodes) and count < self._search.cost:
            yield self._enough(nodes, count)
            count, stride = count + stride, stride * 2
