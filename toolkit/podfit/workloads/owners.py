"""Which controllers a pod belongs to, whether or not they are in the input."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from podfit.model import api
from podfit.model.naming import full_name
from podfit.model.selectors import Selector, selector_of, selects
from podfit.model.store import Store
from podfit.workloads.kinds import HASH_LABEL, AnyWorkload, workloads_of


class Owners:
    """Controllers are spelt `namespace/kind/name`."""

    def __init__(self, store: Store) -> None:
        self.workloads = {full_name(workload): workload for workload in workloads_of(store)}
        self._chains: dict[tuple[str, str, str], tuple[str, ...]] = {}

    def of(self, pod: api.Pod) -> tuple[str, ...]:
        """Nearest first."""
        metadata = pod.metadata
        for owner in metadata.owner_references:
            if owner.controller:
                # A mirror pod names its node as its controller.
                return () if owner.kind == "Node" else self._chain(metadata, owner.kind, owner.name)
        for workload in self._selecting(metadata.namespace, metadata.labels) if self.workloads else ():
            if _may_adopt(workload, metadata):
                return self._chain(metadata, type(workload).__name__, workload.metadata.name)
        return ()

    def above(self, workload: AnyWorkload) -> tuple[str, ...]:
        """The workload itself, then its controllers."""
        return self._chain(workload.metadata, type(workload).__name__, workload.metadata.name)

    def _chain(self, child: api.Metadata, kind: str, name: str) -> tuple[str, ...]:
        key = (child.namespace, kind, name)
        if key not in self._chains:
            own = f"{child.namespace}/{kind.lower()}/{name}"
            self._chains[key] = (own,)  # Ends a cycle of owners.
            if parent := self._parent(child, kind, name, self.workloads.get(own)):
                self._chains[key] = (own, *self._chain(child, *parent))
        return self._chains[key]

    def _parent(
        self, child: api.Metadata, kind: str, name: str, workload: AnyWorkload | None
    ) -> tuple[str, str] | None:
        if workload and (owner := workload.metadata.controller):
            return owner.kind, owner.name
        if kind != "ReplicaSet":
            return None
        # A Deployment names its ReplicaSets after itself and the template's hash.
        stem, _, suffix = name.rpartition("-")
        labels = workload.spec.template.metadata.labels if workload else child.labels
        if not workload and labels.get(HASH_LABEL) == suffix:
            return "Deployment", stem
        for candidate in self._selecting(child.namespace, labels):
            related = candidate.metadata.name == stem or HASH_LABEL in labels
            if isinstance(candidate, api.Deployment) and related:
                return "Deployment", candidate.metadata.name
        return None

    def _selecting(self, namespace: str, labels: Mapping[str, str]) -> list[AnyWorkload]:
        """The workloads whose selectors match, with ReplicaSets before Deployments."""
        filed = (self._selectors.get((namespace, label), ()) for label in (None, *labels.items()))
        found = [workload for entries in filed for selector, workload in entries if selects(selector, labels)]
        return sorted(found, key=lambda each: (isinstance(each, api.Deployment), full_name(each)))

    @cached_property
    def _selectors(self) -> dict[tuple[str, tuple[str, str] | None], list[tuple[Selector, AnyWorkload]]]:
        """By namespace and the rarest label that each requires, so that a pod is tried against few."""
        selecting = [(each, each.spec.selector) for each in self.workloads.values() if each.spec.selector]
        uses = Counter(label for _, written in selecting for label in written.match_labels.items())
        index = defaultdict(list)
        for workload, written in selecting:
            if selector := selector_of(written):
                rarest = min(written.match_labels.items(), key=uses.__getitem__, default=None)
                index[workload.metadata.namespace, rarest].append((selector, workload))
        return index


def _may_adopt(workload: AnyWorkload, orphan: api.Metadata) -> bool:
    if isinstance(workload, api.Deployment):
        return HASH_LABEL in orphan.labels
    if isinstance(workload, api.StatefulSet):
        return ordinal_in(workload, orphan.name) is not None
    return True


def ordinal_in(workload: api.StatefulSet, pod_name: str) -> int | None:
    stem, _, suffix = pod_name.rpartition("-")
    return int(suffix) if stem == workload.metadata.name and suffix.isdecimal() else None
