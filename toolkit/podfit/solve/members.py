"""Finds the nodes that one member of a group can take in some placement that starts the group."""

from collections.abc import Iterator

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.rules.census import Mask, Topology
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem, with_mates
from podfit.solve.core.scores import Score
from podfit.solve.deciding import decide
from podfit.solve.heuristics.greedy import Guide, pack


def nodes_with_group(start: State, pod: Pod) -> Iterator[int]:
    """Yields the index of each such node. Those that are never yielded are proved not to be. A time-out raises."""
    problem = Problem(start, with_mates(start.snapshot, [pod]))
    pod_class, count = problem.class_of[pod], Score(np.ones_like(problem.sizes))
    untried: Mask = problem.most[pod_class] > 0
    one_pod = (np.arange(len(problem.classes)) == pod_class).astype(np.int64)[:, None]
    while untried.any():
        guide = Guide(Topology(is_untried or None for is_untried in untried.tolist()), one_pod)
        plan: Plan | None = pack(problem, [count], guide=guide)
        tick()
        if not (plan and (found := _shown_by(problem, plan, pod, untried))):
            if not (plan := decide(start, [pod], only_on={pod: untried}).plan):
                return
            found = _shown_by(problem, plan, pod, untried)
        untried[found] = False
        yield from found


def _shown_by(problem: Problem, plan: Plan, pod: Pod, among: Mask) -> list[int]:
    """Returns the nodes that the plan gives the pod's class, and those that would take one of them if it came last."""
    alike = [step for step in plan.placed.values() if problem.class_of[step.pod] == problem.class_of[pod]]
    found = {step.node.index for step in alike if step.node and among[step.node.index]}
    if not found or not problem.starts_its_groups(plan):
        return []
    state, last = problem.start.after(), alike[-1]
    if problem.filters.replay((step for step in plan.steps if step is not last), state) is None:
        among = among.copy()
        for rule in problem.filters.concerning(pod):
            among &= True if (mask := rule.open_now(last.pod, state)) is None else mask
        nodes = (problem.snapshot.nodes[index] for index in np.flatnonzero(among).tolist())
        found |= {node.index for node in nodes if problem.filters.admit(last.pod, node, state)}
    return sorted(found)
