"""Rounding and mending let the first round pack what the relaxation advises."""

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


def test_mending_gathers_room_that_is_in_pieces():
    # Largest first, 5 and 4 share a node, and then one 2 is left over. Only 5 + 3 + 2 and 4 + 4 + 2 fill both.
    pods = [workload("whole", 50, 10), *(pod(f"p{n}", cpu) for n, cpu in enumerate((5, 4, 4, 3, 2, 2)))]
    problem, score = problem_of([*(node(f"n{n}", 10) for n in range(52)), *pods])
    guide = Guide(problem.limits.alike, problem.sizes[:, None])
    plan = pack(problem, [score], guide=guide)
    assert len(plan.placed) == 55
    assert len(replayed(mended(problem, [score], plan, guide).steps, problem.start).placed) == 56


@pytest.mark.parametrize(("seed", "nodes", "spelling"), [(0, 1, "tables"), (1, 0.9, "bare")])
def test_a_sample_of_the_trace_is_settled_in_one_round(shared, seed, nodes, spelling):
    instance = clusters.resampled(clusters.trace(shared), seed, 0.9, nodes)
    snapshot = cluster_of(instance, spelling)._snapshot
    best = best_placement(State(snapshot), snapshot.pending, rounds=1)
    assert best.optimal
    instance.validate((step.pod.name.removeprefix("default/"), step.node.name) for step in best.plan.steps)
