"""Answers and errors are worded for Python. Reports and the explorer reword them for readers who write none."""

import re
from collections.abc import Iterable
from typing import Literal

import polars as pl

from podfit.model.words import capitalised, sentences_in
from podfit.views.blocks import Block, Table, Text

Medium = Literal["report", "explorer"]

_SUBJECT = re.compile(r"^(the edits?|it|they) ")
_PROSE_COLUMNS = ("reason", "remedy", "cause")
_WORDS: dict[str, str | tuple[str, str]] = {
    # Each has words of its sentence, since a namespace or a label may have any name.
    r"Running pods stay where they are here; `evictions` shows whom NoExecute would evict": (
        "NoExecute evicts the running pods that do not tolerate it",
        "The tab Evictions shows whom NoExecute would evict",
    ),
    r"`simulate(?:\(answer\.cluster\))?` (says|shows)": (
        r"podfit's simulation of kube-scheduler \1",
        r"the tab Scheduler \1",
    ),
    r"`evictions` (has|says|shows)": (r"podfit's timeline of evictions \1", r"the tab Evictions \1"),
    r"`rollout` and `check`": (
        "podfit's verdict and its study of the rollout",
        "the verdict and the tab Rollout",
    ),
    r" \(ask `fit` about any of them\)": ("", " (find any of them on the map)"),
    r"in `pods=`": ("among the pods to place", "in “Pods to place”"),
    r"to `cluster\.apply` or `--apply`": ("to podfit", "to the tab Rollout"),
    r" `protect=\(\)` tries all\.": ("", " To lift one, untick it in the tab Taints."),
    r"`protect=[^`]+` keeps (these|what is named here)": r"Ask again with \1 protected",
    r"With `surge=1`": "With 1 spare node",
    r"With `surge=(\d+)`": r"With \1 spare nodes",
    r"(With|which) `max_nodes=(\d+)`": r"\1 a limit of \2 in a wave",
    r"A larger `surge`, or a smaller `max_nodes`, leaves": "More spare nodes, or smaller waves, leave",
    r"`max_nodes` allows": "the limit on a wave allows",
    r"^surge must": "“Spare nodes” must",
    r"^max_nodes must": "“Most in a wave” must",
    r"^count must": "“How many” must",
    r"Raise `timeout`": "Raise the time limit",
    r"ask `taints_to_lift`, .* for all three": "see the tab Ways out",
    r"longer timeout": "longer time limit",
    r"among `candidates`": "among the candidates",
    r"Another `seed` shows": "Another run may have",
    r"`evict=True` moves": "If evictions are allowed, podfit moves",
    r"`scale` it up": "scale it up",
    r"Scale it up first: cluster\.scale\(.*\)\.": "Scale it up first.",
    r" `cluster\.delete` of that pod shows the cluster after that\.": "",
    r" To count it, ask about `cluster\.bind\(place\(cluster\)\)`\.": "",
    r" To look for a smaller conflict, ask again with `shrink=True` or `--shrink`\.": "",
    r" `preview=False` leaves those out\.": "",
    r" Give publish_nominations=False for that\.": "",
    r" unless you pass `release='[\d.]+'`": "",
    r"\. A catalog can give that in a column, mapped by `columns=`": "",
}
"""The words that take the place of each pattern. A pair has those for a report and those for the explorer."""
_PATTERNS = {re.compile(pattern): words for pattern, words in _WORDS.items()}


def without_python(text: str, medium: Medium = "explorer") -> str:
    for pattern, given in _PATTERNS.items():
        words = given if isinstance(given, str) else given[medium == "explorer"]
        text = pattern.sub(lambda found, words=words: _in_place(found, words), text)  # type: ignore[misc]
    return text


def _in_place(found: re.Match[str], words: str) -> str:
    words = found.expand(words)
    starts_sentence = not found.start() or found.string.endswith(". ", 0, found.start())
    return capitalised(words) if starts_sentence and not words.startswith("podfit") else words


def block_without_python(block: Block, medium: Medium = "explorer") -> Block:
    if isinstance(block, Text):
        return Text(without_python(block.body, medium), without_python(block.lead, medium))
    if not isinstance(block, Table):
        return block
    frame = block.frame.drop("call", strict=False)
    for name in (name for name in _PROSE_COLUMNS if frame.schema.get(name) == pl.String):
        texts = {text: without_python(text, medium) for text in frame[name].drop_nulls().unique()}
        frame = frame.with_columns(pl.col(name).replace(texts))
    return Table(without_python(block.title, medium), frame)


def unsaid(summary: str, said: Iterable[str]) -> str:
    """Drops the sentences, and the remarks after a semicolon, that an earlier summary has, unless that is all."""
    known = {_gist(part) for each in said for parts in clauses_in(each) for part in parts}
    kept = []
    for first, *remarks in clauses_in(summary):
        new = [remark for remark in remarks if _gist(remark) not in known]
        kept += ["; ".join([first, *new]) + "."] if new or _gist(first) not in known else []
    return " ".join(kept) or summary


def clauses_in(text: str) -> list[list[str]]:
    """Splits each sentence at its semicolons."""
    return [sentence.removesuffix(".").split("; ") for sentence in sentences_in(text)]


def _gist(clause: str) -> str:
    """One summary says "it stops 2 pods" where another says "The edit stops 2 pods"."""
    return _SUBJECT.sub("", clause.lower())
