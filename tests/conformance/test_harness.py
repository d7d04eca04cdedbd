"""The instruments themselves: they read what the scheduler does, and a replay fails on a wrong plan."""

import pytest

from tests.support import build as b
from tests.support.random_clusters import random_cluster
from tests.support.real_scheduler import verdicts
from tests.support.replay import replay


def steps(*pairs):
    return [{"pod": f"default/{pod}", "node": node, "order": n} for n, (pod, node) in enumerate(pairs)]


def given(pod, claim, request, device):
    where = {"driver": b.GPU, "pool": "a", "device": device}
    return {"pod": f"default/{pod}", "claim": f"default/{claim}", "request": request, **where}


def test_a_seed_always_gives_the_same_cluster():
    assert random_cluster(1) == random_cluster(1) != random_cluster(2)


def test_create_keeps_statuses_and_wipe_leaves_nothing(control_plane):
    leaving = b.pod("leaving", on="a") | {"status": {"phase": "Running"}}
    leaving["metadata"] |= {"deletionTimestamp": "2025-01-01T00:00:00Z", "finalizers": ["example.com/hold"]}
    control_plane.wipe()
    control_plane.create([leaving, b.node("a"), b.manifest("Namespace", "default", labels={"team": "ml"})])
    (pod,) = control_plane.list("Pod")
    assert (pod["status"]["phase"], "deletionTimestamp" in pod["metadata"]) == ("Running", True)
    assert control_plane.kubectl("get", "namespaces", "-l", "team", "-o", "name") == "namespace/default\n"

    control_plane.wipe()
    assert control_plane.kubectl("get", "pods,nodes", "-o", "name") == ""
    assert control_plane.kubectl("get", "namespaces", "-l", "team", "-o", "name") == ""


def test_a_nomination_outlasts_its_pods_refusal(control_plane):
    objects = [b.node("a"), b.node("b"), b.pod("first", cpu=3, nominated="a"), b.pod("second", cpu=3)]
    assert verdicts(control_plane, objects)["fits"] == {"default/first": ["a", "b"], "default/second": ["b"]}


def test_replay_minds_the_order(control_plane):
    follower = b.pod("web", affinity={"podAffinity": b.pod_term("db")})
    objects = [b.node("a"), b.pod("db", labels={"app": "db"}), follower]
    assert replay(control_plane, objects, steps(("db", "a"), ("web", "a")), []) == []
    (fault,) = replay(control_plane, objects, steps(("web", "a"), ("db", "a")), [])
    assert "default/web was refused on a" in fault


def test_replay_keeps_a_nomination_only_while_its_pod_fits(control_plane):
    def objects(**nominee):
        return [b.node("a"), b.pod("nominee", cpu=3, nominated="a", **nominee), b.pod("other", cpu=3)]

    assert len(replay(control_plane, objects(), steps(("other", "a")), [])) == 1
    assert replay(control_plane, objects(nodeSelector={"no": "such"}), steps(("other", "a")), []) == []


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(("devices", "faults"), [(("gpu-2", "gpu-0"), 0), (("gpu-1", "gpu-1"), 1)])
def test_replay_forces_the_devices(control_plane, extended, devices, faults):
    resource = "example.com/gpu"
    asks = {"extra": {resource: "1"}} if extended else {"templates": ["gpu"]}
    objects = [b.node("a"), b.device_class(extendedResourceName=resource), b.resource_slice("a", 3)]
    objects += [b.claim_template("gpu"), b.pod("p", **asks), b.pod("q", **asks)]
    claim, request = ("extended-resources", resource) if extended else ("gpu", "gpu")
    plan = [given(pod, f"{pod}-{claim}", request, device) for pod, device in zip("pq", devices, strict=True)]
    assert len(replay(control_plane, objects, steps(("p", "a"), ("q", "a")), plan)) == faults
