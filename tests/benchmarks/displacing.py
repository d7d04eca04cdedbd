"""The section `displacing` of `make bench`: `headroom` and `consolidate` on uneven clusters."""

import gzip
import json
from collections import Counter
from statistics import median
from unittest.mock import patch

import podfit as pf
from podfit.questions.headroom import question
from tests.benchmarks.harness import apart, header, median_and_slowest, row
from tests.benchmarks.instances import EXTENDED, Instance, Machine, Task
from tests.benchmarks.measures import timed
from tests.benchmarks.uneven import uneven
from tests.support.build import ZONE

SEEDS = (1, 4)
HEADROOM = ((200, "w0", 3), (200, "w2", 3), (200, "w3", 8), (1_000, "w0", 3), (1_000, "w3", 8))
"""The nodes, the workload, and how many nodes without GPUs are drained. `w2` spreads over the zones."""
CONSOLIDATE = ((200, 10), (1_000, 4), (1_000, 30))


def objects_of(nodes, source):
    return (
        uneven(nodes, source)
        if isinstance(source, int)
        else json.loads(gzip.decompress(source.read_bytes()))["items"]
    )


def _amounts(amounts):
    return int(amounts["cpu"][:-1]), int(amounts["memory"][:-2]), int(amounts.get(EXTENDED, 0))


def _task(name, pod):
    spec, app = pod["spec"], pod["metadata"]["labels"]["app"]
    resources = spec["containers"][0]["resources"]
    needs, avoids = (
        _amounts(resources["limits"] | resources.get("requests", {})),
        [app] * ("affinity" in spec),
    )
    return Task(
        name, needs, (), app, frozenset(avoids), "topologySpreadConstraints" in spec, spec.get("nodeName", "")
    )


def without(objects, gone):
    """The cluster without these nodes, and with their pods pending, in a form that owes nothing to podfit."""
    named = [(each["metadata"]["name"], each) for each in objects]
    machines = [
        Machine(name, _amounts(node["status"]["allocatable"]), zone=node["metadata"]["labels"][ZONE])
        for name, node in named
        if node["kind"] == "Node" and name not in gone
    ]
    tasks = (_task(f"default/{name}", pod) for name, pod in named if pod["kind"] == "Pod")
    return Instance(machines, [task._replace(on="") if task.on in gone else task for task in tasks])


def headroom(nodes, source, workload, drained, seconds=10):
    objects, gone = objects_of(nodes, source), [f"n{n}" for n in range(2 * drained) if n % 5][:drained]
    # The answer does not say where the displaced pods go, so that is read from the search.
    with patch.object(question, "_explained", wraps=question._explained) as explained:
        cluster = pf.from_objects(objects).drain(gone)
        answer, taken = timed(pf.headroom, cluster, f"default/{workload}", timeout=seconds)
    machines, tasks, _ = instance = without(objects, gone)
    pending = {task.name for task in instance.pending}.difference(answer.set_aside)
    steps = [(pod.name, node.name) for pod, node, _ in explained.call_args.args[0].best.state.steps]
    moves = {pod: node for pod, node in steps if pod in pending}
    assert moves.keys() == pending
    template = next(each["spec"]["template"] for each in objects if each["metadata"]["name"] == workload)
    zones = {machine.name: machine.zone for machine in machines}
    in_zone = Counter(zones.get(moves.get(task.name, task.on)) for task in tasks if task.app == workload)
    turns = []
    for node in (
        node for node, count in answer.nodes.select("node", "replicas").rows() for _ in range(count)
    ):
        in_zone[zones[node]] += 1
        turns.append((in_zone[zones[node]], node))
    copies = {f"copy-{number}": node for number, (_, node) in enumerate(sorted(turns))}
    assert len(copies) == answer.count
    Instance(machines, [*tasks, *(_task(name, template) for name in copies)]).validate(
        (moves | copies).items()
    )
    return {"found": answer.count, "bound": answer.upper_bound, "seconds": taken}


def consolidate(nodes, source, seconds):
    objects = objects_of(nodes, source)
    answer, taken = timed(pf.consolidate, pf.from_objects(objects), timeout=seconds)
    instance = without(objects, set(answer.removable_nodes))
    assert len(answer.moves) == len(instance.pending)
    instance.validate(answer.moves.sort("order").select("pod", "node").rows())
    return {"found": answer.saving, "bound": answer.upper_bound, "seconds": taken}


def section(shared):
    def measure(work, name, nodes, *arguments):
        sources = (shared / f"hard/uneven-{nodes}.json.gz", *SEEDS)
        results = [apart(f"displacing.{name}", nodes, source, *arguments) for source in sources]
        gaps = [1 - result["found"] / max(result["bound"], 1) for result in results]
        own = f"{results[0]['found']:,}, bound {results[0]['bound']:,}"
        times = median_and_slowest(result["seconds"] for result in results)
        row(work, f"{nodes:,}", own, f"{median(gaps):.1%}", f"{max(gaps):.1%}", *times)

    header("Work", "Nodes", "The shared file", "Median gap", "Widest gap", "Median time", "Slowest")
    for nodes, workload, drained in HEADROOM:
        measure(f"`headroom` of `{workload}`, {drained} nodes drained", "headroom", nodes, workload, drained)
    for nodes, seconds in CONSOLIDATE:
        measure(f"`consolidate`, `timeout={seconds}`", "consolidate", nodes, seconds)
