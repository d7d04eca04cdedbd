"""A report: answers and their inputs, as one HTML, Markdown or JSON document."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from importlib.metadata import version

from podfit.edits.changes import supposition
from podfit.model.caveats import arranged
from podfit.model.words import counted, listed, verb
from podfit.questions.report.contents import Contents, contents_of
from podfit.questions.report.inputs import DESCRIBED, inputs_of
from podfit.questions.report.page import page_of
from podfit.views.answer import Answer, clusters_of, verdict_of
from podfit.views.blocks import Text
from podfit.views.render.cells import printable
from podfit.views.render.markdown import bullets, code, inline, paragraphs
from podfit.views.render.plain_data import FORMAT_VERSION, plain


@dataclass(frozen=True)
class Document:
    title: str
    answers: Sequence[Answer]
    """The first of the answers gives the report's verdict."""
    seconds: float
    """The time for seeking ways out, which JSON does not have."""
    silenced: Sequence[str] = ()
    """The codes of the caveats to leave out."""
    made_on: date = field(default_factory=lambda: datetime.now(UTC).date())
    """Only the day is given, so that making a report twice gives the same file."""

    @cached_property
    def _contents(self) -> Contents:
        return contents_of(self.answers, self.seconds, self.silenced)

    def html(self) -> str:
        return page_of(self.title, self.made_on, self._contents)

    def markdown(self) -> str:
        return "\n\n".join(self._paragraphs()) + "\n"

    def json(self) -> str:
        answers = [answer.without_caveats(*self.silenced) for answer in self.answers]
        caveats = arranged(caveat for answer in answers for caveat in answer.caveats)
        data = {
            "format_version": FORMAT_VERSION,
            "podfit_version": version("podfit"),
            "title": self.title,
            "made_on": plain(self.made_on),
            "supposed": supposition(clusters_of(answers[0])[-1].changes),
            "verdict": verdict_of(answers[0]) or None,
            "alert": answers[0].alert,
            "summary": answers[0].summary,
            "answers": [answer.to_dict() for answer in answers],
            "caveats": caveats,
            "caveat_codes": [caveat.code for caveat in caveats],
            "inputs": plain(inputs_of(answers).values()),
        }
        return json.dumps(data, indent=2) + "\n"

    def outline(self) -> str:
        """Returns the first screen's sentences, for a terminal."""
        contents = self._contents
        lines = [f"{contents.about.supposed}:"] * bool(contents.about.supposed) + [contents.outcome]
        lines += [f"{each.lead} {each.body}".strip() for each in contents.to_do if isinstance(each, Text)]
        return "".join(f"{printable(line)}\n" for line in lines)

    def _paragraphs(self) -> Iterator[str]:
        contents = self._contents
        about, caveats = contents.about, len(contents.caveats)
        yield f"# {inline(self.title)}"
        names = f"Cluster: {listed(map(_source, about.names), most=3)}, with " if about.names else "Cluster: "
        yield f"{names}{about.contents_before_edits} {about.when} This report was made on {self.made_on}."
        yield from _verdict(about.supposed, contents.badge, contents.outcome)
        yield from paragraphs([*contents.cause, *contents.to_do, *contents.what_if])
        below = f"{counted(caveats, 'caveat')} below {verb(caveats, 'applies', 'apply')}." * bool(caveats)
        yield from filter(None, [f"{contents.meaning} {below}".strip()])
        for section in contents.sections:
            if body := [
                *_verdict(section.supposed, section.badge, section.summary),
                *paragraphs(section.blocks),
            ]:
                yield from (f"## {inline(section.heading)}", *body)
        if caveats:
            yield from (
                "## Caveats",
                bullets(f"{inline(each)} {code(each.code)}" for each in contents.caveats),
            )
        yield "## What was asked"
        for given in contents.inputs:
            yield bullets(
                [
                    *(f"Input: {_source(source)}" for source in given.names),
                    *(f"Edit: {inline(change)}" for change in given.changes),
                    f"Cluster: {given.contents} {given.when}",
                    *(f"Question: {code(question)}" for question in given.questions),
                ]
            )
        yield f"Made by podfit {version('podfit')}, which reads a copy of the cluster and changes nothing in it."


def _source(name: str) -> str:
    return inline(name) if name.startswith(DESCRIBED) else code(name)


def _verdict(supposed: str, badge: str, summary: str) -> Iterator[str]:
    if supposed:
        yield f"**{inline(supposed)}:**"
    if summary:
        yield f"**{badge.capitalize()}.** " * bool(badge) + inline(summary)


FORMATS: dict[str, Callable[[Document], str]] = {
    "html": Document.html,
    "markdown": Document.markdown,
    "json": Document.json,
}
