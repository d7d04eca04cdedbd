"""What a cluster's edits suppose, in words, and fixes that keep those edits."""

import pytest

import podfit as pf
from podfit.cluster.cluster import EDITS
from podfit.edits.changes import supposition
from podfit.questions.check import ways_out_of
from podfit.questions.keeping import keeping_edits
from podfit.questions.make_room.totals import moves_cannot_help
from tests.support.build import ZONE, node, pod
from tests.support.crowded_clusters import crowded_cluster, least_disruption
from tests.support.workloads import owned

SHELL = {"kind": "Pod", "metadata": {"name": "shell"}, "spec": {"containers": [{"name": "main"}]}}
SUPPOSED = {
    "taint": (("cpu-a1", "team=ml:NoSchedule"), "cpu-a1 is tainted with team=ml:NoSchedule"),
    "untaint": (
        ("cpu-c2", "example.com/dedicated"),
        "example.com/dedicated=ci:NoSchedule is lifted from cpu-c2",
    ),
    "taint_devices": (
        ("h100-a1/gpu-0", "bad:NoSchedule"),
        "the device gpu.example.com/h100-a1/gpu-0 is tainted with bad:NoSchedule",
    ),
    "untaint_devices": (("repair-h100-a1-gpu-7",), "is lifted from the device gpu.example.com/h100-a1/gpu-7"),
    "tolerate": (
        ("ml/train", "example.com/repair"),
        "example.com/repair is tolerated by StatefulSet ml/train",
    ),
    "set_alternatives": (("ml/embed", ["ada"]), "the request gpu of Deployment ml/embed tries only ada"),
    "cordon": ((["cpu-a1", "cpu-b1"],), "cpu-a1 and cpu-b1 are cordoned"),
    "uncordon": (("cpu-c1",), "cpu-c1 is uncordoned"),
    "drain": (("l4-a1",), "l4-a1 is drained"),
    "remove_nodes": (({ZONE: "zone-a"},), f"nodes with {ZONE}=zone-a are removed"),
    "add_nodes": (("h100-a1", 2), "2 nodes like h100-a1 are added"),
    "scale": (("ml/train", 1), "StatefulSet ml/train is scaled to 1 replica"),
    "apply": ((SHELL,), "Pod default/shell is applied"),
    "delete": (("ml/train-0",), "ml/pod/train-0 is deleted"),
    "nominate": (("ml/train-2", "h100-a1"), "ml/train-2 is nominated to h100-a1"),
    "disrupt": (("l4-a1", "disrupting"), "l4-a1 is marked as disrupting"),
    "bind": (({"ml/train-0": None},), "ml/train-0 is evicted"),
}


@pytest.fixture(scope="module")
def cluster():
    return pf.example("gpu-cluster")


def replica(name, cpu, on):
    return owned(pod(name, cpu, on), "ReplicaSet", name)


def ways(cluster):
    return ways_out_of(pf.check(cluster, timeout=600))


@pytest.mark.parametrize("edit", EDITS)
def test_every_kind_of_edit_is_worded(cluster, edit):
    arguments, words = SUPPOSED[edit]
    start = pf.example("alternatives") if edit == "set_alternatives" else cluster
    found = supposition(getattr(start, edit)(*arguments).changes)
    assert found.startswith("If ")
    assert found.endswith(words)


def test_several_edits_are_listed_and_many_are_counted(cluster):
    assert supposition(cluster.changes) == ""
    two = cluster.drain("l4-a1").cordon("cpu-a1").cordon("cpu-a1")
    assert supposition(two.changes) == "If l4-a1 is drained, and cpu-a1 is cordoned"
    four = two.cordon("cpu-b1").uncordon("cpu-c1")
    assert supposition(four.changes) == "If l4-a1 is drained, cpu-a1 is cordoned, and 2 more edits are made"
    assert supposition(pf.taints_to_lift(cluster).cluster.changes).count(" is ") == 2
    grown = cluster.add_nodes("cpu-a1", labels={ZONE: "zone-c"})
    assert supposition(grown.changes) == f"If 1 node like cpu-a1 is added with {ZONE}=zone-c"


@pytest.mark.parametrize("was_cordoned", [False, True])
def test_no_fix_uncordons_a_drained_node(was_cordoned, tmp_path):
    cluster = pf.from_objects([node("a"), replica("web", 1, "a")])
    if was_cordoned:
        cluster.cordon("a").save(tmp_path / "cordoned.json")
        cluster = pf.load(tmp_path / "cordoned.json")
    drained = cluster.drain("a")
    assert pf.taints_to_lift(drained).commands == ["kubectl uncordon a"]
    kept = keeping_edits(pf.taints_to_lift, drained)
    assert (kept.verdict, kept.commands) == ("infeasible", [])
    assert kept.summary.endswith("The edit itself is kept.")
    text = pf.report([drained, pf.place(drained), pf.make_room(drained)], format="markdown")
    assert "kubectl uncordon" not in text
    assert "Uncordoning" not in text
    assert "ncordon" not in pf.report(drained, format="markdown").replace(str(tmp_path), "")


def test_a_taint_that_an_edit_only_passes_on_may_be_lifted(cluster):
    grown = pf.from_objects([node("a", taints=["team:NoSchedule"]), replica("web", 4, "a"), pod("new", 4)])
    assert keeping_edits(pf.taints_to_lift, grown.add_nodes("a")).taints["target"].to_list() == ["a-new-1"]
    narrowed = cluster.untaint_devices("h100-a1/gpu-7").cordon("cpu-a1")
    assert (
        keeping_edits(pf.taints_to_lift, narrowed).question
        == "taints_to_lift(protect=['lifecycle', 'cpu-a1'])"
    )


def test_no_fix_moves_a_pod_that_an_edit_placed():
    nodes = [node("a", cpu=4), node("b", cpu=2)]
    moved = pf.from_objects([*nodes, replica("web", 2, "b"), pod("big", 4)]).bind({"default/web": "a"})
    assert pf.make_room(moved).moves["node"].to_list() == ["b"]
    assert keeping_edits(pf.make_room, moved).kept["cause"].to_list() == ["kept"]
    assert ways(moved).way("move pods").verdict == "infeasible"


def test_no_node_is_bought_in_a_lost_zone_and_undoing_is_not_called_a_fix():
    nodes = [node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")]
    web = owned(pod("web", 4, "a1", nodeSelector={ZONE: "a"}), "ReplicaSet", "web")
    cluster = pf.from_objects([*nodes, web, replica("db", 4, "a2")])
    assert ways(cluster.drain("a1")).way("add nodes").answer().nodes["zone"].to_list() == ["a"]
    lost = cluster.drain(f"{ZONE}=a")
    assert pf.nodes_to_add(lost).verdict == "feasible"
    assert [way.verdict for way in ways(lost).ways] == ["infeasible"] * 3
    assert ways(lost).way("add nodes").call == "nodes_to_add(cluster, avoid_zones=['a'])"
    assert "No fix keeps the edit" in repr(pf.check(lost))
    with pytest.raises(pf.InputError, match="no zone 'c'"):
        pf.nodes_to_add(cluster, avoid_zones="c")


def test_a_pod_that_never_fitted_does_not_hide_the_ways_out_of_an_edit():
    cluster = pf.from_objects([node("a"), replica("web", 1, "a"), pod("huge", 1000)])
    found = ways(cluster.drain("a"))
    assert found.way("add nodes").verdict == "infeasible"
    assert "the pods that had a place before the edit" in found.sentence
    assert found.useful.way("add nodes").answer().placements["pod"].to_list() == ["default/web"]


def test_the_totals_rule_out_only_moves_that_brute_force_rules_out():
    clusters = [
        each for each in map(crowded_cluster, range(30)) if each.pods.height * each.nodes.height <= 12
    ]
    clusters += [each.drain(each.nodes["node"][0]) for each in clusters]
    closed = [each for each in clusters if pf.check(each).verdict == "infeasible"]
    refuted = [each for each in closed if moves_cannot_help(each._snapshot, each._snapshot.pending)]
    assert 5 < len(refuted) < len(closed)
    assert [least_disruption(each, ["move"], "pods") for each in refuted] == [None] * len(refuted)
