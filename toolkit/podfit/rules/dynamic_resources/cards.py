"""Divides a node's devices into cards, each with the counters that its devices share, as the slices of a MIG GPU do."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from podfit.devices.inventory import Device, Stock
from podfit.devices.ledger import Ledger
from podfit.model.quantity import CEILING
from podfit.rules.conditions import Card, Slot


def cards_of(
    devices: Sequence[Device], users: Mapping[Device, set[Hashable]], ledger: Ledger
) -> Iterator[Card]:
    """Yields the cards of the devices that have `users`, which are the requests that could take each."""
    position = {device: number for number, device in enumerate(devices)}
    for members in _connected(device for device in devices if device in users):
        # Counters are named within their card, so that equal cards come out equal.
        names: dict[Stock, Hashable] = {}
        seen = Counter[str]()
        for stock in dict.fromkeys(stock for device in members for stock, _ in device.counters):
            # A counter that arrays could not hold is left out, which only weakens a bound.
            if ledger.room(stock) <= CEILING:
                names[stock] = stock.name, seen[stock.name]
                seen[stock.name] += 1
        room = Counter({name: ledger.room(stock) for stock, name in names.items()})
        slots = defaultdict(list)
        for device in members:
            drawn = tuple((names[stock], amount) for stock, amount in device.counters if stock in names)
            # Each device can be taken once, whichever request takes it.
            room[shape := (drawn, frozenset(users[device]))] += 1
            for request in sorted(users[device], key=repr):
                slots[Slot(request, (*drawn, (shape, 1)))].append(position[device])
        yield Card(room, slots)


def _connected(devices: Iterable[Device]) -> list[list[Device]]:
    """Groups the devices that are linked by the counters that they draw on."""
    parts: list[tuple[set[Stock], list[Device]]] = []
    for device in devices:
        stocks, members = {stock for stock, _ in device.counters}, list[Device]()
        for linked in [part for part in parts if not stocks.isdisjoint(part[0])]:
            parts.remove(linked)
            stocks, members = stocks | linked[0], members + linked[1]
        parts.append((stocks, [*members, device]))
    return [members for _, members in parts]
