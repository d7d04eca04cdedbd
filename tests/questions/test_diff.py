import json
from random import Random

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import by_priority, preferences, weighed
from tests.support import brute_force, build, workloads
from tests.support.random_clusters import random_cluster
from tests.support.trace import trace_store


def changes(answer):
    return [(pod.removeprefix("default/"), *rest) for pod, *rest in answer.pods[:, :4].iter_rows()]


def nodes(*cores):
    return [build.node(name, cpu) for name, cpu in zip("abcdef", cores, strict=False)]


def test_a_cluster_does_not_differ_from_itself():
    answer = pf.diff(pf.example(), pf.example())
    assert answer.summary == "No pod moves, gains a place or loses one."
    assert [len(frame) for frame in (answer.pods, answer.nodes, answer.taints, answer.devices)] == [0] * 4
    assert answer.pods.columns == ["pod", "change", "before", "after", "workload", "detail"]
    assert answer.optimal


def test_a_drain_moves_one_pod_and_strands_another():
    before = pf.from_objects([*nodes(2, 1), *workloads.deployed("web", ["a", "a"])])
    answer = pf.diff(before, before.drain("a"))
    assert [row[1:] for row in changes(answer)] == [("stranded", "a", None), ("moved", "a", "b")]
    assert (len(answer.stranded), len(answer.moved), len(answer.placed)) == (1, 1, 0)
    assert answer.summary.index("newly stranded") < answer.summary.index("moves")
    assert answer.nodes.select("node", "change").rows() == [("a", "cordoned")]
    assert answer.taints.select("change", "origin", "target").rows() == [("added", "cordon", "a")]


def test_the_backlog_is_not_newly_stranded():
    before = pf.from_objects([*nodes(1, 1), *workloads.deployed("web", [None, "a", "b"])])
    after = before.drain("b").add_nodes(like="a")
    assert [row[:3] for row in changes(pf.diff(before, after))] == [("web-h1-2", "moved", "b")]


def test_new_removed_and_restarted_pods():
    before = pf.from_objects([*nodes(3), *workloads.deployed("web", ["a"]), build.pod("lone", on="a")])
    answer = pf.diff(before, before.delete("default/lone", "default/web-h1-0").scale("default/web", 4))
    assert [row[1] for row in changes(answer)] == ["stranded", "placed", "placed", "restarted", "removed"]
    assert answer.pods["detail"].to_list() == ["new", "new", "new", None, None]


@pytest.mark.parametrize("ask", [lambda cluster: cluster, pf.check, pf.place])
def test_a_tie_is_not_a_move(ask):
    after = pf.from_objects([*nodes(4, 4), build.pod("p")])
    for closed, home in ["ab", "ba"]:
        answer = pf.diff(ask(after.cordon(closed)), ask(after))
        assert changes(answer) == []
        assert answer.placements["node"].to_list() == [home]


def test_a_pending_pod_moves_where_that_makes_room():
    before = pf.from_objects([*nodes(4), build.pod("small", 2)])
    after = before.apply(build.node("b", 2), build.pod("large", 4))
    assert changes(pf.diff(before, after)) == [("large", "placed", None, "a"), ("small", "moved", "a", "b")]


def test_a_better_alternative_is_a_change():
    devices = [build.device("new", "H100", ["repair:NoSchedule"]), build.device("old", "A100")]
    request = build.first_available(hopper=build.need(model="H100"), ampere=build.need(model="A100"))
    objects = [*nodes(4), build.device_class(), build.resource_slice("a", devices), build.claim("c", request)]
    before = pf.from_objects([*objects, build.pod("p", claims=["c"])])
    answer = pf.diff(before, before.untaint_devices("a", "repair"))
    assert answer.pods.select("change", "detail").rows() == [("other devices", "gpu/ampere → gpu/hopper")]
    assert answer.devices.select("device", "before", "after").rows() == [
        ("new", "free, tainted repair:NoSchedule", "free")
    ]
    assert answer.taints.select("change", "origin").rows() == [("lifted", "device")]


def test_two_dumps_differ_in_nodes():
    before = pf.from_objects([build.node("a", 4), build.node("gone", taints=["old:NoSchedule"])])
    after = pf.from_objects([build.node("a", 8, labels={"team": "ml"}), build.node("new")])
    answer = pf.diff(before, after)
    assert answer.nodes.select("node", "change", "detail").rows() == [
        ("a", "changed", "cpu: 4 → 8; label team: none → 'ml'"),
        ("gone", "removed", None),
        ("new", "added", None),
    ]
    assert answer.taints.is_empty()


def test_an_answer_with_a_fix_stands_for_its_cluster():
    cluster = pf.example()
    answer = pf.diff(cluster, pf.taints_to_lift(cluster))
    assert sorted(answer.placed["pod"]) == sorted(cluster.pods.filter(state="pending")["pod"])
    assert answer.taints["change"].to_list() == ["lifted", "lifted"]
    assert json.loads(json.dumps(answer.to_dict()))["pods"] == answer.pods.to_dicts()


def test_pods_narrows_both_sides_and_may_name_what_only_one_has():
    before = pf.from_objects([*nodes(1), build.pod("other")])
    after = before.apply(build.workload("web", 1, namespace="shop"))
    assert changes(pf.diff(before, after, pods="shop")) == [("shop/web-new-1", "placed", None, "a")]
    with pytest.raises(pf.InputError, match="no namespace 'shpo'"):
        pf.diff(before, after, pods="shpo")


def test_a_pod_that_one_answer_left_out_is_not_compared():
    cluster = pf.from_objects([*nodes(4), build.pod("p"), build.pod("q")])
    assert changes(pf.diff(pf.check(cluster), pf.check(cluster, pods="default/p"))) == []


def test_a_gang_is_not_split_to_save_a_move():
    before = pf.from_objects([*nodes(1, 1), build.workload("train", 2)])
    answers = [pf.place(cluster, together="default/train") for cluster in (before, before.cordon("b"))]
    assert pf.diff(*answers).pods["change"].to_list() == ["stranded", "stranded"]


def test_a_simulation_is_taken_as_it_is():
    cluster = pf.from_objects([*nodes(4, 4), build.pod("p")])
    simulated = pf.simulate(cluster)
    (node,) = simulated.placements["node"]
    assert pf.diff(cluster.cordon(node), simulated).moved["after"].to_list() == [node]


def test_a_victim_of_preemption_is_listed():
    cluster = pf.from_objects([*nodes(1), build.pod("low", on="a"), build.pod("high", priority=10)])
    answer = pf.diff(pf.place(cluster), pf.simulate(cluster))
    assert changes(answer) == [("high", "placed", None, "a"), ("low", "preempted", "a", None)]


def test_a_time_out_is_not_read_as_no_change():
    before = pf.from_objects([*nodes(2, 2), *workloads.deployed("web", ["a"])])
    answer = pf.diff(before, before.drain("a"), timeout=0)
    assert not answer.optimal
    assert "The time ran out" in answer.summary
    assert "may be newly stranded" in answer.summary
    assert answer.stranded["detail"].to_list() == ["not proved"]


def test_bad_arguments():
    cluster = pf.example()
    with pytest.raises(pf.InputError, match="not a str"):
        pf.diff(cluster, "dump.yaml")
    with pytest.raises(pf.InputError, match="no placement to compare"):
        pf.diff(pf.fit(cluster, "ml/train"), cluster)
    with pytest.raises(pf.InputError, match="have their pods already"):
        pf.diff(pf.check(cluster), pf.check(cluster), pods="ml")


@pytest.mark.parametrize("seed", range(60))
def test_as_few_pods_move_as_brute_force_allows(seed):
    features = [
        {"resources"},
        {"resources", "spread"},
        {"resources", "anti-affinity", "taints"},
        {"alternatives"},
    ]
    # Brute force tries every set of devices too.
    sizes = {"nodes": (2, 2), "pending": (2, 3)} if seed % 4 == 3 else {"nodes": (3, 3), "pending": (3, 4)}
    before = pf.from_objects(random_cluster(seed, features=features[seed % 4], **sizes))
    node = Random(seed).choice(before.nodes["node"].to_list())
    after = before.add_nodes(like=node) if seed % 3 else before.taint(node, "test:NoSchedule")
    first = pf.place(before)
    homes, answer = dict(first.placements[:, :2].iter_rows()), pf.diff(first, pf.place(after))

    snapshot = after._snapshot
    problem = Problem(State(snapshot), snapshot.pending)
    scores = [*by_priority(problem, weighed(problem, lambda _: 1)), *preferences(problem)]

    def steadiness(seats):
        return sum(pod in homes for pod, _ in seats), sum(homes.get(pod) == node for pod, node in seats)

    def worth(steps):
        merit = [score.of(problem, Plan(tuple(steps))) for score in scores]
        return merit, len(steps), steadiness([(step.pod.name, step.node.name) for step in steps])

    _, placed, (housed, at_home) = max(map(worth, brute_force.placements(snapshot, snapshot.pending)))
    assert (len(answer.placements), steadiness(answer.placements[:, :2].rows())) == (
        placed,
        (housed, at_home),
    )
    assert (len(answer.stranded), len(answer.moved)) == (len(homes) - housed, housed - at_home)


def test_losing_a_node_of_the_trace_changes_only_its_pods(shared):
    before = from_store(trace_store(shared, first=2000))
    first = pf.place(before)
    node = first.placements["node"][0]
    after = before.remove_nodes(node)
    answer = pf.diff(first, after)
    assert sorted(answer.pods["pod"]) == sorted(first.placements.filter(node=node)["pod"])
    snapshot = after._snapshot
    steps = [
        Step(snapshot.pods[p], snapshot.node_by_name[n]) for p, n in answer.placements[:, :2].iter_rows()
    ]
    assert snapshot.derive(Filters).replay(steps, State(snapshot)) is None


def test_among_many_pods_only_those_in_the_way_move():
    small = [build.workload("small", 200, cpu=2)]
    before = pf.from_objects([*(build.node(f"n{index}", 4) for index in range(100)), *small])
    after = before.apply(build.node("extra-1", 2), build.node("extra-2", 2), build.pod("large", 4))
    answer = pf.diff(before, after)
    assert answer.pods["change"].to_list() == ["placed", "moved", "moved"]
