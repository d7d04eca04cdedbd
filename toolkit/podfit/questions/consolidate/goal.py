"""What may be removed, what that gains, and the allowances that it draws on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podfit.rules.census import Ints, Mask


class Allowance(NamedTuple):
    """A disruption budget, or the limit on nodes."""

    name: str
    use: Ints
    """By node."""
    room: int


@dataclass(frozen=True, eq=False)
class Goal:
    free: Mask
    """The nodes that may go."""
    gain: Ints
    allowances: Sequence[Allowance]

    def value(self, removed: Mask) -> int:
        return int(self.gain[removed].sum())

    def exceeded(self, removed: Mask) -> list[Allowance]:
        over = self._use[:, removed].sum(axis=1) > self._room
        return [self.allowances[index] for index in np.flatnonzero(over).tolist()]

    def open_to(self, removed: Mask) -> Mask:
        """The nodes that could each go too, as far as the allowances are concerned."""
        left = self._room - self._use[:, removed].sum(axis=1)
        return np.asarray(self.free & ~removed & (self._use <= left[:, None]).all(axis=0))

    def allowed_of(self, nodes: Iterable[int]) -> list[int]:
        """Each in turn, if the earlier ones leave it enough of the allowances."""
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
