"""Manifests held in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

from podfit.model.errors import InputError
from podfit.model.store import Store
from podfit.read.reader import Reader
from podfit.read.text import blaming


def read_objects(
    objects: Iterable[Mapping[str, Any]] | Mapping[str, Any], *, applied_in: str | None = None
) -> Store:
    if isinstance(objects, str | bytes) or not isinstance(objects, Iterable):
        raise InputError(f"Give manifests as dictionaries, not a {type(objects).__name__}. load takes paths.")
    reader = Reader(applied_in=applied_in)
    given = [objects] if isinstance(objects, Mapping) else list(objects)
    with blaming(None):
        for index, each in enumerate(given):
            if not isinstance(each, Mapping | list | tuple | None):
                raise InputError(f"Object {index + 1} is a {type(each).__name__}, not a dictionary.")
            reader.add_data(each, f"object {index + 1}")
    return reader.store()


def read_text(text: str, *, applied_in: str | None = None) -> Store:
    """Reads YAML or JSON from a string."""
    reader = Reader(applied_in=applied_in)
    with blaming(None):
        reader.add_text(text.removeprefix("\ufeff").encode())
    return reader.store()
