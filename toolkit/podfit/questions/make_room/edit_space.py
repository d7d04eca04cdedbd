"""The edit space of `make_room`: which pods to evict, and which taints to lift.

No eviction is monotone: its successor needs a place, and the pod may be what another's affinity looks for.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.make_room.goal import Eviction, Goal, Option, pods_of
from podfit.questions.make_room.master import ExactMaster, LinearMaster
from podfit.questions.make_room.model import Cell, Waiver
from podfit.questions.make_room.relaxation import Relaxation
from podfit.questions.make_room.totals import moves_cannot_help
from podfit.questions.taints_to_lift import goal as lifting
from podfit.questions.taints_to_lift.search import Lifts
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, steps_at
from podfit.solve.core.problem import with_mates
from podfit.solve.core.replay import namesakes
from podfit.solve.deciding import decide
from podfit.solve.displacement.oracle import Displacement, place_again
from podfit.solve.optimize.cuts import Cut, clause
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import EditSpace, Verified
from podfit.workloads.budgets import budgets_of
from podfit.workloads.kinds import daemons_of

Search = Optimizer[Option, Displacement]

_SMALL, _LARGEST = 600, 50_000
"""The columns of an exact master that is worth trying in the first round, and in any round."""
_PROPOSALS, _BRANCHES, _MOST_BRANCHES = 8, 100, 10**6
_NARROW_ROUNDS = 2


class RoomSpace(EditSpace[Option, Displacement]):
    """The oracle gives a result for infeasible choices too."""

    def __init__(self, cluster: Cluster, goal: Goal) -> None:
        super().__init__(goal.costs, list(goal.budgets.values()))
        self._cluster, self.goal, self.fallback = cluster, goal, None
        self._cuts = list(self.limits)
        self._master: ExactMaster | None = None

    def verify(
        self, choice: frozenset[Option], rounds: int, hint: Mapping[str, str] | None
    ) -> Verified[Option, Displacement]:
        goal, after, evicted = self.goal, self.goal.after(choice), self.goal.evicted(choice)
        without = {each: self._verdict_without(each, choice, rounds) for each in evicted if each.only_for}
        needless = [each for each, verdict in without.items() if verdict == "feasible"]
        moved = pods_of(each for each in evicted if not each.preempts or each in needless)
        required = namesakes(after, [*goal.waiting, *moved])
        is_refused = any(pod.state == "held" != goal.snapshot.pods[pod.name].state for pod in required)
        if is_refused or (needless and not goal.may_move):
            return Verified("infeasible", Displacement("infeasible", after, required))
        required += goal.daemons_started(after) if goal.lifted(choice) else []
        optional = pods_of(each for each in evicted if each.preempts and goal.may_move)
        found = place_again(after, required, optional=optional, hint=hint, rounds=rounds)
        is_open = found.verdict == "feasible" and "unknown" in without.values()
        return Verified("unknown" if is_open else found.verdict, found)

    def _verdict_without(self, victim: Eviction, choice: frozenset[Option], rounds: int) -> Verdict:
        """Says whether the pods that may preempt the victim would fit if it stayed."""
        return place_again(self.goal.after(choice - {victim}), victim.only_for, rounds=max(rounds, 1)).verdict

    @cached_property
    def monotone(self) -> Collection[Option]:
        """Lifting can start a DaemonSet's pod, open a spread's domain, keep a nomination, or spare a victim."""
        goal = self.goal
        if not goal.taints or daemons_of(goal.snapshot.store) or any(e.only_for for e in goal.evictions):
            return ()
        filters = goal.emptied.derive(Filters)
        reacts = (
            pod.nominated or filters.may_abort(pod) or Elsewhere.TAINTS in filters.depends_on(pod)
            for pod in goal.emptied.waiting
        )
        return () if any(reacts) else set(goal.taints)

    @cached_property
    def symmetry(self) -> Sequence[Sequence[Option]]:
        """Replicas on one node can change places, unless they hold claims."""
        classes: dict[Hashable, list[Option]] = defaultdict(list)
        for each in self.goal.evictions:
            pod = each.pods[0]
            if not (pod.groups or pod.claims or pod.volumes):
                guards = [pod.name in budget.guarded for budget in budgets_of(self.goal.snapshot, pod)]
                classes[pod.node, pod.profile, pod.owners, *guards].append(each)
        return [members for members in classes.values() if len(members) > 1]

    @cached_property
    def relaxation(self) -> Relaxation:
        return Relaxation(self.goal)

    @property
    def master(self) -> ExactMaster:
        if self._master is None or self._master.model is not self.relaxation.model:
            self._master = ExactMaster(self.relaxation, self.costs, self.symmetry)
        return self._master

    def affords_master(self, level: int) -> bool:
        return len(self.relaxation.model.most) <= min(steps_at(level, _SMALL), _LARGEST)

    def improve(self, search: Search, level: int) -> None:
        if not level:
            self._try_without_evictions(search)
            tick()
            if search.best is None and not search.is_proved and (self.lacks_room or self.is_hopeless):
                search.raise_bound(math.inf)
        if search.best is None and not search.is_proved and level == self.affords_master(0):
            self._try_without_lifting(search)
        if search.is_proved or not self.costs or (level and self.affords_master(0)):
            return
        self._follow_linear_master(search, level)
        if search.best and (level or not self.affords_master(0)):
            order = sorted(self.goal.evicted(search.best), key=self.costs.__getitem__, reverse=True)
            search.drop([*order, *self.goal.lifted(search.best)], 0, 4 << level, lambda found: found.nodes)

    def _try_without_evictions(self, search: Search) -> None:
        """Tries lifting alone, with the search of `taints_to_lift`. Any taints cost less than one eviction."""
        goal = self.goal
        if search.verify(frozenset(), 1).verdict == "infeasible":
            search.learn(clause(self.costs))
        if search.is_proved or not goal.taints:
            return
        names, progress = frozenset(pod.name for pod in goal.waiting), lifting.Progress()
        lifts = Lifts(lifting.Goal(self._cluster, names, False, frozenset(), dict.fromkeys(goal.taints, 1)))
        with attempt():
            with attempt(Share.ATTEMPT if goal.evictions else None):
                progress.solve(cheapest := lifts.for_all())
            if progress.fix and not progress.is_optimal:
                progress.solve(cheapest)
        if fix := progress.fix:
            found = Displacement("feasible", snapshot_of(fix.cluster), list(fix.plan.placed), fix.plan)
            search.offer(frozenset(fix.taints), found)
        if progress.is_impossible:
            self._learn(search, clause(goal.evictions))
        else:
            search.raise_bound(progress.least)

    def _try_without_lifting(self, search: Search) -> None:
        """Tries evictions alone, which finds a first way sooner: liftable taints weaken the relaxation."""
        if self.goal.taints and self.goal.evictions:
            narrow = Optimizer(RoomSpace(self._cluster, replace(self.goal, taints=())))
            with attempt(Share.ATTEMPT):
                narrow.solve(_NARROW_ROUNDS)
            if narrow.best is not None:
                search.offer(narrow.best, narrow.result)

    @cached_property
    def lacks_room(self) -> bool:
        """Whether every option is a move, and the nodes have too little room in all."""
        goal = self.goal
        only_moves = bool(goal.evictions) and not (goal.taints or any(e.preempts for e in goal.evictions))
        return only_moves and moves_cannot_help(goal.snapshot, goal.waiting)

    @cached_property
    def is_hopeless(self) -> bool:
        """Whether it is proved that the waiting pods would not fit with every option taken and no successor."""
        goal, filters = self.goal, self.goal.emptied.derive(Filters)
        pods = namesakes(goal.emptied, goal.waiting)
        helped = Elsewhere.ARRIVALS | Elsewhere.TAINTS
        for pod in with_mates(goal.emptied, pods):
            rules = (rule for rule in filters.concerning(pod) if rule is not filters.groups)
            is_non_monotone = filters.may_abort(pod) or any(rule.depends_on(pod) & helped for rule in rules)
            if is_non_monotone or pod.nominated or pod.name in goal.eviction_of:
                return False
        return decide(State(goal.emptied, frozenset(goal.taints)), pods, rounds=1).verdict == "infeasible"

    def _learn(self, search: Search, cut: Cut) -> None:
        self._cuts.append(cut)
        search.learn(cut)

    def _follow_linear_master(self, search: Search, level: int) -> None:
        """Verifies HiGHS's proposals. One that fails has more classes tracked, or else the next is steered away."""
        caps: dict[Hashable, int] = {}
        for _ in range(1 if self.affords_master(0) else steps_at(level, _PROPOSALS)):
            values = self._proposal(search, caps, level)
            choice = frozenset(option for option in self.costs if (values or {}).get(option))
            if values is None or search.cost_of(choice) >= search.cost:
                return
            hint = self.relaxation.hint(values)
            verdict, found, _ = search.verify(choice, 0, hint)
            assert found is not None
            if verdict != "feasible" and self._track(found.stranded):
                continue
            if verdict == "unknown":
                verdict = search.verify(choice, level + 1, hint).verdict
            if verdict == "feasible":
                return
            if not self._track(found.required):
                if verdict == "infeasible":
                    self._learn(search, clause((o for o in self.costs if o not in choice), choice))
                if search.best is None and not self.affords_master(0):
                    self._widen(search, choice, hint, level)
                waivers = [(each, 0) for each in values if isinstance(each, Waiver) and each not in caps]
                caps.update(waivers or self._steering(found, hint))

    def _proposal(self, search: Search, caps: dict[Hashable, int], level: int) -> dict[Hashable, int] | None:
        """Raises the bound if there are no caps yet. It takes back the caps on waivers where they leave no solution."""
        master = LinearMaster(self.relaxation.model, self.costs, self._cuts)
        branches, values = min(steps_at(level, _BRANCHES), _MOST_BRANCHES), None
        if not caps and (fractions := master.relax()):
            search.raise_bound(fractions.bound)
            if search.is_proved:
                return None
            if (values := fractions.whole) is None and not level:
                values = master.propose(self._far_from(fractions.values), branches)
        values = master.propose(caps, branches) if values is None else values
        if values is None and (denied := [c for c, cap in caps.items() if isinstance(c, Waiver) and not cap]):
            caps |= dict.fromkeys(denied, 1)
            return master.propose(caps, branches)
        return values

    def _track(self, pods: Sequence[Pod]) -> bool:
        class_of = self.relaxation.class_of
        return self.relaxation.track(dict.fromkeys(class_of[p.name] for p in pods if p.name in class_of))

    def _far_from(self, values: Mapping[Hashable, float]) -> dict[Hashable, int]:
        """Returns caps that rule out the evictions from nodes to which this solution sends no pod."""
        used = {self.goal.snapshot.nodes[cell.node].name for cell in values if isinstance(cell, Cell)}
        far = (each for each in self.goal.evictions if used.isdisjoint(pod.node for pod in each.pods))
        return {each: 0 for each in far if each not in values}

    def _steering(self, found: Displacement, hint: Mapping[str, str]) -> Iterator[tuple[Hashable, int]]:
        """Yields caps against what failed: a stranded pod's node, the nodes closed to it elsewhere, or its move."""
        class_of, filters = self.relaxation.class_of, found.after.derive(Filters)
        state = State(found.after).after(found.plan.steps)
        placed = Counter((class_of.get(pod.name), node.index) for pod, node, _ in state.steps if node)
        for pod in (pod for pod in found.stranded if pod.name in hint):
            closed = np.array([node.name == hint[pod.name] for node in found.after.nodes])
            for rule in filters.concerning(pod):
                if rule.counts_elsewhere(pod) and (mask := rule.open_now(pod, state)) is not None:
                    closed |= ~mask
            for node in np.flatnonzero(closed).tolist():
                yield Cell(class_of[pod.name], node), placed[class_of[pod.name], node]
            if pod.state == "held" and pod.name in self.goal.eviction_of:
                yield self.goal.eviction_of[pod.name], 0

    def _widen(self, search: Search, choice: frozenset[Option], hint: Mapping[str, str], level: int) -> None:
        """Also tries to empty the waiting pods' nodes, and to evict the pods that their rules count."""
        goal, filters = self.goal, self.goal.snapshot.derive(Filters)
        nodes = {hint.get(pod.name) for pod in goal.waiting}
        measures = {measure for pod in goal.waiting for measure in filters.counts_elsewhere(pod)}
        near = {each for each in goal.evictions if any(pod.node in nodes for pod in each.pods)}
        counted = {each for each in goal.evictions if any(m.weigh(p) for m in measures for p in each.pods)}
        wider = (frozenset([*choice, *more, *goal.taints]) for more in ((), near, counted, near | counted))
        any(search.works(each, level + 1) for each in wider)
