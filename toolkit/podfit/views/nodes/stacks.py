"""What becomes of each node's GPUs, or of its cpu or memory, as pieces that add up to all that it has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from podfit.devices.gpus import gpus_in
from podfit.devices.inventory import Device, Stock
from podfit.devices.needs import capacity_drawn
from podfit.model.clock import time_limit
from podfit.model.quantity import format_amount
from podfit.model.snapshot import Node, Pod
from podfit.model.taints import Taint
from podfit.model.words import listed
from podfit.views.frames.cluster import model_of
from podfit.views.nodes.cards import Cards, cards_per_unit
from podfit.views.nodes.holes import UNTESTED, Holes
from podfit.views.nodes.scene import Scene
from podfit.views.nodes.usage import is_closed

KINDS = ("in use", "newly placed", "tainted", "unusable", "not tested", "free", "leaving", "removed")
"""A node's pieces are in this order."""
GPUS = "GPUs"
CRUMB = 1e-6
_SECONDS_TO_TEST = 20
_SHARING_LABELS = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")


class Piece(NamedTuple):
    kind: str
    amount: float
    pod: Pod | None = None
    detail: str = ""
    cause: str = ""
    """Why it is unusable, in words that other nodes share."""
    card: str = ""
    """The card that it is a slice of. A card's slices stay together."""


class Stacks:
    """The pieces of one resource, which is `GPUS`, cpu or memory. `waiting` are the unplaced pods to measure by."""

    def __init__(self, scene: Scene, resource: str, nodes: Sequence[Node], waiting: Sequence[Pod]) -> None:
        self.scene, self.resource, self.waiting = scene, resource, waiting
        self._cards = scene.snapshot.derive(Cards)
        with time_limit(_SECONDS_TO_TEST):
            self._holes = Holes(scene, waiting, self._idle)
            self.of = {node.name: self._stack(node) for node in nodes}
            """By node. The pods that leave come on top of all that a node has, unless it is removed."""

    def asked(self, pod: Pod) -> float:
        if self.resource == GPUS:
            return self.scene.gpus_asked(pod)
        return pod.profile.requests.get(self.resource, 0)

    def totals(self, nodes: Iterable[Node]) -> dict[str, float]:
        """Adds up these nodes' pieces, for each kind that they have."""
        sums: dict[str, float] = defaultdict(float)
        for node in nodes:
            for piece in self.of[node.name]:
                sums[piece.kind] += piece.amount
        return {kind: sums[kind] for kind in KINDS if kind in sums}

    def _stack(self, node: Node) -> list[Piece]:
        scene, whole = self.scene, self._whole(node)
        leaving = [
            Piece("leaving", self.asked(pod), pod, f"for {scene.destinations.get(pod.name, 'no node')}")
            for pod in scene.leaving.get(node.name, ())
        ]
        if node.name not in scene.snapshot.node_by_name:
            pieces = [*leaving, Piece("removed", whole - sum(piece.amount for piece in leaving))]
        else:
            found = self._gpus(node) if self.resource == GPUS else self._requests(node)
            pieces = [*_cut_to(whole, sorted(found, key=_order)), *leaving]
        return [piece for piece in pieces if piece.amount > CRUMB]

    def _whole(self, node: Node) -> float:
        if self.resource != GPUS:
            return node.allocatable.get(self.resource, 0)
        # A node that offers its GPUs both ways has each of them once.
        by_plugin = sum(cards_per_unit(name) * amount for name, amount in node.allocatable.items())
        return max(by_plugin, len(self.scene.home_of(node).derive(Cards).on_node.get(node.name, ())))

    def _held(self, pod: Pod, amount: float, detail: str = "") -> Piece:
        origin = self.scene.departures.get(pod.name)
        facts = [origin and f"from {origin}", pod.state == "terminating" and pod.state, detail]
        kind = "newly placed" if pod.name in self.scene.destinations else "in use"
        return Piece(kind, amount, pod, ", ".join(fact for fact in facts if fact))

    def _spare(self, node: Node, room: Device | str | None, amount: float, detail: str = "") -> Piece:
        objection = self._holes.objection(node, room) if amount > CRUMB else None
        if objection is None:
            return Piece("free", amount, None, detail)
        words = " · ".join(filter(None, [detail, objection.detail or objection.cause]))
        if objection is UNTESTED:
            return Piece("not tested", amount, None, words)
        return Piece("unusable", amount, None, words, objection.cause)

    def _requests(self, node: Node) -> list[Piece]:
        pieces = [self._held(pod, self.asked(pod)) for pod in self.scene.pods_on[node.name]]
        spare = self._spare(node, None, self._whole(node) - sum(piece.amount for piece in pieces))
        if any(taint.blocks for taint in node.taints) and not (self.waiting and spare.kind == "free"):
            spare = _tainted(spare.amount, node.taints)
        return [*pieces, spare]

    def _gpus(self, node: Node) -> Iterator[Piece]:
        closed = is_closed(self.scene.snapshot, node)
        cards = self._cards.on_node.get(node.name, {})
        sharers = next(filter(None, map(node.labels.get, _SHARING_LABELS)), "1")
        for name, count in node.allocatable.items():
            if count and (size := cards_per_unit(name)):
                detail = "" if gpus_in({name: 1}) else name
                detail = detail if sharers in ("0", "1") else f"{name}, time-sliced: {sharers} share a card"
                users = {pod: pod.profile.requests.get(name, 0) for pod in self.scene.pods_on[node.name]}
                yield from (self._held(pod, size * units, detail) for pod, units in users.items() if units)
                spare = size * (count - sum(users.values()))
                if closed:
                    yield _tainted(spare, node.taints)
                elif not (cards and self._wants_claims):
                    yield self._spare(node, name, spare, detail)
                else:
                    yield self._spare(node, name, spare - len(cards), detail)
        for card, devices in cards.items():
            pieces = list(self._holders.get(card, ()))
            if (rest := 1 - sum(piece.amount for piece in pieces)) > CRUMB:
                pieces += [_tainted(rest, node.taints)] if closed else self._rest_of(node, devices, rest)
            pieces = [piece for piece in pieces if piece.amount > CRUMB]
            yield from [piece._replace(card=card) for piece in pieces] if pieces[1:] else pieces

    def _idle(self, node: Node) -> float:
        """Returns how many of the node's GPUs no pod holds and no taint of their own closes."""
        idle = self._whole(node)
        for pod in self.scene.pods_on[node.name]:
            requests = pod.profile.requests.items()
            idle -= sum(cards_per_unit(name) * n for name, n in requests if node.allocatable.get(name))
        for card, devices in self._cards.on_node.get(node.name, {}).items():
            is_tainted = all(any(taint.blocks for taint in device.taints) for device in devices)
            idle -= 1 if is_tainted else sum(piece.amount for piece in self._holders.get(card, ()))
        return idle + CRUMB

    @cached_property
    def _wants_claims(self) -> bool:
        """Whether a node that offers its GPUs both ways is measured by its devices, and not by its plugin."""
        return not self.waiting or any(pod.claims for pod in self.waiting)

    def _rest_of(self, node: Node, devices: Sequence[Device], rest: float) -> Iterator[Piece]:
        """Divides what is left of a card: first what a pod can use, then what other devices could still take."""
        ledger = self.scene.state.ledger
        is_plugins = not self._wants_claims and gpus_in(node.allocatable)
        found: dict[str, list[tuple[Device, Piece]]] = defaultdict(list)
        for device in devices:
            if self._cards.is_open(device, ledger):
                detail = " ".join(filter(None, [model_of(device), device.name]))
                is_tainted = any(taint.blocks for taint in device.taints)
                if is_tainted and (not self.waiting or self._holes.objection(node, device)):
                    piece = _tainted(rest, device.taints, detail)
                elif is_plugins:
                    continue
                else:
                    piece = self._spare(node, device, rest, detail)
                found[piece.kind].append((device, piece))
        counted, reached = 0.0, []
        for kind in ("free", "not tested", "unusable", "tainted"):
            if kind in found:
                reached += [device for device, _ in found[kind]]
                reach = min(rest, self._cards.reach(reached, ledger))
                yield found[kind][0][1]._replace(amount=reach - counted)
                counted = reach
        if not is_plugins:
            fault = ledger.inventory.unusable.get(devices[0].id, "no device fits in what is left of the card")
            yield Piece("unusable", rest - counted, None, fault, fault)

    @cached_property
    def _holders(self) -> dict[str, list[Piece]]:
        """What allocated claims and newly placed pods hold of each card."""
        scene, cards = self.scene, self._cards
        users: dict[str, list[Pod]] = defaultdict(list)
        for pod in scene.snapshot.pods.values():
            for key in pod.claims if pod.state != "ended" else ():
                users[key].append(pod)
        found: dict[str, list[Piece]] = defaultdict(list)
        whole: set[Device] = set()

        def hold(
            device: Device, drawn: Sequence[tuple[Stock, int]], pods: Sequence[Pod], detail: str
        ) -> None:
            # Claims that share a device without dividing it are drawn once.
            if device not in whole:
                whole.update([device] if device.counters or not drawn else [])
                shared = f"shared with {listed(pod.name for pod in pods[1:])}" if pods[1:] else ""
                words = " ".join(filter(None, [model_of(device), device.name, detail, shared]))
                share = cards.share(device, drawn)
                piece = self._held(pods[0], share, words) if pods else Piece("in use", share, None, words)
                found[cards.card_of[device]].append(piece)

        for pod, _, picks in scene.state.steps:
            for _, choice, device in picks:
                if device in cards.card_of and not choice.admin:
                    drawn = capacity_drawn(choice.selection, device) or ()
                    hold(device, drawn, [pod], f"as choice {choice.rank + 1}" * bool(choice.rank))
        for key, claim in scene.snapshot.claims.items():
            for device, consumed in cards.held_by(claim):
                hold(device, consumed, users[key], "" if users[key] else f"for the claim {key}")
        return found


def amount_in_words(resource: str, amount: float, *, bare: bool = False) -> str:
    """Writes `1.5 GPUs`, `4 cpu` or `8Gi memory`, or if `bare` only the number. A sliver is never written as 0."""
    if resource == "memory":
        is_large = amount >= 2**30
        number = f"{round(amount / 2**30, 1):,.10g}Gi" if is_large else format_amount(resource, round(amount))
    else:
        value = amount / 1000 if resource == "cpu" else amount
        number = f"{round(value, 1 if value >= 1 else 2 if value >= 0.1 else 3):,.10g}"
    return number if bare else f"{number} {'GPU' if resource == GPUS and 0 < amount <= 1 else resource}"


def _tainted(amount: float, taints: Iterable[Taint], detail: str = "") -> Piece:
    names = ("cordoned" if taint.origin == "cordon" else taint.spelling for taint in taints if taint.blocks)
    return Piece("tainted", amount, None, " · ".join(filter(None, [detail, listed(names)])))


def _order(piece: Piece) -> tuple[float, str, int]:
    """Sorts a node's pieces. Divided cards come between those that are taken whole and the idle ones."""
    rank = KINDS.index(piece.kind)
    return KINDS.index("tainted") - 0.5 if piece.card else rank, piece.card, rank


def _cut_to(whole: float, pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        amount = max(0, min(piece.amount, whole))
        whole -= amount
        yield piece._replace(amount=amount)
