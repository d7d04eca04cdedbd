"""What a report's first screen tells its reader to do."""

from collections.abc import Iterator, Sequence

from podfit.asking.scheduler_hints import MISSES
from podfit.cluster.cluster import baseline_of, snapshot_of
from podfit.model.caveats import Weight, weight_of
from podfit.model.words import capitalised, counted, listed, sentences_in, verb
from podfit.questions.check import Check
from podfit.questions.report.sections import FIXING, Reading, Section
from podfit.questions.ways_out import WaysOut
from podfit.views.answer import GOOD_NEWS, badge_of
from podfit.views.blocks import Block, Commands, Text

_LEAD = "What to do."
_LETTERS, _FIX_LINES = 56, 8
"""The first screen has room for a fix of so many lines, of so many letters."""
_MOST_STEPS = 3
_FIRST = {
    "disruptive": "Do not go ahead unless the pods named above may stop.",
    "blocked": "Do not go ahead before you have cleared what Kubernetes would refuse.",
    "unstable": "See first to the running pods that taints will evict.",
    "incomplete": "Do not act on this before you have asked again with what is missing.",
}
"""What comes before anything else under each alert."""


def is_short(block: Block, most_lines: int = _FIX_LINES) -> bool:
    lines = "\n".join(block.lines).splitlines() if isinstance(block, Commands) else []
    return sum(len(line) // _LETTERS + 1 for line in lines) <= most_lines


def fixes_among(readings: Sequence[Reading]) -> list[Reading]:
    """Returns the answers whose proposals are to be carried out: the first's, or else fixes for its bad news."""
    first, *others = readings
    if first.proposal:
        return [first]
    if badge_of(first.answer) in GOOD_NEWS:
        return []
    fixes = [
        each for each in others if each.question in FIXING and each.proposal and each.shares_cluster(first)
    ]
    # The fixes for pods that do not fit are alternatives. One for a stall is needed besides.
    stalls = [each for each in fixes if each.question == "rollout"]
    return [*stalls[:1], *[each for each in fixes if each not in stalls][:1]]


def to_do(
    readings: Sequence[Reading],
    fixes: Sequence[tuple[Reading, Section]],
    ways: WaysOut | None,
    silenced: Sequence[str],
) -> list[Block]:
    """Returns a paragraph that says what to do, with the commands if they are short, and then any other ways."""
    first = readings[0]
    blocks = [block for reading, section in fixes for block in _carrying_out(reading, section, first)]
    taken = {reading.question for reading, _ in fixes}
    others = (
        w for w in (ways.useful.ways if ways else ()) if w.verdict == "feasible" and w.question not in taken
    )
    if words := "; or ".join(f"{way.remedy}: {way.cost}" for way in others):
        blocks.append(Text(f"{capitalised(words)}.", "Or instead." * bool(taken - {"rollout"})))
    opening, *rest = blocks or [Text(_without_a_fix(first, ways))]
    assert isinstance(opening, Text)
    sentences = [_FIRST.get(first.answer.alert or "", ""), opening.body, *_reservations(readings, silenced)]
    return [Text(" ".join(filter(None, sentences)), _LEAD), *rest]


def _reservations(readings: Sequence[Reading], silenced: Sequence[str]) -> Iterator[str]:
    """Yields what keeps good news from being an all-clear."""
    first, *others = (reading.answer for reading in readings)
    if badge_of(first) not in GOOD_NEWS:
        return
    if risks := [
        each for each in first.without_caveats(*silenced).caveats if weight_of(each) == Weight.DISRUPTION
    ]:
        yield f"First read the caveats: {sentences_in(risks[0])[0]}"
    if worse := dict.fromkeys(word for word in map(badge_of, others) if word not in (*GOOD_NEWS, "")):
        yield f"Further down, this report also has the {verb(len(worse), 'verdict', 'verdicts')} {listed(worse)}."


def _carrying_out(fix: Reading, section: Section, first: Reading) -> Iterator[Block]:
    steps = [change.sentence for change in fix.proposal]
    if fix.question == "drain_plan":
        steps = ["Service the nodes wave by wave, with the runbook."]
    elif steps[_MOST_STEPS:]:
        steps[_MOST_STEPS - 1 :] = [f"Take {counted(len(steps) - _MOST_STEPS + 1, 'more step')}."]
    commands = [block for block in section.blocks if isinstance(block, Commands) and block.lines]
    where = [f"The commands are under “{section.heading}”"] * (not all(map(is_short, commands)))
    if fix is not first and fix.question != "rollout":
        # Its summary says what the steps do, and only taints are worth naming where no command shows them.
        steps = [*(steps if where and fix.question == "taints_to_lift" else ()), section.summary]
    yield Text(" ".join([*steps, *where]))
    if not where:
        yield from commands
        yield from map(Text, dict.fromkeys(note for change in fix.proposal for note in change.notes))


def _without_a_fix(first: Reading, ways: WaysOut | None) -> str:
    word, count = badge_of(first.answer), len(first.cluster.changes)
    edits = verb(count, "the edit", "the edits")
    if first.undoes_an_edit:
        return f"This answer takes back {edits}, which is no fix. A report of the cluster seeks one that keeps {edits}."
    missing = [each for each in first.answer.caveats if each.code == "missing-nodes"]
    if missing and not baseline_of(first.cluster).nodes:
        return missing[0]
    if ways and ways.useful.are_closed:
        lacks_quota = {"never", "quota"} & {*vars(first.answer)["queued"]["status"]}
        return ways.sentence + " A job that lacks quota needs more of it first: see its queue below." * bool(
            lacks_quota
        )
    if ways:
        return "A short search found no way out, but there may be one. Ask about each remedy alone, with more time."
    if word == "unknown":
        return (
            "Take this as neither a yes nor a no. See below what is open, or ask again with a longer timeout."
        )
    if word == "race":
        return "See below how the race arises, and what prevents it."
    if word == "infeasible" and first.question == "drain_plan":
        return (
            "Clear what blocks the nodes, with the remedies below, and ask again. The plan leaves them out."
        )
    if word in ("infeasible", "breaks"):
        return "This answer has no fix. See below what is in the way."
    if word in GOOD_NEWS:
        return _after_good_news(first, edits)
    weigh = f" Weigh the outcome before you carry out {edits}." * bool(count)
    return "" if word in _FIRST else f"This answer proposes no change.{weigh}"


def _after_good_news(first: Reading, edits: str) -> str:
    if MISSES in first.answer.summary:
        return "There is room, but do not count on kube-scheduler to find it. The caveats say what it leaves."
    if first.cluster.changes:
        return f"The cluster is not like this yet. To get this outcome, carry out {edits}."
    if not isinstance(first.answer, Check):
        return "Nothing needs to change for what was asked."
    if left := len(snapshot_of(first.cluster).waiting) - len(first.answer.placements):
        return f"This says nothing about {counted(left, 'waiting pod')}. To learn why one waits, ask about it by name."
    return "Nothing needs to change."
