"""The groups that schedulers and queues declare."""

import json
from collections import Counter

import pytest

import podfit as pf
from podfit.cluster.cluster import snapshot_of
from tests.support import build
from tests.support.build import HOST, ZONE
from tests.support.groups import composite, gang, groups_in, member, pod_group
from tests.support.workloads import allocated, job, with_metadata
from tests.workloads import operators


def loaded(*objects):
    return pf.from_objects([build.node("n", zone="a"), *objects])


def shapes(cluster):
    """Each group's members, minimum, minimum of parts and topology key."""
    found = groups_in(cluster).items()
    return {name: (len(g.pods), g.spec.minimum, g.spec.min_parts, g.spec.topology_key) for name, g in found}


@pytest.mark.parametrize(
    ("version", "mode", "restarts"),
    [
        ("v1alpha2", "PodGroup", True),
        ("v1alpha2", "Pod", False),
        ("v1alpha3", {"all": {}}, True),
        ("v1beta1", {"single": {}}, False),
    ],
)
def test_a_pod_group_in_each_version(version, mode, restarts, tmp_path):
    group = pod_group("g", 2, ZONE, disruptionMode=mode) | {"apiVersion": f"scheduling.k8s.io/{version}"}
    cluster = loaded(group, member("a", "g", on="n"), member("b", "g"), member("c", "g"), build.pod("other"))
    cluster.save(tmp_path / "saved.json")
    for each in (cluster, pf.load(tmp_path / "saved.json")):
        assert shapes(each) == {"default/g": (3, 2, 0, ZONE)}
        assert (groups_in(each)["default/g"].spec.restarts, each.caveats) == (restarts, ())


def test_each_replica_key_of_a_workload_is_a_gang():
    listed = {"podGroups": [{"name": "w", "policy": {"gang": {"minCount": 2}}}]}
    workload = build.manifest("Workload", "job", "scheduling.k8s.io/v1alpha1", "default", spec=listed)
    refs = [{"name": "job", "podGroup": "w", "podGroupReplicaKey": key} for key in "00111"]
    cluster = loaded(workload, *(build.pod(f"p{i}", workloadRef=ref) for i, ref in enumerate(refs)))
    assert shapes(cluster) == {"default/job/w/0": (2, 2, 0, ""), "default/job/w/1": (3, 2, 0, "")}


def test_composites_nest():
    cluster = loaded(
        composite("top", 2, ZONE),
        composite("mid", 1, parent="top"),
        *gang("a", 2, parent="mid"),
        *gang("b", 1, parent="top"),
    )
    (top,) = snapshot_of(cluster).groups.values()
    assert [part.spec.title for part in top.parts] == ["default/mid", "default/b"]
    assert shapes(cluster) == {
        "default/top": (3, 0, 2, ZONE),
        "default/mid": (2, 0, 1, ""),
        "default/a": (2, 2, 0, ""),
        "default/b": (1, 1, 0, ""),
    }


def test_a_missing_object_or_a_cycle_is_a_caveat():
    cluster = loaded(
        member("a", "g"), member("b", "g"), composite("c", parent="c"), *gang("h", 2, parent="c")
    )
    assert {"default/g": (2, 2, 0, ""), "default/h": (2, 2, 0, "")}.items() <= shapes(cluster).items()
    (caveat,) = cluster.caveats
    assert caveat.code == "missing-pod-group"
    assert "default/g" in caveat
    assert "default/c" in caveat


def test_a_basic_group_and_an_ended_pod_bind_nothing():
    ended = member("h-2", "h") | {"status": {"phase": "Failed"}}
    cluster = loaded(pod_group("g"), member("a", "g"), member("b", "g"), *gang("h", 2, minimum=3), ended)
    assert shapes(cluster) == {"default/h": (2, 3, 0, "")}


VOLCANO, KAI, KUEUE = "scheduling.volcano.sh/v1beta1", "scheduling.run.ai/v2alpha2", "kueue.x-k8s.io/"
IN_VOLCANO = {"scheduling.k8s.io/group-name": "g"}


def other_group(api, **spec):
    return build.manifest("PodGroup", "g", api, "default", spec=spec)


def pods(count, notes=None, stem="p", **rest):
    return [with_metadata(build.pod(f"{stem}{n}", **rest), annotations=notes or {}) for n in range(count)]


def test_four_kinds_of_pod_group_are_told_apart_by_their_api_group():
    objects = [
        *gang("g", 5),
        other_group("scheduling.x-k8s.io/v1alpha1", minMember=2),
        *pods(2, stem="a", labels={"scheduling.x-k8s.io/pod-group": "g"}),
        other_group(VOLCANO, minMember=3),
        *pods(3, IN_VOLCANO, "b"),
        other_group(KAI, minMember=4),
        *pods(4, {"pod-group-name": "g"}, "c"),
    ]
    assert sorted(loaded(*objects).groups.select("pods", "minimum").rows()) == [(n, n) for n in range(2, 6)]


@pytest.mark.parametrize(("minimum", "parts"), [(3, 2), (2, 0)])
def test_volcano_heeds_its_tasks_unless_they_exceed_the_group(minimum, parts):
    group = other_group(VOLCANO, minMember=minimum, minTaskMember={"ps": 1, "worker": 2})
    cluster = loaded(group, *pods(3, IN_VOLCANO | {"volcano.sh/task-spec": "worker"}))
    assert shapes(cluster)["default/g"] == (3, minimum, parts, "")


def test_volcanos_subgroups_and_tiers():
    policy = {"name": "s", "subGroupSize": 2, "minSubGroups": 1, "matchLabelKeys": ["part"]}
    group = other_group(
        VOLCANO, minMember=2, subGroupPolicy=[policy], networkTopology={"highestTierAllowed": 1}
    )
    cluster = loaded(group, *(p for part in "ab" for p in pods(2, IN_VOLCANO, part, labels={"part": part})))
    assert list(shapes(cluster).values()) == [(4, 2, 1, ""), (4, 0, 1, ""), (2, 2, 0, ""), (2, 2, 0, "")]
    assert [each.code for each in cluster.caveats] == ["network-tiers"]


def test_kais_subgroups():
    inner = [{"name": name, "parent": "all", "minMember": 2} for name in "ab"]
    top = {"name": "all", "minSubGroup": 1, "topologyConstraint": {"requiredTopologyLevel": ZONE}}
    members = (pods(2, {"pod-group-name": "g"}, n, labels={"kai.scheduler/subgroup-name": n}) for n in "ab")
    assert shapes(loaded(other_group(KAI, subGroups=[top, *inner]), *members)) == {
        "default/g": (4, 0, 1, ""),
        "default/g/all": (4, 0, 1, ZONE),
        "default/g/a": (2, 2, 0, ""),
        "default/g/b": (2, 2, 0, ""),
    }


def test_a_share_of_a_gpu_is_not_free():
    cluster = loaded(*pods(1, {"gpu-fraction": "0.5"}))
    assert (pf.check(cluster).verdict, [each.code for each in cluster.caveats]) == (
        "infeasible",
        ["gpu-shares"],
    )


def test_kueues_pod_group_waits_for_its_total():
    members = pods(2, {KUEUE + "pod-group-total-count": "3"}, labels={KUEUE + "pod-group-name": "g"})
    assert shapes(loaded(*members)) == {"default/g": (2, 3, 0, "")}


def test_a_stateful_set_under_kueue_is_one_group_with_its_planned_pods():
    owner, notes = build.workload("db", 3, kind="StatefulSet"), {KUEUE + "pod-group-serving": "true"}
    owner["spec"]["template"]["metadata"] |= {
        "labels": {"app": "db", KUEUE + "pod-group-name": "g"},
        "annotations": notes,
    }
    assert shapes(loaded(owner)) == {"default/db": (3, 3, 0, "")}


def test_kueues_topology_and_slices_nest_in_a_job_set():
    layers = json.dumps([{"topology": "rack", "size": 4}, {"topology": HOST, "size": 2}])
    notes = {
        KUEUE + "podset-required-topology": ZONE,
        KUEUE + "podset-slice-required-topology-constraints": layers,
    }
    cluster = loaded(operators.job_set(2, 4, notes=notes))
    assert Counter(shapes(cluster).values()) == {
        (9, 9, 0, ""): 1,
        (8, 0, 0, ZONE): 1,
        (4, 0, 0, "rack"): 2,
        (2, 0, 0, HOST): 4,
    }
    assert groups_in(cluster)["default/x/worker/slice-1"].pods == tuple(
        f"default/x-worker-1-{n}" for n in range(4)
    )
    assert groups_in(cluster)["default/x"].spec.enforced


def test_pod_sets_of_one_group_share_a_domain_in_each_replica():
    notes = {KUEUE + "podset-required-topology": ZONE, KUEUE + "podset-group-name": "both"}
    manifest = operators.leader_worker_set(
        notes=notes, policy={"leaderTemplate": operators.template("a", 2, notes)}
    )
    assert shapes(loaded(manifest)) == {f"default/x/{n}": (3, 3, 0, ZONE) for n in range(2)}


def test_slices_without_ranks_follow_the_pods_that_run():
    notes = {KUEUE + "podset-slice-required-topology": ZONE, KUEUE + "podset-slice-size": "2"}
    places = {"p0": "n", "p1": "m", "p2": "m", "p3": None}
    members = [operators.running(name, job("j"), "w", on=on, notes=notes) for name, on in places.items()]
    found = groups_in(loaded(build.node("m", zone="b"), *members)).values()
    assert [each.pods for each in found if each.spec.topology_key] == [
        ("default/p0", "default/p3"),
        ("default/p1", "default/p2"),
    ]


def test_a_pod_group_follows_the_job_that_owns_it():
    owner, labels = operators.pytorch_job(3), {"training.kubeflow.org/replica-type": "worker"}
    members = [operators.running(f"x-worker-{n}", owner, "w", labels, notes=IN_VOLCANO) for n in range(3)]
    cluster = loaded(owner, operators.below(other_group(VOLCANO, minMember=4), owner), *members)
    assert [shapes(cluster.scale("default/x", n)) for n in (1, 5)] == [
        {"default/x": (n, n, 0, "")} for n in (2, 6)
    ]
    assert cluster.groups["declared_by"].to_list() == ["PyTorchJob and Volcano's PodGroup"]


def test_groups_that_cross_are_a_caveat():
    members = [
        member(f"p{n}", "g", labels={"scheduling.x-k8s.io/pod-group": "g"} if n else {}) for n in range(3)
    ]
    outsider = build.pod("q", labels={"scheduling.x-k8s.io/pod-group": "g"})
    cluster = loaded(
        pod_group("g", 3), other_group("scheduling.x-k8s.io/v1alpha1", minMember=3), *members, outsider
    )
    assert (len(cluster.groups), [each.code for each in cluster.caveats]) == (1, ["crossing-groups"])


ONE_DEVICE = [build.device_class(), build.resource_slice("n", 1), build.claim_template("one")]
SHARED = [{"name": "one", "resourceClaimTemplateName": "one"}]


def test_a_group_shares_its_claim_and_keeps_it_when_one_pod_goes():
    members = [member(name, "g", templates=["one"]) for name in "ab"]
    assert pf.check(loaded(*ONE_DEVICE, pod_group("g", 2), *members)).verdict == "infeasible"
    cluster = loaded(*ONE_DEVICE, pod_group("g", 2, resourceClaims=SHARED), *members)
    assert pf.check(cluster).verdict == "feasible"
    status = {"status": {"resourceClaimStatuses": [{"name": "one", "resourceClaimName": "made"}]}}
    claim = allocated(build.claim("made"), "n", ["gpu-0"], ["a"])
    group = pod_group("g", 1, resourceClaims=SHARED) | status
    bound = [member(name, "g", on="n", templates=["one"]) for name in "ab"]
    snapshot = snapshot_of(loaded(*ONE_DEVICE, group, claim, *bound).delete("default/a"))
    assert snapshot.pods["default/b"].claims == ("default/made",)
    assert snapshot.claims["default/made"].status.allocation


def test_a_jobs_own_scheduling():
    policy = {"schedulingPolicy": {"gang": {}}, "schedulingConstraints": {"topology": [{"key": ZONE}]}}
    manifest = job("j", parallelism=3, scheduling=policy | {"resourceClaims": SHARED})
    manifest["spec"]["template"]["spec"]["resourceClaims"] = SHARED
    cluster = loaded(*ONE_DEVICE, manifest)
    assert (shapes(cluster), pf.check(cluster).verdict) == ({"default/j": (3, 3, 0, ZONE)}, "feasible")
