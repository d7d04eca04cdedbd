"""Every taint, with a checkbox that lifts it and puts it back."""

from podfit.model.taints import Taint, is_lifecycle
from podfit.model.words import counted
from podfit.widgets import switches
from podfit.widgets.controls import Row, Rows, box, html, labelled, on_change, set_shown, text_box
from podfit.widgets.panels.panel import Panel
from podfit.widgets.session import Session

_PAGE = 15
_ORIGINS = {
    "node": "on a node",
    "cordon": "a cordon",
    "device": "on a device, by its driver",
    "rule": "a DeviceTaintRule",
}


class Taints(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._search = text_box("a node, a key or a rule")
        self._search.continuous_update = True
        self._rows = Rows("lines", session.handler(self._switch))
        self._all: list[Row] = []
        self._most = _PAGE
        self._count = html("hint")
        self._more = self.button("Show more", lambda: setattr(self, "_most", self._most * 2))
        on_change(self._search, session.handler(lambda: setattr(self, "_most", _PAGE)))
        search = box("row", labelled("Search", self._search, "wide"))
        self.widget = box("column", search, self._rows, box("row middle", self._count, self._more))

    def refresh(self) -> None:
        what_if = self.session.what_if
        if self.is_new("taints", what_if):
            self._all = [_row(taint, is_on) for taint, is_on in switches.taint_switches(what_if).items()]
        terms = self._search.value.lower().split()
        found = [row for row in self._all if all(term in " ".join(row.cells).lower() for term in terms)]
        self._rows.show(found[: self._most])
        set_shown(self._more, len(found) > self._most)
        if self._all:
            shown = min(len(found), self._most)
            self._count.value = f"{shown:,} of {counted(len(self._all), 'taint')}. Untick one to lift it."
        else:
            self._count.value = "There are no taints. Add one with Taint nodes or Taint devices above."

    def _switch(self, _action: str, subject: tuple[Taint, bool]) -> None:
        taint, is_on = subject
        self.session.go(switches.with_taint(self.session.what_if, taint, on=not is_on))


def _row(taint: Taint, is_on: bool) -> Row:
    origin = _ORIGINS[taint.origin] + ", which a controller owns" * is_lifecycle(taint)
    return Row((taint, is_on), [taint.target, taint.spelling, origin], is_on=is_on)
