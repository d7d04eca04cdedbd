"""Which fewest taints must go for all to fit?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from podfit.cluster.cluster import Cluster
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, time_limit
from podfit.model.names import PodChoice, select_pods
from podfit.model.words import counted
from podfit.questions.asking import call_text, caveats_for, snapshot_of
from podfit.questions.protecting import Protect, protected
from podfit.rules.state import State
from podfit.solve.conflict import blocking_taints
from podfit.solve.deciding import decide
from podfit.solve.lifting import Lifting
from podfit.solve.locks import Locked
from podfit.solve.problem import Plan
from podfit.solve.prover import Verdict
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table
from podfit.views.frames import taint_rows
from podfit.views.placements import picks_frame, placement_blocks, placements_frame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lift(Answer):
    verdict: Verdict
    taints: pl.DataFrame
    optimal: bool
    cluster: Cluster
    commands: list[str]
    placements: pl.DataFrame
    devices: pl.DataFrame
    _cluster: Cluster

    @property
    def summary(self) -> str:
        if self.verdict == "feasible":
            return f"Lifting {counted(len(self.taints), 'taint')} lets all pending pods fit."
        return (
            "No lifting lets all pending pods fit." if self.verdict == "infeasible" else "The time ran out."
        )

    def _blocks(self) -> Sequence[Block]:
        fix: list[Block] = [Table("Taints to lift", self.taints), Commands("The fix", tuple(self.commands))]
        placed = placement_blocks(self.cluster._snapshot, self.placements, self.devices)
        return [*(fix if self.commands else []), *placed]


def taints_to_lift(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    protect: Protect = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Lift:
    """Find the fewest taints whose lifting lets every pending pod be placed."""
    snapshot, stays = snapshot_of(cluster), protected(protect)
    fixed, plan, taints, optimal, is_found = cluster, Plan(), [], False, False
    chosen = select_pods(snapshot, pods)
    names = {pod.name for pod in chosen}

    def confirm(proposal: Plan) -> bool:
        nonlocal fixed, plan, taints, is_found
        edited = cluster._lifted(sorted(proposal.lifted))
        after = edited._snapshot
        wanted = [pod for pod in after.waiting if pod.name in names]
        wanted += [pod for pod in after.pending if pod.name not in snapshot.pods]
        if found := decide(State(after), wanted).plan:
            fixed, plan, taints, is_found = edited, found, sorted(proposal.lifted), True
        return found is not None

    with time_limit(timeout), suppress(OutOfTimeError):
        if not confirm(Plan()):
            costs = {taint: 1 for taint in blocking_taints(snapshot) if not stays(taint)}
            if decide(State(snapshot), chosen, switchable=frozenset(costs)).plan:
                Lifting(Locked(snapshot, chosen, costs, {}), confirm).solve()
        optimal = True
    return Lift(
        question=call_text("taints_to_lift", pods=pods, protect=protect),
        caveats=caveats_for(snapshot, chosen),
        verdict="feasible" if is_found else "infeasible" if optimal else "unknown",
        taints=taint_rows(snapshot, taints),
        optimal=optimal,
        cluster=fixed,
        commands=fixed.changes[len(cluster.changes) :].commands,
        placements=placements_frame(plan.steps),
        devices=picks_frame(plan.steps),
        _cluster=cluster,
    )
