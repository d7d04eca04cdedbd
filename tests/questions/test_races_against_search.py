import itertools
from collections import Counter
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.questions.races.checker import RaceChecker
from podfit.questions.races.pairs import Feasibility
from podfit.questions.races.terms import RACES, Design, Situation, Timing
from tests.support.race_facts import Facts
from tests.support.race_search import World, replay, shortest_races
from tests.support.random_clusters import random_cluster

EFFECTS = (None, "PreferNoSchedule", "NoSchedule", "NoExecute")
OPTIONS = list(itertools.product(EFFECTS, ("before", "after"), (False, True), (False, True)))[4:]
"""Every combination. With no taint, its timing is one case."""
# Cache lag, validation delay, write time, pre-bind time and restarts, on both sides of each threshold.
TIMINGS = [
    (1, 4, 1, None, 1),
    (1, 3, 1, 5, 0),
    (0, 3, 1, 1, 1),
    (None, 2, 0, 1, 0),
    (0, 1, 0, 0, 2),
    (0, 0, 0, None, 0),
]
PREBINDS = {"": None, "devices": "quick", "device conditions": "slow", "volumes": "slow"}
SITUATIONS = [
    Situation(*each)
    for each in itertools.product(
        ("", "devices", "volumes"),
        ("", "this pod", "another pod"),
        (frozenset(), frozenset(EFFECTS[1:])),
        (False, True),
    )
]


def checker_for(timing, bound=99):
    return RaceChecker(Timing(*(t and t * 1000 for t in timing[:4]), timing[4]), bound)


def design_for(options):
    effect, when, publishes, heeds = options
    return Design(effect, when == "before", publishes, heeds)


def facts_in(situation, effect):
    return {
        "prebind": PREBINDS[situation.prebind],
        "nominated": situation.nominee == "this pod",
        "other_nominee": situation.nominee == "another pod",
        "tolerates": effect in situation.tolerated,
        "room_elsewhere": situation.has_fallback and effect == "PreferNoSchedule",
    }


@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_every_choice_of_options_has_the_same_shortest_races(timing):
    """The first timing meets every situation, and the others a sample."""
    checker, random, lengths = checker_for(timing), Random(str(timing)), Counter()
    plain = [each for each in SITUATIONS if not (each.nominee or each.tolerated)]
    for options in OPTIONS:
        sample = random.sample(plain, 1) + random.sample(SITUATIONS, 1)
        for situation in SITUATIONS if timing == TIMINGS[0] else sample:
            world = World(*options, *timing, **facts_in(situation, options[0]))
            for race in RACES:
                run = checker.shortest(design_for(options), situation, race)
                assert (run and len(run)) == shortest_races(world).get(race), (world, race)
                lengths[run and len(run)] += 1
    assert len(lengths) > 3
    assert lengths[None]


@pytest.mark.parametrize("seed", range(8))
def test_the_least_racing_lag_is_the_threshold(seed):
    random = Random(seed)
    options = ("NoSchedule", random.choice(["before", "before", "after"]), True, random.random() < 0.7)
    situation = Situation(random.choice(list(PREBINDS)), "", frozenset(), False)
    timing = (None, random.randint(2, 4), random.randint(0, 1), 1, 0)
    checker = checker_for(timing)
    for race in RACES:
        least = checker.least_racing_lag(design_for(options), [situation], race)
        for lag in range(5):
            world = World(*options, lag, *timing[1:], **facts_in(situation, options[0]))
            assert (race in shortest_races(world)) == (lag * 1000 >= least)


def seeded(seed):
    random, objects = Random(seed), random_cluster(seed, nodes=(2, 4), pending=(1, 4))
    for each in objects:
        if each["kind"] == "Pod" and random.random() < 0.2:
            toleration = {"key": "karpenter.sh/disrupted", "operator": "Exists"}
            toleration |= random.choice([{}, *({"effect": effect} for effect in EFFECTS[1:])])
            each["spec"].setdefault("tolerations", []).append(toleration)
        if each["kind"] == "Pod":
            each["metadata"].pop("deletionTimestamp", None)
    return pf.from_objects(objects)


def situations_in(cluster):
    snapshot = cluster._snapshot
    everywhere = np.ones(len(snapshot.nodes), dtype=bool)
    return {
        (pod.name, snapshot.nodes[node].name): pairs.situation
        for pairs in Feasibility(snapshot, snapshot.pending).pairs(everywhere, "karpenter.sh/disrupted", "")
        for pod in pairs.pods
        for node in np.flatnonzero(pairs.nodes)
    }


def test_grouped_pairs_are_those_of_the_plain_tests():
    seen = Counter()
    for seed in range(150):
        cluster, effect = seeded(seed), EFFECTS[seed % 4]
        facts, situations = Facts(cluster), situations_in(cluster)
        expected = facts.pairs(effect)
        assert situations.keys() == expected.keys(), seed
        for pair, situation in situations.items():
            found = facts_in(situation, effect)
            del found["room_elsewhere"]
            expected[pair]["other_nominee"] &= not found["nominated"]
            assert found == expected[pair], (seed, pair)
            has_room = facts.always_has_room_elsewhere(*pair)
            assert has_room or not situation.has_fallback, (seed, pair)
            seen.update([situation.prebind, situation.nominee, (has_room, situation.has_fallback)])
    assert all(seen[each] for each in ("volumes", "devices", "this pod", "another pod", (False, False)))
    assert seen[True, True] > seen[True, False]


@pytest.mark.parametrize("number", range(len(OPTIONS)))
def test_answers_about_seeded_clusters(number):
    options, timing = OPTIONS[number], TIMINGS[0 if number % 2 else number % 3]
    cluster = next(each for each in map(seeded, itertools.count(number * 20)) if situations_in(each))
    bound = 6 if number % 5 == 0 else 99
    # Room elsewhere is an assumption, which the test above holds against brute force.
    refuges = {
        pair: facts_in(each, options[0])["room_elsewhere"] for pair, each in situations_in(cluster).items()
    }
    worlds = {
        pair: World(*options, *timing, **facts, room_elsewhere=refuges[pair])
        for pair, facts in Facts(cluster).pairs(options[0]).items()
    }
    lengths = {}
    for (pod, _), world in worlds.items():
        for race, length in shortest_races(world).items():
            if length <= bound:
                lengths.setdefault((pod, race), []).append(length)

    answer = pf.races(cluster, bound=bound, **dict(zip(World._fields, (*options, *timing), strict=False)))

    assert answer.verdict == ("race" if lengths else "safe")
    assert answer.trace.height == min(map(min, lengths.values()), default=0)
    found = {(pod, race): (steps, nodes) for pod, race, steps, nodes, _ in answer.at_risk.rows()}
    assert found == {key: (min(each), len(each)) for key, each in lengths.items()}
    assert set(answer.traces["race"]) == {race for _, race in lengths}
    for (race, pod, node), trace in answer.traces.group_by("race", "pod", "node"):
        assert race in replay(worlds[pod, node], trace.select("action", "seconds").rows())
    for row in answer.remedies.filter(taint_effect="NoSchedule", taint_when="before").iter_rows(named=True):
        other = {name: row[name] for name in World._fields[:4]}
        alike = (
            World(*other.values(), *timing, **facts) for facts in Facts(cluster).pairs("NoSchedule").values()
        )
        is_open = any(shortest_races(world).get(row["race"], 100) <= bound for world in alike)
        assert row["verdict"] == ("race" if is_open else "safe")


def test_replay_refuses_what_cannot_happen():
    world = World("NoSchedule", "after", True, False, 2, 15, 1, 600, 0)
    moves = [("observe", 0), ("validate", 15), ("taint", 15), ("choose", 17), ("bind", 18), ("drain", 18)]
    assert replay(world, moves) == {"late choice"}
    assert not replay(world._replace(cache_lag=1), moves)
    assert not replay(world._replace(validation_delay=16), moves)
    assert not replay(world._replace(write_time=0), moves)
    assert not replay(world, moves[:-1])
