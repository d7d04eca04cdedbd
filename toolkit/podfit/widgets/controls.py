"""The small widgets that the panels are made of. Users' text reaches the page as text only."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import traitlets
from markupsafe import Markup

from podfit.views.cells import printable
from podfit.widgets.choices import Choice

STATIC = Path(__file__).parent / "static"

Widget = Any
"""ipywidgets has no type annotations."""


def box(style: str, *children: Widget) -> Widget:
    """Laid out by the classes `pf-STYLE` of explorer.css."""
    return ipywidgets.Box(children, _dom_classes=[f"pf-{word}" for word in style.split()])


def html(style: str = "text", value: str = "") -> Widget:
    return ipywidgets.HTML(value, _dom_classes=[f"pf-{word}" for word in style.split()])


def hint(text: str) -> Widget:
    return html("hint", Markup.escape(text))


def button(text: str, action: Callable[[], None], *, primary: bool = False, tooltip: str = "") -> Widget:
    widget = ipywidgets.Button(description=text, button_style="primary" * primary, tooltip=tooltip or text)
    widget.on_click(lambda _: action())
    return widget


def labelled(text: str, widget: Widget, style: str = "") -> Widget:
    return box(f"field {style}", html("label", Markup.escape(text)), widget)


def text_box(placeholder: str = "", value: str = "") -> Widget:
    # Keystrokes are throttled, and a click on a button would overtake the last of them.
    return ipywidgets.Text(value, placeholder=placeholder, continuous_update=False)


def on_change(widget: Widget, action: Callable[[], None]) -> None:
    widget.observe(lambda _: action(), "value")


def set_shown(widget: Widget, is_shown: object) -> None:
    widget.layout.display = None if is_shown else "none"


class Messaging(anywidget.AnyWidget):
    """Passes the page's messages to `receive`."""

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.on_msg(lambda _, message, buffers: self.receive(message, buffers))

    def receive(self, message: Any, buffers: Sequence[memoryview] = ()) -> None:
        raise NotImplementedError


class Picker(anywidget.AnyWidget):
    """A text box that searches its choices as you type. It takes other text too, such as a selector."""

    _esm = STATIC / "picker.js"
    value = traitlets.Unicode().tag(sync=True)
    label = traitlets.Unicode().tag(sync=True)
    placeholder = traitlets.Unicode().tag(sync=True)
    choices: Any = traitlets.Any(()).tag(sync=True)

    def __init__(self, label: str, placeholder: str = "") -> None:
        super().__init__(label=label, placeholder=placeholder)

    def offer(self, choices: Sequence[Choice]) -> None:
        if choices is not self.choices:
            self.choices = choices


class Action(NamedTuple):
    name: str
    text: str
    """On its button. `name` is the tooltip."""
    is_enabled: bool = True


class Row(NamedTuple):
    subject: Any
    """What an action on the row is about."""
    cells: Sequence[str]
    actions: Sequence[Action] = ()
    is_on: bool | None = None
    """Gives the row a checkbox, whose action is `switch`."""


class Rows(Messaging):
    """A list with buttons and checkboxes. `act` gets the action's name and the row's subject."""

    _esm = STATIC / "rows.js"
    content: Any = traitlets.Any({"edition": 0, "rows": []}).tag(sync=True)

    def __init__(self, style: str, act: Callable[[str, Any], None]) -> None:
        super().__init__(_dom_classes=["pf-rows", f"pf-{style}"])
        self._act = act
        self.rows: list[Row] = []

    def show(self, rows: Iterable[Row]) -> None:
        rows = list(rows)
        if rows != self.rows:
            self.rows = rows
            shown = [
                {**row._asdict(), "subject": None, "cells": list(map(printable, row.cells))} for row in rows
            ]
            self.content = {"edition": self.content["edition"] + 1, "rows": shown}

    def receive(self, message: Any, buffers: Sequence[memoryview] = ()) -> None:
        # The second click of a double click would otherwise hit the row that has moved up.
        if message["edition"] == self.content["edition"]:
            self._act(message["action"], self.rows[message["row"]].subject)
