"""Verdicts that the real kube-scheduler gave earlier. These tests need none of its programs."""

import json

import pytest

import podfit as pf
from tests.support.agreement import RECORDED, fit_disagreements, formula_disagreements, read_cases
from tests.support.corner_clusters import CORNERS

TOPICS = ("devices", "nodes", "nominations", "partitions", "topology", "volumes")
COMPARISONS = (fit_disagreements, formula_disagreements)


def reference_cases(shared, topic):
    cases = read_cases(shared / "conformance" / f"{topic}.jsonl.gz")
    for case in cases:
        one = case.get("chosen")
        case["chosen"] = (
            [{"pod": one["pod"], "node": one["node"], "requests": [one["request"]]}] if one else []
        )
    return cases


@pytest.mark.parametrize("compare", COMPARISONS)
@pytest.mark.parametrize("topic", TOPICS)
def test_reference_verdicts(shared, topic, compare):
    assert [fault for case in reference_cases(shared, topic) for fault in compare(case)] == []


def test_the_topics_hold_every_reference_verdict(shared):
    assert sum(len(case["fits"]) for topic in TOPICS for case in reference_cases(shared, topic)) == 1924


@pytest.mark.parametrize("compare", COMPARISONS)
def test_own_verdicts(compare):
    assert [fault for case in read_cases(RECORDED) for fault in compare(case)] == []


def test_own_verdicts_have_both_outcomes_and_later_choices():
    cases = read_cases(RECORDED)
    fits = [bool(nodes) for case in cases for nodes in case["fits"].values()]
    chosen = [name.split("/")[1] for case in cases for one in case["chosen"] for name in one["requests"]]
    assert 0.4 < sum(fits) / len(fits) < 0.8
    assert min(chosen.count("choice0"), chosen.count("choice1")) >= 10


def test_the_record_has_todays_corner_clusters():
    recorded = {case["name"]: case["objects"] for case in read_cases(RECORDED)}
    assert [name for name, make in CORNERS.items() if recorded.get(name) != make()] == []


@pytest.mark.parametrize("compare", COMPARISONS)
def test_a_wrong_verdict_is_noticed(compare):
    case = read_cases(RECORDED)[-1]
    pod, nodes = next(iter(case["fits"].items()))
    case["fits"][pod] = sorted(set(nodes) ^ {"n0"})
    assert len(compare(case)) == 1


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_scenarios_place_the_most(shared, method):
    expected = json.loads((shared / "scenarios" / "expected.json").read_text())
    found = {}
    for name in expected:
        answer = pf.place(pf.load(shared / "scenarios" / name), method=method)
        found[name] = (len(answer.placements), len(answer.placements) + len(answer.unplaced), answer.optimal)
    assert found == {name: (e["most_placeable"], e["pending"], True) for name, e in expected.items()}
