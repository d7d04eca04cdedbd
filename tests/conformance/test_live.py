"""podfit against a running kube-scheduler, on seeds that the recorded verdicts do not use."""

import pytest

import podfit as pf
from tests.support.agreement import fit_disagreements, replay_answer
from tests.support.random_clusters import ALL, DEVICES, TOPOLOGY, random_cluster
from tests.support.real_scheduler import verdicts

MIXES = {
    "any": ALL,
    "devices": DEVICES,
    "order": TOPOLOGY,
    "nominations": {"nominations", "spread", "anti-affinity"},
    "volumes": {"volumes"},
}


@pytest.mark.parametrize("seed", range(9000, 9010))
@pytest.mark.parametrize("mix", MIXES)
def test_fit_gives_the_schedulers_nodes(control_plane, mix, seed):
    objects = random_cluster(seed, features=MIXES[mix])
    assert fit_disagreements({"name": mix, "objects": objects, **verdicts(control_plane, objects)}) == []


@pytest.mark.parametrize("method", ["auto", "exact"])
@pytest.mark.parametrize("mix", MIXES)
def test_the_scheduler_follows_a_placement(control_plane, mix, method):
    placed, first = 0, 9100 if method == "auto" else 9200
    for seed in range(first, first + 6):
        objects = random_cluster(seed, features=MIXES[mix], pending=(5, 8))
        plan = pf.place(pf.from_objects(objects), method=method)
        assert replay_answer(control_plane, objects, plan) == [], f"seed {seed}"
        placed += len(plan.placements)
    assert placed >= 6
