"""The commands that ask one question and print its answer."""

import os
from collections.abc import Sequence
from pathlib import Path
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
from podfit.model.errors import InputError


def check(
    files: Files = None,
    example: Example = None,
    pods: Pods = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
    fail_on: Annotated[
        Literal["any", "new"],
        typer.Option(
            help="With new, the exit status is only about what --apply and --drain strand or stall."
        ),
    ] = "any",
    shrink: Annotated[
        bool, typer.Option("--shrink", help="Spend the time that is left on making a large conflict minimal.")
    ] = False,
) -> None:
    """Can all pending pods be placed together, and do the applied manifests roll out?"""
    from podfit.questions.check import verdict_on_edits

    if fail_on == "new" and not (apply or drain):
        raise InputError("--fail-on new judges a change. Give one with --apply or --drain.")
    cluster = cluster_from(files, example, apply, drain, namespace)
    answer = pf.check(cluster, pods=pods or None, shrink=shrink, timeout=timeout)
    if fail_on == "any":
        finish(silenced(answer, silence), answer.verdict, as_json)
    # The taints that make a cluster unstable were there before the change.
    finish(silenced(answer, silence), verdict_on_edits(answer), as_json, ignoring="unstable")


def rollout(
    files: Files = None,
    example: Example = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Will the manifests of --apply roll out, or stall?

    Without --apply, it follows the rollouts that are under way.
    """
    answer = pf.rollout(cluster_from(files, example, apply, drain, namespace), timeout=timeout)
    finish(silenced(answer, silence), answer.verdict, as_json)


def fit(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE... POD", help="The input, then a pod or workload as namespace/name."),
    ] = None,
    pod: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pod, in place of the last argument.")
    ] = None,
    example: Example = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Where could one pod go now, and why not elsewhere?"""
    files = list(arguments or ())
    if pod is None:
        pod = _pod_among(files, needs_file=example is None)
        files.remove(pod)
    answer = pf.fit(cluster_from(files, example, apply, drain, namespace), pod, timeout=timeout)
    finish(silenced(answer, silence), answer.verdict, as_json)


def _pod_among(words: Sequence[str], *, needs_file: bool) -> str:
    """Returns the last word that names no file. The last word also counts if it names a folder."""
    others = [word for word in words if word != "-" and not os.path.lexists(word)]
    if len(words) <= needs_file or not (others or Path(words[-1]).is_dir()):
        raise InputError("Give the input and then the pod, as in: podfit fit dump.yaml ml/train")
    return (others or words)[-1]


def lift(
    files: Files = None,
    example: Example = None,
    pods: Pods = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    protect: Protect = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Which fewest taints must go for all to fit?

    It prints the kubectl commands and runs none. The exit status is 0 if there is a fix or none is needed.
    """
    cluster = cluster_from(files, example, apply, drain, namespace)
    answer = pf.taints_to_lift(cluster, pods=pods or None, protect=patterns_from(protect), timeout=timeout)
    finish(silenced(answer, silence), answer.verdict, as_json)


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
