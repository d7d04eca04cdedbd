"""Keeps Python's garbage collector from walking a large cluster again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 50_000
_YOUNG_OBJECTS = 10_000


@contextmanager
def collecting_once() -> Iterator[None]:
    """Pauses the collector while a cluster is built, which makes many objects and hardly any garbage.

    The collector walks the whole heap whenever it has grown by a quarter. One walk at the end replaces those, and
    also the one that would otherwise fall into one of the first questions.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS:
                gc.collect()
            gc.enable()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Makes collections rarer during a search. It cannot pause them, since the snapshots that it discards have cycles.

    A block that finds the threshold raised already leaves it alone, so that threads restore it in any order.
    """
    before = gc.get_threshold()
    if is_raised := 0 < before[0] < _YOUNG_OBJECTS:
        gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(*before)
