"""Finds devices for a pod's claims on one node, trying them in kube-scheduler's order."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import combinations

from podfit.devices.inventory import Device
from podfit.devices.ledger import Ledger, Pick
from podfit.devices.needs import (
    MAX_DEVICES_PER_CLAIM,
    Alternative,
    Constraint,
    DeviceMatcher,
    PendingClaim,
    SelectorFailure,
)
from podfit.model.clock import tick
from podfit.model.taints import Taint, barring


def is_barred(alternative: Alternative, device: Device, lifted: frozenset[Taint]) -> bool:
    return bool(device.taints) and not lifted.issuperset(barring(device.taints, alternative.tolerations))


def holds(constraint: Constraint, picks: Sequence[Pick]) -> bool:
    values = [constraint.values(pick.device) for pick in picks if pick.alternative.name in constraint.scope]
    if not all(values):
        return False
    if constraint.distinct:
        return not any(first & second for first, second in combinations(values, 2))
    return not values or bool(frozenset.intersection(*values))


def request_key(request: Sequence[Alternative]) -> Hashable:
    """Returns a value that requests share if they select the same devices."""
    return tuple(alternative.selection for alternative in request)


def is_slice(device: Device) -> bool:
    """Says whether one claim takes the whole device, and with it a part of something that others draw on too."""
    return bool(device.counters) and not device.shareable


class Allocator:
    """One search for a pod's devices on one node. It leaves the ledger as it found it.

    If `reserved` is given, a request takes only the slices that are paired there with its `request_key`.
    """

    def __init__(
        self,
        matcher: DeviceMatcher,
        ledger: Ledger,
        wants: Sequence[PendingClaim],
        node: int,
        lifted: frozenset[Taint],
        reserved: Collection[Hashable] | None = None,
    ) -> None:
        self._matcher, self._ledger, self._node, self._lifted = matcher, ledger, node, lifted
        self._wants, self._reserved = wants, reserved
        self._requests = [(want, request) for want in wants for request in want.need.requests]
        self._picks: list[Pick] = []
        self._is_stalled = any(matcher.stalled_by(want.need, node) for want in wants)
        self._usable = {a: self._find_usable(a, request) for _, request in self._requests for a in request}
        self._classes: dict[Device, Hashable] = {}

    def first_fit(self) -> tuple[Pick, ...] | None:
        if not self._has_enough():
            return None
        try:
            return tuple(self._picks) if self._fill(0) else None
        finally:
            self._undo(0)

    def first_failure(self) -> SelectorFailure | None:
        """Returns the selector error that the scheduler's search would meet, if any.

        It runs selectors on every device for `All`, and else on free devices in order until it succeeds.
        """
        verdicts = (self._matcher.verdict(a.selection, d) for a, devices in self._scanned() for d in devices)
        return next((verdict for verdict in verdicts if isinstance(verdict, SelectorFailure)), None)

    def _scanned(self) -> Iterator[tuple[Alternative, Sequence[Device]]]:
        if self._is_stalled:
            return
        devices = self._matcher.inventory.on_node[self._node]
        yield from ((a, devices) for a in self._usable if a.amount is None)
        last = {pick[:2]: devices.index(pick.device) for pick in self.first_fit() or ()}
        for want, request in self._requests:
            for alternative in request:
                end = last.get((want.claim, alternative))
                free = [d for d in devices[:end] if alternative.admin or not self._ledger.is_exhausted(d)]
                yield alternative, free
                if end is not None:
                    break
            if not any(self._usable[alternative] for alternative in request):
                return

    def usable(self, alternative: Alternative) -> list[Device]:
        """Returns the free devices that the alternative could take, or none if they are too few for it."""
        return self._usable[alternative]

    def accepts(self, picks: Sequence[Pick]) -> bool:
        """Returns whether these picks are one valid allocation of all the claims."""
        try:
            for want, request in self._requests:
                own = [pick for pick in picks if pick.claim == want.claim and pick.alternative in request]
                if not own or not self._is_whole(own) or not all(self._take(want, *pick[1:]) for pick in own):
                    return False
            return len(self._picks) == len(picks)
        finally:
            self._undo(0)

    def _is_whole(self, picks: Sequence[Pick]) -> bool:
        alternative, devices = picks[0].alternative, {pick.device for pick in picks}
        usable = self._usable[alternative]
        return (
            all(pick.alternative == alternative for pick in picks)
            and len(devices) == len(picks) == (alternative.amount or len(usable))
            and devices <= set(usable)
        )

    def _find_usable(self, alternative: Alternative, request: Sequence[Alternative]) -> list[Device]:
        selected = () if self._is_stalled else self._matcher.selected(alternative.selection, self._node)
        reserved, key = self._reserved, request_key(request)
        usable = [
            device
            for device in selected
            if (reserved is None or (key, device) in reserved or not is_slice(device))
            and self._ledger.is_available(alternative, device)
            and not is_barred(alternative, device, self._lifted)
        ]
        return usable if len(usable) >= (alternative.amount or len(selected)) else []

    def _has_enough(self) -> bool:
        """Rules out a shortage by counting devices, which backtracking would take exponential time to do."""
        needed, exclusive = 0, set()
        for _, request in self._requests:
            possible = [alternative for alternative in request if self._usable[alternative]]
            if not possible:
                return False
            if len(self._requests) > 1 and not possible[0].admin:
                devices = {device for alternative in possible for device in self._usable[alternative]}
                if not any(device.shareable for device in devices):
                    needed += min(a.amount or len(self._usable[a]) for a in possible)
                    exclusive |= devices
        return needed <= len(exclusive)

    def _fill(self, position: int) -> bool:
        if position == len(self._requests):
            return True
        return any(
            self._choose(position, alternative, 0, alternative.amount or len(self._usable[alternative]))
            for alternative in self._requests[position][1]
            if self._usable[alternative]
        )

    def _choose(self, position: int, alternative: Alternative, start: int, left: int) -> bool:
        if not left:
            return self._fill(position + 1)
        want, usable, depth = self._requests[position][0], self._usable[alternative], len(self._picks)
        failed: set[Hashable] = set()
        for index in range(start, len(usable) - left + 1):
            device = usable[index]
            if (failed and self._class_of(device) in failed) or not self._take(want, alternative, device):
                continue
            if self._choose(position, alternative, index + 1, left - 1):
                return True
            tick()
            self._undo(depth)
            failed.add(self._class_of(device))
        return False

    def _class_of(self, device: Device) -> Hashable:
        """Returns a key shared by interchangeable devices. If one leads to a dead end, the rest are skipped."""
        if device not in self._classes:
            alone = device.shareable or any(alternative.admin for alternative in self._usable)
            self._classes[device] = (
                alone and device.id,
                device.counters,
                tuple(device in usable for usable in self._usable.values()),
                tuple(
                    constraint.values(device) for want in self._wants for constraint in want.need.constraints
                ),
            )
        return self._classes[device]

    def _take(self, want: PendingClaim, alternative: Alternative, device: Device) -> bool:
        own = [pick for pick in self._picks if pick.claim == want.claim]
        if len(own) >= MAX_DEVICES_PER_CLAIM or not self._ledger.is_available(alternative, device):
            return False
        if not device.shareable and any(pick.device is device for pick in own):
            return False
        pick = Pick(want.claim, alternative, device)
        if not all(holds(constraint, [*own, pick]) for constraint in want.need.constraints):
            return False
        # Within one pod, even admin access keeps later requests off the device.
        self._ledger.take(alternative, device)
        self._picks.append(pick)
        return True

    def _undo(self, depth: int) -> None:
        while len(self._picks) > depth:
            pick = self._picks.pop()
            self._ledger.give_back(pick.alternative, pick.device)
