"""Every question keeps its `timeout=`, and says nothing reassuring for lack of time. The clock counts work."""

import sys
from functools import cache
from itertools import count
from types import SimpleNamespace

import pytest

import podfit as pf
from podfit.asking import backlog
from podfit.cluster.cluster import snapshot_of
from podfit.model import clock
from podfit.questions.check import verdict_on_edits
from podfit.questions.sweep.dead_nodes import shortfall
from tests.benchmarks.timeouts import QUESTIONS, drained, questions, share
from tests.benchmarks.uneven import uneven
from tests.support import build

SECONDS_A_CALL = 1e-6


@cache
def large():
    return pf.from_objects(uneven(150, shapes=30))


def seconds_of(ask, monkeypatch):
    """Time passes with each call of a function of podfit, but for those that wait for a solver."""
    calls, tracer = [0], sys.gettrace()

    def note_call(frame, *_):
        calls[0] += frame.f_globals.get("__name__", "").startswith("podfit.") and frame.f_globals is not vars(
            clock
        )

    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: calls[0] * SECONDS_A_CALL))
    sys.settrace(note_call)
    try:
        ask()
    finally:
        sys.settrace(tracer)
    return calls[0] * SECONDS_A_CALL


@pytest.mark.parametrize(
    ("question", "timeout"),
    [
        *((question, 0.12) for question in QUESTIONS),
        pytest.param("drain_plan", 0.06, id="drain_plan while it sets up"),
        pytest.param("make_room", 0.4, id="make_room while it explains a no"),
    ],
)
def test_little_work_is_done_after_the_deadline(question, timeout, monkeypatch):
    cluster = drained(large(), "z0")
    ask, arguments, options = questions(cluster, large())[question]
    assert seconds_of(lambda: ask(*arguments, **options, timeout=timeout), monkeypatch) <= 1.1 * timeout


@pytest.mark.parametrize("question", QUESTIONS)
def test_there_is_an_answer_wherever_the_time_runs_out(question, monkeypatch):
    """A second passes with each look at the clock."""
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=count().__next__))
    monkeypatch.setattr(clock, "_PACE", 2)
    cluster = drained(pf.from_objects(uneven(9, shapes=6, full=0.7)), "z0")
    for timeout in (5, 15, 30, 45, 66, 100, 150, 250):
        assert share(question, cluster, timeout)[0].summary


def test_a_set_up_that_is_cut_short_proves_nothing():
    cluster = large()
    broken, fewer = pf.taints_to_break(cluster, timeout=0), pf.consolidate(cluster, timeout=0)
    assert (broken.verdict, broken.survives, broken.optimal) == ("unknown", 0, False)
    assert (fewer.removable_nodes, fewer.optimal, fewer.upper_bound) == ([], False, 150)
    reserved = pf.taints_to_reserve(cluster, "default/w0", evict=True, timeout=0)
    assert (reserved.verdict, reserved.optimal, reserved.cluster) == ("unknown", False, cluster)
    study = pf.taint_study(cluster, timeout=0)
    assert not study.finished
    changed = cluster.apply(build.workload("w0", 1, kind="ReplicaSet"), build.workload("new", 1))
    rollout, checked = pf.rollout(changed, timeout=0), pf.check(changed, pods="default/w1", timeout=0)
    assert rollout.verdict == checked.verdict == "unknown"
    for answer in (broken, fewer, reserved, study, rollout, checked):
        assert "time ran out" in answer.summary
        assert repr(answer)


def hurry_backlogs(monkeypatch):
    """Leaves no time for the pending pods' own search, and all of it for the rest of a question."""
    monkeypatch.setattr(backlog, "time_share", lambda _: clock.time_limit(0))


def with_one_place(*nodes):
    """The node `a` has room for one more pod, for which `web` waits."""
    return pf.from_objects([build.node("a", 1), *nodes, build.workload("web", 1), build.workload("job", 0)])


@pytest.mark.parametrize(
    "ask",
    [
        pf.consolidate,
        pf.taints_to_break,
        lambda cluster: pf.headroom(cluster, "default/job"),
        lambda cluster: pf.taints_to_reserve(cluster, "default/job"),
    ],
)
def test_pods_that_there_was_no_time_for_are_not_said_to_have_no_place(ask, monkeypatch):
    cluster = with_one_place(build.node("b", 1)).scale("default/job", 1)
    with monkeypatch.context() as hurried:
        hurry_backlogs(hurried)
        answer = ask(cluster)
    assert answer.alert == "incomplete"
    assert "that found no place in the time" in answer.summary
    assert (ask(cluster).alert, ask(cluster).set_aside) == (None, [])


def test_no_successor_is_promised_the_place_of_a_pod_that_there_was_no_time_for(monkeypatch):
    cluster = with_one_place(build.node("b", 1)).scale("default/job", 1)
    cluster = cluster.bind({"default/job-new-1": "b"}).taint("b", "gone:NoExecute")
    hurry_backlogs(monkeypatch)
    answer = pf.evictions(cluster)
    assert (len(answer.unplaced), answer.optimal) == (1, False)
    assert pf.taints_to_keep(cluster).alert == "disruptive"


@pytest.mark.parametrize("ask", [pf.check, pf.place, pf.taints_to_lift])
def test_an_edit_is_not_cleared_for_lack_of_time_to_see_what_had_a_place(ask, monkeypatch):
    cluster = with_one_place().cordon("a")
    with monkeypatch.context() as hurried:
        hurry_backlogs(hurried)
        assert ask(cluster).summary.startswith("The edit may newly strand 1 pod")
        assert verdict_on_edits(pf.check(cluster)) == "unknown"
    assert ask(cluster).summary.startswith("The edit newly strands 1 pod")


def test_dead_nodes_are_not_cleared_for_lack_of_time():
    nodes = [build.node(zone, zone=zone) for zone in "ab"]
    before = pf.from_objects(
        [*nodes, build.workload("web", 3, topologySpreadConstraints=[build.spread("web")])]
    )
    snapshots = snapshot_of(before), snapshot_of(before.remove_nodes("b"))
    assert shortfall(*snapshots) == (2, True)
    with clock.time_limit(0):
        assert shortfall(*snapshots) == (3, False)


def test_evictions_raise_an_alert_until_their_successors_are_placed():
    cluster = large().taint("n1", "gone:NoExecute")
    hurried = pf.taints_to_keep(cluster, timeout=0)
    assert hurried.alert == "disruptive"
    assert "found no other place in the time" in hurried.summary
    assert "none is left waiting" in pf.taints_to_keep(cluster).summary
    assert pf.taints_to_keep(cluster, timeout=0).alert is None


def test_an_edit_is_given_up_only_where_a_time_out_is_expected():
    cluster = large()
    with clock.time_limit(0):
        assert cluster.cordon("n0").taints.height == 1
        with pytest.raises(clock.OutOfTimeError), clock.interruptible():
            cluster.cordon("n0")
