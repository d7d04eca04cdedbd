"""The column that holds each field, by the header and by the user's mapping."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from podfit.model.errors import InputError, suggestion
from podfit.read.checks import is_resource_name

Columns = Mapping[str, str | tuple[str, str] | Mapping[str, str] | Sequence[str]]

_PAIRS = ("labels", "affinity")


class Layout:
    """Knows which column holds what. A column that is named like a field or a resource needs no mapping."""

    def __init__(self, header: Sequence[str], given: Columns, fields: Sequence[str]) -> None:
        self.header = header
        self._named = ", ".join(header)[:200]
        self.columns: dict[str, int] = {}
        self.units: dict[str, str] = {}
        self.keyed: dict[str, dict[str, int]] = {}
        """The column of each key, for labels and for affinity."""
        for field, choice in given.items():
            if not isinstance(field, str) or (field not in fields and not is_resource_name(field)):
                hint = " Name an extended resource in full, like nvidia.com/gpu."
                hint = hint if "gpu" in str(field).lower() else suggestion(str(field), fields)
                raise InputError(f"the column mapping has {field!r}, which is no field or resource.{hint}")
            self._map(field, choice)
        taken = {*self.columns.values(), *(index for keys in self.keyed.values() for index in keys.values())}
        for index, name in enumerate(header):
            field = name.lower()
            is_known = field in fields or (is_resource_name(field) and not re.match(r"[^.]*/", field))
            if is_known and field not in given and index not in taken:
                self.columns[field] = self._index(name)
        self._unread = [n for i, n in enumerate(header) if i not in {*taken, *self.columns.values()}]
        self._unmapped = [field for field in fields if field not in self.columns | self.keyed]
        self.resources = [field for field in self.columns if field == "pods" or is_resource_name(field)]
        if "name" not in self.columns or not self.resources:
            lacking = "the name" if "name" not in self.columns else "cpu, memory or any other resource"
            raise InputError(
                f"has no column for {lacking}. Its first row gives the columns: {self._named}. "
                "Map them, as in {'name': 'host', 'cpu': ('cpu_milli', 'm')}."
            )

    def _map(self, field: str, choice: Any) -> None:
        if isinstance(choice, str):
            self.columns[field] = self._index(choice)
        elif field in _PAIRS and isinstance(choice, Mapping | list | tuple):
            pairs = choice.items() if isinstance(choice, Mapping) else zip(choice, choice, strict=True)
            self.keyed[field] = {str(key): self._index(column) for key, column in pairs}
        elif is_resource_name(field) and isinstance(choice, list | tuple) and len(choice) == 2:
            if not re.fullmatch(r"[KMGTPE]i|[numkMGTPE]?", str(choice[1])):
                raise InputError(f"the unit {choice[1]!r} of {field} is not a suffix such as m, Mi, Gi or G.")
            self.columns[field], self.units[field] = self._index(choice[0]), choice[1]
        else:
            raise InputError(f"the column mapping must give {field} a column's name, not {choice!r}.")

    def _index(self, column: object) -> int:
        wanted = str(column).strip()
        found = [i for i, name in enumerate(self.header) if name == wanted]
        found = found or [i for i, name in enumerate(self.header) if name.lower() == wanted.lower()]
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns named {column!r}.")
        if not found:
            hint = suggestion(wanted, self.header)
            hint = hint if hint.endswith("?") else f" That row must name the columns, and has: {self._named}."
            raise InputError(f"has no column {column!r} in its first row.{hint}")
        return found[0]

    def near_misses(self) -> Iterator[tuple[str, str]]:
        """Yields each column that is not read, with the field that it may have been meant for."""
        has_extended = any("/" in name for name in self.resources)
        for name in self._unread:
            word = name.lower()
            starts = [each for each in self._unmapped if word.startswith(each) or word == each[:3]]
            gpus = ["nvidia.com/gpu"] * ("gpu" in word and not has_extended)
            if near := get_close_matches(word, self._unmapped, 1, 0.8) or starts or gpus:
                yield name, near[0]

    def title(self, field: str) -> str:
        return f"column {self.header[self.columns[field]]}"
