"""The solver's naive twin: every order, node and set of devices, through the plain tests alone."""

from functools import cache
from itertools import chain, combinations, product

from podfit.devices.ledger import Pick
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step


def placements(snapshot, pods, lifted=frozenset(), nodes=None):
    """Every set of steps that some order allows and that keeps the groups, the empty one included.

    `nodes` narrows where pods may go.
    """
    filters, state, seen = snapshot.derive(Filters), State(snapshot, frozenset(lifted)), set()

    def explore():
        if (taken := frozenset(state.steps)) in seen:
            return
        seen.add(taken)
        placed = frozenset(step for step in taken if step.node)
        if keeps_groups(snapshot, {step.pod.name: step.node.name for step in placed}):
            yield placed
        for pod in [pod for pod in pods if all(step.pod is not pod for step in placed)]:
            steps = [step for node in snapshot.nodes for step in steps_onto(filters, pod, node, state)]
            if not steps and any(pod in nominees for nominees in state.nominees.values()):
                steps = [Step(pod, None)]
            for step in steps:
                if nodes is None or step.node is None or step.node in nodes:
                    state.take(step)
                    yield from explore()
                    state.undo()

    return explore()


def keeps_groups(snapshot, placed):
    """Whether each group with a pod in `placed`, which has nodes' names by pods' names, starts within one domain."""

    def homes(group):
        pods = map(snapshot.pods.get, group.pods)
        return [
            placed.get(pod.name, pod.node) for pod in pods if pod.name in placed or pod.state == "running"
        ]

    def has_started(group):
        parts = sum(map(has_started, group.parts))
        return len(homes(group)) >= group.spec.minimum and parts >= group.spec.min_parts

    def is_in_one_domain(group):
        nodes = filter(None, map(snapshot.node_by_name.get, homes(group)))
        values = {node.labels.get(group.spec.topology_key) for node in nodes}
        return not group.spec.topology_key or (len(values) == 1 and None not in values)

    groups = (each for group in snapshot.groups.values() for each in group.walk())
    return all(has_started(g) and is_in_one_domain(g) for g in groups if placed.keys() & set(g.pods))


def with_restarts(snapshot, evicted):
    """The evicted pods, and all that run in a group that restarts and has one of them."""
    names = {pod.name for pod in evicted if pod.state == "running"}
    groups = (each for group in snapshot.groups.values() for each in group.walk())
    mates = (
        snapshot.pods[name] for g in groups if g.spec.restarts and names & set(g.pods) for name in g.pods
    )
    return list(dict.fromkeys([*evicted, *(pod for pod in mates if pod.state == "running")]))


def placeable_sets(snapshot, pods, lifted=frozenset(), nodes=None):
    """Every set of these pods that can be placed together."""
    return {frozenset(step.pod for step in steps) for steps in placements(snapshot, pods, lifted, nodes)}


def all_fit(snapshot, required, optional=(), lifted=frozenset(), nodes=None):
    groups = {spec for pod in [*required, *optional] for spec in pod.groups}
    mates = [pod for pod in snapshot.pending if groups.intersection(pod.groups)]
    pods = list(dict.fromkeys([*required, *optional, *mates]))
    found = placements(snapshot, pods, lifted, nodes)
    return any({step.pod for step in steps}.issuperset(required) for steps in found)


def subsets(items):
    """Smallest first."""
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def steps_onto(filters, pod, node, state):
    """One step for each valid allocation of the pod's claims."""
    if not filters.devices.concerns(pod):
        return list(filter(None, [filters.admit(pod, node, state)]))
    wants = filters.devices.open_wants(pod, node, state)
    options = [_ways(filters, want.claim, request, node) for want in wants for request in want.need.requests]
    steps = (filters.admit(pod, node, state, tuple(chain(*choice))) for choice in product(*options))
    return list(filter(None, steps))


@cache
def _ways(filters, claim, request, node):
    ways = []
    for alternative in request:
        devices = filters.devices.matcher.selected(alternative.selection, node.index)
        sets = combinations(devices, alternative.amount) if alternative.amount else subsets(devices)
        ways += [[Pick(claim, alternative, device) for device in chosen] for chosen in sets if chosen]
    return ways
