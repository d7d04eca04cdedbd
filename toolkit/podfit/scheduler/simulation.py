"""kube-scheduler's queue: every pod has its turn, and those that fail try again until nothing changes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from random import Random

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.groups import GroupSpec
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.scheduler.cycle import Cycle, Nomination, Options, Placed
from podfit.scheduler.preemption import Preemption, seconds_of

Departure = Callable[[Snapshot, Sequence[Pod]], Snapshot]
"""Returns the snapshot without these pods. A pod that a controller recreates is pending under its old name."""

MOST_PREEMPTIONS = 8
"""The limit for one pod. Its victims' replacements can spoil its spread each time, and upstream never stops."""


class Run:
    """One simulation. Pods are known by name, since the snapshot changes when victims leave."""

    def __init__(
        self,
        snapshot: Snapshot,
        pods: Sequence[Pod],
        options: Options,
        *,
        first: Sequence[str] = (),
        depart: Departure | None = None,
    ) -> None:
        """Queues the pods, with those in `first` ahead of the rest. Without `depart`, victims never leave."""
        self.snapshot, self.pods = snapshot, pods
        self.placed: dict[str, Placed] = {}
        """The placed pods in the order of their placing, including the victims' replacements."""
        self.preemptions: list[Preemption] = []
        self.events: list[Nomination] = []
        self.finished = False
        self._options, self._depart, self._random = options, depart, Random(options.seed)
        self._first = {name: place for place, name in enumerate(first)}
        self._waiting = {pod.name for pod in pods}
        self._preempted: Counter[str] = Counter()
        nominations = {pod.name: pod.nominated for pod in (*snapshot.pending, *pods) if pod.nominated}
        self.cycle = Cycle(State(snapshot), options, self._random, nominations)
        with suppress(OutOfTimeError):
            while self._round():
                pass
            self.finished = True
        self.events += self.cycle.events
        kept = (pod.name for pod in pods if pod.name in nominations and self.finished)
        self.events += [Nomination(name, nominations[name], "kept") for name in kept]

    @property
    def unplaced(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.name not in self.placed]

    @property
    def started_in_part(self) -> set[Pod]:
        """The placed pods of groups that no scheduler holds together, and that fall short."""
        return self.cycle.snapshot.derive(Filters).groups.unstarted(self.cycle.state.steps)

    @property
    def gave_up(self) -> list[str]:
        return [pod.name for pod in self.unplaced if self._preempted[pod.name] >= MOST_PREEMPTIONS]

    def _round(self) -> bool:
        """Gives each waiting pod a turn, and says whether to go on. Victims leave once nothing else changes."""
        cycle, before = self.cycle, (len(self.placed), len(self.cycle.events))
        waiting = [pod for pod in cycle.snapshot.waiting if pod.name in self._waiting]
        queue = sorted(queue_order(waiting), key=lambda pod: self._first.get(pod.name, math.inf))
        gangs = by_key(queue, gang_of)
        for pod in queue:
            if gang := gang_of(pod):
                # The members all have their turns when the first has, and preempt nothing.
                for each in cycle.place_gang(gangs.pop(gang, [])):
                    self._record(each)
            elif placed := cycle.place(pod):
                self._record(placed)
            elif found := cycle.after_failure(pod, may_preempt=self._preempted[pod.name] < MOST_PREEMPTIONS):
                self.preemptions.append(found)
                self._preempted[pod.name] += 1
        if self._waiting and before != (len(self.placed), len(cycle.events)):
            return True
        if not (cycle.leaving and self._depart):
            return False
        self._let_victims_go(self._depart)
        return True

    def _record(self, placed: Placed) -> None:
        name = placed.step.pod.name
        self.placed[name] = placed
        self._waiting.remove(name)
        # If it is preempted, its replacement queues like any other pod.
        self._first.pop(name, None)

    def _let_victims_go(self, depart: Departure) -> None:
        tick()
        old = self.cycle
        victims = [old.snapshot.pods[name] for name in old.leaving]
        snapshot = depart(old.snapshot, [pod for pod in victims if pod.holds_room])
        pending = {pod.name for pod in snapshot.pending}
        self._waiting |= {pod.name for pod in victims if pod.owners and pod.name in pending}
        # The other members of a group that restarts have left with a victim.
        self._waiting |= {name for name in pending & old.snapshot.pods.keys() if old.snapshot.pods[name].node}
        # A terminating pod's controller may have waited for it to go.
        self._waiting |= pending - old.snapshot.pods.keys()
        steps = _with_inherited_picks(old.state, old.leaving)
        self.placed = {step.pod.name: self.placed[step.pod.name]._replace(step=step) for step in steps}
        self.events += old.events
        for name in old.nominations.keys() - snapshot.pods.keys():
            del old.nominations[name]
        self.cycle = Cycle(carried_over(steps, snapshot), self._options, self._random, old.nominations)


def gang_of(pod: Pod) -> GroupSpec | None:
    """Returns the outermost of the pod's groups that a scheduler or a queue holds together."""
    return next((spec for spec in pod.groups if spec.enforced), None)


def queue_order(pods: Iterable[Pod]) -> list[Pod]:
    """Sorts pods as PrioritySort does: by priority, then by age. A pod that does not exist yet is the newest."""

    def place(pod: Pod) -> tuple[int, float, bool]:
        created = None if pod.planned else pod.source.metadata.creation_timestamp
        return -pod.profile.priority, seconds_of(created), pod.planned

    return sorted(pods, key=place)


def carried_over(steps: Iterable[Step], snapshot: Snapshot) -> State:
    """Replays the steps on another snapshot that has the same nodes."""
    state = State(snapshot)
    for pod, node, picks in steps:
        state.take(Step(snapshot.pods.get(pod.name, pod), node and snapshot.nodes[node.index], picks))
    return state


def _with_inherited_picks(state: State, gone: Mapping[str, Pod]) -> list[Step]:
    """Returns the steps of the pods that stay. A shared claim keeps its devices when its first user goes."""
    orphans = [pick for step in state.steps if step.pod.name in gone for pick in step.picks]
    steps = []
    for step in state.steps:
        if step.pod.name not in gone:
            inherited = [pick for pick in orphans if pick.claim in step.pod.claims]
            orphans = [pick for pick in orphans if pick not in inherited]
            steps.append(step._replace(picks=(*step.picks, *inherited)))
    return steps


def stranded_by_scheduler(snapshot: Snapshot, pods: Sequence[Pod]) -> list[Pod]:
    """Returns the pods that the default scheduler leaves pending without preemption, or raises OutOfTimeError."""
    run = Run(snapshot, pods, Options(preemption=False))
    if not run.finished:
        raise OutOfTimeError
    return run.unplaced
