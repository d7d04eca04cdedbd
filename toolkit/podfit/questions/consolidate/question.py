"""The entry point of `consolidate`, and its answer."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from podfit.asking.arguments import call_text, caveats_for, searching
from podfit.asking.aside import aside_blocks
from podfit.asking.backlog import Backlog, backlog_of
from podfit.asking.hazards import short_stays
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.edits.displace import evict, movable
from podfit.edits.draining import removed
from podfit.edits.succession import successor_doubts
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, seconds_left, time_limit
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.questions.consolidate.goal import Allowance, Goal
from podfit.questions.consolidate.node_costs import Cost, costs_of, whole_unit
from podfit.questions.consolidate.search import Consolidator
from podfit.questions.consolidate.staying import LIMIT, Stay, pins, reasons_to_stay
from podfit.rules.state import State
from podfit.solve.core.problem import Plan
from podfit.solve.deciding import best_placement
from podfit.solve.displacement.oracle import Trial, returns, waiting_as
from podfit.solve.displacement.stand_ins import StandIns
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.moves import moves_frame, moves_pictures
from podfit.views.frames.placements import picks_frame
from podfit.workloads.budgets import budgets
from podfit.workloads.lookup import NodeChoice, PodChoice, select_nodes, select_pods
from podfit.workloads.resolve import resolve

_MOST_NODES = 10**9
_COUNTED = {"gpus": "GPU", "gpu": "GPU", "cpu": "CPU"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Consolidation(Answer):
    removable_nodes: list[str]
    """Sorted. They can go together, which does not say that each can go alone."""
    moves: pl.DataFrame
    """`pod`, `from_node`, `node`, `order`, `workload`."""
    devices: pl.DataFrame
    saving: float
    """The number of those nodes, or their cost."""
    upper_bound: float
    """On the saving of any consolidation."""
    optimal: bool
    kept: pl.DataFrame
    """`node`, `cause`, `reason`, for each node that stays."""
    baseline_nodes: list[str]
    """What Karpenter's method removes."""
    baseline_saving: float
    set_aside: list[str]
    """The pending pods that had no place already."""
    cluster: Cluster
    """Without the nodes, and with their pods pending."""
    commands: list[str]
    _cluster: Cluster
    _sentence: str
    _words: tuple[Block, ...]

    @property
    def summary(self) -> str:
        return self._sentence

    def _blocks(self) -> Sequence[Block]:
        blocks = list(self._words)
        if len(self.moves):
            blocks.append(Table("Moves", self.moves.select("order", "pod", "from_node", "node")))
        blocks += moves_pictures(snapshot_of(self._cluster), snapshot_of(self.cluster), self.moves)
        if len(self.kept):
            blocks.append(Table("Nodes that stay", self.kept))
        if self.commands:
            blocks += [
                Commands("To remove the nodes", tuple(self.commands)),
                *map(Text, self.cluster.changes[-1].notes),
            ]
        return blocks


@dataclass(frozen=True)
class _Saving:
    """Turns the search's whole numbers back into nodes or cost."""

    cost: Cost | None
    unit: Fraction

    def of(self, gain: int) -> float:
        amount = gain * self.unit
        return int(amount) if amount.denominator == 1 else float(amount)

    def words(self, gain: int) -> str:
        if self.cost is None:
            return counted(gain, "node")
        amount, name = self.of(gain), self.cost if isinstance(self.cost, str) else "cost"
        if name in _COUNTED and isinstance(amount, int):
            return counted(amount, _COUNTED[name])
        return f"{amount:,.8g} GiB of memory" if name == "memory" else f"{amount:,.8g} in {name}"


def consolidate(
    cluster: Cluster,
    *,
    candidates: NodeChoice | None = None,
    cost: Cost | None = None,
    max_nodes: int | None = None,
    pods: PodChoice | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Consolidation:
    """Find the most nodes, of the `candidates`, that can be removed together with all their pods placed again.

    With `cost` it saves the most instead: "gpus", a resource, a label that holds a price, or a dictionary from
    names and selectors to prices. Pods that are pending already need not fit, unless `pods` names them.
    """
    snapshot = snapshot_of(cluster)
    with time_limit(timeout):
        stays = pins(snapshot, None if candidates is None else select_nodes(snapshot, candidates))
        limit = None if max_nodes is None else whole_number(max_nodes, "max_nodes", _MOST_NODES)
        goal, saving = _goal(snapshot, stays, cost, limit)
        named = () if pods is None else select_pods(snapshot, pods)
        with searching(timeout):
            backlog = backlog_of(snapshot, list(dict.fromkeys([*named, *snapshot.pending])))
            stand_ins = _stand_ins(snapshot, goal, _awaited(snapshot, named))
            search = Consolidator(stand_ins, goal, lambda nodes: resolve(removed(snapshot, nodes), snapshot))
            with suppress(OutOfTimeError):
                search.improve()
        with time_limit(seconds_left() / 3):
            stays |= reasons_to_stay(snapshot, goal, search)
        best = search.best or Trial("feasible", snapshot, [], Plan())
        crowded_out = _crowded_out(backlog, best) if search.best else []
    names, prefix = (
        [snapshot.nodes[n].name for n in np.flatnonzero(m)] for m in (search.removed, search.baseline)
    )
    after = cluster.remove_nodes(names) if names else cluster
    moves = moves_frame(snapshot, best.plan)
    moved = [snapshot.pods[name] for name in moves.drop_nulls("from_node")["pod"]]
    kept = ((node.name, *stays[node.name]) for node in snapshot.nodes if node.name in stays)
    return Consolidation(
        question=call_text("consolidate", candidates=candidates, cost=cost, max_nodes=max_nodes, pods=pods),
        caveats=tuple(_caveats(snapshot, search, moved, crowded_out)),
        removable_nodes=names,
        moves=moves,
        devices=picks_frame(best.plan.steps),
        saving=saving.of(search.value),
        upper_bound=saving.of(search.bound),
        optimal=search.is_proved,
        kept=frame_of(kept, node=str, cause=str, reason=str),
        baseline_nodes=prefix,
        baseline_saving=saving.of(goal.value(search.baseline)),
        set_aside=[pod.name for pod in backlog.pods],
        cluster=after,
        commands=list(after.changes[-1].commands) if names else [],
        _cluster=cluster,
        _sentence=_sentence(snapshot, search, saving, len(moved)),
        _words=(
            *_outline(names, stays),
            *_beside_baseline(goal, search, saving),
            *aside_blocks(backlog),
        ),
    )


def _goal(
    snapshot: Snapshot, stays: dict[str, Stay], cost: Cost | None, limit: int | None
) -> tuple[Goal, _Saving]:
    """Adds the nodes that save nothing to `stays`."""
    nodes = [node for node in snapshot.nodes if node.name not in stays]
    costs = dict.fromkeys(nodes, Fraction(1)) if cost is None else costs_of(snapshot, cost, nodes)
    unit = whole_unit(list(costs.values()))
    gain = np.array([round(costs.get(node, 0) / unit) for node in snapshot.nodes], dtype=np.int64)
    stays |= {n.name: Stay("no saving", "Removing it saves nothing.") for n in nodes if not gain[n.index]}
    allowances = list(_budgets(snapshot, nodes))
    if limit is not None:
        allowances.append(Allowance(LIMIT, np.ones_like(gain), limit))
    return Goal(gain > 0, gain, allowances), _Saving(cost, unit)


def _budgets(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[Allowance]:
    homes = {pod.name: node.index for node in nodes for pod in movable(snapshot, [node])}
    for budget in budgets(snapshot):
        evicted = [homes[name] for name in budget.guarded if name in homes]
        if len(evicted) > budget.allowed:
            yield Allowance(budget.name, np.bincount(evicted, minlength=len(snapshot.nodes)), budget.allowed)


def _awaited(snapshot: Snapshot, named: Sequence[Pod]) -> list[Pod]:
    """Those that have a place today. A DaemonSet's pod goes with its node, so it keeps none."""
    pods = [pod for pod in named if not pod.is_daemon]
    return list(backlog_of(snapshot, pods).plan.placed) if pods else []


def _stand_ins(snapshot: Snapshot, goal: Goal, awaited: Sequence[Pod]) -> StandIns:
    evicted = movable(snapshot, (node for node in snapshot.nodes if goal.free[node.index]))
    return StandIns(
        snapshot, resolve(evict(snapshot, evicted), snapshot), [*filter(returns, evicted), *awaited]
    )


def _crowded_out(backlog: Backlog, best: Trial) -> list[Pod]:
    """The other pending pods that have a place today, and for which none is found after the moves."""
    others = [pod for pod in waiting_as(best.after, list(backlog.plan.placed)) if pod not in best.plan.placed]
    if not others:
        return []
    with time_limit(seconds_left() / 2):
        plan = best_placement(State(best.after).after(best.plan.steps), others, rounds=1, prefer=False).plan
    return [pod for pod in others if pod not in plan.placed]


def _caveats(
    snapshot: Snapshot, search: Consolidator, moved: Sequence[Pod], crowded_out: Sequence[Pod]
) -> Iterator[str]:
    yield from dict.fromkeys([*caveats_for(snapshot, []), *search.stand_ins.caveats()])
    yield from successor_doubts(snapshot, moved)
    yield from short_stays(snapshot, moved)
    if crowded_out:
        yield (
            f"Of the pods that are pending and have a place today, {workloads_in_words(crowded_out)} found none "
            "after these moves. Name them in `pods=` to keep room for them."
        )
    if scratch := [
        pod for pod in moved if any(v.empty_dir is not None or v.ephemeral for v in pod.source.spec.volumes)
    ]:
        yield f"{workloads_in_words(scratch)} will lose what is in emptyDir and ephemeral volumes."
    if search.best and (
        held := [pod for pod in search.best.required if pod.state == "held" and snapshot.pods[pod.name].node]
    ):
        yield f"{workloads_in_words(held)} would have room but be held: {held[0].held_by}."
    if moved:
        yield "kube-scheduler may not choose these moves. `simulate(answer.cluster)` says what it would do."


def _sentence(snapshot: Snapshot, search: Consolidator, saving: _Saving, moved: int) -> str:
    count = int(search.removed.sum())
    if search.is_proved and not count:
        return "No node can be removed."
    sentence = "No node was found that can be removed"
    if count:
        sentence = f"{count:,} of {counted(len(snapshot.nodes), 'node')} can be removed"
        sentence += f" by moving {counted(moved, 'pod')}" if moved else " without moving a pod"
        sentence += "" if saving.cost is None else f", saving {saving.words(search.value)}"
    if search.is_proved:
        return f"{sentence}, which is proved the most."
    return f"{sentence}. The time ran out: no consolidation saves more than {saving.words(search.bound)}."


def _outline(names: Sequence[str], stays: Mapping[str, Stay]) -> Iterator[Block]:
    if names:
        yield Text(f"{listed((f'`{name}`' for name in names), most=8)}.", "Remove")
    if stays:
        causes = Counter(stay.cause for stay in stays.values())
        counts = "; ".join(f"{cause} ({count:,})" for cause, count in causes.most_common())
        yield Text(f"{counts}.", f"{counted(len(stays), 'node')} {verb(len(stays), 'stays', 'stay')}:")


def _beside_baseline(goal: Goal, search: Consolidator, saving: _Saving) -> Iterator[Block]:
    gain, count = goal.value(search.baseline), int(search.baseline.sum())
    body = f"A binary search over the candidates, least disruptive first, removes {counted(count, 'node')}"
    body += "" if saving.cost is None else f" and saves {saving.words(gain)}"
    if not search.is_baseline_whole:
        body += " before its share of the time runs out"
    elif gain < search.value:
        body += f": {saving.words(search.value - gain)} short of this"
    if goal.free.any():
        yield Text(f"{body}.", "Karpenter's method.")
