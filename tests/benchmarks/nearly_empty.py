"""Seeded clusters like `hard/nearly-empty.json.gz`: ample room, few GPUs, and small workloads with many rules.

The ReplicaSets `default/w0` and on have up to three pods. Each runs on a random node that admitted it.
"""

from random import Random

import podfit as pf
from podfit.cluster.cluster import from_store, snapshot_of
from podfit.rules.filters import Filters
from podfit.rules.state import State
from tests.support import build

_MODELS = ("h100", "a100", "l4")


def nearly_empty(seed, nodes=18, workloads=12):
    """Returns the cluster. A pod that no node admitted is left pending."""
    random = Random(seed)
    objects = [
        build.device_class(),
        build.workload("d0", cpu="700m", kind="DaemonSet"),
        build.workload(
            "d1",
            cpu="300m",
            kind="DaemonSet",
            tolerations=[{"operator": "Exists"}],
            nodeSelector={"pool": "a"},
        ),
    ]
    for number in range(nodes):
        objects += _node(f"n{number}", random)
    for number in range(workloads):
        objects += _workload(number, random)
    cluster = pf.from_objects(objects)
    snapshot = snapshot_of(cluster)
    filters, state = snapshot.derive(Filters), State(snapshot)
    for pod in snapshot.pending:
        steps = (filters.admit(pod, node, state) for node in random.sample(snapshot.nodes, nodes))
        if step := next(filter(None, steps), None):
            state.take(step)
    devices = {
        pod.name: [(claim, request.name, device.id) for claim, request, device in picks]
        for pod, _, picks in state.steps
        if picks
    }
    bound = cluster.bind({pod.name: node.name for pod, node, _ in state.steps}, devices=devices)
    return from_store(snapshot_of(bound).store)


def _node(name, random):
    zone, cores = random.randrange(2), random.choice((4, 8, 16))
    labels = {"rack": f"r{zone}{random.randrange(2)}", "pool": random.choice("ab")}
    taints = ["dedicated=ml:NoSchedule"] * (random.random() < 0.2)
    yield build.node(name, cores, f"{cores * random.choice((2_000, 4_000))}Mi", f"z{zone}", labels, taints)
    if random.random() < 0.3:
        model = random.choice(_MODELS)
        devices = [
            build.device(f"gpu-{n}", model, ["bad:NoSchedule"] * (random.random() < 0.2))
            for n in range(random.choice((2, 4, 4)))
        ]
        yield build.resource_slice(name, devices)


def _workload(number, random):
    name, spec, affinity = f"w{number}", {}, {}
    keys, other = (build.HOST, build.ZONE), f"w{random.randrange(number + 1)}"
    if random.random() < 0.45:
        models = random.sample(_MODELS, random.choice((1, 1, 2)))
        needs = {f"alt{n}": build.need(random.choice((1, 1, 2)), model) for n, model in enumerate(models)}
        yield build.claim_template(name, build.first_available(**needs))
        spec["templates"] = [name]
    if random.random() < 0.3:
        spec["nodeSelector"] = {"pool": "a"}
    if random.random() < 0.15:
        spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}]
    if random.random() < 0.45:
        policy = random.choice(("Honor", "Ignore"))
        spread = build.spread(name, random.choice(keys), random.choice((1, 1, 2)), nodeTaintsPolicy=policy)
        spec["topologySpreadConstraints"] = [spread]
    if random.random() < 0.3:
        affinity["podAntiAffinity"] = build.pod_term(random.choice((name, other)), random.choice(keys))
    if random.random() < 0.2:
        affinity["podAffinity"] = build.pod_term(other, random.choice((*keys, "rack")))
    cpu, memory = random.choice((750, 1_000, 1_500, 2_000, 3_000)), random.choice((512, 3_000, 6_000))
    yield build.workload(
        name, random.randint(0, 3), f"{cpu}m", "ReplicaSet", memory=f"{memory}Mi", affinity=affinity, **spec
    )
