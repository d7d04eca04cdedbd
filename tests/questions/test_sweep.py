import threading
from functools import partial

import numpy as np
import polars as pl
import pytest

import podfit as pf
from podfit.model.clock import seconds_left
from podfit.questions.sweep import local
from tests.support.build import node, pod, workload

sweep = partial(pf.sweep, workers=0, progress=False)


@pytest.fixture(scope="module")
def cluster():
    """Ten cores, of which web's two replicas run on big and hold six."""
    running = [pod(f"web-{n}", 3, on="big", labels={"app": "web", "pod-template-hash": "x"}) for n in "ab"]
    nodes = [
        node("big", 6, zone="east", labels={"rack": "1"}),
        node("s1", 3, zone="west"),
        node("s2", 1, zone="west"),
    ]
    return pf.from_objects([*nodes, workload("web", 2, 3), workload("api", 0, 1), *running])


def test_each_node_lost(cluster):
    frame = sweep(cluster, lose="node")
    assert frame.columns == [
        *("node", "verdict", "placed", "unplaced", "newly_unplaced", "upper_bound", "summary", "caveats"),
        *("caveat_codes", "alert", "same_as", "error"),
    ]
    assert frame.select("node", "verdict", "placed", pl.col("newly_unplaced").list.len(), "error").rows() == [
        ("big", "infeasible", 1, 1, None),
        ("s1", "feasible", 0, 0, None),
        ("s2", "feasible", 0, 0, None),
    ]
    assert frame["summary"][0] == pf.check(cluster.remove_nodes("big")).summary


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({"lose": "zone"}, [("east", 2, 0), ("west", 1, 0)]),
        ({"drain": "zone"}, [("east", 3, 1), ("west", 3, 2)]),
        ({"lose": "rack"}, [("1", 2, 0)]),
        ({"drain": "node", "among": ["s2", "big"]}, [("big", 3, 1), ("s2", 3, 1)]),
        ({"lose": "zone", "among": "s2"}, [("west", 1, 0)]),
    ],
)
def test_families_of_nodes(cluster, how, expected):
    frame = sweep(cluster, lambda c: {"nodes": len(c.nodes), "cordons": len(c.taints)}, **how)
    assert frame.drop("same_as", "error").rows() == expected


def test_a_grid_keeps_the_order_given_and_solves_a_repeat_once(cluster):
    frame = sweep(cluster, replicas={"default/web": np.array([3, 2, 3]), "default/api": range(1, 3)})
    assert frame.select("default/web", "default/api", "verdict", "same_as").rows() == [
        (3, 1, "feasible", None),
        (3, 2, "infeasible", None),
        (2, 1, "feasible", None),
        (2, 2, "feasible", None),
        (3, 1, "feasible", 0),
        (3, 2, "infeasible", 1),
    ]


def test_families_combine_and_a_zone_goes_with_the_nodes_that_a_what_if_added(cluster):
    what_ifs = {"today": cluster, "grown": cluster.add_nodes("s1")}
    frame = sweep(cluster, what_ifs=what_ifs, replicas={"default/api": 1}, lose="zone")
    assert frame.select("scenario", "zone", "verdict").rows() == [
        ("today", "east", "infeasible"),
        ("today", "west", "infeasible"),
        ("grown", "east", "feasible"),
        ("grown", "west", "infeasible"),
    ]


def test_edited_clusters_answer_as_they_do_alone(cluster):
    start = cluster.cordon("s2")
    what_ifs = [
        cluster,
        start.drain("big"),
        start.remove_nodes(["big", "s2"]).scale("default/api", 2),
        cluster.delete("default/web"),
        pf.example("nominations").cordon("spare-1"),
    ]
    frame = sweep(start, what_ifs=what_ifs)
    assert frame["scenario"].to_list()[:2] == ["unchanged", "cordon('s2').drain('big')"]
    answers = map(pf.check, what_ifs)
    assert frame.select("summary", "caveats").rows() == [(a.summary, list(a.caveats)) for a in answers]


def test_other_questions_and_their_options(cluster):
    room = sweep(cluster, pf.headroom, lose="node", among=["s1", "s2"], workload="default/api")
    assert room.select("count", "optimal").rows() == [(1, True), (3, True)]
    narrowed = sweep(cluster.scale("default/api", 1), lose="node", pods=iter(["default/api"]))
    assert narrowed["placed"].to_list() == [1, 1, 1]
    assert sweep(cluster, pf.diff, lose="node")["newly_unplaced"].list.len().to_list() == [1, 0, 0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("place", "simulate", "consolidate", "evictions", "races")),
        *((name, {}) for name in ("taints_to_lift", "taints_to_break")),
        ("fit", {"pod": "default/web"}),
        ("taints_to_reserve", {"workload": "default/web"}),
    ],
)
def test_every_question_gives_a_row(cluster, name, options):
    question = getattr(pf, name)
    frame = sweep(cluster, question, drain="node", among="s2", **options)
    assert frame.select("summary", "error").row(0) == (question(cluster.drain("s2"), **options).summary, None)


def test_a_failure_costs_its_row_only(cluster):
    what_ifs = {
        "typo": lambda c: c.drain("bigg"),
        "bug": lambda c: 1 / 0,
        "forgot": lambda c: None,
        "fine": lambda c: c.drain("s1"),
    }
    assert sweep(cluster, what_ifs=what_ifs).select("verdict", "error").rows() == [
        (None, "There is no node 'bigg'. Did you mean 'big'?"),
        (None, "ZeroDivisionError: division by zero"),
        (None, "A what-if must return the edited cluster, not NoneType."),
        ("feasible", None),
    ]


def test_the_columns_stay_without_an_answer(cluster):
    whole = sweep(cluster, what_ifs={"same": cluster}).schema
    assert sweep(cluster, what_ifs={}).schema == whole
    assert sweep(cluster, what_ifs={"bug": lambda c: 1 / 0}).schema == whole


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5, None], [1.0, 2.5, None]),
        ([1, "many", True], ["1", "many", "True"]),
        ([[], ["a"], None], [[], ["a"], None]),
        ([np.int64(1), 2, 3], [1, 2, 3]),
        ([1, object(), 3], [1, None, 3]),
    ],
)
def test_what_a_function_returns(cluster, values, expected):
    answers = iter(values)
    assert sweep(cluster, lambda _: next(answers), lose="node")["value"].to_list() == expected


def test_a_function_cannot_overwrite_a_column(cluster):
    frame = sweep(cluster, lambda _: {"node": 1, "error": 2}, lose="node", among="s1")
    assert frame.to_dicts() == [{"node": "s1", "node_": 1, "error_": 2, "same_as": None, "error": None}]


def test_the_timeout_is_for_each_scenario(cluster):
    assert sweep(cluster, lambda c, timeout: timeout, lose="node", timeout=7)["value"].to_list() == [7] * 3
    assert (
        sweep(cluster, lambda c: seconds_left(), lose="node", timeout=900)["value"].is_between(800, 900).all()
    )
    for question in (pf.check, lambda c: pf.check(c)):
        assert sweep(cluster, question, lose="node", among="big", timeout=0)["verdict"][0] == "unknown"


def test_a_few_quick_scenarios_start_no_process(cluster, monkeypatch):
    monkeypatch.setattr(local, "_START_UP", 600)
    monkeypatch.delattr(local.loky, "ProcessPoolExecutor")
    assert pf.sweep(cluster, lose="node", progress=False)["error"].null_count() == 3


def test_the_progress_bar_can_be_switched_off(cluster, capsys):
    sweep(cluster, lose="node")
    assert capsys.readouterr().err == ""
    sweep(cluster, lose="node", progress=True)
    assert "/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say what to vary"),
        ({"loose": "node"}, "Did you mean 'lose'"),
        ({"lose": "nodes"}, "Did you mean 'node'"),
        ({"lose": "big"}, "among='big'"),
        ({"lose": ["big"]}, "`among` chooses"),
        ({"lose": "node", "drain": "node"}, "not both"),
        ({"among": "big"}, "narrows"),
        ({"lose": "node", "pod": "a"}, "Did you mean 'pods'"),
        ({"lose": "node", "question": pf.headroom}, "workload"),
        ({"lose": "node", "question": "check"}, "such as pf.check"),
        ({"lose": "node", "timeout": -1}, "timeout must be"),
        ({"lose": "node", "workers": -1}, "workers must be"),
        ({"lose": "node", "workers": None, "client": "here"}, "Client"),
        (
            {"lose": "node", "workers": 1, "question": partial(lambda c, lock: 1, lock=threading.Lock())},
            "workers=0",
        ),
        ({"replicas": [1, 2]}, "by workload"),
        ({"replicas": {"default/wbe": [1]}}, "Did you mean 'default/web'"),
        ({"replicas": {"default/web": [1.5]}}, "whole number"),
        ({"replicas": {"default/web": [1], "default/deploy/web": [2]}}, "same workload"),
        ({"what_ifs": {"a": 3}}, "must be a cluster"),
        ({"what_ifs": len}, "by name"),
    ],
)
def test_bad_arguments(cluster, arguments, message):
    with pytest.raises(pf.InputError, match=message):
        sweep(cluster, **arguments)
