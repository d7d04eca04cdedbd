"""Commands that change an immutable object, by putting an edited copy in its place.

They copy the live object, which has fields that podfit does not read. Each is a subshell whose steps are joined
by `&&`. No step pipes kubectl's output, since a pipeline would hide its failure.
"""

import json
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from podfit.edits import backups, kubectl
from podfit.model import api
from podfit.model.naming import full_name
from podfit.model.store import Store
from podfit.workloads.adapter import Workload

_CREATE = 'printf %s "$new" | kubectl create -f -'
# The server looks for the name last, so this error means that validation and admission have both passed.
_DRY_RUN = (
    f"{{ said=$({_CREATE} --dry-run=server 2>&1) ||\n"
    """    case $said in *'from server (AlreadyExists)'*) ;; *) printf '%s\\n' "$said" >&2; false ;; esac; }"""
)


class Revision(NamedTuple):
    """How the copy differs from the live object."""

    operations: kubectl.JsonPatch
    computed: str = ""
    """A Go template that reads the live object and prints further operations, each after a comma."""


def recreate(obj: api.Object, revision: Revision) -> str:
    """Returns a command that deletes the object and creates its copy under the same name.

    It deletes nothing until the original is on disk and the server has accepted the copy in a dry run. If the
    copy is refused all the same, it puts the original back and fails.
    """
    return _subshell(
        *_saved_and_revised(obj, revision),
        *_stop_if_it_owns_data(obj),
        _DRY_RUN,
        kubectl.about("delete", obj),
        f'{{ {_CREATE} || {{ kubectl create -f "$old"; false; }}; }}',
    )


def succeed(obj: api.Object, revision: Revision, name: str) -> str:
    """Returns a command that creates the copy under a new name, and only then deletes the object."""
    renaming = {"op": "replace", "path": "/metadata/name", "value": name}
    return _subshell(
        *_saved_and_revised(obj, revision._replace(operations=[*revision.operations, renaming])),
        f"{_CREATE} --dry-run=server",
        _CREATE,
        kubectl.about("delete", obj),
    )


def duplicate(obj: api.Object, revision: Revision, name: str) -> str:
    """Returns a command that creates the copy under a new name, with no labels or owners, and deletes nothing."""
    metadata = {"op": "replace", "path": "/metadata", "value": api.Metadata(name, obj.metadata.namespace)}
    return _subshell(
        f"old=$({backups.fetch(obj)})",
        *_revised(
            'printf %s "$old" | kubectl patch --local -f -',
            revision._replace(operations=[*revision.operations, metadata]),
        ),
        _CREATE,
    )


def quota_notes(store: Store, obj: api.Object) -> Iterator[str]:
    """Yields a note for each quota that may refuse the dry run, in which the original still counts."""
    kind = type(obj).__name__.lower()
    marks = {"pod": ("",), "resourceclaim": (f"count/{kind}s.", "deviceclass")}.get(
        kind, (f"count/{kind}s.",)
    )
    for quota in store.of(api.ResourceQuota).values():
        counts = any(mark in entry for entry in quota.spec.hard for mark in marks)
        if counts and quota.metadata.namespace == obj.metadata.namespace:
            yield (
                f"The quota {quota.key} needs room for a replacement beside its original. Without that, the "
                "command stops before it deletes anything."
            )


def _subshell(*steps: str) -> str:
    return "(\n  " + " &&\n  ".join(steps) + "\n)"


def _saved_and_revised(obj: api.Object, revision: Revision) -> Iterator[str]:
    yield f"old={backups.new_file(full_name(obj))}"
    yield f'{backups.fetch(obj)} > "$old"'
    yield 'echo "The original is saved as $old"'
    # Each of these would keep the original from going, perhaps until long after the command has been given up.
    unset = ["/metadata/finalizers", "/metadata/deletionTimestamp"]
    unset += ["/status/allocation"] if isinstance(obj, api.ResourceClaim) else []
    operations = [*(kubectl.expect(path, None) for path in unset), *revision.operations]
    yield from _revised('kubectl patch --local -f "$old"', revision._replace(operations=operations))


def _revised(patch: str, revision: Revision) -> Iterator[str]:
    """Yields the steps that leave the copy in `$new`. `patch` is a command that lacks only its patch."""
    operations = kubectl.compact(revision.operations)
    if revision.computed:
        yield f"more=$({patch} --type=json -p '[]' -o {shlex.quote(f'go-template={revision.computed}')})"
        argument = shlex.quote(operations.removesuffix("]")) + '"${more}]"'
    else:
        argument = shlex.quote(operations)
    yield f"new=$({patch} --type=json -p {argument} -o json)"


def _stop_if_it_owns_data(obj: api.Object) -> Iterator[str]:
    """Yields steps that fail if the object owns something that would be deleted with it, and not made again."""
    if isinstance(obj, api.ResourceObject):
        return
    kinds = "configmaps,secrets,services"
    if not (isinstance(obj, api.Pod) and any(volume.ephemeral for volume in obj.spec.volumes)):
        kinds += ",persistentvolumeclaims"
    if isinstance(obj, Workload) and obj.remakes_dependents:
        kinds = "persistentvolumeclaims"
    is_owner = f'and (eq .kind "{type(obj).__name__}") (eq .name {json.dumps(obj.metadata.name)})'
    template = (
        "{{range $o := .items}}{{range .metadata.ownerReferences}}"
        "{{if " + is_owner + "}} {{$o.kind}}/{{$o.metadata.name}}{{end}}{{end}}{{end}}"
    )
    flags = ("-n", obj.metadata.namespace, "-o", f"go-template={template}")
    yield f"owned=$({kubectl.command('get', kinds, flags=flags)})"
    yield '{ [ -z "$owned" ] || { echo "Stopped, since this would also delete$owned" >&2; false; }; }'
