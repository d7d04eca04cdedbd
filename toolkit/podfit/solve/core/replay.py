"""A plan that was made for one snapshot, taken over to another."""

from collections.abc import Container

from podfit.devices.ledger import Pick
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan


def carried(plan: Plan, snapshot: Snapshot, among: Container[Pod] | None = None) -> Plan:
    """The steps that pass the plain tests there too. Pods, nodes, requests and devices go by their names."""
    filters, state = snapshot.derive(Filters), State(snapshot)
    for old in plan.steps:
        tick()
        pod = snapshot.pods.get(old.pod.name)
        if pod is None or pod.state not in ("pending", "held") or (among is not None and pod not in among):
            continue
        if old.node is None:
            filters.replay([Step(pod, None)], state)
        elif node := snapshot.node_by_name.get(old.node.name):
            filters.replay([Step(pod, node, _picks(old, pod, node, filters))], state)
    return Plan(tuple(state.steps))


def _picks(old: Step, pod: Pod, node: Node, filters: Filters) -> tuple[Pick, ...]:
    if not old.picks:
        return ()
    catalog = filters.devices.catalog
    devices = {device.id: device for device in catalog.inventory.on_node[node.index]}
    choices = {(want.claim, a.name): a for want in catalog.wants(pod, node) for a in want.need.alternatives}
    return tuple(
        Pick(claim, choices[claim, choice.name], devices[device.id])
        for claim, choice, device in old.picks
        if (claim, choice.name) in choices and device.id in devices
    )
