"""Each bundled example tells the story in its file's header."""

import pytest

import podfit as pf
from podfit.workloads.budgets import budgets
from tests.support.workloads import caveats, in_state


def verdict(cluster, **options):
    return pf.check(cluster, **options).verdict


def nodes_of(answer):
    return dict(answer.placements.select("pod", "node").rows())


@pytest.mark.parametrize(
    "name", ["gpu-cluster", "alternatives", "packed", "nominations", "training", "fragmented"]
)
def test_no_node_is_overfull(name):
    nodes = pf.example(name).nodes
    assert min(nodes[free].min() for free in ("cpu_free", "memory_free_gib", "gpus_free")) >= 0


def test_an_unknown_example_lists_the_known_ones():
    with pytest.raises(pf.InputError, match="alternatives, fragmented, gpu-cluster, nominations"):
        pf.example("../gpu")


def test_in_the_gpu_cluster_each_pending_pod_needs_one_taint_lifted():
    cluster = pf.example("gpu-cluster")
    assert in_state(cluster, "pending") == ["ml/train-2", "serving/gateway-new-1"]
    assert (verdict(cluster), len(pf.place(cluster).placements), cluster.caveats) == ("infeasible", 0, ())
    for opened in (cluster.uncordon("cpu-c1"), cluster.untaint("cpu-c2", "example.com/dedicated")):
        assert verdict(opened, pods="serving") == "feasible"
        rules = cluster.taints.filter(origin="rule")["target"]
        enough = {rule for rule in rules if verdict(opened.untaint_devices(rule=rule)) == "feasible"}
        assert enough == {"repair-h100-a1-gpu-7", "repair-a100-c1-gpu-3"}


def test_the_alternatives_fit_unless_finetune_takes_its_first_choice():
    cluster = pf.example("alternatives")
    assert nodes_of(pf.check(cluster))["ml/finetune-new-1"] == "a100-1"
    assert pf.fit(cluster, "ml/finetune").feasible_nodes == ["a100-1", "h100-1"]
    assert verdict(cluster.set_alternatives("ml/finetune", "hopper")) == "infeasible"


def test_the_packed_cluster_can_shrink_but_not_everywhere():
    cluster = pf.example("packed")
    assert set(cluster.pods["state"]) == {"running"}
    assert cluster.nodes["cpu_free"].sum() > cluster.nodes["cpu"].sum() / 2
    assert [each.allowed for each in budgets(cluster._snapshot)] == [1, 5]
    smaller = cluster.remove_nodes(["small-1", "small-2", "small-3", "small-4", "medium-1"])
    assert (verdict(smaller), smaller.caveats) == ("feasible", cluster.caveats)
    assert verdict(cluster.remove_nodes("medium-4"), pods="shop/db") == "infeasible"
    for nodes, harm in (
        ("small-5", "ownerless pod (shop/debug-shell)"),
        ("small-6", "disrupts small-6"),
        ("medium-5", "disrupts shop/report"),
        (["small-4", "medium-2"], "budget shop/cache"),
    ):
        assert harm in caveats(cluster.drain(nodes))


def test_odd_nominations_strand_nobody():
    cluster = pf.example("nominations")
    assert [pf.fit(cluster, pod).feasible_nodes for pod in ("batch/etl", "batch/render")] == [[], []]
    assert nodes_of(pf.check(cluster)) == {
        "batch/etl": "ssd-1",
        "batch/render": "arm-1",
        "batch/report": "general-1",
        "batch/simulation": "spare-1",
    }
    assert "does not exist: general-0" in caveats(cluster)
    assert verdict(cluster.remove_nodes("spare-1")) == "infeasible"
