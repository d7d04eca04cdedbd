"""Rollouts of the operators' kinds, of jobs, and of pods that are in a group or a queue."""

import json
import os
from random import Random

import pytest

import podfit as pf
from podfit.questions.rollout.bounds import Bounds
from tests.support import build
from tests.support import queues as k
from tests.workloads import operators


def nodes(count):
    return [build.node(f"n{n}", 1, zone="ab"[n % 2]) for n in range(count)]


def started(manifest, node_count):
    cluster = pf.from_objects([*nodes(node_count), manifest])
    return cluster.bind(pf.place(cluster))


def changed(manifest):
    return json.loads(json.dumps(manifest).replace("s3cret", "other"))


def with_spec(manifest, **spec):
    return manifest | {"spec": manifest["spec"] | spec}


def leader_worker_set(**limits):
    strategy = {"rollingUpdateConfiguration": limits}
    return with_spec(operators.leader_worker_set(2, 2), rolloutStrategy=strategy)


def argo(**strategy):
    return with_spec(operators.rollout(4), strategy=strategy)


@pytest.mark.parametrize(
    ("manifest", "fewest_nodes"),
    [
        (leader_worker_set(), 4),
        (leader_worker_set(maxUnavailable=0, maxSurge=1), 6),
        (argo(canary={}), 4),
        (argo(canary={"maxUnavailable": 0}), 5),
        (argo(canary={"trafficRouting": {"nginx": {}}}), 8),
        (argo(blueGreen={"activeService": "x"}), 8),
        (operators.ray_service(3), 8),
    ],
)
def test_each_strategy_needs_its_own_spare_room(manifest, fewest_nodes):
    assert pf.rollout(started(manifest, fewest_nodes), changed(manifest)).verdict == "feasible"
    if fewest_nodes > 4:
        assert pf.rollout(started(manifest, fewest_nodes - 1), changed(manifest)).verdict == "infeasible"


@pytest.mark.parametrize(
    "manifest", [leader_worker_set(maxUnavailable=0, maxSurge=1), argo(canary={"maxUnavailable": 0})]
)
def test_the_way_out_of_a_stall_finishes(manifest):
    answer = pf.rollout(started(manifest, 4), changed(manifest))
    assert '"maxUnavailable":1' in answer.commands[-1]
    assert pf.rollout(answer.cluster).verdict == "feasible"


def test_a_surge_replica_and_a_replaced_one_can_each_hold_half_of_the_room():
    manifest = leader_worker_set(maxUnavailable=1, maxSurge=1)
    assert pf.rollout(started(manifest, 4), changed(manifest)).workloads["outcome"].item() == "may stall"


def test_a_partition_keeps_whole_replicas():
    manifest = leader_worker_set(partition=1)
    row = pf.rollout(started(manifest, 4), changed(manifest)).workloads.row(0, named=True)
    assert (row["outcome"], row["updated"], row["old"]) == ("waits", 2, 2)


@pytest.mark.parametrize("make", list(operators.PODS))
def test_a_new_workload_of_any_kind_must_have_room(make):
    size = sum(operators.PODS[make](2))
    for count, verdict in ((size, "feasible"), (size - 1, "infeasible")):
        assert pf.rollout(pf.from_objects([*nodes(count), operators.runtime()]), make(2)).verdict == verdict


def test_jobs_that_fit_only_apart_do_not_roll_out_together():
    jobs = [
        operators.manifest("Job", "batch/v1", name, **operators.job_template("w", 2)["spec"]) for name in "jk"
    ]
    answer = pf.rollout(pf.from_objects(nodes(3)), *jobs)
    assert (answer.verdict, sorted(answer.workloads["outcome"])) == ("infeasible", ["finishes", "may stall"])


@pytest.mark.parametrize(("size", "verdict"), [(2, "feasible"), (3, "infeasible")])
def test_a_deployment_keeps_to_its_group_and_to_its_queue(size, verdict):
    spec = {
        "schedulingPolicy": {"gang": {"minCount": size}},
        "schedulingConstraints": {"topology": [{"key": build.ZONE}]},
    }
    group = build.manifest("PodGroup", "g", "scheduling.k8s.io/v1beta1", "default", spec=spec)
    cluster = k.cluster_of(nodes(4), group, k.flavor("a"), k.queue("q", k.cpus(a=2)))
    for manifest in (build.workload("d", size, schedulingGroup={"podGroupName": "g"}), k.serving("d", size)):
        answer = pf.rollout(cluster, manifest)
        assert (answer.verdict, "finishes" in answer.summary) == (verdict, verdict == "feasible")


def random_change(random):
    makers = [
        lambda cpu: with_spec(operators.rollout(2, cpu=cpu), strategy={"blueGreen": {}}),
        lambda cpu: operators.ray_service(2, cpu=cpu),
        lambda cpu: operators.leader_worker_set(2, 2, cpu=cpu),
    ]
    make, room = random.choice(makers), [build.node(f"n{n}", random.randint(2, 4)) for n in range(3)]
    cluster = pf.from_objects([*room, make(random.randint(1, 2))])
    return cluster.bind(pf.place(cluster)), changed(make(random.randint(1, 3)))


def test_proofs_by_counting_agree_with_trying_every_order(monkeypatch):
    changes = [random_change(Random(seed)) for seed in range(int(os.environ.get("PODFIT_SEEDS", "15")))]

    def outcomes():
        return [pf.rollout(*each).workloads["outcome"].item() for each in changes]

    proved = outcomes()
    for proof in ("always_finishes", "never_finishes"):
        monkeypatch.setattr(Bounds, proof, lambda *_: False)
    assert outcomes() == proved
    assert {"finishes", "stalls"} <= set(proved)
