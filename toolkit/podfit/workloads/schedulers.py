"""Gives each pod the scheduler profile that its `schedulerName` names, with that profile's default constraints."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from podfit.model import api
from podfit.model.api.scheduler import KubeSchedulerConfiguration
from podfit.model.profile import PodQuery, Profile, Spread, spread_of
from podfit.model.scheduler_profile import DEFAULT_SCHEDULER, SchedulerProfile, profiles_in
from podfit.model.selectors import Selector, equalities, selects
from podfit.model.snapshot import Pod, Snapshot
from podfit.workloads.family import sibling_selector

_SYSTEM_CONSTRAINTS = (
    api.SpreadConstraint(3, "kubernetes.io/hostname", "ScheduleAnyway"),
    api.SpreadConstraint(5, "topology.kubernetes.io/zone", "ScheduleAnyway"),
)


class Schedulers:
    """The profiles of a snapshot's configurations. Get it with `snapshot.derive(Schedulers)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        configurations = snapshot.store.of(KubeSchedulerConfiguration).values()
        self.by_name = {profile.name: profile for each in configurations for profile in profiles_in(each)}
        self._services: dict[str, list[Selector]] = defaultdict(list)
        for service in snapshot.store.of(api.Service).values():
            self._services[service.metadata.namespace].append(equalities(service.spec.selector))
        self._by_owner: dict[Hashable, Profile] = {}
        self._by_spread: dict[Hashable, Profile] = {}

    def configured(self, pod: Pod) -> Pod:
        """Returns the pod as its scheduler sees it. The pod must still have the default profile."""
        scheduler = self.by_name.get(pod.profile.spec.scheduler_name or DEFAULT_SCHEDULER)
        if scheduler is None:
            return pod
        if (key := (pod.profile, pod.owners)) not in self._by_owner:
            off = scheduler.disabled_filters
            spread = pod.profile.spread or self.default_spread(pod, scheduler, "DoNotSchedule")
            profile = replace(
                pod.profile,
                scheduler=scheduler,
                spread=() if "PodTopologySpread" in off else spread,
                affinity=() if "InterPodAffinity" in off else pod.profile.affinity,
            )
            self._by_owner[key] = self._by_spread.setdefault((pod.profile, spread), profile)
        return replace(pod, profile=self._by_owner[key])

    def default_spread(self, pod: Pod, scheduler: SchedulerProfile, action: str) -> tuple[Spread, ...]:
        """Returns the default constraints with this `whenUnsatisfiable`, for a pod that has none of its own."""
        args, profile = scheduler.args("PodTopologySpread"), pod.profile
        defaults = args.default_constraints if args.defaulting_type == "List" else _SYSTEM_CONSTRAINTS
        chosen = [each for each in defaults if each.when_unsatisfiable == action]
        if profile.spec.topology_spread_constraints or not chosen:
            return ()
        served = (
            r for each in self._services[profile.namespace] if selects(each, profile.labels) for r in each
        )
        selector = tuple(dict.fromkeys([*served, *sibling_selector(self._snapshot, pod)]))
        peers = PodQuery(selector, (profile.namespace,))
        spreads = (spread_of(each, profile.namespace, profile.labels) for each in chosen if selector)
        return tuple(each._replace(pods=peers, default_of=scheduler.name) for each in spreads)

    def may_lack_services(self, scheduler: SchedulerProfile, pods: Iterable[Pod]) -> bool:
        """Says whether a default constraint filters some of these pods, and the input has no Service at all."""
        defaults = scheduler.args("PodTopologySpread").default_constraints
        return (
            not self._snapshot.store.of(api.Service)
            and "PodTopologySpread" not in scheduler.disabled_filters
            and any(each.when_unsatisfiable == "DoNotSchedule" for each in defaults)
            and not all(pod.profile.spec.topology_spread_constraints for pod in pods)
        )


def configured_pods(snapshot: Snapshot) -> Mapping[str, Pod]:
    if not snapshot.store.of(KubeSchedulerConfiguration):
        return snapshot.pods
    configured = Schedulers(snapshot).configured
    return {key: configured(pod) for key, pod in snapshot.pods.items()}
