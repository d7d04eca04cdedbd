"""The entry point of `drain_plan`, and its answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from podfit.asking.arguments import call_text
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import ChosenNodes, whole_number
from podfit.edits.growing import MOST_NODES
from podfit.model.caveats import arranged
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.questions.drain_plan import spares, wording
from podfit.questions.drain_plan.chart import spares_chart, wave_scene, waves_chart
from podfit.questions.drain_plan.edited import after_plan
from podfit.questions.drain_plan.regrouping import gentler, regroup
from podfit.questions.drain_plan.search import Planner
from podfit.questions.drain_plan.simulating import Outcome, outcomes
from podfit.questions.drain_plan.stages import Nodes, Wave, pods_on
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.core.problem import Plan
from podfit.views.answer import Alert, Answer
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.moves import moves_frame
from podfit.views.frames.placements import map_picture, map_title, picks_frame, scene_pictures
from podfit.views.nodes.scene import Scene
from podfit.workloads.lookup import NodeChoice


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DrainPlan(Answer):
    verdict: Verdict
    wave_count: int
    lower_bound: int
    """No plan services the nodes of `waves` in fewer."""
    optimal: bool
    """Whether it is proved that no plan services more nodes, or as many in fewer waves."""
    waves: pl.DataFrame
    """`wave` from 1, `node`, the `pods` that it loses, and the `rounds` that budgets force on its wave."""
    blocked: pl.DataFrame
    """`node`, `cause`, `reason`, `remedy`, for each node that is in no wave."""
    moves: pl.DataFrame
    """`wave`, `pod`, `from_node`, `node`, `order`, `workload`. Moves off the spare nodes follow the last wave."""
    devices: pl.DataFrame
    restarts: pl.DataFrame
    """`wave`, `group`, `pods`, `gpus`."""
    moved_twice: list[str]
    at_risk: pl.DataFrame
    """`wave`, `pod`, for each pod that the simulated kube-scheduler strands."""
    spares: pl.DataFrame
    """`spare_nodes`, `waves`, `blocked`, `estimated`: this plan, and then those with more spare nodes."""
    cluster: Cluster
    """The cluster after the last wave."""
    commands: list[str]
    _cluster: Cluster
    _start: Snapshot
    _plans: tuple[tuple[Nodes, Plan], ...]
    """The waves without their snapshots, which are large."""
    _opening: tuple[Block, ...]
    _words: tuple[Block, ...]

    def _blocks(self) -> Sequence[Block]:
        blocks = [
            *self._opening,
            *[Table("Blocked nodes", self.blocked)] * bool(len(self.blocked)),
            *self._words,
        ]
        by_wave = self.waves.group_by("wave", maintain_order=True).agg(
            pl.len().alias("nodes"), pl.col("pods").sum(), pl.col("rounds").first(), names=pl.col("node")
        )
        blocks += [Table("Waves", by_wave)] * bool(self.wave_count)
        blocks += self._pictures()
        if len(self.spares) > 1:
            blocks.append(Picture("What spare nodes would save", partial(spares_chart, self.spares.rows())))
        tables = {"Groups that restart": self.restarts, "Moves": self.moves.drop("order", "workload")}
        blocks += [Table(title, frame) for title, frame in tables.items() if len(frame)]
        if self.commands:
            blocks += [Commands("The runbook", tuple(self.commands)), Text(wording.HOW_TO_RUN)]
        return blocks

    def _pictures(self) -> list[Picture]:
        """Returns the map of the first wave, with those of the others and the timeline on request."""
        notes = {node: f"wave {wave}" for wave, node in self.waves.select("wave", "node").iter_rows()}
        notes |= dict.fromkeys(self.blocked["node"], "blocked")
        cluster = Scene(snapshot_of(self._cluster), notes=notes)
        timeline = Picture("Timeline", partial(waves_chart, self.waves, self.blocked))
        if not self._plans:
            return scene_pictures(cluster, timeline) or [timeline]
        notes = (
            dict.fromkeys(self._start.node_by_name.keys() - cluster.snapshot.node_by_name.keys(), "spare")
            | notes
        )
        title = map_title(cluster)
        first, *later = (
            map_picture(f"{title} in wave {n}", partial(wave_scene, self._start, self._plans[:n], notes))
            for n in range(1, len(self._plans) + 1)
        )
        return [replace(first, on_request=(*later, timeline))]


def drain_plan(
    cluster: Cluster,
    nodes: NodeChoice | None = None,
    surge: int = 0,
    max_nodes: int | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
) -> DrainPlan:
    """Find the fewest waves in which these nodes, or all, can be drained and serviced with a place for every pod.

    `surge` is a number of spare nodes that are there for as long as the plan runs, and `max_nodes` is the most nodes
    in one wave. Among equals it prefers the fewest restarts of groups, and then the fewest pods moved twice.

    >>> import podfit as pf
    >>> answer = pf.drain_plan(pf.example("packed"), ["small-1", "small-2"], max_nodes=1)
    >>> answer.verdict, answer.wave_count, answer.optimal
    ('feasible', 2, True)
    """
    snapshot = snapshot_of(cluster)
    chosen = ChosenNodes(snapshot, [node.name for node in snapshot.nodes] if nodes is None else nodes).nodes
    surge = whole_number(surge, "surge", MOST_NODES)
    if max_nodes is not None and not (max_nodes := whole_number(max_nodes, "max_nodes", 10**9)):
        raise InputError("max_nodes must be at least 1.")
    with answering(cluster, timeout, edits=True):
        pinned = wording.pinned(snapshot, chosen)
        free = [node for node in chosen if node.name not in pinned]
        setting = spares.setting_for(snapshot, free, surge)
        with time_share(Share.MAIN):
            planner = Planner(setting.start, setting.due, max_nodes)
        release, simulated = spares.release(planner.best, setting.spares), list[Outcome]()
        with attempt(Share.MAIN):
            for outcome in outcomes(planner.best.waves):
                simulated.append(outcome)
        if any(outcome.stranded for outcome in simulated) and regroup(planner):
            release = spares.release(planner.best, setting.spares)
            simulated = [Outcome([]) for _ in planner.best.waves]
        waves = planner.best.waves
        needs_release = bool(setting.spares and waves)
        with time_share(Share.ATTEMPT):
            slower = gentler(planner) if any(outcome.stranded for outcome in simulated) else None
        with time_share(Share.ATTEMPT):
            savings = spares.savings(snapshot, free, surge, max_nodes, planner)
        blocked = sorted([*pinned.values(), *wording.without_room(planner, savings)])
    after, keeps_spares = after_plan(cluster, setting, planner.best, release), needs_release and not release
    causes, every_wave = {each.cause for each in blocked}, [*waves, *filter(None, [release])]
    caveats = [*wording.caveats(setting.start, waves, simulated), *wording.unfinished(snapshot)]
    codes = {caveat.code for caveat in caveats}
    answer = DrainPlan(
        question=call_text("drain_plan", nodes=nodes, surge=surge or None, max_nodes=max_nodes),
        caveats=arranged(caveats),
        alert=_alert(waves, simulated, codes, keeps_spares),
        verdict="infeasible" if causes - {"no place found"} else "unknown" if causes else "feasible",
        wave_count=len(waves),
        lower_bound=planner.lower_bound,
        optimal=planner.is_optimal,
        waves=_waves_frame(waves),
        blocked=frame_of(blocked, node=str, cause=str, reason=str, remedy=str),
        moves=_by_wave([moves_frame(setting.start, Plan()), *map(_moves, every_wave)]),
        devices=_by_wave([picks_frame([]), *(picks_frame(wave.plan.steps) for wave in every_wave)]),
        restarts=_restarts_frame(every_wave),
        moved_twice=sorted(name for name, count in planner.best.moves.items() if count > 1),
        at_risk=frame_of(
            ((n, pod.name) for n, each in enumerate(simulated, 1) for pod in each.stranded), wave=int, pod=str
        ),
        spares=frame_of(savings, spare_nodes=int, waves=int, blocked=int, estimated=bool).with_columns(
            pl.col("blocked") + len(pinned)
        ),
        cluster=after,
        commands=after.changes[len(cluster.changes) :].commands,
        _cluster=cluster,
        _start=setting.start,
        _plans=tuple((wave.drain.nodes, wave.plan) for wave in waves),
        _sentence=wording.sentence(
            planner,
            len(chosen),
            blocked,
            setting,
            list(wording.remarks(waves, simulated, slower, codes, keeps_spares)),
        ),
        _opening=(wording.causes(blocked),) if blocked else (),
        _words=tuple(wording.outline(planner, simulated, slower, setting)),
    )
    moving = [
        *pods_on(snapshot, (node.index for node in chosen)),
        *(p for w in waves for p in w.drain.leaving),
    ]
    return headlined(answer, cluster, timeout, moving=moving)


def _alert(
    waves: Sequence[Wave], simulated: Sequence[Outcome], codes: set[str], keeps_spares: bool
) -> Alert | None:
    if keeps_spares or any(outcome.stranded for outcome in simulated):
        return "disruptive"
    alerts = (alert for code, (_, alert) in wording.HARMS.items() if code in codes)
    return next(alerts, None) or ("incomplete" if len(simulated) < len(waves) else None)


def _moves(wave: Wave) -> pl.DataFrame:
    """Lists a wave's moves. A new replica that starts with its group is left out, since it was on no node."""
    before = wave.drain.before
    return moves_frame(before, Plan(tuple(step for step in wave.plan.steps if step.pod.name in before.pods)))


def _by_wave(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Joins the waves' frames. The first is empty, and gives the columns to a plan with no wave."""
    return pl.concat(
        frame.select(pl.lit(n, pl.Int64).alias("wave"), pl.all()) for n, frame in enumerate(frames)
    )


def _waves_frame(waves: Sequence[Wave]) -> pl.DataFrame:
    rows = []
    for number, wave in enumerate(waves, 1):
        pods, rounds = Counter(pod.node for pod in wave.drain.leaving), wording.rounds_of(wave.drain)[0]
        rows += [(number, node.name, pods[node.name], rounds) for node in wave.drain.members]
    return frame_of(rows, wave=int, node=str, pods=int, rounds=int)


def _restarts_frame(waves: Sequence[Wave]) -> pl.DataFrame:
    rows = (
        (number, each.group.title, len(each.pods), each.gpus)
        for number, wave in enumerate(waves, 1)
        for each in wave.drain.restarts
    )
    return frame_of(rows, wave=int, group=str, pods=int, gpus=int)
