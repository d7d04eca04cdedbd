"""The searches for a fix: which edit space serves, and what is sought where no fix places every pod."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from podfit.cluster.cluster import snapshot_of, without_taints
from podfit.edits.tainting import lift
from podfit.model import api
from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.questions.taints_to_lift.edit_space import LiftingSpace, PlainEdits
from podfit.questions.taints_to_lift.goal import Fix, Goal, Progress, best_plan, plan_for
from podfit.questions.taints_to_lift.partial import lift_for_most
from podfit.questions.taints_to_lift.symmetry import AnyOf, merged, with_mirror_images
from podfit.questions.taints_to_lift.taint_classes import LiftingProblem
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried_whole
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.master import Option
from podfit.workloads.family import template_of
from podfit.workloads.kinds import daemons_of
from podfit.workloads.resolve import resolve
from podfit.workloads.templates import target_node

_GROUPED_TOGETHER = 24
"""How many sets of one cost are found before any is given out."""


def find_plain_fix(space: PlainEdits[Option], progress: Progress) -> None:
    """Finds the cheapest fix or, where none places all, the cheapest for the pods that all edits together place."""
    progress.solve(Optimizer(space))
    if progress.is_impossible:
        goal, everything = space.goal, space.edit(list(space.costs)).cluster
        progress.fix = Fix(goal.cluster, best_plan(goal, goal.cluster))
        progress.is_optimal = _is_all_or_none(goal)
        placed = goal.pods.intersection(pod.name for pod in best_plan(goal, everything).placed)
        if len(placed) > len(progress.fix.plan.placed):
            fewer = PlainEdits(replace(goal, pods=placed), space.costs, space.monotone, space.edit)
            progress.solve(Optimizer(fewer))


def _is_all_or_none(goal: Goal) -> bool:
    """Says whether the pods are one group that needs them all, so that a fix places all or none."""
    snapshot = snapshot_of(goal.cluster)
    pods, groups = goal.pods_in(snapshot), snapshot.derive(Filters).groups
    shared = (spec for spec in pods[0].groups if all(spec in pod.groups for pod in pods)) if pods else ()
    return any(spec.minimum >= len(groups.members[spec]) for spec in shared)


class Lifts:
    """Fixes that lift taints. The solver sees today's taints, with the pods that there would be without any."""

    def __init__(self, goal: Goal) -> None:
        self._goal, self._today = goal, snapshot_of(goal.cluster)
        self._excused: set[str] = set()

    def find(self, progress: Progress) -> None:
        goal = self._goal
        if self._has_unmodelled_effects():
            find_plain_fix(PlainEdits(goal, goal.costs, (), self._edit), progress)
            return
        lifting = self._problem(excusing=not goal.is_everyone)
        progress.solve(Optimizer(LiftingSpace(lifting, self._confirm)))
        if progress.is_impossible:
            progress.fix = Fix(goal.cluster, best_plan(goal, goal.cluster))
            lifting = self._problem(excusing=True) if lifting.daemons else lifting
            unlifted = carried_whole(progress.fix.plan, lifting.snapshot) or Plan()
            progress.is_optimal = lift_for_most(lifting, unlifted, self._confirm, progress)

    def for_all(self) -> Optimizer[Any, Fix]:
        """Returns a search for the cheapest fix that places every pod, and for no other."""
        goal = self._goal
        if self._has_unmodelled_effects():
            return Optimizer(PlainEdits(goal, goal.costs, (), self._edit))
        return Optimizer(LiftingSpace(self._problem(excusing=not goal.is_everyone), self._confirm))

    def groups(self) -> Iterator[list[AnyOf]]:
        """Yields all minimal sets, the cheapest first."""
        search, batch = self.for_all(), list[list[AnyOf]]()
        space = search.space
        if isinstance(space, PlainEdits):
            for taints in search.minimal_choices():
                if taints is not None:
                    yield [AnyOf(1, ((taint,),)) for taint in space.costs if taint in taints]
            return
        try:
            for choice in search.minimal_choices():
                if choice is None or len(batch) == _GROUPED_TOGETHER:
                    yield from merged(batch)
                    batch = []
                batch += [] if choice is None else [with_mirror_images(choice, space.symmetry)]
        except OutOfTimeError:
            yield from merged(batch)
            raise

    def _edit(self, taints: Sequence[Taint]) -> Fix:
        return Fix(without_taints(self._goal.cluster, taints), Plan(), tuple(taints))

    def _confirm(self, proposal: Plan) -> Fix | None:
        fix = self._edit([taint for taint in self._goal.costs if taint in proposal.lifted])
        after, names = snapshot_of(fix.cluster), {pod.name for pod in proposal.placed}
        pods = [pod for pod in self._goal.pods_in(after) if pod.name in names]
        pods += [pod for pod in self._goal.created_in(after) if pod.name not in self._excused]
        plan = carried_whole(proposal, after) if names == {pod.name for pod in pods} else None
        plan = plan or plan_for(self._goal, fix.cluster, pods, None).plan
        return fix._replace(plan=plan) if plan else None

    def _without(self, taints: Sequence[Taint]) -> Snapshot:
        return resolve(lift(self._today.store, taints), self._today) if taints else self._today

    @cached_property
    def _opened(self) -> Snapshot:
        """The snapshot with every pod that a lifting can create."""
        has_daemons = bool(daemons_of(self._today.store))
        return self._without([t for t in self._goal.costs if has_daemons and t.origin in ("node", "cordon")])

    def _has_unmodelled_effects(self) -> bool:
        """Returns whether lifting has effects that the solver lacks: on a quota, or on where a selector fails."""
        today, filters = self._today, self._today.derive(Filters)
        if today.store.of(api.ResourceQuota) and self._opened is not today:
            held = [
                {pod.name for pod in each.waiting if pod.state == "held"} for each in (today, self._opened)
            ]
            if held[0] != held[1]:
                return True
        if not (failing := [pod.name for pod in self._goal.pods_in(today) if filters.error(pod)]):
            return False
        clean = self._without([taint for taint in self._goal.costs if taint.origin in ("device", "rule")])
        return not all(clean.derive(Filters).error(clean.pods[name]) for name in failing)

    def _problem(self, *, excusing: bool) -> LiftingProblem:
        """Builds the problem. `excusing` leaves out each new DaemonSet pod that its node could never hold."""
        goal, today, snapshot = self._goal, self._today, self._today
        if created := goal.created_in(self._opened):
            snapshot = replace(self._opened, store=today.store, nodes=today.nodes)
        snapshot = goal.narrowed(snapshot)
        pods = goal.pods_in(snapshot)
        if created and excusing:
            problem = Problem(State(snapshot), [*pods, *created], switchable=frozenset(goal.costs))
            self._excused = {pod.name for pod in created if not problem.ceilings[problem.class_of[pod]]}
        daemons = {pod: self._creators(pod) for pod in created if pod.name not in self._excused}
        return LiftingProblem(snapshot, pods, goal.costs, daemons)

    def _creators(self, pod: Pod) -> frozenset[Taint]:
        """Returns the taints that keep a DaemonSet from making the pod, or make it delete one that it has made."""
        template = template_of(self._opened, pod)
        assert template is not None
        node = self._today.node_by_name[target_node(pod.source.spec) or ""]
        taints = barring(node.taints, template.spec.tolerations)
        return frozenset(t for t in taints if pod.name not in self._today.pods or t.effect == "NoExecute")
