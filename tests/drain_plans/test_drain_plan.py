"""What `drain_plan` says of clusters whose answers can be worked out by hand."""

import json

import polars as pl
import pytest
from typer.testing import CliRunner

import podfit as pf
from podfit.cli import app
from podfit.cluster.cluster import replay_edit
from podfit.questions.drain_plan import wording
from podfit.questions.drain_plan.bounds import WaveLimit
from podfit.questions.drain_plan.search import Planner
from podfit.questions.drain_plan.simulating import outcomes
from podfit.questions.drain_plan.spares import setting_for
from podfit.views.answer import badge_of
from tests.drain_plans import twin
from tests.support import build, groups, workloads


def owned(name, cpu, on, app="web", **spec):
    return workloads.owned(build.pod(name, cpu, on=on, labels={"app": app}, **spec), "ReplicaSet", app)


def pool(full, empty, *more, **spec):
    """Nodes of 4 CPUs, of which the first have two pods of 2."""
    nodes = [build.node(f"n{n}") for n in range(full + empty)]
    pods = [owned(f"web-{n}", 2, f"n{n // 2}", **spec) for n in range(2 * full)]
    return pf.from_objects([*nodes, *pods, *more])


def text_of(answer):
    return " ".join(repr(answer).split())


def test_the_spare_room_sets_the_waves_and_a_budget_their_rounds():
    answer = pf.drain_plan(pool(4, 2, workloads.budget("web", maxUnavailable=2)))
    assert (
        answer.summary
        == "All 6 nodes can be serviced in 3 waves, moving 8 pods. That is proved the fewest waves."
    )
    assert answer.waves.group_by("wave", maintain_order=True).agg(pl.len(), pl.max("rounds")).rows() == [
        (1, 2, 1),
        (2, 2, 2),
        (3, 2, 2),
    ]
    assert answer.moved_twice == []
    assert "These nodes offer 12, and 4 are spare" in text_of(answer)
    assert answer.spares.select("spare_nodes", "waves").rows() == [(0, 3), (1, 2), (2, 2), (3, 2)]
    assert answer.cluster.taints.is_empty()


def test_max_nodes_limits_a_wave():
    answer = pf.drain_plan(pool(1, 4), max_nodes=2)
    assert (answer.wave_count, answer.lower_bound, answer.waves["wave"].unique_counts().max()) == (3, 3, 2)
    assert "`max_nodes` allows 2 nodes" in repr(answer)


def test_a_full_pool_is_blocked_until_it_gets_a_spare_node_which_goes_again():
    cluster = pool(3, 0, build.workload("agent", kind="DaemonSet", cpu=0))
    answer = pf.drain_plan(cluster)
    assert (answer.verdict, answer.summary) == ("infeasible", "None of the 3 nodes can ever be drained.")
    assert set(answer.blocked.select("cause", "remedy").rows()) == {
        ("no place for pods", "With `surge=1` it can be drained.")
    }
    assert (answer.commands, answer.cluster, answer.moves.columns[:2]) == ([], cluster, ["wave", "pod"])

    answer = pf.drain_plan(cluster, surge=1)
    assert (answer.verdict, answer.wave_count, answer.optimal) == ("feasible", 3, True)
    assert answer.moves.filter(wave=4)["from_node"].to_list() == ["n0-new-1"] * 2
    assert answer.cluster.nodes["node"].equals(cluster.nodes["node"])
    again = cluster
    for call in (change.call for change in answer.cluster.changes):
        again = replay_edit(again, call.method, call.args, call.options)
    assert again.pods.equals(answer.cluster.pods)
    assert cluster.bind(answer).pods.equals(answer.cluster.pods)


def test_each_pool_gets_a_spare_node_in_turn():
    large = build.node("large", 8, taints=["own:NoSchedule"])
    job = owned("job", 8, "large", "job", tolerations=[{"key": "own", "operator": "Exists"}])
    answer = pf.drain_plan(pool(1, 0, large, job), surge=2)
    assert (answer.verdict, answer.wave_count, answer.alert) == ("feasible", 1, None)


def test_a_node_that_cannot_be_drained_today_is_planned_once_others_have_made_room():
    nodes = [build.node(name) for name in "abc"]
    cluster = pf.from_objects([*nodes, owned("big", 4, "a"), owned("x", 2, "b"), owned("y", 2, "c")])
    assert pf.drain_plan(cluster, "a").verdict == "infeasible"
    answer = pf.drain_plan(cluster)
    assert (answer.verdict, answer.wave_count) == ("feasible", 3)
    assert answer.waves.filter(node="a")["wave"].item() > 1


def test_waiting_for_a_pod_is_advised_only_where_the_pod_has_the_annotation():
    objects = [build.node("a"), build.node("b"), owned("p", 1, "a"), owned("q", 1, "b")]
    for marked in (objects[0], objects[3]):
        marked["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    assert pf.drain_plan(pf.from_objects(objects)).blocked.select("node", "remedy").rows() == [
        ("a", "Remove the annotation from the node."),
        ("b", "Remove the annotation, or wait until the pod ends."),
    ]


def test_blocked_nodes_come_first_with_their_causes_and_the_rest_are_planned():
    answer = pf.drain_plan(pf.example("packed"))
    assert dict(answer.blocked.select("node", "cause").rows()) == {
        "medium-4": "local volume",
        "medium-5": "do-not-disrupt",
        "small-5": "ownerless pod",
        "small-6": "do-not-disrupt",
    }
    assert answer.summary.startswith(
        "4 of 14 nodes can never be drained; the other 10 nodes can be serviced in 3"
    )
    assert repr(answer).index("Blocked nodes") < repr(answer).index("Waves")
    assert "medium-4" not in "".join(answer.commands)


@pytest.mark.parametrize(
    ("rules", "homes", "stuck"),
    [
        ({"topologySpreadConstraints": [build.spread("web")]}, "a0 a1 b0 c0", "c0"),
        ({"topologySpreadConstraints": [build.spread("web", skew=2)]}, "a0 a1 b0 b1 c0 c0", "c0"),
        ({"affinity": {"podAntiAffinity": build.pod_term("web", build.ZONE)}}, "a0 b0 c0", "c0"),
        ({"affinity": {"podAffinity": build.pod_term("gone", build.ZONE)}}, "a0 b0", "a0 b0"),
    ],
)
def test_a_node_that_spread_or_affinity_holds_is_proved_blocked_among_many(rules, homes, stuck):
    names = ["c0", *(f"{zone}{n}" for zone in "ab" for n in range(21))]
    pods = [owned(f"web-{n}", 1, home, **rules) for n, home in enumerate(homes.split())]
    cluster = pf.from_objects([*(build.node(name, zone=name[0]) for name in names), *pods])
    planner = Planner(cluster._snapshot, frozenset(range(len(names))), None, steps=0)
    assert sorted(cluster._snapshot.nodes[node].name for node in planner.never) == stuck.split()
    assert not planner.best.due


def test_a_local_volume_is_named_where_the_cluster_is_too_large_to_try_each_drain(monkeypatch):
    monkeypatch.setattr(wording, "_WORK_TO_EXPLAIN", 0)
    assert pf.drain_plan(pf.example("packed"), "medium-4").blocked["cause"].item() == "local volume"
    reason = pf.drain_plan(pool(1, 1, nodeSelector={build.HOST: "n0"})).blocked["reason"].item()
    assert reason == "No earlier wave can make a place elsewhere for 2 pods (`default/web`)."


def test_a_budget_that_never_allows_an_eviction_blocks_its_nodes():
    answer = pf.drain_plan(pool(1, 2, workloads.budget("web", minAvailable=2)))
    assert answer.blocked.select("node", "cause").rows() == [("n0", "disruption budget")]
    assert (answer.verdict, answer.waves["node"].to_list()) == ("infeasible", ["n1", "n2"])


def test_a_groups_nodes_share_a_wave():
    members = [
        workloads.owned(groups.member(f"{group}-{n}", group, 4, on=f"n{first + 2 * n}"), "ReplicaSet", group)
        for first, group in enumerate("ab")
        for n in range(2)
    ]
    declared = [groups.pod_group(group, 2, restarts=True) for group in "ab"]
    answer = pf.drain_plan(pool(0, 6, *members, *declared))
    assert (answer.wave_count, sorted(answer.restarts["group"])) == (3, ["default/a", "default/b"])
    assert "restarts default/a and default/b: 4 pods." in answer.summary


def test_the_headline_says_where_the_scheduler_may_strand_a_pod():
    """The scheduler gives the small pod the large node, where the large pod had its only place."""
    nodes = [build.node("a", 6), build.node("large", 4), build.node("small", 2)]
    answer = pf.drain_plan(pf.from_objects([*nodes, owned("p", 2, "a"), owned("q", 4, "a")]), "a")
    assert (answer.verdict, badge_of(answer)) == ("feasible", "disruptive")
    assert answer.at_risk.rows() == [(1, "default/q")]
    assert "may strand pods in wave 1." in answer.summary
    assert "By then `default/q` fits nowhere. On" in text_of(answer)


@pytest.mark.parametrize("seed", [3, 18])
def test_of_equal_plans_it_takes_one_that_the_scheduler_carries_out(seed):
    cluster = twin.crowded_cluster(seed, nodes=5)
    first = Planner(*setting_for(cluster._snapshot, cluster._snapshot.nodes, 0)[:2], None).best
    assert any(outcome.stranded for outcome in outcomes(first.waves))
    answer = pf.drain_plan(cluster, timeout=300)
    assert (answer.at_risk.height, answer.optimal) == (0, True)
    assert (answer.wave_count, len(answer.restarts), len(answer.moved_twice)) == first.cost[1:]
    twin.replayed(cluster, answer)
    for (_,), wave in answer.waves.group_by("wave", maintain_order=True):
        cluster = cluster.drain(names := wave["node"].to_list())
        simulated = pf.simulate(cluster)
        assert not len(simulated.unplaced)
        cluster = cluster.bind(simulated).uncordon(names)


def test_the_headline_gives_the_limit_that_strands_no_pod_and_blames_no_pod_of_another_pool():
    nodes = [build.node("a", 2), build.node("b"), build.node("large"), build.node("small", 2)]
    nodes.append(build.node("other", taints=["own:NoSchedule"]))
    late = owned("late", 1, None, tolerations=[{"operator": "Exists"}], nodeSelector={build.HOST: "other"})
    answer = pf.drain_plan(
        pf.from_objects([*nodes, late, owned("p", 2, "a"), owned("q", 4, "b")]), ["a", "b"]
    )
    assert "may strand pods in wave 1, which `max_nodes=1` avoids." in answer.summary
    assert "pending today" not in text_of(answer)


def test_a_budget_that_allows_nothing_until_a_pod_starts_is_no_all_clear():
    answer = pf.drain_plan(pool(1, 2, owned("huge", 9, None), workloads.budget("web", minAvailable=2)))
    assert (answer.verdict, answer.alert) == ("feasible", "blocked")
    assert "a disruption budget refuses an eviction until more of its pods are ready" in answer.summary


def test_evictions_that_may_fail_a_job_are_no_all_clear():
    job = workloads.job("once", backoffLimit=0)
    answer = pf.drain_plan(pool(0, 2, job, workloads.member(job, "once-1", on="n0")))
    assert (answer.alert, "the evictions may fail a Job" in answer.summary) == ("disruptive", True)


def test_the_control_plane_goes_one_node_at_a_time():
    masters = [build.node(f"m{n}", labels={"node-role.kubernetes.io/control-plane": ""}) for n in range(3)]
    answer = pf.drain_plan(pool(1, 2, *masters))
    assert (answer.wave_count, answer.optimal) == (3, True)
    assert sorted(answer.waves.filter(pl.col("node").str.starts_with("m"))["wave"]) == [1, 2, 3]
    assert "etcd keeps its quorum" in text_of(answer)


def test_a_dump_from_halfway_through_a_runbook_warns_of_the_nodes_that_would_stay_cordoned():
    halfway = build.node("out", taints=["podfit/service=due-1a2b3c:PreferNoSchedule"], unschedulable=True)
    caveats = {each.code: str(each) for each in pf.drain_plan(pool(1, 1, halfway)).caveats}
    assert "does not uncordon out" in caveats["runbook-unfinished"]


def test_pending_pods_take_the_room_first():
    answer = pf.drain_plan(pool(1, 1, owned("late", 4, None, "batch")), "n0")
    assert answer.at_risk["pod"].to_list() == ["default/web-0", "default/web-1"]
    assert "pending today" in text_of(answer)


def test_a_pod_that_tolerates_the_cordon_must_still_leave():
    assert pf.drain_plan(pool(1, 0, tolerations=[{"operator": "Exists"}])).verdict == "infeasible"


def test_a_successor_that_waits_for_a_pod_which_its_budget_holds_back_is_at_risk():
    """Each zone may have one pod. The first successor's only zone is free once the second pod has gone."""
    apart = {"affinity": {"podAntiAffinity": build.pod_term("web", build.ZONE)}}
    nodes = [build.node(f"{zone}{n}", zone=zone) for zone in "ab" for n in range(2)]
    pods = [owned(f"web-{x}", 1, f"{x}0", nodeSelector={build.ZONE: y}, **apart) for x, y in ("ab", "ba")]
    cluster = pf.from_objects([*nodes, *pods, workloads.budget("web", minAvailable=1)])
    answer = pf.drain_plan(cluster, ["a0", "b0"])
    assert answer.at_risk.rows() == [(1, "default/web-a")]
    assert "a budget keeps other pods of the wave from going" in text_of(answer)


def test_a_node_that_was_cordoned_stays_so():
    cluster = pool(1, 2).cordon("n1")
    answer = pf.drain_plan(cluster)
    assert answer.cluster.taints.equals(cluster.taints)
    assert twin.replayed(cluster, answer).pods.equals(answer.cluster.pods)


def test_with_no_time_the_verdict_is_unknown():
    answer = pf.drain_plan(pool(2, 1), timeout=0)
    assert (answer.verdict, answer.optimal, set(answer.blocked["cause"])) == (
        "unknown",
        False,
        {"no place found"},
    )
    assert answer.summary.startswith("The time ran out")
    assert set(answer.blocked["remedy"]) == {"Raise `timeout`."}


@pytest.mark.parametrize(
    "options", [{"surge": -1}, {"max_nodes": 0}, {"max_nodes": 1.5}, {"nodes": "nowhere"}]
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(pf.InputError):
        pf.drain_plan(pool(1, 1), **options)


@pytest.mark.parametrize(
    ("rooms", "spare", "waves"),
    [([4, 4, 4], 7, 3), ([4, 4, 4, 1, 1], 7, 3), ([3, 3, 1, 1], 4, 2), ([0, 0], 0, 0)],
)
def test_a_cut_bounds_the_waves_by_sum_and_by_count(rooms, spare, waves):
    assert WaveLimit(rooms, spare).waves(range(len(rooms))) == waves


def test_it_works_in_a_sweep_and_in_a_report_with_both_charts():
    cluster = pool(2, 2)
    rows = pf.sweep(cluster, pf.drain_plan, lose="node", nodes=None, workers=0, progress=False)
    assert rows.select("wave_count", "alert").rows() == [(2, "disruptive")] * 2 + [(3, None)] * 2
    answer = pf.drain_plan(cluster)
    assert "In which fewest waves" in pf.report(answer, format="markdown")
    assert json.loads(json.dumps(answer.to_dict()))["lower_bound"] == 2
    for title, subtitle in {"timeline": "4 nodes in 2 waves", "spare": "Waves by the number"}.items():
        assert subtitle in json.dumps(answer.chart(title).to_dict(validate=False))
    assert "n0" not in json.dumps(answer.chart("timeline", group="wave 1").to_dict(validate=False))


def test_the_command_exits_with_the_verdict():
    def run(*options):
        return CliRunner().invoke(app, ["drain-plan", "--example", "packed", "--json", *options])

    done = run("--nodes", "small-1", "--nodes", "small-2", "--max-nodes", "1")
    assert (done.exit_code, json.loads(done.stdout)["wave_count"]) == (0, 2)
    assert run("--nodes", "small-5").exit_code == 1


def test_nodes_that_each_wait_for_another_are_proved_never_to_drain():
    # Each GPU node has 3 GPUs free, but no cpu beside them until its own pods have gone.
    gpus = [build.node(f"g{n}", extra={"example.com/gpu": "4"}) for n in range(30)]
    pods = [owned(f"train-{n}", 1, f"g{n}", "train", extra={"example.com/gpu": "1"}) for n in range(30)]
    pods += [owned(f"web-{n}", 3, f"g{n}") for n in range(30)]
    cluster = pool(0, 3, *gpus, *pods)
    answer = pf.drain_plan(cluster)
    assert (answer.verdict, answer.blocked["cause"].to_list()) == ("infeasible", ["no place for pods"] * 30)
    assert pf.drain_plan(pool(0, 3, *gpus[:3], *pods[:3], *pods[30:32])).verdict == "feasible"
