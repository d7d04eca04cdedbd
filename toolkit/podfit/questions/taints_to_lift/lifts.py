"""Fixes that lift taints."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from podfit.cluster.cluster import snapshot_of, without_taints
from podfit.edits.tainting import lift
from podfit.model import api
from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.questions.taints_to_lift.equivalents import Choice, choices_in, merged
from podfit.questions.taints_to_lift.fixing import (
    Aim,
    Fix,
    Progress,
    best_plan,
    carried_over,
    fix_by_trial,
    fixes_by_trial,
    plan_for,
)
from podfit.questions.taints_to_lift.locks import Locked
from podfit.questions.taints_to_lift.partial import lift_for_most
from podfit.questions.taints_to_lift.search import Lifting
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.workloads.daemons import daemon_spec, target_node
from podfit.workloads.lookup import owner_of
from podfit.workloads.resolve import resolve

_GROUPED_TOGETHER = 24
"""Sets of one cost that are found before any is given out."""


class Lifts:
    """The solver sees today's taints, with the pods that there would be if all were lifted."""

    def __init__(self, aim: Aim, progress: Progress) -> None:
        self._aim, self._progress, self._today = aim, progress, snapshot_of(aim.cluster)
        self._excused: set[str] = set()

    def find(self) -> None:
        aim, progress = self._aim, self._progress
        if self._needs_trials():
            fix_by_trial(aim, aim.costs, aim.costs, self._edit, progress)
            return
        locked = self._locked(excusing=not aim.is_everyone)
        lifting = Lifting(locked, self._confirm)
        try:
            lifting.solve()
        finally:
            progress.least = lifting.least
        progress.is_impossible, progress.is_optimal = lifting.best is None, lifting.best is not None
        if progress.is_impossible:
            progress.fix = Fix(aim.cluster, best_plan(aim, aim.cluster))
            locked = self._locked(excusing=True) if locked.daemons else locked
            unlifted = carried_over(progress.fix.plan.steps, locked.snapshot) or Plan()
            progress.is_optimal = lift_for_most(locked, unlifted, self._confirm)

    def groups(self) -> Iterator[list[Choice]]:
        """All minimal sets, the cheapest first."""
        aim = self._aim
        if self._needs_trials():
            for fix in fixes_by_trial(aim, aim.costs, aim.costs, self._edit, self._progress):
                yield [Choice(1, ((taint,),)) for taint in fix.taints]
            return
        lifting = Lifting(self._locked(excusing=not aim.is_everyone), self._confirm)
        lifting.solve()
        batch = [] if lifting.best is None else [choices_in(lifting.best, lifting.classes)]
        try:
            for locks in lifting.others():
                if locks is None or len(batch) == _GROUPED_TOGETHER:
                    yield from merged(batch)
                    batch = []
                batch += [] if locks is None else [choices_in(locks, lifting.classes)]
        except OutOfTimeError:
            yield from merged(batch)
            raise

    def _edit(self, taints: Sequence[Taint]) -> Fix:
        return Fix(without_taints(self._aim.cluster, taints), Plan(), tuple(taints))

    def _confirm(self, proposal: Plan) -> bool:
        fix = self._edit([taint for taint in self._aim.costs if taint in proposal.lifted])
        after, names = snapshot_of(fix.cluster), {pod.name for pod in proposal.placed}
        pods = [pod for pod in self._aim.pods_in(after) if pod.name in names]
        pods += [pod for pod in self._aim.created_in(after) if pod.name not in self._excused]
        plan = carried_over(proposal.steps, after) if names == {pod.name for pod in pods} else None
        if plan := plan or plan_for(self._aim, fix.cluster, pods):
            self._progress.fix = fix._replace(plan=plan)
        return plan is not None

    def _without(self, taints: Sequence[Taint]) -> Snapshot:
        return resolve(lift(self._today.store, taints), self._today) if taints else self._today

    @cached_property
    def _opened(self) -> Snapshot:
        """With every pod that a lifting can create."""
        has_daemons = bool(self._today.store.of(api.DaemonSet))
        return self._without([t for t in self._aim.costs if has_daemons and t.origin in ("node", "cordon")])

    def _needs_trials(self) -> bool:
        """Whether lifting has effects that the solver lacks: on a quota, or on where a selector fails."""
        today, filters = self._today, self._today.derive(Filters)
        if today.store.of(api.ResourceQuota) and self._opened is not today:
            held = [
                {pod.name for pod in each.waiting if pod.state == "held"} for each in (today, self._opened)
            ]
            if held[0] != held[1]:
                return True
        if not (failing := [pod.name for pod in self._aim.pods_in(today) if filters.error(pod)]):
            return False
        clean = self._without([taint for taint in self._aim.costs if taint.origin in ("device", "rule")])
        return not all(clean.derive(Filters).error(clean.pods[name]) for name in failing)

    def _locked(self, *, excusing: bool) -> Locked:
        """With `excusing`, a new DaemonSet pod that its node could never hold is left out: it takes no room."""
        aim, today, snapshot = self._aim, self._today, self._today
        if created := aim.created_in(self._opened):
            snapshot = replace(self._opened, store=today.store, nodes=today.nodes)
        snapshot = aim.narrowed(snapshot)
        pods = aim.pods_in(snapshot)
        if created and excusing:
            problem = Problem(State(snapshot), [*pods, *created], switchable=frozenset(aim.costs))
            self._excused = {pod.name for pod in created if not problem.ceilings[problem.class_of[pod]]}
        daemons = {pod: self._creators(pod) for pod in created if pod.name not in self._excused}
        return Locked(snapshot, pods, aim.costs, daemons)

    def _creators(self, pod: Pod) -> frozenset[Taint]:
        """The taints that keep a DaemonSet from making the pod, or make it delete one that it has made."""
        owner, node = (
            owner_of(self._opened, pod),
            self._today.node_by_name[target_node(pod.source.spec) or ""],
        )
        assert owner is not None
        taints = barring(node.taints, daemon_spec(owner.spec.template.spec).tolerations)
        return frozenset(t for t in taints if pod.name not in self._today.pods or t.effect == "NoExecute")
