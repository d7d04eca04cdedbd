"""The views of the cluster from which the rules write their formulas."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, cast

from podfit.model.snapshot import Node, Pod
from podfit.model.taints import Taint
from podfit.rules import smt
from podfit.rules.census import Measure, Topology
from podfit.rules.encoding import Remembered
from podfit.solve.exact.variables import Moment, Variables


class AtTheEnd:
    """A turn that counts every placed pod, this one too."""

    def __init__(self, variables: Variables, pod: Pod) -> None:
        self.pod, self.batch, self.script = pod, variables.batch, variables.script
        self._variables = variables
        self._remembered: dict[Hashable, Any] = {}

    def count(self, measure: Measure, topology: Topology, domain: int) -> smt.Int:
        return self._variables.finally_in(measure, topology, domain)

    def lifted(self, taint: Taint) -> smt.Bool:
        return self._variables.lifted(taint)

    def once(self, key: Hashable, build: Callable[[], Remembered]) -> Remembered:
        if key not in self._remembered:
            self._remembered[key] = build()
        return cast("Remembered", self._remembered[key])


class ComingLast(AtTheEnd):
    """A turn that counts every other placed pod. It is right for the domains that the pod itself is in."""

    def count(self, measure: Measure, topology: Topology, domain: int) -> smt.Int:
        return smt.total([super().count(measure, topology, domain), -measure.weigh(self.pod)])


class AtMoment(AtTheEnd):
    def __init__(self, variables: Variables, pod: Pod, moment: Moment) -> None:
        super().__init__(variables, pod)
        self._moment = moment

    def count(self, measure: Measure, topology: Topology, domain: int) -> smt.Int:
        return self._variables.so_far_in(self._moment, measure, topology, domain)


class WithNominees(AtMoment):
    """A turn that also counts each of the node's `nominees`, for as long as its term holds."""

    def __init__(
        self, variables: Variables, pod: Pod, moment: Moment, node: Node, nominees: Mapping[Pod, smt.Bool]
    ) -> None:
        super().__init__(variables, pod, moment)
        self._node, self._nominees = node, nominees

    def count(self, measure: Measure, topology: Topology, domain: int) -> smt.Int:
        terms = [super().count(measure, topology, domain)]
        if topology.domain_of[self._node.index] == domain:
            terms += [smt.choose(holds, measure.weigh_nominee(pod)) for pod, holds in self._nominees.items()]
        return smt.total(terms)
