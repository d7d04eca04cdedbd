"""Options that can stand in for each other, and sets of options written as choices among them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from podfit.devices.allocator import is_barred
from podfit.model.clock import tick
from podfit.model.taints import Taint, is_cordon
from podfit.questions.taints_to_lift.taint_classes import LiftingProblem, TaintClass
from podfit.solve.core.symmetry import node_classes


class AnyOf(NamedTuple):
    """A choice of any `take` of the bundles."""

    take: int
    bundles: tuple[tuple[Taint, ...], ...]


def equivalent_options(lifting: LiftingProblem) -> list[list[TaintClass]]:
    """Returns classes of options. Swapping two, with their nodes or devices, turns every placement into another."""
    problem = lifting.problem
    alike = node_classes(problem, edited=True).domain_of
    on_node = problem.filters.devices.matcher.inventory.on_node
    classes: dict[Hashable, list[TaintClass]] = defaultdict(list)
    for option in lifting.options:
        tick()
        node = min(option.nodes)
        if len(option.nodes) == len(lifting.options_on[node]) == 1 and problem.most[:, node].any():
            devices = frozenset((on_node[node].index(device), a) for device, a in option.devices)
            is_unlisted = option.taints[0].origin == "cordon" and not any(
                map(is_cordon, lifting.snapshot.nodes[node].source.spec.taints)
            )
            key: Hashable = (alike[node], option.classes, devices, is_unlisted)
        else:
            key = _device_symmetry(lifting, option, node)
        classes[option.cost, len(option.taints), key].append(option)
    return list(classes.values())


def _device_symmetry(lifting: LiftingProblem, option: TaintClass, node: int) -> Hashable:
    device, start, matcher = option.device, lifting.problem.start, lifting.problem.filters.devices.matcher
    if device is None or device.shareable or device.counters or len(device.nodes) > 1:
        return option
    needs = dict.fromkeys(want.need for _, wants in lifting.wants_on(node) for want in wants)
    uses = tuple(
        (
            matcher.verdict(a.selection, device),
            start.ledger.is_available(a, device),
            is_barred(a, device, start.lifted),
            frozenset(
                other is option or other for other in lifting.options_on[node] if (device, a) in other.devices
            ),
        )
        for a in lifting.alternatives_on(node)
    )
    return node, uses, tuple(c.values(device) for need in needs for c in need.constraints)


def with_mirror_images(
    options: frozenset[TaintClass], classes: Iterable[Sequence[TaintClass]]
) -> list[AnyOf]:
    """Returns the set and all its mirror images, as one choice from each class."""
    counted = ((sum(option in options for option in same), same) for same in classes)
    return [AnyOf(take, tuple(sorted(option.taints for option in same))) for take, same in counted if take]


def merged(groups: Iterable[Sequence[AnyOf]]) -> list[list[AnyOf]]:
    """Returns the same sets in fewer groups. Two that differ only in one choice of a single bundle become one."""
    result = [list(group) for group in groups]
    while True:
        for first, second in combinations(result, 2):
            own, other = set(first) - set(second), set(second) - set(first)
            if [choice.take for choice in own] == [choice.take for choice in other] == [1]:
                mine = own.pop()
                first[first.index(mine)] = AnyOf(1, tuple(sorted(mine.bundles + other.pop().bundles)))
                result.remove(second)
                break
        else:
            return result
