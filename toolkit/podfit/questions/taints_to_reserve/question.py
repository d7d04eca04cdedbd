"""The entry point of `taints_to_reserve`, and its answer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.aside import aside_blocks, helpful
from podfit.asking.backlog import Backlog, backlog_of
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.inventory import inventory
from podfit.edits import kubectl
from podfit.model.caveats import Caveat, arranged
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, seconds_left
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.questions.taints_to_reserve import wording
from podfit.questions.taints_to_reserve.devices import DeviceSpace
from podfit.questions.taints_to_reserve.edit_space import Found, ReservingSpace, Unbuilt
from podfit.questions.taints_to_reserve.nodes import NodeSpace
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.questions.taints_to_reserve.rollout import may_stall
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import namesakes
from podfit.solve.optimize.driver import Optimizer
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table
from podfit.views.frames.cluster import taint_rows
from podfit.views.frames.placements import picks_frame, placement_blocks, placements_frame
from podfit.workloads.lookup import PodChoice, select_pods

By = Literal["node", "device"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reserved(Answer):
    verdict: Verdict
    """Infeasible where no reservation lets all the pods fit."""
    taints: pl.DataFrame
    """The taints to add: one for each node, or one DeviceTaintRule for each device."""
    reserved: list[str]
    """The nodes, or the devices as `driver/pool/name`."""
    optimal: bool
    """Whether it is proved that no fewer will do."""
    lower_bound: int | None
    """No fewer will do. It is None where the verdict is infeasible."""
    tolerations: list[dict[str, Any]]
    """The tolerations to add to the workload's pods or, for devices, to each request of its claims."""
    affinity: dict[str, Any] | None
    """The workload's required node affinity from now on. Devices have none."""
    placements: pl.DataFrame
    """The places of the workload and the other pending pods, on `cluster`."""
    devices: pl.DataFrame
    remaining: list[str]
    """Other running pods that stay on what is reserved, but for those of DaemonSets and kubelets."""
    moved: list[str]
    """The pods that `evict` sends away, and those that restart with them or with the workload."""
    set_aside: list[str]
    """The pending pods that had no place already."""
    cluster: Cluster
    """The cluster with the reservation, if one was found."""
    _cluster: Cluster
    _words: tuple[Block, ...]

    def _blocks(self) -> Sequence[Block]:
        if self.verdict != "feasible":
            return self._words
        commands = tuple(self.cluster.changes[len(self._cluster.changes) :].commands)
        pictures = placement_blocks(snapshot_of(self.cluster), self.placements, self.devices)
        return [
            *self._words,
            Table("Taints to add", self.taints),
            Commands("To reserve", commands),
            *pictures,
        ]


def taints_to_reserve(
    cluster: Cluster,
    workload: str,
    *,
    by: By = "node",
    taint: str | None = None,
    evict: bool = False,
    pods: PodChoice | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Reserved:
    """Find the fewest nodes or devices to taint, so that the workload fits on those and other pending pods on the rest.

    `taint` is a NoSchedule taint with a new key. Other running pods stay, unless `evict` has those with a controller
    leave the reserved nodes and fit on the rest too. To reserve nodes the workload needs a node affinity, which
    replaces its own running pods. To reserve devices, they keep theirs. `pods` narrows the other pending pods.

    >>> import podfit as pf
    >>> answer = pf.taints_to_reserve(pf.example("gpu-cluster"), "serving/inference")
    >>> answer.reserved, answer.optimal
    (['l4-a1', 'l4-b1'], True)
    """
    snapshot = snapshot_of(cluster)
    if by not in get_args(By):
        raise InputError(f"by must be 'node' or 'device', not {by!r}.{suggestion(str(by), get_args(By))}")
    if not isinstance(evict, bool) or (evict and by == "device"):
        raise InputError(f"evict must be False, or True where nodes are reserved, not {evict!r}.")
    with answering(cluster, timeout):
        reservation = Reservation(cluster, workload, taint)
        chosen, _ = with_whole_groups(snapshot, select_pods(snapshot, pods))
        with time_share(Share.MAIN):
            backlog = _backlog(snapshot, chosen, reservation.pods)
            space: ReservingSpace[Any] | None = None
            with attempt():
                space = (
                    NodeSpace(reservation, backlog, evicts=evict)
                    if by == "node"
                    else DeviceSpace(reservation, backlog)
                )
            space = space or Unbuilt(reservation, backlog, cluster)
            search: Optimizer[Any, Found] = Optimizer(space)
            with suppress(OutOfTimeError):
                search.solve(space.rounds())
            found = search.result or Found(cluster, Plan(), [])
            is_timed_out = not seconds_left()
            stalls = False
            if isinstance(space, NodeSpace) and search.best:
                found, stalls = _without_stalling(space, search.best, found)
        if not search.result:
            words, caveats = list(wording.hindrances(space, by, is_proved=search.is_proved)), []
        elif isinstance(space, NodeSpace):
            words = list(wording.node_consequences(space, found))
            caveats = list(wording.node_caveats(space, found, may_stall=stalls))
        elif isinstance(space, DeviceSpace):
            words = list(wording.device_consequences(space, found))
            caveats = list(wording.device_caveats(space, found))
    after, required = snapshot_of(found.cluster), kubectl.plain(reservation.affinity(reservation.template))
    held = dict.fromkeys(pod.held_by for pod in space.own if pod.held_by and search.result)
    answer = Reserved(
        question=call_text(
            "taints_to_reserve",
            workload,
            by=None if by == "node" else by,
            taint=taint,
            evict=evict or None,
            pods=pods,
        ),
        caveats=arranged(
            [
                *caveats_for(after, namesakes(after, [*chosen, *space.own])),
                *caveats,
                *(
                    Caveat("held-pods", f"Room is reserved for pods that are held, because {why}.")
                    for why in held
                ),
            ]
        ),
        verdict=search.verdict,
        taints=taint_rows(after, _taints(after, reservation.entry.key)),
        reserved=found.reserved,
        optimal=search.verdict == "feasible" and search.is_proved,
        lower_bound=None if search.verdict == "infeasible" else search.bound,
        tolerations=[{"operator": "Equal", **kubectl.plain(reservation.toleration)}],
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        if by == "node"
        else None,
        placements=placements_frame(found.plan.steps),
        devices=picks_frame(found.plan.steps),
        remaining=[pod.name for pod in space.remaining(found)],
        moved=[pod.name for pod in found.moved],
        set_aside=[pod.name for pod in backlog.pods],
        cluster=found.cluster,
        _cluster=cluster,
        _sentence=wording.sentence(space, search, found, by, is_timed_out=is_timed_out),
        _words=(*words, *aside_blocks(backlog)),
    )
    moving = [*chosen, *reservation.pods, *space.own, *found.moved]
    return headlined(answer, cluster, timeout, pods=pods, moving=moving, aside=backlog)


def _without_stalling(space: NodeSpace, nodes: frozenset[int], found: Found) -> tuple[Found, bool]:
    """Returns the reservation, moved off the workload's nodes if its rollout may stall there, and whether it may."""

    def stalls(each: Found) -> bool:
        workload, old = space.reservation.workload, space.reservation.pods
        return may_stall(workload, old, set(each.reserved), snapshot_of(each.cluster), each.plan)

    if not stalls(found):
        return found, False
    with attempt():
        if other := space.away_from_home(nodes):
            return other, stalls(other)
    return found, True


def _taints(snapshot: Snapshot, key: str) -> list[Taint]:
    lists = [*(node.taints for node in snapshot.nodes), *(d.taints for d in inventory(snapshot).devices)]
    return list(dict.fromkeys(taint for taints in lists for taint in taints if taint.key == key))


def _backlog(snapshot: Snapshot, chosen: Sequence[Pod], own: Sequence[Pod]) -> Backlog:
    """Returns the other pods' backlog. The workload pushes none aside, but may be what one of them waits for."""
    mine = set(own)
    others = [pod for pod in chosen if pod not in mine]
    backlog, waiting = backlog_of(snapshot, others), namesakes(snapshot, own)
    if backlog.pods and (any(pod.groups for pod in waiting) or helpful(snapshot, waiting, backlog.pods)):
        whole = backlog_of(snapshot, [*others, *waiting])
        if len(left := [pod for pod in whole.pods if pod not in mine]) < len(backlog.pods):
            plan = Plan(tuple(step for step in whole.plan.steps if step.pod not in mine))
            return Backlog(left, plan, whole.is_proved, whole.is_timed_out and bool(left))
    return backlog
