"""The exact test, on the cluster as the edit really leaves it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import weighed
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search


class Trial(NamedTuple):
    verdict: Verdict
    after: Snapshot
    required: list[Pod]
    plan: Plan
    """Unless feasible, the best that was found."""

    @property
    def stranded(self) -> list[Pod]:
        return [pod for pod in self.required if pod not in self.plan.placed]

    @property
    def seats(self) -> dict[str, str]:
        return {step.pod.name: step.node.name for step in self.plan.steps if step.node}


def returns(pod: Pod) -> bool:
    """Whether a controller replaces the pod, on any node, once it is evicted."""
    return pod.state == "running" and bool(pod.owners) and not (pod.is_daemon or pod.is_mirror)


def waiting_as(after: Snapshot, pods: Sequence[Pod]) -> list[Pod]:
    """The pods of these names that wait for a node. A finished Job's, for one, do not come back."""
    found = (after.pods.get(pod.name) for pod in pods)
    return [pod for pod in found if pod and pod.state in ("pending", "held")]


def place_again(
    after: Snapshot,
    required: Sequence[Pod],
    *,
    optional: Sequence[Pod] = (),
    hint: Mapping[str, str] | None = None,
    rounds: int | None = None,
) -> Trial:
    """The pods are those from before the edit. `hint` has nodes to try first, by name. 0 `rounds` only packs."""
    needed, state = waiting_as(after, required), State(after)
    _follow(hint or {}, needed, state)
    trial = Trial("feasible", after, needed, Plan(tuple(state.steps)))
    if not trial.stranded:
        return trial
    is_needed = set(needed).__contains__
    problem = Problem(State(after), [*needed, *waiting_as(after, optional)], tag=is_needed)
    search = Search(problem, [weighed(problem, is_needed)])
    search.offer(pack(problem, search.scores, after=trial.plan))
    tick()
    search.reach(len(needed), rounds)
    if search.values[0] == len(needed):
        return trial._replace(plan=search.best)
    return Trial("infeasible" if search.bounds[0] < len(needed) else "unknown", after, needed, search.best)


def _follow(hint: Mapping[str, str], pods: Sequence[Pod], state: State) -> None:
    """A pod that must wait for others gets further turns."""
    filters, nodes, by_name = (
        state.snapshot.derive(Filters),
        state.snapshot.node_by_name,
        {p.name: p for p in pods},
    )
    left = [(by_name[pod], nodes[node]) for pod, node in hint.items() if pod in by_name and node in nodes]
    while left:
        failed = []
        for pod, node in left:
            tick()
            if step := filters.admit(pod, node, state):
                state.take(step)
            else:
                failed.append((pod, node))
        left = failed if len(failed) < len(left) else []
