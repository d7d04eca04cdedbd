"""Every order of events and every choice of a small case, with its own scheduler and controllers, and no shortcut."""

from itertools import combinations
from typing import NamedTuple

PENDING = -1


class Pod(NamedTuple):
    is_new: bool
    slot: int
    """A StatefulSet's ordinal, a DaemonSet's node, or 0."""
    node: int = PENDING


def outcome(case):
    homes = enumerate(case.homes)
    pods = tuple(sorted(Pod(False, 0 if case.kind == "Deployment" else n, home) for n, home in homes))
    step = {"Deployment": _deployment, "StatefulSet": _stateful_set, "DaemonSet": _daemon_set}[case.kind]
    # The old ReplicaSet takes a change of size before the rollout begins.
    waiting, seen, results = [(pods, (case.new.size, 0))], set(), set()
    while waiting:
        if (state := waiting.pop()) not in seen:
            seen.add(state)
            pods, sizes = state
            following = [*step(case, pods, sizes), *((each, sizes) for each in _scheduled(case, pods))]
            waiting += [(tuple(sorted(each)), sizes) for each, sizes in following]
            results |= set() if following else {_is_done(case, pods)}
    return "may stall" if len(results) == 2 else "finishes" if True in results else "stalls"


def _is_done(case, pods):
    updated = all(pod.is_new == (pod.slot >= case.partition) and pod.node != PENDING for pod in pods)
    return updated and len(pods) == case.new.size


def _version(case, pod):
    return case.new if pod.is_new else case.old


def _without(pods, gone):
    left = list(pods)
    for pod in gone:
        left.remove(pod)
    return left


def _with(case, pods, pod):
    """The pods with one more, if the quota allows it."""
    if not case.quota or sum(_version(case, each).cpu for each in (*pods, pod)) <= case.quota:
        yield [*pods, pod]


def _scheduled(case, pods):
    for pod in (pod for pod in pods if pod.node == PENDING):
        own = _version(case, pod)
        peers = [p for p in pods if p.node != PENDING and (own.rule == "spread" or p.is_new == pod.is_new)]
        zones = [sum(p.node % 2 == zone for p in peers) for zone in (0, 1)]
        for node in [pod.slot] if case.kind == "DaemonSet" else range(len(case.room)):
            here = [_version(case, p) for p in pods if p.node == node]
            is_skewed = own.rule in ("spread", "revision") and zones[node % 2] > min(zones)
            is_repelled = any("apart" in (own.rule, other.rule) for other in here)
            if sum(each.cpu for each in (own, *here)) <= case.room[node] and not (is_skewed or is_repelled):
                yield [*_without(pods, [pod]), pod._replace(node=node)]


def _deployment(case, pods, sizes):
    (old, new), size = sizes, case.new.size
    sets = [[pod for pod in pods if pod.is_new == is_new] for is_new in (False, True)]

    def rank(pod):
        return pod.node != PENDING, -sum(other.node == pod.node for other in pods)

    for is_new, own, wanted in zip((False, True), sets, sizes, strict=True):
        if len(own) < wanted:
            yield from ((each, sizes) for each in _with(case, pods, Pod(is_new, 0)))
        for gone in combinations(own, len(own) - wanted) if len(own) > wanted else ():
            if all(rank(pod) <= rank(kept) for pod in gone for kept in _without(own, gone)):
                yield _without(pods, gone), sizes
    if len(sets[0]) > old:
        return
    ready_new = sum(pod.node != PENDING for pod in sets[1])
    needed = max(0, size - case.unavailable)
    if case.recreates:
        resized = (0, 0 if old else size)
    elif new < size and old + new < size + case.surge:
        resized = (old, min(size, size + case.surge - old))
    else:
        resized = (min(old, max(0, needed - ready_new)), new)
    if resized != sizes:
        yield pods, resized


def _stateful_set(case, pods, sizes):
    members = {pod.slot: pod for pod in pods}
    missing = [n for n in range(case.new.size) if n not in members]
    unready = [n for n in range(case.new.size) if n in missing or members[n].node == PENDING]
    surplus = [pod for pod in pods if pod.slot >= case.new.size]
    stale = [pod for pod in pods if not pod.is_new and pod.slot >= case.partition]
    for n in missing if case.is_parallel else set(missing) & set(unready[:1]):
        yield from ((each, sizes) for each in _with(case, pods, Pod(n >= case.partition, n)))
    if missing or (unready and not case.is_parallel):
        return
    if surplus:
        yield _without(pods, surplus if case.is_parallel else [max(surplus)]), sizes
    elif stale and all(n < max(stale).slot for n in unready):
        yield _without(pods, [max(stale)]), sizes


def _daemon_set(case, pods, sizes):
    old, new = ({pod.slot: pod for pod in pods if pod.is_new == is_new} for is_new in (False, True))
    ready = {n for n, pod in new.items() if pod.node != PENDING}
    for n in range(len(case.room)):
        may_surge = len(old.keys() & new.keys() - ready) < case.surge
        if n not in new and (n not in old or may_surge):
            yield from ((each, sizes) for each in _with(case, pods, Pod(True, n)))
        may_stop = not case.surge and len(case.room) - len(old) - len(ready) < case.unavailable
        if n in old and (n in ready or may_stop):
            yield _without(pods, [old[n]]), sizes
