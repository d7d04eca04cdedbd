"""SMT-LIB terms as text, with constants folded. Z3 parses text far faster than its Python API builds terms."""

from collections.abc import Iterable, Sequence

Bool = bool | str
Int = int | str

_ONE_IF, _ELSE_ZERO = "(ite ", " 1 0)"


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
    return f"(ite {condition} {text(then)} {text(otherwise)})"


def total(terms: Iterable[Int]) -> Int:
    constant, open_terms = 0, []
    for term in terms:
        if isinstance(term, str):
            open_terms.append(term)
        else:
            constant += term
    if not open_terms:
        return constant
    if constant:
        open_terms.append(text(constant))
    return f"(+ {' '.join(open_terms)})" if len(open_terms) > 1 else open_terms[0]


def times(factor: int, term: Int) -> Int:
    if isinstance(term, int) or factor == 0:
        return factor * term if isinstance(term, int) else 0
    return term if factor == 1 else f"(* {text(factor)} {term})"


def at_most(left: Int, right: Int) -> Bool:
    if isinstance(left, int) and isinstance(right, int):
        return left <= right
    return f"(<= {text(left)} {text(right)})"


def equal(left: Int, right: Int) -> Bool:
    if left == right or (isinstance(left, int) and isinstance(right, int)):
        return left == right
    return f"(= {text(left)} {text(right)})"


def positive(term: Int) -> Bool:
    """For a term that is never negative."""
    if isinstance(term, int):
        return term > 0
    if term.startswith(_ONE_IF) and term.endswith(_ELSE_ZERO):
        return term[len(_ONE_IF) : -len(_ELSE_ZERO)]
    return f"(>= {term} 1)"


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
        """A whole number from 0 to `most`. A Boolean stands behind it where that is enough."""
        if most <= 1:
            return choose(self.boolean(phrase), 1) if most else 0
        name = self.integer(phrase)
        self.lines.append(f"(assert (and (<= 0 {name}) (<= {name} {most})))")
        return name

    def named(self, phrase: str, term: Int) -> Int:
        """A short stand-in for an integer term that is used often."""
        return term if isinstance(term, int) else self._define(phrase, term, "Int")

    def statement(self, phrase: str, term: Bool) -> Bool:
        """The same for a Boolean term."""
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
