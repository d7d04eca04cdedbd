import threading

import pytest

import podfit as pf
from podfit.widgets import explorer, session, solving
from podfit.widgets.panels import placement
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
    assert app.verdict in app.text("stale")
    assert len(app.explorer.cluster.changes) == 1
    gate.opened.set()
    settle(app)
    assert (app.text("progress"), app.text("stale")) == ("", "")


@pytest.mark.parametrize("heeds_cancel", [True, False])
def test_a_newer_change_supersedes_an_older_solve(explore, held, heeds_cancel):
    app = explore("gpu-cluster")
    shown = []
    app.all(style="summary")[0].observe(lambda _: shown.append(app.verdict), "value")
    gate = held(app, solving, "check", heeds_cancel=heeds_cancel)
    app.edit("Drain nodes", "l4-a1")
    gate.wait_until_entered()
    app.click("Undo")
    app.edit("Uncordon nodes", "cpu-c1")
    app.edit("Scale a workload", "ml/train", 2)
    if not heeds_cancel:
        gate.opened.set()
    settle(app)
    assert shown[-1] == "feasible"
    assert heeds_cancel or shown == ["feasible"]


def test_cancel_leaves_no_old_verdict_and_solve_asks_again(explore, held):
    app = explore(pf.example().uncordon("cpu-c1"), "Scenarios")
    gate = held(app, solving, "check")
    app.edit("Scale a workload", "ml/train", 2)
    gate.wait_until_entered()
    app.click("Cancel")
    settle(app)
    assert (app.verdict, app.error, app.text("progress")) == ("", "", "")
    assert "Not solved." in app.text("comparison")
    app.click("Solve")
    assert app.verdict == "feasible"
    assert "Not solved." not in app.text("comparison")


def test_cancelling_the_search_for_a_fix_keeps_the_verdict(explore, held):
    app = explore("gpu-cluster")
    gate = held(app, session, "taints_to_lift")
    app.click("Find the fewest taints to lift")
    gate.wait_until_entered()
    app.click("Cancel")
    settle(app)
    assert (app.verdict, app.text("fix")) == ("infeasible", "")


def test_a_tabs_own_question_can_be_cancelled_and_asked_again(explore, held):
    app = explore("gpu-cluster")
    gate = held(app, explorer, "evictions")
    app.click("Evictions")
    gate.wait_until_entered()
    app.click("Cancel")
    settle(app)
    assert "There is no answer" in app.text()
    app.click("Ask again")
    assert "There is no answer" not in app.text()


def test_the_verdict_does_not_wait_for_a_chart(explore, held):
    app = explore(pf.example().uncordon("cpu-c1"))
    gate = held(app, placement, "drawing_of", heeds_cancel=False)
    app.click("Placement")
    gate.wait_until_entered()
    app.edit("Scale a workload", "ml/train", 2)
    with app.session.lock:
        assert app.session.lock.wait_for(lambda: app.session.solving.is_idle, PATIENCE)
    assert (app.verdict, app.chart.spec) == ("feasible", "")
    gate.opened.set()
    settle(app)
    assert "ml/train-2" not in app.chart.spec
    assert "serving/gateway-new-1" in app.chart.spec


def test_a_hidden_tab_is_not_drawn(explore, monkeypatch):
    app, drawn = explore("gpu-cluster", "Taints"), []
    monkeypatch.setattr(placement, "drawing_of", lambda *arguments: drawn.append(arguments))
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
    [(solving, "check"), (solving, "diff"), (placement, "drawing_of"), (placement, "details_of")],
)
def test_a_failure_in_the_background_shows_and_the_app_goes_on(explore, monkeypatch, module, name):
    app = explore("gpu-cluster", "Placement")
    with monkeypatch.context() as patch:
        patch.setattr(module, name, lambda *_, **__: 1 / 0)
        app.edit("Drain nodes", "l4-a1")
    assert "podfit failed" in app.error
    assert "ZeroDivisionError" in app.error
    app.edit("Drain nodes", "l4-b1")
    assert (app.error, app.verdict, app.chart.is_stale) == ("", "infeasible", False)


def test_a_time_out_is_unknown(explore):
    app = explore(pf.generate(seed=1, nodes=20, pending=10), "Placement", timeout=0)
    app.edit("Cordon nodes", app.explorer.cluster.nodes["node"][0])
    assert (app.verdict, app.error) == ("unknown", "")
    assert "fits on no node." not in app.text("details")
    app.fill("Time limit", 30)
    assert app.verdict in ("feasible", "infeasible")
