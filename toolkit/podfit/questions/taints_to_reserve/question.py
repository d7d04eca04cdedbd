"""The entry point of `taints_to_reserve`, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import polars as pl

from podfit.asking.arguments import call_text, caveats_for, searching
from podfit.asking.aside import aside_blocks, helpful, namesakes
from podfit.asking.backlog import Backlog, backlog_of
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits import kubectl
from podfit.model.clock import DEFAULT_TIMEOUT, time_limit
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.questions.taints_to_reserve.tasks import ForDevices, ForNodes
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan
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
    """To add: one for each node, or one DeviceTaintRule for each device."""
    reserved: list[str]
    """The nodes, or the devices as `driver/pool/name`."""
    optimal: bool
    """Whether it is proved that no fewer will do."""
    lower_bound: int | None
    """None where it is infeasible."""
    tolerations: list[dict[str, Any]]
    """To add to the workload's pods or, for devices, to each request of its claims."""
    affinity: dict[str, Any] | None
    """The workload's required node affinity from now on. Devices have none."""
    placements: pl.DataFrame
    """Of the workload and the other pending pods, on `cluster`."""
    devices: pl.DataFrame
    remaining: list[str]
    """Other running pods that stay on what is reserved, but for those of DaemonSets and kubelets."""
    moved: list[str]
    """Those that `evict` sends away."""
    set_aside: list[str]
    """The pending pods that had no place already."""
    cluster: Cluster
    """With the reservation, if one was found."""
    _cluster: Cluster
    _sentence: str
    _words: tuple[Block, ...]

    @property
    def summary(self) -> str:
        return self._sentence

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
    """
    snapshot = snapshot_of(cluster)
    if by not in get_args(By):
        raise InputError(f"by must be 'node' or 'device', not {by!r}.{suggestion(str(by), get_args(By))}")
    if not isinstance(evict, bool) or (evict and by == "device"):
        raise InputError(f"evict must be False, or True where nodes are reserved, not {evict!r}.")
    with time_limit(timeout):
        reservation, chosen = Reservation(cluster, workload, taint), select_pods(snapshot, pods)
        with searching(timeout):
            backlog = _backlog(snapshot, chosen, reservation.pods)
            task = (
                ForNodes(reservation, backlog, evicts=evict)
                if by == "node"
                else ForDevices(reservation, backlog)
            )
            task.run()
        search, after = task.search, task.cluster or cluster
        is_found = search.best is not None
        verdict: Verdict = "feasible" if is_found else "infeasible" if search.is_proved else "unknown"
        words = list(task.consequences() if is_found else task.hindrances(is_proved=search.is_proved))
    steps, spec = search.plan.steps if search.plan else (), reservation.template
    required = kubectl.plain(reservation.affinity(spec))
    held = dict.fromkeys(pod.held_by for pod in task.own if pod.held_by and is_found)
    return Reserved(
        question=call_text(
            "taints_to_reserve",
            workload,
            by=None if by == "node" else by,
            taint=taint,
            evict=evict or None,
            pods=pods,
        ),
        caveats=(
            *caveats_for(snapshot_of(after), namesakes(snapshot_of(after), [*chosen, *task.own])),
            *task.caveats(),
            *(f"Room is reserved for pods that are held, because {why}." for why in held),
        ),
        verdict=verdict,
        taints=taint_rows(snapshot_of(after), task.taints()),
        reserved=task.reserved,
        optimal=is_found and search.is_proved,
        lower_bound=None if verdict == "infeasible" else search.floor,
        tolerations=[{"operator": "Equal", **kubectl.plain(reservation.toleration)}],
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        if by == "node"
        else None,
        placements=placements_frame(steps),
        devices=picks_frame(steps),
        remaining=[pod.name for pod in task.remaining()],
        moved=[pod.name for pod in task.moved],
        set_aside=[pod.name for pod in backlog.pods],
        cluster=after,
        _cluster=cluster,
        _sentence=task.sentence(),
        _words=(*words, *aside_blocks(backlog)),
    )


def _backlog(snapshot: Snapshot, chosen: Sequence[Pod], own: Sequence[Pod]) -> Backlog:
    """Of the other pods. The workload pushes none of them aside, but may be what one of them waits for."""
    mine = set(own)
    others = [pod for pod in chosen if pod not in mine]
    backlog, waiting = backlog_of(snapshot, others), namesakes(snapshot, own)
    if waiting and helpful(snapshot, waiting, backlog.pods) and backlog.pods:
        whole = backlog_of(snapshot, [*others, *waiting])
        if len(left := [pod for pod in whole.pods if pod not in mine]) < len(backlog.pods):
            return Backlog(
                left, Plan(tuple(s for s in whole.plan.steps if s.pod not in mine)), whole.is_proved
            )
    return backlog
