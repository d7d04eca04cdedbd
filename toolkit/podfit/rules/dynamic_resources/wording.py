"""What a claim asks for, and why a node cannot serve it, in an operator's words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from podfit.devices.allocator import Allocator
from podfit.devices.inventory import Device
from podfit.devices.needs import MAX_DEVICES_PER_CLAIM, Alternative, DeviceMatcher, PendingClaim, Selection
from podfit.model.caching import cached_method
from podfit.model.quantity import format_bytes, format_millis
from podfit.model.snapshot import Node
from podfit.model.taints import Taint, barring
from podfit.model.words import counted, listed, quoted, verb
from podfit.rules.rule import Obstacle
from podfit.rules.state import State

_NUMBER = {
    "isGreaterThan": "over",
    "isLessThan": "under",
    ">": "over",
    "<": "under",
    ">=": "at least",
    "<=": "at most",
}
_FIELD = r"""device\.(?:attributes|capacity)\[["'][^"']+["']\]\.(\w+)"""
_BOXED = r"""\((?:quantity|semver)\(["']([^"']+)["']\)\)"""


def noun(device_class: str) -> str:
    """Returns the word for these devices, since not every device is a GPU."""
    words = re.split(r"[^a-z]+", device_class)
    return "GPU" if "gpu" in words else "NIC" if "nic" in words else f"`{device_class}` device"


def _amount(thousandths: int) -> str:
    return format_millis(thousandths) if thousandths < 10**9 else format_bytes(thousandths // 1000)


def _condition(expression: str) -> str:
    """Words the commonest selectors in short, and quotes any other."""
    parts = []
    for clause in " ".join(expression.split()).split(" && "):
        if found := re.fullmatch(rf"""{_FIELD} ?== ?["']?([\w .-]+)["']?""", clause):
            parts.append(f"{found[1]} {found[2]}")
        elif found := (
            re.fullmatch(rf"{_FIELD}\.(?P<how>isGreaterThan|isLessThan){_BOXED}", clause)
            or re.fullmatch(rf"{_FIELD}\.compareTo{_BOXED} ?(?P<how>[<>]=?) ?0", clause)
        ):
            value = next(group for group in found.groups()[1:] if group != found["how"])
            parts.append(f"{found[1]} {_NUMBER[found['how']]} {value}")
        else:
            return f"`{' '.join(expression.split())}`"
    return " and ".join(parts)


def _request_name(request: Sequence[Alternative]) -> str:
    return request[0].name.partition("/")[0] if len(request) > 1 else request[0].name


class Wording:
    def __init__(self, rule: str, matcher: DeviceMatcher) -> None:
        self._rule, self._matcher = rule, matcher

    def needs(self, wants: Sequence[PendingClaim]) -> str:
        requests = [" or ".join(map(self._asks, request)) for want in wants for request in want.need.requests]
        return ", and ".join(requests)

    def _asks(self, alternative: Alternative) -> str:
        what = noun(alternative.device_class)
        words = counted(alternative.amount, what) if alternative.amount else f"all {what}s"
        device_class = self._matcher.classes.get(alternative.device_class)
        own = alternative.selection.expressions[len(device_class.spec.selectors) if device_class else 0 :]
        amounts = (f"{_amount(n)} of {what}" for what, n in alternative.selection.capacity)
        if conditions := [*map(_condition, own), *amounts]:
            words += f" with {' and '.join(conditions)}"
        return words if self._is_in_cluster(alternative.selection) else f"{words} (the cluster has none)"

    @cached_method
    def _is_in_cluster(self, selection: Selection) -> bool:
        devices = self._matcher.inventory.devices
        return any(self._matcher.verdict(selection, device) is True for device in devices)

    def shortages(self, wants: Sequence[PendingClaim], node: Node, state: State) -> Iterator[Obstacle]:
        if fault := next(filter(None, (self._matcher.stalled_by(w.need, node.index) for w in wants)), ""):
            yield Obstacle(self._rule, "it asks for all devices, and not all are known", fault, lasting=True)
            return
        allocator = Allocator(self._matcher, state.ledger, wants, node.index, state.lifted)
        short = [(w.claim, r) for w in wants for r in w.need.requests if not any(map(allocator.usable, r))]
        for claim, request in short:
            name = f"{claim} {request[0].name}"
            yield from (self._shortage(each, node, state)._replace(request=name) for each in request)
        if not short:
            yield self._clash(wants, node, state)

    def _shortage(self, alternative: Alternative, node: Node, state: State) -> Obstacle:
        what, name = noun(alternative.device_class), f"`{alternative.name}`"
        devices = self._matcher.selected(alternative.selection, node.index)
        if not devices:
            detail = "; ".join(self._matcher.inventory.broken_pools.get(node.index, ()))
            return Obstacle(self._rule, f"no {what} matches {name}", detail, lasting=True)
        needed = alternative.amount or len(devices)
        losses, taints = self._losses(alternative, devices, state)
        left = len(devices) - losses.total()
        whole = "both" if needed == 2 else f"all {needed}"
        detail = f"it needs {whole if needed == len(devices) else f'{needed} of the {len(devices)}'} here"
        if len(devices) < needed:
            detail = f"it needs {needed}, and the node has {len(devices)}"
            return Obstacle(
                self._rule, f"too few {what}s match {name}", detail, needed - len(devices), lasting=True
            )
        lost = listed(f"{n} {verb(n, 'is', 'are')} {why}" for why, n in losses.items())
        detail += f", but {lost}, which leaves {left or 'none'}"
        if len(devices) == 1:
            detail = f"the only one here is {next(iter(losses))}"
        return Obstacle(
            self._rule, f"too few {what}s are free for {name}", detail, needed - left, tuple(taints)
        )

    def _losses(
        self, alternative: Alternative, devices: Sequence[Device], state: State
    ) -> tuple[Counter[str], dict[Taint, None]]:
        losses: Counter[str] = Counter()
        taints: dict[Taint, None] = {}
        for device in devices:
            bars = [t for t in barring(device.taints, alternative.tolerations) if t not in state.lifted]
            if not alternative.admin and state.ledger.is_exhausted(device):
                losses["in use"] += 1
            elif stock := state.ledger.lacks(alternative, device):
                why = "blocked by partitions in use" if stock.is_counter else f"short of `{stock.name}`"
                losses[why] += 1
            elif bars:
                losses[f"tainted {quoted(t.spelling for t in bars)}"] += 1
                taints |= dict.fromkeys(bars)
        return Counter(dict(sorted(losses.items()))), taints

    def _clash(self, wants: Sequence[PendingClaim], node: Node, state: State) -> Obstacle:
        """Words why requests fail together, where each can be served alone."""
        for want in wants:
            loose = want._replace(need=type(want.need)(want.need.requests, ()))
            alone, unbound = (
                Allocator(self._matcher, state.ledger, [w], node.index, state.lifted).first_fit()
                for w in (want, loose)
            )
            if alone is None and unbound is not None:
                rules = (
                    f"{'different' if c.distinct else 'the same'} `{c.attribute}`"
                    for c in want.need.constraints
                )
                return Obstacle(self._rule, f"no set of free devices has {listed(dict.fromkeys(rules))}")
        asked = [f"`{_request_name(request)}`" for want in wants for request in want.need.requests]
        names = listed(asked) if len(set(asked)) == len(asked) else f"its {len(wants)} claims"
        devices = {
            d
            for w in wants
            for a in w.need.alternatives
            for d in self._matcher.selected(a.selection, node.index)
        }
        free = [device for device in devices if not state.ledger.is_exhausted(device)]
        detail = f"{counted(len(free), 'matching device')} not in use"
        if any(device.counters or device.shareable for device in free):
            detail += ", which share counters or capacity"
        taints = {t for device in free for t in device.taints if t.blocks and t not in state.lifted}
        if tainted := sum(not taints.isdisjoint(device.taints) for device in free):
            detail += f", {tainted} of them tainted"
        if any(want.need.may_overflow for want in wants) and len(free) > MAX_DEVICES_PER_CLAIM:
            detail += f", and a claim holds at most {MAX_DEVICES_PER_CLAIM}"
        return Obstacle(
            self._rule, f"the free devices cannot serve {names} at once", detail, taints=tuple(sorted(taints))
        )
