"""The printed commands, run by real kubectl, with the real controllers and scheduler."""

import pytest

import podfit as pf
from tests.cluster.test_real_controllers import BRIEF, dump, run
from tests.support import build
from tests.support.control_plane import CONTROLLERS
from tests.support.processes import wait_for
from tests.support.workloads import job, with_spec


def batch():
    made = job("batch", parallelism=2, completions=2)
    made["spec"]["template"]["spec"] |= BRIEF
    return made


WORKLOADS = {
    "web": build.workload("web", 2, **BRIEF),
    "db": with_spec(
        build.workload("db", 1, kind="StatefulSet", cpu=5, **BRIEF), podManagementPolicy="Parallel"
    ),
    "batch": batch(),
    "bare": build.pod("bare", **BRIEF),
}


@pytest.fixture
def plane(control_plane):
    control_plane.wipe()
    with control_plane.controllers((*CONTROLLERS, "statefulset", "job")):
        yield control_plane


def wait_until_placed(plane, name, count, nodes):
    def is_placed():
        pods = [
            pod
            for pod in dump(plane)._snapshot.pods.values()
            if f"/{name}" in pod.name and pod.state == "running"
        ]
        return (
            sum(pod.node in nodes and "dedicated" in str(pod.source.spec.affinity) for pod in pods) >= count
        )

    wait_for(is_placed, f"the pods of {name}", timeout=90)


def test_nodes_are_reserved_for_each_kind_of_workload(plane):
    # With no kubelet no pod gets ready, so a rollout must not wait for that.
    web = with_spec(WORKLOADS["web"], strategy={"type": "Recreate"})
    plane.create([*(build.node(f"n{n}", 8) for n in range(5)), *(WORKLOADS | {"web": web}).values()])
    wait_for(lambda: len(plane.list("Pod")) == 6, "the controllers", timeout=90)
    answers = {}
    for name in WORKLOADS:
        answers[name] = pf.taints_to_reserve(dump(plane), f"default/{name}", timeout=120)
        run(plane, answers[name].cluster.changes)
    with plane.scheduler():
        for name, count in {"web": 2, "db": 1, "batch": 2, "bare": 1}.items():
            wait_until_placed(plane, name, count, answers[name].reserved)
    assert len({node for answer in answers.values() for node in answer.reserved}) == 4


def test_a_reserved_device_goes_to_the_workload_and_not_to_an_earlier_pod(plane):
    objects = [
        build.node("a"),
        build.device_class(),
        build.resource_slice("a", 2),
        build.claim_template("gpu"),
    ]
    plane.create([*objects, build.workload("w", 1, kind="ReplicaSet", templates=["gpu"], **BRIEF)])
    wait_for(lambda: plane.list("ResourceClaim", build.DRA), "the claim", timeout=90)
    answer = pf.taints_to_reserve(dump(plane), "default/replicaset/w", by="device", timeout=120)
    run(plane, answer.cluster.changes)
    plane.create([build.claim("both", build.exactly(count=2)), build.pod("greedy", claims=["both"])])
    assert pf.fit(dump(plane), "default/greedy").feasible_nodes == []
    with plane.scheduler():
        wait_for(lambda: any(pod["spec"].get("nodeName") for pod in plane.list("Pod")), "a pod", timeout=90)
    assert [pod["metadata"]["name"][:2] for pod in plane.list("Pod") if pod["spec"].get("nodeName")] == ["w-"]
