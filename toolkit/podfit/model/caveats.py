"""A caveat is a sentence about what could change an answer and is not modelled."""

from enum import IntEnum
from typing import Any, Self


class Weight(IntEnum):
    """Caveats are shown in this order."""

    DISRUPTION = 0
    """Running pods or their data are at risk, or a command will be refused."""
    ALL_CLEAR = 1
    """A yes could be a no."""
    REFUSAL = 2
    """A no could be a yes."""
    DETAIL = 3
    """The verdict stands, and a detail of the answer could differ."""


class Caveat(str):
    """A string with a stable `code`, such as `missing-pods`, by which it can be filtered."""

    code: str
    _weight: Weight

    def __new__(cls, code: str, text: str, weight: Weight = Weight.ALL_CLEAR) -> Self:
        caveat = super().__new__(cls, text)
        caveat.code, caveat._weight = code, weight
        return caveat

    def __reduce__(self) -> tuple[Any, ...]:
        return Caveat, (self.code, str(self), self._weight)
