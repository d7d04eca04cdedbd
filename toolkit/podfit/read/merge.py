"""A later manifest over an earlier object, as `kubectl apply` would leave it."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from podfit.model import api
from podfit.model.store import Store
from podfit.model.taints import is_cordon
from podfit.read.fields import read_fields
from podfit.workloads.adapter import Workload

_ASSIGNED: Mapping[type, tuple[str, ...]] = {
    api.Pod: ("node_name",),
    api.PersistentVolumeClaim: ("volume_name",),
    api.PersistentVolume: ("claim_ref",),
}
"""The fields of a spec that the scheduler or a controller fills in."""

_DEFAULTED: Mapping[type, tuple[str, ...]] = {
    api.Pod: ("priority", "priority_class_name", "preemption_policy", "overhead"),
    api.PersistentVolumeClaim: ("storage_class_name",),
}
"""The fields of a spec that the API server sets on a stored object. A workload kind knows its own."""


def applied(store: Store, later: Iterable[api.Object]) -> Store:
    """Returns the store with each object in place of its namesake, whose server-set fields it keeps."""
    changed: dict[type[api.Object], dict[str, api.Object]] = {}
    for obj in later:
        kind, key = type(obj), obj.key
        if kind not in changed:
            changed[kind] = dict(store.of(kind))
        earlier = changed[kind].get(key)
        changed[kind][key] = obj if earlier is None or _is_dumped(obj, earlier) else _merged(earlier, obj)
    return dataclasses.replace(store, tables={**store.tables, **changed})


def _is_dumped(new: api.Object, old: api.Object) -> bool:
    """Says whether `new` is from a dump, and so is complete. Without its status, it is a manifest again."""
    return bool(new.metadata.uid) and not (new.metadata.uid == old.metadata.uid and _omits(new, "status"))


def _omits(obj: api.Object, name: str) -> bool:
    kind: type = type(obj)
    return name in read_fields(kind) and getattr(obj, name) is read_fields(kind)[name].default


def _merged(old: Any, new: Any) -> Any:
    kind: type = type(new)
    stored = bool(old.metadata.uid)
    metadata = _filled(
        new.metadata, old.metadata, ("uid", "creation_timestamp", "deletion_timestamp", "owner_references")
    )
    fields = read_fields(kind)
    # A manifest that has no spec at all, such as one that only labels a node, says nothing about it.
    partial = _omits(new, "spec")
    if stored:
        labels, annotations = old.metadata.labels, old.metadata.annotations
        metadata = replace(
            metadata, labels=labels | metadata.labels, annotations=annotations | metadata.annotations
        )
    changes = {"metadata": metadata}
    # A budget's status says what its old spec allowed.
    is_outdated = kind is api.PodDisruptionBudget and not partial and new.spec != old.spec
    if "status" in fields and new.status == fields["status"].default and not is_outdated:
        changes["status"] = old.status
    if "spec" in fields:
        changes["spec"] = old.spec if stored and partial else _spec(kind, old.spec, new.spec, stored)
    merged = replace(new, **changes)
    return merged.applied_over(old) if stored and isinstance(merged, Workload) else merged


def _spec(kind: type, old: Any, new: Any, stored: bool) -> Any:
    new = _filled(new, old, _ASSIGNED.get(kind, ()))
    if not stored:
        return new
    if kind is api.Pod:
        # A pod's tolerations can only be added to.
        new = replace(new, tolerations=tuple(dict.fromkeys(old.tolerations + new.tolerations)))
    if kind is api.Node:
        kept = tuple(each for each in old.taints if new.unschedulable is not False or not is_cordon(each))
        return api.NodeSpec(
            kept if new.given_taints is None else new.taints,
            old.unschedulable if new.unschedulable is None else new.unschedulable,
        )
    return _filled(new, old, _DEFAULTED.get(kind, ()))


def _filled(new: Any, old: Any, names: Iterable[str]) -> Any:
    return replace(
        new, **{name: getattr(old, name) for name in names if getattr(new, name) in (None, "", (), {})}
    )
