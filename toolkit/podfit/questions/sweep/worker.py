"""What runs inside a local worker process."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

_run: Callable[[bytes], object]


def start(packed_job: bytes, sweep: Connection) -> None:
    """Prepares this process and loads the job. `sweep` is a pipe that closes when the sweep's process ends."""
    global _run
    threading.Thread(target=_exit_with, args=(sweep,), daemon=True).start()
    # Ctrl-C is for the sweep to handle, and its standard output is for its own results.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # There is a worker for each core already. The libraries read these when they are imported, below.
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    from podfit.questions.sweep.job import Job, failure

    try:
        _run = Job.unpacked(packed_job).run_packed
    except Exception as error:  # noqa: BLE001
        problem = f"The worker could not load the question. {failure(error)}"
        _run = lambda _: problem  # noqa: E731


def run(steps: bytes) -> object:
    return _run(steps)


def _exit_with(sweep: Connection) -> None:
    try:
        sweep.poll(None)
    finally:
        os._exit(0)
