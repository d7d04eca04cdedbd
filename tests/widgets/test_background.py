import threading

import pytest

import podfit as pf
from podfit.widgets import chart, solving
from podfit.widgets.panels import drain_plan, placement, reading, rollout, ways_out
from tests.support import build
from tests.widgets.driver import PATIENCE, Gate


@pytest.fixture
def held(monkeypatch):
    """Holds the next call of a module's function, and lets it go when the test ends."""
    gates = []

    def hold(app, module, name, **options):
        gates.append(Gate(getattr(module, name), **options))
        monkeypatch.setattr(module, name, gates[-1])
        app.is_patient = False
        return gates[-1]

    yield hold
    for gate in gates:
        gate.opened.set()


def settle(app):
    app.is_patient = True
    app.settle()


def test_while_it_solves_the_app_says_so_and_the_cluster_is_ready(explore, held):
    app = explore("gpu-cluster")
    gate = held(app, solving, "check")
    app.edit("Drain nodes", "l4-a1")
    gate.wait_until_entered()
    assert "Placing the pending pods… (at most 10 s)" in app.text("progress")
    assert (app.verdict, app.text("stale")) == ("", "Solving…")
    assert len(app.explorer.cluster.changes) == 1
    gate.opened.set()
    settle(app)
    assert (app.text("progress"), app.text("stale")) == ("", "")


@pytest.mark.parametrize("heeds_cancel", [True, False])
def test_a_newer_change_supersedes_an_older_solve(explore, held, heeds_cancel):
    app = explore("gpu-cluster")
    shown = []
    app.explorer.observe(lambda _: app.verdict and shown.append(app.verdict), "_html")
    gate = held(app, solving, "check", heeds_cancel=heeds_cancel)
    app.edit("Drain nodes", "l4-a1")
    gate.wait_until_entered()
    shown.clear()
    app.click("Undo")
    app.edit("Uncordon nodes", "cpu-c1")
    app.edit("Scale a workload", "ml/train", 2)
    if not heeds_cancel:
        gate.opened.set()
    settle(app)
    assert shown[-1] == "feasible"
    assert heeds_cancel or set(shown) == {"feasible"}


def test_cancel_leaves_no_old_verdict_and_solve_asks_again(explore, held):
    app = explore(pf.example().uncordon("cpu-c1"), "Scenarios")
    gate = held(app, solving, "check")
    app.edit("Scale a workload", "ml/train", 2)
    gate.wait_until_entered()
    app.click("Cancel")
    settle(app)
    assert (app.verdict, app.error, app.text("progress")) == ("", "", "")
    assert "no verdict" in app.rows()["Verdict"][-1]
    app.click("Solve")
    assert app.verdict == "feasible"
    assert app.rows()["Verdict"] == ["infeasible", "feasible"]


def test_cancelling_the_comparison_leaves_the_verdict_with_its_map_and_its_explanation(explore, held):
    app = explore("gpu-cluster", "Map")
    gate = held(app, solving, "diff")
    app.edit("Drain nodes", "l4-a1")
    gate.wait_until_entered()
    app.click("Cancel")
    settle(app)
    assert (app.verdict, app.text("stale")) == ("infeasible", "")
    assert "fits on no node" in app.text("details")
    for tab in app.tabs:
        app.click(tab)
        assert "no verdict" not in app.text()
    app.click("What moved")
    app.click("Compare again")
    assert "newly stranded" in app.text("body")


@pytest.mark.parametrize(
    ("module", "name", "clicks"),
    [
        (reading, "evictions", ["Evictions"]),
        (ways_out, "keeping_edits", ["Find a way out"]),
        (rollout, "rollout", ["Rollout"]),
        (drain_plan, "drain_plan", ["Drain plan", "Plan"]),
    ],
)
def test_a_tabs_own_question_shows_progress_and_can_be_cancelled_and_asked_again(
    explore, held, module, name, clicks
):
    app = explore(pf.from_objects([build.node("n"), build.pod("huge", 64)]))
    gate = held(app, module, name)
    for each in clicks:
        app.click(each)
    gate.wait_until_entered()
    assert "(at most 10 s)" in app.text("progress")
    app.click("Cancel")
    settle(app)
    assert (app.verdict, "This was cancelled" in app.text("body")) == ("infeasible", True)
    app.click("Ask again")
    assert ("cancelled" in app.text("body"), app.error) == (False, "")


def test_the_verdict_does_not_wait_for_a_chart(explore, held):
    app = explore(pf.example().uncordon("cpu-c1"))
    gate = held(app, chart, "themed", heeds_cancel=False)
    app.click("Map")
    gate.wait_until_entered()
    app.edit("Scale a workload", "ml/train", 2)
    with app.session.lock:
        assert app.session.lock.wait_for(lambda: app.session.solving.is_idle, PATIENCE)
    assert (app.verdict, app.explorer._chart) == ("feasible", {})
    gate.opened.set()
    settle(app)
    pods = {mark["pod"] for mark in app.marks}
    assert ("ml/train-1" in pods, "ml/train-2" in pods) == (True, False)


def test_a_hidden_tab_is_not_drawn(explore, monkeypatch):
    app, drawn = explore("gpu-cluster", "Taints"), []
    monkeypatch.setattr(chart.Artist, "draw", lambda *arguments: drawn.append(arguments))
    app.edit("Drain nodes", "l4-a1")
    assert not drawn


def test_it_solves_in_another_thread_and_not_in_the_users_caches(explore, monkeypatch):
    calls = []

    def check(cluster, **options):
        calls.append((threading.current_thread(), cluster._snapshot))
        return pf.check(cluster, **options)

    monkeypatch.setattr(solving, "check", check)
    app = explore("gpu-cluster")
    [(thread, snapshot)] = calls
    assert thread is not threading.current_thread()
    assert snapshot._derived is not app.explorer.cluster._snapshot._derived


@pytest.mark.parametrize(
    ("module", "name"),
    [(solving, "check"), (solving, "diff"), (chart, "themed"), (placement, "details_of")],
)
def test_a_failure_in_the_background_shows_and_the_app_goes_on(explore, monkeypatch, module, name):
    app = explore("gpu-cluster", "Map")
    with monkeypatch.context() as patch:
        patch.setattr(module, name, lambda *_, **__: 1 / 0)
        app.edit("Drain nodes", "l4-a1")
    assert "podfit failed" in app.error
    assert "ZeroDivisionError" in app.error
    app.edit("Drain nodes", "l4-b1")
    assert (app.error, app.verdict, app.text("stale")) == ("", "infeasible", "")


def test_a_time_out_is_unknown(explore):
    app = explore(pf.generate(seed=1, nodes=20, pending=10), "Map", timeout=0)
    app.edit("Cordon nodes", app.explorer.cluster.nodes["node"][0])
    assert (app.verdict, app.error) == ("unknown", "")
    assert "fits on no node." not in app.text("details")
    app.fill("Time limit", "30 s")
    assert app.verdict in ("feasible", "infeasible")
