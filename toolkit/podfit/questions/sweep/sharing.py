"""Which scenarios have one answer between them, and how a row is put into another scenario's names."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from podfit.asking.scheduler_hints import MAY_MISS, MISSES
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.edits.draining import disruptions
from podfit.model.caveats import Caveat, arranged, weight_of
from podfit.model.errors import InputError
from podfit.model.snapshot import Node, Snapshot
from podfit.questions.sweep.job import Job
from podfit.questions.sweep.rows import Row, with_caveats
from podfit.questions.sweep.scenarios import Loss, Patch, Scenario, Step, edited, groups_of, is_podfits
from podfit.questions.sweep.symmetry import Form, Name, forms_of, words_in
from podfit.rules.filters import Filters
from podfit.views.render.plain_data import plain
from podfit.workloads.lookup import find_workload

_BLIND_TO_NAMES = ("check", "place", "headroom", "taints_to_lift")
"""Others break ties by name, as `simulate` does, or read ages and annotations."""
_PLAIN_OPTIONS = {"pods", "method", "weight", "together", "workload"}
_NAMELESS = ("alert", "caveat_codes")
_NAME_IN_TEXT = re.compile(r"`[^`]+`|[\w.-]+(?:/[\w.-]*\w)+")


class _Lost(NamedTuple):
    form: Form
    snapshot: Snapshot
    nodes: list[Node]


class _UnclearError(Exception):
    """A word may or may not be one of the names."""


class Sharing:
    def __init__(self, job: Job, scenarios: Sequence[Scenario]) -> None:
        self._job = job
        self._lost: dict[int, _Lost] = {}
        self._words: dict[int, dict[str, set[str]]] = {}
        self.keys: list[Hashable] = [tuple(map(_key, scenario.steps)) for scenario in scenarios]
        """Equal for scenarios that are equivalent."""
        families: dict[tuple[tuple[Step, ...], str], dict[int, Loss]] = defaultdict(dict)
        for index, (_, steps) in enumerate(scenarios):
            if not all(map(is_podfits, steps)):
                self.keys[index] = index
            elif isinstance(loss := steps[-1], Loss):
                families[steps[:-1], loss.by][index] = loss
        rules = snapshot_of(job.cluster).derive(Filters).rules if families else []
        ignores_names = job.builtin in _BLIND_TO_NAMES and all(rule.ignores_names for rule in rules)
        if ignores_names and job.options.keys() <= _PLAIN_OPTIONS:
            for (before, by), members in families.items():
                # Each row reports a scenario that cannot be made.
                with suppress(InputError):
                    if len(members) > 1:
                        self._match(edited(job.cluster, before), by, members)

    def _match(self, cluster: Cluster, by: str, members: Mapping[int, Loss]) -> None:
        snapshot, options = snapshot_of(cluster), self._job.options
        if "workload" in options:
            # Without its template, a workload stands for the first of its pods by name.
            find_workload(snapshot, options["workload"])
        try:
            asked = plain(options)
        except TypeError:
            return
        groups = groups_of(snapshot, by)
        forms = forms_of(list(dict.fromkeys([snapshot, baseline_of(cluster)])), groups, asked)
        for index, loss in members.items():
            if form := forms.get(loss.value):
                self.keys[index] = (snapshot, by, loss.method, form.shape)
                self._lost[index] = _Lost(
                    form, snapshot, [snapshot.node_by_name[n] for n in groups[loss.value]]
                )

    def carried(self, row: Row, source: int, target: int) -> Row | None:
        """Returns the row of `source` as `target` would have it, or None if its words cannot be carried over."""
        if source not in self._lost:
            return row
        here, there = self._lost[source], self._lost[target]
        harms = [arranged(disruptions(each.snapshot, each.nodes)) for each in (here, there)]
        # Equivalent pods may differ in age, and so in whether `do-not-disrupt` has run out.
        if len(harms[0]) != len(harms[1]):
            return None
        renaming = _Renaming(here.form.names, there.form.names, dict(zip(*harms, strict=True)))
        row = _unsimulated(row)
        if source not in self._words:
            self._words[source] = {
                column: _words(value) for column, value in row.items() if column not in _NAMELESS
            }
        named = (
            column for column, words in self._words[source].items() if not renaming.moved.isdisjoint(words)
        )
        try:
            return row | {column: renaming.of(row[column]) for column in named}
        except _UnclearError:
            return None


def _unsimulated(row: Row) -> Row:
    """Drops what the scheduler did: it breaks ties by order, so it may differ in an equivalent scenario."""
    if row.get("unplaced") != [] or row.get("placed", 0) < 2:
        return row
    row = row | {"summary": row["summary"].replace(f"; {MISSES}", "").replace(f" {MISSES}.", "")}
    return with_caveats(row, [*(each for each in row["caveats"] if each.code != MAY_MISS.code), MAY_MISS])


def _words(value: Any) -> set[str]:
    return words_in(item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))


def _key(step: Step) -> Hashable:
    if isinstance(step, Patch):
        gaps = list(map(str, step.gaps))
        return msgspec.json.encode((step.put, step.dropped, gaps, len(step.changes)))
    return step if is_podfits(step) else id(step)


class _Renaming:
    """Swaps two groups' names. `sentences` are replaced whole."""

    def __init__(
        self, ours: Sequence[Name], theirs: Sequence[Name], sentences: Mapping[Caveat, Caveat]
    ) -> None:
        meanings: dict[str, set[str]] = defaultdict(set)
        self.moved: set[str] = set()
        for old, new in zip([*ours, *theirs], [*theirs, *ours], strict=True):
            if old.text != new.text:
                self.moved.add(old.text)
            if old.kind != "device":
                meanings[_spelt(old)].add(_spelt(new))
        self._names = {old: min(new) for old, new in meanings.items() if len(new) == 1}
        self._sentences = sentences

    def of(self, value: str | list[str]) -> Any:
        if isinstance(value, list):
            renamed = [self._names.get(item) or self.of(item) for item in value]
            are_sorted_names = value == sorted(value) and not any(" " in item for item in value)
            return sorted(renamed) if are_sorted_names else renamed
        if isinstance(value, Caveat):
            return self._sentences.get(value) or Caveat(value.code, self._text(value), weight_of(value))
        return self._text(value)

    def _text(self, text: str) -> str:
        """Renames what is in backticks or has a namespace. Nothing else is surely a name: a node may be called `3`."""
        rest = _NAME_IN_TEXT.sub(lambda found: " " if found[0].strip("`") in self._names else found[0], text)
        if not self.moved.isdisjoint(words_in([rest])):
            raise _UnclearError
        return _NAME_IN_TEXT.sub(lambda found: self._swapped(found[0]), text)

    def _swapped(self, written: str) -> str:
        name = written.strip("`")
        return written.replace(name, self._names.get(name, name))


def _spelt(name: Name) -> str:
    return f"{name.scope}/{name.text}" if name.kind in ("pod", "claim") else name.text
