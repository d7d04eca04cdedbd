"""Seeded small clusters whose pods run under controllers, so that losing a node or a device displaces them."""

from itertools import cycle
from random import Random

from msgspec.structs import replace

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.devices.needs import capacity_drawn
from podfit.model import api
from podfit.model.selectors import only_node
from podfit.rules.filters import Filters
from podfit.rules.state import State
from tests.support import build, workloads
from tests.support.build import HOST, ZONE
from tests.support.groups import with_random_groups
from tests.support.random_clusters import ALL, DEVICES, TOPOLOGY, random_cluster

_MIXES = (
    {"alternatives", "spread"},
    {"alternatives", "spread", "device-taints"},
    TOPOLOGY,
    {"spread", "taints"},
    DEVICES,
    {"nominations", "resources", "anti-affinity"},
    {"volumes", "spread"},
    ALL,
)
LOST = "podfit/lost"


def running_cluster(seed, nodes=(3, 4), *, grouped=False):
    """Even seeds have pools of equal nodes with device alternatives and spread. Odd ones mix every rule."""
    random = Random(seed)
    if seed % 2:
        mix = _MIXES[seed // 2 % len(_MIXES)]
        objects = random_cluster(seed, features=mix, nodes=nodes, pending=(2, 4), release="newest")
    else:
        objects = _pools(random, random.randint(*nodes))
    objects = [_controlled(random, each) if each["kind"] == "Pod" else each for each in objects]
    if random.random() < 0.2:
        objects.append(workloads.budget("web", maxUnavailable=random.choice([0, 1, 1, 2])))
    if grouped:
        daemons = [
            o for o in objects if o["metadata"].get("ownerReferences", [{}])[0].get("kind") == "DaemonSet"
        ]
        objects = with_random_groups([o for o in objects if o not in daemons], seed, restarting=0.7)
        return running(pf.from_objects([*objects, *daemons]), random, waiting=0.15)
    return running(pf.from_objects(objects), random)


def grouped_cluster(seed, nodes=(3, 4)):
    """The same with groups, restarting or not, some of whose members still wait."""
    return running_cluster(seed, nodes, grouped=True)


def running(cluster, random, waiting=0):
    """Binds the pending pods that fit, round the nodes. Nominees keep waiting, and so does a share of the others."""
    snapshot = cluster._snapshot
    filters, state, changed = snapshot.derive(Filters), State(snapshot), []
    nodes = cycle(random.sample(snapshot.nodes, len(snapshot.nodes)))
    for pod in snapshot.pending:
        if (
            pod.nominated
            or filters.devices.matcher.backed_requests(pod)
            or (waiting and random.random() < waiting)
        ):
            continue
        if step := next(filter(None, (filters.admit(pod, next(nodes), state) for _ in snapshot.nodes)), None):
            state.take(step)
            changed.append(replace(pod.source, spec=replace(pod.source.spec, node_name=step.node.name)))
    for key, (node, picks) in state.ledger.allocations.items():
        users = tuple(
            api.Consumer(s.pod.source.metadata.name, "pods") for s in state.steps if key in s.pod.claims
        )
        where = only_node(snapshot.nodes[node].name) if any(pick.device.node_name for pick in picks) else None
        allocation = api.Allocation(api.AllocatedDevices(tuple(map(_allocated, picks))), where)
        changed.append(replace(snapshot.claims[key], status=api.ResourceClaimStatus(allocation, users)))
    return from_store(snapshot.store.put(changed))


def _allocated(pick):
    _, choice, device = pick
    drawn = {stock.name: f"{amount}m" for stock, amount in capacity_drawn(choice.selection, device) or ()}
    return api.AllocatedDevice(
        choice.name, device.driver, device.pool, device.name, choice.admin, choice.tolerations, drawn or None
    )


def _controlled(random, pod):
    roll = random.random()
    if roll < 0.06:
        pod["spec"]["tolerations"] = [{"key": LOST, "operator": "Exists"}]
    elif roll < 0.1:
        brief = {"key": LOST, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}
        pod["spec"]["tolerations"] = [brief]
    elif roll < 0.12:
        pod = workloads.with_metadata(pod, annotations={"karpenter.sh/do-not-disrupt": "true"})
    elif roll < 0.15:
        return pod
    kind = "DaemonSet" if roll > 0.95 and "nodeName" in pod["spec"] else "ReplicaSet"
    return workloads.owned(pod, kind, f"{pod['metadata']['name']}-set")


def _pools(random, count):
    shapes = [
        (random.choice([2, 3, 4]), random.choice([["H100"], ["H100", "H100"], ["L4", "L4"], []]))
        for _ in "ab"
    ]
    choices = {"fast": build.need(1, "H100"), "slow": build.need(random.choice([1, 2]), "L4")}
    objects = [build.device_class(), build.claim_template("gpu", build.first_available(**choices))]
    zones = random.choice(["a", "ab", "ab", "abc", "aab"])
    for number in range(count):
        cpu, models = shapes[random.random() < 0.3]
        objects.append(build.node(f"n{number}", cpu, zone=zones[number % len(zones)]))
        if models:
            objects.append(
                build.resource_slice(
                    f"n{number}", [build.device(f"gpu-{i}", m) for i, m in enumerate(models)]
                )
            )
    spread = build.spread("web", random.choice([ZONE, ZONE, HOST]))
    spread |= random.choice([{}, {}, {"nodeTaintsPolicy": "Honor"}, {"minDomains": 2}])
    bond = {
        random.choice(["podAffinity", "podAntiAffinity"]): build.pod_term(
            random.choice(["web", "train"]), ZONE
        )
    }
    apps = {
        "web": {"topologySpreadConstraints": [spread]} if random.random() < 0.8 else {},
        "train": {"templates": ["gpu"], **({"affinity": bond} if random.random() < 0.25 else {})},
    }
    for app, spec in apps.items():
        cpu = random.choice([1, 1, 1, 2])
        replicas = random.randint(1, count - 1 if app == "web" else count // 2)
        objects += [build.pod(f"{app}-{n}", cpu, labels={"app": app}, **spec) for n in range(replicas)]
    return objects
