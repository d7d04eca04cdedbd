"""Prepares frames and sentences for any output format."""

import re
from typing import NamedTuple

import polars as pl

from podfit.model.words import counted, listed, sentences_in

_NAMED = re.compile(r"`([^`]+)`")
_LONG = 320
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Grid(NamedTuple):
    headers: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    note: str
    """A sentence that says how many rows were left out, if any were."""


def printable(text: str) -> str:
    """Returns the text with control characters spelt out, since a terminal obeys them and XML forbids them."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def spans(text: str) -> list[tuple[str, bool]]:
    """Splits a sentence into pieces, and says of each whether it stood in backticks."""
    return [(piece, index % 2 == 1) for index, piece in enumerate(_NAMED.split(printable(text))) if piece]


def lines_of(paragraph: str) -> list[str]:
    """Splits a long paragraph into its sentences, which read better with a line each."""
    if len(paragraph) <= _LONG:
        return [paragraph]
    lines: list[str] = []
    for sentence in sentences_in(paragraph):
        lines.append(
            f"{lines.pop()} {sentence}" if lines and sentence.startswith("The nearest") else sentence
        )
    return lines


def grid_of(frame: pl.DataFrame, most: int) -> Grid:
    """Returns the first `most` rows as text, without the columns that are blank in all of them."""
    head = frame.head(most)
    texts = {column.name: [cell_text(value) for value in column.to_list()] for column in head}
    kept = [name for name, cells in texts.items() if any(cells)]
    return Grid(
        headers=[printable(name.replace("_", " ")) for name in kept],
        numeric=[head.schema[name].is_numeric() for name in kept],
        rows=[list(row) for row in zip(*(texts[name] for name in kept), strict=True)],
        note=f"The first {most:,} of {counted(frame.height, 'row')}." if frame.height > most else "",
    )


def cell_text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.3f}".rstrip("0").rstrip(".")
        case list():
            return listed(map(cell_text, value), most=6)
        case _:
            return printable(str(value))
