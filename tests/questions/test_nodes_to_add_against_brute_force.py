"""`nodes_to_add` against trying every purchase, in order of cost, on seeded small clusters that mix the rules."""

import os
from fractions import Fraction
from itertools import chain, combinations_with_replacement
from random import Random

import polars as pl
import pytest
from msgspec.structs import replace

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.questions.nodes_to_add.offers import offers_of
from podfit.read.tables.catalog import read_catalog
from podfit.views.nodes.pools import zone_of
from podfit.workloads.resolve import resolve
from podfit.workloads.templates import target_node
from tests.support import brute_force, build
from tests.support.build import HOST, ZONE
from tests.support.groups import with_random_groups
from tests.support.random_clusters import random_cluster

FIRST = int(os.environ.get("PODFIT_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PODFIT_SEEDS", "10")))
MOST_NODES = 3


def crowded_cluster(random):
    """Two zones, a DaemonSet, a running workload, and pending ones that spread, repel or attract."""
    objects = [build.node(f"n-{zone}", cpu=random.choice([2, 3]), zone=zone) for zone in "ab"]
    objects += [build.workload("agent", cpu="500m", kind="DaemonSet")] * (random.random() < 0.3)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "old", "uid": "u", "controller": True}
    running = build.pod("old-0", on="n-a", labels={"app": "old"})
    running["metadata"]["ownerReferences"] = [owner]
    for name, replicas in (("x", 2), ("y", 1)):
        key, other = random.choice([HOST, ZONE]), random.choice([name, name, "x", "old"])
        rule = random.choice(
            [
                {},
                {"topologySpreadConstraints": [build.spread(name, key)]},
                {"affinity": {"podAntiAffinity": build.pod_term(other, key)}},
                {"affinity": {"podAffinity": build.pod_term(other, key)}},
            ]
        )
        objects.append(build.workload(name, replicas, cpu=random.choice([1, 2, 3]), **rule))
    prices = [random.choice([0.1, 0.2, 0.3]), random.choice([0.3, 0.35, 0.7])]
    return [*objects, running], pl.DataFrame({"name": ["small", "large"], "cpu": [3, 6], "price": prices})


def all_fit(cluster, survive):
    nodes = cluster._snapshot.nodes
    zones = {zone_of(node) for node in nodes} - {""} if survive else ()
    losses = (cluster.remove_nodes([node.name for node in nodes if zone_of(node) == zone]) for zone in zones)
    snapshots = (with_daemons_bound(each._snapshot) for each in chain([cluster], losses))
    return all(brute_force.all_fit(each, each.pending) for each in snapshots)


def with_daemons_bound(snapshot):
    """They always fit here, and trying them in every order would take most of the time."""
    pods = (pod.source for pod in snapshot.pending if pod.is_daemon)
    return resolve(
        snapshot.store.put(replace(p, spec=replace(p.spec, node_name=target_node(p.spec))) for p in pods)
    )


def cheapest(cluster, catalog, survive, below):
    """The least cost of up to MOST_NODES nodes that are enough, if it is below this."""
    snapshot = cluster._snapshot
    offers = offers_of(snapshot, None if catalog is None else read_catalog(catalog, None)[0])
    purchases = (
        each for size in range(MOST_NODES + 1) for each in combinations_with_replacement(offers, size)
    )
    for cost, bought in sorted(
        ((sum(o.price for o in each), each) for each in purchases), key=lambda e: e[0]
    ):
        objects = [obj for n, offer in enumerate(bought) for obj in offer.objects(snapshot, [f"bought-{n}"])]
        if cost < below and all_fit(from_store(snapshot.store.put(objects)), survive):
            return cost
    return None


def compare(cluster, catalog, survive, below=100):
    answer = pf.nodes_to_add(cluster, catalog, survive=survive, timeout=60)
    if answer.verdict == "infeasible":
        assert cheapest(cluster, catalog, survive, below) is None
        return
    assert (answer.verdict, answer.optimal, answer.lower_bound) == ("feasible", True, answer.cost)
    assert all_fit(answer.cluster, survive)
    assert answer.baseline_cost is None or answer.cost <= answer.baseline_cost
    assert cheapest(cluster, catalog, survive, Fraction(str(answer.cost))) is None


@pytest.mark.parametrize("survive", [None, "zone"])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_cheaper_nodes_of_a_catalog_are_enough(seed, survive):
    objects, catalog = crowded_cluster(Random(seed))
    compare(pf.from_objects(objects), catalog, survive)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fewer_of_the_cluster_s_own_nodes_are_enough(seed):
    objects = random_cluster(seed, nodes=(2, 2), pending=(2, 3), release="newest")
    objects = with_random_groups(objects, seed) if seed % 3 == 0 else objects
    compare(pf.from_objects(objects), None, None, below=3)
