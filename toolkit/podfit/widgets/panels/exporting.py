"""The what-if as commands, as Python and as a report."""

from functools import partial

from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.questions.keeping import keeping_edits
from podfit.questions.report.question import DEFAULT_TITLE, format_for, report
from podfit.questions.taints_to_lift.question import Lift, taints_to_lift
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Text
from podfit.widgets.history import WhatIf
from podfit.widgets.page import hint, tag
from podfit.widgets.panels.panel import Panel, Shown
from podfit.widgets.panels.rollout import is_idle
from podfit.widgets.panels.saving import Content, saving
from podfit.widgets.solving import apart
from podfit.widgets.wording import words

_TITLE, _FORMAT = "Title", "Format"
_SUFFIXES = {"HTML": "html", "Markdown": "md", "JSON": "json"}
_ABOUT = "The report has the verdict, what moved, and the answers of the tabs that you have opened since the last edit."


class Exporting(Panel):
    def draw(self) -> Markup:
        page, what_if = self.page, self.session.what_if
        options = tag("div.row", page.text(_TITLE, DEFAULT_TITLE), page.select(_FORMAT, list(_SUFFIXES)))
        name = f"podfit-report.{_SUFFIXES[page.values[_FORMAT]]}"
        return tag(
            "div.column",
            options,
            saving(self.session, page, "report", name, self._content),
            hint(_ABOUT),
            page.kept("code", partial(_code, what_if), what_if),
        )

    def _content(self, name: str) -> Content:
        session, chosen = self.session, format_for(name, None)
        outcome, cluster, scope = session.outcome, session.cluster, session.scope
        if outcome is None:
            raise InputError("There is no answer to report yet. Wait for the verdict, or click Solve.")
        further = [shown.answer for shown in session.results(Shown) if not is_idle(shown.answer)]
        title = self.page.typed(_TITLE) or DEFAULT_TITLE

        def make() -> bytes:
            answers: list[Answer] = [answer for answer in (*outcome, *further) if answer is not None]
            if outcome.check.unplaced and not any(isinstance(each, Lift) for each in further):
                answers.append(
                    keeping_edits(taints_to_lift, apart(cluster), pods=scope.pods, timeout=scope.timeout)
                )
            return report(answers, format=chosen, title=title).encode()

        return Content(make)


def _code(what_if: WhatIf) -> Markup:
    changes = what_if.cluster.changes
    blocks: list[Block] = [Text("There are no edits yet, and so no commands.")] * (not changes)
    blocks.append(Commands("As kubectl commands, which podfit never runs", tuple(changes.commands)))
    for change in changes:
        notes = " ".join((*change.caveats, *change.notes)) or "There is no command for this." * (
            not change.commands
        )
        blocks += [Text(notes, change.sentence)] if notes else []
    asking = "pf.check(cluster" + f", pods={what_if.pods!r}" * (what_if.pods is not None) + ")"
    python = "\n".join([*(each.python for each in what_if.edits), asking])
    code = words("", [Commands("Where `cluster` is the baseline", (python,))])
    return words("", blocks) + tag("details.python", tag("summary", "As Python"), code)
