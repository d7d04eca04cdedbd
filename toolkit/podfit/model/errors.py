"""The one error that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that podfit cannot use, with the file, the object and the field where they are known."""

    def __init__(
        self, problem: str, *, file: str | None = None, obj: str | None = None, field: str | None = None
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = file
        self.obj = obj
        self.field = field

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.obj, self.field, self.problem) if part)


def suggestion(given: str, choices: Iterable[str]) -> str:
    """Returns a sentence to append to an error: the nearest choice, or all the choices if they are few."""
    known = sorted(set(choices))
    if near := difflib.get_close_matches(given, known, n=1):
        return f" Did you mean {near[0]!r}?"
    return f" Choose from {', '.join(known)}." if 0 < len(known) <= 8 else ""
