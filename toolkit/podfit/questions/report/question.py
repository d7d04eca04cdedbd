"""The entry point of `report`."""

import os
from collections.abc import Iterable, Iterator, ValuesView
from pathlib import Path
from typing import cast, overload

from podfit.asking.taint_patterns import Protect, patterns_in, protected
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError, suggestion
from podfit.questions.check import check, has_stall, protecting
from podfit.questions.keeping import keeping_edits
from podfit.questions.report.document import FORMATS, Document, Input
from podfit.questions.rollout.question import rollout
from podfit.questions.taints_to_lift.question import taints_to_lift
from podfit.read.writing import write_atomically
from podfit.views.answer import Answer, clusters_of
from podfit.views.frames.overview import cluster_summary
from podfit.workloads.lookup import PodChoice, choices_in

Subject = Cluster | Answer | Iterable[Cluster | Answer]

_SPELLINGS = {"htm": "html", "md": "markdown"}


@overload
def report(
    cluster_or_answers: Subject,
    path: None = None,
    *,
    format: str | None = None,
    title: str = ...,
    pods: PodChoice | None = None,
    protect: Protect = None,
    timeout: float = ...,
) -> str: ...
@overload
def report(
    cluster_or_answers: Subject,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    title: str = ...,
    pods: PodChoice | None = None,
    protect: Protect = None,
    timeout: float = ...,
) -> Path: ...
def report(
    cluster_or_answers: Subject,
    path: str | os.PathLike[str] | None = None,
    *,
    format: str | None = None,  # noqa: A002
    title: str = "podfit report",
    pods: PodChoice | None = None,
    protect: Protect = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> str | Path:
    """Write one self-contained file that a colleague can read without podfit, and return its path.

    Give an answer, several, or a cluster. A cluster is asked `check` and, unless all fits, `taints_to_lift`,
    each with `pods` and `timeout`, and the second with `protect`. A stall adds `rollout`.
    `format` is html, markdown or json, by
    default as the suffix says. Without a `path`, the report's text is returned.

    >>> import podfit as pf
    >>> answer = pf.check(pf.example("alternatives"))
    >>> pf.report(answer, format="markdown", title="Before the upgrade").splitlines()[0]
    '# Before the upgrade'
    """
    chosen = format_for(path, format)
    answers = answers_about(cluster_or_answers, pods, timeout, protect)
    text = FORMATS[chosen](Document(str(title), answers, _inputs(answers)))
    if path is None:
        return text
    write_atomically(path, text.encode())
    return Path(path).expanduser()


def format_for(path: str | os.PathLike[str] | None, given: str | None) -> str:
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(
            f"path must be a file's name, not a {type(path).__name__}. Give answers in one list."
        )
    word = str(given or ("html" if path is None else Path(path).suffix)).lower().removeprefix(".")
    word = _SPELLINGS.get(word, word)
    if word in FORMATS:
        return word
    if given:
        raise InputError(f"There is no format {given!r}.{suggestion(word, FORMATS)}")
    raise InputError("does not end in .html, .md or .json. Rename it, or give a format.", file=str(path))


def answers_about(
    subject: Subject, pods: PodChoice | None, timeout: float, protect: Protect = None
) -> list[Answer]:
    """Returns the answers that are given, and for each cluster the answers that a report needs."""
    is_several = isinstance(subject, list | tuple | Iterator | ValuesView)
    items = list(cast("Iterable[object]", subject)) if is_several else [subject]
    if not items:
        raise InputError("A report needs a cluster or at least one answer.")
    if (pods is not None or protect is not None) and not any(isinstance(item, Cluster) for item in items):
        raise InputError("pods= and protect= apply to a cluster. These answers were worked out already.")
    # An iterator would be used up by the first question.
    pods = choices_in(pods, "pods") if isinstance(pods, Iterator) else pods
    protect = patterns_in(protect) if isinstance(protect, Iterator) else protect
    protected(protect)
    answers: list[Answer] = []
    for item in items:
        if isinstance(item, Cluster):
            answers += _ask(item, pods, timeout, protect)
        elif isinstance(item, Answer):
            answers.append(item)
        else:
            raise InputError(f"A report takes a cluster or answers, not a {type(item).__name__}.")
    return answers


def _ask(cluster: Cluster, pods: PodChoice | None, timeout: float, protect: Protect) -> list[Answer]:
    checked = protecting(check(cluster, pods=pods, timeout=timeout), protect)
    answers: list[Answer] = [checked, *([rollout(cluster, timeout=timeout)] if has_stall(checked) else [])]
    if not checked.unplaced:
        return answers
    return [*answers, keeping_edits(taints_to_lift, cluster, pods=pods, protect=protect, timeout=timeout)]


def _inputs(answers: Iterable[Answer]) -> list[Input]:
    """Lists each edited cluster once, though several answers may have played out its evictions."""
    asked: dict[object, tuple[Cluster, list[str]]] = {}
    for answer in answers:
        for cluster in clusters_of(answer):
            edits = baseline_of(cluster), *map(id, cluster.changes)
            asked.setdefault(edits, (cluster, []))[1].append(answer.question)
    return [
        Input(
            sources=snapshot_of(cluster).store.sources,
            contents=cluster_summary(snapshot_of(cluster)),
            changes=tuple(change.sentence for change in cluster.changes),
            questions=tuple(dict.fromkeys(questions)),
        )
        for cluster, questions in asked.values()
    ]
