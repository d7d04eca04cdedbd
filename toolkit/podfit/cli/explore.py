"""`podfit explore`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from podfit.cli.options import Apply, Browser, Drain, Example, Files, Namespace, Pods, Timeout, cluster_from
from podfit.model.errors import InputError

if TYPE_CHECKING:
    from podfit.widgets.history import Study


def explore(
    files: Files = None,
    example: Example = None,
    pods: Pods = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    timeout: Timeout = 10,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The first port to try.")] = 8866,
    browser: Browser = True,
) -> None:
    """Try what-ifs in the browser, with no code.

    FILE is a dump or saved scenarios. Given both, it tries the scenarios on the dump. Given neither, the page offers
    an upload and the examples. Ctrl-C stops it.
    """
    from podfit.cluster.cluster import snapshot_of
    from podfit.model.clock import time_limit
    from podfit.widgets.solving import Scope
    from podfit.workloads.lookup import select_pods

    study = None
    if files or example is not None or apply or drain or namespace is not None:
        study = _study_from(files or [], example, apply, namespace)
        for nodes in drain or ():
            study = replace(study, what_if=study.what_if.then(study.what_if.cluster.drain(nodes)))
    # A bad --timeout or --pods is reported here, and not in the browser.
    with time_limit(timeout):
        if study:
            select_pods(snapshot_of(study.what_if.cluster), pods or None)

    from podfit.cli.window.server import serve

    serve(study, Scope(pods or None, timeout), port=port, opens_browser=browser)


def _study_from(
    files: Sequence[str], example: str | None, apply: Sequence[str] | None, namespace: str | None
) -> "Study":
    from podfit.widgets import saved
    from podfit.widgets.history import Study

    # A pipe can be read only once, so it is taken for a dump.
    scenarios = [file for file in files if file != "-" and Path(file).expanduser().is_file()]
    scenarios = [file for file in scenarios if saved.is_saved(file)]
    dumps = [file for file in files if file not in scenarios]
    if len(scenarios) > 1:
        raise InputError("Give one file of scenarios at a time.")
    if scenarios and not (dumps or example is not None or apply or namespace is not None):
        return saved.read_study(scenarios[0])
    cluster = cluster_from(dumps, example, apply, None, namespace)
    return saved.read_study(scenarios[0], cluster) if scenarios else Study.of(cluster)
