"""The first sentence, the badge and the exit status mislead nobody, whichever question is asked."""

import json
import re

import polars as pl
import pytest
from typer.testing import CliRunner

import podfit as pf
from podfit.cli import app
from podfit.model.words import sentences_in
from tests.support import build
from tests.support.build import node, pod
from tests.support.workloads import allocated, budget, deployed, job, quota, with_metadata

QUESTIONS = {
    "check": pf.check,
    "place": pf.place,
    "simulate": pf.simulate,
    "taints_to_lift": pf.taints_to_lift,
    "taints_to_break": pf.taints_to_break,
    "evictions": pf.evictions,
    "races": pf.races,
    "formula": lambda cluster, **options: pf.formula(cluster, **options).check(),
    "headroom": lambda cluster, **options: pf.headroom(cluster, "default/web", **options),
    "taints_to_reserve": lambda cluster, **options: pf.taints_to_reserve(cluster, "default/web", **options),
    "taint_study": lambda cluster, **options: pf.taint_study(cluster, levels=[0.5], trials=1, **options),
    "diff": lambda cluster, **options: pf.diff(cluster, cluster, **options),
    "make_room": pf.make_room,
    "consolidate": pf.consolidate,
    "taints_to_keep": pf.taints_to_keep,
    "fit": lambda cluster: pf.fit(cluster, "default/p"),
}
NARROWED = [name for name in QUESTIONS if name not in ("consolidate", "taints_to_keep", "fit")]
GPU_TAINT = ("a/gpu-0", "xid=79:NoExecute")


def first(answer):
    return sentences_in(answer.summary)[0]


def badge(answer):
    return re.search(r'<span class="podfit-verdict" data-verdict="(\w+)"', pf.report(without_charts(answer)))[
        1
    ]


def without_charts(answer):
    bare = type("Bare", (type(answer),), {"_blocks": lambda _: ()})
    return bare(**vars(answer))


def objects(gpus=1):
    """`train` holds the first GPU of node `a`, and two small pods are pending."""
    return [
        *(node("a"), node("b"), build.device_class(), build.resource_slice("a", gpus)),
        *(
            *deployed("train", ["a"], claims=["gpu"]),
            allocated(build.claim("gpu"), "a", ["gpu-0"], ["train-h1-0"]),
        ),
        *(*deployed("web", ["b"]), pod("p"), pod("q")),
    ]


def run(tmp_path, given, *options, apply=(), command="check"):
    (dump := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": given}))
    (change := tmp_path / "change.json").write_text(json.dumps({"kind": "List", "items": list(apply)}))
    return CliRunner().invoke(app, [command, str(dump), *options, *["--apply", str(change)] * bool(apply)])


def test_a_gpu_that_evicts_a_pod_with_no_other_place_is_no_all_clear():
    cluster = pf.from_objects(objects())
    assert (pf.check(cluster).summary, badge(pf.check(cluster))) == (
        "Both pending pods fit together.",
        "feasible",
    )
    answer = pf.check(cluster.taint_devices(*GPU_TAINT))
    assert first(answer) == "The edit evicts 1 running pod (`default/train`), which would then have no place."
    assert (answer.verdict, badge(answer)) == ("infeasible", "infeasible")
    assert answer.unplaced == answer.newly_unplaced == answer.conflict.pods == ["default/train-h1-0"]


@pytest.mark.parametrize("name", [n for n in QUESTIONS if n not in ("evictions", "diff")])
def test_every_question_leads_with_the_eviction(name):
    answer = QUESTIONS[name](pf.from_objects(objects()).taint("a", "broken:NoExecute"))
    assert answer.summary.startswith(
        "The edit evicts 1 running pod (`default/train`), which would then have no"
    )
    assert answer.alert == "disruptive"


def test_diff_counts_the_evicted_pod():
    cluster = pf.from_objects(objects())
    assert pf.diff(cluster, cluster.taint_devices(*GPU_TAINT)).stranded["pod"].to_list() == [
        "default/train-h1-0"
    ]


def test_an_eviction_with_a_place_is_said_and_fails_nothing():
    answer = pf.check(pf.from_objects(objects(gpus=2)).taint_devices(*GPU_TAINT))
    assert first(answer) == "The edit evicts 1 running pod (`default/train`), and none is left waiting."
    assert (answer.verdict, answer.alert, len(answer.placements)) == ("feasible", None, 2)


def test_a_group_goes_with_its_evicted_member(shared):
    answer = pf.check(pf.load(shared / "faults" / "training-job.yaml").taint("n2", "xid=79:NoExecute"))
    assert re.match(
        r"The edit evicts 1 running pod \(.*\) and so restarts ml/sft: 4 pods, 32 GPUs, ", answer.summary
    )


def test_an_eviction_that_comes_later():
    patient = [{"key": "broken", "operator": "Exists", "tolerationSeconds": 60, "effect": "NoExecute"}]
    cluster = pf.from_objects([node("a"), *deployed("web", ["a"], tolerations=patient)])
    answer = pf.check(cluster.taint("a", "broken:NoExecute"))
    assert first(answer) == (
        "The edit evicts, once a toleration runs out, 1 running pod (`default/web`), "
        "which can only go where a taint evicts again."
    )
    assert badge(answer) == "disruptive"


def test_a_narrowed_question_keeps_its_verdict_but_not_its_badge():
    answer = pf.check(pf.from_objects(objects()).taint_devices(*GPU_TAINT), pods="default/p")
    assert (answer.verdict, badge(answer)) == ("feasible", "disruptive")
    data = json.loads(pf.report(answer, format="json"))
    assert (data["verdict"], data["alert"], data["answers"][0]["alert"]) == ("feasible", *["disruptive"] * 2)
    assert "**Disruptive.** The edit evicts" in pf.report(answer, format="markdown")


@pytest.mark.parametrize("command", [["check"], ["report", "-o", "-", "--format", "md"]])
def test_exit_status(tmp_path, command):
    def status(given, *options, **edits):
        return run(tmp_path, given, *command[1:], *options, command=command[0], **edits).exit_code

    rule = build.taint_rule("xid", "xid=79:NoExecute", pool="a", device="gpu-0")
    assert status(objects()) == status(objects(gpus=2), apply=[rule]) == 0
    assert status(objects(), apply=[rule]) == status([*objects(), rule]) == 1
    assert status([node("a"), node("b"), pod("bare", on="a")], "--drain", "a") == 1
    assert status([node("a")]) == 3


def test_a_fix_that_undoes_the_edit_says_so():
    cluster = pf.from_objects(objects())
    assert "undoes your own edit (the rule `" in pf.taints_to_lift(cluster.taint_devices(*GPU_TAINT)).summary
    cordoned = pf.taints_to_lift(cluster.cordon(["a", "b"]))
    assert re.search(r"undoes your own edit \(the cordon of `[ab]`\)", first(cordoned))
    given = pf.from_objects([node("a", taints=["old:NoSchedule"]), node("b", cpu=0), pod("p")])
    assert "undoes" not in pf.taints_to_lift(given.cordon("b")).summary
    assert "undoes your own edit (the new node" in first(pf.consolidate(cluster.add_nodes("b", 2)))


def test_what_a_drain_does_to_running_pods():
    given = [node("a"), node("b"), *deployed("web", ["a"])]
    plain = pf.check(pf.from_objects(given).drain("a"))
    assert (plain.summary, plain.alert) == ("The pending pod fits; the edit stops 1 running pod.", None)
    bare = pf.from_objects([*given, pod("bare", on="a")])
    for edited in (bare.drain("a"), bare.remove_nodes("a"), bare.delete("node/a")):
        assert first(pf.check(edited)).startswith("The edit deletes 1 running pod (`default/bare`) for good")
        assert badge(pf.check(edited)) == "disruptive"
    meant = pf.check(bare.delete("default/bare"))
    assert ("deletes 1 running pod" in first(meant), meant.alert) == (True, None)
    refused = pf.check(pf.from_objects([*given, budget("web", minAvailable=1)]).drain("a"))
    assert ("disruption budget refuses" in first(refused), badge(refused)) == (True, "blocked")


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (quota({"pods": "1"}), "2 pods (`default/web`): ResourceQuota"),
        (
            build.manifest(
                "LimitRange",
                "small",
                namespace="default",
                spec={"limits": [{"type": "Container", "min": {"cpu": "2"}}]},
            ),
            "2 pods (`default/web`): LimitRange",
        ),
    ],
)
def test_replicas_that_the_api_server_refuses(policy, words):
    cluster = pf.from_objects([node("a"), *deployed("web", ["a"]), policy]).scale("default/web", 3)
    assert first(pf.check(cluster)).startswith(f"The API server would refuse {words}")
    assert badge(pf.check(cluster)) == "blocked"


def test_a_change_that_kubernetes_would_refuse():
    cluster = pf.from_objects([node("a"), job("j")]).apply(job("j", cpu=2))
    assert (first(pf.check(cluster)).startswith("Kubernetes would refuse"), pf.check(cluster).alert) == (
        True,
        "blocked",
    )


def test_pods_that_were_held_already_are_named_and_fail_nothing():
    cluster = pf.from_objects([node("a"), node("b"), build.workload("web", 2), quota({"pods": "1"})]).cordon(
        "b"
    )
    assert "; 1 held pod is left out (`default/web-new-2`: ResourceQuota" in first(pf.check(cluster))
    assert pf.check(cluster).alert is None
    assert "supposes that 1 held pod is released" in first(pf.check(cluster, pods="default/web-new-2"))


@pytest.mark.parametrize("name", NARROWED)
def test_a_narrowed_question_says_so(name):
    cluster = pf.from_objects([node("a"), node("b"), *deployed("web", ["a", None]), pod("p")])
    assert "only `default/web` was asked about" in first(QUESTIONS[name](cluster, pods="default/web"))
    assert "asked about" not in QUESTIONS[name](cluster).summary


def test_narrowing_counts_what_it_leaves_out():
    cluster = pf.from_objects([node("a"), node("b"), pod("p", labels={"app": "x"}), pod("huge", cpu=99)])
    assert pf.check(cluster, pods={"app": "x"}).summary == (
        "The pending pod fits; only `app=x` was asked about, which leaves out 1 other pending pod."
    )
    drained = pf.from_objects([node("a"), node("b"), pod("p"), *deployed("web", ["a"])]).drain("a")
    assert "leaves out 1 other pending pod (1 running before)" in first(pf.check(drained, pods="default/p"))
    assert "only `a` was tried; 1 pending pod with no place is set aside" in first(
        pf.consolidate(cluster, candidates="a")
    )


def test_a_dump_without_pods_is_no_all_clear(tmp_path):
    empty = pf.check(pf.from_objects([node("a")]))
    assert ("has no pods at all" in first(empty), badge(empty)) == (True, "incomplete")
    live = with_metadata(node("a"), uid="1")
    result = run(tmp_path, [live], apply=[build.workload("web", 1)])
    assert (result.exit_code, result.stdout.startswith("The input has no running pods")) == (3, True)


@pytest.mark.parametrize("skipped", ["pods.json", "pods.txt", "pods/ml.json"])
def test_a_folder_whose_pods_were_skipped(tmp_path, skipped):
    (tmp_path / "pods").mkdir()
    (tmp_path / "all.json").write_text(
        json.dumps({"kind": "List", "items": [node("a"), pod("r", on="a"), pod("p")]})
    )
    (tmp_path / "limitranges.json").touch()
    assert pf.check(pf.load(tmp_path)).summary == "The pending pod fits; the input may be incomplete."
    (tmp_path / skipped).touch()
    answer = pf.check(pf.load(tmp_path))
    assert (first(answer).startswith("The input lacks some pods"), answer.alert) == (True, "incomplete")


def test_a_must_gather_is_incomplete_until_the_pods_are_added(tmp_path):
    (nodes := tmp_path / "gather" / "cluster-scoped-resources" / "core" / "nodes").mkdir(parents=True)
    (nodes / "a.yaml").write_text(json.dumps(with_metadata(node("a"), uid="1")))
    (pods := tmp_path / "pods.json").write_text(json.dumps(with_metadata(pod("r", on="a"), uid="2")))
    change = build.workload("web", 1)
    assert pf.check(pf.load(tmp_path / "gather").apply(change)).alert == "incomplete"
    assert pf.check(pf.load(tmp_path / "gather", pods).apply(change)).alert is None


def test_the_command_silences_a_caveat_and_keeps_its_status(tmp_path):
    given = [node("a"), node("b"), pod("bare", on="a")]
    loud, quiet = (
        run(tmp_path, given, "--drain", "a", *more) for more in ([], ["--silence", "x,ownerless-pods"])
    )
    assert [("Caveats" in each.stdout, each.exit_code) for each in (loud, quiet)] == [(True, 1), (False, 1)]


def test_a_cluster_that_was_typed_to_plan_with_gets_its_plain_answer():
    tables = pf.from_tables(
        pl.DataFrame({"name": ["a"], "cpu": [4]}), pl.DataFrame({"name": ["p"], "cpu": [1]})
    )
    for cluster in (tables, pf.from_objects([node("a")]).apply(build.workload("web", 1))):
        assert (pf.check(cluster).summary, pf.check(cluster).alert) == ("The pending pod fits.", None)
    assert pf.headroom(pf.from_objects([node("a"), build.workload("web", 0)]), "default/web").alert is None
