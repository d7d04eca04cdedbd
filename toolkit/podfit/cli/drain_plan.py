"""The command that plans a rolling upgrade."""

from typing import Annotated

import typer

import podfit as pf
from podfit.cli.options import AsJson, Example, Files, Silence, Timeout, cluster_from, silenced
from podfit.cli.output import finish
from podfit.model.clock import DEFAULT_TIMEOUT


def drain_plan(
    files: Files = None,
    example: Example = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHICH", help="Service this node, or a label selector's. Repeatable. Default: all."
        ),
    ] = None,
    surge: Annotated[int, typer.Option(metavar="N", help="Spare nodes, for as long as the plan runs.")] = 0,
    max_nodes: Annotated[int | None, typer.Option(metavar="N", help="The most nodes in one wave.")] = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """In which fewest waves can these nodes be drained and serviced?

    It prints a runbook and runs none of it. The exit status is 1 if some node can never be drained.
    """
    cluster = cluster_from(files, example, None, None, None)
    answer = pf.drain_plan(cluster, nodes or None, surge=surge, max_nodes=max_nodes, timeout=timeout)
    finish(silenced(answer, silence), answer.verdict, as_json)
