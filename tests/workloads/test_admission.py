"""What the API server adds to a new pod, and the pods that it refuses."""

import pytest

import podfit as pf
from tests.support import build
from tests.support.workloads import deployed, in_state, job, pod_in, quota, with_metadata, with_spec

GPUS = "gpu.deviceclass.resource.k8s.io/devices"


def cluster_of(*objects):
    return pf.from_objects([build.node("a"), *objects])


def priority_class(name, value, **rest):
    return build.manifest("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **rest)


def limit_range(**item):
    spec = {"limits": [{"type": "Container", **item}]}
    return build.manifest("LimitRange", "limits", namespace="default", spec=spec)


def test_priorities():
    cluster = cluster_of(
        priority_class("high", 100),
        priority_class("usual", 7, globalDefault=True),
        build.pod("named", priorityClassName="high"),
        build.pod("plain"),
        build.pod("system", priorityClassName="system-node-critical"),
        with_metadata(build.pod("admitted", priority=0), uid="1"),
        build.pod("typo", priorityClassName="hihg"),
    )
    found = [pod_in(cluster, name).profile.priority for name in ("named", "plain", "system", "admitted")]
    assert found == [100, 7, 2_000_001_000, 0]
    assert pod_in(cluster, "typo").held_by == "PriorityClass hihg does not exist"


def test_a_pod_shows_the_value_of_a_class_that_the_input_lacks():
    cluster = cluster_of(
        build.pod("p", priorityClassName="high"), build.workload("w", priorityClassName="high")
    )
    peer = build.pod("peer", on="a", priorityClassName="high", priority=50)
    assert cluster.apply(peer).pods["priority"].to_list() == [50, 50, 50]


def test_a_runtime_class_adds_overhead_a_selector_and_tolerations():
    scheduling = {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}
    kata = build.manifest(
        "RuntimeClass", "kata", "node.k8s.io/v1", overhead={"podFixed": {"cpu": "1"}}, scheduling=scheduling
    )
    cluster = cluster_of(
        kata,
        build.pod("p", runtimeClassName="kata"),
        build.pod("contrary", runtimeClassName="kata", nodeSelector={"vm": "no"}),
    )
    profile = pod_in(cluster, "p").profile
    assert (profile.requests["cpu"], profile.spec.node_selector) == (2000, {"vm": "yes"})
    assert profile.spec.tolerations[0].key == "vm"
    assert in_state(cluster, "held") == ["contrary"]


def test_a_limit_range_fills_in_new_pods_only():
    cluster = cluster_of(
        limit_range(default={"memory": "2Gi"}, defaultRequest={"memory": "1Gi"}),
        build.pod("new"),
        build.pod("limited", extra={"memory": "3Gi"}),
        with_metadata(build.pod("old", on="a"), uid="1"),
    )
    assert cluster.pods["memory_gib"].to_list() == [3, 1, 0]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"max": {"cpu": 1}}, "at most 1 cpu"),
        ({"min": {"cpu": 3}}, "at least 3 cpu"),
        ({"default": {"cpu": 1}}, "below its request"),
    ],
)
def test_a_limit_range_refuses(item, words):
    assert words in pod_in(cluster_of(limit_range(**item), build.pod("p", 2)), "p").held_by


def claim_of(size):
    return {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ("500Mi", "requires of a volume claim at least 1Gi storage"),
        ("1Gi", ""),
        ("10Gi", ""),
        ("11Gi", "allows a volume claim at most 10Gi storage"),
    ],
)
def test_a_limit_range_refuses_the_volume_claims_that_a_pod_needs_made(size, words):
    typed = build.manifest("PersistentVolumeClaim", "typed", namespace="default", spec=claim_of(size)["spec"])
    cluster = cluster_of(
        limit_range(type="PersistentVolumeClaim", min={"storage": "1Gi"}, max={"storage": "10Gi"}),
        with_spec(build.workload("db", 2, kind="StatefulSet"), volumeClaimTemplates=[claim_of(size)]),
        with_metadata(typed, name="data-db-0", uid="1"),
        build.pod("p", volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim_of(size)}}]),
        typed,
        build.pod("q", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "typed"}}]),
    )
    for each in (cluster, cluster.cordon("a")):
        reasons = [pod_in(each, name).held_by for name in ("db-0", "db-1", "p", "q")]
        assert [text.removeprefix("LimitRange default/limits ") for text in reasons] == ["", *[words] * 3]


@pytest.mark.parametrize(
    ("hard", "held"),
    [
        ({"requests.storage": "12Gi", GPUS: 4}, []),
        ({"requests.storage": "11Gi"}, ["disk"]),
        ({"requests.storage": "1Gi"}, ["disk"]),
        ({GPUS: 3}, ["gpu"]),
    ],
)
def test_a_quota_refuses_a_claim_among_the_manifests_and_not_one_that_exists(hard, held):
    def using(name):
        return build.pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])

    disk = build.manifest("PersistentVolumeClaim", "disk", namespace="default", spec=claim_of("6Gi")["spec"])
    cluster = cluster_of(
        quota(hard),
        disk,
        with_metadata(disk, name="old", uid="1"),
        build.claim("gpu", build.exactly(count=4)),
        *map(using, ("disk", "old")),
        build.pod("gpu", claims=["gpu"]),
    )
    reasons = {name: pod_in(cluster, name).held_by for name in ("disk", "gpu", "old")}
    assert [name for name, reason in reasons.items() if reason] == held
    assert all(reasons[name].endswith(f"Claim default/{name}") for name in held)


HIGH = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}


@pytest.mark.parametrize(
    ("limit", "admitted"),
    [
        (quota({"pods": 3}), 2),
        (quota({"count/pods": 0}), 0),
        (quota({"cpu": "3500m"}), 2),
        (quota({"requests.nvidia.com/gpu": 6}), 3),
        (quota({"limits.cpu": 100}), 0),
        (quota({GPUS: 7}), 2),
        (quota({"count/resourceclaims.resource.k8s.io": 1}), 1),
        (quota({"pods": 0}, scopes=["BestEffort"]), 4),
        (quota({"pods": 2}, scopes=["NotTerminating"]), 1),
        (quota({"pods": 0}, scopeSelector=HIGH), 4),
        (with_metadata(quota({"pods": 0}), namespace="other"), 4),
    ],
)
def test_a_quota_holds_the_replicas_that_it_would_refuse(limit, admitted):
    cluster = cluster_of(
        limit,
        build.pod("running", on="a"),
        build.pod("ended", on="a") | {"status": {"phase": "Succeeded"}},
        build.claim_template("gpus", build.first_available(many=build.need(3), few=build.need(1))),
        build.workload("web", 4, extra={"nvidia.com/gpu": 2}, templates=["gpus"]),
    )
    assert (len(in_state(cluster, "pending")), len(in_state(cluster, "held"))) == (admitted, 4 - admitted)


def test_a_pod_that_exists_is_past_its_quota():
    assert in_state(cluster_of(quota({"pods": 0}), *deployed("web", [None])), "pending") == ["web-h1-0"]


def test_gated_pods_use_quota_and_those_of_a_suspended_job_do_not():
    gated = build.workload("gated", 1, schedulingGates=[{"name": "wait"}])
    cluster = cluster_of(
        quota({"pods": 2}), gated, job("j", suspend=True), build.workload("web", 2, kind="ReplicaSet")
    )
    assert in_state(cluster, "pending") == ["web-new-1"]


def test_freed_quota_lets_a_held_replica_through():
    cluster = cluster_of(quota({"pods": 1}), build.pod("old", on="a"), build.workload("web", 1))
    assert in_state(cluster, "held") == in_state(cluster.delete("default/old"), "pending") == ["web-new-1"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (
            {"priorityClassName": "high", "priority": 5},
            "it sets priority to 5, but PriorityClass high gives 100",
        ),
        ({"priorityClassName": "high", "priority": 100}, ""),
        ({"priority": 5}, "it sets priority to 5, but having no PriorityClass gives 0"),
        (
            {"priorityClassName": "high", "preemptionPolicy": "Never"},
            "it sets preemptionPolicy to Never, but PriorityClass high gives PreemptLowerPriority",
        ),
    ],
)
def test_a_template_may_not_contradict_its_class(spec, words):
    cluster = cluster_of(priority_class("high", 100), build.workload("w", 1, **spec))
    assert pod_in(cluster, "w-new-1").held_by == words


SIDECAR = build.pod_spec(2)["containers"][0] | {"name": "side", "restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"extra": {"cpu": 2}}, ""),
        ({}, "requires of a pod a limit on cpu"),
        ({"extra": {"cpu": 2}, "initContainers": [SIDECAR]}, "allows a pod at most 2 cpu"),
        ({"resources": {"limits": {"cpu": 2}}}, ""),
        ({"extra": {"cpu": 2}, "resources": {"limits": {"cpu": 3}}}, "allows a pod at most 2 cpu"),
    ],
)
def test_a_limit_range_for_whole_pods(spec, words):
    cluster = cluster_of(limit_range(type="Pod", max={"cpu": 2}), build.pod("p", **spec))
    assert pod_in(cluster, "p").held_by.removeprefix("LimitRange default/limits ") == words
