"""Whom the real eviction controllers delete."""

import podfit as pf
from tests.cluster.test_real_controllers import BRIEF, dump, run
from tests.conformance.timers import CONTROLLERS
from tests.support import build
from tests.support.processes import wait_for
from tests.support.workloads import allocated

LASTING = {"key": "x", "operator": "Exists", "effect": "NoExecute"}
TOLERATIONS = {
    "none": [],
    "lasting": [LASTING],
    "no-effect": [{"key": "x", "operator": "Exists"}],
    "brief-first": [LASTING | {"tolerationSeconds": 1}, LASTING | {"key": ""}],
    "brief-last": [LASTING | {"key": ""}, LASTING | {"tolerationSeconds": 1}],
    "long": [LASTING | {"tolerationSeconds": 3600}],
}


def names(plane):
    return {f"default/{pod['metadata']['name']}" for pod in plane.list("Pod")}


def test_the_real_controllers_evict_the_same_pods(control_plane):
    plane = control_plane
    plane.wipe()
    rule = build.taint_rule("x", "x:NoSchedule", pool="b")
    plane.create([build.node("a"), build.node("b"), build.device_class(), build.resource_slice("b", 6), rule])
    for number, (name, tolerations) in enumerate(TOLERATIONS.items()):
        user = build.pod(f"device-{name}", on="b", claims=[name], **BRIEF)
        plane.create([build.pod(f"node-{name}", on="a", tolerations=tolerations, **BRIEF), user])
        claim = build.claim(name, build.exactly(tolerations=tolerations))
        claim = allocated(claim, "b", [f"gpu-{number}"], [f"device-{name}"])
        claim["status"]["allocation"]["devices"]["results"][0]["tolerations"] = tolerations
        claim["status"]["reservedFor"][0]["uid"] = plane.get(user)["metadata"]["uid"]
        plane.create([claim])
    everyone, edited = names(plane), dump(plane).taint("a", "x:NoExecute")
    # This release has no effect None, so the rule has it in podfit's copy alone.
    answer = pf.evictions(edited.apply(build.taint_rule("x", "x:None", pool="b")), timeout=120)
    soon = {pod for pod, seconds in answer.pods.select("pod", "seconds").iter_rows() if seconds < 60}
    assert len(soon) == 4
    with plane.controllers(CONTROLLERS):
        run(plane, edited.changes)
        run(plane, answer.cluster.changes[2:])
        wait_for(lambda: soon.isdisjoint(names(plane)), "the evictions", timeout=90)
    assert names(plane) == everyone - soon
