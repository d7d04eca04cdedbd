"""Sentences, frames and charts count only the GPUs that a pod could use, and never hide them."""

import json

import pytest

import podfit as pf
from tests.support import build
from tests.support.build import device, node, pod, workload

GPU = "nvidia.com/gpu"


def gpus(cluster):
    return cluster.nodes.select("gpus", "gpus_free", "gpus_tainted").rows()


def test_tainted_devices_are_neither_free_nor_unusable():
    devices = [
        device("gpu-0"),
        device("gpu-1", taints=["repair:NoSchedule"]),
        device("gpu-2", taints=["x:None"]),
    ]
    given = [node("a"), build.device_class(), build.resource_slice("a", devices), build.claim("c")]
    cluster = pf.from_objects([*given, pod("hog", cpu=4, on="a"), pod("p", claims=["c"])])
    assert gpus(cluster) == [(3, 2, 1)]
    chart = json.dumps(pf.check(cluster).chart("utilisation").to_dict())
    assert "2 of 3 GPUs unusable" in chart
    assert "and 1 tainted" in chart


def test_the_gpus_of_a_node_are_tainted_if_no_gpu_pod_can_get_in():
    taints = {"a": [], "b": [f"{GPU}:NoSchedule"], "c": ["team:NoSchedule"], "d": ["repair:NoSchedule"]}
    nodes = [node(name, extra={GPU: "2"}, taints=own) for name, own in taints.items()]
    cluster = pf.from_objects(
        [*nodes, pod("p", extra={GPU: "1"}, tolerations=[{"key": "team", "operator": "Exists"}])]
    )
    assert gpus(cluster) == [(2, 2, 0), (2, 2, 0), (2, 2, 0), (2, 0, 2)]
    assert gpus(cluster.cordon("a"))[0] == (2, 0, 2)


def test_a_lifted_taint_lets_in_only_the_workloads_that_suit_the_node():
    idle = [
        *(workload("small", 0), workload("huge", 0, cpu=64), workload("plugin", 0, extra={GPU: "1"})),
        *(workload("dra", 0, templates=["one"]), build.claim_template("one"), build.device_class()),
    ]
    given = [node("a", taints=["old:NoSchedule"]), pod("p"), *idle]
    assert pf.taints_to_lift(pf.from_objects(given)).lets_in["others"].to_list() == [["default/small"]]
    with_gpu = pf.from_objects([*given, build.resource_slice("a", 1)])
    assert pf.taints_to_lift(with_gpu).lets_in["others"].to_list() == [["default/dra", "default/small"]]
    assert "`serving/inference`" not in repr(pf.taints_to_lift(pf.example("gpu-cluster")))


def test_a_lifted_device_lets_in_only_the_workloads_that_can_reach_it():
    given = [
        node("a"),
        build.device_class(),
        build.resource_slice("a", [device("g", taints=["x:NoSchedule"])]),
    ]
    idle = [
        workload("near", 0, templates=["one"]),
        workload("far", 0, templates=["one"], nodeSelector={"a": "b"}),
    ]
    cluster = pf.from_objects([*given, *idle, build.claim_template("one"), pod("p", templates=["one"])])
    assert pf.taints_to_lift(cluster).lets_in["others"].to_list() == [["default/near"]]


@pytest.mark.parametrize(
    ("used", "scarcest"), [((3, "16Gi", 1), "memory"), ((3, "14Gi", 2), GPU), ((4, "14Gi", 1), "cpu")]
)
def test_a_reason_names_the_scarcest_resource_first(used, scarcest):
    hog = pod("hog", used[0], on="a", memory=used[1], extra={GPU: str(used[2])})
    cluster = pf.from_objects([node("a", extra={GPU: "2"}), hog, pod("p", 2, memory="4Gi", extra={GPU: "2"})])
    assert f"On `a`, too little {scarcest} is free" in repr(pf.fit(cluster, "default/p"))


def test_gpus_are_never_hidden_among_other_reasons():
    lacks = [{"cpu": "1"}, {"memory": "1Gi"}, {"ephemeral-storage": "1Gi"}, {"ephemeral-storage": "0"}]
    lacks += [{"cpu": "0"}, {"memory": "0"}, {"hugepages-2Mi": "0"}, {"hugepages-2Mi": "2Mi"}]
    ample = {GPU: "8", "ephemeral-storage": "9Gi", "hugepages-2Mi": "1Gi"}
    nodes = [node(f"n{n}-{copy}", extra=ample | lack) for n, lack in enumerate(lacks) for copy in range(2)]
    asked = {GPU: "1", "ephemeral-storage": "2Gi", "hugepages-2Mi": "8Mi"}
    cluster = pf.from_objects(
        [*nodes, node("z", extra=ample | {GPU: "0"}), pod("p", 2, memory="2Gi", extra=asked)]
    )
    explanation = repr(pf.fit(cluster, "default/p")).partition("Reasons")[0]
    assert f"other nodes, there is no {GPU} (1)" in explanation
    assert ", and more" in explanation
