"""The trace's first pods, running spread over its nodes: the cluster that consolidation is measured on."""

import numpy as np
from msgspec.structs import replace

from podfit.cluster.cluster import from_store
from podfit.model import api
from podfit.rules.node_affinity import NodeAffinity
from tests.support.trace import trace_store

_RESOURCES = ("cpu", "memory", "nvidia.com/gpu", "pods")


def spread_trace(shared, first=4_000):
    return spread_out(from_store(trace_store(shared, first)))


def spread_out(cluster):
    """Each pod goes to the node that it leaves least allocated in cpu and memory, as kube-scheduler's default has it.

    Those with the fewest eligible nodes and the most GPUs go first, so that all but two find a place. Each has a
    controller of its own.
    """
    snapshot = cluster._snapshot
    whole = np.array([[node.allocatable.get(name, 0) for node in snapshot.nodes] for name in _RESOURCES])
    free, pods, affinity = whole.copy(), [], snapshot.derive(NodeAffinity)
    for pod in sorted(snapshot.pending, key=lambda pod: (affinity.matching(pod).sum(), -_gpus(pod))):
        left = free - np.array([[pod.profile.requests.get(name, 0)] for name in _RESOURCES])
        fits = (left >= 0).all(axis=0) & affinity.matching(pod)
        source = snapshot.store.of(api.Pod)[pod.name]
        owner = api.OwnerReference(kind="ReplicaSet", name=f"{source.metadata.name}-set", controller=True)
        source = replace(source, metadata=replace(source.metadata, owner_references=(owner,)))
        if fits.any():
            node = np.where(fits, (left[:2] / whole[:2]).sum(axis=0), -1).argmax()
            free[:, node] = left[:, node]
            source = replace(source, spec=replace(source.spec, node_name=snapshot.nodes[node].name))
        pods.append(source)
    return from_store(snapshot.store.put(pods))


def _gpus(pod):
    return pod.profile.requests.get("nvidia.com/gpu", 0)
