"""The entry point of `taints_to_break`, and its answer."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from podfit.asking.arguments import call_text, caveats_for, searching
from podfit.asking.aside import aside_blocks
from podfit.asking.backlog import backlog_of
from podfit.asking.hazards import short_stays
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.edits.displace import evict
from podfit.edits.succession import successor_doubts
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, seconds_left, time_limit
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.questions.taints_to_break.losses import DEFAULT_TAINT, Losses
from podfit.questions.taints_to_break.search import Breaker
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan
from podfit.solve.deciding import best_placement
from podfit.solve.displacement.oracle import Trial, returns
from podfit.solve.displacement.stand_ins import StandIns
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table
from podfit.views.explain.stranded import Stranded, explain_stranded, workloads_in_words
from podfit.views.frames.cluster import taint_rows
from podfit.views.frames.moves import moves_frame, moves_pictures
from podfit.workloads.lookup import NodeChoice, PodChoice, select_pods
from podfit.workloads.resolve import resolve

_MOST = 10**9
_ALL_PLACED = "every evicted pod can be placed again"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Breaking(Answer):
    verdict: Verdict
    """Of breaking the cluster. Feasible: `lost` strands a pod. Infeasible: proved that no loss asked about does."""
    lost: list[str]
    """The nodes, zones or devices."""
    taints: pl.DataFrame
    """One for each node, or each rule for devices."""
    optimal: bool
    """Whether it is proved that no smaller loss strands a pod."""
    survives: int
    """Any so many, or fewer, can be lost. That is proved whatever the verdict."""
    moves: pl.DataFrame
    """`pod`, `from_node`, `node`, `order`, `workload`: the evicted pods, placed as well as was found."""
    unplaced: list[str]
    set_aside: list[str]
    """The pending pods that had no place already."""
    cluster: Cluster
    """With the taints, and with the evicted pods pending."""
    commands: list[str]
    _cluster: Cluster
    _sentence: str
    _stranded: Stranded
    _words: tuple[Block, ...]

    @property
    def summary(self) -> str:
        return self._sentence

    def _badge(self) -> str:
        return {"feasible": "breaks", "infeasible": "survives"}.get(self.verdict, self.verdict)

    def _blocks(self) -> Sequence[Block]:
        before, after = snapshot_of(self._cluster), snapshot_of(self.cluster)
        if not self.lost:
            return [*self._words, *moves_pictures(before, after, self.moves)]
        return [
            *self._stranded.words(),
            *self._words,
            Table("Taints", self.taints),
            Table("Evicted pods", self.moves.select("pod", "from_node", "node")),
            *moves_pictures(before, after, self.moves),
            *self._stranded.pictures(after),
            Commands("To rehearse it: these commands evict pods", tuple(self.commands)),
        ]


def taints_to_break(
    cluster: Cluster,
    *,
    by: str = "node",
    up_to: int | None = None,
    candidates: NodeChoice | None = None,
    taint: str = DEFAULT_TAINT,
    pods: PodChoice | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Breaking:
    """Find the fewest nodes whose NoExecute `taint` evicts pods that cannot all be placed again.

    `by` loses a "zone", a "device" or all the nodes with one value of a label at a time instead. `up_to=k` asks
    only whether any k can be lost. `pods` narrows the running pods that count. The verdict is about breaking:
    "feasible" comes with a loss that strands a pod, and "infeasible" proves that the cluster survives.
    """
    snapshot = snapshot_of(cluster)
    with time_limit(timeout):
        limit = _MOST if up_to is None else whole_number(up_to, "up_to", _MOST)
        losses = Losses(snapshot, by, candidates, taint)
        named = _named(snapshot, losses.evicted, pods)
        emptied = resolve(evict(snapshot, losses.evicted), snapshot)
        stand_ins = StandIns(snapshot, emptied, list(filter(returns, losses.evicted)))
        counting = dict.fromkeys(pod for pod in named if pod in stand_ins.of)
        search, most = (
            Breaker(stand_ins, losses.targets, counting, losses.after),
            min(limit, len(losses.targets)),
        )
        with searching(timeout):
            backlog = backlog_of(snapshot, snapshot.pending)
            with suppress(OutOfTimeError):
                search.search(most)
        after, added = losses.edited(cluster, search.chosen) if search.chosen else (cluster, [])
        trial = _fullest(search.trial) if search.trial else Trial("feasible", snapshot, [], Plan())
        stranded = explain_stranded(State(trial.after), trial.required, trial.plan)
    verdict: Verdict = "feasible" if search.chosen else "infeasible" if search.survives >= most else "unknown"
    options = {"by": by if by != "node" else None, "taint": taint if taint != DEFAULT_TAINT else None}
    return Breaking(
        question=call_text("taints_to_break", **options, up_to=up_to, candidates=candidates, pods=pods),
        caveats=tuple(
            dict.fromkeys(
                [*caveats_for(snapshot, []), *stand_ins.caveats(), *_caveats(snapshot, losses, named)]
            )
        ),
        verdict=verdict,
        lost=[target.name for target in search.chosen],
        taints=taint_rows(snapshot_of(after), added),
        optimal=verdict == "infeasible" or len(search.chosen) == search.survives + 1,
        survives=search.survives,
        moves=moves_frame(snapshot, trial.plan, trial.stranded),
        unplaced=[pod.name for pod in trial.stranded],
        set_aside=[pod.name for pod in backlog.pods],
        cluster=after,
        commands=after.changes[len(cluster.changes) :].commands,
        _cluster=cluster,
        _sentence=_broken(losses, search, trial)
        if search.chosen
        else _unbroken(losses, search, most, counting),
        _stranded=stranded,
        _words=tuple(aside_blocks(backlog)),
    )


def _named(snapshot: Snapshot, evicted: Sequence[Pod], pods: PodChoice | None) -> Sequence[Pod]:
    if pods is None:
        return evicted
    waiting = {pod.name: replace(pod, state="pending") for pod in evicted}
    names = {pod.name for pod in select_pods(replace(snapshot, pods={**snapshot.pods, **waiting}), pods)}
    return [pod for pod in evicted if pod.name in names]


def _fullest(trial: Trial) -> Trial:
    """The proof stopped as soon as one pod had no place. This strands the fewest, lowest priorities first."""
    with time_limit(seconds_left() / 2):
        rounds = 2 if len(trial.required) < 300 else 1
        plan = best_placement(State(trial.after), trial.required, rounds=rounds, prefer=False).plan
    return trial._replace(plan=plan) if len(plan.placed) >= len(trial.plan.placed) else trial


def _things(losses: Losses, count: int) -> str:
    if losses.by in ("node", "zone", "device"):
        return counted(count, losses.by)
    return f"{counted(count, 'group')} of nodes by `{losses.by}`"


def _any(losses: Losses, count: int) -> str:
    return f"Any {_things(losses, count)} can be lost".replace("Any 1 ", "Any one ", 1)


def _broken(losses: Losses, search: Breaker, trial: Trial) -> str:
    count, names = len(search.chosen), listed(f"`{target.name}`" for target in search.chosen)
    sentence = (
        f"Losing {_things(losses, count)} ({names}) evicts {counted(len(trial.required), 'pod')} that cannot"
        f"{' all' * (len(trial.required) > 1)} be placed again."
    )
    if count == search.survives + 1:
        return f"{sentence} {_any(losses, search.survives)}." if search.survives else sentence
    proved = f" {_any(losses, search.survives)}." * bool(search.survives)
    return f"{sentence}{proved} The time ran out, so fewer than {count:,} may be enough."


def _unbroken(losses: Losses, search: Breaker, most: int, counting: Collection[Pod]) -> str:
    if not losses.targets:
        which = "device in a ResourceSlice" if losses.by == "device" else "node"
        return f"There is no {which} to lose."
    if not counting:
        return f"No loss strands a pod: the taint `{losses.taint.spelling}` evicts none that counts."
    if search.survives >= len(losses.targets) > 1:
        return f"Any of the {_things(losses, search.survives)}, or all, can be lost: {_ALL_PLACED}."
    if search.survives >= most:
        return f"{_any(losses, most)}: {_ALL_PLACED}."
    proved = f"{_any(losses, search.survives)}. " * bool(search.survives)
    return f"{proved}The time ran out before every loss of {_things(losses, search.survives + 1)} was tried."


def _caveats(snapshot: Snapshot, losses: Losses, named: Sequence[Pod]) -> Iterator[str]:
    running = [pod for pod in named if pod.state == "running"]
    if ownerless := [pod for pod in running if not pod.owners]:
        yield (
            f"{workloads_in_words(ownerless)} {verb(len(ownerless), 'has', 'have')} no controller. An evicted one is "
            "gone for good, needs no new place, and is not counted."
        )
    if circling := [
        p for p in running if returns(p) and any(not each.effect for each in losses.tolerations(p))
    ]:
        yield (
            f"{workloads_in_words(circling)} may be evicted and then given what is tainted again, through a "
            "toleration with no effect. That counts as placed here."
        )
    yield from successor_doubts(snapshot, filter(returns, running))
    yield from short_stays(snapshot, filter(returns, running))
    if losses.by not in ("node", "device"):
        inside = {node for target in losses.targets for node in target.nodes}
        if outside := [f"`{node.name}`" for node in snapshot.nodes if node not in inside]:
            yield f"No loss that was tried includes {listed(outside, most=3)}."
