"""The pods that one search places, as the rules see them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from podfit.model.clock import paced
from podfit.model.snapshot import Pod
from podfit.model.taints import Taint
from podfit.rules.census import Ints, Label, Measure
from podfit.rules.state import State


@dataclass(frozen=True, eq=False)
class Batch:
    """The pods to place, in equivalence classes: no rule can tell two pods of one class apart."""

    classes: Sequence[Sequence[Pod]]
    start: State
    """With every switchable taint lifted."""
    switchable: frozenset[Taint]
    most: Ints
    """For each class and node, a number of pods that no placement exceeds."""

    @property
    def pods(self) -> list[Pod]:
        """One pod of each class."""
        return [pod_class[0] for pod_class in self.classes]

    def weights(self, measure: Measure) -> dict[int, int]:
        """Returns the weight of one pod of each class, where it is not zero."""
        labelled = sorted(index for label in measure.labels for index in self._by_label.get(label, ()))
        among = labelled if measure.labels else range(len(self.classes))
        return {index: weight for index in paced(among) if (weight := measure.weigh(self.classes[index][0]))}

    @cached_property
    def _by_label(self) -> dict[Label, list[int]]:
        found = defaultdict(list)
        for index, pod in enumerate(self.pods):
            for label in pod.profile.labels.items():
                found[label].append(index)
        return found
