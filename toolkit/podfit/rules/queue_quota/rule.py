"""Kueue's admission: a queued job needs a flavor for each pod set, and the quota for it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, takewhile
from math import gcd, inf
from typing import cast

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat
from podfit.model.profile import Profile
from podfit.model.quantity import CEILING
from podfit.model.quotas import Account, Queue
from podfit.model.selectors import format_requirement, selects
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring, tolerated
from podfit.model.tickets import Book, Option, Reach, Ticket
from podfit.model.words import listed, quoted
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Mask, Measure, Topology
from podfit.rules.conditions import Gathering, Limit
from podfit.rules.encoding import Joint, Turn
from podfit.rules.queue_quota.bookings import Bookings, Choices
from podfit.rules.queue_quota.formula import QuotaFormula
from podfit.rules.queue_quota.promises import Promises
from podfit.rules.queue_quota.wording import in_words
from podfit.rules.rule import Column, Elsewhere, Obstacle, Rule
from podfit.rules.state import State, Step
from podfit.workloads.kueue.objects import Workload


def ticket_of(pod: Pod) -> Ticket:
    assert pod.profile.ticket
    return pod.profile.ticket


class QueueQuota(Rule):
    """A pod passes if some choice of flavors holds it and all pods placed before it, within every quota.

    So no step names a flavor, the order of the pods does not matter, and a further pod never opens a node.
    """

    name = "Kueue"
    ignores_names = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._covers: dict[Hashable, Topology] = {}
        assignments = (
            each
            for workload in snapshot.store.of(Workload).values()
            if workload.status.admission
            for each in workload.status.admission.pod_set_assignments
        )
        if any(each.topology_assignment and each.topology_assignment.slices for each in assignments):
            # A packed assignment spells the names of its nodes in pieces.
            self.ignores_names = False

    def concerns(self, pod: Pod) -> bool:
        return pod.profile.ticket is not None

    def signature(self, pod: Pod) -> Hashable:
        return pod.profile.ticket

    def resident_signature(self, pod: Pod) -> Hashable:
        return None

    # The plain test.

    def passes(self, pod: Pod, node: Node, state: State) -> bool:
        choices = self._choices(state.lifted, ticket := ticket_of(pod), node.index)
        if not (choices and self.bookings(state).allows(ticket, choices)):
            return False
        return next(self._promises(ticket.job.book).obstacles(pod, node, state), None) is None

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        ticket, bookings = ticket_of(pod), self.bookings(state)
        if ticket.job.refusal:
            yield Obstacle(self.name, f"Kueue refuses the job: {ticket.job.refusal}", lasting=True)
        elif not (choices := self._choices(state.lifted, ticket, node.index)):
            yield self._outside(ticket, node, state)
        elif not bookings.allows(ticket, choices):
            demands = bookings.with_pod(ticket, choices)
            names = quoted(o.name for bit, o in enumerate(ticket.ask.options) if choices >> bit & 1)
            if all(each.choices for each in demands):
                others = bookings.usage_without(ticket.job)
                yield Obstacle(
                    self.name, f"too little quota of {names} is available", in_words(demands, others)
                )
            else:
                yield Obstacle(self.name, f"the rest of its pod set is not in {names}")
        else:
            yield from self._promises(ticket.job.book).obstacles(pod, node, state)

    def _outside(self, ticket: Ticket, node: Node, state: State) -> Obstacle:
        for option, taints in zip(ticket.ask.options, self.barriers(ticket, node), strict=True):
            if taints := taints and tuple(each for each in taints if each not in state.lifted):
                cause = f"the flavor `{option.name}` does not tolerate the taint `{taints[0].spelling}`"
                return Obstacle(self.name, cause, taints=taints)

        def unmet(reach: Reach) -> str:
            return format_requirement(
                next(each for each in reach.selector if not selects((each,), node.labels))
            )

        pairs = zip(ticket.ask.options, ticket.reaches, strict=True)
        flavors = listed(f"`{option.name}` needs `{unmet(reach)}`" for option, reach in pairs)
        return Obstacle(self.name, "the node is in no flavor that the job can take", flavors, lasting=True)

    def bookings(self, state: State) -> Bookings:
        return state.follower(Bookings, lambda: Bookings(partial(self._choices, state.lifted)))

    def options_taken(self, steps: Sequence[Step]) -> dict[Pod, Option]:
        """Returns the option that each queued pod among the steps is admitted to."""
        queued, taken = [step for step in steps if step.pod.profile.ticket], {}
        state, unused = State(self.snapshot).after(queued), dict[Hashable, list[Option]]()
        for demand, split in self.bookings(state).outcome():
            key = (demand.ask, demand.choices) if demand.job.copies else demand.ask
            unused[key] = [option for option, times in split for _ in range(times)]
        for pod, node, _ in queued:
            ticket = ticket_of(pod)
            key = (ticket.ask, self._choices(state.lifted, ticket, node.index) if node else 0)
            if options := unused.get(key if ticket.job.copies else ticket.ask):
                taken[pod] = options.pop() if ticket.job.copies else options[0]
        return taken

    def barriers(self, ticket: Ticket, node: Node) -> list[tuple[Taint, ...] | None]:
        """For each option, returns the node's taints that only other options tolerate, or None if it is outside."""
        choices = _at(self._labelled(ticket), node.index)
        return [
            _newly_barring(node, reach) if choices >> bit & 1 else None
            for bit, reach in enumerate(ticket.reaches)
        ]

    def _labelled(self, ticket: Ticket) -> Topology:
        """Groups the nodes by the options whose labels they have."""
        key = tuple(reach.selector for reach in ticket.reaches)
        if key not in self._covers:
            bits = np.zeros(len(self.snapshot.nodes), dtype=object)
            for bit, selector in enumerate(key):
                bits[
                    np.all([np.ones(len(bits), dtype=bool), *map(self.census.meeting, selector)], axis=0)
                ] += 1 << bit
            self._covers[key] = Topology(each or None for each in bits.tolist())
        return self._covers[key]

    def cover(self, ticket: Ticket, lifted: frozenset[Taint]) -> Topology:
        """Groups the nodes by the options that allow them. A domain's name is its `Choices`."""
        if not any(reach.withheld for reach in ticket.reaches):
            return self._labelled(ticket)
        if (key := (ticket.reaches, lifted)) not in self._covers:
            self._covers[key] = Topology(
                sum(
                    1 << bit
                    for bit, own in enumerate(self.barriers(ticket, node))
                    if own is not None and lifted >= {*own}
                )
                or None
                for node in self.snapshot.nodes
            )
        return self._covers[key]

    def _choices(self, lifted: frozenset[Taint], ticket: Ticket, node: int) -> Choices:
        return _at(self.cover(ticket, lifted), node)

    @cached_method
    def _promises(self, book: Book) -> Promises:
        return Promises(self.name, self.census, book.promises)

    # The formula. A pod set's flavor is one choice for all its pods, so all of it is in `jointly`.

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        barriers = (each for each in self.barriers(ticket_of(turn.pod), node) if each is not None)
        return smt.any_of(smt.all_of(map(turn.lifted, taints)) for taints in barriers)

    def jointly(self, joint: Joint) -> None:
        if tickets := self._tickets(joint.batch):
            joint.script.comment("Kueue's flavors and quotas.")
            QuotaFormula(joint, tickets, self.bookings(joint.batch.start), self.barriers).require()

    # What it reads elsewhere.

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.DEPARTURES

    def counts_elsewhere(self, pod: Pod) -> Sequence[Measure]:
        return [self.census.every_pod]

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if rival.profile.ticket else 0

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return ()

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        return replace(pod.profile, ticket=None) if pod.profile.ticket and changes else pod.profile

    # Where a pod might go.

    def eligible(self, pod: Pod, state: State) -> Mask:
        ticket = ticket_of(pod)
        return self.cover(ticket, state.lifted).covers & (not ticket.job.refusal)

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        return self.open_now(pod, batch.start)

    def open_now(self, pod: Pod, state: State) -> Mask:
        ticket, bookings = ticket_of(pod), self.bookings(state)
        cover = self.cover(ticket, state.lifted)
        allowed = [bookings.allows(ticket, choices) for choices in _sets(cover)]
        return cover.to_nodes(np.array(allowed, dtype=np.bool_), outside=False)

    # Bounds.

    def limits(self, batch: Batch) -> Iterable[Limit]:
        tickets = self._tickets(batch)
        below: dict[Queue, dict[int, Ticket]] = defaultdict(dict)
        for pod_class, ticket in tickets.items():
            for queue in ticket.job.queue.upwards() if ticket.ask.options and not ticket.is_paid else ():
                below[queue][pod_class] = ticket
        for queue, own in below.items():
            for resource in sorted({r for ticket in own.values() for r in ticket.ask.options[0].flavors}):
                paying = {k: t for k, t in own.items() if resource in t.ask.options[0].flavors}
                yield from self._limits(batch, queue, resource, paying)
        for ticket in list(tickets.values())[:1]:
            yield from self._promises(ticket.job.book).limits(batch)

    def _limits(
        self, batch: Batch, queue: Queue, resource: str, tickets: dict[int, Ticket]
    ) -> Iterator[Limit]:
        """Yields a limit for the nodes that only one flavor reaches, and one for all flavors together."""
        requests = {k: batch.classes[k][0].profile.requests.get(resource, 0) for k in tickets}
        demand = {k: min(amount, CEILING) for k, amount in requests.items() if amount}
        reach: dict[str, Mask] = defaultdict(lambda: np.zeros(len(self.snapshot.nodes), dtype=np.bool_))
        for pod_class, ticket in tickets.items():
            cover = self.cover(ticket, batch.start.lifted)
            for bit, option in enumerate(ticket.ask.options):
                reach[option.flavors[resource]] |= _having(cover, bit) & (batch.most[pod_class] > 0)
        usage = next(iter(tickets.values())).job.book.usage
        paths = (ticket.job.queue.upwards() for ticket in tickets.values())
        inner = {each for path in paths for each in takewhile(lambda each: each is not queue, path)}
        rooms = {
            flavor: max(0, usage.available(queue, account := Account(flavor, resource)))
            + sum(usage.unused_kept(each, account) for each in inner)
            for flavor in reach
        }
        # A pod set is charged whole, so a flavor's last few units may be of no use.
        unit = (
            gcd(*(each.get(resource, 0) for t in tickets.values() for each in (t.ask.amounts, t.extra))) or 1
        )
        rooms = {flavor: room - room % unit for flavor, room in rooms.items()}
        flavors_at = np.sum(list(reach.values()), axis=0)
        parts = [(mask & (flavors_at == 1), rooms[flavor]) for flavor, mask in reach.items()]
        parts += [(flavors_at > 0, sum(rooms.values()))] if (flavors_at > 1).any() else []
        for mask, room in parts:
            if room < CEILING:
                yield Limit(f"quota of {resource} in {queue.name}", demand, np.flatnonzero(mask), room)

    def gatherings(self, batch: Batch) -> Iterable[Gathering]:
        for pod_class, ticket in self._tickets(batch).items():
            sets = _sets(cover := self.cover(ticket, batch.start.lifted))
            if len(sets) > 1 and not ticket.job.copies and not any(a & b for a, b in combinations(sets, 2)):
                yield Gathering(cover, [pod_class])

    @staticmethod
    def _tickets(batch: Batch) -> dict[int, Ticket]:
        return {k: pod.profile.ticket for k, pod in enumerate(batch.pods) if pod.profile.ticket}

    # Symmetry.

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        for ticket in {each.reaches: each for each in self._tickets(batch).values()}.values():
            yield self._labelled(ticket).domain_of
            yield self.cover(ticket, batch.start.lifted).domain_of

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        yield from self.node_symmetry(batch)
        for ticket in list(self._tickets(batch).values())[:1]:
            yield from self._promises(ticket.job.book).columns()

    # Preferences, hints and wording.

    def has_preference(self, pod: Pod) -> bool:
        return len(ticket_of(pod).ask.options) > 1

    def preference_costs(self, pod: Pod, batch: Batch) -> Ints:
        ticket, bookings = ticket_of(pod), self.bookings(batch.start)
        cover = self.cover(ticket, batch.start.lifted)
        ranks = {bit: o.rank for bit, o in enumerate(ticket.ask.options) if bookings.allows(ticket, 1 << bit)}
        best = [
            min((rank for bit, rank in ranks.items() if each >> bit & 1), default=0) for each in _sets(cover)
        ]
        return np.array([*best, 0], dtype=np.int64)[cover.domains]

    def followers(self, pod: Pod, state: State, copies: Ints) -> Ints | None:
        ticket = ticket_of(pod)
        if ticket.job.copies or len(ticket.reaches) < 2:
            return None
        masks = (_having(self.cover(ticket, state.lifted), bit) for bit in range(len(ticket.reaches)))
        return np.asarray(np.max([mask * copies[mask].sum() for mask in masks], axis=0))

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        jobs = dict.fromkeys(ticket_of(pod).job for pod in pods)
        yield from (caveat for job in jobs for caveat in job.caveats)
        for pod in pods:
            if pod.profile.spread and len({reach.selector for reach in ticket_of(pod).reaches}) > 1:
                text = (
                    f"The spread of `{ticket_of(pod).job.title}` is counted over all its flavors, not in one."
                )
                yield Caveat("spread-over-flavors", text)


def _at(cover: Topology, node: int) -> Choices:
    domain = cover.domain_of[node]
    return cast("Choices", cover.names[domain]) if domain >= 0 else 0


def _sets(cover: Topology) -> list[Choices]:
    return cast("list[Choices]", cover.names)


def _having(cover: Topology, bit: int) -> Mask:
    return cover.to_nodes(np.array([each >> bit & 1 for each in _sets(cover)], dtype=np.bool_), outside=False)


def _newly_barring(node: Node, reach: Reach) -> tuple[Taint, ...]:
    """Returns the taints that bar the pod in this option, but that TaintToleration lets it pass."""
    barred = barring(node.taints, reach.tolerations) if reach.withheld else ()
    return tuple(taint for taint in barred if tolerated(reach.withheld, taint))
