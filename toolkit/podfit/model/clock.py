"""Time limits and cancellation. They apply to everything that runs inside their `with` block."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import TypeVar

from podfit.model.errors import InputError

Item = TypeVar("Item")

DEFAULT_TIMEOUT = 30.0
_PACE = 256

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_cutoff: ContextVar[float] = ContextVar("cutoff", default=math.inf)
"""The deadline of the innermost block that is `interruptible`."""
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class OutOfTimeError(Exception):
    """The time limit passed. Whoever catches this knows nothing about the answer."""


class CancelledError(Exception):
    """Nobody wants the answer any more."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limits the time of a `with` block. An inner limit can only shorten an outer one."""
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise InputError(f"timeout must be a number of seconds, zero or more, not {seconds!r}.")
    with _setting(_deadline, min(_deadline.get(), time.monotonic() + seconds)):
        yield


def interruptible() -> AbstractContextManager[None]:
    """Lets the present time limit end `paced` loops too. Whoever opens this block must expect a time-out anywhere."""
    return _setting(_cutoff, _deadline.get())


def cancelled_by(stop: threading.Event) -> AbstractContextManager[None]:
    return _setting(_stop, stop)


@contextmanager
def _setting(variable: ContextVar[Item], value: Item) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def seconds_left() -> float:
    return max(0.0, _deadline.get() - time.monotonic())


def tick() -> None:
    """Raises if the time has run out or the job is cancelled. Every long loop must call it."""
    _stop_at(_deadline.get())


def paced(items: Iterable[Item]) -> Iterator[Item]:
    """Yields the items, and ticks between batches of them if it runs in an `interruptible` block.

    It is for work, such as an edit, that a search may give up and that an answer needs even after its time-out.
    """

    def batches(rest: Iterator[Item]) -> Iterator[list[Item]]:
        while batch := list(islice(rest, _PACE)):
            if len(batch) == _PACE:
                _stop_at(_cutoff.get())
            yield batch

    return chain.from_iterable(batches(iter(items)))


def _stop_at(deadline: float) -> None:
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError
    if time.monotonic() >= deadline:
        raise OutOfTimeError
