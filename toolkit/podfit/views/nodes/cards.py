"""GPUs as cards, and the share of a card that a device, a slice or a pod stands for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from podfit.devices.gpus import physical_gpus
from podfit.devices.inventory import Device, Stock, inventory
from podfit.devices.ledger import Ledger
from podfit.devices.needs import Alternative, DeviceMatcher, capacity_drawn
from podfit.model import api
from podfit.model.quantity import millis
from podfit.model.snapshot import Pod, Snapshot

_MIG = re.compile(r"nvidia\.com/mig-(?:\d+c\.)?([1-7])g\.")
_MIG_SLICES = 7


@cache
def cards_per_unit(resource: str) -> float:
    """Returns how much of a card one unit of a device plugin's resource is drawn as, or 0 if it is no GPU.

    A time-sliced replica counts as a whole, as it does for the scheduler.
    """
    if found := _MIG.match(resource):
        return int(found[1]) / _MIG_SLICES
    return float(resource.endswith(("/gpu", "/gpu.shared")))


class Cards:
    """The GPUs that DRA drivers publish on nodes. Get it with `snapshot.derive(Cards)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._matcher = snapshot, snapshot.derive(DeviceMatcher)
        stock = inventory(snapshot)
        self.card_of: dict[Device, str] = {}
        self.on_node: dict[str, dict[str, list[Device]]] = defaultdict(dict)
        """For each node, the devices of each of its cards. Those of a broken pool are among them."""
        self._stocks: dict[str, set[Stock]] = defaultdict(set)
        self._totals = {
            Stock(f"{piece.spec.driver}/{piece.spec.pool.name}/{group.name}", name, True): millis(each.value)
            for piece in snapshot.store.of(api.ResourceSlice).values()
            for group in piece.spec.shared_counters
            for name, each in group.counters.items()
        }
        offered = {device for devices in stock.on_node for device in devices}
        for device in stock.devices:
            if device.node_name and (device in offered or device.id in stock.unusable):
                for card in physical_gpus([device]):
                    self._add(card, device)
        self.by_id = {device.id: device for device in self.card_of}
        self._asked: dict[Alternative, float] = {}

    def _add(self, card: str, device: Device) -> None:
        self.card_of[device] = card
        self.on_node[device.node_name].setdefault(card, []).append(device)
        for name, capacity in device.source.capacity.items() if device.shareable else ():
            self._totals[Stock(device.id, name, False)] = millis(capacity.value)
        self._stocks[card].update(self._drawn_on(device))

    def _drawn_on(self, device: Device) -> list[Stock]:
        stocks = [stock for stock, _ in device.counters]
        stocks += [Stock(device.id, name, False) for name in device.source.capacity if device.shareable]
        return [stock for stock in stocks if stock.owner == self.card_of[device] and self._totals.get(stock)]

    def share(self, device: Device, capacities: Iterable[tuple[Stock, int]] = ()) -> float:
        """Returns the share of its card that a partition takes, or an allocation of these `capacities`."""
        return self._mean(self.card_of[device], dict(device.counters or capacities))

    def _mean(self, card: str, amounts: Mapping[Stock, int]) -> float:
        """Averages over the card's counters, so that the shares of what it holds never add up to more than 1."""
        stocks = self._stocks[card]
        if not (stocks and amounts):
            return 1.0
        return sum(amounts.get(stock, 0) / self._totals[stock] for stock in stocks) / len(stocks)

    def is_open(self, device: Device, ledger: Ledger) -> bool:
        """Says whether one more claim could get the device, taints aside."""
        if device.id in ledger.inventory.unusable or ledger.is_exhausted(device):
            return False
        if device.counters and not ledger.is_used(device):
            return all(amount <= ledger.room(stock) for stock, amount in device.counters)
        return all(ledger.room(stock) > 0 for stock in self._drawn_on(device))

    def reach(self, devices: Sequence[Device], ledger: Ledger) -> float:
        """Returns the share of one card that is left for these of its open devices."""
        if not devices:
            return 0.0
        left = {stock: ledger.room(stock) for device in devices for stock in self._drawn_on(device)}
        return self._mean(self.card_of[devices[0]], left)

    def asked_by(self, pod: Pod, choose: Callable[[Sequence[float]], float] = min) -> float:
        """Returns how many cards a pod holds or asks for. `choose` picks among the sizes of ranked alternatives."""
        cards = sum(cards_per_unit(name) * amount for name, amount in pod.profile.requests.items())
        backing = pod.source.status.extended_resource_claim_status
        for claim in filter(None, map(self._snapshot.claims.get, pod.claims)):
            if backing and backing.resource_claim_name == claim.metadata.name:
                continue
            if claim.status.allocation:
                cards += sum(self.share(*held) for held in self.held_by(claim))
                continue
            for request in self._matcher.need(claim.spec).requests:
                wanted = [each for each in request if not each.admin]
                absent = [each.amount or 1 for each in wanted if "gpu" in each.device_class.split(".")]
                cards += choose(list(filter(None, map(self._size, wanted))) or absent or [0])
        return cards

    def held_by(self, claim: api.ResourceClaim) -> Iterator[tuple[Device, list[tuple[Stock, int]]]]:
        """Yields each GPU device that the claim holds, with the capacities that it consumes."""
        for held in claim.status.allocation.devices.results if claim.status.allocation else ():
            if held.id in self.by_id and not held.admin_access:
                amounts = (held.consumed_capacity or {}).items()
                yield (
                    self.by_id[held.id],
                    [(Stock(held.id, name, False), millis(each)) for name, each in amounts],
                )

    def _size(self, alternative: Alternative) -> float:
        if alternative not in self._asked:
            self._asked[alternative], selection = 0, alternative.selection
            for cards in self.on_node.values():
                own = [
                    d for each in cards.values() for d in each if self._matcher.verdict(selection, d) is True
                ]
                if own:
                    least = min(self.share(device, capacity_drawn(selection, device) or ()) for device in own)
                    self._asked[alternative] = least * (alternative.amount or len(own))
                    break
        return self._asked[alternative]
