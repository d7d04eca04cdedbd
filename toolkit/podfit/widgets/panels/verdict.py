"""The verdict, what moved, and the fix."""

from collections.abc import Sequence
from itertools import takewhile

import ipywidgets
from markupsafe import Markup

from podfit.model.words import counted
from podfit.questions.taints_to_lift.question import Lift, taints_in_fix
from podfit.views.answer import badge_of, blocks_of
from podfit.views.blocks import Picture, Text
from podfit.views.render.html import fragment
from podfit.widgets import choices, switches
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
        self._spare = self.button("Find one that leaves alone what I tainted or cordoned", self._find_sparing)
        dismiss = self.button("Close", lambda: setattr(session, "fix", None))
        self._fix_card = box("column card fix", self._fix, box("row", self._apply, self._spare, dismiss))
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
            self._summary.value = fragment(answer.summary, (), verdict=badge_of(answer))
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
            self._show_fix(fix, () if answer is None else answer.caveats)

    def _show_fix(self, fix: Lift, said: Sequence[str]) -> None:
        blocks = takewhile(lambda block: not isinstance(block, Picture), blocks_of(fix))
        self._fix.value = words(fix.summary, blocks, [each for each in fix.caveats if each not in said])
        set_shown(self._apply, len(fix.taints))
        set_shown(
            self._spare, not set(switches.added_taints(self.session.what_if)).isdisjoint(taints_in_fix(fix))
        )

    def _find_sparing(self) -> None:
        targets = dict.fromkeys(taint.target for taint in switches.added_taints(self.session.what_if))
        self.session.find_fix(["lifecycle", *targets])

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
        on_change(self._pods, session.handler(self._narrow))
        on_change(
            self._limit, session.handler(lambda: session.narrow(Scope(session.scope.pods, self._limit.value)))
        )
        self.widget = box(
            "row settings",
            labelled("Pods to place", self._pods),
            labelled("Time limit", self._limit, "narrow"),
        )

    def refresh(self) -> None:
        self._pods.offer(self.session.snapshot.derive(choices.scopes))
        if self.is_new("scope", self.session.scope):
            self._pods.value = _in_words(self.session.scope)

    def _narrow(self) -> None:
        try:
            if self._pods.value != _in_words(self.session.scope):
                self.session.narrow(Scope(self._pods.value or None, self.session.scope.timeout))
        finally:
            self._pods.value = _in_words(self.session.scope)


def _in_words(scope: Scope) -> str:
    return "" if scope.pods is None else str(scope.pods)
