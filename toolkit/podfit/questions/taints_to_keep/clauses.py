"""What today's taints do, as clauses that any subset of them must meet to do the same."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from podfit.asking.eviction_times import Cause, Timetable, stays_on_device, stays_on_node
from podfit.asking.taint_subjects import requests, toleration_classes
from podfit.devices.needs import DeviceMatcher
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.moments import newest_moment
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.questions.taints_to_keep.search import Clause
from podfit.rules.census import Mask
from podfit.rules.filters import Filters
from podfit.rules.node_affinity import NodeAffinity
from podfit.workloads.family import template_of
from podfit.workloads.kinds import daemons_of
from podfit.workloads.templates import target_node

Tolerations = tuple[api.Toleration, ...]


def clauses_of(snapshot: Snapshot) -> set[Clause]:
    found = (*_on_nodes(snapshot), *_on_devices(snapshot), *_evictions(snapshot), *_daemons(snapshot))
    return {clause for clause in found if clause.one_of}


def _on_nodes(snapshot: Snapshot) -> Iterator[Clause]:
    """Yields the clauses that keep pods off tainted nodes.

    A node that a pod does not select is barred already, but a rule such as spread may still read its taints.
    """
    affinity, filters = snapshot.derive(NodeAffinity), snapshot.derive(Filters)
    tainted = np.array([bool(node.taints) for node in snapshot.nodes], dtype=np.bool_)
    selected: dict[Tolerations, Mask] = defaultdict(lambda: np.zeros_like(tainted))
    for pod, _ in snapshot.derive(toleration_classes):
        tick()
        selected[pod.profile.spec.tolerations] |= affinity.matching(pod) & tainted
        yield from (Clause(frozenset(taints)) for taints in filters.taints_read(pod))
    for tolerations, mask in selected.items():
        tick()
        for node in (snapshot.nodes[index] for index in np.flatnonzero(mask)):
            stays = stays_on_node(node.taints, tolerations)
            yield Clause(frozenset(barring(node.taints, tolerations)) or _soonest(stays))


def _on_devices(snapshot: Snapshot) -> Iterator[Clause]:
    matcher = snapshot.derive(DeviceMatcher)
    devices = [device for device in matcher.inventory.devices if device.taints]
    for request in snapshot.derive(requests) if devices else ():
        tick()
        for device in devices:
            if matcher.verdict(request.selection, device) is True:
                stays = stays_on_device(device.taints, request.tolerations)
                yield Clause(frozenset(barring(device.taints, request.tolerations)) or _soonest(stays))


def _soonest(stays: Mapping[Taint, int]) -> frozenset[Taint]:
    return frozenset(taint for taint, stay in stays.items() if stay == min(stays.values()))


def _evictions(snapshot: Snapshot) -> Iterator[Clause]:
    timetable, seen = Timetable(snapshot, newest_moment(snapshot)), set[Hashable]()
    for pod in snapshot.pods.values():
        if pod.state == "running" and (causes := timetable.causes(pod)):
            tick()
            if (key := (pod.node, pod.profile.spec.tolerations, *causes)) not in seen:
                seen.add(key)
                yield from _same_eviction(timetable, pod, snapshot.node_by_name.get(pod.node or ""), causes)


def _same_eviction(
    timetable: Timetable, pod: Pod, node: Node | None, causes: Sequence[Cause]
) -> Iterator[Clause]:
    """Yields the clauses that keep the time of a pod's eviction.

    A node's first taint starts a timer that later ones do not reset, so dropping it can also hasten things.
    """
    due = max(causes[0].due, 0)
    soonest = [cause for cause in causes if cause.due <= due]
    yield Clause(frozenset(cause.taint for cause in soonest))
    if node is None or not due:
        return
    timed = stays_on_node(node.taints, pod.profile.spec.tolerations)
    by_devices = frozenset(cause.taint for cause in soonest if cause.device)
    for size in range(len(timed)) if len({taint.time_added for taint in timed}) > 1 else ():
        for subset in combinations(timed, size):
            tick()
            then = min(
                (cause.due for cause in timetable.by_node(pod, replace(node, taints=subset))),
                default=math.inf,
            )
            if then != due:
                others = frozenset(timed).difference(subset)
                yield Clause(others | by_devices if then > due else others, frozenset(subset))


def _daemons(snapshot: Snapshot) -> Iterator[Clause]:
    """Yields the clauses that keep a DaemonSet's waiting pod deleted, which only a NoExecute taint does."""
    for pod in snapshot.pods.values() if daemons_of(snapshot.store) else ():
        if (
            pod.state == "ended"
            and pod.node is None
            and pod.is_daemon
            and (made := template_of(snapshot, pod))
        ):
            node = snapshot.node_by_name.get(target_node(pod.source.spec) or "")
            taints = barring(node.taints if node else (), made.spec.tolerations)
            yield Clause(frozenset(taint for taint in taints if taint.effect == "NoExecute"))
