"""Locks that can stand in for each other, and sets of locks written as choices among them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from podfit.devices.allocator import is_barred
from podfit.model.clock import tick
from podfit.model.taints import Taint, is_cordon
from podfit.questions.taints_to_lift.locks import Lock, Locked


class Choice(NamedTuple):
    """Any `take` of the bundles."""

    take: int
    bundles: tuple[tuple[Taint, ...], ...]


def equivalent_locks(locked: Locked) -> list[list[Lock]]:
    """Swapping two of a class, with their nodes or devices, turns every placement into another."""
    problem = locked.problem
    batch = replace(problem.batch, switchable=frozenset())
    traits = [trait for rule in problem.filters.rules for trait in rule.node_symmetry(batch)]
    on_node = problem.filters.devices.catalog.inventory.on_node
    classes: dict[Hashable, list[Lock]] = defaultdict(list)
    for lock in locked.locks:
        tick()
        node = min(lock.nodes)
        group, is_alone = (
            problem.limits.alike.domain_of[node],
            len(lock.nodes) == len(locked.locks_on[node]) == 1,
        )
        if is_alone and group >= 0 and not problem.start.nominees.get(node):
            devices = frozenset((on_node[node].index(device), a) for device, a in lock.devices)
            is_unlisted = lock.taints[0].origin == "cordon" and not any(
                map(is_cordon, locked.snapshot.nodes[node].source.spec.taints)
            )
            key: Hashable = (group, lock.classes, devices, is_unlisted, *(trait[node] for trait in traits))
        else:
            key = _device_likeness(locked, lock, node)
        classes[lock.cost, len(lock.taints), key].append(lock)
    return list(classes.values())


def _device_likeness(locked: Locked, lock: Lock, node: int) -> Hashable:
    device, start, catalog = lock.device, locked.problem.start, locked.problem.filters.devices.catalog
    if device is None or device.shareable or device.counters or len(device.nodes) > 1:
        return lock
    needs = dict.fromkeys(want.need for _, wants in locked.wants_on(node) for want in wants)
    uses = tuple(
        (
            catalog.verdict(a.selection, device),
            start.ledger.is_available(a, device),
            is_barred(a, device, start.lifted),
            frozenset(
                other is lock or other for other in locked.locks_on[node] if (device, a) in other.devices
            ),
        )
        for a in locked.alternatives_on(node)
    )
    return node, uses, tuple(c.values(device) for need in needs for c in need.constraints)


def choices_in(locks: frozenset[Lock], classes: Iterable[Sequence[Lock]]) -> list[Choice]:
    """The set and all its mirror images."""
    counted = ((sum(lock in locks for lock in same), same) for same in classes)
    return [Choice(take, tuple(sorted(lock.taints for lock in same))) for take, same in counted if take]


def merged(groups: Iterable[Sequence[Choice]]) -> list[list[Choice]]:
    """The same sets in fewer groups: two that differ only in one choice of a single bundle become one."""
    result = [list(group) for group in groups]
    while True:
        for first, second in combinations(result, 2):
            own, other = set(first) - set(second), set(second) - set(first)
            if [choice.take for choice in own] == [choice.take for choice in other] == [1]:
                mine = own.pop()
                first[first.index(mine)] = Choice(1, tuple(sorted(mine.bundles + other.pop().bundles)))
                result.remove(second)
                break
        else:
            return result
