"""Which of the pods that do not exist yet a ResourceQuota would refuse."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from podfit.model import api
from podfit.model.naming import title
from podfit.model.profile import Profile
from podfit.model.quantity import format_amount, millis, scheduler_units
from podfit.model.requests import container_requests, pod_requests, with_resources
from podfit.model.selectors import meets
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.admission import is_successor
from podfit.workloads.claims import is_manifest

GATED = "it has the scheduling gate"
"""Alone among the pods that are held, a gated one is created, and so uses quota."""
_Claim = api.ResourceClaim | api.PersistentVolumeClaim
_MOST_DEVICES = 32
_MUST_BE_STATED = ("cpu", "memory")
_LIMITED = (*_MUST_BE_STATED, "ephemeral-storage")


def refused_by_quota(
    store: Store,
    pods: Collection[Pod],
    claims: Mapping[str, api.ResourceClaim],
    volumes: Mapping[str, api.PersistentVolumeClaim],
) -> dict[str, str]:
    """Returns each refused pod's reason. Existing pods use the quota first, then successors, then the rest."""
    if not store.of(api.ResourceQuota):
        return {}
    quotas = Quotas(store, pods)
    real_claims, real_volumes = store.of(api.ResourceClaim), store.of(api.PersistentVolumeClaim)
    refused = {}
    for pod in sorted(quotas.new, key=lambda pod: not is_successor(pod.source)):
        made: list[api.Object] = [
            claims[key] for key in pod.claims if key in claims and key not in real_claims
        ]
        made += [volumes[key] for key in pod.volumes if key in volumes and key not in real_volumes]
        if reason := quotas.charge(pod.profile, made):
            refused[pod.name] = reason
    for pod in pods if quotas.refused_claims else ():
        own = [*map(real_claims.get, pod.claims), *map(real_volumes.get, pod.volumes)]
        reasons = [quotas.refused_claims.get(title(claim)) for claim in own if claim]
        if pod.state == "pending" and (first := next(filter(None, reasons), None)):
            refused.setdefault(pod.name, first)
    return refused


class Quotas:
    """The quotas of a cluster, charged with what exists. `new` has the pods that they have yet to admit."""

    def __init__(self, store: Store, pods: Iterable[Pod]) -> None:
        self._ledgers: dict[str, list[_Ledger]] = defaultdict(list)
        self.new: list[Pod] = []
        self.refused_claims: dict[str, str] = {}
        """For each claim among the manifests that a quota refuses, by its title, the reason."""
        for _, quota in sorted(store.of(api.ResourceQuota).items()):
            self._ledgers[quota.metadata.namespace].append(_Ledger(quota))
        if not self._ledgers:
            return
        claims: list[_Claim] = [
            *store.of(api.ResourceClaim).values(),
            *store.of(api.PersistentVolumeClaim).values(),
        ]
        for claim in sorted(claims, key=is_manifest):
            self._charge_claim(claim)
        for pod in pods:
            if pod.state != "ended" and pod.profile.namespace in self._ledgers:
                if _exists(pod):
                    for ledger in self._ledgers[pod.profile.namespace]:
                        ledger.used.update(ledger.pod_cost(pod.profile))
                elif pod.state == "pending" or pod.held_by.startswith(GATED):
                    self.new.append(pod)

    def _charge_claim(self, claim: _Claim) -> None:
        costs = [(each, each.object_cost(claim)) for each in self._ledgers.get(claim.metadata.namespace, ())]
        for ledger, cost in costs if is_manifest(claim) else ():
            if excess := ledger.excess(cost, ledger.used):
                self.refused_claims[title(claim)] = (
                    f"ResourceQuota {ledger.quota.key} {excess} for {title(claim)}"
                )
                return
        for ledger, cost in costs:
            ledger.used.update(cost)

    def charge(self, profile: Profile, made: list[api.Object]) -> str:
        """Returns why a new pod is refused, or else charges the quotas with it."""
        if not (reason := self.refusal(profile, made)):
            self.book(profile, made, +1)
        return reason

    def covers(self, profile: Profile) -> bool:
        return profile.namespace in self._ledgers

    def refusal(self, profile: Profile, made: list[api.Object]) -> str:
        reasons = (each.refusal(profile, cost, each.used) for each, cost in self._costs(profile, made))
        return next(filter(None, reasons), "")

    def book(self, profile: Profile, made: list[api.Object], sign: int) -> None:
        """Charges the quotas with a pod and its claims (+1), or refunds them (-1)."""
        for ledger, cost in self._costs(profile, made):
            (ledger.used.update if sign > 0 else ledger.used.subtract)(cost)

    def _costs(self, profile: Profile, made: list[api.Object]) -> list[tuple["_Ledger", Counter[str]]]:
        ledgers = self._ledgers.get(profile.namespace, ())
        return [(each, sum(map(each.object_cost, made), each.pod_cost(profile))) for each in ledgers]

    def swap(self, old: Profile, new: Profile) -> str:
        """Returns why a new pod would be refused in the place of one that exists."""
        ledgers = self._ledgers.get(old.namespace, ())
        reasons = (each.refusal(new, each.pod_cost(new), each.used - each.pod_cost(old)) for each in ledgers)
        return next(filter(None, reasons), "")


def _exists(pod: Pod) -> bool:
    source = pod.source
    return bool(pod.node or ((source.metadata.uid or source.status.phase) and not is_successor(source)))


def _resource(entry: str) -> str:
    return entry.removeprefix("requests.").removeprefix("limits.")


class _Ledger:
    def __init__(self, quota: api.ResourceQuota) -> None:
        spec = quota.spec
        self.quota = quota
        self.used: Counter[str] = Counter()
        self._hard = {
            name: scheduler_units(_resource(name), millis(n)) for name, n in sorted(spec.hard.items())
        }
        self._scopes = (
            *(api.QuotaScope(s, "Exists") for s in spec.scopes),
            *spec.scope_selector.match_expressions,
        )
        self._costs: dict[Profile, Counter[str]] = {}

    def _covers(self, profile: Profile) -> bool:
        return all(_in_scope(scope, profile) for scope in self._scopes)

    def pod_cost(self, profile: Profile) -> Counter[str]:
        if profile not in self._costs:
            cost = _pod_usage(profile) if self._covers(profile) else {}
            self._costs[profile] = Counter({name: cost[name] for name in self._hard if name in cost})
        return self._costs[profile]

    def object_cost(self, obj: api.Object) -> Counter[str]:
        if self._scopes:
            return Counter()
        if isinstance(obj, api.ResourceClaim):
            return _claim_usage(obj)
        assert isinstance(obj, api.PersistentVolumeClaim)
        size = scheduler_units("storage", millis(obj.spec.resources.requests.get("storage", 0)))
        usage = {"persistentvolumeclaims": 1, "requests.storage": size}
        by_class = {
            f"{obj.spec.storage_class_name}.storageclass.storage.k8s.io/{k}": n for k, n in usage.items()
        }
        return Counter(usage | by_class | {"count/persistentvolumeclaims": 1})

    def refusal(self, profile: Profile, cost: Counter[str], used: Counter[str]) -> str:
        reason = self._unstated(profile) or self.excess(cost, used)
        return reason and f"ResourceQuota {self.quota.key} {reason}"

    def _unstated(self, profile: Profile) -> str:
        spec = profile.spec
        if spec.resources or not self._covers(profile):
            return ""
        for name in self._hard:
            for container in spec.init_containers + spec.containers:
                stated = (
                    container.resources.limits
                    if name.startswith("limits.")
                    else container_requests(container)
                )
                if _resource(name) in _MUST_BE_STATED and _resource(name) not in stated:
                    return f"requires every container to state {name}"
        return ""

    def excess(self, cost: Counter[str], used: Counter[str]) -> str:
        for name, hard in self._hard.items():
            if cost[name] and used[name] + cost[name] > hard:
                unit = "memory" if name.endswith("storage") else _resource(name)
                allowed, taken, asked = (format_amount(unit, n) for n in (hard, used[name], cost[name]))
                return f"allows {allowed} {name}, with {taken} in use and {asked} more needed"
        return ""


def _pod_usage(profile: Profile) -> dict[str, int]:
    spec = with_resources(profile.spec, lambda container: api.Resources(container.resources.limits))
    limits = pod_requests(replace(spec, resources=spec.resources and api.Resources(spec.resources.limits)))
    # Kubernetes accepts an extended resource in a quota under any prefix, but enforces `requests.` alone.
    return {
        **{name: amount for name, amount in profile.requests.items() if "/" not in name},
        **{f"requests.{name}": amount for name, amount in profile.requests.items()},
        **{f"limits.{name}": amount for name, amount in limits.items() if name in _LIMITED},
        "count/pods": 1,
    }


def _claim_usage(claim: api.ResourceClaim) -> Counter[str]:
    """Returns the quota that a claim uses. Of a request's alternatives, the largest in each class counts."""
    usage = Counter({"count/resourceclaims.resource.k8s.io": 1})
    for request in claim.spec.devices.requests:
        worst: Counter[str] = Counter()
        for need in (request.exactly,) if request.exactly else request.first_available:
            devices = _MOST_DEVICES if need.allocation_mode == "All" else need.count
            worst |= Counter({f"{need.device_class_name}.deviceclass.resource.k8s.io/devices": devices})
        usage += worst
    return usage


def _in_scope(scope: api.QuotaScope, profile: Profile) -> bool:
    spec = profile.spec
    match scope.scope_name:
        case "PriorityClass":
            return meets(api.Requirement("", scope.operator, scope.values), spec.priority_class_name or None)
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            best_effort = not any(name in profile.requests for name in _MUST_BE_STATED)
            return best_effort == (scope.scope_name == "BestEffort")
        case "CrossNamespacePodAffinity":
            sides = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
            terms = [
                t for side in sides for t in (*side.required, *(p.pod_affinity_term for p in side.preferred))
            ]
            return any(term.namespaces or term.namespace_selector is not None for term in terms)
    return False
