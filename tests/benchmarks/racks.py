"""Training jobs that must each stay in one rack, with more asked for than there is room."""

from collections import Counter, defaultdict
from random import Random
from time import process_time

import podfit as pf
from tests.benchmarks.harness import apart, hard_objects, header, median_and_slowest, row
from tests.support import build, groups

RACK, GPUS = "example.com/rack", "nvidia.com/gpu"
SEEDS = 3
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_LARGE = {"nodes": 2_000, "jobs": 200}
FAMILIES = {
    "Whole nodes, in racks of 8 to 24": _LARGE,
    "The same, with three priorities": _LARGE | {"priorities": 3},
    "The same, each with a rack to itself": _LARGE | {"by": "exclusive"},
    "The same, each able to start with half its pods": _LARGE | {"share": 0.5},
    "Pods of 2, 4 or 8 GPUs": _LARGE | {"gpus": (8, 8, 4, 2), "job_sizes": (8, 12, 16, 24, 32)},
    "Nine sizes, in racks of 30 to 64": _LARGE
    | {"rack_sizes": (30, 64), "job_sizes": (2, 3, 4, 6, 8, 12, 16, 24, 32)},
    "27 Deployments with pod affinity on 85 nodes, by `together=`": {
        "nodes": 85,
        "jobs": 27,
        "rack_sizes": (3, 12),
        "job_sizes": (2, 2, 4, 4, 8),
        "by": "affinity",
    },
}


def racks(seed, nodes, jobs, *, rack_sizes=(8, 24), job_sizes=(4, 8, 8, 12, 16, 24), **kind):
    """Racks of uneven sizes, nodes of uneven cpu, and jobs as `job` makes them."""
    random, objects, rack = Random(seed), [], 0
    while len(objects) < nodes:
        rack += 1
        for number in range(min(random.randint(*rack_sizes), nodes - len(objects))):
            cpu, labels = f"{random.randint(95_000, 96_000)}m", {RACK: f"r{rack}"}
            objects.append(build.node(f"n{rack}-{number}", cpu, labels=labels, extra={GPUS: "8"}))
    for number in range(jobs):
        objects += job(f"job{number}", random.choice(job_sizes), random, **kind)
    return objects


def job(name, size, random, *, by="group", gpus=(8,), priorities=1, share=1):
    """`by` is "group" for a topology key, "affinity" for a Deployment, or "exclusive" for a rack to itself.

    A group starts with that `share` of its pods.
    """
    count = random.choice(gpus)
    spec = {"extra": {GPUS: str(count)}, "priority": random.randrange(priorities)}
    cpu, affinity = random.randint(5, 11) * count, {"podAffinity": build.pod_term(name, RACK)}
    if by == "group":
        return groups.gang(name, size, cpu, int(size * share), key=RACK, **spec)
    if by == "affinity":
        return [build.workload(name, size, cpu, affinity=affinity, **spec)]
    others = [{"key": "app", "operator": "Exists"}, {"key": "app", "operator": "NotIn", "values": [name]}]
    affinity["podAntiAffinity"] = {
        _REQUIRED: [{"labelSelector": {"matchExpressions": others}, "topologyKey": RACK}]
    }
    return groups.gang(name, size, cpu, labels={"app": name}, affinity=affinity, **spec)


def place(objects, seconds):
    """Places the jobs. It raises unless each that starts has its minimum in one rack, and no node is overfull."""
    cluster = pf.from_objects(objects)
    together = [f"default/{each['metadata']['name']}" for each in objects if each["kind"] == "Deployment"]
    spare = Counter({g.spec.title: len(g.pods) - g.spec.minimum for g in cluster._snapshot.groups.values()})
    started = process_time()
    answer = pf.place(cluster, together=together, timeout=seconds)
    spent, homes, used = process_time() - started, defaultdict(set), Counter()
    for pod, node in answer.placements.select("pod", "node").rows():
        homes[pod.split("-")[0]].add(node.split("-")[0])
        used[node] += cluster._snapshot.pods[pod].profile.requests[GPUS]
    assert all(len(own) == 1 for own in homes.values()), "a job spans racks"
    left = Counter(pod.split("-")[0] for pod in answer.unplaced)
    assert all(left[name] <= spare[name] for name in homes), "a job starts with too few pods"
    assert max(used.values(), default=0) <= 8, "a node is overfull"
    return {
        "placed": len(answer.placements),
        "bound": answer.upper_bound,
        "optimal": answer.optimal,
        "seconds": spent,
    }


def section(shared):
    header("Jobs", "Proved", "Median CPU time", "Slowest")
    given = hard_objects(shared, "racks")
    rows = {name: [racks(seed, **shape) for seed in range(SEEDS)] for name, shape in FAMILIES.items()}
    rows["`hard/racks`, by `together=`"] = [
        given,
        *(Random(seed).sample(given, len(given)) for seed in range(1, SEEDS)),
    ]
    for name, clusters in rows.items():
        results = [apart("racks.place", objects, 60) for objects in clusters]
        proved = sum(result["optimal"] for result in results)
        row(name, f"{proved} of {len(results)}", *median_and_slowest(result["seconds"] for result in results))
