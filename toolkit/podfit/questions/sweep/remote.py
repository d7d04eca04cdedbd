"""Runs scenarios on a Dask cluster, whose scheduler decides where and when.

When a worker dies, Dask sends its tasks to other workers, and a scenario that killed it would kill those too.
So a task refuses to start twice. Such tasks get one more try at the end, one at a time, which shows whose
fault it was.
"""

import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import KilledWorker, WorkerPlugin, get_client, get_worker

from podfit.model.clock import cancelled_by
from podfit.questions.sweep.job import POLL, Job, Tasks, as_finished, failure, packed_steps
from podfit.questions.sweep.rows import Result

_WAIT_FOR_A_WORKER = 60.0


class _JobPlugin(WorkerPlugin):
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
                return results.get(timeout=POLL)
        return job.overdue


def _scenario(sweep: str, attempt: str, steps: bytes) -> Result | None:
    """Runs on a worker. Returns None if this attempt had started on another worker before."""
    client: Any = get_client()
    plugin = get_worker().plugins[sweep]
    assert isinstance(plugin, _JobPlugin)
    if client.get_metadata([sweep, attempt], default=False):
        return None
    client.set_metadata([sweep, attempt], True)
    return plugin.run(steps)


class Remote:
    def __init__(self, job: Job, client: Any) -> None:
        self._client, self._name = client, f"podfit-sweep-{uuid.uuid4().hex}"
        self._executor = client.get_executor(pure=False)
        self._plugin: _JobPlugin | None = _JobPlugin(job.packed())
        self._last_seen = time.monotonic()

    def run(self, tasks: Tasks) -> Iterator[tuple[int, Result]]:
        packed = {index: packed_steps(steps) for index, steps in tasks.items()}
        yield from ((index, error) for index, error in packed.items() if isinstance(error, str))
        sendable = {index: steps for index, steps in packed.items() if isinstance(steps, bytes)}
        if self._plugin and sendable:
            plugin, self._plugin = self._plugin, None
            self._client.register_plugin(plugin, name=self._name)
            self._last_seen = time.monotonic()
        interrupted = []
        for index, result in self._attempt(sendable):
            if result is None:
                interrupted.append(index)
            else:
                yield index, result
        for index in interrupted:
            [(_, result)] = self._attempt({index: sendable[index]})
            yield index, "The worker died." if result is None else result

    def _attempt(self, tasks: Mapping[int, bytes]) -> Iterator[tuple[int, Result | None]]:
        """Yields each scenario's result as it arrives, or None where its worker died."""
        left = {
            self._executor.submit(_scenario, self._name, uuid.uuid4().hex, steps): index
            for index, steps in tasks.items()
        }
        for future in as_finished(list(left), self._may_have_workers):
            self._last_seen = time.monotonic()
            try:
                result = future.result()
            except Exception as error:  # noqa: BLE001
                result = None if isinstance(error, KilledWorker) else failure(error)
            yield left.pop(future), result
        yield from ((index, "The Dask cluster has no worker.") for index in left.values())

    def _may_have_workers(self) -> bool:
        if self._client.nthreads():
            self._last_seen = time.monotonic()
        return time.monotonic() - self._last_seen < _WAIT_FOR_A_WORKER

    def close(self) -> None:
        # The cluster may be gone, and the rows so far or the first error matter more.
        with suppress(Exception):
            self._executor.shutdown(wait=False)
            if self._plugin is None:
                self._client.unregister_worker_plugin(self._name)
                self._client.set_metadata(self._name, {})
