"""The edit spaces of `taints_to_lift`. In neither is it assumed that lifting more taints does no harm."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from podfit.cluster.cluster import snapshot_of
from podfit.questions.taints_to_lift.cuts import Subproblem, counting_cuts
from podfit.questions.taints_to_lift.goal import Fix, Goal, plan_for
from podfit.questions.taints_to_lift.symmetry import equivalent_options
from podfit.questions.taints_to_lift.taint_classes import LiftingProblem, TaintClass, taints_of
from podfit.questions.taints_to_lift.tainted_nodes import TaintedNode, tainted_nodes
from podfit.rules import smt
from podfit.rules.state import State
from podfit.solve.core.effort import steps_at
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import replayed
from podfit.solve.deciding import decide
from podfit.solve.displacement.oracle import place_again
from podfit.solve.exact.encoding import Encoding, Outcome, size_of
from podfit.solve.optimize.covering import Bundles
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import EditSpace, Verified
from podfit.solve.optimize.master import Master, Option

Confirm = Callable[[Plan], Fix | None]
"""Returns the fix that really lifts the plan's taints, or None if it is proved not to place the plan's pods."""

SMALL, _LARGEST = 2_500, 400_000
"""The terms of an encoding that is worth trying in the first round, and in any round."""
_MANY_CELLS = 10_000
"""With more pairs of a class of pod and a tainted node, a first fix comes before the cuts."""


class PlainEdits(EditSpace[Option, Fix]):
    """Edits of which the solver has no model, such as tolerations. Each choice is made, and the pods are placed."""

    def __init__(
        self,
        goal: Goal,
        costs: Mapping[Option, int],
        monotone: Collection[Option],
        edit: Callable[[list[Option]], Fix],
    ) -> None:
        super().__init__(costs)
        self.goal, self.monotone, self.edit = goal, monotone, edit

    def verify(self, choice: frozenset[Option], rounds: int, hint: None) -> Verified[Option, Fix]:
        fix = self.edit([option for option in self.costs if option in choice])
        after, goal = snapshot_of(fix.cluster), self.goal
        verdict, plan = plan_for(goal, fix.cluster, [*goal.pods_in(after), *goal.created_in(after)], rounds)
        return Verified(verdict, fix._replace(plan=plan) if plan else None)


class LiftingSpace(EditSpace[TaintClass, Fix]):
    """Classes of taints to lift. The solver searches with them switched off, and then has its plan confirmed."""

    has_cuts = True

    def __init__(self, lifting: LiftingProblem, confirm: Confirm) -> None:
        super().__init__({option: option.cost for option in lifting.options})
        self._lifting, self._confirm = lifting, confirm
        self.is_large = int(np.count_nonzero(lifting.problem.most[:, [*lifting.options_on]])) > _MANY_CELLS

    def verify(
        self, choice: frozenset[TaintClass], rounds: int, hint: Plan | None
    ) -> Verified[TaintClass, Fix]:
        """Leaves in place the taints that the plan turns out not to need."""
        lifting, lifted, plan = self._lifting, taints_of(choice), hint
        if plan is None:
            verdict, plan = decide(State(lifting.snapshot, lifted), lifting.pods_under(lifted), rounds=rounds)
            if plan is None:
                return Verified(verdict)
        if (used := lifting.used_by(plan)) < choice:
            pods = set(lifting.pods_under(taints_of(used)))
            lean = replayed(
                (s for s in plan.steps if s.pod in pods), State(lifting.snapshot, taints_of(used))
            )
            if lean and (fix := self._confirm(lean)):
                return Verified("feasible", fix, used)
        fix = self._confirm(Plan(plan.steps, lifted))
        return Verified("feasible" if fix else "infeasible", fix)

    @cached_property
    def symmetry(self) -> Sequence[Sequence[TaintClass]]:
        return equivalent_options(self._lifting)

    @cached_property
    def bundles(self) -> Bundles[TaintClass]:
        return Bundles(
            [
                {(node, n): frozenset(bundle.options) for n, bundle in enumerate(each.bundles) if n}
                for node, each in self._tainted.items()
            ],
            frozenset(option for each in self._tainted.values() for option in each.assumed),
        )

    def first_cuts(self) -> list[Cut]:
        return list(counting_cuts(self._lifting, self._tainted))

    def violated_cut(self, bundles: frozenset[Any]) -> Cut | None:
        return self._subproblem.cut(dict(bundles))

    def improve(self, search: Optimizer[TaintClass, Fix], level: int) -> None:
        """Looks for a fix, or a cheaper one, without the master.

        Where lifting all is no fix, one search with every taint switchable finds some fix or rules all out.
        """
        lifting = self._lifting
        if not level and self.affords_master(level):
            return
        if not level and self.is_large:
            self._widen(search)
        if search.best is None:
            start, every = State(lifting.snapshot), taints_of(lifting.options)
            verdict, plan = decide(
                start, lifting.pods, optional=lifting.daemons, switchable=every, rounds=level + 1
            )
            if verdict == "infeasible":
                search.raise_bound(math.inf)
            elif plan is not None:
                search.works(lifting.used_by(plan), level + 1)
        search.shrink(level)

    def _widen(self, search: Optimizer[TaintClass, Fix]) -> None:
        """Packs the pods under the advice, and lifts more for those that are left, until all have a place."""
        lifting, choice, hint = self._lifting, search.advice, None
        while search.cost_of(choice) < search.cost:
            lifted = taints_of(choice)
            found = place_again(
                lifting.snapshot, lifting.pods_under(lifted), hint=hint, rounds=0, lifted=lifted
            )
            if not found.stranded:
                search.verify(choice, 0, found.plan)
                return
            if not (more := lifting.options_for(found.stranded, choice)):
                return
            choice, hint = choice | more, found.nodes

    @cached_property
    def master(self) -> "Switches":
        return Switches(self._lifting, self)

    def affords_master(self, level: int) -> bool:
        return size_of(self._lifting.problem, "exact") <= min(steps_at(level, SMALL), _LARGEST)

    @cached_property
    def _tainted(self) -> dict[int, TaintedNode]:
        return tainted_nodes(self._lifting)

    @cached_property
    def _subproblem(self) -> Subproblem:
        return Subproblem(self._lifting, self._tainted)


class Switches(Master[TaintClass]):
    """The exact encoding as the master problem, with a switch literal for each class of taints."""

    def __init__(self, lifting: LiftingProblem, space: LiftingSpace) -> None:
        self.encoding = Encoding(lifting.problem)
        variables = self.encoding.variables
        script = self.encoding.script
        relevant = taints_of(lifting.options)
        lifts = {option: variables.switches[option.taints[0]] for option in lifting.options}
        for taint, switch in variables.switches.items():
            script.require(taint in relevant or smt.negate(switch))
        for option, switch in lifts.items():
            for taint in option.taints:
                script.require(smt.equal(switch, variables.switches[taint]))
        everyone = []
        for pods, placed in zip(lifting.problem.classes, variables.placed, strict=True):
            if pods[0] in lifting.daemons:
                exists = smt.all_of(map(variables.lifted, sorted(lifting.daemons[pods[0]])))
                script.require(smt.equal(placed, smt.choose(exists, 1)))
            else:
                everyone.append(smt.at_most(len(pods), placed))
        self.target = smt.all_of(everyone)
        """What a plan must achieve, which at first is to place every pod."""
        taken = {option: smt.choose(switch, 1) for option, switch in lifts.items()}
        super().__init__(self.encoding.prover, taken, space.costs, space.symmetry)

    def check(self, condition: smt.Bool, effort: int) -> Outcome:
        return self.encoding.solve(self.target, condition, effort=effort)
