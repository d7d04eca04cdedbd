"""Seeded templates, LimitRanges and PriorityClasses, judged by the API server in dry runs."""

import random

import podfit as pf
from tests.support import build
from tests.support.control_plane import ApiError
from tests.support.processes import wait_for

PODS_FOR_A_SEED = 8
AMOUNTS = {
    "cpu": ("100m", "250m", "500m", "1", "2", "4"),
    "memory": ("64Mi", "256Mi", "512Mi", "1Gi", "2Gi", "8Gi"),
}


def priority_class(name, value, **rest):
    return build.manifest("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **rest)


CLASSES = [priority_class("high", 100), priority_class("polite", 100, preemptionPolicy="Never")]
DEFAULT_CLASS = priority_class("usual", 7, globalDefault=True, preemptionPolicy="Never")


def ascending(rng, fields, chance, among):
    """Returns some of the fields for each resource, with amounts that do not fall from one to the next."""
    found = {}
    for resource, amounts in AMOUNTS.items():
        ranks = sorted(rng.choices(among, k=len(fields)))
        for field, rank in zip(fields, ranks, strict=True):
            if rng.random() < chance:
                found.setdefault(field, {})[resource] = amounts[rank]
    return found


def random_limit_range(rng, namespace):
    fields = {"Container": ("min", "defaultRequest", "default", "max"), "Pod": ("min", "max")}
    items = []
    for kind in rng.choice([["Container"], ["Pod"], ["Pod"], ["Container", "Pod"]]):
        ratio = (
            {"maxLimitRequestRatio": {"cpu": rng.choice(["1", "2", "2500m"])}} if rng.random() < 0.2 else {}
        )
        items.append({"type": kind, **ascending(rng, fields[kind], 0.35, (0, 0, 1, 2, 3, 4, 5, 5)), **ratio})
    return build.manifest("LimitRange", "limits", namespace=namespace, spec={"limits": items})


def random_resources(rng):
    def container(name, **rest):
        resources = ascending(rng, ("requests", "limits"), 0.6, range(4))
        return {"name": name, "image": "app", "resources": resources, **rest}

    spec = {"containers": [container(f"c{n}") for n in range(rng.randint(1, 2))]}
    sidecars = ({"restartPolicy": "Always"} if rng.random() < 0.6 else {} for _ in range(rng.randint(0, 2)))
    spec["initContainers"] = [container(f"i{n}", **rest) for n, rest in enumerate(sidecars)]
    if rng.random() < 0.3:
        spec["resources"] = ascending(rng, ("requests", "limits"), 0.5, range(3, 6))
    return spec


def random_priority(rng):
    choices = {
        "priorityClassName": ("high", "polite", "system-node-critical", "absent"),
        "priority": (0, 7, 100),
        "preemptionPolicy": ("Never", "PreemptLowerPriority"),
    }
    return {field: rng.choice(values) for field, values in choices.items() if rng.random() < 0.5}


def dry_run(plane, namespace, spec):
    """Returns the pod as the server would store it, or None if it refuses it."""
    try:
        pod = build.manifest("Pod", "p", namespace=namespace, spec=spec)
        return plane.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
    except ApiError as error:
        if error.code not in (403, 422):
            raise
        return None


def facts(objects):
    (pod,) = pf.from_objects(objects)._snapshot.pods.values()
    policy = pod.profile.spec.preemption_policy or "PreemptLowerPriority"
    return None if pod.state == "held" else (dict(pod.profile.requests), pod.profile.priority, policy)


def compare_seed(plane, seed, classes):
    rng, namespace = random.Random(seed), f"seed-{seed}"
    limits = random_limit_range(rng, namespace)
    try:
        plane.create([build.manifest("Namespace", namespace), limits])
    except ApiError as error:
        if error.code != 422:
            raise
        return
    for index in range(PODS_FOR_A_SEED):
        spec = random_resources(rng)
        # A template that is invalid by itself would never have been stored.
        if not dry_run(plane, "default", spec):
            continue
        about, home = ("priority", "default") if index % 4 == 0 else ("limits", namespace)
        spec |= random_priority(rng) if about == "priority" else {}
        workload = build.workload("w", 1, namespace=home)
        workload["spec"]["template"]["spec"] = spec
        real = dry_run(plane, home, spec)
        what = f"{about} ({'admitted' if real else 'refused'})"
        yield what, (seed, limits["spec"], spec), facts([*classes, limits, workload]), real and facts([real])


def compare(plane, seeds):
    """Yields what was compared, its subject, podfit's value and the real one. Odd seeds have a default class."""
    plane.wipe()
    for parity, classes in enumerate([CLASSES, [*CLASSES, DEFAULT_CLASS]]):
        plane.create(classes[len(CLASSES) * parity :])
        probe = build.pod_spec(priorityClassName=classes[-1]["metadata"]["name"])
        wait_for(lambda probe=probe: dry_run(plane, "default", probe), "admission to learn of the classes")
        for seed in (seed for seed in seeds if seed % 2 == parity):
            yield from compare_seed(plane, seed, classes)
