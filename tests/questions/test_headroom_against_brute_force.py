from collections import Counter

import podfit as pf
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from tests.support.brute_force import steps_onto
from tests.support.capacity import SEEDS, small_cluster, with_workload

MORE_THAN_FIT = 7


def most_replicas(snapshot, replicas, kept, aside):
    """Every order, node and set of devices. The replicas come in the order of their names."""
    filters, state, seen, counts = snapshot.derive(Filters), State(snapshot), set(), set()

    def explore():
        key = Counter(
            (pod in replicas or pod, node, frozenset(pick[1:] for pick in picks))
            for pod, node, picks in state.steps
        )
        if (key := frozenset(key.items())) in seen:
            return
        seen.add(key)
        placed = {step.pod for step in state.steps if step.node}
        if placed.issuperset(kept):
            counts.add(len(placed.intersection(replicas)))
        for pod in [p for p in (*kept, *aside) if p not in placed] + [p for p in replicas if p not in placed][
            :1
        ]:
            steps = [step for node in snapshot.nodes for step in steps_onto(filters, pod, node, state)]
            if not steps and any(pod in nominees for nominees in state.nominees.values()):
                steps = [Step(pod, None)]
            for step in steps:
                state.take(step)
                explore()
                state.undo()

    explore()
    return max(counts)


def test_the_count_is_the_most_of_all_placements():
    counts = Counter()
    for seed in SEEDS:
        objects, name = with_workload(seed, small_cluster(seed), 0, ["2", "2", "1500m", "3"])
        answer = pf.headroom(cluster := pf.from_objects(objects), name)
        snapshot = cluster.scale(name, MORE_THAN_FIT)._snapshot
        replicas = [pod for pod in snapshot.pending if pod.workload]
        aside = [snapshot.pods[each] for each in answer.set_aside]
        kept = [pod for pod in snapshot.pending if pod not in (*replicas, *aside)]
        most = most_replicas(snapshot, replicas, kept, aside)
        assert (answer.count, answer.upper_bound, answer.optimal) == (most, most, True), seed
        assert answer.nodes["replicas"].sum() == most, seed
        assert answer.limit, seed
        assert "would be room" not in answer.limit, seed
        counts[min(most, 3)] += 1
    assert min(counts[most] for most in range(4)) > len(SEEDS) / 20
