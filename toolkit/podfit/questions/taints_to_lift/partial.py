"""Where no lifting places every pod: the best that lifting can place, and the cheapest lifting for that."""

from contextlib import suppress

import numpy as np

from podfit.model.clock import OutOfTimeError
from podfit.questions.taints_to_lift.edit_space import SMALL, Confirm, LiftingSpace
from podfit.questions.taints_to_lift.goal import Progress
from podfit.questions.taints_to_lift.taint_classes import LiftingProblem, taints_of
from podfit.rules import smt
from podfit.rules.state import State
from podfit.solve.core.effort import Share, rounds_to_spare, time_share
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import replayed
from podfit.solve.core.scores import Floor, Score, by_priority
from podfit.solve.exact.encoding import size_of
from podfit.solve.heuristics.greedy import pack
from podfit.solve.optimize.cuts import clause
from podfit.solve.optimize.driver import EFFORT, Optimizer
from podfit.solve.search import Search


def lift_for_most(lifting: LiftingProblem, unlifted: Plan, confirm: Confirm, progress: Progress) -> bool:
    """Gives `progress` ever better fixes than the `unlifted` plan. Returns whether the last is proved the best."""
    tiers = by_priority(lifting.problem, Score(np.minimum(lifting.needed, 1)))
    search = _exactly if size_of(lifting.problem, "exact") <= SMALL // 5 else _by_packing
    return search(lifting, tiers, unlifted, confirm, progress)


def _exactly(
    lifting: LiftingProblem, tiers: list[Score], best: Plan, confirm: Confirm, progress: Progress
) -> bool:
    switches, problem, is_proved = LiftingSpace(lifting, confirm).master, lifting.problem, True
    # After the last tier, what improves is the cost.
    for tier in range(len(tiers) + 1):
        while True:
            floors = [Floor(s, s.of(problem, best) + (n == tier)) for n, s in enumerate(tiers[: tier + 1])]
            switches.target = smt.all_of(switches.encoding.reaches(floors))
            is_cheaper = smt.at_most(switches.cost, sum(each.cost for each in lifting.options_in(best)) - 1)
            verdict, plan = switches.check(tier < len(tiers) or is_cheaper, 10 * EFFORT)
            if plan is None:
                is_proved &= verdict == "infeasible"
                break
            if fix := confirm(plan):
                best, progress.fix = plan, fix
            else:
                is_proved, lifted = False, lifting.options_in(plan)
                kept = [option for option in lifting.options if option not in lifted]
                switches.require(clause(kept, filter(lifted.__contains__, lifting.options)))
    return is_proved


def _by_packing(
    lifting: LiftingProblem, tiers: list[Score], unlifted: Plan, confirm: Confirm, progress: Progress
) -> bool:
    whole, rounds = lifting.problem, rounds_to_spare(lifting.pods)
    start = State(lifting.snapshot, taints_of(lifting.options))
    problem = Problem(start, whole.class_of, tag=whole.class_of.__getitem__)
    search = Search(problem, [Score(1 - np.minimum(lifting.needed, 1))] * bool(lifting.daemons) + tiers)
    # Filling what lifting opens is quick, and gives a gain to show even where the search has too little time.
    if kept := replayed(unlifted.steps, start):
        search.offer(pack(problem, search.scores, after=kept))
    with time_share(Share.ATTEMPT), suppress(OutOfTimeError):
        search.improve(len(search.scores), rounds)
        if len(search.best.placed) <= len(unlifted.placed):
            search.improve(len(search.scores), rounds + 1)
    if [s.of(whole, search.best) for s in tiers] <= [s.of(whole, unlifted) for s in tiers]:
        return all(s.of(whole, unlifted) == s.ceiling(whole) for s in tiers) or (
            search.is_proved(len(search.scores)) and not (lifting.daemons or lifting.reads_far_taints.any())
        )
    pods = [pod for pod in lifting.pods if pod in search.best.placed]
    fewer = LiftingProblem(lifting.snapshot, pods, lifting.costs, lifting.daemons)
    cheapest = Optimizer(LiftingSpace(fewer, confirm))
    if search.best.placed.keys() >= lifting.daemons.keys():
        cheapest.verify(fewer.options_in(search.best), 0, search.best)
    progress.solve(cheapest, rounds)
    # Other pods might be placed as well for less, unless every class has all that it can have.
    is_forced = all(s.of(whole, search.best) == s.ceiling(whole) for s in tiers)
    return is_forced and cheapest.is_proved and cheapest.best is not None
