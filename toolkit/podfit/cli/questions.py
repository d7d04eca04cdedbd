"""The commands that ask one question and print its answer."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import podfit as pf
from podfit.cli.options import (
    Apply,
    AsJson,
    Drain,
    Example,
    Files,
    Pods,
    Protect,
    Timeout,
    cluster_from,
    patterns_from,
)
from podfit.cli.output import finish
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError


def check(
    files: Files = None,
    example: Example = None,
    pods: Pods = None,
    apply: Apply = None,
    drain: Drain = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Can all pending pods be placed together?"""
    answer = pf.check(cluster_from(files, example, apply, drain), pods=pods or None, timeout=timeout)
    finish(answer, answer.verdict, as_json)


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
    drain: Drain = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Where could one pod go now, and why not elsewhere?"""
    files = list(arguments or ())
    if pod is None:
        pod = _pod_among(files, needs_file=example is None)
        files.remove(pod)
    answer = pf.fit(cluster_from(files, example, apply, drain), pod, timeout=timeout)
    finish(answer, answer.verdict, as_json)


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
    drain: Drain = None,
    protect: Protect = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Which fewest taints must go for all to fit?

    It prints the kubectl commands and runs none. The exit status is 0 if there is a fix or none is needed.
    """
    cluster = cluster_from(files, example, apply, drain)
    answer = pf.taints_to_lift(cluster, pods=pods or None, protect=patterns_from(protect), timeout=timeout)
    finish(answer, answer.verdict, as_json)
