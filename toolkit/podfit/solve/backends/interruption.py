"""Waiting for native code in a way that time limits, cancelling and Ctrl-C can end."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from podfit.model.clock import tick

Result = TypeVar("Result")
_POLL_SECONDS = 0.02


def interruptibly(work: Callable[[], Result], interrupt: Callable[[], object]) -> Result:
    """Runs `work` in a thread and returns its result. `interrupt` must make the work stop soon."""
    tick()
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    worker = threading.Thread(target=run, name="podfit-solver")
    worker.start()
    try:
        while worker.is_alive():
            tick()
            worker.join(_POLL_SECONDS)
    except BaseException:
        # An interrupt that comes before the solver has started is lost, so it is repeated.
        while not future.done():
            interrupt()
            threading.Event().wait(_POLL_SECONDS / 4)
        raise
    return future.result()
