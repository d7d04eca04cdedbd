"""Nodes and pods, each made from one row of a table."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import polars as pl

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.model.quantity import parse_quantity
from podfit.model.spelling import parse_taint, parse_taint_pattern
from podfit.model.store import Store
from podfit.model.taints import NODE_EFFECTS
from podfit.read.checks import check_amount, check_whole
from podfit.read.tables.columns import Columns, Layout
from podfit.read.tables.rows import Table, rows_of
from podfit.read.text import blaming, label

_Value = TypeVar("_Value")

NODE_FIELDS = ("name", "cpu", "memory", "ephemeral-storage", "pods", "labels", "taints")
_POD_FIELDS = (
    *("name", "namespace", "node", "cpu", "memory", "ephemeral-storage"),
    *("priority", "labels", "affinity", "tolerations"),
)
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
    """Reads the two tables that `from_tables` describes."""
    objects, gaps = _objects(nodes, "nodes", node_columns, NODE_FIELDS, node_of)
    if pods is not None:
        more_objects, more_gaps = _objects(pods, "pods", pod_columns, _POD_FIELDS, _pod)
        objects, gaps = objects + more_objects, gaps + more_gaps
    sources = (
        source_of(table, what) for table, what in ((nodes, "nodes"), (pods, "pods")) if table is not None
    )
    return Store(gaps=tuple(gaps), sources=tuple(sources)).put(objects)


class Row:
    def __init__(self, layout: Layout, place: str, cells: Sequence[str]) -> None:
        self._layout, self.place, self._cells = layout, place, cells
        width = len(layout.header)
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"has {len(cells)} cells, and the first row has {width}.", obj=place)

    def built(self, build: Callable[["Row"], _Value]) -> _Value:
        try:
            return build(self)
        except InputError as error:
            error.obj = self.place
            raise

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


def source_of(table: Table, what: str, columns: Columns | None = None) -> str:
    """Returns the table's name for messages, and refuses a table or a mapping of the wrong type."""
    if not isinstance(table, str | os.PathLike | pl.DataFrame | pl.LazyFrame):
        raise InputError(
            f"Give the {what} as a polars frame or a CSV file's path, not a {type(table).__name__}."
        )
    if not isinstance(columns, Mapping | None):
        raise InputError(f"Give the columns of the {what} as a dictionary, not {columns!r}.")
    return label(table) if isinstance(table, str | os.PathLike) else f"the frame of {what}"


def filled_rows(table: Table) -> Iterator[tuple[str, list[str]]]:
    given = rows_of(table)
    return ((place, [cell.strip() for cell in cells]) for place, cells in given if "".join(cells).strip())


def _objects(
    table: Table,
    what: str,
    columns: Columns | None,
    fields: Sequence[str],
    build: Callable[[Row], api.Object],
) -> tuple[list[api.Object], list[Caveat]]:
    """Returns one object for each row, and the caveats about columns that were not read."""
    with blaming(source_of(table, what, columns)):
        rows = filled_rows(table)
        _, header = next(rows, ("", []))
        if not header:
            raise InputError("is empty.")
        layout = Layout(header, columns or {}, fields)
        found: dict[str, tuple[str, api.Object]] = {}
        for place, cells in rows:
            obj = Row(layout, place, cells).built(build)
            if obj.key in found:
                also = f"{obj.key} is also in {found[obj.key][0]}."
                raise InputError(also, obj=place, field=layout.title("name"))
            found[obj.key] = (place, obj)
    return [obj for _, obj in found.values()], unread_columns(layout, what)


def unread_columns(layout: Layout, what: str) -> list[Caveat]:
    return [
        Caveat(
            "unread-column",
            f"The column {column!r} of the {what} is not read. If it holds {field}, map it: {{{field!r}: {column!r}}}.",
        )
        for column, field in layout.near_misses()
    ]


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
    """Parses `a=b,c=d`. A value may hold `|`, for the alternatives of an affinity."""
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


def node_of(row: Row) -> api.Node:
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


def _pod(row: Row) -> api.Pod:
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
    """Drops the amounts of 0, since a real node with no GPU does not offer that resource."""
    return {name: amount for name, amount in amounts.items() if "/" not in name or parse_quantity(amount)}
