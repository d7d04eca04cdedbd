"""The `podfit` command. Each subcommand is a function, and is listed here.

These modules import polars and the solvers only inside functions, so that `podfit --help` is quick.
"""

import sys
import traceback
from typing import Annotated

import typer

from podfit.cli import explore, lab, questions, report, snapshot
from podfit.cli.output import BAD_INPUT, CRASHED, tell
from podfit.model.errors import InputError

app = typer.Typer(
    help="Ask a Kubernetes GPU cluster whether everything fits, why not, and what to change.",
    epilog="Exit status: 0 feasible, 1 infeasible (or running pods lose their place, or an edit is refused), "
    "2 bad input, 3 unknown (the time ran out, a rollout may stall, or the input lacks pods).",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    questions.check,
    questions.rollout,
    questions.fit,
    questions.lift,
    questions.room,
    questions.add,
    questions.drain_plan,
    report.report,
    snapshot.snapshot,
    explore.explore,
    lab.lab,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"podfit {version('podfit')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="podfit")
    except InputError as error:
        tell(f"podfit: {error}")
        sys.exit(BAD_INPUT)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        tell("podfit: this is a fault in podfit, not an answer.")
        sys.exit(CRASHED)
