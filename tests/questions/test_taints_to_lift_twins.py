"""Against trying every set of taints on the really edited cluster, and every placement there."""

from collections import Counter
from itertools import count, islice
from random import Random

import pytest

import podfit as pf
from podfit.cluster.cluster import without_taints
from podfit.model.taints import is_lifecycle
from podfit.questions.taints_to_lift import cuts, edit_space, tolerations
from podfit.questions.taints_to_lift.search import Lifts
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.scores import rank_of
from podfit.solve.explain.conflict import blocking_taints
from podfit.solve.optimize.covering import Covering
from tests.support import brute_force
from tests.support.random_clusters import random_cluster
from tests.support.tainted_clusters import tainted_cluster


def clusters(first, number, make=tainted_cluster, most=5):
    made = ((seed, pf.from_objects(make(seed))) for seed in count(first))
    return islice(((seed, c) for seed, c in made if 0 < len(blocking_taints(c._snapshot)) <= most), number)


def everyone_fits(cluster, first_choice=False):
    snapshot = cluster._snapshot
    return any(
        len(steps) == len(snapshot.pending) and not (first_choice and any(map(rank_of, steps)))
        for steps in brute_force.placements(snapshot, snapshot.pending)
    )


def minimal_sets(cluster, taints, first_choice=False):
    found = []
    for subset in map(frozenset, brute_force.subsets(taints)):
        if not any(each <= subset for each in found) and everyone_fits(
            without_taints(cluster, subset), first_choice
        ):
            found.append(subset)
            yield subset


def named(taints):
    rows = (
        taints.select("origin", "target", "key", "value", "effect").rows()
        if hasattr(taints, "rows")
        else taints
    )
    return frozenset(tuple(row[:5]) for row in rows)


def assert_placed_in_order(answer):
    snapshot = answer.cluster._snapshot
    filters, state = snapshot.derive(Filters), State(snapshot)
    for name, node in answer.placements.select("pod", "node").rows():
        given = set(answer.devices.filter(pod=name).select("request", "device").rows())
        steps = brute_force.steps_onto(filters, snapshot.pods[name], snapshot.node_by_name[node], state)
        state.take(next(s for s in steps if {(p.alternative.name, p.device.name) for p in s.picks} == given))


@pytest.mark.parametrize("first", range(0, 5_000, 1_000))
def test_the_fewest(first):
    seen = Counter()
    for seed, cluster in clusters(first, 100):
        taints = [
            taint for taint in blocking_taints(cluster._snapshot) if seed % 2 or not is_lifecycle(taint)
        ]
        answer = pf.taints_to_lift(cluster, protect=() if seed % 2 else None)
        fewest = next(minimal_sets(cluster, taints), None)
        assert (answer.verdict, answer.optimal) == ("infeasible" if fewest is None else "feasible", True), (
            seed
        )
        assert named(answer.taints) <= named(taints), seed
        assert_placed_in_order(answer)
        if fewest is not None:
            assert len(answer.taints) == len(fewest), seed
            assert len(answer.placements) == len(answer.cluster._snapshot.pending), seed
        seen[None if fewest is None else min(len(fewest), 2)] += 1
    assert min(seen[case] for case in (None, 0, 1, 2)) >= 5


def test_the_fewest_in_the_way_of_a_large_cluster(monkeypatch):
    """Every cut is over merged nodes, and must hold for every lifting that works."""
    monkeypatch.setattr(edit_space, "_MANY_CELLS", -1)
    monkeypatch.setattr(edit_space, "SMALL", 1)
    monkeypatch.setattr(cuts, "_MOST_CELLS", 0)
    refuted = 0
    for seed, cluster in clusters(40_000, 30):
        taints, snapshot = blocking_taints(cluster._snapshot), cluster._snapshot
        answer, sets = pf.taints_to_lift(cluster, protect=()), list(minimal_sets(cluster, taints))
        assert (answer.verdict, answer.optimal) == ("feasible" if sets else "infeasible", True), seed
        assert not sets or len(answer.taints) == len(sets[0]), seed
        assert_placed_in_order(answer)
        space = edit_space.LiftingSpace(Lifts(answer._goal)._problem(excusing=False), None)
        if snapshot.pending and (cut := space.violated_cut(frozenset())):
            refuted += 1
            bound = Covering(space.costs, space.bundles, [cut]).cheapest(10**6).bound
            assert not sets or bound <= len(sets[0]), seed
    assert refuted >= 8


def test_every_minimal_set_by_weight_and_for_first_choices():
    several = 0
    for seed, cluster in clusters(10_000, 90):
        taints, random, insists = blocking_taints(cluster._snapshot), Random(seed), seed % 3 == 0
        weights = {key: random.choice((0, 0.5, 1, 3)) for key in "ab"} if seed % 2 else {}
        expected = {
            named(each): sum(weights.get(taint.key, 1) for taint in each)
            for each in minimal_sets(cluster, taints, insists)
        }
        answer = pf.taints_to_lift(cluster, protect=(), weights=weights, first_choice=insists)
        listed = [(named(each), group.cost) for group in answer.minimal_sets() for each in group.sets()]
        assert (dict(listed), len(listed)) == (expected, len(expected)), seed
        assert [cost for _, cost in listed] == sorted(expected.values()), seed
        if expected:
            assert expected[named(answer.taints)] == answer.cost == min(expected.values()), seed
            assert not insists or set(answer.devices["rank"]) <= {1}, seed
        several += len(expected) > 1
    assert several >= 10


def test_with_all_the_other_rules():
    def make(seed):
        extra = (
            "nominations",
            "constraints",
            "all",
            "shared-claims",
            "spanning-pools",
            "partitions",
            "affinity",
        )
        features = {"taints", "device-taints", extra[seed % len(extra)]}
        return random_cluster(seed, features=features, nodes=(2, 3), pending=(1, 2), release="newest")

    for seed, cluster in clusters(0, 60, make, most=4):
        expected = set(map(named, minimal_sets(cluster, blocking_taints(cluster._snapshot))))
        answer = pf.taints_to_lift(cluster, protect=())
        assert {named(each) for group in answer.minimal_sets() for each in group.sets()} == expected, seed
        assert named(answer.taints) in expected if expected else answer.verdict == "infeasible", seed


def test_the_most_where_not_all_fit():
    def without_daemons(seed):
        return [each for each in tainted_cluster(seed) if each["kind"] != "DaemonSet"]

    helped = 0
    for seed, cluster in clusters(20_000, 80, without_daemons, most=4):
        answer = pf.taints_to_lift(cluster, protect=())
        if answer.verdict == "infeasible":
            snapshot = cluster._snapshot
            best = max(
                (max(map(len, brute_force.placements(snapshot, snapshot.pending, subset))), -len(subset))
                for subset in brute_force.subsets(blocking_taints(snapshot))
            )
            assert (len(answer.placements), -len(answer.taints)) == best, seed
            helped += bool(len(answer.taints))
    assert helped >= 5


def test_the_fewest_tolerations(monkeypatch):
    needed = 0
    for seed, cluster in clusters(30_000, 40, most=2):
        # Every other cluster goes the way of one with many workloads.
        monkeypatch.setattr(tolerations, "_FEW", seed % 2 * 24)
        snapshot = cluster._snapshot
        spellings = {
            (taint.spelling, taint.origin in ("device", "rule")) for taint in blocking_taints(snapshot)
        }
        options = {
            (pod.workload, spelling, on_devices)
            for pod in snapshot.pending
            for spelling, on_devices in spellings
            if pod.claims or not on_devices
        }

        def works(subset, edited=cluster):
            for workload, spelling, on_devices in subset:
                edited = edited.tolerate(workload, spelling, devices=on_devices)
            return everyone_fits(edited)

        fewest = next((len(subset) for subset in brute_force.subsets(sorted(options)) if works(subset)), None)
        answer = pf.taints_to_lift(cluster, protect=(), by="tolerating")
        assert (len(answer.tolerations) if answer.verdict == "feasible" else None) == fewest, seed
        assert answer.cluster.taints.equals(cluster.taints)
        assert_placed_in_order(answer)
        needed += bool(fewest)
    assert needed >= 8
