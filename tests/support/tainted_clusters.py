"""Small seeded clusters in which taints matter: with device alternatives, spread and DaemonSets."""

from random import Random

from tests.support import build

KEYS = ("a", "b", "karpenter.sh/disrupted")


def tainted_cluster(seed, *, evictions=False):
    """Manifests. With `evictions` there are also running pods, timed tolerations and dated taints."""
    random = Random(seed)
    effects = (
        ("NoExecute", "NoExecute", "NoSchedule", "PreferNoSchedule")
        if evictions
        else ("NoSchedule", "NoExecute")
    )

    def tolerations(chance=0.3):
        found = [{"key": key, "operator": "Exists"} for key in KEYS[:2] if random.random() < chance]
        for each in found if evictions else ():
            each |= random.choice(
                [{}, *({"effect": "NoExecute", "tolerationSeconds": s} for s in (60, 600, 600))]
            )
        return found

    chance = 0.75 if evictions else 0.25
    names, objects = [f"n{number}" for number in range(random.randint(2, 3))], [build.device_class()]
    has_devices, are_alike = random.random() < 0.55, random.random() < 0.3
    for name in names:
        own = Random(seed) if are_alike else random
        keys = own.sample(KEYS[:2], own.choice((0, 1, 1, 1, 2, 1 + evictions))) + [KEYS[2]] * (
            own.random() < 0.08
        )
        taints = [f"{key}:{own.choice(effects)}" for key in keys]
        node = build.node(name, own.choice((2, 3, 4)), zone=own.choice("xyz"), taints=taints)
        node["spec"]["unschedulable"] = own.random() < 0.08
        for taint in node["spec"]["taints"] if evictions else ():
            taint["timeAdded"] = f"2026-01-01T00:00:{random.choice((10, 30))}Z"
        objects.append(node)
        if has_devices and own.random() < 0.8:
            spellings = [
                [f"{own.choice('ab')}:{own.choice(effects[1:3])}"] * (own.random() < 0.3) for _ in range(2)
            ]
            devices = [build.device(f"d{n}", own.choice("HHA"), each) for n, each in enumerate(spellings)]
            objects.append(build.resource_slice(name, devices))
    for number in range(random.choice((0, 1, 1, 2)) * has_devices):
        where = random.choice(
            [{"pool": random.choice(names)}, {"device": "d0"}, {"pool": "n0", "device": "d1"}]
        )
        objects.append(
            build.taint_rule(f"r{number}", f"{random.choice('ab')}:{random.choice(effects[:2])}", **where)
        )
    for name, replicas in (("one", random.choice((1, 2, 2, 3))), ("two", random.choice((0, 1)))):
        spec = {"tolerations": tolerations(chance)}
        if has_devices and random.random() < 0.7:
            first = build.need(random.choice((1, 1, 2)), "H", tolerations=tolerations(chance))
            second = build.need(1, random.choice(("A", None)), tolerations=tolerations(chance))
            objects.append(build.claim_template(name, build.first_available(first=first, second=second)))
            spec["templates"] = [name]
        if random.random() < 0.4:
            policies = {"nodeTaintsPolicy": random.choice(("Honor", "Honor", "Ignore"))}
            policies["nodeAffinityPolicy"] = random.choice(("Honor", "Ignore"))
            spec["topologySpreadConstraints"] = [
                build.spread(name, random.choice((build.ZONE, build.HOST)), **policies)
            ]
        if random.random() < (0.4 if evictions else 0.12):
            spec["nodeSelector"] = {build.HOST: random.choice(names)}
        if random.random() < 0.08:
            spec["affinity"] = {
                random.choice(("podAffinity", "podAntiAffinity")): build.pod_term("agent", build.ZONE)
            }
        objects.append(build.workload(name, replicas, random.choice((1, 1, 2)), **spec))
    if random.random() < 0.35:
        cpu = random.choice((1, 1, 2, 3))
        objects.append(build.workload("agent", None, cpu, "DaemonSet", tolerations=tolerations(chance)))
    for name in names if evictions else ():
        if random.random() < 0.6:
            selector = {build.HOST: name}
            objects.append(
                build.pod(f"on-{name}", 0, name, tolerations=tolerations(0.85), nodeSelector=selector)
            )
    return objects
