"""Every set of nodes is removed by the public edit, and its pods are placed in every order."""

import os
from collections import Counter
from itertools import count
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

import podfit as pf
from podfit.asking.staying import pins
from podfit.edits.displace import movable
from podfit.model import clock
from podfit.questions.consolidate.heuristics import relaxation_of
from podfit.questions.consolidate.master import RemovalMaster
from podfit.questions.consolidate.question import _goal, _space
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.optimize.cuts import clause
from podfit.solve.optimize.relaxation import groups_for
from podfit.workloads.budgets import exceeded
from tests.support import brute_force
from tests.support.running_clusters import grouped_cluster, running_cluster

FIRST, COUNT = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "250"))
GROUPED = range(FIRST, FIRST + COUNT // 10)


def evicted(cluster, names):
    snapshot = cluster._snapshot
    pods = movable(snapshot, map(snapshot.node_by_name.get, names))
    return [pod for pod in pods if pod.state == "running"]


def displaced(cluster, names):
    return brute_force.with_restarts(cluster._snapshot, evicted(cluster, names))


def can_go(cluster, names, also=()):
    pods = displaced(cluster, names)
    if not names or exceeded(cluster._snapshot, evicted(cluster, names)):
        return not names
    after = cluster.remove_nodes(names)._snapshot
    return brute_force.all_fit(after, [after.pods[name] for name in (*(pod.name for pod in pods), *also)])


def assert_moves_hold(answer, cluster, also):
    after = answer.cluster._snapshot
    assert not after.node_by_name.keys() & set(answer.removable_nodes)
    expected = {pod.name for pod in displaced(cluster, answer.removable_nodes)}
    assert expected == {pod.name for pod in after.waiting if cluster._snapshot.pods[pod.name].node}
    expected.update(also if answer.removable_nodes else ())
    mates = {pod.name for pod in cluster._snapshot.pending if pod.groups}
    assert expected <= set(answer.moves["pod"]) <= expected | mates
    assert brute_force.keeps_groups(after, dict(answer.moves.select("pod", "node").iter_rows()))
    filters, state = after.derive(Filters), State(after)
    for name, node in answer.moves.sort("order").select("pod", "node").iter_rows():
        given = set(answer.devices.filter(pod=name).select("claim", "request", "pool", "device").iter_rows())
        steps = brute_force.steps_onto(filters, after.pods[name], after.node_by_name[node], state)
        state.take(next(s for s in steps if {(c, a.name, d.pool, d.name) for c, a, d in s.picks} == given))


@pytest.mark.parametrize("part", [*range(4), "groups"])
def test_the_saving_is_the_greatest(part):
    savings = Counter()
    for seed in GROUPED if part == "groups" else range(FIRST + part, FIRST + COUNT, 4):
        cluster, random = running_cluster(seed, grouped=part == "groups"), Random(seed)
        names = [node.name for node in cluster._snapshot.nodes]
        cost = {name: random.choice([1, 2, 2, 5]) for name in names} if random.random() < 0.3 else None
        limit = random.choice([None, None, None, None, 1, 2])
        waiting = [pod.name for pod in cluster._snapshot.pending if not (pod.nominated or pod.groups)][:1]
        also = waiting if waiting and pf.check(cluster, pods=waiting).verdict == "feasible" else []
        answer = pf.consolidate(cluster, cost=cost, max_nodes=limit, pods=also or None)

        def saving(chosen, cost=cost):
            return sum(map(cost.get, chosen)) if cost else len(chosen)

        free = [name for name in names if name not in pins(cluster._snapshot, None)]
        sets = sorted(
            (s for s in brute_force.subsets(free) if len(s) <= (limit or 9)), key=saving, reverse=True
        )
        best = next(saving(chosen) for chosen in sets if can_go(cluster, chosen, also))
        assert (answer.saving, answer.upper_bound, answer.optimal) == (best, best, True), seed
        assert saving(answer.removable_nodes) == best >= answer.baseline_saving, seed
        assert tuple(answer.removable_nodes) in sets, seed
        assert sorted([*answer.kept["node"], *answer.removable_nodes]) == names, seed
        assert_moves_hold(answer, cluster, also)
        savings[len(answer.removable_nodes)] += 1
    assert len(savings) >= 3


@pytest.mark.parametrize("make", [running_cluster, grouped_cluster])
def test_neither_the_cut_nor_the_formula_rules_out_a_set_that_can_go(make):
    """The search often finds the best before it needs them, which would hide a bound that is too low."""
    ruled_out = 0
    for seed in range(FIRST, FIRST + COUNT // 10):
        cluster = make(seed)
        snapshot = cluster._snapshot
        goal, _ = _goal(snapshot, pins(snapshot, None), None, None)
        capacity = Capacity(_space(snapshot, [], goal).stand_ins)
        advice = relaxation_of(capacity, goal, groups_for(capacity.problem, seed % 3 * 6)).solve(goal.gain)
        costs = dict.fromkeys(np.flatnonzero(goal.free).tolist(), 1)
        master, proposed = RemovalMaster(capacity, goal, costs, []), set()
        while (kept := master.propose(len(costs), effort=0).choice) is not None:
            proposed.add(removed := tuple(node for node in costs if node not in kept))
            master.require(clause(removed, kept))
        for chosen in brute_force.subsets(np.flatnonzero(goal.free).tolist()):
            if chosen not in proposed or advice.refutes(np.isin(range(len(goal.free)), chosen)):
                assert not can_go(cluster, [snapshot.nodes[index].name for index in chosen]), (seed, chosen)
                ruled_out += 1
    assert ruled_out > COUNT // 10


def test_running_out_of_time_at_any_point_claims_nothing_false(monkeypatch):
    readings = count()
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(readings)))
    cut_short = 0
    for seed in range(FIRST, FIRST + COUNT // 40):
        best = pf.consolidate(running_cluster(seed), timeout=10**9).saving
        for timeout in (0, 20 + seed, 100 + 7 * seed):
            answer = pf.consolidate(cluster := running_cluster(seed), timeout=timeout)
            assert answer.baseline_saving <= answer.saving <= best <= answer.upper_bound, seed
            assert answer.optimal == (answer.saving == answer.upper_bound), seed
            assert_moves_hold(answer, cluster, ())
            cut_short += not answer.optimal
    assert cut_short > COUNT // 40
