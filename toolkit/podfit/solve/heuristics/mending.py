"""Mends a packing that has followed a guide but for a few pods.

Those pods' groups have the room, but in pieces on different nodes. Local search over a whole cluster seldom meets
the few nodes that matter, so it is run on some nodes of each such group. The guide's mix of pods may not fit the
group at all, so a few other nodes take part too, and so do pods that the guide leaves out.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from podfit.rules.census import Census, Ints, Mask
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import salvaged
from podfit.solve.core.scores import Floor, Score, dot
from podfit.solve.heuristics.greedy import Guide, pack
from podfit.solve.heuristics.local_search import LocalSearch

_PODS_PER_MISSING, _MOST_MISSING = 50, 60
_NODES, _PARTNERS = 24, (12, 24, 48)
"""How many of the group's nodes take part, and how many others in each try."""
_BATCH, _STEPS = 3, 120
_MOST_FAILURES = 2


def mended(problem: Problem, scores: Sequence[Score], plan: Plan, guide: Guide) -> Plan:
    """Returns a plan that comes nearer to the guide's scores, or else the same plan."""
    if (assignment := _rearranged(problem, scores, plan, guide)) is None:
        return plan
    is_changed = (assignment != problem.assignment(plan)).any(axis=0)
    kept = salvaged(problem.start, (s for s in plan.steps if s.node and not is_changed[s.node.index]))
    each_node = problem.snapshot.derive(Census).each_node
    return pack(problem, scores, guide=Guide(each_node, assignment * is_changed), after=kept)


def _rearranged(problem: Problem, scores: Sequence[Score], plan: Plan, guide: Guide) -> Ints | None:
    """Returns pods by class and node that meet the limits and make up for some missing pods, if it finds any."""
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
    for group, added in _batches(missing):
        members = guide.groups.domains == group
        own = _roomiest(problem, assignment, np.flatnonzero(members), _NODES)
        is_left_out = assignment.sum(axis=1) + missing.sum(axis=1) < problem.ceilings
        spare = is_left_out & problem.most[:, own].any(axis=1)
        for count in _PARTNERS:
            nodes = np.append(own, _partners(problem, assignment, own, ~members, count))
            pods = assignment[:, nodes].sum(axis=1) + added
            floors = [Floor(score, dot(score.worth, pods)) for score in scores if score.cost is None]
            search = LocalSearch(problem, assignment, floors, count, part=(nodes, pods + spare))
            if (found := search.run(_STEPS)) is not None:
                assignment[:, nodes] = found[:, nodes]
                missing[:, group] -= added
                break
        else:
            if (failures := failures + 1) == _MOST_FAILURES:
                break
    return assignment if missing.sum() < lacking else None


def _batches(missing: Ints) -> Iterator[tuple[int, Ints]]:
    """Yields a group and a few of its missing pods, by class, since a few nodes cannot make room for many."""
    for group in np.flatnonzero(missing.any(axis=0)).tolist():
        classes = np.repeat(np.arange(len(missing)), missing[:, group])
        for start in range(0, len(classes), _BATCH):
            yield group, np.bincount(classes[start : start + _BATCH], minlength=len(missing))


def _partners(problem: Problem, assignment: Ints, own: Ints, others: Mask, count: int) -> Ints:
    """Returns so many of the other nodes that can both give a pod to these and take one from them."""
    gives = assignment[problem.most[:, own].any(axis=1)].any(axis=0)
    takes = problem.most[assignment[:, own].any(axis=1)].any(axis=0)
    return _roomiest(problem, assignment, np.flatnonzero(others & gives & takes), count)


def _roomiest(problem: Problem, assignment: Ints, nodes: Ints, count: int) -> Ints:
    """Returns so many of the nodes: for each of their limits in turn, the one with the most room left."""
    limits = problem.limits
    used = np.take_along_axis(limits.demand.T @ assignment[:, nodes], limits.limit_at[:, nodes], axis=0)
    free = (limits.room[:, nodes] - used)[limits.binds[:, nodes].any(axis=1)]
    ranked = np.argsort(-free, axis=1, kind="stable").T.ravel().tolist()
    return nodes[list(dict.fromkeys([*ranked, *range(len(nodes))]))[:count]]
