"""Answers and errors are worded for Python. This rewords them for the explorer, whose users write no code."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl
from markupsafe import Markup

from podfit.model.caveats import Caveat, reworded
from podfit.views.blocks import Block, Table, Text
from podfit.views.render.html import fragment

_MOST_ROWS = 200
_PROSE_COLUMNS = ("reason", "remedy", "cause")
_REWORDINGS = [
    (re.compile(pattern), words)
    for pattern, words in {
        # Each has words of its sentence, since a namespace or a label may have any name.
        r"`simulate` (says|shows)": r"the tab Scheduler \1",
        r"`evictions` (has|says|shows)": r"the tab Evictions \1",
        r"`rollout` and `check`": "the verdict and the tab Rollout",
        r"ask `fit` about any of them": "find any of them on the map",
        r"in `pods=`": "in “Pods to place”",
        r"to `cluster\.apply` or `--apply`": "to the tab Rollout",
        r"`protect=\(\)` tries all\.": "To lift one, untick it in the tab Taints.",
        r"With `surge=1`": "With 1 spare node",
        r"With `surge=(\d+)`": r"With \1 spare nodes",
        r"(With|which) `max_nodes=(\d+)`": r"\1 a limit of \2 in a wave",
        r"A larger `surge`, or a smaller `max_nodes`, leaves": "More spare nodes, or smaller waves, leave",
        r"`max_nodes` allows": "the limit on a wave allows",
        r"^surge must": "“Spare nodes” must",
        r"^max_nodes must": "“Most in a wave” must",
        r"^count must": "“How many” must",
        r"Raise `timeout`": "Raise the time limit",
        r" `cluster\.delete` of that pod shows the cluster after that\.": "",
        r"ask `taints_to_lift`, .* for all three": "see the tab Ways out",
        r"longer timeout": "longer time limit",
        r" `preview=False` leaves those out\.": "",
        r" unless you pass `release='[\d.]+'`": "",
        r"\. A catalog can give that in a column, mapped by `columns=`": "",
        r"Scale it up first: cluster\.scale\(.*\)\.": "Scale it up first.",
    }.items()
]


def without_python(text: str) -> str:
    for pattern, words in _REWORDINGS:
        text = pattern.sub(lambda found, words=words: _in_place(found, words), text)  # type: ignore[misc]
    return text


def _in_place(found: re.Match[str], words: str) -> str:
    words = found.expand(words)
    starts_sentence = not found.start() or found.string.endswith(". ", 0, found.start())
    return words[:1].upper() + words[1:] if starts_sentence else words


def words(
    summary: str, blocks: Iterable[Block] = (), caveats: Sequence[Caveat] = (), badge: str = ""
) -> Markup:
    """Renders part of an answer as HTML, without its pictures."""
    caveats = [reworded(each, without_python(each)) for each in caveats]
    summary, blocks = without_python(summary), map(_reworded, blocks)
    return Markup(fragment(summary, blocks, caveats, verdict=badge, picture=None, most_rows=_MOST_ROWS))


def _reworded(block: Block) -> Block:
    if isinstance(block, Text):
        return Text(without_python(block.body), without_python(block.lead))
    if isinstance(block, Table):
        prose = (block.frame[name] for name in _PROSE_COLUMNS if block.frame.schema.get(name) == pl.String)
        columns = (pl.Series(each.name, [t and without_python(t) for t in each], pl.String) for each in prose)
        return replace(block, frame=block.frame.with_columns(*columns))
    return block
