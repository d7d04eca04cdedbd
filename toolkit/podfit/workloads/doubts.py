"""Where the pods that podfit counts for a workload may not be those that the cluster ends up with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from podfit.model import api
from podfit.model.profile import Profile
from podfit.model.requests import pod_requests
from podfit.model.snapshot import Pod
from podfit.model.words import listed
from podfit.workloads.kinds import AnyWorkload, replicas_asked
from podfit.workloads.owners import ordinal_in
from podfit.workloads.replicas import current_set, is_active, ordinals, pods_wanted, surge

_CHANGED = (
    "The template of {} has not been rolled out, or a webhook changed its pods. The pods that exist count as "
    "they are. To ask about the rollout's end, give the new manifest to `cluster.apply` or `--apply`."
)
_OVERSIZED = "There are more pods of {} than asked for. All count, though some will be deleted."
_SUCCESSOR = (
    "A terminating pod of {} is replaced only once it has gone, so its successor is not yet counted. "
    "`cluster.delete` of that pod shows the cluster after that."
)
_MUTATED = (
    "The pods of {} differ from their template in requests, tolerations or node selector, as they do after "
    "a webhook or before a rollout. The replicas that are lacking follow the template."
)
_NO_PODS = (
    "The input has workloads from a live cluster ({}) but no pods, so every replica counts as pending and "
    "every node as empty. Add the output of `kubectl get pods -A -o json`."
)


class Doubts:
    """One gap for each cause, with the workloads that it concerns."""

    def __init__(self) -> None:
        self._workloads: dict[str, list[str]] = defaultdict(list)

    def examine(
        self, workload: AnyWorkload, sets: Sequence[api.ReplicaSet], pods: Sequence[Pod], added: Sequence[Pod]
    ) -> None:
        """`pods` are those of the input, and `added` the replicas that were lacking."""
        for cause in _causes(workload, sets, pods, added):
            self._workloads[cause].append(workload.key)

    def gaps(self, *, has_pods: bool) -> list[str]:
        return [
            (cause.format(listed(workloads)))
            for cause, workloads in self._workloads.items()
            if not (cause == _NO_PODS and has_pods)
        ]


def _causes(
    workload: AnyWorkload, sets: Sequence[api.ReplicaSet], pods: Sequence[Pod], added: Sequence[Pod]
) -> Iterator[str]:
    active = sum(map(is_active, pods))
    oversized = active > pods_wanted(workload, sets, pods)
    if isinstance(workload, api.Deployment):
        oversized = oversized and active > replicas_asked(workload) + surge(workload)
        if any(map(replicas_asked, sets)) and not current_set(workload, sets):
            yield _CHANGED
    if not (sets or added or isinstance(workload, api.Job | api.ReplicaSet)) and _outgrown(workload, pods):
        yield _CHANGED
    if oversized:
        yield _OVERSIZED
    if _awaits_successor(workload, pods):
        yield _SUCCESSOR
    if added and workload.metadata.uid and not pods:
        yield _NO_PODS
    if added and _mutated(added[-1], pods):
        yield _MUTATED


def _awaits_successor(workload: AnyWorkload, pods: Sequence[Pod]) -> bool:
    leaving = (pod.source.metadata.name for pod in pods if pod.state == "terminating")
    if isinstance(workload, api.StatefulSet):
        return any(ordinal_in(workload, name) in ordinals(workload) for name in leaving)
    return isinstance(workload, api.DaemonSet) and any(leaving)


def _outgrown(workload: AnyWorkload, pods: Sequence[Pod]) -> bool:
    return any(map(is_active, pods)) and all(lags(pod, workload) for pod in pods if is_active(pod))


def lags(pod: Pod, workload: AnyWorkload) -> bool:
    """Whether the template asks for what the pod lacks. Admission only ever adds to a pod."""
    spec = workload.spec.template.spec
    return (
        any(amount > pod.profile.requests.get(name, 0) for name, amount in pod_requests(spec).items())
        or not spec.node_selector.items() <= pod.profile.spec.node_selector.items()
        or not set(spec.resource_claims) <= set(pod.source.spec.resource_claims)
        or _is_stricter(spec, pod.source.spec, is_pinned=isinstance(workload, api.DaemonSet))
        or _tolerates_less(spec, pod)
    )


def _is_stricter(new: api.PodSpec, old: api.PodSpec, *, is_pinned: bool) -> bool:
    """By topology keys, since the API server rewrites a term's selector for `matchLabelKeys`."""

    def rules(spec: api.PodSpec) -> set[object]:
        affinity = spec.affinity
        return {
            *(("near", term.topology_key) for term in affinity.pod_affinity.required),
            *(("apart", term.topology_key) for term in affinity.pod_anti_affinity.required),
            *((c.topology_key, c.max_skew, c.when_unsatisfiable) for c in spec.topology_spread_constraints),
            None if is_pinned else affinity.node_affinity.required,
        }

    return not rules(new) <= rules(old) | {None}


def _tolerates_less(new: api.PodSpec, pod: Pod) -> bool:
    """Apart from what Kubernetes adds: for a node's conditions, an extended resource or a RuntimeClass."""
    kept = {each.key for each in new.tolerations} | set(pod.profile.requests)
    lost = (each for each in pod.profile.spec.tolerations if each.key not in kept)
    return not new.runtime_class_name and any(not t.key.startswith("node.kubernetes.io/") for t in lost)


def _mutated(new: Pod, pods: Sequence[Pod]) -> bool:
    siblings = {pod.profile for pod in pods if pod.owners == new.owners and is_active(pod)}
    return bool(siblings) and all(_differs(sibling, new.profile) for sibling in siblings)


def _differs(real: Profile, new: Profile) -> bool:
    def untimed(profile: Profile) -> set[api.Toleration]:
        return {replace(each, toleration_seconds=None) for each in profile.spec.tolerations}

    return (
        real.requests != new.requests
        or real.node_selector != new.node_selector
        or not untimed(real) <= untimed(new)
    )
