"""Small seeded clusters in which taints matter: with device alternatives, spread and DaemonSets."""

from random import Random

from tests.support import build

LIFECYCLE = "karpenter.sh/disrupted"
BLOCKING = ("NoSchedule", "NoExecute")


def tainted_cluster(seed, *, evictions=False):
    """Manifests. With `evictions` there are also running pods, timed tolerations and dated taints."""
    random = Random(seed)
    names, objects = [f"n{number}" for number in range(random.randint(2, 3))], [build.device_class()]
    has_devices, are_alike = random.random() < 0.55, random.random() < 0.3
    for name in names:
        objects += _machine(Random(-seed - 1) if are_alike else random, name, has_devices, evictions)
    for number in range(random.choice((0, 1, 1, 2)) * has_devices):
        where = random.choice(
            [{"pool": random.choice(names)}, {"device": "d0"}, {"pool": "n0", "device": "d1"}]
        )
        objects.append(build.taint_rule(f"r{number}", _spelling(random), **where))
    for name, replicas in (("one", random.choice((1, 2, 2))), ("two", random.choice((0, 1)))):
        objects += _workload(random, name, replicas, names, has_devices, evictions)
    if random.random() < 0.35:
        cpu, tolerations = random.choice((1, 1, 2, 3)), _tolerations(random, evictions)
        objects.append(build.workload("agent", None, cpu, "DaemonSet", tolerations=tolerations))
    for name in (name for name in names if evictions and random.random() < 0.6):
        spec = {"tolerations": _tolerations(random, evictions), "nodeSelector": {build.HOST: name}}
        objects.append(build.pod(f"on-{name}", 0, name, **spec))
    return objects


def _spelling(random):
    return f"{random.choice('ab')}:{random.choice(BLOCKING)}"


def _tolerations(random, evictions):
    if not evictions:
        return [{"key": key, "operator": "Exists"} for key in "ab" if random.random() < 0.2]
    limits = [{}, *({"effect": "NoExecute", "tolerationSeconds": seconds} for seconds in (60, 600, 600))]
    return [
        {"key": key, "operator": "Exists"} | random.choice(limits) for key in "ab" if random.random() < 0.8
    ]


def _machine(random, name, has_devices, evictions):
    effects = (*BLOCKING, "NoExecute", "NoExecute", "PreferNoSchedule") if evictions else BLOCKING
    keys = random.sample("ab", random.choice((0, 1, 1, 1, 2, 1 + evictions))) + [LIFECYCLE] * (
        random.random() < 0.08
    )
    taints = [f"{key}:{random.choice(effects)}" for key in keys]
    node = build.node(name, random.choice((2, 3, 4)), zone=random.choice("xyz"), taints=taints)
    node["spec"]["unschedulable"] = random.random() < 0.08
    for taint in node["spec"]["taints"] if evictions else ():
        taint["timeAdded"] = f"2026-01-01T00:00:{random.choice((10, 30))}Z"
    yield node
    if has_devices and random.random() < 0.8:
        spellings = [[_spelling(random)] * (random.random() < 0.3) for _ in range(2)]
        devices = [build.device(f"d{n}", random.choice("HHA"), each) for n, each in enumerate(spellings)]
        yield build.resource_slice(name, devices)


def _workload(random, name, replicas, nodes, has_devices, evictions):
    spec = {"tolerations": _tolerations(random, evictions)}
    if has_devices and random.random() < 0.7:
        first = build.need(random.choice((1, 1, 2)), "H", tolerations=_tolerations(random, evictions))
        second = build.need(1, random.choice(("A", None)), tolerations=_tolerations(random, evictions))
        yield build.claim_template(name, build.first_available(first=first, second=second))
        spec["templates"] = [name]
    if random.random() < 0.4:
        policies = {"nodeTaintsPolicy": random.choice(("Honor", "Honor", "Ignore"))}
        policies["nodeAffinityPolicy"] = random.choice(("Honor", "Ignore"))
        spec["topologySpreadConstraints"] = [
            build.spread(name, random.choice((build.ZONE, build.HOST)), **policies)
        ]
    if random.random() < (0.4 if evictions else 0.12):
        spec["nodeSelector"] = {build.HOST: random.choice(nodes)}
    if random.random() < 0.08:
        spec["affinity"] = {
            random.choice(("podAffinity", "podAntiAffinity")): build.pod_term("agent", build.ZONE)
        }
    yield build.workload(name, replicas, random.choice((1, 1, 2)), **spec)
