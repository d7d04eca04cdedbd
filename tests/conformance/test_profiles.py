"""Seeded scheduler configurations against a running kube-scheduler."""

import pytest

from tests.support.agreement import fit_disagreements, observe
from tests.support.random_profiles import cluster_with_profiles
from tests.support.real_choices import compare_scores, observe_scores


@pytest.mark.parametrize("seed", range(9000, 9003))
def test_each_profile_passes_the_schedulers_nodes(control_plane, seed):
    case = observe(control_plane, seed, cluster_with_profiles(seed, pending=(6, 8)))
    assert fit_disagreements(case) == []


def test_each_profile_gives_the_schedulers_scores(control_plane):
    counts, faults = compare_scores(observe_scores(control_plane, 9000, with_profiles=True))
    assert faults == []
    assert counts["on a top node"] == counts["scored pods"] >= 5
