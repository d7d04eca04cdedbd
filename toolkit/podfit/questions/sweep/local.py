"""Runs scenarios in processes on this machine, with loky.

A loky executor breaks as a whole when a process dies. So each worker is an executor of its own with one
process, and a death costs only the scenario that it was running.
"""

import multiprocessing
import re
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import loky

from podfit.cluster.cluster import snapshot_of
from podfit.questions.sweep import worker
from podfit.questions.sweep.job import Job, Tasks, as_finished, packed_steps
from podfit.questions.sweep.rows import Result
from podfit.questions.sweep.scenarios import Step, is_podfits

_START_UP = 1.5
"""A worker needs about this many seconds before it is of use."""
_SMALL = 2_000
"""A cluster is small if it has fewer nodes and pods than this."""


class Local:
    """Runs scenarios in `workers` processes.

    With None there is one for each core, and podfit's own questions stay in this process while they are quick.
    """

    def __init__(self, job: Job, workers: int | None) -> None:
        self._job, self._workers = job, workers
        self._threads = ThreadPoolExecutor(workers or loky.cpu_count(), "podfit-sweep")
        self._packed = b""
        self._thread = threading.local()
        self._executors: list[loky.ProcessPoolExecutor] = []
        self._watched, self._held = multiprocessing.Pipe(duplex=False)

    def run(self, tasks: Tasks) -> Iterator[tuple[int, Result]]:
        left, began = dict(tasks), time.monotonic()
        may_stay = self._workers is None and self._is_light(tasks)
        for done, index in enumerate(tasks):
            spent = time.monotonic() - began
            is_slow = spent > _START_UP / 2 and len(left) > 1 and spent * len(left) > 2 * _START_UP * done
            if self._workers != 0 and (is_slow or not may_stay):
                break
            yield index, self._job.run(left.pop(index))
        if left:
            self._packed = self._packed or self._job.packed()
            futures = {self._threads.submit(self._ask, steps): index for index, steps in left.items()}
            yield from ((futures[future], future.result()) for future in as_finished(futures))

    def _is_light(self, tasks: Tasks) -> bool:
        """Says whether the work may start in this process. The user's code may not: it could hang or crash."""
        snapshot = snapshot_of(self._job.cluster)
        is_ours = self._job.builtin and all(is_podfits(step) for steps in tasks.values() for step in steps)
        return bool(is_ours) and (len(tasks) == 1 or len(snapshot.nodes) + len(snapshot.pods) < _SMALL)

    def _ask(self, steps: Sequence[Step]) -> Result:
        """Runs one scenario on the calling thread's worker, and discards the worker if it dies or hangs."""
        if isinstance(packed := packed_steps(steps), str):
            return packed
        if not (executor := getattr(self._thread, "executor", None)):
            executor = self._thread.executor = loky.ProcessPoolExecutor(
                1, initializer=worker.start, initargs=(self._packed, self._watched)
            )
            self._executors.append(executor)
        try:
            # The scenario's time starts once the worker has loaded the cluster.
            executor.submit(int).result()
            return cast("Result", executor.submit(worker.run, packed).result(self._job.patience))
        except (TimeoutError, loky.BrokenProcessPool, BrokenPipeError) as error:
            executor.shutdown(kill_workers=True)
            self._thread.executor = None
            return self._job.overdue if isinstance(error, TimeoutError) else _death(error)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for executor in self._executors:
            executor.shutdown(kill_workers=True)
        # This also ends a worker that a thread was just starting.
        self._held.close()
        self._threads.shutdown()
        self._watched.close()


def _death(error: Exception) -> str:
    """Words a worker's death. loky has the exit code only in its message, as in `{SIGKILL(-9)}`."""
    if not (found := re.search(r"\((-?)(\d+)\)}", str(error))):
        return "The worker died."
    return f"The worker died {'of signal' if found[1] else 'with exit code'} {found[2]}."
