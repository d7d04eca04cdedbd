"""Later manifests over earlier objects, and snapshots."""

import gzip
import json
import os

import pytest

import podfit as pf
from podfit.model import api
from podfit.read.files import read_paths
from podfit.read.objects import read_objects
from podfit.read.writing import write_atomically
from podfit.workloads.kinds.deployment import Deployment
from tests.support import build


def stored(manifest, uid="1", **rest):
    return manifest | {"metadata": manifest["metadata"] | {"uid": uid}, **rest}


def merged(*manifests):
    (only,) = read_objects(manifests)
    return only


def test_a_later_manifest_replaces_an_earlier_one():
    later = build.node("n", cpu=8)
    assert merged(build.node("n", taints=["a:NoSchedule"], labels={"a": "b"}), later) == merged(later)
    assert merged(build.workload("w", 5), build.workload("w")).spec.replicas is None


def test_a_later_dump_is_the_whole_truth():
    later = stored(build.pod("p"), uid="2")
    assert merged(stored(build.pod("p", on="n"), status={"phase": "Running"}), later) == merged(later)


def test_a_dumped_object_with_its_status_cut_out_is_a_manifest():
    before = stored(build.node("n"))
    assert merged(before, stored(build.manifest("Node", "n"))).status == merged(before).status
    assert merged(before, stored(build.manifest("Node", "n"), status={})).status == api.NodeStatus()


def test_what_the_cluster_wrote_on_a_pod_survives():
    old, new = ({"key": key, "operator": "Exists"} for key in ("old", "new"))
    running = stored(build.pod("p", on="n", priority=7, tolerations=[old]), status={"phase": "Running"})
    running["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "j", "controller": True}]
    pod = merged(running, build.pod("p", tolerations=[new]) | {"status": {}})
    assert (pod.metadata.uid, pod.metadata.controller.name, pod.status.phase) == ("1", "j", "Running")
    assert (pod.spec.node_name, pod.spec.priority) == ("n", 7)
    assert [each.key for each in pod.spec.tolerations] == ["old", "new"]


def test_a_manifest_that_only_labels_a_node_leaves_the_rest():
    before = stored(build.node("n", taints=["a:NoSchedule"]))
    label = build.manifest("Node", "n", labels={"pool": "gpu"})
    node = merged(before, label)
    assert node.metadata.labels == {build.HOST: "n", "pool": "gpu"}
    assert (node.spec, node.status) == (merged(before).spec, merged(before).status)
    assert merged(before, label | {"spec": {"taints": []}}).spec.taints == ()


def test_allocations_bindings_and_autoscaled_replicas_survive():
    results = [{"request": "gpu", "driver": "d", "pool": "p", "device": "gpu-0"}]
    allocated = stored(build.claim("c"), status={"allocation": {"devices": {"results": results}}})
    assert merged(allocated, build.claim("c")).status.allocation.devices.results[0].device == "gpu-0"
    volume = build.manifest("PersistentVolumeClaim", "v", spec={})
    assert merged(stored(volume, spec={"volumeName": "pv"}), volume).spec.volume_name == "pv"
    assert merged(stored(build.workload("w", 5)), build.workload("w")).spec.replicas == 5
    assert merged(stored(build.workload("w", 5)), build.workload("w", 0)).spec.replicas == 0


def test_later_files_are_applied_over_earlier_ones(write):
    paths = [write(json.dumps(build.workload("w", n)), f"{n}.json") for n in (3, 1)]
    assert read_paths(*paths).of(Deployment)["default/w"].spec.replicas == 1


def test_a_snapshot_holds_only_what_scheduling_reads(tmp_path):
    main = {"name": "a", "command": ["hush"], "args": ["hush"], "env": [{"name": "A", "value": "hush"}]}
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": "hush",
        "karpenter.sh/do-not-disrupt": "true",
    }
    spec = {"containers": [main], "volumes": [{"name": "v", "secret": {"secretName": "hush"}}]}
    pod, workload = build.pod("p", **spec), build.workload("w", **spec, nodeSelector=None)
    for metadata in (pod["metadata"], workload["metadata"], workload["spec"]["template"]["metadata"]):
        metadata["annotations"] = annotations
    secret = build.manifest("Secret", "hush", stringData={"a": "hush"})
    pf.from_objects([build.node("n"), pod, workload, secret]).save(tmp_path / "saved.json")
    saved = (tmp_path / "saved.json").read_text()
    assert "hush" not in saved
    assert saved.count("do-not-disrupt") == 3
    assert [item["kind"] for item in json.loads(saved)["items"]] == ["Node", "Pod", "Deployment"]


def test_a_snapshot_keeps_its_caveats(tmp_path):
    cluster = pf.from_objects([build.node("n"), build.pod("p", thermalBudget=1)])
    cluster.save(tmp_path / "saved.json.gz")
    assert json.loads(gzip.decompress((tmp_path / "saved.json.gz").read_bytes()))["podfit"]["format"] == 1
    assert len(cluster.caveats) == 1
    assert pf.load(tmp_path / "saved.json.gz").caveats == cluster.caveats


def test_format_1_loads_and_a_later_format_is_refused(write, refusal):
    saved = '{"apiVersion":"v1","kind":"List","podfit":{"format":1,"caveats":["No."]},"items":[]}'
    assert pf.load(write(saved)).caveats == ("No.",)
    assert "Upgrade podfit" in refusal(saved.replace(":1,", ":2,")).problem
    assert "damaged" in refusal(saved.replace('"No."', "3")).problem


@pytest.mark.parametrize("name", ["gpu-cluster", "alternatives", "packed", "nominations", None])
def test_an_edited_cluster_is_the_same_after_saving(tmp_path, name):
    cluster = pf.example(name) if name else pf.generate(seed=1)
    first, last = cluster.nodes["node"][0], cluster.nodes["node"][-1]
    cluster = cluster.add_nodes(like=first).drain(first).taint(last, "a=b:NoExecute")
    cluster.save(tmp_path / "saved.json")
    again = pf.load(tmp_path / "saved.json")
    for frame in ("nodes", "pods", "devices", "taints"):
        assert getattr(again, frame).equals(getattr(cluster, frame))


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_alone(write, tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    path = write("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((pf.InputError, KeyboardInterrupt)):
        write_atomically(path, b"new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_saving_keeps_links_and_permissions_and_replaces_only_files(write, tmp_path):
    path = write("old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    write_atomically(tmp_path / "link", b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    os.mkfifo(tmp_path / "pipe")
    for target in (tmp_path, tmp_path / "pipe", tmp_path / "absent" / "a", path / "a"):
        with pytest.raises(pf.InputError, match="cannot be written"):
            write_atomically(target, b"")
