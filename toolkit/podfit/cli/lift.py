"""`podfit lift`."""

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
