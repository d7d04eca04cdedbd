"""The tabs that are only read: the explanation, and what moved."""

from podfit.views.blocks import Text
from podfit.widgets.controls import html
from podfit.widgets.panels.panel import Panel, words
from podfit.widgets.session import Session
from podfit.widgets.solving import Outcome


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
        return words("", idle if is_idle else answer._blocks(), answer.caveats)


class Moves(Explanation):
    def _html(self, outcome: Outcome) -> str:
        if outcome.diff is None:
            return words("", [Text("This is the baseline. Make an edit to see what it moves.")])
        return words(outcome.diff.summary, outcome.diff._blocks())
