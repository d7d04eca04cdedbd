"""Small pieces of English."""

import re
from collections.abc import Iterable
from itertools import pairwise

_NAME_OR_STOP = re.compile(r"`[^`]+`|(?P<stop>\. )(?=[A-Z`\d]|podfit |kube-)")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Writes a number with its noun, as in `1 pod` or `1,024 pods`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def every(number: int, noun: str) -> str:
    """Writes `the pod`, `both pods` or `all 3 pods`."""
    return {1: f"the {noun}", 2: f"both {noun}s"}.get(number, f"all {counted(number, noun)}")


def share(number: int, total: int, noun: str) -> str:
    """Writes `1 of 3 pods`, `all 3 pods`, `none of the 3 pods` or `the only pod`, and their like."""
    if not number:
        return {1: f"no {noun}", 2: f"neither of the 2 {noun}s"}.get(
            total, f"none of the {counted(total, noun)}"
        )
    if number < total:
        return f"{number:,} of {counted(total, noun)}"
    return f"the only {noun}" if total == 1 else every(total, noun)


def capitalised(words: str) -> str:
    """Returns the words with a capital first. Unlike `str.capitalize`, it leaves `GPU` and names as they are."""
    return words[:1].upper() + words[1:]


def verb(number: int, singular: str, plural: str) -> str:
    return singular if number == 1 else plural


def are(subject: str, number: int, done: str) -> str:
    """Writes `a is drained` or `a and b are drained`, for a subject that names so many things."""
    return f"{subject} {verb(number, 'is', 'are')} {done}"


def sentences_in(text: str) -> list[str]:
    """Splits a paragraph into its sentences. A full stop between backticks ends none."""
    ends = [found.end() for found in _NAME_OR_STOP.finditer(text) if found["stop"]]
    return [text[start:end].strip() for start, end in pairwise([0, *ends, len(text)])]


def listed(items: Iterable[str], *, most: int = 4, joiner: str = "and") -> str:
    """Joins items as `a, b and c`, or as `a, b, c and 9 more` if there are more than `most`."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if len(names) > 1 else "".join(names)


def quoted(names: Iterable[object], *, most: int = 4, joiner: str = "and") -> str:
    """Joins names as `listed` does, with each between backticks."""
    return listed((f"`{name}`" for name in names), most=most, joiner=joiner)
