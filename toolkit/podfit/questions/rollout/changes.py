"""The workloads that a cluster's edits set rolling, at the moment before their controllers act."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from podfit.cluster.cluster import Cluster, baseline_of, replay_edit, snapshot_of, with_changes
from podfit.edits.applying import just_applied
from podfit.edits.changes import applied_by, unpatched_by
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name
from podfit.model.snapshot import Snapshot
from podfit.workloads.adapter import Workload
from podfit.workloads.family import owners_in
from podfit.workloads.resolve import resolve
from podfit.workloads.templates import same_revision


class Update(NamedTuple):
    workload: Workload
    before: Workload
    """It is the workload itself where that is new, or was not applied."""
    given: Workload
    """The manifest, without what it keeps of the stored object."""
    is_changed: bool
    same_templates: bool | None
    """None means that the input cannot tell."""


def updates_in(cluster: Cluster, since: Cluster | None = None) -> tuple[Snapshot, list[Update]]:
    """Returns the edited cluster before any controller has acted, with the updates of its workloads.

    Those are the applied and the patched workloads, or all if nothing was applied.
    `since` is the cluster after some of its first edits, which then need not be repeated.
    """
    snapshot, applied = _applied_updates(cluster, since)
    originals = {full_name(each): each for change in cluster.changes[::-1] for each in unpatched_by(change)}
    if not originals:
        return snapshot, applied
    updates = {full_name(update.workload): update for update in applied}
    for name, workload in _topmost(snapshot).items():
        if isinstance(before := originals.pop(name, None), Workload):
            update = updates.get(name) or Update(workload, before, workload, True, False)
            updates[name] = update._replace(before=before, is_changed=True, same_templates=False)
    store = snapshot.store.put(_as_before(snapshot, originals.values()))
    return resolve(store, snapshot), list(updates.values())


def _as_before(snapshot: Snapshot, originals: Iterable[api.Object]) -> Iterator[api.Object]:
    """Takes a patch back from the children and waiting pods, which a controller replaces and does not change."""
    for original in originals:
        match original, snapshot.store.of(type(original)).get(original.key):
            case Workload() as old, Workload() as child:
                yield child.with_templates(old.templates())
            case api.Pod() as old_pod, api.Pod() as pod if not pod.spec.node_name:
                yield replace(pod, spec=old_pod.spec)


def _applied_updates(cluster: Cluster, since: Cluster | None) -> tuple[Snapshot, list[Update]]:
    """Repeats the edits, but leaves the pods of what was applied as they were."""
    if not any(map(applied_by, cluster.changes)):
        snapshot = snapshot_of(cluster)
        is_idle = any(change.call.method == "apply" for change in cluster.changes)
        return snapshot, [] if is_idle else [
            Update(w, w, w, False, True) for w in _topmost(snapshot).values()
        ]
    if since is None or any(map(applied_by, since.changes)):
        since = Cluster(baseline_of(cluster), baseline_of(cluster))
    current = since
    earlier: dict[str, Workload | None] = {}
    given: dict[str, Workload] = {}
    for change in cluster.changes[len(since.changes) :]:
        snapshot = snapshot_of(current)
        if objects := applied_by(change):
            for each in objects:
                if isinstance(each, Workload):
                    earlier.setdefault(full_name(each), snapshot.store.of(type(each)).get(each.key))
                    given[full_name(each)] = each
            current = with_changes(current, just_applied(snapshot, objects))
        elif change.call.method != "apply":
            # An edit may name a pod that exists only at the rollout's end.
            with suppress(InputError):
                current = replay_edit(current, change.call.method, change.call.args, change.call.options)
    snapshot = snapshot_of(current)
    applied = ((name, each) for name, each in _topmost(snapshot).items() if name in given)
    return snapshot, [_update(each, earlier[name], given[name]) for name, each in applied]


def _topmost(snapshot: Snapshot) -> dict[str, Workload]:
    owners = snapshot.derive(owners_in)
    return {
        name: each
        for name, each in sorted(owners.workloads.items())
        if each.template_change == "rolls"
        and not (owners.manager_of(each) or each.metadata.deletion_timestamp)
    }


def _update(workload: Workload, before: Workload | None, given: Workload) -> Update:
    if before is None:
        return Update(workload, workload, given, True, True)
    old, new = before.templates(), workload.templates()
    same = {at in old and same_revision(old[at], template) for at, template in new.items()}
    same_templates = False if False in same else None if None in same else True
    return Update(workload, before, given, not same_templates or before.spec != workload.spec, same_templates)
