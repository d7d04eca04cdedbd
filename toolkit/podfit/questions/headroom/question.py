"""The entry point of `headroom`, and its answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.aside import aside_blocks, helpful
from podfit.asking.backlog import Backlog, backlog_of
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.replicas import Replicas
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.needs import MAX_PODS_PER_CLAIM
from podfit.model.caveats import Caveat, arranged
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, verb
from podfit.questions.headroom.chart import MOST_DRAWN, replicas_chart, scene_of
from podfit.questions.headroom.copies import (
    FEW_PODS,
    MANY_PODS,
    Copies,
    Filled,
    improve_enough,
    is_enough,
    on_empty_nodes,
)
from podfit.questions.headroom.units import UnitSearch
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried
from podfit.solve.core.scores import weighed
from podfit.solve.deciding import decide
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.explain.groups import waits_for_its_group
from podfit.views.explain.obstacles import Obstacles, needs_sentence, obstacles_of, why_not
from podfit.views.explain.proof import proof_sentence
from podfit.views.explain.queues import lacks_quota, missed_by_kueue
from podfit.views.explain.stranded import AFTER_PLACING, why_left
from podfit.views.explain.way_out import way_out
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import map_picture, map_title, reasons_frame
from podfit.views.nodes.pools import pool_of, zone_of
from podfit.views.nodes.scene import Scene
from podfit.workloads.lookup import PodChoice, select_pods

_FEW_OTHERS = 200


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Headroom(Answer):
    count: int
    """Replicas that fit on top of those that the workload has or lacks now."""
    upper_bound: int
    optimal: bool
    """Whether `count` is proved the most."""
    nodes: pl.DataFrame
    """`node`, `zone`, `pool`, `replicas`: one way to place them.

    A replica of several pods counts where its first pod goes, and a further column has each node's `pods`.
    """
    limit: str
    """What stops the next replica."""
    reasons: pl.DataFrame
    """Why the next replica cannot go to each node."""
    set_aside: list[str]
    """The pending pods that had no place already."""
    _cluster: Cluster
    _workload: str
    _aside: tuple[Block, ...]
    _scene: Callable[[], Scene]

    @cached_property
    def cluster(self) -> Cluster:
        """The cluster with the replicas added."""
        return Replicas(snapshot_of(self._cluster), self._workload).added_to(self._cluster, self.count)

    def _blocks(self) -> Sequence[Block]:
        snapshot = snapshot_of(self._cluster)
        blocks = [*([Text(self.limit, "What stops the next.")] if self.limit else []), *self._aside]
        if snapshot.nodes and self.count <= MOST_DRAWN:
            blocks.append(map_picture(map_title(Scene(snapshot)), self._scene))
        if self.count:
            draw = partial(replicas_chart, snapshot, self.nodes)
            blocks += [Table("Room by node", self.nodes), Picture("Room by node", draw)]
        if commands := Replicas(snapshot, self._workload).commands(self.count):
            blocks.append(Commands("To use all of the room", commands))
        return blocks


def headroom(
    cluster: Cluster, workload: str, *, pods: PodChoice | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Headroom:
    """Find the most replicas that can be added to a workload, or the most copies of a pod, and what stops the next.

    Pending pods that can be placed keep a place, and `pods` narrows those. No running pod moves or is preempted.

    >>> import podfit as pf
    >>> answer = pf.headroom(pf.example("gpu-cluster"), "ml/loader")
    >>> answer.count, answer.optimal
    (40, True)
    """
    snapshot = snapshot_of(cluster)
    with answering(cluster, timeout):
        replicas, waiting = Replicas(snapshot, workload), select_pods(snapshot, pods)
        waiting, added = with_whole_groups(snapshot, list(dict.fromkeys([*waiting, *replicas.waiting])))
        with time_share(Share.MAIN):
            grown, samples = replicas.grown(1) if replicas.unit_size > 1 else replicas.samples()
            backlog = backlog_of(snapshot, waiting)
            is_grouped = any(pod.groups for pod in samples)
            room = (UnitSearch if is_grouped else _HeadroomSearch)(replicas, backlog, grown, samples)
            with attempt():
                room.search(is_patient=timeout > DEFAULT_TIMEOUT)
        limit, reasons = _explained(room)
        missed: tuple[Caveat, ...] = ()
        with suppress(OutOfTimeError):
            missed = missed_by_kueue(room.best.state, waiting) if room.best.total else ()
    own = room.grown.derive(Filters).caveats(room.samples[-1:]) if replicas.workload else []
    notes = replicas.notes(room.samples[-1], room.best.total)
    answer = Headroom(
        question=call_text("headroom", workload, pods=pods),
        caveats=arranged([*caveats_for(snapshot, waiting), *own, *missed, *notes]),
        count=room.best.total,
        upper_bound=room.bound,
        optimal=room.best.total == room.bound,
        nodes=_nodes_frame(
            snapshot,
            room.best.copies,
            room.pods if isinstance(room, UnitSearch) and replicas.unit_size > 1 else None,
        ),
        limit=limit,
        reasons=reasons,
        set_aside=[pod.name for pod in backlog.pods],
        _cluster=cluster,
        _workload=workload,
        _scene=partial(scene_of, room.best, room.next_pods),
        _sentence=f"{_sentence(replicas, room, len(backlog.plan.placed))} {added}".rstrip(),
        _aside=tuple(aside_blocks(backlog)),
    )
    return headlined(
        answer, cluster, timeout, pods=pods, moving=[*waiting, *room.samples[-1:]], aside=backlog
    )


def _nodes_frame(snapshot: Snapshot, replicas: Ints, pods: Ints | None) -> pl.DataFrame:
    counts = zip(
        snapshot.nodes, replicas.tolist(), (replicas if pods is None else pods).tolist(), strict=True
    )
    rows = [(node.name, zone_of(node) or None, pool_of(node), n, used) for node, n, used in counts if used]
    frame = frame_of(
        sorted(rows, key=lambda row: -row[3]), node=str, zone=str, pool=str, replicas=int, pods=int
    )
    return frame.drop("pods") if pods is None else frame


def _sentence(replicas: Replicas, room: "_HeadroomSearch | UnitSearch", others: int) -> str:
    count = room.best.total
    bound = room.bound
    unit = replicas.unit if isinstance(room, UnitSearch) else "replica"
    noun = (f"more {unit}", f"more {unit}s") if replicas.workload else ("copy", "copies")
    sentence = f"{counted(count, *noun)} of `{replicas.name}` {verb(count, 'fits', 'fit')}"
    if not count:
        one = f"further {unit}" if replicas.workload else "copy"
        sentence = f"No {one} of `{replicas.name}` {'has found a place' if bound else 'fits'}"
    elif replicas.present:
        sentence += f", for {replicas.present + count:,} in all"
    if others:
        sentence += f", while {counted(others, 'pending pod')} {verb(others, 'keeps', 'keep')} a place"
    most = f"No more than {bound:,} {verb(bound, 'fits', 'fit')}. A longer timeout may close the gap."
    proof = proof_sentence("the most", is_proved=count >= bound, bound=most, is_timed_out=False)
    return f"{sentence}. {proof}" if count or bound else f"{sentence}."


class _HeadroomSearch:
    """An anytime search: `best` and `bound` hold whenever it stops."""

    def __init__(self, replicas: Replicas, backlog: Backlog, grown: Snapshot, samples: list[Pod]) -> None:
        self._replicas, self._backlog, self.grown, self.samples = replicas, backlog, grown, samples
        if len(self.samples) < 2:
            raise InputError(f"podfit can make no further replicas of {replicas.name}: too many are pending.")
        start = State(self.grown)
        self.best = Filled(start, np.zeros(len(self.grown.nodes), dtype=np.int64))
        self.bound = on_empty_nodes(start, self.samples[-1])
        self._next: Pod | None = None
        self.allowed, self.refusal, self._is_patient = self.bound, "", False

    def search(self, *, is_patient: bool) -> None:
        self._is_patient = is_patient
        start, plan = self.best.state, carried(self._backlog.plan, self.grown)
        self._keep(start, plan, [], self.samples)
        copies = Copies(start, plan, self._optional(self.grown, self.samples), self.samples)
        self.bound = min(self.bound, copies.bound)
        if set(self.samples[-1].claims) & set(self.samples[-2].claims):
            self.bound = min(self.bound, MAX_PODS_PER_CLAIM)
        self.allowed, self.refusal = self._replicas.allowed(self.grown, self.samples, self.bound)
        self.bound = min(self.bound, self.allowed)
        if copies.can_stand_in and self.bound:
            self._fill(copies, 0)
        if self.best.total < self.bound:
            copies.tighten()
            self.bound = min(self.bound, copies.bound)
        # A search with a pod for each replica is far slower, so with very many pods it comes later.
        for level in range(1, 4 if self._size <= MANY_PODS else 7) if copies.can_stand_in else ():
            is_quick = level < 3 and len(plan.placed) <= _FEW_OTHERS
            if not self._is_done or (is_quick and self.best.total < self.bound):
                self._fill(copies, level)
        if not self._is_done:
            self._search_each(copies.plan)

    @property
    def _size(self) -> int:
        return len(self._backlog.plan.placed) + self.bound

    @property
    def _is_done(self) -> bool:
        return is_enough(self.best.total, self.bound, self._size, is_patient=self._is_patient)

    def _fill(self, copies: Copies, level: int) -> None:
        try:
            copies.fill(self.bound, level)
        finally:
            self.best, self._next = copies.best, self.samples[-1]

    def _optional(self, snapshot: Snapshot, new: Sequence[Pod]) -> list[Pod]:
        return helpful(snapshot, self._backlog.pods, [*self._backlog.plan.placed, *new])

    def _search_each(self, others: Plan) -> None:
        """Searches with a pod for each replica. It makes one more than the bound, to explain why that one fails."""
        snapshot, made = self._replicas.grown(min(self.bound + 1, self._replicas.most))
        start, plan, new = State(snapshot), carried(self._backlog.plan, snapshot), made[: self.bound]
        kept, optional, is_new = plan.placed, self._optional(snapshot, new), set(new).__contains__
        problem = Problem(start, [*kept, *optional, *new], tag=lambda pod: (pod in kept, is_new(pod)))
        search = Search(problem, [weighed(problem, kept.__contains__), weighed(problem, is_new)])
        search.offer(plan)
        try:
            search.offer(pack(problem, search.scores, after=carried(others, snapshot, problem.class_of)))
            improve_enough(search, is_patient=self._is_patient)
        finally:
            self.bound = min(self.bound, search.bounds[1]) if len(new) == self.bound else self.bound
            placed = list(filter(is_new, search.best.placed))
            if is_in_order := _classes_of(problem, placed) == _classes_of(problem, new[: len(placed)]):
                self._keep(start, search.best, placed, made)
        if not is_in_order:
            rounds = None if self._size <= FEW_PODS or self._is_patient else 2
            self._search_in_order(start, [*kept], optional, made, rounds)

    def _search_in_order(
        self,
        start: State,
        kept: Sequence[Pod],
        optional: Sequence[Pod],
        made: Sequence[Pod],
        rounds: int | None,
    ) -> None:
        """Searches for replicas that differ, which come in order. A prefix that later ones cannot help is a bound."""
        low, high = self.best.total, self.bound
        while low < high:
            middle = (low + high + 1) // 2
            helpers = [*optional, *made[middle : self.bound]]
            verdict = decide(start, [*kept, *made[:middle]], optional=helpers, rounds=rounds).verdict
            low, high = (middle, high) if verdict == "feasible" else (low, middle - 1)
            self.bound = high if verdict == "infeasible" else self.bound
        for count in range(high, self.best.total, -1):
            verdict, plan = decide(start, [*kept, *made[:count]], optional=optional, rounds=rounds)
            if plan:
                self._keep(start, plan, made[:count], made)
                return
            self.bound -= verdict == "infeasible" and count == self.bound

    def _keep(self, start: State, plan: Plan, placed: Sequence[Pod], made: Sequence[Pod]) -> None:
        if len(placed) > self.best.total or self._next is None:
            nodes = [node.index for pod in placed if (node := plan.placed[pod].node)]
            counts = np.bincount(np.array(nodes, dtype=np.int64), minlength=len(start.snapshot.nodes))
            self.best = Filled(start.after(plan.steps), counts)
            self._next = next((pod for pod in made if pod not in plan.placed), None)

    @property
    def next_pods(self) -> Sequence[Pod]:
        return [self._next] if self._next else []


def _explained(room: _HeadroomSearch | UnitSearch) -> tuple[str, pl.DataFrame]:
    """Says what stops the next replica."""
    state, sentences = room.best.state, []
    if room.refusal and room.best.total == room.allowed:
        sentences.append(f"The API server would refuse it: {room.refusal}.")
    with suppress(OutOfTimeError):
        for pod in room.next_pods[:1]:
            if cause := lacks_quota(pod, state):
                sentences.append(f"Kueue would not admit it: {cause}.")
                return " ".join(sentences), reasons_frame({pod: obstacles_of(pod, state)})
            if waits_for_its_group(pod, state):
                reasons: dict[Pod, Obstacles] = {}
                sentences.append(why_left(room.next_pods, state, reasons, several=True))
                return " ".join(sentences), reasons_frame(reasons)
            found = obstacles_of(pod, state)
            if free := [node.name for node, obstacles in found.items() if not obstacles]:
                sentences.append(f"There would be room for it on `{free[0]}`.")
            else:
                is_crowded = room.best.total or state.steps
                sentences += [
                    needs_sentence(pod, state, several=False),
                    AFTER_PLACING if is_crowded else "",
                    why_not(found),
                    "" if sentences else way_out(pod, state, found, several=False),
                ]
            return " ".join(filter(None, sentences)), reasons_frame({pod: found})
    return " ".join(sentences), reasons_frame({})


def _classes_of(problem: Problem, pods: Sequence[Pod]) -> list[int]:
    return sorted(problem.class_of[pod] for pod in pods)
