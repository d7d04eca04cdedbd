"""The explorer without its widgets: the state, and the solves that follow each change of it."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from podfit.asking.taint_patterns import Protect
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.model.errors import InputError
from podfit.model.naming import unused
from podfit.model.snapshot import Snapshot
from podfit.questions.check import Check
from podfit.questions.taints_to_lift.question import Lift, taints_to_lift
from podfit.widgets.background import Job, Worker
from podfit.widgets.history import History, Study, WhatIf
from podfit.widgets.solving import Outcome, Scope, Solver, apart
from podfit.workloads.lookup import select_pods


class Notice(NamedTuple):
    level: Literal["done", "error"]
    text: str
    traceback: str = ""


def notice_of(error: BaseException) -> Notice:
    if isinstance(error, InputError):
        return Notice("error", str(error))
    text = f"podfit failed, which is a fault of its own: {type(error).__name__}: {error}"
    return Notice("error", text, "".join(traceback.format_exception(error)))


class Session:
    """The explorer's state, read and changed only under `lock`. `show` runs under that lock after each change."""

    def __init__(self, scope: Scope, show: Callable[[], None]) -> None:
        self.lock = threading.Condition()
        self.history = History()
        self.scope = scope
        self.check: Check | None = None
        """The verdict on the what-if as it is now, as soon as it is known."""
        self.outcome: Outcome | None = None
        """Follows `check`."""
        self.fix: Lift | None = None
        self.notice: Notice | None = None
        self.is_cancelled = False
        """Whether the user has stopped the solver since the last change."""
        self.epoch = object()
        """A new one each time that the background's work is dropped and begun again."""
        self.solver = Solver()
        """For jobs of `solving` only."""
        self._show = show
        self._is_nested = False
        # Apart, so that no verdict waits for an explanation, a chart or a file.
        self.solving, self.explaining, self.drawing, self.filing = self._workers = [
            Worker(self.lock, self._changed) for _ in range(4)
        ]

    @property
    def study(self) -> Study:
        if self.history.now is None:
            raise InputError("No cluster is open yet. Upload a dump or pick an example.")
        return self.history.now

    @property
    def what_if(self) -> WhatIf:
        return self.study.what_if

    @property
    def cluster(self) -> Cluster:
        return self.what_if.cluster

    @property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.cluster)

    @property
    def busy_with(self) -> Job[Any] | None:
        return self.filing.current or self.solving.current

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Wraps each action of the user in the app, and shows any error as the notice."""
        with self.lock:
            # A widget whose value a panel sets calls back too.
            is_nested, self._is_nested = self._is_nested, True
            if not is_nested:
                self.notice = None
            try:
                yield
            except Exception as error:  # noqa: BLE001
                self.fail(error)
            finally:
                self._is_nested = is_nested
            if not is_nested:
                self._changed()

    def handler(self, action: Callable[..., object]) -> Callable[..., None]:
        """Wraps `action` as a callback for a widget."""

        def handle(*arguments: Any) -> None:
            with self.acting():
                action(*arguments)

        return handle

    def fail(self, error: BaseException) -> None:
        self.notice = notice_of(error)

    def open(self, study: Study) -> None:
        self.history.go(study)
        self._moved()

    def adopt(self, study: Study) -> None:
        """Open what was read. Scenarios that were tried on the open baseline join those that it has."""
        if (now := self.history.now) and now.what_if.baseline is study.what_if.baseline:
            for name, what_if in study.scenarios.items():
                if name not in now.scenarios or now.scenarios[name].calls != what_if.calls:
                    now.scenarios[unused(name, now.scenarios)] = what_if
            study = replace(now, what_if=study.what_if)
        self.open(study)

    def go(self, what_if: WhatIf) -> None:
        if what_if.cluster is not self.cluster:
            self.open(replace(self.study, what_if=what_if))

    def edit(self, cluster: Cluster) -> None:
        """Record an edit. `cluster` is the present what-if with that edit made."""
        self.go(self.what_if.then(cluster))

    def undo(self) -> None:
        self.history.undo()
        self._moved()

    def redo(self) -> None:
        self.history.redo()
        self._moved()

    def reset(self) -> None:
        self.go(self.what_if.before(0))

    def narrow(self, scope: Scope) -> None:
        select_pods(self.snapshot, scope.pods)
        self.scope = scope
        self.solve()

    def solve(self) -> None:
        """Forget the last answers, and ask again."""
        cluster, baseline, scope = self.cluster, self.what_if.baseline, self.scope
        self.check = self.outcome = self.fix = None
        self.is_cancelled, self.epoch = False, object()
        for worker in (self.solving, self.explaining, self.drawing):
            worker.cancel()

        def compared(outcome: Outcome) -> None:
            self.outcome = outcome

        def checked(answer: Check) -> None:
            self.check = answer
            if cluster is baseline:
                self.outcome = Outcome(answer, None)
            else:
                label = "Comparing with the baseline"
                self.ask(label, lambda: self.solver.outcome(cluster, baseline, scope), compared)

        self.ask("Placing the pending pods", lambda: self.solver.check(cluster, scope), checked)

    def ask(self, label: str, work: Callable[[], Any], done: Callable[[Any], None]) -> None:
        """Queue work for the solver's thread, until the next change."""
        self.solving.submit(label, Job(work, done, self.fail, label, self.scope.timeout))

    def file(self, label: str, work: Callable[[], Any], done: Callable[[Any], None]) -> None:
        """Queue the reading or writing of a file."""
        self.filing.submit(label, Job(work, done, self.fail, label))

    def find_fix(self, protect: Protect = None) -> None:
        cluster, scope = self.cluster, self.scope

        def found(fix: Lift) -> None:
            self.fix = fix

        self.ask(
            "Looking for the fewest taints to lift",
            lambda: taints_to_lift(
                self.solver.own(cluster), pods=scope.pods, protect=protect, timeout=scope.timeout
            ),
            found,
        )

    def apply_fix(self) -> None:
        if self.fix is not None:
            self.edit(apart(self.fix.cluster, baseline_of(self.cluster)))

    def cancel(self) -> None:
        """Stop what the progress bar shows."""
        if self.filing.current:
            self.filing.cancel()
        else:
            self.solving.cancel()
            self.is_cancelled = True

    def close(self) -> None:
        for worker in self._workers:
            worker.cancel()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until nothing runs in the background. Returns False if the time ran out first."""
        with self.lock:
            return self.lock.wait_for(lambda: all(worker.is_idle for worker in self._workers), timeout)

    def _moved(self) -> None:
        try:
            select_pods(self.snapshot, self.scope.pods)
        except InputError as error:
            self.scope = Scope(None, self.scope.timeout)
            self.notice = Notice("done", f"All pending pods are to be placed from here on. {error}")
        self.solve()

    def _changed(self) -> None:
        self._is_nested = True
        try:
            self._show()
        finally:
            self._is_nested = False
