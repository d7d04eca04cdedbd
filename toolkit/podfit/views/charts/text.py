"""Measures, cuts and wraps a chart's text, without knowing the font in which it will be shown."""

import re
import unicodedata
from functools import cache

from podfit.views.render.cells import printable

FONT_SIZE = 11
_BOLD = 1.14


@cache
def _ems(letter: str) -> float:
    """Browsers differ in their fonts, so these are the widths of DejaVu Sans, the widest common one, rounded up."""
    for letters, ems in (("ijlI.,:;'|/ ·", 0.34), ("ftr-()[]!", 0.42), ("mwMW…@%&#+=<>", 1.0)):
        if letter in letters:
            return ems
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.1
    return 0.79 if letter.isupper() else 0.64 if letter.isascii() else 0.8


def text_width(text: str, size: float = FONT_SIZE, *, bold: bool = False) -> float:
    return sum(map(_ems, printable(text))) * size * (_BOLD if bold else 1)


def shortened(text: str, room: float, size: float = FONT_SIZE, *, bold: bool = False) -> str:
    """Cuts the text in the middle until it fits in so many pixels, since similar names differ at the end."""
    cut, letters = text, min(len(text), int(room / size * 3) + 2)
    while cut and text_width(cut, size, bold=bold) > room:
        letters -= 1
        tail = letters // 2
        cut = re.sub("…+", "…", f"{text[: letters - tail]}…{text[len(text) - tail :]}") if letters > 2 else ""
    return cut


def ending(name: str, room: float, size: float) -> str:
    """Cuts whole words off the start of a name until it fits, as in `…100-70` for `ip-10-41-100-70`."""
    options = (name, *(f"…{name[found.end() :]}" for found in re.finditer(r"[-…](?=.)", name)))
    return next((each for each in options if text_width(each, size) <= room), shortened(name, room, size))


def wrapped(text: str, room: float, size: float = FONT_SIZE, *, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for word in printable(text).split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold=bold) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(shortened(word, room, size, bold=bold))
    return lines
