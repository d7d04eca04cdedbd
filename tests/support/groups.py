"""Builders of Kubernetes' own PodGroups, and a plain view of a cluster's groups."""

from collections import defaultdict
from random import Random

from podfit.cluster.cluster import snapshot_of
from tests.support import build
from tests.support.generator.draft import RACK


def pod_group(name, minimum=None, key=None, *, restarts=False, parent=None, namespace="default", **spec):
    spec["schedulingPolicy"] = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    spec |= {"schedulingConstraints": {"topology": [{"key": key}]}} if key else {}
    spec |= {"disruptionMode": {"all": {}}} if restarts else {}
    spec |= {"parentCompositePodGroupName": parent} if parent else {}
    return build.manifest("PodGroup", name, "scheduling.k8s.io/v1beta1", namespace, spec=spec)


def composite(name, min_parts=None, key=None, **rest):
    group = pod_group(name, None, key, **rest)
    group["spec"] |= {"schedulingPolicy": {"gang": {"minGroupCount": min_parts}}} if min_parts else {}
    return group | {"kind": "CompositePodGroup", "apiVersion": "scheduling.k8s.io/v1alpha3"}


def member(name, group, cpu=1, **rest):
    return build.pod(name, cpu, schedulingGroup={"podGroupName": group}, **rest)


def gang(name, size, cpu=1, minimum=None, key=None, *, restarts=False, parent=None, **rest):
    """A PodGroup, and its pods `name-0`, `name-1` and so on."""
    pods = [member(f"{name}-{index}", name, cpu, **rest) for index in range(size)]
    return [pod_group(name, minimum or size, key, restarts=restarts, parent=parent), *pods]


def groups_in(cluster):
    """Every group and part, by its title."""
    return {each.spec.title: each for group in snapshot_of(cluster).groups.values() for each in group.walk()}


def with_random_groups(objects, seed, restarting=0.5):
    """The manifests with some of their pods, running or pending, in groups: whole, elastic, confined and nested."""
    random = Random(seed)
    pods = [
        o for o in objects if o["kind"] == "Pod" and o["metadata"].get("namespace", "default") == "default"
    ]
    keys = [None, None, build.ZONE, build.ZONE, RACK, build.HOST]
    is_nested, members = random.random() < 0.4, defaultdict(list)
    for pod in pods:
        if random.random() < (0.25 if pod["spec"].get("nodeName") else 0.8):
            name = random.choice("ab")
            pod["spec"]["schedulingGroup"] = {"podGroupName": name}
            members[name].append(pod)
    groups = (
        [composite("both", random.choice([1, 2, 2]), random.choice(keys), restarts=seed % 5 == 0)]
        if is_nested
        else []
    )
    for name, own in members.items():
        minimum = random.choice([len(own), len(own), len(own), random.randint(1, len(own) + 1)])
        parent = "both" if is_nested else None
        groups.append(
            pod_group(
                name, minimum, random.choice(keys), restarts=random.random() < restarting, parent=parent
            )
        )
    return [*objects, *groups]
