"""What the panels share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

from markupsafe import Markup

from podfit.edits.changes import supposition
from podfit.views.answer import Answer, blocks_of, clusters_of, label_of
from podfit.views.blocks import Commands, Picture, Table, Text
from podfit.widgets.page import Page, prose, tag
from podfit.widgets.session import Asked, Notice, Session
from podfit.widgets.wording import words


class Shown(NamedTuple):
    """An answer with its parts, which are rendered in the background since they can be long."""

    answer: Any
    headline: Markup
    paragraphs: Markup
    whole: Markup
    """All but the headline and the pictures."""
    tables: list[Table]
    pictures: list[Picture]

    @classmethod
    def of(cls, answer: Answer) -> "Shown":
        blocks = blocks_of(answer)
        # What follows the commands is about them.
        opening = takewhile(lambda block: not isinstance(block, Commands), blocks)
        return cls(
            answer,
            headline(answer),
            words("", [each for each in opening if isinstance(each, Text)], answer.caveats),
            words("", blocks, answer.caveats),
            [each for each in blocks if isinstance(each, Table)],
            [each for each in blocks if isinstance(each, Picture)],
        )


def headline(answer: Answer) -> Markup:
    """Returns the badge and the summary, which begins with what is supposed."""
    supposed = supposition(clusters_of(answer)[-1].changes)
    return words(f"{supposed}: " * bool(supposed) + answer.summary, badge=label_of(answer))


def badge(word: str) -> Markup:
    """Returns a verdict's badge, or nothing if there is no word."""
    own = tag("span", word, data_verdict=word, **{"class": "podfit-verdict"})
    return tag("span", word and own, **{"class": "podfit"})


def notice_box(notice: Notice, *buttons: object) -> Markup:
    report = tag("details", tag("summary", "For a bug report"), tag("pre", notice.traceback))
    role = "alert" if notice.level == "error" else "status"
    text = tag("div.grow", prose(notice.text), notice.traceback and report)
    return tag("div.notice", text, *buttons, role=role, data_level=notice.level)


class Panel(ABC):
    def __init__(self, session: Session, page: Page) -> None:
        self.session, self.page = session, page

    @abstractmethod
    def draw(self) -> Markup:
        """Returns the panel's HTML. It runs after every change while visible, so slow work goes to `ask`."""

    def close(self) -> None:  # noqa: B027
        """Frees what the panel holds outside memory."""

    def ask(self, label: str, question: Callable[..., Answer], **options: Any) -> Asked[Shown]:
        """Asks a question about the what-if in the background, once for each what-if and options."""
        solver, cluster, timeout = self.session.solver, self.session.cluster, self.session.timeout
        return self.session.asked(
            label, lambda: Shown.of(question(solver.own(cluster), **options, timeout=timeout)), options
        )

    def awaited(self, asked: Asked[Any] | None = None) -> Markup:
        """Stands for a result that is not there, which by default is the verdict."""
        if asked.is_running if asked else self.session.solving.current:
            return tag("p.hint.waiting", "Solving…")
        again = self.page.button("Ask again", self.session.ask_again)
        if asked and asked.failure:
            return notice_box(asked.failure, again)
        return tag("div.row", "This was cancelled." if asked else "There is no verdict yet.", again)
