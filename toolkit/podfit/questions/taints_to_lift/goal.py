"""What a fix must achieve, and the oracle that tests one on the cluster that it really makes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import structs

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.state import State
from podfit.solve.core.effort import Share, rounds_to_spare, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried_whole, newly_pending
from podfit.solve.deciding import best_placement, decide
from podfit.solve.exact.encoding import Outcome
from podfit.solve.optimize.driver import Optimizer


@dataclass(frozen=True)
class Goal:
    """The pods that a fix must place. They go by their names, since each edit makes them anew."""

    cluster: Cluster
    pods: frozenset[str]
    is_everyone: bool
    first_choice: frozenset[str]
    costs: Mapping[Taint, int]
    """The cost of each taint that may be lifted."""

    def pods_in(self, snapshot: Snapshot) -> list[Pod]:
        """Returns the pods after a fix, but for any that it holds by using up a quota."""
        before = snapshot_of(self.cluster).pods
        own = (pod for pod in snapshot.waiting if pod.name in self.pods)
        return [pod for pod in own if pod.state == "pending" or before[pod.name].state == "held"]

    def created_in(self, snapshot: Snapshot) -> list[Pod]:
        return newly_pending(snapshot_of(self.cluster), snapshot)

    def narrowed(self, snapshot: Snapshot) -> Snapshot:
        """Returns the snapshot in which the `first_choice` pods have no other device alternatives."""
        pods = (snapshot.pods[name] for name in self.first_choice & snapshot.pods.keys())
        return snapshot.with_requests((key for pod in pods for key in pod.claims), _first_choice)


def _first_choice(request: api.DeviceRequest) -> api.DeviceRequest:
    return structs.replace(request, first_available=request.first_available[:1])


class Toleration(NamedTuple):
    workload: str
    """The workload, or a pod where its controller is not in the input."""
    on_devices: bool
    key: str
    value: str
    effect: str

    def matches(self, taint: Taint) -> bool:
        return self[1:] == as_tolerated(taint)


def as_tolerated(taint: Taint) -> tuple[bool, str, str, str]:
    """Returns the fields, after `workload`, of the narrowest toleration that matches the taint."""
    return taint.origin in ("device", "rule"), taint.key, taint.value, taint.effect


class Fix(NamedTuple):
    cluster: Cluster
    plan: Plan
    """A plan that has been replayed on that cluster."""
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


@dataclass
class Progress:
    """What is known, whenever the time runs out."""

    fix: Fix | None = None
    is_impossible: bool = False
    """Whether it is proved that no fix places all. `fix` then places what it can."""
    is_optimal: bool = False
    least: int = 0
    """No fix that places all costs less."""

    def solve(self, search: Optimizer[Any, Fix], rounds: int | None = None) -> None:
        """Runs the search, and keeps its incumbent and its bound even if the time runs out."""
        try:
            search.solve(rounds)
        finally:
            self.fix = search.result or self.fix
            if not self.is_impossible:
                self.least, self.is_impossible = search.bound, search.verdict == "infeasible"
                self.is_optimal = search.is_proved and not self.is_impossible


def plan_for(goal: Goal, edited: Cluster, pods: Iterable[Pod], rounds: int | None) -> Outcome:
    """Decides whether these pods all fit on the edited cluster."""
    verdict, plan = decide(State(goal.narrowed(snapshot_of(edited))), pods, rounds=rounds)
    if plan and goal.first_choice and not (plan := carried_whole(plan, snapshot_of(edited))):
        return Outcome("infeasible")
    return Outcome(verdict, plan)


def best_plan(goal: Goal, edited: Cluster) -> Plan:
    """Returns the best placement on the edited cluster that a short search finds."""
    snapshot = goal.narrowed(snapshot_of(edited))
    pods = [*goal.pods_in(snapshot), *goal.created_in(snapshot)]
    with time_share(Share.ASIDE):
        plan = best_placement(State(snapshot), pods, rounds=rounds_to_spare(pods), prefer=False).plan
    return (carried_whole(plan, snapshot_of(edited)) or Plan()) if goal.first_choice else plan
