"""The questions that the explorer asks, with the answers that it has had."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.model.clock import time_limit
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.questions.check import Check, check
from podfit.questions.diff.question import Diff, diff, later_devices
from podfit.questions.diff.sides import answered_side
from podfit.rules.state import State
from podfit.views.answer import clusters_of
from podfit.views.explain.stranded import explain_stranded
from podfit.workloads.lookup import PodChoice, choices_in, select_pods

_REMEMBERED = 12


@dataclass(frozen=True)
class Scope:
    """Which pods are to be placed, and how long each question may take."""

    pods: PodChoice | None = field(hash=False)
    timeout: float


class Outcome(NamedTuple):
    check: Check
    """With the placement that `diff` describes."""
    diff: Diff | None
    """Against the baseline. None for the baseline itself, and where the comparison was cancelled."""


def apart(cluster: Cluster, baseline: Snapshot | None = None) -> Cluster:
    """Returns the same cluster with caches of its own, since caches serve one thread at a time."""
    return Cluster(replace(snapshot_of(cluster)), baseline or replace(baseline_of(cluster)), cluster.changes)


class Solver:
    """A solver serves one thread. It works on copies, since the user's next cell may ask about the same cluster."""

    def __init__(self) -> None:
        self.own = lru_cache(_REMEMBERED)(self._own)
        self.check = lru_cache(_REMEMBERED)(self._check)
        self.outcome = lru_cache(_REMEMBERED)(self._outcome)
        self._unedited = lru_cache(1)(lambda snapshot: replace(snapshot))

    def _own(self, cluster: Cluster) -> Cluster:
        unedited = self._unedited(baseline_of(cluster))
        return apart(cluster, unedited) if cluster.changes else Cluster(unedited, unedited)

    def _check(self, cluster: Cluster, scope: Scope) -> Check:
        return check(self.own(cluster), pods=scope.pods, timeout=scope.timeout)

    def _outcome(self, cluster: Cluster, baseline: Cluster, scope: Scope) -> Outcome:
        now = self.check(cluster, scope)
        if cluster is baseline:
            return Outcome(now, None)
        before = self.check(baseline, known_part(scope, self.own(baseline)))
        moves = diff(before, now, timeout=scope.timeout)
        with time_limit(scope.timeout):
            return Outcome(_as_compared(now, moves), moves)


def known_part(scope: Scope, cluster: Cluster) -> Scope:
    """Narrows the choice of pods to those that the baseline has, which excludes the pods that edits created."""
    if scope.pods is None:
        return scope
    choices, known = choices_in(scope.pods, "pods"), []
    for choice in choices:
        with suppress(InputError):
            select_pods(snapshot_of(cluster), choice)
            known.append(choice)
    return scope if known == choices else Scope(known, scope.timeout)


def _as_compared(answer: Check, moves: Diff) -> Check:
    """Returns the answer with ties broken as `diff` broke them, so that every tab shows one placement."""
    if answer.placements.equals(moves.placements) and answer.devices.equals(later_devices(moves)):
        return answer
    snapshot, placed = snapshot_of(clusters_of(answer)[0]), moves.placements["pod"].to_list()
    asked = {*answer.placements["pod"], *answer.unplaced}
    pods = [pod for pod in snapshot.waiting if pod.name in asked]
    left = asked.difference(placed)
    newly = set(moves.stranded["pod"])
    steady = replace(
        answer,
        placements=moves.placements,
        devices=later_devices(moves),
        unplaced=[pod.name for pod in pods if pod.name in left],
        newly_unplaced=[pod.name for pod in pods if pod.name in newly],
    )
    if not left:
        return steady
    stranded = explain_stranded(
        State(snapshot),
        pods,
        answered_side(steady).plan(),
        first=[pod for pod in pods if pod.name in newly],
        is_proved=answer.verdict == "infeasible",
    )
    return replace(steady, reasons=stranded.reasons, _stranded=stranded)


def pods_in_words(pods: PodChoice | None) -> str:
    choices = [] if pods is None else choices_in(pods, "pods")
    return ", ".join(c if isinstance(c, str) else ",".join(map("=".join, c.items())) for c in choices)
