"""The variables of a placement: where pods go, when, and which taints are lifted."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.model.taints import Taint
from podfit.rules import smt
from podfit.rules.census import Measure, Topology
from podfit.rules.encoding import Unit
from podfit.solve.core.problem import Problem


class Moment(NamedTuple):
    time: str
    number: int
    """The number settles ties, so that the moments are in one total order."""
    queue: int | None = None
    """Moments of one queue come in the order of their numbers."""


class Variables:
    """A pod of a `separate` class has variables of its own, and a pod of a `timed` class also has a turn.

    `sort_equals` breaks symmetry: the pods of a class are placed in the order of their names.
    """

    def __init__(self, problem: Problem, *, separate: set[int], timed: set[int], sort_equals: bool) -> None:
        self.problem, self.batch, self.script = problem, problem.batch, smt.Script()
        self.units: list[Unit] = []
        self.units_of: list[list[Unit]] = []
        self.turn_of: dict[Unit, Moment] = {}
        self.on_node: list[dict[int, smt.Int]] = []
        """For each class and node, how many pods go there."""
        self.placed: list[smt.Int] = []
        """For each class, how many pods are placed."""
        self._moments = 0
        self._weights: dict[Measure, dict[int, int]] = {}
        self._terms: dict[Hashable, smt.Int] = {}
        self._inside: dict[tuple[Unit, Topology], dict[int, smt.Bool]] = {}
        self.switches = {taint: self.script.boolean(_lifting(taint)) for taint in sorted(problem.switchable)}
        for pod_class, pods in enumerate(problem.classes):
            groups = [[pod] for pod in pods] if pod_class in separate or pod_class in timed else [pods]
            self._add_class(
                [self._unit(pod_class, group) for group in groups], pod_class in timed, sort_equals
            )

    def _unit(self, pod_class: int, pods: Sequence[Pod]) -> Unit:
        tick()
        name = pods[0].name if len(pods) == 1 else f"{pods[0].name} and {len(pods) - 1} like it"
        most, nodes = self.problem.most[pod_class], self.problem.snapshot.nodes
        on = {
            node: self.script.number(f"{name} on {nodes[node].name}", min(len(pods), most.item(node)))
            for node in np.flatnonzero(most).tolist()
        }
        placed = self.script.number(f"{name} placed", len(pods) if on else 0)
        self.script.require(smt.equal(smt.total(on.values()), placed))
        return Unit(name, pod_class, pods, on, placed)

    def _add_class(self, units: list[Unit], timed: bool, sort_equals: bool) -> None:
        pod_class, name = units[0].pod_class, units[0].name
        self.units += units
        self.units_of.append(units)
        self.placed.append(self.script.named(f"pods like {name} placed", smt.total(u.placed for u in units)))
        self.on_node.append(
            {
                node: self.script.named(
                    f"pods like {name} on node {node}", smt.total(u.on[node] for u in units)
                )
                for node in units[0].on
            }
        )
        for node, count in self.on_node[pod_class].items():
            if (most := self.problem.most.item(pod_class, node)) < len(units):
                self.script.require(smt.at_most(count, most))
        for unit in units if timed else ():
            self.turn_of[unit] = self.moment(f"turn of {unit.name}", pod_class if sort_equals else None)
        for first, second in pairwise(units) if sort_equals else ():
            self.script.require(smt.implies(smt.positive(second.placed), smt.positive(first.placed)))
            if timed:
                self.script.require(smt.at_most(self.turn_of[first].time, self.turn_of[second].time))
            else:
                self.script.require(smt.at_most(_position(second), _position(first)))

    def moment(self, phrase: str, queue: int | None = None) -> Moment:
        self._moments += 1
        return Moment(self.script.integer(phrase), self._moments, queue)

    @staticmethod
    def earlier(first: Moment, second: Moment) -> smt.Bool:
        if first == second or (first.queue is not None and first.queue == second.queue):
            return first.number < second.number
        if first.number < second.number:
            return smt.at_most(first.time, second.time)
        return smt.negate(smt.at_most(second.time, first.time))

    def precedes(self, first: Unit, second: Unit) -> smt.Bool:
        return self.placed_before(first, self.turn_of[second])

    def placed_before(self, unit: Unit, moment: Moment) -> smt.Bool:
        return smt.all_of([smt.positive(unit.placed), self.earlier(self.turn_of[unit], moment)])

    def lifted(self, taint: Taint) -> smt.Bool:
        return self.switches.get(taint, taint in self.batch.start.lifted)

    def finally_in(self, measure: Measure, topology: Topology, domain: int) -> smt.Int:
        """Returns the measure's sum in a domain once all pods are placed."""
        key = (measure, topology, domain)
        if key not in self._terms:
            terms = [
                smt.times(weight, self.on_node[pod_class][node])
                for pod_class, weight in self._weighing(measure).items()
                for node in topology.members[domain]
                if node in self.on_node[pod_class]
            ]
            self._terms[key] = self._sum(f"{measure.name} at the end", terms, *key)
        return self._terms[key]

    def so_far_in(self, moment: Moment, measure: Measure, topology: Topology, domain: int) -> smt.Int:
        key = (moment, measure, topology, domain)
        if key not in self._terms:
            terms = [
                smt.choose(smt.all_of([self.earlier(self.turn_of[unit], moment), inside]), weight)
                for pod_class, weight in self._weighing(measure).items()
                for unit in self.units_of[pod_class]
                if (inside := self._domains_of(unit, topology).get(domain))
            ]
            self._terms[key] = self._sum(f"{measure.name} at the {moment.time[1:-1]}", terms, *key[1:])
        return self._terms[key]

    def _sum(
        self, phrase: str, terms: list[smt.Int], measure: Measure, topology: Topology, domain: int
    ) -> smt.Int:
        tick()
        there = self.batch.start.tally(measure, topology).counts.item(domain)
        return self.script.named(f"{phrase} in {topology.names[domain]}", smt.total([there, *terms]))

    def _weighing(self, measure: Measure) -> dict[int, int]:
        if measure not in self._weights:
            self._weights[measure] = self.batch.weights(measure)
        return self._weights[measure]

    def _domains_of(self, unit: Unit, topology: Topology) -> dict[int, smt.Bool]:
        if (unit, topology) not in self._inside:
            nodes: dict[int, list[smt.Bool]] = defaultdict(list)
            for node, count in unit.on.items():
                nodes[topology.domain_of[node]].append(smt.positive(count))
            self._inside[unit, topology] = {
                domain: self.script.statement(f"{unit.name} in {topology.names[domain]}", smt.any_of(terms))
                for domain, terms in nodes.items()
                if domain >= 0
            }
        return self._inside[unit, topology]


def _position(unit: Unit) -> smt.Int:
    return smt.total(smt.times(place, count) for place, count in enumerate(unit.on.values(), 1))


def _lifting(taint: Taint) -> str:
    return f"lift {taint.spelling} from {'the rule ' if taint.origin == 'rule' else ''}{taint.target}"
