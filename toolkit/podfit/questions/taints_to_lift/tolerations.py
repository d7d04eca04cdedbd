"""Fixes that leave the taints in place, and let some workloads past them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

import numpy as np

from podfit.cluster.cluster import snapshot_of, with_changes
from podfit.devices.inventory import inventory
from podfit.devices.needs import DeviceMatcher
from podfit.edits.tolerating import accepts_tolerations, tolerate_on_nodes
from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.questions.taints_to_lift.edit_space import PlainEdits
from podfit.questions.taints_to_lift.goal import Fix, Goal, Progress, Toleration, as_tolerated
from podfit.questions.taints_to_lift.search import find_plain_fix
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.explain.conflict import blocking_taints
from podfit.solve.optimize.driver import Optimizer
from podfit.workloads.family import owners_in

_FEW, _PATIENCE = 24, 4


def find_tolerations(goal: Goal, progress: Progress) -> None:
    """Finds the fewest, each for one workload and one exact taint, and of those the ones that open the least."""
    snapshot = snapshot_of(goal.cluster)
    matched = by_key(blocking_taints(snapshot), as_tolerated)
    dearest = {
        spelling: max(map(goal.costs.__getitem__, taints))
        for spelling, taints in matched.items()
        if all(taint in goal.costs for taint in taints)
    }
    opened: dict[Toleration, list[Taint]] = {}
    non_monotone: set[Toleration] = set()
    accepts = cache(partial(accepts_tolerations, snapshot))
    for pod in {(p.owners or p.name, p.profile): p for p in goal.pods_in(snapshot)}.values():
        tick()
        # Tolerating can add a spread domain, have a DaemonSet make pods, or keep a nomination alive.
        can_harm = pod.is_daemon or pod.nominated or _reads_far_taints(snapshot, pod)
        for spelling in dict.fromkeys(map(as_tolerated, _in_the_way(snapshot, pod))):
            toleration = Toleration(_holder(snapshot, pod), *spelling)
            if spelling in dearest and accepts(toleration.workload, on_devices=toleration.on_devices):
                opened[toleration] = matched[spelling]
                non_monotone |= {toleration} if can_harm else set()
    unit = sum(map(len, opened.values())) + 1
    costs = {each: unit * dearest[each[1:]] + len(taints) for each, taints in opened.items()}
    edit = partial(_tolerating, goal, opened)
    find_plain_fix(_ToleratingSpace(goal, costs, costs.keys() - non_monotone, edit), progress)


class _ToleratingSpace(PlainEdits[Toleration]):
    def improve(self, search: Optimizer[Toleration, Fix], level: int) -> None:
        """Shrinks the fix. Among many tolerations, it first bisects for how many of the most promising are enough."""
        if len(self.costs) <= _FEW:
            search.shrink(level)
            return
        order = self._most_promising
        if search.best and not (level or search.works(frozenset(), 1)):
            bisect_left(range(len(order)), True, key=lambda count: search.works(frozenset(order[:count]), 1))
        search.drop(order[::-1], max(level, 1), _PATIENCE << level)

    @cached_property
    def _most_promising(self) -> list[Toleration]:
        """Each workload's widest toleration comes first: of those that lack places, and then of the bulkiest."""
        snapshot = snapshot_of(self.goal.cluster)
        problem = Problem(State(snapshot), self.goal.pods_in(snapshot))
        bulk, cramped = defaultdict[str, float](float), set[str]()
        for pod_class, pods in enumerate(problem.classes):
            tick()
            for holder in map(partial(_holder, snapshot), pods):
                bulk[holder] += problem.limits.bulk.item(pod_class)
                if problem.ceilings[pod_class] < len(pods) or problem.filters.topologies(pods[0]):
                    cramped.add(holder)
        widest = {each.workload: each for each in sorted(self.costs, key=self.costs.__getitem__)}
        return sorted(
            self.costs, key=lambda t: (t != widest[t.workload], t.workload not in cramped, -bulk[t.workload])
        )


def _reads_far_taints(snapshot: Snapshot, pod: Pod) -> bool:
    return Elsewhere.TAINTS in snapshot.derive(Filters).depends_on(pod)


def _holder(snapshot: Snapshot, pod: Pod) -> str:
    """Returns the topmost object of the input that holds the pod's tolerations."""
    holder = snapshot.derive(owners_in).holder(pod.owners)
    namespace, _, name = pod.name.partition("/")
    return full_name(holder) if holder else f"{namespace}/pod/{name}"


def _tainted_alike(snapshot: Snapshot) -> list[tuple[Taint, Ints]]:
    """Returns one node's taint of each spelling, with the nodes that have such a taint."""
    pairs = ((taint, node.index) for node in snapshot.nodes for taint in node.taints)
    alike = by_key(pairs, lambda pair: (pair[0].origin, as_tolerated(pair[0]))).values()
    return [(same[0][0], np.array([node for _, node in same])) for same in alike]


def _in_the_way(snapshot: Snapshot, pod: Pod) -> Iterator[Taint]:
    matcher, counts_all = snapshot.derive(DeviceMatcher), _reads_far_taints(snapshot, pod)
    matching = snapshot.derive(NodeAffinity).matching(pod)
    for taint, nodes in snapshot.derive(_tainted_alike):
        if counts_all or matching[nodes].any():
            yield from pod.profile.barred_by([taint])
    alternatives = [each for want in matcher.own_wants(pod) for each in want.need.alternatives]
    for device in inventory(snapshot).devices if alternatives else ():
        for alternative in alternatives if device.taints else ():
            if matcher.verdict(alternative.selection, device) is True:
                yield from barring(device.taints, alternative.tolerations)


def _tolerating(goal: Goal, opened: dict[Toleration, list[Taint]], tolerations: Sequence[Toleration]) -> Fix:
    on_nodes, on_devices = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for each in tolerations:
        spelling = f"{each.key}={each.value}:{each.effect}"
        (on_devices if each.on_devices else on_nodes)[each.workload].append(spelling)
    cluster = goal.cluster
    # A toleration of nodes replaces the pods, whose new claims must have their own tolerations by then.
    # Workloads may share a claim's template, so these edits go one by one.
    for workload, taints in on_devices.items():
        tick()
        cluster = cluster.tolerate(workload, taints, devices=True)
    if on_nodes:
        store, changes = tolerate_on_nodes(snapshot_of(cluster), on_nodes)
        cluster = with_changes(cluster, store, *changes)
    alike = {each[1:]: opened[each] for each in tolerations}
    passed = dict.fromkeys(taint for taints in alike.values() for taint in taints)
    return Fix(cluster, Plan(), tuple(passed), tuple(tolerations))
