"""Which nodes are the same to the pods of a rollout. Room beyond what those could use makes no difference."""

from collections import Counter
from collections.abc import Hashable
from math import gcd

from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod
from podfit.questions.rollout.world import World
from podfit.rules.census import Topology
from podfit.rules.node_resources import NodeResourcesFit
from podfit.solve.core.symmetry import node_classes_with_residents


def node_classes(world: World) -> Topology:
    """Groups the nodes that can swap the pods which come and go. Call it before any event has happened."""
    describe = _Descriptions(world)
    residents = [describe.node(node) for node in world.snapshot.nodes]
    samples = world.samples(world.movers)
    return node_classes_with_residents(world.state, samples, residents, described=NodeResourcesFit)


class _Descriptions:
    def __init__(self, world: World) -> None:
        self._world, self._movers, self._samples = world, set(world.movers), world.samples(world.movers)
        self._shapes = {tuple(sorted(pod.profile.requests.items())) for pod in world.movers}
        self._total = sum((Counter(pod.profile.requests) for pod in world.movers), Counter[str]())
        self._units = {
            name: gcd(*(dict(shape).get(name, 0) for shape in self._shapes)) for name in self._total
        }
        self._reach = max(map(world.reach, world.movers), default=0)
        self._takes_devices = any(map(world.filters.allocates, self._samples))
        self._noticed: dict[Hashable, bool] = {}

    def node(self, node: Node) -> Hashable:
        tick()
        world, inventory = self._world, self._world.matcher.inventory
        others = [pod for pod in world.occupants[node.index] if pod not in self._movers]
        free = {
            name: min(
                most, node.allocatable.get(name, 0) - sum(p.profile.requests.get(name, 0) for p in others)
            )
            for name, most in self._total.items()
            if not world.matcher.backs(name, node)
        }
        is_ample = all(amount == self._total[name] for name, amount in free.items())
        if not is_ample and any(pod.profile.priority < self._reach for pod in others):
            room: Hashable = frozenset(node.allocatable.items())
        else:
            room, others = self._room(free), list(filter(self._is_noticed, others))
        pods = Counter((world.filters.resident_class_of(p), p.profile.priority, p.volumes) for p in others)
        devices = inventory.on_node[node.index] if self._takes_devices else ()
        held = tuple(d.id in inventory.holders and (not d.shareable or d.id) for d in devices)
        return tuple(free), room, frozenset(pods.items()), held

    def _room(self, free: dict[str, int]) -> Hashable:
        slots = [
            min((free[name] // n for name, n in shape if n and name in free), default=1)
            for shape in self._shapes
        ]
        if len(slots) == 1 or max(slots) <= 0:
            return max(*slots, 0)
        return tuple(amount // self._units[name] for name, amount in free.items())

    def _is_noticed(self, resident: Pod) -> bool:
        """Says whether the resident could matter to a rolling pod otherwise than by its requests and devices."""
        key, filters = (resident.profile, bool(resident.volumes), resident.groups), self._world.filters
        if key not in self._noticed:
            self._noticed[key] = any(
                any(measure.weigh(resident) for measure in rule.watches(pod))
                or (
                    not (rule.allocates or isinstance(rule, NodeResourcesFit))
                    and rule.displaces(resident, pod)
                )
                for pod in self._samples
                for rule in filters.concerning(pod)
            )
        return self._noticed[key]
