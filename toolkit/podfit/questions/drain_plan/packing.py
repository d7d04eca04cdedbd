"""Proposes waves by packing on arrays, with no edit of the cluster. The oracle has still to confirm each."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from podfit.edits.restarts import restarting_group
from podfit.model.clock import tick
from podfit.questions.drain_plan.bounds import Bounds
from podfit.questions.drain_plan.stages import Nodes, Stage
from podfit.rules.census import Mask
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.heuristics.greedy import best_fit

_PENALTY = 100.0
"""This is more than the scores of a fit differ."""


class Style(NamedTuple):
    is_even: bool = False
    """Whether a wave takes only its share of the nodes, which leaves kube-scheduler more slack."""
    splits_groups: bool = False
    """Whether a wave is filled up with some of a group's nodes."""
    moves_twice: bool = False
    """Whether pods go to nodes that are still due as readily as to others. That gathers the free room sooner."""
    fullest_first: bool = False


class Packer:
    """Pods are numbered as in the capacity. Each is on a node, or at -1 while it has none."""

    def __init__(self, bounds: Bounds, style: Style) -> None:
        self._bounds, self._style = bounds, style
        self._capacity = capacity = bounds.capacity
        self._classes, self._bulk = capacity.pod_class.tolist(), capacity.bulk.tolist()
        self._free, self._allowed = capacity.limits.room.copy(), capacity.most > 0
        self._places = capacity.most.copy()
        """How many more pods of each class each node takes, where that is less than its room shows."""
        reach = np.count_nonzero(self._allowed, axis=1)
        self._is_narrow: list[bool] = (2 * reach <= reach.max(initial=0)).tolist()
        """For each class, whether few nodes can take it. Such pods go first, and others keep off their nodes."""
        self._at = [-1] * len(capacity.pods)
        self._hosted: list[dict[int, None]] = [{} for _ in capacity.nodes]
        # The capacity leaves out the rules that read other nodes, so those are asked in this state.
        emptied = capacity.stand_ins.emptied
        self._state, filters = State(emptied), emptied.derive(Filters)
        self._successors = [capacity.stand_ins.successors[pod] for pod in capacity.pods]
        self._rules = [
            [rule for rule in filters.concerning(pod) if rule.counts_elsewhere(pod)]
            for pod in capacity.examples
        ]
        # A state that is asked late has to go through all the moves until then.
        for pod, rules in zip(capacity.examples, self._rules, strict=True):
            for rule in rules:
                rule.open_now(pod, self._state)
        topologies = dict.fromkeys(each for pod in capacity.examples for each in filters.topologies(pod))
        sizes = np.ceil(np.log2(capacity.limits.room.clip(0) * capacity.limits.unit + 1e-9) - 0.1)
        columns = np.vstack([sizes, *(topology.domains for topology in topologies)]).T
        self._kinds = [column.tobytes() for column in columns]
        self._is_out = np.zeros(len(capacity.nodes), dtype=np.bool_)
        self._is_wanted = self._is_out.copy()
        self._penalty = np.zeros(len(capacity.nodes))

    def follow(self, stage: Stage) -> None:
        """Puts each pod where it is at this stage."""
        pods, nodes = stage.snapshot.pods, stage.snapshot.node_by_name
        for number, pod in enumerate(self._capacity.pods):
            home = nodes.get(now.node or "") if (now := pods.get(pod.name)) else None
            self._move(number, home.index if home else -1)

    def next_wave(self, due: Nodes) -> tuple[Nodes, dict[str, str]]:
        """Moves the pods of a wave. Returns its nodes, and a node for each pod by their names."""
        before, cuts = list(self._at), self._bounds.cuts
        self._is_out[:], self._penalty[:] = False, 0
        self._penalty[list(due)] = 0 if self._style.moves_twice else _PENALTY
        rooms = np.array([cut.room for cut in cuts], dtype=float).reshape(len(cuts), len(self._is_out))
        spare = np.array([cut.spare for cut in cuts], dtype=float)
        most = -(-len(due) // self._bounds.waves(due)) if self._style.is_even else len(due)

        def admits(nodes: Sequence[int], taken: list[int]) -> bool:
            is_few = len(taken) < most
            return is_few and bool((rooms[:, [*taken, *nodes]].sum(axis=1) <= spare).all())

        units, wave = self.units(due), list[int]()
        narrow = [
            {k for pod in self._pods_on(unit) if self._is_narrow[k := self._classes[pod]]} for unit in units
        ]
        self._is_wanted[:] = self._allowed[list(set().union(*narrow))].any(axis=0)
        for tier in (list(compress(units, narrow)), units):
            batch, taken = [], list(wave)
            for unit in tier:
                if not self._is_out[unit].any() and admits(unit, taken):
                    taken += unit
                    batch.append(unit)
            wave += self._empty(batch)
            for unit in tier:
                if not self._is_out[unit].any() and admits(unit, wave):
                    wave += self._empty([unit])
        singles = [[node] for unit in units if len(unit) > 1 for node in unit]
        too_large = [[node] for unit in units if len(unit) > 1 and not admits(unit, []) for node in unit]
        for unit in singles if self._style.splits_groups else too_large:
            if not self._is_out[unit].any() and admits(unit, wave):
                wave += self._empty([unit])
        for unit in () if wave else singles:
            wave += self._empty([unit]) if admits(unit, wave) else []
        pods, nodes = self._capacity.pods, self._capacity.nodes
        moved = (pod for pod, node in enumerate(self._at) if node != before[pod])
        return frozenset(wave), {pods[pod].name: nodes[self._at[pod]].name for pod in moved}

    def units(self, due: Nodes) -> list[list[int]]:
        """Returns the sets of nodes that groups tie together, in the order to try them.

        The largest come first. Then come the emptiest or the fullest nodes, with each kind of node in its proportion.
        """
        unit_of = {node: [node] for node in sorted(due)}
        first: dict[Hashable, int] = {}
        for node in sorted(due):
            for group in filter(None, (restarting_group(self._capacity.pods[p]) for p in self._hosted[node])):
                if (other := unit_of[first.setdefault(group, node)]) is not (own := unit_of[node]):
                    other += own
                    unit_of |= dict.fromkeys(own, other)
        units = list({id(unit): unit for unit in unit_of.values()}.values())
        units.sort(
            key=lambda unit: sum(self._bulk[self._classes[pod]] for pod in self._pods_on(unit)),
            reverse=self._style.fullest_first,
        )
        sizes, ranks = Counter(self._kinds[unit[0]] for unit in units), Counter[bytes]()
        keys = {}
        for unit in units:
            kind = self._kinds[unit[0]]
            keys[unit[0]] = (-len(unit), ranks[kind] / sizes[kind])
            ranks[kind] += 1
        return sorted(units, key=lambda unit: keys[unit[0]])

    def _pods_on(self, nodes: Sequence[int]) -> Iterator[int]:
        return (pod for node in nodes for pod in self._hosted[node])

    def _empty(self, units: Sequence[list[int]]) -> list[int]:
        """Places the units' pods, the largest first, and returns the nodes of those whose pods all found a place."""
        unit_of = {pod: number for number, unit in enumerate(units) for pod in self._pods_on(unit)}
        homes, failed, own = {pod: self._at[pod] for pod in unit_of}, set(), defaultdict(list)
        pods = sorted(unit_of, key=lambda pod: (not self._is_narrow[k := self._classes[pod]], -self._bulk[k]))
        if len(units) == 1 and not all(self._with_room(self._classes[pod]).any() for pod in pods):
            return []
        self._is_out[[node for unit in units for node in unit]] = True
        for pod in pods:
            own[unit_of[pod]].append(pod)
            self._move(pod, -1)
        for pod in pods:
            if unit_of[pod] not in failed and not self._place(pod):
                failed.add(unit_of[pod])
                self._is_out[units[unit_of[pod]]] = False
                for other in own[unit_of[pod]]:
                    self._move(other, homes[other])
        emptied = [unit for number, unit in enumerate(units) if number not in failed]
        nodes = [node for unit in emptied for node in unit]
        if nodes and any(self._rules[self._classes[pod]] for number in failed for pod in own[number]):
            # The others were placed as if those pods had gone too.
            for pod in pods:
                self._move(pod, homes[pod])
            self._is_out[nodes] = False
            return self._empty(emptied)
        return nodes

    def _with_room(self, pod_class: int) -> Mask:
        rows, need = self._capacity.rows[pod_class], self._capacity.need(pod_class)
        return np.asarray(
            (self._free[rows] >= need).all(axis=0) & (self._places[pod_class] > 0) & ~self._is_out
        )

    def _place(self, pod: int) -> bool:
        tick()
        capacity, pod_class = self._capacity, self._classes[pod]
        fits = self._with_room(pod_class)
        for rule in self._rules[pod_class]:
            if (mask := rule.open_now(self._successors[pod], self._state)) is not None:
                fits &= mask
        if not len(nodes := np.flatnonzero(fits)):
            return False
        limits = capacity.limits
        unit, demand = limits.unit[:, nodes], limits.demand[pod_class][limits.limit_at[:, nodes]]
        free = self._free[:, nodes] * unit
        score = best_fit(free, demand * unit) + self._penalty[nodes]
        if not self._is_narrow[pod_class]:
            is_usable = ((free > 0) | (limits.room[:, nodes] * unit <= 0)).all(axis=0)
            score += 2 * _PENALTY * (self._is_wanted[nodes] & is_usable)
        self._move(pod, int(nodes[score.argmin()]))
        return True

    def _move(self, pod: int, node: int) -> None:
        old, self._at[pod] = self._at[pod], node
        if old >= 0 and old != node:
            del self._hosted[old][pod]
            self._count(pod, old, -1)
        if node >= 0 and old != node:
            self._hosted[node][pod] = None
            self._count(pod, node, +1)

    def _count(self, pod: int, node: int, sign: int) -> None:
        self._free[:, node] -= sign * self._capacity.load(self._classes[pod], node)
        self._places[self._classes[pod], node] -= sign
        self._state.shift(self._successors[pod], node, sign)
