"""Bin packing that is too large to list, against a search that knows only sizes; and cases that need one stage."""

from functools import cache
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.rules.state import State
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.node_patterns import NodePatterns
from podfit.solve.bounds.relaxation import relaxed_bound
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import pack
from podfit.solve.heuristics.local_search import LocalSearch
from tests.benchmarks import clusters
from tests.benchmarks.instances import Instance, Machine, Task
from tests.support.build import HOST, ZONE, node, pod_term, spread, workload


def bins(seed):
    random = Random(seed)
    sizes = [(random.randint(2, 7) * 1000, random.randint(2, 7) * 1024, 0) for _ in range(4)]
    machines = [Machine(f"n{n}", (random.choice([10, 12]) * 1000, 12 * 1024, 0)) for n in range(4)]
    return Instance(machines, [Task(f"p{n}", random.choice(sizes)) for n in range(random.randint(8, 11))])


def most_that_fit(instance):
    @cache
    def most(done, rooms):
        if done == len(instance.tasks):
            return 0
        counts = [most(done + 1, rooms)]
        for place, room in enumerate(rooms):
            if min(left := tuple(map(int.__sub__, room, instance.tasks[done].needs))) >= 0:
                counts.append(1 + most(done + 1, tuple(sorted((*rooms[:place], left, *rooms[place + 1 :])))))
        return max(counts)

    return most(0, tuple(sorted(machine.room for machine in instance.machines)))


def problem_of(instance):
    snapshot = pf.from_objects(instance.manifests())._snapshot
    problem = Problem(State(snapshot), snapshot.pending)
    return problem, Score(np.ones_like(problem.sizes))


def validated(instance, answer):
    instance.validate(
        [(pod.split("/")[1], node) for pod, node in answer.placements.select("pod", "node").rows()]
    )
    return answer


@pytest.mark.parametrize("seed", range(30))
def test_each_stage_agrees_with_the_plain_search(seed):
    most, (problem, count) = most_that_fit(instance := bins(seed)), problem_of(instance)
    answer = validated(instance, pf.place(pf.from_objects(instance.manifests())))
    assert (len(answer.placements), answer.upper_bound, answer.optimal) == (most, most, True)

    grouping = Grouping(problem)
    plain, _ = relaxed_bound(grouping, count)
    start = problem.assignment(pack(problem, [count]))
    patterns = NodePatterns(grouping, count, (), start)
    assert patterns.add_rows(len(instance.tasks) + 1, work=10**7, patterns=seed % 2 * 10_000)
    assert most - 1e-4 <= relaxed_bound(grouping, count)[0] <= min(plain + 1e-4, most + 1)

    assert LocalSearch(problem, start, [Floor(count, most)], seed).run(2_000).sum() >= most
    assert LocalSearch(problem, start, [Floor(count, most + 1)], seed).run(50) is None


@pytest.mark.parametrize(
    ("family", "nodes", "verdict"),
    [
        (clusters.nearly_full, 20, "feasible"),
        (clusters.all_different, 20, "feasible"),
        (clusters.whole_numbers, 40, "infeasible"),
        (clusters.interlocking, 20, "infeasible"),
    ],
)
def test_families_that_defeat_greedy_packing(family, nodes, verdict):
    problem, count = problem_of(instance := family(nodes, 0))
    assert len(pack(problem, [count]).placed) < len(instance.tasks)
    assert (
        validated(instance, pf.check(pf.from_objects(instance.manifests()), timeout=120)).verdict == verdict
    )


def test_spread_workloads_share_their_smallest_nodes():
    # The small nodes hold 4 pods, so the floors are 2, 1 and 1: 120 pods, and twice 47 * 2 + 3.
    nodes = [node(f"n{n}", 4 if n < 3 else 16) for n in range(50)]
    apps = [workload(app, 120, topologySpreadConstraints=[spread(app, HOST)]) for app in "abc"]
    answer = pf.place(pf.from_objects(nodes + apps), timeout=120)
    assert (len(answer.placements), answer.optimal) == (314, True)


@pytest.mark.parametrize(("sizes", "most"), [([6, 6, 5, 5, 4, 4, 3, 3, 2, 2], 40), ([6] * 6 + [3], 30)])
def test_groups_that_must_each_share_a_rack(sizes, most):
    nodes = [node(f"n{n}", 8, zone=f"rack-{n // 8}") for n in range(40)]
    apps = [
        workload(f"g{n}", size, 8, affinity={"podAffinity": pod_term(f"g{n}", ZONE)})
        for n, size in enumerate(sizes)
    ]
    names = [f"default/g{n}" for n in range(len(sizes))]
    answer = pf.place(pf.from_objects(nodes + apps), together=names, timeout=120)
    assert (len(answer.placements), answer.optimal) == (most, True)
