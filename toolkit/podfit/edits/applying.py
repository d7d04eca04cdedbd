"""Applying manifests, with what their controllers then do to the pods."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace as copy_with
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from podfit.edits import kubectl
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict
from podfit.edits.refused_manifests import refusals
from podfit.edits.restarts import displaced
from podfit.edits.scaling import settled
from podfit.model import api
from podfit.model.api.scheduler import KubeSchedulerConfiguration
from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.naming import title
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.model.words import are, listed
from podfit.read.files import read_paths
from podfit.read.merge import applied
from podfit.read.objects import read_objects, read_text
from podfit.read.text import STANDARD_INPUT
from podfit.workloads import hooks
from podfit.workloads.adapter import Workload
from podfit.workloads.family import family_of, pods_of
from podfit.workloads.kinds import workloads_of
from podfit.workloads.resolve import resolve
from podfit.workloads.templates import digests_of, same_revision, same_template, with_digests

Manifest = str | os.PathLike[str] | Mapping[str, Any]
Manifests = Manifest | Iterable[Manifest]

_INLINE = "manifests.yaml"
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_EMPTY = Caveat("empty-manifests", "The manifests have no objects, so applying them changes nothing.")


def apply(snapshot: Snapshot, given: Sequence[Manifests], namespace: str | None = None) -> Edit:
    if namespace is not None and not (isinstance(namespace, str) and _NAMESPACE.fullmatch(namespace)):
        raise InputError(f"{namespace!r} is not the name of a namespace.")
    sources = [one for each in given for one in _several(each)]
    objects: list[api.Object] = []
    gaps: list[Caveat] = []
    arguments: list[object] = []
    commands: list[str] = []
    for is_path, source in _grouped(sources):
        read = _read(source, is_path, namespace or "default")
        objects += list(read)
        gaps += read.gaps
        is_file = is_path and os.fspath(source) != STANDARD_INPUT
        # Only what podfit read is recorded, so that a report never repeats an environment value.
        arguments.append(os.fspath(source) if is_file else kubectl.plain(list(read)))
        commands.append(_command(source if is_file else _INLINE, namespace))
    if not sources:
        raise InputError("There is nothing to apply: no manifest was given.")
    is_empty = not (objects or gaps)
    objects, about_hooks = _at_this_release(snapshot.store, objects)
    store, caveats = _reconciled(_without_earlier_hooks(snapshot, objects), objects)
    is_inline = _command(_INLINE, namespace) in commands and not is_empty
    notes = [f"Save the manifests that you gave as {_INLINE} first."] if is_inline else []
    if namespace and any(each.metadata.namespace not in ("", namespace) for each in objects):
        notes.append(
            f"kubectl refuses objects of other namespaces with `-n {namespace}`, so apply those apart."
        )
    if any(isinstance(each, KubeSchedulerConfiguration) for each in objects):
        notes.append(
            "kubectl applies a scheduler's configuration only inside a ConfigMap. "
            "kube-scheduler reads it when it starts, so restart it."
        )
    titles = dict.fromkeys(map(title, objects)) or {"nothing that scheduling reads": None}
    change = Change(
        sentence=f"Apply {listed(titles)}.",
        call=Call("apply", tuple(arguments), {"namespace": namespace} if namespace else {}),
        commands=() if is_empty else tuple(dict.fromkeys(commands)),
        manifests=tuple(deepcopy(dict(each)) for each in sources if isinstance(each, Mapping)),
        notes=tuple(notes),
        caveats=(_EMPTY,) if is_empty else (*caveats, *about_hooks),
        _applied=tuple(objects),
        _supposed=are(listed(titles), len(titles), "applied"),
    )
    return copy_with(store, gaps=tuple(dict.fromkeys([*snapshot.store.gaps, *gaps]))), change


def just_applied(snapshot: Snapshot, objects: Sequence[api.Object]) -> Store:
    """Returns the objects as they are before any controller has acted. Hooks make no pods here, since theirs end."""
    return applied(snapshot.store, (each for each in objects if not _is_hook(each)))


def _is_hook(obj: api.Object) -> bool:
    return isinstance(obj, Workload | api.Pod) and bool(hooks.hook_events(obj))


def _at_this_release(store: Store, objects: list[api.Object]) -> tuple[list[api.Object], list[Caveat]]:
    """Leaves out the install hooks where the manifests upgrade a workload, and otherwise the upgrade hooks."""
    own = (each for each in workloads_of(Store().put(objects)) if not _is_hook(each))
    action = "upgrade" if any(each.key in store.of(type(each)) for each in own) else "install"
    kept = [each for each in objects if hooks.runs_at(each, [action])]
    idle = [each for each in objects if not hooks.runs_at(each, [action])]
    return kept, [*hooks.left_out(idle), *hooks.counted_in(list(filter(_is_hook, kept)))]


def _without_earlier_hooks(snapshot: Snapshot, objects: Sequence[api.Object]) -> Snapshot:
    """Deletes what is left of the hooks' last run, as Helm does before it makes them again."""
    earlier = [old for new in filter(_is_hook, objects) if (old := snapshot.store.of(type(new)).get(new.key))]
    if not earlier:
        return snapshot
    pods = [pod for each in earlier for pod in pods_of(snapshot, each)]
    return resolve(evict(snapshot, (), delete=pods).drop(earlier), snapshot)


def _several(given: Manifests) -> list[Manifest]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    for item in items:
        if not isinstance(item, str | os.PathLike | Mapping):
            raise InputError(f"apply takes paths, YAML text or dictionaries, not a {type(item).__name__}.")
    return items


def _grouped(sources: Iterable[Manifest]) -> Iterator[tuple[bool, Any]]:
    """Yields whether each source is a path, and the source. Adjacent dictionaries are read together."""
    for are_dicts, run in groupby(sources, key=lambda each: isinstance(each, Mapping)):
        if are_dicts:
            yield False, list(run)
        else:
            yield from ((not _is_text(each), each) for each in run)


def _is_text(source: Manifest) -> bool:
    return isinstance(source, str) and ("\n" in source or source.lstrip().startswith(("{", "[")))


def _read(source: Any, is_path: bool, namespace: str) -> Store:
    if is_path:
        return read_paths(source, applied_in=namespace)
    if isinstance(source, str):
        return read_text(source, applied_in=namespace) if source.strip() else Store()
    return read_objects(source, applied_in=namespace)


def _command(path: str | os.PathLike[str], namespace: str | None) -> str:
    target = Path(path).expanduser()
    flags = [
        "-f",
        str(target),
        *(["-R"] if target.is_dir() else []),
        *(["-n", namespace] if namespace else []),
    ]
    return kubectl.command("apply", flags=flags)


def _reconciled(snapshot: Snapshot, objects: Sequence[api.Object]) -> tuple[Store, list[Caveat]]:
    """Follows each changed workload to where its controller stops."""
    store = applied(snapshot.store, objects)
    doomed: list[Pod] = []
    children: list[Workload] = []
    rolled, kept, refused = [], [], refusals(snapshot, store, objects)
    for given in workloads_of(Store().put(objects)):
        old, new = snapshot.store.of(type(given)).get(given.key), store.of(type(given))[given.key]
        if old is None or old.spec == new.spec:
            continue
        family = family_of(snapshot, old)
        surplus, resized, outdated = _rolled_out(snapshot, store, old, new)
        if any(pod.node for pod in outdated):
            rolled.append(title(new))
        elif _starts_rollout(old, new) and any(pod.node for pod in family.pods):
            kept.append(title(new))
        # An operator replaces a group whole, though only one of its templates has changed.
        doomed += [*surplus, *(displaced(snapshot, outdated) if new.forms_groups else outdated)]
        children += resized
    if doomed:
        store = applied(evict(snapshot, (), delete=doomed), objects)
    return store.put(children), [*_caveats(rolled, kept), *refused]


def _starts_rollout(old: Workload, new: Workload) -> bool:
    before = old.templates()
    is_new = any(
        same_revision(before[at], each) is False for at, each in new.templates().items() if at in before
    )
    return is_new and new.template_change == "rolls" and not new.paused


def _rolled_out(
    snapshot: Snapshot, store: Store, old: Workload, new: Workload
) -> tuple[list[Pod], list[Workload], list[Pod]]:
    """Returns the pods that are no longer wanted, the changed children, and the pods that a rollout replaces."""
    before = {each.name: each.template for each in old.pod_sets(snapshot.store)}
    after = {each.name: each.template for each in new.pod_sets(store)}
    common = before.keys() & after.keys() if new.template_change == "rolls" else ()
    changed = {name for name in common if not same_template(before[name], after[name])}
    replaced = {name for name in changed if not _only_tolerates_more(before[name], after[name])}

    def pod_set(labels: Mapping[str, str]) -> str | None:
        found = old.pod_set_of(labels, snapshot.store)
        return found.name if found else None

    # The children still have the old templates, and are told apart by those.
    surplus, resized = settled(snapshot, new.with_templates(old.templates()) if changed else new)
    outdated = []
    for pod in (pod for pod in family_of(snapshot, old).pods if pod.state != "ended"):
        name = pod_set(pod.profile.labels)
        if name in changed and not new.replaces(pod):
            continue
        if name in replaced:
            outdated.append(pod)
        elif (name and name not in after) or (new.suspended if pod.node else name in changed):
            surplus.append(pod)
    if new.paused:
        return surplus, resized, outdated
    children = []
    for child in resized:
        name = pod_set(next((each.metadata.labels for each in child.templates().values()), {}))
        if name in replaced:
            child = child.resized(0)
        elif name in changed:
            child = child.with_pod_specs(partial(replace, tolerations=after[name].spec.tolerations))
        if child.size and name in after:
            # Pods that schedule alike stay where they are, and stand for their successors.
            own = child.templates().items()
            child = child.with_templates({at: with_digests(t, digests_of(after[name])) for at, t in own})
        children.append(child)
    return surplus, children, outdated


def _caveats(rolled: Sequence[str], kept: Sequence[str]) -> Iterator[Caveat]:
    if kept:
        yield Caveat(
            "rollout-skipped",
            f"The template of {listed(kept)} changed, and its running pods stand for their successors here. "
            "`rollout` and `check` say whether the rollout finishes.",
        )
    if rolled:
        yield Caveat(
            "rollout-end",
            f"The template of {listed(rolled)} changed, so every replica is pending with the new one, as at "
            "the end of the rollout. Only `rollout` and `check` follow the steps that lead there.",
            Weight.DETAIL,
        )


def _only_tolerates_more(before: api.PodTemplate, after: api.PodTemplate) -> bool:
    """Returns whether the change only adds tolerations, in which case the running pods may stay where they are."""
    kept = set(before.spec.tolerations) <= set(after.spec.tolerations)
    return kept and same_template(
        before, replace(after, spec=replace(after.spec, tolerations=before.spec.tolerations))
    )
