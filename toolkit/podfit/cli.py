"""The `podfit` command."""

import json
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from rich.console import Console

import podfit as pf
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError
from podfit.views.answer import badge_of, blocks_of

if TYPE_CHECKING:
    from podfit.views.answer import Answer

EXIT_CODES = {"feasible": 0, "infeasible": 1, "unknown": 3}
BAD_INPUT = 2
CRASHED = 70
"""Python's own status for an exception is 1, which a script would read as infeasible."""

NOTEBOOKS = Path(__file__).parent / "notebooks"
_TOUR = "01-tour.ipynb"

app = typer.Typer(
    help="Ask a Kubernetes GPU cluster whether everything fits, why not, and what to change.",
    epilog="Exit status: 0 feasible, 1 infeasible, 2 bad input, 3 unknown (the time ran out).",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE", help="YAML or JSON files, folders, or - for standard input."),
]
Example = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use a bundled cluster, such as gpu-cluster.")
]
Pods = Annotated[
    list[str] | None,
    typer.Option(metavar="WHICH", help="Only this pod, workload, namespace or label selector. Repeatable."),
]
Apply = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="Ask as if these manifests were applied and rolled out. Repeatable."),
]
Drain = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NODE", help="Ask as if this node, or a label selector's, were drained. Repeatable."
    ),
]
Protect = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TAINT",
        help="Never lift this key[=value][:effect], in which * is any text. Repeatable. It replaces the default, "
        "which is 'lifecycle'; '' protects nothing.",
    ),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="Give up, with 'unknown', after this long.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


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


@app.command()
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
    answer = pf.check(_cluster(files, example, apply, drain), pods=pods or None, timeout=timeout)
    _finish(answer, answer.verdict, as_json)


@app.command()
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
    answer = pf.fit(_cluster(files, example, apply, drain), pod, timeout=timeout)
    _finish(answer, answer.verdict, as_json)


@app.command()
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
    cluster = _cluster(files, example, apply, drain)
    answer = pf.taints_to_lift(cluster, pods=pods or None, protect=_patterns(protect), timeout=timeout)
    _finish(answer, answer.verdict, as_json)


@app.command()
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
    kind: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="html, markdown or json, whatever the name."),
    ] = None,
    example: Example = None,
    pods: Pods = None,
    apply: Apply = None,
    drain: Drain = None,
    protect: Protect = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Write the verdict, its causes and a fix to one file."""
    from podfit.questions.report.question import answers_about, format_for
    from podfit.views.render.cells import printable

    printed = output == "-" or (as_json and output is None)
    path = None if printed else output or f"podfit-report.{format_for(None, kind).replace('markdown', 'md')}"
    kind = format_for(path, kind or ("json" if printed and as_json else None))
    _refuse_to_overwrite(path, [*(files or ()), *(apply or ())])
    answers = answers_about(_cluster(files, example, apply, drain), pods or None, timeout, _patterns(protect))
    if path is None:
        _print(pf.report(answers, format=kind))
    else:
        pf.report(answers, path, format=kind)
        summaries = "".join(f"{printable(answer.summary)}\n" for answer in answers)
        _print(pf.report(answers, format="json") if as_json else summaries)
        _tell(f"Wrote {path}")
    raise typer.Exit(EXIT_CODES[badge_of(answers[0])])


@app.command()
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
            _print(file.read_text(encoding="utf-8"))
    else:
        cluster.save(output)
        _tell(f"Wrote {output}: {cluster!r}")
    for caveat in cluster.caveats:
        _tell(f"Caveat: {caveat}")


@app.command()
def lab(
    folder: Annotated[Path, typer.Argument(help="Where the notebooks go.")] = Path("podfit-notebooks"),
    port: Annotated[int, typer.Option(min=0, max=65535, help="The first port to try.")] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    start: Annotated[bool, typer.Option(help="Start JupyterLab, after copying.")] = True,
) -> None:
    """Open the notebooks in JupyterLab.

    They are copied to a folder first. Those that are there already are left as they are.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        missing = [
            file for file in sorted(NOTEBOOKS.glob("*.ipynb")) if not os.path.lexists(folder / file.name)
        ]
        for file in missing:
            shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise InputError(f"cannot hold the notebooks: {error.strerror}.", file=str(folder)) from error
    _tell(f"The notebooks are in {folder} ({len(missing)} new).")
    if start:
        options = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
        options += [
            "--ip=127.0.0.1",
            "--allow-root",
            f"--port={port}",
            *([] if browser else ["--no-browser"]),
        ]
        # JupyterLab takes this process's place, so that it gets Ctrl-C itself.
        os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *options])


def _cluster(
    files: Sequence[str] | None, example: str | None, apply: Sequence[str] | None, drain: Sequence[str] | None
) -> "pf.Cluster":
    if example is None and not files:
        raise InputError("Give a file, a folder or - for standard input, or try --example gpu-cluster.")
    if example is not None and files:
        raise InputError("Give files or --example, not both.")
    cluster = pf.load(*files) if files else pf.example(str(example))
    if apply:
        cluster = cluster.apply(*map(Path, apply))
    for nodes in drain or ():
        cluster = cluster.drain(nodes)
    return cluster


def _patterns(protect: Sequence[str] | None) -> list[str] | None:
    if not protect:
        return None
    return [pattern for option in protect for part in option.split(",") if (pattern := part.strip())]


def _pod_among(words: Sequence[str], *, needs_file: bool) -> str:
    """The last that is no file's name. A folder of manifests may be named like the pod, though."""
    others = [word for word in words if word != "-" and not os.path.lexists(word)]
    if len(words) <= needs_file or not (others or Path(words[-1]).is_dir()):
        raise InputError("Give the input and then the pod, as in: podfit fit dump.yaml ml/train")
    return (others or words)[-1]


def _refuse_to_overwrite(path: str | None, inputs: Sequence[str]) -> None:
    if path and Path(path).expanduser().resolve() in [Path(file).expanduser().resolve() for file in inputs]:
        raise InputError("is also the input. Choose another name for the report.", file=path)


def _finish(answer: "Answer", verdict: str, as_json: bool) -> NoReturn:
    from podfit.views.render.terminal import show

    console = Console()
    if as_json:
        _print(json.dumps(answer.to_dict(), indent=2) + "\n")
    elif console.is_terminal:
        show(console, answer.summary, blocks_of(answer), answer.caveats)
    else:
        _print(f"{answer!r}\n")
    raise typer.Exit(EXIT_CODES[verdict])


def _print(text: str) -> None:
    # A reader that leaves early, such as `head`, must not change the exit status.
    try:
        typer.echo(text.encode(), nl=False)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tell(message: str) -> None:
    from podfit.views.render.cells import printable

    typer.echo(printable(message), err=True)


def main() -> None:
    try:
        app(prog_name="podfit")
    except InputError as error:
        _tell(f"podfit: {error}")
        sys.exit(BAD_INPUT)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        _tell("podfit: this is a fault in podfit, not an answer.")
        sys.exit(CRASHED)
