"""The tabs that are only read: the explanation, what moved, and further questions."""

from markupsafe import Markup

from podfit.questions.evictions.question import evictions
from podfit.questions.simulate.question import simulate
from podfit.views.answer import blocks_of
from podfit.widgets.page import hint, tag
from podfit.widgets.panels.panel import Panel, Shown
from podfit.widgets.session import Asked
from podfit.widgets.wording import words


class Explanation(Panel):
    def draw(self) -> Markup:
        if (outcome := self.session.outcome) is None:
            return self.awaited()
        answer = outcome.check
        is_idle = not answer.unplaced and answer.placements.is_empty()
        idle = hint(
            "Nothing waits for a node. Drain a node or scale a workload to see whether there is room."
        )
        text = self.page.kept("explanation", lambda: words("", blocks_of(answer), answer.caveats), answer)
        return tag("div", is_idle and idle, text)


class Moves(Panel):
    def draw(self) -> Markup:
        outcome = self.session.outcome
        if not self.session.what_if.calls:
            return hint("This is the baseline. Make an edit to see what it moves.")
        if outcome is None:
            return self.awaited()
        if (moves := outcome.diff) is None:
            again = self.page.button("Compare again", self.session.solve)
            return tag("div.row", "The comparison with the baseline did not finish.", again)
        return self.page.kept("moves", lambda: words(moves.summary, blocks_of(moves)), moves)


class _Question(Panel):
    """A further question, which is asked after the verdict and only if its tab is opened."""

    about = ""

    def _asked(self) -> Asked[Shown]:
        raise NotImplementedError

    def draw(self) -> Markup:
        if self.session.outcome is None:
            return self.awaited()
        asked = self._asked()
        shown = asked.result
        return tag(
            "div.column", hint(self.about), [shown.headline, shown.whole] if shown else self.awaited(asked)
        )


class Scheduler(_Question):
    about = "The verdict says what is possible. This is what kube-scheduler would do, a pod at a time."

    def _asked(self) -> Asked[Shown]:
        return self.ask("Simulating kube-scheduler", simulate, pods=self.session.what_if.pods)


class Evictions(_Question):
    about = "The verdict leaves running pods where they are. These are the ones that NoExecute taints evict."

    def _asked(self) -> Asked[Shown]:
        return self.ask("Looking for evictions", evictions)
