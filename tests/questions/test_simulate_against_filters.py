"""The simulation's shortcuts against the plain tests, asked node by node."""

from collections import Counter
from random import Random

import pytest

import podfit as pf
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.scheduler.filtering import NodeFilter
from podfit.scheduler.scoring.dynamic_resources import rank_score
from tests.support import build as b
from tests.support.random_clusters import ALL, DEVICES, TOPOLOGY, random_cluster
from tests.support.random_profiles import cluster_with_profiles

MIXES = {"any": ALL, "devices": DEVICES, "order": TOPOLOGY | {"nominations"}, "volumes": {"volumes", "ports"}}


def cluster_of(seed, mix):
    if mix == "profiles":
        return pf.from_objects(cluster_with_profiles(seed, pending=(5, 8), release="newest"))
    return pf.from_objects(random_cluster(seed, features=MIXES[mix], pending=(5, 8), release="newest"))


@pytest.mark.parametrize("mix", [*MIXES, "profiles"])
def test_the_node_filter_passes_the_nodes_that_the_filters_pass(mix):
    verdicts = Counter()
    for seed in range(60):
        snapshot, random = cluster_of(seed, mix)._snapshot, Random(seed)
        state, filters, waiting = State(snapshot), snapshot.derive(Filters), list(snapshot.pending)
        node_filter = NodeFilter(state)
        while waiting:
            for pod in waiting:
                steps = list(filter(None, (filters.admit(pod, node, state) for node in snapshot.nodes)))
                expected = [(step.node.index, rank_score(pod, step.picks)) for step in steps]
                assert list(zip(*node_filter.feasible(pod), strict=True)) == expected, (seed, pod.name)
                verdicts[bool(steps)] += 1
            waiting.pop()
            if steps:
                state.take(random.choice(steps))
    assert min(verdicts[True], verdicts[False]) > 200


def test_stranding_is_reported_exactly_where_check_does_better_and_the_way_out_works():
    ways_out = 0
    for mix in MIXES:
        for seed in range(20):
            cluster = cluster_of(seed, mix)
            answer, best = pf.simulate(cluster, preemption=False), pf.place(cluster)
            placed, most = (priorities(cluster, each) for each in (answer, best))
            assert placed <= most, (mix, seed)
            assert bool(answer.avoidable) == (placed < most), (mix, seed)
            if answer.way_out and answer.way_out.is_enough:
                order, choices = answer.way_out.order, answer.way_out.choices
                again = pf.simulate(cluster, preemption=False, order=order, choices=choices)
                assert priorities(cluster, again) == most, (mix, seed)
                ways_out += 1
    assert ways_out >= 8


def priorities(cluster, answer):
    pods = cluster._snapshot.pods
    return sorted((pods[name].profile.priority for name in answer.placements["pod"]), reverse=True)


def test_after_preemptions_the_nodes_hold_their_pods_and_no_pod_that_is_left_could_preempt():
    preempted = 0
    for seed in range(60):
        random = Random(seed)
        rooms = {f"n{number}": random.randint(3, 6) for number in range(3)}
        sizes = {f"p{number}": (random.randint(1, 3), random.randint(0, 3)) for number in range(12)}
        homes = {f"p{number}": f"n{number}" for number in range(3)}
        pods = [b.pod(name, cpu, on=homes.get(name), priority=rank) for name, (cpu, rank) in sizes.items()]
        order = [f"default/{name}" for name in random.sample(sorted(sizes.keys() - homes.keys()), 5)]
        answer = pf.simulate(pf.from_objects([*map(b.node, rooms, rooms.values()), *pods]), order=order)
        homes = {name: node for name, node in homes.items() if f"default/{name}" not in answer.preempted}
        homes |= {pod.removeprefix("default/"): node for pod, node in answer.placements["pod", "node"].rows()}
        for node, room in rooms.items():
            there = [sizes[name] for name, home in homes.items() if home == node]
            assert sum(cpu for cpu, _ in there) <= room, seed
            for name in set(answer.unplaced) - set(answer.preempted):
                needed, own = sizes[name.removeprefix("default/")]
                assert needed + sum(cpu for cpu, rank in there if rank >= own) > room, (seed, name)
        preempted += len(answer.preempted)
    assert preempted > 100
