"""What counts as a change of template, and what a snapshot keeps of one."""

import hashlib
import json
from copy import deepcopy

import pytest

import podfit as pf
from tests.rollouts.builders import changed, running
from tests.support import build

CONTAINER = {
    "name": "main",
    "image": "registry.example.com:5000/app",
    "args": ["--port", "80"],
    "env": [
        {"name": "PIN", "value": "4711x"},
        {"name": "EMPTY", "value": ""},
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ],
    "ports": [{"containerPort": 80}],
    "resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {}},
    "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
    "livenessProbe": {"grpc": {"port": 81}},
    "lifecycle": {"preStop": {"httpGet": {"port": 80}}},
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"add": []}},
    "volumeMounts": [{"name": "keys", "mountPath": "/keys", "readOnly": False}],
}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
SPEC = {
    "containers": [CONTAINER],
    "initContainers": [{"name": "first", "image": "app:1", "resources": {}}],
    "serviceAccountName": "app",
    "hostNetwork": False,
    "imagePullSecrets": [],
    "nodeSelector": {},
    "affinity": {},
    "tolerations": [{"key": "k", "value": "v"}],
    "volumes": [
        {"name": "keys", "secret": {"secretName": "keys"}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "2048Mi"}},
        {"name": "host", "hostPath": {"path": "/tmp"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}},
    ],
}


def awkward(kind="Deployment"):
    manifest = build.workload("w", None if kind == "DaemonSet" else 1, kind=kind)
    manifest["spec"]["template"]["spec"] = deepcopy(SPEC)
    return manifest


def is_change(cluster, manifest):
    return not pf.rollout(cluster, manifest).workloads.is_empty()


def saved(cluster, folder):
    cluster.save(folder / "cluster.json")
    return pf.load(folder / "cluster.json")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_what_the_api_server_fills_in_is_no_change(control_plane, tmp_path, kind):
    control_plane.wipe()
    control_plane.create([awkward(kind)])
    assert not is_change(saved(pf.from_objects(control_plane.list(kind, "apps/v1")), tmp_path), awkward(kind))


def test_a_manifest_changes_the_template_exactly_when_kubectl_apply_does(control_plane):
    def generation_after(*command, manifest=None):
        control_plane.kubectl(*command, stdin=manifest and json.dumps(manifest))
        return control_plane.get(awkward())["metadata"]["generation"]

    control_plane.wipe()
    apply, template = ("apply", "--validate=false", "-f", "-"), awkward()
    template["spec"]["template"]["spec"] = {"containers": [{"name": "main", "image": "app:1"}]}
    generation_after(*apply, manifest=template)
    results = []
    for command in (["rollout", "restart"], ["set", "env", "EXTRA=1"], ["set", "image", "main=app:9"]):
        generation = generation_after(*command[:2], "deployment/w", *command[2:])
        predicted = is_change(pf.from_objects(control_plane.list("Deployment", "apps/v1")), template)
        results.append((predicted, generation_after(*apply, manifest=template) > generation))
    assert results == [(False, False), (False, False), (True, True)]


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t["spec"]["containers"][0].update(image="app:2"),
        lambda t: t["spec"]["containers"][0]["env"][0].update(value="4712x"),
        lambda t: t["spec"]["containers"][0]["env"].reverse(),
        lambda t: t["spec"]["containers"][0]["args"].pop(),
        lambda t: t["spec"]["containers"][0].update(imagePullPolicy="IfNotPresent"),
        lambda t: t["spec"]["containers"][0]["resources"]["limits"].update(cpu=1),
        lambda t: t["spec"]["containers"][0]["securityContext"].pop("allowPrivilegeEscalation"),
        lambda t: t["spec"]["volumes"][0]["secret"].update(secretName="other"),
        lambda t: t["spec"].update(terminationGracePeriodSeconds=0),
        lambda t: t["spec"]["tolerations"].clear(),
        lambda t: t["metadata"].update(annotations={"kubectl.kubernetes.io/restartedAt": "today"}),
        lambda t: t["metadata"].update(labels={"app": "w", "version": "2"}),
    ],
)
def test_any_change_of_template_shows_in_a_snapshot(tmp_path, edit):
    cluster, manifest = saved(pf.from_objects([awkward()]), tmp_path), awkward()
    assert not is_change(cluster, manifest)
    edit(manifest["spec"]["template"])
    assert is_change(cluster, manifest)


def test_a_snapshot_has_neither_a_value_nor_a_hash_of_one(tmp_path):
    saved(pf.from_objects([awkward()]), tmp_path)
    text = (tmp_path / "cluster.json").read_text()
    hashes = [hashlib.blake2b(each, digest_size=4).hexdigest() for each in (b"4711x", b'"4711x"')]
    assert [each for each in ("4711x", "PIN", "example.com:5000", "--port", *hashes) if each in text] == []


def test_a_snapshot_without_digests_assumes_a_rollout_and_says_so(tmp_path):
    own = running("w", "a", cpu=4)
    saved(pf.from_objects([build.node("a"), *own]), tmp_path)
    snapshot = json.loads((tmp_path / "cluster.json").read_text())
    for item in snapshot["items"]:
        item.get("spec", {}).get("template", {}).get("metadata", {}).pop("annotations", None)
    (tmp_path / "old.json").write_text(json.dumps(snapshot))
    same, old = changed(own[0], image="app"), pf.load(tmp_path / "old.json")
    assert not is_change(pf.load(tmp_path / "cluster.json"), same)
    for cluster in (old, saved(old, tmp_path)):
        answer = pf.rollout(cluster, same)
        assert (answer.verdict, answer.caveats[0].code) == ("infeasible", "rollout-assumed")
    assert pf.rollout(old).workloads.is_empty()
