"""What the panels share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from podfit.model.caveats import Caveat
from podfit.views.blocks import Block
from podfit.views.render.html import fragment
from podfit.widgets.controls import Widget, button
from podfit.widgets.session import Session


class Panel(ABC):
    widget: Widget

    def __init__(self, session: Session) -> None:
        self.session = session
        self._seen: dict[str, tuple[object, ...]] = {}

    @abstractmethod
    def refresh(self) -> None:
        """Updates the widget. It runs after every change while visible, so it must be quick if nothing is new."""

    def is_new(self, part: str, *inputs: object) -> bool:
        """Returns whether that part of the panel was last drawn from other inputs."""
        last = self._seen.get(part)
        self._seen[part] = inputs
        return last is None or not all(map(_same, last, inputs))

    def button(
        self, text: str, action: Callable[[], object], *, primary: bool = False, tooltip: str = ""
    ) -> Widget:
        return button(text, self.session.handler(action), primary=primary, tooltip=tooltip)

    def no_answer(self) -> str:
        return words(
            "Solving…" if self.session.solving.current else "There is no answer for this what-if yet."
        )


def _same(one: object, other: object) -> bool:
    return one is other or (isinstance(one, str) and one == other)


def words(
    summary: str, blocks: Iterable[Block] = (), caveats: Sequence[Caveat] = (), most_rows: int = 200
) -> str:
    """Renders blocks as HTML, without their pictures."""
    return fragment(summary, blocks, caveats, picture=None, most_rows=most_rows)


def set_stale(widget: Widget, is_stale: bool) -> None:
    (widget.add_class if is_stale else widget.remove_class)("pf-stale")
