"""Proofs that no plan drains a node, for the rules that the cuts leave out: spread, affinity and anti-affinity.

That a drain fails today is no proof, since earlier waves may move the pods that stand in its way.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.drain_plan.bounds import Bounds
from podfit.questions.drain_plan.stages import pods_on
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Measure
from podfit.rules.conditions import Balance
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State
from podfit.solve.core.effort import rounds_to_spare
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import weighed
from podfit.solve.displacement.capacity import Capacity
from podfit.solve.search import Search

_ALL_BUT_DEPARTURES = Elsewhere.ARRIVALS | Elsewhere.TAINTS
"""A constraint that these changes cannot loosen still holds at every later stage, as no pod's going breaks it."""


def refuted(bounds: Bounds, nodes: Collection[int]) -> Iterator[int]:
    """Yields those of the nodes that a search proves never to drain. It takes one or two searches for each."""
    left = sorted(nodes)
    for node in _unaided(bounds, list(left)):
        left.remove(node)
        yield node
    yield from _crowded(bounds, left) if left else ()


def unbalanced(bounds: Bounds) -> dict[int, list[Pod]]:
    """Returns the nodes without which no counts that the waves could reach are within a skew, with their pods."""
    found: dict[int, list[Pod]] = {}
    capacity = bounds.capacity
    emptied, named = capacity.stand_ins.emptied, capacity.stand_ins.before.node_by_name
    examples = [*capacity.examples, *_newcomers(capacity)]
    batch = Batch([[pod] for pod in examples], State(emptied), frozenset(), capacity.most)
    homes = np.array([named[pod.node or ""].index for pod in capacity.pods], dtype=np.int64)
    for rule in emptied.derive(Filters).rules:
        for balance in rule.balances(batch):
            tick()
            classes, topology = balance.classes, balance.topology
            if (
                balance.weights != dict.fromkeys(classes, 1)
                or max(classes) >= len(capacity.most)
                or any(Elsewhere.TAINTS in rule.depends_on(examples[k]) for k in classes)
            ):
                continue
            own = np.flatnonzero(np.isin(capacity.pod_class, classes))
            if not topology.covers[homes[own]].all():
                continue
            today = balance.counts + topology.sums(np.bincount(homes[own], minlength=len(named)))
            unable = np.bincount(homes[own[capacity.home[own] >= 0]], minlength=len(named))
            places = capacity.most[classes].sum(axis=0) + unable
            for node in np.unique(homes[own]).tolist():
                pods = _settled(capacity, [capacity.pods[n] for n in own[homes[own] == node]])
                if pods and node in bounds.due and not _may_balance(balance, today, places, node):
                    found.setdefault(node, pods)
    return found


def _may_balance(balance: Balance, today: Ints, places: Ints, node: int) -> bool:
    """Says whether a wave with this node might end within the skew. Each wave keeps the sum of `today`'s counts."""
    skew, total, count = balance.skew, int(today.sum()), len(today)
    room = balance.counts + balance.topology.sums(places)
    # A domain grows only to within the skew of all the others.
    ever = min((total + (count - 1) * skew) // count, int(room.min()) + skew)
    room[balance.topology.domain_of[node]] -= places[node]
    floor, most = int(room.min()), np.minimum(room, np.maximum(today, ever))
    # The lowest count can fall only if another rises, which a skew of 1 forbids.
    if skew == 1 and floor < today.min():
        return False
    as_receiver = np.minimum(most, floor + skew)
    return bool(((as_receiver > balance.counts) & (most.sum() - most + as_receiver >= total)).any())


def _unaided(bounds: Bounds, nodes: Sequence[int]) -> Iterator[int]:
    """Finds the nodes whose pods need others that no earlier wave can bring, and have no place without them."""
    capacity = bounds.capacity
    stand_ins = capacity.stand_ins
    filters = stand_ins.emptied.derive(Filters)
    gone = dict.fromkeys([*stand_ins.restartable, *pods_on(stand_ins.before, bounds.due)])
    movers = [*gone, *_newcomers(capacity)]

    @cache
    def homes(measure: Measure) -> set[str | None]:
        """Returns the nodes of the pods that count and may move, with None for one that can leave a node that stays."""
        return {None if pod in stand_ins.restartable else pod.node for pod in movers if measure.weigh(pod)}

    def is_unaided(pod: Pod) -> bool:
        successor = stand_ins.successors[pod]
        rules = (r for r in filters.concerning(successor) if Elsewhere.ARRIVALS in r.depends_on(successor))
        measures = [measure for rule in rules for measure in rule.counts_elsewhere(successor)]
        return bool(measures) and all(homes(measure) <= {pod.node} for measure in measures)

    def changes(pod: Pod) -> Elsewhere:
        return Elsewhere.TAINTS if pod in strict else _ALL_BUT_DEPARTURES

    for node in () if _has_nominees(capacity) else nodes:
        pods = _settled(capacity, [pod for pod in pods_on(stand_ins.before, [node]) if pod in stand_ins.of])
        if strict := {stand_ins.of[pod]: pod for pod in pods if is_unaided(pod)}:
            state, loose = stand_ins.relaxed(gone, changes)
            if _has_no_place(state, [loose[pod] for pod in pods], node):
                yield node


def _crowded(bounds: Bounds, nodes: Sequence[int]) -> Iterator[int]:
    """Finds the nodes without which the pods that the plan moves cannot all be placed, however they are arranged."""
    capacity = bounds.capacity
    stand_ins = capacity.stand_ins
    reads_others = any(map(stand_ins.emptied.derive(Filters).counts_elsewhere, capacity.examples))
    if reads_others and not _has_nominees(capacity):
        moving = pods_on(stand_ins.before, bounds.due)
        capacity = Capacity(stand_ins, moving=moving, changes=_ALL_BUT_DEPARTURES)
    whole = capacity.problem
    for node in nodes:
        needy = capacity.pod_class[(capacity.home < 0) | (capacity.home == node)]
        counts = np.bincount(needy, minlength=len(whole.classes)).tolist()
        pods = [pod for members, n in zip(whole.classes, counts, strict=True) for pod in members[:n]]
        if _has_no_place(whole.start, pods, node):
            yield node


def _has_no_place(start: State, pods: Sequence[Pod], node: int) -> bool:
    """Says whether it is proved that the pods cannot all be placed on the other nodes."""
    problem = Problem(start, pods, nodes=np.arange(len(start.snapshot.nodes)) != node)
    search = Search(problem, [weighed(problem, lambda _: True)])
    search.reach(len(pods), rounds_to_spare(pods))
    return search.bounds[0] < len(pods)


def _has_nominees(capacity: Capacity) -> bool:
    """Whether a pod is nominated. A relaxed state counts it as running, which is sound only for local rules."""
    return any(pod.nominated for pod in capacity.stand_ins.before.pending)


def _settled(capacity: Capacity, pods: Sequence[Pod]) -> list[Pod]:
    """Returns the pods that stay on their node until it is drained."""
    return [pod for pod in pods if pod not in capacity.stand_ins.restartable]


def _newcomers(capacity: Capacity) -> list[Pod]:
    """Returns the members of groups that are on no node today, and that a wave may start with the rest."""
    successors = {capacity.stand_ins.successors[pod] for pod in capacity.pods}
    return [pod for pod in capacity.stand_ins.emptied.waiting if pod.groups and pod not in successors]
