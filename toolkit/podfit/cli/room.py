"""`podfit room`."""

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
    Protect,
    Silence,
    Timeout,
    cluster_from,
    patterns_from,
    silenced,
)
from podfit.cli.output import finish
from podfit.model.clock import DEFAULT_TIMEOUT


def room(
    files: Files = None,
    example: Example = None,
    pods: Pods = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REMEDY", help="What may be done: move (the default), preempt or lift. Repeatable."
        ),
    ] = None,
    cost: Annotated[
        Literal["gpus", "pods"], typer.Option(help="Count the GPUs or the pods that restart.")
    ] = "gpus",
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    protect: Protect = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """What least disruption lets the pending pods start?

    It prints the kubectl commands and runs none. The exit status is 0 if no change is needed, or if there is a way
    that fails no Job.
    """
    cluster = cluster_from(files, example, apply, drain, namespace)
    remedies: Any = patterns_from(allow) or "move"
    answer = pf.make_room(
        cluster, pods=pods or None, allow=remedies, cost=cost, protect=patterns_from(protect), timeout=timeout
    )
    finish(silenced(answer, silence), answer.verdict, as_json)
