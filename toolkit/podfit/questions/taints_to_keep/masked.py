"""Taints that look needless only while a cordon or a lifecycle taint does their work."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from podfit.cluster.cluster import Cluster, snapshot_of, without_taints
from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.keys import by_key
from podfit.model.taints import Taint, is_lifecycle
from podfit.model.words import listed
from podfit.questions.taints_to_keep.clauses import clauses_of
from podfit.questions.taints_to_keep.search import Clause

Covers = Mapping[Taint, Sequence[Taint]]
"""For a lasting taint that can go, the passing ones that stand in for it."""


def is_passing(taint: Taint) -> bool:
    return taint.origin == "cordon" or is_lifecycle(taint)


def covered_for_now(
    cluster: Cluster, clauses: Iterable[Clause], kept: Collection[Taint], gone: Sequence[Taint]
) -> Covers:
    """Returns the lasting taints that only passing ones replace. Out of time, it has all that are beside one."""
    passing = {taint for taint in kept if taint.blocks and is_passing(taint)}
    beside = by_key(passing, lambda taint: taint.target)
    covers = {taint: set(beside[taint.target]) for taint in gone if taint.blocks and not is_passing(taint)}
    for clause in clauses if passing else ():
        for taint in covers.keys() & clause.one_of:
            covers[taint] |= passing & clause.one_of
    missed = {taint for taint, others in covers.items() if others}
    with suppress(OutOfTimeError):
        if missed:
            tick()
            recovered = snapshot_of(without_taints(cluster, [*sorted(passing), *filter(is_passing, gone)]))
            unmet = (clause for clause in clauses_of(recovered) if not any(t in kept for t in clause.one_of))
            missed &= {taint for clause in unmet for taint in clause.one_of}
    return {taint: sorted(others) for taint, others in covers.items() if taint in missed}


def covers_in_words(covers: Iterable[Taint]) -> str:
    return listed(dict.fromkeys("the cordon" if t.origin == "cordon" else t.spelling for t in covers))


def passing_caveats(covered: Covers, protect: Sequence[str]) -> Iterator[Caveat]:
    targets: dict[tuple[str, str], list[str]] = defaultdict(list)
    for taint, covers in covered.items():
        targets[taint.spelling, covers_in_words(covers)].append(f"`{taint.target}`")
    if targets:
        cases = "; ".join(
            f"`{spelling}` on {listed(names, most=10)}, covered by {covers}"
            for (spelling, covers), names in targets.items()
        )
        patterns = list(dict.fromkeys([*protect, *(taint.spelling for taint in covered)]))
        yield Caveat(
            "needless-for-now",
            f"Needless only until a cordon or a lifecycle taint passes: {cases}. After that, today's own "
            f"workloads are no longer kept out. `protect={patterns!r}` keeps what is named here.",
            Weight.DISRUPTION,
        )
