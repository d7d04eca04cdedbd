"""A caveat is a sentence about what could change an answer and is not modelled."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from enum import IntEnum
from typing import Any, Self

from podfit.model.keys import by_key
from podfit.model.words import listed, sentences_in

UNCODED = "uncoded"
"""The code of a caveat from a snapshot that was saved without codes."""
_MOST_CASES = 4


class Weight(IntEnum):
    """Caveats are shown in this order."""

    DISRUPTION = 0
    """Running pods or their data are at risk, or a command will be refused."""
    ALL_CLEAR = 1
    """A yes could be a no."""
    REFUSAL = 2
    """A no could be a yes. An answer in which everything fits leaves it out."""
    DETAIL = 3
    """The verdict stands, and a detail of the answer could differ."""


class Caveat(str):
    """A string with a stable `code`, such as `missing-pods`, by which it can be filtered."""

    code: str
    _weight: Weight
    _kinds: tuple[str, ...] = ()
    """If there are any, it concerns only the answers that read one of these kinds, such as `csinodes`."""
    _pods: frozenset[str] = frozenset()
    """If there are any, it concerns only the answers that place one of these pods."""
    _cases: tuple["Caveat", ...] = ()
    """The caveats for which this one line stands."""

    def __new__(cls, code: str, text: str, weight: Weight = Weight.ALL_CLEAR) -> Self:
        caveat = super().__new__(cls, text)
        caveat.code, caveat._weight = code, weight
        return caveat

    def __reduce__(self) -> tuple[Any, ...]:
        return Caveat, (self.code, str(self)), vars(self)

    def format(self, *args: object, **names: object) -> "Caveat":
        """Fills in the gaps as any string does, and keeps the code."""
        return reworded(self, super().format(*args, **names))


def reworded(caveat: Caveat, text: str) -> Caveat:
    other = Caveat(caveat.code, text)
    vars(other).update(vars(caveat))
    return other


def concerning(caveat: Caveat, *, pods: Iterable[str] = (), kinds: Iterable[str] = ()) -> Caveat:
    """Returns the caveat for only the answers that place one of these pods, or read one of these kinds."""
    narrowed = copy(caveat)
    narrowed._pods, narrowed._kinds = frozenset(pods), tuple(kinds)
    return narrowed


def missing_kinds(template: str, plurals: Sequence[str]) -> Caveat:
    """Returns the caveat for kinds that the input lacks. An answer names in the gap only those that it reads."""
    return concerning(Caveat("missing-kinds", template.format(_any_of(plurals))), kinds=plurals)


def _any_of(plurals: Sequence[str]) -> str:
    return listed(plurals, most=len(plurals), joiner="or")


def weight_of(caveat: Caveat) -> Weight:
    return caveat._weight


def kinds_of(caveat: Caveat) -> tuple[str, ...]:
    return caveat._kinds


def applying(caveats: Iterable[Caveat], pods: set[str], unread: set[str]) -> Iterable[Caveat]:
    """Yields the caveats that concern an answer which places these pods, and does not read these kinds."""
    for caveat in _cases_in(caveats):
        kinds = [kind for kind in caveat._kinds if kind not in unread]
        if (kinds or not caveat._kinds) and not (caveat._pods and caveat._pods.isdisjoint(pods)):
            text = caveat.replace(_any_of(caveat._kinds), _any_of(kinds)) if kinds else caveat
            yield reworded(caveat, text)


def arranged(caveats: Iterable[Caveat]) -> tuple[Caveat, ...]:
    """Returns one line for each code, the weightiest first."""
    by_code = by_key(dict.fromkeys(_cases_in(caveats)), lambda c: str(c) if c.code == UNCODED else c.code)
    return tuple(sorted(map(_in_one_line, by_code.values()), key=weight_of))


def _cases_in(caveats: Iterable[Caveat]) -> Iterable[Caveat]:
    for caveat in caveats:
        yield from caveat._cases or [caveat]


def _in_one_line(cases: Sequence[Caveat]) -> Caveat:
    """Says the sentences that all cases share once, at the end. It cuts no case of disruption."""
    if len(cases) == 1:
        return cases[0]
    weight = min(map(weight_of, cases))
    shown = cases if weight == Weight.DISRUPTION or len(cases) <= _MOST_CASES else cases[: _MOST_CASES - 1]
    split = [sentences_in(case) for case in shown]
    uses = Counter(sentence for _, *rest in split for sentence in dict.fromkeys(rest))
    shared = [sentence for sentence, count in uses.items() if count == len(shown)]
    own = [sentence for sentences in split for sentence in sentences if sentence not in shared]
    more = [f"There are {len(cases) - len(shown):,} more like these."] * (len(shown) < len(cases))
    line = Caveat(cases[0].code, " ".join([*own, *more, *shared]), weight)
    line._cases = tuple(cases)
    return line
