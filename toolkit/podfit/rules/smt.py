"""SMT-LIB terms as text, with constants folded. Z3 parses text far faster than its Python API builds terms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

Bool = bool | str
Int = int | str

_MOST_PARTS = 64


class _Count(str):
    """A sum of weights, each counted if a Boolean holds. Z3 compares these far faster than it does arithmetic."""

    parts: Mapping[str, int]
    constant: int

    def __new__(cls, term: str, parts: Mapping[str, int], constant: int = 0) -> Self:
        count = super().__new__(cls, term)
        count.parts, count.constant = parts, constant
        return count


def text(term: Int) -> str:
    if isinstance(term, bool):
        return "true" if term else "false"
    return f"(- {-term})" if isinstance(term, int) and term < 0 else str(term)


def negate(term: Bool) -> Bool:
    return not term if isinstance(term, bool) else f"(not {term})"


def all_of(terms: Iterable[Bool]) -> Bool:
    return _join("and", True, terms)


def any_of(terms: Iterable[Bool]) -> Bool:
    return _join("or", False, terms)


def _join(operator: str, neutral: bool, terms: Iterable[Bool]) -> Bool:
    open_terms = []
    for term in terms:
        if isinstance(term, str):
            open_terms.append(term)
        elif term != neutral:
            return term
    if len(open_terms) > 1:
        return f"({operator} {' '.join(open_terms)})"
    return open_terms[0] if open_terms else neutral


def implies(premise: Bool, conclusion: Bool) -> Bool:
    if isinstance(premise, str) and isinstance(conclusion, str):
        return f"(=> {premise} {conclusion})"
    return any_of([negate(premise), conclusion])


def choose(condition: Bool, then: Int, otherwise: Int = 0) -> Int:
    if isinstance(condition, bool) or then == otherwise:
        return then if condition else otherwise
    term = f"(ite {condition} {text(then)} {text(otherwise)})"
    if isinstance(then, int) and isinstance(otherwise, int):
        return _Count(term, {condition: then - otherwise}, otherwise)
    return term


def total(terms: Iterable[Int]) -> Int:
    constant, open_terms = 0, []
    for term in terms:
        if isinstance(term, str):
            open_terms.append(term)
        else:
            constant += term
    if not open_terms:
        return constant
    if len(open_terms) == 1 and not constant:
        return open_terms[0]
    whole = f"(+ {' '.join(open_terms)} {text(constant)})" if constant else f"(+ {' '.join(open_terms)})"
    parts: dict[str, int] = {}
    for term in open_terms:
        if not isinstance(term, _Count):
            return whole
        constant += term.constant
        for condition, weight in term.parts.items():
            parts[condition] = parts.get(condition, 0) + weight
    return _Count(whole, parts, constant)


def times(factor: int, term: Int) -> Int:
    if isinstance(term, int) or factor == 0:
        return factor * term if isinstance(term, int) else 0
    if factor == 1:
        return term
    product = f"(* {text(factor)} {term})"
    if isinstance(term, _Count):
        return _Count(
            product, {c: factor * weight for c, weight in term.parts.items()}, factor * term.constant
        )
    return product


def at_most(left: Int, right: Int) -> Bool:
    if isinstance(left, int | _Count) and isinstance(right, int | _Count):
        excess = total([left, times(-1, right)])
        if isinstance(excess, int):
            return excess <= 0
        if isinstance(excess, _Count) and sum(map(abs, excess.parts.values())) < 2**30:
            return _within(excess.parts, -excess.constant)
    return f"(<= {text(left)} {text(right)})"


def _within(parts: Mapping[str, int], room: int) -> Bool:
    room -= sum(weight for weight in parts.values() if weight < 0)
    weights = {c if weight > 0 else f"(not {c})": abs(weight) for c, weight in parts.items() if weight}
    if room < 0 or (whole := sum(weights.values())) <= room:
        return room >= 0
    if room < (least := min(weights.values())):
        return negate(any_of(weights))
    if whole - least <= room:
        return negate(all_of(weights))
    return f"((_ pble {room} {' '.join(map(str, weights.values()))}) {' '.join(weights)})"


def equal(left: Int, right: Int) -> Bool:
    if left == right or (isinstance(left, int) and isinstance(right, int)):
        return left == right
    if isinstance(left, int | _Count) and isinstance(right, int | _Count):
        return all_of([at_most(left, right), at_most(right, left)])
    return f"(= {text(left)} {text(right)})"


def positive(term: Int) -> Bool:
    """States that a term, which must never be negative, is above 0."""
    if isinstance(term, _Count) and not term.constant and min(term.parts.values()) > 0:
        return any_of(term.parts)
    return at_most(1, term)


class Script:
    """Declarations and assertions, in order. Every name is unique and reads as a phrase."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, int] = {}

    def boolean(self, phrase: str) -> str:
        return self._declare(phrase, "Bool")

    def integer(self, phrase: str) -> str:
        return self._declare(phrase, "Int")

    def number(self, phrase: str, most: int) -> Int:
        """Declares a whole number from 0 to `most`, as a Boolean where that is enough."""
        if most <= 1:
            return choose(self.boolean(phrase), 1) if most else 0
        return self.count(phrase, most)

    def count(self, phrase: str, most: int) -> Int:
        """Declares the same as an integer. Z3's linear reasoning does not see through a Boolean."""
        if not most:
            return 0
        name = self.integer(phrase)
        self.lines.append(f"(assert (and (<= 0 {name}) (<= {name} {most})))")
        return name

    def named(self, phrase: str, term: Int) -> Int:
        """Returns a short name for an integer term that is used often."""
        if isinstance(term, int):
            return term
        if not isinstance(term, _Count):
            return self._define(phrase, term, "Int")
        name = self._define(phrase, term, "Int")
        return _Count(name, term.parts, term.constant) if len(term.parts) <= _MOST_PARTS else str(name)

    def statement(self, phrase: str, term: Bool) -> Bool:
        """Returns a short name for a Boolean term that is used often."""
        return term if isinstance(term, bool) else self._define(phrase, term, "Bool")

    def _define(self, phrase: str, term: str, sort: str) -> str:
        if len(term) < 120:
            return term
        name = self._name(phrase)
        self.lines.append(f"(define-fun {name} () {sort} {term})")
        return name

    def least(self, phrase: str, terms: Sequence[Int]) -> Int:
        constants = [term for term in terms if isinstance(term, int)]
        rest: list[Int] = [term for term in terms if isinstance(term, str)]
        rest += [min(constants)] if constants else []
        if len(rest) == 1:
            return rest[0]
        name = self.integer(phrase)
        self.require(all_of(at_most(name, term) for term in rest))
        self.require(any_of(at_most(term, name) for term in rest))
        return name

    def require(self, term: Bool) -> None:
        if term is not True:
            self.lines.append(f"(assert {text(term)})")

    def comment(self, words: str) -> None:
        self.lines.append(f"; {' '.join(words.split())}")

    def _declare(self, phrase: str, sort: str) -> str:
        name = self._name(phrase)
        self.lines.append(f"(declare-const {name} {sort})")
        return name

    def _name(self, phrase: str) -> str:
        if (
            not (phrase.isascii() and phrase.isprintable())
            or "|" in phrase
            or "\\" in phrase
            or "#" in phrase
        ):
            phrase = "".join(c if " " <= c <= "~" and c not in "|\\#" else "?" for c in phrase)
        uses = self._names[phrase] = self._names.get(phrase, 0) + 1
        return f"|{phrase}|" if uses == 1 else f"|{phrase} #{uses}|"
