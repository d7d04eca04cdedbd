"""Nominations in the exact encoding. One holds until its pod is placed, or has a turn and fits nowhere."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod
from podfit.model.taints import Taint
from podfit.rules import smt
from podfit.rules.encoding import Turn, Unit
from podfit.rules.filters import nominees_ahead
from podfit.solve.exact.turns import AtMoment, WithNominees
from podfit.solve.exact.variables import Moment, Variables


class Loss(NamedTuple):
    happens: str
    moment: Moment
    lacks_devices: dict[int, str]
    """A variable for each node. Each is free until a model gets it wrong, and `correct` then constrains it."""


class Nominations:
    def __init__(self, variables: Variables) -> None:
        self._variables, self._problem, self._script = variables, variables.problem, variables.script
        nominees = {pod for pods in variables.batch.start.nominees.values() for pod in pods}
        self._units = {unit.pods[0]: unit for unit in variables.units if unit.pods[0] in nominees}
        self.losses = {
            pod: Loss(
                self._script.boolean(f"{pod.name} loses its nomination"),
                variables.moment(f"failed turn of {pod.name}"),
                {},
            )
            for pod in self._units
        }
        for pod, unit in self._units.items():
            self._allow_loss(pod, unit)
        for unit, moment in variables.turn_of.items():
            for index in variables.batch.start.nominees.keys() & unit.on.keys():
                passes = self._second_pass(unit.pods[0], self._problem.snapshot.nodes[index], moment)
                self._script.require(smt.implies(smt.positive(unit.on[index]), passes))

    def _allow_loss(self, pod: Pod, unit: Unit) -> None:
        loss, filters = self.losses[pod], self._problem.filters
        self._script.require(self._variables.earlier(loss.moment, self._variables.turn_of[unit]))
        turn = AtMoment(self._variables, pod, loss.moment)
        # A problem may keep a pod off nodes where it fits: those count here all the same.
        is_confined = self._problem.nodes is not None or bool(pod.groups)
        for node in self._problem.snapshot.nodes:
            tick()
            if is_confined or node.index in unit.on:
                fits = smt.all_of([self._passes(turn, node), self._second_pass(pod, node, loss.moment)])
                if fits is not False and filters.allocates(pod):
                    lacks = self._script.boolean(f"{pod.name} finds no devices on {node.name}")
                    loss.lacks_devices[node.index] = lacks
                    fits = smt.all_of([fits, smt.negate(lacks)])
                self._script.require(smt.implies(loss.happens, smt.negate(fits)))

    def _passes(self, turn: Turn, node: Node) -> smt.Bool:
        filters = self._problem.filters
        return smt.all_of(r.formula(turn, node) for r in filters.concerning(turn.pod) if not r.allocates)

    def _second_pass(self, pod: Pod, node: Node, moment: Moment) -> smt.Bool:
        ahead = {
            other: self._holds(other, moment) for other in nominees_ahead(pod, node, self._problem.start)
        }
        return not ahead or self._passes(WithNominees(self._variables, pod, moment, node, ahead), node)

    def _holds(self, nominee: Pod, moment: Moment) -> smt.Bool:
        if nominee not in self._units:
            return True
        loss = self.losses[nominee]
        is_lost = smt.all_of([loss.happens, self._variables.earlier(loss.moment, moment)])
        return smt.negate(smt.any_of([is_lost, self._variables.placed_before(self._units[nominee], moment)]))

    def correct(
        self,
        pod: Pod,
        node: Node,
        counts: Iterable[tuple[Unit, smt.Int]],
        taints: Iterable[Taint],
        value: Callable[[smt.Int], int],
    ) -> None:
        """Learns that the pod finds devices on the node whenever these counts and taints are as in this model."""
        loss = self.losses[pod]
        terms = [smt.choose(self._variables.placed_before(unit, loss.moment), n) for unit, n in counts]
        terms += [smt.choose(self._variables.lifted(taint), 1) for taint in taints]
        same = smt.all_of(smt.equal(term, value(term)) for term in terms)
        self._script.require(smt.implies(same, smt.negate(loss.lacks_devices[node.index])))
