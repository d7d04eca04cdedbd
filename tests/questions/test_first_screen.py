"""What a report says before its first section, read in Markdown."""

import json
import re

import pytest

import podfit as pf
from podfit.questions.report.question import document_about
from tests.support import build, workloads
from tests.support.build import ZONE, node, pod


def replica(name, cpu, on, **rest):
    return workloads.owned(pod(name, cpu, on, **rest), "ReplicaSet", name)


def first_screen(subject, **options):
    return pf.report(subject, format="markdown", **options).partition("\n## ")[0]


def scripts(text):
    return dict(re.findall(r"### (.*)\n\n```sh\n((?s:.*?))\n```", text))


@pytest.fixture(scope="module")
def cluster():
    old = workloads.with_metadata(node("a"), creationTimestamp="2026-03-01T10:00:00Z")
    new = workloads.with_metadata(
        node("b", taints=["team:NoSchedule"]), creationTimestamp="2026-03-02T11:30:00Z"
    )
    return pf.from_objects([old, new, replica("web", 1, "a")])


def test_a_drain_has_its_time_its_supposition_one_outcome_and_both_sets_of_commands(cluster):
    text = pf.report(cluster.drain("a"), format="markdown")
    first = text.partition("\n## ")[0]
    assert "(1 running). As of 2026-03-02 11:30 UTC" in first
    assert "**If a is drained:**\n\n**Infeasible.** The edit newly strands" in first
    assert text.count("newly strands") == text.count("stops 1 running pod") == 1
    assert scripts(first) == scripts(text)
    assert scripts(first) == {
        "The fix": "kubectl taint nodes b team:NoSchedule-",
        "The what-if, which has not been carried out": "kubectl drain a --ignore-daemonsets",
    }
    data = json.loads(pf.report(cluster.drain("a"), format="json"))
    assert (data["supposed"], data["inputs"][0]["as_of"]) == ("If a is drained", "2026-03-02T11:30:00+00:00")
    assert f"This report was made on {data['made_on']}." in first


def test_a_fix_that_is_supposed_or_proposed_is_no_all_clear():
    stuck = pf.from_objects([node("a", taints=["team:NoSchedule"]), pod("p")])
    fix = pf.taints_to_lift(stuck)
    supposed, proposed = first_screen(fix.cluster), first_screen(fix)
    assert "**If team:NoSchedule is lifted from a:**\n\n**Would be feasible.**" in supposed
    assert "The cluster is not like this yet" in supposed
    assert "**Feasible with a change.**" in proposed
    assert [*scripts(supposed).values()] == [*scripts(proposed).values()] == fix.commands


def test_where_lifting_cannot_help_the_next_way_is_given_whole():
    text = pf.report(pf.check(pf.example("fragmented")), format="markdown", timeout=600)
    assert "**What to do.** Moving 3 pods (4 GPUs)" in text
    assert "**Or instead.** Add nodes: 2 nodes" in text
    assert scripts(text)["To make the room"].startswith("kubectl")


def test_taking_the_edit_back_is_not_called_the_fix():
    nodes = [node(name, labels={ZONE: name}) for name in "ab"]
    lost = pf.from_objects([*nodes, replica("web", 1, "a", nodeSelector={ZONE: "a"})]).drain(f"{ZONE}=a")
    assert "**What to do.** No fix keeps the edit" in first_screen(lost)
    for subject in (pf.taints_to_lift(lost), [pf.check(lost), pf.taints_to_lift(lost)]):
        found = scripts(pf.report(subject, format="markdown"))
        assert "The fix" not in found
        assert found["Commands that take back the what-if"] == "kubectl uncordon a"


def test_an_alert_comes_before_the_advice():
    text = first_screen(pf.from_objects([node("a"), node("b"), pod("bare", 1, "a")]).drain("a"))
    assert "**Disruptive.**" in text
    assert "**What to do.** Do not go ahead" in text


def test_a_stalled_rollout_keeps_its_fix_apart_from_the_apply(tmp_path):
    web = build.workload("web", 1, cpu=3)
    start = pf.from_objects([node("a"), web])
    start = start.bind(pf.check(start))
    start.save(tmp_path / "running.json")
    running = pf.load(tmp_path / "running.json")
    changed = build.workload("web", 1, cpu=4)
    for subject in (pf.rollout(running, changed), running.apply(changed)):
        found = scripts(first_screen(subject))
        assert found["The fix"].startswith("kubectl patch deployment web")
        assert found["The what-if, which has not been carried out"] == "kubectl apply -f manifests.yaml"
        assert pf.report(subject, format="markdown").count("The rollout of `default/web` stalls.") == 1
        [picture] = document_about(subject, "", None, None, 30)._contents.pictures
        assert (
            picture.draw().places["default/deployment/web"].words.endswith("is on a and has 1 unplaced pod")
        )


@pytest.mark.parametrize(
    ("ask", "advice"),
    [
        (pf.nodes_to_add, "Add 1 node of the type"),
        (lambda cluster: pf.drain_plan(cluster, "c"), "Service the nodes wave by wave"),
        (lambda cluster: pf.consolidate(cluster, candidates="c"), "Remove c"),
        (pf.place, "This answer proposes no change. Weigh the outcome"),
        (pf.make_room, "This answer has no fix"),
        (pf.taints_to_break, "This answer has no fix"),
    ],
)
def test_every_answer_says_what_is_supposed_and_what_to_do(ask, advice):
    nodes = [node("a"), node("b"), node("c", cpu=2), node("d", cpu=2)]
    what_if = pf.from_objects([*nodes, replica("web", 1, "c"), replica("db", 4, "a"), pod("p", 4)]).cordon(
        "b"
    )
    text = first_screen(ask(what_if))
    assert "**If b is cordoned:**" in text
    assert f"**What to do.** {advice}" in text
    assert scripts(text)["The what-if, which has not been carried out"] == "kubectl cordon b"


def test_a_later_answer_about_another_what_if_says_so(cluster):
    text = pf.report([pf.check(cluster), pf.check(cluster.cordon("a"))], format="markdown")
    first, later = text.split("\n## ")[:2]
    assert "If " not in first
    assert "**If a is cordoned:**\n\n**Would be feasible.** There is no pending pod" in later
    assert [*scripts(later).values()] == ["kubectl cordon a"]


@pytest.mark.parametrize(
    ("subject", "advice"),
    [
        (lambda: pf.example("training"), "This says nothing about 11 waiting pods."),
        (lambda: pf.check(pf.example(), pods="serving/inference"), "This says nothing about 2 waiting pods."),
        (lambda: pf.example("alternatives"), "do not count on kube-scheduler"),
        (lambda: pf.example("packed").drain("medium-5"), "First read the caveats: .*do-not-disrupt"),
        (lambda: [pf.check(pf.example("packed")), pf.check(pf.example())], "also has the verdict infeasible"),
    ],
)
def test_good_news_that_leaves_something_open_is_no_all_clear(subject, advice):
    assert re.search(rf"\*\*What to do.*{advice}", first_screen(subject()))
