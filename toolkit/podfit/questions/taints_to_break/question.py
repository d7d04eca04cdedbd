"""The entry point of `taints_to_break`, and its answer."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.aside import aside_blocks
from podfit.asking.backlog import backlog_of
from podfit.asking.eviction_times import among_running
from podfit.asking.hazards import short_stays
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.edits.restarts import restarts, restarts_in_words
from podfit.edits.succession import refusal, successor_doubts
from podfit.model.caveats import Caveat, Weight, arranged
from podfit.model.clock import DEFAULT_TIMEOUT, paced
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed, quoted, verb
from podfit.questions.taints_to_break.losses import DEFAULT_TAINT, Losses
from podfit.questions.taints_to_break.search import Findings, LossSearch
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.displacement.oracle import Displacement, has_successor, place_most
from podfit.solve.displacement.stand_ins import StandIns
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table
from podfit.views.explain.proof import proof_sentence, undecided
from podfit.views.explain.stranded import Stranded, explain_stranded, workloads_in_words
from podfit.views.frames.cluster import taint_rows
from podfit.views.frames.moves import moves_frame, moves_pictures
from podfit.workloads.lookup import NodeChoice, PodChoice

_MOST = 10**9
_ALL_PLACED = "every evicted pod can be placed again"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Breaking(Answer):
    verdict: Verdict
    """Whether the cluster can be broken: feasible if `lost` strands a pod, infeasible if no loss asked about can."""
    lost: list[str]
    """The nodes, zones or devices whose loss strands a pod."""
    taints: pl.DataFrame
    """The taints that cause the loss: one for each node, or one rule for each device."""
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
    _stranded: Stranded
    _words: tuple[Block, ...]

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

    >>> import podfit as pf
    >>> answer = pf.taints_to_break(pf.example("packed"))
    >>> answer.verdict, answer.lost, answer.survives
    ('feasible', ['medium-4'], 0)
    """
    snapshot = snapshot_of(cluster)
    with answering(cluster, timeout, edits=True):
        limit = _MOST if up_to is None else whole_number(up_to, "up_to", _MOST)
        losses = Losses(snapshot, by, candidates, taint)
        most, search = min(limit, len(losses.targets)), Findings()
        named: Sequence[Pod] = ()
        caveats, counting = list(caveats_for(snapshot, [])), None
        with time_share(Share.MAIN):
            backlog = backlog_of(snapshot, snapshot.pending)
            with attempt():
                evicted = losses.find_evictions()
                named = among_running(snapshot, evicted, pods)
                stand_ins = StandIns.evicting(snapshot, evicted)
                caveats += [*stand_ins.caveats(), *_caveats(snapshot, losses, named)]
                counting = dict.fromkeys(pod for pod in named if pod in stand_ins.of)
                search = LossSearch(stand_ins, losses.targets, counting, losses.after)
                search.search(most)
        after, added = losses.edited(cluster, search.chosen) if search.chosen else (cluster, [])
        displacement = search.displacement or Displacement("feasible", snapshot)
        if search.chosen and not search.refused:
            displacement = _fullest(displacement)
        explained = [] if search.refused else displacement.required
        stranded = explain_stranded(State(displacement.after), explained, displacement.plan, kept=set(added))
    verdict: Verdict = "feasible" if search.chosen else "infeasible" if search.survives >= most else "unknown"
    if counting and search.survives and (placed := list(backlog.plan.placed)):
        caveats.append(_pending_caveat(placed))
    options = {"by": by if by != "node" else None, "taint": taint if taint != DEFAULT_TAINT else None}
    answer = Breaking(
        question=call_text("taints_to_break", **options, up_to=up_to, candidates=candidates, pods=pods),
        caveats=arranged(caveats),
        verdict=verdict,
        lost=[target.name for target in search.chosen],
        taints=taint_rows(snapshot_of(after), added),
        optimal=verdict == "infeasible" or len(search.chosen) == search.survives + 1,
        survives=search.survives,
        moves=moves_frame(snapshot, displacement.plan, displacement.stranded),
        unplaced=[pod.name for pod in displacement.stranded],
        set_aside=[pod.name for pod in backlog.pods],
        cluster=after,
        commands=after.changes[len(cluster.changes) :].commands,
        _cluster=cluster,
        _sentence=_broken(snapshot, losses, search, displacement)
        if search.chosen
        else _unbroken(losses, search, most, counting),
        _stranded=stranded,
        _words=tuple(aside_blocks(backlog)),
    )
    return headlined(
        answer,
        cluster,
        timeout,
        pods=pods,
        nodes=candidates,
        moving=[*named, *snapshot.pending],
        aside=backlog,
        all_fit=verdict == "infeasible",
    )


def _fullest(found: Displacement) -> Displacement:
    """Strands the fewest pods, lowest priorities first. The proof stopped as soon as one pod had no place."""
    with time_share(Share.ATTEMPT):
        plan = place_most(found.after, found.required, rounds=2 if len(found.required) < 300 else 1).plan
    return found._replace(plan=plan) if len(plan.placed) >= len(found.plan.placed) else found


def _things(losses: Losses, count: int) -> str:
    if losses.by in ("node", "zone", "device"):
        return counted(count, losses.by)
    return f"{counted(count, 'group')} of nodes by `{losses.by}`"


def _any(losses: Losses, count: int) -> str:
    return f"Any {_things(losses, count)} can be lost".replace("Any 1 ", "Any one ", 1)


def _broken(snapshot: Snapshot, losses: Losses, search: Findings, displacement: Displacement) -> str:
    count, names = len(search.chosen), quoted(target.name for target in search.chosen)
    sentence = (
        f"Losing {_things(losses, count)} ({names}) evicts {counted(len(displacement.required), 'pod')} that cannot"
        f"{' all' * (len(displacement.required) > 1)} be placed again."
    )
    if refused := search.refused:
        sentence = (
            f"Losing {_things(losses, count)} ({names}) evicts {workloads_in_words(refused)} that would not be "
            f"replaced: {refusal(snapshot, refused[0])}."
        )
    if words := restarts_in_words(restarts(snapshot, (pod for each in search.chosen for pod in each.evicts))):
        sentence += f" It {words}."
    bound = _survived(losses, search)
    if count > search.survives + 1:
        bound = proof_sentence("the fewest", is_proved=False, bound=bound)
    return f"{sentence} {bound}".rstrip()


def _survived(losses: Losses, search: Findings) -> str:
    return f"{_any(losses, search.survives)}." * bool(search.survives)


def _unbroken(losses: Losses, search: Findings, most: int, counting: Collection[Pod] | None) -> str:
    if not losses.targets:
        which = "device in a ResourceSlice" if losses.by == "device" else "node"
        return f"There is no {which} to lose."
    if counting is not None and not counting:
        return f"No loss strands a pod: the taint `{losses.taint.spelling}` evicts none that counts."
    if search.survives >= len(losses.targets) > 1:
        return f"Any of the {_things(losses, search.survives)}, or all, can be lost: {_ALL_PLACED}."
    if search.survives >= most:
        return f"{_any(losses, most)}: {_ALL_PLACED}."
    return undecided("a loss that strands a pod", bound=_survived(losses, search))


def _pending_caveat(placed: Sequence[Pod]) -> Caveat:
    return Caveat(
        "pending-not-counted",
        f"The room that {workloads_in_words(placed, 'pending pod')} would take counts as free. "
        "To count it, ask about `cluster.bind(place(cluster))`.",
    )


def _caveats(snapshot: Snapshot, losses: Losses, named: Sequence[Pod]) -> Iterator[Caveat]:
    running = [pod for pod in named if pod.state == "running"]
    if ownerless := [pod for pod in running if not pod.owners]:
        yield Caveat(
            "ownerless-pods",
            f"{workloads_in_words(ownerless)} {verb(len(ownerless), 'has', 'have')} no controller. "
            "An evicted one is "
            "gone for good, needs no new place, and is not counted.",
            Weight.DISRUPTION,
        )
    if returning := [
        p
        for p in paced(running)
        if has_successor(p) and any(not each.effect for each in losses.tolerations(p))
    ]:
        yield Caveat(
            "toleration-without-effect",
            f"{workloads_in_words(returning)} may be evicted and then given what is tainted again, through a "
            "toleration with no effect. That counts as placed here.",
            Weight.DISRUPTION,
        )
    if found := restarts(snapshot, running):
        yield Caveat(
            "group-restarts",
            f"Some losses restart a whole group, such as {found[0].group.title}. That counts as surviving if all "
            "its pods can be placed again.",
            Weight.DISRUPTION,
        )
    yield from successor_doubts(snapshot, paced(filter(has_successor, running)))
    yield from short_stays(snapshot, filter(has_successor, running))
    if losses.by not in ("node", "device"):
        inside = {node for target in losses.targets for node in target.nodes}
        if outside := [f"`{node.name}`" for node in snapshot.nodes if node not in inside]:
            yield Caveat("untried-nodes", f"No loss that was tried includes {listed(outside, most=3)}.")
