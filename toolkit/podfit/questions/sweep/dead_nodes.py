"""A node that fails stays in the API until someone deletes it, and counts as an empty domain in a spread."""

from typing import NamedTuple

from podfit.edits.displace import evict, movable
from podfit.edits.tainting import with_taints
from podfit.model import api
from podfit.model.clock import seconds_left
from podfit.model.snapshot import Snapshot
from podfit.solve.displacement.oracle import place_most
from podfit.workloads.resolve import resolve

_UNREACHABLE = [api.Taint("node.kubernetes.io/unreachable", effect) for effect in ("NoSchedule", "NoExecute")]
_ROUNDS = 2


class Shortfall(NamedTuple):
    pods: int
    is_proved: bool


def shortfall(before: Snapshot, removed: Snapshot) -> Shortfall:
    """Returns how many fewer pods have a place while the nodes that `removed` lacks are dead but still there."""
    pods = [pod for pod in removed.pending if not pod.is_daemon]
    if not any(pod.profile.spread for pod in pods):
        return Shortfall(0, is_proved=True)
    nodes = [node for node in before.nodes if node.name not in removed.node_by_name]
    store = with_taints(evict(before, movable(before, nodes)), (node.name for node in nodes), _UNREACHABLE)
    dead = place_most(resolve(store, before), [], ahead=pods, rounds=_ROUNDS)
    if len(dead.plan.placed) == len(pods):
        return Shortfall(0, is_proved=True)
    deleted = place_most(removed, [], ahead=pods, rounds=_ROUNDS)
    if not (deleted.optimal or seconds_left()):
        return Shortfall(len(pods) - len(dead.plan.placed), is_proved=False)
    return Shortfall(max(0, len(deleted.plan.placed) - len(dead.plan.placed)), dead.optimal)
