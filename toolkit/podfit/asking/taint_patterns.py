"""Which taints a user means, for `protect=` and `weights=`."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from itertools import filterfalse

from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.model.spelling import parse_taint_pattern
from podfit.model.taints import DEVICE_EFFECTS, NODE_EFFECTS, Taint, is_lifecycle
from podfit.solve.explain.conflict import blocking_taints

Protect = str | Iterable[str] | None
"""Patterns for the taints that no fix may touch. None stands for the lifecycle taints."""

_EFFECTS = tuple(dict.fromkeys((*NODE_EFFECTS, *DEVICE_EFFECTS)))


def matcher(pattern: str) -> Callable[[Taint], bool]:
    """Reads `key[=value][:effect]`, a node's, device's or rule's name, `lifecycle` or `cordon`. `*` is any text."""
    key, value, effect = parse_taint_pattern(pattern, _EFFECTS)
    if any(mark in key for mark in ", "):
        raise InputError(f"{pattern!r} is not one taint. Give several as a list.")
    is_key = cache(lambda text: fnmatchcase(text, key))

    def matches(taint: Taint) -> bool:
        if value is not None or effect is not None:
            has_value = value is None or fnmatchcase(taint.value, value)
            return is_key(taint.key) and has_value and effect in (None, taint.effect)
        if key == "lifecycle" and is_lifecycle(taint):
            return True
        return is_key(taint.key) or is_key(taint.target) or key == taint.origin == "cordon"

    return matches


def patterns_in(protect: Protect) -> list[str]:
    if protect is None:
        return []
    if isinstance(protect, str):
        return [protect]
    if not isinstance(protect, Iterable):
        raise InputError(f"protect must be a list of taints, such as ['dedicated'] or (), not {protect!r}.")
    return list(protect)


def protected(protect: Protect = None) -> Callable[[Taint], bool]:
    """Returns a test of whether a taint must stay."""
    if protect is None:
        return is_lifecycle
    matchers = [matcher(pattern) for pattern in patterns_in(protect)]
    return lambda taint: any(matches(taint) for matches in matchers)


def liftable(snapshot: Snapshot, protect: Protect) -> list[Taint]:
    """Lists the taints that bar pods and may go. Those that would be put back come last, so they are named last."""
    taints = filterfalse(protected(protect), blocking_taints(snapshot))
    return sorted(taints, key=lambda taint: is_lifecycle(taint) or taint.origin == "device")


def idle_patterns(option: str, patterns: Iterable[str], taints: Iterable[Taint]) -> list[Caveat]:
    """Returns a caveat for each pattern that matches nothing, since a misspelt one would pass unnoticed."""
    present = list(taints)
    return [
        Caveat(
            "unmatched-pattern",
            f"`{pattern}` in {option}= matches no taint of this cluster.",
            Weight.DISRUPTION,
        )
        for pattern in patterns
        if pattern not in ("lifecycle", "cordon") and not any(map(matcher(pattern), present))
    ]
