"""What a fix must achieve, and the test of one on the cluster that it really makes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from msgspec import structs

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.inventory import inventory
from podfit.model import api
from podfit.model.clock import seconds_left, time_limit
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.effort import rounds_to_spare
from podfit.solve.core.problem import Plan
from podfit.solve.deciding import best_placement, decide
from podfit.solve.explain.hitting_sets import sets_that_work

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True)
class Aim:
    """Pods go by their names, since each edit makes them anew."""

    cluster: Cluster
    pods: frozenset[str]
    is_everyone: bool
    first_choice: frozenset[str]
    costs: Mapping[Taint, int]
    """Of the taints that may be lifted."""

    def pods_in(self, snapshot: Snapshot) -> list[Pod]:
        """A fix can use up a quota and so hold a pod, which then counts no more than any held pod does."""
        before = snapshot_of(self.cluster).pods
        own = (pod for pod in snapshot.waiting if pod.name in self.pods)
        return [pod for pod in own if pod.state == "pending" or before[pod.name].state == "held"]

    def created_in(self, snapshot: Snapshot) -> list[Pod]:
        before = snapshot_of(self.cluster).pods
        return [p for p in snapshot.pending if p.name not in before or before[p.name].state == "ended"]

    def narrowed(self, snapshot: Snapshot) -> Snapshot:
        """In which those who insist on their first choices have no others."""
        keys = {
            key for name in self.first_choice & snapshot.pods.keys() for key in snapshot.pods[name].claims
        }
        claims = {key: _first_choices(snapshot.claims[key]) for key in keys & snapshot.claims.keys()}
        return replace(snapshot, claims={**snapshot.claims, **claims}) if claims else snapshot


def _first_choices(claim: api.ResourceClaim) -> api.ResourceClaim:
    devices = claim.spec.devices
    requests = tuple(structs.replace(r, first_available=r.first_available[:1]) for r in devices.requests)
    return structs.replace(claim, spec=api.ResourceClaimSpec(structs.replace(devices, requests=requests)))


class Toleration(NamedTuple):
    workload: str
    """Or a pod, where its controller is not in the input."""
    on_devices: bool
    key: str
    value: str
    effect: str

    def matches(self, taint: Taint) -> bool:
        return self[1:] == (taint.origin in ("device", "rule"), taint.key, taint.value, taint.effect)


class Fix(NamedTuple):
    cluster: Cluster
    plan: Plan
    """Replayed on that cluster."""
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


def carried_over(steps: Iterable[Step], snapshot: Snapshot) -> Plan | None:
    """The same steps in another snapshot, if they pass its plain tests."""
    devices = {(device.id, device.slice_name): device for device in inventory(snapshot).devices}
    own = []
    for pod, node, picks in steps:
        if pod.name not in snapshot.pods:
            return None
        picked = tuple(
            pick._replace(device=devices[pick.device.id, pick.device.slice_name]) for pick in picks
        )
        own.append(Step(snapshot.pods[pod.name], node and snapshot.nodes[node.index], picked))
    return Plan(tuple(own)) if snapshot.derive(Filters).replay(own, State(snapshot)) is None else None


def plan_for(aim: Aim, edited: Cluster, pods: Iterable[Pod]) -> Plan | None:
    """None is proved."""
    plan = decide(State(aim.narrowed(snapshot_of(edited))), pods).plan
    return carried_over(plan.steps, snapshot_of(edited)) if plan and aim.first_choice else plan


def best_plan(aim: Aim, edited: Cluster) -> Plan:
    snapshot = aim.narrowed(snapshot_of(edited))
    pods = [*aim.pods_in(snapshot), *aim.created_in(snapshot)]
    with time_limit(seconds_left() / 4):
        plan = best_placement(State(snapshot), pods, rounds=rounds_to_spare(pods), prefer=False).plan
    return (carried_over(plan.steps, snapshot_of(edited)) or Plan()) if aim.first_choice else plan


def fixes_by_trial(
    aim: Aim,
    costs: Mapping[Item, int],
    non_monotone: Collection[Item],
    edit: Callable[[list[Item]], Fix],
    progress: Progress,
) -> Iterator[Fix]:
    """Every minimal fix, the cheapest first, by trying edits on the cluster. `progress` has the best so far."""
    known: dict[frozenset[Item], Fix | None] = {}

    def works(items: frozenset[Item]) -> bool:
        if items not in known:
            fix = edit([item for item in costs if item in items])
            after = snapshot_of(fix.cluster)
            plan = plan_for(aim, fix.cluster, [*aim.pods_in(after), *aim.created_in(after)])
            known[items] = fix._replace(plan=plan) if plan else None
            working = (each for each in known if known[each])
            progress.fix = (
                known[min(working, key=lambda each: sum(costs[i] for i in each))] if plan else progress.fix
            )
        return known[items] is not None

    return filter(None, (known[frozenset(items)] for items in sets_that_work(costs, works, non_monotone)))


def fix_by_trial(
    aim: Aim,
    costs: Mapping[Item, int],
    non_monotone: Collection[Item],
    edit: Callable[[list[Item]], Fix],
    progress: Progress,
) -> None:
    """The cheapest or, where none places all, the cheapest for the pods that all the edits together place."""
    if fix := next(fixes_by_trial(aim, costs, non_monotone, edit, progress), None):
        progress.fix, progress.is_optimal = fix, True
        return
    progress.is_impossible = True
    progress.fix = Fix(aim.cluster, best_plan(aim, aim.cluster))
    placed = aim.pods.intersection(pod.name for pod in best_plan(aim, edit(list(costs)).cluster).placed)
    if len(placed) > len(progress.fix.plan.placed):
        progress.fix = next(
            fixes_by_trial(replace(aim, pods=placed), costs, non_monotone, edit, progress), progress.fix
        )
