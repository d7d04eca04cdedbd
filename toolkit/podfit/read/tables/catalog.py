"""A catalog: a table of node types with their prices, as people export price lists."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.read.tables.columns import Columns, Layout
from podfit.read.tables.objects import NODE_FIELDS, Row, filled_rows, node_of, source_of, unread_columns
from podfit.read.tables.rows import Table
from podfit.read.text import blaming

_FIELDS = (*NODE_FIELDS, "price", "zone", "arch")
ARCH_LABEL = "kubernetes.io/arch"
_ARCHITECTURES = {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "x86": "amd64", "aarch64": "arm64"}
_TITLE_ROWS = 5
_PRICE = re.compile(r"([^\d.,(\u2212-]*)(\.?\d[\d.,]{0,40})([eE][+-]?\d\d?)?(?![kKM]\b)([^\d)%-]*)", re.ASCII)
_NUMBERS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
"""How a number is written with each decimal mark."""


class Listing(NamedTuple):
    node: api.Node
    """A node that is named after the type."""
    price: Fraction
    zone: str
    """Empty where the type is sold in every zone."""


def read_catalog(table: Table, columns: Columns | None) -> tuple[list[Listing], list[Caveat]]:
    """Returns the rows, and the caveats about columns that were not read."""
    with blaming(source_of(table, "node types", columns)):
        rows = list(filled_rows(table))
        start, layout = _header(rows, columns or {})
        if not (body := [Row(layout, place, cells) for place, cells in rows[start + 1 :]]):
            raise InputError("lists no node type.")
        listings = [
            Listing(row.built(_node), price, row.text("zone"))
            for row, price in zip(body, _prices(body), strict=True)
        ]
        places: dict[object, str] = {}
        for row, (node, _, zone) in zip(body, listings, strict=True):
            key = node.key, zone, frozenset(node.metadata.labels.items()), node.spec.taints
            if places.setdefault(key, row.place) != row.place:
                raise InputError(f"{node.key} is also in {places[key]}.", obj=row.place)
    return listings, unread_columns(layout, "catalog")


def _node(row: Row) -> api.Node:
    node, arch = node_of(row), row.text("arch").lower()
    labels = {ARCH_LABEL: _ARCHITECTURES.get(arch, arch)} if arch else {}
    return replace(node, metadata=replace(node.metadata, labels=labels | node.metadata.labels))


def _header(rows: Sequence[tuple[str, Sequence[str]]], columns: Columns) -> tuple[int, Layout]:
    """Finds the row that names the columns, which may be below a title."""
    if not rows:
        raise InputError("is empty.")
    first = [cells for _, cells in rows[: _TITLE_ROWS + 1]]
    for number, cells in enumerate(first):
        with suppress(InputError):
            return number, _layout(cells, columns)
    # The error is that of the widest row, which is the likeliest to be meant as the header.
    widest = max(first, key=lambda cells: sum(map(bool, cells)))
    return first.index(widest), _layout(widest, columns)


def _layout(header: Sequence[str], columns: Columns) -> Layout:
    names = {name.lower() for name in header}
    layout = Layout(
        header, {"name": "type", **columns} if names & {"name", "type"} == {"type"} else columns, _FIELDS
    )
    if "price" not in layout.columns:
        raise InputError(
            f"has no column for the price. Its columns are: {', '.join(filter(None, header))[:200]}. "
            "Map one, as in {'price': 'usd_per_hour'}."
        )
    return layout


def _prices(rows: Sequence[Row]) -> list[Fraction]:
    """Reads the whole column, since one price such as 0,25 shows what another such as 1,250 means."""
    parts = [row.built(lambda row: row.parsed("price", _split)) for row in rows]
    units = {unit: row for row, (_, _, unit) in zip(rows, parts, strict=True) if unit}
    if len(units) > 1:
        first, second, *_ = (f"{row.text('price')!r} in {row.place}" for row in units.values())
        raise InputError(f"has prices in different currencies or units: {first}, and {second}.")
    readings = [_readings(number) for number, _, _ in parts]
    marks = [mark for mark in _NUMBERS if all(mark in each for each in readings)]
    if not marks:
        point, comma = (
            next(r for r, each in zip(rows, readings, strict=True) if m not in each) for m in ",."
        )
        raise InputError(
            f"has prices with a decimal point in {point.place}, and with a comma in {comma.place}."
        )
    for row, (number, _, _) in zip(rows, parts, strict=True):
        if len(marks) > 1 and "," in number:
            raise InputError(
                f"the price {row.text('price')!r} is ambiguous. "
                "Write it with a decimal point and no thousands separator.",
                obj=row.place,
            )
    return [each[marks[0]] * scale for each, (_, scale, _) in zip(readings, parts, strict=True)]


def _split(text: str) -> tuple[str, Fraction, str]:
    """Returns the number, its power of ten, and the currency and period around it."""
    form = _PRICE.fullmatch("".join(text.replace("'", "").replace("\u2019", "").split()))
    if not form or not any(_readings(form[2]).values()):
        raise InputError(f"{text!r} is not a price above zero. Give one, or remove the row.")
    return form[2], Fraction(f"1{form[3] or ''}"), (form[1] + form[4]).lower()


def _readings(number: str) -> Mapping[str, Fraction]:
    """Returns the number's value with each decimal mark that it could have."""
    return {
        mark: Fraction(re.sub(rf"[^\d{mark}]", "", number).replace(",", "."))
        for mark, form in _NUMBERS.items()
        if form.fullmatch(number)
    }
