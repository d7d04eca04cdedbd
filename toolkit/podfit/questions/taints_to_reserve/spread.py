"""What a workload's own spread demands of the nodes that are reserved for it, which alone make its domains."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.profile import Spread
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints
from podfit.rules.pod_topology_spread import PodTopologySpread

_MOST_DOMAINS = 200


class Balanced(NamedTuple):
    floor: int
    """On the nodes of any reservation with these numbers."""
    nodes: frozenset[int]
    """A guess at one."""


def balanced(
    snapshot: Snapshot, own: Sequence[Pod], others: Sequence[Pod], seats: Ints, ranked: Ints
) -> Iterator[list[Balanced]]:
    """For each spread that counts the workload alone: every way to meet it, the best first.

    `ranked` has the nodes with any `seats`, those with the most first.
    """
    for spread in own[0].profile.spread:
        peers = snapshot.derive(PodTopologySpread).peers(spread.pods)
        is_plain = all(spread in pod.profile.spread and peers.weigh(pod) for pod in own)
        if (
            spread.honours_affinity
            and is_plain
            and not (peers.resident.any() or any(map(peers.weigh, others)))
        ):
            topology, domains = snapshot.derive(Census).topology(spread.topology_key), defaultdict(list)
            for node in ranked[topology.covers[ranked]].tolist():
                domains[topology.domain_of[node]].append(node)
            if len(domains) <= _MOST_DOMAINS:
                ways = _ways(spread, len(own), list(domains.values()), seats)
                yield sorted(ways, key=lambda way: (way.floor, len(way.nodes)))
            else:
                yield [Balanced(min(spread.min_domains, -(-len(own) // spread.max_skew)), frozenset())]


def _ways(spread: Spread, pods: int, domains: Sequence[list[int]], seats: Ints) -> Iterator[Balanced]:
    """By the number of domains that get pods, and by the fewest that one of those gets."""
    rooms, skew = [np.cumsum(seats[nodes]) for nodes in domains], spread.max_skew
    # With too few domains, or with one that is reserved and left empty, none takes more than the skew.
    if -(-pods // skew) <= len(domains):
        count = -(-pods // skew)
        yield Balanced(count, frozenset(nodes[0] for nodes in domains[:count]))
    for count in range(spread.min_domains, min(len(domains), pods) + 1):
        for least in range(max(-(-(pods - (count - 1) * skew) // count), 1), pods // count + 1):
            tick()
            needs = [int(np.searchsorted(room, least)) + 1 for room in rooms]
            able = [domain for domain, need in enumerate(needs) if need <= len(rooms[domain])]
            taken = {domain: needs[domain] for domain in sorted(able, key=needs.__getitem__)[:count]}
            if len(taken) == count:
                floor = sum(taken.values())
                for domain in taken:
                    held = sum(min(rooms[each][n - 1], least + skew) for each, n in taken.items())
                    if held < pods:
                        taken[domain] = min(
                            int(np.searchsorted(rooms[domain], least + skew)) + 1, len(rooms[domain])
                        )
                yield Balanced(
                    floor, frozenset(node for domain, n in taken.items() for node in domains[domain][:n])
                )
