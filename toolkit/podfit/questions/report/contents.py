"""What a report says to a reader, in any format: a first screen that stands alone, and then the sections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from podfit.cluster.cluster import snapshot_of
from podfit.model.caveats import Caveat, arranged, reworded
from podfit.model.clock import time_limit
from podfit.questions.check import Check, has_stall, ways_out_of
from podfit.questions.nodes_to_add.question import NewNodes
from podfit.questions.report.advice import fixes_among, is_short, to_do
from podfit.questions.report.inputs import Input, inputs_of
from podfit.questions.report.sections import Reading, Section, edits_of, sections_of, what_if_blocks
from podfit.questions.ways_out import WaysOut
from podfit.views.answer import Answer, badge_of, ending_of
from podfit.views.blocks import Block, Picture, Text
from podfit.views.frames.overview import cluster_pictures
from podfit.views.rewording import block_without_python, without_python

_WHAT_IF_LINES = 40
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


@dataclass(frozen=True)
class Contents:
    about: Input
    """The cluster of the first answer."""
    badge: str
    outcome: str
    cause: Sequence[Block]
    """Why the first of the pods that have no place has none."""
    meaning: str
    to_do: Sequence[Block]
    what_if: Sequence[Block]
    """The commands of the user's own edits, or where to find them."""
    pictures: Sequence[Picture]
    sections: Sequence[Section]
    """All that the first screen does not show."""
    caveats: Sequence[Caveat]
    inputs: Sequence[Input]
    readings: Sequence[Reading]


def contents_of(answers: Sequence[Answer], seconds: float, silenced: Sequence[str]) -> Contents:
    """Arranges the answers. It takes up to so many seconds to seek ways out, and adds one if no answer is a fix."""
    readings = list(map(Reading, answers))
    first = readings[0]
    ways = ways_out_of(first.answer) if isinstance(first.answer, Check) else None
    with time_limit(seconds):
        if ways and all(fix.question == "rollout" for fix in fixes_among(readings)):
            readings += _best_way(ways)
        endings = [section for reading in readings for section in _ending(reading, first)]
    sections, fixes = sections_of(readings), fixes_among(readings)
    paired = [(reading, sections[index]) for index, reading in enumerate(readings) if reading in fixes]
    advice, what_if = to_do(readings, paired, ways, silenced), what_if_blocks(first.cluster.changes)
    pictures = _first_pictures(readings, sections)
    for index, reading in enumerate(readings):
        if reading is first or reading in fixes:
            sections[index] = sections[index].without([*advice, *pictures])
        is_said = reading.question != "rollout" or sections[index].summary in first.answer.summary
        if reading is first or (reading in fixes and is_said):
            sections[index] = replace(sections[index], summary="", badge="")
    if not all(is_short(block, _WHAT_IF_LINES) for block in what_if):
        endings.append(Section("The what-if", what_if))
        what_if = [Text("It has not been carried out. Its commands are under “The what-if”.", "The what-if.")]
    inputs = inputs_of(reading.answer for reading in readings)
    caveats = arranged(
        each for reading in readings for each in reading.answer.without_caveats(*silenced).caveats
    )
    return Contents(
        about=inputs[edits_of(first.cluster)],
        badge=first.badge,
        outcome=without_python(first.answer.summary, "report"),
        cause=_plain([Text(first.cause, "Why.")] * bool(first.cause)),
        meaning=_MEANINGS.get(badge_of(first.answer), "") if first.question == "check" else "",
        to_do=_plain(advice),
        what_if=_plain(what_if),
        pictures=pictures,
        sections=[
            replace(each, blocks=_plain(each.blocks), summary=without_python(each.summary, "report"))
            for each in (*sections, *endings)
        ],
        caveats=[reworded(each, without_python(each, "report")) for each in caveats],
        inputs=list(inputs.values()),
        readings=readings,
    )


def _plain(blocks: Sequence[Block]) -> list[Block]:
    return [block_without_python(block, "report") for block in blocks]


def _first_pictures(readings: Sequence[Reading], sections: Sequence[Section]) -> list[Picture]:
    """Returns the first answer's map, or else that of its cluster."""
    first, own = readings[0], sections[0].pictures
    if isinstance(first.answer, Check) and has_stall(first.answer):
        # The map of `check` shows the rollout's end, which may never come.
        stalls = (
            section.pictures
            for reading, section in zip(readings, sections, strict=True)
            if reading.question == "rollout" and reading.shares_cluster(first)
        )
        own = next(stalls, own)
    return (
        [own[0]] if own and own[0].title.startswith("Map") else cluster_pictures(snapshot_of(first.cluster))
    )


def _best_way(ways: WaysOut) -> list[Reading]:
    """Returns the whole answer of the first way that works, for its commands."""
    way = next((way for way in ways.useful.ways if way.verdict == "feasible"), None)
    if way is None or not (reading := Reading(fix := way.answer())).proposal:
        return []
    if not isinstance(fix, NewNodes):
        ways.useful.learn(fix)
    return [reading]


def _ending(reading: Reading, first: Reading) -> list[Section]:
    blocks = ending_of(reading.answer, patient=True)
    if not (blocks and isinstance(head := blocks[0], Text)):
        return []
    supposed = reading.supposed_beside(first)
    return [Section(head.lead.removesuffix("."), [Text(head.body), *blocks[1:]], supposed=supposed)]
