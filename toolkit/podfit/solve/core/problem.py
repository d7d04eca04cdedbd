"""The pods to place, in equivalence classes, with everything about them that stays the same during a search."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podfit.model.clock import interruptible, paced, tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Mask, Measure
from podfit.rules.conditions import Gathering, Limit
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.gangs import gangs_of, narrow_to_starts
from podfit.solve.core.limits import LimitTable


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps that have passed the plain tests in this order, with these taints lifted."""

    steps: tuple[Step, ...] = ()
    lifted: frozenset[Taint] = frozenset()

    @cached_property
    def placed(self) -> dict[Pod, Step]:
        return {step.pod: step for step in self.steps if step.node is not None}


def with_mates(snapshot: Snapshot, pods: Iterable[Pod]) -> list[Pod]:
    """Returns each pod once, and then the other waiting members of their groups, without which they may not start."""
    given = list(dict.fromkeys(pods))
    return given + snapshot.derive(Filters).groups.mates(given)


class Problem:
    """The pods are to be placed after `start`, only on `nodes`, and with any of the `switchable` taints lifted.

    Pods are in one class if no rule and no `tag` tells them apart. Their groups hold, and a member that is not among
    the pods stays where it is. `only_on` gives some members of groups fewer nodes.
    """

    def __init__(
        self,
        start: State,
        pods: Iterable[Pod],
        *,
        switchable: frozenset[Taint] = frozenset(),
        nodes: Mask | None = None,
        tag: Callable[[Pod], Hashable] | None = None,
        only_on: Mapping[Pod, Mask] | None = None,
    ) -> None:
        self.snapshot = start.snapshot
        self.filters = self.snapshot.derive(Filters)
        self.start = start if switchable <= start.lifted else start.after(lifted=start.lifted | switchable)
        self.switchable, self.nodes = switchable, nodes
        only_on = only_on or {}
        grouped: dict[Hashable, list[Pod]] = defaultdict(list)
        with interruptible():
            for pod in paced(pods):
                grouped[self.filters.class_of(pod), tag and tag(pod), pod in only_on and pod].append(pod)
        self.classes = list(grouped.values())
        self.class_of = {pod: pod_class for pod_class, members in enumerate(self.classes) for pod in members}
        self.sizes: Ints = np.array([len(members) for members in self.classes], dtype=np.int64)
        allowed = np.ones(len(self.snapshot.nodes), dtype=np.bool_) if nodes is None else nodes
        self.most: Ints = np.outer(self.sizes, allowed)
        """For each class and node, a number of pods that no placement exceeds."""
        for pod, mask in only_on.items():
            self.most[self.class_of[pod]] *= mask
        self.batch = Batch(self.classes, self.start, switchable, self.most)
        self._narrow_to_candidates()
        self.candidates: Mask = self.most > 0
        """For each class, the nodes that it may use, whether they have room or not."""
        with interruptible():
            limits = self._collect_limits()
        self.gangs = gangs_of(self.batch)
        if self.gangs:
            narrow_to_starts(self.gangs, self.gatherings, self.most, self.sizes)
        self.limits = LimitTable(limits, self.most)

    def _narrow_to_candidates(self) -> None:
        for pod_class, pod in enumerate(self.batch.pods):
            tick()
            for rule in self.filters.concerning(pod):
                if (mask := rule.candidates(pod, self.batch)) is not None:
                    self.most[pod_class] *= mask
            if self.filters.error(pod):
                self.most[pod_class] = 0

    def _collect_limits(self) -> list[Limit]:
        """Returns the rules' limits. Each narrows `most` at once, so that later rules can build on it."""
        limits = []
        for rule in self.filters.rules:
            for limit in rule.limits(self.batch) if self.classes else ():
                tick()
                if limit.demand and len(limit.nodes):
                    limits.append(limit)
                    table = np.ix_(np.array([*limit.demand]), limit.nodes)
                    demand = np.fromiter(limit.demand.values(), dtype=np.int64)[:, None]
                    self.most[table] = np.minimum(self.most[table], limit.room // demand)
        return limits

    @cached_property
    def gatherings(self) -> list[Gathering]:
        return [each for rule in self.filters.rules for each in rule.gatherings(self.batch)]

    def starts_its_groups(self, plan: Plan) -> bool:
        """Returns whether each group that the plan places pods of reaches its minimum."""
        return not (self.gangs and self.filters.groups.unstarted((*self.start.steps, *plan.steps)))

    @cached_property
    def ceilings(self) -> Ints:
        """For each class, a number of pods that no placement exceeds."""
        return np.asarray(np.minimum(self.sizes, self.most.sum(axis=1)))

    @cached_property
    def watched(self) -> dict[int, set[int]]:
        """For each class whose turn matters, the classes that it must know to be before or after it."""
        weighing: dict[Measure, set[int]] = {}
        watched: dict[int, set[int]] = {}
        for pod_class, pod in enumerate(self.batch.pods):
            for measure in (m for rule in self.filters.concerning(pod) for m in rule.watches(pod)):
                tick()
                if measure not in weighing:
                    weighing[measure] = set(self.batch.weights(measure))
                watched.setdefault(pod_class, set()).update(weighing[measure])
        return watched

    @cached_property
    def has_nominations(self) -> bool:
        """Whether any nomination holds room that another of these pods could use."""
        pods = self.batch.pods
        return any(
            pods[pod_class].profile.priority <= nominee.profile.priority
            and self.classes[pod_class] != [nominee]
            for node, nominees in self.start.nominees.items()
            for nominee in nominees
            for pod_class in np.flatnonzero(self.most[:, node]).tolist()
        )

    @cached_property
    def ordered_classes(self) -> set[int]:
        """The classes whose order matters. All others can come last, in any order."""
        if self.has_nominations:
            return set(range(len(self.classes)))
        return set(self.watched).union(*self.watched.values())

    def counts(self, plan: Plan) -> Ints:
        """Returns the number of placed pods in each class."""
        classes = np.array([self.class_of[pod] for pod in plan.placed], dtype=np.int64)
        return np.bincount(classes, minlength=len(self.classes))

    def assignment(self, plan: Plan) -> Ints:
        """Returns the number of placed pods for each class and node."""
        table = np.zeros_like(self.most)
        for pod, node, _ in plan.steps:
            if node is not None:
                table[self.class_of[pod], node.index] += 1
        return table
