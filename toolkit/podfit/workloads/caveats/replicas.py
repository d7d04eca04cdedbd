"""Caveats for where the pods that podfit counts for a workload may not be those that the cluster ends up with."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Weight
from podfit.model.profile import Profile
from podfit.model.requests import pod_requests
from podfit.model.snapshot import Pod
from podfit.workloads.adapter import Family, Workload
from podfit.workloads.caveats.doubts import Doubt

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


def replica_doubts(workload: Workload, family: Family, added: Sequence[Pod]) -> Iterator[Doubt]:
    """Yields why the workload's count is in doubt. `family` has the input's pods, and `added` those it lacked."""
    members = [(pod_set, active) for pod_set, active in workload.members(family) if active]
    shows_in_pods = workload.template_change == "rolls" and not (family.children or added)
    if workload.is_behind(family) or (
        shows_in_pods and any(all(lags(pod, each.template) for pod in active) for each, active in members)
    ):
        yield Doubt("unfinished-rollout", _CHANGED, workload.key)
    if any(len(active) > workload.tolerated(pod_set, family) for pod_set, active in members):
        yield Doubt("surplus-pods", _OVERSIZED, workload.key, Weight.REFUSAL)
    if any(pod.state == "terminating" and workload.awaits(pod) for pod in family.pods):
        yield Doubt("awaited-successor", _SUCCESSOR, workload.key)
    if added and workload.metadata.uid and api.Pod not in family.store.tables:
        yield Doubt("workloads-without-pods", _NO_PODS, workload.key)
    existing = {pod_set.name: active for pod_set, active in members}
    new = workload.members(family._replace(pods=added)) if added else ()
    if any(own and _mutated(own[-1], existing.get(each.name, ())) for each, own in new):
        yield Doubt("mutated-pods", _MUTATED, workload.key)


def lags(pod: Pod, template: api.PodTemplate) -> bool:
    """Says whether the template asks for what the pod lacks. Admission only ever adds to a pod."""
    spec = template.spec
    return (
        any(amount > pod.profile.requests.get(name, 0) for name, amount in pod_requests(spec).items())
        or not spec.node_selector.items() <= pod.profile.spec.node_selector.items()
        or not set(spec.resource_claims) <= set(pod.source.spec.resource_claims)
        or _is_stricter(spec, pod.source.spec, is_pinned=pod.is_daemon)
        or _tolerates_less(spec, pod)
    )


def _is_stricter(new: api.PodSpec, old: api.PodSpec, *, is_pinned: bool) -> bool:
    """Compares topology keys only, since the API server rewrites a term's selector for `matchLabelKeys`."""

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
    """Ignores the tolerations that Kubernetes adds for node conditions, extended resources and RuntimeClasses."""
    kept = {each.key for each in new.tolerations} | set(pod.profile.requests)
    lost = (each for each in pod.profile.spec.tolerations if each.key not in kept)
    return not new.runtime_class_name and any(not t.key.startswith("node.kubernetes.io/") for t in lost)


def _mutated(new: Pod, pods: Sequence[Pod]) -> bool:
    siblings = {pod.profile for pod in pods if pod.owners == new.owners}
    return bool(siblings) and all(_differs(sibling, new.profile) for sibling in siblings)


def _differs(real: Profile, new: Profile) -> bool:
    def untimed(profile: Profile) -> set[api.Toleration]:
        return {replace(each, toleration_seconds=None) for each in profile.spec.tolerations}

    return (
        real.requests != new.requests
        or real.node_selector != new.node_selector
        or not untimed(real) <= untimed(new)
    )
