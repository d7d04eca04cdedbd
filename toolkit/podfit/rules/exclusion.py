"""Limits for classes of pods that cannot share a domain."""

from collections.abc import Iterator, Mapping

import numpy as np

from podfit.model.clock import tick
from podfit.rules.batch import Batch
from podfit.rules.census import Topology
from podfit.rules.conditions import Limit, domain_limits


def exclusion_limits(
    name: str, rivals: Mapping[int, set[int]], topology: Topology, batch: Batch
) -> Iterator[Limit]:
    """Yields limits that keep rivals in different domains. `rivals` is symmetric; a class may be its own rival."""
    for demand, room in clique_rows(rivals, [len(pod_class) for pod_class in batch.classes]):
        yield from domain_limits(name, demand, topology, np.full(len(topology.names), room))


def clique_rows(rivals: Mapping[int, set[int]], sizes: list[int]) -> Iterator[tuple[dict[int, int], int]]:
    """Covers the rivalries with cliques, since one sum over a clique bounds far better than its pairs."""
    singles = {
        pod_class for pod_class, others in rivals.items() if pod_class in others or sizes[pod_class] == 1
    }
    covered: dict[int, set[int]] = {pod_class: set() for pod_class in singles}
    for pod_class in sorted(singles):
        for other in sorted(rivals[pod_class], key=lambda rival: (rival == pod_class, rival)):
            tick()
            if other not in singles:
                yield {pod_class: sizes[other], other: 1}, sizes[other]
            elif other not in covered[pod_class]:
                clique = {pod_class, other}
                common = (rivals[pod_class] & rivals[other] & singles) - clique
                while common:
                    clique.add(joining := min(common))
                    common = (common & rivals[joining]) - {joining}
                for member in clique:
                    covered[member] |= clique
                yield dict.fromkeys(sorted(clique), 1), 1
