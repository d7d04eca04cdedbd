"""The command that finds the nodes to add."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer

import podfit as pf
from podfit.cli.options import (
    Apply,
    AsJson,
    Drain,
    Example,
    Files,
    Namespace,
    Pods,
    Silence,
    Timeout,
    cluster_from,
    silenced,
)
from podfit.cli.output import finish
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError


def add(
    files: Files = None,
    example: Example = None,
    catalog: Annotated[
        str | None,
        typer.Option(metavar="CSV", help="The node types and their prices. By default, the cluster's own."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=COLUMN[:UNIT]",
            help="The catalog's column for a field, as in price=usd or memory=ram:Gi. Repeatable.",
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=COLUMN", help="The catalog's column for a node label. Repeatable."),
    ] = None,
    survive: Annotated[
        Literal["zone"] | None, typer.Option(help="All must still fit after the loss of any one zone.")
    ] = None,
    pods: Pods = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Which cheapest new nodes make all fit?

    It launches none. The exit status is 0 if some nodes are enough or none is needed.
    """
    columns: dict[str, Any] = {field: _with_unit(name) for field, name in _pairs(column, "--column").items()}
    columns |= {"labels": _pairs(label, "--label")} if label else {}
    cluster = cluster_from(files, example, apply, drain, namespace)
    answer = pf.nodes_to_add(
        cluster, catalog, columns=columns or None, pods=pods or None, survive=survive, timeout=timeout
    )
    finish(silenced(answer, silence), answer.verdict, as_json)


def _pairs(options: Sequence[str] | None, flag: str) -> dict[str, str]:
    pairs = {key: column for key, _, column in (each.partition("=") for each in options or ())}
    if not all(key and column for key, column in pairs.items()):
        raise InputError(f"{flag} takes a name, an equals sign and a column, as in {flag} zone=az.")
    return pairs


def _with_unit(column: str) -> str | tuple[str, str]:
    name, _, unit = column.rpartition(":")
    return (name, unit) if name and 0 < len(unit) <= len("Gi") else column
