"""Proofs by counting, for rollouts that have too many orders of events to try.

A rollout that has stalled has a new pod waiting, and its controller's limits say how many of its pods hold a node
then. It cannot stall if there is room for more than that, whichever old pods are left and wherever other pods have
gone. It cannot finish if, with some number of old pods left, there is too little room even at best.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property, partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.profile import Spread
from podfit.model.snapshot import Node, Pod
from podfit.questions.rollout.world import World
from podfit.rules.census import Census, Ints
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.rule import Elsewhere
from podfit.workloads.rolling import Demand

Row = list[int]
"""How many new pods there is room for beside 0, 1, 2 and more old ones."""


class _Rivals(NamedTuple):
    """Pods of one class that may take room anywhere."""

    pods: tuple[Pod, ...]
    demand: int | None = None
    """The index of the demand whose new pods they are."""


class Bounds:
    def __init__(self, world: World) -> None:
        self._world, self._filters = world, world.filters
        found = [each.demands(world, world.filters.class_of) for each in world.controllers]
        self._demands = [demand for each in found for demand in each or ()]
        self._indexes: list[range | None] = []
        loose, first = list(world.backlog), 0
        for controller, demands in zip(world.controllers, found, strict=True):
            self._indexes.append(None if demands is None else range(first, first + len(demands)))
            first += len(demands or ())
            loose += [*controller.new, *controller.old] if demands is None else []
        self._reach = max(map(world.reach, (p for p in world.movers if not p.node)), default=-inf)
        self._old = {pod: index for index, demand in enumerate(self._demands) for pod in demand.old}
        self._stuck: set[int] = set()
        self._most_on, self._reach_on = cache(self._count_most_on), cache(self._find_reach_on)
        self._preemptors = world.samples(
            [p for p in world.movers if not p.node or p.profile.priority < self._reach]
        )
        self._rivals = [_Rivals(pods) for pods in self._by_class(loose)]
        for index, demand in enumerate(self._demands):
            unplaced = [*(pod for pod in demand.new if not pod.node), *self._wandering(demand)]
            self._rivals += [_Rivals(pods, index) for pods in self._by_class(unplaced)]
        self._rivals_on = defaultdict(list)
        for index, rivals in enumerate(self._rivals):
            for node in world.eligible(rivals.pods[0]):
                self._rivals_on[node].append(index)

    def _by_class(self, pods: Iterable[Pod]) -> list[tuple[Pod, ...]]:
        return list(map(tuple, by_key(pods, self._filters.class_of).values()))

    def _wandering(self, demand: Demand) -> list[Pod]:
        """Returns the old pods that may yet be placed: those with no node, and those that may be preempted."""
        return [pod for pod in demand.old if not pod.node or self._may_be_preempted(pod)]

    def _may_be_preempted(self, pod: Pod) -> bool:
        node, priority = self._world.snapshot.node_by_name.get(pod.node or ""), pod.profile.priority
        return bool(node and priority < self._reach and priority < self._reach_on(node))

    def _find_reach_on(self, node: Node) -> float:
        """Returns the priority below which a pod on the node can be preempted."""
        world = self._world
        for pod in sorted(self._preemptors, key=world.reach, reverse=True):
            if node.index in world.eligible(pod) and (
                pod.node or not world.is_local(pod) or self._node_row([pod], (), node, None)[0]
            ):
                return world.reach(pod)
        return -inf

    def _twins(self, demand: Demand, pod: Pod) -> list[Pod]:
        """Returns the wandering old pods that no rule can tell from this new one."""
        return [
            p for p in self._wandering(demand) if self._filters.class_of(p) == self._filters.class_of(pod)
        ]

    # It always finishes.

    def always_finishes(self, controller: int) -> bool:
        world, indexes = self._world, self._indexes[controller]
        kept = (pod for pod, owner in world.owner.items() if owner == controller and pod not in self._old)
        if indexes is None or any(map(self._may_be_preempted, kept)):
            return False
        return all(self._has_room(n, vacating=False) or self._has_room(n, vacating=True) for n in indexes)

    def _has_room(self, index: int, *, vacating: bool) -> bool:
        """With `vacating`, the old pods of other demands count as new ones, which may be anywhere."""
        world, demand = self._world, self._demands[index]
        new = [pod for pod in demand.new if not pod.node]
        if not new:
            return True
        if len(self._by_class(new)) > 1 or not self._is_countable(new[0], demand):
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
                if other := self._vacate(n, but=index):
                    counts[n] = max(len(other.new), other.most_held) - sum(bool(p.node) for p in other.new)
                    # A pod that waits holds no room, but it uses quota.
                    charged[n] = counts[n] + other.surge
            fill = [*new, *(p for p in twins if not p.node)]
            if has_quota and not np.all(self._quota_row(fill, old, charged) >= needed):
                return False
            # It preempts the rivals of lower priority, but that frees no device.
            reach = -inf if self._filters.allocates(pod) else world.reach(pod)
            counts = {
                n: count for n, count in counts.items() if self._rivals[n].pods[0].profile.priority >= reach
            }
            return self._nodes_have_room(fill, old, counts, needed, held)

    def _is_countable(self, pod: Pod, demand: Demand) -> bool:
        world = self._world
        users = (p for key in pod.volumes for p in world.snapshot.derive(Census).volume_users[key])
        is_alone = not demand.most_held and all(p is pod or p in demand.old for p in users)
        owner, own = world.owner[pod], {*demand.new, *self._twins(demand, pod)}
        strangers = (p for p in world.movers if world.owner.get(p) != owner or not (p.node or p in own))
        if pod.profile.spread and any(self._is_peer(s, p) for p in strangers for s in pod.profile.spread):
            return False
        if pod.held_by and world.refusal(pod):
            return False
        return (
            world.is_local(pod)
            and (pod not in world.exclusive or is_alone)
            and len(self._spreads(pod, by_node=False)) < 2
        )

    def _spreads(self, pod: Pod, *, by_node: bool) -> list[Spread]:
        """A constraint over single nodes counts as a limit on each node, unless it is the only one."""
        census, every = self._world.snapshot.derive(Census), pod.profile.spread
        return [
            s for s in every if (len(every) > 1 and census.topology(s.topology_key).is_per_node) == by_node
        ]

    def _within_skew(self, pod: Pod, row: Row, old: Sequence[Pod], node: Node) -> Row:
        """A node can always take pods up to the skew, whatever the other nodes have."""
        world = self._world
        for spread in self._spreads(pod, by_node=True):
            is_peer = partial(self._is_peer, spread)
            room = spread.max_skew - sum(is_peer(p) for p in world.occupants[node.index] if p not in old)
            room *= spread.topology_key in node.labels
            row = [min(count, max(0, room - n * any(map(is_peer, old)))) for n, count in enumerate(row)]
        return row

    def _is_peer(self, spread: Spread, pod: Pod) -> bool:
        return self._world.snapshot.query_matches(spread.pods, pod.profile)

    def _vacate(self, index: int, *, but: int) -> Demand | None:
        """Deletes the old pods that these rivals can stand for, if they can, and returns their demand."""
        world, (pods, own) = self._world, self._rivals[index]
        if own is None or own == but or pods[0] not in (demand := self._demands[own]).new:
            return None
        if any(self._shape(old) != self._shape(pods[0]) for old in demand.old):
            return None
        for name, old in _by_node(demand.old).items():
            if (node := world.snapshot.node_by_name.get(name or "")) and (
                index not in self._rivals_on[node.index] or self._most_on(index, node) < len(old)
            ):
                return None
        for pod in filter(world.existing.__contains__, demand.old):
            world.delete(pod)
        return demand

    def _shape(self, pod: Pod) -> object:
        """Returns all that a pod keeps from others by being on a node."""
        profile, devices = pod.profile, self._filters.device_needs(pod)
        return profile.requests, profile.host_ports, profile.anti_affinity, profile.priority, devices

    def _quota_row(self, new: Sequence[Pod], old: Sequence[Pod], rivals: dict[int, int] | None) -> Ints:
        """Without `rivals`, the row is the most that there can be room for."""
        world = self._world

        def add(pod: Pod) -> bool:
            if is_allowed := not world.quotas.refusal(pod.profile, world.made_for(pod)):
                world.book(pod, +1)
            return is_allowed

        with world.trying():
            for pod in filter(world.existing.__contains__, new):
                world.book(pod, -1)
            for index, count in (rivals or {}).items():
                pods = self._rivals[index].pods
                for _ in range(count - sum(world.existing.get(pod, "") is None for pod in pods)):
                    world.book(pods[0], +1)
            classes = {
                (p.profile.spec.priority_class_name, repr(p.profile.spec.containers), len(p.claims))
                for p in old
            }
            return np.array(self._row(new, old, add, are_alike=len(classes) < 2, at_best=rivals is None))

    def _nodes_have_room(
        self, new: Sequence[Pod], old: Sequence[Pod], rivals: dict[int, int], needed: Ints, held: int
    ) -> bool:
        world, pod = self._world, new[0]
        old_on, free, crowded = _by_node(old), {}, {}
        sure, present = 0, set[int]()
        for index in world.eligible(pod):
            node = world.snapshot.nodes[index]
            here = {n: min(rivals[n], self._most_on(n, node)) for n in self._rivals_on[index] if n in rivals}
            here = {n: count for n, count in here.items() if count}
            present |= here.keys()
            free[index] = self._node_row(new, old_on[node.name], node, {})
            crowded[index] = self._node_row(new, old_on[node.name], node, here) if here else free[index]
            sure += min(crowded[index])
            if sure >= needed.max() and not pod.profile.spread:
                return True
        # Each rival is on one node, and there takes the room of so many new pods at most.
        losses = sorted((int(np.subtract(free[n], crowded[n]).max()) for n in free), reverse=True)
        harm: float = sum(rivals[n] * self._harm(self._rivals[n].pods[0], pod) for n in present)
        loss = int(min(sum(losses[: sum(rivals[n] for n in present)]), harm))

        def least(nodes: Iterable[int], old_count: int) -> Ints:
            reached = [n for n in nodes if n in free]
            rows = (_combined([each[n] for n in reached], old_count, np.minimum) for each in (free, crowded))
            return np.asarray(np.maximum(next(rows) - loss, next(rows)))

        if self._spreads(pod, by_node=False):
            return self._spread_has_room(new, old, held, least)
        return bool(np.all(least(free, len(old)) >= needed))

    def _spread_has_room(
        self, new: Sequence[Pod], old: Sequence[Pod], held: int, least: Callable[[Iterable[int], int], Ints]
    ) -> bool:
        """A pod waits only if every domain is full, or is a whole skew above the lowest, which is then full."""
        world, pod = self._world, new[0]
        snapshot, (spread,) = world.snapshot, self._spreads(pod, by_node=False)
        census = snapshot.derive(Census)
        peers = census.matching("peers", [spread.pods])
        if not peers.weigh(pod):
            return False
        counted = snapshot.derive(NodeAffinity).eligible(pod, world.state) | (not spread.honours_affinity)
        for other in pod.profile.spread:
            counted &= census.topology(other.topology_key).covers
        topology, old_on = census.topology(spread.topology_key), _by_node(old)
        others = world.state.tally(peers, census.each_node).counts.copy()
        for each in old:
            if node := snapshot.node_by_name.get(each.node or ""):
                others[node.index] -= peers.weigh(each)
        if any(peers.weigh(p) and self._may_be_preempted(p) for pods in world.occupants for p in pods):
            return False
        fullest, fixed = [], 0
        for members in topology.members:
            if nodes := [node for node in members if counted[node]]:
                here = [each for node in nodes for each in old_on[snapshot.nodes[node].name]]
                credit = np.arange(len(here) + 1) * all(map(peers.weigh, here))
                fullest.append(int((least(nodes, len(here)) + credit).min() + others[nodes].sum()))
                fixed += int(others[nodes].sum())
        floor = min(fullest) if len(fullest) >= spread.min_domains else 0
        most = fixed + max(
            len(new) - 1, held if any(peers.weigh(p) for p in world.owner if p in self._old) else 0
        )
        return sum(min(count, floor + spread.max_skew) for count in fullest) > most

    def _harm(self, rival: Pod, pod: Pod) -> float:
        """Returns the most pods like this one that a rival can take the room of."""
        filters, snapshot, one, other = self._filters, self._world.snapshot, rival.profile, pod.profile
        if filters.class_of(rival) == filters.class_of(pod):
            return 1
        terms = (*((t, other) for t in one.anti_affinity), *((t, one) for t in other.anti_affinity))
        if (
            (one.host_ports and other.host_ports)
            or any(snapshot.query_matches(term.pods, profile) for term, profile in terms)
            or (rival.volumes and pod.volumes)
            or (filters.allocates(pod) and filters.device_needs(rival) not in ([], filters.device_needs(pod)))
        ):
            return inf
        return max(
            ceil(one.requests.get(name, 0) / amount) for name, amount in other.requests.items() if amount
        )

    def _count_most_on(self, index: int, node: Node) -> int:
        world, pods = self._world, self._rivals[index].pods
        if not world.is_local(pods[0]) or any(pod.node for pod in pods):
            return len(pods) + len(self._old)
        count = self._node_row(pods, (), node, None)[0]
        # Old pods that count as new ones can make them more.
        return count if count < len(pods) else count + len(self._old)

    # It never finishes.

    def never_finishes(self, controller: int) -> bool:
        indexes = self._indexes[controller] or range(0)
        return any(map(self._lacks_room, indexes)) or not self._deadlocked.isdisjoint(indexes)

    @cached_property
    def _deadlocked(self) -> set[int]:
        """The demands that cannot delete a first old pod, as long as none of the others does."""
        self._stuck = {
            n for n, each in enumerate(self._demands) if each.is_strict and not self._wandering(each)
        }
        while freed := {n for n in self._stuck if not self._lacks_room(n, at_start=True)}:
            self._stuck -= freed
        return self._stuck

    def _lacks_room(self, index: int, *, at_start: bool = False) -> bool:
        world, demand = self._world, self._demands[index]
        new = [pod for pod in demand.new if not pod.node]
        if len(self._by_class(new)) != 1:
            return False
        # Nodes are counted one by one, which misses the room that a pod on another node opens.
        if Elsewhere.ARRIVALS in self._filters.depends_on(world.loosened(new[0])):
            return False
        is_strict = demand.is_strict and not self._wandering(demand)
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
                    self._clear(world.existing, but=old)
                    if np.any(self._quota_row(new, old, None) < needed):
                        return True
            if not world.is_local(new[0]):
                if at_start:
                    return False
                self._clear(world.existing, but=())
                old, needed = [], needed[:1]
            old_on = _by_node(old)
            nodes = (world.snapshot.nodes[node] for node in world.eligible(new[0]))
            rows = [self._node_row(new, old_on[node.name], node, None) for node in nodes]
        return bool(np.any(_combined(rows, len(old), np.maximum) < needed))

    def _clear(self, pods: Iterable[Pod], *, but: Sequence[Pod]) -> None:
        """Deletes those of the pods that a controller may delete."""
        world, spared = self._world, set(but)
        for pod in list(pods):
            owner = None if self._old.get(pod) in self._stuck else world.owner.get(pod)
            if owner is not None and pod not in spared and (pod in self._old or self._indexes[owner] is None):
                world.delete(pod)

    # Room on one node.

    def _node_row(
        self, new: Sequence[Pod], old: Sequence[Pod], node: Node, rivals: dict[int, int] | None
    ) -> Row:
        """Returns the least room beside these rivals, or without `rivals` the most room that there can be."""
        tick()
        world, filters, pod, at_best = self._world, self._filters, new[0], rivals is None
        takes_devices = filters.allocates(pod)
        if takes_devices and (
            not self._has_plain_devices(pod, node)
            or any(filters.allocates(self._rivals[n].pods[0]) for n in rivals or ())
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
                self._clear(world.occupants[node.index], but=old)
            reach = self._reach if at_best else world.reach(pod)
            for other in world.occupants[node.index]:
                if other.profile.priority < reach and other not in old:
                    world.count(other, node.index, -1)
            for index, count in (rivals or {}).items():
                pods = self._rivals[index].pods
                for n in range(count):
                    world.count(pods[n % len(pods)], node.index, +1)
            row = self._row(new, old, add, are_alike=len(set(map(class_of, old))) < 2, at_best=at_best)
        return row if at_best else self._within_skew(pod, row, old, node)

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
                self._world.delete(old[left - 1])
        row.reverse()
        if are_alike:
            return row
        # It matters which of them are left, so only the two ends are exact.
        return [row[0], *[row[0 if at_best else -1]] * (len(old) - 1), row[-1]]

    def _selections(self, pod: Pod, node: Node) -> list[frozenset[object]]:
        needs = self._filters.device_needs(pod)
        selected = self._world.matcher.selected
        return [frozenset(selected(a.selection, node.index)) for need in needs for a in need.alternatives]

    def _has_plain_devices(self, pod: Pod, node: Node) -> bool:
        """Says whether the number of pods that the node's devices serve is the same in whichever order they come."""
        needs, selections = self._filters.device_needs(pod), self._selections(pod, node)
        devices = self._world.matcher.inventory.on_node[node.index]
        return (
            not any(need.constraints or need.takes_all for need in needs)
            and not any(device.counters or device.shareable for device in devices)
            and sum(map(len, selections)) == len(frozenset().union(*selections))
        )


def _by_node(pods: Iterable[Pod]) -> dict[str | None, list[Pod]]:
    return by_key(pods, lambda pod: pod.node)


def _combined(rows: Sequence[Row], old: int, extreme: np.ufunc) -> Ints:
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
