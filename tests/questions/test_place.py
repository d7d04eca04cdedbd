import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from tests.benchmarks import clusters
from tests.support import build
from tests.support.build import node, pod, workload
from tests.support.trace import trace_store

GPUS = "nvidia.com/gpu"


def placed(answer):
    return sorted(name.split("/")[1] for name in answer.placements["pod"])


def test_the_first_5000_of_the_trace(shared):
    answer = pf.place(from_store(trace_store(shared, 5_000)), timeout=120)
    assert (len(answer.placements), answer.unplaced, answer.optimal) == (
        4_999,
        ["default/openb-pod-1639"],
        True,
    )
    assert "too little memory: it needs 720Gi, and the whole node has 384Gi" in " ".join(repr(answer).split())


def test_the_trace_with_devices_is_placed_validly_and_proved(shared):
    instance = clusters.trace_with_devices(shared)
    answer = pf.place(pf.from_objects(instance.manifests()), timeout=200)
    short = (
        answer.placements["pod"].str.strip_prefix("default/"),
        answer.devices["pod"].str.strip_prefix("default/"),
    )
    devices = list(zip(short[1], answer.devices["pool"], answer.devices["device"], strict=True))
    instance.validate(zip(short[0], answer.placements["node"], strict=True), devices)
    assert (len(answer.placements), answer.upper_bound) == (7_176, 7_176)


def test_one_pod_of_higher_priority_outweighs_many():
    answer = pf.place(pf.from_objects([node("a"), pod("big", 4, priority=1), workload("small", 4)]))
    assert (placed(answer), answer.optimal, answer.upper_bound) == (["big"], True, 4)


@pytest.mark.parametrize(
    ("weight", "winner"),
    [("pods", "one"), ("gpus", "eight"), (GPUS, "eight"), ({"default/eight": 5}, "eight")],
)
def test_weights(weight, winner):
    pods = [pod("eight", extra={GPUS: "8"}), workload("one", 3, extra={GPUS: "1"})]
    answer = pf.place(pf.from_objects([node("a", extra={GPUS: "8"}), *pods]), weight=weight)
    assert {name.split("-")[0] for name in placed(answer)} == {winner}
    assert answer.optimal


def test_gpus_count_claims_too():
    templates = [build.claim_template(name, build.exactly("gpu", n)) for name, n in (("four", 4), ("one", 1))]
    pods = [pod("four", templates=["four"]), workload("one", 2, templates=["one"])]
    cluster = pf.from_objects(
        [node("a"), build.device_class(), build.resource_slice("a", 4), *templates, *pods]
    )
    assert placed(pf.place(cluster, weight="gpus")) == ["four"]


@pytest.mark.parametrize("together", ["default/train", ["default/train"], "app=train", [["default/train"]]])
def test_63_of_64_workers_are_worth_nothing(together):
    cluster = pf.from_objects([*(node(f"n{n}", 9) for n in range(7)), workload("train", 64), pod("other", 2)])
    answer = pf.place(cluster, together=together)
    assert (placed(answer), answer.optimal, answer.upper_bound) == (["other"], True, 1)
    assert "needs room for 64 pods at once, and the cluster has room for 61." in " ".join(
        repr(answer).split()
    )


def test_a_list_in_together_is_one_group_and_overlapping_groups_merge():
    cluster = pf.from_objects([node("a", 2), pod("x"), pod("y"), pod("z")])
    assert len(pf.place(cluster, together=["default/x", "default/y", "default/z"]).placements) == 2
    assert placed(pf.place(cluster, together=[["default/x", "default/z"]])) == ["x", "z"]
    assert placed(pf.place(cluster, together=[["default/x", "default/y"], ["default/y", "default/z"]])) == []


def test_preferences_come_in_their_order():
    request = build.first_available(new=build.need(1, "H100"), old=build.need(1, "A100"))
    nodes = [node("soft", taints=["busy:PreferNoSchedule"]), node("old"), node("plain"), node("other")]
    slices = [
        build.resource_slice(n, [build.device("gpu", m)]) for n, m in (("soft", "H100"), ("old", "A100"))
    ]
    pods = [pod("ranked", templates=["gpu"]), pod("shy", nominated="soft"), pod("sure", nominated="other")]
    answer = pf.place(
        pf.from_objects([*nodes, *slices, build.device_class(), build.claim_template("gpu", request), *pods])
    )
    where = dict(answer.placements.select("pod", "node").rows())
    assert (where["default/ranked"], where["default/sure"], answer.preferred) == ("soft", "other", True)
    assert where["default/shy"] != "soft"
    assert answer.devices.select("request", "rank").rows() == [("gpu/new", 1)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weight": "gups"}, "gpus"),
        ({"weight": {"ml/train": 0.5}}, "whole number"),
        ({"together": "ml/train", "pods": "serving"}, "left out by pods="),
        ({"together": 3}, "a group"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(pf.InputError, match=words):
        pf.place(pf.example(), **options)


@pytest.mark.parametrize("together", ["default/train", "app=train", "default"])
def test_a_group_with_a_held_member_is_not_placed(together):
    quota = build.manifest("ResourceQuota", "q", spec={"hard": {"pods": "3"}})
    cluster = pf.from_objects([node("a", 9), quota, workload("train", 4), pod("other", namespace="x")])
    answer = pf.place(cluster, together=together)
    assert (answer.placements["pod"].to_list(), len(answer.unplaced), answer.optimal) == (
        ["x/other"],
        3,
        True,
    )
    assert "3 pods wait for a held member" in answer.summary
    assert "ResourceQuota default/q allows 3 pods" in answer.summary
