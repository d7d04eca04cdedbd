"""Minimal unsatisfiable subsets (MUS) under any monotone test, by QuickXplain (Junker, 2004)."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimal_subset(items: Sequence[Item], is_enough: Callable[[list[Item]], bool]) -> list[Item]:
    """Returns a minimal subset that is enough, favouring earlier items. All the items together must be enough."""

    def needed_of(rest: list[Item], kept: list[Item], *, is_new: bool) -> list[Item]:
        if not rest or (is_new and is_enough(kept)):
            return []
        if len(rest) == 1:
            return rest
        early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        late = needed_of(late, kept + early, is_new=True)
        return needed_of(early, kept + late, is_new=bool(late)) + late

    return needed_of(list(items), [], is_new=True)


def fewest_enough(most: int, is_enough: Callable[[int], bool], *, from_top: bool = False) -> int:
    """Returns the least count that is enough, given that `most` is. It gallops (Bentley and Yao, 1976)."""
    too_few, enough, stride = -1, most, 1
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        guess = max(enough - stride, middle) if from_top else min(too_few + stride, middle)
        too_few, enough = (too_few, guess) if is_enough(guess) else (guess, enough)
        stride *= 2
    return enough
