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
    """While the next is sought it is invisible, and only keeps the tabs from jumping."""

    def draw(self) -> Markup:
        session, page, answer = self.session, self.page, self.session.check
        way_on = None
        if answer is not None:
            shown = self._last = page.kept("verdict", lambda: self._answer(answer), answer, session.outcome)
            if has_stall(answer):
                way_on = page.link("Rollout", "See the rollout", ".primary")
            elif answer.unplaced:
                way_on = page.link("Ways out", "Find a way out", ".primary")
        elif session.solving.current:
            shown = tag("p.stale", "Solving…") + tag("div.former", self._last)
        else:
            shown = self._last = tag("p", "There is no verdict on this what-if.")
            way_on = page.button("Solve", session.solve, ".primary")
        return tag(
            "section.verdict",
            tag("div.answer", shown),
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
