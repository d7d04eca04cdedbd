"""The tabs that are only read: the explanation, what moved, and further questions."""

from collections.abc import Callable

from podfit.cluster.cluster import Cluster
from podfit.views.answer import Answer, blocks_of
from podfit.views.blocks import Text
from podfit.widgets.controls import box, hint, html, set_shown
from podfit.widgets.panels.panel import Panel, words
from podfit.widgets.session import Session
from podfit.widgets.solving import Outcome, Scope


class Explanation(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.widget = html()

    def refresh(self) -> None:
        outcome = self.session.outcome
        if outcome is None:
            self.widget.value = self.no_answer()
            self.is_new("text", None)
        elif self.is_new("text", outcome):
            self.widget.value = self._html(outcome)

    def _html(self, outcome: Outcome) -> str:
        answer = outcome.check
        is_idle = not answer.unplaced and answer.placements.is_empty()
        idle = [
            Text("Nothing waits for a node. Drain a node or scale a workload to see whether there is room.")
        ]
        return words("", idle if is_idle else blocks_of(answer), answer.caveats)


class Moves(Explanation):
    def _html(self, outcome: Outcome) -> str:
        if outcome.diff is None:
            return words("", [Text("This is the baseline. Make an edit to see what it moves.")])
        return words(outcome.diff.summary, blocks_of(outcome.diff))


class Question(Panel):
    """A tab for a further question, which is asked after the verdict and only while the tab is open."""

    def __init__(
        self, session: Session, about: str, label: str, ask: Callable[[Cluster, Scope], Answer]
    ) -> None:
        super().__init__(session)
        self._label, self._ask = label, ask
        self._answer = html()
        self._again = self.button("Ask again", lambda: self.is_new("asked", None))
        self._is_answered = False
        self.widget = box("column", hint(about), self._answer, box("row", self._again))

    def refresh(self) -> None:
        session, outcome = self.session, self.session.outcome
        cluster, scope = session.cluster, session.scope
        if self.is_new("asked", outcome, session.epoch):
            self._is_answered = False
            if outcome is not None:
                session.ask(
                    self._label,
                    lambda: _answer_html(self._ask(session.solver.own(cluster), scope)),
                    self._show,
                )
        if not self._is_answered:
            self._answer.value = self.no_answer()
        set_shown(self._again, outcome is not None and not (self._is_answered or session.solving.current))

    def _show(self, markup: str) -> None:
        self._answer.value, self._is_answered = markup, True


def _answer_html(answer: Answer) -> str:
    return words(answer.summary, blocks_of(answer), answer.caveats)
