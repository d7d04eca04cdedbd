"""`podfit check`."""

import podfit as pf
from podfit.cli.options import Apply, AsJson, Drain, Example, Files, Pods, Timeout, cluster_from
from podfit.cli.output import finish
from podfit.model.clock import DEFAULT_TIMEOUT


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
