"""Okabe and Ito's colour-blind-safe palette. Text takes the page's colour, to suit light and dark."""

from typing import Any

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
    if colour == FAINT:
        return INK
    return "#ffffff" if colour in (BLUE, VERMILION, GREEN) else "#14181c"
