"""JSON, split into objects that are not decoded yet."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from podfit.model.errors import InputError
from podfit.read.text import MalformedError, Text

_START = re.compile(rb'[\s\[]*+(?:\{\s*+["}]|\]|\{?\s*+\Z)')
_BETWEEN = re.compile(rb"(?:\s+|==== START logs for .*?\n?==== END logs for [^\n]*)*+", re.DOTALL)
"""`kubectl cluster-info dump` prints logs between its lists."""
_POSITION = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")


class Head(msgspec.Struct, rename="camel"):
    """The top-level fields that tell an object from a list. A list's items stay undecoded."""

    api_version: Any = None
    kind: Any = None
    metadata: Any = None
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET
    podfit: Any = None


_decode_head = msgspec.json.Decoder(Head | list[msgspec.Raw]).decode


def looks_like_json(data: Text) -> bool:
    return bool(_START.match(data))


def head_of(raw: msgspec.Raw | memoryview) -> Head | list[msgspec.Raw] | None:
    """Returns a JSON object's head or an array's items, or None for any other value."""
    try:
        head: Head | list[msgspec.Raw] = _decode_head(raw)
    except msgspec.ValidationError:
        return None
    return head


def json_documents(data: Text) -> Iterator[tuple[memoryview, Head | list[msgspec.Raw] | None]]:
    """Yields each value with its head. `>>` and JSON Lines leave several values in a row."""
    view, start = memoryview(data), 0
    while start < len(data):
        end = len(data)
        try:
            head = head_of(view[start:])
            if head is None:
                msgspec.json.decode(view[start:], type=msgspec.Raw)
        except msgspec.DecodeError as error:
            end = _end_of_value(str(error), data, start)
            head = head_of(view[start:end])
        yield view[start:end], head
        between = _BETWEEN.match(data, end)
        start = between.end() if between else end


def _end_of_value(message: str, data: Text, start: int) -> int:
    found = _POSITION.match(message)
    if not found:
        raise InputError("the JSON stops before its end, so the file is cut off. Save it again.")
    position = start + int(found[2])
    if found[1] == "trailing characters":
        return position - 1
    line = data[:position].count(b"\n") + 1
    raise MalformedError(f"line {line} is not valid JSON: {found[1]}.")
