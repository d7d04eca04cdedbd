"""The map of the what-if, and beside it the details of the pod or the node that was clicked."""

from collections.abc import Callable
from functools import lru_cache, partial

from markupsafe import Markup

from podfit.cluster.cluster import Cluster
from podfit.questions.check import Check
from podfit.views.answer import blocks_of
from podfit.views.blocks import Picture
from podfit.widgets.inspecting import details_of
from podfit.widgets.page import Page, hint, tag
from podfit.widgets.panels.panel import Panel
from podfit.widgets.panels.viewer import Viewer
from podfit.widgets.session import Session
from podfit.widgets.solving import Outcome, apart
from podfit.widgets.wording import words

_HINT = "Click a pod for why it is there or fits nowhere, a node for its devices, and a zone or a rack to open it."


class Placement(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._viewer = Viewer(session, page, "map")
        self._own = lru_cache(1)(apart)

    def draw(self) -> Markup:
        outcome, subject = self.session.outcome, self._viewer.subject
        if outcome is None:
            return (
                self._viewer.draw(None, subject, self.awaited())
                if self.session.solving.current
                else self.awaited()
            )
        answer = outcome.check
        subject = subject or next(iter(answer.newly_unplaced or answer.unplaced), "")
        pictures = self.page.kept("pictures", partial(_pictures, outcome), outcome)
        return self._viewer.draw(
            pictures, subject, self._details(answer, subject) if subject else hint(_HINT)
        )

    def _details(self, answer: Check, subject: str) -> list[object]:
        session, cluster, timeout = self.session, self.session.cluster, self.session.timeout
        asked = session.asked(
            "Explaining",
            lambda: words(*details_of(self._own(cluster), answer, subject, timeout)),
            subject,
            session.explaining,
        )
        return [self._node_edits(subject), asked.result or self.awaited(asked)]

    def _node_edits(self, name: str) -> Markup | None:
        session = self.session
        if (node := session.snapshot.node_by_name.get(name)) is None:
            return None

        def button(text: str, edit: Callable[[Cluster, str], Cluster]) -> Markup:
            return self.page.button(
                text,
                lambda: session.edit(session.what_if.then(edit(session.cluster, name))),
                key=f"{text} {name}",
            )

        is_cordoned = any(taint.origin == "cordon" for taint in node.taints)
        cordon = button("Uncordon", Cluster.uncordon) if is_cordoned else button("Cordon", Cluster.cordon)
        return tag("div.row", cordon, button("Drain", Cluster.drain), button("Remove", Cluster.remove_nodes))


def _pictures(outcome: Outcome) -> list[Picture]:
    """The comparison's map has the title of the verdict's."""
    own, compared = (
        [b for b in blocks_of(a) if isinstance(b, Picture)] if a is not None else [] for a in outcome
    )
    for picture in compared:
        others = tuple(each for each in picture.on_request if each.title == "Before and after")
        own.append(Picture("Map of what moved", picture.draw, others))
    return own
