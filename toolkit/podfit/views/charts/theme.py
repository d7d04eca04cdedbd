"""Okabe and Ito's colour-blind-safe palette. Text takes the page's colour, to suit light and dark."""

from typing import Any, NamedTuple

BLUE = "#0072b2"
SKY = "#56b4e9"
GREEN = "#009e73"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
PINK = "#cc79a7"
YELLOW = "#f0e442"
GREY = "#a3adb8"
FAINT = "#88888830"
INK = "currentColor"

CATEGORIES = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW, GREY)
FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"


class Look(NamedTuple):
    fill: str
    edge: str = "transparent"
    pattern: str = ""
    """It is `hatch`, `cross` or `dot`, and tells looks apart where there is no colour."""
    ink: str = ""
    """The pattern's colour."""


TRACK = Look("#88888814")
LOOKS = {
    "in use": Look("#98a1ab80"),
    "newly placed": Look(BLUE, pattern="dot", ink="#ffffff"),
    "tainted": Look(f"{ORANGE}40", pattern="cross", ink=ORANGE),
    "unusable": Look(f"{PINK}24", pattern="hatch", ink="#c2559a"),
    "not tested": Look(FAINT, pattern="hatch", ink=GREY),
    "free": Look(f"{GREEN}1c", GREEN),
    "leaving": Look(YELLOW, pattern="dot", ink="#4d4800"),
    "removed": Look("transparent", "#88888880"),
    "unplaced": Look(VERMILION),
    "as another choice": Look("transparent", VERMILION),
}
"""The states of room on the map."""
WORKLOADS = ("#5f8fb88c", "#8884c08c", "#a896788c", "#56646f99")
"""Muted, so that what runs stays behind what an answer is about."""

_GUIDE = {
    "labelColor": INK,
    "titleColor": INK,
    "labelFontSize": 11,
    "titleFontSize": 11,
    "titleFontWeight": 400,
}
_CONFIG: dict[str, Any] = {
    "background": "transparent",
    "font": FONT,
    "view": {"stroke": None, "continuousWidth": 480, "continuousHeight": 260},
    "axis": {**_GUIDE, "gridColor": FAINT, "domainColor": "#888888", "tickColor": "#888888"},
    "legend": _GUIDE,
    "header": _GUIDE,
    "title": {"color": INK, "subtitleColor": INK, "anchor": "start"},
    "mark": {"color": BLUE},
    "text": {"color": INK},
    "range": {"category": list(CATEGORIES)},
}


def themed(spec: dict[str, Any]) -> dict[str, Any]:
    """Returns the spec with podfit's theme. It asks for SVG, in which text can take the page's colour."""
    return spec | {
        "config": _CONFIG | spec.get("config", {}) | {"view": _CONFIG["view"]},
        "usermeta": {"embedOptions": {"renderer": "svg", "actions": False}},
    }


def text_on(colour: str) -> str:
    """Returns a colour in which text can be read on a bar of this one."""
    if len(colour) > len(BLUE):  # It is translucent.
        return INK
    return "#ffffff" if colour in (BLUE, VERMILION, GREEN) else "#14181c"
