"""The two sides of a comparison: each a cluster, and where its pending pods go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.check import Check
from podfit.questions.diff.steady import steady_plan
from podfit.questions.place import Placement
from podfit.rules.state import State, Step
from podfit.solve.core.effort import Share, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import step_by_names
from podfit.solve.deciding import best_placement
from podfit.views.answer import Answer
from podfit.views.frames.placements import picks_frame, placements_frame

_MANY_PODS = 500


class Seat(NamedTuple):
    node: str
    devices: tuple[tuple[str, str, str], ...] = ()
    """Each as its claim, its request and its id."""


@dataclass(frozen=True)
class Side:
    cluster: Cluster
    asked: frozenset[str]
    """The waiting pods that were to be placed."""
    placements: pl.DataFrame
    devices: pl.DataFrame
    caveats: tuple[str, ...]
    is_proved: bool
    """Whether it is known that no placement does better."""
    is_free: bool = True
    """Whether another placement that is as good would do. A prediction's would not."""
    by_count: bool = True
    """Whether pods of one priority are worth the same."""
    evicted: frozenset[str] = frozenset()

    @property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.cluster)

    def seats(self) -> dict[str, Seat]:
        """Of the running pods, and then of the placed ones in their order."""
        given: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for row in self.devices.iter_rows(named=True):
            given[row["pod"]].append((row["claim"], row["request"], "{driver}/{pool}/{device}".format(**row)))
        running = (pod for pod in self.snapshot.pods.values() if pod.name not in self.evicted)
        placed = self.placements.select("pod", "node").iter_rows()
        return {pod.name: Seat(pod.node) for pod in running if pod.node and pod.holds_room} | {
            pod: Seat(node, tuple(given[pod])) for pod, node in placed
        }


def cluster_in(subject: Cluster | Answer) -> Cluster | None:
    """The cluster to be solved: the subject itself, or the one with an answer's fix."""
    found = getattr(subject, "cluster", subject)
    return found if isinstance(found, Cluster) else None


def solved_side(cluster: Cluster, pods: Sequence[Pod], caveats: tuple[str, ...]) -> Side:
    """It takes at most a third of the time that is left."""
    with time_share(Share.ASIDE):
        best = best_placement(State(snapshot_of(cluster)), pods, rounds=None if len(pods) < _MANY_PODS else 1)
    steps = best.plan.steps
    asked = frozenset(pod.name for pod in pods)
    return Side(cluster, asked, placements_frame(steps), picks_frame(steps), caveats, best.optimal)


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


def steadied(side: Side, earlier: Mapping[str, Seat]) -> tuple[Side, bool]:
    """With its ties broken as `earlier` broke them, and whether the time sufficed for that."""
    snapshot, seats = side.snapshot, side.seats()
    placed = side.placements["pod"].to_list()
    free = side.asked if side.by_count else frozenset(placed)
    homes = {name: seat for name, seat in earlier.items() if name in free}
    if not side.is_free or all(seats.get(name) == seat for name, seat in homes.items()):
        return side, True
    best = Plan(tuple(_step(snapshot, name, seats[name]) for name in placed))
    steps = {snapshot.pods[name]: _step(snapshot, name, seat) for name, seat in homes.items()}
    pods = [pod for pod in snapshot.waiting if pod.name in free]
    plan, is_finished = steady_plan(State(snapshot), pods, best, steps)
    if plan is not best:
        side = replace(side, placements=placements_frame(plan.steps), devices=picks_frame(plan.steps))
    return side, is_finished


def _step(snapshot: Snapshot, name: str, seat: Seat) -> Step:
    """Without what this snapshot no longer has."""
    return step_by_names(snapshot, snapshot.pods[name], snapshot.node_by_name.get(seat.node), seat.devices)
