"""The what-if as commands, as Python and as a report."""

from collections.abc import Callable

import ipywidgets

from podfit.asking.arguments import call_text
from podfit.model.errors import InputError
from podfit.questions.report.question import format_for, report
from podfit.questions.taints_to_lift.question import taints_to_lift
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Text
from podfit.widgets.controls import box, html, labelled, on_change
from podfit.widgets.panels.panel import Panel, words
from podfit.widgets.panels.saving import Saving
from podfit.widgets.session import Session
from podfit.widgets.solving import apart

_FORMATS = {"HTML": "html", "Markdown": "md", "JSON": "json"}


class Exporting(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._format = ipywidgets.Dropdown(options=_FORMATS)
        self.saving = Saving(session, "report", self._name, self._content)
        self.saving.widget.children = (
            labelled("Format", self._format, "short"),
            *self.saving.widget.children,
        )
        on_change(self._format, lambda: setattr(self.saving.path, "placeholder", self._name()))
        self._code = html()
        self.widget = box("column", self.saving.widget, self._code)

    def refresh(self) -> None:
        cluster, scope = self.session.cluster, self.session.scope
        if not self.is_new("code", cluster, scope):
            return
        changes, edits = cluster.changes, self.session.what_if.edits
        blocks: list[Block] = [Text("There are no edits yet, and so no commands.")] * (not changes)
        blocks.append(Commands("As kubectl commands, which podfit never runs", tuple(changes.commands)))
        for change in changes:
            notes = " ".join((*change.caveats, *change.notes)) or "There is no command for this." * (
                not change.commands
            )
            blocks += [Text(notes, change.sentence)] if notes else []
        asking = f"pf.{call_text('check', pods=scope.pods)}".replace(
            "(", "(cluster" + ", " * (scope.pods is not None), 1
        )
        python = "\n".join([*(each.python for each in edits), asking])
        blocks.append(Commands("As Python, where `cluster` is the baseline", (python,)))
        blocks.append(Text("In the next cell, the explorer's `.cluster` is this what-if."))
        self._code.value = words("", blocks)

    def _name(self) -> str:
        return f"podfit-report.{self._format.value}"

    def _content(self, name: str) -> Callable[[], bytes]:
        session, chosen = self.session, format_for(name, None)
        outcome, fix, cluster, scope = session.outcome, session.fix, session.cluster, session.scope
        if outcome is None:
            raise InputError("There is no answer to report yet. Wait for the verdict, or click Solve.")

        def make() -> bytes:
            answers: list[Answer] = [answer for answer in (*outcome, fix) if answer is not None]
            if fix is None and outcome.check.verdict != "feasible":
                answers.append(taints_to_lift(apart(cluster), pods=scope.pods, timeout=scope.timeout))
            return report(answers, format=chosen).encode()

        return make
