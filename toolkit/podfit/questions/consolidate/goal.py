"""What may be removed, what that gains, and the allowances that it draws on.

The driver minimises, so an option is a node that is kept, and its cost is what removing it would gain.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints, Mask
from podfit.solve.optimize.cuts import Cut


class Allowance(NamedTuple):
    """A disruption budget, or the limit on nodes."""

    name: str
    use: Ints
    """How much of it the removal of each node uses."""
    room: int


@dataclass(frozen=True, eq=False)
class Goal:
    free: Mask
    """The nodes that may go."""
    gain: Ints
    allowances: Sequence[Allowance]

    @property
    def costs(self) -> dict[int, int]:
        """What it costs to keep each node that is free to go."""
        return {node: self.gain.item(node) for node in np.flatnonzero(self.free).tolist()}

    def value(self, removed: Mask) -> int:
        return int(self.gain[removed].sum())

    @cached_property
    def total(self) -> int:
        """The gain of removing every node that may go."""
        return self.value(self.free)

    def kept(self, removed: Mask) -> frozenset[int]:
        """Returns the choice of options that stands for this removal."""
        return frozenset(np.flatnonzero(self.free & ~removed).tolist())

    def removed(self, kept: Iterable[int] | None) -> Mask:
        """Returns the removal that a choice of options stands for."""
        return self.free & ~with_node(np.zeros_like(self.free), *(kept or ()))

    def cut(self, uses: Sequence[int], room: int) -> Cut:
        """Returns the condition on kept nodes that the removed ones use no more than the room."""
        gains = {node: uses[node] for node in np.flatnonzero(self.free).tolist() if uses[node]}
        return Cut(gains, sum(gains.values()) - room)

    def exceeded(self, removed: Mask) -> list[Allowance]:
        over = self._use[:, removed].sum(axis=1) > self._room
        return [self.allowances[index] for index in np.flatnonzero(over).tolist()]

    def open_to(self, removed: Mask) -> Mask:
        """Returns the nodes that could each go too, as far as the allowances are concerned."""
        left = self._room - self._use[:, removed].sum(axis=1)
        return np.asarray(self.free & ~removed & (self._use <= left[:, None]).all(axis=0))

    def allowed_of(self, nodes: Iterable[int]) -> list[int]:
        """Returns each of the nodes for which the earlier ones leave enough of the allowances."""
        left, allowed = self._room, []
        for node in nodes:
            if self.free[node] and (self._use[:, node] <= left).all():
                left = left - self._use[:, node]
                allowed.append(node)
        return allowed

    @cached_property
    def _use(self) -> Ints:
        uses = np.array([each.use for each in self.allowances], dtype=np.int64)
        return uses.reshape(len(self.allowances), len(self.free))

    @cached_property
    def _room(self) -> Ints:
        return np.array([each.room for each in self.allowances], dtype=np.int64)


def with_node(removed: Mask, *nodes: int) -> Mask:
    more = removed.copy()
    more[list(nodes)] = True
    return more
