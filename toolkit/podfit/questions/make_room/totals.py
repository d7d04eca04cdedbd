"""A quick proof that moving pods cannot help: moves only shift room, and there is too little in all."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from podfit.devices.needs import DeviceMatcher
from podfit.edits.displace import after_evicting, movable
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State


def moves_cannot_help(snapshot: Snapshot, waiting: Sequence[Pod]) -> bool:
    """Says whether no pod can move, or the waiting pods ask for more of a resource than all moves could leave."""
    pods = [pod for pod in movable(snapshot, snapshot.nodes) if pod.owners and pod.state == "running"]
    if not pods:
        return True
    # Most clusters pass this first test, which spares them the eviction of every pod.
    if not _is_short(snapshot, waiting, _open_to(snapshot, waiting), Counter()):
        return False
    after = after_evicting(snapshot, pods)
    names = [pod.name for pod in (*waiting, *pods) if pod.name in after.pods]
    nodes = _open_to(after, [after.pods[name] for name in names])
    # A successor may need less than its pod holds, as after a resize.
    saved = Counter[str]()
    for pod in pods:
        needs = after.pods[pod.name].profile.tested_requests if pod.name in after.pods else {}
        saved += Counter(pod.profile.requests) - Counter(needs)
    return _is_short(snapshot, waiting, nodes, saved)


def _open_to(snapshot: Snapshot, pods: Iterable[Pod]) -> list[Node]:
    filters, state = snapshot.derive(Filters), State(snapshot)
    is_open = np.zeros(len(snapshot.nodes), dtype=np.bool_)
    for pod in {filters.class_of(pod): pod for pod in pods}.values():
        tick()
        is_open |= filters.eligible(pod, state)
    return [node for node in snapshot.nodes if is_open[node.index]]


def _is_short(snapshot: Snapshot, waiting: Sequence[Pod], nodes: Sequence[Node], saved: Counter[str]) -> bool:
    asked, matcher = Counter[str](), snapshot.derive(DeviceMatcher)
    for pod in waiting:
        asked.update(pod.profile.tested_requests)

    def free(resource: str, node: Node) -> int:
        held = sum(pod.profile.requests.get(resource, 0) for pod in snapshot.residents[node.index])
        return max(0, node.allocatable.get(resource, 0) - held)

    return any(
        amount > saved[resource] + sum(free(resource, node) for node in nodes)
        for resource, amount in asked.items()
        if not any(matcher.backs(resource, node) for node in nodes)
    )
