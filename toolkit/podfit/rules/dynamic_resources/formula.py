"""The exact formula for devices: which alternative each request uses, and how many of each group it takes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from podfit.devices.allocator import is_barred
from podfit.devices.inventory import Device, Stock
from podfit.devices.ledger import Pick
from podfit.devices.needs import MAX_DEVICES_PER_CLAIM, Alternative, Constraint, PendingClaim, capacity_drawn
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod
from podfit.model.taints import Taint, barring
from podfit.rules import smt
from podfit.rules.dynamic_resources.rule import DynamicResources
from podfit.rules.encoding import Unit, Variables


@dataclass(eq=False)
class _Group:
    """Devices that no claim of the batch can tell apart."""

    devices: list[Device] = field(default_factory=list)
    takes: list["_Take"] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Take:
    unit: Unit
    node: int
    claim: int
    """The place of the claim among the pod's wants."""
    turn: tuple[int, int]
    """Orders the requests of one pod."""
    alternative: Alternative
    group: _Group
    count: smt.Int


class DeviceFormula:
    def __init__(self, rule: DynamicResources, variables: Variables, units: Sequence[Unit]) -> None:
        self._rule, self._variables, self._script = rule, variables, variables.script
        self._matcher, self._start = rule.matcher, variables.batch.start
        self._units = units
        needs = dict.fromkeys(want.need for unit in self._units for want in rule.every_want(unit.pods[0]))
        self._alternatives = list(
            {(a.selection, a.tolerations, a.admin): a for n in needs for a in n.alternatives}.values()
        )
        self._constraints = list({c.attribute: c for need in needs for c in need.constraints}.values())
        self.groups: dict[Hashable, _Group] = {}
        self._group_of: dict[Device, _Group] = {}
        self._takes: dict[tuple[Unit, int], list[_Take]] = defaultdict(list)
        self.uses: dict[tuple[Unit, int, int], dict[Alternative, smt.Int]] = defaultdict(dict)
        """For a unit, a node and the place of a claim: how many of the pods use each alternative."""
        self._sharers: dict[str, list[Unit]] = defaultdict(list)
        for unit in self._units:
            for want in self._matcher.own_wants(unit.pods[0]):
                if rule.is_shared(want.claim) and want.claim not in self._start.ledger.allocations:
                    self._sharers[want.claim].append(unit)
        for unit in self._units:
            self._allocate(unit)
        self._limit_groups()
        self._limit_stocks()
        self._reach_shared_claims()

    def _wants(self, pod: Pod, node: int) -> list[PendingClaim]:
        return self._rule.open_wants(pod, self._matcher.snapshot.nodes[node], self._start)

    def _allocate(self, unit: Unit) -> None:
        is_first = {
            claim: smt.negate(
                smt.any_of(self._variables.precedes(other, unit) for other in users if other is not unit)
            )
            for claim, users in self._sharers.items()
            if unit in users
        }
        for node, count in unit.on.items():
            tick()
            for place, want in enumerate(self._wants(unit.pods[0], node)):
                active = count
                if want.claim in is_first:
                    active = smt.choose(smt.all_of([smt.positive(count), is_first[want.claim]]), 1)
                if active != 0:
                    self._allocate_claim(unit, node, place, want, active)
            self._keep_admin_apart(self._takes[unit, node])

    def _allocate_claim(self, unit: Unit, node: int, place: int, want: PendingClaim, active: smt.Int) -> None:
        where, takes = f"{unit.name} on {self._matcher.snapshot.nodes[node].name}", []
        most = min(len(unit.pods), self._variables.batch.most.item(unit.pod_class, node))
        is_open = not self._matcher.stalled_by(want.need, node)
        for position, request in enumerate(want.need.requests):
            options = {a: groups for a in request if is_open and (groups := self._groups_for(a, node))}
            uses = dict.fromkeys(options, active)
            if len(options) > 1:
                uses = {a: self._script.number(f"{where} uses {a.name}", most) for a in options}
            self._script.require(smt.equal(smt.total(uses.values()), active))
            self.uses[unit, node, place] |= uses
            for alternative, groups in options.items():
                counts = self._counts(where, alternative, groups, uses[alternative], most)
                takes += [
                    _Take(unit, node, place, (place, position), alternative, group, n)
                    for group, n in counts.items()
                ]
        for take in takes:
            take.group.takes.append(take)
            bars = barring(take.group.devices[0].taints, take.alternative.tolerations)
            self._script.require(
                smt.implies(smt.positive(take.count), smt.all_of(map(self._variables.lifted, bars)))
            )
        for constraint in want.need.constraints:
            self._constrain(where, constraint, [t for t in takes if t.alternative.name in constraint.scope])
        if want.need.may_overflow:
            self._script.require(smt.at_most(smt.total(take.count for take in takes), MAX_DEVICES_PER_CLAIM))
        self._takes[unit, node] += takes

    def _counts(
        self, where: str, alternative: Alternative, groups: Sequence[_Group], uses: smt.Int, most: int
    ) -> dict[_Group, smt.Int]:
        if alternative.amount is None or len(groups) == 1:
            return {group: smt.times(alternative.amount or len(group.devices), uses) for group in groups}
        counts = {}
        for group in groups:
            first, size = group.devices[0], len(group.devices)
            ceiling = most if first.shareable else min(size, most * alternative.amount)
            counts[group] = self._script.number(
                f"{where} takes {first.id} or its like for {alternative.name}", ceiling
            )
            if first.shareable:
                self._script.require(smt.at_most(counts[group], uses))
        self._script.require(smt.equal(smt.total(counts.values()), smt.times(alternative.amount, uses)))
        return counts

    def _groups_for(self, alternative: Alternative, node: int) -> list[_Group]:
        """Returns the groups that the alternative can take from, or none if the node has too few devices."""
        for device in self._matcher.inventory.on_node[node]:
            if device not in self._group_of:
                self._group_of[device] = self.groups.setdefault(self._signature(device), _Group())
                self._group_of[device].devices.append(device)
        selected = self._matcher.selected(alternative.selection, node)
        usable = [device for device in selected if self._may_take(alternative, device)]
        enough = len(usable) >= (alternative.amount or len(selected))
        return list(dict.fromkeys(self._group_of[device] for device in usable)) if enough else []

    def _may_take(self, alternative: Alternative, device: Device) -> bool:
        return self._start.ledger.is_available(alternative, device) and not is_barred(
            alternative, device, self._start.lifted
        )

    def _signature(self, device: Device) -> Hashable:
        selecting = [a for a in self._alternatives if self._matcher.verdict(a.selection, device) is True]
        if device.shareable or device.counters or any(alternative.admin for alternative in selecting):
            return device
        return (
            (device.driver, device.pool, device.slice_name, device.nodes, device.source.binds_to_node),
            tuple((alternative, self._may_take(alternative, device)) for alternative in selecting),
            tuple(taint for taint in device.taints if taint in self._variables.batch.switchable),
            tuple(constraint.values(device) for constraint in self._constraints),
        )

    def _constrain(self, where: str, constraint: Constraint, takes: Sequence[_Take]) -> None:
        by_value: dict[Hashable, list[_Take]] = defaultdict(list)
        for take in takes:
            values = constraint.values(take.group.devices[0])
            self._script.require(bool(values) or smt.at_most(take.count, 0))
            for value in sorted(values, key=str):
                by_value[value].append(take)
        if constraint.distinct:
            for having in by_value.values():
                self._script.require(smt.at_most(smt.total(take.count for take in having), 1))
            return
        agreed = self._script.integer(f"{where} agrees on {constraint.attribute}")
        for take in takes:
            choices = (smt.equal(agreed, i) for i, having in enumerate(by_value.values()) if take in having)
            self._script.require(smt.implies(smt.positive(take.count), smt.any_of(choices)))

    def _keep_admin_apart(self, takes: Sequence[_Take]) -> None:
        """Forbids a claim to take a device twice, and a pod to allocate a device after it has admin access to it."""
        if not any(take.alternative.admin for take in takes):
            return
        for first, second in combinations(takes, 2):
            after_admin = first.alternative.admin and not second.alternative.admin
            if (
                first.group is second.group
                and not first.group.devices[0].shareable
                and (first.claim == second.claim or after_admin)
            ):
                self._script.require(smt.at_most(smt.total([first.count, second.count]), 1))

    def _limit_groups(self) -> None:
        # An outdated slice that is still in force can list a device that the newer one lists too.
        by_id: dict[str, list[smt.Int]] = defaultdict(list)
        for group in self.groups.values():
            if not group.devices[0].shareable:
                taken = [take.count for take in group.takes if not take.alternative.admin]
                self._script.require(smt.at_most(smt.total(taken), len(group.devices)))
                by_id[group.devices[0].id] += [smt.total(taken)] if len(group.devices) == 1 else []
        for counts in by_id.values():
            if len(counts) > 1:
                self._script.require(smt.at_most(smt.total(counts), 1))

    def _limit_stocks(self) -> None:
        lasting = self._drawn(lambda take: not take.alternative.admin)
        for stock, amount in lasting.items():
            self._script.require(smt.at_most(amount, max(self._start.ledger.room(stock), 0)))
        for unit in self._units if self._matcher.inventory.room else ():
            own = [take for node in unit.on for take in self._takes[unit, node]]
            if any(take.alternative.admin for take in own):
                self._limit_stocks_at_turn(unit, own)

    def _limit_stocks_at_turn(self, unit: Unit, own: Sequence[_Take]) -> None:
        """Limits the counters at a pod's turn. Admin access draws on them then, and not afterwards."""
        drawn = self._drawn(
            lambda t: t.unit is unit or (not t.alternative.admin and self._variables.precedes(t.unit, unit))
        )
        for take in own:
            stocks = [stock for stock, _ in self._start.ledger.draws(take.alternative, take.group.devices[0])]
            within = (smt.at_most(drawn[stock], self._start.ledger.room(stock)) for stock in stocks)
            self._script.require(smt.implies(smt.positive(take.count), smt.all_of(within)))

    def _drawn(self, counts: Callable[[_Take], smt.Bool]) -> dict[Stock, smt.Int]:
        terms: dict[Stock, list[smt.Int]] = defaultdict(list)
        for group in self.groups.values():
            device = group.devices[0]
            if not (device.counters or device.shareable):
                continue
            taken = [(take, smt.choose(counts(take), take.count)) for take in group.takes]
            times = smt.total(count for _, count in taken)
            if device.shareable:
                times = 0 if self._start.ledger.is_used(device) else smt.choose(smt.positive(times), 1)
            for stock, amount in device.counters:
                terms[stock].append(smt.times(amount, times))
            for take, count in taken:
                for stock, amount in capacity_drawn(take.alternative.selection, device) or ():
                    terms[stock].append(smt.times(amount, count))
        return {stock: smt.total(parts) for stock, parts in terms.items()}

    def _reach_shared_claims(self) -> None:
        nodes = self._matcher.snapshot.nodes
        for claim, users in self._sharers.items():
            used_on: dict[int, list[smt.Int]] = defaultdict(list)
            for unit in users:
                for node, count in unit.on.items():
                    used_on[node].append(count)
            in_use = {
                node: smt.positive(
                    self._script.named(f"users of {claim} on {nodes[node].name}", smt.total(counts))
                )
                for node, counts in used_on.items()
            }
            for take in self._takes_of(claim, users):
                tick()
                device = take.group.devices[0]
                reach = {take.node} if device.source.binds_to_node else device.nodes
                elsewhere = smt.any_of(used for node, used in in_use.items() if node not in reach)
                self._script.require(smt.implies(smt.positive(take.count), smt.negate(elsewhere)))

    def _takes_of(self, claim: str, users: Sequence[Unit]) -> Iterator[_Take]:
        for unit in users:
            for node in unit.on:
                wants = self._wants(unit.pods[0], node)
                yield from (take for take in self._takes[unit, node] if wants[take.claim].claim == claim)

    def ranks(self) -> list[smt.Int]:
        """Returns terms that add up to the ranks of all chosen alternatives."""
        return [smt.times(a.rank, count) for uses in self.uses.values() for a, count in uses.items()]

    def around(self, pod: Pod, node: Node) -> tuple[list[tuple[Unit, smt.Int]], list[Taint]]:
        """Returns the counts, each with its unit, and the taints that the pod's search on this node depends on."""
        pools = {(device.driver, device.pool) for device in self._matcher.inventory.on_node[node.index]}
        groups = [
            group
            for group in self.groups.values()
            if (group.devices[0].driver, group.devices[0].pool) in pools
        ]
        counts = [(take.unit, take.count) for group in groups for take in group.takes]
        for claim in filter(self._sharers.__contains__, pod.claims):
            counts += [(take.unit, take.count) for take in self._takes_of(claim, self._sharers[claim])]
        return counts, [
            taint for device in self._matcher.inventory.on_node[node.index] for taint in device.taints
        ]

    def picks(
        self, assigned: Mapping[tuple[Unit, int], Sequence[Pod]], value: Callable[[smt.Int], int]
    ) -> dict[Pod, list[Pick]]:
        """Hands out devices as a model counts them. `assigned` has each unit's pods on each node."""
        picks: dict[Pod, list[Pick]] = defaultdict(list)
        spare = {group: iter(group.devices) for group in self.groups.values()}
        for (unit, node), pods in assigned.items():
            queues: dict[tuple[int, int], Iterator[Pod]] = {}
            handed: dict[tuple[tuple[int, int], Alternative], list[Device]] = defaultdict(list)
            for take in self._takes.get((unit, node), ()):
                first = take.group.devices[0]
                reusable = first.shareable or take.alternative.admin
                handed[take.turn, take.alternative] += [
                    first if reusable else next(spare[take.group]) for _ in range(value(take.count))
                ]
            for (turn, alternative), devices in handed.items():
                users = value(self.uses[unit, node, turn[0]][alternative])
                # Dealing in turn keeps one pod from getting a shareable device twice.
                for offset in range(users):
                    pod = next(queues.setdefault(turn, iter(pods)))
                    claim = self._wants(pod, node)[turn[0]].claim
                    picks[pod] += [Pick(claim, alternative, device) for device in devices[offset::users]]
        return picks
