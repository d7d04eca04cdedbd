"""The rule itself: its plain test, and what it declares to the searches."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from weakref import WeakKeyDictionary

import numpy as np

from podfit.devices.allocator import Allocator, is_slice
from podfit.devices.ledger import Pick
from podfit.devices.needs import (
    MAX_DEVICES_PER_CLAIM,
    MAX_PODS_PER_CLAIM,
    DeviceMatcher,
    PendingClaim,
)
from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat
from podfit.model.selectors import format_node_selector, selects_node
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules import smt
from podfit.rules.absence import absence, missing_claim
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Mask, Measure
from podfit.rules.conditions import Limit, Partitioned
from podfit.rules.dynamic_resources.caveats import Caveats
from podfit.rules.dynamic_resources.layouts import Layouts
from podfit.rules.dynamic_resources.wording import Wording
from podfit.rules.encoding import Turn
from podfit.rules.node_affinity import selected_nodes
from podfit.rules.rule import ClaimRule, Column, Elsewhere, Obstacle, distinct_columns
from podfit.rules.state import State


class DynamicResources(ClaimRule):
    name = "DynamicResources"
    ignores_names = True
    allocates = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.matcher = snapshot.derive(DeviceMatcher)
        self._wording = Wording(self.name, self.matcher)
        self._users = Counter(key for pod in snapshot.waiting for key in set(pod.claims))
        self._layouts: WeakKeyDictionary[Batch, Layouts] = WeakKeyDictionary()

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.claims or self.matcher.backed_requests(pod))

    def signature(self, pod: Pod) -> Hashable:
        private = {
            want.claim: want.need for want in self.matcher.own_wants(pod) if not self.is_shared(want.claim)
        }
        return tuple(private.get(key, key) for key in dict.fromkeys(pod.claims)), bool(self._faults(pod))

    def is_shared(self, claim: str) -> bool:
        return self._users[claim] > 1

    def open_wants(self, pod: Pod, node: Node, state: State) -> list[PendingClaim]:
        return [want for want in self.matcher.wants(pod, node) if want.claim not in state.ledger.allocations]

    def allocator(
        self, pod: Pod, node: Node, state: State, reserved: Collection[Hashable] | None = None
    ) -> Allocator:
        wants = self.open_wants(pod, node, state)
        return Allocator(self.matcher, state.ledger, wants, node.index, state.lifted, reserved)

    def allocate(self, pod: Pod, node: Node, state: State) -> tuple[Pick, ...] | None:
        """Returns the devices that kube-scheduler would give the pod on this node, or None."""
        return self.allocator(pod, node, state).first_fit() if self.can_use_claims(pod, node, state) else None

    def can_use_claims(self, pod: Pod, node: Node, state: State) -> bool:
        """Runs every test of this rule but the search for devices."""
        return next(self._claim_obstacles(pod, node, state), None) is None

    def passes(self, pod: Pod, node: Node, state: State) -> bool:
        return self.allocate(pod, node, state) is not None

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        if found := list(self._claim_obstacles(pod, node, state)):
            yield from found
        elif not self.passes(pod, node, state):
            yield from self._wording.shortages(self.open_wants(pod, node, state), node, state)

    def _claim_obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        yield from (Obstacle(self.name, fault, lasting=True) for fault in self._faults(pod))
        for key in filter(self.snapshot.claims.__contains__, pod.claims):
            allocation = self.snapshot.claims[key].status.allocation
            if (
                allocation
                and allocation.node_selector
                and not selects_node(allocation.node_selector, node.name, node.labels)
            ):
                where = format_node_selector(allocation.node_selector)
                yield Obstacle(self.name, f"the claim `{key}` is allocated for `{where}`", lasting=True)
            if key in state.ledger.allocations and not _reaches(node, *state.ledger.allocations[key]):
                first = self.snapshot.nodes[state.ledger.allocations[key][0]].name
                yield Obstacle(self.name, f"the shared claim `{key}` has its devices on `{first}`")
        for key, room in self._crowded(pod):
            if state.tally(self._users_of(key), self.census.everywhere).at(node.index) >= room:
                yield Obstacle(
                    self.name, f"the claim `{key}` is reserved for {MAX_PODS_PER_CLAIM} pods already"
                )

    def _faults(self, pod: Pod) -> list[str]:
        """Lists what keeps the pod off every node."""
        faults = []
        for key in pod.claims:
            claim = self.snapshot.claims.get(key)
            if claim is None:
                faults.append(missing_claim(self.snapshot, pod, key))
            elif claim.metadata.deletion_timestamp:
                faults.append(f"the claim `{key}` is being deleted")
        for want in self.matcher.own_wants(pod):
            missing = {a.device_class for a in want.need.alternatives} - self.matcher.classes.keys()
            faults += [
                f"the DeviceClass `{name}` {absence(self.snapshot, api.DeviceClass)}"
                for name in sorted(missing)
            ]
        return faults

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        """Limits the users of a shared claim. The choice of devices has its own variables, in `DeviceFormula`."""
        rooms = self._crowded(turn.pod)
        within = (
            smt.at_most(turn.count(self._users_of(k), self.census.everywhere, 0), room - 1)
            for k, room in rooms
        )
        return smt.all_of(within)

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        mask = np.full(len(self.snapshot.nodes), not self._faults(pod))
        for key in filter(self.snapshot.claims.__contains__, pod.claims):
            if allocation := self.snapshot.claims[key].status.allocation:
                mask &= selected_nodes(self.census, allocation.node_selector)
            elif made := batch.start.ledger.allocations.get(key):
                mask &= np.array([_reaches(node, *made) for node in self.snapshot.nodes], dtype=np.bool_)
        mask &= self.layouts(batch).best_ranks(pod) >= 0
        return mask

    def limits(self, batch: Batch) -> Iterable[Limit]:
        if any(map(self.concerns, batch.pods)):
            yield from self.layouts(batch).limits(batch.pods)
        for key, room in {crowded for pod in batch.pods for crowded in self._crowded(pod)}:
            users = self._users_of(key)
            left = room - int(batch.start.tally(users, self.census.everywhere).counts.sum())
            yield Limit(users.name, batch.weights(users), np.arange(len(self.snapshot.nodes)), max(left, 0))

    def partitions(self, batch: Batch) -> Iterable[Partitioned]:
        has_slices = any(map(self.concerns, batch.pods)) and any(
            map(is_slice, self.matcher.inventory.devices)
        )
        return self.layouts(batch).partitions(batch.pods) if has_slices else ()

    def layouts(self, batch: Batch) -> Layouts:
        if batch not in self._layouts:
            self._layouts[batch] = Layouts(self.matcher, batch, self.is_shared)
        return self._layouts[batch]

    def displaces(self, rival: Pod, pod: Pod) -> float:
        theirs, own = ([want.need for want in self.every_want(each)] for each in (rival, pod))
        return 0 if not theirs else 1 if theirs == own else inf

    def watches(self, pod: Pod) -> Sequence[Measure]:
        """Returns the measures whose order matters.

        A shared claim goes to its first user's node. Admin access needs counters to be free at its turn.
        """
        wants = self.matcher.own_wants(pod)
        shared = [self._users_of(want.claim) for want in wants if self.is_shared(want.claim)]
        admin = any(alternative.admin for want in wants for alternative in want.need.alternatives)
        return [*shared, self._claimants] if admin and self.matcher.inventory.room else shared

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        return [self.layouts(batch).symmetry()] if any(map(self.concerns, batch.pods)) else ()

    def needs_own_variables(self, pod: Pod) -> bool:
        """Whether counts for many such pods might not split into one valid allocation for each."""
        needs = [want.need for want in self.every_want(pod)]
        return any(n.constraints or n.may_overflow or any(a.admin for a in n.alternatives) for n in needs)

    def has_preference(self, pod: Pod) -> bool:
        return any(a.rank for want in self.matcher.own_wants(pod) for a in want.need.alternatives)

    def preference_costs(self, pod: Pod, batch: Batch) -> Ints:
        return np.maximum(self.layouts(batch).best_ranks(pod), 0)

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        yield from distinct_columns(self.candidates(pod, batch) for pod in batch.pods if self.concerns(pod))
        yield from self.node_symmetry(batch)
        yield [
            node.index in self.matcher.inventory.broken_pools and node.name for node in self.snapshot.nodes
        ]

    def depends_on(self, pod: Pod) -> Elsewhere:
        competes = self._has_spanning_devices or any(map(self.is_shared, pod.claims))
        return Elsewhere.DEPARTURES if competes else Elsewhere.NOTHING

    @cached_property
    def _has_spanning_devices(self) -> bool:
        return any(len(device.nodes) > 1 for device in self.matcher.inventory.devices)

    def may_abort(self, pod: Pod) -> bool:
        return any(self.matcher.failure_of(w.need) or w.need.may_overflow for w in self.every_want(pod))

    def error(self, pod: Pod, node: Node, state: State) -> Obstacle | None:
        """Returns what kube-scheduler treats as an error on this node, and not as a lack of room."""
        wants = self.open_wants(pod, node, state)
        for want in wants:
            if problem := self._request_error(want, node):
                return Obstacle(self.name, problem, lasting=True, aborts=True)
        failure = self.allocator(pod, node, state).first_failure()
        return Obstacle(self.name, str(failure), lasting=True, aborts=True) if failure else None

    def _request_error(self, want: PendingClaim, node: Node) -> str:
        if self.matcher.stalled_by(want.need, node.index):
            return ""
        fewest = sum(
            min(a.amount or len(self.matcher.selected(a.selection, node.index)) for a in request)
            for request in want.need.requests
        )
        if fewest > MAX_DEVICES_PER_CLAIM:
            return f"one claim asks for {fewest} devices, and the limit is {MAX_DEVICES_PER_CLAIM}"
        return ""

    def needs(self, pod: Pod) -> str:
        return self._wording.needs(self.matcher.own_wants(pod))

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        caveats = self.snapshot.derive(Caveats)
        for pod in pods:
            for want in self.every_want(pod):
                yield from caveats.of_need(pod, want.need)
            yield from caveats.of_backed(pod)
            yield from caveats.of_allocations(pod)
        if pods:
            yield from caveats.of_devices

    def every_want(self, pod: Pod) -> list[PendingClaim]:
        backed = self.matcher.backed_requests(pod)
        return [
            *self.matcher.own_wants(pod),
            *([PendingClaim("", self.matcher.backed_need(backed))] if backed else []),
        ]

    def _crowded(self, pod: Pod) -> list[tuple[str, int]]:
        """Lists the pod's claims that have more would-be users than places, each with its number of places."""
        crowded = []
        for key in filter(self.snapshot.claims.__contains__, pod.claims):
            reserved = self.snapshot.claims[key].status.reserved_for
            room = MAX_PODS_PER_CLAIM - len(reserved)
            if self._users[key] > room and all(c.name != pod.source.metadata.name for c in reserved):
                crowded.append((key, room))
        return crowded

    @cached_method
    def _users_of(self, key: str) -> Measure:
        return Measure(
            f"new users of {key}",
            lambda pod: int(key in pod.claims),
            self.census.zeros(),
            counts_nominees=False,
        )

    @cached_property
    def _claimants(self) -> Measure:
        return Measure("pods with claims", lambda pod: int(self.concerns(pod)), self.census.zeros())


def _reaches(node: Node, allocated_on: int, picks: Sequence[Pick]) -> bool:
    return node.index == allocated_on or all(
        node.index in pick.device.nodes and not pick.device.source.binds_to_node for pick in picks
    )
