"""The entry point of `headroom`, and its answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.aside import aside_blocks
from podfit.asking.backlog import backlog_of
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.replicas import Replicas
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.caveats import Caveat, arranged
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, verb
from podfit.questions.headroom.chart import MOST_DRAWN, replicas_chart, scene_of
from podfit.questions.headroom.singles import ReplicaSearch
from podfit.questions.headroom.units import UnitSearch
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.solve.core.effort import Share, attempt, time_share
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
            room = (UnitSearch if is_grouped else ReplicaSearch)(replicas, backlog, grown, samples)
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


def _sentence(replicas: Replicas, room: ReplicaSearch | UnitSearch, others: int) -> str:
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


def _explained(room: ReplicaSearch | UnitSearch) -> tuple[str, pl.DataFrame]:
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
                sentences.append(why_left(room.next_pods, state, reasons, several=True).paragraph)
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
