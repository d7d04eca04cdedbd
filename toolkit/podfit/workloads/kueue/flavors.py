"""Which of a queue's flavors suit a pod set, as Kueue's flavor assigner tests them before it looks at quota."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from podfit.model import api
from podfit.model.profile import Profile
from podfit.model.selectors import equalities, selects
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.model.taints import barring, taint_from
from podfit.model.tickets import Option, Ticket
from podfit.workloads.kueue.objects import (
    PREFIX,
    ClusterQueue,
    FlavorSpec,
    ResourceFlavor,
    Topology,
    TopologyRequest,
)
from podfit.workloads.templates import annotated

_LEVELS = ("required-topology", "preferred-topology", "slice-required-topology")
_FLAVORS_MARK = "podfit/flavors"
"""The annotation that names the flavors of a pod which an edit has admitted."""


class Member(NamedTuple):
    """One pod set of an ask."""

    profile: Profile
    topology: TopologyRequest


def topology_request(annotations: Mapping[str, str]) -> TopologyRequest:
    required, preferred, slices = (annotations.get(f"{PREFIX}podset-{name}", "") for name in _LEVELS)
    others = ("unconstrained-topology", "slice-required-topology-constraints")
    asks = any(f"{PREFIX}podset-{name}" in annotations for name in others) or None
    return TopologyRequest(
        required, preferred, asks, annotations.get(f"{PREFIX}podset-group-name", ""), slices
    )


def admitted(pod: api.Pod, ticket: Ticket, option: Option) -> api.Pod:
    """Returns the pod with the labels and the tolerations that Kueue gives it in these flavors."""
    reach = ticket.reaches[ticket.ask.options.index(option)]
    labels = pod.spec.node_selector | {each.key: each.values[0] for each in reach.selector if each.values}
    spec = replace(pod.spec, node_selector=labels, tolerations=reach.tolerations)
    return annotated(
        replace(pod, spec=spec), {_FLAVORS_MARK: ",".join(dict.fromkeys(option.flavors.values()))}
    )


class Flavors:
    """The flavors of one queue. One that the input lacks is taken to have no labels, taints or topology."""

    def __init__(self, store: Store, queue: ClusterQueue) -> None:
        self._groups = [
            (g.covered_resources, [each.name for each in g.flavors]) for g in queue.spec.resource_groups
        ]
        given = store.of(ResourceFlavor)
        names = [name for _, each in self._groups for name in each]
        self.specs = {name: given[name].spec if name in given else FlavorSpec() for name in names}
        self.covered = {resource for resources, _ in self._groups for resource in resources}
        self._unknown = set(names).difference(given)
        self._levels = {name: [e.node_label for e in t.spec.levels] for name, t in store.of(Topology).items()}
        self._all_see_room = all(spec.topology_name for spec in self.specs.values())

    def options(self, members: Sequence[Member]) -> tuple[list[Option], list[str]]:
        """Returns the ranked options of pod sets that share their flavors, and why other flavors are none."""
        asked = {resource for member in members for resource in member.profile.requests}
        choices, rejected = [], []
        for resources, names in self._groups:
            if needed := [resource for resource in resources if resource in asked]:
                causes = {
                    n: next((c for m in members for c in self._against(n, m, resources)), "") for n in names
                }
                rejected += [f"`{name}` {cause}" for name, cause in causes.items() if cause]
                choices.append(
                    [(rank, dict.fromkeys(needed, n)) for rank, n in enumerate(names) if not causes[n]]
                )
        options = []
        for choice in product(*choices):
            flavors = {resource: name for _, each in choice for resource, name in each.items()}
            topologies = {name for name in flavors.values() if self.specs[name].topology_name}
            option = Option(flavors, sum(rank for rank, _ in choice), bool(topologies))
            if len(topologies) > 1 and any(map(self._uses_topology, members)):
                rejected.append(f"`{option.name}` has more than one topology")
            else:
                options.append(option)
        return sorted(options, key=lambda option: option.rank), rejected

    def _uses_topology(self, member: Member) -> bool:
        return self._all_see_room or bool(_levels_asked(member)) or member.topology.unconstrained is not None

    def _against(self, name: str, member: Member, resources: Collection[str]) -> Iterator[str]:
        spec, pod = self.specs[name], member.profile.spec
        draws_on_it = any(each in resources and each != "pods" for each in member.profile.requests)
        if spec.topology_name:
            if not self._uses_topology(member):
                yield "takes only pods that ask for a topology"
            levels = self._levels.get(spec.topology_name)
            yield from (
                f"has no level `{key}`" for key in _levels_asked(member) if levels and key not in levels
            )
        elif self._uses_topology(member) and name not in self._unknown and draws_on_it:
            yield "has no topology, which the pods ask for"
        taints = (taint_from("node", name, each) for each in spec.node_taints)
        for taint in barring(taints, pod.tolerations + spec.tolerations):
            yield f"has the taint `{taint.spelling}`, which the pods do not tolerate"
        if not _may_select(member.profile, spec.node_labels):
            yield "has labels that the pods' node selector or affinity rules out"

    def given_to(self, profile: Profile, option: Option) -> list[FlavorSpec]:
        """Returns the flavors whose labels and tolerations a pod gets: those of the resources that it asks for."""
        names = dict.fromkeys(
            name for resource, name in option.flavors.items() if resource in profile.requests
        )
        return [self.specs[name] for name in names]

    def selector(self, specs: Sequence[FlavorSpec]) -> tuple[api.Requirement, ...]:
        """Returns the labels of these flavors' nodes. A node is in a topology only if it has every level's label."""
        levels = (level for spec in specs for level in self._levels.get(spec.topology_name, ()))
        labels = (each for spec in specs for each in equalities(spec.node_labels))
        return (*labels, *(api.Requirement(level, "Exists") for level in levels))

    def guess(self, pod: Pod, node_labels: Mapping[str, str]) -> dict[str, str]:
        """Returns the flavor of each resource of an admitted pod, by its node selector and by its node."""
        profile, marked = pod.profile, pod.source.metadata.annotations.get(_FLAVORS_MARK, "").split(",")

        def likelihood(name: str) -> tuple[int, ...]:
            labels = self.specs[name].node_labels
            is_injected = labels.items() <= profile.spec.node_selector.items()
            is_there = labels.items() <= node_labels.items()
            return (
                name in marked,
                is_injected,
                is_there,
                _may_select(profile, labels),
                len(labels) * is_injected,
            )

        return {
            resource: max(names, key=likelihood)
            for resources, names in self._groups
            for resource in resources
            if names and resource in profile.requests
        }


def _levels_asked(member: Member) -> list[str]:
    asked = member.topology
    return list(filter(None, (asked.required, asked.preferred, asked.pod_set_slice_required_topology)))


def _may_select(profile: Profile, labels: Mapping[str, str]) -> bool:
    """Tests only the keys that the flavor has."""

    def holds(requirements: Sequence[api.Requirement]) -> bool:
        return selects(tuple(each for each in requirements if each.key in labels), labels)

    required = profile.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return holds(profile.node_selector) and (
        not terms or any(holds(term.match_expressions) for term in terms)
    )
