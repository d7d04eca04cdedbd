"""The least change of strategy with which the rollouts that stall would finish."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from podfit.cluster.cluster import Cluster, snapshot_of, with_changes
from podfit.edits import applying, kubectl
from podfit.edits.changes import Call, Change
from podfit.model.clock import tick
from podfit.model.naming import title
from podfit.model.snapshot import Snapshot
from podfit.questions.rollout.outlook import Outlook, outlook_of
from podfit.questions.rollout.stage import stage_for
from podfit.solve.core.effort import attempt
from podfit.workloads.adapter import Workload

_SHARE_OF_WORK = 1 / 4


class Relaxation(NamedTuple):
    workload: Workload
    patch: Mapping[str, Any]


def way_out(before: Snapshot, outlook: Outlook, timeout: float) -> list[Relaxation]:
    """Relaxes the troubled workloads step by step, until it is proved that all rollouts finish."""
    updates = [each.update for each in outlook.stage.rolling]
    steps = [iter(update.workload.relaxations()) for update in updates]
    chosen: dict[int, Relaxation] = {}
    with attempt():
        while outlook.verdict != "feasible":
            tick()
            troubled = (n for n, outcome in enumerate(outlook.outcomes) if outcome != "finishes")
            further = {n: Relaxation(*step) for n in troubled if (step := next(steps[n], None))}
            if not further:
                return []
            chosen |= further
            relaxed = [
                u._replace(workload=chosen[n].workload) if n in chosen else u for n, u in enumerate(updates)
            ]
            outlook = outlook_of(stage_for(before, relaxed), timeout * _SHARE_OF_WORK)
        return list(chosen.values())
    return []


def with_relaxation(cluster: Cluster, relaxation: Relaxation) -> Cluster:
    workload, patch = relaxation
    store, applied = applying.apply(snapshot_of(cluster), [kubectl.plain(workload)])
    change = Change(
        sentence=f"Set {settings_in(patch)} on {title(workload)}.",
        call=Call("apply", applied.call.args),
        commands=(kubectl.patch(workload, patch),),
        notes=("Put that in the manifest too, or the next apply may undo it.",),
        _applied=(workload,),
        _supposed=f"{title(workload)} gets {settings_in(patch)}",
    )
    return with_changes(cluster, store, change)


def settings_in(patch: Mapping[str, Any]) -> str:
    """Words a merge patch by its innermost fields, as in `maxUnavailable: 1`."""
    parts = (
        settings_in(value) if isinstance(value, Mapping) else f"`{name}: {value}`"
        for name, value in patch.items()
        if value is not None
    )
    return " and ".join(parts)
