"""The entry point of `consolidate`, and its answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.aside import aside_blocks
from podfit.asking.backlog import Backlog, backlog_of
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.staying import Stay, pins, unwanted
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.edits.displace import movable
from podfit.model.caveats import arranged
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.questions.consolidate import wording
from podfit.questions.consolidate.baseline import Baseline, follow_karpenter
from podfit.questions.consolidate.edit_space import KeepingSpace
from podfit.questions.consolidate.goal import Allowance, Goal
from podfit.questions.consolidate.node_costs import Cost, costs_of, whole_unit
from podfit.questions.consolidate.sparing import Sparing
from podfit.rules.state import State
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.core.replay import namesakes
from podfit.solve.deciding import best_placement
from podfit.solve.displacement.oracle import Displacement
from podfit.solve.displacement.stand_ins import StandIns
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import UndecidedSpace
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table, Text
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.moves import moves_frame, moves_pictures
from podfit.views.frames.placements import picks_frame
from podfit.workloads.budgets import budgets
from podfit.workloads.lookup import NodeChoice, PodChoice, select_nodes, select_pods

_MOST_NODES = 10**9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Consolidation(Answer):
    removable_nodes: list[str]
    """The nodes, sorted. They can go together, which does not say that each can go alone."""
    moves: pl.DataFrame
    """`pod`, `from_node`, `node`, `order`, `workload`."""
    devices: pl.DataFrame
    saving: float
    """The number of those nodes, or their cost."""
    upper_bound: float
    """No consolidation saves more."""
    optimal: bool
    kept: pl.DataFrame
    """`node`, `cause`, `reason`, for each node that stays."""
    baseline_nodes: list[str]
    """What Karpenter's method removes."""
    baseline_saving: float
    set_aside: list[str]
    """The pending pods that had no place already."""
    cluster: Cluster
    """The cluster without the nodes, and with their pods pending."""
    commands: list[str]
    _cluster: Cluster
    _words: tuple[Block, ...]

    def _blocks(self) -> Sequence[Block]:
        blocks = list(self._words)
        if len(self.moves):
            blocks.append(Table("Moves", self.moves.select("order", "pod", "from_node", "node")))
        blocks += moves_pictures(
            snapshot_of(self._cluster), snapshot_of(self.cluster), self.moves, self.devices
        )
        if len(self.kept):
            blocks.append(Table("Nodes that stay", self.kept))
        if self.commands:
            blocks += [
                Commands("To remove the nodes", tuple(self.commands)),
                *map(Text, self.cluster.changes[-1].notes),
            ]
        return blocks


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

    >>> import podfit as pf
    >>> answer = pf.consolidate(pf.example("packed"))
    >>> len(answer.removable_nodes), answer.upper_bound, answer.optimal
    (7, 7, True)
    """
    snapshot = snapshot_of(cluster)
    with answering(cluster, timeout, edits=True):
        allowed = None if candidates is None else select_nodes(snapshot, candidates)
        stays = dict(unwanted(snapshot, allowed))
        limit = None if max_nodes is None else whole_number(max_nodes, "max_nodes", _MOST_NODES)
        # If the time runs out here, nothing is searched, and the bound is only looser.
        with attempt():
            stays = pins(snapshot, allowed)
        goal, saving = _goal(snapshot, stays, cost, limit)
        named = () if pods is None else with_whole_groups(snapshot, select_pods(snapshot, pods))[0]
        search = Optimizer(UndecidedSpace[int, Displacement](goal.costs))
        search.offer(frozenset(goal.costs), None)
        space, sparing, baseline = None, None, Baseline(np.zeros_like(goal.free), is_whole=False)
        caveats = list(caveats_for(snapshot, []))
        with time_share(Share.MAIN):
            backlog = backlog_of(snapshot, list(dict.fromkeys([*named, *snapshot.pending])))
            space_for = partial(_space, snapshot, _awaited(snapshot, named))
            with attempt():
                space = space_for(goal)
                caveats += space.stand_ins.caveats()
                search = Optimizer(space)
                search.offer(frozenset(space.costs), None)
                with attempt():
                    space.heuristics(search).start()
                baseline = follow_karpenter(search, space)
                sparing = Sparing(snapshot, goal, search, space_for)
                sparing.spare_all()
                search.solve()
        if sparing:
            with time_share(Share.ATTEMPT):
                sparing.spare_more()
        with time_share(Share.ASIDE):
            stays |= wording.reasons_to_stay(snapshot, goal, search) if sparing else {}
        best = search.result or Displacement("feasible", snapshot)
        crowded_out = _crowded_out(backlog, best) if search.result else []
    removals, gain = (goal.removed(search.best), baseline.removed), goal.total - search.cost
    names, prefix = ([snapshot.nodes[n].name for n in np.flatnonzero(mask)] for mask in removals)
    after = cluster.remove_nodes(names) if names else cluster
    moves = moves_frame(snapshot, best.plan)
    moved = [snapshot.pods[name] for name in moves.drop_nulls("from_node")["pod"]]
    kept = ((node.name, *stays[node.name]) for node in snapshot.nodes if node.name in stays)
    answer = Consolidation(
        question=call_text("consolidate", candidates=candidates, cost=cost, max_nodes=max_nodes, pods=pods),
        caveats=arranged([*caveats, *wording.caveats(snapshot, best, moved, crowded_out)]),
        removable_nodes=names,
        moves=moves,
        devices=picks_frame(best.plan.steps),
        saving=saving.of(gain),
        upper_bound=saving.of(goal.total - search.bound),
        optimal=search.is_proved,
        kept=frame_of(kept, node=str, cause=str, reason=str),
        baseline_nodes=prefix,
        baseline_saving=saving.of(goal.value(baseline.removed)),
        set_aside=[pod.name for pod in backlog.pods],
        cluster=after,
        commands=list(after.changes[-1].commands) if names else [],
        _cluster=cluster,
        _sentence=wording.sentence(snapshot, goal, search, saving, moved, len(crowded_out)),
        _words=(
            *wording.outline(names, stays),
            *wording.beside_baseline(goal, baseline, gain, saving),
            *aside_blocks(backlog),
        ),
    )
    return headlined(
        answer,
        cluster,
        timeout,
        nodes=candidates,
        moving=[*(space.stand_ins.of if space else ()), *named, *snapshot.pending],
        aside=backlog,
    )


def _goal(
    snapshot: Snapshot, stays: dict[str, Stay], cost: Cost | None, limit: int | None
) -> tuple[Goal, wording.Saving]:
    """Adds the nodes that save nothing to `stays`."""
    nodes = [node for node in snapshot.nodes if node.name not in stays]
    costs = dict.fromkeys(nodes, Fraction(1)) if cost is None else costs_of(snapshot, cost, nodes)
    unit = whole_unit(list(costs.values()))
    gain = np.array([round(costs.get(node, 0) / unit) for node in snapshot.nodes], dtype=np.int64)
    stays |= {n.name: Stay("no saving", "Removing it saves nothing.") for n in nodes if not gain[n.index]}
    allowances = list(_budgets(snapshot, nodes))
    if limit is not None:
        allowances.append(Allowance(wording.LIMIT, np.ones_like(gain), limit))
    return Goal(gain > 0, gain, allowances), wording.Saving(cost, unit)


def _budgets(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[Allowance]:
    homes = {pod.name: node.index for node in nodes for pod in movable(snapshot, [node])}
    for budget in budgets(snapshot):
        evicted = [homes[name] for name in budget.guarded if name in homes]
        if len(evicted) > budget.allowed:
            yield Allowance(budget.name, np.bincount(evicted, minlength=len(snapshot.nodes)), budget.allowed)


def _awaited(snapshot: Snapshot, named: Sequence[Pod]) -> list[Pod]:
    """Returns those that have a place today. A DaemonSet's pod goes with its node, so it has none."""
    pods = [pod for pod in named if not pod.is_daemon]
    return list(backlog_of(snapshot, pods).plan.placed) if pods else []


def _space(snapshot: Snapshot, awaited: Sequence[Pod], goal: Goal) -> KeepingSpace:
    evicted = movable(snapshot, (node for node in snapshot.nodes if goal.free[node.index]))
    return KeepingSpace(StandIns.evicting(snapshot, evicted, awaited), goal)


def _crowded_out(backlog: Backlog, best: Displacement) -> list[Pod]:
    """Returns the other pending pods that have a place today, and find none after the moves."""
    others = [pod for pod in namesakes(best.after, list(backlog.plan.placed)) if pod not in best.plan.placed]
    if not others:
        return []
    with time_share(Share.ATTEMPT):
        plan = best_placement(State(best.after).after(best.plan.steps), others, rounds=1, prefer=False).plan
    return [pod for pod in others if pod not in plan.placed]
