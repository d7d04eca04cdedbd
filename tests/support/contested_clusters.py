"""Seeded clusters in which the scheduler has a real choice: of a node by its scores, or of victims."""

import json
from random import Random

from tests.support import build as b
from tests.support.generator.draft import RACK, expression

APPS = ("web", "db", "cache")
SOFT_TAINTS = ("spot=1:PreferNoSchedule", "old:PreferNoSchedule", "candidate=2:PreferNoSchedule")
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
PLUGIN_GPU = "example.com/gpu"
PRIORITIES = (-5, 0, 10, 20, 100)


def scored_cluster(seed, pending=12):
    """A roomy cluster, and the pods that arrive in it one by one, each with the objects that it needs."""
    random = Random(seed)
    nodes = [_node(random, f"n{number}") for number in range(random.randint(4, 9))]
    names = [node["metadata"]["name"] for node in nodes]
    objects = [*nodes, b.manifest("Namespace", "team", labels={"team": "ml"}), b.device_class()]
    for name in random.sample(names, 3):
        models = random.choice([("H100",), ("A100",), ("H100", "A100")])
        objects.append(
            b.resource_slice(name, [b.device(f"gpu-{i}", random.choice(models)) for i in range(4)])
        )
    objects += [b.workload("web", 0, kind="ReplicaSet"), b.workload("db", 0, kind="StatefulSet")]
    ports = [{"port": 80}]
    objects.append(b.manifest("Service", "gold", namespace="default", spec=_service({"tier": "gold"}, ports)))
    for number in range(random.randint(5, 25)):
        pod = _soft_pod(random, f"r{number}")
        pod["spec"]["nodeName"] = random.choice(names)
        if random.random() < 0.1:
            pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        objects.append(pod)
    arrivals = [_arrival(random, f"p{number}") for number in range(pending)]
    return json.loads(json.dumps([objects, arrivals]))


def _service(selector, ports):
    return {"selector": selector, "ports": ports, "clusterIP": "None"}


def _node(random, name):
    labels = {RACK: random.choice("xyz")} if random.random() < 0.8 else {}
    return b.node(
        name,
        cpu=random.choice(["3900m", 8, 16, 32]),
        memory=random.choice(["15Gi", "32Gi", "61000Mi", "128Gi"]),
        zone=random.choice("abc") if random.random() < 0.9 else None,
        labels=labels | {"disk": random.choice(["ssd", "hdd"])},
        taints=random.sample(SOFT_TAINTS, random.choice([0, 0, 0, 1, 1, 2, 3]))
        + ["busy:NoSchedule"] * (random.random() < 0.12),
        extra={PLUGIN_GPU: random.choice("48")} if random.random() < 0.6 else {},
    )


def _container(random, name, **rest):
    amounts = {"cpu": ["0", "50m", "250m", "1", "1500m"], "memory": ["0", "100Mi", "1Gi", "3Gi", "6Gi"]}
    asked = {resource: random.choice(sizes) for resource, sizes in amounts.items() if random.random() < 0.75}
    resources = {random.choice(["requests", "requests", "limits"]): asked}
    return {"name": name, "image": "app", "resources": resources, **rest}


def _sizes(random):
    spec = {"containers": [_container(random, f"c{number}") for number in range(random.choice([1, 1, 2]))]}
    if random.random() < 0.2:
        spec["initContainers"] = [
            _container(random, "init", **random.choice([{}, {"restartPolicy": "Always"}]))
        ]
    elif random.random() < 0.15:
        spec["resources"] = {
            random.choice(["requests", "limits"]): random.choice([{"cpu": 3}, {"memory": "12Gi"}])
        }
    if random.random() < 0.2:
        spec["containers"][0]["resources"].setdefault("limits", {})[PLUGIN_GPU] = "1"
    return spec


def _pod_term(random):
    term = {
        "labelSelector": {"matchLabels": {"app": random.choice(APPS)}},
        "topologyKey": random.choice([b.HOST, b.ZONE, RACK]),
    }
    return term | random.choice([{}, {}, {}, {"namespaceSelector": {}}, {"matchLabelKeys": ["tier"]}])


def _soft_pod(random, name):
    app, namespace = random.choice(APPS), random.choice(["default"] * 5 + ["team"])
    pod = b.pod(name, labels={"app": app, "tier": random.choice(["gold", "bronze"])}, namespace=namespace)
    affinity = {}
    for kind in ("podAffinity", "podAntiAffinity"):
        if random.random() < 0.15:
            terms = [
                {"weight": random.choice([1, 2, 30, 100]), "podAffinityTerm": _pod_term(random)} for _ in "ab"
            ]
            affinity[kind] = {PREFERRED: terms[: random.randint(1, 2)]}
    if random.random() < 0.12:
        affinity.setdefault("podAffinity", {}).update(b.pod_term(random.choice(APPS), b.ZONE))
    pod["spec"] = _sizes(random) | {"affinity": affinity}
    kind = {"web": "ReplicaSet", "db": "StatefulSet"}.get(app)
    if kind and namespace == "default":
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
    return pod


def _arrival(random, name):
    pod = _soft_pod(random, name)
    spec, namespace = pod["spec"], pod["metadata"]["namespace"]
    if random.random() < 0.35:
        wishes = [
            expression("disk", "In", "ssd"),
            expression(b.ZONE, "NotIn", "a"),
            expression(RACK, "Exists"),
        ]
        terms = [{"weight": random.randint(1, 100), "preference": {"matchExpressions": [w]}} for w in wishes]
        spec["affinity"]["nodeAffinity"] = {PREFERRED: random.sample(terms, random.randint(1, 3))}
    if random.random() < 0.15:
        spec["nodeSelector"] = {"disk": random.choice(["ssd", "hdd"])}
    if random.random() < 0.4:
        effect = random.choice(["", "PreferNoSchedule", "NoSchedule"])
        spec["tolerations"] = [
            {"key": random.choice(["spot", "old"]), "operator": "Exists", "effect": effect}
        ]
    if random.random() < 0.4:
        keys = random.sample([b.HOST, b.ZONE, RACK], random.randint(1, 2))
        spec["topologySpreadConstraints"] = [_spread(random, key) for key in keys]
    if random.random() > 0.12:
        return [pod]
    spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    request = b.first_available(hopper=b.need(1, "H100"), ampere=b.need(1, "A100"))
    return [b.claim(name, request, namespace=namespace), pod]


def _spread(random, key):
    return b.spread(
        random.choice(APPS),
        key,
        random.choice([1, 1, 2, 4]),
        whenUnsatisfiable=random.choice(["ScheduleAnyway"] * 4 + ["DoNotSchedule"]),
        nodeAffinityPolicy=random.choice(["Honor", "Ignore"]),
        nodeTaintsPolicy=random.choice(["Honor", "Ignore"]),
        **random.choice([{}, {}, {"matchLabelKeys": ["tier"]}]),
    )


def priority_classes():
    return [
        b.manifest(
            "PriorityClass", f"{name}{value}", "scheduling.k8s.io/v1", value=value, preemptionPolicy=policy
        )
        for value in PRIORITIES
        for name, policy in (("eager", "PreemptLowerPriority"), ("patient", "Never"))
    ]


def full_cluster(seed):
    """Full nodes, and one or two pods that may preempt. Clusters of different seeds can share a control plane.

    No two pods start at the same time, so the scheduler has no tie to break.
    """
    random, name = Random(seed), f"case{seed}"
    nodes = [
        b.node(f"{name}-n{i}", 6, zone=f"{name}-{i % 2}", labels={"case": name}, extra={PLUGIN_GPU: "2"})
        for i in range(random.randint(2, 4))
    ]
    minutes, running = random.sample(range(60), 60), []
    for node in nodes:
        free, gpus = 6, 2
        while free:
            cpu, gpu = random.randint(1, min(free, 3)), int(gpus and random.random() < 0.3)
            free, gpus = free - cpu, gpus - gpu
            pod = _ranked_pod(random, f"r{len(running)}", name, cpu, random.choice(PRIORITIES[:-1]), gpu)
            pod["spec"]["nodeName"] = node["metadata"]["name"]
            pod["status"] = {"phase": "Running", "startTime": f"2026-01-01T00:{minutes.pop():02}:00Z"}
            running.append(pod)
    ranks = sorted(random.choices(PRIORITIES[2:], k=random.choice([1, 1, 2])), reverse=True)
    arrivals = [_preemptor(random, f"p{number}", name, rank) for number, rank in enumerate(ranks)]
    # Nothing here keeps a budget's status up to date after the first preemption.
    budgets = [
        _budget(random, app, name, running) for app in APPS if len(ranks) == 1 and random.random() < 0.5
    ]
    objects = [b.manifest("Namespace", name), *nodes, *running, *budgets]
    objects += _gpu_claims(random, name, running, arrivals[0]) if random.random() < 0.15 else []
    return json.loads(json.dumps([objects, arrivals]))


def _ranked_pod(random, name, namespace, cpu, priority, gpus):
    pod = b.pod(
        name,
        cpu,
        labels={"app": random.choice(APPS)},
        namespace=namespace,
        extra={PLUGIN_GPU: str(gpus)} if gpus else None,
        priorityClassName=f"eager{priority}",
    )
    if random.random() < 0.12:
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    if random.random() < 0.1:
        term = b.pod_term(random.choice(APPS), random.choice([b.HOST, b.HOST, b.ZONE]))
        pod["spec"]["affinity"] = {"podAntiAffinity": term}
    return pod


def _preemptor(random, name, namespace, priority):
    pod = _ranked_pod(random, name, namespace, random.randint(1, 5), priority, random.choice([0, 0, 1, 2]))
    spec, app = pod["spec"], random.choice(APPS)
    spec["nodeSelector"] = {"case": namespace}
    spec |= random.choice(
        [
            *[{}] * 5,
            {"priorityClassName": f"patient{priority}"},
            {"affinity": {"podAffinity": b.pod_term(app, random.choice([b.HOST, b.ZONE]))}},
            {"affinity": {"podAntiAffinity": b.pod_term(app)}},
            {"topologySpreadConstraints": [b.spread(pod["metadata"]["labels"]["app"])]},
        ]
    )
    return pod


def _budget(random, app, namespace, running):
    covered = sum(pod["metadata"]["labels"]["app"] == app for pod in running)
    allowed = min(random.choice([0, 0, 1, 2]), covered)
    selector = {"matchLabels": {"app": app}} if random.random() < 0.9 else {}
    return b.manifest(
        "PodDisruptionBudget",
        app,
        "policy/v1",
        namespace,
        spec={"selector": selector, "minAvailable": covered - allowed},
        status={"disruptionsAllowed": allowed, "expectedPods": covered},
    )


def _gpu_claims(random, namespace, running, wanting):
    """One device on each node. On most, a running pod holds it."""
    objects = [
        b.claim("wanted", b.exactly(device_class=namespace), namespace=namespace),
        b.device_class(namespace),
    ]
    wanting["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": "wanted"}]
    for node, pod in {pod["spec"]["nodeName"]: pod for pod in running}.items():
        objects.append(b.resource_slice(node, 1))
        if random.random() < 0.7:
            result = {"request": "gpu", "driver": b.GPU, "pool": node, "device": "gpu-0"}
            claim = b.claim(node, b.exactly(device_class=namespace), namespace=namespace)
            objects.append(claim | {"status": {"allocation": {"devices": {"results": [result]}}}})
            pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": node}]
    return objects
