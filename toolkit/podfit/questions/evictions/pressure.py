"""The nodes whose kubelet is short of memory, disk or process IDs, and so evicts pods by itself."""

from collections.abc import Sequence
from typing import NamedTuple

from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import listed, quoted, verb
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.admission import SYSTEM_PRIORITIES

_CONDITIONS = {"DiskPressure": "disk", "MemoryPressure": "memory", "PIDPressure": "PID"}


class Pressure(NamedTuple):
    sentence: str
    caveat: Caveat


def exposed(snapshot: Snapshot) -> list[Pod]:
    """Returns the running pods that a kubelet under pressure may evict. It spares static and critical pods."""
    critical = min(SYSTEM_PRIORITIES.values())
    return [
        pod
        for node in filter(_shortages, snapshot.nodes)
        for pod in snapshot.residents[node.index]
        if pod.state == "running" and not pod.is_mirror and pod.profile.priority < critical
    ]


def pressure_on(snapshot: Snapshot, pods: Sequence[Pod]) -> Pressure:
    """Words the risk to some exposed pods. Which of them go depends on their usage, which no dump has."""
    nodes = list(dict.fromkeys(snapshot.node_by_name[pod.node or ""] for pod in pods))
    names = quoted((node.name for node in nodes), most=3)
    resources = listed(sorted({resource for node in nodes for resource in _shortages(node)}), joiner="or")
    sentence = (
        f"{names} {verb(len(nodes), 'is', 'are')} under {resources} pressure, so the kubelet may evict "
        f"{workloads_in_words(pods)}."
    )
    text = (
        f"Under {resources} pressure the kubelet evicts pods from {names} until it ends, whatever their tolerations "
        "and disruption budgets. Which pods go depends on their usage and priority, so they are not listed."
    )
    return Pressure(sentence, Caveat("node-pressure", text, Weight.DISRUPTION))


def _shortages(node: Node) -> list[str]:
    conditions = {each.type for each in node.source.status.conditions if each.status == "True"}
    taints = {taint.key for taint in node.taints}
    return [
        resource
        for condition, resource in _CONDITIONS.items()
        if condition in conditions or f"node.kubernetes.io/{resource.lower()}-pressure" in taints
    ]
