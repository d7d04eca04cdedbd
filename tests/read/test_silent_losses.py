"""Input that means more than podfit reads, or less than it seems to, does not pass in silence."""

import json
import re

import polars as pl
import pytest
import yaml

import podfit as pf
from tests.support import build
from tests.support.build import manifest, node, pod, workload
from tests.support.workloads import job


def stored(obj):
    return obj | {"metadata": obj["metadata"] | {"uid": "1"}}


@pytest.mark.parametrize(
    ("spec", "keys"),
    [
        ({"taints": [build.taint("new:NoSchedule")]}, {"new", "node.kubernetes.io/unschedulable"}),
        ({"taints": []}, {"node.kubernetes.io/unschedulable"}),
        ({"podCIDR": "10.0.0.0/24"}, {"old", "node.kubernetes.io/unschedulable"}),
        ({"unschedulable": False}, {"old"}),
        ({"unschedulable": False, "taints": []}, set()),
    ],
)
def test_a_node_manifest_changes_only_what_it_names(spec, keys):
    taints = ["old:NoSchedule", "node.kubernetes.io/unschedulable:NoSchedule"]
    cluster = pf.from_objects(
        [stored(node("n", taints=taints, unschedulable=True)), manifest("Node", "n", spec=spec)]
    )
    assert {taint.key for taint in cluster._snapshot.nodes[0].taints} == keys


def test_a_job_makes_no_pod_for_an_index_that_has_failed():
    indexed = job("j", parallelism=6, completions=6, completionMode="Indexed", backoffLimitPerIndex=0)
    cluster = pf.from_objects([node("a"), indexed | {"status": {"failedIndexes": "0,2-4"}}])
    assert cluster.pods["pod"].to_list() == ["default/j-1", "default/j-5"]


@pytest.mark.parametrize(
    ("manager", "pods"), [("kueue.x-k8s.io/multikueue", 0), ("kubernetes.io/job-controller", 2)]
)
def test_a_job_that_runs_elsewhere(manager, pods):
    assert len(pf.from_objects([node("a"), job("j", parallelism=2, managedBy=manager)]).pods) == pods


def test_members_that_are_lacking_share_a_revision():
    spread = build.spread("db", key=build.HOST) | {"matchLabelKeys": ["controller-revision-hash"]}
    old = pod("old", on="a", labels={"app": "db", "controller-revision-hash": "other"})
    db = workload("db", 1, kind="StatefulSet", topologySpreadConstraints=[spread])
    assert pf.fit(pf.from_objects([node("a"), node("b"), old, db]), "default/db-0").feasible_nodes == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("error: You must be logged in to the server (Unauthorized)\n", "must be logged in"),
        ("Error from server (Forbidden): pods is forbidden\n", "pods is forbidden"),
        (json.dumps({"kind": "Status", "status": "Failure", "message": "no way"}), "no way"),
        (json.dumps({"kind": "List", "Items": [pod("p")]}), "items: is missing"),
        (yaml.safe_dump({"kind": "List", "item": [pod("p")]}), "items: is missing"),
    ],
)
def test_a_failed_dump_among_good_ones(tmp_path, text, words):
    (tmp_path / "nodes.json").write_text(json.dumps(node("a")))
    (tmp_path / "pods.json").write_text(text)
    with pytest.raises(pf.InputError, match=words):
        pf.load(tmp_path)


def test_an_empty_file_in_a_folder(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(node("a")))
    (tmp_path / "pods.json").touch()
    assert "pods.json is empty" in pf.load(tmp_path).caveats[0]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_names_that_only_look_misplaced(tmp_path, dump):
    resizing = {"name": "c", "resizePolicy": [{"resourceName": "cpu", "restartPolicy": "NotRequired"}]}
    objects = [
        node("a", labels={"nodeName": "x"}),
        pod("p", containers=[resizing], nodeSelector={"nodeName": "x"}),
    ]
    (tmp_path / "in.yaml").write_text(dump({"kind": "List", "items": objects}))
    assert pf.check(pf.load(tmp_path / "in.yaml")).verdict == "feasible"


def test_constraints_indented_under_config(tmp_path):
    claim = build.claim("c")
    claim["spec"]["devices"]["config"] = [{"requests": ["gpu"], "constraints": [{"matchAttribute": "a/b"}]}]
    (tmp_path / "claim.yaml").write_text(yaml.safe_dump(claim))
    with pytest.raises(pf.InputError, match=r"belongs at spec\.devices\.constraints"):
        pf.load(tmp_path / "claim.yaml")


MODEL = {"predictor": {"model": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}}
PINNED = {"name": "default", "annotations": {"openshift.io/node-selector": "pool=cpu"}}


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (
            manifest(
                "Workflow", "w", "argoproj.io/v1alpha1", spec={"templates": [{"container": {"image": "x"}}]}
            ),
            "Workflow w",
        ),
        (manifest("InferenceService", "s", "serving.kserve.io/v1beta1", spec=MODEL), "InferenceService s"),
        (manifest("HorizontalPodAutoscaler", "h", "autoscaling/v2", spec={"minReplicas": 3}), "may change"),
        ({"kind": "Namespace", "metadata": PINNED}, "openshift.io/node-selector"),
    ],
)
def test_kinds_that_bear_on_the_answer(obj, words):
    assert [words in caveat for caveat in pf.from_objects([node("a"), pod("p"), obj]).caveats] == [True]


def test_columns_that_were_probably_meant():
    columns = {"name": "a", "cpu": 4, "taint": "x:NoSchedule", "gpus": 8, "cost/hour": 2.5, "owner": "ml"}
    cluster = pf.from_tables(pl.DataFrame([columns]))
    (caveat,) = cluster.caveats
    assert re.findall("map it: ({.*?})", caveat) == ["{'taints': 'taint'}", "{'nvidia.com/gpu': 'gpus'}"]


def test_a_share_of_a_gpu_in_a_table():
    with pytest.raises(pf.InputError, match="whole units"):
        pf.from_tables(pl.DataFrame({"name": ["a"], "nvidia.com/gpu": [0.5]}))


def test_what_podfit_saved_is_never_taken_for_a_template(tmp_path):
    pf.from_tables(pl.DataFrame({"name": ["a"], "cpu": [1], "labels": ["price=$USD,${x}=y"]})).save(
        tmp_path / "s.json"
    )
    assert pf.load(tmp_path / "s.json")._snapshot.nodes[0].labels["price"] == "$USD"


def test_a_comment_in_a_selector():
    expression = f"// it's not device.vendor\ndevice.driver == '{build.GPU}' && 'a//b'.size() == 4 // url(x)"
    claim = build.claim("c", build.exactly(selectors=build.selectors(expression)))
    objects = [node("a"), build.device_class(), build.resource_slice("a", 1), claim, pod("p", claims=["c"])]
    assert pf.check(pf.from_objects(objects)).verdict == "feasible"
