"""The fewest taints that meet a set of clauses, most of which simplifying settles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from podfit.model.clock import OutOfTimeError, tick
from podfit.model.taints import Taint
from podfit.solve.explain.hitting_sets import HittingSets
from podfit.solve.optimize.cuts import clause as as_cut
from podfit.solve.optimize.driver import Optimizer


class Clause(NamedTuple):
    """One of `one_of` stays, or else one of `unless_gone` goes. Keeping all taints meets it."""

    one_of: frozenset[Taint]
    unless_gone: frozenset[Taint] = frozenset()

    @property
    def taints(self) -> frozenset[Taint]:
        return self.one_of | self.unless_gone


def fewest_to_keep(clauses: Iterable[Clause], taints: Sequence[Taint]) -> tuple[set[Taint], bool]:
    """Returns the taints, and whether they are proved the fewest. Of two taints that serve alike, the earlier stays."""
    rank = {taint: place for place, taint in enumerate(taints)}
    kept, rest, is_proved = set[Taint](), set(clauses), True
    with suppress(OutOfTimeError):
        while (simpler := _simplified(rest, kept, rank)) != rest:
            rest = simpler
    for part in _independent_parts(rest):
        members = sorted(frozenset().union(*(clause.taints for clause in part)), key=rank.__getitem__)
        cuts = [as_cut(*each) for each in sorted(tuple(map(sorted, clause)) for clause in part)]
        search = Optimizer(HittingSets(dict.fromkeys(members, 1), cuts))
        with suppress(OutOfTimeError):
            search.solve()
        kept.update(members if search.best is None else search.best)
        is_proved &= search.is_proved
    return kept, is_proved


def _simplified(clauses: set[Clause], kept: set[Taint], rank: dict[Taint, int]) -> set[Clause]:
    """Keeps a taint that has no stand-in, and drops one whose every clause another meets too."""
    tick()
    kept.update(t for c in clauses if len(c.one_of) == 1 and not c.unless_gone for t in c.one_of)
    clauses = {Clause(c.one_of, c.unless_gone - kept) for c in clauses if kept.isdisjoint(c.one_of)}
    harmful = {taint for clause in clauses for taint in clause.unless_gone}
    serves: dict[Taint, set[Clause]] = defaultdict(set)
    for clause in clauses:
        for taint in clause.one_of:
            serves[taint].add(clause)
    dropped = set(harmful)
    for taint in sorted(serves, key=rank.__getitem__, reverse=True):
        rivals = next(iter(serves[taint])).one_of - dropped - {taint}
        if any(serves[taint] <= serves[rival] for rival in rivals):
            dropped.add(taint)
    dropped -= harmful
    return {Clause(clause.one_of - dropped, clause.unless_gone) for clause in clauses}


def _independent_parts(clauses: set[Clause]) -> Iterator[set[Clause]]:
    touching: dict[Taint, list[Clause]] = defaultdict(list)
    for clause in clauses:
        for taint in clause.taints:
            touching[taint].append(clause)
    while touching:
        part, waiting = set[Clause](), [next(iter(touching))]
        while waiting:
            fresh = set(touching.pop(waiting.pop(), ())) - part
            part |= fresh
            waiting += [taint for clause in fresh for taint in clause.taints]
        yield part
