import json

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store, replay_edit
from podfit.questions.taints_to_reserve.nodes import NodeSpace
from tests.support import build
from tests.support.trace import trace_store
from tests.support.workloads import allocated, deployed, job, member, owned

NODES = [build.node("a", 4, zone="x"), build.node("b", 4, zone="y"), build.node("c", 8, zone="y")]


def reserve(*objects, name="default/w", **options):
    return pf.taints_to_reserve(pf.from_objects(objects), name, **options)


def proved(answer):
    assert (answer.verdict, answer.optimal, len(answer.taints)) == ("feasible", True, len(answer.reserved))
    assert pf.check(answer.cluster, pods=answer.placements["pod"].to_list()).verdict == "feasible"
    return answer.reserved


def replayed(answer):
    cluster = answer._cluster
    for change in answer.cluster.changes[len(cluster.changes) :]:
        cluster = replay_edit(cluster, change.call.method, change.call.args, change.call.options)
    return cluster


def test_the_big_node_is_left_to_the_pod_that_needs_it():
    assert proved(reserve(*NODES, build.workload("w", 8))) == ["c"]
    answer = reserve(*NODES, build.workload("w", 8), build.pod("big", 6), build.pod("huge", 9))
    assert (proved(answer), answer.set_aside) == (["a", "b"], ["default/huge"])
    assert answer.tolerations == [
        {"key": "dedicated", "operator": "Equal", "value": "default-w", "effect": "NoSchedule"}
    ]
    assert '"values": ["default-w"]' in json.dumps(answer.to_dict()["affinity"])
    assert pf.fit(answer.cluster, "default/w").feasible_nodes == ["a", "b"]
    assert pf.fit(answer.cluster.apply(build.pod("new")), "default/new").feasible_nodes == ["c"]
    assert "tainted" in json.dumps(answer.chart().to_dict())


def test_a_full_cluster_gets_a_snug_reservation_where_the_master_is_too_large(monkeypatch):
    monkeypatch.setattr(NodeSpace, "affords_master", lambda *_: False)
    nodes = [build.node(name, cpu) for name, cpu in {"a": 16, "b": 6, "c": 6, "d": 2}.items()]
    answer = reserve(*nodes, build.workload("w", 8), build.workload("rest", 22))
    assert answer.reserved in (["b", "d"], ["c", "d"])


def test_infeasible_says_whether_sharing_would_do():
    shared = reserve(NODES[0], build.workload("w", 1), build.pod("other"))
    assert (shared.verdict, shared.lower_bound, shared.taints.height) == ("infeasible", None, 0)
    assert "as long as they share nodes" in repr(shared)
    assert not shared.cluster.changes
    assert "too little cpu" in repr(reserve(*NODES, build.workload("w", 1, cpu=9)))
    assert reserve(build.workload("w", 1)).verdict == "infeasible"
    assert reserve(*NODES, build.workload("w", 1), timeout=0).verdict == "unknown"


def test_running_pods_stay_unless_they_are_evicted():
    objects = [*NODES, *deployed("w", ["a", "a", "b"], cpu=2), *deployed("other", ["c"], cpu=3)]
    answer = reserve(*objects)
    assert len(proved(answer)) == 2
    assert "replaces all 3 running pods of the workload" in repr(answer)
    moved = reserve(*objects, build.pod("bare", on="c"), evict=True)
    assert (proved(moved), moved.moved, moved.remaining) == (["c"], ["default/other-h1-0"], ["default/bare"])
    assert "kubectl delete pod other-h1-0 -n default" in moved.cluster.changes.commands[2].splitlines()
    assert replayed(moved).pods.equals(moved.cluster.pods)


def test_of_equal_nodes_it_takes_the_workloads_own_and_then_an_empty_one():
    assert proved(reserve(*NODES[:2], *deployed("w", ["b"]))) == ["b"]
    assert proved(reserve(*NODES[:2], build.workload("w", 1), build.pod("other", "1m", on="a"))) == ["b"]


def test_a_spread_counts_the_reserved_nodes_alone():
    def spreading(**options):
        return reserve(
            *NODES, build.workload("w", 4, topologySpreadConstraints=[build.spread("w", **options)])
        )

    assert len(proved(answer := spreading())) == 1
    assert "in 1 of 2 domains" in " ".join(answer.caveats)
    assert len(proved(spreading(minDomains=2))) == len(proved(spreading(nodeAffinityPolicy="Ignore"))) == 2
    assert spreading(minDomains=3).verdict == "infeasible"


def test_a_spread_over_many_nodes_is_settled_by_counting():
    nodes = [build.node(f"n{n}", 8, zone="xyz"[n % 3]) for n in range(90)]
    workload = build.workload("w", 100, topologySpreadConstraints=[build.spread("w", minDomains=3)])
    assert len(proved(reserve(*nodes, workload))) == 15


def test_daemon_sets_and_pods_that_tolerate_everything():
    agent = build.workload("agent", kind="DaemonSet")
    answer = reserve(NODES[0], build.workload("w", 3), agent, member(agent, "agent-a", "a"))
    assert proved(answer) == ["a"]
    assert "`default/daemonset/agent`" in " ".join(answer.caveats)
    answer = reserve(
        NODES[0], build.workload("w", 3), build.pod("anywhere", tolerations=[{"operator": "Exists"}])
    )
    assert "does not keep out 1 pod (`default/anywhere`)" in " ".join(answer.caveats)


@pytest.mark.parametrize(
    "objects",
    [
        deployed("w", ["a", None]),
        [w := build.workload("w", 2, kind="StatefulSet"), member(w, "w-0", "a")],
        [w := build.workload("w", 2, kind="ReplicaSet"), member(w, "w-x", "a")],
        [w := job("w", parallelism=2), member(w, "w-x", "a")],
        [build.pod("w", on="a")],
        [owned(build.pod(name, on=on), "PyTorchJob", "w") for name, on in (("w-0", "a"), ("w-1", None))],
    ],
)
def test_every_kind_of_workload_and_its_edits_replayed(objects):
    answer = reserve(*NODES, *objects)
    assert proved(answer) == ["a"]
    assert set(answer.cluster.pods["state"]) == {"pending"}
    assert set(answer.cluster.pods["pod"]) == set(answer.placements["pod"])
    for frame in ("pods", "nodes", "taints"):
        assert getattr(replayed(answer), frame).equals(getattr(answer.cluster, frame))


def test_held_and_drained_pods_get_room_too():
    answer = reserve(*NODES, job("w", parallelism=6, suspend=True))
    assert proved(answer) == ["c"]
    assert "held, because Job default/w is suspended" in " ".join(answer.caveats)
    drained = pf.from_objects([*NODES, owned(build.pod("w-0", on="a"), "PyTorchJob", "w")]).drain("a")
    assert proved(pf.taints_to_reserve(drained, "default/w")) == ["b"]


def test_the_key_is_always_new():
    nodes = [*NODES, build.node("d", taints=["dedicated=ci:NoSchedule"])]
    assert reserve(*nodes, build.workload("w", 1)).taints["key"].to_list() == ["dedicated-2"]
    with pytest.raises(pf.InputError, match="already"):
        reserve(*nodes, build.workload("w", 1), taint="dedicated=w:NoSchedule")


@pytest.mark.parametrize(
    "options",
    [{"by": "zone"}, {"taint": "a:NoExecute"}, {"by": "device"}, {"evict": 1}, {"name": "default/none"}],
)
def test_bad_arguments(options):
    with pytest.raises(pf.InputError):
        reserve(*NODES, build.workload("w", 1), build.workload("none", 0), **options)


def test_devices_by_the_smallest_alternative_that_the_others_can_spare():
    devices = [build.device("h-0"), build.device("h-1"), *(build.device(f"a-{n}", "A100") for n in range(4))]
    choices = build.first_available(ampere=build.need(2, "A100"), hopper=build.need(1, "H100"))
    objects = [
        NODES[0],
        build.device_class(),
        build.resource_slice("a", devices),
        build.claim_template("gpu", choices),
    ]
    objects += [build.workload("w", 2, templates=["gpu"]), build.claim("one", build.exactly(model="H100"))]
    assert [each[-3:] for each in proved(reserve(*objects, by="device"))] == ["h-0", "h-1"]
    answer = reserve(*objects, build.pod("other", claims=["one"]), by="device")
    assert (len(proved(answer)), answer.affinity) == (3, None)
    assert replayed(answer).devices.equals(answer.cluster.devices)


def test_the_devices_that_it_holds_are_reserved_too():
    claim = allocated(build.claim("held"), "a", ["gpu-1"], ["w"])
    objects = [NODES[0], build.device_class(), build.resource_slice("a", 2), claim]
    answer = reserve(*objects, build.pod("w", on="a", claims=["held"]), by="device")
    assert (answer.reserved, answer.optimal) == ([f"{build.GPU}/a/gpu-1"], True)


def test_counting_sees_that_others_need_the_big_nodes():
    nodes = [build.node(f"big-{n}", 16) for n in range(60)] + [
        build.node(f"small-{n}", 4) for n in range(150)
    ]
    answer = reserve(*nodes, build.workload("w", 300, cpu=2), build.workload("other", 100, cpu=8))
    assert len(proved(answer)) == 10 + (300 - 80) // 2


def test_on_the_trace(shared):
    workload = build.workload("w", 400, cpu=8, extra={"nvidia.com/gpu": "4"})
    cluster = from_store(trace_store(shared, 2_000)).apply(workload)
    answer = pf.taints_to_reserve(cluster, "default/w", timeout=120)
    assert (len(answer.reserved), answer.optimal) == (200, True)
