"""GPUs with every MIG placement as a partitionable device, and pods that are known to fit or known not to."""

import time
from collections import Counter
from random import Random

import podfit as pf
from tests.benchmarks.harness import apart, hard_objects, header, median_and_slowest, row
from tests.support import build

PROFILES = {
    "1g": (1, 1, range(7)),
    "2g": (2, 2, (0, 2, 4)),
    "3g": (3, 4, (0, 4)),
    "4g": (4, 4, (0,)),
    "7g": (7, 8, (0,)),
}
"""An A100's profiles: the compute slices, the memory slices, and the memory slices at which each may start."""
PLACEMENTS = [(profile, start) for profile, (*_, starts) in PROFILES.items() for start in starts]
CARDS, SEEDS = 8, 3


def counters(profile, start):
    compute, memory, _ = PROFILES[profile]
    return Counter({"compute": compute} | {f"memory{number}": 1 for number in range(start, start + memory)})


def can_share_a_card(placements):
    return sum((counters(*each) for each in placements), Counter()) <= counters("7g", 0)


def _values(amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def node(name, cards, zone=None):
    """`cards` has the placements that each card still offers."""
    sets = [{"name": f"card{number}", "counters": _values(counters("7g", 0))} for number in range(len(cards))]
    objects = [
        build.node(name, 128, zone=zone),
        build.resource_slice(name, [], slices=len(cards) + 1, sharedCounters=sets),
    ]
    for number, placements in enumerate(cards):
        devices = [
            build.device(
                f"card{number}-{profile}-{start}",
                profile,
                consumesCounters=[
                    {"counterSet": f"card{number}", "counters": _values(counters(profile, start))}
                ],
            )
            for profile, start in placements
        ]
        objects.append(build.resource_slice(name, devices, name=f"{name}-{number}", slices=len(cards) + 1))
    return objects


def workloads(replicas, *, spread=False):
    objects = [build.device_class()]
    for profile, count in replicas.items():
        objects.append(build.claim_template(f"mig-{profile}", build.exactly("mig", 1, profile)))
        spec = {"topologySpreadConstraints": [build.spread(f"m{profile}")]} if spread else {}
        objects.append(build.workload(f"m{profile}", count, templates=[f"mig-{profile}"], **spec))
    return objects


def filled(seed, nodes, *, share=0.9, in_use=0.0, zones=1):
    """Each card is divided at random, and that `share` of the slices become pods. Others may be `in_use` already.

    Several `zones` are copies of each other, and each workload must then spread over them.
    """
    random, objects, replicas = Random(seed), [], Counter()
    for number in range(0, nodes, zones):
        cards = []
        for _ in range(CARDS):
            chosen = []
            for placement in random.sample(PLACEMENTS, len(PLACEMENTS)):
                chosen += [placement] * can_share_a_card([*chosen, placement])
            used = [each for each in chosen if random.random() < in_use]
            replicas.update(each[0] for each in chosen if each not in used and random.random() < share)
            cards.append([each for each in PLACEMENTS if can_share_a_card([*used, each])])
        for zone in range(zones):
            objects += node(f"n{number + zone}", cards, f"z{zone}")
    return objects + workloads({profile: n * zones for profile, n in replicas.items()}, spread=zones > 1)


def overlapping(nodes):
    """Each card has lost its first slice. It then holds two 2g, or a 3g and one 2g, though all totals allow more."""
    card, cards = [each for each in PLACEMENTS if each[1]], nodes * CARDS
    objects = [each for number in range(nodes) for each in node(f"n{number}", [card] * CARDS)]
    return objects + workloads({"3g": cards // 2, "2g": cards * 3 // 2 + 1})


def validate(answer):
    """Raises unless each placed pod has one slice of its profile on its node, and no slices overlap."""
    homes, cards = dict(answer.placements.select("pod", "node").rows()), {}
    for pod, pool, device in answer.devices.select("pod", "pool", "device").rows():
        card, profile, start = device.split("-")
        assert homes.pop(pod) == pool
        assert pod.startswith(f"default/m{profile}")
        cards.setdefault((pool, card), []).append((profile, int(start)))
    assert not homes
    assert all(map(can_share_a_card, cards.values()))


def check(objects, seconds):
    cluster, started = pf.from_objects(objects), time.process_time()
    answer = pf.check(cluster, timeout=seconds)
    taken = time.process_time() - started
    validate(answer)
    return {"verdict": answer.verdict, "seconds": taken}


def section(shared):
    header("Cards", "Right verdicts", "Median CPU time", "Slowest")
    given = hard_objects(shared, "mig-32")
    for family, verdict, clusters in (
        ("32 nodes, with `mig-32`", "feasible", [given, *(filled(seed, 32) for seed in range(SEEDS))]),
        ("32 nodes, every card full", "feasible", [filled(seed, 32, share=1) for seed in range(SEEDS)]),
        (
            "The same, with 30% of the slices gone",
            "feasible",
            [filled(seed, 32, share=1, in_use=0.3) for seed in range(SEEDS)],
        ),
        (
            "32 nodes, every card full, with spread over 4 zones",
            "feasible",
            [filled(seed, 32, share=1, zones=4) for seed in range(SEEDS)],
        ),
        ("256 nodes", "feasible", [filled(seed, 256) for seed in range(SEEDS)]),
        ("32 nodes, one pod too many for the overlaps", "infeasible", [overlapping(32)]),
    ):
        results = [apart("mig.check", objects, 30) for objects in clusters]
        verdicts = Counter(result["verdict"] for result in results)
        assert verdicts.keys() <= {verdict, "unknown"}
        row(
            family,
            f"{verdicts[verdict]} of {len(results)}",
            *median_and_slowest(result["seconds"] for result in results),
        )
