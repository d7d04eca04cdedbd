import json
from functools import partialmethod

import pytest

import podfit as pf
from podfit.questions.consolidate.baseline import search_prefixes
from podfit.solve.optimize.driver import Optimizer
from tests.support import build, workloads
from tests.support.build import HOST, ZONE, node
from tests.support.needs import shared_folder
from tests.support.spread_trace import spread_trace
from tests.support.workloads import allocated, budget, deployed, member, owned, with_metadata

KEEP = {"karpenter.sh/do-not-disrupt": "true"}


def running(name, on, cpu=1, **spec):
    return owned(build.pod(name, cpu, on=on, **spec), "ReplicaSet", f"{name}-set")


def consolidated(*objects, **options):
    return pf.consolidate(pf.from_objects(objects), **options)


def causes(answer):
    return dict(answer.kept.select("node", "cause").iter_rows())


def reason(answer, name):
    return answer.kept.filter(node=name)["reason"].item()


def volume_on(key, value):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    return [
        build.manifest(
            "PersistentVolume", "disk", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
        ),
        build.manifest(
            "PersistentVolumeClaim",
            "data",
            namespace="default",
            spec={"volumeName": "disk"},
            status={"phase": "Bound"},
        ),
    ]


def test_the_node_with_fewer_pods_goes():
    answer = consolidated(node("a"), node("b"), *deployed("web", ["a", "a", "b"]))
    assert (answer.removable_nodes, answer.upper_bound, answer.optimal) == (["b"], 1, True)
    assert answer.moves.rows() == [("default/web-h1-2", "b", "a", 1, "default/deployment/web")]
    assert answer.summary == "1 of 2 nodes can be removed by moving 1 pod, which is proved the most."
    drain, deletion = "\n".join(answer.commands).splitlines()
    assert (drain, deletion.split(" && ")[-1]) == (
        "kubectl drain b --ignore-daemonsets &&",
        "kubectl delete node b",
    )
    assert pf.check(answer.cluster).verdict == "feasible"


def test_it_beats_the_prefix_where_the_first_candidate_cannot_go():
    stuck = running("big", "a", cpu=4)
    answer = consolidated(*map(node, "abc"), stuck, *deployed("web", ["b", "b", "c", "c"]))
    assert (answer.baseline_nodes, len(answer.removable_nodes)) == ([], 1)
    assert "`default/big` would have no place" in reason(answer, "a")
    assert "it needs 4, with 0 of 4 free" in reason(answer, "a")
    assert "removes no node, which is 1 node short of this" in repr(answer)


def test_the_baseline_starts_with_the_least_disruptive_node():
    costly = with_metadata(
        running("p", "a"), annotations={"controller.kubernetes.io/pod-deletion-cost": "2000000000"}
    )
    assert consolidated(node("a"), node("b"), costly, *deployed("web", "bb")).baseline_nodes == ["b"]


@pytest.mark.parametrize(
    ("empty", "longest", "tried"), [(0, 5, [4, 6, 5]), (2, 2, [2, 5, 3]), (3, 1, [3, 1, 2])]
)
def test_the_baseline_is_a_binary_search(empty, longest, tried):
    asked = []
    search_prefixes(8, empty, lambda length: asked.append(length) or length <= longest)
    assert asked == tried


def test_two_nodes_can_go_together_though_neither_can_alone():
    """While either is left, their zone is a domain with no replica and no room."""
    nodes = [node("a", zone="a"), node("b1", cpu=1, zone="b"), node("b2", cpu=1, zone="b")]
    web = deployed("web", ["a", "b1"], topologySpreadConstraints=[build.spread("web")])
    cluster = pf.from_objects([*nodes, *web, running("other", "b2")])
    assert pf.consolidate(cluster, candidates="b1").removable_nodes == []
    assert pf.consolidate(cluster, candidates=f"{ZONE}=b").removable_nodes == ["b1", "b2"]


def test_a_device_that_spans_nodes_is_freed_by_the_pod_that_moves():
    claim = allocated(build.claim("gpu"), "fabric", ["gpu-0"], ["train"])
    devices = [build.device_class(), build.resource_slice("fabric", 1, allNodes=True), claim]
    answer = consolidated(
        node("a"), node("b"), *devices, running("train", "a", claims=["gpu"]), candidates="a"
    )
    assert answer.devices.select("node", "device").rows() == [("b", "gpu-0")]


PINS = {
    "do-not-disrupt": [with_metadata(running("p", "a"), annotations=KEEP)],
    "ownerless pod": [build.pod("p", on="a")],
    "nominated pod": [build.pod("p", nominated="a")],
    "local volume": volume_on(HOST, "a"),
    "disruption budget": [*deployed("web", "a"), budget("web", minAvailable=1)],
    "allocated device": [
        build.device_class(),
        build.resource_slice("a", 1),
        allocated(build.claim("gpu"), "a", ["gpu-0"], ["p"]),
        build.pod("p", claims=["gpu"]),
    ],
}


@pytest.mark.parametrize("cause", PINS)
def test_what_holds_a_node(cause):
    answer = consolidated(node("a"), node("b"), node("c"), *PINS[cause])
    assert (answer.removable_nodes, causes(answer), answer.optimal) == (["b", "c"], {"a": cause}, True)


def test_marked_nodes_and_the_control_plane_stay():
    nodes = [
        with_metadata(node("a"), annotations=KEEP),
        node("b", labels={"node-role.kubernetes.io/control-plane": ""}),
    ]
    assert causes(consolidated(*nodes, node("c"))) == {"a": "do-not-disrupt", "b": "control plane"}
    assert causes(consolidated(*nodes, node("c"), candidates="b")) == dict.fromkeys("ac", "not a candidate")


def test_daemon_mirror_ended_and_terminating_pods_hold_no_node():
    agent = build.workload("agent", kind="DaemonSet")
    mirror = with_metadata(build.pod("static", on="a"), annotations={"kubernetes.io/config.mirror": "x"})
    done = with_metadata(build.pod("done", on="a"), annotations=KEEP) | {"status": {"phase": "Succeeded"}}
    leaving = workloads.terminating(build.pod("leaving", on="a"))
    answer = consolidated(node("a"), agent, member(agent, "agent-a", "a"), mirror, done, leaving)
    assert (answer.removable_nodes, len(answer.moves)) == (["a"], 0)


def test_a_volume_in_a_zone_moves_within_it():
    mount = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    nodes = [node("a1", zone="a"), node("a2", zone="a"), node("b", zone="b")]
    answer = consolidated(
        *nodes, *volume_on(ZONE, "a"), running("db", "a1", volumes=mount), candidates=["a1"]
    )
    assert answer.moves["node"].to_list() == ["a2"]


def test_a_budget_is_shared_by_all_the_removed_nodes():
    answer = consolidated(*map(node, "abcd"), *deployed("web", "abcd"), budget("web", maxUnavailable=2))
    assert (len(answer.removable_nodes), answer.upper_bound) == (2, 2)
    assert "which allows 2. Removing the other nodes already evicts 2" in answer.kept["reason"][0]


def test_the_limit_on_nodes():
    answer = consolidated(*map(node, "abc"), *deployed("web", "ab"), max_nodes=1)
    assert (answer.removable_nodes, causes(answer)) == (["c"], dict.fromkeys("ab", "limit on nodes"))
    assert consolidated(node("a"), max_nodes=0).summary.endswith(". No node can be removed.")


@pytest.mark.parametrize("cost", [{"size=big": 1.25, "size=small": 0.096}, "price", "gpus"])
def test_one_costly_node_outweighs_two_cheap_ones(cost):
    big = node("big", labels={"size": "big", "price": "1.25"}, extra={"nvidia.com/gpu": "8"})
    small = [node(name, cpu=2, labels={"size": "small", "price": "0.096"}) for name in "ab"]
    cluster = pf.from_objects([big, *small, *deployed("web", ["a", "b", "big"])])
    answer, saving = pf.consolidate(cluster, cost=cost), 8 if cost == "gpus" else 1.25
    assert (answer.removable_nodes, answer.saving, answer.upper_bound) == (["big"], saving, saving)
    assert pf.consolidate(cluster).removable_nodes == ["a", "b"]


def test_pending_pods_need_not_fit_unless_they_are_named():
    objects = [node("a"), node("b"), *deployed("web", "ab"), build.pod("fits", 3), build.pod("huge", 9)]
    answer = consolidated(*objects)
    assert (len(answer.removable_nodes), answer.set_aside) == (1, ["default/huge"])
    assert any("`default/fits`" in caveat and "pods=" in caveat for caveat in answer.caveats)
    assert consolidated(*objects, pods="default").removable_nodes == []


def test_lost_scratch_data_is_a_caveat():
    pod = running("p", "a", volumes=[{"name": "tmp", "emptyDir": {}}])
    answer = consolidated(node("a"), node("b"), pod, candidates="a")
    assert any("emptyDir" in caveat for caveat in answer.caveats)
    assert "--delete-emptydir-data" in answer.commands[0]


def test_no_time_proves_nothing():
    answer = consolidated(*map(node, "abc"), *deployed("web", "abc"), timeout=0)
    assert (answer.removable_nodes, answer.optimal, answer.upper_bound) == ([], False, 3)
    assert set(causes(answer).values()) == {"no place found"}


def test_no_time_on_a_large_cluster_still_keeps_to_the_candidates():
    answer = consolidated(*(node(f"n{n}") for n in range(300)), candidates="n1", cost={"n1": 2}, timeout=0)
    assert (answer.removable_nodes, answer.upper_bound) == ([], 2)


def test_a_cluster_with_no_nodes():
    assert (
        consolidated(build.pod("p")).summary
        == "No node can be removed; 1 pending pod with no place is set aside."
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_nodes": -1}, "whole number"),
        ({"candidates": "nowhere"}, "no node 'nowhere'"),
        ({"cost": "cpus"}, "Did you mean 'cpu'"),
        ({"cost": {"a": 1}}, "no cost for b"),
        ({"cost": {"a": 1, "b": float("nan")}}, "must be a number"),
        ({"cost": HOST}, "must be a number"),
        ({"cost": 3}, "Give cost as"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        consolidated(node("a"), node("b"), **options)


def test_the_example_shows_itself_and_is_the_same_twice():
    answer = pf.consolidate(pf.example("packed"))
    assert answer == pf.consolidate(pf.example("packed"))
    assert answer.optimal
    assert answer.saving > answer.baseline_saving
    assert json.loads(json.dumps(answer.to_dict()))["removable_nodes"] == answer.removable_nodes
    assert f"{answer.removable_nodes[0]} (removed)" in answer.chart("before and after").to_json()


def test_the_first_round_on_the_trace_is_within_two_percent_of_its_bound(monkeypatch):
    monkeypatch.setattr(Optimizer, "solve", partialmethod(Optimizer.solve, rounds=1))
    answer = pf.consolidate(spread_trace(shared_folder()), timeout=600)
    assert answer.baseline_saving < 0.98 * answer.upper_bound <= answer.saving == len(answer.removable_nodes)
    assert len(answer.kept) == answer.cluster.nodes.height
