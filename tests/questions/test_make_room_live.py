"""`make_room`'s commands under the real scheduler and controllers. `make conformance-room` runs many more seeds."""

import os
import threading
from contextlib import contextmanager, suppress
from random import Random

import pytest

import podfit as pf
from podfit.edits.clearing import MARK
from tests.support import build
from tests.support.control_plane import ApiError
from tests.support.crowded_clusters import GPUS
from tests.support.processes import wait_for
from tests.support.workloads import budget

FIRST, SEEDS = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "1"))
CONTROLLERS = ("deployment", "replicaset", "statefulset", "resourceclaim-controller", "disruption")


@contextmanager
def kubelets(plane):
    """Stands in for them: bound pods become ready, and terminating ones end."""
    stop, ready = threading.Event(), {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}

    def run():
        while not stop.wait(0.2):
            for pod in plane.list("Pod"):
                same = {"uid": pod["metadata"]["uid"]}
                with suppress(ApiError):
                    if "deletionTimestamp" in pod["metadata"]:
                        plane.request(
                            "DELETE", plane._path(pod), {"gracePeriodSeconds": 0, "preconditions": same}
                        )
                    elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                        plane.patch(pod, {"metadata": same, "status": ready}, "/status")

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(60)


def seeded(seed):
    """Nodes with plugin GPUs or devices, small workloads for the scheduler to spread, and pods for whole nodes."""
    random, is_dra = Random(seed), seed % 2
    nodes = [f"n{n}" for n in range(random.randint(4, 5))]
    objects = [
        build.node(n, 16, zone="ab"[i % 2], extra=None if is_dra else {GPUS: 4}) for i, n in enumerate(nodes)
    ]
    if is_dra:
        objects += [build.resource_slice(n, [build.device(f"gpu-{i}") for i in range(4)]) for n in nodes]
        objects += [
            build.device_class(),
            *(build.claim_template(f"g{n}", build.exactly("gpu", n)) for n in (1, 2, 4)),
        ]

    def gpus(count):
        return {"templates": [f"g{count}"]} if is_dra else {"extra": {GPUS: count}}

    running = [
        build.workload("web", len(nodes) - 1, 2, **gpus(1)),
        build.workload("db", 2, 2, kind="StatefulSet", **gpus(random.choice([1, 2]))),
        budget("web", maxUnavailable=random.randint(1, 2)),
    ]
    high = build.manifest("PriorityClass", "high", "scheduling.k8s.io/v1", value=9, preemptionPolicy="Never")
    rank = {"priorityClassName": "high"} if random.random() < 0.5 else {}
    return (
        [*objects, high, *running],
        [build.pod(f"job-{n}", 8 + n * (seed % 3 == 0), **gpus(4), **rank) for n in range(2)],
        len(nodes) + 1,
    )


@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS))
def test_the_commands_get_the_waiting_pods_bound(control_plane, seed):
    plane, (objects, jobs, replicas) = control_plane, seeded(seed)

    def running():
        pods = (pod for pod in plane.list("Pod") if "deletionTimestamp" not in pod["metadata"])
        return {pod["metadata"]["uid"]: pod for pod in pods if pod["status"]["phase"] == "Running"}

    plane.wipe()
    plane.create(objects)
    with plane.controllers(CONTROLLERS), plane.scheduler(podMaxBackoffSeconds=1), kubelets(plane):
        wait_for(lambda: len(running()) == replicas, "the workloads", timeout=120)
        wait_for(
            lambda: plane.get(objects[-1])["status"]["currentHealthy"] == replicas - 2,
            "the budget",
            timeout=60,
        )
        plane.create(jobs)
        wait_for(
            lambda: all(plane.get(job)["status"].get("conditions") for job in jobs), "attempts", timeout=60
        )
        before, answer = running(), pf.make_room(pf.from_kube(kubeconfig=plane.kubeconfig))
        assert answer.commands or seed
        if not answer.commands:
            pytest.skip(answer.summary)
        plane.shell(answer.commands, KUBECONFIG="")
        assert all(plane.get(job)["spec"].get("nodeName") for job in jobs)
        assert MARK not in str(plane.list("Node"))
        if answer.confirmed:
            wait_for(lambda: len(running()) == replicas + 2, "the successors", timeout=60)
        gone = {f"default/{before[uid]['metadata']['name']}" for uid in before.keys() - running().keys()}
        assert gone == set(answer.moves["pod"])
