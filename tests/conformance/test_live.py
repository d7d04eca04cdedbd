"""podfit against a running kube-scheduler, on seeds that the recorded verdicts do not use."""

import pytest

import podfit as pf
from tests.support.agreement import fit_disagreements, mixed_cluster, observe, replay_answer


@pytest.mark.parametrize("seed", range(9000, 9030))
def test_fit_gives_the_schedulers_nodes(control_plane, seed):
    assert fit_disagreements(observe(control_plane, seed, mixed_cluster(seed))) == []


@pytest.mark.parametrize(("method", "first"), [("auto", 9100), ("exact", 9200)])
def test_the_scheduler_follows_a_placement(control_plane, method, first):
    pods = devices = 0
    for seed in range(first, first + 20):
        objects = mixed_cluster(seed, pending=(5, 8))
        plan = pf.place(pf.from_objects(objects), method=method)
        assert replay_answer(control_plane, objects, plan) == [], f"seed {seed}"
        pods, devices = pods + len(plan.placements), devices + len(plan.devices)
    assert min(pods, devices) >= 20
