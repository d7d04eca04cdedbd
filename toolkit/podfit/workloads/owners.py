"""Which controllers a pod belongs to, whether or not they are in the input."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from podfit.model import api
from podfit.model.naming import api_group, full_name, kind_name
from podfit.model.selectors import Selector, selector_of, selects
from podfit.model.store import Store
from podfit.workloads.adapter import Workload
from podfit.workloads.groups.kai import REQUIRED_LEVEL
from podfit.workloads.kinds import KINDS, workloads_of


class Owners:
    """The chains of controllers in a store. Each controller is spelt `namespace/kind/name`."""

    def __init__(self, store: Store) -> None:
        self.workloads = {full_name(workload): workload for workload in workloads_of(store)}
        self._store = store
        self._chains: dict[tuple[str, str, str], tuple[str, ...]] = {}
        self._kinds = {kind_name(kind): kind for kind in KINDS}
        self._managers = {kind: tuple(each for each in KINDS if kind in each.manages) for kind in KINDS}
        self._grouping: dict[str, bool] = {}
        self._namesakes = {(k.__name__, api_group(k.default_api_version)): k for k in KINDS if k.shares_name}

    def of(self, pod: api.Pod) -> tuple[str, ...]:
        """Returns the pod's controllers, nearest first."""
        metadata = pod.metadata
        for owner in metadata.owner_references:
            if owner.controller:
                # A mirror pod names its node as its controller.
                return () if owner.kind == "Node" else self._chain(metadata, self._kind_in(owner), owner.name)
        for workload in self._selecting(metadata.namespace, metadata.labels) if self.workloads else ():
            if workload.adopts(api.Pod, metadata.name, metadata.labels):
                return self._chain(metadata, kind_name(type(workload)), workload.metadata.name)
        return ()

    def above(self, workload: api.Object) -> tuple[str, ...]:
        """Returns the workload itself, and then its controllers."""
        return self._chain(workload.metadata, kind_name(type(workload)), workload.metadata.name)

    def nearest(self, controllers: Iterable[str]) -> Workload | None:
        """Returns the first of these controllers that is in the input."""
        return next(filter(None, map(self.workloads.get, controllers)), None)

    def kind_of(self, controller: str) -> type[Workload]:
        """Returns a controller's kind. `Workload` stands for one that podfit does not know."""
        return self._kinds.get(controller.split("/")[1], Workload)

    def manager_of(self, workload: Workload) -> Workload | None:
        """Returns the topmost workload in the input that counts and makes this one's pods for it."""
        above = filter(None, map(self.workloads.get, reversed(self.above(workload)[1:])))
        return next((each for each in above if isinstance(workload, each.manages)), None)

    def holder(self, controllers: Sequence[str]) -> Workload | None:
        """Returns the topmost of these controllers in the input whose edits reach the pods below them."""
        known = [each for each in map(self.workloads.get, controllers) if each]
        return next((each for each in reversed(known) if not each.repeats or each is known[0]), None)

    def may_group(self, controllers: Sequence[str]) -> bool:
        """Says whether any of these controllers, given nearest first, may make a group of its pods."""
        if (nearest := controllers[0]) not in self._grouping:
            known = filter(None, map(self.workloads.get, controllers))
            self._grouping[nearest] = any(self.kind_of(each).forms_groups for each in controllers) or any(
                each.scheduling or REQUIRED_LEVEL in each.metadata.annotations for each in known
            )
        return self._grouping[nearest]

    @cached_property
    def children(self) -> Mapping[str, list[Workload]]:
        """The workloads that each workload manages, sorted by name."""
        found = defaultdict(list)
        for _, workload in sorted(self.workloads.items()):
            if manager := self.manager_of(workload):
                found[full_name(manager)].append(workload)
        return dict(found)

    def _kind_in(self, owner: api.OwnerReference) -> str:
        namesake = self._namesakes and self._namesakes.get((owner.kind, api_group(owner.api_version)))
        return kind_name(namesake) if namesake else owner.kind.lower()

    def _chain(self, child: api.Metadata, kind: str, name: str) -> tuple[str, ...]:
        key = (child.namespace, kind, name)
        if key not in self._chains:
            own = "/".join(key)
            self._chains[key] = (own,)  # Ends a cycle of owners.
            if parent := self._parent(child, kind, name, self.workloads.get(own)):
                self._chains[key] = (own, *self._chain(child, *parent))
        return self._chains[key]

    def _parent(
        self, child: api.Metadata, kind: str, name: str, workload: Workload | None
    ) -> tuple[str, str] | None:
        owner = workload.metadata.controller if workload else None
        if owner and owner.kind != "Pod":
            return self._kind_in(owner), owner.name
        own = self._kinds.get(kind, Workload)
        managers, labels = self._managers.get(own, ()), child.labels
        if workload:
            # Only a manager that is in the input can adopt it.
            managers = tuple(each for each in managers if owner or self._store.of(each))
            labels = (
                next((each.metadata.labels for each in workload.templates().values()), {}) if managers else {}
            )
        # An operator may let one of its pods own a workload, as a leader owns its workers.
        for manager in managers if owner or not workload else ():
            if (above := manager.name_above(own, name, labels)) is not None:
                return kind_name(manager), above
        if owner:
            return "pod", owner.name
        if not managers:
            return None
        if not workload and (parent := self._named_by.get((child.namespace, own, name))):
            return kind_name(type(parent)), parent.metadata.name
        for candidate in self._selecting(child.namespace, labels):
            if isinstance(candidate, managers) and candidate.adopts(own, name, labels):
                return kind_name(type(candidate)), candidate.metadata.name
        return None

    @cached_property
    def _named_by(self) -> dict[tuple[str, type[Workload], str], Workload]:
        parents = self.workloads.values()
        return {
            (each.metadata.namespace, *child): each for each in parents for child in each.children_named()
        }

    def _selecting(self, namespace: str, labels: Mapping[str, str]) -> list[Workload]:
        """Returns the workloads whose selectors match, with those that manage others last."""
        filed = (self._selectors.get((namespace, label), ()) for label in (None, *labels.items()))
        found = [workload for entries in filed for selector, workload in entries if selects(selector, labels)]
        return sorted(found, key=lambda each: (bool(each.manages), full_name(each)))

    @cached_property
    def _selectors(self) -> dict[tuple[str, tuple[str, str] | None], list[tuple[Selector, Workload]]]:
        """The selectors by namespace and by the rarest label of each, so that a pod is tried against few."""
        selecting = [(each, each.selector) for each in self.workloads.values() if each.selector]
        uses = Counter(label for _, written in selecting for label in written.match_labels.items())
        index = defaultdict(list)
        for workload, written in selecting:
            if selector := selector_of(written):
                rarest = min(written.match_labels.items(), key=uses.__getitem__, default=None)
                index[workload.metadata.namespace, rarest].append((selector, workload))
        return index
