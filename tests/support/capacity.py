"""Seeded small clusters with a workload, for the questions about room."""

import os
from random import Random

from tests.support import build
from tests.support.random_clusters import ALL, DEVICES, random_cluster

FIRST, COUNT = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "250"))
SEEDS = range(FIRST, FIRST + COUNT)
MIXES = (
    {"alternatives", "spread"},
    {"alternatives", "spread", "device-taints"},
    {"spread", "taints"},
    {"spread", "affinity", "anti-affinity"},
    {"alternatives", "shared-claims", "capacity"},
    {"nominations", "resources", "spread"},
    ALL,
    DEVICES,
)


def small_cluster(seed, mixes=MIXES, nodes=(2, 3), pending=(1, 3)):
    features = mixes[seed % len(mixes)]
    return random_cluster(seed, features=features, nodes=nodes, pending=pending, release="newest")


def with_workload(seed, objects, replicas, cpus):
    """The last pending pod becomes the template of `w`. Gives the objects and the workload's name."""
    random, (*rest, pod) = Random(seed), objects
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    spec.pop("resources", None)
    resources = spec["containers"][0]["resources"]
    resources["requests"]["cpu"] = random.choice(cpus)
    resources["limits"].pop("cpu", None)
    labels = pod["metadata"]["labels"] | {"workload": "w"}
    body = {
        "replicas": replicas,
        "selector": {"matchLabels": {"workload": "w"}},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }
    kind = random.choice(["Deployment", "StatefulSet"])
    return [*rest, build.manifest(kind, "w", "apps/v1", namespace, spec=body)], f"{namespace}/w"
