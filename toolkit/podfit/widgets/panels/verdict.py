"""The verdict, with what moved and the caveats, and beside it the progress."""

from markupsafe import Markup

from podfit.model.words import counted
from podfit.questions.check import Check, has_stall
from podfit.widgets.page import prose, tag
from podfit.widgets.panels.header import progress
from podfit.widgets.panels.panel import Panel, headline
from podfit.widgets.wording import words


class Verdict(Panel):
    _last: Markup | None = None
    """It stays, dimmed, while the next is sought."""

    def draw(self) -> Markup:
        session, page, answer = self.session, self.page, self.session.check
        is_stale, way_on = answer is None, None
        if answer is not None:
            self._last = page.kept("verdict", lambda: self._answer(answer), answer, session.outcome)
            if has_stall(answer):
                way_on = page.link("Rollout", "See the rollout", ".primary")
            elif answer.unplaced:
                way_on = page.link("Ways out", "Find a way out", ".primary")
        elif not session.solving.current:
            self._last, is_stale = tag("p", "There is no verdict on this what-if."), False
            way_on = page.button("Solve", session.solve, ".primary")
        return tag(
            "section.verdict",
            tag("div.answer" + ".stale" * is_stale, self._last or "Solving…"),
            tag("div.aside", progress(session, page) or way_on),
        )

    def _answer(self, answer: Check) -> Markup:
        outcome = self.session.outcome
        # The headline itself names the pods that are newly stranded.
        moves = (
            outcome.diff.summary if outcome and outcome.diff is not None and not answer.newly_unplaced else ""
        )
        warning = f"⚠ {counted(len(answer.caveats), 'caveat')} could change this answer"
        caveats = tag("details.caveats", tag("summary", warning), words("", (), answer.caveats))
        return tag("div.summary", headline(answer)) + tag(
            "div.remarks",
            answer.caveats and caveats,
            moves and tag("span.moves", tag("b", "Against the baseline: "), prose(moves)),
        )
