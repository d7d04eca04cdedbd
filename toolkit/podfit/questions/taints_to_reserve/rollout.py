"""What can keep the commands of a reservation from reaching the state that the answer shows."""

from collections.abc import Collection, Iterator, Sequence

from podfit.asking.replicas import Replicas
from podfit.edits import kubectl
from podfit.edits.draining import has_empty_dir
from podfit.edits.scripts import addressed
from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import tick
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted
from podfit.rules.census import Census
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.effort import attempt
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.adapter import Workload
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import exceeded


def may_stall(
    workload: Workload | None, old: Sequence[Pod], nodes: Collection[str], after: Snapshot, plan: Plan
) -> bool:
    """Says whether a rollout that stops an old pod only once a new one is ready may find no place for it.

    The old pods that are in the way may be the last to go, so it takes room for one more than the replicas.
    """
    limits = workload.rollout_limits() if workload else None
    if not (workload and limits and limits.surge) or limits.unavailable:
        return False
    census = after.derive(Census)
    if not any(
        pod.node in nodes
        or any(not census.topology(term.topology_key).is_per_node for term in pod.profile.anti_affinity)
        for pod in old
        if pod.node
    ):
        return False
    with attempt():
        tick()
        grown, extra = Replicas(after, full_name(workload)).grown(1)
        state = State(grown).after(carried(plan, grown).steps)
        return not (extra and grown.derive(Filters).first_step(extra[0], state))
    return True


def stall_caveat(snapshot: Snapshot, workload: Workload) -> Caveat:
    limits = workload.rollout_limits()
    assert limits
    command = addressed(snapshot.store, kubectl.patch(workload, limits.relaxing_patch))
    return Caveat(
        "rollout-stalls",
        f"The rollout of `{workload.key}` can stall for good, since its maxUnavailable comes to 0: "
        "an old pod stops only once a new one is ready, and no place for an extra pod "
        f"was found on the reserved nodes. Then let one pod stop first: `{command}`.",
        Weight.DISRUPTION,
    )


def deletion_caveats(before: Snapshot, deleted: Sequence[Pod], moved: Sequence[Pod]) -> Iterator[Caveat]:
    """Warns of what the deletions do. A `moved` pod that is not `deleted` goes because its group restarts."""
    for budget, count in exceeded(before, deleted):
        advice = (
            f"which allows {budget.allowed:,}. Delete no more than that at a time, and wait until their "
            "successors are ready."
            if budget.allowed
            else "which allows none, even one by one. They do not ask it, so first relax the budget or give it "
            "more ready pods."
        )
        yield Caveat(
            "budget-ignored",
            f"The commands delete {counted(count, 'pod')} under the disruption budget {budget.name}, {advice}",
            Weight.DISRUPTION,
        )
    if lost := [pod for pod in moved if not pod.owners]:
        yield Caveat(
            "ownerless-pods",
            f"The restart deletes {workloads_in_words(lost)}, which no controller will recreate.",
            Weight.DISRUPTION,
        )
    leaving = dict.fromkeys([*deleted, *moved])
    if with_data := [pod for pod in leaving if has_empty_dir(pod)]:
        yield Caveat(
            "emptydir-data",
            f"The commands delete the emptyDir data of {workloads_in_words(with_data)}.",
            Weight.DISRUPTION,
        )
    if marked := [pod for pod in leaving if do_not_disrupt(pod.source, before)]:
        yield Caveat(
            "do-not-disrupt",
            f"The commands delete {workloads_in_words(marked)} in spite of a do-not-disrupt annotation.",
            Weight.DISRUPTION,
        )
