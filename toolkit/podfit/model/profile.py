"""What the scheduler reads of a pod, worked out once for all the pods that are alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from podfit.model import api
from podfit.model.requests import pod_requests, resize_refused
from podfit.model.scheduler_profile import DEFAULT_PROFILE, SchedulerProfile
from podfit.model.selectors import Selector, equalities, selector_of
from podfit.model.taints import Taint, tolerated
from podfit.model.tickets import Ticket


class PodQuery(NamedTuple):
    """The pods that an affinity term or a spread constraint looks at."""

    selector: Selector | None
    """The pods' label selector. None selects no pod."""
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


class AffinityTerm(NamedTuple):
    pods: PodQuery
    topology_key: str


class Spread(NamedTuple):
    pods: PodQuery
    topology_key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool
    default_of: str = ""
    """The scheduler profile that it comes from, if the pod does not have it itself."""


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


@dataclass(frozen=True, eq=False, slots=True)
class Profile:
    """The scheduling fields that equal pods share. Profiles compare by identity, so they are cheap keys."""

    namespace: str
    labels: Mapping[str, str]
    spec: api.PodSpec
    """The pod's spec without its node name, volumes and claims, which differ between replicas."""
    priority: int
    requests: Mapping[str, int]
    node_selector: Selector
    host_ports: tuple[HostPort, ...]
    affinity: tuple[AffinityTerm, ...]
    anti_affinity: tuple[AffinityTerm, ...]
    spread: tuple[Spread, ...]
    """The DoNotSchedule constraints. These and `affinity` are empty where the scheduler does not test them."""
    scheduler: SchedulerProfile = DEFAULT_PROFILE
    ticket: Ticket | None = None
    """What its job asks of Kueue, if it has yet to be admitted."""

    @property
    def tested_requests(self) -> Mapping[str, int]:
        """The requests that a node must have room for. The others take room too, once the pod is there."""
        if not self.scheduler.ignores_resources:
            return self.requests
        return {name: amount for name, amount in self.requests.items() if not self.scheduler.ignores(name)}

    def barred_by(self, taints: Iterable[Taint]) -> tuple[Taint, ...]:
        """Returns those of a node's taints that keep the scheduler from placing the pod there."""
        return tuple(taint for taint in taints if taint.blocks and not self.overlooks(taint))

    def overlooks(self, taint: Taint) -> bool:
        """Says whether the pod tolerates a node's taint, or its scheduler does not test it. A cordon has two tests."""
        off = self.scheduler.disabled_filters
        if (
            "TaintToleration" in off
            and taint.blocks
            and (taint.origin != "cordon" or "NodeUnschedulable" in off)
        ):
            return True
        return tolerated(self.spec.tolerations, taint)


class Profiles:
    """Gives pods that are alike the same profile. The pods must have been through admission."""

    def __init__(self) -> None:
        self._known: dict[bytes, Profile] = {}
        self._requests: dict[bytes, Mapping[str, int]] = {}

    def of(self, pod: api.Pod) -> Profile:
        spec = msgspec.structs.replace(pod.spec, node_name="", volumes=(), resource_claims=())
        namespace, labels, status = pod.metadata.namespace, pod.metadata.labels, pod.status
        held = (status.container_statuses, status.init_container_statuses, resize_refused(status))
        key = msgspec.json.encode((namespace, labels, spec, held))
        if key not in self._known:
            sizes = msgspec.json.encode(
                (spec.containers, spec.init_containers, spec.resources, spec.overhead, held)
            )
            if sizes not in self._requests:
                self._requests[sizes] = pod_requests(spec, status)
            self._known[key] = _profile(namespace, labels, spec, self._requests[sizes])
        return self._known[key]


def _profile(
    namespace: str, labels: Mapping[str, str], spec: api.PodSpec, requests: Mapping[str, int]
) -> Profile:
    affinity, spreads = spec.affinity, spec.topology_spread_constraints
    return Profile(
        namespace=namespace,
        labels=labels,
        spec=spec,
        priority=spec.priority or 0,
        requests=requests,
        node_selector=equalities(spec.node_selector),
        host_ports=_host_ports(spec),
        affinity=tuple(affinity_term(t, namespace, labels) for t in affinity.pod_affinity.required),
        anti_affinity=tuple(affinity_term(t, namespace, labels) for t in affinity.pod_anti_affinity.required),
        spread=tuple(
            spread_of(c, namespace, labels) for c in spreads if c.when_unsatisfiable == "DoNotSchedule"
        ),
    )


def affinity_term(term: api.PodAffinityTerm, namespace: str, labels: Mapping[str, str]) -> AffinityTerm:
    selector = _with_own_labels(term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys)
    if term.namespace_selector is None:
        return AffinityTerm(PodQuery(selector, term.namespaces or (namespace,)), term.topology_key)
    return AffinityTerm(
        PodQuery(selector, term.namespaces, selector_of(term.namespace_selector)), term.topology_key
    )


def spread_of(constraint: api.SpreadConstraint, namespace: str, labels: Mapping[str, str]) -> Spread:
    selector = _with_own_labels(constraint.label_selector, labels, constraint.match_label_keys, ())
    return Spread(
        pods=PodQuery(selector, (namespace,)),
        topology_key=constraint.topology_key,
        max_skew=constraint.max_skew,
        min_domains=constraint.min_domains or 1,
        honours_affinity=constraint.node_affinity_policy == "Honor",
        honours_taints=constraint.node_taints_policy == "Honor",
    )


def _with_own_labels(
    selector: api.LabelSelector | None,
    labels: Mapping[str, str],
    same: tuple[str, ...],
    other: tuple[str, ...],
) -> Selector | None:
    if selector is None:
        return None
    own = [
        api.Requirement(key, operator, (labels[key],))
        for operator, keys in (("In", same), ("NotIn", other))
        for key in keys
        if key in labels
    ]
    # In a dump the API server has merged these in already.
    return tuple(dict.fromkeys((*selector_of(selector), *own)))


def _host_ports(spec: api.PodSpec) -> tuple[HostPort, ...]:
    lasting = [c for c in spec.init_containers if c.restart_policy == "Always"] + list(spec.containers)
    return tuple(
        HostPort(port.protocol or "TCP", number, port.host_ip or "0.0.0.0")
        for container in lasting
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0)) > 0
    )
