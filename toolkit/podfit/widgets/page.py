"""The HTML that the panels draw, and what its controls do. Users' text reaches the page as text only.

Every change draws the whole page again, and static/morph.js brings the browser's copy in line with it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.views.render.cells import printable, spans
from podfit.views.rewording import without_python
from podfit.widgets.choices import Choice

FIRST_TAB = "Map"

Made = TypeVar("Made")
Action = Callable[[], object]


def tag(selector: str, /, *children: object, **attributes: object) -> Markup:
    """Returns an element: `div.row` is a div of the class `pf-row`. A child that is false is left out."""
    name, *styles = selector.split(".")
    given = {"class": " ".join(f"pf-{style}" for style in styles) or None, **attributes}
    spelt = Markup().join(
        Markup(' {}="{}"').format(key.replace("_", "-"), "" if value is True else _spelt(value))
        for key, value in given.items()
        if value is not None and value is not False
    )
    opening = Markup("<{}{}>").format(name, spelt)
    return opening if name == "input" else Markup("{}{}</{}>").format(opening, _joined(children), name)


def _spelt(value: object) -> str:
    return printable(str(value))


def _joined(children: Iterable[object]) -> Markup:
    return Markup().join(
        each if isinstance(each, Markup) else _joined(each) if isinstance(each, list) else _spelt(each)
        for each in children
        if each
    )


def prose(text: str) -> Markup:
    """Returns a sentence, with the names that stand in backticks as code."""
    return _joined(tag("code", piece) if named else piece for piece, named in spans(without_python(text)))


def hint(text: str) -> Markup:
    return tag("p.hint", prose(text))


def table(headers: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """Returns a table like those of answers, whose cells may hold controls."""
    head = tag("thead", tag("tr", [tag("th", each) for each in headers]))
    body = tag("tbody", [tag("tr", [tag("td", cell) for cell in row]) for row in rows])
    return tag("div", tag("table", head, body), **{"class": "podfit"})


class Page:
    def __init__(self) -> None:
        self.tab = FIRST_TAB
        self.values: dict[str, str] = defaultdict(str)
        """What the fields hold, by their names. A ticked box holds "on"."""
        self.message: Mapping[str, Any] = {}
        """The message from the browser that is being handled."""
        self.deliver: Callable[[str, bytes], None] = lambda _name, _data: None
        """Gives a file to the window that sent that message, now or later."""
        self._kept: dict[str, tuple[tuple[object, ...], Any]] = {}
        self.clear()

    def clear(self) -> None:
        """Forgets what the last drawing offered, so that a click on a control that has gone does nothing."""
        self.actions: dict[str, Action] = {}
        self.watchers: dict[str, Action] = {}
        self.choices: dict[str, Sequence[Choice]] = {}
        self.chart: dict[str, object] = {}

    def kept(self, name: str, make: Callable[[], Made], *inputs: object) -> Made:
        """Returns what `make` gave the last time, if the inputs are the same objects."""
        last = self._kept.get(name)
        if last is None or any(old is not new for old, new in zip(last[0], inputs, strict=True)):
            last = self._kept[name] = inputs, make()
        made: Made = last[1]
        return made

    def act(self, key: str, action: Action) -> str:
        self.actions[key] = action
        return key

    def button(
        self, text: str, action: Action | None, style: str = "", key: str = "", **more: object
    ) -> Markup:
        """With no action it is disabled. `key` tells it from other buttons that have its text."""
        key = _spelt(key or text)
        if action:
            self.act(key, action)
        return tag(f"button{style}", text, type="button", data_act=key, disabled=not action, **more)

    def link(self, tab: str, text: str = "", style: str = "") -> Markup:
        return self.button(text or tab, lambda: setattr(self, "tab", tab), style, key=f"{text} to {tab}")

    def switch(self, key: str, is_on: bool, action: Action, label: str) -> Markup:
        """A checkbox that shows the what-if's state, and changes only when that does."""
        act = self.act(_spelt(f"{key} {is_on}"), action)
        return tag("input", type="checkbox", checked=is_on, data_act=act, data_key=key, aria_label=label)

    def text(
        self,
        label: str,
        placeholder: str = "",
        offers: Sequence[Choice] | None = None,
        changed: Action | None = None,
        name: str = "",
        **more: object,
    ) -> Markup:
        """A box for text. With `offers` it searches those as you type, and takes other text too."""
        name = name or label
        if offers is not None:
            self.choices[name], more = offers, {"role": "combobox", **more}
        box = tag(
            "input", value=self.values[name], placeholder=placeholder, aria_label=label, **more, name=name
        )
        return self._field(".wide" if "type" not in more else ".narrow", label, name, box, changed)

    def number(self, label: str, placeholder: str = "", changed: Action | None = None) -> Markup:
        return self.text(label, placeholder, changed=changed, type="number", min=0)

    def select(
        self, label: str, options: Sequence[str], changed: Action | None = None, name: str = ""
    ) -> Markup:
        name = name or label
        if self.values[name] not in options:
            self.values[name] = options[0]
        listed = [tag("option", each, value=each, selected=each == self.values[name]) for each in options]
        return self._field("", label, name, tag("select", listed, name=name, aria_label=label), changed)

    def tick(self, label: str) -> Markup:
        return tag(
            "label.tick", tag("input", type="checkbox", name=label, checked=bool(self.values[label])), label
        )

    def _field(self, style: str, label: str, name: str, control: Markup, changed: Action | None) -> Markup:
        if changed:
            self.watchers[name] = changed
        return tag(f"label.field{style}", tag("span", label), control, data_key=name)

    def typed(self, name: str) -> str:
        return self.values[name].strip()

    def count(self, name: str) -> int | None:
        """Returns the field's whole number, or None if it is empty."""
        text = self.typed(name)
        if text and not (text.isdecimal() and len(text) < 10):
            raise InputError(f"“{name}” takes a whole number, zero or more.")
        return int(text) if text else None
