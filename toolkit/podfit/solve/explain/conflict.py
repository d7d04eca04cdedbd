"""A conflict is a MUS: a minimal set of pods that cannot all be placed, and of taints that keep it so.

Pods are dropped class by class with the deletion filter (Chinneck and Dravnieks, 1991), and taints by
QuickXplain. The members of a group stay or go together.

Each step of that is a search, and the last ones are the hardest, since the pods then only just do not fit. So a
large conflict is shrunk only on request, and is otherwise taken from a cut.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import inventory
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.groups import GroupSpec
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.state import State, Step
from podfit.solve.backends.prover import Verdict
from podfit.solve.bounds.shortfall import Shortfall
from podfit.solve.bounds.totals import Cut
from podfit.solve.checking import MANY_CLASSES, Checked
from podfit.solve.core.problem import Plan, Problem, with_mates
from podfit.solve.deciding import decide
from podfit.solve.explain.mus import fewest_enough, minimal_subset

_FIRST_FEW = 200
_WORK = 15_000
"""The steps for a conflict that nobody has asked to shrink. A step is about what placing one pod takes."""
_HARD_TEST = 1_500
_ROUNDS = 3


class Core(NamedTuple):
    pods: list[Pod]
    taints: list[Taint]
    is_minimal: bool
    shortfall: Shortfall | None = None
    """A count that shows by itself that not all pods fit."""


def blocking_taints(snapshot: Snapshot) -> list[Taint]:
    lists = [node.taints for node in snapshot.nodes] + [
        device.taints for device in inventory(snapshot).devices
    ]
    return list(dict.fromkeys(taint for taints in lists for taint in taints if taint.blocks))


def find_conflict(found: Checked, focus: Sequence[Pod], *, shrink: bool = False) -> Core:
    """Returns a conflict near `focus`, some pods that the plan leaves out. It must be proved that not all fit.

    A member is dropped only on a proof, so the result is a conflict even where the steps or the time run out.
    With `shrink`, only the time can run out.
    """
    assert found.search is not None
    problem, shortfall = found.search.problem, _nearest(found, focus)
    oracle = _Oracle(problem, math.inf if shrink else _WORK, is_hasty=bool(shortfall) and not shrink)

    def is_small(pods: Sequence[Pod]) -> bool:
        classes = len({problem.class_of[pod] for pod in pods})
        tests = classes + 2 * len(pods).bit_length()
        return tests * oracle.cost(pods, 1) <= _WORK and not (shortfall and classes > MANY_CLASSES)

    def are_enough(kept: Sequence[Taint]) -> bool:
        tick()
        return oracle.refutes(pods, frozenset(taints).difference(kept))

    pods = [pod for pod in focus if not problem.ceilings[problem.class_of[pod]]][:1]
    if not pods:
        pods = suspects = _suspects(problem, found.plan, focus)
        cuts = [*(each.cut for each in found.shortfalls), *found.search.cuts]
        if not is_small(pods):
            few = suspects[: fewest_enough(_FIRST_FEW + 1, lambda count: not is_small(suspects[:count])) - 1]
            pods = few if oracle.refutes(few) else _fewest_by_cuts(problem, suspects, cuts)
        if shrink or is_small(pods):
            pods = oracle.minimal(pods)
            pods = pods if oracle.is_sure else _fewest_by_cuts(problem, pods, cuts)
        else:
            oracle.only_count()
    pods = oracle.whole(pods)
    taints = blocking_taints(problem.snapshot)
    try:
        taints = minimal_subset(taints, are_enough)
    except OutOfTimeError:
        oracle.is_sure = False
    return Core(sorted(pods, key=lambda pod: pod.name), taints, oracle.is_sure, shortfall)


def _nearest(found: Checked, focus: Sequence[Pod]) -> Shortfall | None:
    """Prefers a shortfall of the focused pods, then one that leaves the most pods out, then a plain total."""
    assert found.search is not None
    problem = found.search.problem
    classes, each_pod = [problem.class_of[pod] for pod in focus], np.ones_like(problem.sizes)
    return min(
        found.shortfalls,
        key=lambda s: (not s.demand[classes].any(), s.cut.most(each_pod, problem.ceilings), s.size),
        default=None,
    )


def _fewest_by_cuts(problem: Problem, suspects: list[Pod], cuts: Sequence[Cut]) -> list[Pod]:
    """Returns the fewest pods that conflict with no search: one that fits nowhere, or the priciest by some cut."""
    found = [suspects, *([pod] for pod in suspects if not problem.ceilings[problem.class_of[pod]])]
    for prices, budget, _ in cuts:
        priciest = sorted(suspects, key=lambda pod: -prices[problem.class_of[pod]])
        spent = list(accumulate(prices[problem.class_of[pod]] for pod in priciest))
        found.append(priciest[: bisect_right(spent, budget) + 1])
    return min(found, key=len)


def _suspects(problem: Problem, plan: Plan, focus: Sequence[Pod]) -> list[Pod]:
    """Orders the pods: the first focused pod's class, then those most confined to its nodes, then the backlog."""
    first = problem.class_of[focus[0]]
    allowed = problem.most > 0
    overlap = allowed[:, allowed[first]].sum(axis=1) / np.maximum(allowed.sum(axis=1), 1)
    copies = problem.most.sum(axis=1) / np.maximum(allowed.sum(axis=1), 1) / problem.sizes
    keys = [(k != first, -overlap[k], copies[k], k) for k in range(len(problem.classes))]
    in_focus = set(focus)
    return sorted(
        problem.class_of,
        key=lambda pod: (pod not in plan.placed and pod not in in_focus, keys[problem.class_of[pod]]),
    )


class _Oracle:
    """It `is_hasty` where a count explains the no already. It then takes no hard test, and stops at the first."""

    def __init__(self, problem: Problem, work: float, *, is_hasty: bool) -> None:
        self._problem, self._work, self._is_hasty = problem, work, is_hasty
        self._rounds = _ROUNDS
        self.is_sure = True
        """Whether every set that was not refuted was shown to fit."""
        self._needed: set[GroupSpec] = set()
        nominees = [
            pod for pods in problem.start.nominees.values() for pod in pods if pod in problem.class_of
        ]
        self._unnominated = problem.start.after([Step(pod, None) for pod in nominees]) if nominees else None
        self._overhead = 15 + (len(problem.snapshot.nodes) + len(inventory(problem.snapshot).devices)) / 50

    def whole(self, pods: Sequence[Pod]) -> list[Pod]:
        """Returns the pods with the problem's other members of their groups."""
        return [pod for pod in with_mates(self._problem.snapshot, pods) if pod in self._problem.class_of]

    def only_count(self) -> None:
        """Gives up on a minimal conflict, and leaves a few steps for tests that need no search."""
        self.is_sure, self._rounds, self._work = False, 0, min(self._work, _WORK / 5)

    def cost(self, pods: Collection[Pod], rounds: int) -> float:
        """Returns the steps of one test of these pods. With no round it only counts, and the first round packs."""
        classes = len({self._problem.class_of[pod] for pod in pods})
        pairs = classes * len(pods)
        return self._overhead + (classes, len(pods) + 4 * classes, 3 * pairs, 12 * pairs)[rounds]

    def minimal(self, suspects: list[Pod]) -> list[Pod]:
        """Drops all the pods that it can from a conflict, favouring earlier ones."""
        pods = suspects[: fewest_enough(len(suspects), lambda count: self.refutes(suspects[:count]))]
        self.is_sure = True
        # Equal pods can stand in for each other, so one test shows that all of a class are needed.
        for pod_class in dict.fromkeys(self._problem.class_of[pod] for pod in reversed(pods)):
            if self.is_sure or not self._is_hasty:
                pods = self._fewest_of_class(pods, pod_class)
        return pods

    def _fewest_of_class(self, pods: list[Pod], pod_class: int) -> list[Pod]:
        if groups := self._problem.classes[pod_class][0].groups[:1]:
            others = [pod for pod in pods if pod.groups[:1] != groups]
            is_needed = groups[0] in self._needed or (len(others) < len(pods) and not self.refutes(others))
            self._needed.update(groups if is_needed else ())
            return pods if is_needed else others
        alike = [pod for pod in pods if self._problem.class_of[pod] == pod_class]
        others = [pod for pod in pods if self._problem.class_of[pod] != pod_class]
        return (
            others
            + alike[: fewest_enough(len(alike), lambda n: self.refutes(others + alike[:n]), from_top=True)]
        )

    def refutes(self, pods: Sequence[Pod], switchable: frozenset[Taint] = frozenset()) -> bool:
        """Returns whether it is proved that the pods cannot all be placed."""
        try:
            verdict = self._verdict(self.whole(pods), switchable) if pods else "feasible"
        except OutOfTimeError:
            verdict, self._work = "unknown", 0
        if verdict == "unknown":
            # Similar sets are likely to be as hard.
            self.is_sure, self._rounds = False, min(self._rounds, 1)
        return verdict == "infeasible"

    def _verdict(self, pods: Sequence[Pod], switchable: frozenset[Taint]) -> Verdict:
        """Tries a few pods without nominations, which only forbid. Then it tries all, since any pod can end one."""
        problem = self._problem
        tries = [(self._unnominated or problem.start, self._helpers(pods))]
        tries += [(problem.start, list(problem.class_of))] if self._unnominated else []
        verdict: Verdict = "unknown"
        for start, optional in tries:
            # Most tests need one round. Each further one is paid for before it starts.
            for rounds in range(min(self._rounds, 1), self._rounds + 1):
                verdict = self._searched(start, pods, optional, switchable, rounds)
                if verdict != "unknown":
                    break
            if verdict == "infeasible":
                break
        return verdict

    def _searched(
        self, start: State, pods: Sequence[Pod], optional: Sequence[Pod], lifts: frozenset[Taint], rounds: int
    ) -> Verdict:
        cost = self.cost({*pods, *optional}, rounds)
        if cost > self._work or (self._is_hasty and rounds > 1 and cost > _HARD_TEST):
            return "unknown"
        self._work -= cost
        return decide(start, pods, optional=optional, switchable=lifts, rounds=rounds).verdict

    def _helpers(self, pods: Sequence[Pod]) -> list[Pod]:
        """Returns the pods that could let these in by being placed first."""
        problem, found = self._problem, set[int]()
        fresh = {problem.class_of[pod] for pod in pods}
        while fresh := {other for pod_class in fresh for other in problem.watched.get(pod_class, ())} - found:
            found |= fresh
        return [pod for pod_class in sorted(found) for pod in problem.classes[pod_class]]
