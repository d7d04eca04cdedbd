import random
import re

import ipywidgets
import pytest

import podfit as pf
from podfit.edits.changes import supposition
from tests.support import build
from tests.widgets.driver import assert_same

ZONE_A = f"{build.ZONE}=zone-a"
GPU = "gpu.example.com/h100-a1/gpu-5"


@pytest.mark.parametrize(
    ("action", "values", "edit"),
    [
        ("Drain nodes", ["l4-a1"], lambda c: c.drain("l4-a1")),
        ("Cordon nodes", [ZONE_A], lambda c: c.cordon(ZONE_A)),
        ("Uncordon nodes", ["cpu-c1"], lambda c: c.uncordon("cpu-c1")),
        ("Remove nodes", [ZONE_A], lambda c: c.remove_nodes(ZONE_A)),
        ("Add nodes", ["h100-a1", 2, ""], lambda c: c.add_nodes("h100-a1", 2, labels={build.ZONE: "zone-a"})),
        ("Add nodes", ["cpu-a1", 1, "z"], lambda c: c.add_nodes("cpu-a1", labels={build.ZONE: "z"})),
        ("Taint nodes", ["pool=l4", "a=b", "NoExecute"], lambda c: c.taint("pool=l4", "a=b:NoExecute")),
        ("Taint devices", [GPU, "a"], lambda c: c.taint_devices(GPU, "a:NoSchedule")),
        ("Scale a workload", ["ml/statefulset/train", 2], lambda c: c.scale("ml/train", 2)),
        (
            "Add a toleration",
            ["ml/train", "example.com/repair"],
            lambda c: c.tolerate("ml/train", "example.com/repair"),
        ),
        ("Nominate a pod", ["ml/train-2", "a100-c1"], lambda c: c.nominate("ml/train-2", "a100-c1")),
    ],
)
def test_a_form_makes_its_edit_and_shows_the_new_verdict(explore, action, values, edit):
    app, expected = explore("gpu-cluster"), edit(pf.example())
    app.edit(action, *values)
    assert not app.error
    assert_same(app.explorer.cluster, expected)
    assert app.explorer.cluster.changes.commands == expected.changes.commands
    headline = f"{supposition(expected.changes)}: {pf.check(expected, timeout=10).summary}"
    assert headline.replace("`", "") in app.text("summary")
    app.click("What moved")
    assert pf.diff(pf.example(), expected).summary.replace("`", "") in app.text("body")
    if action not in ("Add nodes", "Remove nodes"):
        app.edit(action, *values)
        assert "changes nothing" in app.text("notice")
        assert len(app.chips) == 1


def test_a_nomination_can_be_cleared(explore):
    app = explore(pf.example().nominate("ml/train-2", "a100-c1"))
    app.edit("Nominate a pod", "ml/train-2", "")
    assert app.explorer.cluster.pods["nominated"].is_null().all()


@pytest.mark.parametrize(
    ("action", "values"),
    [
        ("Cordon nodes", ["cpu-c1"]),
        ("Uncordon nodes", ["cpu-a1"]),
        ("Add nodes", ["cpu-a1", 0]),
        ("Taint nodes", ["cpu-c2", "example.com/dedicated=ci"]),
        ("Taint devices", ["h100-a1/gpu-7", "example.com/repair=ecc-errors"]),
        ("Scale a workload", ["ml/train"]),
        ("Nominate a pod", ["ml/train-2", ""]),
    ],
)
def test_an_edit_that_changes_nothing_says_so_and_is_no_step(explore, action, values):
    app = explore("gpu-cluster")
    app.edit(action, *values)
    assert "changes nothing" in app.text("notice")
    assert (app.chips, "Undo" in app.buttons()) == ([], False)


def test_an_edit_goes_with_the_one_that_it_took_back(explore):
    app = explore("gpu-cluster")
    app.edit("Cordon nodes", "l4-a1")
    app.edit("Uncordon nodes", "l4-a1")
    app.take_out("is cordoned")
    assert app.chips == []


@pytest.mark.parametrize(
    ("action", "values", "edit"),
    [
        ("Drain nodes", [" Zone-A "], lambda c: c.drain(ZONE_A)),
        ("Cordon nodes", ["l4"], lambda c: c.cordon("pool=l4")),
        ("Cordon nodes", ["l4-a1, l4-b1 h100"], lambda c: c.cordon(["l4-a1", "l4-b1", "pool=h100"])),
        ("Uncordon nodes", ["zone-c"], lambda c: c.uncordon("cpu-c1")),
        ("Add nodes", ["h100", 1, "ZONE-C"], lambda c: c.add_nodes("h100-a1", labels={build.ZONE: "zone-c"})),
        ("Taint devices", ["h100-a1/gpu-5", "a"], lambda c: c.taint_devices(GPU, "a:NoSchedule")),
        ("Taint devices", ["zone-a", "a"], lambda c: c.taint_devices(ZONE_A, "a:NoSchedule")),
        ("Taint nodes", ["l4-a1", "a=b:noexecute"], lambda c: c.taint("l4-a1", "a=b:NoExecute")),
        ("Scale a workload", ["train", 2], lambda c: c.scale("ml/train", 2)),
        ("Add a toleration", ["gateway", "a"], lambda c: c.tolerate("serving/gateway", "a")),
        ("Nominate a pod", ["train-2", "a100"], lambda c: c.nominate("ml/train-2", "a100-c1")),
    ],
)
def test_a_name_may_be_typed_as_people_say_it(explore, action, values, edit):
    app = explore("gpu-cluster", timeout=0)
    app.edit(action, *values)
    assert not app.error
    assert_same(app.explorer.cluster, edit(pf.example()))


def test_a_node_goes_by_its_hosts_name_unless_another_has_that_name(explore):
    names = ["ip-1.ec2.internal", "ip-2.ec2.internal", "ip-2"]
    app = explore(pf.from_objects([build.node(name) for name in names]))
    app.edit("Cordon nodes", "ip-1, IP-2")
    assert app.explorer.cluster.nodes.filter(cordoned=True)["node"].sort().to_list() == [names[0], names[2]]


def test_a_typed_word_may_be_any_label_s_value_unless_it_is_ambiguous(explore):
    nodes = [build.node("a", labels={"rack": "r1", "row": "x"}), build.node("b", labels={"hall": "x"})]
    app = explore(pf.from_objects(nodes))
    app.edit("Cordon nodes", "x")
    assert "x could be hall=x or row=x" in app.error
    app.edit("Cordon nodes", "r1")
    assert app.explorer.cluster.nodes["cordoned"].to_list() == [True, False]


def test_the_forms_show_what_is_there(explore):
    app = explore("gpu-cluster")
    app.fill("What if I", "Scale a workload")
    for name in ("ml/train", "gateway", "ml/sts/train"):
        app.fill("Workload", name)
        assert app.value("Replicas") == "3"
        app.fill("Replicas", 7)
    app.fill("What if I", "Taint devices")
    hints = dict(app.choices("Devices"))
    assert [hints[GPU[:-1] + n] for n in "057"] == [
        "H100 · used by ml/train-0",
        "H100 · free",
        "H100 · free · tainted",
    ]
    assert hints[GPU.rpartition("/")[0]] == "all 8 devices · used by ml/train-0"
    assert app.options("Effect") == ["NoSchedule", "NoExecute", "None"]
    app.fill("Taint", "a=b:NoExecute")
    assert (app.value("Taint"), app.value("Effect")) == ("a=b", "NoExecute")


def test_chips_name_the_zone(explore):
    app = explore("gpu-cluster", timeout=0)
    app.edit("Add nodes", "h100-a1", 2, "zone-d")
    app.edit("Drain nodes", "zone-b")
    app.edit("Add nodes", "l4-c1", 1, "")
    app.edit("Cordon nodes", "zone-a, zone-c")
    zones = [re.findall(r"zone-\w", chip) for chip in app.chips]
    assert zones == [["zone-d"], ["zone-b"], ["zone-c"], ["zone-a", "zone-c"]]


@pytest.mark.parametrize(
    ("values", "words"),
    [([10**8], "“How many” must"), ([1, "a b"], "refuse 'topology.kubernetes.io/zone=a b'")],
)
def test_an_error_names_what_was_typed_as_the_form_does(explore, values, words):
    app = explore("gpu-cluster", timeout=0)
    app.edit("Add nodes", "l4-a1", *values)
    assert words in app.error


@pytest.mark.parametrize("example", ["gpu-cluster", "packed", "nominations"])
def test_the_first_and_last_choice_of_every_picker_can_be_used(explore, example):
    app, used = explore(example, timeout=0), 0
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
        offered = app.choices(label)
        for choice in (*offered[:1], *offered[-1:]):
            app.edit(action, choice.value, *rest)
            assert not app.error
            if app.chips:
                app.click("Undo")
            used += 1
    assert used >= 6


def test_a_new_zone_copies_each_node_and_is_one_step_back(explore):
    nodes = [build.node(f"n{i}", cpu, zone="a", labels={"pool": "p"}) for i, cpu in enumerate((4, 4, 16))]
    app = explore(pf.from_objects([*nodes, build.node("other", zone="b")]))
    app.edit("Add a zone", "a", "c")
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
        ("Add nodes", ["l4-a1", 1.5], "whole number"),
        ("Drain nodes", ["zone-aa"], "Did you mean 'zone-a'?"),
        ("Nominate a pod", ["train-2", "zone-a"], "zone-a is 3 nodes"),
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
    app.take_out("added")
    assert f"The later edit “cordon {new}” would not work" in app.error
    app.take_out("drained")
    assert_same(app.explorer.cluster, pf.example().add_nodes("cpu-a1").cordon(new))


def test_a_double_click_takes_out_one_edit(explore):
    app = explore("gpu-cluster")
    app.edit("Drain nodes", "l4-a1")
    app.edit("Drain nodes", "l4-b1")
    click = app.buttons()["Take this edit out"]
    app.send(act=click)
    app.send(act=click)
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
    names = list(app.switches(".pf-body"))
    on = [True] * len(cluster.taints)
    for _ in range(25):
        index = chance.randrange(len(on))
        app.click(names[index])
        on[index] = not on[index]
        assert list(app.switches(".pf-body").values()) == on
        assert len(app.explorer.cluster.changes) == on.count(False)
        assert len(app.explorer.cluster.taints) == on.count(True)


def test_a_taint_that_another_edit_lifted_or_added_can_be_switched(explore):
    app = explore(every_kind_of_taint(), "Taints")
    app.edit("Uncordon nodes", build.HOST)
    app.click("b node.kubernetes.io/unschedulable:NoSchedule")
    assert app.explorer.cluster.nodes["cordoned"].to_list() == [False, True]
    app.edit("Taint nodes", "b", "new:NoExecute")
    for expected in (0, 1):
        app.click("b new:NoExecute")
        assert len(app.explorer.cluster.taints.filter(key="new")) == expected
    app.edit("Remove nodes", "b")
    assert "b" not in app.rows()


def test_many_taints_are_searched_and_paged(explore):
    app = explore(pf.from_objects(build.node(f"n{i}", taints=["k:NoSchedule"]) for i in range(80)), "Taints")
    first = len(app.switches(".pf-body"))
    app.click("Show more")
    assert first < len(app.switches(".pf-body")) < 80
    app.fill("Search", "N37 k:")
    assert list(app.switches(".pf-body")) == ["n37 k:NoSchedule"]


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
    app.fill("Workload with alternatives", "job")

    def state():
        rows = [name if is_on else "off" for name, is_on in app.switches(".pf-ranks").items()]
        return (
            rows,
            pf.fit(app.explorer.cluster, "default/job").requests("n"),
            len(app.explorer.cluster.changes),
        )

    app.click("Earlier: gpu/a")
    assert state() == (["gpu/a", "gpu/h"], ["gpu/a"], 1)
    app.click("gpu/a")
    assert state() == (["gpu/h", "off"], ["gpu/h"], 1)
    app.click("gpu/h")
    assert "needs at least one alternative" in app.error
    app.click("gpu/a")
    assert state() == (["gpu/h", "gpu/a"], ["gpu/h"], 0)


def test_the_pods_to_place_can_be_narrowed(explore):
    app = explore(pf.example().uncordon("cpu-c1"), pods="serving")
    assert (app.verdict, app.value("Pods to place")) == ("feasible", "serving")
    app.fill("Pods to place", "servng")
    assert "Did you mean 'serving'?" in app.error
    assert app.value("Pods to place") == "serving"
    app.fill("Pods to place", "gateway, ml")
    assert (app.verdict, app.value("Pods to place")) == ("infeasible", "serving/deployment/gateway, ml")
    app.click("Undo")
    assert app.verdict == "feasible"
    app.fill("Pods to place", "")
    assert app.verdict == "infeasible"


def test_narrowing_to_a_pod_that_an_edit_made_ends_with_that_edit(explore):
    app = explore("gpu-cluster")
    app.edit("Scale a workload", "ml/train", 4)
    app.fill("Pods to place", "ml/train-3")
    assert "newly strands 1 pod" in app.text("summary")
    app.click("Scenarios")
    assert app.rows()["Verdict"] == ["It has none of these pods", "infeasible"]
    app.click("Reset")
    assert "All pending pods are to be placed" in app.text()
    assert (app.value("Pods to place"), app.error) == ("", "")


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
    assert isinstance(app.explorer, ipywidgets.VBox)
    app.explorer.close()
    assert set(alive) == before
