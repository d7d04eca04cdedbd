"""Inventories and traces: a table of nodes and a table of pods."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from podfit.model import api
from podfit.model.store import Store

if TYPE_CHECKING:
    import polars as pl

Table: TypeAlias = "str | os.PathLike[str] | pl.DataFrame"
Column = str | tuple[str, str] | Mapping[str, str]
Columns = Mapping[str, Column]
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def read_tables(nodes, pods=None, *, node_columns=None, pod_columns=None):
    import polars as pl

    def rows(t, columns):
        frame = t if isinstance(t, pl.DataFrame) else pl.read_csv(t)
        for row in frame.iter_rows(named=True):
            amounts = {}
            for k, c in columns.items():
                if k in ("cpu", "memory") or "/" in k:
                    c, unit = (c, "") if isinstance(c, str) else c
                    if row[c]:
                        amounts[k] = f"{row[c]}{unit}"
            yield row, row[columns.get("name", "name")], amounts

    out = []
    for row, name, amounts in rows(nodes, node_columns):
        labels = {
            "kubernetes.io/hostname": name,
            **{k: row[c] for k, c in node_columns.get("labels", {}).items() if row[c]},
        }
        out.append(
            api.Node(
                metadata=api.Metadata(name, labels=labels), status=api.NodeStatus({"pods": "110", **amounts})
            )
        )
    for row, name, amounts in rows(pods, pod_columns):
        terms = tuple(
            api.Requirement(k, "In", tuple(sorted(set(row[c].split("|")))))
            for k, c in pod_columns.get("affinity", {}).items()
            if row[c]
        )
        affinity = (
            api.Affinity(api.NodeAffinity(api.NodeSelector((api.NodeSelectorTerm(terms),))))
            if terms
            else api.Affinity()
        )
        resources = api.Resources(amounts, {k: v for k, v in amounts.items() if "/" in k})
        out.append(
            api.Pod(
                metadata=api.Metadata(name, "default"),
                spec=api.PodSpec((api.Container("main", resources),), affinity=affinity),
            )
        )
    return Store().put(out)
