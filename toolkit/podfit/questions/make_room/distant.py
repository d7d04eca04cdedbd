"""The relaxation's rows for rules that read other nodes, from what those rules declare."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.groups import GroupSpec
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod
from podfit.questions.make_room.goal import Goal, pods_of
from podfit.questions.make_room.model import Cell, Model, Row, Waiver
from podfit.rules.batch import Batch
from podfit.rules.census import Census, Ints, Mask, Topology
from podfit.rules.conditions import Balance
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere, Rule
from podfit.rules.state import State


class Tracked(NamedTuple):
    """A class of pods that has cells."""

    example: Pod
    size: int
    most: Ints
    cells: Sequence[Cell]


class Distant:
    """`start` is a state of the snapshot from which every pod is evicted that may be."""

    def __init__(self, goal: Goal, start: State) -> None:
        self._goal, self._start, self._filters = goal, start, start.snapshot.derive(Filters)

    def rows(
        self, classes: Mapping[int, Tracked], class_of: Mapping[str, int], model: Model
    ) -> Iterator[Row]:
        """Yields the rows, and adds the columns that they need to the model."""
        census, members = self._start.snapshot.derive(Census), defaultdict[GroupSpec, list[Tracked]](list)
        for each in classes.values():
            yield from self._rival_rows(each)
            for spec in (spec for spec in each.example.groups if spec.topology_key):
                members[spec].append(each)
        for spec, own in members.items():
            yield from _in_one_domain(spec, census.topology(spec.topology_key), own, model, None)
        pods = (pod for pod in self._goal.waiting if pod.name in class_of)
        waiting = by_key(pods, lambda pod: class_of[pod.name])
        yield from self._peer_rows([classes[k] for k in waiting], list(waiting.values()), model)

    def open_to(self, pod: Pod) -> Mask:
        """Returns the nodes that no pod of the state closes to this one."""
        masks = (rule.open_now(pod, self._start) for rule in self._repelling(pod))
        everywhere = np.ones(len(self._goal.snapshot.nodes), dtype=np.bool_)
        return np.asarray(np.all([everywhere, *(mask for mask in masks if mask is not None)], axis=0))

    def _repelling(self, pod: Pod) -> list[Rule]:
        """Returns the rules by which pods on other nodes can close a node to this one, and never open it."""
        return [
            rule
            for rule in self._filters.concerning(pod)
            if rule.masks_suffice and rule.counts_elsewhere(pod)
            if rule is self._filters.groups or rule.depends_on(pod) == Elsewhere.DEPARTURES
        ]

    def _rival_rows(self, tracked: Tracked) -> Iterator[Row]:
        """Yields rows that keep the class off the nodes that one running pod closes, unless that pod is evicted."""
        pod, nodes = tracked.example, self._goal.snapshot.node_by_name
        measures = [measure for rule in self._repelling(pod) for measure in rule.counts_elsewhere(pod)]
        for rival in pods_of(self._goal.evictions) if measures else ():
            if (home := nodes.get(rival.node or "")) and any(measure.weigh(rival) for measure in measures):
                tick()
                self._start.shift(rival, home.index, +1)
                is_open = self.open_to(pod)
                self._start.shift(rival, home.index, -1)
                if closed := [cell for cell in tracked.cells if not is_open[cell.node]]:
                    yield Row(
                        {**dict.fromkeys(closed, 1), self._goal.eviction_of[rival.name]: -tracked.size}, 0
                    )

    def _peer_rows(
        self, classes: Sequence[Tracked], pods: Sequence[Sequence[Pod]], model: Model
    ) -> Iterator[Row]:
        """Yields the limits that affinity and spread set today. Each holds unless a pod that it counts goes."""
        goal, filters = self._goal, self._goal.snapshot.derive(Filters)
        most = np.array([each.most for each in classes], dtype=np.int64)
        batch = Batch(pods, State(goal.snapshot), frozenset(), most)
        for rule in dict.fromkeys(rule for pod in batch.pods for rule in filters.concerning(pod)):
            own = {k: pod for k, pod in enumerate(batch.pods) if rule in filters.concerning(pod)}
            if rule is filters.groups or not any(
                Elsewhere.ARRIVALS in rule.depends_on(p) for p in own.values()
            ):
                continue
            measures = {m for pod in own.values() for m in (*rule.counts_elsewhere(pod), *rule.watches(pod))}
            counted = (e for e in goal.evictions if any(m.weigh(pod) for m in measures for pod in e.pods))
            model.most[waiver := Waiver(rule)] = 1
            yield Row({waiver: 1, **dict.fromkeys(counted, -1), **dict.fromkeys(goal.taints, -1)}, 0)
            for k, pod in own.items():
                if (is_open := rule.candidates(pod, batch)) is not None:
                    closed = (cell for cell in classes[k].cells if not is_open[cell.node])
                    yield Row({**dict.fromkeys(closed, 1), waiver: -classes[k].size}, 0)
            for number, (topology, members) in enumerate(rule.gatherings(batch)):
                yield from _in_one_domain(
                    (rule, number), topology, [classes[k] for k in members], model, waiver
                )
            for number, balance in enumerate(rule.balances(batch)):
                yield from _balanced((rule, "floor", number), balance, classes, model, waiver)


def _by_domain(topology: Topology, tracked: Tracked) -> dict[int, list[Cell]]:
    return by_key(tracked.cells, lambda cell: topology.domain_of[cell.node])


def _in_one_domain(
    name: Hashable, topology: Topology, classes: Sequence[Tracked], model: Model, waiver: Waiver | None
) -> Iterator[Row]:
    """Yields rows by which the classes' pods all arrive in one domain, which a column picks."""
    picks: dict[Hashable, int] = {}
    for each in classes:
        for domain, cells in _by_domain(topology, each).items():
            picked = (name, domain)
            model.most[picked] = picks[picked] = 1
            yield Row({**dict.fromkeys(cells, 1), picked: -each.size}, 0)
            yield from (Row({cell: 1, picked: -model.most[cell]}, 0) for cell in cells)
    yield Row(picks | ({waiver: -len(picks)} if waiver else {}), 1)


def _balanced(
    floor: Hashable, balance: Balance, classes: Sequence[Tracked], model: Model, waiver: Waiver
) -> Iterator[Row]:
    """Yields rows by which a domain that gets pods ends within the skew of a floor, which a column raises."""
    topology, counts, weights, own, skew = balance
    if not len(counts):
        return
    cells = [_by_domain(topology, each) for each in classes]
    whole, least = sum(weight * classes[k].size for k, weight in weights.items()), int(counts.min())
    model.most[floor] = whole
    for domain, count in enumerate(counts.tolist()):
        arrivals: dict[Hashable, int] = {
            cell: -weight for k, weight in weights.items() for cell in cells[k].get(domain, ())
        }
        yield Row({floor: 1, **arrivals}, count - least)
        pods: dict[Hashable, int] = {
            cell: weights.get(k, 0) for k in own for cell in cells[k].get(domain, ())
        }
        yield Row({**pods, floor: -1, waiver: -whole}, max(skew + least - count, 0))
