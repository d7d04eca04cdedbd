"""The verdict, what moved, and the fix."""

import ipywidgets
from markupsafe import Markup

from podfit.model.words import counted
from podfit.views.blocks import Commands, Table, Text
from podfit.views.html import fragment
from podfit.widgets import choices
from podfit.widgets.controls import Picker, Widget, box, html, labelled, on_change, set_shown
from podfit.widgets.panels.panel import Panel, set_stale, words
from podfit.widgets.session import Session
from podfit.widgets.solving import Scope

_LIMITS = (2, 10, 30, 120, 600)
_CAVEATS = Markup("<details><summary>⚠ {} could change this answer</summary>{}</details>")


class Verdict(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._summary, self._moves, self._caveats = html("summary"), html("moves"), html("caveats")
        self._answer = box("column tight grow", self._summary, self._moves, self._caveats)
        self._solve = self.button("Solve", session.solve, primary=True)
        self._find = self.button("Find the fewest taints to lift", session.find_fix, primary=True)
        self._fix = html()
        self._apply = self.button("Apply to the what-if", session.apply_fix, primary=True)
        dismiss = self.button("Close", lambda: setattr(session, "fix", None))
        self._fix_card = box("column card fix", self._fix, box("row", self._apply, dismiss))
        self.widget = box(
            "column", box("row middle card verdict", self._answer, self._solve, self._find), self._fix_card
        )

    def refresh(self) -> None:
        answer, outcome, fix = self.session.check, self.session.outcome, self.session.fix
        is_solving = self.session.solving.current is not None
        set_stale(self._answer, is_solving and answer is None)
        set_shown(self._solve, outcome is None and not is_solving)
        if answer is None and not (is_solving and self._summary.value):
            self._summary.value, self._moves.value, self._caveats.value = self.no_answer(), "", ""
            self.is_new("answer", None)
        if answer is not None and self.is_new("answer", answer):
            self._summary.value = fragment(answer.summary, (), verdict=answer.verdict)
            caveats = Markup(words("", (), answer.caveats))
            self._caveats.value = _CAVEATS.format(counted(len(answer.caveats), "caveat"), caveats) * bool(
                answer.caveats
            )
        if answer is not None:
            self._show_moves()
        if answer is not None or not is_solving:
            set_shown(self._find, answer is not None and answer.verdict != "feasible" and fix is None)
        self._find.disabled = answer is None
        set_shown(self._fix_card, fix is not None)
        if fix is not None and self.is_new("fix", fix):
            edits = len(fix.cluster.changes) - len(self.session.cluster.changes)
            blocks = [
                b
                for b in fix._blocks()
                if isinstance(b, Text | Commands) or (isinstance(b, Table) and b.title != "Placements")
            ]
            self._fix.value = words(
                fix.summary,
                blocks,
                [each for each in fix.caveats if answer is None or each not in answer.caveats],
            )
            set_shown(self._apply, edits)

    def _show_moves(self) -> None:
        outcome = self.session.outcome
        if not self.session.what_if.edits:
            self._moves.value = ""
        elif outcome is None or outcome.diff is None:
            self._moves.value = words("", [Text("…", "Against the baseline:")])
        else:
            self._moves.value = words("", [Text(outcome.diff.summary, "Against the baseline:")])


class Settings(Panel):
    """Which pods the verdict is about, and how long it may take."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._pods = Picker("Pods to place", "all pending pods")
        limits = sorted({*_LIMITS, session.scope.timeout})
        self._limit: Widget = ipywidgets.Dropdown(
            options=[(f"{seconds:g} s", seconds) for seconds in limits], value=session.scope.timeout
        )
        self._pods.value = _in_words(session.scope)
        on_change(self._pods, self._narrow)
        on_change(
            self._limit, session.handler(lambda: session.narrow(Scope(session.scope.pods, self._limit.value)))
        )
        self.widget = box(
            "row", labelled("Pods to place", self._pods), labelled("Time limit", self._limit, "narrow")
        )

    def refresh(self) -> None:
        self._pods.offer(self.session.snapshot.derive(choices.scopes))
        self._pods.value = _in_words(self.session.scope)

    def _narrow(self) -> None:
        if self._pods.value != _in_words(self.session.scope):
            with self.session.acting():
                self.session.narrow(Scope(self._pods.value or None, self.session.scope.timeout))


def _in_words(scope: Scope) -> str:
    return "" if scope.pods is None else str(scope.pods)
