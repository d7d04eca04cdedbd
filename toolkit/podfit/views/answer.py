"""What all answers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from podfit.views.blocks import Block, Text


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Answer(ABC):
    """Frozen plain data that shows itself. Fields whose names begin with `_` serve the views only."""

    caveats: tuple[str, ...]
    """What could change the answer and is not modelled."""
    question: str
    """The call that was made, such as `check(pods='ml')`."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The answer in a sentence or two."""

    @abstractmethod
    def _blocks(self) -> Sequence[Block]:
        """What follows the summary and comes before the caveats."""

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An answer is neither true nor false, since it can be unknown. Test one of its fields."
        )

    def __repr__(self) -> str:
        texts = [f"{b.lead} {b.body}".strip() for b in self._blocks() if isinstance(b, Text)]
        return "\n\n".join([self.summary, *texts, *self.caveats])
