"""The cluster after some nodes are removed and their pods are placed again, as terms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.rules import smt
from podfit.rules.census import Measure, Topology


class Removal(NamedTuple):
    script: smt.Script
    pods: Sequence[Pod]
    """One successor from each equivalence class."""
    removed: Sequence[smt.Int]
    """For each node, 1 if it is removed and 0 if it stays."""
    placed: Sequence[Mapping[int, smt.Int]]
    """For each class, how many of its pods go to each node."""

    def arrivals(self, classes: Iterable[int], nodes: Sequence[int]) -> smt.Int:
        """Counts the pods of these classes that go to these nodes."""
        return smt.total(self.placed[pod_class].get(node, 0) for pod_class in classes for node in nodes)

    def staying(self, measure: Measure, nodes: Sequence[int]) -> smt.Int:
        """Sums the measure over the pods that run on those of the nodes that stay."""
        counts = [(node, count) for node in nodes if (count := measure.resident.item(node))]
        return smt.total(term for node, n in counts for term in (n, smt.times(-n, self.removed[node])))

    def totals(self, measure: Measure, topology: Topology) -> list[smt.Int]:
        """Counts the measure's pods in each domain, both those that stay and those that arrive."""
        tick()
        classes = [pod_class for pod_class, pod in enumerate(self.pods) if measure.weigh(pod)]
        totals = (smt.total([self.staying(measure, m), self.arrivals(classes, m)]) for m in topology.members)
        return [self.script.named(measure.name, total) for total in totals]

    def only_within(self, classes: Iterable[int], topology: Topology) -> smt.Bool:
        """States that no pod of these classes goes to a node outside the topology's domains."""
        return smt.at_most(self.arrivals(classes, np.flatnonzero(~topology.covers).tolist()), 0)
