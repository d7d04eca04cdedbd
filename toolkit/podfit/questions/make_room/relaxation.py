"""The relaxation of making room: rows in whole numbers that every feasible choice meets.

Its columns are the options, and cells that count the pods of a class which arrive on a node. Only the `tracked`
classes have cells. The successors in other classes are supposed to find a place, until the oracle finds none.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from podfit.devices.needs import DeviceMatcher
from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.make_room.distant import Distant, Tracked
from podfit.questions.make_room.goal import Eviction, Goal, pods_of
from podfit.questions.make_room.knapsack import Knapsack
from podfit.questions.make_room.model import Cell, Model, Row
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Problem, with_mates
from podfit.solve.displacement.stand_ins import StandIns

_CELLS_AT_FIRST = 1_500


class Relaxation:
    """A pod that stays is counted as if its successor were placed where it runs, with what it holds."""

    def __init__(self, goal: Goal) -> None:
        self._goal, before, evictable = goal, goal.snapshot, dict.fromkeys(pods_of(goal.evictions))
        stand_ins = StandIns(before, goal.emptied, [*with_mates(before, goal.waiting), *evictable])
        self._state, self._loose = stand_ins.relaxed(evictable)
        # A taint does not move a pod that stays. Rows of their own keep new pods off.
        self._state.lifted = frozenset((*goal.taints, *(t for node in before.nodes for t in node.taints)))
        self._filters, self._start = goal.emptied.derive(Filters), State(goal.emptied, frozenset(goal.taints))
        self._distant = Distant(goal, self._start)
        tags = {each: self._filters.class_of(stand_ins.successors[pod]) for pod, each in self._loose.items()}
        self._problem = Problem(self._state, self._loose.values(), tag=tags.__getitem__)
        self.class_of = {pod.name: self._problem.class_of[each] for pod, each in self._loose.items()}
        self._examples = {self.class_of[pod.name]: stand_ins.successors[pod] for pod in self._loose}
        self._stays = self._stays_by_node(stand_ins, evictable)
        self._waiting = Counter(self.class_of[pod.name] for pod in goal.waiting if pod.name in self.class_of)
        self._leaving: dict[int, Counter[Eviction]] = defaultdict(Counter)
        for pod in evictable:
            if pod in self._loose and not (eviction := goal.eviction_of[pod.name]).preempts:
                self._leaving[self.class_of[pod.name]][eviction] += 1
        self.tracked: dict[int, Ints] = {}
        """For each tracked class, the most pods that can arrive on each node."""
        self.track(self._waiting)
        self.track(self._first_tracked())

    def _stays_by_node(
        self, stand_ins: StandIns, pods: Iterable[Pod]
    ) -> Mapping[int, list[tuple[Eviction, Step]]]:
        """Returns, for each node, the steps that put its pods' successors where those pods run.

        A pod that its successor could not stand for, such as one on a node that it no longer selects, has none.
        """
        state, stays = self._state, defaultdict(list)
        for pod in filter(self._loose.__contains__, pods):
            tick()
            if (step := stand_ins.in_place(pod, self._loose[pod], state)) and step.node:
                state.take(step)
                stays[step.node.index].append((self._goal.eviction_of[pod.name], step))
        while state.steps:
            state.undo()
        return stays

    def _first_tracked(self) -> Iterator[int]:
        """Yields the classes for which nodes have the least room, as long as their cells are few."""
        most, cells = self._problem.most, 0
        sizes = self._problem.sizes
        for pod_class in sorted(self._leaving, key=lambda each: most[each].sum() / sizes[each]):
            if (cells := cells + int(np.count_nonzero(most[pod_class]))) <= _CELLS_AT_FIRST:
                yield pod_class

    def track(self, classes: Iterable[int]) -> bool:
        """Gives these classes cells if their pods need a place, and says whether any had none."""
        new = [k for k in classes if k not in self.tracked and (k in self._waiting or k in self._leaving)]
        for pod_class in new:
            pod = self._examples[pod_class]
            is_open = self._filters.eligible(pod, self._start) & self._distant.open_to(pod)
            self.tracked[pod_class] = (
                np.minimum(self._problem.most[pod_class], self._size(pod_class)) * is_open
            )
            vars(self).pop("model", None)
        return bool(new)

    def _size(self, pod_class: int) -> int:
        return self._waiting[pod_class] + self._leaving.get(pod_class, Counter()).total()

    @cached_property
    def model(self) -> Model:
        model = Model(dict.fromkeys(self._goal.costs, 1), [])
        on_node: dict[int, list[Cell]] = defaultdict(list)
        cells_of: dict[int, list[Cell]] = {}
        for pod_class, most in self.tracked.items():
            tick()
            cells = cells_of[pod_class] = [Cell(pod_class, node) for node in np.flatnonzero(most).tolist()]
            for cell in cells:
                model.most[cell] = most.item(cell.node)
                on_node[cell.node].append(cell)
            leaving = self._leaving.get(pod_class, Counter())
            arrivals: dict[Hashable, int] = {**dict.fromkeys(cells, 1), **{e: -n for e, n in leaving.items()}}
            model.rows.append(Row(arrivals, self._waiting[pod_class]))
            model.rows.append(Row({c: -n for c, n in arrivals.items()}, -self._waiting[pod_class]))
            model.rows.extend(self._taint_rows(cells, model))
        for node, cells in on_node.items():
            tick()
            for rows in (self._room_rows, self._class_rows, self._partition_rows):
                model.rows.extend(rows(node, cells, model))
        classes = {
            k: Tracked(self._examples[k], self._size(k), most, cells_of[k])
            for k, most in self.tracked.items()
        }
        model.rows.extend(self._distant.rows(classes, self.class_of, model))
        return model

    def _room_rows(self, node: int, cells: list[Cell], model: Model) -> Iterator[Row]:
        limits = self._problem.limits
        binding = limits.binds[:, node]
        own, free = limits.limit_at[binding, node], limits.room[binding, node]
        frees: dict[Hashable, Ints] = {}
        for eviction, step in self._stays.get(node, ()):
            held = limits.demand[self._problem.class_of[step.pod], own]
            frees[eviction], free = frees.get(eviction, 0) + held, free - held
        knapsack = Knapsack(
            np.maximum(free, 0).tolist(),
            {eviction: held.tolist() for eviction, held in frees.items()},
            {cell: limits.demand[cell.pod_class, own].tolist() for cell in cells},
        )
        yield from knapsack.rows(model.most)
        for cell in cells:
            if cell.pod_class in self._waiting:
                tick()
                yield from knapsack.cost_rows(cell, model.most[cell], self._goal.costs)  # type: ignore[arg-type]

    def _class_rows(self, node: int, cells: list[Cell], model: Model) -> Iterator[Row]:
        """Yields rows by which a class shares its places on the node with those of its pods that stay.

        The limits leave this out where they bind one class alone, as with a workload that keeps off its own nodes.
        """
        staying: dict[int, Counter[Hashable]] = defaultdict(Counter)
        for eviction, step in self._stays.get(node, ()):
            staying[self._problem.class_of[step.pod]][eviction] += 1
        for cell in (cell for cell in cells if cell.pod_class in staying):
            own = staying[cell.pod_class]
            if (free := max(self._problem.most.item(cell) - own.total(), 0)) < model.most[cell]:
                yield Row({cell: 1, **{eviction: -count for eviction, count in own.items()}}, free)

    def _partition_rows(self, node: int, cells: list[Cell], model: Model) -> Iterator[Row]:
        """Yields the rows of devices that overlap, as MIG's do. A column says which device a request takes."""
        matcher, ledger = self._state.snapshot.derive(DeviceMatcher), self._state.ledger
        if not any(device.counters for device in matcher.inventory.on_node[node]):
            return
        takers: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        rooms: dict[Hashable, int] = {}
        for cell in cells:
            wants = matcher.own_wants(self._problem.classes[cell.pod_class][0])
            for number, request in enumerate(each for want in wants for each in want.need.requests):
                devices = dict.fromkeys(d for each in request for d in matcher.selected(each.selection, node))
                if any(each.admin or not each.amount for each in request) or any(
                    d.shareable for d in devices
                ):
                    continue
                picks = {(cell, number, each.id): each for each in devices if not ledger.is_exhausted(each)}
                model.most.update(dict.fromkeys(picks, 1))
                yield Row({cell: min(each.amount or 0 for each in request), **dict.fromkeys(picks, -1)}, 0)
                for column, device in picks.items():
                    takers[device.id][column], rooms[device.id] = 1, 1
                    for stock, amount in device.counters:
                        takers[stock][column], rooms[stock] = amount, max(ledger.room(stock), 0)
        for eviction, step in self._stays.get(node, ()):
            for _, taken, device in (pick for pick in step.picks if not pick.device.shareable):
                for drawn, amount in () if taken.admin else ((device.id, 1), *device.counters):
                    if drawn in takers:
                        takers[drawn][eviction] = takers[drawn].get(eviction, 0) - amount
                        rooms[drawn] -= amount
        yield from (Row(factors, max(rooms[stock], 0)) for stock, factors in takers.items())

    def _taint_rows(self, cells: list[Cell], model: Model) -> Iterator[Row]:
        for cell in cells if self._goal.taints else ():
            taints = self._goal.snapshot.nodes[cell.node].taints
            for taint in self._examples[cell.pod_class].profile.barred_by(taints):
                if taint in model.most:
                    yield Row({cell: 1, taint: -model.most[cell]}, 0)

    def hint(self, values: Mapping[Hashable, int]) -> dict[str, str]:
        """Returns a node for each tracked pod that needs one in this solution, with the waiting pods first."""
        places: dict[int, list[str]] = defaultdict(list)
        for cell, count in values.items():
            if isinstance(cell, Cell):
                places[cell.pod_class] += [self._goal.snapshot.nodes[cell.node].name] * count
        moving = (each for each in self._goal.evictions if values.get(each) and not each.preempts)
        names = (pod.name for pod in (*self._goal.waiting, *pods_of(moving)))
        return {name: own.pop() for name in names if (own := places.get(self.class_of.get(name, -1)))}
