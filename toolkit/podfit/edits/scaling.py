"""Changing how many replicas a workload has."""

from collections import Counter
from collections.abc import Sequence

from podfit.edits import kubectl, replacing
from podfit.edits.arguments import whole_number
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name, title
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted
from podfit.workloads.adapter import Family, Workload
from podfit.workloads.budgets import is_ready
from podfit.workloads.family import family_of, owners_in
from podfit.workloads.lookup import find_workload
from podfit.workloads.replicas import is_active
from podfit.workloads.rollout_controller import deletion_cost


def scale(snapshot: Snapshot, name: str, replicas: int) -> Edit:
    workload = find_workload(snapshot, name)
    replicas = whole_number(replicas, "replicas", workload.largest_size)
    manager = snapshot.derive(owners_in).manager_of(workload)
    if manager and manager.scale_target(family_of(snapshot, manager)) is not workload:
        problem = f"Its {type(manager).__name__} would undo that. Scale {full_name(manager)} instead."
        raise InputError(problem, obj=title(workload))
    workload = workload.scale_target(family_of(snapshot, workload))
    new, family = workload.resized(replicas), family_of(snapshot, workload)
    commands, notes = scaling_commands(workload, replicas, family)
    change = Change(
        sentence=f"Scale {title(workload)} to {counted(replicas, workload.unit)}.",
        call=Call("scale", (name, replicas)),
        _supposed=f"{title(workload)} is scaled to {counted(replicas, workload.unit)}",
        commands=commands,
        notes=(*new.scaling_notes(family), *notes),
    )
    doomed, children = settled(snapshot, new)
    is_recreated = workload.is_stored(family) and new.immutable_field(workload) and commands
    restarting = [pod for pod in family.pods if pod.state == "running"] if is_recreated else []
    store = evict(snapshot, restarting + doomed * workload.forms_groups, delete=doomed)
    return store.put([new, *children]), change


def scaling_commands(
    workload: Workload, size: int, family: Family
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the commands that give a workload this size, and what the user must know of them."""
    if workload.has_scale:
        return (kubectl.about("scale", workload, f"--replicas={size}"),), ()
    patch = workload.size_patch(size)
    if not (isinstance(patch, list) and workload.resized(size).immutable_field(workload)):
        return (kubectl.patch(workload, patch),), ()
    immutable = f"The size of {title(workload)} is immutable"
    if not workload.is_stored(family):
        return (), (f"{immutable}: change its manifest before you create it.",)
    note = f"{immutable}, so the command deletes it and starts it from the beginning."
    return (replacing.recreate(workload, replacing.Revision(patch)),), (note,)


def settled(snapshot: Snapshot, workload: Workload) -> tuple[list[Pod], list[Workload]]:
    """Returns the pods that a workload's new size leaves no place for, and its children at their new sizes."""
    family, given = family_of(snapshot, workload), snapshot.store.of(api.Pod)
    return workload.settled(family, _ranked([p for p in family.pods if is_active(p) and p.name in given]))


def _ranked(pods: Sequence[Pod]) -> list[Pod]:
    """Sorts the pods as controllers delete them: first the unplaced, not ready, cheap, crowded and new."""
    crowd = Counter(pod.node for pod in pods)

    def rank(pod: Pod) -> tuple[bool, bool, int, int, str, str]:
        metadata = pod.source.metadata
        return (
            pod.node is None,
            not is_ready(pod),
            -deletion_cost(pod),
            crowd[pod.node],
            metadata.creation_timestamp or "",
            pod.name,
        )

    return sorted(pods, key=rank, reverse=True)
