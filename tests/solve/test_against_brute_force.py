"""The search, the exact encoding alone, each stage and brute force must agree on seeded small clusters."""

import os
from functools import cache, partial
from itertools import islice
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.asking.groups import with_groups
from podfit.model.taints import tolerated
from podfit.rules import smt
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.backends.prover import Prover
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.node_patterns import NodePatterns
from podfit.solve.bounds.relaxation import relaxed_bound
from podfit.solve.bounds.shortfall import shortfalls
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import replayed
from podfit.solve.core.scores import Floor, Score, preferences
from podfit.solve.deciding import best_placement, decide
from podfit.solve.exact.encoding import Encoding
from podfit.solve.exact.lns import Neighbourhood
from podfit.solve.explain.conflict import blocking_taints
from podfit.solve.heuristics.greedy import pack
from tests.support import brute_force, build
from tests.support.build import ZONE
from tests.support.groups import with_random_groups
from tests.support.random_clusters import ALL, DEVICES, TOPOLOGY, random_cluster
from tests.support.random_profiles import cluster_with_profiles

MIXES = {
    "any": ALL,
    "nodes": {"resources", "ports", "taints"},
    "order": TOPOLOGY,
    "honoured taints": {"spread", "taints"},
    "nominations": {"nominations", "resources", "affinity", "anti-affinity", "spread"},
    "nominated devices": {"nominations", "devices", "shared-claims"},
    "devices": DEVICES,
    "ranks": {"alternatives", "device-taints", "taints"},
    "volumes": {"volumes", "nominations"},
    "groups": ALL,
    "groups in order": {"nominations", "resources", "affinity", "anti-affinity", "spread"},
    "profiles": None,
}
FIRST, COUNT = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "20"))
MOST_PLACEMENTS = 400

each_mix = pytest.mark.parametrize("mix", MIXES)


@cache
def cases(mix):
    """Seeds, clusters and all of their placements, where those are few enough to list."""
    found = []
    for seed in range(FIRST, FIRST + COUNT):
        make = partial(random_cluster, features=MIXES[mix]) if MIXES[mix] else cluster_with_profiles
        objects = make(seed, nodes=(2, 3), pending=(3, 5), release="newest")
        objects = with_random_groups(objects, seed) if "groups" in mix else objects
        snapshot = (cluster := pf.from_objects(objects))._snapshot
        placements = list(islice(brute_force.placements(snapshot, snapshot.pending), MOST_PLACEMENTS))
        if len(placements) < MOST_PLACEMENTS:
            found.append((seed, cluster, placements))
    assert len(found) > COUNT / 2
    return found


def pods_in(steps):
    return {step.pod for step in steps}


def homes_in(steps):
    return {step.pod.name: step.node.name for step in steps}


def by_priority(snapshot, pods, weight=lambda pod: 1):
    levels = sorted({pod.profile.priority for pod in snapshot.pending}, reverse=True)
    return [sum(weight(pod) for pod in pods if pod.profile.priority == level) for level in levels]


def dislikes(steps):
    ranks = sum(choice.rank for step in steps for _, choice in {pick[:2] for pick in step.picks})
    soft = sum(
        any(
            t.effect == "PreferNoSchedule" and not tolerated(s.pod.profile.spec.tolerations, t)
            for t in s.node.taints
        )
        for s in steps
        if "TaintToleration" in s.pod.profile.scheduler.weights
    )
    return [-ranks, -soft, sum(step.node.name == step.pod.nominated for step in steps)]


@each_mix
@pytest.mark.parametrize("method", ["auto", "exact"])
def test_the_best_placement_is_the_best_of_all(mix, method):
    for seed, cluster, placements in cases(mix):
        snapshot = cluster._snapshot
        best = best_placement(State(snapshot), snapshot.pending, method=method)
        steps = best.plan.placed.values()
        assert best.optimal and best.preferred, seed  # noqa: PT018
        assert snapshot.derive(Filters).replay(best.plan.steps, State(snapshot)) is None, seed
        assert brute_force.keeps_groups(snapshot, homes_in(steps)), seed
        assert best.upper_bound >= max(map(len, placements)), seed
        assert by_priority(snapshot, pods_in(steps)) + dislikes(steps) == max(
            by_priority(snapshot, pods_in(each)) + dislikes(each) for each in placements
        ), seed


@each_mix
@pytest.mark.parametrize("method", ["auto", "exact"])
def test_weights_and_gangs(mix, method):
    for seed, cluster, placements in cases(mix):
        snapshot, random = cluster._snapshot, Random(seed)
        weights = {pod.name: random.randint(0, 4) for pod in snapshot.pending}
        grouped = with_groups(snapshot, [random.sample(snapshot.pending, 2)], random.choice(["", ZONE]))

        def weight(pod, weights=weights):
            return weights[pod.name]

        best = best_placement(State(grouped), grouped.pending, weight=weight, method=method)
        whole = [pods_in(steps) for steps in placements if brute_force.keeps_groups(grouped, homes_in(steps))]
        assert best.optimal and {snapshot.pods[pod.name] for pod in best.plan.placed} in whole, seed  # noqa: PT018
        assert best.upper_bound >= max(map(len, whole)), seed
        assert by_priority(snapshot, best.plan.placed, weight) == max(
            by_priority(snapshot, pods, weight) for pods in whole
        ), seed


@each_mix
def test_every_set_of_pods_in_the_named_encoding(mix):
    for seed, cluster, placements in cases(mix):
        pods = cluster._snapshot.pending
        formula, possible = pf.formula(cluster), set(map(frozenset, map(pods_in, placements)))
        for chosen in Random(seed).sample(list(brute_force.subsets(pods)), 6):
            terms = [formula.placed(pod.name) == (pod in chosen) for pod in pods]
            verdict = formula.check(terms, place_all=False).verdict
            assert verdict == ("feasible" if frozenset(chosen) in possible else "infeasible"), seed


@each_mix
def test_no_relaxation_cuts_off_a_true_placement(mix):
    for seed, cluster, placements in cases(mix):
        snapshot, random = cluster._snapshot, np.random.default_rng(seed)
        problem = Problem(State(snapshot), snapshot.pending)
        score = Score(random.integers(1, 5, len(problem.classes)))
        plans = [Plan(tuple(steps)) for steps in placements]
        assert all((problem.assignment(plan) <= problem.most).all() for plan in plans), seed
        costly = Score(score.worth, random.integers(0, 3, problem.most.shape))
        grouping = Grouping(problem, [costly.cost], with_topology=True)
        if len(grouping.most):
            patterns = NodePatterns(grouping, score, (), problem.assignment(plans[-1]))
            patterns.add_rows(10**6, work=10**7, patterns=seed % 2 * 10_000)
        for each in (score, costly):
            _, cut = relaxed_bound(grouping, each)
            for plan in plans:
                cost = sum(each.cost_of(problem, step) for step in plan.steps)
                assert cut.over(problem.counts(plan).tolist(), cost) is True, seed
        prover = Prover(smt.Script())
        placed = grouping.write(prover.script)
        for counts in {tuple(problem.counts(plan).tolist()) for plan in plans}:
            assert prover.check(smt.all_of(map(smt.equal, placed, counts))) == "feasible", seed
        unordered = Encoding(problem, "unordered")
        unordered.sort_equal_nodes([score])
        best = Floor(score, max(score.of(problem, plan) for plan in plans))
        assert unordered.prover.check(*unordered.reaches([best])) == "feasible", seed


def test_no_shortfall_cuts_off_a_true_placement():
    names = set()
    for seed, cluster, placements in (case for mix in MIXES for case in cases(mix)):
        problem = Problem(State(cluster._snapshot), cluster._snapshot.pending)
        for shortfall in shortfalls(problem, problem.sizes > 0):
            names.add((shortfall.name, bool(shortfall.size)))
            assert shortfall.demand @ problem.sizes > shortfall.room, seed
            for steps in placements:
                assert shortfall.demand @ problem.counts(Plan(tuple(steps))) <= shortfall.room, seed
    assert names >= {("cpu", False), ("cpu", True), ("devices", False)}


@each_mix
def test_masks_hide_no_obstacle(mix):
    for seed, cluster, _ in cases(mix):
        snapshot = cluster._snapshot
        filters, steps = (
            snapshot.derive(Filters),
            pack(Problem(State(snapshot), snapshot.pending), []).steps[:-1],
        )
        for state in (
            State(snapshot),
            State(snapshot, frozenset(blocking_taints(snapshot)[:1])).after(steps),
        ):
            for pod in set(snapshot.pending) - pods_in(state.steps):
                plain = {node: filters.obstacles(pod, node, state) for node in snapshot.nodes}
                assert dict(filters.obstacles_by_node(pod, state)) == plain, seed


@each_mix
def test_a_neighbourhood_joins_into_a_true_placement(mix):
    for seed, cluster, _ in cases(mix):
        snapshot = cluster._snapshot
        problem = Problem(State(snapshot), snapshot.pending)
        scores = [Score(np.ones_like(problem.sizes)), *preferences(problem)]
        part = Neighbourhood(problem, pack(problem, scores), scores[:1], width=2, seed=seed)
        encoding = Encoding(part.problem)
        if plan := encoding.solve(*encoding.reaches(part.floors)).plan:
            assert replayed(part.joined(plan).steps, State(snapshot)), seed


def test_a_neighbourhood_drops_a_failed_turn_that_it_makes_untrue():
    pods = [build.pod("first", 4, priority=1), build.pod("second", 4, nominated="small")]
    snapshot = pf.from_objects([build.node("large"), build.node("small", 1), *pods])._snapshot
    problem = Problem(State(snapshot), snapshot.pending)
    scores = [Score(np.ones_like(problem.sizes))]
    first, second = snapshot.pending
    plan = replayed([Step(first, snapshot.nodes[0]), Step(second, None)], State(snapshot))
    assert Neighbourhood(problem, plan, scores, width=2, seed=0).joined(Plan()).steps == ()


def fit_with_some_lifted(snapshot, required, switchable):
    return any(
        brute_force.all_fit(snapshot, required, snapshot.pending, lifted)
        for lifted in reversed(list(brute_force.subsets(sorted(switchable))))
    )


@each_mix
def test_switchable_taints(mix):
    for seed, cluster, _ in cases(mix):
        snapshot = cluster._snapshot
        taints = frozenset(blocking_taints(snapshot)[:3])
        for method in ("auto", "exact") if taints else ():
            verdict = decide(State(snapshot), snapshot.pending, switchable=taints, method=method).verdict
            assert (verdict == "feasible") == fit_with_some_lifted(snapshot, snapshot.pending, taints), seed


@each_mix
def test_verdicts_and_conflicts(mix):
    for seed, cluster, placements in cases(mix):
        snapshot, answer = cluster._snapshot, pf.check(cluster)
        fits = max(map(len, placements)) == len(snapshot.pending)
        assert answer.verdict == pf.check(cluster, method="exact").verdict, seed
        assert answer.verdict == ("feasible" if fits else "infeasible"), seed
        if fits or len(taints := blocking_taints(snapshot)) > 4:
            continue
        pods = {snapshot.pods[name] for name in answer.conflict.pods}
        named = set(answer.conflict.taints.select("origin", "target", "key", "value", "effect").rows())
        others = {taint for taint in taints if taint[:5] not in named}
        assert answer.conflict.minimal, seed
        assert not fit_with_some_lifted(snapshot, pods, others), seed
        for pod in pods:
            unit = {
                other for other in snapshot.pending if pod.groups and other.groups[:1] == pod.groups[:1]
            } | {pod}
            assert unit <= pods, seed
            assert any(pods_in(steps) >= pods - unit for steps in placements), seed
        assert all(fit_with_some_lifted(snapshot, pods, {*others, t}) for t in set(taints) - others), seed
