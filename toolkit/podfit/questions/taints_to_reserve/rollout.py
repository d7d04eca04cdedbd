"""What can keep the commands of a reservation from reaching the state that the answer shows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from podfit.asking.replicas import Replicas
from podfit.edits import kubectl
from podfit.model import api
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted
from podfit.rules.census import Census
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.budgets import do_not_disrupt, exceeded
from podfit.workloads.kinds import AnyWorkload
from podfit.workloads.replicas import surge, unavailable


def may_stall(
    workload: AnyWorkload | None, old: Sequence[Pod], nodes: Collection[str], after: Snapshot, plan: Plan
) -> bool:
    """Whether a rollout that stops an old pod only once a new one is ready can find no place for the new one.

    The old pods that are in the way may be the last to go, so it takes room for one more than the replicas.
    """
    if not isinstance(workload, api.Deployment) or not surge(workload) or unavailable(workload):
        return False
    census = after.derive(Census)
    if not any(
        pod.node in nodes
        or any(not census.topology(term.topology_key).is_per_node for term in pod.profile.anti_affinity)
        for pod in old
        if pod.node
    ):
        return False
    with suppress(OutOfTimeError):
        tick()
        grown, extra = Replicas(after, full_name(workload)).grown(1)
        state = State(grown).after(carried(plan, grown).steps)
        return not (extra and grown.derive(Filters).first_step(extra[0], state))
    return True


def stall_caveat(deployment: AnyWorkload) -> str:
    command = kubectl.patch(deployment, {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}})
    return (
        f"The rollout of `{deployment.key}` can stall for good, since its maxUnavailable comes to 0: "
        "an old pod stops only once a new one is ready, and no place for an extra pod "
        f"was found on the reserved nodes. Then let one pod stop first: `{command}`."
    )


def replacement_notes(workload: AnyWorkload, existing: Sequence[Pod]) -> tuple[str, ...]:
    if isinstance(workload, api.Deployment) and workload.spec.paused and existing:
        scope = ("-n", workload.metadata.namespace)
        resume = kubectl.command("rollout", "resume", "deployment", workload.metadata.name, flags=scope)
        return (f"The Deployment is paused, so the patch replaces no pod until `{resume}`.",)
    if isinstance(workload, api.StatefulSet) and any(pod.node for pod in existing):
        strategy = workload.spec.update_strategy
        if strategy.type == "OnDelete":
            return ("The StatefulSet's updateStrategy is OnDelete, so delete its running pods one by one.",)
        if strategy.rolling_update.partition:
            return ("The patch replaces no pod below the StatefulSet's partition, so set that to 0.",)
    return ()


def deletion_caveats(before: Snapshot, deleted: Sequence[Pod]) -> Iterator[str]:
    for budget, count in exceeded(before, deleted):
        advice = (
            f"which allows {budget.allowed:,}. Delete no more than that at a time, and wait until their "
            "successors are ready."
            if budget.allowed
            else "which allows none, even one by one. They do not ask it, so first relax the budget or give it "
            "more ready pods."
        )
        yield f"The commands delete {counted(count, 'pod')} under the disruption budget {budget.name}, {advice}"
    if marked := [pod for pod in deleted if do_not_disrupt(pod.source)]:
        yield f"The commands delete {workloads_in_words(marked)} in spite of a do-not-disrupt annotation."
