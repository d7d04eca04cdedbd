"""What a workload's own spread requires of the nodes that are reserved for it, which alone make its domains."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints
from podfit.rules.conditions import Skew
from podfit.rules.filters import Filters

_MOST_DOMAINS = 200


class Balanced(NamedTuple):
    bound: int
    """No reservation that meets the spread in this way has fewer nodes."""
    nodes: frozenset[int]
    """A guess at such a reservation."""


def balanced(
    snapshot: Snapshot, own: Sequence[Pod], others: Sequence[Pod], holds: Ints, ranked: Ints
) -> Iterator[list[Balanced]]:
    """Yields, for each spread that counts the workload alone, every way to meet it, the best first.

    `holds` bounds the workload's pods on each node. `ranked` has the nodes that hold any, the roomiest first.
    """
    skews = snapshot.derive(Filters).skews
    for spread in skews(own[0]):
        peers = spread.peers
        is_plain = all(spread in skews(pod) and peers.weigh(pod) for pod in own)
        if is_plain and not (peers.resident.any() or any(map(peers.weigh, others))):
            topology = snapshot.derive(Census).topology(spread.key)
            domains = by_key(ranked[topology.covers[ranked]].tolist(), topology.domain_of.__getitem__)
            if len(domains) <= _MOST_DOMAINS:
                ways = _ways(spread, len(own), list(domains.values()), holds)
                yield sorted(ways, key=lambda way: (way.bound, len(way.nodes)))
            else:
                yield [Balanced(min(spread.min_domains, -(-len(own) // spread.most)), frozenset())]


def _ways(spread: Skew, pods: int, domains: Sequence[list[int]], holds: Ints) -> Iterator[Balanced]:
    """Yields a way for each number of domains that get pods and each least count in one of them."""
    rooms, skew = [np.cumsum(holds[nodes]) for nodes in domains], spread.most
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
                bound = sum(taken.values())
                for domain in taken:
                    held = sum(min(rooms[each][n - 1], least + skew) for each, n in taken.items())
                    if held < pods:
                        taken[domain] = min(
                            int(np.searchsorted(rooms[domain], least + skew)) + 1, len(rooms[domain])
                        )
                yield Balanced(
                    bound, frozenset(node for domain, n in taken.items() for node in domains[domain][:n])
                )
