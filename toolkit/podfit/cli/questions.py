"""The commands that ask one question and print its answer."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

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
) -> None:
    """Can all pending pods be placed together, and do the applied manifests roll out?"""
    from podfit.questions.check import verdict_on_edits

    if fail_on == "new" and not (apply or drain):
        raise InputError("--fail-on new judges a change. Give one with --apply or --drain.")
    answer = pf.check(
        cluster_from(files, example, apply, drain, namespace), pods=pods or None, timeout=timeout
    )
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
