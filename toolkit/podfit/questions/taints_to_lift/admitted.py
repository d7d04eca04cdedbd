"""What else a lifted taint lets in."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import polars as pl

from podfit.asking.taint_subjects import requests, visitors
from podfit.devices.needs import Catalog
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.rules.node_affinity import NodeAffinity
from podfit.views.frames.cluster import frame_of
from podfit.workloads.templates import target_node

_MOST_NAMES = 20


def admitted_frame(
    snapshot: Snapshot, lifted: Sequence[Taint], asked: Sequence[Pod], created: Sequence[Pod]
) -> pl.DataFrame:
    """Returns, for each taint, the workloads that it barred from a node or a device that is open to them without it."""
    gone, own = set(lifted), {pod.workload or pod.name for pod in asked}
    audience: list[list[str]] = []
    admitted: dict[Taint, set[int]] = defaultdict(set)

    def admit(bars: Sequence[Taint]) -> None:
        for taint in bars if gone.issuperset(bars) else ():
            admitted[taint].add(len(audience) - 1)

    nodes = [node for node in snapshot.nodes if not gone.isdisjoint(node.taints)]
    for pod, names in snapshot.derive(visitors) if nodes else ():
        audience.append(names)
        matching = snapshot.derive(NodeAffinity).matching(pod)
        for node in nodes:
            admit(pod.profile.barred_by(node.taints) if matching[node.index] else ())
    catalog = snapshot.derive(Catalog)
    devices = [device for device in catalog.inventory.devices if not gone.isdisjoint(device.taints)]
    for alternative, names in snapshot.derive(requests).items() if devices else ():
        audience.append([name for name in names if "/resourceclaimtemplate/" not in name])
        for device in devices:
            if catalog.verdict(alternative.selection, device) is True:
                admit(barring(device.taints, alternative.tolerations))

    @cache
    def others(groups: frozenset[int]) -> tuple[int, list[str]]:
        names = sorted({name for group in groups for name in audience[group]} - own)
        return len(names), [
            f"{name.partition('/')[0]}/{name.rpartition('/')[2]}" for name in names[:_MOST_NAMES]
        ]

    started = defaultdict(list)
    for pod in created:
        started[target_node(pod.source.spec)].append(pod)
    rows = (
        (
            taint.target,
            taint.spelling,
            *others(frozenset(admitted[taint])),
            [
                p.name
                for p in started[taint.target]
                if taint.origin == "node" and p.profile.barred_by([taint])
            ],
        )
        for taint in lifted
    )
    return frame_of(rows, target=str, taint=str, count=int, others=list[str], daemon_pods=list[str])
