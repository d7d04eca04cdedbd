"""A report: answers and their inputs, as one HTML, Markdown or JSON document."""

import base64
import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import NamedTuple

from podfit.model.caveats import Caveat, arranged
from podfit.views.answer import Answer, badge_of, blocks_of, ending_of, verdict_of
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.charts.offline import figures_of
from podfit.views.render import markdown
from podfit.views.render.html import render, still_picture
from podfit.views.render.plain_data import FORMAT_VERSION, plain

_ASKS = {
    "check": "Can all pending pods be placed together?",
    "consolidate": "Which nodes can go?",
    "diff": "What changes?",
    "drain_plan": "In which fewest waves can these nodes be serviced?",
    "evictions": "Whom do NoExecute taints evict, and when?",
    "fit": "Where could this pod go now?",
    "headroom": "How many more replicas fit?",
    "make_room": "What least disruption lets the pods start?",
    "nodes_to_add": "Which cheapest new nodes make all fit?",
    "place": "What is the best that can be done?",
    "races": "Can a node be removed under a pod that is on its way?",
    "rollout": "Will this change roll out, or stall?",
    "simulate": "What would kube-scheduler do?",
    "sweep": "What changes over many what-ifs?",
    "taint_study": "Do soft taints keep pods off the nodes that are about to go?",
    "taints_to_break": "Which fewest new taints would strand a pod?",
    "taints_to_keep": "Which taints must stay?",
    "taints_to_lift": "Which fewest taints must go for all to fit?",
    "taints_to_reserve": "Which fewest taints would reserve the room?",
}
_MEANINGS = {
    "feasible": "Feasible means that there is an order, a node for each pod and devices for each claim "
    "that pass all of kube-scheduler's filters. kube-scheduler takes one pod at a time, and may not find it.",
    "infeasible": "Infeasible means proved: no order and no choice of nodes or devices places them all while "
    "the running pods stay where they are, or a rollout stalls whatever the scheduler chooses.",
    "unknown": "Unknown means that the time ran out, or that a rollout may stall. It is neither a yes nor a no.",
    "disruptive": "Disruptive means that the pods asked about fit, but the edits cost running pods their place.",
    "blocked": "Blocked means that the pods asked about fit, but Kubernetes would refuse a part of the edits.",
    "unstable": "Unstable means that the pods asked about fit, but taints in the input cost running pods their place.",
    "incomplete": "Incomplete means that the pods asked about fit, but the input may lack others, or "
    "a part of the change is unchecked.",
}
_MOST_ROWS = 200


class Input(NamedTuple):
    """A cluster that was asked about."""

    sources: tuple[str, ...]
    contents: str
    changes: tuple[str, ...]
    questions: tuple[str, ...]


class _Section(NamedTuple):
    heading: str
    summary: str
    blocks: list[Block]
    pictures: list[Picture]


@dataclass(frozen=True)
class Document:
    title: str
    answers: Sequence[Answer]
    """The first of the answers gives the report's verdict."""
    inputs: Sequence[Input]

    @property
    def verdict(self) -> str:
        """The word that readers see, which is the alert in place of good news."""
        return badge_of(self.answers[0])

    @property
    def meaning(self) -> str:
        return _MEANINGS.get(self.verdict, "") if self.answers[0].question.startswith("check") else ""

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        return arranged(caveat for answer in self.answers for caveat in answer.caveats)

    @cached_property
    def sections(self) -> list[_Section]:
        endings = filter(None, (ending_of(answer, patient=True) for answer in self.answers))
        last = (
            _Section(head.lead.removesuffix("."), head.body, [*rest], [])
            for head, *rest in endings
            if isinstance(head, Text)
        )
        return [*map(_section, self.answers), *last]

    def html(self) -> str:
        script = ""
        if any(section.pictures for section in self.sections):
            from podfit.views.render.bundle import vega_bundle

            script = vega_bundle()
        return render(
            "report.html",
            report=self,
            picture=_figure,
            most_rows=_MOST_ROWS,
            script=script,
            version=version("podfit"),
        )

    def markdown(self) -> str:
        return "\n\n".join(self._paragraphs()) + "\n"

    def json(self) -> str:
        data = {
            "format_version": FORMAT_VERSION,
            "podfit_version": version("podfit"),
            "title": self.title,
            "verdict": verdict_of(self.answers[0]) or None,
            "alert": self.answers[0].alert,
            "summary": self.answers[0].summary,
            "answers": [answer.to_dict() for answer in self.answers],
            "caveats": self.caveats,
            "caveat_codes": [caveat.code for caveat in self.caveats],
            "inputs": plain(self.inputs),
        }
        return json.dumps(data, indent=2) + "\n"

    def _paragraphs(self) -> Iterator[str]:
        inline, code, bullets = markdown.inline, markdown.code, markdown.bullets
        yield f"# {inline(self.title)}"
        yield f"**{self.verdict.capitalize()}.** " * bool(self.verdict) + inline(self.answers[0].summary)
        if self.meaning:
            yield self.meaning
        for index, section in enumerate(self.sections):
            body = [inline(section.summary)] * bool(index) + list(markdown.paragraphs(section.blocks))
            if body:
                yield from (f"## {inline(section.heading)}", *body)
        if self.caveats:
            yield from ("## Caveats", bullets(f"{inline(each)} {code(each.code)}" for each in self.caveats))
        yield "## What was asked"
        for given in self.inputs:
            yield bullets(
                [
                    *(f"Input: {code(source)}" for source in given.sources),
                    *(f"Edit: {inline(change)}" for change in given.changes),
                    f"Cluster: {given.contents}",
                    *(f"Question: {code(question)}" for question in given.questions),
                ]
            )
        yield f"Made by podfit {version('podfit')}."


def _section(answer: Answer) -> _Section:
    blocks = blocks_of(answer)
    return _Section(
        heading=_ASKS.get(answer.question.partition("(")[0], answer.question),
        summary=answer.summary,
        blocks=[block for block in blocks if _has_words(block)],
        pictures=[block for block in blocks if isinstance(block, Picture)],
    )


def _has_words(block: Block) -> bool:
    if isinstance(block, Table):
        return block.frame.height > 0
    return isinstance(block, Text) or (isinstance(block, Commands) and bool(block.lines))


def _figure(picture: Picture) -> str:
    """Renders an image that the page's script replaces by the chart. Its groups' charts come too, compressed."""
    chart = picture.draw()
    packed = gzip.compress(json.dumps(list(figures_of(chart).items())).encode(), compresslevel=6, mtime=0)
    image = still_picture(Picture(picture.title, lambda: chart), hint=False)
    return render("figure.html", specs=base64.b64encode(packed).decode(), image=image)


FORMATS: dict[str, Callable[[Document], str]] = {
    "html": Document.html,
    "markdown": Document.markdown,
    "json": Document.json,
}
