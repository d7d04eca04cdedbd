"""Proofs by counting, for rollouts that have too many orders of events to try.

A rollout that has stalled has a new pod waiting, and its controller's limits say how many of its pods hold a node
then. It cannot stall if there is room for more than that, whichever old pods are left and wherever other pods have
gone. It cannot finish if, with some number of old pods left, there is too little room even at best.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from podfit.model.snapshot import Node, Pod
from podfit.questions.rollout.room import Crowd, Room, Row, by_node, combined
from podfit.questions.rollout.spread import SpreadRoom
from podfit.questions.rollout.world import World
from podfit.rules.census import Census, Ints
from podfit.rules.rule import Elsewhere
from podfit.workloads.rollout_controller import Demand


class _Rivals(NamedTuple):
    """Pods of one class that may take room anywhere."""

    pods: tuple[Pod, ...]
    demand: int | None = None
    """The index of the demand whose new pods they are."""


class Bounds:
    def __init__(self, world: World) -> None:
        self._world, self._filters, self._room = world, world.filters, (room := Room(world))
        self._most_on = cache(self._count_most_on)
        loose = list(world.backlog)
        for controller, indexes in zip(world.controllers, room.indexes, strict=True):
            loose += [*controller.new, *controller.old] if indexes is None else []
        self._rivals = [_Rivals(pods) for pods in room.by_class(loose)]
        for index, demand in enumerate(room.demands):
            unplaced = [*(pod for pod in demand.new if not pod.node), *room.wandering(demand)]
            self._rivals += [_Rivals(pods, index) for pods in room.by_class(unplaced)]
        self._rivals_on = defaultdict(list)
        for index, rivals in enumerate(self._rivals):
            for node in world.eligible(rivals.pods[0]):
                self._rivals_on[node].append(index)

    # It always finishes.

    def always_finishes(self, controller: int) -> bool:
        world, indexes = self._world, self._room.indexes[controller]
        kept = (
            pod for pod, owner in world.owner.items() if owner == controller and pod not in self._room.old
        )
        if indexes is None or any(map(self._room.may_be_preempted, kept)):
            return False
        return all(self._has_room(n, vacating=False) or self._has_room(n, vacating=True) for n in indexes)

    def _has_room(self, index: int, *, vacating: bool) -> bool:
        """Says whether the demand's next pod always has room.

        With `vacating`, the old pods of other demands count as new ones, which may be anywhere.
        """
        world, demand = self._world, self._room.demands[index]
        new = [pod for pod in demand.new if not pod.node]
        if not new:
            return True
        if len(self._room.by_class(new)) > 1 or not self._is_countable(new[0], demand):
            return False
        pod, nodes = new[0], world.eligible(new[0])
        held = demand.most_held - len(demand.new) + len(new)
        twins = self._twins(demand, pod)
        old = [p for p in demand.old if p.node and held > 0]
        needed = held - np.arange(len(old) + 1) + 1
        needed = needed if twins else np.minimum(needed, len(new))
        needed[0] = max(needed[0], len(new))
        has_quota = world.quotas.covers(pod.profile)
        near = range(len(self._rivals)) if has_quota else {n for node in nodes for n in self._rivals_on[node]}
        counts = {n: len(rivals.pods) for n in near if (rivals := self._rivals[n]).pods[0] is not pod}
        # Where no pod of its own may hold a node, its old pods are all gone.
        counts = {n: count for n, count in counts.items() if held > 0 or self._rivals[n].demand != index}
        with world.trying():
            for gone in (p for p in demand.old if p in world.existing and (held <= 0 or not p.node)):
                world.delete(gone)
            charged = dict(counts)
            for n in counts if vacating else ():
                if other := self._vacate(n, pod, but=index):
                    counts[n] = max(len(other.new), other.most_held) - sum(bool(p.node) for p in other.new)
                    # A pod that waits holds no room, but it uses quota.
                    charged[n] = counts[n] + other.surge
            fill = [*new, *(p for p in twins if not p.node)]
            if has_quota and not np.all(self._room.quota_row(fill, old, self._crowd(charged)) >= needed):
                return False
            # It preempts the rivals of lower priority, but that frees no device.
            reach = -inf if self._filters.allocates(pod) else world.reach(pod)
            counts = {
                n: count for n, count in counts.items() if self._rivals[n].pods[0].profile.priority >= reach
            }
            return self._nodes_have_room(fill, old, counts, needed, held)

    def _twins(self, demand: Demand, pod: Pod) -> list[Pod]:
        """Returns the wandering old pods that no rule can tell from this new one."""
        return [
            p
            for p in self._room.wandering(demand)
            if self._filters.class_of(p) == self._filters.class_of(pod)
        ]

    def _crowd(self, counts: dict[int, int]) -> Crowd:
        return {self._rivals[index].pods: count for index, count in counts.items()}

    def _is_countable(self, pod: Pod, demand: Demand) -> bool:
        world = self._world
        users = (p for key in pod.volumes for p in world.snapshot.derive(Census).volume_users[key])
        is_alone = not demand.most_held and all(p is pod or p in demand.old for p in users)
        owner, own = world.owner[pod], {*demand.new, *self._twins(demand, pod)}
        strangers = (p for p in world.movers if world.owner.get(p) != owner or not (p.node or p in own))
        if pod.held_by and world.refusal(pod):
            return False
        return (
            world.is_local(pod)
            and (pod not in world.exclusive or is_alone)
            and SpreadRoom(self._room, pod).is_countable(strangers)
        )

    def _vacate(self, index: int, new: Pod, *, but: int) -> Demand | None:
        """Deletes the old pods that these rivals can stand for, if they can, and returns their demand."""
        world, (pods, own) = self._world, self._rivals[index]
        if own is None or own == but or pods[0] not in (demand := self._room.demands[own]).new:
            return None
        if any(self._shape(old, new) != self._shape(pods[0], new) for old in demand.old):
            return None
        for name, old in by_node(demand.old).items():
            if (node := world.snapshot.node_by_name.get(name or "")) and (
                index not in self._rivals_on[node.index] or self._most_on(index, node) < len(old)
            ):
                return None
        for pod in filter(world.existing.__contains__, demand.old):
            world.delete(pod)
        return demand

    def _shape(self, rival: Pod, pod: Pod) -> object:
        """Returns all that a rival keeps from pods like this one by being on a node."""
        filters = self._filters
        seen = [
            rule.resident_signature(rival) if rule.displaces(rival, pod) else None
            for rule in filters.concerning(pod)
        ]
        return (
            seen,
            rival.profile.requests,
            rival.profile.priority,
            len(rival.volumes),
            filters.device_needs(rival),
        )

    def _nodes_have_room(
        self, new: Sequence[Pod], old: Sequence[Pod], rivals: dict[int, int], needed: Ints, held: int
    ) -> bool:
        world, pod = self._world, new[0]
        old_on, free, crowded = by_node(old), {}, {}
        sure, present, spread = 0, set[int](), SpreadRoom(self._room, pod)

        def row(node: Node, here: dict[int, int]) -> Row:
            own = old_on[node.name]
            return spread.within_skew(self._room.node_row(new, own, node, self._crowd(here)), own, node)

        for index in world.eligible(pod):
            node = world.snapshot.nodes[index]
            here = {n: min(rivals[n], self._most_on(n, node)) for n in self._rivals_on[index] if n in rivals}
            here = {n: count for n, count in here.items() if count}
            present |= here.keys()
            free[index] = row(node, {})
            crowded[index] = row(node, here) if here else free[index]
            sure += min(crowded[index])
            if sure >= needed.max() and not spread.over_domains:
                return True
        # Each rival is on one node, and there takes the room of so many new pods at most.
        losses = sorted((int(np.subtract(free[n], crowded[n]).max()) for n in free), reverse=True)
        harm: float = sum(rivals[n] * self._filters.displaces(self._rivals[n].pods[0], pod) for n in present)
        loss = int(min(sum(losses[: sum(rivals[n] for n in present)]), harm))

        def least(nodes: Iterable[int], old_count: int) -> Ints:
            reached = [n for n in nodes if n in free]
            rows = (combined([each[n] for n in reached], old_count, np.minimum) for each in (free, crowded))
            return np.asarray(np.maximum(next(rows) - loss, next(rows)))

        if spread.over_domains:
            return spread.has_room(new, old, held, least)
        return bool(np.all(least(free, len(old)) >= needed))

    def _count_most_on(self, index: int, node: Node) -> int:
        world, pods = self._world, self._rivals[index].pods
        if not world.is_local(pods[0]) or any(pod.node for pod in pods):
            return len(pods) + len(self._room.old)
        count = self._room.node_row(pods, (), node, None)[0]
        # Old pods that count as new ones can make them more.
        return count if count < len(pods) else count + len(self._room.old)

    # It never finishes.

    def never_finishes(self, controller: int) -> bool:
        indexes = self._room.indexes[controller] or range(0)
        return any(map(self._lacks_room, indexes)) or not self._deadlocked.isdisjoint(indexes)

    @cached_property
    def _deadlocked(self) -> set[int]:
        """The demands that cannot delete a first old pod, as long as none of the others does."""
        self._room.stuck = {
            n
            for n, each in enumerate(self._room.demands)
            if each.is_strict and not self._room.wandering(each)
        }
        while freed := {n for n in self._room.stuck if not self._lacks_room(n, at_start=True)}:
            self._room.stuck -= freed
        return self._room.stuck

    def _lacks_room(self, index: int, *, at_start: bool = False) -> bool:
        world, demand = self._world, self._room.demands[index]
        new = [pod for pod in demand.new if not pod.node]
        if len(self._room.by_class(new)) != 1:
            return False
        # Nodes are counted one by one, which misses the room that a pod on another node opens.
        if Elsewhere.ARRIVALS in self._filters.depends_on(world.loosened(new[0])):
            return False
        is_strict = demand.is_strict and not self._room.wandering(demand)
        old = list(demand.old) if is_strict else []
        needed = demand.most_held - len(demand.new) + len(new) - np.arange(len(old) + 1) + 1
        needed = np.minimum(needed, len(new))
        needed[0] = len(new)
        needed[: -1 if at_start else 0] = 0
        if new[0].held_by and world.refusal(new[0]) == new[0].held_by:
            return True
        with world.trying():
            if world.quotas.covers(new[0].profile):
                with world.trying():
                    self._room.clear(world.existing, but=old)
                    if np.any(self._room.quota_row(new, old, None) < needed):
                        return True
            if not world.is_local(new[0]):
                if at_start:
                    return False
                self._room.clear(world.existing, but=())
                old, needed = [], needed[:1]
            old_on = by_node(old)
            nodes = (world.snapshot.nodes[node] for node in world.eligible(new[0]))
            rows = [self._room.node_row(new, old_on[node.name], node, None) for node in nodes]
        return bool(np.any(combined(rows, len(old), np.maximum) < needed))
