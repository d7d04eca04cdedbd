"""Rounding and mending let the first round pack what the relaxation advises."""

from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.rules.state import State
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.rounding import rounded
from podfit.solve.core.problem import Problem
from podfit.solve.core.replay import replayed
from podfit.solve.core.scores import Score
from podfit.solve.deciding import best_placement
from podfit.solve.heuristics.greedy import Guide, pack
from podfit.solve.heuristics.mending import mended
from tests.benchmarks import clusters
from tests.benchmarks.measures import cluster_of
from tests.support.build import node, pod, workload


def problem_of(objects):
    snapshot = pf.from_objects(objects)._snapshot
    problem = Problem(State(snapshot), snapshot.pending)
    return problem, Score(np.ones_like(problem.sizes))


def test_rounding_overfills_no_group():
    sizes = [workload(f"w{n}", 21, memory=f"{n + 1}Mi") for n in range(2)]
    problem, score = problem_of(
        [node("a", 21, labels={"x": "y"}), node("b", "21500m"), *sizes, pod("z", "21200m")]
    )
    grouping = Grouping(problem)
    halves = np.where(problem.sizes[grouping.pod_class] == 21, 10.5, 0)
    cells = rounded(grouping, halves, score, ())
    assert np.bincount(grouping.group, cells).tolist() == [21, 21]
    assert sorted(np.bincount(grouping.pod_class, cells)) == [0, 21, 21]


def test_rounding_does_as_well_as_every_way_to_round():
    for seed in range(10):
        random = Random(seed)
        nodes = [node(f"n{n}", f"{random.randint(30_000, 40_000)}m") for n in range(2)]
        sizes = [workload(f"w{n}", 30, f"{random.randint(700, 1_300)}m") for n in range(3)]
        problem, score = problem_of([*nodes, *sizes])
        grouping = Grouping(problem)
        cells = np.array([random.uniform(9, 13) for _ in grouping.most])
        for row in grouping.rows:
            cells[row.cells] *= row.room / (row.demand @ cells[row.cells])

        def is_within(pods, grouping=grouping):
            fits = all(row.demand @ pods[row.cells] <= row.room for row in grouping.rows)
            return fits and (np.bincount(grouping.pod_class, pods) <= 30).all()

        ways = (np.floor(cells) + up for up in product((0, 1), repeat=len(cells)))
        best = max((sum(way) for way in ways if is_within(way)), default=0)
        found = rounded(grouping, cells, score, ())
        assert (found == np.rint(found)).all(), seed
        assert is_within(found), seed
        assert found.sum() >= best, seed


@cache
def most_that_fit(sizes, rooms):
    """Tries each pod on each node, and on none."""
    if not sizes:
        return 0
    after = (sorted((*rooms[:n], room - sizes[0], *rooms[n + 1 :])) for n, room in enumerate(rooms))
    placing = (1 + most_that_fit(sizes[1:], tuple(left)) for left in after if left[0] >= 0)
    return max([most_that_fit(sizes[1:], rooms), *placing])


def test_mending_places_as_many_as_brute_force():
    """The guide gives each group what its total room holds, which its nodes may not. 100 more pods fill a node each."""
    filler = [*(node(f"f{n}", 40) for n in range(100)), workload("whole", 100, 40)]
    mended_seeds = 0
    for seed in range(25):
        random, rooms = Random(seed), {"a0": 10, "a1": 10, "b0": 13, "b1": 13}
        sizes = [random.randint(2, 8) for _ in range(10)]
        pods = [pod(f"p{n}", cpu) for n, cpu in enumerate(sizes)]
        problem, score = problem_of([*(node(*each) for each in rooms.items()), *filler, *pods])
        guide = Guide(problem.limits.alike, np.zeros((len(problem.classes), 3), dtype=np.int64))
        left = [20, 26, 4_000]
        for each, pod_class in problem.class_of.items():
            cpu = each.profile.requests["cpu"] // 1_000
            for group in [n for n in ([2] if cpu == 40 else [0, 1]) if cpu <= left[n]][:1]:
                left[group] -= cpu
                guide.pods[pod_class, group] += 1
        plan = pack(problem, [score], guide=guide)
        better = replayed(mended(problem, [score], plan, guide).steps, problem.start)
        most = 100 + most_that_fit(tuple(sizes), tuple(rooms.values()))
        assert min(most, guide.pods.sum()) <= len(better.placed) <= most, seed
        mended_seeds += len(better.placed) > len(plan.placed)
    assert mended_seeds


def test_mending_gathers_room_that_is_in_pieces():
    # Largest first, 5 and 4 share a node, and then one 2 is left over. Only 5 + 3 + 2 and 4 + 4 + 2 fill both.
    pods = [workload("whole", 50, 10), *(pod(f"p{n}", cpu) for n, cpu in enumerate((5, 4, 4, 3, 2, 2)))]
    problem, score = problem_of([*(node(f"n{n}", 10) for n in range(52)), *pods])
    guide = Guide(problem.limits.alike, problem.sizes[:, None])
    plan = pack(problem, [score], guide=guide)
    assert len(plan.placed) == 55
    assert len(replayed(mended(problem, [score], plan, guide).steps, problem.start).placed) == 56


@pytest.mark.parametrize(("seed", "nodes", "spelling"), [(10, 1, "tables"), (19, 0.9, "bare")])
def test_a_sample_of_the_trace_is_settled_in_one_round(shared, seed, nodes, spelling):
    instance = clusters.resampled(clusters.trace(shared), seed, 0.9, nodes)
    snapshot = cluster_of(instance, spelling)._snapshot
    best = best_placement(State(snapshot), snapshot.pending, rounds=1)
    assert best.optimal
    instance.validate((step.pod.name.removeprefix("default/"), step.node.name) for step in best.plan.steps)
