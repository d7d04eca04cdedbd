"""What the explorer remembers: what-ifs, named scenarios, and the way back."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from podfit.cluster.cluster import Cluster, replay_edit
from podfit.edits.changes import Call, Changes
from podfit.model.errors import InputError

_MOST_UNDONE = 100


@dataclass(frozen=True, eq=False)
class WhatIf:
    stages: tuple[Cluster, ...]
    """The baseline, then each cluster on the way, so that a replay can start where it first differs."""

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

    @property
    def calls(self) -> list[Call]:
        return [change.call for change in self.edits]

    def then(self, cluster: Cluster) -> "WhatIf":
        return WhatIf((*self.stages, cluster))

    def before(self, index: int) -> "WhatIf":
        """Returns the what-if with only the edits that come before that one."""
        return self.replayed(self.calls[:index])

    def without(self, index: int) -> "WhatIf":
        return self.replayed([call for at, call in enumerate(self.calls) if at != index])

    def replayed(self, calls: Sequence[Call]) -> "WhatIf":
        """Returns the baseline with these edits in place of the present ones."""
        own, given = self.calls, len(self.baseline.changes)
        sizes = ((stage, len(stage.changes) - given) for stage in self.stages)
        stages = [stage for stage, size in sizes if own[:size] == list(calls[:size])]
        for call in calls[len(stages[-1].changes) - given :]:
            try:
                stages.append(replay_edit(stages[-1], call.method, call.args, call.options))
            except InputError as error:
                raise InputError(f"The edit `{call}` would no longer work. {error}") from error
        return WhatIf(tuple(stages))


@dataclass(frozen=True, eq=False)
class Study:
    """One baseline's what-if, and the scenarios that were kept of it."""

    what_if: WhatIf
    scenarios: dict[str, WhatIf] = field(default_factory=dict)
    """Shared by all studies of the baseline, so that undoing an edit loses no scenario."""

    @classmethod
    def of(cls, baseline: Cluster) -> "Study":
        return cls(WhatIf((baseline,)))


class UndoState(NamedTuple):
    can_undo: bool
    can_redo: bool


class History:
    def __init__(self) -> None:
        self.now: Study | None = None
        self._past: deque[Study] = deque(maxlen=_MOST_UNDONE)
        self._future: list[Study] = []

    @property
    def undo_state(self) -> UndoState:
        return UndoState(bool(self._past), bool(self._future))

    def go(self, study: Study) -> None:
        if self.now:
            self._past.append(self.now)
        self.now, self._future = study, []

    def undo(self) -> None:
        if self.now and self._past:
            self._future.append(self.now)
            self.now = self._past.pop()

    def redo(self) -> None:
        if self.now and self._future:
            self._past.append(self.now)
            self.now = self._future.pop()
