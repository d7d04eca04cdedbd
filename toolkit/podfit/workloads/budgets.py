"""PodDisruptionBudgets, as the disruption controller computes them and the Eviction API applies them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.profile import Profile
from podfit.model.selectors import selector_of, selects
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import quoted
from podfit.workloads.adapter import Workload
from podfit.workloads.family import owners_in
from podfit.workloads.kinds import controller_kind
from podfit.workloads.kinds.deployment import Deployment
from podfit.workloads.kinds.replica_set import ReplicaSet
from podfit.workloads.replicas import is_active, share_of


@dataclass(frozen=True, eq=False)
class Budget:
    name: str
    """Its name is spelt `namespace/name`."""
    pods: frozenset[str]
    """Every pod that it selects and that has not ended."""
    guarded: frozenset[str]
    """The running pods whose eviction it counts. Its other pods may be evicted whatever it allows."""
    allowed: int
    """How many of those may be evicted at once, now."""
    allowed_when_ready: int
    """How many may be evicted at once when all its pods are ready. At 0, no waiting helps."""
    failure: str = ""
    """Why the controller cannot compute it, in words. Such a budget allows nothing."""
    assumed_scalable: str = ""
    """A controller of which the input does not say whether it has the scale subresource that the budget needs."""

    def rounds(self, evicted: Iterable[Pod]) -> int | None:
        """Returns in how many rounds it lets these pods go, or None if it never does.

        Successors become ready between rounds. If it allows nothing now, the first round has to wait too.
        """
        counted = [pod for pod in evicted if pod.name in self.guarded]
        if not counted:
            return 0
        # An ownerless pod has no successor to give its share back, so those go together in the last round.
        least = max(1, sum(not pod.owners for pod in counted))
        at_once = self.allowed if self.allowed >= least else self.allowed_when_ready
        return -(-len(counted) // at_once) if at_once >= least else None


class Refusal(NamedTuple):
    """Why the Eviction API refuses a pod. Only a `spent` budget gives way in time."""

    kind: Literal["several", "uncomputable", "blocking", "spent"]
    reason: str


def budgets(snapshot: Snapshot) -> tuple[Budget, ...]:
    """Returns the cluster's budgets, sorted by name."""
    return snapshot.derive(_build)


def budgets_of(snapshot: Snapshot, pod: Pod) -> Sequence[Budget]:
    return snapshot.derive(_by_pod).get(pod.name, ())


def eviction_refusal(snapshot: Snapshot, pod: Pod) -> Refusal | None:
    """Returns why the Eviction API would refuse this pod now, if it were the only one to go."""
    own = budgets_of(snapshot, pod) if _has_started(pod) else ()
    if len(own) > 1:
        return Refusal("several", f"more than one budget covers it: {quoted(b.name for b in own)}")
    if not own or own[0].allowed or pod.name not in own[0].guarded:
        return None
    budget, words = own[0], f"the disruption budget `{own[0].name}`"
    if budget.failure:
        return Refusal("uncomputable", f"{words} cannot be computed, and allows nothing: {budget.failure}")
    if budget.allowed_when_ready:
        return Refusal("spent", f"{words} allows 0 for now")
    return Refusal("blocking", f"{words} allows 0, even with all its pods ready")


def exceeded(snapshot: Snapshot, evicted: Iterable[Pod]) -> list[tuple[Budget, int]]:
    """Returns the budgets that evicting these pods at once would exceed, each with the number of evictions."""
    names = {pod.name for pod in evicted}
    counts = ((budget, len(budget.guarded & names)) for budget in budgets(snapshot))
    return [(budget, evictions) for budget, evictions in counts if evictions > budget.allowed]


def budget_doubts(snapshot: Snapshot, evicted: Iterable[Pod]) -> Iterator[Caveat]:
    """Yields a caveat if evicting these pods relies on a budget that may be uncomputable."""
    names = {pod.name for pod in evicted}
    if unsure := [b for b in budgets(snapshot) if b.assumed_scalable and b.allowed and b.guarded & names]:
        yield Caveat(
            "budget-needs-scale",
            f"The disruption budget {unsure[0].name} has no status, and allows no eviction at all unless "
            f"`{unsure[0].assumed_scalable}` has a scale subresource. podfit assumes that it has.",
        )


def is_ready(pod: Pod) -> bool:
    """Says whether the pod is ready. A started pod with no Ready condition is, as in a manifest that someone typed."""
    conditions = pod.source.status.conditions
    return _has_started(pod) and all(c.status == "True" for c in conditions if c.type == "Ready")


def _has_started(pod: Pod) -> bool:
    """Says whether the Eviction API asks a budget about the pod: it is not Pending, terminating or ended."""
    return pod.state == "running" and pod.source.status.phase != "Pending"


def _lasts(pod: Pod) -> bool:
    """Says whether the pod is active, or is terminating and stands for a successor that will take its name."""
    return is_active(pod) or (pod.state == "terminating" and controller_kind(pod).stable_names)


def _by_pod(snapshot: Snapshot) -> Mapping[str, list[Budget]]:
    covering = defaultdict(list)
    for budget in budgets(snapshot):
        for name in budget.pods:
            covering[name].append(budget)
    return dict(covering)


def _build(snapshot: Snapshot) -> tuple[Budget, ...]:
    sources = snapshot.store.of(api.PodDisruptionBudget)
    if not sources:
        return ()
    alike: dict[str, dict[Profile, list[Pod]]] = defaultdict(lambda: defaultdict(list))
    for pod in snapshot.pods.values():
        if not (pod.planned and pod.state == "held"):
            alike[pod.profile.namespace][pod.profile].append(pod)
    found = []
    for _, source in sorted(sources.items()):
        # A null selector selects no pod, and an empty one all of the namespace.
        selector = None if source.spec.selector is None else selector_of(source.spec.selector)
        pods = [
            pod
            for profile, group in alike[source.metadata.namespace].items()
            if selector is not None and selects(selector, profile.labels)
            for pod in group
        ]
        found.append(_budget(snapshot, source, pods))
    return tuple(found)


class _Expected(NamedTuple):
    pods: int
    failure: str = ""
    assumed_scalable: str = ""
    unplanned: int = 0
    """The replicas that are lacking from controllers which are not in the input."""


def _budget(snapshot: Snapshot, source: api.PodDisruptionBudget, pods: Sequence[Pod]) -> Budget:
    spec, status = source.spec, source.status
    if spec.max_unavailable is not None:
        expected = _scale_of(snapshot, source, pods)
        desired = max(0, expected.pods - share_of(spec.max_unavailable, expected.pods))
    elif spec.min_available is not None:
        is_share = isinstance(spec.min_available, str)
        expected = _scale_of(snapshot, source, pods) if is_share else _Expected(len(pods))
        desired = share_of(spec.min_available, expected.pods)
    else:
        expected, desired = _Expected(0), 0
    ready = [pod for pod in pods if is_ready(pod)]
    healthy = sum(pod.source.metadata.name not in status.disrupted_pods for pod in ready)
    # The extra pods of a rollout do not last.
    ownerless = sum(is_active(pod) for pod in pods if not pod.owners)
    lasting = min(sum(map(_lasts, pods)) + expected.unplanned, expected.pods + ownerless)
    allowed, when_ready = (max(0, n - desired) if expected.pods else 0 for n in (healthy, lasting))
    is_stale = status.disruptions_allowed is not None and (
        status.observed_generation < source.metadata.generation
    )
    if is_stale or expected.failure:
        # The API server goes by the last figures that the controller wrote.
        allowed, healthy, desired = 0, status.current_healthy, status.desired_healthy
    elif status.disruptions_allowed is not None and status.expected_pods != 0:
        # The controller knows of evictions under way. A status that expects no pods was never filled in.
        allowed = min(allowed, max(0, status.disruptions_allowed))
    frees_unready = spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or healthy >= desired > 0
    return Budget(
        source.key,
        frozenset(pod.name for pod in pods if pod.state != "ended"),
        frozenset(pod.name for pod in (ready if frees_unready else filter(_has_started, pods))),
        allowed,
        max(allowed, when_ready),
        expected.failure,
        expected.assumed_scalable,
    )


def _scale_of(snapshot: Snapshot, source: api.PodDisruptionBudget, pods: Sequence[Pod]) -> _Expected:
    """Adds up the replicas that the pods' controllers ask for. Ended pods count, and ownerless ones do not."""
    owners, status = snapshot.derive(owners_in), source.status
    active: dict[str, int] = defaultdict(int)
    for pod in pods:
        if pod.owners:
            is_deployed = tuple(map(owners.kind_of, pod.owners[:2])) == (ReplicaSet, Deployment)
            active[pod.owners[is_deployed]] += is_active(pod)
        elif pod.source.metadata.controller:
            return _Expected(0, f"`{pod.name}` is a static pod")
    for name in active:
        if (kind := owners.kind_of(name)) is not Workload and not kind.has_scale:
            return _Expected(0, f"`{name}` has no scale subresource")
    known = sum(owners.workloads[name].size or 0 for name in active if name in owners.workloads)
    absent = [name for name in active if name not in owners.workloads]
    # Only the status tells whether a controller that the input lacks exists, and has a scale.
    unseen = absent or [pod.owners[0] for pod in pods if pod.owners and pod.owners[0] not in owners.workloads]
    has_failed = any(each.reason == "SyncFailed" for each in status.conditions)
    if unseen and (has_failed or (source.metadata.uid and status.expected_pods == 0)):
        return _Expected(0, f"`{unseen[0]}` is gone or has no scale subresource")
    if not absent:
        return _Expected(known)
    seen = known + sum(active[name] for name in absent)
    if status.expected_pods:
        return _Expected(status.expected_pods, unplanned=max(0, status.expected_pods - seen))
    custom = next((name for name in absent if owners.kind_of(name) is Workload), "")
    return _Expected(seen, assumed_scalable=custom)
