"""Public vector-packing instances with known optima. So many nodes are feasible, and one fewer is not."""

import gzip
import json
import os
import time
from collections import defaultdict
from random import Random

import podfit as pf
from tests.benchmarks.harness import header, median_and_slowest, row

SECONDS = 10


def questions(shared):
    """Yields each instance with a number of nodes, and the right verdict."""
    with gzip.open(shared / "packing" / "vectorpack.jsonl.gz", "rt") as lines:
        for instance in map(json.loads, lines):
            yield instance, instance["optimum"], "feasible"
            yield instance, instance["optimum"] - 1, "infeasible"


def manifests(capacity, items, nodes):
    def amounts(vector):
        return {f"example.com/r{number}": str(amount) for number, amount in enumerate(vector)}

    def node(number):
        status = {"allocatable": {"pods": str(len(items)), **amounts(capacity)}}
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"n{number}"}, "status": status}

    def pod(number, item):
        spec = {"containers": [{"name": "main", "resources": {"limits": amounts(item)}}]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{number}"}, "spec": spec}

    return [*map(node, range(nodes)), *(pod(*each) for each in enumerate(items))]


def check(instance, nodes, seconds=SECONDS, seed=0):
    """Returns the verdict and its CPU time, once the placement is validated. Any seed but 0 shuffles the items."""
    capacity, items = instance["capacity"], list(instance["items"])
    if seed:
        Random(seed).shuffle(items)
    cluster, started = pf.from_objects(manifests(capacity, items, nodes)), time.process_time()
    answer = pf.check(cluster, timeout=seconds)
    taken, hosted = time.process_time() - started, defaultdict(list)
    for pod, node in answer.placements.select("pod", "node").rows():
        hosted[node].append(items[int(pod.removeprefix("default/p"))])
    for own in hosted.values():
        assert all(sum(amounts) <= room for room, *amounts in zip(capacity, *own, strict=True))
    assert answer.verdict != "feasible" or answer.placements["pod"].n_unique() == len(items)
    return {"verdict": answer.verdict, "seconds": taken}


def section(shared):
    """`PODFIT_FIRST_SEED` shuffles the items. The runs share a process, since most are quicker than starting one."""
    header("Questions", "Decided", "Median CPU time", "Slowest decided", "Undecided")
    seed, results = int(os.environ.get("PODFIT_FIRST_SEED", "0")), defaultdict(dict)
    for instance, nodes, truth in questions(shared):
        results[truth][instance["name"]] = result = check(instance, nodes, seed=seed)
        assert result["verdict"] in {truth, "unknown"}, instance["name"]
    for truth, own in results.items():
        times = [each["seconds"] for each in own.values() if each["verdict"] == truth]
        undecided = ", ".join(name for name, each in own.items() if each["verdict"] != truth)
        row(truth.capitalize(), f"{len(times)} of {len(own)}", *median_and_slowest(times), undecided)
