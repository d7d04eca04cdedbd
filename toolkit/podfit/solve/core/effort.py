"""How time and steps are shared out.

Searches count steps, so that the same input gives the same answer. Seconds only decide when a search is cut short.
"""

from collections.abc import Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import Enum

from podfit.model.clock import OutOfTimeError, interruptible, seconds_left, time_limit

_GROWTH = 3
_SPARE_ROUNDS = {40: 3, 300: 2}
"""The rounds to spare, by the largest number of pods that gets so many."""


class Share(Enum):
    """The fraction of the remaining time that one part of a question may take."""

    MAIN = 0.9
    """The main search. It leaves a little time for putting the answer into words."""
    ATTEMPT = 1 / 2
    """A search that may fail or be cut short, and that leaves as much time again for what follows."""
    ASIDE = 1 / 3
    """A supporting question, such as which pods had no place before the edits."""


def time_share(share: Share) -> AbstractContextManager[None]:
    """Limits a `with` block to its share of the time that is left."""
    return time_limit(seconds_left() * share.value)


@contextmanager
def attempt(share: Share | None = None) -> Iterator[None]:
    """Ends a `with` block quietly once its share of the time is spent, even in the middle of an edit."""
    with suppress(OutOfTimeError), time_share(share) if share else nullcontext(), interruptible():
        yield


def steps_at(level: int, first: int) -> int:
    """Returns Z3's budget of steps for a round of a search, where round 0 has the budget `first`."""
    return int(first * _GROWTH**level)


def rounds_to_spare(pods: Sized) -> int:
    """Returns how many rounds an optional improvement may take, so that the answer stays quick."""
    return next((rounds for most, rounds in _SPARE_ROUNDS.items() if len(pods) <= most), 1)
