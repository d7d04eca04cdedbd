"""Changing how many replicas a workload has."""

import heapq
import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from podfit.edits import kubectl
from podfit.edits.arguments import whole_number
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name, title
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.model.words import counted
from podfit.workloads.budgets import is_ready
from podfit.workloads.kinds import MOST_REPLICAS, AnyWorkload, replicas_asked
from podfit.workloads.lookup import find_workload, pods_of, sets_of
from podfit.workloads.owners import Owners, ordinal_in
from podfit.workloads.replicas import current_set, is_active, is_finished, ordinals, pods_wanted


def scale(snapshot: Snapshot, name: str, replicas: int) -> Edit:
    workload, replicas = find_workload(snapshot, name), whole_number(replicas, "replicas", MOST_REPLICAS)
    notes = []
    if isinstance(workload, api.Job):
        command = kubectl.patch(workload, {"spec": {"parallelism": replicas}})
        if is_finished(workload):
            notes.append("The Job has finished, so it starts no pods.")
        elif (left := pods_wanted(sized(workload, replicas), (), pods_of(snapshot, workload))) < replicas:
            notes.append(f"The Job has work left for only {counted(left, 'pod')}.")
    else:
        command = kubectl.about("scale", workload, f"--replicas={replicas}")
    change = Change(
        sentence=f"Scale {title(workload)} to {counted(replicas, 'replica')}.",
        call=Call("scale", (name, replicas)),
        commands=(command,),
        notes=tuple(notes),
    )
    return scaled(snapshot, workload, replicas), change


def sized(workload: AnyWorkload, replicas: int) -> AnyWorkload:
    if isinstance(workload, api.DaemonSet):
        raise InputError("A DaemonSet has one pod a node, and cannot be scaled.", obj=title(workload))
    if isinstance(workload, api.Job):
        spec = workload.spec
        # The API server gives a Job with neither number one completion.
        completions = 1 if spec.parallelism is None and spec.completions is None else spec.completions
        return replace(workload, spec=replace(spec, parallelism=replicas, completions=completions))
    return replace(workload, spec=replace(workload.spec, replicas=replicas))


def scaled(snapshot: Snapshot, workload: AnyWorkload, replicas: int) -> Store:
    """With that many replicas. The surplus pods are gone, and a rollout keeps no extra ones."""
    owners = Owners(snapshot.store)
    for parent in owners.above(workload)[1:2]:
        if isinstance(owners.workloads.get(parent), api.Deployment):
            raise InputError(f"Its Deployment would undo that. Scale {parent} instead.", obj=title(workload))
    new = sized(workload, replicas)
    doomed, sets = settled(snapshot, new)
    return evict(snapshot, (), delete=doomed).put([new, *sets])


def settled(snapshot: Snapshot, workload: AnyWorkload) -> tuple[list[Pod], list[AnyWorkload]]:
    """The pods that a workload's new size leaves no place for, and its ReplicaSets at their new sizes."""
    given = snapshot.store.of(api.Pod)
    family = pods_of(snapshot, workload)
    pods = [pod for pod in family if is_active(pod) and pod.name in given]
    if isinstance(workload, api.StatefulSet):
        wanted = ordinals(workload)
        return [pod for pod in pods if ordinal_in(workload, pod.source.metadata.name) not in wanted], []
    sets = sets_of(snapshot, workload)
    current = current_set(workload, sets) if isinstance(workload, api.Deployment) else None
    doomed = _least_valued(pods, len(pods) - pods_wanted(workload, (), family))
    if not isinstance(workload, api.Deployment):
        return doomed, []
    sizes = Counter(pod.owners[0] for pod in pods) - Counter(pod.owners[0] for pod in doomed)
    if current:
        sizes[full_name(current)] += replicas_asked(workload) - sizes.total()
    return doomed, [sized(each, sizes[full_name(each)]) for each in sets]


def _least_valued(pods: Sequence[Pod], number: int) -> list[Pod]:
    """As the ReplicaSet controller ranks them: unplaced, not ready, cheap, on a crowded node, newest."""
    crowd = Counter(pod.node for pod in pods)

    def rank(pod: Pod) -> tuple[bool, bool, int, int, str, str]:
        metadata = pod.source.metadata
        cost = metadata.annotations.get("controller.kubernetes.io/pod-deletion-cost", "")
        saving = -int(cost) if re.fullmatch(r"-?[0-9]{1,10}", cost) else 0
        return (
            pod.node is None,
            not is_ready(pod),
            saving,
            crowd[pod.node],
            metadata.creation_timestamp or "",
            pod.name,
        )

    return heapq.nlargest(max(0, number), pods, key=rank)
