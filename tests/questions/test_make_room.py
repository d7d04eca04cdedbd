"""`make_room`'s answers, commands and words, and the ways out of `check`."""

import json
from itertools import product
from random import Random

import pytest
from typer.testing import CliRunner

import podfit as pf
from podfit.cli import app
from podfit.questions import ways_out
from podfit.questions.make_room.edit_space import RoomSpace
from podfit.questions.make_room.knapsack import Knapsack
from podfit.questions.make_room.master import LinearMaster
from tests.support import build
from tests.support.build import ZONE, node, pod
from tests.support.crowded_clusters import GPUS, mig_slices
from tests.support.groups import gang, member, pod_group
from tests.support.workloads import budget, job, owned, terminating


@pytest.fixture(scope="module")
def fragmented():
    return pf.example("fragmented")


def replica(name, cpu, on, **rest):
    return owned(pod(name, cpu, on, **rest), "ReplicaSet", name)


def ways_of(answer):
    return answer._ending()[1].frame.rows()


def two_nodes(*others, **spec):
    return pf.from_objects([node("a"), node("b", 3), pod("big", 4, **spec), *others])


def test_the_cheapest_moves_are_found_and_shown_beside_the_schedulers_preemption(fragmented):
    answer = pf.make_room(fragmented)
    assert answer.summary == (
        "Moving 3 pods (4 GPUs) lets both pending pods start, which is proved the least disruption."
    )
    assert (answer.cost, answer.lower_bound, answer.baseline_cost, answer.confirmed) == (4, 4, 4, True)
    assert "(`ml/notebook`) marked do-not-disrupt" in " ".join(repr(answer).split())
    assert answer.kept.select("pod", "cause").rows() == [("ml/notebook-0", "do-not-disrupt")]
    assert pf.simulate(answer.cluster, preemption=False).unplaced == []
    assert answer.commands == answer.cluster.changes.commands
    verbs = [next(v for v in ("taint", "patch", "--raw", "wait", "sleep") if v in c) for c in answer.commands]
    assert verbs[:6] == ["taint", "patch", "patch", "--raw", "--raw", "--raw"]
    assert answer.commands[-1] == "kubectl taint nodes gpu-1 gpu-2 podfit/making-room:NoSchedule-"
    assert answer.chart().to_dict()
    assert json.loads(pf.report(answer, format="json"))["answers"][0]["cost"] == 4


def test_preempting_spares_higher_priorities_and_heeds_the_policy(fragmented):
    answer = pf.make_room(fragmented, allow="preempt")
    assert answer.moves.select("pod", "node").rows() == [("batch/eval-0", None), ("batch/sweep-0", None)]
    assert "the preempted pods may stay pending" in answer.summary
    patient = two_nodes(replica("low", 4, "a"), priority=9, preemptionPolicy="Never")
    assert pf.make_room(patient, allow="preempt").kept["cause"].to_list() == ["preemption policy"]


def test_evicting_one_member_costs_the_whole_group():
    members = [
        owned(member(f"m{n}", "job", 1, on=on, extra={GPUS: 1}), "Job", "job") for n, on in enumerate("ab")
    ]
    nodes = [node("a", 4, extra={GPUS: 2}), node("b", 3, extra={GPUS: 2})]
    answer = pf.make_room(
        pf.from_objects([*nodes, pod_group("job", 2, restarts=True), *members, pod("big", 4)])
    )
    assert (answer.cost, answer.moves["node"].to_list()) == (2, ["b", "b"])
    assert "restarts default/job: 2 pods, 2 GPUs" in answer.summary


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ([pod("shell", 1, "a")], "No controller would recreate `default/shell`"),
        ([replica("web", 4, "a")], "Not every successor would have a place"),
        (
            [*(replica(name, 1, "a", labels={"app": "web"}) for name in "xy"), budget("web", minAvailable=1)],
            "more evictions than `default/web` (which allows 1)",
        ),
    ],
)
def test_where_nothing_helps_it_says_what_is_in_the_way(others, words):
    answer = pf.make_room(two_nodes(*others))
    assert answer.summary.startswith("No way of moving pods lets the pending pod start")
    assert words in " ".join(repr(answer).split())


def test_a_successor_that_tolerates_every_taint_may_spoil_it():
    web = replica("web", 1, "a", tolerations=[{"operator": "Exists"}])
    answer = pf.make_room(two_nodes(web))
    assert (answer.verdict, answer.confirmed) == ("feasible", False)
    assert "kube-scheduler's own choices may spoil it" in answer.summary
    assert any("leaves 1 pod (`default/big`) pending" in caveat for caveat in answer.caveats)


@pytest.mark.parametrize("rule", ["domain", "affinity", "spread", "anti-affinity"])
def test_rules_that_read_other_nodes_are_settled_among_many_options(rule):
    """Whichever nodes a rule closes are the cheapest to clear, so no-goods alone would never get there."""
    zones = "a" * 2 + "b" * 10 + "c" * 10 if rule in ("domain", "affinity") else "a" * 10 + "bbcc"
    objects = [node(f"n{n:02}", 8, zone=zone) for n, zone in enumerate(zones)]
    objects += [node(f"spare-{n}", 7, zone="a") for n in range(4)]
    for n, zone in enumerate(zones):
        objects += [replica(f"web-{n}-{k}", 1, f"n{n:02}") for k in range(1 if zone == "a" else 2)]
    spec = {
        "affinity": {"affinity": {"podAffinity": build.pod_term("job", ZONE)}},
        "spread": {"topologySpreadConstraints": [build.spread("job", ZONE)]},
        "anti-affinity": {"affinity": {"podAntiAffinity": build.pod_term("db", ZONE)}},
    }.get(rule, {})
    objects += [pod("db", 1, "spare-0", labels={"app": "db"})]
    objects += gang("job", 3, 8, key=ZONE if rule == "domain" else None, labels={"app": "job"}, **spec)
    answer = pf.make_room(pf.from_objects(objects), cost="pods", timeout=120)
    assert (answer.cost, answer.optimal) == (5 if rule == "spread" else 6, True)


def test_a_whole_card_is_freed_among_many_partitions():
    objects = [
        build.device_class(),
        *(build.claim_template(f"g{n}", build.exactly("gpu", 1, f"{n}g")) for n in (1, 4)),
    ]
    objects += [each for n in range(4) for each in (node(f"n{n}", 64), *mig_slices(f"n{n}", 3))]
    objects += [replica(f"p{n:02}", 1, None, templates=["g1"]) for n in range(24)]
    cluster = pf.from_objects(objects)
    cluster = cluster.bind({f"default/p{n:02}": f"n{n % 4}" for n in range(24)})
    answer = pf.make_room(cluster.apply(build.workload("big", 2, templates=["g4"])), cost="pods", timeout=120)
    assert (answer.cost, answer.optimal) == (4, True)


@pytest.mark.parametrize("seed", range(40))
def test_no_row_of_a_node_cuts_off_a_true_filling(seed):
    random = Random(seed)

    def amounts(least, most):
        return [random.randint(least, most) for _ in "xy"]

    sack = Knapsack(amounts(0, 5), {n: amounts(0, 4) for n in range(4)}, {c: amounts(1, 7) for c in "ab"})
    most, costs = {cell: random.randint(1, 3) for cell in "ab"}, {n: random.randint(1, 9) for n in range(4)}
    rows = [*sack.rows(most), *(row for cell in "ab" for row in sack.cost_rows(cell, most[cell], costs))]
    for counts in product(range(most["a"] + 1), range(most["b"] + 1), *[(0, 1)] * 4):
        values = dict(zip(["a", "b", *range(4)], counts, strict=True))
        fits = all(
            sum(values[c] * sack.takes[c][at] for c in "ab")
            <= sack.free[at] + sum(values[n] * sack.frees[n][at] for n in range(4))
            for at in (0, 1)
        )
        assert fits == all(sum(n * values[c] for c, n in row.factors.items()) <= row.room for row in rows)


def test_no_time_no_pods_and_bad_arguments(fragmented):
    late = pf.make_room(fragmented, timeout=0)
    assert (late.verdict, late.cost, late.optimal, late.commands) == ("unknown", None, False, [])
    assert pf.make_room(pf.example("packed")).summary == "There is no pending pod to make room for."
    for options in ({"allow": "moves"}, {"allow": []}, {"allow": 3}, {"cost": "gpu"}, {"cost": ["pods"]}):
        with pytest.raises(pf.InputError):
            pf.make_room(fragmented, **options)


def test_it_works_in_a_sweep_and_as_a_command(fragmented):
    frame = pf.sweep(
        fragmented, pf.make_room, what_ifs={"today": fragmented, "less": fragmented.cordon("gpu-2")}
    )
    assert frame.select("cost", "moves").rows() == [(4, 3), (5, 3)]
    done = CliRunner().invoke(app, ["room", "--example", "fragmented", "--allow", "move,lift", "--json"])
    assert (done.exit_code, json.loads(done.stdout)["cost"]) == (0, 2)
    assert CliRunner().invoke(app, ["room", "--example", "fragmented", "--allow", "lift"]).exit_code == 1


def test_the_ways_out_end_a_check_and_a_report_and_are_sought_only_then(fragmented, monkeypatch):
    monkeypatch.setattr(ways_out, "_MOST_SECONDS", 60)
    answer = pf.check(fragmented, timeout=600)
    answer.to_dict(), pf.report(answer, format="json")
    assert not answer._remedies.ways_out._known
    assert ways_of(answer) == [
        ("lift taints", "cannot make all fit", True, "`taints_to_lift(cluster)`"),
        (
            "move pods",
            "3 pods (`serving/chat` and `serving/embed`) with 4 GPUs",
            True,
            "`make_room(cluster)`",
        ),
        ("add nodes", "2 nodes of the type `h100`", True, "`nodes_to_add(cluster)`"),
    ]
    shown = repr(answer)
    monkeypatch.setattr(ways_out, "_MOST_SECONDS", 0)
    assert "Ways out." in shown == repr(answer)
    assert ways_of(pf.check(fragmented))[1][1:3] == ("a short search found no way", False)
    text = pf.report(fragmented, format="markdown")
    assert text.index("## Which fewest taints") < text.index("## Ways out") < text.index("| move pods |")


def test_a_way_out_keeps_the_users_own_edits():
    cluster = pf.from_objects([node("a"), node("b", taints=["team:NoSchedule"]), replica("web", 1, "a")])
    text = " ".join(repr(pf.check(cluster.drain("a"), timeout=600)).split())
    assert "lift taints 1 taint (`team:NoSchedule` on `b`)" in text
    assert "ncordon" not in text
    assert "| lift taints | cannot make all fit |" in pf.report(
        cluster.drain("a"), format="markdown", protect="team"
    )


def test_a_way_out_may_lift_an_old_taint_beside_the_users_own():
    new = pod("new", tolerations=[{"key": "mine", "operator": "Exists"}])
    cluster = pf.from_objects([node("a", taints=["team:NoSchedule"]), new]).taint("a", "mine:NoSchedule")
    assert ways_of(pf.check(cluster, timeout=600))[0][1:] == (
        "1 taint (`team:NoSchedule` on `a`)",
        True,
        "`taints_to_lift(cluster, protect=['lifecycle', 'mine:NoSchedule'])`",
    )


def test_the_headline_says_what_an_eviction_loses():
    last_try = owned(pod("j", 1, "a", volumes=[{"name": "tmp", "emptyDir": {}}]), "Job", "j")
    cluster = two_nodes(last_try, job("j", backoffLimit=0))
    answer, words = pf.make_room(cluster), "; the evictions may fail a Job; data in emptyDir volumes is lost"
    assert (answer.verdict, answer.alert) == ("feasible", "disruptive")
    assert answer.summary.endswith(f"{words}.")
    assert ways_of(pf.check(cluster, timeout=600))[1][1].endswith(words)


@pytest.mark.parametrize("others", [[], [node("c"), replica("web", 1, "c")]])
def test_the_headline_says_where_waiting_would_be_enough(others):
    answer = pf.make_room(two_nodes(terminating(replica("old", 4, "a")), *others))
    assert answer.verdict == ("feasible" if others else "infeasible")
    assert "; waiting would be enough: all fit once 1 terminating pod (`default/old`)" in answer.summary


@pytest.mark.parametrize("allow", [["preempt"], ["move", "preempt"]])
@pytest.mark.parametrize(
    ("others", "victims"),
    [
        ([node("b", 1), pod("other", 1)], ["default/mid"]),
        ([node("b", 1), pod("other", 1, priority=9, preemptionPolicy="Never")], ["default/mid"]),
        ([node("b", 3), replica("low", 3, "b"), pod("other", 3, priority=3)], ["default/low", "default/mid"]),
        ([node("b"), replica("low", 4, "b"), pod("other", 4, priority=3)], []),
        ([node("b", 3), replica("mid-2", 3, "b", priority=5), pod("other", 3, priority=3)], []),
    ],
)
def test_a_pod_is_preempted_only_for_those_that_outrank_it(others, victims, allow):
    objects = [node("a"), replica("mid", 4, "a", priority=5), pod("top", 4, priority=9), *others]
    answer = pf.make_room(pf.from_objects(objects), allow=allow, timeout=120)
    assert answer.verdict == ("feasible" if victims else "infeasible")
    assert (sorted(answer.moves["pod"]), answer.optimal) == (victims, bool(victims))


def test_the_schedulers_preemption_gains_the_room_of_a_group_that_restarts():
    members = [owned(member(f"m{n}", "job", 4, on=on), "Job", "job") for n, on in enumerate("ab")]
    waiting = [pod("top", 4, priority=9), pod("patient", 4, priority=9, preemptionPolicy="Never")]
    objects = [node("a"), node("b"), pod_group("job", 2, restarts=True), *members, *waiting]
    answer = pf.make_room(pf.from_objects(objects), allow="preempt", cost="pods", timeout=120)
    assert (answer.cost, answer.baseline_cost) == (2, 2)


def test_a_small_waiting_pod_cannot_take_the_room_of_a_large_one():
    objects = [node("a"), node("b", 2), replica("x", 4, "a"), replica("y", 2, "b")]
    objects += [pod("small", 2, priority=9), pod("large", 4, priority=5)]
    answer = pf.make_room(pf.from_objects(objects), allow="preempt", timeout=120)
    assert answer.confirmed
    assert answer.commands[1] == "kubectl taint nodes b podfit/making-room=kept-2:NoSchedule --overwrite"
    assert '"value":"kept-2"' in next(each for each in answer.commands if "patch pod small" in each)
    assert answer.commands[-1] == "kubectl taint nodes a b podfit/making-room:NoSchedule-"


def test_daemonset_pods_that_are_in_the_way_are_named():
    agent = build.workload("agent", kind="DaemonSet")
    tainted = pf.from_objects([node("a", taints=["team:NoSchedule"]), agent, pod("big", 4, priority=9)])
    assert "Lifting starts 1 DaemonSet pod" in repr(pf.make_room(tainted, allow="lift"))
    running = two_nodes(owned(pod("agent-a", 1, "a"), "DaemonSet", "agent"), priority=9)
    assert "That evicts 1 DaemonSet pod" in repr(pf.make_room(running, allow="preempt"))


def test_binding_an_answer_again_restarts_nothing(fragmented):
    answer = pf.make_room(fragmented)
    bound = fragmented.bind(answer)
    assert bound.bind(answer).changes == bound.changes


@pytest.mark.parametrize(("key", "place"), [("team", 2), ("podfit/making-room", 0)])
def test_a_node_is_marked_before_its_taint_is_lifted_unless_that_is_an_old_mark(key, place):
    nodes = [node("a", taints=[f"{key}:NoSchedule"]), node("b", 3)]
    cluster = pf.from_objects([*nodes, replica("web", 1, "a"), pod("big", 4)])
    answer = pf.make_room(cluster, allow=["move", "lift"], timeout=120)
    assert answer.commands[place] == f"kubectl taint nodes a {key}:NoSchedule-"
    assert sum("=kept:NoSchedule" in each for each in answer.commands[:3]) == 1
    assert answer.commands == answer.cluster.changes.commands


@pytest.mark.parametrize("pods", ["ml/train", "serving/gateway"])
def test_replicas_that_can_only_trade_places_are_refuted_by_the_relaxation(pods, monkeypatch):
    """Each node holds one of them at most. Without that in the relaxation, every set of moves is tried in turn."""
    monkeypatch.setattr(RoomSpace, "affords_master", lambda *_: False)
    monkeypatch.setattr(LinearMaster, "propose", lambda *_: pytest.fail("The bound did not settle it."))
    assert pf.make_room(pf.example("gpu-cluster"), pods=pods).verdict == "infeasible"


def test_too_little_room_in_all_is_refuted_by_counting(monkeypatch):
    cluster = pf.from_objects(
        [node("a"), node("b"), replica("x", 3, "a"), replica("y", 3, "b"), pod("new", 3)]
    )
    monkeypatch.setattr(RoomSpace, "_follow_linear_master", lambda *_: None)
    monkeypatch.setattr(RoomSpace, "affords_master", lambda *_: False)
    assert pf.make_room(cluster).verdict == "infeasible"
