"""What commands print, and their exit statuses."""

import json
import os
import sys
from typing import TYPE_CHECKING, NoReturn

import typer
from rich.console import Console

if TYPE_CHECKING:
    from podfit.views.answer import Answer

EXIT_CODES = {"feasible": 0, "infeasible": 1, "unknown": 3}
EXIT_CODES |= {"disruptive": 1, "blocked": 1, "unstable": 1, "incomplete": 3}
"""The status of each verdict, and of each alert that takes the place of a feasible one."""
BAD_INPUT = 2
CRASHED = 70
"""Python's own status for an exception is 1, which a script would read as infeasible."""


def finish(answer: "Answer", verdict: str, as_json: bool, *, ignoring: str = "") -> NoReturn:
    """Prints the answer, and exits with the status of its verdict and its alert."""
    from podfit.views.answer import blocks_of, ending_of
    from podfit.views.render.terminal import show

    console = Console()
    if as_json:
        print_result(json.dumps(answer.to_dict(), indent=2) + "\n")
    elif console.is_terminal:
        show(console, answer.summary, [*blocks_of(answer), *ending_of(answer)], answer.caveats)
    else:
        print_result(f"{answer!r}\n")
    alert = None if answer.alert == ignoring else answer.alert
    raise typer.Exit(EXIT_CODES[verdict] or EXIT_CODES[alert or verdict])


def print_result(text: str) -> None:
    # A reader that leaves early, such as `head`, must not change the exit status.
    try:
        typer.echo(text.encode(), nl=False)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tell(message: str) -> None:
    """Prints a message on standard error."""
    from podfit.views.render.cells import printable

    typer.echo(printable(message), err=True)
