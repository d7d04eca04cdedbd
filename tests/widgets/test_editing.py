import random

import ipywidgets
import pytest

import podfit as pf
from tests.support import build

ZONE_A = f"{build.ZONE}=zone-a"
GPU = "gpu.example.com/h100-a1/gpu-5"


def assert_same(one, other):
    for frame in ("nodes", "pods", "devices", "taints"):
        assert getattr(one, frame).equals(getattr(other, frame)), frame


@pytest.mark.parametrize(
    ("action", "values", "edit"),
    [
        ("Drain nodes", ["l4-a1"], lambda c: c.drain("l4-a1")),
        ("Cordon nodes", [ZONE_A], lambda c: c.cordon(["cpu-a1", "h100-a1", "l4-a1"])),
        ("Uncordon nodes", ["cpu-c1"], lambda c: c.uncordon("cpu-c1")),
        ("Remove nodes", [ZONE_A], lambda c: c.remove_nodes(ZONE_A)),
        ("Add nodes", ["h100-a1", 2, ""], lambda c: c.add_nodes("h100-a1", 2)),
        ("Add nodes", ["cpu-a1", 1, "z"], lambda c: c.add_nodes("cpu-a1", labels={build.ZONE: "z"})),
        ("Taint nodes", ["pool=l4", "a=b:NoSchedule"], lambda c: c.taint("pool=l4", "a=b:NoSchedule")),
        ("Taint devices", [GPU, "a:NoSchedule"], lambda c: c.taint_devices(GPU, "a:NoSchedule")),
        ("Scale a workload", ["ml/statefulset/train", 2], lambda c: c.scale("ml/train", 2)),
        (
            "Add a toleration",
            ["ml/train", "example.com/repair"],
            lambda c: c.tolerate("ml/train", "example.com/repair"),
        ),
        ("Nominate a pod", ["ml/train-2", "a100-c1"], lambda c: c.nominate("ml/train-2", "a100-c1")),
        ("Nominate a pod", ["ml/train-2", ""], lambda c: c.nominate("ml/train-2", None)),
    ],
)
def test_a_form_makes_its_edit_and_shows_the_new_verdict(explore, action, values, edit):
    app, expected = explore("gpu-cluster"), edit(pf.example())
    app.edit(action, *values)
    assert not app.error
    assert_same(app.explorer.cluster, expected)
    assert app.explorer.cluster.changes.commands == expected.changes.commands
    assert pf.check(expected, timeout=10).summary.replace("`", "") in app.text("summary")
    assert pf.diff(pf.example(), expected).summary.replace("`", "") in app.text("moves")


@pytest.mark.parametrize("example", ["gpu-cluster", "packed", "nominations"])
def test_the_first_and_last_choice_of_every_picker_can_be_used(explore, example):
    app, used = explore(example), 0
    forms = {
        "Drain nodes": ("Nodes",),
        "Add nodes": ("Like", 1, ""),
        "Taint devices": ("Devices", "a:NoSchedule"),
        "Scale a workload": ("Workload", 1),
        "Add a toleration": ("Workload or pod", "a"),
        "Nominate a pod": ("Pending pod", ""),
    }
    for action, (label, *rest) in forms.items():
        app.fill("What if I", action)
        offered = app.field(label).choices
        for choice in (*offered[:1], *offered[-1:]):
            app.edit(action, choice.value, *rest)
            assert not app.error
            app.click("Undo")
            used += 1
    assert used >= 6


def test_a_new_zone_copies_each_node_and_is_one_step_back(explore):
    nodes = [build.node(f"n{i}", cpu, zone="a", labels={"pool": "p"}) for i, cpu in enumerate((4, 4, 16))]
    app = explore(pf.from_objects([*nodes, build.node("other", zone="b")]))
    app.edit("Add a zone", f"{build.ZONE}=a", "c")
    assert sorted(app.explorer.cluster.nodes.filter(zone="c")["cpu"]) == [4, 4, 16]
    app.click("Undo")
    assert not app.explorer.cluster.changes


@pytest.mark.parametrize(
    ("action", "values", "message"),
    [
        ("Drain nodes", [""], "Choose the nodes."),
        ("Drain nodes", ["l4-a11"], "Did you mean 'l4-a1'?"),
        ("Taint nodes", ["l4-a1", "a=b:NoSchedul"], "NoSchedule"),
        ("Scale a workload", ["ml/train", -1], "zero or more"),
    ],
)
def test_a_bad_edit_says_why_and_changes_nothing(explore, action, values, message):
    app = explore("gpu-cluster")
    app.edit(action, *values)
    assert message in app.error
    assert (app.verdict, "Undo" in app.buttons()) == ("infeasible", False)
    app.edit("Cordon nodes", "l4-a1")
    assert not app.error


def test_undo_redo_and_reset(explore):
    given = pf.example().cordon("l4-c1")
    app = explore(given)
    assert app.explorer.cluster is given
    app.edit("Uncordon nodes", "cpu-c1")
    first = app.explorer.cluster
    app.edit("Scale a workload", "ml/train", 2)
    second = app.explorer.cluster
    steps = [("Undo", first), ("Redo", second), ("Reset", given), ("Undo", second), ("Undo", first)]
    for button, cluster in steps:
        app.click(button)
        assert app.explorer.cluster is cluster
        assert app.verdict == ("feasible" if cluster is second else "infeasible")
    app.edit("Drain nodes", "l4-a1")
    assert "Redo" not in app.buttons()


def test_one_edit_can_be_taken_out_unless_a_later_one_needs_it(explore):
    app = explore("gpu-cluster")
    app.edit("Drain nodes", "l4-a1")
    app.edit("Add nodes", "cpu-a1", 1, "")
    [new] = set(app.explorer.cluster.nodes["node"]) - set(pf.example().nodes["node"])
    app.edit("Cordon nodes", new)
    app.act("chips", "Add", "Take this edit out")
    assert f"cordon('{new}') would no longer work" in app.error
    app.act("chips", "Drain", "Take this edit out")
    assert_same(app.explorer.cluster, pf.example().add_nodes("cpu-a1").cordon(new))


def test_a_double_click_takes_out_one_edit(explore):
    app = explore("gpu-cluster")
    app.edit("Drain nodes", "l4-a1")
    app.edit("Drain nodes", "l4-b1")
    chips = app.list_of("chips")
    click = {"edition": chips.content["edition"], "row": 0, "action": "Take this edit out"}
    chips.receive(click)
    chips.receive(click)
    assert app.explorer.cluster.changes.python == "cluster = cluster.drain('l4-b1')"


def every_kind_of_taint():
    return pf.from_objects(
        [
            build.node("a", taints=["k=v:NoSchedule", "soft:PreferNoSchedule"]),
            build.node("b", unschedulable=True),
            build.resource_slice(
                "a", [build.device("gpu-0", taints=["hot:NoSchedule"]), build.device("gpu-1")]
            ),
            build.taint_rule("repair", "repair:NoSchedule", pool="a"),
        ]
    )


def test_taints_switch_off_and_on_in_any_order(explore):
    cluster, chance = every_kind_of_taint(), random.Random(1)
    app = explore(cluster, "Taints")
    names = [" ".join(row["cells"]) for row in app.rows("lines")]
    on = [True] * len(cluster.taints)
    for _ in range(25):
        index = chance.randrange(len(on))
        app.act("lines", names[index], "switch")
        on[index] = not on[index]
        assert [row["is_on"] for row in app.rows("lines")] == on
        assert len(app.explorer.cluster.changes) == on.count(False)
        assert len(app.explorer.cluster.taints) == on.count(True)


def test_a_taint_that_another_edit_lifted_or_added_can_be_switched(explore):
    app = explore(every_kind_of_taint(), "Taints")
    app.edit("Uncordon nodes", build.HOST)
    app.act("lines", "a cordon", "switch")
    assert app.explorer.cluster.nodes["cordoned"].to_list() == [False, True]
    app.edit("Taint nodes", "b", "new:NoExecute")
    for expected in (0, 1):
        app.act("lines", "new:NoExecute", "switch")
        assert len(app.explorer.cluster.taints.filter(key="new")) == expected
    app.edit("Remove nodes", "b")
    assert "b" not in [row["cells"][0] for row in app.rows("lines")]


def test_many_taints_are_searched_and_paged(explore):
    app = explore(pf.from_objects(build.node(f"n{i}", taints=["k:NoSchedule"]) for i in range(40)), "Taints")
    first = len(app.rows("lines"))
    app.click("Show more")
    assert first < len(app.rows("lines")) < 40
    app.fill("Search", "N37 k:")
    assert [row["cells"][0] for row in app.rows("lines")] == ["n37"]


def test_alternatives_are_reordered_switched_off_and_restored(explore):
    request = build.first_available(h=build.need(model="H100"), a=build.need(model="A100"))
    objects = [
        *(build.node("n"), build.device_class(), build.claim_template("t", request)),
        build.resource_slice("n", [build.device("gpu-0"), build.device("gpu-1", "A100")]),
        build.workload("job", 1, templates=["t"]),
        build.workload("sharer", 0, templates=["t"]),
    ]
    app = explore(pf.from_objects(objects))
    app.fill("What if I", "Reorder device alternatives")
    app.fill("Workload with alternatives", app.field("Workload with alternatives").choices[0].value)

    def state():
        rows = [row["cells"][0] if row["is_on"] else "off" for row in app.rows("ranks")]
        return (
            rows,
            pf.fit(app.explorer.cluster, "default/job").requests("n"),
            len(app.explorer.cluster.changes),
        )

    app.act("ranks", "gpu/a", "Try earlier")
    assert state() == (["gpu/a", "gpu/h"], ["gpu/a"], 1)
    app.act("ranks", "gpu/a", "switch")
    assert state() == (["gpu/h", "off"], ["gpu/h"], 1)
    app.act("ranks", "gpu/h", "switch")
    assert "needs at least one alternative" in app.error
    app.act("ranks", "gpu/a", "switch")
    assert state() == (["gpu/h", "gpu/a"], ["gpu/h"], 0)


def test_the_fix_is_found_applied_and_undone_as_one_step(explore):
    app = explore("gpu-cluster")
    app.click("Find the fewest taints to lift")
    assert "kubectl" in app.text("fix")
    assert not app.explorer.cluster.changes
    app.click("Apply to the what-if")
    assert (app.verdict, len(app.rows("chips")), app.text("fix")) == ("feasible", 2, "")
    app.click("Undo")
    assert (app.verdict, app.rows("chips")) == ("infeasible", [])


def test_a_fix_can_be_told_to_leave_the_users_own_cordon(explore):
    nodes = [build.node("a"), *(build.node(name, 2, taints=["k:NoSchedule"]) for name in "bc")]
    app = explore(pf.from_objects([*nodes, build.workload("web", 2, cpu=2)]))
    app.edit("Cordon nodes", "a")
    app.click("Find the fewest taints to lift")
    assert "kubectl uncordon a" in app.text("fix")
    app.click("Find one that leaves alone what I tainted or cordoned")
    app.click("Apply to the what-if")
    assert (app.verdict, app.explorer.cluster.taints["origin"].to_list()) == ("feasible", ["cordon"])


def test_a_fix_goes_with_the_what_if_that_it_was_for(explore):
    app = explore("gpu-cluster")
    app.click("Find the fewest taints to lift")
    app.edit("Drain nodes", "l4-a1")
    assert "Apply to the what-if" not in app.buttons()


def test_where_no_lifting_helps_there_is_nothing_to_apply(explore):
    app = explore(pf.from_objects([build.node("n"), build.pod("huge", 64)]))
    app.click("Find the fewest taints to lift")
    assert app.text("fix")
    assert "Apply to the what-if" not in app.buttons()


def test_the_pods_to_place_can_be_narrowed(explore):
    app = explore(pf.example().uncordon("cpu-c1"), pods="serving")
    assert (app.verdict, app.field("Pods to place").value) == ("feasible", "serving")
    app.fill("Pods to place", "servng")
    assert "Did you mean 'serving'?" in app.error
    assert app.field("Pods to place").value == "serving"
    app.fill("Pods to place", "")
    assert app.verdict == "infeasible"


def test_narrowing_to_a_pod_that_an_edit_made_ends_with_that_edit(explore):
    app = explore("gpu-cluster")
    app.edit("Scale a workload", "ml/train", 4)
    app.fill("Pods to place", "ml/train-3")
    assert "ml/train-3 is newly stranded" in app.text("moves")
    app.click("Undo")
    assert "All pending pods are to be placed" in app.text()
    assert (app.field("Pods to place").value, app.error) == ("", "")


@pytest.mark.parametrize(
    ("cluster", "options"), [("dump.yaml", {}), (None, {"timeout": -1}), (pf.example(), {"pods": "nowhere"})]
)
def test_bad_arguments_raise(cluster, options):
    with pytest.raises(pf.InputError):
        pf.explore(cluster, **options)


def test_edits_make_no_widgets_and_closing_frees_them_all(explore):
    alive = ipywidgets.widgets.widget._instances
    before = set(alive)
    app = explore("gpu-cluster", "Taints")
    opened = set(alive)
    app.edit("Drain nodes", "l4-a1")
    app.click("Scenarios")
    assert set(alive) == opened
    app.explorer.close()
    assert set(alive) == before
