"""Every set is tainted by the public edits, and the pods that it evicts are placed in every order."""

import os
from collections import Counter
from itertools import combinations, count
from types import SimpleNamespace

import pytest

import podfit as pf
from podfit.devices.inventory import inventory
from podfit.edits.displace import evict
from podfit.model import clock
from podfit.model.taints import Taint, tolerates
from podfit.questions.taints_to_break.losses import DEFAULT_TAINT, Losses
from podfit.questions.taints_to_break.margin import safe_margin
from podfit.questions.taints_to_break.search import LossSearch
from podfit.solve.displacement.oracle import has_successor
from podfit.solve.displacement.stand_ins import StandIns
from podfit.workloads.resolve import resolve
from tests.support import brute_force
from tests.support.build import ZONE
from tests.support.running_clusters import LOST, grouped_cluster, running_cluster

FIRST, COUNT = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "250"))
TAINT = Taint("node", "", LOST, "", "NoExecute")
MOST = {"node": 4, "zone": 3, "device": 2}


def things(snapshot, by):
    if by == "device":
        return sorted({device.id for device in inventory(snapshot).devices})
    return sorted({node.labels.get(ZONE) if by == "zone" else node.name for node in snapshot.nodes} - {None})


def is_evicted(snapshot, pod, by, lost):
    if by != "device":
        node = snapshot.node_by_name[pod.node]
        first = next((each for each in pod.profile.spec.tolerations if tolerates(each, TAINT)), None)
        stays = first and first.toleration_seconds is None
        return not stays and (node.labels.get(ZONE) if by == "zone" else node.name) in lost
    allocations = [snapshot.claims[key].status.allocation for key in pod.claims if key in snapshot.claims]
    return any(
        f"{held.driver}/{held.pool}/{held.device}" in lost
        and not any(tolerates(each, TAINT) and each.effect == "NoExecute" for each in held.tolerations)
        for allocation in filter(None, allocations)
        for held in allocation.devices.results
    )


def breaks(cluster, by, lost):
    snapshot = cluster._snapshot
    evicted = [pod for pods in snapshot.residents for pod in pods if is_evicted(snapshot, pod, by, lost)]
    leaving = brute_force.with_restarts(snapshot, evicted)
    needy = [pod.name for pod in leaving if pod.owners and pod.state == "running" and not pod.is_daemon]
    if not needy:
        return False
    if by == "device":
        tainted = cluster.taint_devices(lost, f"{LOST}:NoExecute")
    else:
        nodes = lost if by == "node" else f"{ZONE} in ({','.join(lost)})"
        tainted = cluster.taint(nodes, [f"{LOST}:NoExecute", f"{LOST}:NoSchedule"])
    after = tainted.delete([pod.name.replace("/", "/pod/") for pod in evicted])._snapshot
    return not brute_force.all_fit(after, [after.pods[name] for name in needy])


def sort_for(seed, snapshot):
    by = ("node", "device", "node", "zone", "device")[seed % 5]
    return by if 0 < len(things(snapshot, by)) <= 8 else "node"


@pytest.mark.parametrize("part", [*range(4), "groups"])
def test_the_loss_is_the_smallest(part):
    sizes = Counter()
    for seed in (
        range(FIRST, FIRST + COUNT // 10) if part == "groups" else range(FIRST + part, FIRST + COUNT, 4)
    ):
        cluster = running_cluster(seed, grouped=part == "groups")
        by = sort_for(seed, cluster._snapshot)
        answer = pf.taints_to_break(cluster, by=by, up_to=MOST[by])
        sets = (
            s for size in range(1, MOST[by] + 1) for s in combinations(things(cluster._snapshot, by), size)
        )
        fewest = next((len(lost) for lost in sets if breaks(cluster, by, lost)), 0)
        expected = (fewest, "feasible" if fewest else "infeasible", True)
        assert (len(answer.lost), answer.verdict, answer.optimal) == expected, seed
        if fewest:
            after = answer.cluster._snapshot
            assert not brute_force.all_fit(after, [after.pods[name] for name in answer.moves["pod"]]), seed
            assert (answer.survives, bool(answer.unplaced)) == (fewest - 1, True), seed
        sizes[fewest] += 1
    assert sizes.keys() >= {0, 1, 2}


@pytest.mark.parametrize(("make", "seeds"), [(running_cluster, COUNT // 12), (grouped_cluster, COUNT // 25)])
def test_no_shortcut_hides_a_loss_that_breaks(make, seeds):
    """Beyond the smallest too: the quick check never passes one, and the sets that are tried include one."""
    passed = skipped = 0
    for seed in range(FIRST, FIRST + seeds):
        cluster = make(seed, nodes=(4, 5))
        snapshot = cluster._snapshot
        losses = Losses(snapshot, sort_for(seed, snapshot), None, DEFAULT_TAINT)
        evicted = losses.find_evictions()
        emptied = resolve(evict(snapshot, evicted), snapshot)
        stand_ins = StandIns(snapshot, emptied, list(filter(has_successor, evicted)))
        search = LossSearch(stand_ins, losses.targets, stand_ins.of, losses.after)
        for size in (1, 2):
            every = list(combinations(range(len(losses.targets)), size))
            broken = {s for s in every if breaks(cluster, losses.by, [losses.targets[n].name for n in s])}
            survived = set(filter(search._quick_check.survives, every))
            tried = {tuple(sorted(chosen)) for chosen in search._distinct_sets.of_size(size)}
            assert not survived & broken, seed
            assert not broken or safe_margin(search._capacity, losses.targets, stand_ins.of) < size, seed
            assert {s in broken for s in tried} == {s in broken for s in every}, seed
            passed, skipped = passed + len(survived), skipped + len(every) - len(tried)
    assert min(passed, skipped) > (seeds if make is running_cluster else 0)


def test_running_out_of_time_at_any_point_claims_nothing_false(monkeypatch):
    readings = count()
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(readings)))
    cut_short = 0
    for seed in range(FIRST, FIRST + COUNT // 40):
        by = sort_for(seed, running_cluster(seed)._snapshot)
        whole = pf.taints_to_break(running_cluster(seed), by=by, timeout=10**9)
        for timeout in (0, 20 + seed, 100 + 7 * seed):
            answer = pf.taints_to_break(running_cluster(seed), by=by, timeout=timeout)
            assert answer.verdict in (whole.verdict, "unknown"), seed
            assert answer.survives <= whole.survives, seed
            assert not answer.optimal or len(answer.lost) == len(whole.lost), seed
            cut_short += answer.verdict == "unknown"
    assert cut_short > COUNT // 80
