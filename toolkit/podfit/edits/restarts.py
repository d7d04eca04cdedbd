"""Groups that restart: losing one member takes all the others off their nodes too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from podfit.devices.gpus import gpus_held
from podfit.model.caveats import Caveat, Weight
from podfit.model.groups import GroupSpec
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed


class Restart(NamedTuple):
    group: GroupSpec
    pods: Sequence[Pod]
    """All its running members."""
    gpus: int


def restarting_group(pod: Pod) -> GroupSpec | None:
    """Returns the outermost group that restarts if this pod is evicted. No two such groups share a pod."""
    return next((spec for spec in pod.groups if spec.restarts), None) if pod.state == "running" else None


def displaced(snapshot: Snapshot, evicted: Iterable[Pod]) -> list[Pod]:
    """Returns each evicted pod once, and then the other running members of the groups that restart."""
    pods = dict.fromkeys(evicted)
    return list(pods | dict.fromkeys(pod for each in restarts(snapshot, pods) for pod in each.pods))


def restarts(snapshot: Snapshot, evicted: Iterable[Pod]) -> list[Restart]:
    """Returns what evicting these pods of the snapshot restarts."""
    groups = dict.fromkeys(restarting_group(pod) for pod in evicted if pod.groups)
    return [snapshot.derive(_restarts)[group] for group in groups if group]


def restarts_in_words(found: Sequence[Restart]) -> str:
    """Returns words such as `restarts ml/sft: 4 pods, 32 GPUs`, or none if nothing restarts."""
    if not found:
        return ""
    largest_first = sorted(found, key=lambda each: (-each.gpus, -len(each.pods), each.group.title))
    titles, gpus = (
        listed((each.group.title for each in largest_first), most=3),
        sum(each.gpus for each in found),
    )
    pods = counted(sum(len(each.pods) for each in found), "pod")
    return f"restarts {titles}: {pods}" + f", {counted(gpus, 'GPU')}" * bool(gpus)


def which_restarts(snapshot: Snapshot, evicted: Iterable[Pod]) -> str:
    """Returns the same as a clause that follows a mention of the eviction, or nothing."""
    words = restarts_in_words(restarts(snapshot, evicted))
    return words and f", which {words}"


def restart_caveats(snapshot: Snapshot, evicted: Iterable[Pod], doing: str) -> list[Caveat]:
    """Returns a caveat if the evictions restart groups. `doing` is its subject, such as "Emptying n1"."""
    words = restarts_in_words(restarts(snapshot, evicted))
    text = f"{doing} {words}. All of them leave their nodes, and a group whose controller has no retry left fails."
    return [Caveat("group-restarts", text, Weight.DISRUPTION)] if words else []


def _restarts(snapshot: Snapshot) -> Mapping[GroupSpec, Restart]:
    members = defaultdict(list)
    for pod in snapshot.pods.values():
        if pod.groups and (group := restarting_group(pod)):
            members[group].append(pod)
    return {group: Restart(group, pods, gpus_held(snapshot, pods)) for group, pods in members.items()}
