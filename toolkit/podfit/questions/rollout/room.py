"""Counts the room for a rollout's new pods on one node or in the quotas, at worst and at best."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from math import inf

import numpy as np

from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod
from podfit.questions.rollout.world import World
from podfit.rules.census import Ints
from podfit.workloads.rollout_controller import Demand

Row = list[int]
"""How many new pods there is room for beside 0, 1, 2 and more old ones."""
Crowd = Mapping[tuple[Pod, ...], int]
"""Classes of rival pods, each with the number of them that take room."""


class Room:
    """What the controllers of a world demand, and the room that there is for it."""

    def __init__(self, world: World) -> None:
        self.world = world
        found = [each.demands(world, world.filters.class_of) for each in world.controllers]
        self.demands = [demand for each in found for demand in each or ()]
        self.indexes: list[range | None] = []
        """For each controller, the indexes of its demands, or None if it does not state any."""
        first = 0
        for demands in found:
            self.indexes.append(None if demands is None else range(first, first + len(demands)))
            first += len(demands or ())
        self.old = {pod: index for index, demand in enumerate(self.demands) for pod in demand.old}
        """The index of each old pod's demand."""
        self.stuck: set[int] = set()
        """The demands whose old pods are taken to stay for good."""
        self._reach = max(map(world.reach, (p for p in world.movers if not p.node)), default=-inf)
        self._reach_on = cache(self._find_reach_on)
        self._preemptors = world.samples(
            [p for p in world.movers if not p.node or p.profile.priority < self._reach]
        )

    def by_class(self, pods: Iterable[Pod]) -> list[tuple[Pod, ...]]:
        return list(map(tuple, by_key(pods, self.world.filters.class_of).values()))

    def wandering(self, demand: Demand) -> list[Pod]:
        """Returns the old pods that may yet be placed: those with no node, and those that may be preempted."""
        return [pod for pod in demand.old if not pod.node or self.may_be_preempted(pod)]

    def may_be_preempted(self, pod: Pod) -> bool:
        node, priority = self.world.snapshot.node_by_name.get(pod.node or ""), pod.profile.priority
        return bool(node and priority < self._reach and priority < self._reach_on(node))

    def _find_reach_on(self, node: Node) -> float:
        """Returns the priority below which a pod on the node can be preempted."""
        world = self.world
        for pod in sorted(self._preemptors, key=world.reach, reverse=True):
            if node.index in world.eligible(pod) and (
                pod.node or not world.is_local(pod) or self.node_row([pod], (), node, None)[0]
            ):
                return world.reach(pod)
        return -inf

    def clear(self, pods: Iterable[Pod], *, but: Sequence[Pod]) -> None:
        """Deletes those of the pods that a controller may delete."""
        world, spared = self.world, set(but)
        for pod in list(pods):
            owner = None if self.old.get(pod) in self.stuck else world.owner.get(pod)
            if owner is not None and pod not in spared and (pod in self.old or self.indexes[owner] is None):
                world.delete(pod)

    def quota_row(self, new: Sequence[Pod], old: Sequence[Pod], rivals: Crowd | None) -> Ints:
        """Returns the room in the quotas beside these rivals, or without `rivals` the most that there can be."""
        world = self.world

        def add(pod: Pod) -> bool:
            if is_allowed := not world.quotas.refusal(pod.profile, world.made_for(pod)):
                world.book(pod, +1)
            return is_allowed

        with world.trying():
            for pod in filter(world.existing.__contains__, new):
                world.book(pod, -1)
            for pods, count in (rivals or {}).items():
                for _ in range(count - sum(world.existing.get(pod, "") is None for pod in pods)):
                    world.book(pods[0], +1)
            classes = {
                (p.profile.spec.priority_class_name, repr(p.profile.spec.containers), len(p.claims))
                for p in old
            }
            return np.array(self._row(new, old, add, are_alike=len(classes) < 2, at_best=rivals is None))

    def node_row(self, new: Sequence[Pod], old: Sequence[Pod], node: Node, rivals: Crowd | None) -> Row:
        """Returns the least room beside these rivals, or without `rivals` the most room that there can be."""
        tick()
        world, filters, pod, at_best = self.world, self.world.filters, new[0], rivals is None
        takes_devices = filters.allocates(pod)
        if takes_devices and (
            not self._has_plain_devices(pod, node) or any(filters.allocates(pods[0]) for pods in rivals or ())
        ):
            return [len(new) * at_best] * (len(old) + 1)

        def add(each: Pod) -> bool:
            if step := filters.admit(world.loosened(each), node, world.state):
                world.place(step._replace(pod=each))
            return bool(step)

        def class_of(each: Pod) -> Hashable:
            devices = (pick.device for pick in world.picks_of(each, node)) if takes_devices else ()
            usable = sorted(
                (any(d in s for s in self._selections(pod, node)), bool(d.taints)) for d in devices
            )
            return filters.resident_class_of(each), len(each.volumes), tuple(usable)

        with world.trying():
            if at_best:
                self.clear(world.occupants[node.index], but=old)
            reach = self._reach if at_best else world.reach(pod)
            for other in world.occupants[node.index]:
                if other.profile.priority < reach and other not in old:
                    world.count(other, node.index, -1)
            for pods, count in (rivals or {}).items():
                for n in range(count):
                    world.count(pods[n % len(pods)], node.index, +1)
            return self._row(new, old, add, are_alike=len(set(map(class_of, old))) < 2, at_best=at_best)

    def _row(
        self,
        new: Sequence[Pod],
        old: Sequence[Pod],
        add: Callable[[Pod], bool],
        *,
        are_alike: bool,
        at_best: bool,
    ) -> Row:
        """Adds new pods while they fit, and takes the old ones away in turn."""
        row, count = [], 0
        for left in range(len(old), -1, -1):
            while count < len(new) and add(new[count]):
                count += 1
            row.append(count)
            if left:
                self.world.delete(old[left - 1])
        row.reverse()
        if are_alike:
            return row
        # It matters which of them are left, so only the two ends are exact.
        return [row[0], *[row[0 if at_best else -1]] * (len(old) - 1), row[-1]]

    def _selections(self, pod: Pod, node: Node) -> list[frozenset[object]]:
        needs = self.world.filters.device_needs(pod)
        selected = self.world.matcher.selected
        return [frozenset(selected(a.selection, node.index)) for need in needs for a in need.alternatives]

    def _has_plain_devices(self, pod: Pod, node: Node) -> bool:
        """Says whether the number of pods that the node's devices serve is the same in whichever order they come."""
        needs, selections = self.world.filters.device_needs(pod), self._selections(pod, node)
        devices = self.world.matcher.inventory.on_node[node.index]
        return (
            not any(need.constraints or need.takes_all for need in needs)
            and not any(device.counters or device.shareable for device in devices)
            and sum(map(len, selections)) == len(frozenset().union(*selections))
        )


def by_node(pods: Iterable[Pod]) -> dict[str | None, list[Pod]]:
    return by_key(pods, lambda pod: pod.node)


def combined(rows: Sequence[Row], old: int, extreme: np.ufunc) -> Ints:
    """Returns the least or the most room on all the nodes together, for each number of old pods up to `old`.

    The old pods that no row accounts for are on nodes that take no new pod.
    """
    total = np.full(old - sum(len(row) - 1 for row in rows) + 1, sum(row[0] for row in rows if len(row) == 1))
    for row in (row for row in rows if len(row) > 1):
        merged = np.concatenate([total + row[0], total[-1] + np.array(row[1:])])
        for count, room in enumerate(row[1:], 1):
            merged[count : count + len(total)] = extreme(merged[count : count + len(total)], total + room)
        total = merged
    return total
