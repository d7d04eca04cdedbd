"""The minimal sets of taints to lift, one group at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from podfit.asking.effects import taint_in_words
from podfit.cluster.cluster import Cluster, snapshot_of, without_taints
from podfit.model.clock import OutOfTimeError, time_limit
from podfit.model.taints import Taint
from podfit.model.words import counted, listed
from podfit.questions.taints_to_lift.goal import Goal
from podfit.questions.taints_to_lift.search import Lifts
from podfit.questions.taints_to_lift.symmetry import AnyOf
from podfit.views.frames.cluster import frame_of, taint_rows


@dataclass(frozen=True, eq=False, repr=False)
class TaintSets:
    """Minimal sets of one cost that differ only in interchangeable taints."""

    count: int
    cost: float
    choices: pl.DataFrame
    """A set has `take` of the `option`s of each `choice`. An option is one taint, or a few that go together."""
    _cluster: Cluster
    _choices: tuple[AnyOf, ...]

    def sets(self) -> Iterator[pl.DataFrame]:
        """Yields each set, as rows of `cluster.taints`."""
        return (taint_rows(snapshot_of(self._cluster), taints) for taints in _spelt_out(self._choices))

    def clusters(self) -> Iterator[Cluster]:
        """Yields the cluster with each set lifted, in the same order. Its `changes` have the commands."""
        return (without_taints(self._cluster, taints) for taints in _spelt_out(self._choices))

    def __repr__(self) -> str:
        parts = []
        for take, bundles in self._choices:
            names = [" with ".join(map(taint_in_words, bundle)) for bundle in bundles]
            some = f"either {listed(names, joiner='or')}" if take == 1 else f"any {take:,} of {listed(names)}"
            parts.append(listed(names) if take == len(bundles) else some)
        words = "; plus ".join(parts).replace("`", "") or "nothing"
        return f"{counted(self.count, 'set')} of cost {self.cost:g}: {words}."


def _spelt_out(choices: Sequence[AnyOf]) -> Iterator[list[Taint]]:
    """Yields each set. Unlike `itertools.product`, it does not first list all the ways to make one choice."""
    ways = [combinations(bundles, take) for take, bundles in choices]
    current = [next(way) for way in ways]
    while True:
        yield [taint for bundles in current for bundle in bundles for taint in bundle]
        for place, (take, bundles) in reversed(list(enumerate(choices))):
            if following := next(ways[place], None):
                current[place] = following
                break
            ways[place] = combinations(bundles, take)
            current[place] = next(ways[place])
        else:
            return


def grouped_sets(goal: Goal, weights: Mapping[Taint, float], timeout: float) -> Iterator[TaintSets]:
    groups = Lifts(goal).groups()
    while True:
        try:
            with time_limit(timeout):
                choices = next(groups, None)
        except OutOfTimeError:
            raise TimeoutError(
                "The time ran out, and there may be more sets. Give a longer timeout."
            ) from None
        if choices is None:
            return
        rows = [
            (number, take, option, taint)
            for number, (take, bundles) in enumerate(choices, 1)
            for option, bundle in enumerate(bundles, 1)
            for taint in bundle
        ]
        numbers = frame_of((row[:3] for row in rows), choice=int, take=int, option=int)
        yield TaintSets(
            math.prod(math.comb(len(bundles), take) for take, bundles in choices),
            math.fsum(weights[taint] for taint in next(_spelt_out(choices))),
            numbers.hstack(taint_rows(snapshot_of(goal.cluster), (row[3] for row in rows))),
            goal.cluster,
            tuple(choices),
        )
