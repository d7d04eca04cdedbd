"""Why a node stays when a cluster is consolidated."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import inventory
from podfit.edits.displace import movable
from podfit.edits.succession import refusal
from podfit.model import api
from podfit.model.clock import OutOfTimeError
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import counted, listed
from podfit.questions.consolidate.goal import Goal, with_node
from podfit.questions.consolidate.search import Consolidator
from podfit.rules.census import Mask
from podfit.rules.state import State
from podfit.solve.displacement.oracle import Trial, returns
from podfit.views.explain.obstacles import needs_sentence, obstacles_of, why_not
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.budgets import do_not_disrupt, doubly_covered

LIMIT = "max_nodes"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_WORK_TO_EXPLAIN = 40_000
"""Nodes that are explained by a trial of their own, times the cluster's nodes and pods."""


class Stay(NamedTuple):
    cause: str
    """A few words, the same for every node with this trouble."""
    reason: str


def pins(snapshot: Snapshot, candidates: Sequence[Node] | None) -> dict[str, Stay]:
    """The nodes that no consolidation removes, each with the first reason."""
    found: dict[str, Stay] = {}
    finders = (_held, _immovable, _awaited, _disks, _lent)
    for source in (_unwanted(snapshot, candidates), *(find(snapshot) for find in finders)):
        for name, stay in source:
            if name in snapshot.node_by_name:
                found.setdefault(name, stay)
    return found


def _unwanted(snapshot: Snapshot, candidates: Sequence[Node] | None) -> Iterator[tuple[str, Stay]]:
    named = set(candidates or ())
    for node in snapshot.nodes:
        if candidates is None and any(label in node.labels for label in _CONTROL_PLANE):
            yield (
                node.name,
                Stay("control plane", "It runs the control plane, and is not among `candidates`."),
            )
        elif candidates is not None and node not in named:
            yield node.name, Stay("not a candidate", "It is not among the candidates.")


def _held(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    for node, residents in zip(snapshot.nodes, snapshot.residents, strict=True):
        if mark := do_not_disrupt(node.source):
            yield node.name, Stay("do-not-disrupt", f"It has the annotation `{mark}`.")
        evicted = set(movable(snapshot, [node]))
        running = [pod for pod in residents if pod.state == "running"]
        for pod in running:
            # Karpenter heeds the mark on any pod, and cluster-autoscaler only on those that it would evict.
            if (mark := do_not_disrupt(pod.source)) and (pod in evicted or mark.startswith("karpenter.sh/")):
                yield node.name, Stay("do-not-disrupt", f"`{pod.name}` has the annotation `{mark}`.")
        if ownerless := [f"`{pod.name}`" for pod in running if pod in evicted and not pod.owners]:
            yield (
                node.name,
                Stay("ownerless pod", f"No controller would recreate {listed(ownerless, most=3)}."),
            )


def _immovable(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    covered = snapshot.derive(doubly_covered)
    for pod in filter(returns, movable(snapshot, snapshot.nodes)):
        assert pod.node
        if pod.name in covered:
            names = listed(f"`{name}`" for name in covered[pod.name])
            reason = f"`{pod.name}` cannot be evicted, since more than one budget covers it: {names}."
            yield pod.node, Stay("disruption budget", reason)
        elif reason := refusal(snapshot, pod):
            yield pod.node, Stay("successor refused", f"`{pod.name}` would not be replaced: {reason}.")


def _awaited(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    for pod in snapshot.pending:
        if pod.nominated:
            yield (
                pod.nominated,
                Stay("nominated pod", f"`{pod.name}` is nominated to it, and may be on its way."),
            )


def _disks(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    """A claim's data would go with the node, whether or not a pod is using it now."""
    hosts = {node.labels.get("kubernetes.io/hostname", node.name): node.name for node in snapshot.nodes}
    hosts |= {node.name: node.name for node in snapshot.nodes}
    pods = [pod for pod in snapshot.pods.values() if pod.volumes]
    scratch = {
        f"{pod.name}-{each.name}" for pod in pods for each in pod.source.spec.volumes if each.ephemeral
    }
    for key, claim in sorted(snapshot.volume_claims.items()):
        volume = snapshot.store.of(api.PersistentVolume).get(claim.spec.volume_name)
        required = volume and volume.spec.node_affinity and volume.spec.node_affinity.required
        if volume and required and key not in scratch:
            places = {_only_host(term, hosts) for term in required.node_selector_terms}
            if places == {""}:
                places = _reaching(snapshot, required)
            if len(places) == 1:
                yield (
                    min(places),
                    Stay("local volume", f"The local volume `{volume.key}` of `{key}` is on it."),
                )


def _reaching(snapshot: Snapshot, required: api.NodeSelector) -> set[str]:
    """For a driver with its own label for a node. A zone's disk outlives the zone's last node."""
    keys = {each.key for term in required.node_selector_terms for each in term.match_expressions}
    if any(key.endswith(("zone", "region")) for key in keys):
        return set()
    return {node.name for node in snapshot.nodes if selects_node(required, node.name, node.labels)}


def _only_host(term: api.NodeSelectorTerm, hosts: dict[str, str]) -> str:
    single = (
        each.values[0] for each in term.match_expressions if each.operator == "In" and len(each.values) == 1
    )
    return next((hosts[value] for value in single if value in hosts), "")


def _lent(snapshot: Snapshot) -> Iterator[tuple[str, Stay]]:
    """Devices that are allocated, and that the node's own pods would not give back by leaving."""
    stock = inventory(snapshot)
    for device in stock.devices:
        node = snapshot.node_by_name.get(device.node_name)
        for key in stock.holders.get(device.id, ()) if node else ():
            assert node
            users = {pod.source.metadata.name for pod in snapshot.residents[node.index] if key in pod.claims}
            reserved = snapshot.claims[key].status.reserved_for
            if not users or any(
                each.resource not in ("pods", "") or each.name not in users for each in reserved
            ):
                reason = f"Its device `{device.name}` is allocated to `{key}`, which its pods' going would not free."
                yield node.name, Stay("allocated device", reason)


def reasons_to_stay(snapshot: Snapshot, goal: Goal, search: Consolidator) -> dict[str, Stay]:
    """For the candidates that the best consolidation keeps. A trial that succeeds here makes it better still."""
    stays: dict[str, Stay] = {}
    tries, removed = _WORK_TO_EXPLAIN // (len(snapshot.nodes) + len(snapshot.pods) + 1), search.removed
    is_open, landings = goal.open_to(removed), Counter(search.best.seats.values() if search.best else ())
    for index in np.flatnonzero(goal.free & ~removed).tolist():
        node, more = snapshot.nodes[index], with_node(removed, index)
        if not is_open[index]:
            stays[node.name] = _over_allowance(goal, index, removed)
            continue
        stays[node.name] = _crowded(snapshot, node, landings[node.name], search.is_proved)
        with suppress(OutOfTimeError):
            if (tries := tries - 1) >= 0:
                trial = search.trial(more, search.best and search.best.seats, rounds=1)
                if trial.verdict == "feasible":
                    return reasons_to_stay(snapshot, goal, search)
                stays[node.name] = _stranding(trial, bool(removed.any()), search.is_proved)
    return stays


def _over_allowance(goal: Goal, node: int, removed: Mask) -> Stay:
    name, use, room = goal.exceeded(with_node(removed, node))[0]
    if name == LIMIT:
        return Stay("limit on nodes", f"The limit of {counted(room, 'node')} is reached.")
    own, others = use.item(node), int(use[removed].sum())
    reason = f"It would evict {counted(own, 'pod')} of the disruption budget `{name}`, which allows {room:,}"
    return Stay(
        "disruption budget", reason + (f", and the removed nodes evict {others:,}." if others else ".")
    )


def _crowded(snapshot: Snapshot, node: Node, landings: int, is_proved: bool) -> Stay:
    own = [pod for pod in movable(snapshot, [node]) if pod.state == "running"]
    parts = [f"runs {workloads_in_words(own)}"] * bool(own) + [f"takes {counted(landings, 'pod')}"] * bool(
        landings
    )
    verdict = "not every pod would have a place" if is_proved else "no place was found for every pod"
    return Stay(_cause(is_proved), f"It {listed(parts)}. " * bool(parts) + f"Without it, {verdict}.")


def _stranding(trial: Trial, are_others: bool, is_proved: bool) -> Stay:
    is_proved, stranded = is_proved or trial.verdict == "infeasible", trial.stranded
    state = State(trial.after).after(trial.plan.steps)
    names = listed((f"`{pod.name}`" for pod in stranded), most=3)
    opening = f"If it went{' too' * are_others}, {names} {'would have no place' if is_proved else 'found no place'}."
    why = why_not(obstacles_of(stranded[0], state)) if trial.after.nodes else "No node would be left."
    needs = needs_sentence(stranded[0], state, several=False)
    return Stay(
        _cause(is_proved),
        " ".join(filter(None, [opening, needs.replace("It", f"`{stranded[0].name}`", 1), why])),
    )


def _cause(is_proved: bool) -> str:
    return "no place for pods" if is_proved else "no place found"
