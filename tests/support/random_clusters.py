"""Seeded synthetic clusters that mix the scheduler's rules, tight enough that yes and no are both common."""

import json
from random import Random

from tests.support.generator import claims, nodes_and_pods, slices, topology, volumes
from tests.support.generator.draft import Draft

NODE_RULES = frozenset({"resources", "selectors", "taints", "ports", "nominations"})
TOPOLOGY = frozenset({"affinity", "anti-affinity", "spread"})
DEVICES = frozenset(
    {
        *("devices", "alternatives", "device-taints", "constraints", "all", "shared-claims", "admin-access"),
        *("spanning-pools", "stale-pools", "partitions", "capacity", "extended-resources"),
    }
)
ALL = NODE_RULES | TOPOLOGY | DEVICES | {"volumes"}
_REJECT_LATE = {"device-taints", "constraints"}


def random_cluster(seed, *, features=ALL, nodes=(3, 6), pending=(3, 6), release="1.34"):
    """Manifests as a user would write them. The bounds are inclusive.

    Up to three `features` are used together. Of more, each cluster draws a few: all at once let nothing fit.
    Any feature of DEVICES brings plain devices with it. With `release="1.34"` that API server accepts the
    manifests and that scheduler treats them as the newest does; "newest" adds the cases where it does not.
    """
    features = {features} if isinstance(features, str) else set(features)
    if features - ALL or release not in ("1.34", "newest"):
        raise ValueError(f"unknown features {sorted(features - ALL)} or release {release!r}")
    random = Random(seed)
    active = _draw_features(random, features)
    if release == "1.34" and "partitions" in active and active & _REJECT_LATE:
        # 1.34 does not give back the counters of a device that a taint or a constraint then rejects.
        active = active - random.choice([{"partitions"}, _REJECT_LATE])
    draft = Draft(random, active | ({"devices"} if active & DEVICES else set()), release == "newest")

    nodes_and_pods.add_nodes(draft, random.randint(*nodes))
    nodes_and_pods.add_running_pods(draft)
    if draft.has("devices"):
        slices.add_devices(draft)
        claims.add_allocations(draft)
    if draft.has("volumes"):
        volumes.add_storage(draft)
    for pod in draft.running:
        topology.shape_running(draft, pod)
    for number in range(random.randint(*pending)):
        draft.pending.append(_pending_pod(draft, f"p{number}"))
    if draft.has("nominations"):
        nodes_and_pods.nominate(draft)
    # The round trip leaves no dict shared between manifests, so a test may edit any of them.
    return json.loads(json.dumps([*draft.nodes, *draft.others, *draft.running, *draft.pending]))


def pending_pods(objects):
    """The manifests of the pods that wait for a node, by `namespace/name`."""
    return {
        f"{o['metadata'].get('namespace', 'default')}/{o['metadata']['name']}": o
        for o in objects
        if o["kind"] == "Pod" and not o["spec"].get("nodeName")
    }


def _draw_features(random, features):
    if len(features) <= 3:
        return features
    groups = [group for group in (sorted(features - DEVICES), sorted(features & DEVICES)) if group]
    chosen = random.choice([groups[:1], groups[-1:], groups])
    most = 5 if len(chosen) == 1 else 3
    return {
        name for group in chosen for name in random.sample(group, min(len(group), random.randint(2, most)))
    }


def _pending_pod(draft, name):
    if draft.pending and draft.chance(0.35):
        twin = draft.pick(*draft.pending)
        return twin | {"metadata": twin["metadata"] | {"name": name}}
    pod = nodes_and_pods.pending_pod(draft, name)
    topology.shape_pending(draft, pod)
    if draft.has("volumes", 0.75):
        volumes.mount(draft, pod)
    if draft.has("devices", 0.85):
        claims.ask_for_devices(draft, pod)
    return pod
