"""The twins edit the manifests by themselves, and try every set of nodes or every placement."""

from collections import Counter
from copy import deepcopy
from random import Random

import numpy as np
import polars as pl
import pytest

import podfit as pf
from podfit.asking.backlog import backlog_of
from podfit.model.taints import Taint, tolerated
from podfit.questions.taints_to_reserve import nodes as reserving_nodes
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.rules import smt
from tests.benchmarks.nearly_empty import nearly_empty
from tests.support import brute_force, build
from tests.support.capacity import MIXES, SEEDS, small_cluster, with_workload
from tests.support.needs import shared_folder
from tests.support.random_clusters import DEVICES
from tests.support.workloads import owned

TAINT = Taint("node", "", "mine", "yes", "NoSchedule")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def reserving(objects, nodes, evict):
    *rest, workload = objects = deepcopy(objects)
    for node in (o for o in rest if o["kind"] == "Node" and o["metadata"]["name"] in nodes):
        node["metadata"]["labels"]["mine"] = "yes"
        node["spec"]["taints"].append(build.taint(TAINT.spelling))
    spec = workload["spec"]["template"]["spec"]
    spec.setdefault("tolerations", []).append({"key": "mine", "value": "yes"})
    spec.setdefault("nodeSelector", {})["mine"] = "yes"
    cluster = pf.from_objects(objects)
    pods = cluster.pods.filter(pl.col("node").is_in(nodes), pl.col("workload").is_not_null(), state="running")
    return (cluster.delete(pods["pod"].to_list()) if evict and len(pods) else cluster)._snapshot


def split(snapshot, answer):
    aside = [snapshot.pods[name] for name in answer.set_aside]
    return [pod for pod in snapshot.pending if pod not in aside], aside


def assert_agrees(answer, fewest, seed):
    if fewest is None:
        assert (answer.verdict, answer.reserved, answer.optimal) == ("infeasible", [], False), seed
        return
    assert (answer.verdict, len(answer.taints), answer.optimal) == ("feasible", fewest, True), seed
    assert len(answer.reserved) == answer.lower_bound == fewest, seed
    assert (
        pf.check(answer.cluster, pods=answer.placements["pod"].to_list()).verdict == "feasible"
        or answer.set_aside
    )


def test_nodes(monkeypatch):
    counts = Counter()
    for seed in SEEDS:
        # Every other cluster goes the way of a large one, through counting and guesses.
        monkeypatch.setattr(reserving_nodes, "_SMALL", seed // len(MIXES) % 2 * 300)
        objects = small_cluster(seed, nodes=(2, 3 + (seed % 7 == 0)), pending=(1, 2))
        objects, name = with_workload(seed, objects, Random(seed).choice([1, 2, 2, 3]), ["1", "2", "1500m"])
        objects = [
            owned(o, "ReplicaSet", "r") if o["metadata"]["name"] in ("r0", "r1") and o["kind"] == "Pod" else o
            for o in objects
        ]
        cluster, evict = pf.from_objects(objects), seed % 3 == 0
        answer = pf.taints_to_reserve(cluster, name, taint=TAINT.spelling, evict=evict)

        def works(nodes, objects=objects, answer=answer, evict=evict):
            snapshot = reserving(objects, nodes, evict)
            return brute_force.all_fit(snapshot, *split(snapshot, answer))

        sets = brute_force.subsets([node.name for node in cluster._snapshot.nodes])
        fewest = next((len(nodes) for nodes in sets if nodes and works(nodes)), None)
        assert_agrees(answer, fewest, seed)
        assert fewest is None or works(answer.reserved), seed
        counts[fewest and min(fewest, 2)] += 1
    assert min(counts[fewest] for fewest in (None, 1, 2)) > len(SEEDS) / 10


def test_the_linear_cut_rules_out_no_reservation_that_works():
    """The search often finds the best before it needs the cut, which would hide a bound that is too high."""
    ruled_out = 0
    for seed in SEEDS[:30]:
        objects, name = with_workload(seed, small_cluster(seed, nodes=(2, 3), pending=(1, 2)), 2, ["1", "2"])
        cluster = pf.from_objects(objects)
        reservation, names = Reservation(cluster, name, TAINT.spelling), cluster.nodes["node"].to_list()
        others = [pod for pod in cluster._snapshot.pending if pod not in reservation.pods]
        backlog = backlog_of(cluster._snapshot, others)
        relaxed = reserving_nodes.NodeSpace(reservation, backlog, evicts=False)._relaxed
        advice = relaxed.linear().solve(np.full(len(names), -1.0))
        for nodes in filter(None, brute_force.subsets(names)):
            if advice.refutes(np.isin(names, nodes)):
                snapshot = reserving(objects, nodes, evict=False)
                aside = [snapshot.pods[pod.name] for pod in backlog.pods]
                assert not brute_force.all_fit(
                    snapshot, [p for p in snapshot.pending if p not in aside], aside
                )
                ruled_out += 1
    assert ruled_out > 20


def unsettled(seed):
    """Returns a nearly empty cluster whose running pods might not pass the filters again, and one of its workloads."""
    cluster, random = nearly_empty(seed, nodes=4, workloads=5), Random(seed)
    nodes, devices = cluster.nodes["node"].to_list(), cluster.devices["pool"].to_list()
    cluster = cluster.cordon(random.choice(nodes)) if seed % 3 == 0 else cluster
    if devices and seed % 4 == 0:
        cluster = cluster.taint_devices(f"{devices[0]}/gpu-0", "worn:NoSchedule")
    names = sorted({pod.workload for pod in cluster._snapshot.pods.values() if not pod.is_daemon})
    return cluster, random.choice(names or [None])


def with_controllers(seed):
    objects = small_cluster(seed, nodes=(2, 3), pending=(1, 2))
    objects, name = with_workload(seed, objects, Random(seed).choice([1, 2]), ["1", "2"])
    running = [o for o in objects if o["kind"] == "Pod" and o["spec"].get("nodeName")]
    return pf.from_objects([owned(o, "ReplicaSet", "r") if o in running else o for o in objects]), name


@pytest.mark.parametrize("make", [unsettled, with_controllers])
def test_the_master_that_knows_evictions_rules_out_no_reservation_that_works(make):
    seen = Counter()
    for seed in SEEDS[: len(SEEDS) // 16]:
        cluster, name = make(seed)
        if name is None:
            continue
        reservation, snapshot = Reservation(cluster, name, TAINT.spelling), cluster._snapshot
        backlog = backlog_of(snapshot, [pod for pod in snapshot.pending if pod not in reservation.pods])
        space = reserving_nodes.NodeSpace(reservation, backlog, evicts=True)
        space.symmetry = []
        master = space._detailed_master()
        for nodes in filter(None, brute_force.subsets(list(space.costs))) if master else ():
            exactly = smt.all_of(smt.equal(term, int(n in nodes)) for n, term in master._taken.items())
            is_admitted = master.check(exactly, 10**8)[0] == "feasible"
            works = space.verify(frozenset(nodes), 9, None).verdict == "feasible"
            assert is_admitted or not works, (seed, nodes)
            seen[is_admitted, works] += 1
    assert min(seen[True, True], seen[False, False]) > max(5, 2 * seen[True, False])


def test_a_reservation_that_no_eviction_allows_is_ruled_out_without_trying_each(monkeypatch):
    cluster, tried = pf.load(shared_folder() / "hard/nearly-empty.json.gz"), []
    verify = reserving_nodes.NodeSpace.verify
    monkeypatch.setattr(
        reserving_nodes.NodeSpace, "verify", lambda *given: tried.append(given) or verify(*given)
    )
    assert pf.taints_to_reserve(cluster, "default/w9", evict=True).verdict == "infeasible"
    assert len(tried) < 5


def devices_needed(snapshot, steps):
    """None where another claim uses one of the workload's devices, and would be kept off it."""
    claims = {key for pod in snapshot.pending if pod.workload for key in pod.claims}
    picks = [pick for step in steps for pick in step.picks]
    allocations = filter(None, (snapshot.claims[key].status.allocation for key in claims))
    own = {device.id for claim, choice, device in picks if claim in claims and not choice.admin}
    own |= {
        f"{d.driver}/{d.pool}/{d.device}"
        for a in allocations
        for d in a.devices.results
        if not d.admin_access
    }
    barred = (
        d for claim, choice, d in picks if claim not in claims and not tolerated(choice.tolerations, TAINT)
    )
    return None if any(device.id in own for device in barred) else len(own)


def test_devices():
    counts, mixes = Counter(), [*MIXES[:2], MIXES[4], DEVICES]
    for seed in SEEDS[: len(SEEDS) * 2 // 5]:
        objects = small_cluster(seed, mixes, nodes=(2, 2), pending=(1, 2))
        objects, name = with_workload(seed, objects, Random(seed).choice([1, 2]), ["500m", "1"])
        cluster = pf.from_objects(objects)
        if "resourceClaims" not in objects[-1]["spec"]["template"]["spec"]:
            with pytest.raises(pf.InputError, match="no ResourceClaim"):
                pf.taints_to_reserve(cluster, name, by="device")
            continue
        answer = pf.taints_to_reserve(cluster, name, by="device", taint=TAINT.spelling)
        snapshot = cluster._snapshot
        required, _ = split(snapshot, answer)
        placements = brute_force.placements(snapshot, snapshot.pending)
        needs = {
            devices_needed(snapshot, s) for s in placements if {step.pod for step in s}.issuperset(required)
        }
        fewest = min(needs - {None}, default=None)
        assert_agrees(answer, fewest, seed)
        counts[fewest and min(fewest, 2)] += 1
    assert min(counts[fewest] for fewest in (None, 1, 2)) > len(SEEDS) / 50
