"""TaintToleration: the fewest PreferNoSchedule taints that the pod does not tolerate."""

import numpy as np

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import tolerated
from podfit.rules.census import Ints, Topology
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import MAX_NODE_SCORE, FeasibleNodes, Scorer, Scoring, scaled


class TaintTolerationScore(Scorer):
    name, column = "TaintToleration", "taints"

    def __init__(self, snapshot: Snapshot, scoring: Scoring) -> None:
        super().__init__(snapshot, scoring)
        self._soft = [[t for t in node.taints if t.effect == "PreferNoSchedule"] for node in snapshot.nodes]
        self._classes = Topology(tuple(taint.spelling for taint in taints) for taints in self._soft)

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints:
        return MAX_NODE_SCORE - scaled(self._untolerated(pod.profile.spec.tolerations)[feasible.nodes])

    @cached_method
    def _untolerated(self, tolerations: tuple[api.Toleration, ...]) -> Ints:
        counts = [
            sum(not tolerated(tolerations, taint) for taint in self._soft[members[0]])
            for members in self._classes.members
        ]
        return np.array(counts, dtype=np.int64)[self._classes.domains]
