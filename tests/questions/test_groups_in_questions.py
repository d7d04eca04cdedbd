"""How `check`, `place`, `fit`, `headroom`, `diff`, `formula` and `simulate` treat groups."""

from itertools import islice
from random import Random

import pytest

import podfit as pf
from podfit.asking.replicas import Replicas
from tests.support import brute_force
from tests.support.build import ZONE, manifest, node, pod, pod_spec, pod_term, spread, workload
from tests.support.groups import composite, gang, member, pod_group, with_random_groups
from tests.support.random_clusters import random_cluster


def zones(**sizes):
    return [node(f"{zone}{number}", zone=zone) for zone, size in sizes.items() for number in range(size)]


def words(answer):
    return " ".join(repr(answer).replace("`", "").split())


def homes(answer):
    return sorted(answer.placements["node"])


def leader_workers(size, cpu, replicas=0, labels=None, **spec):
    template = {"metadata": {"labels": labels or {}}, "spec": pod_spec(cpu, **spec)}
    body = {"replicas": replicas, "leaderWorkerTemplate": {"size": size, "workerTemplate": template}}
    return manifest("LeaderWorkerSet", "llm", "leaderworkerset.x-k8s.io/v1", "default", spec=body)


def test_the_shared_faults(shared):
    def load(name):
        return pf.load(shared / "faults" / f"{name}.yaml")

    split = pf.check(load("required-topology"), pods="ml/train")
    assert split.verdict == "infeasible"
    assert "needs 2 whole nodes in one zone. a has 1, and b has 1." in words(split)
    room = pf.headroom(load("leader-worker"), "ml/llm")
    assert (room.count, room.optimal) == (0, True)
    assert "needs 2 whole nodes at once, and the cluster has 1." in room.limit
    sharing = pf.check(load("pod-group-claim"))
    assert (sharing.verdict, sharing.devices["device"].to_list()) == ("feasible", ["d0"])


def test_the_training_cluster(shared):
    answer = pf.check(pf.load(shared / "hard" / "training-cluster.json.gz"), pods="research/llama")
    assert (answer.upper_bound, len(answer.conflict.pods), answer.conflict.minimal) == (0, 16, True)
    assert (
        "research/llama needs 16 whole nodes in one zone. us-east-1a has 7, and us-east-1b has 3."
        in words(answer)
    )


@pytest.mark.parametrize(
    ("objects", "sentence"),
    [
        (
            gang("g", 7, 2, key=ZONE),
            "default/g needs room for 7 pods in one zone. a has room for 6, and b has room for 4.",
        ),
        (gang("g", 6, 4), "default/g needs 6 whole nodes at once, and the cluster has 5."),
        (gang("g", 2, minimum=3), "default/g needs 3 pods to start, and only 2 exist."),
        (gang("g", 2, key="rack"), "default/g must share one rack, and no node has that label."),
        (
            [
                pod_group("g", 4, ZONE),
                member("on", "g", 4, on="b0"),
                *(member(name, "g", 4) for name in "xyz"),
            ],
            "default/g needs 3 more whole nodes in one zone. b has 1.",
        ),
        (
            [
                composite("all", 2),
                *gang("g", 3, 4, key=ZONE, parent="all"),
                *gang("h", 3, 4, key=ZONE, parent="all"),
            ],
            "its part default/h needs 3 whole nodes in one zone. b has 2.",
        ),
    ],
)
def test_an_explanation_has_the_groups_arithmetic(objects, sentence):
    answer = pf.check(pf.from_objects([*zones(a=3, b=2), *objects]))
    assert (answer.verdict, answer.upper_bound) == ("infeasible", 0)
    assert sentence in words(answer)


def test_a_conflict_has_whole_groups():
    answer = pf.check(
        pf.from_objects([*zones(a=4), *gang("g", 3, 4), *gang("h", 3, 4), pod("small", "100m")])
    )
    assert answer.conflict.pods == [f"default/{name}-{number}" for name in "gh" for number in range(3)]
    assert "Without any one of these groups, the others fit." in words(answer)


@pytest.mark.parametrize("ask", [pf.check, pf.place, pf.simulate, pf.formula])
def test_naming_one_member_asks_about_its_group(ask):
    answer = ask(pf.from_objects([*zones(a=3), *gang("g", 3, 4), pod("other")]), pods="default/g-1")
    assert "That includes 2 other pods of the group default/g" in words(answer)
    assert homes(answer.check() if ask is pf.formula else answer) == ["a0", "a1", "a2"]


def test_a_diff_loses_the_whole_group():
    cluster = pf.from_objects([*zones(a=3, b=2), *gang("g", 3, 4, key=ZONE)])
    answer = pf.diff(cluster, cluster.cordon("a0"), pods="default/g-0")
    assert answer.pods["change"].to_list() == ["stranded"] * 3
    assert "That includes 2 other pods of the group default/g" in words(answer)


def test_within_keeps_each_group_to_one_domain_with_its_running_pods():
    running = pod("first", on="b0", labels={"app": "small"})
    cluster = pf.from_objects(
        [*zones(a=3, b=3), running, workload("big", 4, 4), pod("second", 4, labels={"app": "small"})]
    )
    assert len(pf.place(cluster, together=["default/big", "app=small"]).placements) == 5
    answer = pf.place(cluster, together=["default/big", "app=small"], within=ZONE)
    assert [name[0] for name in homes(answer)] == ["b"]
    assert "default/big needs 4 whole nodes in one zone. a has 3, and b has 1." in words(answer)
    for options, message in (
        ({"within": ZONE}, "together="),
        ({"within": "zon", "together": "default"}, "No node"),
    ):
        with pytest.raises(pf.InputError, match=message):
            pf.place(cluster, **options)


def test_fit_has_the_nodes_on_which_brute_force_starts_the_group():
    narrowed = 0
    for seed in range(40):
        features = {"resources", "affinity", "anti-affinity", "spread", "taints"}
        objects = with_random_groups(
            random_cluster(seed, features=features, nodes=(3, 3), pending=(3, 4)), seed
        )
        snapshot = (cluster := pf.from_objects(objects))._snapshot
        for asked in islice((each for each in snapshot.pending if each.groups), 1):
            mates = [each for each in snapshot.pending if each.groups[:1] == asked.groups[:1]]
            steps = {step for steps in brute_force.placements(snapshot, mates) for step in steps}
            answer = pf.fit(cluster, asked.name)
            assert answer.feasible_nodes == sorted({s.node.name for s in steps if s.pod is asked}), seed
            narrowed += "cannot start with it" in " ".join(answer.reasons["reason"])
    assert narrowed >= 3


def test_headroom_in_replicas_of_several_pods_equals_brute_force():
    counts = set()
    for seed in range(12):
        random = Random(seed)
        nodes = [node(f"n{number}", random.randint(2, 5), zone=random.choice("ab")) for number in range(3)]
        spec = random.choice(
            [
                {},
                {"topologySpreadConstraints": [spread("llm")]},
                {"affinity": {"podAffinity": pod_term("llm", ZONE)}},
            ]
        )
        cluster = pf.from_objects(
            [*nodes, leader_workers(2, random.choice([2, 3]), labels={"app": "llm"}, **spec)]
        )
        replicas, answer = Replicas(cluster._snapshot, "default/llm"), pf.headroom(cluster, "default/llm")
        most = max(count for count in range(4) if not count or brute_force.all_fit(*replicas.grown(count)))
        assert (answer.count, answer.upper_bound) == (most, most), seed
        assert (answer.nodes["replicas"].sum(), answer.nodes["pods"].sum()) == (most, 2 * most), seed
        assert pf.check(answer.cluster).verdict == "feasible", seed
        counts.add(most)
    assert len(counts) > 2


def test_headroom_goes_past_its_first_few_replicas_and_stops_at_a_quota():
    objects = [*zones(a=31), leader_workers(3, 4, replicas=1)]
    answer = pf.headroom(pf.from_objects(objects), "default/llm")
    assert (answer.count, answer.optimal) == (9, True)
    quota = manifest("ResourceQuota", "q", namespace="default", spec={"hard": {"pods": "11"}})
    answer = pf.headroom(pf.from_objects([*objects, quota]), "default/llm")
    assert (answer.count, answer.optimal, "would refuse" in answer.limit) == (2, True, True)


def test_further_members_stay_in_their_groups_domain():
    members = workload("w", 1, 2, schedulingGroup={"podGroupName": "g"})
    objects = [*zones(a=9, b=2), pod_group("g", 2, ZONE), member("on", "g", 2, on="b0"), members]
    answer = pf.headroom(pf.from_objects(objects), "default/w")
    assert (answer.count, answer.optimal) == (2, True)


def test_simulate_starts_part_of_a_group_only_where_no_scheduler_holds_it():
    bare = pf.simulate(pf.from_objects([*zones(a=3), leader_workers(4, 4, replicas=1)]))
    assert len(bare.placements) == 3
    assert "starts only part of default/llm/0 (3 of 4 pods)" in bare.summary.replace("`", "")
    held = pf.simulate(pf.from_objects([*zones(a=3), *gang("g", 4, 4), pod("later", 4)]))
    assert held.placements["pod"].to_list() == ["default/later"]


@pytest.mark.parametrize("seed", range(3))
def test_a_simulated_gang_finds_the_one_domain_that_holds_it(seed):
    answer = pf.simulate(pf.from_objects([*zones(a=2, b=2, c=3, d=2), *gang("g", 3, 4, key=ZONE)]), seed=seed)
    assert homes(answer) == ["c0", "c1", "c2"]
