"""Mends a packing that has followed a guide but for a few pods.

Those pods' groups have the room, but in pieces on different nodes. Local search over a whole cluster seldom meets
the few nodes that matter, so it is run on some nodes of each such group alone.
"""

from collections.abc import Sequence

import numpy as np

from podfit.rules.census import Census, Ints
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import salvaged
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide, pack
from podfit.solve.heuristics.local_search import LocalSearch

_PODS_PER_MISSING, _MOST_MISSING = 50, 60
_NODES = 24
_STEPS, _STEPS_PER_POD = 200, 20
_MOST_FAILURES = 2


def mended(problem: Problem, scores: Sequence[Score], plan: Plan, guide: Guide) -> Plan:
    """Returns a plan that follows more of the guide, or else the same plan."""
    if (assignment := _rearranged(problem, plan, guide)) is None:
        return plan
    is_changed = (assignment != problem.assignment(plan)).any(axis=0)
    kept = salvaged(problem.start, (s for s in plan.steps if s.node and not is_changed[s.node.index]))
    each_node = problem.snapshot.derive(Census).each_node
    return pack(problem, scores, guide=Guide(each_node, assignment * is_changed), after=kept)


def _rearranged(problem: Problem, plan: Plan, guide: Guide) -> Ints | None:
    """Returns pods by class and node that meet the limits and follow more of the guide, if it finds any."""
    if problem.gangs or guide.pods.sum() < _PODS_PER_MISSING:
        return None
    missing, assignment = guide.pods.copy(), np.zeros_like(problem.most)
    for pod, node, _ in plan.steps:
        if node and (group := guide.groups.domain_of[node.index]) >= 0:
            pod_class = problem.class_of[pod]
            if missing.item(pod_class, group) > 0:
                missing[pod_class, group] -= 1
                assignment[pod_class, node.index] += 1
    lacking = missing.sum()
    if lacking > min(guide.pods.sum() / _PODS_PER_MISSING, _MOST_MISSING):
        return None
    failures = 0
    for group in np.flatnonzero(missing.any(axis=0)).tolist():
        nodes = _roomiest(problem, assignment, np.array(guide.groups.members[group]))
        pods = assignment[:, nodes].sum(axis=1) + missing[:, group]
        every_pod = Floor(Score(np.ones_like(pods)), int(pods.sum()))
        search = LocalSearch(problem, assignment, [every_pod], group, part=(nodes, pods))
        steps = _STEPS + _STEPS_PER_POD * int(missing[:, group].sum())
        if (found := search.run(steps if len(nodes) > 1 else 1)) is not None:
            assignment[:, nodes], missing[:, group] = found[:, nodes], 0
        elif (failures := failures + 1) == _MOST_FAILURES:
            break
    return assignment if missing.sum() < lacking else None


def _roomiest(problem: Problem, assignment: Ints, nodes: Ints) -> Ints:
    """Returns a few of the nodes: for each of their limits in turn, the one with the most room left."""
    limits = problem.limits
    used = np.einsum("kn,krn->rn", assignment[:, nodes], limits.demand[:, limits.limit_at[:, nodes]])
    free = (limits.room[:, nodes] - used)[limits.binds[:, nodes].any(axis=1)]
    ranked = np.argsort(-free, axis=1, kind="stable").T.ravel().tolist()
    return nodes[list(dict.fromkeys([*ranked, *range(len(nodes))]))[:_NODES]]
