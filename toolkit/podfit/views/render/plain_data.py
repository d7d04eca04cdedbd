"""Turns answers into the lists, dicts, strings and numbers of JSON."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np
import polars as pl

from podfit.edits.changes import Changes

FORMAT_VERSION = 1
"""Rises when a key of the JSON output is removed or changes its meaning."""


class Edited:
    """The base of `Cluster`, which is in a later layer. In JSON it is the list of its edits."""

    changes: Changes


def plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else _finite(float(value))
    if isinstance(value, pl.DataFrame):
        return plain(value.to_dicts())
    if isinstance(value, Edited):
        # An edit's commands stay out, as they can carry a manifest with its environment values.
        return {"changes": [change.sentence for change in value.changes]}
    if (fields := _fields(value)) is not None:
        return {str(name): plain(field) for name, field in fields.items()}
    if isinstance(value, Iterable):
        return [plain(item) for item in (sorted(value) if isinstance(value, set | frozenset) else value)]
    return value.total_seconds() if isinstance(value, timedelta) else _text(value)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, msgspec.Struct):
        names = list(value.__struct_fields__)
    elif hasattr(value, "_fields"):
        names = list(value._fields)
    else:
        return None
    return {name: getattr(value, name) for name in names if not name.startswith("_")}


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} in an answer has no form in JSON.")
