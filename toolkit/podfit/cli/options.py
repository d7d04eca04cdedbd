"""The arguments that commands share, and the cluster that they describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import podfit as pf
from podfit.model.errors import InputError

if TYPE_CHECKING:
    from podfit.views.answer import Answer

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
    typer.Option(
        metavar="FILE", help="Ask as if these manifests were applied. - is standard input. Repeatable."
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="For the applied manifests that name none."),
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
Silence = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CODE", help="Leave out the caveats with this code, such as autoscaler. Repeatable."
    ),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="Give up, with 'unknown', after this long.")]
Browser = Annotated[bool, typer.Option(help="Open a browser.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


def cluster_from(
    files: Sequence[str] | None,
    example: str | None,
    apply: Sequence[str] | None,
    drain: Sequence[str] | None,
    namespace: str | None,
) -> "pf.Cluster":
    if example is None and not files:
        raise InputError("Give a file, a folder or - for standard input, or try --example gpu-cluster.")
    if example is not None and files:
        raise InputError("Give files or --example, not both.")
    if [*(files or ()), *(apply or ())].count("-") > 1:
        raise InputError("Standard input can be read only once. Give the cluster or the manifests as a file.")
    if namespace is not None and not apply:
        raise InputError(
            "--namespace is for the manifests of --apply. To ask about one namespace, use --pods."
        )
    cluster = pf.load(*files) if files else pf.example(str(example))
    if apply:
        cluster = cluster.apply(*(each if each == "-" else Path(each) for each in apply), namespace=namespace)
    for nodes in drain or ():
        cluster = cluster.drain(nodes)
    return cluster


def silenced(answer: "Answer", codes: Sequence[str] | None) -> "Answer":
    return answer.without_caveats(*patterns_from(codes) or ())


def patterns_from(protect: Sequence[str] | None) -> list[str] | None:
    if not protect:
        return None
    return [pattern for option in protect for part in option.split(",") if (pattern := part.strip())]
