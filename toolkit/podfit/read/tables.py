"""Inventories and traces: a table of nodes and a table of pods."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

import polars as pl

from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.quantity import parse_quantity
from podfit.model.spelling import parse_taint, parse_taint_pattern
from podfit.model.store import Store
from podfit.model.taints import NODE_EFFECTS
from podfit.read.checks import check_amount, check_whole, is_resource_name
from podfit.read.text import blaming, label, read_utf8

Table = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame
Columns = Mapping[str, str | tuple[str, str] | Mapping[str, str] | Sequence[str]]
_Value = TypeVar("_Value")

_NODE_FIELDS = ("name", "cpu", "memory", "ephemeral-storage", "pods", "labels", "taints")
_POD_FIELDS = (
    *("name", "namespace", "node", "cpu", "memory", "ephemeral-storage"),
    *("priority", "labels", "affinity", "tolerations"),
)
_PAIRS = ("labels", "affinity")
_POD_SLOTS = "110"
_HOSTNAME = "kubernetes.io/hostname"
_LEAST_MEMORY = 2**20


def read_tables(
    nodes: Table,
    pods: Table | None = None,
    *,
    node_columns: Columns | None = None,
    pod_columns: Columns | None = None,
) -> Store:
    """See `from_tables`."""
    objects, gaps = _objects(nodes, "nodes", node_columns, _NODE_FIELDS, _node)
    if pods is not None:
        more_objects, more_gaps = _objects(pods, "pods", pod_columns, _POD_FIELDS, _pod)
        objects, gaps = objects + more_objects, gaps + more_gaps
    sources = (
        _source(table, what) for table, what in ((nodes, "nodes"), (pods, "pods")) if table is not None
    )
    return Store(gaps=tuple(gaps), sources=tuple(sources)).put(objects)


class _Layout:
    """Which column holds what. A column that is named like a field or a resource needs no mapping."""

    def __init__(self, header: Sequence[str], given: Columns, fields: Sequence[str]) -> None:
        self._header = header
        self._named = ", ".join(header)[:200]
        self.columns: dict[str, int] = {}
        self.units: dict[str, str] = {}
        self.keyed: dict[str, dict[str, int]] = {}
        """For labels and affinity: the column of each key."""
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
        found = [i for i, name in enumerate(self._header) if name == wanted]
        found = found or [i for i, name in enumerate(self._header) if name.lower() == wanted.lower()]
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns named {column!r}.")
        if not found:
            hint = suggestion(wanted, self._header)
            hint = hint if hint.endswith("?") else f" That row must name the columns, and has: {self._named}."
            raise InputError(f"has no column {column!r} in its first row.{hint}")
        return found[0]

    def near_misses(self) -> Iterator[tuple[str, str]]:
        """The columns that are not read, each with the field that it may have been meant for."""
        has_extended = any("/" in name for name in self.resources)
        for name in self._unread:
            word = name.lower()
            starts = [each for each in self._unmapped if word.startswith(each) or word == each[:3]]
            gpus = ["nvidia.com/gpu"] * ("gpu" in word and not has_extended)
            if near := get_close_matches(word, self._unmapped, 1, 0.8) or starts or gpus:
                yield name, near[0]

    def title(self, field: str) -> str:
        return f"column {self._header[self.columns[field]]}"


class _Row:
    def __init__(self, layout: _Layout, cells: Sequence[str]) -> None:
        self._layout = layout
        self._cells = cells

    def text(self, field: str) -> str:
        return self._cells[self._layout.columns[field]] if field in self._layout.columns else ""

    def parsed(self, field: str, parse: Callable[[str], _Value]) -> _Value:
        try:
            return parse(self.text(field))
        except InputError as error:
            error.field = self._layout.title(field)
            raise

    def amounts(self) -> dict[str, Any]:
        return {
            name: self.parsed(name, lambda text: _amount(name, text, self._layout.units.get(name)))  # noqa: B023
            for name in self._layout.resources
            if self.text(name)
        }

    def pairs(self, field: str) -> dict[str, str]:
        keyed = self._layout.keyed.get(field, {})
        own = {key: self._cells[index] for key, index in keyed.items() if self._cells[index]}
        return self.parsed(field, _pairs) | own


def _source(table: Table, what: str) -> str:
    return label(table) if isinstance(table, str | os.PathLike) else f"the frame of {what}"


def _objects(
    table: Table,
    what: str,
    columns: Columns | None,
    fields: Sequence[str],
    build: Callable[[_Row], api.Object],
) -> tuple[list[api.Object], list[str]]:
    """With the caveats."""
    if not isinstance(table, str | os.PathLike | pl.DataFrame | pl.LazyFrame):
        raise InputError(
            f"Give the {what} as a polars frame or a CSV file's path, not a {type(table).__name__}."
        )
    if not isinstance(columns, Mapping | None):
        raise InputError(f"Give the columns of the {what} as a dictionary, not {columns!r}.")
    with blaming(_source(table, what)):
        given = _csv_rows(table) if isinstance(table, str | os.PathLike) else _frame_rows(table)
        rows = ((place, [cell.strip() for cell in cells]) for place, cells in given if "".join(cells).strip())
        _, header = next(rows, ("", []))
        if not header:
            raise InputError("is empty.")
        layout = _Layout(header, columns or {}, fields)
        found: dict[str, tuple[str, api.Object]] = {}
        for place, cells in rows:
            try:
                if len(cells) < len(header) or any(cells[len(header) :]):
                    raise InputError(f"has {len(cells)} cells, and the first row has {len(header)}.")
                obj = build(_Row(layout, cells))
                if obj.key in found:
                    raise InputError(f"{obj.key} is also in {found[obj.key][0]}.", field=layout.title("name"))
            except InputError as error:
                error.obj = place
                raise
            found[obj.key] = (place, obj)
    gaps = [
        f"The column {column!r} of the {what} is not read. If it holds {field}, map it: {{{field!r}: {column!r}}}."
        for column, field in layout.near_misses()
    ]
    return [obj for _, obj in found.values()], gaps


def _csv_rows(path: str | os.PathLike[str]) -> Iterator[tuple[str, Sequence[str]]]:
    text = str(read_utf8(path), "utf-8")
    header = text.lstrip()[:4096].partition("\n")[0]
    separator = max(",;\t|", key=header.count)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in rows:
            yield f"line {rows.line_num}", cells
    except csv.Error as error:
        raise InputError(f"line {rows.line_num} is not valid CSV: {error}.") from None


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


def _amount(resource: str, text: str, unit: str | None) -> str:
    if "," in text:
        raise InputError(f"{text!r} is ambiguous. Write it with a decimal point and no thousands separator.")
    if unit and text[-1].isalpha():
        raise InputError(f"{text!r} is not a plain number, to which the mapping could add the unit {unit}.")
    amount = text + (unit or "")
    check_amount(amount)
    check_whole(resource, amount)
    if (
        resource == "memory"
        and unit is None
        and text[-1].isdigit()
        and 0 < parse_quantity(text) < _LEAST_MEMORY
    ):
        raise InputError(f"{text} would be bytes. Give the unit in the mapping, as in ('memory', 'Mi').")
    return amount


def _entries(text: str) -> list[str]:
    return [entry for entry in re.split(r"[\s,;|]+", text) if entry]


def _pairs(text: str) -> dict[str, str]:
    """`a=b,c=d`. A value may hold `|`, for the alternatives of an affinity."""
    entries = [entry.partition("=") for entry in re.split(r"[,;]|\|(?=[^|,;]*=)", text) if entry.strip()]
    if not all(key and equals for key, equals, _ in entries):
        raise InputError(
            f"{text!r} is not a list like pool=gpu,zone=a. Or map a column to a key: {{key: column}}."
        )
    return {key.strip(): value.strip() for key, _, value in entries}


def _name(text: str) -> str:
    if not text:
        raise InputError("is empty.")
    if not text.isprintable():
        raise InputError(f"{text!r} has a character that cannot be in a name.")
    if re.fullmatch(r"(grand |sub)?totals?:?|sum", text, re.IGNORECASE):
        raise InputError(f"{text!r} looks like a row of totals. Remove the row.")
    return text


def _priority(text: str) -> int | None:
    if text and not re.fullmatch(r"[+-]?[0-9]{1,10}(\.0*)?", text):
        raise InputError(f"{text!r} is not a whole number.")
    return int(float(text)) if text else None


def _tolerations(text: str) -> tuple[api.Toleration, ...]:
    patterns = (parse_taint_pattern(entry, NODE_EFFECTS) for entry in _entries(text))
    return tuple(
        api.Toleration(key, "Exists" if value is None else "Equal", value or "", effect or "")
        for key, value, effect in patterns
    )


def _node(row: _Row) -> api.Node:
    name = row.parsed("name", _name)
    taints = row.parsed(
        "taints", lambda text: tuple(parse_taint(each, NODE_EFFECTS) for each in _entries(text))
    )
    return api.Node(
        api_version="v1",
        metadata=api.Metadata(name, labels={_HOSTNAME: name} | row.pairs("labels")),
        spec=api.NodeSpec(taints),
        status=api.NodeStatus({"pods": _POD_SLOTS} | _without_zeros(row.amounts())),
    )


def _pod(row: _Row) -> api.Pod:
    requests = _without_zeros(row.amounts())
    limits = {name: amount for name, amount in requests.items() if "/" in name}
    wanted = tuple(
        api.Requirement(key, "In", tuple(sorted(set(map(str.strip, values.split("|"))))))
        for key, values in row.pairs("affinity").items()
    )
    required = api.NodeSelector((api.NodeSelectorTerm(wanted),)) if wanted else None
    name, namespace = row.parsed("name", _name), row.text("namespace") or "default"
    spec = api.PodSpec(
        containers=(api.Container("main", api.Resources(requests, limits)),),
        node_name=row.text("node"),
        affinity=api.Affinity(api.NodeAffinity(required)),
        tolerations=row.parsed("tolerations", _tolerations),
        priority=row.parsed("priority", _priority),
    )
    return api.Pod(
        api_version="v1", metadata=api.Metadata(name, namespace, labels=row.pairs("labels")), spec=spec
    )


def _without_zeros(amounts: Mapping[str, str]) -> dict[str, Any]:
    """A node with 0 in its GPU column does not offer that resource, as a real one would not."""
    return {name: amount for name, amount in amounts.items() if "/" not in name or parse_quantity(amount)}
