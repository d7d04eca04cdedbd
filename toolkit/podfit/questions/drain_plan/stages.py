"""The steps of a drain plan. A stage is the cluster between two waves, and a drain is the cluster during one."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podfit.edits.binding import bound
from podfit.edits.displace import movable
from podfit.edits.draining import drained
from podfit.edits.restarts import Restart, restarts
from podfit.edits.runbook import without_mark
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.rules.census import Mask
from podfit.solve.core.problem import Plan
from podfit.solve.displacement.oracle import Displacement, needing_places, place_again
from podfit.solve.displacement.stand_ins import StandIns
from podfit.workloads.budgets import eviction_refusal
from podfit.workloads.resolve import resolve

Nodes = frozenset[int]
"""Nodes by their indexes, which are the same at every stage."""


class Cost(NamedTuple):
    """Plans are compared by these, in this order."""

    unplanned: int
    waves: int
    restarts: int
    moved_twice: int


@dataclass(frozen=True, eq=False)
class Drain:
    """The nodes are cordoned, and their pods are evicted with the rest of each group that restarts."""

    before: Snapshot
    nodes: Nodes

    @cached_property
    def members(self) -> list[Node]:
        return [self.before.nodes[node] for node in sorted(self.nodes)]

    @cached_property
    def evicted(self) -> list[Pod]:
        return movable(self.before, self.members)

    @cached_property
    def leaving(self) -> list[Pod]:
        """The pods whose successors need a place."""
        return needing_places(self.before, self.evicted)

    @cached_property
    def restarts(self) -> list[Restart]:
        return restarts(self.before, self.evicted)

    @cached_property
    def after(self) -> Snapshot:
        tick()
        return resolve(drained(self.before, self.members), self.before)

    @property
    def back(self) -> list[api.Node]:
        """The nodes as they come back: without the mark, and cordoned only if they were before."""
        return [without_mark(node.source) for node in self.members]

    @cached_property
    def others(self) -> Mask:
        """The nodes that may take the pods. A pod that tolerates the cordon must still leave."""
        return ~np.isin(np.arange(len(self.before.nodes)), list(self.nodes))

    @cached_property
    def refused(self) -> list[Pod]:
        """The pods that no budget ever lets go. A restart may have brought one to these nodes."""
        refusals = ((pod, eviction_refusal(self.before, pod)) for pod in self.evicted)
        return [pod for pod, refusal in refusals if refusal and refusal.kind != "spent"]

    def placed(self, rounds: int | None, hint: Mapping[str, str] | None = None) -> Displacement:
        """Decides whether all the successors have a place. A member that only restarts tries its own node first."""
        out = {node.name for node in self.members}
        hint = {**{pod.name: pod.node or "" for pod in self.leaving}, **(hint or {})}
        hint = {pod: node for pod, node in hint.items() if node not in out}
        return place_again(self.after, self.leaving, hint=hint, rounds=rounds, nodes=self.others)


@dataclass(frozen=True, eq=False)
class Wave:
    drain: Drain
    plan: Plan


@dataclass(frozen=True, eq=False)
class Stage:
    start: Snapshot
    due: Nodes
    """The nodes that are still to be serviced."""
    waves: tuple[Wave, ...] = ()

    def then(self, drain: Drain, plan: Plan) -> "Stage":
        return Stage(self.start, self.due - drain.nodes, (*self.waves, Wave(drain, plan)))

    @cached_property
    def store(self) -> Store:
        if not self.waves:
            return self.start.store
        last = self.waves[-1]
        return bound(last.drain.after, last.plan.steps).put(last.drain.back)

    @cached_property
    def snapshot(self) -> Snapshot:
        tick()
        return resolve(self.store, self.waves[-1].drain.after) if self.waves else self.start

    @cached_property
    def moves(self) -> Counter[str]:
        """How often each pod has moved. A member that restarts on its own node has not."""
        return Counter(
            pod.name
            for wave in self.waves
            for pod, node, _ in wave.plan.steps
            if node and (old := wave.drain.before.pods.get(pod.name)) and old.node not in (None, node.name)
        )

    @cached_property
    def cost(self) -> Cost:
        restarted = sum(len(wave.drain.restarts) for wave in self.waves)
        return Cost(len(self.due), len(self.waves), restarted, sum(n > 1 for n in self.moves.values()))


def pods_on(snapshot: Snapshot, nodes: Iterable[int]) -> Sequence[Pod]:
    return movable(snapshot, (snapshot.nodes[node] for node in sorted(nodes)))


def stand_ins_for(snapshot: Snapshot, nodes: Collection[int]) -> StandIns:
    """Returns the stand-ins of all the pods that draining these nodes would move."""
    return StandIns.evicting(snapshot, pods_on(snapshot, nodes))
