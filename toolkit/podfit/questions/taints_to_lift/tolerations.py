"""Fixes that leave the taints in place, and let some workloads past them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial

from podfit.cluster.cluster import snapshot_of
from podfit.devices.inventory import inventory
from podfit.devices.needs import DeviceMatcher
from podfit.edits.tolerating import accepts_tolerations
from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.questions.taints_to_lift.edit_space import PlainEdits
from podfit.questions.taints_to_lift.goal import Fix, Goal, Progress, Toleration
from podfit.questions.taints_to_lift.search import find_plain_fix
from podfit.rules.filters import Filters
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.rule import Elsewhere
from podfit.solve.core.problem import Plan
from podfit.solve.explain.conflict import blocking_taints
from podfit.workloads.family import owners_in


def find_tolerations(goal: Goal, progress: Progress) -> None:
    """Finds the fewest, each for one workload and one exact taint, and of those the ones that open the least."""
    snapshot = snapshot_of(goal.cluster)
    matched = by_key(blocking_taints(snapshot), _spelling)
    opened: dict[Toleration, list[Taint]] = {}
    non_monotone: set[Toleration] = set()
    accepts = cache(partial(accepts_tolerations, snapshot))
    for pod in {(_holder(snapshot, p), p.profile): p for p in goal.pods_in(snapshot)}.values():
        tick()
        # Tolerating can add a spread domain, have a DaemonSet make pods, or keep a nomination alive.
        can_harm = pod.is_daemon or pod.nominated or _reads_far_taints(snapshot, pod)
        for spelling in dict.fromkeys(map(_spelling, _in_the_way(snapshot, pod))):
            toleration = Toleration(_holder(snapshot, pod), *spelling)
            is_unprotected = all(taint in goal.costs for taint in matched[spelling])
            if is_unprotected and accepts(toleration.workload, on_devices=toleration.on_devices):
                opened[toleration] = matched[spelling]
                non_monotone |= {toleration} if can_harm else set()
    unit = sum(map(len, opened.values())) + 1
    costs = {each: unit * max(goal.costs[t] for t in taints) + len(taints) for each, taints in opened.items()}
    space = PlainEdits(goal, costs, costs.keys() - non_monotone, partial(_tolerating, goal, opened))
    find_plain_fix(space, progress)


def _spelling(taint: Taint) -> tuple[bool, str, str, str]:
    return taint.origin in ("device", "rule"), taint.key, taint.value, taint.effect


def _reads_far_taints(snapshot: Snapshot, pod: Pod) -> bool:
    return Elsewhere.TAINTS in snapshot.derive(Filters).depends_on(pod)


def _holder(snapshot: Snapshot, pod: Pod) -> str:
    """Returns the topmost object of the input that holds the pod's tolerations."""
    holder = snapshot.derive(owners_in).holder(pod.owners)
    namespace, _, name = pod.name.partition("/")
    return full_name(holder) if holder else f"{namespace}/pod/{name}"


def _in_the_way(snapshot: Snapshot, pod: Pod) -> Iterator[Taint]:
    matcher, counts_all = snapshot.derive(DeviceMatcher), _reads_far_taints(snapshot, pod)
    for node, matches in zip(
        snapshot.nodes, snapshot.derive(NodeAffinity).matching(pod).tolist(), strict=True
    ):
        yield from (pod.profile.barred_by(node.taints) if node.taints and (matches or counts_all) else ())
    alternatives = [each for want in matcher.own_wants(pod) for each in want.need.alternatives]
    for device in inventory(snapshot).devices if alternatives else ():
        for alternative in alternatives if device.taints else ():
            if matcher.verdict(alternative.selection, device) is True:
                yield from barring(device.taints, alternative.tolerations)


def _tolerating(goal: Goal, opened: dict[Toleration, list[Taint]], tolerations: Sequence[Toleration]) -> Fix:
    spellings = defaultdict(list)
    # A toleration of nodes replaces the pods, whose new claims must have their own tolerations by then.
    for each in sorted(tolerations, key=lambda each: not each.on_devices):
        spellings[each.workload, each.on_devices].append(f"{each.key}={each.value}:{each.effect}")
    cluster = goal.cluster
    for (workload, on_devices), taints in spellings.items():
        cluster = cluster.tolerate(workload, taints, devices=on_devices)
    passed = dict.fromkeys(taint for each in tolerations for taint in opened[each])
    return Fix(cluster, Plan(), tuple(passed), tuple(tolerations))
