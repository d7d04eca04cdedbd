"""Finds the patterns that are worth most, by branch and bound over many kinds of bin at once, item by item."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.bounds.knapsack import Knapsacks, Patterns
from podfit.solve.bounds.partial_patterns import BUDGETS, KIND, TRAIL, VALUE, PartialPatterns

NARROW = 40
"""The width of a search that has spent its steps."""
_MOST_STEPS, _MOST_ENTRIES = 3_000_000, 16_000_000
"""One search takes no more steps, and makes no larger array. Both keep its memory in bounds."""
_PRUNE_EVERY = 8


class Priced(NamedTuple):
    patterns: Patterns
    ceilings: Ints
    """For each kind, a worth that no pattern exceeds. It is no less than the floor."""
    is_complete: Mask
    """For each kind, whether every pattern above its floor was found."""
    work: int
    """Steps of about a microsecond."""


def patterns_above(
    knapsacks: Knapsacks,
    worth: Ints,
    floors: Ints,
    *,
    width: int,
    keep: int,
    steps: float = math.inf,
    gives_up: bool = False,
) -> Priced:
    """Finds the `keep` best patterns of each kind, among those that are worth more than its floor.

    `worth` is by kind and item, and an item that is worth nothing is left out. At most `width` partial patterns of a
    kind are followed, and the others only bound. With `gives_up`, a kind that has more gets no patterns.
    """
    tree = PartialPatterns(knapsacks, worth, is_priced=not gives_up)
    partial, found, unseen, work = tree.roots, _Found(floors, keep), floors.copy(), 2_000
    for step, item in enumerate(tree.order):
        tick()
        work += 100 + partial.size // 300
        if work > min(steps, _MOST_STEPS) or partial.size > _MOST_ENTRIES:
            width = min(width, NARROW)
        if step % _PRUNE_EVERY == 0 or np.bincount(partial[KIND], minlength=1).max() > width:
            hope = tree.hopes(partial, step)
            is_open = hope > np.maximum(found.floors[partial[KIND]], partial[VALUE])
            partial, hope = partial.compress(is_open, axis=1), hope[is_open]
            if (is_wide := np.bincount(partial[KIND], minlength=1) > width).any():
                is_followed = ~is_wide[partial[KIND]]
                if not gives_up:
                    is_followed = _are_best(partial[KIND], hope + partial[VALUE] * 1e-6, width)
                np.maximum.at(unseen, partial[KIND, ~is_followed], hope[~is_followed])
                partial = partial.compress(is_followed, axis=1)
                work += 100 + len(hope) // 5
            if not partial.size:
                break
        parents, repeats = tree.parents(partial, item)
        if repeats.sum() * len(partial) > _MOST_ENTRIES:
            np.maximum.at(unseen, partial[KIND], tree.hopes(partial, step))
            break
        children, taken = tree.children(parents, repeats, item)
        hope = tree.hopes(children, step + 1)
        kept = np.flatnonzero(hope > found.floors[children[KIND]])
        work += children.size // 100
        children = found.add(children.take(kept, axis=1), item, taken[kept])
        partial = np.hstack([partial, children.compress(hope[kept] > children[VALUE], axis=1)])
    patterns, best = found.patterns()
    patterns = patterns.at((unseen == floors)[patterns.kinds]) if gives_up else patterns
    return Priced(patterns, np.maximum(unseen, best), np.maximum(unseen, found.floors) == floors, work)


def _are_best(kinds: Ints, merits: NDArray[np.number], count: int) -> Mask:
    """Marks the `count` entries of each kind that have the most merit."""
    order = np.argsort(kinds - merits / (2.0 * merits.max(initial=1)), kind="stable")
    sizes, is_best = np.bincount(kinds), np.zeros(len(kinds), dtype=np.bool_)
    is_best[order] = np.arange(len(kinds)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < count
    return is_best


class _Found:
    """The best patterns so far. Once a kind has enough of them, its floor rises."""

    def __init__(self, floors: Ints, keep: int) -> None:
        self.floors, self._keep = floors.copy(), keep
        self._best = [np.zeros((BUDGETS, 0), dtype=np.int64)]
        self._trail = [np.zeros((3, 0), dtype=np.int32)]
        """For each partial pattern: the one that it extends, the item, and how many it takes."""
        self._length = self._unsorted = 0

    def add(self, children: Ints, item: int, taken: Ints) -> Ints:
        """Records partial patterns that have just taken the item, and returns them with their places in the trail."""
        self._trail.append(np.stack([children[TRAIL], np.full_like(taken, item), taken], dtype=np.int32))
        children[TRAIL] = self._length + np.arange(len(taken))
        self._best.append(children[:BUDGETS, children[VALUE] > self.floors[children[KIND]]])
        self._length, self._unsorted = self._length + len(taken), self._unsorted + self._best[-1].shape[1]
        if self._unsorted > max(self._keep, self._best[0].shape[1]):
            self._cull()
        return children

    def _cull(self) -> Ints:
        best = np.hstack(self._best)
        if best.shape[1] > self._keep:
            is_kept = _are_best(best[KIND], best[VALUE], self._keep)
            np.maximum.at(self.floors, best[KIND, ~is_kept], best[VALUE, ~is_kept])
            best = best[:, is_kept]
        self._best, self._unsorted = [best], 0
        return best

    def patterns(self) -> tuple[Patterns, Ints]:
        """Returns the patterns, and for each kind the most that any is worth."""
        (kinds, at, values), steps = self._cull(), list[list[Ints]]()
        trail, best = np.hstack([*self._trail, [[-1], [0], [0]]]), self.floors.copy()
        while not steps or (at >= 0).any():
            at, *step = trail[:, at]
            steps.append(step)
        np.maximum.at(best, kinds, values)
        return Patterns(kinds, *np.array(steps).transpose(1, 2, 0)), best
