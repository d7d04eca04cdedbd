"""The ways out, side by side. Each keeps the what-if's edits, and can be applied to it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from markupsafe import Markup

from podfit.cluster.cluster import without_taints
from podfit.model.words import counted
from podfit.questions.check import Check, has_stall, ways_out_of
from podfit.questions.keeping import keeping_edits
from podfit.questions.make_room.question import make_room
from podfit.questions.nodes_to_add.question import nodes_to_add
from podfit.questions.taints_to_lift.question import Lift, taints_in_fix, taints_to_lift
from podfit.views.answer import Answer, badge_of
from podfit.views.rewording import clauses_in, unsaid
from podfit.widgets import edits
from podfit.widgets.history import WhatIf
from podfit.widgets.page import Page, hint, prose, tag
from podfit.widgets.panels.panel import Panel, Shown, badge
from podfit.widgets.panels.viewer import Viewer
from podfit.widgets.session import Asked, Session
from podfit.widgets.wording import words
from podfit.workloads.lookup import PodChoice

_FOR, _ALL = "For", "all the pods to place"
_MOST_STEPS = 3


class _Way(NamedTuple):
    doing: str
    question: Callable[..., Any]
    options: dict[str, str]
    applied: Callable[[WhatIf, Any], WhatIf]


def _lifted(what_if: WhatIf, answer: Any) -> WhatIf:
    return what_if.then(without_taints(what_if.cluster, taints_in_fix(answer)))


def _moved(what_if: WhatIf, answer: Any) -> WhatIf:
    return what_if.after([edits.moving(answer)])


def _grown(what_if: WhatIf, answer: Any) -> WhatIf:
    return what_if.after(edits.adding(answer))


# The quickest searches are first, since each waits for those before it.
_WAYS = {
    "Lift taints": _Way("Looking for taints to lift", taints_to_lift, {}, _lifted),
    "Add nodes": _Way("Looking for nodes to add", nodes_to_add, {}, _grown),
    "Move pods": _Way("Looking for pods to move", make_room, {"allow": "move"}, _moved),
    "Preempt pods": _Way("Looking for pods to preempt", make_room, {"allow": "preempt"}, _moved),
}


class WaysOut(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._viewer = Viewer(session, page, "way")
        self._opened: Shown | None = None

    def draw(self) -> Markup:
        session, answer = self.session, self.session.check
        if answer is None or session.outcome is None:
            return self.awaited()
        if not answer.unplaced and has_stall(answer):
            return hint("It is a rollout that may not finish. The tab Rollout says why, and what would help.")
        if not answer.unplaced:
            return hint("No pod that was asked about is left without a place, so there is nothing to find.")
        aims = _aims(answer, session.what_if.pods)
        menu = self.page.select(_FOR, list(aims)) if len(aims) > 1 else None
        pods = aims[self.page.values[_FOR] if menu else _ALL]
        asked = {
            title: self.ask(way.doing, partial(keeping_edits, way.question), pods=pods, **way.options)
            for title, way in _WAYS.items()
        }
        for title, each in asked.items():
            if each.result is not None and each.result is self._opened:
                return self._details(title, each.result)
        about = "Each remedy is tried alone" + ", and keeps your edits" * bool(session.cluster.changes) + "."
        if isinstance(pods, list) and pods is not aims[_ALL]:
            left = len(answer.placements) + len(answer.unplaced) - len(pods)
            about += f" This choice leaves out {counted(left, 'pod')} with no place before."
        cards = [self._card(title, each, answer.summary) for title, each in asked.items()]
        return tag("div.column.fill", tag("div.row", menu, hint(about)), tag("div.ways", cards))

    def _card(self, title: str, asked: Asked[Shown], headline: str) -> Markup:
        if (shown := asked.result) is None:
            return tag("section.card.way", tag("b", title), self.awaited(asked), aria_label=title)
        answer = shown.answer
        # The headline and the line above the cards say which pods are asked about.
        scope = (part for parts in clauses_in(answer.summary) for part in parts if " asked about" in part)
        summary = unsaid(answer.summary, [headline, *scope])
        # Only a summary about taints does not say its steps.
        changes = answer.cluster.changes[len(self.session.cluster.changes) :]
        steps = [change.sentence for change in changes if isinstance(answer, Lift)]
        if len(steps) > _MOST_STEPS:
            steps[_MOST_STEPS - 1 :] = [f"And {len(steps) - _MOST_STEPS + 1:,} more."]
        text = tag("div.text", words(summary), [tag("p.step", prose(step)) for step in steps])
        caveats = answer.caveats and tag("p.hint", f"⚠ {counted(len(answer.caveats), 'caveat')}")
        details = self.page.button(
            "Details", partial(setattr, self, "_opened", shown), key=f"Details {title}"
        )
        heading = tag("div.row", tag("b", title), badge(_badge(answer)))
        buttons = tag("div.row", self._apply(title, shown), details)
        return tag("section.card.way", heading, text, caveats, buttons, aria_label=title)

    def _details(self, title: str, shown: Shown) -> Markup:
        back = self.page.button("← All ways out", partial(setattr, self, "_opened", None))
        summary = words(shown.answer.summary, badge=_badge(shown.answer))
        top = tag("div.row", back, tag("div.grow", summary), self._apply(title, shown))
        return tag("div.column.fill", top, self._viewer.of_answer(shown))

    def _apply(self, title: str, shown: Shown) -> Markup:
        session, answer = self.session, shown.answer

        def apply() -> None:
            session.go(_WAYS[title].applied(session.what_if, answer))
            self.page.tab = "Map"

        is_change = len(answer.cluster.changes) > len(session.cluster.changes)
        return self.page.button("Apply", apply if is_change else None, ".primary", f"Apply {title}")


def _badge(answer: Answer) -> str:
    """A green badge would read as if the remedy had been applied."""
    return "" if badge_of(answer) == "feasible" else badge_of(answer)


def _aims(answer: Check, pods: PodChoice | None) -> dict[str, PodChoice | None]:
    """Returns the sets of pods to find a remedy for. A pod that never had a place may rule out every remedy."""
    ways = ways_out_of(answer)
    if ways is None or not 0 < len(ways.had_places) < len(answer.placements) + len(answer.unplaced):
        return {_ALL: pods}
    names = [name.replace("/", "/pod/", 1) for name in ways.had_places]
    return {"the pods that had a place before your edits": names, _ALL: pods}
