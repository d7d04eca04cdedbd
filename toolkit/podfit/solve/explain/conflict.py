"""A conflict is a MUS: a minimal set of pods that cannot all be placed, and of taints that keep it so.

Pods are dropped class by class with the deletion filter (Chinneck and Dravnieks, 1991), and taints by
QuickXplain. The members of a group stay or go together.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import inventory
from podfit.model.clock import OutOfTimeError
from podfit.model.groups import GroupSpec
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.state import Step
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan, Problem, with_mates
from podfit.solve.deciding import decide
from podfit.solve.explain.mus import fewest_enough, minimal_subset
from podfit.solve.search import Search

_ROUNDS = 3
_FIRST_FEW = 200
_TESTS_TO_SHRINK = 30
"""A large conflict needs about this many tests to get any smaller."""


class Core(NamedTuple):
    pods: list[Pod]
    taints: list[Taint]
    is_minimal: bool


def blocking_taints(snapshot: Snapshot) -> list[Taint]:
    lists = [node.taints for node in snapshot.nodes] + [
        device.taints for device in inventory(snapshot).devices
    ]
    return list(dict.fromkeys(taint for taints in lists for taint in taints if taint.blocks))


def find_conflict(search: Search, plan: Plan, focus: Sequence[Pod], *, work: float) -> Core:
    """Returns a conflict near `focus`, some pods that `plan` leaves out. `search` must have proved that not all fit.

    A member is dropped only on a proof, so the result is a conflict even where `work` or the time runs out.
    """
    problem, oracle = search.problem, _Oracle(search.problem, work)
    pods = [pod for pod in focus if not problem.ceilings[problem.class_of[pod]]][:1]
    if not pods:
        suspects = _suspects(problem, plan, focus)
        if len(suspects) * _TESTS_TO_SHRINK > work:
            suspects = _fewer_suspects(search, suspects, oracle)
        if len(suspects) * _TESTS_TO_SHRINK > work:
            return Core(
                sorted(oracle.whole(suspects), key=lambda pod: pod.name),
                blocking_taints(problem.snapshot),
                False,
            )
        pods = suspects[: fewest_enough(len(suspects), lambda count: oracle.refutes(suspects[:count]))]
        oracle.is_sure = True
        # Equal pods can stand in for each other, so one test shows that all of a class are needed.
        for pod_class in dict.fromkeys(problem.class_of[pod] for pod in reversed(pods)):
            pods = oracle.fewest_of_class(pods, pod_class)
    pods = oracle.whole(pods)
    taints = blocking_taints(problem.snapshot)
    taints = minimal_subset(taints, lambda kept: oracle.refutes(pods, frozenset(taints).difference(kept)))
    return Core(sorted(pods, key=lambda pod: pod.name), taints, oracle.is_sure)


def _fewer_suspects(search: Search, suspects: list[Pod], oracle: "_Oracle") -> list[Pod]:
    """Returns fewer pods that surely conflict: the first few, one that fits nowhere, or the priciest by a cut."""
    problem = search.problem
    if oracle.refutes(suspects[:_FIRST_FEW]):
        return suspects[:_FIRST_FEW]
    found = [suspects, *([pod] for pod in suspects if not problem.ceilings[problem.class_of[pod]])]
    for prices, budget, _ in search.cuts:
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
    def __init__(self, problem: Problem, work: float) -> None:
        self._problem, self._work, self._rounds = problem, work, _ROUNDS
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

    def fewest_of_class(self, pods: list[Pod], pod_class: int) -> list[Pod]:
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
        verdict = self._verdict(self.whole(pods), switchable) if pods else "feasible"
        if verdict == "unknown":
            # Similar sets are likely to be as hard.
            self.is_sure, self._rounds = False, 1
        return verdict == "infeasible"

    def _verdict(self, pods: Sequence[Pod], switchable: frozenset[Taint]) -> Verdict:
        """Tries a few pods without nominations, which only forbid. Then it tries all, since any pod can end one."""
        problem = self._problem
        tries = [(self._unnominated or problem.start, self._helpers(pods))]
        tries += [(problem.start, list(problem.class_of))] if self._unnominated else []
        verdict: Verdict = "unknown"
        for start, optional in tries:
            self._work -= self._overhead + len({*pods, *optional})
            if self._work < 0:
                return "unknown"
            try:
                verdict = decide(
                    start, pods, optional=optional, switchable=switchable, rounds=self._rounds
                ).verdict
            except OutOfTimeError:
                self._work = 0
                return "unknown"
            if verdict == "infeasible":
                break
        return verdict

    def _helpers(self, pods: Sequence[Pod]) -> list[Pod]:
        """Returns the pods that could let these in by being placed first."""
        problem, found = self._problem, set[int]()
        fresh = {problem.class_of[pod] for pod in pods}
        while fresh := {other for pod_class in fresh for other in problem.watched.get(pod_class, ())} - found:
            found |= fresh
        return [pod for pod_class in sorted(found) for pod in problem.classes[pod_class]]
