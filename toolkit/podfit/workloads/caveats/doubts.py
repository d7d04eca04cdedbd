"""Many workloads or groups can have the same cause for a caveat. They get one caveat, which names them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from podfit.model.caveats import Caveat, Weight
from podfit.model.words import listed


class Doubt(NamedTuple):
    """A cause for a caveat. `text` has `{}` for all the groups or workloads with this cause."""

    code: str
    text: str
    subject: str
    weight: Weight = Weight.ALL_CLEAR


def caveats_of(doubts: Iterable[Doubt], *, most_named: int = 3) -> list[Caveat]:
    subjects: dict[tuple[str, str, Weight], dict[str, None]] = defaultdict(dict)
    for code, text, subject, weight in doubts:
        subjects[code, text, weight][subject] = None
    return [
        Caveat(code, text.format(listed(names, most=most_named)), weight)
        for (code, text, weight), names in subjects.items()
    ]
