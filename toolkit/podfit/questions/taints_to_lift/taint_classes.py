"""The options of lifting: the taints that could matter to some pods, in classes by what they bar."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podfit.devices.inventory import Device
from podfit.devices.needs import Alternative, PendingClaim
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, tolerated
from podfit.rules.census import Mask
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem


@dataclass(frozen=True, eq=False)
class TaintClass:
    """Taints that bar the very same things, so that lifting only some of them changes nothing."""

    taints: tuple[Taint, ...]
    cost: int
    nodes: frozenset[int]
    classes: frozenset[int]
    """The classes of pod that these taints keep off their node, or from being created there."""
    devices: frozenset[tuple[Device, Alternative]]

    @property
    def device(self) -> Device | None:
        """The one device that these taints bar, if they bar nothing else."""
        devices = {device for device, _ in self.devices}
        return devices.pop() if len(devices) == 1 == len(self.nodes) else None


def taints_of(options: Iterable[TaintClass]) -> frozenset[Taint]:
    return frozenset(taint for option in options for taint in option.taints)


class LiftingProblem:
    """Pods to place, where each taint in `costs` may be lifted at that cost.

    Each of the `daemons` exists, and must be placed, exactly when all of its taints are lifted.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        pods: Sequence[Pod],
        costs: Mapping[Taint, int],
        daemons: Mapping[Pod, frozenset[Taint]],
    ) -> None:
        self.snapshot, self.pods, self.costs, self.daemons = snapshot, pods, costs, daemons
        self.problem = Problem(
            State(snapshot),
            [*pods, *daemons],
            switchable=frozenset(costs),
            tag=lambda pod: pod.name if pod in daemons else None,
        )
        self.needed = self.problem.sizes * np.array([p not in daemons for p in self.problem.batch.pods], bool)
        """For each class of pod, how many exist whatever is lifted."""

    def pods_under(self, lifted: frozenset[Taint]) -> list[Pod]:
        return [*self.pods, *(pod for pod, taints in self.daemons.items() if taints <= lifted)]

    @cached_property
    def options(self) -> list[TaintClass]:
        """The classes of taints that matter. Lifting any other taint changes nothing for these pods."""
        bars: dict[Taint, set[Hashable]] = defaultdict(set)
        nodes: dict[Taint, set[int]] = defaultdict(set)
        for taint, node, barred in (*self._node_bars(), *self._device_bars()):
            bars[taint].add(barred)
            nodes[taint].add(node)
        grouped: dict[Hashable, list[Taint]] = defaultdict(list)
        for taint in self.costs:
            if taint in bars:
                # A cordon bars a spread domain only once its taint shows, so it may differ from the others.
                is_apart = taint.origin == "cordon" and self.reads_far_taints.any()
                grouped[frozenset(bars[taint]), frozenset(nodes[taint]), is_apart].append(taint)
        return [
            TaintClass(
                tuple(taints),
                sum(map(self.costs.__getitem__, taints)),
                frozenset(nodes[taints[0]]),
                frozenset(each for each in bars[taints[0]] if isinstance(each, int)),
                frozenset(each for each in bars[taints[0]] if isinstance(each, tuple)),
            )
            for taints in grouped.values()
        ]

    @cached_property
    def reads_far_taints(self) -> Mask:
        """For each class of pod, whether its place on one node can depend on the taints of another."""
        changes = map(self.problem.filters.depends_on, self.problem.batch.pods)
        return np.array([Elsewhere.TAINTS in each for each in changes], dtype=bool)

    @cached_property
    def joint_limits(self) -> Mask:
        """By row and node, whether a limit binds several classes together. `most` says all that the others do."""
        limits = self.problem.limits
        return np.asarray(limits.binds & (np.count_nonzero(limits.demand, axis=0) > 1)[limits.limit_at])

    def _node_bars(self) -> Iterator[tuple[Taint, int, int]]:
        problem, pods = self.problem, self.problem.batch.pods
        untolerated: dict[str, Mask] = {}
        for node in self.snapshot.nodes:
            tick()
            for taint in filter(self.costs.__contains__, node.taints):
                if taint.spelling not in untolerated:
                    bars = [not pod.profile.overlooks(taint) for pod in pods]
                    untolerated[taint.spelling] = np.array(bars, dtype=bool)
                concerned = (problem.most[:, node.index] > 0) | self.reads_far_taints
                for pod_class in np.flatnonzero(untolerated[taint.spelling] & concerned).tolist():
                    yield taint, node.index, pod_class
        for pod, taints in self.daemons.items():
            for taint in taints:
                yield taint, self.snapshot.node_by_name[taint.target].index, problem.class_of[pod]

    def _device_bars(self) -> Iterator[tuple[Taint, int, tuple[Device, Alternative]]]:
        matcher, ledger = self.problem.filters.devices.matcher, self.problem.start.ledger
        for node, devices in enumerate(matcher.inventory.on_node):
            if any(taint in self.costs for device in devices for taint in device.taints):
                tick()
                for alternative in self.alternatives_on(node):
                    for device in matcher.selected(alternative.selection, node):
                        for taint in filter(self.costs.__contains__, device.taints):
                            is_free = ledger.is_available(alternative, device)
                            if is_free and not tolerated(alternative.tolerations, taint):
                                yield taint, node, (device, alternative)

    @cached_property
    def device_users(self) -> list[list[int]]:
        """The classes of pod that ask for devices, grouped by what they ask for."""
        rule, groups = self.problem.filters.devices, defaultdict(list)
        for pod_class, pod in enumerate(self.problem.batch.pods):
            if rule.concerns(pod):
                groups[rule.signature(pod), rule.matcher.backed_requests(pod)].append(pod_class)
        return list(groups.values())

    def wants_on(self, node: int) -> list[tuple[list[int], Sequence[PendingClaim]]]:
        """Returns the groups of `device_users` that might go to the node, each with its claims there."""
        problem, matcher = self.problem, self.problem.filters.devices.matcher
        most = problem.most[:, node].tolist()
        return [
            (same, matcher.wants(problem.classes[same[0]][0], self.snapshot.nodes[node]))
            for same in self.device_users
            if any(most[pod_class] for pod_class in same)
        ]

    def alternatives_on(self, node: int) -> list[Alternative]:
        needs = dict.fromkeys(want.need for _, wants in self.wants_on(node) for want in wants)
        return list(dict.fromkeys(alternative for need in needs for alternative in need.alternatives))

    @cached_property
    def options_on(self) -> dict[int, list[TaintClass]]:
        """The options on each node, the cheapest first."""
        found = defaultdict(list)
        for option in sorted(self.options, key=lambda option: option.cost):
            for node in option.nodes:
                found[node].append(option)
        return dict(found)

    def used_by(self, plan: Plan) -> frozenset[TaintClass]:
        """Returns the options that bar a node or a device of the plan's own pods."""
        return frozenset(
            option
            for pod, node, picks in plan.steps
            if node and pod not in self.daemons
            for option in self.options_on.get(node.index, ())
            if self.problem.class_of.get(pod) in option.classes
            or any((pick.device, pick.alternative) in option.devices for pick in picks)
        )

    def options_for(self, pods: Sequence[Pod], taken: frozenset[TaintClass]) -> frozenset[TaintClass]:
        """Returns more options, which open about half the room that these pods need, on the nodes that are cheapest."""
        classes, counts = np.unique([self.problem.class_of[pod] for pod in pods], return_counts=True)
        offers = []
        for node, options in self.options_on.items():
            if closed := [option for option in options if option not in taken]:
                most = self.problem.most[classes, node]
                if (fitting := counts[most > 0]).any():
                    share = fitting.sum() / len(pods) / max((fitting / most[most > 0]).sum(), 1)
                    offers.append((share, closed))
        offers.sort(key=lambda offer: -offer[0] / sum(option.cost for option in offer[1]))
        enough = np.searchsorted(np.cumsum([share for share, _ in offers]), 1 / 2) + 1
        return frozenset(option for _, closed in offers[:enough] for option in closed)

    def options_in(self, plan: Plan) -> frozenset[TaintClass]:
        return frozenset(option for option in self.options if option.taints[0] in plan.lifted)
