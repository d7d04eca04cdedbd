import pytest

import podfit as pf
from podfit.workloads.budgets import budgets
from tests.support import build
from tests.support.workloads import budget, deployed


def budget_of(limit):
    """Over five replicas: three ready, one not ready and one pending."""
    objects = deployed("web", ["a", "a", "a", "a", None])
    objects[2]["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    (found,) = budgets(
        pf.from_objects([build.node("a"), build.pod("other", on="a"), limit, *objects])._snapshot
    )
    return found


@pytest.mark.parametrize(
    ("spec", "allowed", "guarded"),
    [
        ({"minAvailable": 1}, 2, 3),
        ({"minAvailable": "30%"}, 1, 3),
        ({"maxUnavailable": 2}, 0, 3),
        ({"maxUnavailable": "50%"}, 1, 3),
        ({"minAvailable": 4}, 0, 4),
        ({"minAvailable": 4, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, 0, 3),
    ],
)
def test_what_a_budget_allows(spec, allowed, guarded):
    found = budget_of(budget("web", **spec))
    assert (found.allowed, len(found.guarded), len(found.pods)) == (allowed, guarded, 5)


@pytest.mark.parametrize(("expected", "allowed"), [(5, 0), (0, 2)])
def test_a_status_counts_once_the_controller_has_filled_it_in(expected, allowed):
    status = {"disruptionsAllowed": 0, "expectedPods": expected}
    assert budget_of(budget("web", minAvailable=1) | {"status": status}).allowed == allowed


@pytest.mark.parametrize(
    ("spec", "when_ready", "rounds"),
    [({"minAvailable": 2}, 3, 3), ({"maxUnavailable": 2}, 2, 2), ({"minAvailable": "100%"}, 0, None)],
)
def test_whether_a_budget_slows_or_blocks(spec, when_ready, rounds):
    found = budget_of(budget("web", **spec))
    pods = pf.from_objects([build.node("a"), *deployed("web", "aaaaa")])._snapshot.pods.values()
    assert (found.allowed_when_ready, found.rounds(pods)) == (when_ready, rounds)


def test_ownerless_pods_do_not_give_their_share_back():
    pods = [build.pod(name, on="a", labels={"app": "web"}) for name in "xyz"]
    snapshot = pf.from_objects([build.node("a"), *pods, budget("web", minAvailable=2)])._snapshot
    (found,), everyone = budgets(snapshot), list(snapshot.pods.values())
    assert [found.rounds(everyone[:n]) for n in range(3)] == [0, 1, None]


def test_a_changed_budget_leaves_its_old_status_behind():
    old = budget("web", minAvailable=2) | {"status": {"disruptionsAllowed": 0, "expectedPods": 2}}
    cluster = pf.from_objects([build.node("a"), *deployed("web", "aa"), old])
    edits = (cluster.apply(budget("web", minAvailable=n)) for n in (2, 1))
    assert [budgets(each._snapshot)[0].allowed for each in edits] == [0, 1]
