"""Folders as collectors leave them load, and what is left out is named."""

import io
import json
import tarfile

import pytest
import yaml

import podfit as pf
from tests.support import build

REDACTED = "- apiVersion: toys.test/v1\n  kind: Widget\n  spec:\n    address: ***HIDDEN***:80\n"
DEFINITIONS = {"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "widgets.toys.test"}}]}


def dumped(obj):
    return obj | {"metadata": obj["metadata"] | {"uid": obj["metadata"]["name"]}}


NODE = dumped(build.node("n", cpu=4))
PODS = [dumped(build.pod("old", cpu=3, on="n")), dumped(build.pod("new", cpu=2))]
NAMESPACES = [dumped(build.manifest("Namespace", name)) for name in ("default", "kube-system")]


def typed_list(kind, objects):
    return {"apiVersion": "v1", "kind": f"{kind}List", "metadata": {}, "items": objects}


def bare_array(_, objects):
    return [{key: obj[key] for key in obj if key not in ("kind", "apiVersion")} for obj in objects]


def kindless_list(kind, objects):
    return {"metadata": {"resourceVersion": "1"}, "items": bare_array(kind, objects)}


def support_bundle(listing=typed_list):
    files = {
        "nodes.json": listing("Node", [NODE]),
        "nodes-errors.json": None,
        "namespaces.json": listing("Namespace", NAMESPACES),
        "pods/default.json": listing("Pod", PODS),
        "pods/kube-system.json": listing("Pod", []),
        "groups.json": [{"name": "apps", "versions": []}],
        "resources.json": [{"kind": "APIResourceList", "resources": [{"kind": "Pod"}]}],
        "ingress-errors.json": {"default": "forbidden"},
        "custom-resource-definitions.json": DEFINITIONS,
        "custom-resources/widgets.toys.test/default.yaml": REDACTED,
        "custom-resources/nodes.toys.test/default.yaml": REDACTED.replace("Widget", "Node"),
    }
    beside = {
        "version.yaml": "kind: SupportBundle",
        "analysis.json": [{"name": "ok"}],
        "logs/app.json": "{oops",
    }
    return {f"cluster-resources/{name}": content for name, content in files.items()} | beside


MUST_GATHER = {
    "timestamp": "2026-01-01",
    "image/cluster-scoped-resources/core/nodes/n.example.com.yaml": NODE,
    "image/namespaces/default/default.yaml": NAMESPACES[0],
    "image/namespaces/default/core/pods.yaml": typed_list("Pod", PODS),
    "image/namespaces/default/core/services.yaml": typed_list("Service", None),
    "image/namespaces/default/core/configmaps.yaml": "a: b: c",
    "image/namespaces/default/pods/old/old.yaml": PODS[0],
    "image/namespaces/default/pods/old/main/main/logs/current.log": "{oops",
    "image/static-pods/etcd/etcd-pod.yaml": build.pod("copy"),
    "image/etcd_info/member_list.json": "",
}


@pytest.fixture
def load(write, tmp_path):
    def load(files, below=""):
        for name, content in files.items():
            dump = json.dumps if name.endswith(".json") else yaml.safe_dump
            write(content if isinstance(content, str) else dump(content), name)
        return pf.load(tmp_path / below)

    return load


def caveat_on(name, cluster):
    (caveat,) = (each for each in pf.check(cluster).caveats if name in each)
    return caveat


@pytest.mark.parametrize("below", ["", "cluster-resources"])
@pytest.mark.parametrize("listing", [typed_list, kindless_list, bare_array])
def test_a_support_bundle_of_any_age(load, listing, below):
    cluster = load(support_bundle(listing), below)
    assert cluster.pods.equals(pf.from_objects([NODE, *PODS]).pods)
    assert pf.check(cluster).verdict == "infeasible"
    absent, skipped = cluster.caveats
    kindless, malformed, *outside = skipped.split("podfit skipped")[1:]
    assert "poddisruptionbudgets" in absent
    assert "custom-resource-definitions.json" in kindless
    assert "widgets.toys.test" in malformed
    assert "nodes.toys.test" in malformed
    assert ["logs/app.json" in each for each in outside] == ([] if below else [True])


def test_a_must_gather(load):
    cluster = load(MUST_GATHER)
    assert cluster.pods.equals(pf.from_objects([NODE, *PODS]).pods)
    assert "counts as free" in caveat_on("some namespaces only", cluster)
    assert "static-pods/etcd/etcd-pod.yaml" in caveat_on("outside", cluster)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("pods-errors.json", {"ml": "pods is forbidden"}, "pods-errors.json"),
        ("nodes-errors.json", ["timeout"], "nodes-errors.json"),
        ("pods/default.json", "\n", "pods/default.json is empty"),
        ("pods/default.json", {"error": "timeout"}, "no Kubernetes object in cluster-resources/pods/default"),
        ("namespaces.json", [build.manifest("Namespace", "ml")], "no list of the pods in ml"),
        ("nodes.json", [build.node("***HIDDEN***")], "nodes.json are redacted"),
    ],
)
def test_pods_or_nodes_that_a_bundle_lost_are_a_caveat_of_the_answer(load, name, content, words):
    assert caveat_on(words, load(support_bundle() | {f"cluster-resources/{name}": content}))


@pytest.mark.parametrize("name", ["cluster-resources/pods/default.json", "cluster-resources/nodes.json"])
def test_damaged_pods_or_nodes_in_a_bundle_are_refused(load, name):
    with pytest.raises(pf.InputError, match=f"{name}: .*cut off"):
        load(support_bundle() | {name: '{"items": [{"metad'})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", yaml.safe_dump(PODS[0]) + " x: y: z"),
        ("a.yaml", "apiVersion: v1\nitems:\n- kind: Secret\n  data: {a: 'cut"),
        ("a.yaml", "kind: Secret\n---\n{{ include 'pods' . }}: }"),
        ("a.yaml", "x: y: z"),
        ("gpu-pods.yaml", "kind: Widget\nx: y: z"),
        ("a.json", kindless_list("Pod", PODS)),
        ("a.json", bare_array("Node", [NODE])),
        ("jobs/a.yaml", {"apiVersion": "batch/v1", "metadata": {"name": "j"}}),
    ],
)
def test_a_loose_file_that_may_hold_pods_or_nodes_is_never_skipped(load, name, content):
    with pytest.raises(pf.InputError, match=f"{name}: "):
        load({"n.json": NODE, name: content})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("widgets.yaml", REDACTED),
        ("definitions.json", DEFINITIONS),
        ("all-pods.yaml", "NAME  READY\nweb   1/1\n"),
        ("pods.txt", "anything"),
        ("nodes.json.xz", "anything"),
    ],
)
def test_a_loose_file_that_is_skipped_is_named(load, name, content):
    assert caveat_on(name, load({"n.json": NODE, name: content}))


def test_a_change_is_applied_whole_or_not_at_all(write):
    with pytest.raises(pf.InputError, match=r"widgets\.yaml"):
        pf.from_objects(NODE).apply(write(REDACTED, "change/widgets.yaml").parent)


def test_redacted_pods_and_lists_without_a_kind_are_read(load):
    redacted = yaml.safe_dump(PODS[0] | {"status": {"podIP": "ADDRESS"}}).replace("ADDRESS", "***HIDDEN***")
    cluster = load(
        {"a.yaml": redacted, "b.json": {"items": PODS[1:]}, "nodes.json": kindless_list("Node", [NODE])}
    )
    assert pf.check(cluster).verdict == "infeasible"
    assert not any("skipped" in each or "redacted" in each for each in cluster.caveats)


def test_manifests_in_folders_that_are_named_like_a_bundles_are_all_read(load):
    files = {
        "cluster-resources/a.yaml": build.node("n"),
        "namespaces/a.yaml": [],
        "apps/b.yaml": build.pod("p"),
    }
    cluster = load(files)
    assert (len(cluster.nodes), len(cluster.pods), cluster.caveats) == (1, 1, ())


def test_a_bundle_that_is_still_packed(refusal):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("support-bundle/version.yaml"))
    assert "Unpack it" in refusal(packed.getvalue(), "support-bundle.tar.gz").problem


@pytest.mark.parametrize(
    ("folder", "file"), [("kindless-list", "definitions.json"), ("redacted-yaml", "widgets.yaml")]
)
def test_the_reported_folders(shared, folder, file):
    cluster = pf.load(shared / "faults" / folder)
    assert cluster.nodes["node"].to_list() == ["n0"]
    assert [file in caveat for caveat in cluster.caveats] == [True]
