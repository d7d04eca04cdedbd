"""The questions that displace pods, on clusters in which no two nodes are alike. Each result is validated apart."""

from functools import partialmethod
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.questions.consolidate import wording
from podfit.questions.consolidate.question import _goal, _space
from podfit.solve.displacement.assignment import Assignment
from podfit.solve.optimize.driver import Optimizer
from tests.benchmarks import displacing
from tests.benchmarks.uneven import uneven


@pytest.mark.parametrize("workload", ["w1", "w2", "w3"], ids=["keeps apart", "spreads", "plain"])
def test_headroom_packs_the_displaced_pods_as_well_as_its_bound(workload):
    result = displacing.headroom(60, 4, workload, drained=2, seconds=30)
    assert result["found"] == result["bound"] > 0


def test_the_first_round_of_consolidate_keeps_the_spread_and_meets_its_bound(monkeypatch):
    monkeypatch.setattr(Optimizer, "solve", partialmethod(Optimizer.solve, rounds=1))
    monkeypatch.setattr(wording, "_WORK_TO_EXPLAIN", 0)
    result = displacing.consolidate(100, 4, 300)
    assert result["found"] == result["bound"] > 20


def test_whatever_an_assignment_has_undone_the_oracle_takes_its_hint_as_it_is():
    snapshot = pf.from_objects(uneven(24, full=0.7, shapes=13))._snapshot
    space = _space(snapshot, [], _goal(snapshot, {}, None, None)[0])
    assignment, random, outcomes = Assignment(space.guide), Random(0), set()
    for _ in range(30):
        node, before, free = random.randrange(24), assignment.checkpoint(), assignment.free.copy()
        if assignment.closed[node]:
            assignment.reopen([node])
            if not (has_changed := assignment.settle(20)):
                assignment.restore(before)
        else:
            has_changed = assignment.try_closing([node], 20)
        outcomes.add(has_changed)
        assert has_changed or np.array_equal(free, assignment.free)
        found = space.verify(space.goal.kept(assignment.closed), 0, assignment.hint).result
        assert (found.verdict, found.nodes) == ("feasible", assignment.hint)
    assert outcomes == {True, False}
