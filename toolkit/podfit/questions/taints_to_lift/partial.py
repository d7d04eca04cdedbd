"""Where no lifting places every pod: the best that lifting can place, and the cheapest lifting for that."""

from contextlib import suppress

import numpy as np

from podfit.model.clock import OutOfTimeError, seconds_left, time_limit
from podfit.questions.taints_to_lift.equivalents import equivalent_locks
from podfit.questions.taints_to_lift.locks import Locked, cost_of, taints_of
from podfit.questions.taints_to_lift.search import EFFORT, SMALL, Confirm, Lifting
from podfit.questions.taints_to_lift.switches import Switches
from podfit.rules import smt
from podfit.rules.state import State
from podfit.solve.core.effort import rounds_to_spare
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Floor, Score, by_priority
from podfit.solve.exact.encoding import size_of
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search


def lift_for_most(locked: Locked, unlifted: Plan, confirm: Confirm) -> bool:
    """Gives `confirm` ever better plans than the `unlifted` one, and says whether the last is proved the best."""
    tiers = by_priority(locked.problem, Score(np.minimum(locked.needed, 1)))
    if size_of(locked.problem, "exact") <= SMALL // 5:
        return _exactly(locked, tiers, unlifted, confirm)
    return _by_packing(locked, tiers, unlifted, confirm)


def _exactly(locked: Locked, tiers: list[Score], best: Plan, confirm: Confirm) -> bool:
    switches, problem = Switches(locked, equivalent_locks(locked)), locked.problem
    is_proved = True
    # After the last tier, what improves is the cost.
    for tier in range(len(tiers) + 1):
        while True:
            floors = [Floor(s, s.of(problem, best) + (n == tier)) for n, s in enumerate(tiers[: tier + 1])]
            cost = cost_of(locked.locks_in(best))
            goal = smt.all_of(switches.encoding.reaches(floors))
            verdict, plan = switches.solve(goal, cost - 1 if tier == len(tiers) else None, 10 * EFFORT)
            if plan is None:
                is_proved &= verdict == "infeasible"
                break
            if confirm(plan):
                best = plan
            else:
                is_proved = False
                switches.forbid(locked.locks_in(plan), and_supersets=False)
    return is_proved


def _by_packing(locked: Locked, tiers: list[Score], unlifted: Plan, confirm: Confirm) -> bool:
    whole, rounds = locked.problem, rounds_to_spare(locked.pods)
    start = State(locked.snapshot, taints_of(locked.locks))
    problem = Problem(start, whole.class_of, tag=whole.class_of.__getitem__)
    search = Search(problem, [Score(1 - np.minimum(locked.needed, 1))] * bool(locked.daemons) + tiers)
    # Filling what lifting opens is quick, and gives a gain to show even where the search has too little time.
    if problem.filters.replay(unlifted.steps, start.after()) is None:
        search.offer(pack(problem, search.scores, after=Plan(unlifted.steps, start.lifted)))
    with time_limit(seconds_left() / 2), suppress(OutOfTimeError):
        search.improve(len(search.scores), rounds)
        if len(search.best.placed) <= len(unlifted.placed):
            search.improve(len(search.scores), rounds + 1)
    if [s.of(whole, search.best) for s in tiers] <= [s.of(whole, unlifted) for s in tiers]:
        return all(s.of(whole, unlifted) == s.ceiling(whole) for s in tiers) or (
            search.is_proved(len(search.scores)) and not (locked.daemons or locked.honouring.any())
        )
    pods = [pod for pod in locked.pods if pod in search.best.placed]
    lifting = Lifting(Locked(locked.snapshot, pods, locked.costs, locked.daemons), confirm)
    if search.best.placed.keys() >= locked.daemons.keys():
        lifting.offer(search.best)
    lifting.solve(rounds)
    # Other pods might be placed as well for less, unless every kind has all that it can have.
    is_forced = all(s.of(whole, search.best) == s.ceiling(whole) for s in tiers)
    return is_forced and lifting.is_settled and lifting.best is not None
