"""`podfit snapshot`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

import podfit as pf
from podfit.cli.output import print_result, tell


def snapshot(
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="Where to save it, or - for standard output."),
    ] = "cluster.json",
    kubeconfig: Annotated[str | None, typer.Option(metavar="FILE", help="By default, kubectl's.")] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the current one.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For the whole read.")] = 300.0,
) -> None:
    """Save what scheduling reads of a live cluster. Nothing in the cluster changes."""
    cluster = pf.from_kube(
        kubeconfig=kubeconfig, context=context, timeout=timeout, progress=sys.stderr.isatty()
    )
    if output == "-":
        with tempfile.TemporaryDirectory() as folder:
            cluster.save(file := Path(folder, "cluster.json"))
            print_result(file.read_text(encoding="utf-8"))
    else:
        cluster.save(output)
        tell(f"Wrote {output}: {cluster!r}")
    for caveat in cluster.caveats:
        tell(f"Caveat: {caveat}")
