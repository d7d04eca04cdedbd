"""Every taint, with a checkbox that lifts it and puts it back."""

from functools import partial

from markupsafe import Markup

from podfit.model.taints import Taint, is_lifecycle
from podfit.model.words import counted
from podfit.widgets import switches
from podfit.widgets.page import hint, table, tag
from podfit.widgets.panels.panel import Panel

_SEARCH, _PAGE = "Search", 30
_ORIGINS = {
    "node": "on a node",
    "cordon": "a cordon",
    "device": "on a device, by its driver",
    "rule": "a DeviceTaintRule",
}


class Taints(Panel):
    _most = _PAGE

    def draw(self) -> Markup:
        page, what_if = self.page, self.session.what_if
        every = page.kept("taints", partial(switches.taint_switches, what_if), what_if)
        if not every:
            return hint("There are no taints. Add one with Taint nodes or Taint devices above.")
        terms = page.values[_SEARCH].lower().split()
        found = [each for each in every if all(term in " ".join(_cells(each)).lower() for term in terms)]
        rows = [self._row(taint, every[taint]) for taint in found[: self._most]]
        search = page.text(
            _SEARCH, "a node, a key or a rule", changed=partial(setattr, self, "_most", _PAGE), data_live=True
        )
        more = page.button("Show more", partial(setattr, self, "_most", self._most * 2))
        return tag(
            "div.column",
            tag(
                "div.row",
                search,
                hint(f"{len(rows):,} of {counted(len(every), 'taint')}. Untick one to lift it."),
            ),
            table(["on", "taint", "what it is"], rows),
            len(found) > len(rows) and tag("div", more),
        )

    def _row(self, taint: Taint, is_on: bool) -> list[object]:
        def switch() -> None:
            self.session.go(switches.with_taint(self.session.what_if, taint, on=not is_on))

        target, spelling, origin = _cells(taint)
        box = self.page.switch(f"{target} {spelling} {origin}", is_on, switch, f"{target} {spelling}")
        return [tag("label.tick", box, target), spelling if is_on else tag("s", spelling), origin]


def _cells(taint: Taint) -> tuple[str, str, str]:
    return (
        taint.target,
        taint.spelling,
        _ORIGINS[taint.origin] + ", which a controller owns" * is_lifecycle(taint),
    )
