"""The taint questions on seeded clusters with groups, against every edit and every placement after it."""

import os
from collections import Counter
from copy import deepcopy
from random import Random

import podfit as pf
from podfit.cluster.cluster import without_taints
from podfit.solve.explain.conflict import blocking_taints
from tests.support import brute_force, build
from tests.support.groups import with_random_groups
from tests.support.running_clusters import LOST, grouped_cluster
from tests.support.workloads import owned

FIRST, COUNT = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "500"))
SEEDS = range(FIRST, FIRST + COUNT // 20)


def tainted_groups(seed, keys="ab"):
    """Nodes in two zones with some taints, and running and pending pods, most of which are in groups."""
    random, objects = Random(seed), []
    names = [f"n{number}" for number in range(random.randint(3, 4))]
    for name in names:
        taints = [f"{random.choice(keys)}:NoSchedule"] if keys and random.random() < 0.6 else []
        objects.append(build.node(name, random.choice([1, 2, 2]), zone=random.choice("xy"), taints=taints))
    for number in range(random.randint(3, 4)):
        spec = random.choice(
            [
                *[{}] * 4,
                {"topologySpreadConstraints": [build.spread("app", nodeTaintsPolicy="Honor")]},
                {"affinity": {"podAntiAffinity": build.pod_term("app")}},
                {"affinity": {"podAffinity": build.pod_term("app", build.ZONE)}},
            ]
        )
        pod = build.pod(f"p{number}", labels={"app": "app"}, **spec)
        objects.append(owned(pod, "ReplicaSet", f"set-{number}"))
    pods = objects[len(names) :]
    objects = with_random_groups(objects, seed, restarting=0.7)
    for pod, node in zip(pods, random.sample(names, random.choice([0, 0, 1, 2])), strict=False):
        pod["spec"]["nodeName"] = node
    return objects


def most_placed(cluster):
    snapshot = cluster._snapshot
    return max(map(len, brute_force.placeable_sets(snapshot, snapshot.pending)))


def assert_keeps_groups(answer, seed):
    placed = dict(answer.placements.select("pod", "node").iter_rows())
    assert brute_force.keeps_groups(answer.cluster._snapshot, placed), seed


def test_lifting_places_the_most_with_the_fewest_taints():
    verdicts = Counter()
    for seed in SEEDS:
        cluster = pf.from_objects(tainted_groups(seed))
        sets = list(brute_force.subsets(blocking_taints(cluster._snapshot)))
        placed = [most_placed(without_taints(cluster, taints)) for taints in sets]
        answer = pf.taints_to_lift(cluster)
        assert (answer.verdict == "feasible") == (max(placed) == len(cluster._snapshot.pending)), seed
        assert (len(answer.placements), answer.optimal) == (max(placed), True), seed
        assert len(answer.taints) == len(sets[placed.index(max(placed))]), seed
        assert_keeps_groups(answer, seed)
        verdicts[answer.verdict, bool(len(answer.taints))] += 1
    assert len(verdicts) == 4


def test_tolerating_places_all_with_the_fewest_tolerations():
    sizes = Counter()
    for seed in SEEDS[::2]:
        objects = tainted_groups(seed, keys="a")
        waiting = [
            n for n, each in enumerate(objects) if each["kind"] == "Pod" and "nodeName" not in each["spec"]
        ]

        def works(chosen, objects=objects, waiting=waiting):
            edited = deepcopy(objects)
            for number in chosen:
                edited[number]["spec"]["tolerations"] = [{"key": "a", "operator": "Exists"}]
            return most_placed(pf.from_objects(edited)) == len(waiting)

        fewest = next((len(chosen) for chosen in brute_force.subsets(waiting) if works(chosen)), None)
        answer = pf.taints_to_lift(pf.from_objects(objects), by="tolerating")
        assert (len(answer.tolerations) if answer.verdict == "feasible" else None) == fewest, seed
        assert_keeps_groups(answer, seed)
        sizes[fewest] += 1
    assert len(sizes) >= 3


def test_evictions_restart_groups_and_place_the_most_again():
    restarted = 0
    for seed in SEEDS:
        cluster = grouped_cluster(seed)
        homes = [
            node.name
            for node, pods in zip(cluster._snapshot.nodes, cluster._snapshot.residents, strict=True)
            if any(pod.groups for pod in pods)
        ]
        cluster = cluster.taint(Random(seed).choice(homes or ["n0"]), f"{LOST}-too:NoExecute")
        before, answer = cluster._snapshot, pf.evictions(cluster, preview=False)
        own = answer.pods.filter(answer.pods["restarted_by"].is_null())["pod"]
        leaving = brute_force.with_restarts(before, [before.pods[name] for name in own])
        assert set(answer.pods["pod"]) == {pod.name for pod in leaving}, seed
        assert_keeps_groups(answer, seed)
        after, placed = answer.cluster._snapshot, set(answer.placements["pod"])
        successors = {pod.name for pod in leaving if pod.owners}
        if successors and len({pod.profile.priority for pod in after.pending}) == 1 and not before.pending:
            assert len(placed) == most_placed(answer.cluster), seed
        assert set(answer.unplaced) == (successors & after.pods.keys()) - placed, seed
        kept = pf.evictions(pf.taints_to_keep(cluster).cluster, preview=False)
        assert kept.pods["pod", "seconds"].equals(answer.pods["pod", "seconds"]), seed
        restarted += len(leaving) > len(own)
    assert restarted > len(SEEDS) / 10


def test_reserving_takes_the_fewest_nodes():
    sizes = Counter()
    for seed in SEEDS:
        objects, evict = tainted_groups(seed, keys=""), seed % 2 == 0
        objects.append(build.workload("mine", 1 + seed % 3))
        if seed % 5 < 2 and any(each["metadata"]["name"] == "a" for each in objects):
            objects[-1]["spec"]["template"]["spec"]["schedulingGroup"] = {"podGroupName": "a"}
        answer = pf.taints_to_reserve(
            pf.from_objects(objects), "default/mine", taint="mine:NoSchedule", evict=evict
        )

        def works(nodes, objects=objects, evict=evict, answer=answer):
            *rest, workload = edited = deepcopy(objects)
            for node in (each for each in rest if each["metadata"]["name"] in nodes):
                node["metadata"]["labels"]["mine"] = ""
                node["spec"]["taints"] = [build.taint("mine:NoSchedule")]
            workload["spec"]["template"]["spec"] |= {
                "tolerations": [{"key": "mine"}],
                "nodeSelector": {"mine": ""},
            }
            before = pf.from_objects(edited)._snapshot
            evicted = [pod for pod in before.pods.values() if evict and pod.node in nodes]
            leaving = {pod.source.metadata.name for pod in brute_force.with_restarts(before, evicted)}
            for pod in (each for each in rest if each["metadata"]["name"] in leaving):
                del pod["spec"]["nodeName"]
            after = pf.from_objects(edited)._snapshot
            required = [pod for pod in after.pending if pod.name not in answer.set_aside]
            return brute_force.all_fit(after, required, after.pending)

        names = [each["metadata"]["name"] for each in objects if each["kind"] == "Node"]
        fewest = next((len(nodes) for nodes in brute_force.subsets(names) if nodes and works(nodes)), 0)
        assert (len(answer.reserved), answer.verdict) == (fewest, "feasible" if fewest else "infeasible"), (
            seed
        )
        assert not fewest or (answer.optimal and works(answer.reserved)), seed
        assert_keeps_groups(answer, seed)
        sizes[fewest] += 1
    assert len(sizes) >= 3


def test_a_sweep_shares_only_rows_that_are_the_same():
    for seed in SEEDS[::5]:
        cluster = grouped_cluster(2 * seed)
        shared, single = (
            pf.sweep(cluster, lose="node", workers=0, progress=False, reuse=reuse).select(
                "verdict", "placed", "alert"
            )
            for reuse in (True, False)
        )
        assert shared.equals(single), seed
