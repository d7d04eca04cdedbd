"""The clusters that a report is about."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.edits.changes import supposition
from podfit.model.errors import InputError
from podfit.model.moments import newest_moment
from podfit.questions.report.sections import edits_of
from podfit.views.answer import Answer, clusters_of
from podfit.views.frames.overview import cluster_summary

DESCRIBED = ("a ", "the ")
"""A source that begins so, as in "the context prod", is a description and not a file's name."""


class Input(NamedTuple):
    """A cluster that was asked about. The fields are keys of the JSON format."""

    sources: tuple[str, ...]
    contents: str
    changes: tuple[str, ...]
    questions: tuple[str, ...]
    context: str | None
    """The kubeconfig's context, for a live cluster or a snapshot of one."""
    as_of: datetime | None
    """The newest timestamp in the input. A dump does not record when it was taken, which is no earlier."""
    contents_before_edits: str
    supposed: str
    commands: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        """The context, unless a source names it, and the sources."""
        context = f"the context {self.context}"
        return [*[context] * (bool(self.context) and context not in self.sources), *self.sources]

    @property
    def when(self) -> str:
        if self.as_of is None:
            return "The input has no timestamps."
        return f"As of {self.as_of:%Y-%m-%d %H:%M} UTC, the newest timestamp in the input."


def inputs_of(answers: Iterable[Answer]) -> dict[tuple[object, ...], Input]:
    """Returns each edited cluster once, by `edits_of`."""
    asked: dict[tuple[object, ...], tuple[Cluster, list[str]]] = {}
    for answer in answers:
        for cluster in clusters_of(answer):
            asked.setdefault(edits_of(cluster), (cluster, []))[1].append(answer.question)
    return {key: _input(cluster, questions) for key, (cluster, questions) in asked.items()}


def _input(cluster: Cluster, questions: Iterable[str]) -> Input:
    store, as_of = snapshot_of(cluster).store, None
    # A timestamp that no answer has needed must not cost the report.
    with suppress(InputError):
        as_of = baseline_of(cluster).derive(newest_moment)
    return Input(
        sources=store.sources,
        contents=cluster_summary(snapshot_of(cluster)),
        changes=tuple(change.sentence for change in cluster.changes),
        questions=tuple(dict.fromkeys(questions)),
        context=store.origin.context if store.origin else None,
        as_of=as_of,
        contents_before_edits=cluster_summary(baseline_of(cluster)),
        supposed=supposition(cluster.changes),
        commands=tuple(cluster.changes.commands),
    )
