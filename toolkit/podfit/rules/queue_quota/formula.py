"""Flavors and quotas as constraints: each pod set picks one option, and no queue that is charged is overdrawn."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from podfit.model.clock import tick
from podfit.model.quotas import Account, Queue
from podfit.model.snapshot import Node
from podfit.model.taints import Taint
from podfit.model.tickets import Ask, QueuedJob, Ticket
from podfit.rules import smt
from podfit.rules.encoding import Joint
from podfit.rules.queue_quota.bookings import Bookings

Barriers = Callable[[Ticket, Node], Sequence[Sequence[Taint] | None]]
Spot = tuple[Ticket, smt.Int, Sequence[smt.Bool]]
"""A number of pods in one place, and for each option whether it allows that place."""


class QuotaFormula:
    def __init__(
        self, joint: Joint, tickets: Mapping[int, Ticket], start: Bookings, barriers: Barriers
    ) -> None:
        self._script, self._usage = joint.script, next(iter(tickets.values())).job.book.usage
        self._charges: dict[tuple[Queue, Account], list[smt.Int]] = defaultdict(list)
        self._sums: dict[tuple[Queue, Account], smt.Int] = {}
        self._spots: dict[QueuedJob, list[Spot]] = defaultdict(list)
        for job, placed in start.placed.items():
            for (ticket, choices), count in (+placed).items():
                allows = [bool(choices >> bit & 1) for bit in range(len(ticket.reaches))]
                self._spots[job].append((ticket, count, allows))
        for pod_class, ticket in tickets.items():
            tick()
            alike = defaultdict(list)
            for node, term in joint.on_node[pod_class].items():
                own = barriers(ticket, joint.batch.start.snapshot.nodes[node])
                alike[tuple(each is not None and smt.all_of(map(joint.lifted, each)) for each in own)].append(
                    term
                )
            self._spots[ticket.job] += [(ticket, smt.total(terms), key) for key, terms in alike.items()]

    def require(self) -> None:
        for job, spots in self._spots.items():
            for ask in job.asks if spots else ():
                (self._pod_by_pod if job.copies else self._together)(job, ask, spots)
        for (queue, account), charges in self._charges.items():
            is_charged = smt.positive(smt.total(charges))
            self._script.require(smt.implies(is_charged, self._holds(queue, account)))

    def _together(self, job: QueuedJob, ask: Ask, spots: Sequence[Spot]) -> None:
        picks = [
            self._script.boolean(f"{job.title} {ask.name} takes {option.name}") for option in ask.options
        ]
        started = smt.any_of(smt.positive(count) for _, count, _ in spots)
        self._script.require(
            smt.equal(smt.total(smt.choose(pick, 1) for pick in picks), smt.choose(started, 1))
        )
        own = [spot for spot in spots if spot[0].ask is ask]
        for _, count, allows in own:
            is_allowed = smt.any_of(map(smt.all_of, zip(picks, allows, strict=True)))
            self._script.require(smt.implies(smt.positive(count), is_allowed))
        for pick, option in zip(picks, ask.options, strict=True):
            for account, amount in option.charges(ask.amounts).items():
                extras = (smt.times(ticket.extra.get(account.resource, 0), count) for ticket, count, _ in own)
                self._charges[job.queue, account].append(smt.choose(pick, smt.total([amount, *extras])))

    def _pod_by_pod(self, job: QueuedJob, ask: Ask, spots: Sequence[Spot]) -> None:
        for _, count, allows in spots:
            self._script.require(smt.equal(smt.total(self._shares(job, ask, allows)), count))

    def _shares(self, job: QueuedJob, ask: Ask, allows: Sequence[smt.Bool]) -> Iterator[smt.Int]:
        for option, is_allowed in zip(ask.options, allows, strict=True):
            if is_allowed is not False:
                share = self._script.integer(f"pods of {job.title} in {option.name}")
                self._script.require(smt.at_most(0, share))
                self._script.require(smt.implies(smt.positive(share), is_allowed))
                for account, amount in option.charges(ask.amounts).items():
                    self._charges[job.queue, account].append(smt.times(amount, share))
                yield share

    def _used(self, queue: Queue, account: Account) -> smt.Int:
        """Follows `Usage.charge`."""
        if (queue, account) not in self._sums:
            own = [self._usage.used(queue, account), *self._charges.get((queue, account), ())]
            lent = [_above(self._used(child, account), child.kept(account)) for child in queue.children]
            phrase = f"{account.resource} of {account.flavor} used in {queue.name}"
            self._sums[queue, account] = self._script.named(phrase, smt.total(lent or own))
        return self._sums[queue, account]

    def _holds(self, queue: Queue, account: Account) -> smt.Bool:
        """States that `Usage.available` is not negative: each limit above holds, with what is kept below it."""
        kept: list[smt.Int] = []
        conditions = []
        for each in queue.upwards():
            used, limit = self._used(each, account), each.share(account).borrowing_limit if each.parent else 0
            if limit is not None:
                conditions.append(smt.at_most(used, smt.total([each.total(account) + limit, *kept])))
            kept.append(_above(each.kept(account), used) if each.kept(account) else 0)
        return smt.all_of(conditions)


def _above(amount: smt.Int, floor: smt.Int) -> smt.Int:
    """Returns by how much an amount, which is never negative, exceeds a floor."""
    excess = smt.total([amount, smt.times(-1, floor)])
    return amount if floor == 0 else smt.choose(smt.at_most(floor, amount), excess)
