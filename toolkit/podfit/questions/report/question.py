"""The entry point of `report`."""

import os
import time
from collections.abc import Iterable, Iterator, ValuesView
from pathlib import Path
from typing import cast, overload

from podfit.asking.taint_patterns import Protect, patterns_in, protected
from podfit.cluster.cluster import Cluster
from podfit.model.clock import DEFAULT_TIMEOUT, seconds_left, time_limit
from podfit.model.errors import InputError, suggestion
from podfit.questions.check import check, has_stall, protecting, ways_out_of
from podfit.questions.keeping import keeping_edits
from podfit.questions.report.document import FORMATS, Document
from podfit.questions.rollout.question import rollout
from podfit.questions.taints_to_lift.question import taints_to_lift
from podfit.read.writing import write_atomically
from podfit.views.answer import Answer
from podfit.workloads.lookup import PodChoice, choices_in

Subject = Cluster | Answer | Iterable[Cluster | Answer]

DEFAULT_TITLE = "podfit report"
_SPELLINGS = {"htm": "html", "md": "markdown"}
_SHARE, _LEAST = 0.7, 0.1


class _Budget:
    """The verdict may take all of `timeout`. Each later search gets most of what is left, and at least a tenth."""

    def __init__(self, timeout: float) -> None:
        with time_limit(timeout):
            self.timeout, self._end = timeout, time.monotonic() + seconds_left()

    def left(self, share: float = 1) -> float:
        return max((self._end - time.monotonic()) * share, self.timeout * _LEAST)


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
    title: str = DEFAULT_TITLE,
    pods: PodChoice | None = None,
    protect: Protect = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> str | Path:
    """Write one self-contained file that a colleague can read without podfit, and return its path.

    Give an answer, several, or a cluster. A cluster is asked `check` and, unless all fits, `taints_to_lift`,
    each with `pods`, and the second with `protect`. A stall adds `rollout`. They share `timeout`, and every fix
    keeps the cluster's edits. `format` is html, markdown or json, by default as the suffix says.
    Without a `path`, the report's text is returned.

    >>> import podfit as pf
    >>> answer = pf.check(pf.example("alternatives"))
    >>> pf.report(answer, format="markdown", title="Before the upgrade").splitlines()[0]
    '# Before the upgrade'
    """
    chosen = format_for(path, format)
    text = FORMATS[chosen](document_about(cluster_or_answers, str(title), pods, protect, timeout))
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


def document_about(
    subject: Subject, title: str, pods: PodChoice | None, protect: Protect, timeout: float
) -> Document:
    """Gathers the answers that are given, and for each cluster the answers that a report needs."""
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
    answers, budget = list[Answer](), _Budget(timeout)
    for item in items:
        if isinstance(item, Cluster):
            budget = _Budget(timeout)
            answers += _ask(item, pods, budget, protect)
        elif isinstance(item, Answer):
            answers.append(item)
        else:
            raise InputError(f"A report takes a cluster or answers, not a {type(item).__name__}.")
    return Document(title, answers, budget.left())


def _ask(cluster: Cluster, pods: PodChoice | None, budget: _Budget, protect: Protect) -> list[Answer]:
    checked = protecting(check(cluster, pods=pods, timeout=budget.timeout), protect)
    answers: list[Answer] = [checked]
    if has_stall(checked):
        answers.append(rollout(cluster, timeout=budget.left(_SHARE)))
    if checked.unplaced:
        lift = keeping_edits(taints_to_lift, cluster, pods=pods, protect=protect, timeout=budget.left(_SHARE))
        answers.append(lift)
        if ways := ways_out_of(checked):
            ways.learn(lift)
    return answers
