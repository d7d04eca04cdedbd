"""The explorer without its page: the state, and the solves that follow each change of it."""

import threading
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.model.words import counted, listed, quoted, verb
from podfit.questions.check import Check
from podfit.widgets.background import Job, Worker
from podfit.widgets.edits import changes_nothing
from podfit.widgets.history import History, Scenario, Study, WhatIf
from podfit.widgets.solving import Outcome, Scope, Solver
from podfit.workloads.lookup import PodChoice, select_pods

Result = TypeVar("Result")


class Notice(NamedTuple):
    level: Literal["done", "warning", "error"]
    text: str
    traceback: str = ""
    offers_undo: bool = False


def notice_of(error: BaseException) -> Notice:
    if isinstance(error, InputError):
        return Notice("error", str(error))
    text = "podfit failed, which is a fault of its own."
    return Notice("error", text, "".join(traceback.format_exception(error)))


@dataclass(eq=False)
class Asked(Generic[Result]):
    """A piece of background work, which is running, has ended, or was cancelled."""

    inputs: object
    stop: threading.Event
    result: Result | None = None
    failure: Notice | None = None

    @property
    def is_running(self) -> bool:
        return self.result is None and self.failure is None and not self.stop.is_set()


class Session:
    """The explorer's state, read and changed only under `lock`. `show` runs under that lock after each change."""

    def __init__(self, scope: Scope, show: Callable[[], None]) -> None:
        self.lock = threading.Condition()
        self.history = History()
        self.timeout, self._first_pods = scope.timeout, scope.pods
        self.check: Check | None = None
        """The verdict on the what-if as it is now, as soon as it is known."""
        self.outcome: Outcome | None = None
        """Follows `check`."""
        self.notice: Notice | None = None
        self.saved: Study | None = None
        """What was last written to a file of scenarios, or read from one."""
        self.solver = Solver()
        """For jobs of `solving` only."""
        self._asked: dict[Hashable, Asked[Any]] = {}
        self._show = show
        # Apart, so that no verdict waits for an explanation, a chart or a file.
        self.solving, self.explaining, self.drawing, self.filing = self._workers = [
            Worker(self.lock, show) for _ in range(4)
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
    def scope(self) -> Scope:
        return Scope(self.what_if.pods, self.timeout)

    @property
    def busy_with(self) -> Job[Any] | None:
        return self.filing.current or self.solving.current

    @property
    def has_unsaved_scenarios(self) -> bool:
        saved = self.saved.scenarios if self.saved else {}
        return any(not (n in saved and saved[n].is_like(each)) for n, each in self.study.scenarios.items())

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Wraps each action of the user in the app, and shows any error as the notice."""
        with self.lock:
            try:
                yield
            except Exception as error:  # noqa: BLE001
                self.fail(error)
            self._show()

    def fail(self, error: BaseException) -> None:
        self.notice = notice_of(error)

    def open(self, study: Study) -> None:
        """Takes one step that Undo takes back."""
        earlier = self.history.now
        if earlier is None and self._first_pods is not None:
            study = replace(study, what_if=replace(study.what_if, pods=self._first_pods))
        self.history.go(study)
        self._moved(earlier)

    def adopt(self, read: Study, *, carries: bool = True) -> None:
        """Opens what was read, with the scenarios so far if it `carries` them, and says what became of them all."""
        earlier, sentences = self.history.now, []
        self.open(earlier.carried_to(read) if earlier and carries else read)
        kept = self.study.scenarios
        own = ["your scenarios"] * bool(earlier and earlier.scenarios)
        own += ["the edits that were open"] * bool(earlier and not earlier.is_kept)
        if own:
            sentences.append(
                f"The tab Scenarios keeps {listed(own)}." if carries else f"Undo brings back {listed(own)}."
            )
        elif kept:
            sentences.append(f"Opened with {counted(len(kept), 'scenario')}.")
        if lapsed := [name for name, each in kept.items() if each.problems]:
            do = verb(len(lapsed), "does", "do")
            sentences.append(f"{quoted(lapsed)} {do} not apply to this cluster.")
        if sentences:
            self.notice = Notice("warning" if lapsed else "done", " ".join(sentences))

    def go(self, what_if: WhatIf) -> None:
        if not Scenario.of(what_if).is_like(self.what_if):
            self.open(replace(self.study, what_if=what_if))

    def edit(self, what_if: WhatIf) -> bool:
        """Goes on to the present what-if with further edits. Returns False, and says so, if they change nothing."""
        if not changes_nothing(self.cluster, what_if.cluster):
            self.go(what_if)
            return True
        unread = [each for each in what_if.cluster.caveats if each not in self.cluster.caveats]
        text = "That changes nothing that scheduling reads, so no edit was added."
        self.notice = Notice("warning", " ".join([text, *unread]))
        return False

    def keep(self, name: str) -> None:
        """Keeps the what-if as a scenario. Undo brings back one that it replaces, and never loses a new one."""
        scenario, scenarios = Scenario.of(self.what_if), self.study.scenarios
        if name not in scenarios:
            self.history.amend(lambda study: study.joined({name: scenario}))
        elif not scenario.is_like(scenarios[name]):
            self.open(replace(self.study, scenarios={**scenarios, name: scenario}))
            self.notice = Notice("done", f"Saved over the scenario `{name}`.", offers_undo=True)

    def delete(self, name: str) -> None:
        others = {other: each for other, each in self.study.scenarios.items() if other != name}
        self.open(replace(self.study, scenarios=others))
        self.notice = Notice("done", f"Deleted the scenario `{name}`.", offers_undo=True)

    def undo(self) -> None:
        self._travel(self.history.undo, "Undid")

    def redo(self) -> None:
        self._travel(self.history.redo, "Redid")

    def narrow(self, pods: PodChoice | None) -> None:
        select_pods(self.snapshot, pods)
        self.go(replace(self.what_if, pods=pods))

    def solve(self) -> None:
        """Forgets the last answers, and asks again."""
        cluster, baseline, scope = self.cluster, self.what_if.baseline, self.scope
        self.check = self.outcome = None
        self._asked.clear()
        for worker in (self.solving, self.explaining, self.drawing):
            worker.cancel()

        def compared(outcome: Outcome) -> None:
            self.outcome = outcome

        def failed(error: BaseException) -> None:
            self._settle()
            self.fail(error)

        def ask(label: str, work: Callable[[], Any], done: Callable[[Any], None]) -> None:
            self.solving.submit(label, Job(work, done, failed, label, scope.timeout))

        def checked(answer: Check) -> None:
            self.check = answer
            if cluster is baseline:
                self._settle()
            else:
                ask(
                    "Comparing with the baseline",
                    lambda: self.solver.outcome(cluster, baseline, scope),
                    compared,
                )

        ask("Placing the pending pods", lambda: self.solver.check(cluster, scope), checked)

    def asked(
        self, label: str, work: Callable[[], Result], inputs: object = None, worker: Worker | None = None
    ) -> Asked[Result]:
        """Starts the work, unless it was started since the last change with this label and equal `inputs`."""
        if label not in self._asked or self._asked[label].inputs != inputs:
            asked = self._asked[label] = Asked[Result](inputs, threading.Event())

            def done(result: Result) -> None:
                asked.result = result

            def failed(error: BaseException) -> None:
                asked.failure = notice_of(error)

            (worker or self.solving).submit(label, Job(work, done, failed, label, self.timeout, asked.stop))
        return self._asked[label]

    def results(self, kind: type[Result]) -> list[Result]:
        """Returns what was found since the last change."""
        return [each.result for each in self._asked.values() if isinstance(each.result, kind)]

    def ask_again(self) -> None:
        """Forgets the work that gave no result, so that a panel that wants it starts it again."""
        self._asked = {
            k: each for k, each in self._asked.items() if each.is_running or each.result is not None
        }
        if self.outcome is None and not self.solving.current:
            self.solve()

    def file(self, label: str, work: Callable[[], Any], done: Callable[[Any], Any]) -> None:
        """Queues work that outlives a change, such as the reading or writing of a file."""
        self.filing.submit(label, Job(work, done, self.fail, label))

    def cancel(self) -> None:
        """Stops what the progress bar shows, and what waits behind it."""
        if self.filing.current:
            self.filing.cancel()
        else:
            self.solving.cancel()
            self._settle()

    def close(self) -> None:
        for worker in self._workers:
            worker.cancel()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until nothing runs in the background. Returns False if the time ran out first."""
        with self.lock:
            return self.lock.wait_for(lambda: all(worker.is_idle for worker in self._workers), timeout)

    def _settle(self) -> None:
        """A verdict stands even with no comparison."""
        if self.check is not None and self.outcome is None:
            self.outcome = Outcome(self.check, None)

    def _travel(self, step: Callable[[], None], did: str) -> None:
        earlier = self.study
        step()
        self._moved(earlier)
        if self.what_if is earlier.what_if:
            old, new = earlier.scenarios, self.study.scenarios
            names = (name for name in {**old, **new} if old.get(name) is not new.get(name))
            self.notice = Notice("done", f"{did} the change to the scenario {quoted(names)}.")

    def _moved(self, earlier: Study | None) -> None:
        self.history.now = self.study.rebased()
        try:
            select_pods(self.snapshot, self.what_if.pods)
        except InputError as error:
            self.history.now = replace(self.study, what_if=replace(self.what_if, pods=None))
            self.notice = Notice("warning", f"All pending pods are to be placed from here on. {error}")
        if earlier is None or earlier.what_if is not self.what_if:
            self.solve()
