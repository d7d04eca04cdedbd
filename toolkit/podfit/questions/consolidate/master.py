"""The master problem of consolidation: conditions that every true consolidation meets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from podfit.model.clock import tick
from podfit.questions.consolidate.goal import Goal
from podfit.rules import smt
from podfit.rules.filters import Filters
from podfit.rules.removal import Removal
from podfit.solve.backends.prover import Prover
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.optimize.master import Master


class RemovalMaster(Master[int]):
    """The capacity in whole numbers, and what the rules declare of the cluster after a removal."""

    def __init__(
        self, capacity: Capacity, goal: Goal, costs: Mapping[int, int], symmetry: Sequence[Sequence[int]]
    ) -> None:
        self._capacity, self._script = capacity, smt.Script()
        self._removed = [
            self._script.count(f"{node.name} is removed", int(free))
            for node, free in zip(capacity.nodes, goal.free.tolist(), strict=True)
        ]
        self._placed = [self._places(pod_class) for pod_class in range(len(capacity.examples))]
        for condition in chain(self._room(), self._rules()):
            tick()
            self._script.require(condition)
        kept = {node: smt.total([1, smt.times(-1, self._removed[node])]) for node in costs}
        super().__init__(Prover(self._script), kept, costs, symmetry)

    def hint(self) -> dict[str, str]:
        """Returns a node for each pod that needs one."""
        capacity, value = self._capacity, self.prover.value
        places = [
            [node for node, term in terms.items() for _ in range(value(term))] for terms in self._placed
        ]
        return {
            pod.name: capacity.nodes[places[pod_class].pop()].name
            for pod, pod_class, home in zip(
                capacity.pods, capacity.pod_class.tolist(), capacity.home.tolist(), strict=True
            )
            if home < 0 or value(self._removed[home])
        }

    def _places(self, pod_class: int) -> dict[int, smt.Int]:
        """Declares how many pods of the class go to each node, which in all are as many as leave."""
        capacity, counts = self._capacity, {}
        for node in np.flatnonzero(capacity.most[pod_class]).tolist():
            tick()
            most = capacity.most.item(pod_class, node)
            counts[node] = self._script.count(
                f"pods like {capacity.examples[pod_class].name} on node {node}", most
            )
            self._script.require(
                smt.at_most(smt.total([counts[node], smt.times(most, self._removed[node])]), most)
            )
        homes = capacity.home[capacity.pod_class == pod_class].tolist()
        leaving = smt.total(1 if home < 0 else self._removed[home] for home in homes)
        self._script.require(smt.equal(smt.total(counts.values()), leaving))
        return counts

    def _rules(self) -> Iterable[smt.Bool]:
        """Returns the rules' conditions after a removal, or none if a rule counts a member of a group.

        Those conditions assume that a pod stays until its node goes, and that no pending pod arrives. A group that
        restarts breaks both assumptions.
        """
        before, examples = self._capacity.stand_ins.before, self._capacity.examples
        filters = self._capacity.stand_ins.emptied.derive(Filters)
        single = [pod_class for pod_class, pod in enumerate(examples) if not pod.groups]
        pods, placed = [examples[each] for each in single], [self._placed[each] for each in single]
        members = {pod.profile: pod for pod in (*before.pods.values(), *examples) if pod.groups}.values()
        measures = {each for pod in pods for each in filters.counts_elsewhere(pod)} if members else ()
        if any(measure.weigh(member) for measure in measures for member in members):
            return ()
        return before.derive(Filters).after_removal(Removal(self._script, pods, self._removed, placed))

    def _room(self) -> Iterator[smt.Bool]:
        limits = self._capacity.limits
        for row, node in np.argwhere(limits.binds).tolist():
            demand = limits.demand[:, limits.limit_at[row, node]] * (self._capacity.most[:, node] > 0)
            unit = max(int(np.gcd.reduce(demand)), 1)
            room = limits.room.item(row, node) // unit
            taken = (
                smt.times(demand.item(k) // unit, self._placed[k][node])
                for k in np.flatnonzero(demand).tolist()
            )
            yield smt.at_most(smt.total([*taken, smt.times(room, self._removed[node])]), room)
