"""A no about many different pods comes with its arithmetic, and waits for no further search."""

import json
import re
from random import Random

import pytest
from typer.testing import CliRunner

import podfit as pf
from podfit.cli import app
from podfit.questions import ways_out
from podfit.questions.check import verdict_on_edits
from podfit.solve.search import Search
from tests.benchmarks import clusters
from tests.support import build
from tests.support.build import node, pod


@pytest.fixture
def rounds(monkeypatch):
    """The level of each round that any search takes. The last search tries a few pods for a small conflict."""
    levels, take = [], Search._round
    monkeypatch.setattr(Search, "_round", lambda self, *at: levels.append(at[1]) or take(self, *at))
    return levels


def different(count, cpu=1_000, **spec):
    return [pod(f"p{n}", f"{cpu + n}m", **spec) for n in range(count)]


@pytest.mark.parametrize(
    ("pods", "short_of", "resource"), [(120, "cpu", 0), (40, "memory", 1), (60, "gpus", 2), (120, "pool", 0)]
)
def test_totals_give_the_verdict_and_the_conflict(pods, short_of, resource, rounds):
    instance = clusters.too_many(pods, 0, short_of)
    answer = pf.check(pf.from_objects(instance.manifests()))
    assert (answer.verdict, rounds) == ("infeasible", [0, 0])
    tasks = [t for t in instance.tasks if t.models or short_of != "pool"]
    room = sum(machine.room[resource] for machine in instance.machines if machine.model == "a")
    needs = sorted(t.needs[resource] for t in tasks if f"default/{t.name}" in answer.conflict.pods)
    assert len(needs) == len(answer.conflict.pods)
    assert sum(needs) > room >= sum(needs[1:])
    assert not answer.conflict.minimal
    assert "ask again with `shrink=True`" in " ".join(repr(answer).split())
    figures = re.search(r"need ([\d,.]+).* in all, .* have ([\d,.]+)\w* free: .* short\.", answer.summary)
    if short_of != "memory":
        amounts = [
            round(float(each.replace(",", "")) * (1 if resource else 1_000)) for each in figures.groups()
        ]
        assert amounts == [sum(t.needs[resource] for t in tasks), room]
    assert ("can go only to 15 nodes in the pool `a`" in answer.summary) == (short_of == "pool")


@pytest.mark.parametrize(
    ("pods", "sentence"),
    [
        (
            different(31, 2_001),
            "The 31 pods each need at least 2.001 cpu, and the 30 nodes have room for 30 of that size.",
        ),
        (
            different(
                31, 100, labels={"app": "a"}, affinity={"podAntiAffinity": build.pod_term("a", build.HOST)}
            ),
            f"The 31 pods are limited by anti-affinity by {build.HOST}, and the 30 nodes have room for 30 of them.",
        ),
    ],
    ids=["large", "apart"],
)
def test_pods_that_need_a_node_each_are_counted(pods, sentence, rounds):
    answer = pf.check(pf.from_objects([*(node(f"n{n}", 4) for n in range(30)), *pods]))
    assert (answer.upper_bound, len(answer.conflict.pods), rounds) == (30, 31, [0, 0])
    assert sentence in answer.summary


def test_priorities_do_not_delay_the_verdict(rounds):
    objects = clusters.too_many(120, 0).manifests()
    for number, manifest in enumerate(each for each in objects if each["kind"] == "Pod"):
        manifest["spec"]["priority"] = number % 3
    answer = pf.check(pf.from_objects(objects))
    assert (answer.verdict, set(rounds)) == ("infeasible", {0})
    assert all(int(name.rpartition("-")[2]) % 3 == 0 for name in answer.unplaced)


@pytest.mark.parametrize(("kinds", "replicas"), [(8, 35), (20, 6)])
def test_many_pods_of_a_few_kinds_wait_for_no_second_round(kinds, replicas, rounds):
    sizes = Random(kinds).sample(range(3_000, 30_000), kinds)
    nodes = [node(f"n{n}", 64) for n in range(int(sum(sizes) * replicas / 64_000 / 1.05))]
    workloads = [build.workload(f"w{size}", replicas, f"{size}m") for size in sizes]
    answer = pf.check(pf.from_objects([*nodes, *workloads]))
    assert (answer.verdict, set(rounds)) == ("infeasible", {0})
    needs = [int(re.search(r"/w(\d+)", name)[1]) for name in answer.conflict.pods]
    assert sum(needs) > 64_000 * len(nodes)


def test_an_edit_that_leaves_too_little_room_strands_pods_whichever_they_are():
    spare = node("spare", 9_000, "30Ti", extra={"nvidia.com/gpu": "900"})
    answer = pf.check(pf.from_objects([*clusters.too_many(320, 0).manifests(), spare]).drain("spare"))
    assert "may newly strand" in answer.summary
    assert verdict_on_edits(answer) == "infeasible"


def test_hundreds_of_different_pods_are_packed_once(rounds):
    instance = clusters.too_many(420, 0)
    answer = pf.check(pf.from_objects(instance.manifests()))
    assert (answer.verdict, rounds) == ("infeasible", [0])
    assert len(answer.placements) > 0.9 * answer.upper_bound
    instance.validate(
        (name.removeprefix("default/"), at) for name, at in answer.placements["pod", "node"].rows()
    )


def test_a_large_conflict_keeps_only_the_taints_that_count():
    nodes = [
        node("a", 29),
        node("b", 2, taints=["x:NoSchedule"]),
        node("tiny", "1m", taints=["x:NoSchedule"]),
    ]
    conflict = pf.check(pf.from_objects([*nodes, *different(30)])).conflict
    assert (len(conflict.pods), conflict.taints["target"].to_list(), conflict.minimal) == (29, ["b"], False)


def test_a_large_conflict_is_shrunk_on_request(tmp_path):
    # Each node holds 9 of these, so any 28 are a conflict.
    objects = [*(node(name, 10) for name in "abc"), *different(40, 1_001)]
    cluster = pf.from_objects(objects)
    quick, shrunk = pf.check(cluster).conflict, pf.check(cluster, shrink=True).conflict
    assert (quick.minimal, len(shrunk.pods), shrunk.minimal) == (False, 28, True)
    cluster.save(tmp_path / "cluster.json")
    done = CliRunner().invoke(app, ["check", str(tmp_path / "cluster.json"), "--shrink", "--json"])
    assert (done.exit_code, json.loads(done.stdout)["conflict"]["pods"]) == (1, shrunk.pods)


def test_a_few_different_pods_get_a_minimal_conflict_and_the_totals():
    answer = pf.check(pf.from_objects([node("a", 4), *different(4)]))
    assert (len(answer.conflict.pods), answer.conflict.minimal) == (4, True)
    assert "The 4 pods need 4.006 cpu in all, and the node has 4 free: 0.006 short." in repr(answer)


def test_only_a_report_waits_for_the_ways_out_of_a_large_no(monkeypatch):
    answer, sought, seek = (
        pf.check(pf.from_objects([node("a", 29), *different(30)])),
        [],
        ways_out.WaysOut._sought,
    )
    monkeypatch.setattr(ways_out.WaysOut, "_sought", lambda *given: sought.append(given[1]) or seek(*given))
    assert "ask `taints_to_lift`, `make_room` or `nodes_to_add`" in " ".join(repr(answer).split())
    assert not sought
    assert "add nodes" in pf.report(answer, format="markdown")
    assert len(sought) == 3
