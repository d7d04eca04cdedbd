"""Work off the main thread, in which a newer job supersedes an older one."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from podfit.model.clock import CancelledError, cancelled_by

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Job(Generic[Result]):
    work: Callable[[], Result]
    """Runs without the lock, so it touches nothing that the widgets share."""
    done: Callable[[Result], None]
    """Runs with the lock, and only if the job is still wanted. So does `failed`."""
    failed: Callable[[BaseException], None]
    label: str = ""
    seconds: float | None = None
    """Its time limit, if it has one."""
    stop: threading.Event = field(default_factory=threading.Event)


class Worker:
    """Runs jobs in turn, in a thread that lives while there are any. `changed` is called after each."""

    def __init__(self, lock: threading.Condition, changed: Callable[[], None]) -> None:
        self._lock, self._changed = lock, changed
        self._jobs: dict[str, Job[Any]] = {}
        self.is_idle = True

    @property
    def current(self) -> Job[Any] | None:
        """The job that is running, or about to."""
        return next(iter(self._jobs.values()), None)

    def submit(self, name: str, job: Job[Any]) -> None:
        """Queues a job. It replaces any unfinished job of that name, whose result is dropped."""
        with self._lock:
            if older := self._jobs.pop(name, None):
                older.stop.set()
            self._jobs[name] = job
            if self.is_idle:
                self.is_idle = False
                threading.Thread(target=self._run, name="podfit-explorer", daemon=True).start()

    def cancel(self) -> None:
        with self._lock:
            while self._jobs:
                self._jobs.popitem()[1].stop.set()

    def _run(self) -> None:
        while job := self._next():
            try:
                with cancelled_by(job.stop):
                    result = job.work()
            except CancelledError:
                self._finish(job, lambda _: None, None)
            # A panic in a native library is no Exception, and would leave the explorer waiting for ever.
            except BaseException as error:  # noqa: BLE001
                self._finish(job, job.failed, error)
            else:
                self._finish(job, job.done, result)

    def _next(self) -> Job[Any] | None:
        with self._lock:
            self.is_idle = not self._jobs
            self._lock.notify_all()
            return self.current

    def _finish(self, job: Job[Any], deliver: Callable[[Any], None], result: object) -> None:
        with self._lock:
            if job.stop.is_set():
                return
            self._jobs = {name: other for name, other in self._jobs.items() if other is not job}
            try:
                deliver(result)
            except Exception as error:  # noqa: BLE001
                job.failed(error)
            self._changed()
