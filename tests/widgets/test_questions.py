"""The ways out, groups and queues, rollouts and drain plans."""

import json

import pytest
import yaml

import podfit as pf
from tests.support import build
from tests.support.workloads import deployed
from tests.widgets.driver import assert_same, words_of


def way(title):
    return f"[aria-label='{title}']"


def crowded():
    """Each of the four ways lets `big` start."""
    nodes = [build.node("a"), build.node("b"), build.node("c", taints=["k:NoSchedule"])]
    return pf.from_objects([*nodes, *deployed("web", ["a", "b"], cpu=2), build.pod("big", 4, priority=9)])


def with_karpenter():
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "p"}}
    pool["spec"] = {"template": {"spec": {"nodeClassRef": {"group": "g", "kind": "K", "name": "n"}}}}
    labels = {"karpenter.sh/nodepool": "p", "node.kubernetes.io/instance-type": "m5"}
    return pf.from_objects([pool, build.node("a", labels=labels), build.workload("web", 3, cpu=3)])


def assert_is_saved_and_exported(explore, app):
    """Checks the present what-if, from a file of scenarios and from its Python."""
    cluster, other = app.explorer.cluster, explore()
    app.click("Export")
    assert all(" ".join(command.split()) in app.text() for command in cluster.changes.commands)
    names = {"pf": pf, "cluster": app.session.what_if.baseline}
    exec(app.python(), names)
    assert_same(names["cluster"], cluster)
    app.keep("kept")
    name, data = app.download()
    assert b"kubectl" not in data
    other.upload({name: data})
    assert_same(other.explorer.scenarios["kept"], cluster)
    assert other.explorer.cluster.changes.commands == cluster.changes.commands
    assert (other.verdict, len(other.chips)) == (app.verdict, len(app.chips))
    return data


@pytest.mark.parametrize(
    ("cluster", "title", "question", "command"),
    [
        (crowded, "Move pods", pf.make_room, "making-room"),
        (lambda: pf.example("fragmented"), "Move pods", pf.make_room, "making-room"),
        (crowded, "Preempt pods", lambda c: pf.make_room(c, allow="preempt"), "making-room"),
        (crowded, "Lift taints", pf.taints_to_lift, "kubectl taint"),
        (lambda: pf.example("fragmented"), "Add nodes", pf.nodes_to_add, ""),
        (with_karpenter, "Add nodes", pf.nodes_to_add, "NodeClaim"),
    ],
)
def test_a_way_out_is_applied_undone_saved_and_exported(explore, cluster, title, question, command):
    app, expected = explore(cluster()), question(cluster())
    app.click("Find a way out")
    assert len(app.all(".pf-way")) == 4
    assert not app.explorer.cluster.changes
    assert expected.summary.replace("`", "") in words_of(*app.all(way(title)))
    app.click("Details", way(title))
    assert (app.value("Show").startswith("Map"), bool(app.marks)) == (True, True)
    app.click("Apply")
    assert_same(app.explorer.cluster, expected.cluster)
    assert app.explorer.cluster.changes.commands == expected.commands
    assert command in " ".join(expected.commands)
    assert app.text("summary").startswith(f"{app.verdict} If ")
    assert app.session.check.verdict == "feasible"
    app.click("Undo")
    assert (app.verdict, app.chips) == ("infeasible", [])
    app.click("Redo")
    assert_is_saved_and_exported(explore, app)


def test_moves_keep_their_commands_when_an_earlier_edit_is_taken_out(explore):
    app = explore(crowded(), "Ways out")
    app.edit("Cordon nodes", "c")
    app.click("Apply", way("Move pods"))
    app.take_out("cordoned")
    assert app.explorer.cluster.changes.commands == pf.make_room(crowded()).commands


def test_the_harm_of_a_remedy_is_still_told_when_it_has_been_applied(explore):
    scratch = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
    objects = [build.node("a"), build.node("b"), *deployed("web", ["a", "b"], cpu=2), build.pod("big", 4)]
    for each in objects:
        if each["kind"] == "Pod":
            each["spec"] |= scratch
    app = explore(pf.from_objects(objects), "Ways out")
    app.click("Apply", way("Move pods"))
    assert "data in emptyDir volumes is lost" in app.text("summary")


def test_saved_moves_do_not_apply_where_the_pod_has_started(explore):
    app = explore(crowded(), "Ways out")
    app.click("Apply", way("Move pods"))
    app.keep("moved")
    saved = app.download()
    newer = explore(crowded().untaint("c", "k").bind({"default/big": "c"}), "Scenarios")
    newer.click("Open…")
    newer.tick("Try saved scenarios on the cluster that is open")
    newer.upload(dict([saved]))
    assert "has a node already" in newer.rows()["Supposes"][1]


def test_a_way_out_keeps_the_users_own_cordon(explore):
    nodes = [build.node("a"), *(build.node(name, 2, taints=["k:NoSchedule"]) for name in "bc")]
    app = explore(pf.from_objects([*nodes, build.workload("web", 2, cpu=2)]), "Ways out")
    app.edit("Cordon nodes", "a")
    app.click("Apply", way("Lift taints"))
    assert (app.verdict, app.explorer.cluster.taints["origin"].to_list()) == ("feasible", ["cordon"])


def test_a_pod_that_never_fitted_does_not_hide_the_ways_out_of_a_drain(explore):
    objects = [build.node("a"), *deployed("web", ["a"]), build.pod("huge", 64)]
    app = explore(pf.from_objects(objects), "Ways out")
    assert "Apply" not in app.buttons()
    app.edit("Drain nodes", "a")
    assert app.value("For") == "the pods that had a place before your edits"
    app.fill("For", "all the pods to place")
    assert "Apply" not in app.buttons()
    app.fill("For", app.options("For")[0])
    app.click("Apply", way("Add nodes"))
    assert (app.verdict, app.session.check.unplaced) == ("infeasible", ["default/huge"])


def test_a_way_out_goes_with_the_what_if_that_it_was_for(explore):
    app = explore(crowded(), "Ways out")
    click = app.buttons(way("Move pods"))["Apply"]
    app.edit("Scale a workload", "web", 0)
    app.send(act=click)
    assert (len(app.chips), "nothing to find" in app.text("body")) == (1, True)


def test_groups_and_queues_are_listed_and_each_can_be_asked_about(explore):
    cluster = pf.example("training")
    app, queued = explore(cluster, "Groups"), ["product/distill", "research/finetune", "research/llama"]
    assert {*cluster.groups["group"], *cluster.queues["queue"]} <= {*app.rows()}
    for name in queued:
        assert "waits in Kueue's queue" in app.rows()[name][2]
        app.send(act=f"Would it start? {name}")
        expected = pf.check(cluster, pods=name)
        assert (app.value("Pods to place"), app.session.check.verdict) == (name, expected.verdict)
        assert f"in its queue: {expected.queued['status'].item()}" in app.rows()[name][2]
    app.click("Would all the queued jobs start together?")
    assert app.session.check == pf.check(cluster, pods=queued)


def test_a_group_says_what_becomes_of_it(explore):
    workers = {"replicas": 2, "template": build.workload("x", 1, cpu=3)["spec"]["template"]}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "sft"}}
    app = explore(
        pf.from_objects([build.node("n"), job | {"spec": {"pytorchReplicaSpecs": {"Worker": workers}}}]),
        "Groups",
    )
    assert app.rows()["default/sft"][:3] == ["2 pods", "2 pending", "left without a place"]
    app.edit("Add nodes", "n", 1)
    assert app.rows()["default/sft"][2] == "2 of 2 placed"


def web(secret, **more):
    container = {"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 4}}}
    spec = {"containers": [container | {"env": [{"name": "KEY", "value": secret}]}], **more}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {"template": {"spec": spec}},
    }


def full_node():
    owner = {"kind": "Deployment", "name": "web", "controller": True}
    spec = web("hunter1")["spec"]["template"]["spec"] | {"nodeName": "a"}
    pod = {"kind": "Pod", "metadata": {"name": "web-1", "ownerReferences": [owner]}, "spec": spec}
    return pf.from_objects([build.node("a"), web("hunter1"), pod])


def paste(app, manifest):
    app.fill("Manifest", yaml.safe_dump(manifest))
    app.click("Apply the manifest")


@pytest.mark.parametrize("is_uploaded", [False, True])
def test_a_changed_manifest_stalls_and_its_way_out_is_applied_with_no_value_saved(explore, is_uploaded):
    app, expected = explore(full_node()), pf.rollout(full_node(), web("hunter2"))
    app.edit("Apply a manifest")
    if is_uploaded:
        app.upload({"web.yaml": yaml.safe_dump(web("hunter2")).encode("utf-16")})
    else:
        paste(app, web("hunter2"))
    assert (app.verdict, len(app.chips)) == ("infeasible", 1)
    assert expected.summary.replace("`", "") in app.text("body")
    app.click("Show the charts")
    assert (bool(app.marks), app.error) == (True, "")
    app.click("Ways out")
    assert "a rollout that may not finish" in app.text("body")
    app.click("Rollout")
    app.click("← The manifest")
    app.click("Apply that setting")
    assert app.session.check.verdict == "feasible"
    assert app.explorer.cluster.changes.commands == expected.commands
    data = assert_is_saved_and_exported(explore, app)
    assert ("hunter" in data.decode() + app.explorer._html, json.loads(data)["version"]) == (False, 2)


def test_with_no_rollout_there_is_no_good_news_of_one(explore):
    app = explore(full_node(), "Rollout")
    assert (app.all(".pf-body .podfit-verdict"), "No rollout is under way" in app.text("body")) == ([], True)
    app.click("Export")
    app.fill("Format", "Markdown")
    assert b"rolls out" not in app.download()[1]


def test_a_manifest_keeps_the_caveats_of_reading_it(explore):
    app, manifest = explore(full_node(), "Rollout"), web("hunter2", fieldOfTomorrow={"a": "b"})
    paste(app, manifest)
    assert any("fieldOfTomorrow" in each for each in app.explorer.cluster.caveats)
    assert app.explorer.cluster.caveats == full_node().apply(manifest).caveats


def test_a_rollout_counts_the_nodes_that_a_way_out_added(explore):
    app = explore(full_node().apply(build.pod("small", 1)), "Ways out")
    app.click("Apply", way("Add nodes"))
    app.click("Rollout")
    changed = web("hunter2")
    changed["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = 1
    paste(app, changed)
    assert app.session.check.verdict == "feasible"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Paste a manifest"),
        ("kind: [", "line"),
        ("dump.yaml", ""),
        (yaml.safe_dump(web("hunter1")), "changes nothing"),
    ],
)
def test_a_manifest_that_is_bad_or_changes_nothing_stays_in_its_box(explore, text, message):
    app = explore(full_node(), "Rollout")
    app.fill("Manifest", text)
    app.click("Apply the manifest")
    assert message in app.text("notice") != ""
    assert (app.chips, app.value("Manifest")) == ([], " ".join(text.split()))


def test_a_drain_plan_has_its_waves_on_the_map_and_follows_the_edits(explore):
    app = explore("packed", "Drain plan")
    app.fill("Nodes to service", "small-1, small-2")
    app.fill("Most in a wave", 1)
    app.click("Plan")
    expected = pf.drain_plan(pf.example("packed"), ["small-1", "small-2"], max_nodes=1)
    assert (app.value("Show").startswith("Map"), "in 2 waves" in app.text("headline")) == (True, True)
    assert "wave" in app.explorer._chart["spec"].lower()
    app.click_mark(node="small-2")
    wave = expected.waves.filter(node="small-2")["wave"].item()
    assert app.rows(".pf-details details:first-of-type").keys() == {"wave", str(wave)}
    app.fill("Show", "Tables and commands")
    assert all(" ".join(command.split()) in app.text() for command in expected.commands)
    app.edit("Cordon nodes", "small-3")
    assert "If small-3 is cordoned" in app.text("headline")
    app.click("Export")
    app.fill("Format", "Markdown")
    assert b"2 waves" in app.download()[1]
    app.click("Drain plan")
    app.fill("Most in a wave", 0)
    assert app.text("headline") == ""
    app.click("Plan")
    assert "at least one node" in app.error


def test_the_cards_do_not_repeat_the_headline(explore):
    objects = [build.node("a"), build.node("b", taints=["x:NoSchedule"]), *deployed("web", ["a"])]
    app = explore(pf.from_objects([*objects, build.pod("huge", 99)]), "Ways out")
    app.edit("Drain nodes", "a")
    assert "strands 1 pod" in app.text("summary")
    assert "This choice leaves out 1 pod with no place before." in app.text("body")
    assert "Lifting 1 taint places the pending pod" in app.text("ways")
    assert [each for each in ("strands", "stops", "asked about") if each in app.text("ways")] == []
