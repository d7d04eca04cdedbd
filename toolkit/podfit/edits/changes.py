"""The record of a cluster's edits."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from markupsafe import Markup

from podfit.edits.scripts import advice, chained, indivisible, script
from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.store import Store
from podfit.model.taints import Taint
from podfit.model.words import are, counted

_HTML = Markup('<div class="podfit-changes"><ol>{}</ol></div>')


@dataclass(frozen=True)
class Call:
    """A call of one of `Cluster`'s edits. Its arguments are plain JSON data."""

    method: str
    args: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A copy in plain types: the caller may change its lists, and NumPy's text has a repr of its own.
        args, options = json.loads(json.dumps([self.args, self.options]))
        object.__setattr__(self, "args", tuple(args))
        object.__setattr__(self, "options", options)

    def __str__(self) -> str:
        parts = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.options.items())]
        return f"{self.method}({', '.join(parts)})"


@dataclass(frozen=True, kw_only=True)
class Change:
    """One edit, and how to make it in Python and on the real cluster."""

    sentence: str
    call: Call
    commands: tuple[str, ...] = ()
    """Shell commands, each of which runs alone. An edit that deletes anything has just one."""
    manifests: tuple[Mapping[str, Any], ...] = ()
    """The objects that the edit creates or replaces."""
    notes: tuple[str, ...] = ()
    """These sentences say where the commands do more or less than the edit."""
    caveats: tuple[Caveat, ...] = ()
    """These sentences are repeated by every answer about the edited cluster."""
    _applied: tuple[api.Object, ...] = field(default=(), compare=False)
    """The objects of an `apply`, from which its rollouts are followed step by step."""
    _unpatched: tuple[api.Object, ...] = field(default=(), compare=False)
    """The workloads that a patch sets rolling, with their children and waiting pods, as they were before it."""
    _supposed: str = field(default="", compare=False)
    """The edit as words that follow "If". It is empty for a mere step or consequence of another edit."""
    _taints: tuple[Taint, ...] = field(default=(), compare=False)
    """The node taints and cordons that the edit asks for, even if they were there before."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "commands", indivisible(self.commands))

    @property
    def python(self) -> str:
        """A line of Python that repeats the edit."""
        return f"cluster = cluster.{self.call}"

    def __repr__(self) -> str:
        commands = [f"  {command}" for command in chained(self.commands)]
        return "\n".join([f"{self.sentence} {_remarks(self)}".rstrip(), *commands])


Edit = tuple[Store, Change]


def applied_by(change: Change) -> tuple[api.Object, ...]:
    return change._applied


def unpatched_by(change: Change) -> tuple[api.Object, ...]:
    return change._unpatched


def taints_asked_by(change: Change) -> tuple[Taint, ...]:
    return change._taints


def supposition(changes: Sequence[Change], *, most: int = 3) -> str:
    """Words what the edits suppose, as in "If cpu-node-2 is drained", with no full stop. No edit gives "".

    Past `most` edits, the first are named and the rest are counted.
    """
    clauses = list(dict.fromkeys(change._supposed for change in changes if change._supposed))
    if len(clauses) > most:
        named = max(most - 1, 1)
        rest = len(clauses) - named
        clauses[named:] = [are(counted(rest, "more edit"), rest, "made")]
    if not clauses:
        return "If the edits are made" * bool(changes)
    # A clause may have an "and" of its own, so the last one is set off by a comma.
    return f"If {', '.join(clauses[:-1])}, and {clauses[-1]}" if clauses[1:] else f"If {clauses[0]}"


class Changes(Sequence[Change]):
    """The edits that led to a cluster, oldest first."""

    def __init__(self, changes: Sequence[Change] = ()) -> None:
        self._changes = tuple(changes)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> "Changes": ...
    def __getitem__(self, index: int | slice) -> "Change | Changes":
        return Changes(self._changes[index]) if isinstance(index, slice) else self._changes[index]

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Changes | tuple | list) and self._changes == tuple(other)

    @property
    def commands(self) -> list[str]:
        """The shell commands that make the same changes to the real cluster, in order.

        Each is a whole command for `sh -c`. A program should stop at the first that fails.
        """
        return [command for change in self for command in change.commands]

    @property
    def script(self) -> str:
        """The commands as text to paste or save, which stops at the first that fails."""
        return script(self.commands)

    @property
    def manifests(self) -> list[Mapping[str, Any]]:
        """The objects that the edits create or replace, as dictionaries."""
        return [manifest for change in self for manifest in change.manifests]

    @property
    def python(self) -> str:
        """Python that repeats the edits on a variable named `cluster`."""
        return "\n".join(change.python for change in self)

    def __repr__(self) -> str:
        return "\n".join(f"{n}. {change!r}" for n, change in enumerate(self, 1)) or "No changes."

    def _repr_html_(self) -> str:
        return _HTML.format(Markup().join(map(_item, self))) if self else "<p>No changes.</p>"


def _remarks(change: Change) -> str:
    return " ".join((*change.caveats, *change.notes, advice(change.commands))).rstrip()


def _item(change: Change) -> Markup:
    commands = Markup("<pre>{}</pre>").format(script(change.commands)) if change.commands else ""
    return Markup("<li><b>{}</b> {}{}</li>").format(change.sentence, _remarks(change), commands)
