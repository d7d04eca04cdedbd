import json
import math
import pickle
from itertools import islice

import pytest

import podfit as pf
from tests.support import build
from tests.support.real_scheduler import gates_for

A = ["a:NoSchedule"]


def lifted(objects, **options):
    answer = pf.taints_to_lift(pf.from_objects(objects), **options)
    assert answer.optimal
    return sorted(answer.taints["target"]) if answer.verdict == "feasible" else None


def gpus(node, *taints, model="H100"):
    return build.resource_slice(node, [build.device(f"d{n}", model, each) for n, each in enumerate(taints)])


def test_the_scenarios(shared):
    for name, expected in json.loads((shared / "scenarios/expected.json").read_text()).items():
        answer = pf.taints_to_lift(pf.load(shared / "scenarios" / name), protect=())
        found = len(answer.taints) if answer.verdict == "feasible" else None
        assert (found, answer.optimal) == (expected["fewest_taints_to_lift"], True), name


@pytest.mark.parametrize(("protect", "sets"), [((), 6), (None, 4)])
def test_every_smallest_set_of_the_dump(shared, protect, sets):
    cluster = pf.load(shared / "dumps/gpu-cluster.yaml")
    answer = pf.taints_to_lift(cluster, protect=protect)
    (group,) = answer.minimal_sets()
    listed = {frozenset(each["target"]) for each in group.sets()}
    assert (group.count, len(listed), group.cost) == (sets, sets, 2)
    assert frozenset(answer.taints["target"]) in listed
    assert {pf.check(each).verdict for each in group.clusters()} == {"feasible"}
    assert "karpenter.sh/disrupted" not in answer.taints["key"]
    assert pickle.loads(pickle.dumps(answer)) == answer
    assert json.loads(json.dumps(answer.to_dict()))["commands"] == answer.commands


def test_independent_choices_make_one_group():
    nodes = [build.node(f"{zone}{cpu}", cpu, zone=zone, taints=A) for zone in "xy" for cpu in (1, 2, 3)]
    pods = [build.workload(zone, 1, nodeSelector={build.ZONE: zone}) for zone in "xy"]
    (group,) = pf.taints_to_lift(pf.from_objects([*nodes, *pods])).minimal_sets()
    assert (group.count, sorted(group.choices["choice"])) == (9, [1, 1, 1, 2, 2, 2])


def test_a_daemon_pod_takes_the_room_that_lifting_opens():
    nodes = [build.node("small", 2, taints=A), build.node("large", 4, taints=[*A, "b:NoSchedule"])]
    objects = [*nodes, build.pod("p", 2)]
    assert lifted(objects) == ["small"]
    objects.append(build.workload("agent", kind="DaemonSet"))
    assert lifted(objects) == lifted(objects, pods="default/p") == ["large", "large"]
    answer = pf.taints_to_lift(pf.from_objects(objects))
    assert answer.lets_in["daemon_pods"].to_list() == [["default/agent-large"]] * 2
    assert "DaemonSets will start `default/agent-large`" in repr(answer)


def test_a_daemon_pod_that_can_never_fit_does_not_stop_one_workload():
    objects = [build.node("n", 2, taints=A), build.pod("p"), build.workload("agent", cpu=3, kind="DaemonSet")]
    assert (lifted(objects), lifted(objects, pods="default/p")) == (None, ["n"])


def test_lifting_everything_can_be_worse_than_lifting_some():
    spread = [build.spread("web", nodeTaintsPolicy="Honor")]
    nodes = [build.node("roomy", 4, zone="x", taints=A), build.node("tiny", "500m", zone="y", taints=A)]
    objects = [*nodes, build.workload("web", 3, topologySpreadConstraints=spread)]
    assert lifted(objects) == ["roomy"]
    assert pf.check(pf.from_objects(objects).untaint(["roomy", "tiny"], "a")).verdict == "infeasible"


def test_a_quota_that_holds_the_daemon_pod_of_one_node_only():
    quota = build.manifest("ResourceQuota", "q", namespace="ops", spec={"hard": {"pods": "1"}})
    agent = build.workload("agent", cpu=2, kind="DaemonSet", namespace="ops")
    nodes = [build.node("m", 2, taints=A), build.node("n", 2, taints=A)]
    assert lifted([*nodes, quota, agent, build.pod("p", 2)]) == ["m", "n"]


def test_weights_and_protection():
    objects = [build.node("big", 4, unschedulable=True), *(build.node(n, 2, taints=A) for n in "mn")]
    objects.append(build.workload("web", 4))
    assert lifted(objects) == lifted(objects, weights={"cordon": 1.5}) == ["big"]
    for options in (
        {"weights": {"cordon": 2.5}},
        {"weights": {"a": 0}},
        {"protect": "cordon"},
        {"protect": ["b*"]},
    ):
        assert lifted(objects, **options) == ["m", "n"]
    assert lifted(objects, weights={"big": 9, "*": 1}) == ["big"]
    assert lifted(objects, protect=["node.kubernetes.io/*", "a:NoSchedule"]) is None
    misspelt = pf.taints_to_lift(pf.from_objects(objects), protect=iter(["cordno"]))
    assert misspelt.caveats == ("`cordno` in protect= matches no taint of this cluster.",)


def test_aiming_at_a_first_choice():
    request = build.first_available(new=build.need(1, "H100"), old=build.need(1, "A100"))
    objects = [
        build.node("m"),
        build.node("n"),
        gpus("m", A),
        gpus("n", [], [], model="A100"),
        build.device_class(),
    ]
    objects += [build.claim_template("gpu", request), *(build.pod(name, templates=["gpu"]) for name in "pq")]
    assert (lifted(objects), lifted(objects, first_choice=True)) == ([], None)
    answer = pf.taints_to_lift(pf.from_objects(objects), first_choice="default/q")
    assert answer.taints["target"].to_list() == [f"{build.GPU}/m/d0"]
    assert dict(answer.devices.select("pod", "request").rows()) == {
        "default/p": "gpu/old",
        "default/q": "gpu/new",
    }
    assert "belongs to the driver" in repr(answer)


def test_what_lifting_places_where_it_cannot_place_all():
    closed = build.node("closed", 200, taints=["karpenter.sh/disrupted:NoSchedule"])
    for size in (2, 600):
        nodes = [build.node(f"n{n:03}", 2, taints=A) for n in range(size)]
        answer = pf.taints_to_lift(
            pf.from_objects([*nodes, closed, build.pod("huge", 99), build.workload("web", 2)])
        )
        assert (answer.verdict, len(answer.taints), answer.unplaced) == ("infeasible", 1, ["default/huge"])
        assert answer.optimal
        assert "Lifting 1 taint places 2" in answer.summary
        assert "1 protected taint (`karpenter.sh/disrupted`) was left alone" in repr(answer)


def test_who_else_gets_in():
    objects = [build.node("n", taints=A), build.node("m", 0), build.pod("p"), build.workload("idle", 0)]
    objects += [build.workload("elsewhere", 0, nodeSelector={build.HOST: "m"})]
    objects += [build.workload("welcome", 0, tolerations=[{"operator": "Exists"}])]
    answer = pf.taints_to_lift(pf.from_objects(objects))
    assert answer.lets_in.select("count", "others").rows() == [(1, ["default/idle"])]
    assert answer.chart("taints").to_dict()["title"]["text"].startswith("1 taint lifted")


def test_who_else_gets_a_device():
    objects = [build.node("n"), gpus("n", A), build.device_class(), build.claim_template("any")]
    objects += [
        build.claim_template("old", build.exactly("gpu", 1, "A100")),
        build.pod("p", templates=["any"]),
    ]
    objects += [build.workload(name, 0, templates=[name]) for name in ("any", "old")]
    assert pf.taints_to_lift(pf.from_objects(objects)).lets_in["others"].to_list() == [["default/any"]]


def test_the_narrowest_toleration():
    nodes = [build.node(name, taints=[f"pool={name[0]}:NoSchedule"]) for name in ("a1", "a2", "b1")]
    objects = [*nodes, build.workload("web", 2), build.workload("agent", cpu=4, kind="DaemonSet")]
    answer = pf.taints_to_lift(pf.from_objects(objects), by="tolerating")
    assert lifted(objects) is None
    assert answer.tolerations.rows() == [("default/deployment/web", "nodes", "pool", "b", "NoSchedule")]
    assert pf.check(answer.cluster).verdict == "feasible"


def test_no_toleration_is_proposed_for_a_job_that_has_started():
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "train", "uid": "1"},
        "spec": {"template": build.workload("train", 1)["spec"]["template"]},
        "status": {"startTime": "2025-01-01T00:00:00Z"},
    }
    answer = pf.taints_to_lift(pf.from_objects([build.node("a", taints=A), job]), by="tolerating")
    assert (answer.verdict, answer.commands) == ("infeasible", [])


@pytest.mark.parametrize("origin", ["node", "device", "rule"])
@pytest.mark.parametrize("needed", [8, 60])
def test_counting_proves_any_so_many_of_many(origin, needed):
    names = [f"n{number:02}" for number in range(60)]
    objects = [build.node(name, taints=A * (origin == "node")) for name in names]
    objects += [gpus(name, [], A * (origin == "device")) for name in names]
    objects += [build.taint_rule(name, *A, pool=name, device="d1") for name in names if origin == "rule"]
    objects += [build.device_class(), build.claim_template("two", build.exactly("gpu", 2))]
    answer = pf.taints_to_lift(
        pf.from_objects([*objects, build.workload("train", needed, templates=["two"])])
    )
    assert (len(answer.taints), answer.optimal) == (needed, True)
    group = next(answer.minimal_sets())
    assert group.count == math.comb(60, needed)
    assert [len(each) for each in islice(group.sets(), 1)] == [needed]


def test_counting_knows_of_rival_workloads_and_of_zones():
    nodes = [build.node(f"n{n:02}", 4, zone="xyz"[n // 30], taints=A) for n in range(90)]
    assert len(lifted([*nodes, build.workload("three", 40, 3), build.workload("one", 80, 1)])) == 50
    assert (
        len(lifted([*nodes, build.workload("web", 60, topologySpreadConstraints=[build.spread("web")])]))
        == 15
    )


@pytest.mark.parametrize("replicas", [30, 31, 32])
def test_counting_shares_out_the_remainder_over_zones(replicas):
    nodes = [build.node(f"n{n:02}", 1, zone="xyz"[n // 30], taints=A) for n in range(90)]
    web = build.workload("web", replicas, topologySpreadConstraints=[build.spread("web")])
    assert len(lifted([*nodes, web])) == replicas


def test_on_an_edited_cluster_it_leads_with_the_edit():
    cluster = pf.from_objects([build.node("n"), build.pod("p")]).cordon("n")
    answer = pf.taints_to_lift(cluster)
    assert answer.summary.startswith("The edit newly strands 1 pod")
    assert (answer.commands, len(answer.cluster.changes)) == (["kubectl uncordon n"], 2)


def test_no_time_is_never_a_no():
    cluster = pf.from_objects([build.node("n", taints=A), build.pod("p")])
    for by in ("lifting", "tolerating"):
        answer = pf.taints_to_lift(cluster, by=by, timeout=0)
        assert (answer.verdict, answer.optimal, answer.commands) == ("unknown", False, [])
    with pytest.raises(TimeoutError):
        next(pf.taints_to_lift(cluster).minimal_sets(timeout=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protect": 3}, "list of taints"),
        ({"protect": [3]}, "not a taint"),
        ({"protect": "a,b"}, "as a list"),
        ({"weights": ["a"]}, "must map"),
        ({"weights": {"a": -1}}, "weight of 'a'"),
        ({"weights": {"a": math.inf}}, "protect="),
        ({"weights": {"a": math.nan}}, "weight of 'a'"),
        ({"by": "tolerate"}, "tolerating"),
        ({"pods": "default/p", "first_choice": "default/q"}, "left out by pods="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        lifted([build.node("n"), build.pod("p"), build.pod("q")], **options)


@pytest.mark.parametrize("by", ["lifting", "tolerating"])
def test_the_real_scheduler_binds_the_pods_after_the_printed_fix(control_plane, tmp_path, by):
    objects = [build.node("cpu", 8, taints=["team=a:NoSchedule"]), build.node("gpu", 2, unschedulable=True)]
    objects += [
        build.device_class(),
        gpus("gpu", A, []),
        build.taint_rule("repair", "b:NoSchedule", device="d1"),
    ]
    pods = [build.pod("web", 6), build.pod("train", claims=["two"])]
    objects += [build.claim("two", build.exactly("gpu", 2)), *pods]
    control_plane.wipe()
    control_plane.create(objects)
    answer = pf.taints_to_lift(pf.from_kube(kubeconfig=control_plane.kubeconfig), by=by)
    assert sorted(answer.taints["origin"]) == ["cordon", "device", "node", "rule"]

    def states():
        return [control_plane.get(pod) for pod in pods]

    with control_plane.scheduler(gates=gates_for(objects)) as scheduler:
        scheduler.wait_for(lambda: all(pod["status"].get("conditions") for pod in states()), "two refusals")
        assert not any(pod["spec"].get("nodeName") for pod in states())
    control_plane.shell(answer.commands, folder=tmp_path)
    with control_plane.scheduler(gates=gates_for(objects)) as scheduler:
        scheduler.wait_for(lambda: all(pod["spec"].get("nodeName") for pod in states()), "two bindings")
    bound = {f"default/{pod['metadata']['name']}": pod["spec"]["nodeName"] for pod in states()}
    assert bound == dict(answer.placements.select("pod", "node").rows())
