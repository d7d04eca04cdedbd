"""The fields that may change an answer and that podfit does not model. Each becomes one caveat."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from podfit.model.caveats import Caveat
from podfit.model.words import listed
from podfit.read import fields
from podfit.read.strict import Tolerated

_ENOUGH_SIGHTINGS = 20
"""After so many objects with the same unknown field, the rest that have it are decoded the quick way."""


class UnknownField(NamedTuple):
    part: type
    name: str
    path: str


class UnknownFields:
    def __init__(self) -> None:
        self.tolerated: Tolerated = frozenset()
        self._holders: dict[UnknownField, dict[str, None]] = defaultdict(dict)

    def add(self, field: UnknownField, holder: str) -> None:
        self._holders[field][holder] = None
        if len(self._holders[field]) == _ENOUGH_SIGHTINGS:
            self.tolerated |= {(field.part, field.name)}

    def gaps(self) -> Iterator[Caveat]:
        for (part, name, path), holders in self._holders.items():
            if fields.is_quiet(part):
                continue
            many = (part, name) in self.tolerated
            who = f"{next(iter(holders))} and many more" if many else listed(holders, most=3)
            does = "model" if name in fields.unmodelled_fields(part) else "know"
            yield Caveat(
                "unmodelled-field",
                f"podfit does not {does} the field {path} of {who}, and answers as if it were not set.",
            )
