"""`podfit report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import podfit as pf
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
    silenced,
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
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Write the verdict, its causes and a fix to one file."""
    from podfit.questions.report.question import answers_about, format_for
    from podfit.views.answer import badge_of
    from podfit.views.render.cells import printable

    printed = output == "-" or (as_json and output is None)
    path = (
        None
        if printed
        else output or f"podfit-report.{format_for(None, file_format).replace('markdown', 'md')}"
    )
    file_format = format_for(path, file_format or ("json" if printed and as_json else None))
    _refuse_to_overwrite(path, [*(files or ()), *(apply or ())])
    answers = answers_about(
        cluster_from(files, example, apply, drain, namespace), pods or None, timeout, patterns_from(protect)
    )
    answers = [silenced(answer, silence) for answer in answers]
    if path is None:
        print_result(pf.report(answers, format=file_format))
    else:
        pf.report(answers, path, format=file_format)
        summaries = "".join(f"{printable(answer.summary)}\n" for answer in answers)
        print_result(pf.report(answers, format="json") if as_json else summaries)
        tell(f"Wrote {path}")
    raise typer.Exit(EXIT_CODES[badge_of(answers[0])])


def _refuse_to_overwrite(path: str | None, inputs: Sequence[str]) -> None:
    if path and Path(path).expanduser().resolve() in [Path(file).expanduser().resolve() for file in inputs]:
        raise InputError("is also the input. Choose another name for the report.", file=path)
