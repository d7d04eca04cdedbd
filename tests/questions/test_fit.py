import pytest

import podfit as pf
from tests.support import build
from tests.support.build import node, pod


def gpu_cluster():
    request = build.first_available(new=build.need(2, "H100"), old=build.need(1, "A100"))
    broken = [build.device("gpu-0"), build.device("gpu-1", taints=["repair:NoSchedule"])]
    slices = [build.resource_slice("new", 2), build.resource_slice("old", [build.device("gpu-0", "A100")])]
    nodes = [node("new"), node("old"), node("broken", 1, taints=["hold:NoSchedule"])]
    others = [
        build.resource_slice("broken", broken),
        build.device_class(),
        build.claim_template("gpu", request),
    ]
    return pf.from_objects([*nodes, *slices, *others, pod("p", 2, templates=["gpu"])])


def test_every_reason_is_given_with_its_numbers():
    answer = pf.fit(gpu_cluster(), "default/p")
    assert (answer.verdict, answer.feasible_nodes) == ("feasible", ["new", "old"])
    assert answer.reasons["node"].unique().to_list() == ["broken"]
    reasons = "\n".join(answer.reasons["reason"])
    for words in ("hold:NoSchedule", "it needs 2, and the whole node has 1", "repair:NoSchedule", "gpu/old"):
        assert words in reasons


def test_requests_name_the_chosen_alternative():
    answer = pf.fit(gpu_cluster(), "default/p")
    assert [answer.requests(name) for name in ("new", "old", "broken")] == [["gpu/new"], ["gpu/old"], []]
    with pytest.raises(pf.InputError, match="'new'"):
        answer.requests("neww")


def test_a_running_pod_is_asked_about_as_if_it_had_left():
    answer = pf.fit(pf.from_objects([node("a"), node("b", 2), pod("p", 3, on="a")]), "default/p")
    assert answer.feasible_nodes == ["a"]
    assert "as if it had left" in answer.summary


def test_the_way_out_spares_a_controllers_taint_if_it_can():
    nodes = [
        node("a", taints=["karpenter.sh/disrupted:NoSchedule"]),
        node("b", taints=["x:NoSchedule", "y:NoExecute"]),
    ]
    cluster = pf.from_objects([*nodes, pod("p")])
    assert (
        "Lifting `x:NoSchedule` from `b` and lifting `y:NoExecute`"
        in pf.fit(cluster, "default/p")._explanation
    )
    assert "a controller owns that taint" in pf.fit(cluster.remove_nodes("b"), "default/p")._explanation


def test_nodes_that_time_did_not_reach_are_unknown():
    answer = pf.fit(gpu_cluster(), "default/p", timeout=0)
    assert (answer.verdict, answer.feasible_nodes, len(answer.unknown_nodes)) == ("unknown", [], 3)


def test_something_that_is_no_cluster():
    with pytest.raises(pf.InputError, match="load"):
        pf.fit("dump.yaml", "default/p")
