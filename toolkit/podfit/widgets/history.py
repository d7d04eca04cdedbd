"""What the explorer remembers: what-ifs, named scenarios, and the way back."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.changes import Call, Changes
from podfit.model.clock import tick
from podfit.model.errors import InputError
from podfit.model.naming import unused
from podfit.widgets import edits
from podfit.workloads.lookup import PodChoice, select_pods

UNNAMED = "Unnamed what-if"
_MOST_UNDONE = 100


@dataclass(frozen=True, eq=False)
class WhatIf:
    stages: tuple[Cluster, ...]
    """The baseline, then each cluster on the way, so that a replay can start where it first differs."""
    calls: tuple[Call, ...] = ()
    """One for each edit, as `edits.made` takes it."""
    pods: PodChoice | None = None
    """The pods to place."""

    @property
    def baseline(self) -> Cluster:
        return self.stages[0]

    @property
    def cluster(self) -> Cluster:
        return self.stages[-1]

    @property
    def edits(self) -> Changes:
        """The what-if's edits, without those that the baseline came with."""
        return self.cluster.changes[len(self.baseline.changes) :]

    def then(self, cluster: Cluster) -> "WhatIf":
        """Takes the present cluster after further plain edits."""
        calls = (change.call for change in cluster.changes[len(self.cluster.changes) :])
        return WhatIf((*self.stages, cluster), (*self.calls, *calls), self.pods)

    def after(self, calls: Iterable[Call]) -> "WhatIf":
        what_if = self
        for call in calls:
            tick()
            cluster = edits.made(what_if.cluster, call)
            what_if = WhatIf((*what_if.stages, cluster), (*what_if.calls, call), self.pods)
        return what_if

    def before(self, index: int) -> "WhatIf":
        """Returns the what-if with only the edits that come before that one."""
        given = len(self.baseline.changes)
        stages = tuple(stage for stage in self.stages if len(stage.changes) - given <= index)
        size = len(stages[-1].changes) - given
        return WhatIf(stages, self.calls[:size], self.pods).after(self.calls[size:index])

    def without(self, index: int) -> "WhatIf":
        return self.replayed([call for at, call in enumerate(self.calls) if at != index])

    def replayed(self, calls: Sequence[Call]) -> "WhatIf":
        """Returns the baseline with these edits in place of the present ones, less any that are left idle."""
        pairs = enumerate(zip(self.calls, calls, strict=False))
        same = next((at for at, (own, new) in pairs if own != new), min(len(self.calls), len(calls)))
        what_if = self.before(same)
        for call in calls[same:]:
            try:
                later = what_if.after([call])
            except InputError as error:
                raise InputError(f"The later edit {edits.in_words(call)} would not work. {error}") from error
            if call.method == "untaint_devices" or not edits.changes_nothing(what_if.cluster, later.cluster):
                what_if = later
        return what_if


@dataclass(frozen=True, eq=False)
class Scenario:
    """A what-if that was kept. It holds all its edits even on a baseline to which some do not apply."""

    calls: tuple[Call, ...]
    pods: PodChoice | None
    what_if: WhatIf
    """With what applies."""
    problems: tuple[str, ...] = ()
    """What does not apply, and why."""

    @classmethod
    def of(cls, what_if: WhatIf) -> "Scenario":
        return cls(what_if.calls, what_if.pods, what_if)

    @classmethod
    def tried(cls, baseline: Cluster, calls: Iterable[Call], pods: PodChoice | None) -> "Scenario":
        what_if, calls, problems = WhatIf((baseline,)), tuple(calls), []
        for call in calls:
            try:
                what_if = what_if.after([call])
            except InputError as error:
                problems.append(f"The edit {edits.in_words(call)} fails. {error}")
        try:
            select_pods(snapshot_of(what_if.cluster), pods)
        except InputError as error:
            return cls(calls, pods, what_if, (*problems, f"Its pods to place are not there. {error}"))
        return cls(calls, pods, replace(what_if, pods=pods), tuple(problems))

    def on(self, baseline: Cluster) -> "Scenario":
        return self if self.what_if.baseline is baseline else self.tried(baseline, self.calls, self.pods)

    def is_like(self, other: "Scenario | WhatIf") -> bool:
        return (self.calls, self.pods) == (other.calls, other.pods)


@dataclass(frozen=True, eq=False)
class Study:
    """One baseline's what-if, and the scenarios that were kept."""

    what_if: WhatIf
    scenarios: Mapping[str, Scenario] = field(default_factory=dict)

    @classmethod
    def of(cls, baseline: Cluster) -> "Study":
        return cls(WhatIf((baseline,)))

    @property
    def is_kept(self) -> bool:
        """Whether leaving the what-if would lose no edit."""
        return not self.what_if.calls or any(each.is_like(self.what_if) for each in self.scenarios.values())

    def joined(self, others: Mapping[str, Scenario]) -> "Study":
        """Adds scenarios, under new names where theirs are taken by different ones."""
        scenarios = dict(self.scenarios)
        for name, scenario in others.items():
            is_same = name in scenarios and scenarios[name].is_like(scenario)
            scenarios[name if is_same else unused(name, scenarios)] = scenario
        return replace(self, scenarios=scenarios)

    def rebased(self) -> "Study":
        """Makes again, on this baseline, each scenario that is from another."""
        baseline = self.what_if.baseline
        return replace(self, scenarios={name: each.on(baseline) for name, each in self.scenarios.items()})

    def carried_to(self, later: "Study") -> "Study":
        """Returns the later study with these scenarios too, and with this what-if if it would be lost."""
        own = self if self.is_kept else self.joined({UNNAMED: Scenario.of(self.what_if)})
        return replace(own, what_if=later.what_if).joined(later.scenarios)


class History:
    def __init__(self) -> None:
        self.now: Study | None = None
        self.past: deque[Study] = deque(maxlen=_MOST_UNDONE)
        self.future: deque[Study] = deque()

    def go(self, study: Study) -> None:
        if self.now:
            self.past.append(self.now)
        self.now = study
        self.future.clear()

    def undo(self) -> None:
        if self.now and self.past:
            self.future.append(self.now)
            self.now = self.past.pop()

    def redo(self) -> None:
        if self.now and self.future:
            self.past.append(self.now)
            self.now = self.future.pop()

    def amend(self, change: Callable[[Study], Study]) -> None:
        """Changes every state, so that neither Undo nor Redo takes the change back."""
        self.now = self.now and change(self.now)
        self.past = deque(map(change, self.past), _MOST_UNDONE)
        self.future = deque(map(change, self.future))
