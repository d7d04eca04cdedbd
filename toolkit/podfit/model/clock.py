"""Time limits and cancellation. They apply to everything that runs inside their `with` block."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from podfit.model.errors import InputError

DEFAULT_TIMEOUT = 30.0

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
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
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


@contextmanager
def cancelled_by(stop: threading.Event) -> Iterator[None]:
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def seconds_left() -> float:
    return max(0.0, _deadline.get() - time.monotonic())


def tick() -> None:
    """Raises if the time has run out or the job is cancelled. Every long loop must call it."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError
    if time.monotonic() >= _deadline.get():
        raise OutOfTimeError
