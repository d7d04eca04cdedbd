"""A state's tallies against sums taken afresh, whenever they are first asked for."""

from random import Random

import pytest

import podfit as pf
from podfit.model import api
from podfit.model.profile import PodQuery
from podfit.rules.census import Census
from podfit.rules.pod_topology_spread import PodTopologySpread
from podfit.rules.state import State
from tests.support.build import node, pod

SELECTORS = (
    (),
    (api.Requirement("app", "In", ("a",)),),
    (api.Requirement("app", "In", ("a", "b", "a")),),
    (api.Requirement("app", "NotIn", ("a",)),),
    (api.Requirement("app", "Exists"), api.Requirement("tier", "In", ("a",))),
)


@pytest.mark.parametrize("seed", range(10))
def test_a_tally_has_every_shift_before_and_after_it_is_made(seed):
    random = Random(seed)
    labels = [
        {key: random.choice("abc") for key in ("app", "tier") if random.random() < 0.8} for _ in range(12)
    ]
    pods = [pod(f"p{n}", on=random.choice([None, "n0", "n1"]), labels=own) for n, own in enumerate(labels)]
    snapshot = pf.from_objects([*(node(f"n{n}") for n in range(3)), *pods])._snapshot
    census, state, shifts = snapshot.derive(Census), State(snapshot), []
    queries = [PodQuery(selector, frozenset(["default"]), None) for selector in SELECTORS]
    measures = [census.every_pod, *(census.matching("some", [query]) for query in queries)]
    measures += map(snapshot.derive(PodTopologySpread).peers, queries)
    for _ in range(60):
        shifted, index = random.choice(list(snapshot.pods.values())), random.randrange(3)
        shifts.append((shifted, index, random.choice((1, -1, 3)), random.random() < 0.2))
        state.shift(*shifts[-1][:3], is_nominee=shifts[-1][3])
        measure = random.choice(measures)
        expected = measure.resident.copy()
        for each, at, count, is_nominee in shifts:
            expected[at] += count * (measure.weigh_nominee if is_nominee else measure.weigh)(each)
        assert state.tally(measure, census.each_node).counts.tolist() == expected.tolist()
