"""`podfit report`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from podfit.cli.options import (
    Apply,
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
)
from podfit.cli.output import EXIT_CODES, print_result, tell
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError


def report(
    files: Files = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Ending in .html, .md or .json, or - for standard output. [default: podfit-report.html]",
        ),
    ] = None,
    file_format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="html, markdown or json, whatever the name."),
    ] = None,
    example: Example = None,
    pods: Pods = None,
    apply: Apply = None,
    namespace: Namespace = None,
    drain: Drain = None,
    protect: Protect = None,
    silence: Silence = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The report's heading. [default: podfit report]")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Write the verdict, its causes and a fix to one file."""
    from podfit.questions.report.document import FORMATS
    from podfit.questions.report.question import DEFAULT_TITLE, document_about, format_for
    from podfit.read.writing import write_atomically
    from podfit.views.answer import badge_of

    printed = output == "-" or (as_json and output is None)
    path = (
        None
        if printed
        else output or f"podfit-report.{format_for(None, file_format).replace('markdown', 'md')}"
    )
    file_format = format_for(path, file_format or ("json" if printed and as_json else None))
    _refuse_to_overwrite(path, [*(files or ()), *(apply or ())])
    cluster = cluster_from(files, example, apply, drain, namespace)
    document = document_about(cluster, title or DEFAULT_TITLE, pods or None, patterns_from(protect), timeout)
    document = replace(document, silenced=patterns_from(silence) or ())
    text = FORMATS[file_format](document)
    if path is None:
        print_result(text)
    else:
        write_atomically(path, text.encode())
        print_result(document.json() if as_json else document.outline())
        tell(f"Wrote {path}")
    raise typer.Exit(EXIT_CODES[badge_of(document.answers[0])])


def _refuse_to_overwrite(path: str | None, inputs: Sequence[str]) -> None:
    if path and Path(path).expanduser().resolve() in [Path(file).expanduser().resolve() for file in inputs]:
        raise InputError("is also the input. Choose another name for the report.", file=path)
