"""A yes that the real cluster may not bear out says so."""

import json

import pytest

import podfit as pf
from tests.rules.cases.case import on_release
from tests.support import build
from tests.support.build import node, pod, workload
from tests.support.corner_clusters import STORAGE, mounting, volume_claim

GPUS = "nvidia.com/gpu"
GATES = [{"name": "wait"}]


def caveats(*objects, **options):
    return " ".join(pf.check(pf.from_objects(objects), **options).caveats)


def dumped(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"uid": manifest["metadata"]["name"]}}


def running_in(*namespaces):
    return [pod("p", 0, on="a", namespace=namespace) for namespace in namespaces]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([], "nodes, but none of their pods"),
        (running_in("default", "kube-system"), "pods of default and kube-system only"),
        ([*running_in("x", "y"), workload("web", 2, namespace="ml")], "workloads in ml, but no pods there"),
        ([*running_in("x", "y"), workload("web", 0, namespace="ml")], None),
        ([*running_in("x"), build.manifest("Namespace", "x")], None),
    ],
)
def test_a_dump_that_may_lack_pods(tmp_path, objects, words):
    items = [*map(dumped, [node("a"), *objects])]
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    cluster = pf.load(tmp_path / "dump.json")
    assert [words in caveat for caveat in cluster.caveats] == [True] * bool(words)
    cluster.save(tmp_path / "again.json")
    assert pf.load(tmp_path / "again.json").caveats == cluster.caveats


def stateful(**spec):
    return workload("db", 1, kind="StatefulSet", **spec)


def member(**spec):
    manifest = pod("db-0", on="a", labels={"app": "db"}, **spec)
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


APART = {"affinity": {"podAntiAffinity": build.pod_term("db")}}
SPREAD = {"topologySpreadConstraints": [build.spread("db")]}
TOLERANT = {"tolerations": [{"key": "team", "operator": "Exists"}]}


@pytest.mark.parametrize(("old", "new"), [({}, APART), ({}, SPREAD), (TOLERANT, {})])
def test_a_stricter_template_that_is_not_rolled_out(old, new):
    assert "has not been rolled out" in caveats(node("a"), stateful(**new), member(**old))
    assert caveats(node("a"), stateful(**new), member(**new)) == ""


def test_a_changed_claim_template():
    cluster = pf.from_objects([node("a"), build.claim_template("t")])
    assert "refuse to change" in cluster.apply(build.claim_template("t", build.exactly("gpu", 16))).caveats[0]
    assert not cluster.apply(build.claim_template("t")).caveats


def test_pods_bound_to_a_node_without_room():
    assert "`a` (cpu, nvidia.com/gpu) ask for more" in caveats(node("a"), pod("p", 5, "a", extra={GPUS: "1"}))
    assert caveats(node("a"), pod("p", 4, "a")) == ""


def test_a_held_pod_that_is_asked_about():
    objects = node("a"), pod("p", schedulingGates=GATES)
    assert "must go first: it has the scheduling gate wait" in caveats(*objects, pods="default/p")
    assert "`default/p`: it has the scheduling gate wait" in pf.check(pf.from_objects(objects)).summary


@pytest.mark.parametrize(
    ("effects", "tolerations", "is_short"),
    [
        (["NoExecute"], [], True),
        (["NoExecute", "NoSchedule"], [], False),
        (["NoExecute"], [{"operator": "Exists"}], False),
    ],
)
def test_a_node_that_would_evict_the_pod_again(effects, tolerations, is_short):
    tainted = node("a", taints=[f"node.kubernetes.io/not-ready:{effect}" for effect in effects])
    assert ("only for a time" in caveats(tainted, pod("p", tolerations=tolerations))) == is_short


BACKED = [build.device_class(extendedResourceName=GPUS), build.resource_slice("a", 2)]


def test_a_running_pod_whose_extended_resource_has_no_claim():
    pods = pod("old", on="a", extra={GPUS: "2"}), pod("new", extra={GPUS: "2"})
    assert "extended resources of 1 running pod (default/old)" in caveats(node("a"), *BACKED, *pods)
    assert caveats(node("a", extra={GPUS: "4"}), *BACKED, *pods) == ""


def test_init_containers_with_devices_on_an_old_release():
    starter = {"name": "init", "image": "app", "resources": {"limits": {GPUS: "2"}}}
    both = pod("p", extra={GPUS: "2"}, initContainers=[starter])
    assert "devices of its own" in caveats(on_release(34, "a"), *BACKED, both)
    assert caveats(on_release(36, "a"), *BACKED, both) == ""


FAST = build.manifest("StorageClass", "fast", STORAGE, provisioner="disk.example.com")


@pytest.mark.parametrize(
    ("name", "words"),
    [("fsat", "its class `fsat` does not exist"), (None, "no class is the default"), ("fast", None)],
)
def test_a_claim_still_to_be_made_needs_a_class(name, words):
    database = stateful()
    database["spec"]["volumeClaimTemplates"] = [
        {"metadata": {"name": "data"}, "spec": {"storageClassName": name}}
    ]
    answer = pf.fit(pf.from_objects([node("a"), FAST, database]), "default/db-0")
    assert [words in reason for reason in answer.reasons["reason"]] == [True] * bool(words)


def test_a_claim_that_its_provisioner_has_yet_to_bind():
    claim = volume_claim("data")
    claim["spec"]["storageClassName"] = "fast"
    answer = pf.check(pf.from_objects([node("a"), FAST, claim, mounting("p", "data")]))
    assert answer.verdict == "infeasible"
    assert "may fit once that has happened" in answer.caveats[0]
