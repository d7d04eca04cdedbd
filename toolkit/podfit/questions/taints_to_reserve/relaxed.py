"""The relaxed problem of reserving nodes, and the cuts that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podfit.rules.census import Ints, Mask
from podfit.solve.core.problem import Problem
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.relaxation import Relaxation, Switching, groups_for

_CELLS = 12_000


@dataclass(frozen=True)
class Relaxed:
    """A problem whose placements include those of every reservation, with masks over its classes of pod.

    A class that is neither the workload's `own` nor `barred` from reserved nodes may go to any node.
    """

    problem: Problem
    required: Mask
    own: Mask
    barred: Mask

    @cached_property
    def size(self) -> int:
        """The number of the workload's pods."""
        return int(self.problem.sizes[self.own].sum())

    @cached_property
    def holds(self) -> Ints:
        """For each node, a bound on the workload's pods."""
        return np.asarray(np.minimum(self.problem.most[self.own].sum(axis=0), self.size))

    def counting_cuts(self) -> Iterator[Cut]:
        """Yields cuts that the reserved nodes hold the whole workload, and each of its classes."""
        classes = zip(self.problem.most[self.own], self.problem.sizes[self.own].tolist(), strict=True)
        for most, pods in ((self.holds, self.size), *classes):
            yield Cut(dict(enumerate(most.tolist())), pods)

    def linear(self) -> Relaxation:
        """Returns the linear relaxation in which a switched node is reserved."""
        problem, required = self.problem, self.required
        pods = np.repeat(np.arange(len(required)), problem.sizes * required)
        takes = [required & ~self.own, required & ~self.barred]
        everywhere = np.ones(len(self.holds), np.bool_)
        switching = Switching(everywhere, takes, pods, np.full_like(pods, -1))
        return Relaxation(problem, switching, groups_for(problem, _CELLS))
