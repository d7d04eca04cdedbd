"""The exact encoding, whose models are the true placements, and its relaxation that ignores the order of pods."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import gcd
from typing import Literal, NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.rules import smt
from podfit.rules.census import Ints
from podfit.rules.encoding import Unit
from podfit.rules.rule import Rule
from podfit.rules.state import Step
from podfit.solve.backends.deferred import z3
from podfit.solve.backends.prover import Prover, Verdict
from podfit.solve.core.gangs import require_starts
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Floor, Score
from podfit.solve.core.symmetry import node_classes
from podfit.solve.exact.nominations import Nominations
from podfit.solve.exact.turns import AtMoment, AtTheEnd, ComingLast
from podfit.solve.exact.variables import Variables

Form = Literal["exact", "named", "unordered"]
"""The form "named" gives every pod its own variables, so that constraints can tell equal pods apart."""


class Outcome(NamedTuple):
    verdict: Verdict
    plan: Plan | None = None


def size_of(problem: Problem, form: Form) -> int:
    """Returns roughly how many terms the encoding has."""
    counts = (problem.most > 0).sum(axis=1)
    timed = [] if form == "unordered" else sorted(problem.ordered_classes)
    turns = int(problem.sizes[timed].sum())
    return int(counts.sum()) + int(problem.sizes[timed] @ counts[timed]) * (1 + turns // 8)


class Encoding:
    def __init__(self, problem: Problem, form: Form = "exact") -> None:
        self.problem, self._form = problem, form
        filters, pods = problem.filters, problem.batch.pods
        alone = {k for k, pod in enumerate(pods) if self._needs_own_variables(pod)}
        self.variables = variables = Variables(
            problem,
            separate={"exact": alone, "named": set(range(len(pods))), "unordered": set[int]()}[form],
            timed=set() if form == "unordered" else problem.ordered_classes,
            sort_equals=form != "named",
        )
        self.script = variables.script
        self.script.comment("What the nodes have room for.")
        self._require_limits()
        self.script.comment("The filters, for each pod at its turn.")
        for pod_class, pod in enumerate(pods):
            for each in filters.concerning(pod):
                if not each.limits_suffice:
                    self._require_rule(each, pod_class)
        for each in filters.rules:
            each.jointly(variables)
        self.script.comment("Devices.")
        units = [unit for unit in variables.units if filters.allocates(unit.pods[0])]
        if form == "unordered":
            units = [u for u in units if u.pod_class not in alone and not self._picks_need_order(u.pods[0])]
        self.devices = filters.allocation_formula(variables, units)
        self.script.comment("Nominations.")
        has_nominations = problem.has_nominations and form != "unordered"
        self._nominations = Nominations(variables) if has_nominations else None
        if problem.gangs:
            self.script.comment("Groups start, or get no pod.")
            require_starts(problem.gangs, problem.sizes, self.script, variables.placed)
        self._prover: Prover | None = None

    def _needs_own_variables(self, pod: Pod) -> bool:
        return any(rule.needs_own_variables(pod) for rule in self.problem.filters.concerning(pod))

    def _picks_need_order(self, pod: Pod) -> bool:
        return any(rule.allocates and rule.watches(pod) for rule in self.problem.filters.concerning(pod))

    def _require_limits(self) -> None:
        limits, counts = self.problem.limits, self.variables.on_node
        classes_on = [np.flatnonzero(column).tolist() for column in self.problem.most.T]
        for row, node in np.argwhere(limits.binds).tolist():
            demand = limits.demand[classes_on[node], limits.limit_at[row, node]].tolist()
            self._require_within(
                zip(demand, (counts[k][node] for k in classes_on[node]), strict=True),
                limits.room.item(row, node),
            )
        for limit in limits.shared:
            nodes = limit.nodes.tolist()
            terms = ((amount, counts[k].get(node, 0)) for k, amount in limit.demand.items() for node in nodes)
            self._require_within(terms, int(limit.room))

    def _require_within(self, terms: Iterable[tuple[int, smt.Int]], room: int) -> None:
        tick()
        used = [(amount, count) for amount, count in terms if amount and count != 0]
        unit = gcd(*(amount for amount, _ in used)) or 1
        self.script.require(smt.at_most(smt.total(smt.times(a // unit, n) for a, n in used), room // unit))

    def _require_rule(self, rule: Rule, pod_class: int) -> None:
        variables, nodes = self.variables, self.problem.snapshot.nodes
        pod = self.problem.classes[pod_class][0]
        watches = bool(rule.watches(pod))
        last = AtTheEnd(variables, pod) if watches else ComingLast(variables, pod)
        for node, count in variables.on_node[pod_class].items():
            holds = rule.afterwards(last, nodes[node]) if watches else rule.formula(last, nodes[node])
            self.script.require(smt.implies(smt.positive(count), holds))
        for unit in variables.units_of[pod_class] if watches and self._form != "unordered" else ():
            turn = AtMoment(variables, unit.pods[0], variables.turn_of[unit])
            for node, count in unit.on.items():
                self.script.require(smt.implies(smt.positive(count), rule.formula(turn, nodes[node])))
        tick()

    def sort_equal_nodes(self, scores: Sequence[Score]) -> None:
        """Breaks symmetry: of nodes that could swap their pods at equal scores, the earlier get larger loads."""
        problem = self.problem
        costs = [[column.tobytes() for column in s.cost.T] for s in scores if s.cost is not None]
        for members in node_classes(problem, *costs).members:
            classes = np.flatnonzero(problem.most[:, members[0]])
            bulkiest = classes[
                np.argsort(problem.most[classes, members[0]] / problem.sizes[classes], kind="stable")
            ][0]
            for first, second in pairwise(members):
                counts = self.variables.on_node[bulkiest]
                self.script.require(smt.at_most(counts[second], counts[first]))

    def term(self, score: Score) -> smt.Int:
        terms = [
            smt.times(w, placed)
            for w, placed in zip(score.worth.tolist(), self.variables.placed, strict=True)
        ]
        if score.is_rank:
            terms += [smt.times(-1, rank) for rank in self.devices.ranks()]
        elif score.cost is not None:
            for costs, counts in zip(score.cost.tolist(), self.variables.on_node, strict=True):
                terms += [smt.times(-costs[node], count) for node, count in counts.items()]
        return smt.total(terms)

    def reaches(self, floors: Iterable[Floor]) -> list[smt.Bool]:
        """Returns these floors as conditions for `solve`."""
        conditions = []
        for score, least in floors:
            if score.cost is None and least == score.ceiling(self.problem):
                # Saying it for each class lets Z3 propagate where a sum would make it search.
                classes = np.flatnonzero(score.worth).tolist()
                ceilings = self.problem.ceilings.tolist()
                conditions.append(
                    smt.all_of(smt.at_most(ceilings[k], self.variables.placed[k]) for k in classes)
                )
            else:
                conditions.append(smt.at_most(least, self.term(score)))
        return conditions

    @property
    def prover(self) -> Prover:
        if self._prover is None:
            self._prover = Prover(self.script)
        return self._prover

    def solve(
        self, *conditions: smt.Bool, effort: int | None = None, foreign: Sequence["z3.BoolRef"] = ()
    ) -> Outcome:
        """Finds a plan that meets the conditions, and replays it. The unordered form has no plans."""
        while (verdict := self.prover.check(*conditions, effort=effort, foreign=foreign)) == "feasible":
            plan, filters = self._plan(), self.problem.filters
            state = self.problem.start.after(lifted=plan.lifted)
            failed = filters.replay(plan.steps, state)
            if failed is None:
                if not self.problem.starts_its_groups(plan):
                    raise RuntimeError("The formula and the plain tests disagree about a group.")
                return Outcome(verdict, plan)
            possible = None if failed.node else filters.first_step(failed.pod, state)
            if not (possible and possible.node and self._nominations and filters.allocates(failed.pod)):
                raise RuntimeError(f"The formula and the plain tests disagree about {failed.pod.name}.")
            counts, taints = self.devices.around(failed.pod, possible.node)
            self._nominations.correct(failed.pod, possible.node, counts, taints, self.prover.value)
        return Outcome(verdict)

    def assignment(self) -> Ints:
        """Returns the last model's number of pods for each class and node."""
        counts = np.zeros_like(self.problem.most)
        for (unit, node), pods in self._located().items():
            counts[unit.pod_class, node] += len(pods)
        return counts

    def _located(self) -> dict[tuple[Unit, int], Sequence[Pod]]:
        located = {}
        for unit in self.variables.units:
            taken = 0
            for node, term in unit.on.items() if self.prover.value(unit.placed) else ():
                if count := self.prover.value(term):
                    located[unit, node] = unit.pods[taken : taken + count]
                    taken += count
        return located

    def _plan(self) -> Plan:
        value, located, nodes = self.prover.value, self._located(), self.problem.snapshot.nodes
        picks = self.devices.picks(located, value)
        events = [
            (self.variables.turn_of.get(unit), Step(pod, nodes[node], tuple(picks.get(pod, ()))))
            for (unit, node), pods in located.items()
            for pod in pods
        ]
        losses = self._nominations.losses if self._nominations else {}
        events += [(loss.moment, Step(pod, None)) for pod, loss in losses.items() if value(loss.happens)]
        events.sort(key=lambda e: (0, value(e[0].time), e[0].number) if e[0] else (1, 0, 0))
        kept = {taint for taint, switch in self.variables.switches.items() if not value(switch)}
        return Plan(tuple(step for _, step in events), self.problem.start.lifted - kept)
