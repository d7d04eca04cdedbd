"""A plan for servicing nodes in waves."""

from typing import Any

from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.questions.drain_plan.question import drain_plan
from podfit.widgets import choices
from podfit.widgets.page import Page, hint, tag
from podfit.widgets.panels.panel import Panel
from podfit.widgets.panels.viewer import Viewer
from podfit.widgets.session import Session

_NODES, _SPARES, _MOST = "Nodes to service", "Spare nodes", "Most in a wave"
_ABOUT = (
    "Finds the fewest waves in which nodes can be drained, serviced and brought back, with a place for every pod. "
    "The plan starts from this what-if, and follows its edits."
)


class Draining(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._viewer = Viewer(session, page, "plan")
        self._options: dict[str, Any] | None = None

    def draw(self) -> Markup:
        page = self.page
        form = tag(
            "div.form.row",
            page.text(_NODES, "all", self.session.snapshot.derive(choices.node_groups), self._forget),
            page.number(_SPARES, "0", self._forget),
            page.number(_MOST, "any", self._forget),
            page.button("Plan", self._plan, ".primary"),
        )
        return tag("div.column.fill", form, self._answer())

    def _answer(self) -> list[Markup]:
        if self._options is None:
            return [hint(_ABOUT)]
        if self.session.outcome is None:
            return [self.awaited()]
        asked = self.ask("Planning the waves", drain_plan, **self._options)
        if asked.result is None:
            return [self.awaited(asked)]
        return [tag("div.headline", asked.result.headline), self._viewer.of_answer(asked.result)]

    def _forget(self) -> None:
        """A plan must not stand under other settings than its own."""
        self._options = None

    def _plan(self) -> None:
        text, most = self.page.typed(_NODES), self.page.count(_MOST)
        if most == 0:
            raise InputError("A wave needs at least one node.")
        nodes = choices.nodes_meant(text, self.session.snapshot) if text else None
        self._options = {"nodes": nodes, "surge": self.page.count(_SPARES) or 0, "max_nodes": most}
        self.session.ask_again()
