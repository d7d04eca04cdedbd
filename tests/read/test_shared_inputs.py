"""Real dumps, and the manifests that a real API server accepted."""

import gzip
import json

import pytest

import podfit as pf
from podfit.read import reader
from podfit.read.files import read_paths
from podfit.read.objects import read_objects


@pytest.mark.parametrize("name", ["gpu-cluster.yaml", "gpu-cluster.json", "gpu-cluster-v1beta1.yaml"])
@pytest.mark.parametrize("saved", [False, True])
def test_each_form_of_the_gpu_cluster_gives_the_stated_answers(shared, tmp_path, name, saved):
    cluster = pf.load(shared / "dumps" / name)
    if saved:
        cluster.save(tmp_path / "saved.json")
        cluster = pf.load(tmp_path / "saved.json")
    states = cluster.pods["state"].to_list()
    assert (len(states), states.count("pending")) == (16, 2)
    assert cluster.devices.equals(pf.load(shared / "dumps" / "gpu-cluster.json").devices)
    assert pf.check(cluster).verdict == "infeasible"
    fix = pf.taints_to_lift(cluster)
    assert (len(fix.taints), fix.optimal, pf.check(fix.cluster).verdict) == (2, True, "feasible")


def test_a_cluster_info_dump(shared):
    states = pf.load(shared / "dumps" / "cluster-info").pods["state"].to_list()
    assert (len(states), states.count("pending")) == (12, 1)


def test_the_slices_of_a_real_cluster(shared):
    devices = pf.load(shared / "dumps" / "h100-resourceslices.yaml").devices
    assert devices["driver"].to_list().count("gpu.nvidia.com") == 16


def test_a_dump_in_json_needs_no_careful_reading(shared, monkeypatch):
    monkeypatch.setattr(reader, "Walk", None)
    assert read_paths(shared / "dumps" / "gpu-cluster.json", shared / "dumps" / "cluster-info").gaps == ()


def test_nothing_valid_is_refused_or_doubted(shared):
    files = [*(shared / "dumps").iterdir(), *(shared / "scenarios").glob("*.yaml")]
    assert {read_paths(file).gaps for file in files} == {()}
    for file in (shared / "conformance").glob("*.jsonl.gz"):
        for line in gzip.decompress(file.read_bytes()).splitlines():
            objects = json.loads(line)["objects"]
            store = read_objects(objects)
            assert (len(list(store)), store.gaps) == (len(objects), ())
