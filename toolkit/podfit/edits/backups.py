"""Commands that save a live object to disk before it is deleted, in a form that can be created again."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from podfit.edits import kubectl
from podfit.edits.scripts import BACKUP_PREFIX
from podfit.model import api
from podfit.model.naming import full_name
from podfit.workloads.adapter import Workload

Term = TypeVar("Term", api.PodAffinityTerm, api.SpreadConstraint)


def new_file(name: str) -> str:
    """Returns shell text that makes a file, under a name that is not taken and for its owner's eyes only."""
    return f"$(mktemp {BACKUP_PREFIX}{re.sub(r'[^a-z0-9]+', '-', name.lower())[:100].strip('-')}.XXXXXX)"


def fetch(obj: api.Object, *, versioned: bool = True) -> str:
    """Returns a command that prints the live object, less the fields that the server refuses in a new one."""
    if refused := _refused_in_a_new_one(obj):
        return kubectl.patch(obj, refused, "--dry-run=client", "-o", "json")
    return kubectl.about("get", obj, "-o", "json", versioned=versioned)


def save(obj: api.Object) -> str:
    """Returns a command that copies the live object to a new file."""
    return f'{fetch(obj, versioned=False)} > "{new_file(full_name(obj))}"'


def save_and_delete(obj: api.Object) -> str:
    """Returns a command that deletes the object once its copy is on disk."""
    return f"{save(obj)} && {kubectl.about('delete', obj)}"


def then_delete(commands: Sequence[str], pods: Sequence[api.Pod]) -> tuple[str, ...]:
    """Returns the commands, followed by the deletion of these pods.

    The pods are saved first of all, since the commands may lead their controller to replace them itself.
    """
    deletions = (kubectl.about("delete", pod, "--ignore-not-found") for pod in pods)
    return (*map(save, pods), *commands, *deletions)


def _refused_in_a_new_one(obj: api.Object) -> dict[str, Any]:
    """Returns a merge patch. kubectl and the server drop the uid, resourceVersion and status themselves."""
    if isinstance(obj, Workload):
        return dict(obj.recreation_patch())
    if not isinstance(obj, api.Pod):
        return {}
    spec: dict[str, Any] = {"nodeName": None, "ephemeralContainers": None}
    old = obj.spec.affinity
    sides = {"podAffinity": old.pod_affinity, "podAntiAffinity": old.pod_anti_affinity}
    if changed := {name: new for name, side in sides.items() if (new := _unmerged_terms(side)) != side}:
        spec["affinity"] = changed
    spread = tuple(_unmerged(each, each.match_label_keys) for each in obj.spec.topology_spread_constraints)
    if spread != obj.spec.topology_spread_constraints:
        spec["topologySpreadConstraints"] = spread
    return {"spec": spec}


def _unmerged_terms(side: api.PodAffinity) -> api.PodAffinity:
    def unmerged(term: api.PodAffinityTerm) -> api.PodAffinityTerm:
        return _unmerged(term, term.match_label_keys + term.mismatch_label_keys)

    preferred = (replace(each, pod_affinity_term=unmerged(each.pod_affinity_term)) for each in side.preferred)
    return api.PodAffinity(tuple(map(unmerged, side.required)), tuple(preferred))


def _unmerged(term: Term, keys: tuple[str, ...]) -> Term:
    """Takes `matchLabelKeys` out of the selector. The server puts them there, and refuses to find them there."""
    if term.label_selector is None:
        return term
    own = tuple(each for each in term.label_selector.match_expressions if each.key not in keys)
    return replace(term, label_selector=replace(term.label_selector, match_expressions=own))
