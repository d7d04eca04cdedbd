"""Limits on a whole domain, such as a rack, summed from those on its nodes.

Each node's room is rounded down to a whole number of some yardstick before it is summed (a Chvátal-Gomory cut).
So four free GPUs on each of two nodes count for nothing against a pod that needs eight.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask, Topology
from podfit.solve.core.problem import Problem

_MOST_YARDSTICKS, _MOST_MASKS, _MOST_ROWS = 400, 12, 64
_LARGEST = 2**36
"""A row with a larger number for one pod or node is left out, so that no sum passes 64 bits."""


class DomainRow(NamedTuple):
    demand: Ints
    room: Ints
    """By domain."""


def summed_rows(problem: Problem, domains: Topology, bundles: Sequence[Sequence[int]]) -> Iterator[DomainRow]:
    """Yields rows with a demand for each class. The yardsticks come from the classes of the `bundles`."""
    limits = problem.limits
    masks, mask_of = _distinct(problem.most > 0)
    widest = sorted({mask_of.item(k) for classes in bundles for k in classes}, key=lambda m: -masks[m].sum())
    subsets: list[Mask] = [np.ones(len(masks), dtype=np.bool_)]
    subsets += [np.asarray(~masks[:, ~masks[mask]].any(axis=1)) for mask in widest[:_MOST_MASKS]]
    for yardstick in islice(_yardsticks(limits.demand, bundles), _MOST_YARDSTICKS):
        tick()
        weights = (limits.demand[:, yardstick > 0] // yardstick[yardstick > 0]).min(axis=1)
        size = yardstick[limits.limit_at]
        copies = (
            np.where(size > 0, limits.room // np.maximum(size, 1), _LARGEST).min(axis=0).clip(0, _LARGEST)
        )
        for inside in subsets if weights.max() < _LARGEST else ():
            demand = weights * inside[mask_of]
            usable = masks[np.unique(mask_of[demand > 0])].any(axis=0)
            is_unlimited = domains.sums((usable & (copies == _LARGEST)).astype(np.int64)) > 0
            yield DomainRow(
                demand, np.where(is_unlimited, demand @ problem.sizes, domains.sums(copies * usable))
            )


def _distinct(masks: Mask) -> tuple[Mask, Ints]:
    classes = Topology(mask.tobytes() for mask in masks)
    return masks[[members[0] for members in classes.members]], classes.domains


def _yardsticks(demand: Ints, bundles: Sequence[Sequence[int]]) -> Iterator[Ints]:
    """Yields each pod's demands together, then each limit's common divisor, then each single demand.

    A limit on one bundle alone is left out, since no other pod could be measured by it.
    """
    users = (demand > 0).sum(axis=0)
    is_shared = np.ones(demand.shape[1], dtype=np.bool_)
    for classes in bundles if len(bundles) > 1 else ():
        is_shared &= (demand[list(classes)] > 0).sum(axis=0) < users
    shapes = np.unique(demand[[k for classes in bundles for k in classes]] * is_shared, axis=0)
    yield from (shape for shape in shapes if shape.any())
    used = np.flatnonzero(shapes.any(axis=0)).tolist()
    divisors = ((limit, np.gcd.reduce(demand[:, limit])) for limit in used)
    amounts = ((limit, amount) for limit in used for amount in np.unique(shapes[:, limit]) if amount)
    for limit, amount in chain(divisors, amounts):
        yield amount * (np.arange(demand.shape[1]) == limit)


def essential(rows: Iterable[DomainRow], counts: Ints) -> list[DomainRow]:
    """Returns the rows in lowest terms, without those that another implies. `counts` has the most of each item.

    Leaving a row out is always sound, so floats will do for the comparison.
    """
    kept: list[DomainRow] = []
    for demand, room in rows:
        unit, whole = max(np.gcd.reduce(demand), 1), demand @ counts
        row = DomainRow(demand // unit, np.minimum(room, whole) // unit)
        if (room < whole).any() and not any(_implies(other, row, counts) for other in kept):
            kept = [*(other for other in kept if not _implies(row, other, counts)), row][:_MOST_ROWS]
    return kept


def _implies(first: DomainRow, second: DomainRow, counts: Ints) -> bool:
    used = second.demand > 0
    if not first.demand[used].all():
        return False
    reach = (second.demand[used] / first.demand[used]).max() * first.room
    return bool((np.minimum(np.floor(reach + 1e-9), second.demand @ counts) <= second.room).all())
