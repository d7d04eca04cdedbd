"""`make_room` equals its naive twin. `make room-twins` runs many more seeds."""

import os

import pytest

import podfit as pf
from podfit.questions.make_room import edit_space, relaxation
from tests.support.crowded_clusters import crowded_cluster, least_disruption

FIRST, SEEDS = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "42"))
ALLOWED = (
    *(["move"], ["preempt"], ["move", "lift"], ["move", "preempt"]),
    *(["preempt", "lift"], ["move", "preempt", "lift"], ["lift"]),
)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS))
def test_the_least_disruption_is_that_of_brute_force(seed, monkeypatch):
    cluster, allow, cost = crowded_cluster(seed), ALLOWED[seed % 7], ["gpus", "pods"][seed // 7 % 2]
    if seed % 5 == 0:
        # As on a large cluster: successors are tracked lazily, and the heuristics run before the exact master.
        monkeypatch.setattr(relaxation, "_CELLS_AT_FIRST", 0)
        monkeypatch.setattr(edit_space, "_SMALL", 1)
    answer, best = (
        pf.make_room(cluster, allow=allow, cost=cost, timeout=120),
        least_disruption(cluster, allow, cost),
    )
    if best is None:
        assert (answer.verdict, answer.cost, answer.commands) == ("infeasible", None, [])
        return
    assert (answer.verdict, answer.optimal, answer.lower_bound) == ("feasible", True, answer.cost)
    assert (answer.cost, len(answer.moves), len(answer.taints)) == (best[cost == "pods"], *best[1:])
    assert "preempt" in allow or not answer.moves["node"].null_count()
    waiting = {pod.name for pod in cluster.bind(answer)._snapshot.pending}
    assert waiting == set(answer.moves.filter(answer.moves["node"].is_null())["pod"])
