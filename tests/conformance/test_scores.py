"""`simulate` against kube-scheduler's own scores and victims: as recorded, and live on other seeds."""

from collections import Counter

import pytest

from tests.support import real_choices as real
from tests.support.agreement import read_cases


def compared(compare, cases):
    results = [compare(case) for case in cases]
    return sum((counts for counts, _ in results), Counter()), [f for _, faults in results for f in faults]


@pytest.fixture(scope="module")
def scored():
    return read_cases(real.RECORDED_SCORES)


@pytest.fixture(scope="module")
def full():
    return read_cases(real.RECORDED_VICTIMS)


def test_recorded_scores(scored):
    counts, faults = compared(real.compare_scores, scored)
    assert faults == []
    assert counts["on a top node"] == counts["scored pods"] >= 500


def test_recorded_victims(full):
    counts, faults = compared(real.compare_victims, full)
    assert faults == []
    assert 100 <= counts["with a preemption"] < counts["full clusters"]


def test_every_plugin_of_that_release_tells_nodes_apart_in_the_record(scored):
    turns = [turn["scores"].values() for case in scored for turn in case["turns"]]
    for plugin in real.COLUMNS.keys() - {"DynamicResources"}:
        assert sum(len({scores.get(plugin) for scores in turn}) > 1 for turn in turns) >= 100, plugin


def test_a_wrong_score_and_a_wrong_victim_are_noticed():
    case = read_cases(real.RECORDED_SCORES)[0]
    scores = next(turn["scores"] for turn in case["turns"] if turn["scores"])
    min(scores.values(), key=lambda each: sum(each.values()))["NodeResourcesFit"] += 1000
    counts, faults = real.compare_scores(case)
    assert (len(faults), counts["scored pods"] - counts["on a top node"]) == (1, 1)
    case = next(case for case in read_cases(real.RECORDED_VICTIMS) if case["victims"])
    assert len(real.compare_victims(case | {"victims": case["victims"][1:]})[1]) == 1


def test_live_scores(control_plane):
    cases = [real.observe_scores(control_plane, seed) for seed in (9000, 9003)]
    counts, faults = compared(real.compare_scores, cases)
    assert faults == []
    assert counts["on a top node"] == counts["scored pods"] >= 15


def test_live_victims(control_plane):
    counts, faults = compared(real.compare_victims, real.observe_victims(control_plane, range(9000, 9008)))
    assert faults == []
    assert counts["with a preemption"] >= 3
