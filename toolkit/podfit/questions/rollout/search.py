"""The ways in which rollouts can end. The scheduler may pick any node, and events may come in any order."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, groupby
from random import Random
from typing import NamedTuple

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.rollout.symmetry import node_classes
from podfit.questions.rollout.world import Event, World
from podfit.workloads.rollout_controller import Choice, Move

_FAIR_RUNS = 4
_EVENTS_PER_POD = 50
"""A run with more events than this is caught in a loop of preemptions."""


class Ending(NamedTuple):
    """A state in which nothing more can happen."""

    events: tuple[Event, ...]
    done: tuple[bool, ...]
    """Whether each controller has reached its end."""


class Run:
    """One seeded run. The controllers and the scheduler take turns, and each goes on while it can."""

    def __init__(self, world: World, seed: int) -> None:
        self._world, self._random, self._events = world, Random(seed), list[Event]()
        self._order = {pod: self._random.random() for pod in world.movers}
        self._rank = [self._random.random() for _ in world.snapshot.nodes]
        self._nodes: dict[int, list[int]] = {}
        topologies = [
            each for pod in world.samples(list(world.owner)) for each in world.filters.topologies(pod)
        ]
        self._emptied = topologies[0] if topologies and seed >= _FAIR_RUNS else None
        """The later runs delete old pods domain by domain, which is the worst for a spread."""
        self._scatters = seed % 2
        """Half of the runs scatter pods, and the others pack them onto the same nodes."""

    def ending(self) -> Ending:
        world, events = self._world, self._events
        with world.trying():
            while self._schedule(world.backlog):
                pass
            seen, indexes = -1, range(len(world.controllers))
            while seen < len(events) <= _EVENTS_PER_POD * len(world.movers):
                seen = len(events)
                for index in self._random.sample(indexes, len(indexes)):
                    while self._control(index):
                        pass
                self._schedule(list(world.existing))
            return _ending(world, events)

    def _control(self, index: int) -> bool:
        world = self._world
        moves = world.controllers[index].moves(world, world.sizes[index])
        tried = (_event(index, move, self._pick(move.create), self._pick(move.delete)) for move in moves)
        return self._take(next((each for each in tried if _has_effect(world, each)), None))

    def _pick(self, choice: Choice) -> list[Pod]:
        if not (self._emptied and choice.count):
            return [*choice.sure, *self._random.sample(choice.ties, choice.count)]
        nodes, domains = self._world.snapshot.node_by_name, self._emptied.domain_of
        ties = sorted(
            choice.ties, key=lambda pod: domains[n.index] if (n := nodes.get(pod.node or "")) else -1
        )
        return [*choice.sure, *ties[: choice.count]]

    def _schedule(self, pods: Sequence[Pod]) -> bool:
        world, failed, before = self._world, set[int](), len(self._events)
        for pod in sorted(_pending(world, pods), key=lambda pod: (-pod.profile.priority, self._order[pod])):
            if (pod_class := world.filters.class_of(pod)) in failed:
                continue
            if pod_class not in self._nodes:
                self._nodes[pod_class] = sorted(world.eligible(pod), key=self._rank.__getitem__)
            nodes = self._nodes[pod_class]
            start = self._random.randrange(len(nodes)) if nodes and self._scatters else 0
            is_placed = self._take(next(world.placements(pod, nodes[start:] + nodes[:start]), None))
            failed = set() if is_placed else failed | {pod_class}
        return len(self._events) > before

    def _take(self, event: Event | None) -> bool:
        tick()
        if event:
            self._world.happen(event)
            self._events.append(event)
        return bool(event)


class Exploration:
    """A depth-first search of every order of events and every choice, which visits equivalent states once."""

    def __init__(self, world: World, work: float) -> None:
        self.is_complete = False
        self._world, self._work = world, work
        self._numbers: dict[Hashable, int] = {}
        self._roles = {pod: self._number(self._role(pod)) for pod in world.movers}
        classes = node_classes(world)
        self._classes = classes.domain_of
        # No more nodes of a class can come into use than there are pods.
        kept = {node for members in classes.members for node in members[: len(world.movers)]}
        kept |= {node for node, pods in enumerate(world.occupants) if not self._roles.keys().isdisjoint(pods)}
        self._eligible = {
            world.filters.class_of(pod): [node for node in world.eligible(pod) if node in kept]
            for pod in world.samples(world.movers)
        }
        self._nodes = sorted(set().union(*self._eligible.values()))
        self._bystanders = [sum(pod not in self._roles for pod in pods) for pods in world.occupants]
        self._has_quota = any(world.quotas.covers(pod.profile) for pod in world.owner)
        # With no quota and no preemption, it changes nothing whether a pod is made sooner or later.
        self._creates_at_once = not self._has_quota and len({p.profile.priority for p in world.movers}) < 2

    def endings(self) -> Iterator[Ending]:
        world, seen, path = self._world, set[Hashable](), list[Event]()
        with world.trying():
            stack = [(world.mark, *self._next(self._keys(), has_begun=False))]
            if stack[0][1] is None:
                yield _ending(world, path)
            while stack:
                tick()
                mark, events, has_begun = stack[-1]
                world.go_back(mark)
                del path[len(stack) - 1 :]
                if not (event := events and next(events, None)):
                    stack.pop()
                    continue
                self._work -= 20 + len(world.existing) + len(self._nodes)
                if self._work < 0:
                    return
                world.happen(event)
                path.append(event)
                keys = self._keys()
                waiting = sorted(self._roles[pod] for pod, node in world.existing.items() if not node)
                state = (has_begun, tuple(world.sizes), tuple(sorted(keys.values())), tuple(waiting))
                if state not in seen:
                    seen.add(state)
                    stack.append((world.mark, *self._next(keys, has_begun=has_begun)))
                    if stack[-1][1] is None:
                        yield _ending(world, path)
        self.is_complete = True

    def _next(self, keys: dict[int, int], *, has_begun: bool) -> tuple[Iterator[Event] | None, bool]:
        """Returns the events that can come next, if any. Pods that fit before the change are placed before it."""
        world = self._world
        if not has_begun and (early := self._placements(world.backlog, keys)):
            return iter(early), False
        moves = [
            (index, move)
            for index, controller in enumerate(world.controllers)
            for move in controller.moves(world, world.sizes[index])
            if _has_effect(
                world,
                _event(
                    index, move, [*move.create.sure, *move.create.ties], move.delete.sure or move.delete.ties
                ),
            )
        ]
        if self._creates_at_once and (
            sure := next((move.create.sure for _, move in moves if move.create.sure), ())
        ):
            return iter([Event(create=sure)]), True
        placements = self._placements(list(world.existing), keys)
        return (self._events(moves, placements) if moves or placements else None), True

    def _events(self, moves: list[tuple[int, Move]], placements: list[Event]) -> Iterator[Event]:
        for index, move in moves:
            for delete in _choices(move.delete):
                for create in _choices(move.create):
                    # Controllers race for a quota pod by pod.
                    singly = self._has_quota and move.create.sure
                    first = [pod for pod in create if not self._world.refusal(pod)][:1] if singly else create
                    yield _event(index, move, first, delete)
        yield from placements

    def _placements(self, pods: Sequence[Pod], keys: dict[int, int]) -> list[Event]:
        """Returns each distinct way to place one pod, among those of the highest priority that has any."""
        world = self._world
        distinct = {self._roles[pod]: pod for pod in _pending(world, pods)}.values()
        for _, tier in groupby(
            sorted(distinct, key=lambda p: -p.profile.priority), lambda p: p.profile.priority
        ):
            found: list[Event] = []
            for pod in tier:
                nodes = {
                    keys.get(node, -1 - self._classes[node]): node
                    for node in self._eligible[world.filters.class_of(pod)]
                }
                found += world.placements(pod, list(nodes.values()))
            if found:
                return found
        return []

    def _keys(self) -> dict[int, int]:
        """Returns a number for each node that has changed, which two nodes share if they can change places."""
        world, keys = self._world, {}
        used = {world.snapshot.node_by_name.get(name or "") for name in world.existing.values()}
        for index in {*self._nodes, *(node.index for node in used if node)}:
            node, occupants = world.snapshot.nodes[index], world.occupants[index]
            own = [(self._roles[pod], self._positions(pod, index)) for pod in occupants if pod in self._roles]
            is_intact = len(occupants) - len(own) == self._bystanders[index]
            if own or not is_intact:
                left = (
                    ()
                    if is_intact
                    else (node.name, *sorted(p.name for p in occupants if p not in self._roles))
                )
                keys[index] = self._number((self._classes[index], tuple(sorted(own)), left))
        return keys

    def _positions(self, pod: Pod, node: int) -> tuple[str, ...]:
        world = self._world
        if not (devices := world.matcher.inventory.on_node[node]):
            return ()
        held = (pick.device for pick in world.picks_of(pod, world.snapshot.nodes[node]))
        return tuple(
            sorted(str(devices.index(d)) if len(d.nodes) == 1 and d in devices else d.id for d in held)
        )

    def _role(self, pod: Pod) -> Hashable:
        world = self._world
        index = world.owner.get(pod)
        own = None if index is None else (index, world.controllers[index].role(pod), pod in world.unready)
        return own, world.filters.class_of(pod), world.reach(pod), pod in world.exclusive and pod.node

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


def _pending(world: World, pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if world.existing.get(pod, "") is None]


def _choices(choice: Choice) -> Iterator[list[Pod]]:
    return ([*choice.sure, *some] for some in combinations(choice.ties, choice.count))


def _event(index: int, move: Move, create: Sequence[Pod], delete: Sequence[Pod]) -> Event:
    return Event(create, delete, sizes=None if move.sizes is None else (index, move.sizes))


def _has_effect(world: World, event: Event) -> bool:
    return bool(event.delete or event.sizes) or any(not world.refusal(pod) for pod in event.create)


def _ending(world: World, events: Sequence[Event]) -> Ending:
    return Ending(tuple(events), tuple(each.is_done(world) for each in world.controllers))
