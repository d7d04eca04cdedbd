"""Data that a report's script unpacks."""

import base64
import gzip
import json
from typing import Any

import polars as pl

from podfit.views.render.cells import cell_text, printable


def packed(data: object) -> str:
    """Returns JSON, gzipped and in Base64, so that no text in it can be taken for markup."""
    return base64.b64encode(
        gzip.compress(json.dumps(data, separators=(",", ":")).encode(), compresslevel=6, mtime=0)
    ).decode()


def in_columns(spec: dict[str, Any]) -> dict[str, Any]:
    """Returns a layered spec with each layer's rows as columns, which compress better."""
    layers = []
    for layer in spec["layer"]:
        rows = layer["data"]["values"]
        names = dict.fromkeys(name for row in rows for name in row)
        layers.append(layer | {"data": {name: [row.get(name) for row in rows] for name in names}})
    return spec | {"layer": layers}


def packed_rest(frame: pl.DataFrame, most: int) -> str:
    """Packs what a search needs and a table of `most` rows does not show: its further rows, and its lists' items."""
    shown = [column for column in frame.head(most) if any(map(cell_text, column.to_list()))]
    rows = frame.slice(most).select(column.name for column in shown).iter_rows()
    lists = frame.select(column.name for column in shown if column.dtype == pl.List(pl.String))
    items = [[printable(item) for cell in row for item in cell or ()] for row in lists.iter_rows()]
    rest = [[cell_text(value).replace("`", "") for value in row] for row in rows]
    return packed([rest, items]) if rest or items else ""
