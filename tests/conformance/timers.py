"""Seeded edits to pods whose eviction timers run, judged by the two taint eviction controllers."""

import random
import time

import podfit as pf
from podfit.edits.kubectl import plain
from tests.support import build
from tests.support.workloads import allocated

# The first notices a new taint only through an index that the last installs.
CONTROLLERS = ("taint-eviction-controller", "device-taint-eviction-controller", "node-lifecycle-controller")
SHORT, LONG = 6, 3600
LIMITS = (SHORT, SHORT, LONG, LONG, None)
KINDS = {
    "v1": ("Node", "Pod"),
    build.DRA: ("DeviceClass", "ResourceSlice", "ResourceClaim"),
    "resource.k8s.io/v1alpha3": ("DeviceTaintRule",),
}


def toleration(key, seconds):
    limit = {} if seconds is None else {"tolerationSeconds": seconds}
    return {"key": key, "operator": "Exists", "effect": "NoExecute", **limit}


def rule(name, key):
    return build.taint_rule(f"{name}-{key}", f"{key}:NoExecute", pool=name)


def create_case(plane, name, rng):
    """Creates a pod that tolerates the taints x and y, on its node or its device. Returns whether on its device."""
    tolerations, on_device = [toleration(key, rng.choice(LIMITS)) for key in "xy"], rng.random() < 0.3
    pod = build.pod(name, on=name, **({"claims": [name]} if on_device else {"tolerations": tolerations}))
    plane.create([build.node(name), pod])
    if on_device:
        claim = allocated(build.claim(name, build.exactly(tolerations=tolerations)), name, ["gpu-0"], [name])
        claim["status"]["allocation"]["devices"]["results"][0]["tolerations"] = tolerations
        claim["status"]["reservedFor"][0]["uid"] = plane.get(pod)["metadata"]["uid"]
        plane.create([build.resource_slice(name, 1), claim])
    return on_device


def edited(cluster, name, rng, on_device):
    if on_device:
        return rng.choice([cluster.apply(rule(name, "y")), cluster.delete(f"devicetaintrule/{name}-x")])
    if rng.random() < 0.6:
        return cluster.tolerate(f"default/{name}", "x:NoExecute", seconds=rng.choice(LIMITS))
    return cluster.untaint(name, "x") if rng.random() < 0.3 else cluster.taint(name, "y:NoExecute")


def carry_out(plane, name, snapshot):
    """Makes the real objects like podfit's edited ones."""
    pod, node = snapshot.pods[f"default/{name}"].source, snapshot.node_by_name[name].source
    plane.patch(build.pod(name), {"spec": {"tolerations": plain(pod.spec.tolerations)}})
    plane.patch(build.node(name), {"spec": {"taints": plain(node.spec.taints)}})


def evicted(plane):
    return {pod["metadata"]["name"] for pod in plane.list("Pod") if "deletionTimestamp" in pod["metadata"]}


def compare_batch(plane, seeds):
    plane.wipe()
    plane.create([build.device_class()])
    rngs = {f"seed-{seed}": random.Random(seed) for seed in seeds}
    on_device = {name: create_case(plane, name, rng) for name, rng in rngs.items()}

    def settle(sentinel, seconds):
        """Waits for the eviction of a pod that comes after all else."""
        tolerations = [toleration("x", seconds)]
        node = build.node(sentinel, taints=["x:NoExecute"])
        plane.create([node, build.pod(sentinel, on=sentinel, tolerations=tolerations)])
        manager.wait_for(lambda: sentinel in evicted(plane), "the sentinel's eviction")

    tainted = pf.from_objects(
        [o for api, kinds in KINDS.items() for kind in kinds for o in plane.list(kind, api)]
    )
    for name in rngs:
        tainted = tainted.apply(rule(name, "x")) if on_device[name] else tainted.taint(name, "x:NoExecute")
    before = after = pf.Cluster(tainted._snapshot, tainted._snapshot, tainted.changes[:0])
    for name, rng in rngs.items():
        after = edited(after, name, rng, on_device[name])
    times = dict(pf.evictions(after, timeout=120).pods.select("pod", "seconds").iter_rows())
    rules = {key for key in (obj.key for obj in after._snapshot.store) if key.endswith(("-x", "-y"))}
    with plane.controllers(CONTROLLERS) as manager:
        settle("started", 0)
        start = time.monotonic()
        for name in rngs:
            plane.create([rule(name, "x")]) if on_device[name] else carry_out(plane, name, before._snapshot)
        settle("armed", 1)
        for name in rngs:
            if not on_device[name]:
                carry_out(plane, name, after._snapshot)
            elif f"{name}-y" in rules:
                plane.create([rule(name, "y")])
            else:
                plane.delete(rule(name, "x"))
        is_in_time = time.monotonic() < start + SHORT - 2
        settle("done", SHORT + 2)
        gone = evicted(plane)
    for name in rngs:
        is_soon = times.get(f"default/{name}", LONG) < LONG / 2
        # On a busy machine a short timer can end before the edit that would have stopped it.
        if is_in_time or is_soon:
            yield (
                f"{'device' if on_device[name] else 'node'} ({'goes' if is_soon else 'stays'})",
                name,
                is_soon,
                name in gone,
            )


def compare(plane, seeds):
    """Yields what was compared, its subject, and whether podfit and the controllers evict the pod soon."""
    for first in range(0, len(seeds), 25):
        yield from compare_batch(plane, seeds[first : first + 25])
