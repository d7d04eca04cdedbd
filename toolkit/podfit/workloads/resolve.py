"""From the objects of the input to the pods and claims that the scheduler would see."""

import dataclasses
from collections.abc import Container

from podfit.model import api
from podfit.model.snapshot import Node, Snapshot, nodes_of
from podfit.model.store import Store
from podfit.workloads.admission import ADMISSION_KINDS
from podfit.workloads.caveats.input import gaps_in
from podfit.workloads.pod_states import Memo, PodResolver
from podfit.workloads.schedulers import configured_pods


def resolve(
    store: Store, previous: Snapshot | None = None, *, present: Container[str] | None = None
) -> Snapshot:
    """Admits the pods, gives each its state, and makes the replicas and the claims that are lacking.

    `previous` only saves time: its nodes, pods and profiles are reused where their sources are the same. If the
    `present` pods are given, a queued job may start without any of its others, which pay one by one.
    """
    nodes = _nodes(store, previous) if previous else nodes_of(store)
    same_policies = previous and all(previous.store.of(kind) is store.of(kind) for kind in ADMISSION_KINDS)
    found = PodResolver(
        store, nodes, previous.derive(_memo) if previous and same_policies else Memo(), present
    )
    snapshot = Snapshot(store, nodes, found.pods, found.devices.claims, found.volumes.claims)
    snapshot = dataclasses.replace(snapshot, pods=configured_pods(snapshot))
    snapshot = dataclasses.replace(snapshot, gaps=(*store.gaps, *found.gaps, *gaps_in(snapshot)))
    vars(snapshot.derive(_memo)).update(vars(found.memo))
    return snapshot


def _memo(_: Snapshot) -> Memo:
    """Returns an empty memo for `resolve` to fill, so an unpickled snapshot has nothing to reuse."""
    return Memo()


def _nodes(store: Store, previous: Snapshot) -> tuple[Node, ...]:
    is_same = store.of(api.Node) is previous.store.of(api.Node)
    return previous.nodes if is_same else nodes_of(store, previous.node_by_name)
