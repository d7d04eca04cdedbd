"""Changes for which the gate could pass or fail wrongly, and what its first sentence says."""

import pytest
import yaml

import podfit as pf
from tests.rollouts.builders import changed, priority_class, running
from tests.support import build
from tests.support.needs import shared_folder
from tests.support.workloads import member, with_metadata
from tests.test_cli import run  # noqa: F401

NODES = [build.node(name, 1) for name in "ab"]


def with_spec(manifest, **fields):
    return manifest | {"spec": manifest["spec"] | fields}


@pytest.fixture
def gate(run):  # noqa: F811
    def ask(objects, text):
        pf.from_objects(objects).save("cluster.json")
        text = text if isinstance(text, str) else yaml.safe_dump(text)
        result = run("check", "cluster.json", "--apply", "-", "--fail-on", "new", stdin=text)
        return result.status, " ".join((result.out or result.err).split())

    return ask


@pytest.mark.parametrize("text", ["\n", "---\n# Source: chart/templates/off.yaml\n"])
def test_an_empty_render_passes_and_says_so(gate, text):
    status, words = gate([*NODES, *running("w", "ab")], text)
    assert (status, "the manifests are empty" in words) == (0, True)
    assert pf.load("cluster.json").apply(text).changes.commands == []


def test_a_rollout_that_finishes_or_waits_is_named(gate):
    own = running("w", "ab")
    assert gate([*NODES, *own], changed(own[0], (0, 1))) == (0, "The rollout of `default/w` finishes.")
    status, words = gate([*NODES, *own], with_spec(changed(own[0]), paused=True))
    assert (status, words.startswith("`default/w` keeps old pods")) == (0, True)


@pytest.mark.parametrize("taints", [[], ["old:NoExecute"]])
def test_an_unchecked_rollout_is_no_all_clear(gate, taints):
    argo = build.workload("w", 1, 1) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    argo = with_metadata(argo, uid="w")
    objects = [
        NODES[0],
        build.node("b", taints=taints),
        argo,
        member(argo, "w-0", "a"),
        build.pod("p", on="b"),
    ]
    status, words = gate(objects, changed(argo))
    assert (status, "`default/w` is unchecked" in words) == (3, True)
    assert pf.check(pf.load("cluster.json").apply(changed(argo)), pods="default/p").alert != "incomplete"


@pytest.mark.parametrize(
    ("limits", "size", "rivals", "status"),
    [((0, 3), 3, 0, 0), ((0, 3), 4, 0, 1), ((0, 1), 3, 0, 1), ((0, 3), 3, 1, 1)],
)
def test_room_that_was_lacking_before_is_no_new_stall(gate, limits, size, rivals, status):
    own = running("w", ["a", "b", None])
    objects = [*NODES, *own, *[build.pod("rival", 1)] * rivals]
    assert gate(objects, changed(own[0], limits, size=size))[0] == status


@pytest.mark.parametrize(
    ("kind", "limits"), [("Deployment", (0, "0%")), ("DaemonSet", (0, 0)), ("DaemonSet", (1, 1))]
)
def test_limits_that_the_server_refuses_are_bad_input(gate, kind, limits):
    own = running("w", "ab", kind=kind)
    status, words = gate([*NODES, *own], changed(own[0], limits))
    assert (status, "maxSurge and maxUnavailable" in words) == (2, True)


def test_a_selector_that_misses_its_template_is_bad_input(gate):
    manifest = with_spec(build.workload("w", 1, 1), selector={"matchLabels": {"app": "other"}})
    status, words = gate([*NODES, build.pod("p", on="a")], manifest)
    assert (status, "does not match the template's labels" in words) == (2, True)


@pytest.mark.parametrize(("in_use", "status"), [("runc", 1), ("kata", 0)])
def test_a_runtime_class_that_does_not_exist_is_refused(gate, in_use, status):
    peer = with_metadata(build.pod("p", on="a", runtimeClassName=in_use), uid="p")
    objects = [*NODES, build.manifest("RuntimeClass", "runc", "node.k8s.io/v1"), peer]
    assert gate(objects, build.workload("w", 1, 1, runtimeClassName="kata"))[0] == status


def test_a_surge_that_preempts_a_bare_pod_fails(gate):
    own = running("w", "a", priorityClassName="high")
    objects = [*NODES, priority_class("high", 9), *own, build.pod("notebook", 1, on="b")]
    status, words = gate(objects, changed(own[0], (1, 0)))
    assert (status, words.startswith("The rollout can preempt a running pod")) == (1, True)


@pytest.mark.parametrize("question", [pf.taints_to_lift, pf.place, pf.simulate])
def test_other_questions_say_that_they_skip_the_rollout(question):
    own = running("w", "ab")
    answer = question(pf.from_objects([*NODES, *own]).apply(changed(own[0])))
    assert "; this supposes that the rollout finishes" in answer.summary


def test_a_placement_that_the_scheduler_misses_is_in_the_first_sentence():
    assert pf.check(pf.example("alternatives")).summary == (
        "All 4 pending pods fit together; kube-scheduler, when simulated, does not place them all."
    )


def test_a_replication_controller_adds_its_pods():
    cluster = pf.example("gpu-cluster")
    applied = cluster.apply(shared_folder() / "faults/replication-controller.yaml")
    assert applied.pods.filter(state="pending").height == cluster.pods.filter(state="pending").height + 2


@pytest.mark.parametrize(("cpu", "status"), [(None, 0), (2, 1)])
def test_a_new_image_adds_no_run_of_a_cron_job(gate, cpu, status):
    def nightly(job):
        spec = {"schedule": "@daily", "jobTemplate": {"spec": {"template": job["spec"]["template"]}}}
        return build.manifest("CronJob", "nightly", "batch/v1", spec=spec)

    job = build.workload("nightly", 1, 1)
    objects = [*NODES, *running("w", "ab"), with_metadata(nightly(job), uid="nightly")]
    assert gate(objects, nightly(changed(job, cpu=cpu)))[0] == status


@pytest.mark.parametrize(
    ("size", "policy", "status"),
    [("1024Mi", "OrderedReady", 0), ("2Gi", "OrderedReady", 2), ("1Gi", "Parallel", 2)],
)
def test_a_stateful_set_keeps_its_claims_and_its_policy(gate, size, policy, status):
    def with_claim(manifest, size, **spec):
        claim = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}
        return with_spec(manifest, volumeClaimTemplates=[claim], **spec)

    stored, *pods = running("w", "ab", kind="StatefulSet")
    manifest = with_claim(build.workload("w", 2, 1, "StatefulSet"), size, podManagementPolicy=policy)
    assert gate([*NODES, with_claim(stored, "1Gi"), *pods], manifest)[0] == status
