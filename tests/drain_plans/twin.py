"""The naive twin of `drain_plan`: every sequence of waves, with every placement of each wave's pods."""

from collections import Counter
from functools import cache
from random import Random

import podfit as pf
from podfit.asking.staying import node_stays
from podfit.edits.binding import bound
from podfit.edits.draining import drained
from podfit.model import api
from podfit.workloads.budgets import eviction_refusal
from podfit.workloads.resolve import resolve
from tests.support import brute_force, build, groups, workloads
from tests.support.running_clusters import grouped_cluster, running, running_cluster

PINS = ("do-not-disrupt", "ownerless pod", "disruption budget", "successor refused")


def case_for(seed):
    """A cluster, the nodes to service, and the options."""
    random = Random(seed)
    cluster = (running_cluster, grouped_cluster, crowded_cluster)[seed % 3](seed // 3)
    names = cluster.nodes["node"].to_list()
    nodes = names if random.random() < 0.7 else random.sample(names, len(names) - 1)
    return cluster, nodes, {"max_nodes": random.choice([None, None, None, 1, 2])}


def crowded_cluster(seed, nodes=4):
    """Pods of uneven sizes on nearly full nodes, so that where one wave puts them decides what the next can do."""
    random = Random(seed)
    objects = [build.node(f"n{n}", random.choice([4, 5, 6]), zone="ab"[n % 2]) for n in range(nodes)]
    rules = [
        {},
        {},
        {"affinity": {"podAntiAffinity": build.pod_term("web")}},
        {"topologySpreadConstraints": [build.spread("web")]},
    ]
    pods = [build.pod(f"web-{n}", 1, labels={"app": "web"}, **rules[seed % 4]) for n in range(2)]
    pods += [build.pod(f"job-{n}", random.choice([2, 3, 3, 4])) for n in range(random.choice([2, nodes - 1]))]
    if random.random() < 0.4:
        objects.append(groups.pod_group("pair", 2, restarts=True))
        pods[2:4] = [workloads.with_spec(pod, schedulingGroup={"podGroupName": "pair"}) for pod in pods[2:4]]
    objects += [workloads.owned(pod, "ReplicaSet", pod["metadata"]["name"][:3]) for pod in pods]
    objects += [workloads.budget("web", minAvailable=random.choice([1, 1, 1, 2]))] * (random.random() < 0.5)
    return running(pf.from_objects(objects), random)


def entangled_cluster(seed, nodes=4):
    """Pods that count each other, put anywhere, so that some break their own rules to begin with."""
    random = Random(seed)
    objects = [
        build.node(f"n{n}", 3, zone=random.choice("abc"), unschedulable=random.random() < 0.1)
        for n in range(nodes)
    ]
    key, apps = random.choice([build.ZONE, build.ZONE, build.HOST]), ["web", "web", "web", "db"]
    policy = random.choice(["Ignore", "Ignore", "Ignore", "Honor"])
    spread = build.spread("web", key, random.choice([1, 1, 2]), nodeTaintsPolicy=policy)
    rules = [
        {"topologySpreadConstraints": [spread]},
        {"topologySpreadConstraints": [spread]},
        {"affinity": {"podAntiAffinity": build.pod_term("web", key)}},
        {"affinity": {"podAffinity": build.pod_term(random.choice(apps[2:]), key)}},
    ][seed % 4]
    db = random.choice([{}, {}, {"affinity": {"podAffinity": build.pod_term("web", key)}}])
    for number, app in enumerate(random.sample(apps, 3)):
        own = (rules if random.random() < 0.9 else {}) if app == "web" else db
        pod = build.pod(f"{app}-{number}", on=f"n{random.randrange(nodes)}", labels={"app": app}, **own)
        objects.append(workloads.owned(pod, "ReplicaSet", app))
    return pf.from_objects(objects)


def ever_drained(cluster):
    """The nodes that are in a wave of some plan."""
    found, seen = set(), set()

    def explore(snapshot, due):
        for wave in map(frozenset, brute_force.subsets(sorted(due))):
            for store, *_ in outcomes(snapshot, wave) if wave else ():
                found.update(wave)
                key = (
                    due - wave,
                    frozenset((key, pod.spec.node_name) for key, pod in store.of(api.Pod).items()),
                )
                if key not in seen and not found.issuperset(due):
                    seen.add(key)
                    explore(resolve(store, snapshot), due - wave)

    explore(cluster._snapshot, frozenset(cluster.nodes["node"]))
    return found


def best_cost(cluster, nodes, max_nodes=None, *, ties=False):
    """The nodes that are left out and the waves of the best plan, and with `ties` its restarts and second moves."""
    start = cluster._snapshot
    pinned = {name for name, stay in node_stays(start, start.nodes) if stay.cause in PINS}
    snapshots = {}

    def remembered(store, earlier):
        """Equal clusters become one snapshot, so that what follows from it is worked out once."""
        pods = frozenset(
            (key, pod.spec.node_name, pod.status.phase) for key, pod in store.of(api.Pod).items()
        )
        key = (
            pods,
            repr([sorted(store.of(kind).items()) for kind in (api.ResourceClaim, api.PersistentVolume)]),
        )
        if key not in snapshots:
            snapshots[key] = resolve(store, earlier)
        return snapshots[key]

    @cache
    def following(snapshot, wave):
        return [(remembered(store, snapshot), *rest) for store, *rest in outcomes(snapshot, wave)]

    @cache
    def best(snapshot, due, moves, most):
        costs = [(len(due), 0, 0, sum(n > 1 for _, n in moves))]
        if (
            most == 1
            and not ties
            and 0 < len(due) <= (max_nodes or len(due))
            and any(outcomes(snapshot, due))
        ):
            return 0, 1, 0, 0
        for wave in map(frozenset, brute_force.subsets(sorted(due))):
            if 0 < len(wave) <= (max_nodes or len(due)) and (most > 1 or (most and ties and wave == due)):
                for later, moved, restarts in following(snapshot, wave):
                    counts = frozenset((Counter(dict(moves)) + Counter(moved)).items()) if ties else moves
                    left, waves, more, twice = best(later, due - wave, counts, most - 1)
                    costs.append((left, waves + 1, more + restarts, twice))
                    if not (left or ties):
                        return costs[-1]
        return min(costs)

    # The first limit on waves with which no node is left out is the least. The last limit is none.
    due = frozenset(nodes) - pinned
    for most in range(len(due) + 2):
        if not (cost := best(start, due, frozenset(), most))[0]:
            break
    return (cost[0] + len(nodes) - len(due), *cost[1 : 4 if ties else 2])


def outcomes(snapshot, wave):
    """The objects after each placement of the wave's pods, with the pods that move and the number of restarts."""
    out = [snapshot.node_by_name[name] for name in sorted(wave)]
    evicted = [p for p in snapshot.pods.values() if p.node in wave and p.state == "running"]
    evicted = [p for p in evicted if not (p.is_daemon or p.is_mirror)]
    if any((refusal := eviction_refusal(snapshot, pod)) and refusal.kind != "spent" for pod in evicted):
        return
    after = resolve(drained(snapshot, out), snapshot)
    required = [p for p in after.waiting if p.name in snapshot.pods and snapshot.pods[p.name].node]
    specs = {spec for pod in required for spec in pod.groups}
    pods = list(dict.fromkeys([*required, *(p for p in after.pending if specs.intersection(p.groups))]))
    restarts = len({next((s for s in p.groups if s.restarts), None) for p in evicted} - {None})
    others = [node for node in after.nodes if node.name not in wave]
    for steps in brute_force.placements(after, pods, nodes=others):
        if {step.pod for step in steps}.issuperset(required):
            moved = [
                s.pod.name
                for s in steps
                if s.pod in required and s.node.name != snapshot.pods[s.pod.name].node
            ]
            in_order = sorted(steps, key=lambda step: (not step.picks, step.pod.name))
            yield bound(after, in_order).put(node.source for node in out), moved, restarts


def replayed(cluster, answer):
    """Follows the answer's frames with the public edits, which test each pod as they bind it."""
    closed = {node.name for node in cluster._snapshot.nodes if node.source.spec.unschedulable}
    for (wave,), own in answer.waves.group_by("wave", maintain_order=True):
        names, moves = own["node"].to_list(), answer.moves.filter(wave=wave)
        assert set(names).isdisjoint(moves["node"])
        waiting = {pod.name for pod in cluster._snapshot.waiting}
        cluster, devices = cluster.drain(names), {}
        for row in answer.devices.filter(wave=wave).iter_rows(named=True):
            pick = (row["claim"], row["request"], "{driver}/{pool}/{device}".format(**row))
            devices.setdefault(row["pod"], []).append(pick)
        if len(moves):
            cluster = cluster.bind(dict(moves.select("pod", "node").rows()), devices=devices)
        assert {pod.name for pod in cluster._snapshot.waiting} <= waiting
        if opened := sorted(set(names) - closed):
            cluster = cluster.uncordon(opened)
    return cluster
