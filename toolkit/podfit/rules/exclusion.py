"""Limits for kinds of pod that cannot share a domain."""

from collections.abc import Iterator, Mapping

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Topology
from podfit.rules.rule import Batch, Limit, domain_limits


def exclusion_limits(
    name: str, rivals: Mapping[int, set[int]], topology: Topology, batch: Batch
) -> Iterator[Limit]:
    """`rivals` is symmetric, and a kind may be its own rival."""
    for demand, room in _rows(rivals, [len(kind) for kind in batch.kinds]):
        yield from domain_limits(name, demand, topology, np.full(len(topology.names), room))


def _rows(rivals: Mapping[int, set[int]], sizes: list[int]) -> Iterator[tuple[dict[int, int], int]]:
    """Covers the rivalries with cliques, since one sum over a clique bounds far better than its pairs."""
    loners = {kind for kind, others in rivals.items() if kind in others or sizes[kind] == 1}
    covered: dict[int, set[int]] = {kind: set() for kind in loners}
    for kind in sorted(loners):
        for other in sorted(rivals[kind], key=lambda rival: (rival == kind, rival)):
            tick()
            if other not in loners:
                yield {kind: sizes[other], other: 1}, sizes[other]
            elif other not in covered[kind]:
                clique = {kind, other}
                common = (rivals[kind] & rivals[other] & loners) - clique
                while common:
                    clique.add(joining := min(common))
                    common = (common & rivals[joining]) - {joining}
                for member in clique:
                    covered[member] |= clique
                yield dict.fromkeys(sorted(clique), 1), 1
