"""Kueue's pod groups, and the topology that its annotations require of pod sets and their slices."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import msgspec

from podfit.model import api
from podfit.model.groups import Group, GroupSpec
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import Candidates, group_name, group_of, number_in, split, still_needed
from podfit.workloads.replicas import in_order, is_active

_PREFIX = "kueue.x-k8s.io/"
GROUP_NAME, _TOTAL = _PREFIX + "pod-group-name", _PREFIX + "pod-group-total-count"
_REQUIRED, _SET_GROUP = _PREFIX + "podset-required-topology", _PREFIX + "podset-group-name"
_SLICE_LEVEL, _SLICE_SIZE = _PREFIX + "podset-slice-required-topology", _PREFIX + "podset-slice-size"
_LAYERS = _SLICE_LEVEL + "-constraints"
TOPOLOGY = (_REQUIRED, _SLICE_LEVEL, _LAYERS)
_RANKS = (
    "jobset.sigs.k8s.io/job-index",
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "apps.kubernetes.io/pod-index",
    _PREFIX + "pod-group-pod-index",
)
_UNREADABLE = "The slices of {} have no valid size, so Kueue would refuse them. podfit ignores them."


class _Layer(msgspec.Struct):
    topology: str
    size: int


def groups(
    given: Candidates, job_of: Callable[[Pod], str | None], pod_set_of: Callable[[Pod], str]
) -> Iterator[Group | Doubt]:
    """Yields Kueue's groups. `job_of` names what is admitted as one, and `pod_set_of` a pod's set within that."""
    for name, pods in split(given.pods, lambda pod: _pod_group(pod) or job_of(pod)).items():
        active = list(filter(is_active, pods))
        total = max(number_in(pod.source.metadata.annotations, _TOTAL) for pod in pods)
        is_pod_group = any(map(pod_group_of, pods))
        if not (
            is_pod_group or any(key in pod.source.metadata.annotations for pod in active for key in TOPOLOGY)
        ):
            continue
        minimum = still_needed(total, pods) if total and _pod_group(pods[0]) else len(active)
        spec, parts = GroupSpec(name, "Kueue's pod group" if is_pod_group else "Kueue", minimum), []
        for own, members in split(active, lambda p: _note(p, _SET_GROUP) or pod_set_of(p)).items():
            slices: list[Group] = []
            for pod_set, alike in split(members, pod_set_of).items():
                if (layers := _layers(alike[0])) is None:
                    yield Doubt("invalid-slices", _UNREADABLE, spec.title)
                slices += _slices(f"{name}/{pod_set}", alike, layers or (), given.store)
            key = _note(members[0], _REQUIRED)
            parts.append(
                group_of(GroupSpec(f"{name}/{own}", spec.declared_by, topology_key=key), members, slices)
            )
        yield group_of(spec, active, parts)


def _note(pod: Pod, key: str) -> str:
    return pod.source.metadata.annotations.get(key, "")


def pod_group_of(pod: Pod) -> str:
    return pod.profile.labels.get(GROUP_NAME) or _note(pod, GROUP_NAME)


def _pod_group(pod: Pod) -> str:
    """Returns the name of the pod's group.

    Kueue names the pod groups of a StatefulSet or a LeaderWorkerSet itself, and planned pods lack that name.
    """
    name = pod_group_of(pod)
    if not name or (pod.owners and _note(pod, _PREFIX + "pod-group-serving") == "true"):
        return ""
    return group_name(f"{pod.profile.namespace}/{name}")


def _layers(pod: Pod) -> Sequence[_Layer] | None:
    """Returns the layers of slices, widest first, or None if they are not valid."""
    layers = []
    if text := _note(pod, _LAYERS):
        try:
            layers = msgspec.json.decode(text, type=list[_Layer])
        except msgspec.DecodeError:
            return None
    elif level := _note(pod, _SLICE_LEVEL):
        layers = [_Layer(level, number_in(pod.source.metadata.annotations, _SLICE_SIZE))]
    return layers if all(each.size > 0 for each in layers) else None


def _slices(stem: str, pods: Sequence[Pod], layers: Sequence[_Layer], store: Store) -> Iterator[Group]:
    for index, own in enumerate(_cut(pods, layers[0], store) if layers else ()):
        spec = GroupSpec(f"{stem}/slice-{index}", "Kueue", topology_key=layers[0].topology)
        yield group_of(spec, own, _slices(spec.name, own, layers[1:], store))


def _cut(pods: Sequence[Pod], layer: _Layer, store: Store) -> list[list[Pod]]:
    """Cuts the pods into slices by rank. Without ranks, those that run in one domain go together."""

    def domain(pod: Pod) -> str | None:
        node = store.of(api.Node).get(pod.node or "")
        return node.metadata.labels.get(layer.topology) if node else None

    def pieces(some: Sequence[Pod]) -> list[list[Pod]]:
        return [list(some[at : at + layer.size]) for at in range(0, len(some), layer.size)]

    ranked = sorted(in_order(pods), key=_rank)
    by_rank = pieces(ranked)
    if all(len(set(map(domain, each)) - {None}) < 2 for each in by_rank):
        return by_rank
    rest = [pod for pod in ranked if not domain(pod)]
    slices = list(chain.from_iterable(map(pieces, split(ranked, domain).values())))
    for each in slices:
        each += [rest.pop(0) for _ in range(min(layer.size - len(each), len(rest)))]
    return slices + pieces(rest)


def _rank(pod: Pod) -> tuple[int, ...]:
    return tuple(number_in(pod.profile.labels, key) for key in _RANKS)
