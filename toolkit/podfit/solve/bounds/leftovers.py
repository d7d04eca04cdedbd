"""Mixed-integer rounding (Nemhauser and Wolsey, 1990) of each node's limits, by the demand of one class.

In fractions, other pods fill up the room that is left over by that class, and cost it nothing. These rows say
that a pod which is larger than what is left over takes the place of whole pods.
"""

from collections.abc import Iterator

import numpy as np

from podfit.model.clock import tick
from podfit.solve.bounds.grouping import Grouping, Row


def leftover_rows(grouping: Grouping, pod_class: int) -> Iterator[Row]:
    """Yields a row for each group and each limit that the class draws on. Every true placement meets them."""
    limits = grouping.problem.limits
    edges = np.searchsorted(grouping.group, np.arange(len(grouping.groups.members) + 1))
    for group, members in enumerate(grouping.groups.members):
        tick()
        cells = np.arange(edges[group], edges[group + 1])
        for row in np.flatnonzero(limits.binds[:, members].any(axis=1)).tolist():
            demands = limits.demand[:, limits.limit_at[row, members[0]]]
            if (size := demands.item(pod_class)) > 1:
                places, left_over = np.divmod(limits.room[row, members], size)
                # More room keeps a limit true, so each node is given the most that any has left over.
                spare = int(left_over.max())
                whole, part = np.divmod(demands[grouping.pod_class[cells]], size)
                demand = whole * (size - spare) + np.maximum(part - spare, 0)
                if (used := demand > 0).any():
                    yield Row(cells[used], demand[used], sum(places.tolist()) * (size - spare))
