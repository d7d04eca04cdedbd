"""Branch and bound over every wave and every placement, since where one wave puts its pods decides the next."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain, combinations, product

from podfit.asking.staying import runs_control_plane
from podfit.devices.inventory import inventory
from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher
from podfit.edits.restarts import restarting_group
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.questions.drain_plan.bounds import Bounds
from podfit.questions.drain_plan.stages import Drain, Nodes, Stage, pods_on, stand_ins_for
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan, Problem, with_mates
from podfit.solve.displacement.oracle import Displacement
from podfit.solve.displacement.symmetry import Symmetry
from podfit.workloads.budgets import is_ready

_MOST_NODES = 40
_FEW_NODES = 4
"""With no more nodes than this, finding their symmetry takes longer than it saves."""
_EDIT = 20
"""The steps that an edit counts as, besides one for each node and pod."""
_ROUNDS = 4


class OutOfStepsError(Exception):
    """The search is cut short, and proves nothing."""


class Exhaustive:
    """`offer` is given every stage that is reached."""

    def __init__(self, first: Stage, bounds: Bounds, offer: Callable[[Stage], None], steps: int) -> None:
        self._first, self._bounds, self._offer, self._steps = first, bounds, offer, steps
        self._edit = _EDIT + len(first.start.nodes) + len(first.start.pods)
        self._goal: tuple[int, ...] = ()
        self._seen: dict[Hashable, tuple[int, ...]] = {}

    def beat(self, goal: tuple[int, ...]) -> None:
        """Reaches the best plan whose cost begins with less than `goal`, if there is one."""
        self._goal, self._seen = goal, {}
        self._explore(self._first)

    def _spend(self, steps: int) -> None:
        tick()
        self._steps -= steps
        if self._steps < 0:
            raise OutOfStepsError

    def _explore(self, stage: Stage) -> None:
        self._offer(stage)
        cost = stage.cost[: len(self._goal)]
        self._goal = min(self._goal, cost)
        waves = len(stage.waves)
        if not (stage.due and self._may_win(waves + self._bounds.waves(stage.due), *stage.cost[2:])):
            return
        self._spend(self._edit)
        waiting = pods_on(stage.snapshot, stage.due)
        restarts = stage.cost.restarts + len(set(filter(None, map(restarting_group, waiting))))
        twice = stage.cost.moved_twice + sum(stage.moves[pod.name] == 1 for pod in waiting)
        if (key := self._key(stage)) in self._seen and self._seen[key] <= cost:
            return
        self._seen[key] = cost
        for wave in self._waves(stage) if self._may_win(waves + 2, restarts, twice) else [stage.due]:
            self._spend(1)
            floor = waves + 1 + self._bounds.waves(stage.due - wave), restarts, twice
            if wave and self._bounds.admits(wave) and self._may_win(*floor):
                drain = Drain(stage.snapshot, wave)
                for plan in self._plans(drain, is_last=wave == stage.due):
                    self._explore(stage.then(drain, plan))
                    if not self._may_win(*floor):
                        break

    def _may_win(self, waves: int, restarts: int, twice: int) -> bool:
        return (0, waves, restarts, twice)[: len(self._goal)] < self._goal

    def _waves(self, stage: Stage) -> Iterator[Nodes]:
        """Yields one of each set of waves that differ only in nodes that can change places."""
        if len(stage.due) > _MOST_NODES:
            raise OutOfStepsError
        classes = [[node] for node in sorted(stage.due)]
        if len(stage.due) > _FEW_NODES:
            self._spend(3 * self._edit)
            symmetry = Symmetry(
                stand_ins_for(stage.snapshot, stage.due), lambda pod: (pod.profile, stage.moves[pod.name])
            )
            alike = symmetry.nodes(
                [(node.index in stage.due, runs_control_plane(node)) for node in stage.start.nodes]
            )
            classes = [list(members) for members in alike.members if members[0] in stage.due]
        for counts in product(*(range(len(members), -1, -1) for members in classes)):
            yield frozenset(node for members, n in zip(classes, counts, strict=True) for node in members[:n])

    def _plans(self, drain: Drain, *, is_last: bool) -> Iterator[Plan]:
        if drain.refused:
            return
        self._spend(3 * self._edit)
        found = drain.placed(_ROUNDS)
        if found.verdict == "feasible":
            yield found.plan
        # After the last wave, only which members of a group stay on their nodes can still matter.
        is_open = not is_last or (drain.restarts and len(self._goal) > 3)
        if found.verdict == "unknown" or (found.verdict == "feasible" and is_open):
            yield from self._placements(drain, found)

    def _placements(self, drain: Drain, found: Displacement) -> Iterator[Plan]:
        """Yields every placement. The pods whose order matters come in every order, and the others last."""
        after, required = found.after, set(found.required)
        pods = with_mates(after, found.required)
        problem = Problem(State(after), pods, nodes=drain.others, tag=lambda pod: pod.groups and pod)
        state, seen, placed = State(after), set[Hashable](), [0] * len(problem.classes)

        def extend() -> Iterator[Plan]:
            taken = Counter((problem.class_of[s.pod], s.node, frozenset(s.picks)) for s in state.steps)
            if (key := frozenset(taken.items())) in seen:
                return
            seen.add(key)
            left = {k: own[placed[k]] for k, own in enumerate(problem.classes) if placed[k] < len(own)}
            needed = [k for k, pod in left.items() if pod in required]
            if not needed and problem.starts_its_groups(plan := Plan(tuple(state.steps))):
                yield plan
            turns = [k for k in left if k in problem.ordered_classes or left[k] not in required]
            for k in turns + needed[:1] * problem.ordered_classes.isdisjoint(needed):
                for node in problem.most[k].nonzero()[0].tolist():
                    for step in self._steps_onto(left[k], after.nodes[node], state):
                        state.take(step)
                        placed[k] += 1
                        yield from extend()
                        placed[k] -= 1
                        state.undo()

        if len(pods) > 4 * _MOST_NODES:
            raise OutOfStepsError
        return extend()

    def _steps_onto(self, pod: Pod, node: Node, state: State) -> list[Step]:
        """Returns a step for each choice of devices, but for choices that differ only in equivalent devices."""
        self._spend(1)
        filters, catalog = state.snapshot.derive(Filters), state.snapshot.derive(DeviceMatcher)
        first = filters.admit(pod, node, state)
        if not (first and first.picks):
            return [first] if first else []
        requests: list[list[list[Pick]]] = []
        for want in (w for w in catalog.wants(pod, node) if w.claim in {pick.claim for pick in first.picks}):
            for request in want.need.requests:
                requests.append([])
                for choice in request:
                    devices = catalog.selected(choice.selection, node.index)
                    for chosen in combinations(devices, choice.amount or len(devices)):
                        self._spend(1)
                        requests[-1].append([Pick(want.claim, choice, device) for device in chosen])
        steps: dict[Hashable, Step] = {}
        for step in chain([first], self._admitted(pod, node, state, requests)):
            kinds = Counter(
                (claim, choice.name, self._equivalence_classes[device.id])
                for claim, choice, device in step.picks
            )
            steps.setdefault(frozenset(kinds.items()), step)
        return list(steps.values())

    def _admitted(
        self, pod: Pod, node: Node, state: State, requests: Sequence[Sequence[list[Pick]]]
    ) -> Iterator[Step]:
        for choice in product(*requests):
            self._spend(1)
            if step := state.snapshot.derive(Filters).admit(pod, node, state, tuple(chain(*choice))):
                yield step

    @cached_property
    def _equivalence_classes(self) -> dict[str, Hashable]:
        """A value for each device, which it shares with those of its node that no pod tells apart from it."""
        symmetry = Symmetry(self._bounds.capacity.stand_ins, lambda _: None)
        return {device.id: symmetry.device(device) for device in inventory(self._first.start).devices}

    def _key(self, stage: Stage) -> Hashable:
        """Returns a value that two stages share only if the same plans can follow both."""
        snapshot, counts_moves = stage.snapshot, len(self._goal) > 3
        pods = Counter(
            (pod.node, pod.profile, pod.owners, pod.groups, pod.state, _holdings(snapshot, pod))
            + (stage.moves[pod.name],) * counts_moves
            for pod in snapshot.pods.values()
        )
        return stage.due, frozenset(pods.items())


def _holdings(snapshot: Snapshot, pod: Pod) -> Hashable:
    """Returns the pod's devices and volumes, and its readiness, on which a budget's verdict depends."""
    claims = filter(None, map(snapshot.claims.get, pod.claims))
    given = (claim.status.allocation.devices.results for claim in claims if claim.status.allocation)
    names = (claim.spec.volume_name for claim in filter(None, map(snapshot.volume_claims.get, pod.volumes)))
    volumes = filter(None, map(snapshot.store.of(api.PersistentVolume).get, names))
    return (
        pod.name if pod.claims or pod.volumes else None,
        frozenset((each.request, each.driver, each.pool, each.device) for own in given for each in own),
        tuple((volume.key, volume.spec.node_affinity) for volume in volumes),
        is_ready(pod),
    )
