"""Checks on the arguments that several edits share."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, get_args

from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import are, counted, listed
from podfit.workloads.lookup import NodeChoice, select_nodes


def texts(given: str | Iterable[str], what: str) -> list[str]:
    """Returns one piece of text or several as a list, which must not be empty."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    items = list(given) if several else [given]
    if not items:
        raise InputError(f"Give at least one {what}.")
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"Give each {what} as text, not {item!r}.")
    return list(dict.fromkeys(map(str, items)))


def whole_number(given: object, what: str, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < 0:
        raise InputError(f"{what} must be a whole number, zero or more, not {given!r}.")
    if int(given) > most:
        raise InputError(f"{what} must be at most {most:,}, not {int(given):,}.")
    return int(given)


def one_of(given: object, what: str, choices: object) -> None:
    """Raises unless the argument is among the values of a `Literal` type."""
    if not isinstance(given, str) or given not in get_args(choices):
        raise InputError(f"{what} cannot be {given!r}.{suggestion(str(given), get_args(choices))}")


def one_or_list(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


class ChosenNodes:
    """The nodes that an argument means, and that argument as JSON data."""

    def __init__(self, snapshot: Snapshot, choice: NodeChoice) -> None:
        self.nodes: tuple[Node, ...] = select_nodes(snapshot, choice)
        self.names = [node.name for node in self.nodes]
        if not self.nodes:
            raise InputError("Give at least one node.")
        self.argument: object = choice if isinstance(choice, str) else self.names
        if isinstance(choice, Mapping):
            self.argument = dict(choice)

    def are(self, done: str) -> str:
        """Says that this is done to the nodes. Several that a selector chose are named by it."""
        chosen = self.argument
        if isinstance(chosen, dict):
            chosen = ",".join(f"{key}={value}" for key, value in chosen.items())
        if isinstance(chosen, str) and len(self.names) > 1:
            return f"the {counted(len(self.names), 'node')} with {chosen} are {done}"
        return nodes_are(self.names, done)


def nodes_are(names: Sequence[str], done: str) -> str:
    return are(nodes_in_words(names), len(names), done)


def nodes_in_words(names: Sequence[str]) -> str:
    return listed(names) if len(names) <= 4 else f"{counted(len(names), 'node')} ({listed(names)})"
