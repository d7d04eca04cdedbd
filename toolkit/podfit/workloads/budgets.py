"""PodDisruptionBudgets: the pods that each covers, and how many of them may be evicted now."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from podfit.model import api
from podfit.model.naming import full_name
from podfit.model.profile import Profile
from podfit.model.selectors import selector_of, selects
from podfit.model.snapshot import Pod, Snapshot
from podfit.workloads.kinds import workloads_of
from podfit.workloads.replicas import is_active, share_of

_DO_NOT_DISRUPT = {
    "karpenter.sh/do-not-disrupt": "true",
    "karpenter.sh/do-not-evict": "true",
    "karpenter.sh/do-not-consolidate": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
}


@dataclass(frozen=True, eq=False)
class Budget:
    name: str
    """Its name is spelt `namespace/name`."""
    pods: frozenset[str]
    """Every pod that it selects and that has not ended."""
    guarded: frozenset[str]
    """The running pods whose eviction it counts."""
    allowed: int
    """How many of those may be evicted at once."""


def budgets(snapshot: Snapshot) -> tuple[Budget, ...]:
    """Returns the cluster's budgets, sorted by name."""
    return snapshot.derive(_build)


def exceeded(snapshot: Snapshot, evicted: Iterable[Pod]) -> list[tuple[Budget, int]]:
    """Returns the budgets that evicting these pods at once would exceed, each with the number of evictions."""
    names = {pod.name for pod in evicted}
    counts = ((budget, len(budget.guarded & names)) for budget in budgets(snapshot))
    return [(budget, evictions) for budget, evictions in counts if evictions > budget.allowed]


def doubly_covered(snapshot: Snapshot) -> Mapping[str, list[str]]:
    """Returns the budgets of each pod that has several. The Eviction API refuses such a pod."""
    covering = defaultdict(list)
    for budget in budgets(snapshot):
        for name in budget.pods:
            covering[name].append(budget.name)
    return {name: own for name, own in covering.items() if len(own) > 1}


def do_not_disrupt(obj: api.Object) -> str | None:
    """Returns the annotation by which a pod or a node asks autoscalers to leave it alone, if any."""
    annotations = obj.metadata.annotations
    return next((key for key, value in _DO_NOT_DISRUPT.items() if annotations.get(key) == value), None)


def is_ready(pod: Pod) -> bool:
    """A running pod with no Ready condition counts as ready, as in a manifest that someone typed."""
    conditions = pod.source.status.conditions
    return pod.state == "running" and all(c.status == "True" for c in conditions if c.type == "Ready")


def _build(snapshot: Snapshot) -> tuple[Budget, ...]:
    sources = snapshot.store.of(api.PodDisruptionBudget)
    if not sources:
        return ()
    alike: dict[str, dict[Profile, list[Pod]]] = defaultdict(lambda: defaultdict(list))
    for pod in snapshot.pods.values():
        if pod.state != "ended":
            alike[pod.profile.namespace][pod.profile].append(pod)
    scales = {full_name(each): each.size or 0 for each in workloads_of(snapshot.store) if each.has_scale}
    return tuple(
        _budget(sources[key], alike[sources[key].metadata.namespace], scales) for key in sorted(sources)
    )


def _budget(
    source: api.PodDisruptionBudget, alike: Mapping[Profile, list[Pod]], scales: Mapping[str, int]
) -> Budget:
    spec, status = source.spec, source.status
    selector = None if spec.selector is None else selector_of(spec.selector)
    pods = [
        pod
        for profile, group in alike.items()
        if selector is not None and selects(selector, profile.labels)
        for pod in group
    ]
    healthy = {pod.name for pod in pods if is_ready(pod)}
    expected = _expected(pods, scales)
    if spec.max_unavailable is not None:
        spare = len(healthy) - max(0, expected - share_of(spec.max_unavailable, expected))
    elif spec.min_available is not None:
        spare = len(healthy) - share_of(spec.min_available, expected)
    else:
        spare = status.disruptions_allowed or 0
    allowed = max(0, spare)
    # The controller knows of evictions under way. A status that expects no pods was never filled in.
    if status.disruptions_allowed is not None and status.expected_pods != 0:
        allowed = min(allowed, status.disruptions_allowed)
    guarded = healthy
    if spare < 0 and spec.unhealthy_pod_eviction_policy != "AlwaysAllow":
        guarded = {pod.name for pod in pods if pod.state == "running"}
    return Budget(source.key, frozenset(pod.name for pod in pods), frozenset(guarded), allowed)


def _expected(pods: Iterable[Pod], scales: Mapping[str, int]) -> int:
    """Returns the replicas that the pods' controllers ask for. A pod with no known controller counts as one."""
    controllers, others = set(), 0
    for pod in pods:
        if known := [owner for owner in pod.owners if owner in scales]:
            controllers.add(known[-1])
        else:
            others += is_active(pod)
    return others + sum(scales[name] for name in controllers)
