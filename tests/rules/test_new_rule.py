"""A rule that no search has heard of works in every question, and each answer agrees with brute force."""

import os
from collections import Counter
from itertools import combinations
from random import Random

import numpy as np
import polars as pl
import pytest

import podfit as pf
from podfit.questions.races.pairs import Feasibility
from podfit.questions.rollout.bounds import Bounds
from podfit.questions.rollout.changes import updates_in
from podfit.questions.rollout.stage import stage_for
from podfit.questions.rollout.world import World
from podfit.rules import filters
from podfit.rules.state import State
from podfit.scheduler.filtering import NodeFilter
from podfit.scheduler.scoring.plugin import FeasibleNodes
from podfit.solve.explain.conflict import blocking_taints
from tests.drain_plans import twin
from tests.questions.test_consolidate_against_brute_force import can_go
from tests.questions.test_headroom_against_brute_force import most_replicas
from tests.questions.test_nodes_to_add_against_brute_force import compare
from tests.questions.test_taints_to_break_against_brute_force import breaks
from tests.questions.test_taints_to_lift_twins import everyone_fits, minimal_sets, named
from tests.questions.test_taints_to_reserve_against_brute_force import TAINT, reserving, split
from tests.rollouts.builders import running
from tests.support import brute_force, build
from tests.support.crowded_clusters import least_disruption
from tests.support.toy_rules import CIRCUIT, HUNGRY, OddNeighbour, OwnCompany, PowerBudget
from tests.support.workloads import owned

FIRST = int(os.environ.get("PODFIT_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PODFIT_SEEDS", "500")) // 50)


@pytest.fixture(autouse=True, params=[PowerBudget, OddNeighbour, OwnCompany], ids=lambda rule: rule.name)
def _registered(request, monkeypatch):
    monkeypatch.setattr(filters, "RULES", (*filters.RULES, request.param))


def objects_of(seed, *, replicas=2, taints=0.3, running=(1, 3)):
    """Nodes that only the toy rule can tell apart, but for their taints and pods. The Deployment `w` is last."""
    random, objects = Random(seed), []
    names = [f"n{number}" for number in range(random.randint(3, 4))]
    for name in names:
        own = [f"{random.choice('ab')}:NoSchedule"] * (random.random() < taints)
        objects.append(build.node(name, 2, labels={CIRCUIT: random.choice("xy")}, taints=own))
    for number, name in enumerate(random.sample(names, random.randint(*running))):
        labels = {HUNGRY: "yes"} if random.random() < 0.8 else {}
        objects.append(owned(build.pod(f"r{number}", on=name, labels=labels), "ReplicaSet", "r"))
    only = {"nodeSelector": {build.HOST: random.choice(names)}} if random.random() < 0.3 else {}
    objects += [build.pod("p", labels={HUNGRY: "yes"}, **only)] * (replicas > 0 and random.random() < 0.5)
    workload = build.workload("w", replicas, random.choice([1, 1, 2]))
    workload["spec"]["template"]["metadata"]["labels"] = {"app": "w", HUNGRY: "yes"}
    return [*objects, workload]


def clusters(times=1, **options):
    seeds = range(FIRST, FIRST + times * len(SEEDS))
    return ((seed, pf.from_objects(objects_of(seed, **options))) for seed in seeds)


def names_of(cluster):
    return cluster.nodes["node"].to_list()


def every_placement(cluster):
    snapshot = cluster._snapshot
    found = brute_force.placements(snapshot, snapshot.pending)
    return {frozenset((step.pod.name, step.node.name) for step in steps) for steps in found}


def where(placements):
    return frozenset(placements.select("pod", "node").rows())


def test_fit_check_place_and_formula():
    verdicts = Counter()
    for seed, cluster in clusters(running=(0, 2)):
        possible, pods = every_placement(cluster), [pod.name for pod in cluster._snapshot.pending]
        most = max(map(len, possible))
        alone = [node for node in names_of(cluster) if {(pods[0], node)} in possible]
        assert pf.fit(cluster, pods[0]).feasible_nodes == alone, seed
        expected = "feasible" if most == len(pods) else "infeasible"
        assert pf.check(cluster).verdict == pf.formula(cluster).check().verdict == expected, seed
        best = pf.place(cluster)
        assert (len(best.placements), best.optimal, where(best.placements) in possible) == (
            most,
            True,
            True,
        ), seed
        verdicts[expected] += 1
    assert len(verdicts) == 2


def test_headroom():
    counts = set()
    for seed, cluster in clusters(replicas=0):
        snapshot = cluster.scale("default/w", 8)._snapshot
        most, answer = most_replicas(snapshot, snapshot.pending, [], []), pf.headroom(cluster, "default/w")
        assert (answer.count, answer.upper_bound) == (most, most), seed
        counts.add(most)
    assert len(counts) > 2


def test_lifting():
    helped = 0
    for seed, cluster in clusters(taints=0.7):
        expected = set(map(named, minimal_sets(cluster, blocking_taints(cluster._snapshot))))
        answer = pf.taints_to_lift(cluster)
        assert {named(each) for group in answer.minimal_sets() for each in group.sets()} == expected, seed
        fewest = len(answer.taints) if answer.verdict == "feasible" else None
        assert fewest == min(map(len, expected), default=None), seed
        helped += bool(fewest)
    assert helped


def test_tolerating():
    helped = 0
    for seed, cluster in clusters(taints=0.7):
        snapshot = cluster._snapshot
        holders = {pod.workload or pod.name.replace("/", "/pod/") for pod in snapshot.pending}
        options = sorted({(holder, t.spelling) for holder in holders for t in blocking_taints(snapshot)})

        def works(subset, edited=cluster):
            for holder, spelling in subset:
                edited = edited.tolerate(holder, spelling)
            return everyone_fits(edited)

        fewest = next((len(subset) for subset in brute_force.subsets(options) if works(subset)), None)
        answer = pf.taints_to_lift(cluster, by="tolerating")
        assert (len(answer.tolerations) if answer.verdict == "feasible" else None) == fewest, seed
        helped += bool(fewest)
    assert helped


def test_the_taints_to_keep_allow_the_same_placements():
    dropped = 0
    for seed in SEEDS:
        *objects, workload = objects_of(seed, replicas=1, taints=0.7, running=(0, 0))
        workload["spec"]["template"]["spec"]["nodeSelector"] = {build.HOST: "n0"}
        cluster = pf.from_objects([*objects[:3], workload]).taint("n2", "c:NoSchedule")
        answer = pf.taints_to_keep(cluster)
        assert every_placement(answer.cluster) == every_placement(cluster), seed
        dropped += len(answer.needless)
    assert dropped


def test_reserving():
    counts = set()
    for seed in SEEDS:
        objects, evict = objects_of(seed, replicas=1 + seed % 2, taints=0.1, running=(1, 2)), seed % 3 == 0
        cluster = pf.from_objects(objects)
        answer = pf.taints_to_reserve(cluster, "default/w", taint=TAINT.spelling, evict=evict)
        edits = ((s, reserving(objects, s, evict)) for s in brute_force.subsets(names_of(cluster)) if s)
        fewest = next((len(s) for s, after in edits if brute_force.all_fit(after, *split(after, answer))), 0)
        assert (len(answer.reserved), answer.verdict) == (fewest, "feasible" if fewest else "infeasible"), (
            seed
        )
        counts.add(fewest)
    assert len(counts) > 1


def test_breaking():
    counts = set()
    for seed, cluster in clusters(3, replicas=0, taints=0.1, running=(1, 3)):
        sets = brute_force.subsets(names_of(cluster))
        fewest = next((len(lost) for lost in sets if breaks(cluster, "node", lost)), 0)
        answer = pf.taints_to_break(cluster)
        assert (len(answer.lost), answer.optimal) == (fewest, True), seed
        counts.add(fewest)
    assert len(counts) > 1


def test_evictions():
    outcomes = Counter()
    for seed, cluster in clusters(replicas=0, running=(3, 3)):
        answer = pf.evictions(cluster.taint(["n0", "n2"], "repair:NoExecute"))
        possible = every_placement(answer.cluster)
        assert where(answer.placements) in possible, seed
        assert (len(answer.placements), answer.optimal) == (max(map(len, possible)), True), seed
        outcomes.update(answer.pods["outcome"])
    assert outcomes.keys() == {"placed", "no place"}


def test_consolidating():
    savings = set()
    for seed, cluster in clusters(2, replicas=0, taints=0.1, running=(2, 3)):
        best = max(len(s) for s in brute_force.subsets(names_of(cluster)) if can_go(cluster, s))
        answer = pf.consolidate(cluster)
        assert (answer.saving, answer.upper_bound) == (best, best), seed
        assert can_go(cluster, answer.removable_nodes), seed
        savings.add(best)
    assert len(savings) > 1


def test_planning_drains():
    for seed, cluster in list(clusters(replicas=0, taints=0.1, running=(2, 2)))[: len(SEEDS) // 3]:
        answer, best = pf.drain_plan(cluster, timeout=300), twin.best_cost(cluster, names_of(cluster))
        assert (len(answer.blocked), answer.wave_count, answer.optimal) == (*best, True), seed
        assert twin.replayed(cluster, answer).pods.equals(answer.cluster.pods), seed


def test_simulate_and_taint_study(monkeypatch):
    def ask(seed, cluster):
        simulated = pf.simulate(cluster, seed=seed)
        assert where(simulated.placements) in every_placement(cluster), seed
        study = pf.taint_study(cluster, candidates="n0", levels=[0.4], trials=1, new_pods=3, seed=seed)
        return simulated.placements.rows(), study.results.rows()

    def node_by_node(self, pod):
        nodes = [node.index for node in self._nodes if self._filters.admit(pod, node, self._state)]
        return FeasibleNodes(np.array(nodes, dtype=np.int64), np.zeros(len(nodes), dtype=np.int64))

    some = list(clusters(taints=0.1))[: len(SEEDS) // 2]
    answers = [ask(*each) for each in some]
    monkeypatch.setattr(NodeFilter, "feasible", node_by_node)
    assert answers == [ask(*each) for each in some]


def test_races_see_where_a_pod_can_land_and_count_on_no_node_that_another_pod_can_close():
    for seed, cluster in clusters(taints=0.1):
        snapshot, possible = cluster._snapshot, every_placement(cluster)
        everywhere, landings = np.ones(len(snapshot.nodes), dtype=np.bool_), set()
        for pods, nodes, situation in Feasibility(snapshot, snapshot.pending).pairs(everywhere, "going", ""):
            for pod, node in ((p, snapshot.nodes[n]) for p in pods for n in np.flatnonzero(nodes)):
                landings.add(frozenset([(pod.name, node.name)]))
                others = [other for other in snapshot.pending if other is not pod]
                for steps in brute_force.placements(snapshot, others) if situation.has_fallback else ():
                    state, admit = State(snapshot).after(list(steps)), snapshot.derive(filters.Filters).admit
                    assert any(admit(pod, n, state) for n in snapshot.nodes if n is not node), seed
        assert landings == {each for each in possible if len(each) == 1}, seed
    assert bool(len(pf.races(cluster).at_risk)) == bool(landings)


def test_diff():
    changed = 0
    for seed, before in clusters():
        after = before.cordon("n1")
        answer, possible = pf.diff(before, after), every_placement(after)
        assert where(answer.placements) in possible, seed
        assert len(answer.placements) == max(map(len, possible)), seed
        changed += len(answer.pods)
    assert changed


def test_a_sweep_shares_no_row_between_nodes_that_the_rule_tells_apart():
    told_apart = 0
    for seed, cluster in clusters(replicas=3, taints=0, running=(1, 1)):
        rows = pf.sweep(cluster, lose="node", workers=0, progress=False)
        expected = [everyone_fits(cluster.remove_nodes(name)) for name in names_of(cluster)]
        assert [verdict == "feasible" for verdict in rows["verdict"]] == expected, seed
        told_apart += any(a != b for a, b in combinations(expected, 2))
    assert told_apart


def ways_to_end(snapshot):
    """Whether all pending pods have a node, for each point at which a scheduler can place no more."""
    rules, state, seen, found = snapshot.derive(filters.Filters), State(snapshot), set(), set()

    def explore(left):
        if (taken := frozenset(state.steps)) in seen:
            return
        seen.add(taken)
        steps = [step for pod in left for node in snapshot.nodes if (step := rules.admit(pod, node, state))]
        found.update([] if steps else [not left])
        for step in steps:
            state.take(step)
            explore([pod for pod in left if pod is not step.pod])
            state.undo()

    explore(snapshot.pending)
    return found


def test_rolling_out_a_deployment_that_is_recreated():
    outcomes = {"finishes": {True}, "stalls": {False}, "may stall": {True, False}}
    seen = set()
    for seed in SEEDS:
        *others, new = objects_of(seed, replicas=2 + seed % 2)
        others = [each for each in others if each["metadata"]["name"] != "p"]
        new["spec"]["strategy"] = {"type": "Recreate"}
        objects = [build.node("old", 1, labels={CIRCUIT: "z"}), *others]
        cluster = pf.from_objects([*objects, *running("w", ["old"])]).apply(new)
        endings = ways_to_end(pf.from_objects([*objects, new])._snapshot)
        outcome = pf.rollout(cluster).workloads["outcome"].item()
        assert outcomes[outcome] == endings, seed
        bounds = Bounds(World(stage_for(*updates_in(cluster))))
        assert not (bounds.never_finishes(0) and True in endings), seed
        assert not (bounds.always_finishes(0) and False in endings), seed
        seen.add(outcome)
    assert len(seen) > 1


def test_adding_nodes():
    catalog = pl.DataFrame({"name": ["small", "large"], "cpu": [1, 3], "price": [2, 5]})
    for seed in SEEDS[: len(SEEDS) // 3]:
        compare(pf.from_objects(objects_of(seed, replicas=3, taints=0.5)), catalog, None)


def test_making_room():
    moved = 0
    for seed in SEEDS[: len(SEEDS) // 2]:
        cluster = pf.from_objects(objects_of(seed, replicas=1, running=(2, 3)))
        allow = ["move", "lift"][: 1 + seed % 2]
        answer, best = pf.make_room(cluster, allow=allow), least_disruption(cluster, allow, "gpus")
        assert answer.verdict == ("infeasible" if best is None else "feasible"), seed
        assert best is None or (len(answer.moves), len(answer.taints)) == best[1:], seed
        moved += len(answer.moves)
    assert moved
