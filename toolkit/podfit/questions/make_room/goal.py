"""Who is to start, what may be evicted or lifted for that, and what each option costs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from podfit.asking.staying import Stay, pod_stays
from podfit.devices.gpus import gpus_held
from podfit.edits.displace import evict, movable
from podfit.edits.restarts import displaced
from podfit.edits.tainting import lift
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.state import State
from podfit.solve.core.problem import Problem
from podfit.solve.core.replay import newly_pending
from podfit.solve.optimize.cuts import Cut
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import budgets, eviction_refusal
from podfit.workloads.resolve import resolve

Remedy = Literal["move", "preempt", "lift"]
Measure = Literal["gpus", "pods"]


@dataclass(frozen=True, eq=False)
class Eviction:
    """One pod, or all the running members of a group that restarts."""

    pods: Sequence[Pod]
    gpus: int
    preempts: bool
    """Whether the successors may stay pending."""
    only_for: Sequence[Pod] = ()
    """The waiting pods that may preempt it, if not all may. It is preempted only where they need its room."""


Option = Eviction | Taint


@dataclass(frozen=True, eq=False)
class Goal:
    snapshot: Snapshot
    waiting: Sequence[Pod]
    evictions: Sequence[Eviction]
    taints: Sequence[Taint]
    measure: Measure
    may_move: bool

    @cached_property
    def costs(self) -> dict[Option, int]:
        """One GPU outweighs all pods, if GPUs are measured, and one pod outweighs all taints."""
        per_gpu = self._unit * (self.measure == "gpus")
        costs: dict[Option, int] = dict.fromkeys(self.taints, 1)
        return costs | {e: e.gpus * per_gpu + len(e.pods) * (len(self.taints) + 1) for e in self.evictions}

    @cached_property
    def _unit(self) -> int:
        pods = sum(len(each.pods) for each in self.evictions) if self.measure == "gpus" else 0
        return (pods + 1) * (len(self.taints) + 1)

    def measured(self, cost: int) -> int:
        """Returns the GPUs or the pods in one of the search's costs."""
        return cost // self._unit

    @cached_property
    def eviction_of(self) -> dict[str, Eviction]:
        return {pod.name: each for each in self.evictions for pod in each.pods}

    @cached_property
    def budgets(self) -> Mapping[str, Cut]:
        """The disruption budgets that the evictions could exceed. All members of a group count against theirs."""
        found = {}
        for budget in budgets(self.snapshot):
            uses: dict[Option, int] = {}
            for each in filter(None, map(self.eviction_of.get, sorted(budget.guarded))):
                uses[each] = uses.get(each, 0) - 1
            if -sum(uses.values()) > budget.allowed:
                found[budget.name] = Cut(uses, -budget.allowed)
        return found

    def evicted(self, choice: Collection[Option]) -> list[Eviction]:
        return [each for each in self.evictions if each in choice]

    def lifted(self, choice: Collection[Option]) -> list[Taint]:
        return [each for each in self.taints if each in choice]

    def after(self, choice: Collection[Option]) -> Snapshot:
        """Returns the snapshot with these options taken, in which the evicted pods' successors are pending."""
        if not choice:
            return self.snapshot
        store = evict(self.snapshot, pods_of(self.evicted(choice)))
        return resolve(lift(store, self.lifted(choice)), self.snapshot)

    def daemons_started(self, after: Snapshot) -> list[Pod]:
        """Returns the DaemonSet pods that lifting makes, but for those that their node could never hold."""
        new = [pod for pod in newly_pending(self.snapshot, after) if pod.is_daemon]
        problem = Problem(State(after), new)
        return [pod for pod in new if problem.ceilings[problem.class_of[pod]]]

    @cached_property
    def emptied(self) -> Snapshot:
        """The snapshot with every eviction made, and no taint lifted."""
        return self.after(set(self.evictions))


def pods_of(evictions: Iterable[Eviction]) -> list[Pod]:
    return [pod for each in evictions for pod in each.pods]


def evictions_for(
    snapshot: Snapshot,
    waiting: Sequence[Pod],
    allow: Collection[Remedy],
    preemptors: Callable[[int], Sequence[Pod]] = lambda _: (),
    *,
    keep: Collection[Pod] = (),
) -> tuple[list[Eviction], dict[Pod, Stay]]:
    """Returns what may be evicted, and why each other pod stays.

    A victim must rank below every waiting pod, unless `preemptors` names some for its priority.
    """
    evictions: list[Eviction] = []
    kept: dict[Pod, Stay] = {}
    if not (waiting and {"move", "preempt"}.intersection(allow)):
        return evictions, kept
    lowest, seen = min(waiting, key=lambda pod: pod.profile.priority), set[Pod]()
    never_preempts = next((pod for pod in waiting if pod.profile.spec.preemption_policy == "Never"), None)
    for first in movable(snapshot, snapshot.nodes):
        if first.state != "running" or first in seen:
            continue
        tick()
        seen.update(pods := displaced(snapshot, [first]))
        safe = _safe_from_preemption(pods, lowest, never_preempts) if "preempt" in allow else None
        only_for = preemptors(max(pod.profile.priority for pod in pods)) if safe else ()
        if reason := next(_stays(snapshot, pods, keep), None) or (
            None if "move" in allow or only_for else safe
        ):
            kept |= dict.fromkeys(pods, reason)
        else:
            preempts = "preempt" in allow and (bool(only_for) or not safe)
            evictions.append(Eviction(pods, gpus_held(snapshot, pods), preempts, only_for))
    return evictions, kept


def outranking(waiting: Sequence[Pod], priority: int) -> tuple[Pod, ...]:
    """Returns the waiting pods that may preempt a pod of this priority."""
    willing = (pod for pod in waiting if pod.profile.spec.preemption_policy != "Never")
    return tuple(pod for pod in willing if pod.profile.priority > priority)


def _stays(snapshot: Snapshot, pods: Sequence[Pod], keep: Collection[Pod]) -> Iterator[Stay]:
    for pod in pods:
        if pod in keep:
            yield Stay("kept", f"`{pod.name}` is to stay where it is.")
        yield from pod_stays(snapshot, pod)
        if refusal := eviction_refusal(snapshot, pod):
            yield Stay("disruption budget", f"`{pod.name}` cannot be evicted, since {refusal.reason}.")
        node = snapshot.node_by_name.get(pod.node or "")
        if node and (mark := do_not_disrupt(node.source, snapshot)):
            yield Stay("do-not-disrupt", f"The node `{node.name}` has the annotation `{mark}`.")


def _safe_from_preemption(pods: Sequence[Pod], lowest: Pod, never_preempts: Pod | None) -> Stay | None:
    if never_preempts:
        return Stay("preemption policy", f"`{never_preempts.name}` has `preemptionPolicy: Never`.")
    top = max(pods, key=lambda pod: pod.profile.priority)
    if top.profile.priority < lowest.profile.priority:
        return None
    own, theirs = top.profile.priority, lowest.profile.priority
    return Stay("priority", f"`{top.name}` has the priority {own:,}, and `{lowest.name}` only {theirs:,}.")
