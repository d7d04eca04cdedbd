"""Karpenter takes a pod's preferences as requirements, and drops one only where a new node would not meet it."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from podfit.edits.displace import evict, movable
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.profile import Profiles
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.replay import namesakes
from podfit.workloads.resolve import resolve


def would_launch(snapshot: Snapshot, nodes: Sequence[Node]) -> bool:
    """Says whether, without these nodes, Karpenter would launch one for a pod's spread or preferences.

    The emptied nodes stand for those that it could launch, so they also count as empty spread domains.
    """
    evicted = movable(snapshot, nodes)
    choosy = [pod for pod in evicted if pod.state == "running" and _is_choosy(pod.profile.spec)]
    if not choosy:
        return False
    emptied, profiles = resolve(evict(snapshot, evicted, alone=True), snapshot), Profiles()
    largest_first = sorted(
        namesakes(emptied, choosy),
        key=lambda pod: [-pod.profile.requests.get(r, 0) for r in ("cpu", "memory")],
    )
    forms = {
        pod: [
            dataclasses.replace(pod, profile=profiles.of(replace(pod.source, spec=spec)))
            for spec in _relaxations(pod.source.spec)
        ]
        for pod in largest_first
    }
    extra = {f"{pod.name}#{n}": form for pod, own in forms.items() for n, form in enumerate(own)}
    state = State(dataclasses.replace(emptied, pods={**emptied.pods, **extra}))
    gone = {node.index for node in nodes}
    return any(_place(pod, own, state, gone) in gone for pod, own in forms.items())


def _place(pod: Pod, forms: Sequence[Pod], state: State, gone: set[int]) -> int | None:
    """Places the strictest form of the pod that fits, on a node that stays if it can. Returns the node's index."""
    filters = state.snapshot.derive(Filters)
    for form in forms:
        tick()
        for index in sorted(np.flatnonzero(filters.eligible(form, state)).tolist(), key=gone.__contains__):
            if step := filters.admit(form, state.snapshot.nodes[index], state):
                # A placed pod's preferences do not bind those that follow.
                state.take(step._replace(pod=pod))
                return int(index)
    return None


def _is_choosy(spec: api.PodSpec) -> bool:
    sides = (spec.affinity.node_affinity, spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
    return bool(spec.topology_spread_constraints) or any(side.preferred for side in sides)


def _relaxations(spec: api.PodSpec) -> Iterator[api.PodSpec]:
    """Yields the spec with its preferences required, and then with one fewer each time, in Karpenter's order."""
    own = spec.affinity
    near, apart = (
        [each.pod_affinity_term for each in sorted(side.preferred, key=lambda each: -each.weight)]
        for side in (own.pod_affinity, own.pod_anti_affinity)
    )
    nodes = [each.preference for each in sorted(own.node_affinity.preferred, key=lambda each: -each.weight)]
    hard = [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]
    soft = [
        replace(each, when_unsatisfiable="DoNotSchedule")
        for each in spec.topology_spread_constraints
        if each not in hard
    ]
    while True:
        affinity = api.Affinity(
            api.NodeAffinity(
                _narrowed(own.node_affinity.required, nodes[0]) if nodes else own.node_affinity.required
            ),
            api.PodAffinity((*own.pod_affinity.required, *near)),
            api.PodAffinity((*own.pod_anti_affinity.required, *apart)),
        )
        yield replace(spec, affinity=affinity, topology_spread_constraints=(*hard, *soft))
        if not (left := near or apart or nodes or soft):
            return
        del left[0]


def _narrowed(required: api.NodeSelector | None, also: api.NodeSelectorTerm) -> api.NodeSelector:
    terms = required.node_selector_terms if required else (api.NodeSelectorTerm(),)
    return api.NodeSelector(
        tuple(
            replace(term, match_expressions=term.match_expressions + also.match_expressions) for term in terms
        )
    )
