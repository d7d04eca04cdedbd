"""The forms in which clusters are saved and manifests are typed."""

import gzip
import io
import json
import sys

import pytest
import yaml

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.devices.inventory import inventory
from podfit.model import api
from podfit.read import text
from podfit.read.files import read_paths
from podfit.read.objects import read_objects, read_text
from tests.support import build

OBJECTS = [build.node("n1", labels={"site": "Zürich"}), build.node("n2"), build.pod("p", on="n1")]
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List", "metadata": {"resourceVersion": ""}}
AS_YAML = yaml.safe_dump(json.loads(json.dumps(LIST)), allow_unicode=True)
AS_JSON = json.dumps(LIST, indent=4, ensure_ascii=False)
TYPED = [
    {
        "kind": f"{kind}List",
        "apiVersion": "v1",
        "items": [
            {k: o[k] for k in o if k not in ("kind", "apiVersion")} for o in OBJECTS if o["kind"] == kind
        ],
    }
    for kind in ("Node", "Pod", "Service")
]
LOGS = "\n==== START logs for container c of pod a ====\n{oops\n==== END logs for container c of pod a ====\n"
FORMS = {
    "yaml": AS_YAML,
    "json": AS_JSON,
    "array": json.dumps(OBJECTS),
    "yaml sequence": yaml.safe_dump(OBJECTS),
    "flow style": yaml.safe_dump(LIST, default_flow_style=True),
    "typed lists": yaml.safe_dump_all(TYPED),
    "typed lists in a row": "\n".join(map(json.dumps, TYPED)),
    "cluster-info on standard output": "".join(json.dumps(each) + LOGS for each in TYPED),
    "json lines": "".join(json.dumps(each) + "\n" for each in OBJECTS),
    "json documents": "\n---\n".join(map(json.dumps, OBJECTS)),
    "list of lists": json.dumps({"kind": "List", "items": TYPED}),
    "helm": "---\n# Source: chart/templates/off.yaml\n---\n\n---\n"
    + "---\n# Source: chart/templates/x.yaml\n---\n".join(map(yaml.safe_dump, OBJECTS))
    + "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {a: '{{ b }}'}\n...\n",
}
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda s: s.encode("utf-8-sig"),
    "powershell": lambda s: s.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda s: f"\ufeff{s}".encode("utf-16-be"),
    "gzip": lambda s: gzip.compress(s.encode()),
    "gzipped powershell": lambda s: gzip.compress(s.encode("utf-16")),
}
CLEAN = list(read_objects(OBJECTS))


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(write, form, saved):
    store = read_paths(write(SAVED_AS[saved](FORMS[form]), "dump"))
    assert [obj.key for obj in store] == ["n1", "n2", "default/p"]
    assert (list(store), store.gaps) == (CLEAN, ())


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("content", [AS_YAML, AS_JSON], ids=["yaml", "json"])
def test_a_large_file_is_mapped_and_reads_the_same(write, monkeypatch, content, saved):
    monkeypatch.setattr(text, "_MAPPED_FROM", 10)
    assert list(read_paths(write(SAVED_AS[saved](content)))) == CLEAN


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(AS_YAML.encode()))))
    store = read_paths("-")
    assert (list(store), store.sources) == (CLEAN, ("standard input",))


def test_a_folder_is_read_in_order_without_what_is_no_manifest(write, tmp_path):
    write(json.dumps(build.node("n1", cpu=1)), "a.json")
    write(gzip.compress(json.dumps(build.node("n1", cpu=2)).encode()), "b/c.JSON.gz")
    write(json.dumps(build.node("old")), ".ipynb_checkpoints/a-checkpoint.json")
    write("apiVersion: v2\nname: chart\n", "Chart.yaml")
    write("replicas: 3\nitems: [1]\n", "values.yaml")
    write("[1, [2]]", "numbers.json")
    write("", "empty.yml")
    write("{{ not yaml", "NOTES.txt")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert [(node.key, node.status.allocatable["cpu"]) for node in read_paths(tmp_path)] == [("n1", "2")]


def test_a_kustomization_that_was_not_built_is_a_caveat(write, tmp_path):
    write(
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nnamespace: a\n",
        "kustomization.yaml",
    )
    write(AS_YAML)
    assert "kubectl kustomize" in pf.load(tmp_path).caveats[0]


def test_anchors_and_merge_keys():
    first, second = read_text("""
kind: List
x-sizes: [&small {cpu: 1, memory: 1Gi}, &slots {cpu: 9, pods: 5}]
items:
- &node {kind: Node, metadata: {name: a}, status: {allocatable: *small}}
- <<: *node
  metadata: {name: b}
  status: {allocatable: {memory: 2Gi, <<: [*small, *slots]}}
""")
    assert first.status.allocatable == {"cpu": 1, "memory": "1Gi"}
    assert (second.key, second.status.allocatable) == ("b", {"cpu": 1, "memory": "2Gi", "pods": 5})


def test_scalars_are_read_as_kubernetes_reads_them():
    (node,) = read_text("""
kind: Node
metadata:
  name: n
  creationTimestamp: 2025-01-01T10:00:00Z
  labels: {sign: =, day: 2025-01-01, at: 12:30, on: x, 1: x, blank: null, text: !!str 5, same: a, same: a}
  annotations: {prometheus.io/scrape: true}
spec:
  taints:
status: {allocatable: {cpu: 0.5, memory: 1e9, pods: 110, example.com/x: 2.0}}
""")
    labels = {"sign": "=", "day": "2025-01-01", "at": "12:30", "on": "x", "1": "x", "blank": ""}
    assert node.metadata.labels == labels | {"text": "5", "same": "a"}
    assert node.metadata.creation_timestamp == "2025-01-01T10:00:00Z"
    room = from_store(read_objects([]).put([node]))._snapshot.nodes[0].allocatable
    assert room == {"cpu": 500, "memory": 10**9, "pods": 110, "example.com/x": 2}


def test_dictionaries_from_a_yaml_library_keep_their_dates_as_text():
    source = (
        "{kind: Node, metadata: {name: n, creationTimestamp: 2025-01-01T10:00:00Z, labels: {d: 2025-01-01}}}"
    )
    assert list(read_objects(yaml.safe_load(source))) == list(read_text(source))


def test_generated_names_are_distinct():
    pod = build.pod("p") | {"metadata": {"generateName": "run-"}}
    assert [each.key for each in read_objects([pod, pod])] == ["default/run-00001", "default/run-00002"]


def test_dra_reads_the_same_in_every_version():
    devices = [build.device("gpu-0", taints=["bad:NoSchedule"])]
    requests = [build.exactly(count=2), build.first_available("any", a=build.need())]
    new = [
        build.resource_slice("n", devices),
        build.claim("c", *requests),
        build.claim_template("t", *requests),
    ]
    devices = [{"name": "gpu-0", "basic": {k: v for k, v in devices[0].items() if k != "name"}}]
    requests = [{"name": "gpu", **build.need(2)}, requests[1] | {"deviceClassName": ""}]
    old = [
        build.resource_slice("n", devices),
        build.claim("c", *requests),
        build.claim_template("t", *requests),
    ]
    for version, objects in (("v1beta2", new), ("v1beta1", old)):
        given = [each | {"apiVersion": f"resource.k8s.io/{version}"} for each in objects]
        for store in (read_objects(given), read_text(json.dumps(given))):
            assert [obj.spec for obj in store] == [obj.spec for obj in read_objects(new)]
            assert {obj.api_version for obj in store} == {f"resource.k8s.io/{version}"}


@pytest.mark.parametrize("version", ["v1alpha3", "v1beta2", "v1"])
def test_rules_in_every_version(version):
    rule = build.taint_rule("r", "bad:NoSchedule", device="gpu-1") | {
        "apiVersion": f"resource.k8s.io/{version}"
    }
    assert tainted([build.resource_slice("n", 2), rule]) == ["gpu-1"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"selectors": build.need(model="A100")["selectors"]}, ["old"]),
        ({"deviceClassName": "gpu"}, ["new", "old"]),
        ({"deviceClassName": "nic"}, []),
        ({"deviceClassName": "absent"}, []),
    ],
)
def test_an_alpha_rule_may_select_by_class_or_expression(selector, expected):
    piece = build.resource_slice("n", [build.device("new"), build.device("old", "A100")])
    classes = [build.device_class(), build.device_class("nic", "nic.example.com")]
    assert tainted([piece, *classes, build.taint_rule("r", "bad:NoSchedule", **selector)]) == expected


def tainted(objects):
    snapshot = pf.from_objects([build.node("n"), *objects])._snapshot
    return [device.name for device in inventory(snapshot).devices if device.taints]


TEMPLATE = {"spec": build.pod_spec()}


@pytest.mark.parametrize(
    ("version", "kind", "spec"),
    [
        (
            "jobs.example.com/v1",
            "JobSet",
            {"replicatedJobs": [{"template": {"spec": {"template": TEMPLATE}}}]},
        ),
        ("kubeflow.org/v1", "TFJob", {"tfReplicaSpecs": {"Worker": {"template": TEMPLATE}}}),
        ("batch.example.com/v1", "Job", {"tasks": [{"template": TEMPLATE}]}),
        ("serving.knative.dev/v1", "Service", {"template": TEMPLATE}),
        ("batch.volcano.sh/v1alpha1", "CronJob", {"jobTemplate": {"spec": {"template": TEMPLATE}}}),
        ("apps.openshift.io/v1", "DeploymentConfig", {"template": TEMPLATE}),
    ],
)
def test_an_unknown_kind_with_a_pod_template_is_never_skipped_in_silence(write, version, kind, spec):
    manifest = build.manifest(kind, "train", version, "ml", spec=spec)
    cluster = pf.load(write(json.dumps([*OBJECTS, manifest])))
    assert [caveat.split(", but")[0] for caveat in cluster.caveats] == [f"{kind} ml/train has a pod template"]
    assert pf.from_objects(OBJECTS).apply(manifest).caveats == cluster.caveats


def test_unrelated_kinds_are_skipped():
    others = [
        build.manifest("ConfigMap", "c", data={"containers": "[]"}),
        build.manifest("ServiceAccount", "s"),
        build.manifest("CSIDriver", "d", "storage.k8s.io/v1"),
        build.manifest("Node", "n1", "longhorn.io/v1beta2", spec={"disks": {}}),
        build.manifest("ControllerRevision", "r", "apps/v1", data={"spec": {"template": TEMPLATE}}),
        build.manifest("NodeClaim", "c", "karpenter.sh/v1", spec={"resources": {"requests": {"cpu": "2"}}}),
        build.manifest("ClusterPolicy", "p", "kyverno.io/v1", spec={"rules": [{"pattern": TEMPLATE}]}),
        build.manifest("AllowList", "a", "example.com/v1", items=["x"]),
    ]
    for store in (read_objects(OBJECTS + others), read_text(json.dumps(OBJECTS + others))):
        assert (list(store), store.gaps) == (CLEAN, ())
    (caveat,) = read_objects(OBJECTS + others, applied_in="default").gaps
    assert "come of Node and AllowList" in caveat


def test_real_fields_that_scheduling_does_not_read_are_silent():
    debugged = build.pod("p", ephemeralContainers=[{"name": "debug", "resources": {}}], hostPID=True)
    debugged["status"] = {"containerStatuses": [{"name": "main", "fromALaterRelease": 1}]}
    limits = build.manifest("LimitRange", "images", spec={"limits": [{"type": "openshift.io/Image"}]})
    assert read_text(yaml.safe_dump_all([debugged, limits])).gaps == ()


def test_one_page_of_a_list_is_a_caveat():
    (gap,) = read_text(json.dumps(TYPED[0] | {"metadata": {"continue": "abc"}})).gaps
    assert "one page of several" in gap


def test_the_input_says_what_it_lacks():
    assert "pods but no nodes" in pf.from_objects(build.pod("p")).caveats[0]
    objects = [build.node("n"), build.device_class(), build.claim("c"), build.pod("p", claims=["c"])]
    assert "no ResourceSlice" in pf.from_objects(objects).caveats[0]
    assert not read_objects([]).of(api.Node)
