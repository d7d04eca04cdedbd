"""What is measured of podfit. Each function runs in a process of its own, and gives plain data."""

import json
import resource
import signal
import statistics
import subprocess
import sys
import threading
import time
from random import Random

import polars as pl

import podfit as pf
from tests.benchmarks import clusters
from tests.benchmarks.instances import EXTENDED
from tests.support import build
from tests.support.spread_trace import spread_out


def timed(question, *arguments, **options):
    started = time.monotonic()
    return question(*arguments, **options), time.monotonic() - started


def _plan(answer):
    def short(rows):
        return [(pod.removeprefix("default/"), *rest) for pod, *rest in rows]

    return {
        "placements": short(answer.placements.select("pod", "node").rows()),
        "devices": short(answer.devices.select("pod", "pool", "device").rows()),
    }


def cluster_of(instance, spelling="manifests"):
    """The other spellings are "tables", and "bare" manifests, with the label `gpu-model` and none for the hostname."""
    if spelling == "tables":
        nodes = [(m.name, *m.room, m.model) for m in instance.machines]
        pods = [(t.name, *t.needs, "|".join(t.models)) for t in instance.tasks]
        frames = (
            pl.DataFrame(rows, ["name", "cpu", "memory", EXTENDED, "model"], orient="row")
            for rows in (nodes, pods)
        )
        sizes, model = (
            {"cpu": ("cpu", "m"), "memory": ("memory", "Mi"), EXTENDED: EXTENDED},
            {"model": "model"},
        )
        return pf.from_tables(
            *frames, node_columns=sizes | {"labels": model}, pod_columns=sizes | {"affinity": model}
        )
    objects = instance.manifests()
    if spelling == "bare":
        objects = json.loads(json.dumps(objects).replace('"model"', '"gpu-model"'))
        for manifest in objects:
            manifest["metadata"].get("labels", {}).pop(build.HOST, None)
    return pf.from_objects(objects)


def check(instance, seconds, **spelling):
    answer, taken = timed(pf.check, cluster_of(instance, **spelling), timeout=seconds)
    return {"verdict": answer.verdict, "seconds": taken, **_plan(answer)}


def check_and_print(instance, seconds):
    question, cluster = pf.check, cluster_of(instance)
    started = time.monotonic()
    repr(answer := question(cluster, timeout=seconds))
    return {"verdict": answer.verdict, "seconds": time.monotonic() - started, **_plan(answer)}


def place(instance, seconds, **spelling):
    answer, taken = timed(pf.place, cluster_of(instance, **spelling), timeout=seconds)
    return {"bound": answer.upper_bound, "seconds": taken, **_plan(answer)}


def _part_of_trace(shared, pods, seed):
    """The seed 0 gives the trace's first pods, and any other a random sample in a random order."""
    whole = clusters.trace(shared)
    return clusters.resampled(whole, seed, pods / len(whole.tasks)) if seed else clusters.trace(shared, pods)


def lift(shared, replicas, seed):
    """200 of the trace's 8-GPU nodes are tainted, and a workload needs so many of them whole."""
    instance = _part_of_trace(shared, 2_000, seed)
    names = [machine.name for machine in instance.machines if machine.model == "G2"][:200]
    objects = instance.manifests()
    for manifest in objects:
        if manifest["metadata"]["name"] in names:
            manifest["metadata"]["labels"]["pool"] = "training"
    objects.append(
        build.workload("train", replicas, extra={EXTENDED: "8"}, nodeSelector={"pool": "training"})
    )
    cluster = pf.from_objects(objects).taint(names, "example.com/hold:NoSchedule")
    if unplaced := pf.place(cluster, pods=[f"default/{t.name}" for t in instance.tasks]).unplaced:
        cluster = cluster.delete(unplaced)
    answer, taken = timed(pf.taints_to_lift, cluster)
    assert len(answer.taints) == replicas
    instance.validate([each for each in _plan(answer)["placements"] if not each[0].startswith("train")])
    return {
        "text": f"{len(answer.taints)} taints, {'proved' if answer.optimal else 'not proved'}",
        "seconds": taken,
    }


def consolidate(shared, seed):
    instance = _part_of_trace(shared, 4_000, seed)
    cluster = spread_out(cluster_of(instance))
    answer, taken = timed(pf.consolidate, cluster, timeout=10)
    homes = dict(cluster.pods.drop_nulls("node").select("pod", "node").rows())
    after = homes | dict(answer.moves.select("pod", "node").rows())
    removed = set(answer.removable_nodes)
    assert removed.isdisjoint(after.values())
    assert all(node == after[pod] or node in removed for pod, node in homes.items())
    instance.validate([(pod.removeprefix("default/"), node) for pod, node in after.items()])
    text = f"{len(removed):,} nodes, bound {answer.upper_bound:,}, prefix baseline {len(answer.baseline_nodes):,}"
    return {"text": text, "seconds": taken}


def at_size(dump, first):
    """Each `fit` asks about another workload, from the number `first` on. Every second one needs GPUs."""
    load, fit, check = pf.load, pf.fit, pf.check
    cluster, loading = timed(load, dump)
    fits = [timed(fit, cluster, f"default/new-{(first + number) % 5}")[1] for number in range(5)]
    answer, checking = timed(check, cluster)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {
        "load": loading,
        "first fit": fits[0],
        "later fit": statistics.mean(fits[1:]),
        "check": checking,
        "memory": megabytes,
        "verdict": answer.verdict,
        **_plan(answer),
    }


def edit_and_check(shared):
    """Seven nodes are each drained in turn, after a first `check`. Without `shared`, the cluster has 100 nodes."""
    cluster = cluster_of(clusters.trace(shared)) if shared else pf.generate(nodes=100, pending=30)
    pf.check(cluster)
    nodes = Random(0).sample(cluster.nodes["node"].to_list(), 7)
    return {"times": [timed(lambda node: pf.check(cluster.drain(node)), node)[1] for node in nodes]}


def importing():
    code = "import time; t = time.monotonic(); from podfit import load, check; print(time.monotonic() - t)"
    return {
        "times": [float(subprocess.check_output([sys.executable, "-c", code], timeout=120)) for _ in range(5)]
    }


def _endless(shared):
    """Searches that are cut off while building a large formula, inside Z3, and in local search."""
    trace, hard = (
        pf.from_objects(i.manifests()) for i in (clusters.trace(shared), clusters.interlocking(80, 0))
    )
    return [(trace, "exact"), (hard, "exact"), (hard, "auto")]


def overrun(shared):
    shares = [
        timed(pf.place, cluster, method=method, timeout=limit)[1] / limit
        for cluster, method in _endless(shared)
        for limit in (1, 5)
    ]
    return {"text": f"at most {max(shares):.0%} of the limit"}


def stopping(shared):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for cluster, method in _endless(shared):
        threading.Timer(4, signal.raise_signal, [signal.SIGINT]).start()
        started = time.monotonic()
        try:
            pf.place(cluster, method=method, timeout=30)
        except KeyboardInterrupt:
            delays.append(time.monotonic() - started - 4)
    return {"times": delays}
