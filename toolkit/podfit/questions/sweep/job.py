"""The cluster and the question that all the scenarios of a sweep share."""

import inspect
import pickle
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle

from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.model.clock import OutOfTimeError, tick, time_limit
from podfit.model.errors import InputError
from podfit.questions.diff.question import diff
from podfit.questions.sweep.dead_nodes import shortfall
from podfit.questions.sweep.rows import Result, row_of, with_shortfall
from podfit.questions.sweep.scenarios import Loss, Step, edited
from podfit.workloads.resolve import resolve

Tasks = Mapping[int, Sequence[Step]]

POLL = 0.2
"""A wait looks this often, in seconds, at whether the sweep was stopped."""
_GRACE = 2.0
"""A scenario gets these extra seconds for what no time limit covers, such as its edits."""


@dataclass(frozen=True, eq=False)
class Job:
    cluster: Cluster
    question: Callable[..., object]
    options: Mapping[str, Any]
    timeout: float

    @property
    def builtin(self) -> str | None:
        """The question's name, if it is one of podfit's."""
        # A function made by `exec` has no module.
        module = self.question.__module__ if inspect.isfunction(self.question) else None
        is_ours = module is not None and module.startswith("podfit.questions.")
        return self.question.__name__ if is_ours else None

    @cached_property
    def patience(self) -> float:
        """A scenario that ignores its time limit is given up after this many seconds."""
        seconds = 2 * self.timeout + _GRACE + len(snapshot_of(self.cluster).pods) / 2_000
        return min(seconds, threading.TIMEOUT_MAX)

    @property
    def overdue(self) -> str:
        return f"It was still running long after its timeout of {self.timeout:g} s."

    def arguments(self, what_if: Cluster) -> tuple[Sequence[Cluster], Mapping[str, Any]]:
        """Returns the clusters and the options with which the question is asked about a what-if."""
        clusters = (self.cluster, what_if) if self.question is diff else (what_if,)
        takes_timeout = "timeout" in inspect.signature(self.question).parameters
        return clusters, {**self.options, "timeout": self.timeout} if takes_timeout else self.options

    def run(self, steps: Sequence[Step]) -> Result:
        try:
            before = edited(self.cluster, steps[:-1])
            what_if = edited(before, steps[-1:])
            clusters, options = self.arguments(what_if)
            with time_limit(self.timeout):
                row = row_of(self.question(*clusters, **options))
            if "caveats" in row and self.builtin and any(isinstance(s, Loss) and s.is_failure for s in steps):
                with time_limit(self.timeout / 2):
                    return with_shortfall(row, shortfall(snapshot_of(before), snapshot_of(what_if)))
            return row
        except (Exception, SystemExit) as error:  # noqa: BLE001
            return failure(error)

    def run_packed(self, steps: bytes) -> Result:
        try:
            return self.run(pickle.loads(steps))
        except Exception as error:  # noqa: BLE001
            return failure(error)

    def packed(self) -> bytes:
        """Pickles the job without its snapshots: an edit is quick only on one that was resolved in its process."""
        cluster = self.cluster
        stores = baseline_of(cluster).store, snapshot_of(cluster).store
        try:
            return bytes(
                cloudpickle.dumps((*stores, cluster.changes, self.question, self.options, self.timeout))
            )
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise InputError(f"The question {unsendable(error)}") from error

    @classmethod
    def unpacked(cls, packed: bytes) -> "Job":
        first, store, changes, *asked = pickle.loads(packed)
        baseline = resolve(first)
        return cls(
            Cluster(baseline if store is first else resolve(store, baseline), baseline, changes), *asked
        )


def as_finished(
    futures: Collection[Future[Any]], keep_waiting: Callable[[], bool] = lambda: True
) -> Iterator[Future[Any]]:
    """Yields futures as they finish. Unlike `as_completed`, it notices when the sweep is cancelled."""
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    left = len(futures)
    while left:
        tick()
        try:
            yield finished.get(timeout=POLL)
            left -= 1
        except Empty:
            if not keep_waiting():
                return


def packed_steps(steps: Sequence[Step]) -> bytes | str:
    """Returns the pickled steps, or a sentence that says why they cannot be pickled."""
    try:
        return bytes(cloudpickle.dumps(steps))
    except Exception as error:  # noqa: BLE001
        return f"The what-if {unsendable(error)}"


def unsendable(error: Exception) -> str:
    return f"cannot be sent to a worker: {error}. With workers=0 it runs in this process."


def failure(error: BaseException) -> str:
    if isinstance(error, OutOfTimeError):
        return "The time ran out."
    return (
        str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    )
