"""Seeded small clusters in which waiting pods need room, and the naive twin of `make_room`."""

from functools import cache
from random import Random

import podfit as pf
from podfit.cluster.cluster import from_store, without_taints
from podfit.devices.gpus import gpus_held
from podfit.edits.displace import evict
from podfit.model.taints import is_lifecycle
from podfit.solve.explain.conflict import blocking_taints
from podfit.workloads.budgets import budgets
from podfit.workloads.resolve import resolve
from tests.support import brute_force, build, groups, workloads
from tests.support.build import HOST, ZONE
from tests.support.running_clusters import running, running_cluster

GPUS = "nvidia.com/gpu"


def crowded_cluster(seed):
    """A third mix every rule, a third have plugin GPUs under every kind of guard, and a third have MIG."""
    random = Random(seed)
    drafts = (_draft(seed, random) for _ in range(6))
    return next((each for each in drafts if pf.check(each).verdict == "infeasible"), None) or _draft(
        seed, random
    )


def _draft(seed, random):
    if seed % 3 == 0:
        return _with_a_large_pod(
            running_cluster(random.randrange(10**6), (2, 3), grouped=seed % 4 == 0), random
        )
    objects, waiting = (_plugin_gpus if seed % 3 == 1 else _partitions)(random)
    return running(pf.from_objects(objects), random).apply(*waiting)


def _with_a_large_pod(cluster, random):
    """One more pod waits for most of a node's cpu, and at most one of those that waited already."""
    snapshot = cluster._snapshot
    cpu = max(1, random.choice(snapshot.nodes).allocatable["cpu"] - random.choice([0, 500, 1000]))
    surplus = [pod.source for pod in snapshot.pending[random.choice([0, 0, 1]) :]]
    big = build.pod("big", f"{cpu}m", priority=random.choice([0, 10**6]), labels={"app": "big"})
    return from_store(snapshot.store.drop(surplus)).apply(big)


def _controlled(random, pod):
    roll = random.random()
    if roll < 0.07:
        pod = workloads.with_metadata(pod, annotations={"karpenter.sh/do-not-disrupt": "true"})
    return pod if roll > 0.95 else workloads.owned(pod, "ReplicaSet", f"{pod['metadata']['name']}-set")


def _rules(random, app):
    return random.choice(
        [
            *[{}] * 6,
            {"topologySpreadConstraints": [build.spread(app, ZONE)]},
            {
                "affinity": {
                    "podAntiAffinity": build.pod_term(random.choice("xy"), random.choice([HOST, ZONE]))
                }
            },
            {"affinity": {"podAffinity": build.pod_term(random.choice("xy"), ZONE)}},
            {"nodeSelector": {ZONE: "a"}},
        ]
    )


def _plugin_gpus(random):
    objects = [
        build.node(f"n{n}", 8, zone="aab"[n], extra={GPUS: random.choice([4, 4, 3])}) for n in range(3)
    ]
    if random.random() < 0.3:
        objects.append(build.node("spare", 8, zone="b", extra={GPUS: 2}, taints=["team=a:NoSchedule"]))
    if random.random() < 0.3:
        objects.append(workloads.budget("x", minAvailable=random.choice([1, 1, 2])))
    is_grouped = random.random() < 0.3
    for n in range(random.randint(3, 5)):
        app, gpus = random.choice("xy"), random.choice([0, 1, 1, 1, 2, 2, 3])
        spec = {"schedulingGroup": {"podGroupName": "old"}} if is_grouped and n < 2 else _rules(random, app)
        spec |= {"extra": {GPUS: gpus} if gpus else None, "priority": random.choice([0, 0, 5, 9])}
        objects.append(
            _controlled(random, build.pod(f"p{n}", random.choice([1, 2, 4]), labels={"app": app}, **spec))
        )
    objects += [groups.pod_group("old", 2, random.choice([None, ZONE]), restarts=True)] * is_grouped
    spec = {"priority": 5, "labels": {"app": (app := random.choice("xz"))}, **_rules(random, app)}
    spec |= {"preemptionPolicy": "Never"} if random.random() < 0.1 else {}
    if random.random() < 0.3:
        return objects, groups.gang("new", 2, 4, key=random.choice([None, ZONE]), extra={GPUS: 3}, **spec)
    return objects, [build.pod("new", random.choice([2, 6]), extra={GPUS: random.choice([3, 4, 4])}, **spec)]


def _partitions(random):
    """Cards of four slices, as devices of one, two and four slices that overlap."""
    objects = [build.device_class()]
    objects += [build.claim_template(f"g{n}", build.exactly("gpu", 1, f"{n}g")) for n in (1, 2, 4)]
    for node, cards in (("n0", random.choice([1, 2])), ("n1", 1)):
        objects += [build.node(node, 8), *mig_slices(node, cards)]
    for n in range(random.randint(3, 4)):
        size, priority = random.choice([1, 1, 1, 2]), random.choice([0, 9])
        objects.append(_controlled(random, build.pod(f"p{n}", templates=[f"g{size}"], priority=priority)))
    return objects, [build.pod("new", templates=[random.choice(["g4", "g4", "g2"])], priority=5)]


def mig_slices(node, cards):
    def counters(first, size):
        return {f"slice-{n}": {"value": "1"} for n in range(first, first + size)}

    devices = [
        build.device(
            f"card-{card}-{size}g-{first}",
            f"{size}g",
            consumesCounters=[{"counterSet": f"card-{card}", "counters": counters(first, size)}],
        )
        for size in (1, 2, 4)
        for first in (n for n in (0, 2, 1, 3) if not n % size)
        for card in range(cards)
    ]
    shared = [{"name": f"card-{card}", "counters": counters(0, 4)} for card in range(cards)]
    return [build.resource_slice(node, devices, sharedCounters=shared)]


def least_disruption(cluster, allow, cost):
    """Tries every set of pods and taints, the cheapest first. Gives the best's (GPUs, pods, taints), or None."""
    waiting = cluster._snapshot.pending
    return _cheapest(cluster, allow, cost, waiting) or _cheapest(
        cluster, allow, cost, waiting, last_resort=True
    )


def _cheapest(cluster, allow, cost, waiting, last_resort=False):
    snapshot = cluster._snapshot
    pods = [p for p in snapshot.pods.values() if p.state == "running" and p.owners and not p.is_daemon]
    pods = [p for p in pods if "karpenter.sh/do-not-disrupt" not in p.source.metadata.annotations]
    taints = [t for t in blocking_taints(snapshot) if "lift" in allow and not is_lifecycle(t)]

    def preemptors(pod):
        top = max(mate.profile.priority for mate in brute_force.with_restarts(snapshot, [pod]))
        eager = (
            each for each in waiting if "preempt" in allow and each.profile.spec.preemption_policy != "Never"
        )
        return tuple(each for each in eager if top < each.profile.priority)

    @cache
    def may_preempt(some):
        is_all = len(some) == len(waiting)
        return is_all or bool(last_resort and some and not search(some, is_below_all))

    def is_below_all(pod):
        return len(preemptors(pod)) == len(waiting)

    def after(evicted, lifted):
        opened = without_taints(cluster, lifted)._snapshot
        return resolve(evict(opened, [opened.pods[pod.name] for pod in evicted]))

    def is_needless(pod, evicted, lifted):
        if is_below_all(pod):
            return False
        spared = after(set(evicted) - set(brute_force.with_restarts(snapshot, [pod])), lifted)
        return brute_force.all_fit(spared, [spared.pods[each.name] for each in preemptors(pod)])

    def price(evicted, lifted):
        units = {frozenset(brute_force.with_restarts(snapshot, [pod])) for pod in evicted}
        return sum(gpus_held(snapshot, unit) for unit in units) * (cost == "gpus"), len(evicted), len(lifted)

    def search(starting, is_victim):
        choices = [
            (evicted, lifted)
            for evicted in brute_force.subsets([pod for pod in pods if "move" in allow or is_victim(pod)])
            if len(brute_force.with_restarts(snapshot, evicted)) == len(evicted)
            if all(sum(p.name in each.guarded for p in evicted) <= each.allowed for each in budgets(snapshot))
            for lifted in brute_force.subsets(taints)
        ]
        for evicted, lifted in sorted(choices, key=lambda choice: price(*choice)):
            moved = [pod for pod in evicted if not is_victim(pod) or is_needless(pod, evicted, lifted)]
            end = after(evicted, lifted)
            required = [end.pods[pod.name] for pod in (*starting, *moved)]
            optional = [end.pods[pod.name] for pod in evicted if "move" in allow]
            if ("move" in allow or not moved) and brute_force.all_fit(end, required, optional):
                return price(evicted, lifted)
        return None

    is_mixed = any(0 < len(preemptors(pod)) < len(waiting) for pod in pods)
    return search(waiting, lambda pod: may_preempt(preemptors(pod))) if is_mixed or not last_resort else None
