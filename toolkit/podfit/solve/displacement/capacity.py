"""What each node could take of the evicted pods, whichever other nodes go. It errs only towards yes."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from podfit.model.snapshot import Pod
from podfit.rules.census import Census, Ints
from podfit.rules.state import State
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Problem
from podfit.solve.displacement.stand_ins import StandIns


class Capacity:
    """Pods are numbered as in `pods`. Pods of one kind are alike to every rule, and not just to these limits."""

    def __init__(self, stand_ins: StandIns) -> None:
        self.stand_ins, self.nodes = stand_ins, stand_ins.before.nodes
        snapshot, loose = stand_ins.loosened()
        census = stand_ins.emptied.derive(Census)
        tags: dict[Pod, Hashable] = {}
        for pod, each in loose.items():
            profile = stand_ins.successors[pod].profile
            tags[each] = profile.spread, profile.affinity, profile.anti_affinity, census.seen_as(profile)
        self.problem = Problem(State(snapshot), loose.values(), tag=tags.__getitem__)
        self.limits, self.most = self.problem.limits, self.problem.most
        self.pods = list(loose)
        """As they were before."""
        self.pod_class: Ints = np.array(
            [self.problem.class_of[pod] for pod in loose.values()], dtype=np.int64
        )
        homes = (stand_ins.before.node_by_name.get(pod.node or "") for pod in self.pods)
        self.home: Ints = np.array([node.index if node else -1 for node in homes], dtype=np.int64)
        """-1 for a pod that is pending already."""
        self.rows = [np.array(sorted(rows), dtype=np.int64) for rows in self.limits.rows_of]
        """The rows of `rooms` in which each kind takes anything."""
        self._needs: dict[int, Ints] = {}

    @cached_property
    def number(self) -> dict[Pod, int]:
        return {pod: number for number, pod in enumerate(self.pods)}

    @cached_property
    def hosted(self) -> list[list[int]]:
        """The pods on each node, and last those on none."""
        hosted: list[list[int]] = [[] for _ in range(len(self.nodes) + 1)]
        for number, home in enumerate(self.home.tolist()):
            hosted[home].append(number)
        return hosted

    @cached_property
    def examples(self) -> list[Pod]:
        """One successor of each kind, with all of its rules."""
        firsts = np.unique(self.pod_class, return_index=True)[1]
        return [self.stand_ins.successors[self.pods[number]] for number in firsts.tolist()]

    @cached_property
    def bulk(self) -> Floats:
        """By kind: the shares of the largest rooms that one pod takes, added up."""
        rooms = self.limits
        units = np.zeros(rooms.demand.shape[1])
        np.maximum.at(units, rooms.limit_at.ravel(), rooms.unit.ravel())
        return np.asarray(rooms.demand @ units)

    def need(self, pod_class: int) -> Ints:
        """By the kind's rows and by node. It has one column where all nodes agree."""
        if pod_class not in self._needs:
            need = self.limits.demand[pod_class][self.limits.limit_at[self.rows[pod_class]]]
            self._needs[pod_class] = need[:, :1].copy() if (need == need[:, :1]).all() else need
        return self._needs[pod_class]

    def load(self, pod_class: int, node: int) -> Ints:
        """By row."""
        return np.asarray(self.limits.demand[pod_class][self.limits.limit_at[:, node]])
