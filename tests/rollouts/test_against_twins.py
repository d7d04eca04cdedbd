"""`rollout` against a naive twin, and its proofs by counting against its exhaustive search."""

import os
from collections import Counter
from random import Random

import podfit as pf
from podfit.questions.rollout.bounds import Bounds
from podfit.questions.rollout.changes import updates_in
from podfit.questions.rollout.search import Exploration
from podfit.questions.rollout.stage import stage_for
from podfit.questions.rollout.world import World
from podfit.rules import filters
from podfit.rules.census import Topology
from tests.rollouts import twin
from tests.rollouts.builders import changed, priority_class, running, with_gpus
from tests.rollouts.cases import case_for
from tests.support import build
from tests.support.toy_rules import HUNGRY, OwnCompany
from tests.support.workloads import quota

FIRST = int(os.environ.get("PODFIT_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PODFIT_SEEDS", "100")))


def test_each_outcome_is_that_of_the_naive_twin():
    seen = Counter()
    for case in map(case_for, SEEDS):
        answer = pf.rollout(pf.from_objects(case.objects()), case.after)
        expected = twin.outcome(case)
        assert answer.workloads["outcome"].item().replace("waits", "finishes") == expected, case
        seen[expected] += 1
    assert len(seen) == 3


def contested(seed):
    """Two workloads that change at once, beside pods that run or wait, with devices, priorities or a quota."""
    random = Random(seed)
    names, has_gpus = ["a", "b", "c"], random.random() < 0.3
    objects = [
        build.node(name, random.choice([4, 4, 5, 8]), zone=f"z{n % 2}") for n, name in enumerate(names)
    ]
    objects += [
        priority_class("high", 10),
        *[quota({"requests.cpu": str(random.randint(8, 14))})] * (seed % 4 == 0),
    ]
    for n in range(random.randint(0, 2)):
        node, priority = random.choice([*names, None, None]), random.choice(["", "", "high"])
        objects.append(
            build.pod(f"p{n}", 1 if node else random.randint(1, 5), node, priorityClassName=priority)
        )
    manifests = []
    for name in ("v", "w")[: random.randint(1, 2)]:
        kind = random.choice(["Deployment", "Deployment", "StatefulSet", "DaemonSet"])
        rule = random.choice(
            [{}, {}, {}, {"topologySpreadConstraints": [build.spread(name)]}]
            + [{"topologySpreadConstraints": [build.spread(name), build.spread(name, build.HOST)]}]
            + [
                {"affinity": {"podAntiAffinity": build.pod_term(name, key)}}
                for key in (build.HOST, build.ZONE)
            ]
        )
        own = running(name, random.sample(names, random.randint(1, 2)), random.randint(1, 2), kind, **rule)
        objects += own
        limits = random.choice([(1, 0), (1, 0), (0, 1), (0, 2)]) if kind != "StatefulSet" else None
        spec = {"priorityClassName": "high"} if random.random() < 0.2 else {}
        size = None if kind == "DaemonSet" else random.choice([None, None, 1, 3])
        manifests.append(changed(own[0], limits, cpu=random.choice([None, None, 1, 3, 5]), size=size, **spec))
    if has_gpus:
        return with_gpus(objects, manifests, random.randint(2, 3))
    return objects, manifests


def test_counting_proves_nothing_that_the_exhaustive_search_refutes():
    proofs = Counter()
    for seed in SEEDS[: len(SEEDS) // 2]:
        objects, manifests = contested(seed)
        world = World(stage_for(*updates_in(pf.from_objects(objects).apply(manifests))))
        bounds = Bounds(world)
        proved = {n: True for n in range(len(manifests)) if bounds.always_finishes(n)}
        proved |= {n: False for n in range(len(manifests)) if bounds.never_finishes(n)}
        for ending in Exploration(world, 20_000).endings() if proved else ():
            assert {n: ending.done[n] for n in proved} == proved, seed
        proofs.update(proved.values())
    assert min(proofs[True], proofs[False]) >= 3


def test_counting_allows_for_a_rival_that_takes_room_by_a_new_rule(monkeypatch):
    """By its CPUs the small pod takes the room of one replica, and by the rule that of four."""
    objects = [build.node("a", 4), build.node("b", 4), build.pod("small", 1)]
    workload = build.workload("w", 6, 1)
    workload["spec"]["template"]["metadata"]["labels"] = {"app": "w", HUNGRY: "yes"}

    def is_proved():
        world = World(stage_for(*updates_in(pf.from_objects(objects).apply(workload))))
        return Bounds(world).always_finishes(0)

    assert is_proved()
    monkeypatch.setattr(filters, "RULES", (*filters.RULES, OwnCompany))
    assert not is_proved()
    assert pf.rollout(pf.from_objects(objects), workload).verdict == "infeasible"


def test_symmetry_loses_no_ending(monkeypatch):
    def endings(world):
        search = Exploration(world, 10_000)
        return {ending.done for ending in search.endings()}, search.is_complete

    compared = 0
    for seed in SEEDS[: len(SEEDS) // 5]:
        objects, manifests = contested(seed)
        spare = [build.node(f"spare-{n}", Random(seed + n).choice([1, 1, 2]), zone="z0") for n in range(2)]
        world = World(stage_for(*updates_in(pf.from_objects(objects + spare).apply(manifests))))
        found, is_complete = endings(world)
        with monkeypatch.context() as patch:
            patch.setattr("podfit.questions.rollout.search.node_classes", lambda _: Topology(range(5)))
            assert not is_complete or endings(world)[0] <= found, seed
        compared += is_complete
    assert compared >= 5
