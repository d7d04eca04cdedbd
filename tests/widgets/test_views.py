import json

import pytest

import podfit as pf
from tests.support import build
from tests.support.workloads import deployed


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        ({"pod": "ml/train-2"}, ["ml/train-2 fits on no node", "repair-a100-c1-gpu-3"]),
        ({"pod": "serving/gateway-new-1", "node": "cpu-c1"}, ["is placed on cpu-c1", "the only node"]),
        ({"pod": "ml/train-0"}, ["ml/train-0 runs on h100-", "If it had to start again"]),
        (
            {"node": "h100-a1"},
            ["gpu-7", "tainted example.com/repair=ecc-errors:NoSchedule", "used by ml/train-"],
        ),
        ({"node": "cpu-c1"}, ["1 more is placed here", "no DRA devices"]),
        ({"pod": "ml/gone"}, ["no pod, workload or node ml/gone"]),
    ],
)
def test_a_click_explains(explore, mark, expected):
    app = explore(pf.example().uncordon("cpu-c1"), "Map")
    app.click_mark(**mark)
    assert [words for words in expected if words not in app.text("details")] == []


@pytest.mark.parametrize("example", ["gpu-cluster", "alternatives", "nominations"])
def test_every_pod_and_node_has_details(explore, example):
    app = explore(example, "Map")
    for name in (*app.explorer.cluster.pods["pod"], *app.explorer.cluster.nodes["node"]):
        app.click_mark(pod=name)
        assert (app.text("details .podfit-summary").split()[0], app.error) == (name, "")


def test_a_pod_that_fits_alone_is_told_who_has_its_room(explore):
    pods = [build.pod("first", 3, priority=9), build.pod("second", 3)]
    app = explore(pf.from_objects([build.node("n"), *pods]), "Map")
    [loser], [winner] = app.session.check.unplaced, app.session.check.placements["pod"]
    assert f"{loser} is left without a place" in app.text("details")
    assert f"fits on 1 node: n. This placement gives that room to {winner}" in app.text("details")


def test_a_pod_that_needs_another_is_told_so(explore):
    follower = build.pod("b", affinity={"podAffinity": build.pod_term("a")})
    app = explore(pf.from_objects([build.node("n"), build.pod("a", labels={"app": "a"}), follower]), "Map")
    app.click_mark(pod="default/b")
    assert "only after the pods that are placed before it" in app.text("details")


def test_a_node_can_be_edited_from_its_details(explore):
    app = explore("gpu-cluster", "Map")
    app.click_mark(node="cpu-c1")
    app.click("Uncordon")
    app.click("Remove")
    assert [change.call.method for change in app.explorer.cluster.changes] == ["uncordon", "remove_nodes"]
    assert "Remove" not in app.buttons()


def zoned(size):
    return pf.from_objects(
        [
            build.node(f"{zone}{i}", 4 + i, zone=zone, labels={"pool": "p"})
            for zone in "xy"
            for i in range(size)
        ]
        + [build.pod("needle", on="y77")]
    )


def test_groups_open_and_close_and_one_that_is_removed_is_left(explore):
    app = explore(zoned(300), "Map")
    app.click_mark(group="x")
    assert app.text("trail") == "Whole clusterx"
    assert not any(mark["node"] == "y3" for mark in app.marks)
    app.click("Whole cluster")
    app.click_mark(group="y")
    app.edit("Remove nodes", "y")
    assert (app.text("trail"), app.error) == ("", "")


def test_a_search_finds_and_marks_a_pod_a_node_or_a_zone(explore):
    app = explore(zoned(300), "Map")
    for typed, node, words in (
        ("needle", "y77", "default/needle runs on y77"),
        ("X250", "x250", "x250 holds 0"),
    ):
        app.fill("Find", typed)
        assert any(mark["node"] == node for mark in app.marks)
        assert node in app.explorer._chart["found"]
        assert words in app.text("details")
    app.fill("Find", "y")
    assert (app.text("trail"), "y has 300 nodes" in app.text("details")) == ("Whole clustery", True)
    app.fill("Find", "default/neelde")
    assert "Did you mean 'default/needle'?" in app.text("details")
    app.fill("Find", "nowhere")
    assert ("no pod, workload or node nowhere" in app.text("details"), app.error) == (True, "")


def test_the_map_is_first_and_is_drawn_to_the_width_of_its_pane(explore):
    app = explore("gpu-cluster", "Map")
    assert app.value("Show") == "Map of the GPUs"
    narrow = app.explorer._chart["spec"]
    app.send(field=app.all(".pf-chart")[0]["data-width"], value=1200)
    assert json.loads(app.explorer._chart["spec"])["width"] > json.loads(narrow)["width"] + 600
    app.fill("Find", "ml/train")
    assert "ml/train-2" in app.rows(".pf-details")
    app.edit("Drain nodes", "l4-a1")
    for title in app.options("Show"):
        app.fill("Show", title)
        assert (bool(app.marks), app.error, app.text("stale")) == (True, "", "")


def test_the_chosen_chart_comes_back_after_an_edit_that_had_none(explore):
    app = explore("gpu-cluster", "Map")
    app.edit("Drain nodes", "l4-a1")
    app.fill("Show", "Before and after")
    drawn = app.explorer._chart["spec"]
    app.click("Undo")
    assert app.explorer._chart["spec"] != drawn
    app.click("Redo")
    assert app.explorer._chart["spec"] == drawn


@pytest.mark.parametrize("seed", range(6))
def test_the_chart_and_the_explanation_show_the_placement_that_is_compared(explore, seed):
    cluster = pf.generate(seed=seed, nodes=8, utilisation=0.7, pending=25)
    app = explore(cluster, "Map")
    before = dict(app.session.check.placements.select("pod", "node").iter_rows())
    app.edit("Add nodes", cluster.nodes["node"][0], 1, "")
    answer, moves = app.session.outcome
    app.fill("Show", "Pods on nodes")
    drawn = {mark["pod"]: mark["node"] for mark in app.marks if mark.get("kind") == "newly placed"}
    changed = {pod for pod in {*before, *drawn} if before.get(pod) != drawn.get(pod)}
    assert changed == set(
        moves.pods.filter(moves.pods["before"].ne_missing(moves.pods["after"]))["pod"]
    ) & set(cluster.pods["pod"])
    assert set(answer.reasons["pod"]) <= set(answer.unplaced)
    assert all(drawn[pod] == node for pod, node in answer.devices.select("pod", "node").iter_rows())


@pytest.mark.parametrize("objects", [[build.pod("p")], [build.node("n")]])
def test_every_tab_copes_with_a_cluster_of_one_object(explore, objects):
    app = explore(pf.from_objects(objects))
    for tab in app.tabs:
        app.click(tab)
        assert not app.error
        assert "Solving" not in app.text()


def test_caveats_stand_by_the_verdict(explore):
    app = explore(pf.from_objects([build.node("n"), build.pod("bare", on="n")]), "Taints")
    app.edit("Drain nodes", "n")
    assert "default/bare" in app.text("caveats")


def test_what_kube_scheduler_would_do_stands_beside_what_is_possible(explore):
    app = explore("alternatives", "Scheduler")
    assert app.verdict == "feasible"
    assert pf.simulate(app.explorer.cluster).summary.replace("`", "") in app.text()


def test_evictions_follow_each_edit(explore):
    app = explore("gpu-cluster", "Evictions")
    app.edit("Taint nodes", "h100-a1", "down:NoExecute")
    summary = pf.evictions(app.explorer.cluster).summary.replace("`", "")
    assert summary in app.text()
    app.click("Undo")
    assert summary not in app.text()


def test_a_pod_that_shares_its_name_with_a_workload_is_explained(explore):
    app = explore(pf.from_objects([build.node("n"), build.pod("web", 9), build.workload("web", 1)]), "Map")
    assert "default/web fits on no node" in app.text("details")


def test_the_verdict_is_no_all_clear_where_running_pods_lose_their_place(explore):
    objects = [build.node("n"), build.node("m", cpu=0), *deployed("web", ["n"])]
    app = explore(pf.from_objects(objects).taint("n", "broken:NoExecute"))
    assert (app.verdict, "The edit evicts 1 running pod" in app.text("summary")) == ("infeasible", True)
    app = explore(pf.from_objects([build.node("n"), build.pod("bare", on="n")]).drain("n"))
    assert app.verdict == "disruptive"
