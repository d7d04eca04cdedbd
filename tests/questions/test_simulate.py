"""The queue, the scores, nominations, and the way out where the scheduler strands a pod."""

import json
import pickle

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.model.clock import OutOfTimeError, time_limit
from podfit.scheduler.simulation import stranded_by_scheduler
from tests.support import build as b
from tests.support.trace import trace_store


def simulate(*objects, **options):
    return pf.simulate(pf.from_objects(list(objects)), **options)


def nodes_of(answer):
    return {pod.removeprefix("default/"): node for pod, node in answer.placements["pod", "node"].rows()}


def column(answer, name):
    return dict(answer.scores["node", name].rows())


def created(pod, timestamp):
    return pod | {"metadata": pod["metadata"] | {"creationTimestamp": timestamp}}


def two_models():
    """The node with the first choice is the fuller one."""
    request = b.first_available(hopper=b.need(1, "H100"), ampere=b.need(1, "A100"))
    return [
        *(b.device_class(), b.node("new"), b.node("old"), b.pod("busy", 1, on="new", memory="4Gi")),
        *(b.resource_slice("new", 2), b.resource_slice("old", [b.device("gpu-0", "A100")])),
        *(b.claim("gpu", request), b.pod("p", memory="4Gi", claims=["gpu"])),
    ]


def test_the_queue_goes_by_priority_then_age_with_unmade_replicas_last():
    answer = simulate(
        b.node("n", 8),
        b.workload("a", 1),
        created(b.pod("b-young"), "2026-01-01T10:30:00Z"),
        created(b.pod("c-old"), "2026-01-01T11:00:00+01:00"),
        b.pod("b-typed"),
        created(b.pod("d-urgent", priority=5), "2026-06-01T00:00:00Z"),
    )
    assert list(nodes_of(answer)) == ["d-urgent", "c-old", "b-young", "b-typed", "a-new-1"]


def test_a_pod_that_fails_tries_again_after_the_others():
    follower = b.pod("a", affinity={"podAffinity": b.pod_term("db")})
    answer = simulate(b.node("n"), follower, b.pod("b", labels={"app": "db"}), b.pod("c"))
    assert list(nodes_of(answer)) == ["b", "c", "a"]


def test_strategies_pull_opposite_ways():
    objects = b.node("busy"), b.node("idle"), b.pod("r", 2, on="busy", memory="8Gi"), b.pod("p", memory="4Gi")
    least, most = simulate(*objects), simulate(*objects, strategy="most-allocated")
    assert (nodes_of(least), column(least, "resources")) == ({"p": "idle"}, {"idle": 75, "busy": 25})
    assert (nodes_of(most), column(most, "resources")) == ({"p": "busy"}, {"idle": 25, "busy": 75})
    assert least.scores["chosen"].to_list() == [True, False]
    assert least.placements["why"].to_list() == ["best of 2"]


def test_balance_scores_the_change_since_1_36():
    """On `skewed` the pod halves the gap between cpu and memory. On `even` it opens one."""
    hog = b.pod("hog", 0, on="skewed", memory="8Gi")
    objects = b.node("skewed"), b.node("even"), hog, b.pod("p", 1)
    assert column(simulate(*objects), "balance") == {"skewed": 81, "even": 68}
    assert column(simulate(*objects, release="v1.35.2-eks"), "balance") == {"skewed": 87, "even": 87}


def test_the_rank_of_a_device_alternative_scores_since_1_35():
    answer = simulate(*two_models())
    assert column(answer, "devices") == {"new": 200, "old": 174}
    assert answer.devices["request", "device"].rows() == [("gpu/hopper", "gpu-0")]
    earlier = simulate(*two_models(), release="1.34")
    assert (nodes_of(earlier), column(earlier, "devices")) == ({"p": "old"}, {"new": 0, "old": 0})


def test_an_allocated_claim_narrows_the_gap_between_ranks():
    *objects, _ = two_models()
    result = {"request": "nic/fast", "driver": "net", "pool": "all", "device": "nic-0"}
    held = b.claim("nic", b.first_available("nic", fast=b.need(), slow=b.need()))
    held["status"] = {"allocation": {"devices": {"results": [result]}}}
    answer = simulate(*objects, held, b.pod("p", claims=["gpu", "nic"]))
    assert column(answer, "devices") == {"new": 200, "old": 2 * (100 * 15 // 16)}


@pytest.mark.parametrize("known", [True, False])
def test_replicas_spread_by_default_even_where_the_dump_lacks_their_controller(known):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
    pods = [b.pod(name, "10m", on=on, labels={"app": "web"}) for name, on in (("r", "big"), ("p", None))]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner]
    controller = [b.workload("web", 2, kind="ReplicaSet")] * known
    answer = simulate(b.node("big", 64, "256Gi"), b.node("small", 1, "2Gi"), *pods, *controller)
    assert (nodes_of(answer), column(answer, "spread")) == ({"p": "small"}, {"small": 200, "big": 132})


def test_ties_follow_the_seed_and_are_a_caveat():
    cluster = pf.from_objects([b.node("a"), b.node("b"), b.node("c"), b.pod("p")])
    answers = [pf.simulate(cluster, seed=seed) for seed in range(12)]
    assert {answer.placements["node"][0] for answer in answers} == {"a", "b", "c"}
    assert answers[3] == pf.simulate(cluster, seed=3)
    assert answers[0].placements["why"][0] == "tie of 3"
    assert any("was a tie" in caveat for caveat in answers[0].caveats)


def test_an_older_release_and_a_large_cluster_are_caveats():
    nodes = [b.node(f"n{number}") for number in range(101)]
    nodes[0]["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.3"}
    caveats = " ".join(simulate(*nodes, b.pod("p")).caveats)
    assert "release='1.34'" in caveats
    assert "percentageOfNodesToScore" in caveats
    caveats = " ".join(simulate(*nodes[:100], b.pod("p"), release="1.34").caveats)
    assert "release=" not in caveats
    assert "percentageOfNodesToScore" not in caveats


def test_the_nominated_node_goes_before_a_better_one():
    answer = simulate(b.node("tight", 1), b.node("roomy", 64), b.pod("p", nominated="tight"))
    assert answer.placements["node", "why"].rows() == [("tight", "nominated")]


def test_nominations_that_cannot_be_kept():
    answer = pf.simulate(pf.example("nominations"))
    assert answer.unplaced == []
    assert dict(answer.nominations["pod", "event"].rows()) == {
        "batch/etl": "cleared",
        "batch/render": "passed over",
        "batch/report": "passed over",
        "batch/simulation": "taken",
    }


@pytest.mark.parametrize(
    ("policy", "event", "placed"), [(None, "cleared", {"a": "n"}), ("Never", "kept", {})]
)
def test_a_stale_nomination_holds_room_until_it_is_cleared(policy, event, placed):
    nominee = b.pod("b", 5, nominated="n", **({"preemptionPolicy": policy} if policy else {}))
    answer = simulate(b.node("n"), b.pod("a"), nominee)
    assert (nodes_of(answer), answer.nominations.rows()) == (placed, [("default/b", "n", event)])


def test_an_order_that_avoids_stranding():
    cluster = pf.from_objects([b.node("big", 4), b.node("small", 2), b.pod("a", 1), b.pod("b", 4)])
    answer = pf.simulate(cluster)
    assert answer.unplaced == answer.avoidable == ["default/b"]
    assert (answer.way_out.order, answer.way_out.choices) == (["default/b"], {})
    assert "needlessly" in answer.summary
    assert "Create default/b before any other pod" in " ".join(repr(answer).replace("`", "").split())
    assert pf.simulate(cluster, order=answer.way_out.order).unplaced == []
    assert stranded_by_scheduler(cluster._snapshot, cluster._snapshot.pending) == [
        cluster._snapshot.pods["default/b"]
    ]


def test_an_order_that_does_harm_is_advised_against():
    objects = b.node("big", 4), b.node("small", 2), b.pod("a", 4), b.pod("b", 1)
    answer = simulate(*objects, order="default/b")
    assert (answer.avoidable, answer.way_out.order) == (["default/a"], [])
    assert "Leave the order" in repr(answer)


def test_a_choice_of_node_where_no_order_helps():
    """`q` must follow `p`, which is drawn to the node that is too small for both."""
    together = b.pod("q", 2, affinity={"podAffinity": b.pod_term("p")})
    cluster = pf.from_objects(
        [
            b.node("a", 3),
            b.node("b", 4, taints=["x:PreferNoSchedule"]),
            b.pod("p", 2, labels={"app": "p"}),
            together,
        ]
    )
    way_out = pf.simulate(cluster).way_out
    assert (way_out.order, way_out.choices, way_out.is_enough) == ([], {"default/p": "b"}, True)
    assert nodes_of(pf.simulate(cluster, choices=way_out.choices)) == {"p": "b", "q": "b"}


def test_a_choice_of_devices_where_no_node_helps():
    def asking(name):
        request = b.first_available(first=b.need(2), second=b.need(1))
        return b.claim(name, request), b.pod(name, claims=[name])

    answer = simulate(b.device_class(), b.node("n"), b.resource_slice("n", 2), *asking("a"), *asking("b"))
    assert (answer.avoidable, answer.way_out.is_enough) == (["default/b"], False)
    assert answer.way_out.devices["request"].to_list() == ["gpu/second"] * 2


def test_a_pod_that_nothing_could_place_is_explained_and_not_avoidable():
    answer = simulate(b.node("n"), b.pod("fits"), b.pod("huge", 9))
    assert (answer.unplaced, answer.avoidable, answer.way_out) == (["default/huge"], [], None)
    assert "No other order" in answer.summary
    assert answer.reasons["pod", "rule"].rows() == [("default/huge", "NodeResourcesFit")]


def test_pods_narrows_the_queue_and_the_others_nominations_hold():
    objects = b.node("n"), b.pod("a", 3), b.pod("b", 3, nominated="n"), b.pod("c")
    answer = simulate(*objects, pods=["default/a", "default/c"])
    assert (nodes_of(answer), answer.unplaced) == ({"c": "n"}, ["default/a"])


def test_no_time_is_not_a_no():
    cluster = pf.from_objects([b.node("n"), b.pod("p")])
    answer = pf.simulate(cluster, timeout=0)
    assert (answer.finished, answer.way_out) == (False, None)
    assert "time ran out" in answer.summary
    with time_limit(0), pytest.raises(OutOfTimeError):
        stranded_by_scheduler(cluster._snapshot, cluster._snapshot.pending)


@pytest.mark.parametrize(
    "objects", [[b.node("n")], [b.pod("p")], two_models()], ids=["idle", "bare", "devices"]
)
def test_an_answer_is_plain_data_that_shows_itself(objects):
    answer = simulate(*objects)
    assert pickle.loads(pickle.dumps(answer)) == answer
    assert json.loads(json.dumps(answer.to_dict()))["finished"] is True
    assert answer.summary in " ".join(repr(answer).split())
    assert answer.scores.columns[:4] == ["pod", "node", "chosen", "total"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "MostAllocated"}, "Did you mean 'most-allocated'"),
        ({"release": 1.3}, "as text"),
        ({"release": "1.20"}, "1.30 and later"),
        ({"resources": {"cpus": 1}}, "Did you mean 'cpu'"),
        ({"resources": {"cpu": 0}}, "from 1 to 100"),
        ({"resources": ["cpu"]}, "with weights"),
        ({"seed": -1}, "whole number"),
        ({"preemption": "no"}, "True or False"),
        ({"order": ["default/running"]}, "not among the pods"),
        ({"choices": {"default/p": "m"}}, "'m'"),
        ({"choices": {"default/p": ["n", "o"]}}, "to one node"),
        ({"choices": ["n"]}, "dictionary"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        simulate(b.node("n"), b.node("o"), b.pod("p"), b.pod("running", on="n"), **options)


def test_scenarios_end_as_on_the_real_scheduler(shared):
    expected = json.loads((shared / "scenarios" / "expected.json").read_text())
    for name, case in expected.items():
        answer = pf.simulate(pf.load(shared / "scenarios" / name))
        is_fixed_since = name in ("all-as-second-choice.yaml", "rule-without-selector.yaml")
        placed = case["most_placeable" if is_fixed_since else "placed_by_kube_scheduler_1_34"]
        assert (len(answer.placements), len(answer.avoidable)) == (placed, case["most_placeable"] - placed), (
            name
        )


def test_the_trace_ends_near_the_real_schedulers_7061(shared):
    snapshot = from_store(trace_store(shared))._snapshot
    placed = len(snapshot.pending) - len(stranded_by_scheduler(snapshot, snapshot.pending))
    assert placed == pytest.approx(7061, rel=0.01)
