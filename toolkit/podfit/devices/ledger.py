"""The devices that placed pods have taken, on top of the snapshot's allocations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from podfit.devices.inventory import Device, Inventory, Stock
from podfit.devices.needs import Alternative, capacity_drawn


class Pick(NamedTuple):
    """One device, given to one claim."""

    claim: str
    alternative: Alternative
    device: Device


class Ledger:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.allocations: dict[str, tuple[int, list[Pick]]] = {}
        """For each claim that this ledger has allocated, the node's index and the devices."""
        self._takers: Counter[str] = Counter()
        self._drawn: Counter[Stock] = Counter()

    def allocate(self, claims: Iterable[str], picks: Sequence[Pick], node: int) -> None:
        for claim in claims:
            self.allocations[claim] = (node, [pick for pick in picks if pick.claim == claim])
        for pick in picks:
            if not pick.alternative.admin:
                self.take(pick.alternative, pick.device)

    def release(self, claim: str) -> None:
        for pick in self.allocations.pop(claim)[1]:
            if not pick.alternative.admin:
                self.give_back(pick.alternative, pick.device)

    def take(self, alternative: Alternative, device: Device) -> None:
        for stock, amount in self.draws(alternative, device):
            self._drawn[stock] += amount
        self._takers[device.id] += 1

    def give_back(self, alternative: Alternative, device: Device) -> None:
        self._takers[device.id] -= 1
        for stock, amount in self.draws(alternative, device):
            self._drawn[stock] -= amount

    def is_used(self, device: Device) -> bool:
        return device.id in self.inventory.holders or bool(self._takers.get(device.id))

    def is_exhausted(self, device: Device) -> bool:
        return device.id in self.inventory.exhausted or (
            not device.shareable and bool(self._takers.get(device.id))
        )

    def room(self, stock: Stock) -> int:
        return self.inventory.room[stock] - self._drawn.get(stock, 0)

    def draws(self, alternative: Alternative, device: Device) -> Iterator[tuple[Stock, int]]:
        """Yields what one more allocation would consume. A shareable device consumes its counters only once."""
        if not (device.shareable and self.is_used(device)):
            yield from device.counters
        if device.shareable:
            yield from capacity_drawn(alternative.selection, device) or ()

    def lacks(self, alternative: Alternative, device: Device) -> Stock | None:
        """Returns a counter or capacity that has too little left for one more allocation, if there is one."""
        if not (device.counters or device.shareable):
            return None
        return next((s for s, amount in self.draws(alternative, device) if amount > self.room(s)), None)

    def is_available(self, alternative: Alternative, device: Device) -> bool:
        return (alternative.admin or not self.is_exhausted(device)) and not self.lacks(alternative, device)
