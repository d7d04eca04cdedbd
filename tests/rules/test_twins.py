"""The plain tests against naive versions of themselves, on seeded clusters."""

from random import Random

import pytest

import podfit as pf
from podfit.rules.filters import Filters
from podfit.rules.state import State
from tests.support import brute_force
from tests.support import build as b
from tests.support.corner_clusters import mounting, volume, volume_claim, waiting_class
from tests.support.generator.draft import nodes_where
from tests.support.random_clusters import ALL, DEVICES, random_cluster


@pytest.mark.parametrize("features", [ALL, DEVICES], ids=["any", "devices"])
def test_a_node_admits_a_pod_exactly_when_it_has_no_obstacle_and_some_allocation(features):
    admitted = []
    for seed in range(40):
        snapshot = pf.from_objects(random_cluster(seed, features=features, release="newest"))._snapshot
        filters, state = snapshot.derive(Filters), State(snapshot)
        for pod in snapshot.pending:
            for node in snapshot.nodes:
                step = filters.admit(pod, node, state)
                possible = brute_force.steps_onto(filters, pod, node, state)
                assert (step in possible) if step else not possible, seed
                assert bool(filters.obstacles(pod, node, state)) == (step is None), seed
                admitted.append(step is not None)
            if step := filters.first_step(pod, state):
                state.take(step)
    assert 0.1 < sum(admitted) / len(admitted) < 0.9


def smallest_fit(disks, sizes):
    """The disks that are left once each claim has taken the smallest that will do, or None."""
    left = sorted(disks)
    for size in sorted(sizes):
        if (disk := next((disk for disk in left if disk >= size), None)) is None:
            return None
        left.remove(disk)
    return left


def test_existing_volumes_last_as_long_as_with_the_schedulers_smallest_fit():
    for seed in range(60):
        random = Random(seed)
        disks = {zone: random.choices([1, 2, 3], k=random.randint(0, 4)) for zone in "xy"}
        pods = [random.choices([1, 2, 3], k=random.randint(1, 2)) for _ in range(5)]
        objects = [waiting_class(), b.node("a", zone="x"), b.node("b", zone="x"), b.node("c", zone="y")]
        for zone, sizes in disks.items():
            objects += [volume(f"{zone}{n}", gib, nodes_where(b.ZONE, zone)) for n, gib in enumerate(sizes)]
        for number, sizes in enumerate(pods):
            claims = {f"p{number}-{n}": gib for n, gib in enumerate(sizes)}
            objects += [*map(volume_claim, claims, claims.values()), mounting(f"p{number}", *claims)]
        snapshot = pf.from_objects(objects)._snapshot
        filters, state = snapshot.derive(Filters), State(snapshot)
        for number, sizes in enumerate(pods):
            node = random.choice(snapshot.nodes)
            step = filters.admit(snapshot.pods[f"default/p{number}"], node, state)
            left = smallest_fit(disks[node.labels[b.ZONE]], sizes)
            assert (step is None) == (left is None), seed
            if step:
                state.take(step)
                disks[node.labels[b.ZONE]] = left
