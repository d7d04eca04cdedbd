"""CSV files and frames, both as rows of text."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from podfit.model.errors import InputError
from podfit.read.text import read_utf8

Table = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame

_SEPARATORS = ",;\t|"
_SAMPLED_LINES = 12


def rows_of(table: Table) -> Iterator[tuple[str, Sequence[str]]]:
    """Yields the header and then each row, each with its place as an error would name it."""
    return _csv_rows(table) if isinstance(table, str | os.PathLike) else _frame_rows(table)


def _csv_rows(path: str | os.PathLike[str]) -> Iterator[tuple[str, Sequence[str]]]:
    text = str(read_utf8(path), "utf-8")
    lines = text.lstrip()[:4096].splitlines()[:_SAMPLED_LINES]
    separator = max(_SEPARATORS, key=lambda each: _agreement(lines, each))
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in rows:
            yield f"line {rows.line_num}", cells
    except csv.Error as error:
        raise InputError(f"line {rows.line_num} is not valid CSV: {error}.") from None


def _agreement(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """Returns how many lines the separator splits into equally many cells, and how many cells. A title differs."""
    widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _frame_rows(table: pl.DataFrame | pl.LazyFrame) -> Iterator[tuple[str, Sequence[str]]]:
    frame = table.lazy().collect()
    yield "", frame.columns
    for index, values in enumerate(frame.iter_rows()):
        yield f"row {index}", [_cell(value) for value in values]


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    if isinstance(value, dict):
        return ",".join(f"{key}={_cell(each)}" for key, each in value.items() if each is not None)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
