"""Follows a plan's waves with the simulated kube-scheduler, which makes its own choice of nodes."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.edits.binding import bound
from podfit.edits.displace import evict
from podfit.edits.tainting import cordoned
from podfit.model.clock import OutOfTimeError
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.drain_plan.stages import Drain, Nodes, Wave
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.scheduler.cycle import Options
from podfit.scheduler.simulation import Run
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import namesakes
from podfit.views.explain.obstacles import obstacles_of, why_not
from podfit.workloads.budgets import budgets, budgets_of
from podfit.workloads.resolve import resolve

_HELD_BACK = "Until it is ready, a budget keeps other pods of the wave from going."


class Outcome(NamedTuple):
    stranded: list[Pod]
    """The evicted pods that stay pending, or go back to a node of the wave."""
    cause: str = ""
    """Why the first of them does, in sentences."""


class Simulated(NamedTuple):
    drain: Drain
    plan: Plan
    """The scheduler's own placements."""
    outcome: Outcome

    def next_snapshot(self) -> Snapshot:
        return resolve(bound(self.drain.after, self.plan.steps).put(self.drain.back), self.drain.after)


class Simulation:
    """Follows any waves from one start, and remembers those that it has followed."""

    def __init__(self, start: Snapshot) -> None:
        self._backlog = {pod.name for pod in start.pending}
        self._before = {tuple[Nodes, ...](): _with_backlog(start) or start}
        self._known: dict[tuple[Nodes, ...], Simulated] = {}

    def last_of(self, waves: tuple[Nodes, ...]) -> Simulated:
        """Returns what happens in the last of these waves. The earlier ones must strand no pod."""
        if (earlier := waves[:-1]) not in self._before:
            self._before[earlier] = self.last_of(earlier).next_snapshot()
        if waves not in self._known:
            self._known[waves] = _simulated(Drain(self._before[earlier], waves[-1]), self._backlog)
        return self._known[waves]


def outcomes(waves: Sequence[Wave]) -> Iterator[Outcome]:
    """Yields one for each wave. A wave starts from the scheduler's own choices, or after a failure from the plan's."""
    before = _with_backlog(waves[0].drain.before) if waves else None
    backlog = {pod.name for pod in waves[0].drain.before.pending} if waves else set()
    for wave in waves:
        found = _simulated(Drain(before, wave.drain.nodes) if before else wave.drain, backlog)
        yield found.outcome
        before = None if found.outcome.stranded or wave is waves[-1] else found.next_snapshot()


def _simulated(drain: Drain, backlog: Collection[str]) -> Simulated:
    plan, stranded = _scheduled(drain, drain.after, {})
    outcome = _outcome(stranded, drain.after, plan, backlog) if stranded else _in_rounds(drain, backlog)
    return Simulated(drain, plan, outcome)


def _outcome(stranded: list[Pod], after: Snapshot, plan: Plan, backlog: Collection[str]) -> Outcome:
    return Outcome(stranded, _cause(stranded[0], State(after).after(plan.steps), backlog) if stranded else "")


def _cause(pod: Pod, state: State, backlog: Collection[str]) -> str:
    """Says why the pod is stranded in the state that the scheduler has reached."""
    snapshot = state.snapshot
    if any(step.pod is pod and step.node for step in state.steps):
        return f"`{pod.name}` tolerates the cordon, and goes back to a node of the wave."
    obstacles = obstacles_of(pod, state)
    if not all(obstacles.values()):
        return f"`{pod.name}` fits on a node, but is not started without the rest of its group."
    homes = {each.name: snapshot.node_by_name.get(each.node or "") for each in snapshot.pods.values()}
    homes |= {step.pod.name: step.node for step in state.steps}
    eligible = snapshot.derive(Filters).eligible(pod, state)
    has_rivals = any(node and eligible[node.index] for node in map(homes.get, backlog))
    rivals = " Pods that are pending today have taken some of the room." * has_rivals
    return f"By then `{pod.name}` fits nowhere. {why_not(obstacles)}{rivals}"


def _with_backlog(start: Snapshot) -> Snapshot | None:
    """Returns the cluster once the scheduler has placed what it can of the pending pods, or None if that is none."""
    plan = _scheduled(Drain(start, frozenset()), start, {})[0] if start.pending else Plan()
    return resolve(bound(start, plan.steps), start) if plan.steps else None


def _scheduled(drain: Drain, after: Snapshot, chosen: Mapping[str, str]) -> tuple[Plan, list[Pod]]:
    """Repeats the `chosen` placements. Then come the pods that were pending, which take any room as it comes back."""
    successors = dict.fromkeys(namesakes(after, drain.leaving))
    others = [pod for pod in after.pending if pod not in successors]
    first = list(dict.fromkeys([*chosen, *(pod.name for pod in others)]))
    run = Run(after, [*others, *successors], Options(preemption=False, choices=chosen), first=first)
    if not run.finished:
        raise OutOfTimeError
    plan = Plan(tuple(placed.step for placed in run.placed.values()))
    gone = {pod for pod, node, _ in plan.steps if node and node.index not in drain.nodes}
    return plan, [pod for pod in successors if pod not in gone]


def _in_rounds(drain: Drain, backlog: Collection[str]) -> Outcome:
    """Follows the rounds of evictions. A successor may wait for pods to go, while a budget makes those wait for it."""
    slowed = {
        name
        for each in budgets(drain.before)
        if (each.rounds(drain.evicted) or 0) > 1
        for name in each.guarded
    }
    filters = drain.after.derive(Filters)
    if not any(
        filters.counts_elsewhere(pod) for pod in namesakes(drain.after, drain.leaving) if pod.name in slowed
    ):
        return Outcome([])
    before, names = drain.before, [node.name for node in drain.members]
    gone, waiting, chosen = dict[Pod, None](), list[Pod](), dict[str, str]()
    after, plan = before, Plan()
    while staying := [pod for pod in drain.evicted if pod not in gone]:
        used = Counter(budget for pod in waiting for budget in budgets_of(before, pod))
        for pod in staying:
            own = budgets_of(before, pod) if pod.name in slowed else ()
            if all(used[budget] < budget.allowed_when_ready for budget in own):
                used.update(own)
                gone[pod] = None
        if gone.keys().isdisjoint(staying):
            stranded, cause = _outcome(waiting, after, plan, backlog)
            return Outcome(stranded, f"{cause} {_HELD_BACK}")
        is_last = len(gone) == len(drain.evicted)
        after = drain.after if is_last else resolve(cordoned(evict(before, gone), names), before)
        plan, waiting = _scheduled(drain, after, chosen)
        chosen = {pod.name: node.name for pod, node, _ in plan.steps if node}
    return _outcome(waiting, after, plan, backlog)
