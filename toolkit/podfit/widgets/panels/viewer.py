"""A chart with its search box, and beside it the answer to a click."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl
from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.views.blocks import Picture, Table
from podfit.views.charts.offline import NARROWEST, WIDEST
from podfit.widgets import choices
from podfit.widgets.chart import Artist, Drawing
from podfit.widgets.page import Page, hint, prose, tag
from podfit.widgets.panels.panel import Shown, notice_box
from podfit.widgets.session import Session
from podfit.widgets.wording import words

_WIDTH = "chart width"
"""The page sends it as it does a field."""
_DEFAULT_WIDTH = 500
_IN_WORDS = "Tables and commands"


class Viewer:
    def __init__(self, session: Session, page: Page, name: str) -> None:
        self._session, self._page = session, page
        self._search, self._menu = f"find in {name}", f"view of {name}"
        self._artist = Artist()
        self._wanted = ""
        self._path: tuple[str, ...] | None = ()
        """None stands for wherever the subject is."""
        self._drawing: Drawing | None = None

    @property
    def subject(self) -> str:
        """The pod, workload or node that was clicked or typed."""
        self._page.kept(self._search, self._forget, self._session.what_if.baseline)
        return self._page.typed(self._search)

    def draw(
        self, pictures: Sequence[Picture] | None, marked: str, side: object, texts: Mapping[str, Markup] = {}
    ) -> Markup:
        """With no `pictures` yet, it dims the last chart. `texts` are further views, by title."""
        page = self._page
        known = {each.title: each for picture in pictures or () for each in (picture, *picture.on_request)}
        titles = [*known, *texts] or [page.values[self._menu] or "Map"]
        page.values[self._menu] = title = self._wanted if self._wanted in titles else titles[0]
        menu = page.select("Show", titles, self._chosen, self._menu)
        if title in texts:
            return tag("div.column.fill", tag("div.row", menu), tag("div.scroll", texts[title]))
        offers = self._session.snapshot.derive(choices.findable)
        search = page.text("Find", "a pod, a workload or a node", offers, self._found, self._search)
        has_none = pictures is not None and not known
        chart = hint("There is nothing to draw.") if has_none else self._chart(known.get(title), marked)
        return tag(
            "div.split",
            tag("div.main.column", tag("div.row", menu, self._trail()), chart),
            tag("aside.card.details", search, tag("div.scroll", side, data_key=marked)),
        )

    def of_answer(self, shown: Shown) -> Markup:
        """Beside the chart are the answer's words, or what its tables say of the subject."""
        side: object = shown.paragraphs
        if name := self.subject:
            rows = self._page.kept(f"rows {self._search} {name}", partial(_rows_about, shown, name), shown)
            side = [rows, tag("p", self._page.button("Back to the whole answer", self._clear))]
        return self.draw(shown.pictures, name, side, {_IN_WORDS: shown.whole})

    def _chart(self, picture: Picture | None, marked: str) -> Markup:
        session, page, is_stale = self._session, self._page, True
        if picture is not None:
            width = min(max(int(page.values[_WIDTH] or _DEFAULT_WIDTH), NARROWEST), WIDEST)
            inputs = picture, self._path, width, marked
            asked = session.asked("Drawing", partial(self._artist.draw, *inputs), inputs, session.drawing)
            if asked.failure:
                return notice_box(asked.failure)
            self._drawing, is_stale = asked.result or self._drawing, asked.result is None
        if self._drawing:
            page.chart = {"spec": self._drawing.spec, "found": self._drawing.found, "view": self._view()}
        click = page.act("Click the chart", self._clicked)
        return tag("div.chart" + ".stale" * is_stale, data_click=click, data_width=_WIDTH, data_own=True)

    def _view(self) -> str:
        """Names what the chart shows. The page scrolls back to the top when that changes."""
        return str([self._page.values[self._menu], self._drawing and self._drawing.path])

    def _trail(self) -> Markup:
        path = self._drawing.path if self._drawing else ()
        steps = [
            self._page.button(name, partial(self._open, path[:depth]), ".plain", f"Go up to {depth} {name}")
            for depth, name in enumerate(("Whole cluster", *path)[: len(path)])
        ]
        return tag("nav.trail", steps, path and tag("b", path[-1]))

    def _open(self, path: tuple[str, ...] | None) -> None:
        self._path = path

    def _chosen(self) -> None:
        self._wanted = self._page.values[self._menu]

    def _clear(self) -> None:
        self._page.values[self._search] = ""

    def _forget(self) -> None:
        self._clear()
        self._path = ()

    def _found(self) -> None:
        self._path = self._drawing.path if self._drawing else ()
        if text := self.subject:
            try:
                name = choices.meant(text, self._session.snapshot.derive(choices.findable))
            except InputError:
                self._clear()
                raise
            self._page.values[self._search], self._path = name, None

    def _clicked(self) -> None:
        mark = self._page.message["mark"]
        self._path = path = self._drawing.path if self._drawing else ()
        if (group := mark.get("group")) and group not in path:
            self._path = (*path, group)
        elif name := mark.get("pod") or mark.get("node") or mark.get("workload"):
            self._page.values[self._search] = name


def _rows_about(shown: Shown, name: str) -> Markup:
    def has_name(frame: pl.DataFrame) -> pl.Expr:
        tests: dict[object, Callable[[pl.Expr], pl.Expr]] = {
            pl.String(): lambda column: column == name,
            pl.List(pl.String): lambda column: column.list.contains(name),
        }
        return pl.any_horizontal(False, *(tests[t](pl.col(c)) for c, t in frame.schema.items() if t in tests))

    tables = [Table(each.title, each.frame.filter(has_name(each.frame))) for each in shown.tables]
    if any(len(each.frame) for each in tables):
        return words(f"`{name}`", tables)
    return tag("p", prose(f"No table of this answer names `{name}`."))
