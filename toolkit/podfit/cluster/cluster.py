"""The cluster that users hold, and its edits."""

from dataclasses import dataclass, field, replace

from podfit.cluster.changes import Change, Changes
from podfit.model.resolve import resolve
from podfit.model.snapshot import Snapshot
from podfit.model.store import Gap, Store


@dataclass(frozen=True, eq=False, repr=False)
class Cluster:
    """A Kubernetes cluster. It is immutable: an edit returns a new one."""

    _snapshot: Snapshot
    _baseline: Snapshot
    changes: Changes = field(default_factory=Changes)

    @classmethod
    def _of(cls, store: Store) -> "Cluster":
        snapshot = resolve(store)
        return cls(snapshot, snapshot)

    def _edited(self, store: Store, change: Change) -> "Cluster":
        store = replace(store, gaps=(*store.gaps, *map(Gap, change.caveats)))
        return Cluster(resolve(store, self._snapshot), self._baseline, Changes((*self.changes, change)))
