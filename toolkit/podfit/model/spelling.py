"""Label selectors and taints, as kubectl spells them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.selectors import Selector, equalities

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}"
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_COMPARISON = re.compile(rf"({_KEY})\s*(==|=|!=|>|<)\s*({_NAME})?")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([^()]*)\)")
_TAINT = re.compile(r"([^=:]+)(?:=([^:]*))?(?::(\w*))?")
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", ">": "Gt", "<": "Lt", "in": "In", "notin": "NotIn"}


def looks_like_selector(text: str) -> bool:
    """Returns whether the text has a selector's operator, which no node, pod or namespace has in its name."""
    return any(mark in text for mark in "=!(<>")


def parse_selector(selector: str | Mapping[str, str]) -> Selector:
    """Parses text such as `app=web,tier in (a, b),!legacy`, or a dictionary of labels."""
    if isinstance(selector, str):
        return tuple(_requirement(part.strip(), selector) for part in re.split(r",(?![^()]*\))", selector))
    if not selector or not all(isinstance(text, str) for pair in selector.items() for text in pair):
        raise InputError(
            f"{selector!r} is not a set of labels. Give one or more, as text: {{'pool': 'gpu'}}."
        )
    return equalities(selector)


def _requirement(part: str, whole: str) -> api.Requirement:
    if found := _PRESENCE.fullmatch(part):
        return api.Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    found = _COMPARISON.fullmatch(part)
    if found and (found[2] not in ("<", ">") or (found[3] or "").isdecimal()):
        return api.Requirement(found[1], _OPERATORS[found[2]], (found[3] or "",))
    if found := _MEMBERSHIP.fullmatch(part):
        return api.Requirement(found[1], _OPERATORS[found[2]], tuple(v.strip() for v in found[3].split(",")))
    raise InputError(f"{whole!r} is not a label selector. Write it like pool=gpu,zone in (a, b),!spot.")


class TaintPattern(NamedTuple):
    """A taint of which the value and the effect may be left open."""

    key: str
    value: str | None
    effect: str | None

    def matches(self, key: str, value: str, effect: str) -> bool:
        return key == self.key and self.value in (None, value) and self.effect in (None, effect)


def parse_taint_pattern(text: str, effects: Sequence[str] | None = None) -> TaintPattern:
    """Parses `key[=value][:effect]`. The effect must be one of `effects`, if those are given."""
    found = _TAINT.fullmatch(text.strip()) if isinstance(text, str) else None
    if not found:
        raise InputError(f"{text!r} is not a taint. Write it like key=value:NoSchedule or key:NoSchedule.")
    key, value, effect = found.groups()
    if effect and effects and effect not in effects:
        raise InputError(
            f"{effect!r} in {text!r} is not an effect that applies here.{suggestion(effect, effects)}"
        )
    return TaintPattern(key, value, effect or None)


def parse_taint(text: str, effects: Sequence[str]) -> api.Taint:
    """Parses `key[=value]:effect`."""
    key, value, effect = parse_taint_pattern(text, effects)
    if effect is None:
        raise InputError(f"The taint {text!r} has no effect. Write it like {text.rstrip(':')}:NoSchedule.")
    check_key_and_value(key, value or "", text)
    return api.Taint(key, effect, value or "")


def check_key_and_value(key: str, value: str, given: object) -> None:
    """Raises InputError unless the key and the value have the syntax that labels, taints and tolerations share."""
    if not re.fullmatch(_KEY, key) or (value and not re.fullmatch(_NAME, value)):
        raise InputError(
            f"Kubernetes would refuse {given!r}. A key, after its optional prefix/, and a value "
            "have at most 63 letters, digits, '-', '_' and '.', and begin and end with a letter or a digit."
        )
