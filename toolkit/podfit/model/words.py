"""Small pieces of English."""

from collections.abc import Iterable


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Writes a number with its noun, as in `1 pod` or `1,024 pods`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def verb(number: int, singular: str, plural: str) -> str:
    return singular if number == 1 else plural


def listed(items: Iterable[str], *, most: int = 4, joiner: str = "and") -> str:
    """Joins items as `a, b and c`, or as `a, b, c and 9 more` if there are more than `most`."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if len(names) > 1 else "".join(names)
