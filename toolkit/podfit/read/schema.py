"""Kubernetes' own schema: which fields exist beside those that podfit's structs read.

`make schema` writes the file from the official client's models, which take too long to import for each load.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

import msgspec

from podfit.read import kinds

FILE = Path(__file__).with_suffix(".json")


class _Schema(msgspec.Struct):
    kinds: dict[str, str]
    """The model of each kind."""
    models: dict[str, dict[str, str | None]]
    """The fields of each model, each with the model that it holds, if any."""


def fields_in_schema(part: type) -> frozenset[str]:
    """Returns the fields of every model that the struct stands for. A custom kind's structs stand for none."""
    return frozenset(_fields_by_part().get(part, ()))


@cache
def _fields_by_part() -> Mapping[type, set[str]]:
    schema = msgspec.json.decode(FILE.read_bytes(), type=_Schema)
    waiting: list[tuple[type, str | None]] = [
        (kind, schema.kinds.get(kind.__name__)) for kind in kinds.plurals() if kinds.is_built_in(kind)
    ]
    found: dict[type, set[str]] = defaultdict(set)
    seen = set()
    while waiting:
        part, model = pair = waiting.pop()
        if model and pair not in seen:
            seen.add(pair)
            found[part].update(held := schema.models[model])
            for field in msgspec.structs.fields(part):
                waiting += [(inner, held.get(field.encode_name)) for inner in _structs_in(field.type)]
    return found


def _structs_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        yield annotation
    for inner in get_args(annotation):
        yield from _structs_in(inner)
