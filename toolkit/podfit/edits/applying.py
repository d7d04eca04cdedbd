"""Applying manifests, with what their controllers then do to the pods."""

import os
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
from podfit.edits.scaling import settled
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import title
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.read.files import read_paths
from podfit.read.merge import applied
from podfit.read.objects import read_objects, read_text
from podfit.workloads.adapter import Workload
from podfit.workloads.family import family_of
from podfit.workloads.kinds import workloads_of
from podfit.workloads.templates import same_template

Manifest = str | os.PathLike[str] | Mapping[str, Any]
Manifests = Manifest | Iterable[Manifest]

_INLINE = "kubectl apply -f manifests.yaml"
_IMMUTABLE = (
    "is immutable, so Kubernetes would refuse the change. Delete the object first, or give a new name."
)


def apply(snapshot: Snapshot, given: Sequence[Manifests]) -> Edit:
    sources = [one for each in given for one in _several(each)]
    store, objects, gaps = snapshot.store, [], list(snapshot.store.gaps)
    arguments: list[object] = []
    commands: list[str] = []
    for is_path, source in _grouped(sources):
        read = _read(source, is_path)
        store = applied(store, read)
        objects += list(read)
        gaps += read.gaps
        # Only what podfit read is recorded, so that a report never repeats an environment value.
        arguments.append(os.fspath(source) if is_path else kubectl.plain(list(read)))
        commands.append(_command(source) if is_path else _INLINE)
    if not objects:
        raise InputError("There is nothing to apply: no object of a kind that podfit reads was given.")
    store, caveats = _reconciled(snapshot, store, objects)
    change = Change(
        sentence=f"Apply {listed(dict.fromkeys(map(title, objects)))}.",
        call=Call("apply", tuple(arguments)),
        commands=tuple(dict.fromkeys(commands)),
        manifests=tuple(deepcopy(dict(each)) for each in sources if isinstance(each, Mapping)),
        notes=("Save the manifests that you gave as manifests.yaml first.",) if _INLINE in commands else (),
        caveats=tuple(caveats),
    )
    return copy_with(store, gaps=tuple(dict.fromkeys(gaps))), change


def _several(given: Manifests) -> list[Manifest]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    for item in items:
        if not isinstance(item, str | os.PathLike | Mapping):
            raise InputError(f"apply takes paths, YAML text or dictionaries, not a {type(item).__name__}.")
    return items


def _grouped(sources: Iterable[Manifest]) -> Iterator[tuple[bool, Any]]:
    """Each source and whether it is a path. Dictionaries that follow each other are read together."""
    for are_dicts, run in groupby(sources, key=lambda each: isinstance(each, Mapping)):
        if are_dicts:
            yield False, list(run)
        else:
            yield from ((not _is_text(each), each) for each in run)


def _is_text(source: Manifest) -> bool:
    return isinstance(source, str) and ("\n" in source or source.lstrip().startswith(("{", "[")))


def _read(source: Any, is_path: bool) -> Store:
    if is_path:
        return read_paths(source, strict_kinds=True)
    return (read_text if isinstance(source, str) else read_objects)(source, strict_kinds=True)


def _command(path: str | os.PathLike[str]) -> str:
    target = Path(path).expanduser()
    return kubectl.command("apply", flags=("-f", str(target), *(["-R"] if target.is_dir() else [])))


def _reconciled(snapshot: Snapshot, store: Store, objects: Sequence[api.Object]) -> tuple[Store, list[str]]:
    """Follows each changed workload to where its controller stops."""
    doomed: list[Pod] = []
    children: list[Workload] = []
    rolled, refused = [], []
    for given in workloads_of(Store().put(objects)):
        old, new = snapshot.store.of(type(given)).get(given.key), store.of(type(given))[given.key]
        if old is None or old.spec == new.spec:
            continue
        family = family_of(snapshot, old)
        if old.metadata.uid and old.selector and new.selector not in (None, old.selector):
            raise InputError(_IMMUTABLE, obj=title(new), field="spec.selector")
        if old.metadata.uid and (field := new.immutable_field(old)):
            raise InputError(_IMMUTABLE, obj=title(new), field=field)
        if not (old.accepts_new_placement(family) or _same_specs(old, new)):
            if old.metadata.uid:
                raise InputError(_IMMUTABLE, obj=title(new), field="spec.template")
            refused.append(title(new))
        surplus, resized, outdated = _rolled_out(snapshot, store, old, new)
        rolled += [title(new)] if any(pod.node for pod in outdated) else []
        doomed += [*surplus, *outdated]
        children += resized
    if doomed:
        store = applied(evict(snapshot, (), delete=doomed), Store().put(objects))
    return store.put(children), [*_caveats(rolled, refused), *_changed_claims(snapshot.store, objects)]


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
        if name in replaced:
            outdated.append(pod)
        elif (name and name not in after) or (new.suspended if pod.node else name in changed):
            surplus.append(pod)
    children = []
    for child in resized:
        name = pod_set(next((each.metadata.labels for each in child.templates().values()), {}))
        if name in replaced:
            child = child.resized(0)
        elif name in changed:
            child = child.with_pod_specs(partial(replace, tolerations=after[name].spec.tolerations))
        children.append(child)
    return surplus, children, outdated


def _changed_claims(store: Store, objects: Sequence[api.Object]) -> Iterator[str]:
    """Refuses a change to a stored claim or template. One that is only a manifest so far gets a caveat."""
    changed = [
        old
        for new in objects
        if isinstance(new, api.ResourceClaimTemplate | api.ResourceClaim)
        and (old := store.of(type(new)).get(new.key))
        and old.spec != new.spec
    ]
    if stored := next((each for each in changed if each.metadata.uid), None):
        raise InputError(_IMMUTABLE, obj=title(stored), field="spec")
    if changed:
        yield (
            f"Kubernetes would refuse to change {listed(map(title, changed))}: delete it first. Claims "
            "that were made or allocated before stay as they are here, until their pods are replaced."
        )


def _caveats(rolled: Sequence[str], refused: Sequence[str]) -> Iterator[str]:
    if rolled:
        yield (
            f"The template of {listed(rolled)} changed, so every replica is pending with the new one, as at "
            "the end of the rollout. On the way there, old and new pods need room side by side."
        )
    if refused:
        yield (
            f"Kubernetes would refuse to change the template of {listed(refused)}. Its pods stay as they "
            "are here. To start a Job afresh, delete it first."
        )


def _same_specs(old: Workload, new: Workload) -> bool:
    """Compares their templates without the labels, to which the API server adds."""
    before, after = old.templates(), new.templates()
    return before.keys() == after.keys() and all(
        same_template(each, replace(after[at], metadata=each.metadata)) for at, each in before.items()
    )


def _only_tolerates_more(before: api.PodTemplate, after: api.PodTemplate) -> bool:
    """Then each running pod's successor fits where it is, and it may as well stay."""
    kept = set(before.spec.tolerations) <= set(after.spec.tolerations)
    return kept and same_template(
        before, replace(after, spec=replace(after.spec, tolerations=before.spec.tolerations))
    )
