"""The table that sets scenarios side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from podfit.edits.changes import Changes
from podfit.views.answer import clusters_of
from podfit.views.render.cells import printable
from podfit.widgets.solving import Outcome

_TABLE = Markup(
    '<div class="podfit"><div class="podfit-table"><table><thead>{}</thead><tbody>{}</tbody></table></div></div>'
)
_BADGE = Markup('<span class="podfit-verdict" data-verdict="{0}">{0}</span>')
_MOST_EDITS = 6


class Column(NamedTuple):
    verdict: str = ""
    figures: Mapping[str, str] = {}
    note: str = ""
    """In place of a verdict."""


def comparison_html(scenarios: Sequence[tuple[str, Changes, Column]]) -> str:
    columns = [column for *_, column in scenarios]
    verdicts = (_BADGE.format(each.verdict) if each.verdict else printable(each.note) for each in columns)
    figures = dict.fromkeys(name for column in columns for name in column.figures)
    rows = [
        _row("Verdict", verdicts),
        *(_row(name, (column.figures.get(name, "") for column in columns)) for name in figures),
        _row("Edits", (_edits(edits) for _, edits, _ in scenarios)),
    ]
    return _TABLE.format(_row("", (printable(name) for name, *_ in scenarios), "th"), Markup().join(rows))


def _row(title: str, cells: Iterable[str], tag: str = "td") -> Markup:
    drawn = Markup().join(Markup("<{0}>{1}</{0}>").format(tag, cell) for cell in cells)
    return Markup("<tr><th>{}</th>{}</tr>").format(title, drawn)


def _edits(edits: Changes) -> Markup:
    lines = [printable(change.sentence) for change in edits[:_MOST_EDITS]]
    lines += [f"And {len(edits) - _MOST_EDITS:,} more."] * (len(edits) > _MOST_EDITS)
    return Markup("<br>").join(lines)


def figures_of(outcome: Outcome) -> dict[str, str]:
    answer, moves = outcome
    nodes = clusters_of(answer)[0].nodes
    usable = nodes.filter(cordoned=False)
    is_proved = len(answer.placements) == answer.upper_bound
    return {
        "Pods placed": f"{'' if is_proved else 'at least '}{len(answer.placements):,}",
        "Pods with no place": f"{'' if is_proved else 'at most '}{len(answer.unplaced):,}",
        "Newly stranded": "" if moves is None else f"{len(moves.stranded):,}",
        "Pods that move": "" if moves is None else f"{len(moves.moved):,}",
        "Nodes not cordoned": f"{len(usable):,} of {len(nodes):,}",
        "GPUs on them": f"{usable['gpus'].sum():,}",
        "Caveats": f"{len(answer.caveats):,}",
    }
