"""Running scenarios on this machine.

Each worker has its own pipes and one scenario at a time, so its death is that scenario's alone. The pools of
`multiprocessing` and loky break as a whole, and keep helper processes until Python exits.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import cast

from podfit.cluster.cluster import snapshot_of
from podfit.model.clock import tick
from podfit.questions.sweep.job import Job, Tasks, packed_steps
from podfit.questions.sweep.rows import Result
from podfit.questions.sweep.scenarios import Step, is_podfits

_START_UP = 1.5
"""About the seconds that a worker needs before it is of use."""
_SMALL = 2_000
"""Nodes and pods."""
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Local:
    """With `workers` None, there is one for each core, and quick work of podfit's own stays in this process."""

    def __init__(self, job: Job, workers: int | None) -> None:
        self._job, self._workers = job, workers
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._threads = ThreadPoolExecutor(workers or cores, "podfit-sweep")
        self._packed = b""
        self._mine = threading.local()
        self._lock = threading.Lock()
        self._started: list[_Worker] = []
        self._is_closed = False

    def run(self, tasks: Tasks) -> Iterator[tuple[int, Result]]:
        left, began = dict(tasks), time.monotonic()
        may_stay = self._workers is None and self._is_light(tasks)
        for done, index in enumerate(tasks):
            spent = time.monotonic() - began
            is_slow = spent > _START_UP / 2 and len(left) > 1 and spent * len(left) > 2 * _START_UP * done
            if self._workers != 0 and (is_slow or not may_stay):
                break
            yield index, self._job.run(left.pop(index))
        if not left:
            return
        self._packed = self._packed or self._job.packed()
        futures = {self._threads.submit(self._ask, steps): index for index, steps in left.items()}
        while futures:
            tick()
            for future in wait(futures, 0.2, FIRST_COMPLETED).done:
                yield futures.pop(future), future.result()

    def _is_light(self, tasks: Tasks) -> bool:
        """The user's code is never light, since it could hang or end this process."""
        snapshot = snapshot_of(self._job.cluster)
        is_ours = self._job.builtin and all(is_podfits(step) for steps in tasks.values() for step in steps)
        return bool(is_ours) and (len(tasks) == 1 or len(snapshot.nodes) + len(snapshot.pods) < _SMALL)

    def _ask(self, steps: Sequence[Step]) -> Result:
        if isinstance(packed := packed_steps(steps), str):
            return packed
        worker: _Worker | None = getattr(self._mine, "worker", None)
        if worker is None or not worker.is_alive:
            with self._lock:
                if self._is_closed:
                    return "The sweep was stopped."
                worker = self._mine.worker = _Worker()
                self._started.append(worker)
            if problem := worker.ask(self._packed):
                worker.close()
                return problem
        patience = min(self._job.patience, threading.TIMEOUT_MAX)
        alarm, began = threading.Timer(patience, worker.kill), time.monotonic()
        alarm.start()
        try:
            result = worker.ask(packed)
        finally:
            alarm.cancel()
        return (
            self._job.overdue if isinstance(result, str) and time.monotonic() - began >= patience else result
        )

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._started:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._started:
            worker.close()


class _Worker:
    def __init__(self) -> None:
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        # In a session of its own it gets no Ctrl-C, which is for the sweep to handle.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_ONE_THREAD, **os.environ, "PYTHONPATH": paths},
            start_new_session=True,
        )

    def kill(self) -> None:
        """With whatever a scenario started, which is in the worker's process group."""
        if self._process.returncode is None and hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, message: bytes) -> Result:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            return cast("Result", pickle.load(self._process.stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self.close()
            code = self._process.returncode
            return f"The worker died {f'of signal {-code}' if code < 0 else f'with exit code {code}'}."

    def close(self) -> None:
        self.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()
