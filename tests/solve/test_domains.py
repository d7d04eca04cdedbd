"""The relaxation over whole domains: it cuts off no true placement, and it settles racks in the first round."""

from functools import cache
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.rules.state import State
from podfit.solve.bounds.domain_patterns import DomainPatterns
from podfit.solve.bounds.domains import DomainGrouping, bundles_by_topology
from podfit.solve.bounds.relaxation import relaxed_bound
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Score
from podfit.solve.deciding import best_placement
from tests.benchmarks.racks import GPUS, RACK, job, racks
from tests.support import brute_force, build, groups


def tiny_racks(seed):
    """Uneven nodes, one of them perhaps in no rack, with gangs of unlike pods and a pod in none."""
    random, objects = Random(seed), []
    for number in range(random.randint(3, 4)):
        labels = {"pool": random.choice("xy")} | (
            {RACK: random.choice("ab")} if random.random() < 0.9 else {}
        )
        gpus = {GPUS: str(random.choice([2, 3, 4, 8]))}
        objects.append(build.node(f"n{number}", random.choice([20, 40, 90]), labels=labels, extra=gpus))
    for name in "jk":
        objects += job(name, 2, random, by=random.choice(["group", "exclusive"]), gpus=(1, 2, 3, 4))
    selector = {"nodeSelector": {"pool": "x"}} if random.random() < 0.5 else {}
    other = groups.member(
        "extra", random.choice("jkl"), 10, extra={GPUS: str(random.randint(0, 4))}, **selector
    )
    group = other["spec"]["schedulingGroup"]["podGroupName"]
    for each in objects:
        if each["kind"] == "PodGroup" and each["metadata"]["name"] == group:
            each["spec"]["schedulingPolicy"]["gang"]["minCount"] += random.choice([0, 1, 1])
        elif each["kind"] == "PodGroup":
            each["spec"]["schedulingPolicy"]["gang"]["minCount"] -= random.random() < 0.4
    return [*objects, other, groups.pod_group("l")]


def test_no_cut_from_domains_excludes_a_true_placement():
    tight = 0
    for seed in range(24):
        snapshot = pf.from_objects(tiny_racks(seed))._snapshot
        problem = Problem(State(snapshot), snapshot.pending)
        plans = [Plan(tuple(steps)) for steps in brute_force.placements(snapshot, snapshot.pending)]
        score = Score(np.random.default_rng(seed).integers(1, 5, len(problem.classes)))
        best = max(score.of(problem, plan) for plan in plans)
        assert all(score.of(problem, plan) % score.step(problem) == 0 for plan in plans), seed
        for topology, bundles in bundles_by_topology(problem).items():
            grouping = DomainGrouping(problem, topology, bundles)
            if grouping.is_bundled.any():
                DomainPatterns(grouping, score, ()).add_rows(10**6, work=10**7, patterns=seed % 2 * 10_000)
            value, cut = relaxed_bound(grouping, score)
            assert value > best - 1e-6, seed
            assert all(cut.over(problem.counts(plan).tolist()) is True for plan in plans), seed
            tight += value < best + 1 <= score.ceiling(problem)
        found = best_placement(State(snapshot), snapshot.pending)
        assert (len(found.plan.placed), found.optimal) == (max(len(plan.steps) for plan in plans), True), seed
    assert tight >= 2


@cache
def most_in_racks(rooms, sizes, *, is_exclusive):
    """The multiple knapsack problem, by trying each job in each rack."""
    if not sizes:
        return 0
    size, best = sizes[0], most_in_racks(rooms, sizes[1:], is_exclusive=is_exclusive)
    for at, room in enumerate(rooms):
        if room >= size:
            left = tuple(sorted((*rooms[:at], 0 if is_exclusive else room - size, *rooms[at + 1 :])))
            best = max(best, size + most_in_racks(left, sizes[1:], is_exclusive=is_exclusive))
    return best


@pytest.mark.parametrize("by", ["group", "exclusive"])
@pytest.mark.parametrize("seed", range(4))
def test_whole_node_jobs_in_racks_are_settled_in_one_round(seed, by):
    objects = racks(seed, 45, 13, rack_sizes=(3, 11), job_sizes=(2, 3, 4, 5, 8), by=by)
    snapshot = pf.from_objects(objects)._snapshot
    rooms = np.unique([node.labels[RACK] for node in snapshot.nodes], return_counts=True)[1].tolist()
    sizes = sorted((len(group.pods) for group in snapshot.groups.values()), reverse=True)
    most = most_in_racks(tuple(sorted(rooms)), tuple(sizes), is_exclusive=by == "exclusive")
    best = best_placement(State(snapshot), snapshot.pending, rounds=1)
    assert (len(best.plan.placed), best.upper_bound, best.optimal) == (most, most, True)


def test_jobs_that_may_start_with_fewer_pods_fill_the_racks():
    snapshot = pf.from_objects(racks(1, 60, 7, share=0.5))._snapshot
    best = best_placement(State(snapshot), snapshot.pending, rounds=1)
    assert (len(best.plan.placed), best.optimal) == (60, True)


def test_racks_with_too_many_patterns_to_list(monkeypatch):
    monkeypatch.setattr("podfit.solve.bounds.stages._PATTERNS", (0, 0))
    snapshot = pf.from_objects(racks(1, 60, 14, rack_sizes=(15, 15), job_sizes=(4, 5, 6, 7)))._snapshot
    best = best_placement(State(snapshot), snapshot.pending, rounds=1)
    sizes = tuple(len(group.pods) for group in snapshot.groups.values())
    assert len(best.plan.placed) == most_in_racks((15,) * 4, sizes, is_exclusive=False)


def test_the_shared_racks(shared):
    cluster = pf.load(shared / "hard" / "racks.json.gz")
    answer = pf.place(cluster, together=[f"default/job{number}" for number in range(27)])
    assert (len(answer.placements), answer.upper_bound, answer.optimal) == (78, 78, True)
