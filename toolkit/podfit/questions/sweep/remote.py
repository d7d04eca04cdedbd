"""Running scenarios on a Dask cluster.

Left to itself, Dask tries a task that kills its worker on three more, and blames the tasks that waited beside
it. So each scenario is tied to one worker here, and goes out only when that worker has a free thread.
"""

import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from distributed import KilledWorker, WorkerPlugin, get_worker

from podfit.model.clock import cancelled_by, tick
from podfit.questions.sweep.job import Job, Tasks, failure, packed_steps
from podfit.questions.sweep.rows import Result

_POLL = 0.2
_WAIT_FOR_A_WORKER = 60.0


class _Delivery(WorkerPlugin):
    """Takes the job to each worker once, also to one that joins or restarts later."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    def setup(self, worker: Any) -> None:
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._job: Job | None = None

    def teardown(self, worker: Any) -> None:
        self._stop.set()

    def run(self, steps: bytes) -> Result:
        with self._lock:
            job = self._job = self._job or Job.unpacked(self._packed)
        results: SimpleQueue[Result] = SimpleQueue()

        def work() -> None:
            with cancelled_by(self._stop):
                results.put(job.run_packed(steps))

        # A thread cannot be killed, but Dask's own need not wait for this one.
        threading.Thread(target=work, daemon=True).start()
        deadline = time.monotonic() + job.patience
        while time.monotonic() < deadline and not self._stop.is_set():
            with suppress(Empty):
                return results.get(timeout=_POLL)
        return job.overdue


def _run(sweep: str, steps: bytes) -> Result:
    delivery = get_worker().plugins[sweep]
    assert isinstance(delivery, _Delivery)
    return delivery.run(steps)


@dataclass(eq=False)
class _Task:
    index: int
    steps: bytes
    worker: str = ""
    future: Any = None
    had_company: bool = False
    needs_solitude: bool = False


class Remote:
    def __init__(self, job: Job, client: Any) -> None:
        self._client, self._name = client, f"podfit-sweep-{uuid.uuid4().hex}"
        self._packed: bytes | None = job.packed()
        self._running: list[_Task] = []
        self._wake = threading.Event()
        self._last_seen = time.monotonic()

    def run(self, tasks: Tasks) -> Iterator[tuple[int, Result]]:
        waiting: deque[_Task] = deque()
        for index, steps in tasks.items():
            if isinstance(packed := packed_steps(steps), str):
                yield index, packed
            else:
                waiting.append(_Task(index, packed))
        if self._packed and waiting:
            packed, self._packed = self._packed, None
            self._client.register_plugin(_Delivery(packed), name=self._name)
            self._last_seen = time.monotonic()
        demand = None
        while waiting or self._running:
            tick()
            self._wake.clear()
            threads = self._client.nthreads()
            yield from self._collect(threads, waiting)
            self._send(threads, waiting)
            if threads:
                self._last_seen = time.monotonic()
            elif time.monotonic() - self._last_seen > _WAIT_FOR_A_WORKER:
                yield from ((task.index, "The Dask cluster has no worker.") for task in waiting)
                return
            elif demand is None or demand.done():
                # An adaptive cluster starts workers only when a task waits.
                demand = self._client.submit(int, pure=False)
            if waiting or self._running:
                self._wake.wait(_POLL)

    def _collect(self, threads: dict[str, int], waiting: deque[_Task]) -> Iterator[tuple[int, Result]]:
        for task in [each for each in self._running if each.future.done() or each.worker not in threads]:
            result = _result(task.future)
            self._running.remove(task)
            task.future.cancel()
            if result is None and task.had_company:
                waiting.append(_Task(task.index, task.steps, needs_solitude=True))
            else:
                yield task.index, "The worker died." if result is None else result

    def _send(self, threads: dict[str, int], waiting: deque[_Task]) -> None:
        for worker, count in threads.items():
            here = [task for task in self._running if task.worker == worker]
            while waiting and len(here) < count:
                if here and (waiting[0].needs_solitude or here[0].needs_solitude):
                    break
                task = waiting.popleft()
                task.worker = worker
                task.future = self._client.submit(_run, self._name, task.steps, workers=[worker], pure=False)
                task.future.add_done_callback(lambda _: self._wake.set())
                self._running.append(task)
                here.append(task)
                for each in here:
                    each.had_company |= len(here) > 1

    def close(self) -> None:
        # The cluster may be gone, and the rows so far or the first error matter more.
        with suppress(Exception):
            self._client.cancel([task.future for task in self._running])
            if self._packed is None:
                self._client.unregister_worker_plugin(self._name)


def _result(future: Any) -> Result | None:
    """None if the worker died first. A result that went down with its worker never arrives."""
    deadline = time.monotonic() + _WAIT_FOR_A_WORKER
    while future.done() and time.monotonic() < deadline:
        try:
            result: Result = future.result(timeout=_POLL)
        except TimeoutError:
            continue
        except KilledWorker:
            break
        except Exception as error:  # noqa: BLE001
            return failure(error)
        return result
    return None
