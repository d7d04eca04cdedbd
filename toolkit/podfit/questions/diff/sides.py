"""The two sides of a comparison: each a cluster, and where its pending pods go."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.questions.check import Check
from podfit.questions.diff.fewest_moves import fewest_moves_plan
from podfit.questions.place import Placement
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import PickNames, step_by_names
from podfit.views.answer import Answer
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

    def locations(self) -> dict[str, Location]:
        """Returns where the running pods are, and then the placed ones in their order."""
        given: dict[str, list[PickNames]] = defaultdict(list)
        for row in self.devices.iter_rows(named=True):
            given[row["pod"]].append((row["claim"], row["request"], "{driver}/{pool}/{device}".format(**row)))
        running = (pod for pod in self.snapshot.pods.values() if pod.name not in self.evicted)
        placed = self.placements.select("pod", "node").iter_rows()
        return {pod.name: Location(pod.node) for pod in running if pod.node and pod.holds_room} | {
            pod: Location(node, tuple(given[pod])) for pod, node in placed
        }

    def plan(self) -> Plan:
        locations = self.locations()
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
    fields = vars(answer)
    if not fields.keys() >= {"placements", "devices", "unplaced", "_cluster"}:
        raise InputError(
            f"The answer to {answer.question} has no placement to compare. "
            "Give a cluster, or an answer of check, place or simulate."
        )
    placements = fields["placements"]
    is_solved = isinstance(answer, Check | Placement)
    is_proved = (
        fields.get("optimal") or fields.get("finished") or len(placements) == fields.get("upper_bound")
    )
    return Side(
        cluster=fields["_cluster"],
        asked=frozenset([*placements["pod"], *fields["unplaced"]]),
        placements=placements,
        devices=fields["devices"],
        caveats=answer.caveats,
        is_proved=bool(is_proved),
        is_free=is_solved,
        by_count=fields.get("_by_count", True),
        evicted=frozenset(fields.get("preempted", ())),
    )


def with_fewest_moves(side: Side, earlier: Mapping[str, Location]) -> tuple[Side, bool]:
    """Returns the side with its ties broken as `earlier` broke them, and whether the time sufficed for that."""
    snapshot, locations = side.snapshot, side.locations()
    free = side.asked if side.by_count else frozenset(side.placements["pod"])
    homes = {name: location for name, location in earlier.items() if name in free}
    if not side.is_free or homes.items() <= locations.items():
        return side, True
    best, steps = side.plan(), {snapshot.pods[name]: side.step(name, home) for name, home in homes.items()}
    plan = fewest_moves_plan(State(snapshot), [p for p in snapshot.waiting if p.name in free], best, steps)
    if plan is not None and plan is not best:
        side = replace(side, placements=placements_frame(plan.steps), devices=picks_frame(plan.steps))
    return side, plan is not None
