import json

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from tests.support import build
from tests.support.trace import trace_store
from tests.support.workloads import allocated, deployed, job, member, quota, with_metadata, with_spec

NODES = [build.node("a", zone="x"), build.node("b", zone="y")]
GPUS = [build.device_class(), build.resource_slice("a", 3), build.resource_slice("b", 2)]
DISK = {
    "accessModes": ["ReadWriteOnce"],
    "resources": {"requests": {"storage": "1Gi"}},
    "storageClassName": "disk",
}
DISKS = build.manifest(
    "StorageClass", "disk", "storage.k8s.io/v1", provisioner="csi", volumeBindingMode="WaitForFirstConsumer"
)


def room(*objects, name="default/w", **options):
    return pf.headroom(pf.from_objects(objects), name, **options)


def proved(answer):
    assert (answer.optimal, answer.upper_bound) == (True, answer.count)
    return answer.count


def database(replicas):
    templates = [{"metadata": {"name": "data"}, "spec": DISK}]
    return with_spec(build.workload("w", replicas, kind="StatefulSet"), volumeClaimTemplates=templates)


def test_it_counts_beyond_the_running_and_the_pending_replicas():
    answer = room(*NODES, *deployed("w", ["a", None], cpu="1500m"))
    assert proved(answer) == 2
    assert answer.summary.startswith(
        "2 more replicas of `default/w` fit, for 4 in all, while 1 pending pod keeps"
    )
    assert "too little cpu is free: it needs 1.5, with 1 of 4 free" in answer.limit
    assert set(answer.reasons["node"]) == {"a", "b"}
    assert pf.check(answer.cluster).verdict == "feasible"
    assert pf.check(answer.cluster.scale("default/w", 5)).verdict == "infeasible"
    assert "kubectl scale deployment w -n default --replicas=4" in repr(answer)
    assert json.loads(json.dumps(answer.to_dict()))["count"] == 2
    assert "Room for 2 replicas" in json.dumps(answer.chart("room").to_dict())


def test_pending_pods_keep_a_place_and_the_backlog_is_set_aside():
    objects = [*NODES, build.workload("w", 0, cpu=2), build.pod("small", 1), build.pod("small-too", 1)]
    answer = room(*objects, build.pod("huge", 9))
    assert (proved(answer), answer.set_aside) == (3, ["default/huge"])
    assert "`default/huge`" in repr(answer)
    assert proved(room(*objects, pods=[])) == 4


def test_no_replica_displaces_a_pending_pod_of_lower_priority():
    urgent = build.workload("w", 0, cpu=4, priorityClassName="system-cluster-critical")
    assert proved(room(*NODES, urgent, build.pod("humble", 1))) == 1


def test_a_taint_that_stops_the_next_is_named_with_the_way_out():
    answer = room(NODES[0], build.node("b", taints=["repair:NoSchedule"]), build.workload("w", 1, cpu=4))
    assert proved(answer) == 0
    assert "Lifting `repair:NoSchedule` from `b` would let it in" in answer.limit
    assert not answer.cluster.changes


@pytest.mark.parametrize(("pods", "count"), [("4", 2), ("2", 0), ("100", 6)])
def test_quota_goes_to_the_waiting_pods_first(pods, count):
    answer = room(*NODES, quota({"pods": pods}), build.workload("w", 1), build.workload("z", 1))
    assert proved(answer) == count
    assert (f"ResourceQuota default/quota allows {pods} pods" in answer.limit) == (pods != "100")


def test_quota_on_devices_and_on_volumes():
    limit = quota({"gpu.deviceclass.resource.k8s.io/devices": "2"})
    workload = build.workload("w", 0, templates=["gpu"])
    assert proved(room(*NODES, *GPUS, limit, build.claim_template("gpu"), workload)) == 2
    assert proved(room(*NODES, DISKS, quota({"requests.storage": "3Gi"}), database(1))) == 2


def test_a_limit_range_that_refuses_the_pod():
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    limits = build.manifest("LimitRange", "limits", namespace="default", spec=limits)
    answer = room(*NODES, limits, build.workload("w", 0, cpu=2))
    assert proved(answer) == 0
    assert "LimitRange default/limits" in answer.limit


def test_each_member_of_a_stateful_set_attaches_a_volume():
    drivers = {"drivers": [{"name": "csi", "nodeID": "id", "allocatable": {"count": 2}}]}
    limits = [build.manifest("CSINode", name, "storage.k8s.io/v1", spec=drivers) for name in "ab"]
    answer = room(*NODES, *limits, DISKS, database(1))
    assert proved(answer) == 3
    assert "cannot attach more volumes" in answer.limit


def test_members_use_up_the_local_volumes():
    local = DISKS | {"provisioner": "kubernetes.io/no-provisioner"}
    where = {"matchExpressions": [{"key": build.HOST, "operator": "In", "values": ["a"]}]}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": DISK["accessModes"], "storageClassName": "disk"}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [where]}}}
    status = {"phase": "Available"}
    volumes = [build.manifest("PersistentVolume", f"v{n}", spec=spec, status=status) for n in range(3)]
    assert proved(room(*NODES, local, *volumes, database(0))) == 3


def test_members_come_in_order_so_a_kept_volume_stops_the_later_ones():
    lost = build.manifest(
        "PersistentVolumeClaim", "data-w-3", namespace="default", spec=DISK, status={"phase": "Lost"}
    )
    answer = room(*NODES, DISKS, lost, database(1))
    assert proved(answer) == 2
    assert "data-w-3" in answer.limit


def test_a_job_is_measured_by_room_and_its_work_is_noted():
    answer = room(*NODES, job("w", parallelism=1, completions=3, completionMode="Indexed", suspend=True))
    assert proved(answer) == 7
    assert "has work left for 2 more pods" in " ".join(answer.caveats)
    assert "suspended" in " ".join(answer.caveats)


def test_a_bare_pod_is_a_template_and_a_member_stands_for_its_workload():
    answer = room(*NODES, build.pod("w", 2, on="a"))
    assert (proved(answer), answer.summary[:8]) == (3, "3 copies")
    assert len(pf.check(answer.cluster).placements) == 3
    members = database(1)
    assert proved(room(*NODES, DISKS, members, member(members, "w-0", "a"), name="default/w-0")) == 7


def test_a_running_pod_whose_claim_template_is_not_in_the_input():
    pod = build.pod("w", on="a", templates=["gpu"])
    pod["status"] = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "w-gpu"}]}
    claim = allocated(build.claim("w-gpu"), "a", ["gpu-0"], ["w"])
    assert proved(room(*NODES, *GPUS, with_metadata(pod, uid="uid-w"), claim)) == 4


def test_claims_of_their_own_and_one_that_all_share():
    choices = build.first_available(pair=build.need(2), single=build.need(1))
    own = build.workload("w", 0, templates=["gpu"])
    assert proved(room(*NODES, *GPUS, build.claim_template("gpu", choices), own)) == 5
    shared = [*GPUS, build.claim("gpu"), build.workload("w", 0, claims=["gpu"])]
    answer = room(*NODES, *shared)
    assert proved(answer) == 4
    assert "shared claim" in answer.limit


def test_a_claim_serves_no_more_than_256_pods():
    big = build.node("a", 1000, extra={"pods": "1000"})
    answer = room(big, *GPUS, build.claim("gpu"), build.workload("w", 0, claims=["gpu"]))
    assert proved(answer) == 256
    assert "256 pods" in answer.limit


def test_spread_and_affinity():
    nodes = [build.node("a", 10, zone="x"), build.node("b", 2, zone="y"), build.node("c", 1, zone="y")]
    answer = room(*nodes, build.workload("w", 0, topologySpreadConstraints=[build.spread("w")]))
    assert proved(answer) == 7
    assert "skew of 1" in answer.limit
    assert (
        proved(room(*nodes, build.workload("w", 1, affinity={"podAntiAffinity": build.pod_term("w")}))) == 2
    )
    assert (
        proved(room(*nodes[::-1], build.workload("w", 0, affinity={"podAffinity": build.pod_term("w")})))
        == 10
    )


def test_no_nodes_no_time_and_bad_names():
    assert "no nodes" in room(build.workload("w", 0)).limit
    late = room(*NODES, build.workload("w", 0), timeout=0)
    assert (late.count, late.upper_bound, late.optimal) == (0, 8, False)
    with pytest.raises(pf.InputError, match="DaemonSet"):
        room(*NODES, build.workload("w", kind="DaemonSet"))
    with pytest.raises(pf.InputError, match="no pod or workload"):
        room(*NODES)


def test_tiny_pods_on_the_trace(shared):
    cluster = from_store(trace_store(shared, 1)).apply(build.workload("w", 0, cpu=2))
    answer = pf.headroom(cluster, "default/w", pods=[], timeout=120)
    assert proved(answer) == sum(min(int(cpu // 2), 110) for cpu in cluster.nodes["cpu"]) > 50_000
