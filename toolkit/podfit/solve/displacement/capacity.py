"""An upper bound on the evicted pods that each node can take, whichever other nodes go."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere, Rule
from podfit.rules.state import State
from podfit.solve.core.problem import Problem
from podfit.solve.displacement.stand_ins import StandIns


class Capacity:
    """Pods are numbered as in `pods`. No rule can tell two pods of one class apart, even if it is relaxed here.

    A group that restarts frees room on nodes that stay. So its members hold no room here, and need a place whichever
    nodes go. Without `restarts` they stay put like other pods, which guides a heuristic better but bounds nothing.
    The pods in `moving` are treated like those members, for a question in which they may have moved before.
    The constraints that the `changes` could loosen are left out.
    """

    def __init__(
        self,
        stand_ins: StandIns,
        *,
        restarts: bool = True,
        moving: Collection[Pod] = (),
        changes: Elsewhere = Elsewhere.ANYTHING,
    ) -> None:
        self.stand_ins, self.nodes = stand_ins, stand_ins.before.nodes
        gone = dict.fromkeys([*(stand_ins.restartable if restarts else ()), *moving])
        state, loose = stand_ins.relaxed(gone, lambda _: changes)
        class_of = stand_ins.emptied.derive(Filters).class_of
        tags = {each: class_of(stand_ins.successors[pod]) for pod, each in loose.items()}
        self.problem = Problem(state, loose.values(), tag=tags.__getitem__)
        self.limits, self.most = self.problem.limits, self.problem.most
        self.bulk = self.limits.bulk
        self.pods = list(loose)
        """The pods as they were before the edit."""
        self.pod_class: Ints = np.array(
            [self.problem.class_of[pod] for pod in loose.values()], dtype=np.int64
        )
        floating = set(_able_to_stay(stand_ins, {pod: loose[pod] for pod in gone if pod in loose}, state))
        homes = (
            None if pod in floating else stand_ins.before.node_by_name.get(pod.node or "")
            for pod in self.pods
        )
        self.home: Ints = np.array([node.index if node else -1 for node in homes], dtype=np.int64)
        """The node of each pod, or -1 for a pod that needs a place whichever nodes go."""
        self.rows = [np.array(sorted(rows), dtype=np.int64) for rows in self.limits.rows_of]
        """The rows of `limits` in which each class takes anything."""
        self._needs: dict[int, Ints] = {}

    @cached_property
    def number(self) -> dict[Pod, int]:
        return {pod: number for number, pod in enumerate(self.pods)}

    def by_node(self, homes: Ints) -> list[list[int]]:
        """Returns the pods on each node, and last those on none."""
        hosted: list[list[int]] = [[] for _ in range(len(self.nodes) + 1)]
        for number, home in enumerate(homes.tolist()):
            hosted[home].append(number)
        return hosted

    @cached_property
    def examples(self) -> list[Pod]:
        """One successor of each class, with all of its rules."""
        firsts = np.unique(self.pod_class, return_index=True)[1]
        return [self.stand_ins.successors[self.pods[number]] for number in firsts.tolist()]

    @cached_property
    def distant_rules(self) -> dict[int, list[Rule]]:
        """The rules that read other nodes, which the capacity leaves out, for each class that has any."""
        filters = self.stand_ins.emptied.derive(Filters)
        found = ([r for r in filters.concerning(pod) if r.counts_elsewhere(pod)] for pod in self.examples)
        return {pod_class: rules for pod_class, rules in enumerate(found) if rules}

    def need(self, pod_class: int) -> Ints:
        """Returns one pod's demand in each of its `rows` on each node, or in one column if all nodes agree."""
        if pod_class not in self._needs:
            need = self.limits.demand[pod_class][self.limits.limit_at[self.rows[pod_class]]]
            self._needs[pod_class] = need[:, :1].copy() if (need == need[:, :1]).all() else need
        return self._needs[pod_class]

    def load(self, pod_class: int, node: int) -> Ints:
        """Returns one pod's demand in every row of this node."""
        return np.asarray(self.limits.demand[pod_class][self.limits.limit_at[:, node]])


def _able_to_stay(stand_ins: StandIns, members: Mapping[Pod, Pod], start: State) -> Iterator[Pod]:
    """Yields the members for which staying put counts as a place. One on a cordoned node, for one, has none."""
    state = start.after()
    for pod, stand_in in members.items():
        tick()
        if step := stand_ins.in_place(pod, stand_in, state):
            state.take(step)
            yield pod
