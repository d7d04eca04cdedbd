"""NodeAffinity: `nodeSelector`, required node affinity, and the affinity that a scheduler profile adds."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat, Weight
from podfit.model.profile import Profile
from podfit.model.selectors import (
    Selector,
    format_node_selector,
    format_selector,
    selects,
    selects_node,
    term_selects,
)
from podfit.model.snapshot import Node, Pod
from podfit.model.words import listed, quoted, verb
from podfit.rules.census import Census, Mask
from podfit.rules.encoding import Turn
from podfit.rules.rule import Obstacle, StaticRule
from podfit.rules.state import State


class NodeAffinity(StaticRule):
    name = "NodeAffinity"
    ignores_names = True
    limits_suffice = True

    def concerns(self, pod: Pod) -> bool:
        return any(_tested(pod.profile))

    def signature(self, pod: Pod) -> Hashable:
        profile = pod.profile
        added = profile.scheduler.required_nodes and profile.scheduler.name
        return profile.node_selector, _required(profile), added, _tested(profile)

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        selector, required, added = _tested(pod.profile)
        if not selects(selector, node.labels):
            cause = f"the node selector `{format_selector(selector)}` does not match"
            yield Obstacle(self.name, cause, _labels_read(node, selector), lasting=True)
        for affinity in (required, added):
            if affinity and not selects_node(affinity, node.name, node.labels):
                whose = f", which the profile `{pod.profile.scheduler.name}` adds," * (affinity is added)
                cause = f"the node affinity `{format_node_selector(affinity)}`{whose} does not match"
                read = [r for term in affinity.node_selector_terms for r in term.match_expressions]
                yield Obstacle(self.name, cause, _labels_read(node, read), lasting=True)

    def formula(self, turn: Turn, node: Node) -> bool:
        return bool(self.matching(turn.pod)[node.index])

    def eligible(self, pod: Pod, state: State) -> Mask:
        return self.matching(pod)

    def matching(self, pod: Pod) -> Mask:
        return self._matching(*_tested(pod.profile))

    def matching_own(self, pod: Pod) -> Mask:
        """Returns the nodes that the pod's own spec selects, which is all that a spread constraint honours."""
        return self._matching(pod.profile.node_selector, _required(pod.profile))

    @cached_method
    def _matching(self, selector: Selector, *affinities: api.NodeSelector | None) -> Mask:
        masks = [selected_nodes(self.census, each) for each in (_as_affinity(selector), *affinities)]
        return np.asarray(np.all(masks, axis=0))

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        for pod in pods:
            for what, selector in (
                ("selector", _as_affinity(pod.profile.node_selector)),
                ("affinity", _required(pod.profile)),
            ):
                opening = f"The node {what} of `{pod.workload or pod.name}` names"
                if caveat := unknown_nodes(opening, missing_nodes(self.census, selector)):
                    yield caveat


def selected_nodes(census: Census, selector: api.NodeSelector | None) -> Mask:
    nodes = census.snapshot.nodes
    mask = np.full(len(nodes), selector is None)
    for term in selector.node_selector_terms if selector else ():
        if term.match_fields:
            names = next((field.values for field in term.match_fields if field.operator == "In"), None)
            for node in (
                nodes if names is None else filter(None, map(census.snapshot.node_by_name.get, names))
            ):
                mask[node.index] |= term_selects(term, node.name, node.labels)
        elif term.match_expressions:
            mask |= np.all([census.meeting(requirement) for requirement in term.match_expressions], axis=0)
    return mask


def missing_nodes(census: Census, selector: api.NodeSelector | None) -> Iterator[str]:
    """Yields the nodes that a selector asks for by name and that do not exist."""
    for term in selector.node_selector_terms if selector else ():
        named = [name for field in term.match_fields if field.operator == "In" for name in field.values]
        yield from (name for name in named if name not in census.snapshot.node_by_name)
        for label in term.match_expressions:
            if label.key == "kubernetes.io/hostname" and label.operator == "In":
                yield from (name for name in label.values if name not in census.topology(label.key).numbers)


def unknown_nodes(opening: str, missing: Iterable[str]) -> Caveat | None:
    """Returns a caveat that ends with these names of nodes that do not exist, or None if there are none."""
    if not (names := dict.fromkeys(missing)):
        return None
    text = f"{opening} {quoted(names)}, which {verb(len(names), 'is not a node', 'are not nodes')} here."
    return Caveat("unknown-node", text, Weight.DETAIL)


def _as_affinity(selector: Selector) -> api.NodeSelector | None:
    return api.NodeSelector((api.NodeSelectorTerm(selector),)) if selector else None


def _tested(profile: Profile) -> tuple[Selector, api.NodeSelector | None, api.NodeSelector | None]:
    """Returns the node selector, the required affinity and the added affinity, as far as the scheduler tests them."""
    scheduler, required = profile.scheduler, _required(profile)
    if NodeAffinity.name not in scheduler.disabled_filters:
        return profile.node_selector, required, scheduler.required_nodes
    if not required or NodeAffinity.name not in scheduler.running_at(scheduler.source.plugins.pre_filter):
        return (), None, None
    # PreFilter alone still keeps a pod to the nodes that it names, as a DaemonSet's pod does.
    names = [
        tuple(f for f in term.match_fields if f.operator == "In") for term in required.node_selector_terms
    ]
    terms = tuple(api.NodeSelectorTerm(match_fields=each) for each in names)
    return (), api.NodeSelector(terms) if all(names) else None, None


def _required(profile: Profile) -> api.NodeSelector | None:
    return profile.spec.affinity.node_affinity.required


def _labels_read(node: Node, requirements: Iterable[api.Requirement]) -> str:
    keys = dict.fromkeys(requirement.key for requirement in requirements)
    found = listed(f"`{key}={node.labels[key]}`" if key in node.labels else f"no `{key}`" for key in keys)
    return found and f"the node has {found}"
