"""Seeded clusters like `hard/uneven-200.json.gz`: no two nodes alike, 300 shapes of pod, and three zones.

Every fifth node has 8 GPUs. Of the ReplicaSets `default/w0` and on, every seventh keeps off its own nodes, every
tenth spreads over the zones, and every fifteenth needs GPUs. Each pod runs on a random node that had room for it.
"""

from random import Random

import numpy as np

from tests.benchmarks.instances import EXTENDED, Instance, Machine, Task
from tests.support import build

ZONES = 3


def uneven(nodes, seed=0, *, full=0.88, shapes=300):
    """Returns the manifests, for `pf.from_objects`. `full` is the share of the cpu that is in use."""
    instance, templates = _filled(nodes, seed, full, shapes)
    objects = [
        build.node(
            name,
            f"{cpu}m",
            f"{memory}Mi",
            zone,
            {"pool": "gpu" if gpus else "cpu"},
            extra={EXTENDED: str(gpus)},
        )
        for name, (cpu, memory, gpus), _, zone, _ in instance.machines
    ]
    replicas = dict.fromkeys((template.app for template in templates), 0)
    for task in instance.tasks:
        replicas[task.app] += 1
        pod = build.pod(task.name, on=task.on, labels={"app": task.app}, **_spec(task))
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": task.app, "uid": task.app}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        objects.append(pod | {"status": {"phase": "Running"}})
    return objects + [
        build.workload(t.app, replicas[t.app], kind="ReplicaSet", **_spec(t)) for t in templates
    ]


def uneven_instance(nodes, seed=0, *, full=0.88, shapes=300):
    """Returns the same cluster as an `Instance`, for peers and for validating plans."""
    return _filled(nodes, seed, full, shapes)[0]


def _spec(task):
    cpu, memory, gpus = task.needs
    spec = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", "extra": {EXTENDED: str(gpus)} if gpus else None}
    if task.avoids:
        spec["affinity"] = {"podAntiAffinity": build.pod_term(task.app)}
    if task.spreads:
        spec["topologySpreadConstraints"] = [build.spread(task.app, nodeTaintsPolicy="Honor")]
    return spec


def _machine(number, random):
    gpus = 8 * (number % 5 == 0)
    cores = 96 if gpus else random.choice((16, 32, 64))
    room = (
        cores * 1_000 - random.randrange(80, 400, 10),
        cores * 4_000 - random.randrange(1_000, 3_000),
        gpus,
    )
    return Machine(f"n{number}", room, zone=f"z{number % ZONES}")


def _template(number, random):
    app, gpus = f"w{number}", random.choice((1, 1, 2, 4)) if number % 15 == 14 else 0
    cpu = gpus * random.randrange(4_000, 8_500, 500) or random.randrange(500, 6_000, 50)
    needs = (cpu, int(cpu * random.uniform(1.5, 5.5)), gpus)
    return Task(app, needs, (), app, frozenset([app] if number % 7 == 1 else ()), number % 10 == 2)


def _filled(nodes, seed, full, shapes):
    random = Random(seed)
    machines = [_machine(number, random) for number in range(nodes)]
    templates = [_template(number, random) for number in range(shapes)]
    room, zones = np.array([machine.room for machine in machines]), np.arange(nodes) % ZONES
    hosted, left, tasks = np.zeros((shapes, nodes), dtype=int), full * room[:, 0].sum(), []
    # The draws are limited, since nothing more may fit before the cluster is that full.
    for _ in range(nodes * 100):
        shape = random.randrange(shapes)
        template, counts = templates[shape], hosted[shape]
        is_open = (room >= template.needs).all(axis=1)
        if template.avoids:
            is_open &= counts == 0
        if template.spreads:
            in_zone = np.bincount(zones, counts)
            is_open &= in_zone[zones] == in_zone.min()
        if is_open.any():
            node = random.choice(np.flatnonzero(is_open))
            room[node] -= template.needs
            counts[node] += 1
            tasks.append(template._replace(name=f"{template.app}-{counts.sum()}", on=machines[node].name))
            if (left := left - template.needs[0]) <= 0:
                break
    return Instance(machines, tasks), templates
