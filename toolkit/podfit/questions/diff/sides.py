"""The two sides of a comparison: each a cluster, and where its pending pods go."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.questions.check import Check
from podfit.questions.diff.fewest_moves import fewest_moves_plan
from podfit.questions.place import Placement, counts_pods
from podfit.questions.simulate.question import Simulation
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import PickNames, step_by_names
from podfit.views.answer import Answer, clusters_of
from podfit.views.frames.placements import picks_frame, placements_frame


class Location(NamedTuple):
    node: str
    devices: tuple[PickNames, ...] = ()


@dataclass(frozen=True)
class Side:
    cluster: Cluster
    asked: frozenset[str]
    """The waiting pods that were to be placed."""
    placements: pl.DataFrame
    devices: pl.DataFrame
    caveats: tuple[Caveat, ...]
    is_proved: bool
    """Whether it is known that no placement does better."""
    is_free: bool = True
    """Whether another placement that is as good would do. For `simulate`, it would not."""
    by_count: bool = True
    """Whether pods of one priority are worth the same."""
    evicted: frozenset[str] = frozenset()

    @property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.cluster)

    @cached_property
    def locations(self) -> dict[str, Location]:
        """Where the running pods are, and then the placed ones in their order."""
        given: dict[str, list[PickNames]] = defaultdict(list)
        for row in self.devices.iter_rows(named=True):
            given[row["pod"]].append((row["claim"], row["request"], "{driver}/{pool}/{device}".format(**row)))
        running = (pod for pod in self.snapshot.pods.values() if pod.name not in self.evicted)
        placed = self.placements.select("pod", "node").iter_rows()
        return {pod.name: Location(pod.node) for pod in running if pod.node and pod.holds_room} | {
            pod: Location(node, tuple(given[pod])) for pod, node in placed
        }

    def plan(self) -> Plan:
        locations = self.locations
        return Plan(tuple(self.step(name, locations[name]) for name in self.placements["pod"]))

    def step(self, pod: str, location: Location) -> Step:
        """Returns the pod's step to the location, without the node or the devices if this side lacks them."""
        node = self.snapshot.node_by_name.get(location.node)
        return step_by_names(self.snapshot, self.snapshot.pods[pod], node, location.devices)


def cluster_in(subject: Cluster | Answer) -> Cluster | None:
    """Returns the cluster to be solved: the subject itself, or the cluster with an answer's fix."""
    found = getattr(subject, "cluster", subject)
    return found if isinstance(found, Cluster) else None


def answered_side(answer: Answer) -> Side:
    if not isinstance(answer, Answer):
        raise InputError(f"diff compares clusters or answers, not a {type(answer).__name__}.")
    if not isinstance(answer, Check | Placement | Simulation):
        raise InputError(
            f"The answer to {answer.question} has no placement to compare. "
            "Give a cluster, or an answer of check, place or simulate."
        )
    placements, (cluster,) = answer.placements, clusters_of(answer)
    asked = frozenset([*placements["pod"], *answer.unplaced])
    side = partial(Side, cluster, asked, placements, answer.devices, answer.caveats)
    if isinstance(answer, Simulation):
        return side(is_proved=answer.finished, is_free=False, evicted=frozenset(answer.preempted))
    meets_bound = len(placements) == answer.upper_bound
    if isinstance(answer, Placement):
        return side(is_proved=answer.optimal or meets_bound, by_count=counts_pods(answer))
    return side(is_proved=meets_bound)


def with_fewest_moves(side: Side, earlier: Mapping[str, Location]) -> tuple[Side, bool]:
    """Returns the side with its ties broken as `earlier` broke them, and whether the time sufficed for that."""
    snapshot, locations = side.snapshot, side.locations
    free = side.asked if side.by_count else frozenset(side.placements["pod"])
    homes = {name: location for name, location in earlier.items() if name in free}
    if not side.is_free or homes.items() <= locations.items():
        return side, True
    best, steps = side.plan(), {snapshot.pods[name]: side.step(name, home) for name, home in homes.items()}
    plan = fewest_moves_plan(State(snapshot), [p for p in snapshot.waiting if p.name in free], best, steps)
    if plan is not None and plan is not best:
        side = replace(side, placements=placements_frame(plan.steps), devices=picks_frame(plan.steps))
    return side, plan is not None
