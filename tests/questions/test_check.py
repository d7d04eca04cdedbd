import json
import pickle
import re

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from tests.support import build
from tests.support.build import node, pod, pod_term, spread, workload
from tests.support.trace import trace_store

TAINT = "dedicated=ci:NoSchedule"


def terminating(name, cpu, on):
    manifest = pod(name, cpu, on=on)
    manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return manifest


def test_the_dump_is_explained_with_its_arithmetic(shared):
    answer = pf.check(pf.load(shared / "dumps" / "gpu-cluster.yaml"))
    assert (answer.verdict, len(answer.unplaced), answer.conflict.minimal) == ("infeasible", 2, True)
    text = " ".join(repr(answer).split())
    for words in (
        "ml/train cannot place 1 of its 2 pods.",
        "(the cluster has none) or 6 GPUs with memory over 70Gi",
        "1 is in use and 2 are tainted `example.com/repair:NoSchedule`, which leaves 5",
        "Deleting the rule `repair-gpu-node-1-gpu-6`",
        "default/cache cannot place 1 of its 3 pods.",
        "its anti-affinity to `app=cache` keeps it out",
    ):
        assert words in text
    assert not re.search(r"\||\bturn of\b|\bseat\b|\(assert", text)


def test_the_whole_trace_is_proved_not_to_fit(shared):
    answer = pf.check(from_store(trace_store(shared)), timeout=120)
    assert (answer.verdict, answer.upper_bound, len(answer.placements)) == ("infeasible", 7_300, 7_300)


def test_order_matters_in_both_directions():
    # The pod that attracts comes after its friend, though it is listed first.
    follower = pod("follower", affinity={"podAffinity": pod_term("db")})
    answer = pf.check(pf.from_objects([node("a"), follower, pod("db", labels={"app": "db"})]))
    assert answer.placements.sort("order")["pod"].to_list() == ["default/db", "default/follower"]
    # Together these two satisfy each other, but neither can be first.
    pair = [pod(a, labels={"app": a}, affinity={"podAffinity": pod_term(b)}) for a, b in ("xy", "yx")]
    assert pf.check(pf.from_objects([node("a"), *pair])).verdict == "infeasible"


def test_pods_nominated_to_each_others_only_node_both_get_placed():
    pods = [pod(f"to-{a}", 4, nominated=b, nodeSelector={build.HOST: a}) for a, b in ("ab", "ba")]
    cluster = pf.from_objects([node("a"), node("b"), *pods])
    assert pf.fit(cluster, "default/to-a").feasible_nodes == []
    assert [pf.check(cluster, method=method).verdict for method in ("auto", "exact")] == ["feasible"] * 2
    assert pf.check(cluster, pods="default/to-a").verdict == "infeasible"


def test_a_conflict_has_the_fewest_replicas_and_only_the_taints_that_matter():
    nodes = [node("a", 2), node("b", 2, taints=[TAINT]), node("tiny", "100m", taints=[TAINT])]
    conflict = pf.check(pf.from_objects([*nodes, workload("web", 4)])).conflict
    assert (len(conflict.pods), conflict.taints["target"].to_list(), conflict.minimal) == (3, ["b"], True)


def test_an_edit_leads_with_what_it_newly_strands():
    objects = [node("a"), node("b"), workload("web", 2, 3), pod("huge", 64)]
    answer = pf.check(pf.from_objects(objects).cordon("b"))
    assert answer.summary.startswith("The edit newly strands 1 pod (`default/web`).")
    assert [name.split("-")[0] for name in answer.newly_unplaced] == ["default/web"]
    assert repr(answer).index("default/web cannot") < repr(answer).index("default/huge has no")
    assert "default/huge" not in answer.conflict.pods
    assert pf.check(pf.from_objects(objects).add_nodes("a")).summary.startswith("The edit strands no pod")


def test_an_edit_moves_no_pod_that_can_stay():
    cluster = pf.generate(nodes=30, pending=20)
    before = dict(pf.check(cluster).placements.select("pod", "node").rows())
    closed = next(iter(before.values()))
    after = dict(pf.check(cluster.add_nodes(closed)).placements.select("pod", "node").rows())
    assert before.items() <= after.items()


def test_an_answer_does_not_depend_on_what_was_asked_before():
    fresh, used = (pf.generate(seed=3, nodes=12, utilisation=0.85, pending=25) for _ in range(2))
    pf.check(used)
    name = fresh.nodes["node"][0]
    assert pf.check(fresh.drain(name)) == pf.check(used.drain(name))


def test_it_says_when_waiting_would_be_enough():
    cluster = pf.from_objects([node("a"), terminating("old", 3, "a"), pod("new", 3)])
    assert "Waiting would be enough: all fit once 1 terminating pod" in pf.check(cluster).summary
    assert "Waiting would be enough" in repr(pf.fit(cluster, "default/new"))
    assert "Waiting" not in pf.check(cluster.apply(pod("huge", 9)), pods="default/huge").summary


def test_held_pods_are_left_out_unless_named():
    cluster = pf.from_objects([node("a"), pod("ready"), pod("gated", 9, schedulingGates=[{"name": "wait"}])])
    answer = pf.check(cluster)
    assert answer.verdict == "feasible"
    assert "1 held pod is left out" in answer.summary
    assert pf.check(cluster, pods="default/gated").verdict == "infeasible"


def test_a_drained_zone_stays_a_spread_domain_and_a_removed_one_does_not():
    app = workload("web", 4, topologySpreadConstraints=[spread("web")])
    cluster = pf.from_objects([node("a", zone="a"), node("b", zone="b"), app])
    assert len(pf.check(cluster.drain("b")).placements) == 1
    assert pf.check(cluster.remove_nodes("b")).verdict == "feasible"


def test_it_warns_where_the_scheduler_would_not_find_the_placement():
    nodes = [node("big", 8, labels={"gpu": "yes"}), node("small", 4)]
    cluster = pf.from_objects(
        [*nodes, pod("a-any", 4, priority=9), pod("b-picky", 8, nodeSelector={"gpu": "yes"})]
    )
    answer = pf.check(cluster)
    assert answer.verdict == "feasible"
    assert any("kube-scheduler" in caveat and "default/b-picky" in caveat for caveat in answer.caveats)
    assert pf.check(cluster.delete("default/a-any")).caveats == ()


def test_it_warns_that_a_stranded_pod_may_preempt():
    cluster = pf.from_objects([node("a"), pod("low", 3, on="a"), pod("high", 3, priority=9)])
    assert any("preempt" in caveat for caveat in pf.check(cluster).caveats)
    assert pf.check(pf.from_objects([node("a"), pod("low", 3, on="a"), pod("peer", 3)])).caveats == ()


@pytest.mark.parametrize("objects", [[], [node("a")], [pod("alone")]])
def test_clusters_that_lack_nodes_or_pods(objects):
    cluster = pf.from_objects(objects)
    for method in ("auto", "exact"):
        answer, best = pf.check(cluster, method=method), pf.place(cluster, method=method)
        assert answer.verdict == ("infeasible" if len(cluster.pods) else "feasible")
        assert (best.upper_bound, best.optimal) == (0, True)
        assert answer.placements.columns == ["pod", "node", "order", "workload"]
        assert answer.summary in answer._repr_html_()


def test_an_answer_is_plain_data_and_no_boolean():
    answer = pf.check(pf.example())
    assert pickle.loads(pickle.dumps(answer)) == answer
    assert json.loads(json.dumps(answer.to_dict()))["conflict"]["minimal"] is True
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(answer)


def test_no_time_is_unknown_and_never_no():
    answer = pf.check(pf.example(), timeout=0)
    assert (answer.verdict, answer.conflict, answer.upper_bound) == ("unknown", None, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "exakt"}, "'exact'"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": "5"}, "timeout"),
        ({"pods": "ml/trian"}, "ml/train"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(pf.InputError, match=words):
        pf.check(pf.example(), **options)


def test_bare_pods_past_the_paragraphs_are_not_passed_off_as_one_workload():
    pods = [pod(f"p{size}-{copy}", size) for size in range(10, 36) for copy in range(2)]
    answer = pf.check(pf.from_objects([node("a", 4), *pods]))
    assert "default/p35-0 and pods like it" in pf.report(answer, format="markdown").replace("\\", "")
