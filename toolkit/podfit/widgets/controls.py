"""The small widgets that the panels are made of. Users' text reaches the page as text only."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import traitlets
from markupsafe import Markup

from podfit.views.render.cells import printable
from podfit.widgets.choices import Choice

STATIC = Path(__file__).parent / "static"

Widget = Any
"""ipywidgets has no type annotations."""


def _classes(style: str) -> list[str]:
    return [f"pf-{word}" for word in style.split()]


def box(style: str, *children: Widget) -> Widget:
    """Returns a container that the classes `pf-STYLE` of explorer.css lay out."""
    return ipywidgets.Box(children, _dom_classes=_classes(style))


def html(style: str = "text", value: str = "") -> Widget:
    return ipywidgets.HTML(value, _dom_classes=_classes(style))


def hint(text: str) -> Widget:
    return html("hint", Markup.escape(text))


def button(text: str, action: Callable[[], None], *, primary: bool = False, tooltip: str = "") -> Widget:
    widget = ipywidgets.Button(description=text, button_style="primary" * primary, tooltip=tooltip or text)
    widget.on_click(lambda _: action())
    return widget


def labelled(text: str, widget: Widget, style: str = "") -> Widget:
    return box(f"field {style}", html("label", Markup.escape(text)), widget)


def text_box(placeholder: str) -> Widget:
    # Keystrokes are throttled, and a click on a button would overtake the last of them.
    return ipywidgets.Text(placeholder=placeholder, continuous_update=False)


def on_change(widget: Widget, action: Callable[[], None]) -> None:
    widget.observe(lambda _: action(), "value")


def set_shown(widget: Widget, is_shown: object) -> None:
    widget.layout.display = None if is_shown else "none"


class _View(anywidget.AnyWidget):
    _esm = traitlets.Unicode().tag(sync=True)
    owner = traitlets.Unicode().tag(sync=True)


class Scripted(ipywidgets.Box):  # type: ignore[misc]
    """A widget that a script of static/ draws. The page's messages go to `receive`.

    Its state is in a plain box, and the anywidget inside only draws it: an anywidget that takes a busy browser
    over two seconds to load never hears from the kernel again.
    """

    def __init__(self, script: str, style: str = "", **traits: Any) -> None:
        super().__init__(_dom_classes=["pf-scripted"], **traits)
        source = "\n".join((STATIC / f"{name}.js").read_text(encoding="utf-8") for name in (script, "mount"))
        self.children = [_View(_esm=source, owner=self.model_id, _dom_classes=_classes(f"{script} {style}"))]
        self.on_msg(lambda _, message, buffers: self.receive(message, buffers))

    def receive(self, message: Any, buffers: Sequence[memoryview] = ()) -> None:
        """Handles a message from the page. A widget whose script sends messages overrides this."""


class Picker(Scripted):
    """A text box that searches its choices as you type. It takes other text too, such as a selector."""

    value = traitlets.Unicode().tag(sync=True)
    label = traitlets.Unicode().tag(sync=True)
    placeholder = traitlets.Unicode().tag(sync=True)
    choices: Any = traitlets.Any(()).tag(sync=True)

    def __init__(self, label: str, placeholder: str = "") -> None:
        super().__init__("picker", label=label, placeholder=placeholder)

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


class Rows(Scripted):
    """A list with buttons and checkboxes. `act` gets the action's name and the row's subject."""

    content: Any = traitlets.Any({"edition": 0, "rows": []}).tag(sync=True)

    def __init__(self, style: str, act: Callable[[str, Any], None]) -> None:
        super().__init__("rows", style)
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
