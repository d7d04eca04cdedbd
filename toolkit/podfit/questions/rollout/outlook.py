"""Decides whether each rollout finishes or stalls, or whether that depends on what the scheduler chooses."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple

from podfit.model.clock import OutOfTimeError
from podfit.questions.rollout.bounds import Bounds
from podfit.questions.rollout.search import Ending, Exploration, Run
from podfit.questions.rollout.stage import Stage
from podfit.questions.rollout.world import World
from podfit.solve.backends.prover import Verdict

Outcome = Literal["finishes", "stalls", "may stall", "unknown"]

_WORK_PER_SECOND = 30_000
"""The steps of the exhaustive search, per second of `timeout`. They take about a tenth of the time."""
_SAMPLES = 6


class Outlook(NamedTuple):
    stage: Stage
    outcomes: list[Outcome]
    """One for each of the stage's rolling workloads."""
    endings: list[Ending]
    """Runs that show each outcome that was seen."""
    verdict: Verdict

    def ending_of(self, index: int) -> Ending | None:
        """Returns a run in which the workload stalls, or else any."""
        return min(self.endings, key=lambda ending: ending.done[index], default=None)


def outlook_of(stage: Stage, timeout: float) -> Outlook:
    """Returns how the rollouts end. A time-out does not raise, and leaves unknown what was not settled."""
    evidence = _Evidence(len(stage.rolling))
    with suppress(OutOfTimeError):
        if stage.rolling:
            evidence.gather(World(stage), timeout * _WORK_PER_SECOND)
    outcomes = [
        _outcome(evidence.results(index), evidence.is_complete or index in evidence.proved)
        for index in range(len(stage.rolling))
    ]
    one_always_stalls = evidence.is_complete and not any(map(all, evidence.endings))
    return Outlook(stage, outcomes, list(evidence.endings.values()), _verdict(outcomes, one_always_stalls))


class _Evidence:
    def __init__(self, count: int) -> None:
        self.endings: dict[tuple[bool, ...], Ending] = {}
        self.proved: set[int] = set()
        """The workloads for which counting shows that all runs end alike."""
        self.is_complete = False
        self._count = count

    def results(self, index: int) -> set[bool]:
        return {done[index] for done in self.endings}

    def gather(self, world: World, work: float) -> None:
        """Tries one run, then proofs by counting, then more runs, and then all of them."""
        first = Run(world, 0).ending()
        self.endings[first.done], bounds = first, Bounds(world)
        for index, is_done in enumerate(first.done):
            if bounds.always_finishes(index) if is_done else bounds.never_finishes(index):
                self.proved.add(index)
        if any(
            map(self._is_settled_by, chain([first], (Run(world, n).ending() for n in range(1, _SAMPLES))))
        ):
            return
        exploration = Exploration(world, work)
        self.is_complete = (
            not any(map(self._is_settled_by, exploration.endings())) and exploration.is_complete
        )

    def _is_settled_by(self, ending: Ending) -> bool:
        self.endings.setdefault(ending.done, ending)
        is_known = all(n in self.proved or len(self.results(n)) == 2 for n in range(self._count))
        return is_known and (any(map(all, self.endings)) or not all(ending.done[n] for n in self.proved))


def _outcome(results: set[bool], is_proved: bool) -> Outcome:
    if results == {True}:
        return "finishes" if is_proved else "unknown"
    if results == {False} and is_proved:
        return "stalls"
    return "may stall" if results else "unknown"


def _verdict(outcomes: Sequence[Outcome], one_always_stalls: bool) -> Verdict:
    if all(outcome == "finishes" for outcome in outcomes):
        return "feasible"
    return "infeasible" if one_always_stalls or "stalls" in outcomes else "unknown"
