"""The twin steps a clock over the manifests, and then tries every placement of the successors."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import podfit as pf
from tests.support import brute_force, build
from tests.support.capacity import SEEDS
from tests.support.workloads import allocated, owned

NOW = datetime(2026, 1, 1, tzinfo=UTC)
TICKS = range(0, 130, 10)
KEYS = ("a", "b")
CHOICES = {"one": build.need(1, "H100"), "other": build.need(1)}


def evicting(random, age):
    stamp = {"timeAdded": (NOW - timedelta(seconds=age)).isoformat()} if age is not None else {}
    return [{"key": key, "effect": "NoExecute", **stamp} for key in KEYS if random.random() < 0.22]


def tolerations(random):
    times = [{}, {"tolerationSeconds": random.choice([-5, 0, 30, 60, 120])}]
    return [
        {"key": random.choice(KEYS), "operator": "Exists", "effect": "NoExecute", **random.choice(times)}
        for _ in range(random.randint(0, 3))
    ]


def disrupted_cluster(seed):
    random, objects = Random(seed), [build.device_class()]
    ages, spare = (None, 10, 50), []
    for number in range(random.randint(2, 3)):
        name = f"n{number}"
        objects.append(build.node(name, random.choice([2, 3]), zone=random.choice("xy")))
        objects[-1]["spec"]["taints"] = evicting(random, random.choice(ages))
        devices = [build.device(f"gpu-{i}", random.choice(["H100", "A100"])) for i in range(2)]
        for device in devices:
            device["taints"] = evicting(random, random.choice(ages))[:1]
            spare.append((name, device["name"]))
        objects.append(build.resource_slice(name, devices))
        for taint in evicting(random, random.choice(ages))[:1]:
            objects.append(build.taint_rule(name, "a:NoExecute", pool=name, device="gpu-0"))
            objects[-1]["spec"]["taint"] = taint
    for number, (node, device) in enumerate(random.sample(spare, 2)):
        users = [f"p{number}-{i}" for i in range(random.choice([1, 1, 2]))]
        needs = {name: need | {"tolerations": tolerations(random)} for name, need in CHOICES.items()}
        claim = build.claim(f"c{number}", build.first_available(**needs))
        objects.append(allocated(claim, node, [device], users, "gpu/other"))
        if random.random() < 0.5:
            objects[-1]["status"]["allocation"]["devices"]["results"][0]["tolerations"] = tolerations(random)
        spread = [build.spread("app")] * random.randint(0, 1)
        for user in users:
            options = {"tolerations": tolerations(random), "topologySpreadConstraints": spread}
            pod = build.pod(user, on=node, labels={"app": "app"}, claims=[f"c{number}"], **options)
            objects.append(owned(pod, "ReplicaSet", "app") if random.random() < 0.85 else pod)
    return objects


def is_evicted(objects, pod, tick):
    def named(kind, name):
        return next((o for o in objects if o["kind"] == kind and o["metadata"]["name"] == name), None)

    def outlasts(toleration, taint):
        age = (NOW - datetime.fromisoformat(taint.get("timeAdded", NOW.isoformat()))).total_seconds()
        return age + tick < toleration.get("tolerationSeconds", 10**9)

    node = pod["spec"]["nodeName"]
    for taint in named("Node", node)["spec"]["taints"]:
        matching = [each for each in pod["spec"]["tolerations"] if each["key"] == taint["key"]]
        if not matching or not outlasts(matching[0], taint):
            return True
    claim = named("ResourceClaim", pod["spec"]["resourceClaims"][0]["name"])
    (held,) = claim["status"]["allocation"]["devices"]["results"]
    own = (
        held.get("tolerations") or claim["spec"]["devices"]["requests"][0]["firstAvailable"][1]["tolerations"]
    )
    devices, rule = (
        named("ResourceSlice", f"{node}-{build.GPU}")["spec"]["devices"],
        named("DeviceTaintRule", node),
    )
    taints = [taint for device in devices if device["name"] == held["device"] for taint in device["taints"]]
    for taint in taints + ([rule["spec"]["taint"]] if rule and held["device"] == "gpu-0" else []):
        matching = [each for each in own if each["key"] == taint["key"]]
        is_for_good = any("tolerationSeconds" not in each for each in matching)
        if not (is_for_good or (matching and all(outlasts(each, taint) for each in matching))):
            return True
    return False


def test_who_when_and_how_many_are_placed_again():
    outcomes = Counter()
    for seed in SEEDS:
        objects = disrupted_cluster(seed)
        pods = {f"default/{o['metadata']['name']}": o for o in objects if o["kind"] == "Pod"}
        times = {
            name: next((t for t in TICKS if is_evicted(objects, pod, t)), None) for name, pod in pods.items()
        }
        times = {name: tick for name, tick in times.items() if tick is not None}
        answer = pf.evictions(cluster := pf.from_objects(objects), now=NOW)
        assert dict(answer.pods.select("pod", "seconds").iter_rows()) == times, seed
        after = (cluster.delete(*times) if times else cluster)._snapshot
        placeable = {
            frozenset(pod.name for pod in each) for each in brute_force.placeable_sets(after, after.pending)
        }
        placed = frozenset(answer.pods.drop_nulls("new_node")["pod"])
        assert placed in placeable, seed
        assert (len(placed), answer.optimal) == (max(map(len, placeable)), True), seed
        assert set(answer.unplaced) == {pod.name for pod in after.pending} - placed, seed
        outcomes.update(answer.pods["outcome"])
    assert len(outcomes) == 4
    assert min(outcomes.values()) > len(SEEDS) / 25
