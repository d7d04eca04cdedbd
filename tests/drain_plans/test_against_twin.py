"""`drain_plan` against brute force. `make drain-plan-twins` runs more seeds."""

import os
from collections import Counter
from itertools import cycle

import pytest

import podfit as pf
from podfit.questions.drain_plan.bounds import Bounds
from podfit.questions.drain_plan.refuting import refuted, unbalanced
from tests.drain_plans import twin
from tests.support import build

FIRST, COUNT = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "10"))
SEEDS = range(FIRST, FIRST + COUNT)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_plan_holds_and_has_the_fewest_waves(seed):
    cluster, nodes, options = twin.case_for(seed)
    answer = pf.drain_plan(cluster, nodes, **options, timeout=300)
    left, waves = twin.best_cost(cluster, nodes, **options)

    assert (len(answer.blocked), answer.wave_count, answer.lower_bound) == (left, waves, waves)
    assert (answer.verdict, answer.optimal) == ("infeasible" if left else "feasible", True)
    assert sorted([*answer.waves["node"], *answer.blocked["node"]]) == sorted(nodes)
    assert twin.replayed(cluster, answer).pods.equals(answer.cluster.pods)
    due = frozenset(cluster._snapshot.node_by_name[name].index for name in answer.waves["node"])
    assert Bounds(cluster._snapshot, due, options["max_nodes"]).waves(due) <= waves


@pytest.mark.parametrize("seed", range(FIRST, FIRST + 2 * COUNT))
def test_no_node_is_refuted_that_some_plan_drains(seed):
    cluster = twin.entangled_cluster(seed)
    snapshot = cluster._snapshot
    due = frozenset(range(len(snapshot.nodes)))
    bounds = Bounds(snapshot, due, None)
    never = {
        snapshot.nodes[node].name
        for node in (*bounds.never_drained(), *unbalanced(bounds), *refuted(bounds, due))
    }
    assert not never or never.isdisjoint(twin.ever_drained(cluster))


@pytest.mark.parametrize("seed", SEEDS[: COUNT // 5])
def test_spare_nodes_count_as_nodes_that_are_not_serviced(seed):
    cluster = twin.entangled_cluster(seed, nodes=3)
    names, surge = cluster.nodes["node"].to_list(), 1 + seed % 2
    answer = pf.drain_plan(cluster, surge=surge, timeout=300)
    # The nodes are of one size, so the zones take turns in the order of their numbers of nodes.
    zones = Counter(node.labels[build.ZONE] for node in cluster._snapshot.nodes).most_common()
    for (zone, _), _ in zip(cycle(zones), range(surge), strict=False):
        cluster = cluster.add_nodes(
            next(n.name for n in cluster._snapshot.nodes if n.labels[build.ZONE] == zone)
        )
    assert (len(answer.blocked), answer.wave_count) == twin.best_cost(cluster, names)


@pytest.mark.parametrize("seed", SEEDS[: COUNT // 5])
def test_ties_go_to_the_fewest_restarts_and_then_the_fewest_second_moves(seed):
    cluster = twin.crowded_cluster(seed, nodes=3)
    answer = pf.drain_plan(cluster, timeout=300)
    cost = (len(answer.blocked), answer.wave_count, len(answer.restarts), len(answer.moved_twice))
    assert cost == twin.best_cost(cluster, cluster.nodes["node"].to_list(), ties=True)
