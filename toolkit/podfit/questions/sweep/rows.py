"""Turns answers into rows, and rows into the sweep's frame."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

from podfit.model.caveats import Caveat, arranged
from podfit.model.errors import InputError
from podfit.model.words import counted
from podfit.questions.diff.question import Diff
from podfit.questions.sweep.dead_nodes import Shortfall
from podfit.questions.sweep.scenarios import Family, Scenario
from podfit.views.answer import Answer

Row = dict[str, Any]
Result = Row | str
"""A scenario's result is its row, or a sentence that says what went wrong."""

_NAMES = pl.List(pl.String)
_TYPES: dict[Any, Any] = {
    bool: pl.Boolean,
    int: pl.Int64,
    float: pl.Float64,
    str: pl.String,
    datetime: pl.Datetime("us", "UTC"),
    list[str]: _NAMES,
}
_COUNTED = {"placements": "placed", "taints": "taints", "pods": "pods", "moves": "moves"}
"""The frames whose length is a column."""
_LEFT_OUT = ("question", "commands", "alert")


@cache
def columns_of(answer: type[Answer]) -> dict[str, Any]:
    """Returns the names and polars types of the columns that this type of answer gives."""
    hints = get_type_hints(answer)
    columns: dict[str, Any] = {}
    for name in (field.name for field in dataclasses.fields(answer)):
        if hints[name] is pl.DataFrame and name in _COUNTED:
            columns[_COUNTED[name]] = pl.Int64
        elif not name.startswith("_") and name not in _LEFT_OUT and (dtype := _type_of(hints[name])):
            columns[name] = dtype
    if answer is Diff:
        columns["newly_unplaced"] = _NAMES
    return columns | {"summary": pl.String, "caveats": _NAMES, "caveat_codes": _NAMES, "alert": pl.String}


def _type_of(hint: Any) -> Any:
    if get_origin(hint) is Literal:
        return _TYPES.get(type(get_args(hint)[0]))
    if get_origin(hint) in (Union, UnionType):
        dtypes = {_type_of(each) for each in get_args(hint) if each is not NoneType}
        return dtypes.pop() if len(dtypes) == 1 else None
    return _TYPES.get(hint)


def row_of(answer: object) -> Row:
    if isinstance(answer, Answer):
        derived: Row = {"caveat_codes": [caveat.code for caveat in answer.caveats]}
        for field, column in _COUNTED.items():
            if isinstance(table := getattr(answer, field, None), pl.DataFrame):
                derived[column] = len(table)
        if isinstance(answer, Diff):
            derived["newly_unplaced"] = answer.stranded["pod"]
        columns = columns_of(type(answer))
        return {name: _cell(derived[name] if name in derived else getattr(answer, name)) for name in columns}
    if isinstance(answer, Mapping):
        return {str(column): _cell(value) for column, value in answer.items()}
    return {"value": _cell(answer)}


def with_shortfall(row: Row, shortfall: Shortfall) -> Row:
    """Adds to a row about removed nodes what happens until they are deleted."""
    if not shortfall.pods:
        return row
    strands = "strands" if shortfall.is_proved else "may strand"
    sentence = (
        f"While the dead nodes are still there, topology spread {strands} {counted(shortfall.pods, 'pod')} "
        "that would have a place once they are deleted."
    )
    advice = "A dead node counts as an empty domain, unless the constraint has `nodeTaintsPolicy: Honor`."
    caveat = Caveat("dead-nodes-in-spread", f"{sentence} {advice}")
    lead = {"summary": f"{sentence} After that: {row['summary']}", "alert": "disruptive"}
    return with_caveats(row | lead, [caveat, *row["caveats"]])


def with_caveats(row: Row, caveats: Sequence[Caveat]) -> Row:
    lines = arranged(caveats)
    return row | {"caveats": list(lines), "caveat_codes": [line.code for line in lines]}


def _cell(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float | date | timedelta):
        return value
    if isinstance(value, list | tuple | set | frozenset | pl.Series | np.ndarray):
        return [_cell(item) for item in (sorted(value) if isinstance(value, set | frozenset) else value)]
    raise InputError(
        f"A {type(value).__name__} does not fit in a row. Return an answer, or a number, text or a list, "
        "or a dictionary of those."
    )


def frame(
    families: Sequence[Family],
    scenarios: Sequence[Scenario],
    results: Sequence[Result],
    same_as: Sequence[int | None],
    answer: type[Answer] | None,
) -> pl.DataFrame:
    """Returns the sweep's frame. It has the columns of `answer` even if every scenario failed."""
    rows = [result if isinstance(result, dict) else {} for result in results]
    known = columns_of(answer) if answer else {}
    first = [
        pl.Series(family.column, [scenario.parameters[n] for scenario in scenarios], _TYPES[family.dtype])
        for n, family in enumerate(families)
    ]
    last = [
        pl.Series("same_as", same_as, pl.Int64),
        pl.Series("error", [result if isinstance(result, str) else None for result in results], pl.String),
    ]
    names = list(dict.fromkeys([*known, *(name for row in rows for name in row)]))
    middle = [_series(name, [row.get(name) for row in rows], known.get(name)) for name in names]
    columns: dict[str, pl.Series] = {}
    for series in (*first, *middle, *last):
        name = series.name
        while name in columns or (any(name == each.name and series is not each for each in last)):
            name += "_"
        columns[name] = series
    return pl.DataFrame(columns)


def _series(name: str, values: list[Any], dtype: Any) -> pl.Series:
    if dtype is None and {type(value) for value in values} - {NoneType} == {int, float}:
        dtype = pl.Float64
    if dtype is None and any(isinstance(value, list) for value in values):
        items = {type(item) for value in values if isinstance(value, list) for item in value} - {NoneType}
        if items <= {int, float, bool} or items == {str}:
            dtype = pl.List(_TYPES[next((each for each in (float, int, bool) if each in items), str)])
    try:
        return pl.Series(name, values, dtype)
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        # A function of the user's gave values of several types.
        return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
