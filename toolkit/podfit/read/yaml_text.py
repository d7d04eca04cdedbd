"""YAML as plain data, built from libyaml's events so that the limits hold before anything is expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from podfit.model.errors import InputError
from podfit.read import limits
from podfit.read.text import MalformedError, Text

PLACEHOLDER = re.compile(
    r"\{\{[- ]*[.$a-zA-Z].*?\}\}|\{%.*?%\}|\$\{\w[^{}]*\}|\$\([A-Z_]+\)|^[\w./-]*\$[A-Z_]{2}\w*|<no value>"
)
RENDER_FIRST = "is a template that was not filled in. Render it first, with `helm template` or `envsubst`."
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_SCALARS = yaml.SafeLoader("")
_LONGEST_NUMBER = 100


@dataclass(frozen=True)
class Repeated:
    """Stands for the value of a key that is given twice. It is an error only where podfit reads that key."""

    line: int

    def __str__(self) -> str:
        return f"is given twice, the second time on line {self.line}, and one would be lost."


def yaml_documents(text: Text) -> Iterator[tuple[int, Any]]:
    """Yields each document that is not empty, with the number of its first line."""
    limits.check_bytes(len(text), limits.YAML_BYTES, "YAML (JSON may be larger)")
    data = bytes(text)
    try:
        yield from _Builder(data).documents()
    except yaml.MarkedYAMLError as error:
        raise MalformedError(_syntax_problem(error, data)) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"line {line} is not UTF-8 text: {error.reason}. Save the file as UTF-8.") from None


class _Builder:
    def __init__(self, data: bytes) -> None:
        self._next: Any = yaml.CSafeLoader(data).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and (document := self._value(event, 0)) is not None:
                yield _line(event), document

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._values
        if kind is yaml.AliasEvent:
            return self._alias(event)
        self._values += 1
        value: Any
        if kind is yaml.ScalarEvent:
            typed = event.implicit[0] or event.tag in _TYPED
            value = _scalar(event.value) if typed and len(event.value) < _LONGEST_NUMBER else event.value
        elif depth >= limits.NESTING:
            raise limits.too_deep()
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal(event, f"the alias *{event.anchor} has no finished anchor before it")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > limits.ALIASED_VALUES:
            raise InputError(
                f"its aliases expand to more than the limit of {limits.ALIASED_VALUES:,} values."
            )
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            if isinstance(key, dict | list):
                raise _refusal(event, "a key must be text")
            key = event.value if type(event) is yaml.ScalarEvent else str(key)
            value = self._value(self._next(), depth)
            if key == "<<":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _refusal(event, "<< merges mappings only")
                    merged = other | merged
            else:
                own[key] = Repeated(_line(event)) if key in own and own[key] != value else value
        return merged | own if merged else own


@lru_cache(maxsize=4096)
def _scalar(text: str) -> Any:
    """Returns the value as Kubernetes reads it: a date, a bare `=` and `12:30` stay text."""
    tag = _SCALARS.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if tag not in _TYPED or ":" in text:
        return text
    try:
        return _SCALARS.yaml_constructors[tag](_SCALARS, yaml.ScalarNode(tag, text))
    except ValueError:
        return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _syntax_problem(error: yaml.MarkedYAMLError, data: bytes) -> str:
    if "nesting depth" in str(error.problem):
        return limits.too_deep().problem
    last = error.problem_mark.line if error.problem_mark else 0
    first = error.context_mark.line if error.context_mark else last
    lines = data.split(b"\n", last + 1)
    near = {
        n: lines[n][:500].decode(errors="replace") for n in (last, first, last - 1) if 0 <= n < len(lines)
    }
    for number, line in near.items():
        if found := re.search(r"\{\{.*?\}\}|\{%.*?%\}", line):
            return f"line {number + 1}: {found[0]} {RENDER_FIRST}"
    if "\t" in re.split(r"\S", near.get(last, ""))[0]:
        return f"line {last + 1} is indented with a tab. YAML takes spaces only."
    at_end = not any(line.strip() for line in lines[last + 1 :])
    hint = "The file may be cut off." if at_end else "Check the indentation and the quotes there."
    return f"line {min(last + 1, len(lines))} is not valid YAML: {error.problem}. {hint}"
