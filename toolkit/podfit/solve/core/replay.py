"""Replaying a plan through the plain tests, and carrying it to another snapshot.

Pods, nodes, device requests and devices are matched by their names.
"""

from collections.abc import Container, Iterable, Sequence

from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan

PickNames = tuple[str, str, str]
"""The names of a claim and of its request, and the id of a device that the request is given."""


def namesakes(snapshot: Snapshot, pods: Iterable[Pod]) -> list[Pod]:
    """Returns the snapshot's waiting pods that have the names of these. A finished Job's pod, for one, has none."""
    found = (snapshot.pods.get(pod.name) for pod in pods)
    return [pod for pod in found if pod and pod.state in ("pending", "held")]


def newly_pending(before: Snapshot, after: Snapshot) -> list[Pod]:
    """Returns the pending pods that an edit has made, such as those of a DaemonSet on a node that it opens."""
    return [p for p in after.pending if p.name not in before.pods or before.pods[p.name].state == "ended"]


def replayed(steps: Iterable[Step], start: State) -> Plan | None:
    """Returns the steps as a plan if all pass the plain tests in this order, else None. `start` is not changed."""
    plan = Plan(tuple(steps), start.lifted)
    filters, state = start.snapshot.derive(Filters), start.after()
    return None if filters.replay(plan.steps, state) or filters.groups.unstarted(state.steps) else plan


def carried_whole(plan: Plan, snapshot: Snapshot) -> Plan | None:
    """Returns the same plan on another snapshot, or None if any of its steps is not possible there."""
    kept = carried(plan, snapshot)
    return kept if len(kept.steps) == len(plan.steps) else None


def carried(plan: Plan, snapshot: Snapshot, among: Container[Pod] | None = None) -> Plan:
    """Returns those steps of the plan that pass the plain tests on another snapshot, with no taint lifted."""
    filters, state = snapshot.derive(Filters), State(snapshot)
    for old in plan.steps:
        tick()
        pod = snapshot.pods.get(old.pod.name)
        if pod is None or pod.state not in ("pending", "held") or (among is not None and pod not in among):
            continue
        if old.node is None:
            filters.replay([Step(pod, None)], state)
        elif node := snapshot.node_by_name.get(old.node.name):
            names = [(claim, request.name, device.id) for claim, request, device in old.picks]
            filters.replay([step_by_names(snapshot, pod, node, names)], state)
    if unstarted := filters.groups.unstarted(state.steps):
        return carried(Plan(tuple(step for step in state.steps if step.pod not in unstarted)), snapshot)
    return Plan(tuple(state.steps))


def salvaged(start: State, steps: Iterable[Step], after: Plan | None = None) -> Plan:
    """Returns `after` with those steps that pass, with other devices if need be. A failed step is retried later.

    The steps of a group that does not start are left out.
    """
    filters, state = start.snapshot.derive(Filters), start.after(after.steps if after else ())
    placed = {step.pod for step in state.steps if step.node}
    offered = list(steps)
    waiting, before = offered, -1
    while before < (before := len(state.steps)):
        failed = []
        for step in waiting:
            tick()
            pod, node, picks = step
            if node is None or pod in placed:
                continue
            if found := (picks and filters.admit(pod, node, state, picks)) or filters.admit(pod, node, state):
                state.take(found)
                placed.add(pod)
            else:
                failed.append(step)
        waiting = failed
    unstarted = filters.groups.unstarted(state.steps)
    if len(kept := [step for step in offered if step.pod not in unstarted]) < len(offered):
        return salvaged(start, kept, after)
    return Plan(tuple(state.steps[len(start.steps) :]), start.lifted)


def step_by_names(snapshot: Snapshot, pod: Pod, node: Node | None, names: Sequence[PickNames]) -> Step:
    """Returns an untested step with the named devices, or with no devices if the snapshot lacks any of them."""
    if node is None or not names:
        return Step(pod, node)
    matcher = snapshot.derive(DeviceMatcher)
    devices = {device.id: device for device in matcher.inventory.on_node[node.index]}
    requests = {(want.claim, a.name): a for want in matcher.wants(pod, node) for a in want.need.alternatives}
    picks = tuple(
        Pick(claim, requests[claim, request], devices[device])
        for claim, request, device in names
        if (claim, request) in requests and device in devices
    )
    return Step(pod, node, picks if len(picks) == len(names) else ())
