"""Workloads become pods, and each pod gets its state."""

from collections import Counter

import pytest

import podfit as pf
from tests.support import build
from tests.support.workloads import (
    caveats,
    deployed,
    in_state,
    job,
    member,
    owned,
    pod_in,
    quota,
    replica_set,
    states,
    terminating,
    with_metadata,
    with_spec,
)

COMPLETE = {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}


def cluster_of(*objects):
    return pf.from_objects([build.node("a"), build.node("b"), *objects])


def messy():
    web = build.workload("web", 4, cpu=2)
    old, new, stale = (
        replica_set(web, "old", 3, cpu=1),
        replica_set(web, "new", 2),
        replica_set(web, "x", 0, 3),
    )
    done, paused = job("done", status=COMPLETE), job("paused", parallelism=2, suspend=True)
    agent = build.workload("agent", kind="DaemonSet")
    return [
        *(build.node("c", taints=["gpu:NoSchedule"]), build.node("d", unschedulable=True)),
        *(web, old, new, stale, *(member(old, f"web-old-{n}", "a") for n in range(3))),
        *(terminating(member(old, "web-old-3", "b")), member(new, "web-new-a")),
        *(member(new, "web-new-b", "b", "Failed"), done, member(done, "done-1", "a", "Succeeded"), paused),
        *(job("backlog", parallelism=50, completions=30, status={"succeeded": 10}), agent),
        *(member(agent, "agent-x", "a"), build.pod("gated", schedulingGates=[{"name": "kueue"}])),
        build.workload("greedy", 3, namespace="team"),
        with_metadata(quota({"pods": 2}), namespace="team"),
    ]


def test_a_messy_cluster():
    cluster = cluster_of(*messy())
    assert Counter(cluster.pods.select("workload", "state").rows()) == {
        ("default/deployment/web", "running"): 3,
        ("default/deployment/web", "terminating"): 1,
        ("default/deployment/web", "ended"): 1,
        ("default/deployment/web", "pending"): 2,
        ("default/job/done", "ended"): 1,
        ("default/job/paused", "held"): 2,
        ("default/job/backlog", "pending"): 20,
        ("default/daemonset/agent", "running"): 1,
        ("default/daemonset/agent", "pending"): 2,
        ("team/deployment/greedy", "pending"): 2,
        ("team/deployment/greedy", "held"): 1,
        (None, "held"): 1,
    }
    assert set(cluster.pods["held_by"].drop_nulls()) == {
        "Job default/paused is suspended",
        "it has the scheduling gate kueue",
        "ResourceQuota team/quota allows 2 pods, with 2 in use and 1 more needed",
    }
    assert dict(cluster.nodes.select("node", "cpu_free").rows()) == {"a": 0, "b": 3, "c": 4, "d": 4}
    assert cluster.caveats == ()


def test_the_order_of_the_input_does_not_matter():
    assert cluster_of(*messy()).pods.equals(cluster_of(*reversed(messy())).pods)


@pytest.mark.parametrize("left_out", [(), ("ReplicaSet",), ("Deployment",), ("Deployment", "ReplicaSet")])
def test_each_pod_counts_once_whichever_controllers_are_in_the_input(left_out):
    cluster = cluster_of(*(each for each in deployed("web", ["a", None]) if each["kind"] not in left_out))
    assert states(cluster) == {"web-h1-0": "running", "web-h1-1": "pending"}
    assert set(cluster.pods["workload"]) == {"default/deployment/web"}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
@pytest.mark.parametrize(("replicas", "pods"), [(None, 1), (0, 0), (3, 3)])
def test_a_manifest_lacks_all_its_replicas(kind, replicas, pods):
    assert len(in_state(cluster_of(build.workload("web", replicas, kind=kind)), "pending")) == pods


def test_in_a_rollout_each_replica_set_makes_its_own_kind_of_pod():
    web = build.workload("web", 4, cpu=2)
    old, new = replica_set(web, "old", 3, cpu=1), replica_set(web, "new", 2)
    cluster = cluster_of(web, old, new, member(old, "web-old-0", "a"))
    made = Counter(
        (pod.profile.labels["pod-template-hash"], pod.profile.requests["cpu"])
        for pod in cluster._snapshot.pending
    )
    assert made == {("old", 1000): 2, ("new", 2000): 2}


@pytest.mark.parametrize(
    ("strategy", "pods"),
    [({}, 5), ({"rollingUpdate": {"maxSurge": 2}}, 6), ({"rollingUpdate": {"maxSurge": "0%"}}, 4)],
)
def test_a_rollout_stays_within_its_surge(strategy, pods):
    web = with_spec(build.workload("web", 4, cpu=2), strategy=strategy)
    assert len(cluster_of(web, replica_set(web, "old", 4, cpu=1), replica_set(web, "new", 3)).pods) == pods


@pytest.mark.parametrize(
    ("spec", "status", "pending"),
    [
        ({}, None, 1),
        ({"completions": 5}, None, 1),
        ({"parallelism": 0}, None, 0),
        ({"parallelism": 3}, None, 3),
        ({"parallelism": 3}, {"succeeded": 1}, 0),
        ({"parallelism": 3, "completions": 5}, {"succeeded": 3}, 2),
        ({"parallelism": 3}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
        ({"parallelism": 3}, {"conditions": [{"type": "Failed", "status": "False"}]}, 3),
    ],
)
def test_a_job_runs_what_it_has_left(spec, status, pending):
    assert len(in_state(cluster_of(job("j", status=status, **spec)), "pending")) == pending


def test_an_indexed_job_fills_the_lowest_open_indexes():
    indexed = job("j", parallelism=3, completions=9, completionMode="Indexed")
    first = member(indexed, "j-0-x", "a", "Succeeded")
    first["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] = "0"
    assert in_state(cluster_of(indexed, first), "pending") == ["j-1", "j-2", "j-3"]


def test_a_stateful_set_fills_its_ordinals_with_their_volumes():
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    db = with_spec(
        build.workload("db", 4, kind="StatefulSet"),
        ordinals={"start": 1},
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}],
    )
    default = build.manifest("StorageClass", "fast", "storage.k8s.io/v1", provisioner="disk")
    default = with_metadata(default, annotations={"storageclass.kubernetes.io/is-default-class": "true"})
    pods = [member(db, "db-1", "a"), member(db, "db-2", "a", "Failed"), terminating(member(db, "db-3", "a"))]
    cluster = cluster_of(db, default, *pods)
    assert states(cluster) == {"db-1": "running", "db-2": "pending", "db-3": "terminating", "db-4": "pending"}
    assert pod_in(cluster, "db-4").volumes == ("default/data-db-4",)
    assert cluster._snapshot.volume_claims["default/data-db-4"].spec.storage_class_name == "fast"
    assert "A terminating pod of default/db is replaced only once it has gone" in caveats(cluster)
    assert in_state(cluster.delete("default/db-3"), "pending") == ["db-2", "db-3", "db-4"]


def test_a_daemon_pod_that_its_controller_will_delete_has_ended():
    agent = build.workload("agent", kind="DaemonSet", nodeSelector={build.HOST: "a"})
    stray = member(agent, "agent-stray")
    field = {"key": "metadata.name", "operator": "In", "values": ["gone"]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": [field]}]}
    }
    stray["spec"]["affinity"] = {"nodeAffinity": required}
    assert states(cluster_of(agent, stray)) == {"agent-stray": "ended", "agent-a": "pending"}


def test_pods_that_will_never_start_have_ended():
    done = job("done", status=COMPLETE)
    cluster = cluster_of(done, member(done, "late"), terminating(build.pod("deleted")))
    assert in_state(cluster, "ended") == ["deleted", "late"]


def test_a_workload_that_is_being_deleted_makes_no_pods():
    assert cluster_of(terminating(build.workload("web", 3))).pods.is_empty()


@pytest.mark.parametrize(
    "selector",
    [{"matchLabels": {"app": "web"}}, {"matchExpressions": [{"key": "app", "operator": "Exists"}]}],
)
def test_an_orphan_is_adopted_in_its_own_namespace(selector):
    web = with_spec(build.workload("web", 2, kind="ReplicaSet"), selector=selector)
    ours, theirs = (
        build.pod("p", on="a", labels={"app": "web"}, namespace=ns) for ns in ("default", "other")
    )
    cluster = cluster_of(web, ours, theirs, build.pod("plain", on="a"))
    assert [pod.name for pod in cluster._snapshot.pods.values() if pod.workload] == [
        "default/p",
        "default/web-new-1",
    ]


def test_a_cycle_of_owners_ends():
    one = owned(build.workload("one", 1, kind="ReplicaSet"), "ReplicaSet", "two")
    two = owned(build.workload("two", 1, kind="ReplicaSet"), "ReplicaSet", "one")
    assert in_state(cluster_of(one, two), "pending") == ["one-new-1", "two-new-1"]


def test_a_planned_replica_never_takes_a_name_that_is_in_use():
    cluster = cluster_of(build.workload("web", 2), build.pod("web-new-1", on="a"))
    assert in_state(cluster, "pending") == ["web-new-2", "web-new-3"]


def test_too_many_replicas_are_refused():
    with pytest.raises(pf.InputError, match=r"default/web: spec\.replicas"):
        cluster_of(build.workload("web", 2**31 - 1))


def injected():
    web, replicas, pod = deployed("web", ["a"])
    pod["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": "1"}}})
    return [with_spec(web, replicas=2), replicas, pod]


GAPS = {
    "does not exist: gone. No room": [build.pod("p", on="gone")],
    "does not exist: gone. The other nodes": [build.pod("p", nominated="gone")],
    "Another scheduler, volcano": [build.pod("p", schedulerName="volcano")],
    "lacks the PriorityClass high": [build.pod("p", priorityClassName="high")],
    "lacks the RuntimeClass kata": [build.pod("p", runtimeClassName="kata")],
    "has no ResourceSlice": [build.pod("p", claims=["c"]), build.claim("c"), build.device_class()],
    "which devices 1 running pod": [build.pod("p", on="a", claims=["c"])],
    "run Karpenter": [build.node("c", labels={"karpenter.sh/nodepool": "x"})],
    "default/db has not been rolled out": [
        build.workload("db", 1, cpu=2, kind="StatefulSet"),
        member(build.workload("db", 1, kind="StatefulSet"), "db-0", "a"),
    ],
    "default/web has not been rolled out": [
        build.workload("web", 1, cpu=2),
        *deployed("web", ["a"])[1:],
    ],
    "more pods of default/web": [build.workload("web", 1), *deployed("web", ["a"] * 3)[1:]],
    "default/web differ from their template": injected(),
    "(default/web) but no pods": [with_metadata(build.workload("web", 1), uid="1")],
}


@pytest.mark.parametrize("words", GAPS)
def test_what_could_change_an_answer_is_a_caveat(words):
    (caveat,) = cluster_of(*GAPS[words]).caveats
    assert words in caveat


def test_pods_without_nodes_say_what_the_input_lacks():
    assert "kubectl get nodes" in caveats(pf.from_objects([build.pod("p")]))
